//! The sizes of container that a LimitRange allows, and those that it fills in.

use k8s_openapi::api::core::v1::{LimitRange, PodSpec, ResourceRequirements};
use kube::ResourceExt;
use thorq_advisor::Queue;
use thorq_crds::requests::{CPU, MEMORY, amounts};

#[derive(Clone)]
pub struct Range {
    name: String,
    /// (resource, least, most)
    bounds: Vec<(&'static str, i64, i64)>,
    defaults: ResourceRequirements,
}

impl Range {
    pub fn of(range: LimitRange) -> Option<Self> {
        let (mut bounds, mut defaults) = (Vec::new(), ResourceRequirements::default());
        for item in &range.spec.as_ref()?.limits {
            defaults
                .requests
                .get_or_insert_default()
                .extend(item.default_request.clone().unwrap_or_default());
            defaults.limits.get_or_insert_default().extend(item.default.clone().unwrap_or_default());
            // A pod's minimum may be met by its other containers.
            let least = amounts(if item.type_ == "Container" { &item.min } else { &None });
            let most = amounts(&item.max);
            let bound = |name| (name, *least.get(name).unwrap_or(&0), *most.get(name).unwrap_or(&i64::MAX));
            bounds.extend([CPU, MEMORY].map(bound));
        }
        Some(Self { name: range.name_any(), bounds, defaults })
    }

    /// Gives the containers of a pod template what the API server will give those of its pods.
    pub fn fill_in(&self, pod: &mut PodSpec) {
        for container in pod.containers.iter_mut().chain(pod.init_containers.iter_mut().flatten()) {
            let own = container.resources.get_or_insert_default();
            let (requests, limits) =
                (own.requests.get_or_insert_default(), own.limits.get_or_insert_default());
            // A limit of its own is the request before any default is.
            for (name, amount) in limits.iter().chain(self.defaults.requests.iter().flatten()) {
                requests.entry(name.clone()).or_insert_with(|| amount.clone());
            }
            for (name, amount) in self.defaults.limits.iter().flatten() {
                limits.entry(name.clone()).or_insert_with(|| amount.clone());
            }
        }
    }

    /// Why a container of the size of `queue`'s worker would be refused.
    pub fn objection(&self, queue: &Queue) -> Option<String> {
        let size = |resource| if resource == CPU { queue.milli_cpus } else { queue.memory.0 as i64 };
        let (resource, ..) =
            self.bounds.iter().find(|&&(resource, least, most)| !(least..=most).contains(&size(resource)))?;
        Some(format!(
            "LimitRange {} does not allow the {resource} of a worker of queue {}",
            self.name, queue.name
        ))
    }
}
