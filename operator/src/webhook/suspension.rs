//! Tells thorq's suspension of a job from its user's. Only a stamp says which it is.

use kube::core::ObjectMeta;
use thorq_crds::admission::Admission;
use thorq_crds::names::{Meta, annotation, to_stamp};
use thorq_crds::plan::SuspendedStamp;
use thorq_runtime::write::Kind;

/// Whether a new job that `is_suspended` is so by its user's wish. A copy of a waiting job is not.
pub fn is_held_by_user(meta: &ObjectMeta, is_suspended: bool) -> bool {
    is_suspended && meta.annotation(annotation::SUSPENDED).is_none()
}

/// Stamps a new job that is being suspended, unless its user has suspended it already.
pub fn suspend_new(kind: Kind, meta: &mut ObjectMeta, is_held_by_user: bool) {
    if let (Some(field), false) = (kind.suspend_field(), is_held_by_user) {
        let stamp = SuspendedStamp { field: field.as_ref().into(), stopped: None };
        meta.set_annotation(annotation::SUSPENDED, to_stamp(&stamp));
    }
}

/// Takes in somebody else's edit of the suspend field, and says whether the job is to be suspended after all.
///
/// A job that its user lets go joins the queue as a new one would. One that thorq had suspended stays as
/// it is put, since a GitOps tool would only put it so again. Its pods then wait behind their gates.
pub fn after_edit(
    kind: Kind,
    meta: &mut ObjectMeta,
    old: &ObjectMeta,
    was_suspended: bool,
    is_suspended: bool,
) -> bool {
    if was_suspended == is_suspended {
        return is_suspended;
    }
    meta.remove_annotation(annotation::SUSPENDED);
    let was_held = was_suspended && old.annotation(annotation::SUSPENDED).is_none();
    if was_held && Admission::of(old).is_some_and(|admission| admission.waits_suspended) {
        suspend_new(kind, meta, false);
        return true;
    }
    is_suspended
}
