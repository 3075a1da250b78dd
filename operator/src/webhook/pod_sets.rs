//! Works out, from its templates, the pods that a job will have once the webhook has sized them.

use thorq_advisor::Queue;
use thorq_crds::admission::Admission;
use thorq_crds::catalog::Catalog;
use thorq_crds::names::{Meta, annotation, label};
use thorq_crds::pod_sets::PodSet;
use thorq_crds::requests;
use thorq_workloads::{FieldPath, Template};

use super::admit::resolve_queue;
use super::demand::{Demand, too_long};
use super::mutate::size_pod;
use super::submission::Submission;
use super::{Refusal, Review};

/// The one set of a Job that waits suspended. Its count is not stamped, since `parallelism` can change.
pub fn of_job(job: &Submission, admission: &Admission, review: &Review) -> PodSet {
    let set = PodSet {
        name: "main".into(),
        container: admission.container.clone(),
        sized: admission.sized,
        ..PodSet::default()
    };
    with_needs(set, job, &admission.queue, review)
}

/// The sets of a workload that has this `admission`, if its queue takes them.
pub fn of_workload(
    workload: &Submission,
    admission: &Admission,
    catalog: &Catalog,
    review: &Review,
) -> Result<Vec<PodSet>, Refusal> {
    if let Some(problem) = too_long(admission.stated_walltime(), &admission.queue) {
        return Err(Refusal(problem));
    }
    let mut templates = workload.templates.unwrap_or_default().to_vec();
    if let Some(ElasticReplicas { place, pods, .. }) = ElasticReplicas::of(&templates, admission)? {
        templates[place].count = pods;
    }
    let workers = count_workers(&templates);
    let set = |template: &Template| {
        // Too many pods are the fault of a count, and anything else of the template.
        let field = match &template.replicas {
            Some((count, 1)) if workers > admission.queue.max_pods() => count.to_string(),
            Some((count, each)) if workers > admission.queue.max_pods() => {
                format!("{count}, with {each} pods in each")
            }
            _ => template.field.to_string(),
        };
        of_template(template, workers, workload, admission, catalog, review)
            .map_err(|Refusal(problem)| Refusal(format!("{field}: {problem}")))
    };
    // The largest set is checked first, so that it gets the blame if there are too many pods.
    if let Some(largest) =
        templates.iter().filter(|template| !template.is_helper).max_by_key(|template| template.count)
    {
        set(largest)?;
    }
    templates.iter().map(set).collect()
}

fn count_workers(templates: &[Template]) -> u32 {
    templates
        .iter()
        .filter(|template| !template.is_helper)
        .fold(0, |sum, template| sum.saturating_add(template.count))
}

fn of_template(
    template: &Template,
    workers: u32,
    workload: &Submission,
    admission: &Admission,
    catalog: &Catalog,
    review: &Review,
) -> Result<PodSet, Refusal> {
    let pod = Submission::of_template(template);
    // The workload's own annotation holds for the sets that have such a container.
    let name = pod.annotation(annotation::CONTAINER).or(workload.meta.annotation(annotation::CONTAINER));
    let named = template.spec.containers.iter().find(|container| Some(container.name.as_str()) == name);
    let container = named.map_or_else(|| pod.work_container(), Ok)?;
    let resize = match pod.annotation(annotation::RESIZE) {
        Some(_) => pod.flag(annotation::RESIZE)?,
        None => !template.is_helper && admission.sized,
    };
    let own_queue = own_queue(&pod, workload, admission, catalog)?;
    let mut demand = Demand {
        pods: workers,
        may_split: false,
        walltime: admission.stated_walltime(),
        ..Demand::of_pod(&pod, container, resize)?
    };
    // A launcher that asks for nothing must not be given a worker's GPUs.
    if template.is_helper && !resize && own_queue.is_none() {
        demand = demand.keeping_its_size();
    }
    let sized = demand.is_sized();
    if let Some(own) = &own_queue {
        Demand { pods: template.count, requests: demand.requests.clone(), ..demand }
            .check(own, catalog, review)?;
        // The job's priority and limits go by its own queue, so that one must take these pods too.
        demand.requests.get_or_insert_with(|| worker_of(own));
    }
    demand.check(&admission.queue, catalog, review)?;
    let set = PodSet {
        name: template.name.clone(),
        count: template.count,
        later: template.is_later,
        helper: template.is_helper,
        container: container.name.clone(),
        sized,
        queue: own_queue.clone(),
        known_by: template.known_by.clone(),
        ..PodSet::default()
    };
    Ok(with_needs(set, &pod, own_queue.as_ref().unwrap_or(&admission.queue), review))
}

/// The queue that a pod template names, if that is not its workload's.
fn own_queue(
    pod: &Submission,
    workload: &Submission,
    admission: &Admission,
    catalog: &Catalog,
) -> Result<Option<Queue>, Refusal> {
    let named = pod.label(label::QUEUE);
    if [None, Some(""), workload.label(label::QUEUE), Some(&admission.queue.name)].contains(&named) {
        return Ok(None);
    }
    let (queue, terms) = resolve_queue(named, pod, catalog)?;
    Refusal::unless(queue.spec.pool == admission.pool, || {
        format!(
            "its queue {} is in pool {}, and the workload's queue {} is in pool {}. A job runs in one pool: \
             put both kinds of node in one WorkerPool, and give each pod set the nodeSelector that it needs",
            terms.queue.name, queue.spec.pool, admission.queue.name, admission.pool
        )
    })?;
    Ok(Some(terms.queue.clone()))
}

fn worker_of(queue: &Queue) -> requests::Amounts {
    let basic = [(requests::CPU.into(), queue.milli_cpus), (requests::MEMORY.into(), queue.memory.0 as i64)];
    basic.into_iter().chain(queue.resources.clone()).collect()
}

/// Adds what a pod of `set` will ask for once LimitRanges have filled it in, and `queue` has sized it.
fn with_needs(set: PodSet, template: &Submission, queue: &Queue, review: &Review) -> PodSet {
    let mut pod = template.pod.clone();
    review.ranges.iter().for_each(|range| range.fill_in(&mut pod));
    if set.sized {
        size_pod(&mut pod, &set.container, queue);
    }
    set.with_needs_of(&pod, template.pod_labels())
}

/// How an elastic workload is given its queue's number of workers: its last set of them makes up the rest.
pub struct ElasticReplicas {
    place: usize,
    pods: u32,
    /// The field to set, and its value.
    pub replicas: (FieldPath, u32),
}

impl ElasticReplicas {
    /// None if the workload is not elastic, or its pods are not described yet.
    pub fn of(templates: &[Template], admission: &Admission) -> Result<Option<Self>, Refusal> {
        if !admission.elastic || templates.is_empty() {
            return Ok(None);
        }
        let workers = templates.iter().enumerate().filter(|(_, template)| !template.is_helper);
        let last =
            workers.filter_map(|(place, template)| Some((place, template.replicas.clone()?))).next_back();
        let (place, (field, pods_each)) = last.ok_or_else(|| {
            Refusal(format!(
                "{}: the workload has no number of replicas that thorq could set; remove it",
                annotation::ELASTIC
            ))
        })?;
        let others = count_workers(templates) - templates[place].count;
        let replicas = (admission.queue.max_pods().saturating_sub(others) / pods_each.max(1)).max(1);
        let replicas = replicas.min(templates[place].most_replicas.unwrap_or(u32::MAX));
        Ok(Some(Self { place, pods: replicas * pods_each, replicas: (field, replicas) }))
    }
}
