//! Whether a queue takes some pods, and if not, what to change.

use k8s_openapi::api::core::v1::Container;
use thorq_advisor::Queue;
use thorq_advisor::units::{Bytes, format_cpus};
use thorq_crds::catalog::Catalog;
use thorq_crds::names::annotation;
use thorq_crds::requests::{self, Amounts, CPU, EPHEMERAL_STORAGE};
use thorq_crds::walltime;
use thorq_policy::Seconds;

use super::submission::Submission;
use super::{Refusal, Review};

/// What some identical pods need of any queue.
pub struct Demand<'a> {
    /// How many workers' pods their job starts together.
    pub pods: u32,
    /// That number is a gang size, which an annotation can lower.
    pub may_split: bool,
    pub container: &'a Container,
    /// None if the container takes the worker's size.
    pub requests: Option<Amounts>,
    pub walltime: Option<Seconds>,
}

/// Why a LimitRange would refuse a container of the size of `queue`'s worker.
pub fn out_of_range(queue: &Queue, review: &Review) -> Option<String> {
    review.ranges.iter().find_map(|range| range.objection(queue))
}

/// The names of the queues that `suits` accepts, if there are any.
pub fn names(catalog: &Catalog, suits: impl Fn(&Queue) -> bool) -> Option<String> {
    let queues = catalog.sound_queues().map(|(_, terms)| &terms.queue).filter(|queue| suits(queue));
    Some(queues.map(|queue| queue.name.as_str()).collect::<Vec<_>>().join(", "))
        .filter(|names| !names.is_empty())
}

impl<'a> Demand<'a> {
    /// That of one pod of `job`. Its `container` takes the worker's size if it asks for nothing, or if `resize` says so.
    pub fn of_pod(job: &Submission, container: &'a Container, resize: bool) -> Result<Self, Refusal> {
        Refusal::unless(job.pod.node_name.as_deref().is_none_or(str::is_empty), || {
            "nodeName bypasses every scheduler; use a nodeSelector on kubernetes.io/hostname instead".into()
        })?;
        let mut own = job.own_requests(container);
        // What is asked for the pod as a whole is open to the work container.
        own.extend(requests::of_container(&job.pod.resources));
        let requests = (!resize && !own.is_empty()).then_some(own);
        Ok(Self { pods: 1, may_split: true, container, requests, walltime: None })
    }

    pub fn is_sized(&self) -> bool {
        self.requests.is_none()
    }

    /// The same, for a container that keeps its size even if it asks for nothing.
    pub fn keeping_its_size(self) -> Self {
        Self { requests: Some(self.requests.unwrap_or_default()), ..self }
    }

    pub fn check(&self, queue: &Queue, catalog: &Catalog, review: &Review) -> Result<(), Refusal> {
        if self.is_sized()
            && let Some(problem) = out_of_range(queue, review)
        {
            return Err(Refusal(format!(
                "{problem}; use another queue, or give the container requests of its own"
            )));
        }
        let Some(problem) = self.problem_with(queue) else { return Ok(()) };
        Err(Refusal(match names(catalog, |other| self.problem_with(other).is_none()) {
            Some(names) => format!("{problem}. These queues take the job as it is: {names}"),
            None => format!("{problem}. No queue takes the job as it is"),
        }))
    }

    fn problem_with(&self, queue: &Queue) -> Option<String> {
        let name = &queue.name;
        if self.pods > queue.max_pods() {
            let (size, workers, most) = (self.pods, queue.workers, queue.max_pods());
            let split = if self.may_split {
                format!(", or a {} of at most {most}", annotation::GANG_SIZE)
            } else {
                String::new()
            };
            return Some(format!(
                "a gang of {size} pods is larger than queue {name}, which has {workers} workers; use at most {most} pods{split}"
            ));
        }
        if let Some(problem) = too_long(self.walltime, queue) {
            return Some(problem);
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

/// Why `queue` does not take a job that has stated this walltime.
pub fn too_long(stated: Option<Seconds>, queue: &Queue) -> Option<String> {
    let (stated, max) = stated.zip(queue.max_walltime_sec.map(Seconds)).filter(|(own, max)| own > max)?;
    let (stated, max) = (walltime::format(stated), walltime::format(max));
    Some(format!(
        "a walltime of {stated} is too long for queue {}; set {} to at most {max}",
        queue.name,
        annotation::WALLTIME
    ))
}
