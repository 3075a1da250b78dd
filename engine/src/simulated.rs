//! A stand-in for the cluster, for the drivers that simulate: expected starts, forecasts and replay.
//!
//! It binds each start at once, ends pods when it was told that they would end, and creates the pods
//! that their controllers would. It tells the engine so through the same events as a cluster does.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use thorq_policy::Timestamp;

use crate::job::{JobId, JobTerms, Observation};
use crate::overrun::Timing;
use crate::state::{Event, State};

pub(crate) struct SimulatedCluster {
    pub state: State,
    /// When the pods of each job that have the same timing will end.
    ends: BinaryHeap<Reverse<(Timestamp, JobId, Timing)>>,
}

/// Some pods of a job have ended.
pub(crate) struct Ended {
    pub job: JobId,
    /// The job's terms, if those were its last pods.
    pub finished: Option<JobTerms>,
}

impl SimulatedCluster {
    pub fn new(state: State) -> Self {
        Self { state, ends: BinaryHeap::new() }
    }

    pub fn next_end(&self) -> Option<Timestamp> {
        self.ends.peek().map(|Reverse((end, ..))| *end)
    }

    /// The pods of `job` that have this timing will end at `end`.
    pub fn will_end(&mut self, job: JobId, timing: Timing, end: Timestamp) {
        self.ends.push(Reverse((end, job, timing)));
    }

    /// Changes what is known of a job.
    pub fn edit(&mut self, job: JobId, now: Timestamp, edit: impl FnOnce(&mut Observation)) {
        if let Some(mut observed) = self.state.job(job).map(|job| job.observed.clone()) {
            edit(&mut observed);
            self.state.apply(Event::Observed(job, observed), now);
        }
    }

    /// Binds all booked pods of `job`. `timing` is then theirs, if it is given.
    pub fn bind(&mut self, job: JobId, timing: Option<Timing>, now: Timestamp) {
        self.state.apply(Event::AllBound(job, timing), now);
    }

    /// Ends the next pods, if they end by `now`.
    pub fn end_next(&mut self, now: Timestamp) -> Option<Ended> {
        loop {
            self.next_end().filter(|&end| end <= now)?;
            let Reverse((_, job, timing)) = self.ends.pop()?;
            let Some(known) = self.state.job(job) else { continue };
            let pods = &known.observed.pods;
            // Pods that started together end together, and each has had its own entry.
            if pods.placed.iter().all(|placed| placed.timing != timing) {
                continue;
            }
            let are_the_last = pods.placed.iter().all(|placed| placed.timing == timing);
            if are_the_last && pods.to_come == 0 && !pods.any_waits() {
                let finished = Some(known.observed.terms.clone());
                self.state.apply(Event::Removed(job), now);
                return Some(Ended { job, finished });
            }
            self.edit(job, now, |observed| end_pods(observed, timing, now));
            return Some(Ended { job, finished: None });
        }
    }
}

fn end_pods(observed: &mut Observation, timing: Timing, now: Timestamp) {
    let pods = &mut observed.pods;
    let ending = pods.placed.iter().filter(|placed| placed.timing == timing);
    let count: u32 = ending.map(|placed| placed.count()).sum();
    pods.placed.retain(|placed| placed.timing != timing);
    if timing.deleted_by.is_some() {
        pods.lost.iter_mut().for_each(|lost| lost.left_at = lost.left_at.or(Some(now)));
        return;
    }
    if let Some(run) = &mut observed.run {
        run.succeeded = run.gang.min(run.succeeded + count);
    }
    let created = count.min(pods.to_come);
    pods.to_come -= created;
    pods.wanted = pods.wanted.saturating_sub(count - created);
    if let Some(newest) = pods.waiting.last_mut() {
        newest.count += created;
    }
}
