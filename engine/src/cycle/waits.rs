//! Each pool's queue, with what stands between each candidate and its start.

use thorq_policy::{self as policy, QueuedJob};

use crate::explain::{Obstacle, explain};
use crate::job::{Candidate, JobId, PoolId};
use crate::state::State;

/// A candidate in its pool's queue.
pub struct Wait<'a> {
    /// Whose it is.
    pub job: JobId,
    /// Its pods.
    pub candidate: &'a Candidate,
    /// As the policy sees it.
    pub queued: &'a QueuedJob,
    /// None if the policy starts it.
    pub obstacle: Option<Obstacle>,
}

impl State {
    /// A pool's queue in rank order. It needs [`State::update_plans`] since the last change.
    pub fn waits(&self, pool: PoolId) -> Vec<Wait<'_>> {
        let pool = &self.pools[pool.0 as usize];
        let Some(plan) = &pool.plan else { return Vec::new() };
        let mut obstacles = explain(&pool.snapshot, plan).into_iter().peekable();
        let mut waits = Vec::with_capacity(pool.snapshot.queued_jobs.len());
        for queued in &pool.snapshot.queued_jobs {
            let obstacle = obstacles.next_if(|(id, _)| *id == queued.job_id).map(|(_, obstacle)| obstacle);
            let behind = &self.queued[&queued.job_id];
            waits.push(Wait { job: behind.job, candidate: &behind.candidate, queued, obstacle });
        }
        waits
    }

    /// The job of a candidate that a snapshot knows by this id.
    pub fn job_of_candidate(&self, id: policy::JobId) -> Option<JobId> {
        self.queued.get(&id).map(|queued| queued.job)
    }
}
