//! A job that a test wants run, and the objects that the webhook would make of it.

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};
use thorq_crds::admission::WithinLabel;
use thorq_crds::names::{GATE, Meta, annotation};
use thorq_crds::pod_sets::PodSet;
use thorq_crds::preemption::Volunteer;
use thorq_crds::selector::Labels;

/// Who creates a job's pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// The Job controller.
    Job,
    /// The controller of a workload kind. It creates so many of the pods only once the others are bound,
    /// and those are guests, as Spark's executors are.
    Workload { later: u32 },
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
    pub user: String,
    pub queue: &'static str,
    pub pool: &'static str,
    pub workload: Option<String>,
    /// A workload always does.
    pub waits_suspended: bool,
    /// Its pods are created with no gate, whether or not the planner has waived that.
    pub is_waived: bool,
    pub start_timeout: Option<i64>,
    pub volunteer: Option<Volunteer>,
    pub within: Option<WithinLabel>,
    /// How long its pods take to stop.
    pub grace: i64,
    /// What admission adds to each pod, and no template shows.
    pub sidecar_cpus: u32,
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
            user: "u".into(),
            queue: "q",
            pool: "p",
            workload: None,
            waits_suspended: false,
            is_waived: false,
            start_timeout: None,
            volunteer: None,
            within: None,
            grace: 5,
            sidecar_cpus: 0,
            spec: json!({}),
        }
    }

    pub fn suspended(self) -> Self {
        Self { waits_suspended: true, ..self }
    }

    pub fn waived(self) -> Self {
        Self { is_waived: true, ..self }
    }

    pub fn preemptible(self) -> Self {
        Self { volunteer: Some(Volunteer::Restart), ..self }
    }

    pub fn within(self, label: &str) -> Self {
        Self { within: Some(WithinLabel { label: label.into(), wait_sec: None }), ..self }
    }

    pub fn in_stages(self, later: u32) -> Self {
        Self { owner: Owner::Workload { later }, ..self.suspended() }
    }

    /// Whether there is an object for the job as a whole.
    pub fn has_object(&self) -> bool {
        matches!(self.owner, Owner::Job | Owner::Workload { .. })
    }

    /// How many of its pods come only once the others are bound.
    pub fn later(&self) -> u32 {
        if let Owner::Workload { later } = self.owner { later } else { 0 }
    }

    pub fn at(self, priority: &'static str) -> Self {
        Self { priority, ..self }
    }

    pub fn by(self, user: &str, namespace: &'static str) -> Self {
        Self { user: user.into(), namespace, ..self }
    }

    pub fn is_sweep(&self) -> bool {
        self.completions > self.pods
    }

    /// An object's UID is its name.
    fn metadata(&self, name: &str, submitted: Timestamp, job_uid: Option<&str>) -> Value {
        let (gang, gang_size) = match self.owner {
            Owner::Job | Owner::Workload { .. } => (None, if self.is_sweep() { 1 } else { self.pods }),
            Owner::Other => (Some(&*self.name), self.pods),
            Owner::Nobody { gang, size } => (Some(gang), size),
        };
        let queue = json!({"name": self.queue, "workers": 99, "workersPerPod": 1, "milliCpus": 8000, "memory": 1,
            "rowMemory": 1, "workerHour": 1, "jobHour": 0, "spillPenalty": 1});
        let admission = json!({"submitted": submitted, "submitter": self.user, "queue": queue, "pool": self.pool,
            "walltimeSec": self.walltime.unwrap_or(3600), "walltimeStated": self.walltime.is_some(), "enforce": self.enforce,
            "gangSize": gang_size, "gangIsWholeJob": gang.is_none() && !self.is_sweep(), "container": "a", "gang": gang,
            "workload": self.workload, "jobUid": job_uid, "waitsSuspended": self.waits_suspended,
            "startTimeoutSec": self.start_timeout, "volunteer": self.volunteer, "within": self.within,
            "gateWaived": self.is_waived && job_uid.is_some()});
        json!({
            "name": name, "uid": name, "namespace": self.namespace,
            "labels": {"thorq.dev/managed": "true", "thorq.dev/priority": self.priority, "job": self.name},
            "annotations": {"thorq.dev/admission": admission.to_string()},
        })
    }

    /// A workload is kept as a Job with the label `workload`, and is only read as its own kind.
    pub fn job_object(&self, submitted: Timestamp) -> Job {
        let spec = json!({"parallelism": self.pods, "completions": self.completions, "template": {},
            "suspend": self.waits_suspended});
        let mut job: Job = serde_json::from_value(
            json!({"metadata": self.metadata(&self.name, submitted, None), "spec": spec}),
        )
        .unwrap();
        job.metadata.generation = Some(1);
        if self.waits_suspended {
            let set = |name: &str, count: u32| {
                let without_sidecar = Self { sidecar_cpus: 0, ..self.clone() };
                let pod = without_sidecar.pod_object("template", name, submitted);
                PodSet { name: name.into(), count, later: name == "later", ..PodSet::default() }
                    .with_needs_of(&pod.spec.unwrap(), Labels::new())
            };
            let mut sets = vec![set("first", self.pods - self.later())];
            if self.owner != Owner::Job {
                job.metadata.set_label("workload", "true");
                sets.push(set("later", self.later()));
            }
            job.metadata.set_annotation(annotation::POD_SETS, json!(sets).to_string());
            job.metadata.set_annotation(annotation::SUSPENDED, "{}");
        }
        job
    }

    /// One of its pods, in the pod set `set` if it is a workload.
    pub fn pod_object(&self, name: &str, set: &str, submitted: Timestamp) -> Pod {
        let job = self.has_object().then_some(&*self.name);
        let mut pod = json!({"metadata": self.metadata(name, submitted, job), "spec": self.spec});
        if let Owner::Workload { .. } = self.owner {
            let stamp = &mut pod["metadata"]["annotations"][annotation::ADMISSION];
            let mut admission: Value = serde_json::from_str(stamp.as_str().unwrap()).unwrap();
            admission["part"] = json!({"podSet": set, "guest": set == "later"});
            *stamp = json!(admission.to_string());
        }
        pod["metadata"]["labels"]["set"] = json!(set);
        let cpus = (self.cpus + self.sidecar_cpus).to_string();
        pod["spec"]["containers"] = json!([{"name": "a", "resources": {"requests": {"cpu": cpus}}}]);
        if !self.is_waived {
            pod["spec"]["schedulingGates"] = json!([{"name": GATE}]);
        }
        if let Some(job) = job {
            pod["metadata"]["ownerReferences"] =
                json!([{"apiVersion": "batch/v1", "kind": "Job", "name": job, "uid": job}]);
        }
        serde_json::from_value(pod).unwrap()
    }
}
