//! The patches with which thorq suspends, resumes and ends a job.

use serde_json::{Value, json};
use thorq_crds::names::{annotation, to_stamp};
use thorq_crds::plan::{EndedStamp, SuspendedStamp};
use thorq_workloads::FieldPath;

use crate::write::Kind;

/// Suspends a job, and says that it was thorq that did.
pub fn suspension(stamp: &SuspendedStamp) -> Value {
    let mut patch = json!({"metadata": {"annotations": {annotation::SUSPENDED: to_stamp(stamp)}}});
    FieldPath::new(&stamp.field).set(&mut patch, true);
    patch
}

/// Undoes a [`suspension`] by this field. KubeRay goes on only if it is false, and not if it is missing.
pub fn resumption(field: &FieldPath) -> Value {
    let mut patch = json!({"metadata": {"annotations": {annotation::SUSPENDED: null}}});
    field.set(&mut patch, false);
    patch
}

/// Ends a workload for good. If its kind can be suspended, its controller then deletes its pods.
pub fn ending(kind: Kind, stamp: &EndedStamp) -> Value {
    let annotations = json!({annotation::ENDED: to_stamp(stamp), annotation::SUSPENDED: null});
    let mut patch = json!({"metadata": {"annotations": annotations}});
    if let Some(field) = kind.suspend_field() {
        field.set(&mut patch, true);
    }
    patch
}
