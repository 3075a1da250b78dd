//! Judges the edits that change the terms on which a task was admitted.

use kube::core::ObjectMeta;
use thorq_crds::admission::Admission;
use thorq_crds::controls::Change;
use thorq_crds::names::{Meta, annotation, to_stamp};
use thorq_crds::plan::SlotsStamp;

use super::controls::Edited;
use super::submission::Submission;
use super::update::keep_annotation;
use super::{Refusal, Review, Webhook};

/// What an edit makes of a task's terms.
pub struct NewTerms {
    pub admission: Admission,
}

impl Edited<'_> {
    /// Undoes what the request itself did to the stamps that the admission policy lets such an edit change.
    pub fn keep_stamps(&self, meta: &mut ObjectMeta) {
        if self.changes(annotation::WALLTIME, meta) {
            keep_annotation(annotation::ADMISSION, meta, self.old);
        }
    }
}

impl NewTerms {
    /// Stamps them, and says what has changed.
    pub fn write(&self, task: &Edited, meta: &mut ObjectMeta) -> Vec<Change> {
        meta.set_annotation(annotation::ADMISSION, to_stamp(&self.admission));
        let (before, after) = (task.admission, &self.admission);
        let mut changes = Vec::new();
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
        if !task.changes(annotation::WALLTIME, job.meta) {
            return Ok(None);
        }
        Refusal::unless(!task.has_ended, || {
            format!(
                "{} has finished, so its terms can no longer be changed; submit it again",
                review.key.name
            )
        })?;
        let mut admission = task.admission.clone();
        self.edit_walltime(task, job, &mut admission, review)?;
        Ok(Some(NewTerms { admission }))
    }
}
