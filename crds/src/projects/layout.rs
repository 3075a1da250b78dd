//! The projects' quotas, rules for users and budgets, as limits for the engine.

use std::collections::HashMap;

use thorq_engine::job::PoolId;
use thorq_engine::shares::{Budget, Cost, Measure, Period, ProjectLayout, Quota, Spending};
use thorq_policy::{Limit, LimitId, ProjectId, Timestamp};

use super::{Project, Projects};
use crate::weights::thousandths;
use crate::{BudgetPeriod, COMPUTE_UNITS, ProjectQuota};

/// No job is in it.
const MISSING_POOL: PoolId = PoolId(u32::MAX);

/// The quota that each limit is of, where it is of one.
pub type QuotasByLimit = HashMap<LimitId, ProjectQuota>;

/// The projects for the engine.
pub struct LaidOut {
    /// By their ids, with nothing used or spent. Each one's quotas begin with those of its spec, in their order.
    pub projects: Vec<ProjectLayout>,
    /// What their limits stand for.
    pub quotas: QuotasByLimit,
}

impl Projects {
    /// Adds the projects' limits to `limits`. Their budgets are counted from `now`.
    pub fn lay_out(
        &self,
        pool_id: impl Fn(&str) -> Option<PoolId>,
        limits: &mut Vec<Limit>,
        now: Timestamp,
    ) -> LaidOut {
        let mut builder = Builder { projects: self, pool_id: &pool_id, limits, quotas: HashMap::new() };
        let projects = self.ids().map(|id| builder.project(id, now)).collect();
        LaidOut { projects, quotas: builder.quotas }
    }
}

struct Builder<'a> {
    projects: &'a Projects,
    pool_id: &'a dyn Fn(&str) -> Option<PoolId>,
    limits: &'a mut Vec<Limit>,
    quotas: QuotasByLimit,
}

impl Builder<'_> {
    fn add_limit(&mut self, words: String, amount: u64) -> LimitId {
        self.limits.push(Limit::new(words, amount));
        LimitId(self.limits.len() as u32 - 1)
    }

    fn add_limit_of_quota(&mut self, quota: &ProjectQuota, words: String, amount: u64) -> LimitId {
        let limit = self.add_limit(words, amount);
        self.quotas.insert(limit, quota.clone());
        limit
    }

    fn project(&mut self, id: ProjectId, now: Timestamp) -> ProjectLayout {
        let (projects, project) = (self.projects, self.projects.get(id));
        let (name, spec) = (&project.name, &project.share.spec);
        let mut quotas: Vec<_> = spec.quotas.iter().map(|quota| self.quota(project, quota)).collect();
        if let Some(most) = spec.limit {
            let words = format!("the limit of project {name}, which is {most} compute units");
            let in_units = ProjectQuota { resource: COMPUTE_UNITS.into(), ..ProjectQuota::default() };
            let limit = self.add_limit_of_quota(&in_units, words, thousandths(most));
            quotas.push(Quota { measure: Measure::Units, pool: None, limit, per_user: None, owned: None });
        }
        let running_jobs_per_user =
            spec.users.as_ref().and_then(|users| users.max_running_jobs).map(|most| {
                self.add_limit(
                    format!("the maxRunningJobs for each user of project {name}, which is {most}"),
                    most as u64,
                )
            });
        let budget = spec.budget.as_ref().map(|budget| Budget {
            amount: Cost::from_f64(budget.amount),
            period: match budget.period {
                BudgetPeriod::Day => Period::Day,
                BudgetPeriod::Week => Period::Week,
                BudgetPeriod::Month => Period::Month,
            },
            limit: self.add_limit(
                format!("the budget of project {name}, which is {budget}"),
                Cost::from_f64(budget.amount).millionths(),
            ),
            spending: Spending { since: now, spent: Cost::default() },
        });
        let is_fair =
            projects.lineage(id).find_map(|each| projects.get(each).share.spec.users.as_ref()?.fair);
        ProjectLayout {
            parent: project.parent,
            share: spec.share,
            guarantee: project.kept(),
            quotas,
            running_jobs_per_user,
            users_take_turns: is_fair.unwrap_or(false),
            budget,
            ..ProjectLayout::default()
        }
    }

    fn quota(&mut self, project: &Project, quota: &ProjectQuota) -> Quota {
        let words = |kind: &str, amount: u64| {
            let (name, in_pool) = (&project.name, quota.in_pool());
            format!(
                "the {kind} of project {name} on {}{in_pool}, which is {}",
                quota.resource,
                quota.written(amount)
            )
        };
        let most = quota.amount(&quota.limit).unwrap_or(Quota::UNLIMITED);
        let place = self.projects.quota_resources.iter().position(|resource| *resource == quota.resource);
        Quota {
            measure: place.map_or(Measure::Units, Measure::Resource),
            pool: quota.pool.as_ref().map(|name| (self.pool_id)(name).unwrap_or(MISSING_POOL)),
            limit: self.add_limit_of_quota(quota, words("quota", most), most),
            owned: quota.amount(&quota.owned),
            per_user: (quota.amount(&quota.per_user))
                .map(|most| self.add_limit_of_quota(quota, words("perUser quota", most), most)),
        }
    }
}
