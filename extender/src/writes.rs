//! The writes that the planner asks for, and what becomes of them.

use serde_json::Value;
use thorq_runtime::event::Notice;
use thorq_runtime::write::Target;

use crate::records::Booking;

#[derive(Debug)]
pub enum Write {
    Pod(PodWrite),
    Event(Notice),
    Status(Target, Value),
    /// Lifts the gate of a pod that has no plan, so that an autoscaler sees it.
    Ungate(Target),
}

#[derive(Clone, Debug)]
pub struct PodWrite {
    pub pod: Target,
    pub booking: Booking,
    pub step: Step,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Records the booking, and lifts the gate.
    Plan,
    /// Removes the record. A gate cannot be put back, so `filter` holds the pod from then on.
    Unplan,
    Bind,
}

/// What became of a write to a pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Done,
    /// The pod is gone, or has changed so that the write no longer applies. A watch will say how.
    Overtaken,
    /// The API server said no, so the write was not made.
    Refused(String),
    /// There was no clear answer, so the write may have been made.
    Unknown(String),
}
