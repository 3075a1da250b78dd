//! New and edited workloads of other kinds than Job.
//!
//! As with a Job, the pod templates get only labels, by which their pods reach the webhook and are known.

use kube::core::{DynamicObject, ObjectMeta};
use serde_json::{Value, json};
use thorq_crds::admission::Admission;
use thorq_crds::controls::Change;
use thorq_crds::fallback::Fallback;
use thorq_crds::names::{Meta, annotation, label, to_stamp};
use thorq_crds::pod_sets::PodSet;
use thorq_runtime::write::{Kind, Target};
use thorq_workloads::{Template, WorkloadKind};

use super::belonging::{Belonging, new_part_of};
use super::controls::BeforeEdit;
use super::pod_sets::{self, ElasticReplicas};
use super::stamps::{add_finalizer, clean};
use super::submission::Submission;
use super::update::keep_annotation;
use super::{Refusal, Review, Webhook, fallbacks, suspension};
use crate::record::Record;

impl Webhook {
    pub(super) async fn create_workload(
        &self,
        kind: &'static WorkloadKind,
        mut object: DynamicObject,
        review: &mut Review,
    ) -> Result<DynamicObject, Refusal> {
        let belonging = self.belonging(Kind::Workload(kind), &object.metadata, None, review).await?;
        let is_held_by_user = suspension::is_held_by_user(&object.metadata, kind.is_suspended(&object.data));
        clean(&mut object.metadata);
        if let Some(belonging) = belonging {
            belonging.mark_part(&mut object.metadata);
            if describes_pods_of(&object, &belonging) {
                self.describe_pods(kind, &mut object, &belonging.admission(), review)?;
            }
            return Ok(object);
        }
        if object.metadata.label(label::QUEUE).is_none() && review.default_queue.is_none() {
            let templates = kind.templates(&object.data).unwrap_or_default();
            if let Some(labelled) =
                templates.iter().find(|template| template.metadata.label(label::QUEUE).is_some())
            {
                review.warnings.push(format!(
                    "{} has the label {}, and the {} has not, so its parts are queued separately; to queue it as one job, \
                     put the label in its own metadata.labels",
                    labelled.field, label::QUEUE, kind.kind
                ));
            }
            return Ok(object);
        }
        let templates = kind.templates(&object.data)?;
        if let Some(queue) =
            self.implied_queue(&Submission::of_workload(&object.metadata, &templates), review)
        {
            object.metadata.set_label(label::QUEUE, queue);
        }
        let submission = Submission::of_workload(&object.metadata, &templates);
        let stamps = self
            .judge(&Submission { can_be_suspended: kind.suspend.is_some(), ..submission }, review)
            .await?;
        self.count_as_waiting(&stamps.admission, review).await?;
        stamps.write(&mut object.metadata);
        object.metadata.set_label(label::PART_OF, new_part_of(kind, review));
        label_templates(&mut object, &templates, &stamps.admission)?;
        suspension::suspend_new(Kind::Workload(kind), &mut object.metadata, is_held_by_user);
        kind.suspend_in(&mut object.data);
        // Most kinds have some TTL, and its profile must get the run first.
        if stamps.admission.workload.is_some() || self.has_accounting {
            add_finalizer(&mut object.metadata);
        }
        Ok(object)
    }

    pub(super) async fn update_workload(
        &self,
        kind: &'static WorkloadKind,
        mut object: DynamicObject,
        old: &DynamicObject,
        review: &mut Review,
    ) -> Result<DynamicObject, Refusal> {
        let Some(admission) = Admission::of(&old.metadata) else { return Ok(object) };
        for stamp in [annotation::PRIORITY_EDIT, annotation::POD_SETS, annotation::FALLBACKS] {
            keep_annotation(stamp, &mut object.metadata, &old.metadata);
        }
        let has_own_pods =
            old.metadata.annotation(annotation::POD_SETS).is_some() && !kind.pod_sets_from_child;
        if has_own_pods && spec_but_for_suspend(kind, &object) != spec_but_for_suspend(kind, old) {
            self.describe_pods(kind, &mut object, &admission, review)?;
            self.describe_pods_of_fallbacks(kind, &mut object, &old.metadata, review)?;
        }
        if admission.job_uid.is_some() {
            return Ok(object);
        }
        let task = kind.task(&old.metadata, &old.data);
        let before = BeforeEdit::new(Kind::Workload(kind), &old.metadata, &admission, &task);
        self.stamp_edit(&mut object.metadata, task, review).await?;
        let [was, is] = [&old.data, &object.data].map(|data| kind.is_suspended(data));
        let is_held = suspension::is_held_by_user(&object.metadata, is);
        if suspension::after_edit(Kind::Workload(kind), &mut object.metadata, &old.metadata, was, is) {
            kind.suspend_in(&mut object.data);
        }
        let changes = self.edit_terms(kind, &before, &mut object, is_held, review).await?;
        self.edit_controls(&before, &mut object.metadata, changes, review)?;
        Ok(object)
    }

    async fn edit_terms(
        &self,
        kind: &'static WorkloadKind,
        before: &BeforeEdit<'_>,
        object: &mut DynamicObject,
        is_held: bool,
        review: &mut Review,
    ) -> Result<Vec<Change>, Refusal> {
        before.keep_stamps(&mut object.metadata);
        self.keep_fallback_queue(before, &mut object.metadata, review);
        if !before.changes_terms(&object.metadata) {
            return Ok(Vec::new());
        }
        let templates = kind.templates(&object.data)?;
        let submission = Submission::of_workload(&object.metadata, &templates);
        let submission = Submission { can_be_suspended: kind.suspend.is_some(), ..submission };
        let Some(mut terms) = self.new_terms(before, &submission, review).await? else {
            return Ok(Vec::new());
        };
        if terms.is_judged_anew {
            suspension::suspend_new(before.kind, &mut object.metadata, is_held);
            kind.suspend_in(&mut object.data);
            label_templates(object, &templates, &terms.admission)?;
            if kind.pod_sets_from_child {
                terms.pod_sets = Some(self.pod_sets_of_child(before, &terms.admission, review).await?);
            }
        }
        Ok(terms.write(before, &mut object.metadata))
    }

    /// The pods that a workload's child describes, by the new terms of that workload. There are none before it has a child.
    async fn pod_sets_of_child(
        &self,
        workload: &BeforeEdit<'_>,
        admission: &Admission,
        review: &Review,
    ) -> Result<Vec<PodSet>, Refusal> {
        let has_its_pod_sets =
            |part: &&Record| part.admission.job_uid == workload.old.uid && part.pod_sets.is_some();
        let child = self.cache.read().records().find(has_its_pod_sets).map(|child| child.target.clone());
        let Some(Target { kind: child_kind @ Kind::Workload(kind), key, .. }) = child else {
            return Ok(Vec::new());
        };
        let child = child_kind.api(&self.client, &key.namespace).get(&key.name).await?;
        let templates = kind.templates(&child.data)?;
        let catalog = &self.cache.read().declared.catalog;
        pod_sets::of_workload(
            &Submission::of_workload(&child.metadata, &templates),
            admission,
            catalog,
            review,
        )
    }

    /// Judges the pod sets of `object` by terms that are fixed already, and stamps and labels them.
    fn describe_pods(
        &self,
        kind: &WorkloadKind,
        object: &mut DynamicObject,
        admission: &Admission,
        review: &Review,
    ) -> Result<(), Refusal> {
        let templates = kind.templates(&object.data)?;
        let workload = Submission::of_workload(&object.metadata, &templates);
        let sets = pod_sets::of_workload(&workload, admission, &self.cache.read().declared.catalog, review)?;
        object.metadata.set_annotation(annotation::POD_SETS, to_stamp(&sets));
        label_templates(object, &templates, admission)
    }

    /// The same for each queue that the workload may fall back to.
    fn describe_pods_of_fallbacks(
        &self,
        kind: &WorkloadKind,
        object: &mut DynamicObject,
        old: &ObjectMeta,
        review: &Review,
    ) -> Result<(), Refusal> {
        let (templates, mut all) = (kind.templates(&object.data)?, Fallback::all_of(old));
        let (workload, cache) = (Submission::of_workload(&object.metadata, &templates), self.cache.read());
        for Fallback { admission, pod_sets } in &mut all {
            *pod_sets = pod_sets::of_workload(&workload, admission, &cache.declared.catalog, review)?;
        }
        fallbacks::stamp(&all, &mut object.metadata);
        Ok(())
    }
}

/// Whether `child` is where the pods of its workload are described. Only one object can have that name.
fn describes_pods_of(child: &DynamicObject, belonging: &Belonging) -> bool {
    let target = &belonging.task.target;
    let is_from_controller = belonging.part.as_ref().is_some_and(|part| !part.guest);
    matches!(target.kind, Kind::Workload(kind) if kind.pod_sets_from_child)
        && (is_from_controller || child.metadata.name.as_deref() == Some(&target.key.name))
}

fn spec_but_for_suspend(kind: &WorkloadKind, object: &DynamicObject) -> Value {
    let mut data = json!({"spec": object.data["spec"]});
    kind.suspend_in(&mut data);
    data
}

/// Labels each pod template, and gives an elastic workload its replicas.
fn label_templates(
    object: &mut DynamicObject,
    templates: &[Template],
    admission: &Admission,
) -> Result<(), Refusal> {
    let part_of = object.metadata.label(label::PART_OF).unwrap_or_default();
    for template in templates.iter().filter(|template| template.known_by.is_none()) {
        let mut labels = template.metadata.labels.clone().unwrap_or_default();
        let marks = [(label::MANAGED, "true"), (label::PART_OF, part_of), (label::POD_SET, &template.name)];
        labels.extend(marks.map(|(key, value)| (key.to_owned(), value.to_owned())));
        template.field.join("metadata.labels").set(&mut object.data, json!(labels));
    }
    if let Some(ElasticReplicas { replicas: (field, count), .. }) = ElasticReplicas::of(templates, admission)?
    {
        field.set(&mut object.data, count);
    }
    Ok(())
}
