//! What `kubectl apply` says of a job that is admitted, and may not go as its user expects.

use thorq_advisor::Report;
use thorq_crds::WorkerPool;
use thorq_crds::admission::{Admission, ONE_POOL};
use thorq_crds::names::{annotation, label};
use thorq_crds::requests::{self, quantity};
use thorq_runtime::group::tasks_with_label;

use super::mutate::mutate_pod;
use super::submission::Submission;
use super::{Review, Webhook};
use crate::record::Record;

impl Webhook {
    /// Warns a member of a labelled gang if another member is in another pool.
    pub(super) async fn warn_of_two_pools(&self, admission: &Admission, review: &mut Review) {
        let Some(gang) = &admission.gang else { return };
        if self
            .cache
            .read()
            .declared
            .catalog
            .sound_queues()
            .all(|(queue, _)| queue.spec.pool == admission.pool)
        {
            return;
        }
        let is_mate = |task: &Record| {
            task.admission.gang.as_ref() == Some(gang)
                && task.target.key.namespace == review.key.namespace
                && task.task.ending.is_none()
        };
        let mut mate =
            self.cache.read().records().find(|task| is_mate(task)).map(|task| task.admission.clone());
        // The cache may not have a member that came in the same file.
        if mate.is_none() {
            let members = tasks_with_label(&self.client, &review.key.namespace, label::GANG, gang)
                .await
                .unwrap_or_default();
            mate = members
                .into_iter()
                .find(|(_, task, _)| task.ending.is_none())
                .map(|(.., admission)| admission);
        }
        if let Some(mate) = mate.filter(|mate| mate.pool != admission.pool) {
            review.warnings.push(format!(
                "gang {gang} will not start: its members are in the pools {} and {}. {ONE_POOL}",
                mate.pool, admission.pool
            ));
        }
    }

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
        let too_wide = pool.and_then(|pool| too_wide(job, admission, pool));
        let usage = job
            .annotation(annotation::USAGE)
            .and_then(|text| Report::parse(text, Some(Default::default())).err());
        let usage = usage.map(|problem| {
            format!("{} is malformed, so there will be no recommendation: {problem}", annotation::USAGE)
        });
        review.warnings.extend(
            [quota, deadline, no_pool, too_wide, usage].into_iter().flatten().chain(job.misspellings()),
        );
    }
}

/// A Job's pods are a gang unless it says otherwise, so one that is wider than its pool never starts.
fn too_wide(job: &Submission, admission: &Admission, pool: &WorkerPool) -> Option<String> {
    let (status, pods) = (pool.status.as_ref()?, admission.gang_size);
    if pods == 1 || admission.gang.is_some() || status.nodes == 0 {
        return None;
    }
    let (mut pod, offered) = (job.pod.clone(), status.amounts());
    mutate_pod(&mut pod, admission, None);
    requests::of_pod(&pod).into_iter().find_map(|(resource, each)| {
        let (needed, there_is) = (each.saturating_mul(pods.into()), *offered.get(&resource)?);
        (each <= there_is && there_is < needed).then(|| {
            format!(
                "its {pods} pods must start together and need {} {resource}, but pool {} has {}, so the job waits for more nodes; \
                 if the pods are independent, add the annotation {}: \"1\"",
                quantity(&resource, needed),
                admission.pool,
                quantity(&resource, there_is),
                annotation::GANG_SIZE
            )
        })
    })
}
