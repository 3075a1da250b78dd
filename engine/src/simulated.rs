//! A stand-in for the cluster, for the drivers that simulate: expected starts, forecasts and replay.
//!
//! It binds each start at once, ends pods when it was told that they would end, and creates the pods
//! that their controllers would. It tells the engine so through the same events as a cluster does.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use smallvec::SmallVec;
use thorq_policy::Timestamp;

use crate::job::{JobId, JobTerms, Observation, WaitingPods};
use crate::overrun::Timing;
use crate::preemption::TIME_TO_STOP;
use crate::state::{Event, State};

pub(crate) struct SimulatedCluster {
    pub state: State,
    /// When the pods of each start will end.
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

    /// The pods of one start of `job`, which have this timing, will end at `end`.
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

    /// Takes the pods of a job that has been preempted off their nodes, and has `waiting` wait in their stead.
    /// Returns when they will be gone.
    pub fn preempt(&mut self, job: JobId, waiting: SmallVec<[WaitingPods; 1]>, now: Timestamp) -> Timestamp {
        let (mut timings, mut gone) = (Vec::new(), now);
        self.edit(job, now, |observed| {
            gone = observed.preempted.map_or(now, |last| last.gone_by).min(now + TIME_TO_STOP);
            for placed in &mut observed.pods.placed {
                placed.timing.deleted_by = Some(gone);
                timings.push(placed.timing);
            }
            if waiting.is_empty() {
                (observed.pods.wanted, observed.pods.to_come) = (0, 0);
            }
            observed.pods.waiting = waiting;
        });
        timings.into_iter().for_each(|timing| self.will_end(job, timing, gone));
        gone
    }

    /// Ends the next pods, if they end by `now`.
    pub fn end_next(&mut self, now: Timestamp) -> Option<Ended> {
        loop {
            self.next_end().filter(|&end| end <= now)?;
            let Reverse(next @ (_, job, timing)) = self.ends.pop()?;
            // Each entry is for the pods of one start.
            let mut starts = 1;
            while self.ends.peek() == Some(&Reverse(next)) {
                self.ends.pop();
                starts += 1;
            }
            let Some(known) = self.state.job(job) else { continue };
            let pods = &known.observed.pods;
            if pods.placed.iter().all(|placed| placed.timing != timing) {
                continue;
            }
            let are_the_last =
                pods.placed.len() <= starts && pods.placed.iter().all(|placed| placed.timing == timing);
            if are_the_last && pods.to_come == 0 && !pods.any_waits() {
                let finished = Some(known.observed.terms.clone());
                self.state.apply(Event::Removed(job), now);
                return Some(Ended { job, finished });
            }
            self.edit(job, now, |observed| end_pods(observed, timing, starts, now));
            return Some(Ended { job, finished: None });
        }
    }
}

fn end_pods(observed: &mut Observation, timing: Timing, starts: usize, now: Timestamp) {
    let pods = &mut observed.pods;
    let (mut count, mut starts_left) = (0, starts);
    pods.placed.retain(|placed| {
        let ends = placed.timing == timing && starts_left > 0;
        if ends {
            (count, starts_left) = (count + placed.count(), starts_left - 1);
        }
        !ends
    });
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
