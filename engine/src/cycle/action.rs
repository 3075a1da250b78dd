//! What the cycle asks its driver to do.

use smallvec::SmallVec;
use thorq_policy::{Seconds, ShapeId, Timestamp};

use crate::check::Fault;
use crate::job::{JobId, NodeKey, PodsOnNode, PoolId, Preemption, Run, SeatId, StopCause, Submission};
use crate::overrun::Timing;
use crate::plugin::PluginError;

/// Something to carry out. It leaves the driver no choice.
#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    /// Bind these pods, all or none. Their room is booked already.
    Start(Start),
    /// Move the job to another queue. The next action starts it there.
    FallBack {
        /// The job.
        job: JobId,
        /// The queue's place in [`Observation::fallbacks`](crate::job::Observation::fallbacks).
        place: usize,
    },
    /// Give up those of the job's starts that have not begun to bind.
    CancelStarts(JobId),
    /// Give up the room that is kept for the job's pods to come.
    GiveUpSlots(JobId),
    /// End the job's run, and take its pods off their nodes.
    Stop {
        /// The job.
        job: JobId,
        /// Why.
        cause: StopCause,
        /// Until when it is to stay out of the queue.
        until: Timestamp,
    },
    /// Stop the job, and record that. It keeps its place in the queue.
    Preempt {
        /// The victim.
        job: JobId,
        /// What to record.
        preemption: Preemption,
    },
    /// The same for a job whose stop has not taken hold: a write was lost, or its user has resumed it.
    PreemptAgain {
        /// The victim.
        job: JobId,
        /// What to record, if no observation has shown that yet.
        unrecorded: Option<Preemption>,
    },
    /// Delete at once the pods that a victim still has on nodes.
    DeletePods(JobId),
    /// Tell a job's user that others are being stopped for it.
    ReportVictims {
        /// The job that asked.
        job: JobId,
        /// Those that are stopped.
        victims: Vec<JobId>,
    },
    /// Let the controller of a job that thorq has suspended create its pods.
    Resume(JobId),
    /// Tell whoever runs thorq that a pool's plugin has failed.
    ReportPluginFailure(PoolId, PluginError),
    /// Tell them that a pool's policy asked for starts that the check dropped.
    ReportDroppedStarts {
        /// The pool.
        pool: PoolId,
        /// How many.
        count: usize,
        /// What was wrong with the first.
        first: Fault,
    },
}

impl Action {
    /// Whether it is only about a policy, and changes no job.
    pub(super) fn is_report(&self) -> bool {
        matches!(self, Self::ReportPluginFailure(..) | Self::ReportDroppedStarts { .. })
    }
}

/// Pods that start together.
#[derive(Clone, Debug, PartialEq)]
pub struct Start {
    /// Whose they are.
    pub job: JobId,
    /// The run that they belong to.
    pub run: Run,
    /// What they are to that run.
    pub role: Role,
    /// Which pods, and where.
    pub pods: SmallVec<[Assignment; 1]>,
    /// When their walltime begins, and how long it is.
    pub timing: Timing,
    /// That walltime, where it was predicted.
    pub predicted: Option<Seconds>,
    /// They go around a job that must wait.
    pub is_backfilled: bool,
    /// When they were submitted.
    pub submitted: Submission,
    /// The policy has more to say at this instant: it ran out of its budget, or the starts that it
    /// wanted after this one were put off because this job has more pods to go first.
    pub is_cut_short: bool,
}

/// What some pods are to their run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// They are only declared. Their room is kept as slots, and the job is resumed.
    Slots,
    /// They are its gang, or that gang's first stage, and begin it.
    Gang,
    /// It is of a later stage, and takes a slot.
    InSlot,
    /// It queued singly: a sweep's next pod, or one beyond the gang size.
    Later,
    /// It replaces a lost member.
    Repair {
        /// That member's seat.
        seat: SeatId,
        /// When the time that the lost pod was admitted for runs out.
        ends_by: Timestamp,
    },
}

/// The oldest pods of a waiting set that have no node yet go on this node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Assignment {
    /// The set's place in [`Pods::waiting`](crate::job::Pods::waiting), as last observed; or for
    /// [`Role::Slots`], in [`Declaration::sets`](crate::job::Declaration::sets).
    pub set: u32,
    /// What each asks for.
    pub shape: ShapeId,
    /// How many.
    pub count: u32,
    /// The node.
    pub node: NodeKey,
}

impl Assignment {
    pub(crate) fn room(&self) -> PodsOnNode {
        PodsOnNode { node: self.node, shape: self.shape, count: self.count }
    }
}
