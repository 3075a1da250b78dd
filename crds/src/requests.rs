//! What a pod asks of a node, by Kubernetes' own formula.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Container, Pod, PodSpec, ResourceRequirements};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
pub use thorq_advisor::Amounts;
use thorq_advisor::units::{Bytes, format_cpus, parse_millis, parse_whole};

/// Kubernetes' name for CPU.
pub const CPU: &str = "cpu";
/// Kubernetes' name for memory.
pub const MEMORY: &str = "memory";
/// Kubernetes' name for a node's local disk.
pub const EPHEMERAL_STORAGE: &str = "ephemeral-storage";
/// Kubernetes' name for a node's pod slots.
pub const PODS: &str = "pods";

/// Whether `resource` is an extended one, such as a GPU.
pub fn is_extended(resource: &str) -> bool {
    resource.contains('/') && !resource.contains("kubernetes.io/")
}

/// With a DeviceClass's name after it, this names the devices of a class that has no `extendedResourceName`.
pub const DEVICE_CLASS_PREFIX: &str = "deviceclass.resource.kubernetes.io/";

/// Whether `resource` is devices: an extended resource, or those of a DeviceClass.
pub fn is_device(resource: &str) -> bool {
    is_extended(resource) || resource.starts_with(DEVICE_CLASS_PREFIX)
}

/// Whether `resource` is whole GPUs, as `nvidia.com/gpu` and the DeviceClass `gpu.nvidia.com` are.
pub fn is_gpu(resource: &str) -> bool {
    match resource.strip_prefix(DEVICE_CLASS_PREFIX) {
        Some(class) => class.split('.').next() == Some("gpu"),
        None => resource.ends_with("/gpu"),
    }
}

/// Reads a quantity of `resource` that the API server has validated. One too large to hold becomes the largest.
pub fn amount(resource: &str, Quantity(text): &Quantity) -> i64 {
    match if resource == CPU { parse_millis(text) } else { parse_whole(text) } {
        Ok(amount) => amount,
        Err(_) if text.starts_with('-') => 0,
        Err(_) => i64::MAX,
    }
}

/// Reads each [`amount`].
pub fn amounts(quantities: &Option<BTreeMap<String, Quantity>>) -> Amounts {
    quantities.iter().flatten().map(|(name, quantity)| (name.clone(), amount(name, quantity))).collect()
}

/// An amount of `resource` as a manifest would give it, exactly.
pub fn quantity(resource: &str, amount: i64) -> String {
    let in_bytes = Bytes(amount as u64).to_string();
    match resource {
        CPU => format_cpus(amount),
        _ if is_device(resource) || resource == PODS || parse_whole(&in_bytes) != Ok(amount) => {
            amount.to_string()
        }
        _ => in_bytes,
    }
}

/// A pod's request as a manifest would give it, without its pod slot.
pub fn written(amounts: &Amounts) -> BTreeMap<String, String> {
    let asked = amounts.iter().filter(|(name, amount)| *name != PODS && **amount > 0);
    asked.map(|(name, &amount)| (name.clone(), quantity(name, amount))).collect()
}

/// A container's requests. A limit with no request is the request.
pub fn of_container(resources: &Option<ResourceRequirements>) -> Amounts {
    let Some(resources) = resources else { return Amounts::new() };
    amounts(&resources.limits).into_iter().chain(amounts(&resources.requests)).collect()
}

/// Whether an init container keeps running beside the others.
pub fn is_sidecar(container: &Container) -> bool {
    container.restart_policy.as_deref() == Some("Always")
}

/// A pod's request, its pod slot included.
pub fn of_pod(spec: &PodSpec) -> Amounts {
    sum_up(spec, |container| of_container(&container.resources))
}

/// A pod's limits, as a ResourceQuota counts them.
pub fn limits_of_pod(spec: &PodSpec) -> Amounts {
    let of_container = |container: &Container| container.resources.as_ref().map(|all| amounts(&all.limits));
    let mut limits = sum_up(spec, |container| of_container(container).unwrap_or_default());
    limits.extend(spec.resources.iter().flat_map(|pod_level| amounts(&pod_level.limits)));
    limits.remove(PODS);
    limits
}

/// What kube-scheduler counts for a pod that may be in the middle of a resize: the most of what it
/// asks for and what it has. What it asks for does not count if its node can never give that.
pub fn taken_by(pod: &Pod) -> Amounts {
    let Some(spec) = &pod.spec else { return Amounts::new() };
    let Some(status) = &pod.status else { return of_pod(spec) };
    let mut pending = status.conditions.iter().flatten().filter(|each| each.type_ == "PodResizePending");
    // Before Kubernetes 1.33 this was a field.
    let is_infeasible = pending.any(|each| each.reason.as_deref() == Some("Infeasible"))
        || status.resize.as_deref() == Some("Infeasible");
    sum_up(spec, |container| {
        let mut statuses = status.container_statuses.iter().chain(&status.init_container_statuses).flatten();
        let own = statuses.find(|each| each.name == container.name);
        let Some((own, actual)) = own.and_then(|own| Some((own, own.resources.as_ref()?))) else {
            return of_container(&container.resources);
        };
        let mut most = if is_infeasible { Amounts::new() } else { of_container(&container.resources) };
        combine(&mut most, amounts(&actual.requests), i64::max);
        combine(&mut most, amounts(&own.allocated_resources), i64::max);
        most
    })
}

fn sum_up(spec: &PodSpec, requests_of: impl Fn(&Container) -> Amounts) -> Amounts {
    let (mut total, mut while_starting) = (Amounts::new(), Amounts::new());
    for init in spec.init_containers.iter().flatten() {
        let mut beside_sidecars = total.clone();
        combine(&mut beside_sidecars, requests_of(init), i64::saturating_add);
        if is_sidecar(init) {
            total.clone_from(&beside_sidecars);
        }
        combine(&mut while_starting, beside_sidecars, i64::max);
    }
    for container in &spec.containers {
        combine(&mut total, requests_of(container), i64::saturating_add);
    }
    combine(&mut total, while_starting, i64::max);
    if let Some(pod_level) = &spec.resources {
        // A pod-level limit stands in only for what no container requests.
        total =
            amounts(&pod_level.limits).into_iter().chain(total).chain(amounts(&pod_level.requests)).collect();
    }
    combine(&mut total, amounts(&spec.overhead), i64::saturating_add);
    total.insert(PODS.into(), 1);
    total.retain(|_, amount| *amount > 0);
    total
}

/// Adds `more` to `total`.
pub fn add(total: &mut Amounts, more: Amounts) {
    combine(total, more, i64::saturating_add);
}

fn combine(total: &mut Amounts, more: Amounts, how: fn(i64, i64) -> i64) {
    for (name, amount) in more {
        let so_far = total.entry(name).or_default();
        *so_far = how(*so_far, amount);
    }
}
