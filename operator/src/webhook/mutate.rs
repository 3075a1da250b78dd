//! Gives a pod what its admission implies.

use k8s_openapi::api::core::v1::{
    Container, EnvVar, NodeSelectorRequirement, NodeSelectorTerm, PodSchedulingGate, PodSpec, Toleration,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kube::core::ObjectMeta;
use thorq_advisor::Queue;
use thorq_advisor::units::format_cpus;
use thorq_crds::admission::Admission;
use thorq_crds::names::{GATE, SCHEDULER};
use thorq_crds::requests::{self, CPU, EPHEMERAL_STORAGE, MEMORY};
use thorq_crds::{WorkerPool, WorkerPoolSpec};

const WORKERS_VARIABLE: &str = "THORQ_WORKERS";

pub fn mutate_pod(pod: &mut PodSpec, admission: &Admission, pool: Option<&WorkerPool>) {
    pod.scheduler_name = Some(SCHEDULER.into());
    if admission.sized {
        size_pod(pod, &admission.container, &admission.queue);
    }
    if admission.elastic {
        for container in pod.containers.iter_mut().chain(pod.init_containers.iter_mut().flatten()) {
            tell_workers(container, admission.queue.workers);
        }
    }
    if let Some(pool) = pool {
        keep_to_pool(pod, &pool.spec);
    }
}

pub fn add_gate(pod: &mut PodSpec) {
    let gates = pod.scheduling_gates.get_or_insert_default();
    if gates.iter().all(|gate| gate.name != GATE) {
        gates.push(PodSchedulingGate { name: GATE.into() });
    }
}

/// Gives the container named `work` the size of a worker of `queue`.
pub fn size_pod(pod: &mut PodSpec, work: &str, queue: &Queue) {
    pod.resources = None;
    let mut queue = queue.clone();
    // A class's devices are in the queue for their price. A pod that has claims gets what those ask for.
    if pod.resource_claims.as_ref().is_some_and(|claims| !claims.is_empty()) {
        queue.resources.retain(|name, _| !name.starts_with(requests::DEVICE_CLASS_PREFIX));
    }
    pod.containers
        .iter_mut()
        .filter(|container| container.name == work)
        .for_each(|container| size(container, &queue));
}

/// Asks autoscalers not to remove the node of a gang's pod, which would stop the whole gang. A pod that
/// says otherwise itself is obeyed.
pub fn protect_gang(pod: &mut ObjectMeta, admission: &Admission) {
    if admission.gang_size == 1 && admission.part.is_none() {
        return;
    }
    for (key, value) in
        [("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"), ("karpenter.sh/do-not-disrupt", "true")]
    {
        pod.annotations.get_or_insert_default().entry(key.into()).or_insert_with(|| value.into());
    }
}

fn size(container: &mut Container, worker: &Queue) {
    let resources = container.resources.get_or_insert_default();
    let old_limits = requests::amounts(&resources.limits);
    let disk = worker.temp_disk.map(|disk| (EPHEMERAL_STORAGE, disk.0 as i64, disk.to_string()));
    let basic = [
        (CPU, worker.milli_cpus, format_cpus(worker.milli_cpus)),
        (MEMORY, worker.memory.0 as i64, worker.memory.to_string()),
    ];
    let extended = worker.resources.iter().map(|(name, count)| (name.as_str(), 0, count.to_string()));
    for (name, amount, text) in basic.into_iter().chain(disk).chain(extended) {
        // CPU and disk need no limit. But one that is there must cover the request, and removing
        // it is no use: a LimitRange would put it back.
        let optional =
            [CPU, EPHEMERAL_STORAGE].contains(&name) || name == MEMORY && worker.memory_is_unlimited;
        if !optional || old_limits.get(name).is_some_and(|&limit| limit < amount) {
            resources.limits.get_or_insert_default().insert(name.into(), Quantity(text.clone()));
        }
        resources.requests.get_or_insert_default().insert(name.into(), Quantity(text));
    }
    for amounts in resources.requests.iter_mut().chain(&mut resources.limits) {
        amounts.retain(|name, _| !requests::is_extended(name) || worker.resources.contains_key(name));
    }
}

fn tell_workers(container: &mut Container, workers: u32) {
    let variables = container.env.get_or_insert_default();
    variables.retain(|variable| variable.name != WORKERS_VARIABLE);
    // First, so that the container's own variables can refer to it.
    variables.insert(
        0,
        EnvVar { name: WORKERS_VARIABLE.into(), value: Some(workers.to_string()), value_from: None },
    );
}

/// Adds those of `more` that are missing.
pub fn tolerate(tolerations: &mut Vec<Toleration>, more: &[Toleration]) {
    // The API server drops empty strings, so they must not count as a difference.
    let essence = |each: &Toleration| {
        let operator = each.operator.clone().filter(|operator| !["", "Equal"].contains(&operator.as_str()));
        ([&each.key, &each.value, &each.effect].map(|text| text.clone().unwrap_or_default()), operator)
    };
    for toleration in more {
        if tolerations.iter().all(|present| essence(present) != essence(toleration)) {
            tolerations.push(toleration.clone());
        }
    }
}

fn keep_to_pool(pod: &mut PodSpec, pool: &WorkerPoolSpec) {
    if !pool.tolerations.is_empty() {
        tolerate(pod.tolerations.get_or_insert_default(), &pool.tolerations);
    }
    for (key, value) in &pool.node_selector.match_labels {
        // A pod that asks for another value keeps it, and waits because no node fits.
        pod.node_selector.get_or_insert_default().entry(key.clone()).or_insert_with(|| value.clone());
    }
    if pool.node_selector.match_expressions.is_empty() {
        return;
    }
    let affinity = pod.affinity.get_or_insert_default().node_affinity.get_or_insert_default();
    let terms = &mut affinity
        .required_during_scheduling_ignored_during_execution
        .get_or_insert_default()
        .node_selector_terms;
    if terms.is_empty() {
        terms.push(NodeSelectorTerm::default());
    }
    for term in terms {
        let expressions = term.match_expressions.get_or_insert_default();
        for each in &pool.node_selector.match_expressions {
            let values = Some(each.values.clone()).filter(|values| !values.is_empty());
            let requirement =
                NodeSelectorRequirement { key: each.key.clone(), operator: each.operator.clone(), values };
            if !expressions.contains(&requirement) {
                expressions.push(requirement);
            }
        }
    }
}
