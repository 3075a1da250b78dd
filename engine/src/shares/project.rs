//! A project, as an administrator has declared it and as its past has left it.

use thorq_policy::{LimitId, ProjectId, Timestamp};

use super::{Cost, Ledger, Period};
use crate::job::PoolId;

/// Tells apart the users that quotas and turns go by. It is stored, so it must outlive an upgrade.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct UserKey(pub u64);

/// One project. Its quotas and its budget cover the projects below it too.
#[derive(Clone, Debug, Default)]
pub struct ProjectLayout {
    /// None at the top. The parents form no cycle.
    pub parent: Option<ProjectId>,
    /// Its weight among its siblings.
    pub share: f64,
    /// As much of its guarantee as can be kept, with those of the projects below it.
    pub guarantee: f64,
    /// Its quotas.
    pub quotas: Vec<Quota>,
    /// The limit of which each user gets a copy, on the jobs that they have running.
    pub running_jobs_per_user: Option<LimitId>,
    /// The users of its own jobs take turns by their usage.
    pub users_take_turns: bool,
    /// Its budget.
    pub budget: Option<Budget>,
    /// The usage of its own jobs so far.
    pub ledger: Ledger,
    /// The same for each user, if they take turns.
    pub user_ledgers: Vec<(UserKey, Ledger)>,
}

/// A cap on one resource.
#[derive(Clone, Copy, Debug)]
pub struct Quota {
    /// What it counts.
    pub measure: Measure,
    /// The one pool in which it counts, if it does not count in all.
    pub pool: Option<PoolId>,
    /// The project's limit. It is [`Quota::UNLIMITED`] if the use is only counted.
    pub limit: LimitId,
    /// The limit of which each user gets a copy.
    pub per_user: Option<LimitId>,
    /// How much the project owns.
    pub owned: Option<u64>,
}

impl Quota {
    /// A limit that no job waits for.
    pub const UNLIMITED: u64 = u64::MAX;
}

/// What a quota counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    /// Thousandths of a compute unit.
    Units,
    /// The resource at this place in [`Layout::quota_resources`](crate::state::Layout::quota_resources).
    Resource(usize),
}

/// What a project may spend.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// In each period.
    pub amount: Cost,
    /// How often it renews.
    pub period: Period,
    /// The limit by which policies are shown what is left, in [millionths](Cost::millionths).
    pub limit: LimitId,
    /// What is gone already.
    pub spending: Spending,
}

/// What has been spent of a budget.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Spending {
    /// When counting began: at the start of a period, or when the budget was set.
    pub since: Timestamp,
    /// The cost since then.
    pub spent: Cost,
}
