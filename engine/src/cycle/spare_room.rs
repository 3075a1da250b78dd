//! How many more pods would start at once.

use thorq_policy::ShapeId;

use super::waits::Wait;
use crate::explain::Obstacle;
use crate::job::{Blocker, JobId};
use crate::registry::Scheduler;
use crate::state::{State, lineage};

impl State {
    /// How many pods of `shape` could come now, in jobs like `example`, and start with no wait. `waits` is the
    /// queue of that job's pool. It is 0 wherever anything but free room would have a say.
    pub fn spare_room(&self, example: JobId, shape: ShapeId, waits: &[Wait]) -> u32 {
        let Some(terms) = self.job(example).map(|job| &job.observed.terms) else { return 0 };
        let Some(pool) = terms.pool.map(|pool| &self.pools[pool.0 as usize]) else { return 0 };
        let is_blocked = !matches!(self.blocker(example), None | Some(Blocker::GangIncomplete { .. }));
        let has_limits = terms.queue_limit.is_some()
            || !terms.quota.is_empty()
            || !self.owned.is_empty()
            || lineage(&self.projects, terms.project).any(|project| {
                !project.quotas.is_empty()
                    || project.running_jobs_per_user.is_some()
                    || project.budget.is_some()
            });
        let may_keep_room = matches!(pool.policy, Scheduler::Plugin(_))
            || !pool.snapshot.closures.is_empty()
            || waits.iter().filter_map(|wait| wait.obstacle.as_ref()).any(waits_for_room);
        if is_blocked || terms.blocker.is_some() || has_limits || may_keep_room {
            return 0;
        }
        let (snapshot, shape) = (&pool.snapshot, pool.snapshot.shape(shape));
        let on_each = shape.eligible.iter().map(|node| shape.pods_in(&snapshot.node(node).free, u32::MAX));
        on_each.fold(0, u32::saturating_add)
    }
}

fn waits_for_room(obstacle: &Obstacle) -> bool {
    !matches!(obstacle, Obstacle::NoNodeFits | Obstacle::Limit(_) | Obstacle::LimitTooLow(_))
}
