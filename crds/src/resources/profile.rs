use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use thorq_advisor::Advice;

/// Which workload (a recurring job) the profile is about.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "thorq.dev",
    version = "v1alpha1",
    kind = "JobProfile",
    doc = "The last runs of a recurring job, and the queue that suits them all. Only thorq writes it.",
    namespaced,
    status = "JobProfileStatus",
    derive = "PartialEq",
    category = "thorq",
    printcolumn(name = "Recommended", type_ = "string", json_path = ".status.recommendedQueue"),
    printcolumn(name = "Last cost", type_ = "number", json_path = ".status.runs[-1:].cost"),
    printcolumn(name = "Last queue", type_ = "string", json_path = ".status.runs[-1:].queue"),
    printcolumn(name = "Last seconds", type_ = "integer", json_path = ".status.runs[-1:].runtimeSeconds"),
    printcolumn(name = "Last run", type_ = "date", json_path = ".status.runs[-1:].finished"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
pub struct JobProfileSpec {
    /// The name of the workload (a recurring job), as in the label `thorq.dev/workload`. The JobProfile has
    /// the same name, if that is a valid name for a Kubernetes object.
    #[serde(default)]
    pub workload: String,
}

/// The workload's last runs, and the queue that thorq recommends for it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct JobProfileStatus {
    /// The cheapest queue that suits all the runs in this profile. A job of this workload goes to that queue
    /// if it has the label `thorq.dev/queue: auto`.
    pub recommended_queue: Option<String>,
    /// Why thorq recommends the queue in `recommendedQueue`.
    pub reason: String,
    /// The workload's last runs, at most 20, with the oldest first.
    pub runs: Vec<ProfiledRun>,
    /// `Ready` is True once the profile has a run.
    pub conditions: Vec<Condition>,
}

/// One finished job of the workload.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ProfiledRun {
    /// The job's UID.
    pub uid: String,
    /// The job's name.
    pub name: String,
    /// The ThorQueue in which the job ran.
    pub queue: String,
    /// The WorkerPool in which the job ran.
    pub pool: String,
    /// The job's priority when it ended.
    pub priority: String,
    /// The number of the job's pods that started together.
    pub pods: i32,
    /// The resource requests of the job's longest-running pod. If the job declared sets of pods, they are the
    /// requests of one pod of the set that asks for the most CPUs.
    pub requests: BTreeMap<String, String>,
    /// The time at which the job was submitted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub submitted: Option<jiff::Timestamp>,
    /// The time at which the job ended.
    pub finished: jiff::Timestamp,
    /// True if the job succeeded.
    pub succeeded: bool,
    /// The time for which the job's longest-running pod held a node, in seconds.
    pub runtime_seconds: i64,
    /// The walltime that the job stated, in seconds. It is absent if the job stated none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub walltime_seconds: Option<i64>,
    /// The total CPUs of the pods that started together, in thousandths of a CPU.
    pub milli_cpus: i64,
    /// The cost of the job, in the currency of the queues' prices.
    pub cost: f64,
    /// The memory and the CPU time that the job's busiest worker used. A figure that was not measured is left
    /// out.
    pub usage: RunUsage,
    /// The advice that the job was given, as JSON. Only the estimates for the best few queues are kept.
    pub advice: String,
    /// The job's run, in the form that thorq's cost model needs. The contents are internal to thorq, and may
    /// change.
    pub model: String,
}

/// What a job's busiest worker used. A figure that was not measured is left out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct RunUsage {
    /// The worker's peak memory, in bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak_memory: Option<i64>,
    /// The worker's CPU time, in seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_seconds: Option<f64>,
    /// True if the worker spilled data to disk.
    pub spilled: bool,
    /// True if the worker was killed for lack of memory.
    pub out_of_memory: bool,
}

impl ProfiledRun {
    /// Its advice, unless it was stored without.
    pub fn advice(&self) -> Option<Advice> {
        serde_json::from_str(&self.advice).ok()
    }
}
