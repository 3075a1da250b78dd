//! What the webhook writes on a new object, and what it removes.

use kube::core::ObjectMeta;
use thorq_crds::admission::Admission;
use thorq_crds::controls::Controls;
use thorq_crds::fallback::Fallback;
use thorq_crds::names::{FINALIZER, Meta, annotation, label, to_stamp};
use thorq_crds::pod_sets::PodSet;
use thorq_crds::selector::Labels;
use thorq_crds::task::PriorityEdit;

use super::fallbacks;

/// What is written on a new task.
pub struct Stamps {
    pub admission: Admission,
    pub pod_sets: Option<Vec<PodSet>>,
    pub fallbacks: Vec<Fallback>,
    pub labels: Labels,
    pub edit: PriorityEdit,
    pub controls: Controls,
    /// Those of users' annotations that are lifted from a pod template, since they can be edited later.
    pub annotations: Labels,
}

impl Stamps {
    pub fn write(&self, meta: &mut ObjectMeta) {
        meta.labels.get_or_insert_default().extend(self.labels.clone());
        meta.set_annotation(annotation::PRIORITY_EDIT, to_stamp(&self.edit));
        meta.annotations.get_or_insert_default().extend(self.annotations.clone());
        if self.controls != Controls::default() {
            meta.set_annotation(annotation::CONTROLS, to_stamp(&self.controls));
        }
        // It was copied from a job that has run.
        meta.remove_annotation(annotation::REQUEUE);
        if let Some(sets) = &self.pod_sets {
            meta.set_annotation(annotation::POD_SETS, to_stamp(sets));
        }
        fallbacks::stamp(&self.fallbacks, meta);
        mark(meta, &self.admission);
        if self.labels.contains_key(label::TASK_GROUP) {
            add_finalizer(meta);
        }
    }
}

/// Keeps a task from being deleted before it has been advised, counted and recorded.
pub fn add_finalizer(meta: &mut ObjectMeta) {
    let finalizers = meta.finalizers.get_or_insert_default();
    finalizers.extend((!finalizers.iter().any(|each| each == FINALIZER)).then(|| FINALIZER.into()));
}

pub fn mark(meta: &mut ObjectMeta, admission: &Admission) {
    meta.set_label(label::MANAGED, "true");
    meta.set_annotation(annotation::ADMISSION, to_stamp(admission));
    meta.set_annotation(annotation::USER, admission.user());
}

/// Removes what only thorq may write: it was forged, or copied from another object.
pub fn clean(meta: &mut ObjectMeta) {
    label::OF_THORQ.into_iter().for_each(|key| meta.remove_label(key));
    annotation::OF_THORQ.into_iter().for_each(|key| meta.remove_annotation(key));
    meta.finalizers.iter_mut().for_each(|finalizers| finalizers.retain(|each| each != FINALIZER));
}
