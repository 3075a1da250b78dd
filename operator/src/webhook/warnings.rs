//! What `kubectl apply` says of a job that is admitted, and may not go as its user expects.

use thorq_advisor::Report;
use thorq_crds::admission::{Admission, ONE_POOL};
use thorq_crds::names::{annotation, label};
use thorq_crds::requests::{self, quantity};
use thorq_crds::{WaitAs, WorkerPool};
use thorq_runtime::group::tasks_with_label;
use thorq_workloads::Kinds;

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
            let members =
                tasks_with_label(&self.client, Kinds::default(), &review.key.namespace, label::GANG, gang)
                    .await
                    .unwrap_or_default();
            mate = members
                .into_iter()
                .find(|(_, task, _)| task.ending.is_none())
                .map(|(.., admission)| admission.into());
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
        let cache = self.cache.read();
        let waits_with_pods = !admission.waits_suspended;
        let quota = if waits_with_pods { cache.declared.quota_beside(&review.key) } else { None };
        let quota = quota.map(|quota| {
            format!(
                "waiting pods count against ResourceQuota {quota}, so a gang may never be complete; use a ProjectShare's limit \
                 instead, or a queue with waitAs: Suspended"
            )
        });
        let has_deadline = job.job.is_some_and(|job| job.active_deadline_seconds.is_some());
        let deadline = (has_deadline && waits_with_pods).then(|| {
            format!(
                "a Job's activeDeadlineSeconds runs while it waits; for a limit on running time use {}",
                annotation::WALLTIME
            )
        });
        let says_gang = job.label(label::GANG).or(job.annotation(annotation::GANG_SIZE)).is_some();
        let gang = (says_gang && job.templates.is_some()).then(|| {
            format!(
                "a workload is one gang as it is, so thorq ignores {} and {}",
                label::GANG,
                annotation::GANG_SIZE
            )
        });
        let queue =
            cache.declared.catalog.sound_queues().find(|(_, terms)| terms.queue.name == admission.queue.name);
        let would_suspend =
            queue.is_some_and(|(_, terms)| terms.wait_as == WaitAs::Suspended) && job.job.is_some();
        let not_suspended = (would_suspend && waits_with_pods).then(|| match admission.gang {
            Some(_) => format!("a Job with the label {} waits with its pods, and not suspended", label::GANG),
            None => "a gang that shares a ResourceClaim waits with its pods, and not suspended".into(),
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
            [quota, deadline, gang, not_suspended, no_pool, too_wide, usage]
                .into_iter()
                .flatten()
                .chain(job.misspellings()),
        );
    }
}

/// A Job's pods are a gang unless it says otherwise, so one that is wider than its pool never starts.
fn too_wide(job: &Submission, admission: &Admission, pool: &WorkerPool) -> Option<String> {
    let (status, pods) = (pool.status.as_ref()?, admission.gang_size);
    if pods == 1 || job.templates.is_some() || admission.gang.is_some() || status.nodes == 0 {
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
