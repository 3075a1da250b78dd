//! A pod's rank in its job, by the labels that controllers give it.

use kube::core::ObjectMeta;
use thorq_crds::names::Meta;

/// These number groups of pods: a JobSet's Jobs, and Ray's replicas that span several hosts.
const OF_GROUP: [&str; 2] = ["jobset.sigs.k8s.io/job-index", "ray.io/worker-group-replica-index"];
/// These number the pods of a Job, of a Kubeflow job's role, and of a Ray replica.
const IN_GROUP: [&str; 3] = [
    "batch.kubernetes.io/job-completion-index",
    "training.kubeflow.org/replica-index",
    "ray.io/replica-host-index",
];

/// A pod with none of those labels has the first rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Rank {
    group: u32,
    in_group: u32,
}

impl Rank {
    pub fn of(pod: &ObjectMeta) -> Self {
        let number = |keys: &[&str]| keys.iter().find_map(|key| pod.label(key)?.parse().ok()).unwrap_or(0);
        Self { group: number(&OF_GROUP), in_group: number(&IN_GROUP) }
    }
}
