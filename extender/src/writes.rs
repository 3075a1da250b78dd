//! The writes that the planner asks for, and what becomes of them.

use std::sync::Arc;

use jiff::Timestamp;
use kube::core::ObjectMeta;
use serde_json::{Value, json};
use thorq_crds::fallback::Fallback;
use thorq_crds::names::{Meta, annotation, to_stamp};
use thorq_crds::plan::{EndedStamp, SlotsStamp, SuspendedStamp};
use thorq_crds::preemption::PreemptedStamp;
use thorq_crds::requests::Amounts;
use thorq_runtime::event::Notice;
use thorq_runtime::suspend;
use thorq_runtime::write::Target;

use crate::records::{Booking, JobRecord};

/// An object's annotations share 256 KiB. Slots on more nodes than fit in this are kept in memory only.
const LONGEST_SLOTS_STAMP: usize = 128 << 10;

#[derive(Debug)]
pub enum Write {
    Pod(PodWrite),
    Job(JobWrite),
    Event(Notice),
    Status(Target, Value),
    /// Lifts the gate of a pod that has no plan, so that an autoscaler sees it.
    Ungate(Target),
}

/// A write to a Job or a workload; or to a pod, as a whole.
#[derive(Clone, Debug)]
pub struct JobWrite {
    pub target: Target,
    /// A suspension or a resumption is made only while the object's spec is at this generation.
    pub generation: Option<i64>,
    pub edit: Edit,
    /// It is recorded with the edit.
    pub preempted: Option<Arc<PreemptedStamp>>,
    /// The fallback queue that a resumption moves the job to.
    pub moves_to: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    /// Records the job's slots, or that it has none.
    RecordSlots(Option<Arc<SlotsStamp>>),
    /// Resumes a job that thorq has suspended, and records its slots if it has any.
    Resume(Option<Arc<SlotsStamp>>),
    Suspend(SuspendedStamp),
    /// Ends a workload that cannot be suspended.
    End(EndedStamp),
    /// Deletes a pod that no suspension would take away.
    Delete,
    /// Cuts short the grace period of a victim's pod.
    DeleteAtOnce,
}

impl JobWrite {
    pub fn new(job: &JobRecord, edit: Edit) -> Self {
        let moves_to = job.is_fallback.then(|| job.admission.queue.name.clone());
        Self { target: job.target.clone(), generation: job.generation, edit, preempted: None, moves_to }
    }

    /// A write that does not depend on the object's spec.
    pub fn unguarded(target: &Target, edit: Edit) -> Self {
        Self { target: target.clone(), generation: None, edit, preempted: None, moves_to: None }
    }

    /// In seconds, for a deletion that does not leave the pod its own. With none at all, the pod's object
    /// would go before its containers have.
    pub fn grace_period(&self) -> Option<u32> {
        (self.edit == Edit::DeleteAtOnce).then_some(1)
    }

    /// Whether its patch is [made for the object as that is](Self::guarded_patch) at the time.
    pub fn is_guarded(&self) -> bool {
        matches!(self.edit, Edit::Resume(_) | Edit::Suspend(_))
    }

    /// The patch for an object that now has this metadata, if the write still applies. Its user may have
    /// suspended it, resumed it or changed its pods since the planner looked.
    pub fn guarded_patch(&self, present: &ObjectMeta, now: Timestamp) -> Option<Value> {
        let is_held =
            matches!(self.edit, Edit::Resume(_)) && present.annotation(annotation::SUSPENDED).is_none();
        if present.generation != self.generation || is_held {
            return None;
        }
        let mut patch = self.patch()?;
        if let Some(queue) = &self.moves_to {
            json_patch::merge(&mut patch, &Fallback::patch_for_move(present, queue, now)?);
        }
        Some(patch)
    }

    /// The merge patch that makes it. None for a deletion.
    pub fn patch(&self) -> Option<Value> {
        let (mut patch, slots) = match &self.edit {
            Edit::RecordSlots(slots) => (json!({}), slots.as_ref()),
            Edit::Resume(slots) => (suspend::resumption(&self.target.kind.suspend_field()?), slots.as_ref()),
            Edit::Suspend(stamp) => (suspend::suspension(stamp), None),
            Edit::End(stamp) => (suspend::ending(self.target.kind, stamp), None),
            Edit::Delete | Edit::DeleteAtOnce => return None,
        };
        let recorded = slots.map(to_stamp).filter(|text| text.len() <= LONGEST_SLOTS_STAMP);
        patch["metadata"]["annotations"][annotation::SLOTS] = json!(recorded);
        if let Some(stamp) = &self.preempted {
            patch["metadata"]["annotations"][annotation::PREEMPTED] = json!(to_stamp(stamp));
        }
        Some(patch)
    }
}

#[derive(Clone, Debug)]
pub struct PodWrite {
    pub pod: Target,
    pub booking: Booking,
    pub step: Step,
    /// For a Binding, the devices that the pod claims.
    pub claimed: Amounts,
}

impl PodWrite {
    /// One that is no Binding.
    pub fn new(pod: &Target, booking: Booking, step: Step) -> Self {
        Self { pod: pod.clone(), booking, step, claimed: Amounts::new() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// Records the booking, and lifts the gate.
    Plan,
    /// Removes the record. A gate cannot be put back, so `filter` holds the pod from then on.
    Unplan,
    Bind,
}

/// What became of a write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Done,
    /// The object is gone, or has changed so that the write no longer applies. A watch will say how.
    Overtaken,
    /// The API server said no, so the write was not made.
    Refused(String),
    /// There was no clear answer, so the write may have been made.
    Unknown(String),
}
