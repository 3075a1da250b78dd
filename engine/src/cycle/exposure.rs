//! Which waiting jobs an autoscaler is shown. It sees only pods whose gate has been lifted.

use foldhash::HashMap;
use thorq_policy::{Limit, Seconds, Timestamp};

use super::waits::Wait;
use crate::explain::Obstacle;
use crate::job::{JobId, PickedPods};

/// Cluster Autoscaler gives a node this long to come. A job that no node fits by then may want one
/// that cannot be had, and must not keep the others from being shown.
const PATIENCE: Seconds = Seconds(15 * 60);

/// What an autoscaler is to see.
#[derive(Default)]
pub struct Exposure {
    /// Since when each job has been shown.
    shown: HashMap<JobId, Timestamp>,
    /// The waiting pods to show. Those that follow from the same set come after each other.
    pub pods: Vec<(JobId, PickedPods)>,
    /// The jobs of which every pod is to be shown, and must be created first if the job is suspended.
    pub whole_jobs: Vec<JobId>,
}

impl Exposure {
    /// Adds the first `most` of a pool's jobs that lack only nodes. One that is held by a limit, or
    /// that has room and is held by the policy, would have nodes bought for nothing.
    pub fn add_pool(&mut self, before: &Self, waits: &[Wait], limits: &[Limit], most: usize, now: Timestamp) {
        let mut left: Vec<_> = limits.iter().map(|limit| limit.left).collect();
        let mut counted = 0;
        for Wait { job, candidate, queued, obstacle } in waits {
            if counted == most && !self.shown.contains_key(job) {
                break;
            }
            let is_within_limits =
                queued.charges.iter().all(|charge| charge.amount <= left[charge.limit.0 as usize]);
            let lacks_only_nodes =
                |obstacle: &Obstacle| obstacle.is_lack_of_room() && !candidate.is_placeholder();
            if !is_within_limits || !obstacle.as_ref().is_none_or(lacks_only_nodes) {
                continue;
            }
            let since = before.shown.get(job).copied().unwrap_or(now);
            let is_hopeless = *obstacle == Some(Obstacle::NoNodeFits) && now >= since + PATIENCE;
            if !is_hopeless {
                queued.charges.iter().for_each(|charge| left[charge.limit.0 as usize] -= charge.amount);
            }
            if obstacle.is_none() {
                continue;
            }
            let is_first_of_job = self.shown.insert(*job, since).is_none();
            if is_first_of_job && !is_hopeless {
                counted += 1;
            }
            if candidate.is_declared {
                self.whole_jobs.push(*job);
            } else {
                self.pods.extend(candidate.pods.iter().map(|&pods| (*job, pods)));
            }
        }
    }

    /// When patience with a job next runs out.
    pub fn next_due(&self, now: Timestamp) -> Option<Timestamp> {
        self.shown.values().map(|&since| since + PATIENCE).filter(|&due| due > now).min()
    }
}
