//! Judges the edits that change the terms on which a task was admitted.

use kube::core::ObjectMeta;
use thorq_crds::admission::Admission;
use thorq_crds::controls::Change;
use thorq_crds::fallback::Fallback;
use thorq_crds::names::{Meta, annotation, label, to_stamp};
use thorq_crds::plan::SlotsStamp;
use thorq_crds::pod_sets::PodSet;
use thorq_runtime::write::Kind;

use super::admit::Terms;
use super::controls::BeforeEdit;
use super::submission::Submission;
use super::update::keep_annotation;
use super::{Refusal, Review, Webhook, fallbacks};

/// What an edit makes of a task's terms.
pub struct NewTerms {
    pub admission: Admission,
    pub fallbacks: Vec<Fallback>,
    /// If it has been judged anew, it is to be suspended, so that its pods are made again.
    pub is_judged_anew: bool,
    /// Its new pod sets, if it has been judged anew.
    pub pod_sets: Option<Vec<PodSet>>,
}

impl BeforeEdit<'_> {
    fn changes_queue(&self, new: &ObjectMeta) -> bool {
        new.label(label::QUEUE) != self.old.label(label::QUEUE)
    }

    /// Whether the edit is one of those that change the task's terms.
    pub fn changes_terms(&self, new: &ObjectMeta) -> bool {
        self.changes_queue(new)
            || [annotation::WALLTIME, annotation::FALLBACK_QUEUES].iter().any(|key| self.changes(key, new))
    }

    /// Undoes what the request itself did to the stamps that the admission policy lets such an edit change.
    pub fn keep_stamps(&self, meta: &mut ObjectMeta) {
        if self.changes_terms(meta) {
            keep_annotation(annotation::ADMISSION, meta, self.old);
            // A workload's are kept on every edit, and may have been written anew for its spec.
            if !matches!(self.kind, Kind::Workload(_)) {
                keep_annotation(annotation::POD_SETS, meta, self.old);
                keep_annotation(annotation::FALLBACKS, meta, self.old);
            }
        }
    }
}

impl NewTerms {
    /// Stamps them, and says what has changed.
    pub fn write(&self, task: &BeforeEdit, meta: &mut ObjectMeta) -> Vec<Change> {
        meta.set_annotation(annotation::ADMISSION, to_stamp(&self.admission));
        let (before, after) = (task.admission, &self.admission);
        let mut changes = Vec::new();
        if self.is_judged_anew {
            match &self.pod_sets {
                Some(sets) => meta.set_annotation(annotation::POD_SETS, to_stamp(sets)),
                None => meta.remove_annotation(annotation::POD_SETS),
            }
        }
        if before.queue.name != after.queue.name {
            changes.push(Change::Queue(before.queue.name.clone(), after.queue.name.clone()));
        }
        fallbacks::stamp(&self.fallbacks, meta);
        if task.changes(annotation::FALLBACK_QUEUES, meta) {
            let value = meta.annotation(annotation::FALLBACK_QUEUES).map(|value| format!("{value:.200}"));
            changes.push(Change::Annotation(annotation::FALLBACK_QUEUES.into(), value));
        }
        if before.walltime_sec != after.walltime_sec {
            changes.push(Change::Walltime(before.walltime_sec, after.walltime_sec));
        }
        changes
    }
}

impl Webhook {
    /// Whether a run of the task is on, or has its room and is about to be.
    pub(super) fn is_running(&self, task: &BeforeEdit, review: &Review) -> bool {
        let slots: Option<SlotsStamp> = task.old.stamp(annotation::SLOTS);
        let cache = self.cache.read();
        let Some(record) = cache.record(&(task.kind, review.key.clone())) else { return slots.is_some() };
        let has_begun = |run: u32| {
            cache.runs(record).any(|pod| pod.run_number >= run)
                || record.job().is_some_and(|job| job.runs.begun >= run)
        };
        cache.present_run(record).is_some() || slots.is_some_and(|slots| !has_begun(slots.run.number))
    }

    /// None if the edit, after which the task is `job`, leaves its terms alone.
    pub(super) async fn new_terms(
        &self,
        task: &BeforeEdit<'_>,
        job: &Submission<'_>,
        review: &mut Review,
    ) -> Result<Option<NewTerms>, Refusal> {
        if !task.changes_terms(job.meta) {
            return Ok(None);
        }
        Refusal::unless(!task.has_ended, || {
            format!(
                "{} has finished, so its terms can no longer be changed; submit it again",
                review.key.name
            )
        })?;
        let moves =
            task.changes_queue(job.meta) && job.label(label::QUEUE) != Some(&task.admission.queue.name);
        let has_fallbacks = fallbacks::named_by(job).next().is_some();
        if moves || has_fallbacks && task.changes(annotation::FALLBACK_QUEUES, job.meta) {
            return self.judge_anew(task, job, review).await.map(Some);
        }
        let mut admission = task.admission.clone();
        let mut fallbacks = if has_fallbacks { Fallback::all_of(job.meta) } else { Vec::new() };
        if task.changes(annotation::WALLTIME, job.meta) {
            self.edit_walltime(task, job, &mut admission, review)?;
            fallbacks::follow_walltime(
                &mut fallbacks,
                &admission,
                &self.cache.read().declared.catalog,
                review,
            );
        }
        Ok(Some(NewTerms { admission, fallbacks, is_judged_anew: false, pod_sets: None }))
    }

    /// As a new job would be, but it stays its user's, and keeps its place.
    async fn judge_anew(
        &self,
        task: &BeforeEdit<'_>,
        job: &Submission<'_>,
        review: &mut Review,
    ) -> Result<NewTerms, Refusal> {
        let (name, before) = (&review.key.name, task.admission);
        Refusal::unless(job.can_be_suspended, || {
            format!(
                "a {} cannot be suspended, so its queue is fixed; submit it again to change that",
                task.kind
            )
        })?;
        Refusal::unless(!self.is_running(task, review), || {
            format!(
                "{name} is running, so its queues are fixed; hold it and requeue it, and change them while it waits"
            )
        })?;
        review.must_wait_suspended = true;
        let (Terms { admission, pod_sets, fallbacks }, pool) = self.terms(job, review).await?;
        self.warn(job, &admission, pool.as_ref(), review);
        let keeping_its_place = |admission| Admission {
            submitted: before.submitted,
            submitter: before.submitter.clone(),
            on_behalf_of: before.on_behalf_of.clone(),
            moves: before.moves.saturating_add(1),
            ..admission
        };
        let of_fallback =
            |other: Fallback| Fallback { admission: keeping_its_place(other.admission), ..other };
        let fallbacks = fallbacks.into_iter().map(of_fallback).collect();
        Ok(NewTerms { admission: keeping_its_place(admission), fallbacks, is_judged_anew: true, pod_sets })
    }

    /// Applying its manifest again asks a job that has fallen back to return to its first choice. Once it has
    /// started it cannot, and that must not fail the rest.
    pub(super) fn keep_fallback_queue(&self, task: &BeforeEdit, meta: &mut ObjectMeta, review: &mut Review) {
        let (own, first_choice) = (&task.admission.queue.name, task.admission.first_choice.as_deref());
        let asks_to_return =
            task.changes_queue(meta) && first_choice.is_some() && meta.label(label::QUEUE) == first_choice;
        if asks_to_return && (task.has_ended || self.is_running(task, review)) {
            meta.set_label(label::QUEUE, own);
            review.warnings.push(format!(
                "{} has started in its fallback queue {own}, and stays there",
                review.key.name
            ));
        }
    }
}
