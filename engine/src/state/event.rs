//! What a driver tells the engine.

use std::collections::BTreeSet;
use std::sync::Arc;

use thorq_policy::{Exclusion, LimitId, ProjectId, Timestamp};

use super::layout::{Layout, ShapeLayout};
use crate::history::{History, PastRun};
use crate::job::{JobId, NodeKey, Observation, PoolId, User};
use crate::overrun::Timing;
use crate::preemption::Reason;
use crate::shares::Load;

/// Something that has happened. Nothing else changes the state, but for the cycle's own bookings.
#[expect(clippy::large_enum_variant, reason = "the large one is the common one, and is never stored")]
pub enum Event {
    /// The layout is now this. Before the next cycle the driver gives each node's [`ForeignPods`], the
    /// limits and the long-lived pods again, and observes anew each job whose ids have come to mean
    /// something else.
    Layout(Box<Layout>),
    /// There is one more shape, with the next id.
    ShapeAdded(ShapeLayout),
    /// The pods on a node that are not thorq's are now these.
    ForeignPods(NodeKey, ForeignPods),
    /// What jobs may take of a limit is now this much, as when other pods use part of a ResourceQuota.
    Limit(LimitId, u64),
    /// The pods that never end and are no job's, and that count for a project, are now these.
    LongLivedPods(Vec<LongLivedPods>),
    /// A job is new, or is now like this. Saying the same twice changes nothing.
    Observed(JobId, Observation),
    /// All booked pods of a job are bound, with this timing if it is not the booked one. It spares a
    /// simulation the whole observation.
    AllBound(JobId, Option<Timing>),
    /// A job has finished, or has been deleted.
    Removed(JobId),
    /// A start of the job could not be carried out.
    StartFailed {
        /// The job.
        job: JobId,
        /// Why, in words for its user.
        why: Arc<str>,
        /// Where it was tried.
        nodes: BTreeSet<NodeKey>,
    },
    /// A run of the job is being stopped, as the cycle has ordered.
    Stopped {
        /// The job.
        job: JobId,
        /// Why, in words for its user.
        why: Arc<str>,
        /// Where its pods did not run.
        nodes: BTreeSet<NodeKey>,
        /// As the order said.
        until: Timestamp,
    },
    /// Jobs were stopped for this one by an earlier driver, and it has not started since.
    RoomOwed {
        /// The job.
        job: JobId,
        /// Why they were stopped.
        reason: Reason,
        /// One of them.
        victim: JobId,
        /// When its pods are deleted at the latest.
        gone_by: Timestamp,
    },
    /// Every pod of a start of the job has been bound.
    StartSucceeded(JobId),
    /// One more of a user's jobs has ended.
    RunEnded(User, PastRun),
    /// A user's past is now this.
    History(User, Box<History>),
    /// Whether a gang that an earlier driver left part-bound is still being completed. Nothing else
    /// starts meanwhile, since its pods may yet have to move.
    Recovering(bool),
    /// The policies are to be asked again, though nothing has changed but the time.
    Reconsider,
}

/// What the pods that are not thorq's take of one node. They have no known end.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ForeignPods {
    /// By the resources of the node's pool.
    pub requests: Vec<i64>,
    /// What keeps other pods away from them.
    pub exclusions: Vec<Exclusion>,
}

/// One project's pods in one pool that never end, and are no job's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LongLivedPods {
    /// Whose they are.
    pub project: ProjectId,
    /// None if their nodes are in no pool.
    pub pool: Option<PoolId>,
    /// What they ask for.
    pub load: Load,
}
