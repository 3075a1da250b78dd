//! What `kubectl apply` says of a job that is admitted, and may not go as its user expects.

use thorq_advisor::Report;
use thorq_crds::WorkerPool;
use thorq_crds::admission::Admission;
use thorq_crds::names::annotation;

use super::submission::Submission;
use super::{Review, Webhook};

impl Webhook {
    pub(super) fn warn(
        &self,
        job: &Submission,
        admission: &Admission,
        pool: Option<&WorkerPool>,
        review: &mut Review,
    ) {
        let quota = self.cache.read().declared.quota_beside(&review.key).map(|quota| {
            format!("waiting pods count against ResourceQuota {quota}, so a gang may never be complete; use a ProjectShare's limit instead")
        });
        let deadline = job.job.and_then(|job| job.active_deadline_seconds).map(|_| {
            format!(
                "a Job's activeDeadlineSeconds runs while it waits; for a limit on running time use {}",
                annotation::WALLTIME
            )
        });
        let no_pool =
            pool.is_none().then(|| format!("WorkerPool {} is missing; the job waits for it", admission.pool));
        let usage = job
            .annotation(annotation::USAGE)
            .and_then(|text| Report::parse(text, Some(Default::default())).err());
        let usage = usage.map(|problem| {
            format!("{} is malformed, so there will be no recommendation: {problem}", annotation::USAGE)
        });
        review
            .warnings
            .extend([quota, deadline, no_pool, usage].into_iter().flatten().chain(job.misspellings()));
    }
}
