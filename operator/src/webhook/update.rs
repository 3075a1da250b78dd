//! Edits: stamps changes of priority, and lets a manifest be applied a second time.
//!
//! These hooks may fail without blocking the edit. What must hold even then is in the chart's
//! admission policy.

use k8s_openapi::api::batch::v1::{Job, JobSpec};
use k8s_openapi::api::core::v1::{NodeSelectorTerm, Pod, PodSpec};
use kube::core::ObjectMeta;
use thorq_crds::TaskGroup;
use thorq_crds::admission::Admission;
use thorq_crds::names::{Meta, annotation, label, to_stamp};
use thorq_crds::task::{PriorityEdit, Revision, Task};
use thorq_policy::Priority;
use thorq_runtime::write::Kind;

use super::controls::BeforeEdit;
use super::create::stretch;
use super::mutate::tolerate;
use super::submission::Submission;
use super::suspension::{is_held_by_user, suspend_new};
use super::{Refusal, Review, Webhook, suspension};

impl Webhook {
    pub(super) async fn update_job(
        &self,
        mut job: Job,
        old: &Job,
        review: &mut Review,
    ) -> Result<Job, Refusal> {
        keep_annotation(annotation::PRIORITY_EDIT, &mut job.metadata, &old.metadata);
        let Some(admission) = Admission::of(&old.metadata).filter(|admission| admission.job_uid.is_none())
        else {
            return Ok(job);
        };
        let task = Task::of_job(old);
        let before = BeforeEdit::new(Kind::Job, &old.metadata, &admission, &task);
        self.stamp_edit(&mut job.metadata, task, review).await?;
        let (old_meta, Some(spec), Some(old)) = (&old.metadata, &mut job.spec, &old.spec) else {
            return Ok(job);
        };
        let [was, is] = [old.suspend, spec.suspend].map(|suspend| suspend == Some(true));
        // One request may pass here twice, and the first time may have suspended the Job for a move.
        let is_held = is_held_by_user(&job.metadata, is);
        if suspension::after_edit(Kind::Job, &mut job.metadata, old_meta, was, is) {
            spec.suspend = Some(true);
        }
        if admission.elastic {
            let changed = (spec.parallelism, spec.completions) != (old.parallelism, old.completions);
            review.warnings.extend(
                changed.then(|| "an elastic Job keeps the number of pods that its queue gave it".into()),
            );
            (spec.parallelism, spec.completions) = (old.parallelism, old.completions);
        }
        before.keep_stamps(&mut job.metadata);
        self.keep_fallback_queue(&before, &mut job.metadata, review);
        let Some(submission) = Submission::of_job(&job.metadata, &job.spec) else { return Ok(job) };
        let terms = self.new_terms(&before, &submission, review).await?;
        if let (Some(terms), Some(spec)) =
            (terms.as_ref().filter(|terms| terms.is_judged_anew), &mut job.spec)
        {
            suspend_new(Kind::Job, &mut job.metadata, is_held);
            spec.suspend = Some(true);
            if admission.elastic {
                stretch_anew(spec, &terms.admission)?;
            }
        }
        let changes = terms.map(|terms| terms.write(&before, &mut job.metadata));
        self.edit_controls(&before, &mut job.metadata, changes.unwrap_or_default(), review)?;
        Ok(job)
    }

    pub(super) async fn update_pod(
        &self,
        mut pod: Pod,
        old: &Pod,
        review: &mut Review,
    ) -> Result<Pod, Refusal> {
        keep_annotation(annotation::PRIORITY_EDIT, &mut pod.metadata, &old.metadata);
        let Some(admission) = Admission::of(&old.metadata).filter(|admission| admission.job_uid.is_none())
        else {
            return Ok(pod);
        };
        let task = Task::of_pod(old);
        let before = BeforeEdit::new(Kind::Pod, &old.metadata, &admission, &task);
        self.stamp_edit(&mut pod.metadata, task, review).await?;
        before.keep_stamps(&mut pod.metadata);
        let Some(submission) = Submission::of_pod(&pod.metadata, &pod.spec) else { return Ok(pod) };
        let terms = self.new_terms(&before, &submission, review).await?;
        let changes = terms.map(|terms| terms.write(&before, &mut pod.metadata));
        self.edit_controls(&before, &mut pod.metadata, changes.unwrap_or_default(), review)?;
        if let (Some(spec), Some(old)) = (&mut pod.spec, &old.spec) {
            keep_mutations(spec, old, &admission);
        }
        Ok(pod)
    }

    pub(super) async fn stamp_edit(
        &self,
        meta: &mut ObjectMeta,
        old: Task,
        review: &Review,
    ) -> Result<(), Refusal> {
        let level = meta.label(label::PRIORITY).map(str::parse::<Priority>).transpose();
        let level =
            level.map_err(|problem| Refusal(format!("{}: {problem}", label::PRIORITY)))?.unwrap_or_default();
        if level == old.labelled {
            return Ok(());
        }
        let group = self.group(review, old.group.as_deref()).await?;
        Refusal::unless(!old.is_settled(group.as_ref(), review.now), || {
            let state = if old.ending.is_some() { "has finished" } else { "is past its deadline" };
            format!("{} {state}, so its priority can no longer be changed", review.key.name)
        })?;
        // The label may be behind the group's last edit. The admission policy goes by this too.
        let from = Some(old.priority(group.as_ref(), review.now)).filter(|&from| from != level);
        let edit = edit_by(
            review,
            from.unwrap_or(old.labelled),
            Some(level),
            group.as_ref().map(TaskGroup::revision),
        );
        meta.set_annotation(annotation::PRIORITY_EDIT, to_stamp(&edit));
        Ok(())
    }
}

/// Gives an elastic Job the number of pods of the queue that it moves to.
fn stretch_anew(job: &mut JobSpec, admission: &Admission) -> Result<(), Refusal> {
    let (completions, pods) = (job.completions, admission.queue.max_pods());
    stretch(job, pods as i32);
    Refusal::unless(
        job.completions == completions || job.completion_mode.as_deref() == Some("Indexed"),
        || {
            format!(
                "queue {} would give this elastic Job {pods} pods, and only an Indexed Job's completions can change; \
             submit it again",
                admission.queue.name
            )
        },
    )
}

/// Undoes whatever the request itself did to a stamp.
pub fn keep_annotation(key: &str, meta: &mut ObjectMeta, old: &ObjectMeta) {
    match old.annotation(key) {
        Some(stamp) => meta.set_annotation(key, stamp),
        None => meta.remove_annotation(key),
    }
}

fn edit_by(
    review: &Review,
    from: Priority,
    level: Option<Priority>,
    group: Option<Revision>,
) -> PriorityEdit {
    PriorityEdit {
        level,
        from: Some(from),
        by: Some(review.user.clone()),
        at: Some(review.now),
        group,
        inherited: false,
    }
}

pub fn new_task_group(mut group: TaskGroup, review: &Review) -> TaskGroup {
    let edit = PriorityEdit { from: None, ..edit_by(review, Priority::default(), group.spec.priority, None) };
    group.metadata.set_annotation(annotation::PRIORITY_EDIT, to_stamp(&edit));
    group
}

pub fn task_group(mut group: TaskGroup, old: &TaskGroup, review: &Review) -> TaskGroup {
    let edit = if group.spec.priority == old.spec.priority {
        // The generation is about to rise, and that must not look like a change of priority.
        let unstamped =
            || PriorityEdit { level: old.spec.priority, group: Some(old.revision()), ..Default::default() };
        old.priority_edit().unwrap_or_else(unstamped)
    } else {
        let revision =
            Revision { generation: old.metadata.generation.unwrap_or_default() + 1, ..old.revision() };
        edit_by(review, old.spec.priority.unwrap_or_default(), group.spec.priority, Some(revision))
    };
    group.metadata.set_annotation(annotation::PRIORITY_EDIT, to_stamp(&edit));
    group
}

/// Applying a pod's manifest again tries to undo what the pod was given, which Kubernetes refuses.
fn keep_mutations(pod: &mut PodSpec, old: &PodSpec, admission: &Admission) {
    pod.scheduler_name.clone_from(&old.scheduler_name);
    for (key, value) in old.node_selector.iter().flatten() {
        pod.node_selector.get_or_insert_default().entry(key.clone()).or_insert_with(|| value.clone());
    }
    if let Some(tolerations) = &old.tolerations {
        tolerate(pod.tolerations.get_or_insert_default(), tolerations);
    }
    if admission.sized {
        pod.resources.clone_from(&old.resources);
        let work = pod
            .containers
            .iter_mut()
            .zip(&old.containers)
            .filter(|(each, _)| each.name == admission.container);
        work.for_each(|(container, old)| container.resources.clone_from(&old.resources));
    }
    let mut old = old.clone();
    for (term, old) in node_terms(pod).zip(node_terms(&mut old)) {
        let (own, given) = (term.match_expressions.as_deref(), old.match_expressions.as_deref());
        if given.unwrap_or_default().starts_with(own.unwrap_or_default()) {
            term.match_expressions = old.match_expressions.take();
        }
    }
}

fn node_terms(pod: &mut PodSpec) -> impl Iterator<Item = &mut NodeSelectorTerm> {
    let affinity = pod.affinity.iter_mut().flat_map(|affinity| &mut affinity.node_affinity);
    let required = affinity.flat_map(|node| &mut node.required_during_scheduling_ignored_during_execution);
    required.flat_map(|required| &mut required.node_selector_terms)
}
