//! Decides the terms on which a job is admitted, or why it is not.

use k8s_openapi::api::core::v1::Container;
use thorq_advisor::Queue;
use thorq_advisor::units::{Bytes, format_cpus};
use thorq_crds::admission::Admission;
use thorq_crds::catalog::Catalog;
use thorq_crds::names::{AUTO, annotation, label};
use thorq_crds::requests::{self, Amounts, CPU, EPHEMERAL_STORAGE};
use thorq_crds::{QueueTerms, ThorQueue, walltime};
use thorq_policy::Seconds;

use super::submission::{Submission, controller};
use super::{Refusal, Review};

/// Under `auto`, a job that its profile's queue would refuse goes to the default one; and where a
/// LimitRange rules that out, to the largest that takes it.
pub fn admit(job: &Submission, catalog: &Catalog, review: &Review) -> Result<Admission, Refusal> {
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
            .filter(|(_, terms)| terms.queue.resources.is_empty())
            .filter_map(|(_, terms)| to(&terms.queue.name));
        plain.max_by_key(|each| (each.queue.memory, each.queue.milli_cpus)).ok_or(refusal)
    })
}

fn out_of_range(queue: &Queue, review: &Review) -> Option<String> {
    review.ranges.iter().find_map(|range| range.objection(queue))
}

fn admit_to(
    named: Option<&str>,
    job: &Submission,
    catalog: &Catalog,
    review: &Review,
) -> Result<Admission, Refusal> {
    Refusal::unless(job.pod.node_name.as_deref().is_none_or(str::is_empty), || {
        "nodeName bypasses every scheduler; use a nodeSelector on kubernetes.io/hostname instead".into()
    })?;
    let auto = job.label(label::QUEUE) == Some(AUTO);
    let workload = job.workload();
    Refusal::unless(!auto || workload.is_some(), || {
        format!(
            "the queue {AUTO} needs a workload; add the label {}, or use generateName or a CronJob",
            label::WORKLOAD
        )
    })?;
    let (queue, terms) = resolve_queue(named, job, catalog)?;
    let container = job.work_container()?;
    let elastic = job.flag(annotation::ELASTIC)?;
    Refusal::unless(!elastic || job.job.is_some(), || format!("{} is for Jobs only", annotation::ELASTIC))?;
    let mut own_requests = job.own_requests(container);
    // What is asked for the pod as a whole is open to the work container.
    own_requests.extend(requests::of_container(&job.pod.resources));
    let sized = auto || job.flag(annotation::RESIZE)? || own_requests.is_empty();
    if sized && let Some(problem) = out_of_range(&terms.queue, review) {
        return Err(Refusal(format!(
            "{problem}; use another queue, or give the container requests of its own"
        )));
    }
    let gang_size = gang_size(job, elastic.then(|| terms.queue.max_pods()))?;
    let walltime = stated_walltime(job)?;
    Demand { gang_size, container, requests: (!sized).then_some(own_requests), walltime }
        .check(&terms.queue, catalog)?;
    let at_least_one =
        |text: &str| text.parse().ok().filter(|times: &f64| times.is_finite() && *times >= 1.0);
    Ok(Admission {
        submitted: review.now,
        submitter: review.user.clone(),
        queue: terms.queue.clone(),
        pool: queue.spec.pool.clone(),
        walltime_sec: walltime.unwrap_or(terms.default_walltime),
        walltime_stated: walltime.is_some(),
        enforce: terms.enforce,
        gang_size,
        gang_is_whole_job: job.annotation(annotation::GANG_SIZE).is_none()
            && job
                .job
                .is_some_and(|spec| spec.completions.is_none_or(|all| all <= spec.parallelism.unwrap_or(1))),
        container: container.name.clone(),
        sized,
        elastic,
        gang: job.label(label::GANG).map(str::to_owned),
        workload,
        max_slowdown: job
            .parsed(annotation::MAX_SLOWDOWN, "a number, 1 or more", at_least_one)?
            .or(auto.then_some(2.0)),
        job_uid: None,
    })
}

fn resolve_queue<'c>(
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

fn names(catalog: &Catalog, suits: impl Fn(&Queue) -> bool) -> Option<String> {
    let queues = catalog.sound_queues().map(|(_, terms)| &terms.queue).filter(|queue| suits(queue));
    Some(queues.map(|queue| queue.name.as_str()).collect::<Vec<_>>().join(", "))
        .filter(|names| !names.is_empty())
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

fn stated_walltime(job: &Submission) -> Result<Option<Seconds>, Refusal> {
    let parsed = job.annotation(annotation::WALLTIME).map(walltime::parse).transpose();
    let annotated = parsed.map_err(|problem| Refusal(format!("{}: {problem}", annotation::WALLTIME)))?;
    Ok(annotated.or(job.pod.active_deadline_seconds.map(Seconds)))
}

/// What a job needs of any queue.
struct Demand<'a> {
    gang_size: u32,
    container: &'a Container,
    /// None if the container takes the worker's size.
    requests: Option<Amounts>,
    walltime: Option<Seconds>,
}

impl Demand<'_> {
    fn check(&self, queue: &Queue, catalog: &Catalog) -> Result<(), Refusal> {
        let Some(problem) = self.problem_with(queue) else { return Ok(()) };
        Err(Refusal(match names(catalog, |other| self.problem_with(other).is_none()) {
            Some(names) => format!("{problem}. These queues take the job as it is: {names}"),
            None => format!("{problem}. No queue takes the job as it is"),
        }))
    }

    fn problem_with(&self, queue: &Queue) -> Option<String> {
        let name = &queue.name;
        if self.gang_size > queue.max_pods() {
            let (size, workers, most) = (self.gang_size, queue.workers, queue.max_pods());
            return Some(format!(
                "a gang of {size} pods is larger than queue {name}, which has {workers} workers; \
                 use at most {most} pods, or a {} of at most {most}",
                annotation::GANG_SIZE
            ));
        }
        if let Some((stated, max)) =
            self.walltime.zip(queue.max_walltime_sec.map(Seconds)).filter(|(own, max)| own > max)
        {
            let (stated, max) = (walltime::format(stated), walltime::format(max));
            return Some(format!(
                "a walltime of {stated} is too long for queue {name}; set {} to at most {max}",
                annotation::WALLTIME
            ));
        }
        self.requests.iter().flatten().find_map(|(resource, &asked)| {
            let offered = match queue.worker_has(resource) {
                // A queue that names no disk does not limit it.
                None if resource == EPHEMERAL_STORAGE => return None,
                amount => amount.unwrap_or(0),
            };
            let show = |amount: i64| if resource == CPU { format_cpus(amount) } else { Bytes(amount as u64).to_string() };
            (asked > offered).then(|| {
                format!(
                    "container {} asks for {} {resource}, and a worker of queue {name} has {}; ask for no more, \
                     or set {}: \"true\" to take the worker's size",
                    self.container.name,
                    show(asked),
                    show(offered),
                    annotation::RESIZE
                )
            })
        })
    }
}
