//! Lets held jobs join the queue in a simulation, when what they wait for has come about.

use std::collections::BTreeSet;

use foldhash::HashMap;
use thorq_policy::Timestamp;

use crate::job::{Blocker, JobId, Milestone, TaskName};
use crate::simulated::SimulatedCluster;
use crate::state::State;

/// The jobs that only their prerequisites hold. Each event costs as much as the jobs that wait for it.
#[derive(Default)]
pub(super) struct HeldJobs {
    /// How many of its prerequisites each still lacks.
    lacking: HashMap<JobId, usize>,
    waiting_for: HashMap<(TaskName, Milestone), Vec<JobId>>,
    dates: BTreeSet<(Timestamp, JobId)>,
    /// How many jobs have each name, and have yet to end.
    unfinished: HashMap<TaskName, u32>,
    /// Those that lack nothing, and are still held.
    ready: Vec<JobId>,
}

impl HeldJobs {
    pub fn of(state: &State) -> Self {
        let mut all = Self::default();
        for (id, job) in state.jobs() {
            let Some(needs) = job.prerequisites().filter(|needs| needs.are_all_that_holds_it) else {
                continue;
            };
            all.lacking.insert(id, needs.after.len() + usize::from(needs.not_before.is_some()));
            all.dates.extend(needs.not_before.map(|date| (date, id)));
            needs.after.iter().for_each(|&awaited| all.waiting_for.entry(awaited).or_default().push(id));
        }
        if all.waiting_for.is_empty() {
            return all;
        }
        for (_, job) in state.jobs() {
            let names = &job.observed.terms.names;
            names.iter().for_each(|&name| *all.unfinished.entry(name).or_default() += 1);
            if job.current_run().is_some() {
                all.note_start(names);
            }
        }
        all
    }

    pub fn any_is_held(&self) -> bool {
        !self.lacking.is_empty()
    }

    pub fn next_date(&self) -> Option<Timestamp> {
        self.dates.first().map(|&(date, _)| date)
    }

    /// A job of these names has started.
    pub fn note_start(&mut self, names: &[TaskName]) {
        names.iter().for_each(|&name| self.reach(name, Milestone::Start));
    }

    /// A job of these names has ended.
    pub fn note_end(&mut self, names: &[TaskName]) {
        for &name in names {
            let Some(left) = self.unfinished.get_mut(&name) else { continue };
            *left -= 1;
            if *left == 0 {
                self.reach(name, Milestone::End);
            }
        }
    }

    fn reach(&mut self, name: TaskName, milestone: Milestone) {
        for job in self.waiting_for.remove(&(name, milestone)).unwrap_or_default() {
            self.lack_one_less(job);
        }
    }

    fn lack_one_less(&mut self, job: JobId) {
        let lacking = self.lacking.get_mut(&job).expect("it lacked this one");
        *lacking -= 1;
        if *lacking == 0 {
            self.lacking.remove(&job);
            self.ready.push(job);
        }
    }

    /// Puts the jobs that lack nothing by `now` into the queue. They rank from then.
    pub fn release(&mut self, cluster: &mut SimulatedCluster, now: Timestamp) {
        while let Some(&(_, job)) = self.dates.first().filter(|(date, _)| *date <= now) {
            self.dates.pop_first();
            self.lack_one_less(job);
        }
        for job in self.ready.drain(..) {
            cluster.edit(job, now, |observed| {
                let others =
                    observed.fallbacks.iter_mut().map(|other| (&mut other.terms, &mut other.waiting));
                for (terms, waiting) in others.chain([(&mut observed.terms, &mut observed.pods.waiting)]) {
                    terms.blocker.take_if(|blocker| {
                        matches!(&**blocker, Blocker::Prerequisites(needs) if needs.are_all_that_holds_it)
                    });
                    let of_pods = waiting.iter_mut().map(|set| &mut set.terms.submitted);
                    of_pods.chain(&mut terms.returns_as).for_each(|submitted| submitted.at = now);
                }
            });
        }
    }
}
