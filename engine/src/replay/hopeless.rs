//! Finds the jobs of a scenario that no end and no renewal would let start.

use thorq_policy::{Shape, Snapshot};

use super::{Job, Scenario};
use crate::job::PoolId;
use crate::shares::{Load, Measure, Units};
use crate::state::{Limits, Owned, lineage};

/// Of what a job needs more than its project, or one above it, may ever have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TooMuch {
    /// By a limit or a quota.
    ComputeUnits,
    /// By a quota.
    OfResource,
    /// By a budget.
    Cost,
    /// By what other projects own, as it is not preemptible.
    Borrowed,
}

/// How much each project's jobs may use of what is owned, in empty pools, unless they are preemptible.
pub struct Ownership {
    owned: Owned,
    limits: Limits,
}

impl Scenario {
    /// It follows from the pools and the projects alone.
    pub fn ownership(&self) -> Ownership {
        let pools = self.pools.iter().zip(&self.pool_terms).zip(&self.preemption);
        let pools: Vec<_> = pools.map(|((snapshot, terms), rules)| (snapshot, terms, rules)).collect();
        let mut of_owned = Vec::new();
        let owned = Owned::new(self.projects.as_slice().into(), &pools, &self.quota_resources, &mut of_owned);
        let mut limits = Limits::new(Default::default(), &of_owned);
        owned.review(&mut limits);
        Ownership { owned, limits }
    }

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
    pub fn lasting_obstacle(&self, job: &Job, Ownership { owned, limits }: &Ownership) -> Option<TooMuch> {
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
        let is_firm = job.preemptible.is_none() && owned.is_enforced_in(PoolId(job.pool));
        (is_firm && !limits.allow(&owned.charges(job.project, Some(PoolId(job.pool)), &load)))
            .then_some(TooMuch::Borrowed)
    }
}
