//! New Jobs, pods and CronJobs.

use k8s_openapi::api::batch::v1::{CronJob, Job, JobSpec};
use k8s_openapi::api::core::v1::Pod;
use thorq_crds::admission::{Admission, user_named};
use thorq_crds::controls::Hold;
use thorq_crds::names::{AUTO, GATE, Meta, SCHEDULER, annotation, label, to_stamp};
use thorq_runtime::write::Kind;
use thorq_workloads::{SPARK_ROLE, with_executors};

use super::mutate::{add_gate, mutate_pod, protect_gang};
use super::stamps::{add_finalizer, clean, mark};
use super::submission::{Submission, controller, endless_owner};
use super::suspension::{is_held_by_user, suspend_new};
use super::{Refusal, Review, Webhook};

pub fn never_ends(kind: &str) -> String {
    format!("pods of a {kind} never end, so thorq does not queue them; they go to the default scheduler")
}

impl Webhook {
    pub(super) async fn create_job(&self, mut job: Job, review: &mut Review) -> Result<Job, Refusal> {
        let template = job.spec.as_ref().and_then(|spec| spec.template.metadata.as_ref());
        let belonging = self.belonging(Kind::Job, &job.metadata, template, review).await?;
        let Some(spec) = &mut job.spec else { return Ok(job) };
        let is_held = is_held_by_user(&job.metadata, spec.suspend == Some(true));
        clean(&mut job.metadata);
        if let Some(belonging) = belonging {
            belonging.mark_part(&mut job.metadata);
            spec.template.metadata.get_or_insert_default().set_label(label::MANAGED, "true");
            return Ok(job);
        }
        spec.template.metadata.iter_mut().for_each(clean);
        if let Some(queue) =
            Submission::of_job(&job.metadata, &job.spec).and_then(|job| self.implied_queue(&job, review))
        {
            job.metadata.set_label(label::QUEUE, queue);
        }
        let Some(submission) = Submission::of_job(&job.metadata, &job.spec).filter(Submission::opts_in)
        else {
            return Ok(job);
        };
        review.on_behalf_of = self.writer_of_cron_job(&job.metadata, review).await?;
        let stamps = self.judge(&submission, review).await?;
        self.count_as_waiting(&stamps.admission, review).await?;
        stamps.write(&mut job.metadata);
        let spec = job.spec.get_or_insert_default();
        spec.template.metadata.get_or_insert_default().set_label(label::MANAGED, "true");
        if stamps.admission.elastic {
            stretch(spec, stamps.admission.queue.max_pods() as i32);
        }
        if stamps.admission.waits_suspended || review.must_wait_suspended {
            spec.suspend = Some(true);
            suspend_new(Kind::Job, &mut job.metadata, is_held);
        } else if spec.suspend == Some(true) && !is_held {
            spec.suspend = Some(false);
        }
        // A CronJob deletes its old Jobs as a TTL does.
        let is_of_cron_job = controller(&job.metadata).is_some_and(|owner| owner.kind == "CronJob");
        if spec.ttl_seconds_after_finished.is_some() || is_of_cron_job || self.has_accounting {
            add_finalizer(&mut job.metadata);
        }
        Ok(job)
    }

    pub(super) async fn create_pod(&self, mut pod: Pod, review: &mut Review) -> Result<Pod, Refusal> {
        let belonging = self.belonging(Kind::Pod, &pod.metadata, None, review).await?;
        let admission = match &belonging {
            Some(belonging) => self.inherit(belonging, &mut pod, review)?,
            None => match self.admit_lone_pod(&mut pod, review).await? {
                Some(admission) => admission,
                None => return Ok(hand_over(pod)),
            },
        };
        let pool =
            review.pool.clone().or_else(|| self.cache.read().declared.catalog.pool(&admission.pool).cloned());
        protect_gang(&mut pod.metadata, &admission);
        let spec = pod.spec.get_or_insert_default();
        mutate_pod(spec, &admission, pool.as_ref());
        if let (Some(belonging), Some(pool)) = (&belonging, &pool)
            && self.waivers.take(spec, &admission, &belonging.task, pool, review)
        {
            mark(&mut pod.metadata, &Admission { gate_waived: true, ..admission });
        } else {
            add_gate(spec);
        }
        Ok(pod)
    }

    /// Stamps a pod that belongs to no Job or workload. None if it is not thorq's to queue.
    async fn admit_lone_pod(&self, pod: &mut Pod, review: &mut Review) -> Result<Option<Admission>, Refusal> {
        clean(&mut pod.metadata);
        if let Some(owner) = endless_owner(&pod.metadata) {
            review.warnings.push(never_ends(&owner.kind));
            return Ok(None);
        }
        if let Some(queue) =
            Submission::of_pod(&pod.metadata, &pod.spec).and_then(|pod| self.implied_queue(&pod, review))
        {
            pod.metadata.set_label(label::QUEUE, queue);
        }
        let Some(submission) = Submission::of_pod(&pod.metadata, &pod.spec).filter(Submission::opts_in)
        else {
            return Ok(None);
        };
        let executors = submission.annotation(annotation::EXECUTORS);
        let templates =
            executors.map(|text| with_executors(&pod.metadata, submission.pod, text)).transpose()?;
        if templates.is_none() && submission.label(SPARK_ROLE) == Some("driver") {
            review.warnings.push(format!(
                "this Spark driver has no annotation {}, so no room is kept for its executors: each that has the queue \
                 label queues singly, and drivers can fill a limit while their executors wait",
                annotation::EXECUTORS
            ));
        }
        let submission = Submission { templates: templates.as_deref(), ..submission };
        let mut stamps = self.judge(&submission, review).await?;
        self.count_as_waiting(&stamps.admission, review).await?;
        if let Some(driver) = stamps.pod_sets.as_ref().and_then(|sets| sets.first()) {
            (stamps.admission.container, stamps.admission.sized) = (driver.container.clone(), driver.sized);
        }
        stamps.write(&mut pod.metadata);
        if self.has_accounting {
            add_finalizer(&mut pod.metadata);
        }
        Ok(Some(stamps.admission))
    }

    /// Refuses a CronJob whose Jobs would be refused. They are admitted one by one as they come.
    /// It is stamped with their queue, for the admission policy that checks its priority, and with their user.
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
        if let Some(queue) =
            Submission::of_job(&meta, &template.spec).and_then(|job| self.implied_queue(&job, review))
        {
            meta.set_label(label::QUEUE, queue);
        }
        match Submission::of_job(&meta, &template.spec).filter(Submission::opts_in) {
            Some(submission) => {
                let stamps = self.judge(&submission, review).await?;
                Refusal::unless(stamps.controls.switches.hold != Some(Hold::Admin), || {
                    format!(
                        "{}: the CronJob controller cannot place an administrator's hold; use \"true\", or suspend the CronJob",
                        annotation::HOLD
                    )
                })?;
                let resolved = stamps.admission.queue.name;
                let queue = submission.label(label::QUEUE).filter(|&name| name == AUTO).unwrap_or(&resolved);
                let stamp = to_stamp(&serde_json::json!({"queue": {"name": queue}}));
                cron_job.metadata.set_annotation(annotation::ADMISSION, stamp);
                cron_job.metadata.set_annotation(annotation::USER, user_named(&review.user));
            }
            None => review.warnings.push(format!(
                "{} on a CronJob has no effect; put it in spec.jobTemplate.metadata.labels",
                label::QUEUE
            )),
        }
        Ok(cron_job)
    }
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
pub fn stretch(job: &mut JobSpec, pods: i32) {
    let parallelism = job.parallelism.replace(pods).unwrap_or(1);
    job.completions =
        job.completions.map(|completions| if completions > parallelism { completions } else { pods });
}
