//! A job's pods. Identical ones are counted and not listed, so a wide job costs no more than a narrow one.

use smallvec::SmallVec;
use thorq_policy::{ShapeId, Timestamp};

use super::declared::Membership;
use super::terms::{Blocker, QueueId, Submission, Walltime};
use crate::overrun::Timing;

/// Names a node, whichever pool it is in. The driver chooses it, and keeps it small.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeKey(pub u32);

/// Names one place in a run's gang. The pod that replaces a lost one takes over its seat.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SeatId(pub u64);

/// All of a job's pods that matter now.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pods {
    /// Those that want room and are free to take it, the oldest first.
    pub waiting: SmallVec<[WaitingPods; 1]>,
    /// Why further pods that want room are not free to take it.
    pub unready: Option<Box<Blocker>>,
    /// Those that hold room.
    pub placed: SmallVec<[PlacedPods; 1]>,
    /// The members that its latest run has lost, and that no pod has replaced. The latest first.
    pub lost: Vec<LostPod>,
    /// Those of its gang, or of a sweep, that are bound and have yet to begin running, if it has a start timeout.
    pub pending: Vec<PendingPod>,
    /// How many pods its controllers want it to have now: for each, the lesser of its parallelism
    /// and its remaining completions.
    pub wanted: u32,
    /// How many more its controller will create, one for each that succeeds.
    pub to_come: u32,
    /// When a pod last left its node by succeeding.
    pub last_success: Option<Timestamp>,
    /// When a pod last left its node in any other way.
    pub last_loss: Option<Timestamp>,
}

/// What one pod was admitted with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PodTerms {
    /// What it asks of a node.
    pub shape: ShapeId,
    /// Its queue, which says whether its walltime is enforced.
    pub queue: QueueId,
    /// Its walltime.
    pub walltime: Walltime,
    /// When it, or the Job that made it, was submitted.
    pub submitted: Submission,
}

/// A pod set that wants room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WaitingPods {
    /// The terms of each pod.
    pub terms: PodTerms,
    /// How many there are.
    pub count: u32,
    /// If not, they are only promised: their controller has yet to create them.
    pub exist: bool,
    /// What they are to a job that has declared its pods.
    pub membership: Option<Membership>,
}

/// A pod that has a node and does not run yet, as while its image is pulled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PendingPod {
    /// When it was started.
    pub since: Timestamp,
    /// Where it is.
    pub node: NodeKey,
}

/// Pods that hold room, and are expected to give it back together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PlacedPods {
    /// Where they are.
    pub nodes: SmallVec<[PodsOnNode; 1]>,
    /// Since when, and for how long.
    pub timing: Timing,
    /// When their room was booked. Their walltime may have begun before that, or a moment after.
    pub booked: Timestamp,
    /// If not, their room is only booked.
    pub is_bound: bool,
    /// They went around a job that had to wait.
    pub is_backfilled: bool,
}

/// So many pods of one shape, on one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PodsOnNode {
    /// The node.
    pub node: NodeKey,
    /// What each asks for.
    pub shape: ShapeId,
    /// How many there are.
    pub count: u32,
}

/// A member of a gang that failed, was deleted, or could not be bound with the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LostPod {
    /// Its place in the gang.
    pub seat: SeatId,
    /// What it was admitted with.
    pub terms: PodTerms,
    /// The declared set that it was of, if its job has any. Only a pod of that set replaces it.
    pub set: Option<u32>,
    /// Where it was. That is not known of a pod that was deleted before the driver began to watch,
    /// and such a pod may even have succeeded.
    pub node: Option<NodeKey>,
    /// When it gave its room back. None while it is terminating, and so still holds it.
    pub left_at: Option<Timestamp>,
    /// Its controller says whether it will be replaced. Of other pods, thorq can only wait and see.
    pub has_known_owner: bool,
    /// Its queue would have ended it at its walltime.
    pub is_walltime_enforced: bool,
}

impl WaitingPods {
    /// Pods that exist, and are of no declared set.
    pub fn existing(terms: PodTerms, count: u32) -> Self {
        Self { terms, count, exist: true, membership: None }
    }

    pub(crate) fn is_guest(&self) -> bool {
        self.membership.is_some_and(|member| member.is_guest)
    }
}

impl PlacedPods {
    /// Whether they are not being deleted.
    pub fn is_live(&self) -> bool {
        self.timing.deleted_by.is_none()
    }

    /// How many there are.
    pub fn count(&self) -> u32 {
        self.nodes.iter().map(|pods| pods.count).sum()
    }
}

impl Pods {
    /// How many hold room and are not being deleted.
    pub fn live(&self) -> u32 {
        self.placed.iter().filter(|placed| placed.is_live()).map(PlacedPods::count).sum()
    }

    /// Whether any wants room, also one that is only promised or is not free to take it.
    pub fn any_waits(&self) -> bool {
        self.unready.is_some() || self.waiting.iter().any(|pods| pods.count > 0)
    }

    /// How many of those that are free to take room exist.
    pub fn existing_count(&self) -> u32 {
        self.waiting.iter().filter(|pods| pods.exist).map(|pods| pods.count).sum()
    }
}
