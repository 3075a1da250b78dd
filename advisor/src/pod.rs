//! What a run's pods asked for, beside what their workers have.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Queue;

/// By Kubernetes' names: CPU in thousandths, the others in bytes or counts.
pub type Amounts = BTreeMap<String, i64>;

/// The requests of one pod.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PodRequests {
    /// Those of the container that does the work.
    pub work: Amounts,
    /// Those of the whole pod.
    pub whole: Amounts,
    /// Its job has larger pods, such as the workers of a launcher. It may then cost less than a worker.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_minor: bool,
}

impl PodRequests {
    /// How many times its workers' price the pod costs on `queue`: its largest ratio to what they have,
    /// and at least 1 unless it is minor. On another queue than `ran_on`, its work fits the workers there, and its other
    /// containers stay as they are.
    pub fn price_factor(&self, ran_on: &Queue, queue: &Queue) -> f64 {
        let ratio = |(resource, &whole): (&String, &i64)| {
            let worker = queue.worker_has(resource)? as f64;
            let work = self.work.get(resource).copied().unwrap_or(0) as f64;
            let (before, after) = (f64::from(ran_on.workers_per_pod), f64::from(queue.workers_per_pod));
            let others = (whole as f64 - work * before).max(0.0);
            let asked =
                if queue.name == ran_on.name { whole as f64 } else { others + work.min(worker) * after };
            Some(asked / (worker * after))
        };
        self.whole.iter().filter_map(ratio).fold(if self.is_minor { 0.0 } else { 1.0 }, f64::max)
    }
}
