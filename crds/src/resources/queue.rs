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

/// The size and price of the queue's jobs.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "thorq.dev",
    version = "v1alpha1",
    kind = "ThorQueue",
    doc = "A size of job, and its price.",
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
    /// The WorkerPool whose nodes run its jobs.
    #[serde(default = "default_pool")]
    #[schemars(length(min = 1, max = 253))]
    pub pool: String,
    /// The most workers that one job may have.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub workers: i32,
    /// How many workers one pod counts as.
    #[serde(default = "one")]
    #[schemars(range(min = 1))]
    pub workers_per_pod: i32,
    /// The size of one worker.
    pub worker: Worker,
    /// Prices, in any one currency.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<Cost>,
    /// How many times as long a subgraph takes when it spills to disk. Default: 10.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub spill_penalty: Option<f64>,
    /// How long its jobs may run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub walltime: Option<WalltimeRules>,
    /// How a Job waits: as Pods behind a gate, or Suspended with no pods. A suspended Job uses no
    /// ResourceQuota, and starts only if the quota has room for all its pods. Default: Pods.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::wait_as")]
    pub wait_as: Option<WaitAs>,
    /// A run whose pods are not all running after this long is stopped, and queued again. Default: no limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::time")]
    pub start_timeout: Option<String>,
    /// The most jobs that run at once. Default: no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub max_running_jobs: Option<i32>,
    /// Its jobs may be stopped for Priority and Ownership, where their pool preempts. They then start over.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub preemptible: bool,
    /// Accept jobs, but start none.
    #[serde(default)]
    pub paused: bool,
    /// Take the jobs that name no queue. Of several, the first by name does.
    #[serde(default)]
    pub default: bool,
    /// Take the jobs that name no queue and whose pods have these labels. Of several that match,
    /// the first by name does. An empty selector takes none.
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
    /// CPUs, as a quantity: 4, 0.5 or 500m.
    #[schemars(schema_with = "schema::cpus")]
    pub cpus: Quantity,
    /// The container's memory. Default: rowMemory / 0.9, rounded up to a whole Mi.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::bytes")]
    pub memory: Option<Quantity>,
    /// Whether a container that thorq gives this size gets the memory as its limit too. Default: true.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit_memory: Option<bool>,
    /// Memory for data, beyond which Thor spills to disk. Default: 0.9 × memory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::bytes")]
    pub row_memory: Option<Quantity>,
    /// Disk for spills and scratch files, requested as ephemeral-storage. Default: no limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::bytes")]
    pub temp_disk: Option<Quantity>,
    /// Extended resources, such as nvidia.com/gpu.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "schema::counts")]
    pub resources: BTreeMap<String, Quantity>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cost {
    /// The price of one worker for an hour. Default: 1 for each of its CPUs.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub worker_hour: Option<f64>,
    /// The price of a job for an hour besides its workers, such as Thor's manager. Default: 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub job_hour: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": schema::default_within_max(), "message": "default must not be longer than max"},
]))]
pub struct WalltimeRules {
    /// The walltime of a job that states none. Default: 1h, or max if that is less.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::walltime")]
    pub default: Option<String>,
    /// A job that states a longer walltime is refused. Default: no limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::walltime")]
    pub max: Option<String>,
    /// Which jobs are ended at their walltime: Never, Backfilled or Always.
    #[serde(default)]
    pub enforce: Enforce,
    /// A running job that is to be ended so can be given more time. It is then ended only while the operator is up.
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

/// What the queue holds now.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ThorQueueStatus {
    /// Jobs that have not started.
    pub waiting_jobs: i32,
    /// Jobs with pods on nodes.
    pub running_jobs: i32,
    /// Ready is False if the queue is malformed, its pool is missing, or it loses to another queue.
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
