//! Decides the terms on which a job is admitted, or why it is not.

use k8s_openapi::api::batch::v1::JobSpec;
use thorq_crds::admission::{Admission, WithinLabel};
use thorq_crds::catalog::Catalog;
use thorq_crds::fallback::Fallback;
use thorq_crds::names::{AUTO, annotation, label};
use thorq_crds::pod_sets::PodSet;
use thorq_crds::preemption::Volunteer;
use thorq_crds::{QueueTerms, ThorQueue, WaitAs, walltime};
use thorq_policy::Seconds;

use super::demand::{Demand, names, out_of_range};
use super::submission::{Submission, controller};
use super::{Refusal, Review, fallbacks, pod_sets};

/// What a job is admitted with.
#[derive(Debug)]
pub struct Terms {
    pub admission: Admission,
    /// None for a Job or a pod that waits with its pods.
    pub pod_sets: Option<Vec<PodSet>>,
    pub fallbacks: Vec<Fallback>,
}

pub fn admit(job: &Submission, catalog: &Catalog, review: &Review) -> Result<Terms, Refusal> {
    let terms = admit_to_own_queue(job, catalog, review)?;
    Ok(Terms { fallbacks: fallbacks::judge(job, &terms.admission, catalog, review)?, ..terms })
}

/// Under `auto`, a job that its profile's queue would refuse goes to the default one; and where a
/// LimitRange rules that out, to the largest that takes it.
fn admit_to_own_queue(job: &Submission, catalog: &Catalog, review: &Review) -> Result<Terms, Refusal> {
    let (named, to) =
        (job.label(label::QUEUE), |queue: &str| admit_to(Some(queue), job, catalog, review).ok());
    let admitted = review
        .profiled_queue
        .as_deref()
        .and_then(to)
        .map_or_else(|| admit_to(named, job, catalog, review), Ok);
    admitted.or_else(|refusal| {
        let is_ruled_out =
            catalog.default_queue().is_some_and(|(_, terms)| out_of_range(&terms.queue, review).is_some());
        if named != Some(AUTO) || !is_ruled_out {
            return Err(refusal);
        }
        let plain = catalog
            .sound_queues()
            .filter(|(_, terms)| terms.queue.resources.is_empty() && !terms.queue.preemptible)
            .filter_map(|(_, terms)| to(&terms.queue.name));
        plain
            .max_by_key(|Terms { admission, .. }| (admission.queue.memory, admission.queue.milli_cpus))
            .ok_or(refusal)
    })
}

pub fn admit_to(
    named: Option<&str>,
    job: &Submission,
    catalog: &Catalog,
    review: &Review,
) -> Result<Terms, Refusal> {
    let auto = job.label(label::QUEUE) == Some(AUTO);
    let workload = job.workload();
    Refusal::unless(!auto || workload.is_some(), || {
        format!(
            "the queue {AUTO} needs a workload; add the label {}, or use generateName or a CronJob",
            label::WORKLOAD
        )
    })?;
    let (queue, terms) = resolve_queue(named, job, catalog)?;
    let walltime = stated_walltime(job)?;
    let at_least_one =
        |text: &str| text.parse().ok().filter(|times: &f64| times.is_finite() && *times >= 1.0);
    let admission = Admission {
        submitted: review.now,
        queued_since: None,
        submitter: review.user.clone(),
        on_behalf_of: review.on_behalf_of.clone(),
        queue: terms.queue.clone(),
        moves: 0,
        first_choice: None,
        pool: queue.spec.pool.clone(),
        walltime_sec: walltime.unwrap_or(terms.default_walltime),
        walltime_stated: walltime.is_some(),
        enforce: terms.enforce,
        extendable: terms.extendable,
        walltime_edit: None,
        gang_size: 1,
        gang_is_whole_job: false,
        container: String::new(),
        // A pod template of a workload speaks for its own set alone.
        sized: auto || Submission { templates: None, ..*job }.flag(annotation::RESIZE)?,
        elastic: job.flag(annotation::ELASTIC)?,
        gang: None,
        workload,
        max_slowdown: job
            .parsed(annotation::MAX_SLOWDOWN, "a number, 1 or more", at_least_one)?
            .or(auto.then_some(2.0)),
        waits_suspended: job.can_be_suspended,
        start_timeout_sec: terms.start_timeout,
        volunteer: volunteer(job)?,
        within: within(job, &queue.spec.pool, catalog)?,
        job_uid: None,
        part: None,
        gate_waived: false,
    };
    if job.templates.is_none() {
        return admit_pods(job, admission, terms.wait_as, catalog, review);
    }
    let pod_sets = pod_sets::of_workload(job, &admission, catalog, review)?;
    let gang_size = pod_sets.iter().map(|set| set.count).sum::<u32>().max(1);
    Ok(Terms {
        admission: Admission { gang_size, ..admission },
        pod_sets: Some(pod_sets),
        fallbacks: Vec::new(),
    })
}

/// Completes the `admission` of a Job or a pod.
fn admit_pods(
    job: &Submission,
    admission: Admission,
    wait_as: WaitAs,
    catalog: &Catalog,
    review: &Review,
) -> Result<Terms, Refusal> {
    Refusal::unless(!admission.elastic || job.job.is_some(), || {
        format!("{} is for Jobs and workloads only", annotation::ELASTIC)
    })?;
    let gang_size = gang_size(job, admission.elastic.then(|| admission.queue.max_pods()))?;
    let demand = Demand {
        pods: gang_size,
        walltime: admission.stated_walltime(),
        ..Demand::of_pod(job, job.work_container()?, admission.sized)?
    };
    demand.check(&admission.queue, catalog, review)?;
    let gang = job.label(label::GANG).map(str::to_owned);
    let is_all_at_once =
        |spec: &JobSpec| spec.completions.is_none_or(|all| all <= spec.parallelism.unwrap_or(1));
    // A template stands for every pod, so it cannot hold devices that count for only one of them.
    let shares_devices = gang_size > 1 && job.names_a_resource_claim();
    let admission = Admission {
        gang_size,
        gang_is_whole_job: job.annotation(annotation::GANG_SIZE).is_none()
            && job.job.is_some_and(is_all_at_once),
        container: demand.container.name.clone(),
        sized: demand.is_sized(),
        // The other members of a labelled gang are known only by their pods.
        waits_suspended: job.can_be_suspended
            && ((wait_as == WaitAs::Suspended && !shares_devices) || review.must_wait_suspended)
            && gang.is_none(),
        gang,
        ..admission
    };
    let pod_sets = admission.waits_suspended.then(|| vec![pod_sets::of_job(job, &admission, review)]);
    Ok(Terms { admission, pod_sets, fallbacks: Vec::new() })
}

pub fn resolve_queue<'c>(
    named: Option<&str>,
    job: &Submission,
    catalog: &'c Catalog,
) -> Result<(&'c ThorQueue, &'c QueueTerms), Refusal> {
    let choices = || match names(catalog, |_| true) {
        None => "there is no ThorQueue yet; an administrator must create one".to_owned(),
        Some(names) => format!("set the label {} to one of: {names}", label::QUEUE),
    };
    match named {
        None | Some("") => (catalog.queue_selecting(&job.pod_labels()).or_else(|| catalog.default_queue()))
            .ok_or_else(|| {
                Refusal(format!("the job names no queue, and there is no default queue; {}", choices()))
            }),
        Some(AUTO) => catalog.default_queue().ok_or_else(|| {
            Refusal(format!("the queue {AUTO} starts on the default queue, and there is none; {}", choices()))
        }),
        Some(name) => catalog.sound_queues().find(|(_, terms)| terms.queue.name == name).ok_or_else(|| {
            Refusal(match catalog.queues.get(name).map(|entry| &entry.verdict) {
                Some(Err(problem)) => {
                    format!("queue {name} is malformed ({problem}); mend it, or {}", choices())
                }
                _ => format!("unknown queue {name:?}; {}", choices()),
            })
        }),
    }
}

fn gang_size(job: &Submission, elastic_pods: Option<u32>) -> Result<u32, Refusal> {
    let (size_key, gang_key) = (annotation::GANG_SIZE, label::GANG);
    let stated =
        job.parsed(size_key, "a whole number, 1 or more", |text| text.parse().ok().filter(|&size| size > 0))?;
    if job.label(gang_key).is_some() {
        let missing = || {
            format!("the label {gang_key} needs the annotation {size_key}: how many pods the whole gang has")
        };
        return stated.ok_or_else(|| Refusal(missing()));
    }
    let Some(spec) = job.job else {
        let size = stated.unwrap_or(1);
        Refusal::unless(size == 1 || controller(job.meta).is_some(), || {
            format!(
                "{size_key} is {size}, but nothing says which pods belong together; give each the same label {gang_key}"
            )
        })?;
        return Ok(size);
    };
    let parallelism = spec.parallelism.unwrap_or(1);
    let completions = spec.completions.unwrap_or(parallelism);
    let at_once = elastic_pods.unwrap_or(parallelism.min(completions).max(1) as u32);
    let size = stated.unwrap_or(if completions > parallelism { 1 } else { at_once });
    Refusal::unless(size <= at_once, || {
        format!(
            "{size_key} is {size}, but the Job has only {at_once} pods at once; lower it, raise parallelism, or join other pods with the label {gang_key}"
        )
    })?;
    Ok(size)
}

fn volunteer(job: &Submission) -> Result<Option<Volunteer>, Refusal> {
    let (how_key, interval_key) = (annotation::PREEMPTIBLE, annotation::CHECKPOINT_INTERVAL);
    let how = job.parsed(how_key, Volunteer::WORDS, Volunteer::named)?;
    let interval =
        job.parsed(interval_key, "a time above zero, such as 90s or 10m", |text| walltime::parse(text).ok())?;
    match (how, interval) {
        (how, None) => Ok(how),
        (Some(Volunteer::Checkpoint(_)), Some(interval)) => Ok(Some(Volunteer::Checkpoint(interval))),
        _ => Err(Refusal(format!("{interval_key} needs the annotation {how_key}: checkpoint"))),
    }
}

fn within(job: &Submission, pool: &str, catalog: &Catalog) -> Result<Option<WithinLabel>, Refusal> {
    let (key, wait_key) = (annotation::WITHIN, annotation::WITHIN_WAIT);
    let wait_sec =
        job.parsed(wait_key, "a time above zero, such as 90s or 30m", |text| walltime::parse(text).ok())?;
    let Some(label) = job.annotation(key).map(str::trim) else {
        Refusal::unless(wait_sec.is_none(), || format!("{wait_key} needs the annotation {key}"))?;
        return Ok(None);
    };
    let topology = catalog.pool(pool).map_or(&[][..], |pool| &pool.spec.topology);
    Refusal::unless(topology.iter().any(|level| level == label), || match topology {
        [] => format!(
            "{key}: pool {pool} has no topology; remove the annotation, or ask an administrator to set spec.topology"
        ),
        _ => format!(
            "{key}: {label:?} is not in the topology of pool {pool}; use one of: {}",
            topology.join(", ")
        ),
    })?;
    Ok(Some(WithinLabel { label: label.into(), wait_sec }))
}

pub fn stated_walltime(job: &Submission) -> Result<Option<Seconds>, Refusal> {
    let parsed = job.annotation(annotation::WALLTIME).map(walltime::parse).transpose();
    let annotated = parsed.map_err(|problem| Refusal(format!("{}: {problem}", annotation::WALLTIME)))?;
    Ok(annotated.or(job.pod.active_deadline_seconds.map(Seconds)))
}
