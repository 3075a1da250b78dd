//! New Jobs, pods and CronJobs.

use std::sync::Arc;

use k8s_openapi::api::batch::v1::{CronJob, Job, JobSpec};
use k8s_openapi::api::core::v1::Pod;
use kube::core::ObjectMeta;
use thorq_crds::admission::Admission;
use thorq_crds::catalog::{Catalog, Entry};
use thorq_crds::names::{AUTO, FINALIZER, GATE, Meta, SCHEDULER, annotation, label, to_stamp};
use thorq_crds::selector::Labels;
use thorq_crds::task::PriorityEdit;
use thorq_crds::{QueueTerms, TaskGroup, ThorQueue, ThorQueueSpec, WorkerPool};
use thorq_policy::Priority;

use super::admit::admit;
use super::mutate::{mutate_pod, protect_gang};
use super::submission::{Submission, controller};
use super::{Refusal, Review, Webhook};
use crate::record::Record;

/// What is written on a new task.
struct Stamps {
    admission: Admission,
    pool: Option<WorkerPool>,
    labels: Labels,
    edit: PriorityEdit,
}

pub fn never_ends(kind: &str) -> String {
    format!("pods of a {kind} never end, so thorq does not queue them; they go to the default scheduler")
}

impl Webhook {
    pub(super) async fn create_job(&self, mut job: Job, review: &mut Review) -> Result<Job, Refusal> {
        clean(&mut job.metadata);
        job.spec.iter_mut().flat_map(|spec| &mut spec.template.metadata).for_each(clean);
        let Some(submission) = Submission::of_job(&job.metadata, &job.spec).filter(Submission::opts_in)
        else {
            return Ok(job);
        };
        let stamps = self.judge(&submission, review).await?;
        stamps.write(&mut job.metadata);
        let spec = job.spec.get_or_insert_default();
        spec.template.metadata.get_or_insert_default().set_label(label::MANAGED, "true");
        if stamps.admission.elastic {
            stretch(spec, stamps.admission.queue.max_pods() as i32);
        }
        // A CronJob deletes its old Jobs as a TTL does.
        let is_of_cron_job = controller(&job.metadata).is_some_and(|owner| owner.kind == "CronJob");
        if spec.ttl_seconds_after_finished.is_some() || is_of_cron_job {
            hold(&mut job.metadata);
        }
        Ok(job)
    }

    pub(super) async fn create_pod(&self, mut pod: Pod, review: &mut Review) -> Result<Pod, Refusal> {
        clean(&mut pod.metadata);
        let (admission, pool) = if let Some(job) = self.owning_job(&pod.metadata, review).await? {
            self.inherit(&job, &mut pod.metadata, review)
        } else {
            let submission = Submission::of_pod(&pod.metadata, &pod.spec).filter(Submission::opts_in);
            let endless = ["ReplicaSet", "StatefulSet", "DaemonSet", "ReplicationController"];
            let owner = controller(&pod.metadata).filter(|owner| endless.contains(&owner.kind.as_str()));
            if let Some(owner) = owner {
                review.warnings.push(never_ends(&owner.kind));
                return Ok(hand_over(pod));
            }
            let Some(submission) = submission else { return Ok(hand_over(pod)) };
            let stamps = self.judge(&submission, review).await?;
            stamps.write(&mut pod.metadata);
            (stamps.admission, stamps.pool)
        };
        mutate_pod(pod.spec.get_or_insert_default(), &admission, pool.as_ref());
        protect_gang(&mut pod.metadata, &admission);
        Ok(pod)
    }

    /// Refuses a CronJob whose Jobs would be refused. They are admitted one by one as they come.
    /// It is stamped with their queue, for the admission policy that checks its priority.
    pub(super) async fn check_cron_job(
        &self,
        mut cron_job: CronJob,
        review: &mut Review,
    ) -> Result<CronJob, Refusal> {
        clean(&mut cron_job.metadata);
        let Some(template) = cron_job.spec.as_ref().map(|spec| &spec.job_template) else {
            return Ok(cron_job);
        };
        let mut meta = template.metadata.clone().unwrap_or_default();
        meta.generate_name = cron_job.metadata.name.clone().or(cron_job.metadata.generate_name.clone());
        match Submission::of_job(&meta, &template.spec).filter(Submission::opts_in) {
            Some(submission) => {
                let resolved = self.judge(&submission, review).await?.admission.queue.name;
                let queue = submission.label(label::QUEUE).filter(|&name| name == AUTO).unwrap_or(&resolved);
                let stamp = to_stamp(&serde_json::json!({"queue": {"name": queue}}));
                cron_job.metadata.set_annotation(annotation::ADMISSION, stamp);
            }
            None => review.warnings.push(format!(
                "{} on a CronJob has no effect; put it in spec.jobTemplate.metadata.labels",
                label::QUEUE
            )),
        }
        Ok(cron_job)
    }

    async fn owning_job(&self, pod: &ObjectMeta, review: &Review) -> Result<Option<Arc<Record>>, Refusal> {
        let owner = controller(pod)
            .filter(|owner| owner.kind == "Job" && self.job_controller_users.contains(&review.user));
        let Some(owner) = owner else { return Ok(None) };
        if let Some(job) = self.cache.read().job(&owner.uid) {
            return Ok(Some(job.clone()));
        }
        let job =
            self.job(review, &owner.name).await?.filter(|job| job.metadata.uid.as_ref() == Some(&owner.uid));
        let job = job.ok_or_else(|| Refusal(format!("Job {} is gone", owner.name)))?;
        Ok(Some(job)
            .filter(|job| job.metadata.label(label::MANAGED).is_some())
            .and_then(Record::of_job)
            .map(Arc::new))
    }

    /// A Job's pod has the Job's terms and labels, whatever its template says.
    fn inherit(
        &self,
        job: &Record,
        pod: &mut ObjectMeta,
        review: &Review,
    ) -> (Admission, Option<WorkerPool>) {
        let cache = self.cache.read();
        let admission = Admission { job_uid: Some(job.target.uid.to_string()), ..job.admission.clone() };
        let labels = pod.labels.get_or_insert_default();
        // The queue label is not lifted from the template, and by now decides nothing.
        labels.retain(|key, _| key == label::QUEUE || !label::OF_USERS.contains(&key.as_str()));
        labels.extend(job.labels.clone());
        pod.set_label(label::PRIORITY, cache.priority(job, review.now).as_str());
        mark(pod, &admission);
        (admission, cache.declared.catalog.pool(&job.admission.pool).cloned())
    }

    async fn judge(&self, job: &Submission<'_>, review: &mut Review) -> Result<Stamps, Refusal> {
        if job.label(label::QUEUE) == Some(AUTO)
            && let Some(workload) = job.workload()
        {
            review.profiled_queue = self.profiled_queue(review, &workload).await?;
        }
        review.ranges = self.cache.read().ranges_beside(&review.key).cloned().collect();
        let (admission, pool) = self.terms(job, review).await?;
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
        let lifted = [label::TASK_GROUP, label::GANG, label::WORKLOAD].map(|key| (key, job.label(key)));
        let labels = lifted.into_iter().chain([(label::PRIORITY, level.map(Priority::as_str))]);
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
        Ok(Stamps { admission, pool, labels, edit })
    }

    async fn terms(
        &self,
        job: &Submission<'_>,
        review: &Review,
    ) -> Result<(Admission, Option<WorkerPool>), Refusal> {
        let with_pool = |admission: Admission, catalog: &Catalog| {
            let pool = catalog.pool(&admission.pool).cloned();
            (admission, pool)
        };
        let cached = {
            let catalog = &self.cache.read().declared.catalog;
            admit(job, catalog, review).map(|admission| with_pool(admission, catalog))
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
    fn terms_of_gang(&self, pod: &Submission, review: &Review) -> Option<Admission> {
        if pod.job.is_some() || controller(pod.meta).is_none() {
            return None;
        }
        let gang = pod.label(label::GANG)?;
        let cache = self.cache.read();
        let mate = cache.records().find(|mate| {
            mate.is_task()
                && mate.task.ending.is_none()
                && mate.target.key.namespace == review.key.namespace
                && mate.admission.gang.as_deref() == Some(gang)
                && mate.labels.get(label::QUEUE).map(String::as_str) == pod.label(label::QUEUE)
        })?;
        let spec = ThorQueueSpec { pool: mate.admission.pool.clone(), default: true, ..Default::default() };
        let (queue, enforce) = (mate.admission.queue.clone(), mate.admission.enforce);
        let entry = Entry {
            metadata: ObjectMeta::default(),
            object: Some(ThorQueue::new(&queue.name, spec)),
            verdict: Ok(QueueTerms { queue, default_walltime: mate.admission.walltime_sec, enforce }),
        };
        let as_it_was = [(mate.admission.queue.name.clone(), entry)].into();
        admit(pod, &Catalog { queues: as_it_was, ..Default::default() }, review).ok()
    }
}

impl Stamps {
    fn write(&self, meta: &mut ObjectMeta) {
        meta.labels.get_or_insert_default().extend(self.labels.clone());
        meta.set_annotation(annotation::PRIORITY_EDIT, to_stamp(&self.edit));
        mark(meta, &self.admission);
        if self.labels.contains_key(label::TASK_GROUP) {
            hold(meta);
        }
    }
}

/// Keeps a task from being deleted before it has been advised and counted.
fn hold(meta: &mut ObjectMeta) {
    let finalizers = meta.finalizers.get_or_insert_default();
    finalizers.extend((!finalizers.iter().any(|each| each == FINALIZER)).then(|| FINALIZER.into()));
}

fn mark(meta: &mut ObjectMeta, admission: &Admission) {
    meta.set_label(label::MANAGED, "true");
    meta.set_annotation(annotation::ADMISSION, to_stamp(admission));
}

/// Removes what only thorq may write: it was forged, or copied from another object.
fn clean(meta: &mut ObjectMeta) {
    meta.labels.iter_mut().for_each(|labels| labels.retain(|key, _| key != label::MANAGED));
    meta.annotations
        .iter_mut()
        .for_each(|all| all.retain(|key, _| !annotation::OF_THORQ.contains(&key.as_str())));
    meta.finalizers.iter_mut().for_each(|finalizers| finalizers.retain(|each| each != FINALIZER));
}

/// Leaves a pod to the default scheduler.
fn hand_over(mut pod: Pod) -> Pod {
    if let Some(spec) = &mut pod.spec {
        spec.scheduling_gates.iter_mut().for_each(|gates| gates.retain(|gate| gate.name != GATE));
        if spec.scheduler_name.as_deref() == Some(SCHEDULER) {
            spec.scheduler_name = Some("default-scheduler".into());
        }
    }
    pod
}

/// Gives an elastic Job `pods` pods at once. A sweep keeps its number of completions.
fn stretch(job: &mut JobSpec, pods: i32) {
    let parallelism = job.parallelism.replace(pods).unwrap_or(1);
    job.completions =
        job.completions.map(|completions| if completions > parallelism { completions } else { pods });
}
