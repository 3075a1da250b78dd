//! A job that a test wants run, and the objects that the webhook would make of it.

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};
use thorq_crds::names::GATE;

/// Who creates a job's pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// The Job controller.
    Job,
    /// Some other controller, which labels them as a gang and replaces a lost one after two seconds.
    Other,
    /// Nobody replaces them. Several such wishes can have the same gang.
    Nobody { gang: &'static str, size: u32 },
}

#[derive(Clone, Debug)]
pub struct Wish {
    pub name: String,
    pub owner: Owner,
    pub pods: u32,
    /// More than `pods` makes it a sweep.
    pub completions: u32,
    pub cpus: u32,
    /// In seconds, as the others are. With none it has the default of an hour.
    pub walltime: Option<i64>,
    pub enforce: &'static str,
    pub runtime: i64,
    pub priority: &'static str,
    pub namespace: &'static str,
    pub queue: &'static str,
    pub pool: &'static str,
    pub workload: Option<String>,
    /// More of its pods' spec.
    pub spec: Value,
}

impl Wish {
    /// A Job that takes exactly its walltime.
    pub fn job(name: &str, pods: u32, cpus: u32, walltime: i64) -> Self {
        Self {
            name: name.into(),
            owner: Owner::Job,
            pods,
            completions: pods,
            cpus,
            walltime: Some(walltime),
            enforce: "Never",
            runtime: walltime,
            priority: "medium",
            namespace: "ns",
            queue: "q",
            pool: "p",
            workload: None,
            spec: json!({}),
        }
    }

    pub fn at(self, priority: &'static str) -> Self {
        Self { priority, ..self }
    }

    pub fn is_sweep(&self) -> bool {
        self.completions > self.pods
    }

    /// An object's UID is its name.
    fn metadata(&self, name: &str, submitted: Timestamp, job_uid: Option<&str>) -> Value {
        let (gang, gang_size) = match self.owner {
            Owner::Job => (None, if self.is_sweep() { 1 } else { self.pods }),
            Owner::Other => (Some(&*self.name), self.pods),
            Owner::Nobody { gang, size } => (Some(gang), size),
        };
        let queue = json!({"name": self.queue, "workers": 99, "workersPerPod": 1, "milliCpus": 8000, "memory": 1,
            "rowMemory": 1, "workerHour": 1, "jobHour": 0, "spillPenalty": 1});
        let admission = json!({"submitted": submitted, "submitter": "u", "queue": queue, "pool": self.pool,
            "walltimeSec": self.walltime.unwrap_or(3600), "walltimeStated": self.walltime.is_some(), "enforce": self.enforce,
            "gangSize": gang_size, "gangIsWholeJob": gang.is_none() && !self.is_sweep(), "container": "a", "gang": gang,
            "workload": self.workload, "jobUid": job_uid});
        json!({
            "name": name, "uid": name, "namespace": self.namespace,
            "labels": {"thorq.dev/managed": "true", "thorq.dev/priority": self.priority, "job": self.name},
            "annotations": {"thorq.dev/admission": admission.to_string()},
        })
    }

    pub fn job_object(&self, submitted: Timestamp) -> Job {
        let spec = json!({"parallelism": self.pods, "completions": self.completions, "template": {}});
        serde_json::from_value(json!({"metadata": self.metadata(&self.name, submitted, None), "spec": spec}))
            .unwrap()
    }

    pub fn pod_object(&self, name: &str, submitted: Timestamp) -> Pod {
        let job = (self.owner == Owner::Job).then_some(&*self.name);
        let mut pod = json!({"metadata": self.metadata(name, submitted, job), "spec": self.spec});
        pod["spec"]["containers"] =
            json!([{"name": "a", "resources": {"requests": {"cpu": self.cpus.to_string()}}}]);
        pod["spec"]["schedulingGates"] = json!([{"name": GATE}]);
        if let Some(job) = job {
            pod["metadata"]["ownerReferences"] =
                json!([{"apiVersion": "batch/v1", "kind": "Job", "name": job, "uid": job}]);
        }
        serde_json::from_value(pod).unwrap()
    }
}
