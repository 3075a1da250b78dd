//! What a job was admitted with, and what can keep it from the policy.

use std::sync::Arc;

use smallvec::SmallVec;
use thorq_policy::{EstimateSource, LevelId, LimitId, Priority, ProjectId, Seconds, Timestamp, UserId};

use super::declared::QuotaNeed;
use super::prerequisites::{Prerequisites, TaskName};
use crate::preemption::Preemptible;
use crate::shares::{Prices, UserKey};

/// A place in [`Layout::pools`](crate::state::Layout::pools).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PoolId(pub u32);

/// Tells queues apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QueueId(pub u64);

/// Names the past runs that a job is predicted from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct HistoryId(pub u64);

/// Whose a job is. One user may have several histories: on a cluster, one for each namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct User {
    /// As policies know the user.
    pub id: UserId,
    /// What the job is predicted from.
    pub history: HistoryId,
}

/// What holds for a whole job.
#[derive(Clone, Debug, PartialEq)]
pub struct JobTerms {
    /// None if its pool is missing.
    pub pool: Option<PoolId>,
    /// The limit on its queue's running jobs, if there is one.
    pub queue_limit: Option<LimitId>,
    /// Its project.
    pub project: ProjectId,
    /// Its user, as predictions go by that.
    pub user: User,
    /// Its user, as quotas and turns go by that.
    pub user_key: UserKey,
    /// What it pays. Only a job under a budget needs them.
    pub prices: Option<Arc<Prices>>,
    /// The walltime that its earliest task stated, which the predictions for its running pods go by.
    pub stated_walltime: Option<Seconds>,
    /// Its level.
    pub priority: Priority,
    /// Whether it may be stopped for another job.
    pub preemptible: Option<Preemptible>,
    /// Its place in the queue after such a stop. None if nothing would create its pods again.
    pub returns_as: Option<Submission>,
    /// Which of its pods must start together.
    pub gang: Gang,
    /// Whether they must all go in one domain.
    pub within: Option<Within>,
    /// The most pods that its queue lets it have on nodes.
    pub most_pods: u32,
    /// How long a pod of its gang may take to begin running, before the run is stopped.
    pub start_timeout: Option<Seconds>,
    /// What it needs of its namespace's ResourceQuotas, if it has declared its pods.
    pub quota: Vec<QuotaNeed>,
    /// The names by which other jobs can wait for it, its own first.
    pub names: SmallVec<[TaskName; 2]>,
    /// The number of a run that is to be stopped, after which the job is queued again.
    pub requeue: Option<u32>,
    /// What its user or an administrator has done that keeps it from starting.
    pub blocker: Option<Box<Blocker>>,
}

/// Which of a job's pods must start together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gang {
    /// None: its many pods start one by one, all in one run.
    Sweep,
    /// So many, or fewer if its one controller [wants](super::Pods::wanted) fewer.
    OfOneOwner(u32),
    /// All the pods that a workload has declared. Nothing says how many of them its controller wants now.
    OfWorkload(u32),
    /// Pods that are submitted separately, and may have different owners.
    OfMembers {
        /// How many.
        size: u32,
        /// How many pods are wanted by the controllers among them that have been in a run.
        returning: u32,
    },
}

/// A job's demand that all its pods go in one domain, such as one rack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Within {
    /// The domain's level, in the topology of the job's pool.
    pub level: LevelId,
    /// After waiting so long, it takes the tightest placement that there is.
    pub wait: Option<Seconds>,
}

/// When some pods were submitted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Submission {
    /// The second.
    pub at: Timestamp,
    /// Orders the submissions of one second, and is below 2^63. Policies know the job's candidates
    /// by this number and the ones after it, so no other job may use those.
    pub order: u64,
}

/// How long a pod was admitted for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Walltime {
    /// What it stated, or else the default.
    pub length: Seconds,
    /// Which of those it is.
    pub source: EstimateSource,
    /// Its history may correct it. That is so for a workload, but one person's jobs are too unlike
    /// each other to set a walltime by.
    pub is_learned: bool,
}

impl Walltime {
    /// Its length, if the job stated it.
    pub fn stated(&self) -> Option<Seconds> {
        (self.source == EstimateSource::Stated).then_some(self.length)
    }
}

/// Why a job's waiting pods are not put to the policy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Blocker {
    /// Its user has suspended it.
    Suspended,
    /// Somebody has put it on hold.
    OnHold {
        /// Its user cannot lift that.
        by_admin: bool,
    },
    /// It waits for other jobs, or for a date.
    Prerequisites(Arc<Prerequisites>),
    /// What it waits for can never come about, for this reason.
    NeverSatisfied(Arc<str>),
    /// The pool of this name is missing or malformed.
    PoolMissing(Arc<str>),
    /// Its pool excludes its project.
    Excluded {
        /// The pool's name.
        pool: Arc<str>,
        /// The project's keyword that the pool excludes.
        keyword: Arc<str>,
    },
    /// It must stay within a domain of this node label, which its pool's topology no longer lists.
    NoSuchLevel(Arc<str>),
    /// The queue of this name is paused.
    Paused(Arc<str>),
    /// Its members do not agree on this term.
    GangDisagrees(&'static str),
    /// A pod is behind the scheduling gate of this name, which is not thorq's.
    ForeignGate(Arc<str>),
    /// A pod refers to this claim, which does not exist.
    MissingClaim(Arc<str>),
    /// Too few of its gang's pods exist.
    GangIncomplete {
        /// How many do.
        has: u32,
        /// How many must.
        needs: u32,
    },
    /// It has so many pods on nodes, which is all that its queue allows.
    Throttled(u32),
    /// Its last start failed for this reason, and it will be tried again.
    BackingOff(Arc<str>),
    /// thorq has stopped it for this reason, and it will be tried again.
    Stopped(Arc<str>),
    /// It has moved to another queue, and still has pods that were made for the last.
    Moving,
    /// Its pod sets are in an object that its controller has yet to create.
    PodSetsUnknown,
    /// It has room booked, which other pods are leaving.
    AwaitsRoom,
    /// It has been preempted, and pods of that run are still on nodes.
    BeingPreempted,
}

impl Blocker {
    /// Whether a job that it keeps from starting is [held](super::Phase::Held), though not suspended by its user.
    pub fn is_hold(&self) -> bool {
        matches!(self, Self::OnHold { .. } | Self::Prerequisites(_) | Self::NeverSatisfied(_))
    }
}
