//! Finds the jobs of a scenario that no end and no renewal would let start.

use thorq_policy::{Shape, Snapshot};

use super::{Job, Scenario};
use crate::job::PoolId;
use crate::shares::{Load, Measure, Units};
use crate::state::lineage;

/// Of what a job needs more than its project, or one above it, may ever have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TooMuch {
    /// By a limit or a quota.
    ComputeUnits,
    /// By a quota.
    OfResource,
    /// By a budget.
    Cost,
}

impl Scenario {
    /// What one pod of this shape counts for in the pool at this place.
    pub(super) fn load(&self, pool: usize, shape: &Shape) -> Load {
        let Snapshot { resources, .. } = &self.pools[pool];
        let amount = |name: &String| {
            let column = resources.iter().position(|kind| kind.name == *name);
            column.map_or(0, |column| shape.requests[column] as u64)
        };
        let units = Units::from_f64(self.pool_terms[pool].units(shape));
        Load { units, amounts: self.quota_resources.iter().map(amount).collect() }
    }

    /// Why `job` could never start, or never finish, if that is so. It need not be among the jobs yet.
    pub fn lasting_obstacle(&self, job: &Job) -> Option<TooMuch> {
        let (pool, mut load) = (job.pool as usize, Load::default());
        job.pods
            .iter()
            .for_each(|set| load.add(&self.load(pool, self.pools[pool].shape(set.shape)), set.count));
        let price = job.prices.as_ref().map(|prices| {
            prices.of(job.pods.iter().map(|set| (set.shape, set.count))).plus(prices.of_job, 1)
        });
        let cost =
            price.unwrap_or_default().over(job.stated.unwrap_or(job.default_walltime).max(job.runtime));
        for project in lineage(&self.projects, job.project) {
            for quota in
                project.quotas.iter().filter(|quota| quota.pool.is_none_or(|own| own == PoolId(job.pool)))
            {
                let mut limits = [quota.limit].into_iter().chain(quota.per_user);
                if limits.any(|limit| load.amount_of(quota.measure) > self.limits[limit.0 as usize].left) {
                    return Some(if quota.measure == Measure::Units {
                        TooMuch::ComputeUnits
                    } else {
                        TooMuch::OfResource
                    });
                }
            }
            if project.budget.is_some_and(|budget| cost > budget.amount) {
                return Some(TooMuch::Cost);
            }
        }
        None
    }
}
