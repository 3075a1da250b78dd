//! Judges a change of a task's walltime.

use thorq_crds::admission::{Admission, WalltimeEdit};
use thorq_crds::walltime;
use thorq_policy::Seconds;

use super::admit::stated_walltime;
use super::controls::BeforeEdit;
use super::demand::too_long;
use super::submission::Submission;
use super::{Refusal, Review, Webhook};

impl Webhook {
    /// Gives `admission` the walltime that `job` now states. The limit is its queue's as that is now, so that an
    /// administrator can raise the one, and then the other.
    pub(super) fn edit_walltime(
        &self,
        task: &BeforeEdit,
        job: &Submission,
        admission: &mut Admission,
        review: &mut Review,
    ) -> Result<(), Refusal> {
        let (stated, is_running) = (stated_walltime(job)?, self.is_running(task, review));
        let cache = self.cache.read();
        let entry = cache.declared.catalog.queues.get(&admission.queue.name);
        let present = entry.and_then(|entry| entry.verdict.as_ref().ok());
        if let Some(problem) = too_long(stated, present.map_or(&admission.queue, |terms| &terms.queue)) {
            return Err(Refusal(problem));
        }
        let length = stated.or(present.map(|terms| terms.default_walltime)).unwrap_or(admission.walltime_sec);
        let is_raised = length > admission.walltime_sec;
        let record = cache.record(&(task.kind, review.key.clone()));
        let is_backfilled = record.is_some_and(|record| cache.live_runs(record).any(|run| run.is_backfilled));
        let has_deadline = is_running && admission.is_enforced(is_backfilled) && !admission.extendable;
        Refusal::unless(!is_raised || !has_deadline, || {
            format!(
                "queue {} had no walltime.extendable when it took this job, so its pods have a deadline that can only \
                 fall; use at most {}, or hold and requeue the job, and raise its walltime while it waits",
                admission.queue.name,
                walltime::format(admission.walltime_sec)
            )
        })?;
        if let Some(own) =
            job.pod.active_deadline_seconds.map(Seconds).filter(|&own| is_raised && own < length)
        {
            let own = walltime::format(own);
            review.warnings.push(format!("its pods' own activeDeadlineSeconds still ends them after {own}"));
        }
        let began = record.and_then(|record| cache.live_runs(record).map(|run| run.started).min());
        if began.is_some_and(|began| review.now.duration_since(began).as_secs() >= length.0)
            && admission.is_enforced(is_backfilled)
        {
            review.warnings.push(format!(
                "it has run for more than {} already, so it is ended now",
                walltime::format(length)
            ));
        }
        let extended_before = admission.walltime_edit.is_some_and(|edit| edit.extends_run);
        let extends_run = if is_raised { is_running } else { extended_before };
        admission.walltime_edit = Some(WalltimeEdit { at: review.now, extends_run });
        (admission.walltime_sec, admission.walltime_stated) = (length, stated.is_some());
        Ok(())
    }
}
