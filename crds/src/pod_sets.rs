//! The pods that a job will have, as the webhook works them out before any exists.

use k8s_openapi::api::core::v1::{Container, PodSpec};
use kube::core::ObjectMeta;
use serde::{Deserialize, Serialize};
use thorq_advisor::{PodRequests, Queue};

use crate::names::{Meta, annotation};
use crate::pod_terms::PodTerm;
use crate::requests::{self, Amounts};
use crate::selector::Labels;

/// So many identical pods. Stamps outlive upgrades: a new field needs a default.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PodSet {
    /// It is unique within the job, and is a valid value for a label.
    pub name: String,
    /// How many there are at once.
    pub count: u32,
    /// They are created only once the job's other pods run.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub later: bool,
    /// It is one pod that directs the work, such as a launcher, and is not one of the queue's workers.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub helper: bool,
    /// The container that does the work.
    pub container: String,
    /// That container is given the worker's size.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub sized: bool,
    /// The queue that gives it its size and price, if that is not the job's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue: Option<Queue>,
    /// What one pod asks for.
    pub requests: Amounts,
    /// The limits of one pod, which a ResourceQuota may count.
    #[serde(skip_serializing_if = "Amounts::is_empty")]
    pub limits: Amounts,
    /// Those parts of the pod's spec that say where it may go.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placement: Option<Box<PodSpec>>,
    /// The pod's labels, if it has a term of affinity, anti-affinity or spread that may go by them.
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    /// If thorq cannot label the template of these pods: labels that tell them from the job's others.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub known_by: Option<Labels>,
}

impl PodSet {
    /// Those that are stamped on a job. None if it waits with its pods.
    pub fn all_of(meta: &ObjectMeta) -> Option<Vec<Self>> {
        meta.stamp(annotation::POD_SETS)
    }

    /// How large one of its pods is, in workers of `queue`.
    pub fn size_in_workers(&self, queue: &Queue) -> f64 {
        PodRequests { whole: self.requests.clone(), is_minor: true, ..PodRequests::default() }
            .price_factor(queue, queue)
    }

    /// Whether its pods cost only their part of a worker of the job's `queue`. They must be smaller than
    /// others among the job's `sets`, and plainly not its workers: a helper, the first set that is one such
    /// pod, or pods without the queue's accelerators. Otherwise one large pod that ends at once would make
    /// all the real workers cheap.
    pub fn is_minor(&self, sets: &[Self], queue: &Queue) -> bool {
        let largest =
            sets.iter().filter(|set| set.count > 0).map(|set| set.size_in_workers(queue)).fold(0.0, f64::max);
        let is_smaller = |set: &Self| set.queue.is_none() && set.size_in_workers(queue) < largest;
        let leader = sets.iter().find(|set| set.count == 1 && !set.helper && is_smaller(set));
        let lacks_accelerators = !queue.resources.is_empty()
            && queue.resources.keys().all(|name| !self.requests.contains_key(name));
        is_smaller(self)
            && (self.helper || leader.is_some_and(|leader| leader.name == self.name) || lacks_accelerators)
    }

    /// What one of its pods costs for an hour, in a job that has `sets` and is in `queue`.
    pub fn pod_hour(&self, sets: &[Self], queue: &Queue) -> f64 {
        let is_minor = sets.len() > 1 && self.is_minor(sets, queue);
        self.queue.as_ref().unwrap_or(queue).pod_hour(&self.requests, is_minor)
    }

    /// Fills in what pods with this spec and these labels ask of a node.
    pub fn with_needs_of(self, pod: &PodSpec, labels: Labels) -> Self {
        let sidecars = pod.init_containers.iter().flatten().filter(|init| requests::is_sidecar(init));
        let ports =
            pod.containers.iter().chain(sidecars).flat_map(|container| container.ports.iter().flatten());
        let host_ports: Vec<_> = ports.filter(|port| port.host_port.is_some()).cloned().collect();
        let with_ports = Container { ports: Some(host_ports.clone()), ..Container::default() };
        let volumes: Vec<_> = pod
            .volumes
            .iter()
            .flatten()
            .filter(|volume| volume.persistent_volume_claim.is_some())
            .cloned()
            .collect();
        let placement = PodSpec {
            volumes: (!volumes.is_empty()).then_some(volumes),
            resource_claims: pod.resource_claims.clone(),
            node_selector: pod.node_selector.clone(),
            affinity: pod.affinity.clone(),
            topology_spread_constraints: pod.topology_spread_constraints.clone(),
            tolerations: pod.tolerations.clone(),
            containers: if host_ports.is_empty() { Vec::new() } else { vec![with_ports] },
            ..PodSpec::default()
        };
        let has_terms = !PodTerm::all_of(pod, "", &labels).is_empty();
        Self {
            requests: requests::of_pod(pod),
            limits: requests::limits_of_pod(pod),
            placement: (placement != PodSpec::default()).then(|| Box::new(placement)),
            labels: if has_terms { labels } else { Labels::new() },
            ..self
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Which sets of (pods, CPUs, GPUs) are minor, in a queue whose workers have 4 CPUs and so many GPUs.
    fn minor(sets: &[(u32, i64, i64)], gpus: i64) -> Vec<bool> {
        let gpu = |count: i64| (count > 0).then(|| ("a.io/gpu".to_owned(), count));
        let queue = json!({"name": "q", "workers": 9, "workersPerPod": 1, "milliCpus": 4000, "memory": 1, "rowMemory": 1,
            "workerHour": 1, "jobHour": 0, "spillPenalty": 1, "resources": Amounts::from_iter(gpu(gpus))});
        let queue: Queue = serde_json::from_value(queue).unwrap();
        let set = |(nth, &(count, cpus, gpus)): (usize, &(u32, i64, i64))| {
            let requests = gpu(gpus).into_iter().chain([(requests::CPU.into(), 1000 * cpus)]).collect();
            PodSet { name: nth.to_string(), count, requests, ..PodSet::default() }
        };
        let sets: Vec<_> = sets.iter().enumerate().map(set).collect();
        sets.iter().map(|set| set.is_minor(&sets, &queue)).collect()
    }

    #[test]
    fn a_leader_and_cpu_pods_beside_gpu_workers_are_minor_and_small_workers_are_not() {
        assert_eq!(minor(&[(1, 1, 0), (8, 4, 0)], 0), [true, false]);
        assert_eq!(minor(&[(2, 1, 0), (8, 4, 1)], 1), [true, false]);
        assert_eq!(minor(&[(8, 1, 0), (1, 4, 0)], 0), [false, false]);
        assert_eq!(minor(&[(1, 1, 0), (1, 1, 0), (1, 4, 0)], 0), [true, false, false]);
    }
}
