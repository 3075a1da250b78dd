//! A size of job, and its price.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::pod::{Amounts, PodRequests};
use crate::units::Bytes;

/// A queue with its defaults filled in. Admitted jobs carry a copy, so a new field needs a default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Queue {
    /// Its name.
    pub name: String,
    /// The most workers that one job may have.
    pub workers: u32,
    /// How many workers one pod counts as.
    pub workers_per_pod: u32,
    /// A worker's CPUs, in thousandths.
    pub milli_cpus: i64,
    /// A worker's memory.
    pub memory: Bytes,
    /// A container that is given the worker's size gets no memory limit.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub memory_is_unlimited: bool,
    /// What a worker can hold of the data before it spills.
    pub row_memory: Bytes,
    /// A worker's disk, if it is limited.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub temp_disk: Option<Bytes>,
    /// A worker's extended resources, such as GPUs.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub resources: BTreeMap<String, i64>,
    /// The price of one worker for an hour.
    pub worker_hour: f64,
    /// The price of a job for an hour, besides its workers.
    pub job_hour: f64,
    /// How many times as long a subgraph takes when it spills.
    pub spill_penalty: f64,
    /// The longest walltime that it takes, in seconds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_walltime_sec: Option<i64>,
    /// Its jobs may be stopped for others.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub preemptible: bool,
}

impl Queue {
    /// A worker's CPUs.
    pub fn cpus(&self) -> f64 {
        self.milli_cpus as f64 / 1000.0
    }

    /// The most pods that one job may have at once.
    pub fn max_pods(&self) -> u32 {
        (self.workers / self.workers_per_pod.max(1)).max(1)
    }

    /// How much of a resource a worker has, if the queue says.
    pub fn worker_has(&self, resource: &str) -> Option<i64> {
        match resource {
            "cpu" => Some(self.milli_cpus),
            "memory" => Some(self.memory.0 as i64),
            "ephemeral-storage" => Some(self.temp_disk?.0 as i64),
            other => self.resources.get(other).copied(),
        }
    }

    /// What a pod with these `requests` costs for an hour. One that `is_minor` may cost less than its workers.
    pub fn pod_hour(&self, requests: &Amounts, is_minor: bool) -> f64 {
        let pod = PodRequests { whole: requests.clone(), is_minor, ..PodRequests::default() };
        self.worker_hour * f64::from(self.workers_per_pod) * pod.price_factor(self, self)
    }

    /// What so many workers cost for `seconds`.
    pub fn cost(&self, workers: f64, seconds: f64) -> f64 {
        seconds / 3600.0 * (self.worker_hour * workers + self.job_hour)
    }
}
