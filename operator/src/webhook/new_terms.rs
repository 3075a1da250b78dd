//! Judges the edits that change the terms on which a task was admitted.

use kube::core::ObjectMeta;
use thorq_crds::admission::Admission;
use thorq_crds::controls::Change;
use thorq_crds::names::{Meta, annotation, label, to_stamp};
use thorq_crds::plan::SlotsStamp;
use thorq_crds::pod_sets::PodSet;
use thorq_runtime::write::Kind;

use super::admit::Terms;
use super::controls::Edited;
use super::submission::Submission;
use super::update::keep_annotation;
use super::{Refusal, Review, Webhook};

/// What an edit makes of a task's terms.
pub struct NewTerms {
    pub admission: Admission,
    /// If it has been judged anew, it is to be suspended, so that its pods are made again.
    pub is_judged_anew: bool,
    /// It then has these.
    pub pod_sets: Option<Vec<PodSet>>,
}

impl Edited<'_> {
    fn changes_queue(&self, new: &ObjectMeta) -> bool {
        new.label(label::QUEUE) != self.old.label(label::QUEUE)
    }

    /// Whether the edit is one of those that change the task's terms.
    pub fn changes_terms(&self, new: &ObjectMeta) -> bool {
        self.changes_queue(new) || self.changes(annotation::WALLTIME, new)
    }

    /// Undoes what the request itself did to the stamps that the admission policy lets such an edit change.
    pub fn keep_stamps(&self, meta: &mut ObjectMeta) {
        if self.changes_terms(meta) {
            keep_annotation(annotation::ADMISSION, meta, self.old);
            // A workload's are kept on every edit, and may have been written anew for its spec.
            if !matches!(self.kind, Kind::Workload(_)) {
                keep_annotation(annotation::POD_SETS, meta, self.old);
            }
        }
    }
}

impl NewTerms {
    /// Stamps them, and says what has changed.
    pub fn write(&self, task: &Edited, meta: &mut ObjectMeta) -> Vec<Change> {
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
        if before.walltime_sec != after.walltime_sec {
            changes.push(Change::Walltime(before.walltime_sec, after.walltime_sec));
        }
        changes
    }
}

impl Webhook {
    /// Whether a run of the task is on, or has its room and is about to be.
    pub(super) fn is_running(&self, task: &Edited, review: &Review) -> bool {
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
        task: &Edited<'_>,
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
        if task.changes_queue(job.meta) && job.label(label::QUEUE) != Some(&task.admission.queue.name) {
            return self.judge_anew(task, job, review).await.map(Some);
        }
        let mut admission = task.admission.clone();
        if task.changes(annotation::WALLTIME, job.meta) {
            self.edit_walltime(task, job, &mut admission, review)?;
        }
        Ok(Some(NewTerms { admission, is_judged_anew: false, pod_sets: None }))
    }

    /// As a new job would be, but it stays its user's, and keeps its place.
    async fn judge_anew(
        &self,
        task: &Edited<'_>,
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
                "{name} is running, so its queue is fixed; hold it and requeue it, and move it while it waits"
            )
        })?;
        review.must_wait_suspended = true;
        let (Terms { admission, pod_sets }, pool) = self.terms(job, review).await?;
        self.warn(job, &admission, pool.as_ref(), review);
        let admission = Admission {
            submitted: before.submitted,
            submitter: before.submitter.clone(),
            on_behalf_of: before.on_behalf_of.clone(),
            moves: before.moves.saturating_add(1),
            ..admission
        };
        Ok(NewTerms { admission, is_judged_anew: true, pod_sets })
    }
}
