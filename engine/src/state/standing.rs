//! How projects and limits stand, for a driver to store and to show.

use smallvec::SmallVec;
use thorq_policy::{LimitId, ProjectId, Timestamp};

use super::State;
use super::budgets::BudgetStanding;
use crate::shares::{Ledger, UserKey};

/// Where one project stands. Its ledgers are as of their last change.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Standing {
    /// The usage of its own jobs.
    pub own: Ledger,
    /// The same, with that of the projects below it.
    pub whole: Ledger,
    /// Beside each of its quotas, how much is in use.
    pub quotas_used: SmallVec<[u64; 2]>,
    /// That of its own budget.
    pub budget: Option<BudgetStanding>,
}

impl State {
    /// Counts what has been spent of the budgets up to `now`. The cycle does so too.
    pub fn count_spending(&mut self, now: Timestamp) {
        if !self.budgets.is_empty() {
            self.budgets.count_until(now);
        }
    }

    /// Where `project` stands.
    pub fn standing(&self, project: ProjectId) -> Standing {
        let ([own, whole], layout) = (self.usage.ledgers(project), &self.projects[project.0 as usize]);
        Standing {
            own,
            whole,
            quotas_used: layout.quotas.iter().map(|quota| self.limits.used(quota.limit)).collect(),
            budget: layout.budget.and_then(|budget| self.budgets.standing(budget.limit)),
        }
    }

    /// The usage of each user of `project`, if they take turns, in no order.
    pub fn user_ledgers(&self, project: ProjectId) -> impl Iterator<Item = (UserKey, Ledger)> {
        self.usage.user_ledgers(project)
    }

    /// The layout's limit that a snapshot's limit is, or is one user's copy of.
    pub fn original_limit(&self, limit: LimitId) -> LimitId {
        self.limits.original(limit)
    }

    /// One of the layout's limits, in words.
    pub fn limit_name(&self, limit: LimitId) -> &str {
        self.pools.first().map_or("a limit", |pool| &pool.snapshot.limits[limit.0 as usize].name)
    }

    /// That of the budget that `limit` stands for, if it stands for one.
    pub fn budget(&self, limit: LimitId) -> Option<BudgetStanding> {
        self.budgets.standing(limit)
    }
}
