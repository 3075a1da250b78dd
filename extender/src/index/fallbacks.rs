//! A waiting job as it would be in each of its fallback queues. The executor's move to one of them is laid over
//! what the watches report, as its slots are.

use std::sync::Arc;

use thorq_engine::job::{Fallback, JobId};

use super::Index;
use super::observation::Observer;
use super::rosters::{JobDetails, Roster};
use crate::records::{JobKey, JobRecord};

impl Observer<'_> {
    /// There are none while the job has room, or pods that were made for its own queue.
    pub(super) fn observe_fallbacks(
        &mut self,
        id: JobId,
        roster: &Roster,
    ) -> (Vec<Fallback>, Vec<Arc<JobDetails>>) {
        let has_pods = || roster.pods.values().any(|pod| !pod.is_finished());
        let fallbacks = match &roster.jobs[..] {
            [job] if !job.fallbacks.is_empty() && roster.slots.is_none() && !has_pods() => &job.fallbacks[..],
            _ => &[],
        };
        let observe = |job: &Arc<JobRecord>| {
            let (pods, departed) = (roster.pods.clone(), roster.departed.clone());
            let there = Roster {
                key: roster.key.clone(),
                jobs: vec![job.clone()],
                pods,
                departed,
                slots: None,
                details: None,
            };
            self.observe(id, &there).map(|(observation, details)| (observation.into(), Arc::new(details)))
        };
        fallbacks.iter().filter_map(observe).unzip()
    }
}

impl Index {
    /// Takes a job to be as `details`, which are those of one of its fallbacks, before the API server knows.
    pub fn fall_back(&mut self, details: Arc<JobDetails>) {
        let roster = self.edit_roster(&details.key);
        roster.jobs.clone_from(&details.jobs);
        roster.details = Some(details);
    }

    /// Undoes that, unless the watch has reported the move.
    pub(super) fn forget_fallback(&mut self, job: &JobKey) {
        let (_, roster) = self.rosters.open(job);
        for job in roster.jobs.iter_mut().filter(|job| job.is_fallback) {
            if let Some(reported) = self.jobs.get(&(job.target.kind, job.target.key.clone())) {
                *job = reported.clone();
            }
        }
    }
}
