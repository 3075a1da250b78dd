use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use thorq_advisor::Queue;
use thorq_advisor::units::{Bytes, UnitError, parse_millis, parse_whole};
use thorq_policy::Seconds;

use super::schema;
use crate::selector::Selector;
use crate::{names, walltime};

/// The size and the price of the queue's jobs, and the rules for running them.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "thorq.dev",
    version = "v1alpha1",
    kind = "ThorQueue",
    doc = "A queue that jobs are submitted to. It sets how large a job may be, and what its workers cost.",
    status = "ThorQueueStatus",
    derive = "PartialEq",
    category = "thorq",
    shortname = "tq",
    printcolumn(name = "Pool", type_ = "string", json_path = ".spec.pool"),
    printcolumn(name = "Workers", type_ = "integer", json_path = ".spec.workers"),
    printcolumn(name = "CPUs", type_ = "string", json_path = ".spec.worker.cpus"),
    printcolumn(name = "Waiting", type_ = "integer", json_path = ".status.waitingJobs"),
    printcolumn(name = "Running", type_ = "integer", json_path = ".status.runningJobs"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].status"
    ),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].reason"
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self.workersPerPod < 1 || self.workers % self.workersPerPod == 0",
    "message": "workers must be a multiple of workersPerPod",
}]))]
pub struct ThorQueueSpec {
    /// The name of the WorkerPool whose nodes run this queue's jobs. Default: `default`.
    #[serde(default = "default_pool")]
    #[schemars(length(min = 1, max = 253))]
    pub pool: String,
    /// The largest number of workers that one job in this queue may have. It must be a multiple of
    /// `workersPerPod`.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub workers: i32,
    /// The number of workers that one pod counts as, for the job's size and for its price. Default: 1.
    #[serde(default = "one")]
    #[schemars(range(min = 1))]
    pub workers_per_pod: i32,
    /// The CPUs, memory and other resources of one worker. A job's work container gets this size if it has no
    /// requests or limits of its own.
    pub worker: Worker,
    /// The queue's hourly prices. Use the same currency in all queues: budgets, advice and reports are in
    /// that currency. Default: 1 for each CPU-hour.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<Cost>,
    /// For advice on queues: how many times as long a subgraph (one phase of a job) is expected to take when
    /// its data does not fit in `worker.rowMemory` and spills to disk. Default: 10.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub spill_penalty: Option<f64>,
    /// The rules for the walltimes of this queue's jobs. A job's walltime is the longest time that its pods
    /// are expected to run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub walltime: Option<WalltimeRules>,
    /// How a Job waits for its turn. With `Pods`, the Job's pods are created and wait behind a scheduling
    /// gate. With `Suspended`, the Job is suspended and has no pods. A suspended Job uses no ResourceQuota,
    /// and starts only if the ResourceQuota has room for all its pods. Default: `Pods`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::wait_as")]
    pub wait_as: Option<WaitAs>,
    /// The time that a job's pods have to reach Running after they are bound to nodes, such as `10m`. If a
    /// pod is still Pending after this time, thorq stops the job and queues it again. Default: no limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::time")]
    pub start_timeout: Option<String>,
    /// The largest number of this queue's jobs that may run at once. Default: no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub max_running_jobs: Option<i32>,
    /// If true, thorq may stop this queue's jobs for the preemption reasons `Priority` and `Ownership`, where
    /// the queue's pool lists those reasons. A stopped job later starts again from its beginning.
    /// Default: false.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub preemptible: bool,
    /// If true, the queue still accepts jobs, but starts none. Running jobs go on. Default: false.
    #[serde(default)]
    pub paused: bool,
    /// If true, this queue takes the jobs that name no queue and match no queue's `podSelector`. If several
    /// queues set this field, the first by name takes the jobs. Default: false.
    #[serde(default)]
    pub default: bool,
    /// This queue takes the jobs that name no queue and whose pods match this label selector. If the
    /// selectors of several queues match, the first queue by name takes the job. An empty selector matches no
    /// job. Default: no selector.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_selector: Option<Selector>,
}

fn default_pool() -> String {
    names::DEFAULT.into()
}

fn one() -> i32 {
    1
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": "has(self.memory) || has(self.rowMemory)", "message": "one of memory and rowMemory is required"},
    {
        "rule": "!has(self.memory) || !has(self.rowMemory) || !quantity(string(self.rowMemory)).isGreaterThan(quantity(string(self.memory)))",
        "message": "rowMemory must not be more than memory",
    },
]))]
pub struct Worker {
    /// The CPUs of one worker, as a quantity such as `4`, `0.5` or `500m`.
    #[schemars(schema_with = "schema::cpus")]
    pub cpus: Quantity,
    /// The memory of one worker's container, such as `4Gi`. Set `memory`, `rowMemory` or both.
    /// Default: `rowMemory` / 0.9, rounded up to a whole Mi.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::bytes")]
    pub memory: Option<Quantity>,
    /// If true, a container to which thorq gives the worker's size gets `memory` as its memory limit as well
    /// as its request. If false, the container gets only the request. Default: true.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit_memory: Option<bool>,
    /// The memory for data, beyond which HPCC Thor spills to disk, such as `3Gi`. It is the part of one
    /// worker's `memory` that can hold rows. Default: 0.9 × `memory`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::bytes")]
    pub row_memory: Option<Quantity>,
    /// The disk space of one worker for spills and scratch files, such as `100Gi`. Pods request this space as
    /// `ephemeral-storage`. Default: no limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::bytes")]
    pub temp_disk: Option<Quantity>,
    /// The extended resources of one worker, by name, such as `nvidia.com/gpu: 1`. Default: none.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "schema::counts")]
    pub resources: BTreeMap<String, Quantity>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cost {
    /// The price of one worker for one hour. Default: 1 for each of the worker's CPUs.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub worker_hour: Option<f64>,
    /// The price of one job for one hour, on top of the price of its workers. Use it for a fixed overhead,
    /// such as the manager of an HPCC Thor. Default: 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub job_hour: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": schema::default_within_max(), "message": "default must not be longer than max"},
]))]
pub struct WalltimeRules {
    /// The walltime of a job that states none and has no prediction from earlier runs, such as `30m`.
    /// Default: `1h`, or `max` if `max` is shorter.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::walltime")]
    pub default: Option<String>,
    /// The longest walltime that a job may state, such as `12h`. A job that states a longer walltime is
    /// refused. Default: no limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::walltime")]
    pub max: Option<String>,
    /// Which jobs thorq ends when they reach their walltime. `Never` ends no job. `Backfilled` ends only the
    /// jobs that were backfilled, that is, started ahead of a waiting job. `Always` ends any job.
    /// Default: `Never`.
    #[serde(default)]
    pub enforce: Enforce,
    /// If true, a running job whose walltime is enforced can still be given a longer walltime. In return,
    /// such a job is ended at its walltime only while thorq's operator is up. Default: false.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub extendable: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Enforce {
    #[default]
    Never,
    Backfilled,
    Always,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum WaitAs {
    #[default]
    Pods,
    Suspended,
}

/// The queue's present jobs, and whether the queue can be used.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ThorQueueStatus {
    /// The number of the queue's jobs that have not started.
    pub waiting_jobs: i32,
    /// The number of the queue's jobs that have pods on nodes.
    pub running_jobs: i32,
    /// `Ready` is False if the queue is malformed or its pool is missing. `Ready` is also False if another
    /// queue takes the jobs that this queue claims with `default` or `podSelector`.
    pub conditions: Vec<Condition>,
}

/// A field whose value cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("spec.{field}: {problem}")]
pub struct InvalidField {
    field: &'static str,
    problem: String,
}

impl InvalidField {
    pub(super) fn check(field: &'static str, sound: bool, problem: &str) -> Result<(), Self> {
        if sound { Ok(()) } else { Err(Self { field, problem: problem.into() }) }
    }

    pub(super) fn check_selector(field: &'static str, selector: &Selector) -> Result<(), Self> {
        let blame = |part| Self { field, problem: format!("{part:?} cannot be part of a label") };
        selector.malformed_part().map(blame).map_or(Ok(()), Err)
    }

    pub(super) fn at(field: &'static str) -> impl Fn(UnitError) -> Self {
        move |problem| Self { field, problem: problem.to_string() }
    }
}

/// A ThorQueue's size, price and walltimes, read and with their defaults filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct QueueTerms {
    pub queue: Queue,
    pub default_walltime: Seconds,
    pub enforce: Enforce,
    pub extendable: bool,
    pub wait_as: WaitAs,
    pub start_timeout: Option<Seconds>,
}

impl ThorQueue {
    /// Reads the spec. It repeats the schema's checks, which a queue read from a file has not met.
    pub fn terms(&self) -> Result<QueueTerms, InvalidField> {
        let (spec, worker, cost) = (&self.spec, &self.spec.worker, self.spec.cost.unwrap_or_default());
        let check = InvalidField::check;
        check("workers", spec.workers >= 1, "must be 1 or more")?;
        check(
            "workersPerPod",
            spec.workers_per_pod >= 1 && spec.workers % spec.workers_per_pod == 0,
            "must divide workers",
        )?;
        let milli_cpus = parse_millis(&worker.cpus.0).map_err(InvalidField::at("worker.cpus"))?;
        check("worker.cpus", milli_cpus > 0, "must be more than 0")?;
        let (memory, row_memory) = worker.memories()?;
        let (worker_hour, job_hour) =
            (cost.worker_hour.unwrap_or(milli_cpus as f64 / 1000.0), cost.job_hour.unwrap_or(0.0));
        check("cost", worker_hour >= 0.0 && job_hour >= 0.0, "must not be negative")?;
        let spill_penalty = spec.spill_penalty.unwrap_or(10.0);
        check("spillPenalty", spill_penalty >= 1.0, "must be 1 or more")?;
        spec.pod_selector
            .iter()
            .try_for_each(|selector| InvalidField::check_selector("podSelector", selector))?;

        let rules = spec.walltime.clone().unwrap_or_default();
        let time = |field, text: Option<String>| {
            text.as_deref().map(walltime::parse).transpose().map_err(InvalidField::at(field))
        };
        let (default, max) = (time("walltime.default", rules.default)?, time("walltime.max", rules.max)?);
        let default_walltime = default.unwrap_or(walltime::DEFAULT.min(max.unwrap_or(walltime::DEFAULT)));
        check(
            "walltime.default",
            max.is_none_or(|max| default_walltime <= max),
            "must not be longer than max",
        )?;

        let counts = worker.resources.iter().map(|(name, count)| Ok((name.clone(), parse_whole(&count.0)?)));
        let queue = Queue {
            name: self.name_any(),
            workers: spec.workers as u32,
            workers_per_pod: spec.workers_per_pod as u32,
            milli_cpus,
            memory,
            memory_is_unlimited: worker.limit_memory == Some(false),
            row_memory,
            temp_disk: size("worker.tempDisk", &worker.temp_disk)?,
            resources: counts.collect::<Result<_, _>>().map_err(InvalidField::at("worker.resources"))?,
            worker_hour,
            job_hour,
            spill_penalty,
            max_walltime_sec: max.map(|max| max.0),
            preemptible: spec.preemptible,
        };
        let start_timeout = time("startTimeout", spec.start_timeout.clone())?;
        let wait_as = spec.wait_as.unwrap_or_default();
        Ok(QueueTerms {
            queue,
            default_walltime,
            enforce: rules.enforce,
            extendable: rules.extendable,
            wait_as,
            start_timeout,
        })
    }
}

impl Worker {
    /// (memory, row memory)
    fn memories(&self) -> Result<(Bytes, Bytes), InvalidField> {
        let (memory, rows) =
            (size("worker.memory", &self.memory)?, size("worker.rowMemory", &self.row_memory)?);
        let holding = |rows: Bytes| Bytes((rows.0 + rows.0.div_ceil(9)).next_multiple_of(Bytes::MI));
        let memory = memory.or(rows.map(holding)).unwrap_or_default();
        InvalidField::check("worker", memory.0 > 0, "one of memory and rowMemory is required")?;
        let rows = rows.unwrap_or(Bytes(memory.0 - memory.0.div_ceil(10)));
        InvalidField::check("worker.rowMemory", rows <= memory, "must not be more than memory")?;
        Ok((memory, rows))
    }
}

fn size(field: &'static str, quantity: &Option<Quantity>) -> Result<Option<Bytes>, InvalidField> {
    let Some(quantity) = quantity else { return Ok(None) };
    let bytes = parse_whole(&quantity.0).map_err(InvalidField::at(field))?;
    InvalidField::check(
        field,
        bytes > 1,
        "must be more than one byte; mind that m means thousandths, and M millions",
    )?;
    Ok(Some(Bytes(bytes as u64)))
}
