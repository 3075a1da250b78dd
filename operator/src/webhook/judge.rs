//! Judges a new task: its terms, its group and its priority.

use kube::core::ObjectMeta;
use thorq_crds::catalog::{Catalog, Entry};
use thorq_crds::names::{AUTO, annotation, label};
use thorq_crds::task::PriorityEdit;
use thorq_crds::{QueueTerms, TaskGroup, ThorQueue, ThorQueueSpec, WaitAs, WorkerPool};
use thorq_policy::Priority;

use super::admit::{Terms, admit};
use super::stamps::Stamps;
use super::submission::{Submission, controller};
use super::{Refusal, Review, Webhook, fallbacks};

impl Webhook {
    /// The queue to label a job with that names none, if it must be queued all the same: in a namespace
    /// that has opted in, or because the workload that it was made for is over.
    pub(super) fn implied_queue(&self, job: &Submission, review: &Review) -> Option<String> {
        if job.label(label::QUEUE).is_some() {
            return None;
        }
        let by_default = review.default_queue.clone()?;
        let cache = self.cache.read();
        let selecting = cache.declared.catalog.queue_selecting(&job.pod_labels());
        Some(selecting.map_or(by_default, |(_, terms)| terms.queue.name.clone()))
    }

    pub(super) async fn judge(&self, job: &Submission<'_>, review: &mut Review) -> Result<Stamps, Refusal> {
        let controls = self.controls_of(job, review)?;
        review.must_wait_suspended =
            controls.is_held(review.now) || fallbacks::named_by(job).next().is_some();
        let is_implied =
            review.default_queue.is_some() && job.label(label::QUEUE) == review.default_queue.as_deref();
        let (Terms { admission, pod_sets, fallbacks }, pool) = match self.terms(job, review).await {
            Err(Refusal(problem)) if is_implied => {
                let namespace = &review.key.namespace;
                return Err(Refusal(format!(
                    "{problem} (a job that names no queue takes the one in the label on Namespace {namespace})"
                )));
            }
            terms => terms?,
        };
        let group_name = job.label(label::TASK_GROUP).filter(|name| !name.is_empty());
        Refusal::unless(
            group_name.is_none_or(|name| !name.contains(|c: char| c == '_' || c.is_uppercase())),
            || format!("{}: no TaskGroup can have a name with capitals or underscores", label::TASK_GROUP),
        )?;
        let group = self.group(review, group_name).await?;
        if let Some(name) = group_name {
            let sealed = group.as_ref().is_some_and(|group| group.spec.sealed);
            Refusal::unless(!sealed, || {
                format!("TaskGroup {name} is sealed, and admits no new task; use another group")
            })?;
            review.warnings.extend(
                group
                    .is_none()
                    .then(|| format!("TaskGroup {name} does not exist yet; the task joins it when it does")),
            );
        }
        let named = job.label(label::PRIORITY).map(str::parse::<Priority>).transpose();
        let named = named.map_err(|problem| Refusal(format!("{}: {problem}", label::PRIORITY)))?;
        let of_group = group.as_ref().and_then(|group| group.spec.priority);
        let level = named.or(of_group);

        // The template's labels are lifted onto the Job, where they are looked for from now on.
        let lifted = [label::TASK_GROUP, label::WORKLOAD].map(|key| (key, job.label(key)));
        let decided =
            [(label::GANG, admission.gang.as_deref()), (label::PRIORITY, level.map(Priority::as_str))];
        let labels = lifted.into_iter().chain(decided);
        let labels = labels.filter_map(|(key, value)| Some((key.to_owned(), value?.to_owned()))).collect();
        let edit = PriorityEdit {
            level: Some(level.unwrap_or_default()),
            group: group.as_ref().map(TaskGroup::revision),
            // The chart's admission policy asks for no verb if this is set.
            inherited: of_group.is_some() && level <= of_group,
            ..PriorityEdit::default()
        };
        self.warn(job, &admission, pool.as_ref(), review);
        self.warn_of_two_pools(&admission, review).await;
        review.pool = pool;
        let editable =
            [annotation::HOLD, annotation::AFTER, annotation::NOT_BEFORE, annotation::FALLBACK_QUEUES]
                .into_iter();
        let annotations =
            editable.filter_map(|key| Some((key.into(), job.annotation(key)?.into()))).collect();
        Ok(Stamps { admission, pod_sets, fallbacks, labels, edit, controls, annotations })
    }

    pub(super) async fn terms(
        &self,
        job: &Submission<'_>,
        review: &mut Review,
    ) -> Result<(Terms, Option<WorkerPool>), Refusal> {
        if job.label(label::QUEUE) == Some(AUTO)
            && let Some(workload) = job.workload()
        {
            review.profiled_queue = self.profiled_queue(review, &workload).await?;
        }
        let with_pool = |terms: Terms, catalog: &Catalog| {
            let pool = catalog.pool(&terms.admission.pool).cloned();
            (terms, pool)
        };
        let cached = {
            let catalog = &self.cache.read().declared.catalog;
            admit(job, catalog, review).map(|terms| with_pool(terms, catalog))
        };
        if let Ok(terms @ (_, Some(_))) = cached {
            return Ok(terms);
        }
        let catalog = self.fresh_catalog().await?;
        let admitted =
            admit(job, &catalog, review).or_else(|refusal| self.terms_of_gang(job, review).ok_or(refusal));
        Ok(with_pool(admitted?, &catalog))
    }

    /// A retry pod of some other controller gets the terms of its running gang, whatever has become
    /// of their queue.
    fn terms_of_gang(&self, pod: &Submission, review: &Review) -> Option<Terms> {
        if pod.job.is_some() || pod.templates.is_some() || controller(pod.meta).is_none() {
            return None;
        }
        let gang = pod.label(label::GANG)?;
        let cache = self.cache.read();
        let mate = cache.records().find(|mate| {
            mate.is_task()
                && mate.task.ending.is_none()
                && mate.target.key.namespace == review.key.namespace
                && mate.admission.gang.as_deref() == Some(gang)
                && mate.label(label::QUEUE) == pod.label(label::QUEUE)
        })?;
        let spec = ThorQueueSpec { pool: mate.admission.pool.clone(), default: true, ..Default::default() };
        let (queue, enforce) = (mate.admission.queue.clone(), mate.admission.enforce);
        let entry = Entry {
            metadata: ObjectMeta::default(),
            object: Some(ThorQueue::new(&queue.name, spec)),
            verdict: Ok(QueueTerms {
                queue,
                default_walltime: mate.admission.walltime_sec,
                enforce,
                extendable: mate.admission.extendable,
                wait_as: WaitAs::Pods,
                start_timeout: mate.admission.start_timeout_sec,
            }),
        };
        let as_it_was = [(mate.admission.queue.name.clone(), entry)].into();
        admit(pod, &Catalog { queues: as_it_was, ..Default::default() }, review).ok()
    }
}
