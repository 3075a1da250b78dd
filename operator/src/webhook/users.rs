//! Whose a new job is, and whether that user may have one more waiting.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::CronJob;
use kube::core::ObjectMeta;
use kube::{Api, ResourceExt};
use thorq_crds::admission::Admission;
use thorq_crds::names::{Meta, annotation};

use super::submission::controller;
use super::{Refusal, Review, Webhook};
use crate::cache::Cache;

const LOOK_EVERY: Duration = Duration::from_millis(20);

impl Webhook {
    /// The user of a Job that the CronJob controller creates: whoever last wrote its CronJob's template.
    pub(super) async fn writer_of_cron_job(
        &self,
        job: &ObjectMeta,
        review: &Review,
    ) -> Result<Option<String>, Refusal> {
        let owner = controller(job).filter(|owner| owner.kind == "CronJob");
        let (Some(owner), true) = (owner, self.cron_job_controller_users.contains(&review.user)) else {
            return Ok(None);
        };
        let namespace = &review.key.namespace;
        let cron_job =
            Api::<CronJob>::namespaced(self.client.clone(), namespace).get_metadata_opt(&owner.name).await?;
        let writer = cron_job.as_ref().and_then(|cron_job| cron_job.metadata.annotation(annotation::USER));
        // Nothing says who wrote a CronJob that is older than this stamp.
        Ok(Some(writer.map_or_else(|| format!("system:serviceaccounts:{namespace}"), str::to_owned)))
    }

    /// Refuses a job past its user's `maxWaitingJobs`.
    ///
    /// The jobs that were admitted a moment ago may be on their way to the cache, or may have been refused
    /// by something else. If it hangs on them, this waits until that is known.
    pub(super) async fn count_as_waiting(
        &self,
        admission: &Admission,
        review: &Review,
    ) -> Result<(), Refusal> {
        while !self.try_to_count_as_waiting(admission, review)? {
            tokio::time::sleep(LOOK_EVERY).await;
        }
        Ok(())
    }

    fn try_to_count_as_waiting(&self, admission: &Admission, review: &Review) -> Result<bool, Refusal> {
        let (mut cache, user, now) = (self.cache.write(), admission.user(), Timestamp::now());
        let (catalog, namespace) = (&cache.declared.catalog, &review.key.namespace);
        let mut is_limited = false;
        for project in catalog.projects_above(namespace) {
            let Some(most) = project.spec.users.as_ref().and_then(|users| users.max_waiting_jobs) else {
                continue;
            };
            let is_below = |other: &str| {
                catalog.projects_above(other).any(|above| above.metadata.name == project.metadata.name)
            };
            let others = cache.waiting.others(admission, namespace, is_below, now);
            if others.seen >= most as usize && joins_a_running_gang(&cache, admission, namespace) {
                return Ok(true);
            }
            Refusal::unless(others.seen < most as usize, || {
                format!(
                    "user {user} has {} jobs waiting in project {}, whose users.maxWaitingJobs is {most}; submit this one \
                     when some have started, or delete some",
                    others.seen,
                    project.name_any()
                )
            })?;
            if others.seen + others.expected >= most as usize {
                return Ok(false);
            }
            is_limited = true;
        }
        if is_limited && !review.is_dry_run {
            cache.waiting.expect(admission, namespace, now);
        }
        Ok(true)
    }
}

/// Such a task replaces a lost member, and is no further job.
fn joins_a_running_gang(cache: &Cache, new: &Admission, namespace: &str) -> bool {
    new.gang.is_some()
        && cache.records().any(|mate| {
            mate.admission.gang == new.gang
                && *mate.target.key.namespace == *namespace
                && mate.pod().and_then(|pod| pod.run.as_ref()).is_some_and(|run| !run.finished)
        })
}
