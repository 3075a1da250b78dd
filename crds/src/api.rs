//! What the extender's read-only API answers.
//!
//! The API server's proxy does not say who is calling, so an answer holds nothing that a job's user
//! wrote, and names tasks by their [`alias`]. A caller who may list a task knows its UID: that lets
//! it recognise the alias, and ask about the task.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use thorq_policy::Priority;

use crate::PreemptionReason;
use crate::admission::Admission;
use crate::pod_sets::PodSet;
use crate::preemption::PreemptedStamp;

/// The Service, and the ClusterRole whose annotation [`NAMESPACE`] says where that is.
pub const NAME: &str = "thorq-api";
/// The annotation with thorq's namespace.
pub const NAMESPACE: &str = "thorq.dev/namespace";
/// The annotation beside it with the kinds of workload that thorq knows, as JSON.
pub const KINDS: &str = "thorq.dev/kinds";
/// An annotation beside it that is there if accounting is on.
pub const ACCOUNTING: &str = "thorq.dev/accounting";
/// The status of the answer of a replica that does not plan: Misdirected Request.
pub const STANDING_BY: u16 = 421;
/// That of a leader that cannot plan, because a watch that it needs has never synced: Failed Dependency.
pub const WATCH_DOWN: u16 = 424;

/// The path on the API server that passes `question` on to thorq in `namespace`.
pub fn path(namespace: &str, question: &str) -> String {
    format!("/api/v1/namespaces/{namespace}/services/{NAME}:api/proxy/v1/{question}")
}

/// The name by which the API knows the task with this UID.
pub fn alias(uid: &str) -> String {
    Sha256::digest(uid)[..12].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// `GET /v1/plan`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Plan {
    /// The instant that it shows.
    pub now: Timestamp,
    /// Where the simulation stopped, if its time ran out.
    pub known_until: Option<Timestamp>,
    /// From when on the jobs' [`Span`]s are left out, if there were too many. Their starts are still given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spans_until: Option<Timestamp>,
    /// Why nothing starts, if a watch that the planner needs is down. The plan may then be out of date.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outage: Option<String>,
    /// By name.
    pub pools: Vec<Pool>,
    /// By pool; the running ones first, then the waiting ones in rank order, and last the held ones.
    pub jobs: Vec<Job>,
}

/// A pool.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Pool {
    /// Its name.
    pub name: String,
    /// The policy that it runs.
    pub policy: String,
    /// Its nodes, by their places in its topology and then by name.
    pub nodes: Vec<Node>,
    /// The resources that its nodes offer, in the order of every list of amounts. CPU is the first, in millicores.
    pub resources: Vec<String>,
    /// The amounts that one pod asks for, for each size of pod that a [`Span`] may name.
    pub shapes: Vec<Vec<i64>>,
    /// The node labels of its topology, from coarse to fine.
    pub topology: Vec<String>,
    /// The NodeWindows that cover any of its nodes, and are not over.
    pub windows: Vec<Window>,
}

/// A NodeWindow's part in one pool.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Window {
    /// Its name.
    pub name: String,
    /// Places in [`Pool::nodes`].
    pub nodes: Vec<u32>,
    /// The start and the end of each of its next openings, the present one included.
    pub openings: Vec<(Timestamp, Timestamp)>,
    /// The projects that may run in it. None may, in a window for maintenance.
    pub projects: Vec<String>,
}

/// A node.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Node {
    /// Its name.
    pub name: String,
    /// What it offers to pods.
    pub milli_cpus: i64,
    /// What the pods that are not thorq's take of that.
    pub other_milli_cpus: i64,
    /// What it offers of each of [`Pool::resources`].
    pub capacity: Vec<i64>,
    /// What the pods that are not thorq's take of each.
    pub others: Vec<i64>,
    /// Its domain at each level of [`Pool::topology`], as a path such as `b1/r2`. It ends at the first label
    /// that the node lacks.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub domains: Vec<String>,
    /// Why it takes no new pod: `cordoned`, `not ready` or `being deleted`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unusable: Option<String>,
}

/// A Job, a workload of another kind, a lone pod, or a gang of any owners.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Job {
    /// The aliases of its Jobs and lone pods, the earliest first.
    pub tasks: Vec<String>,
    /// One of those is a pod.
    pub has_lone_pods: bool,
    /// If it is a workload of another kind than Job: that kind's resource and group, as in `rayjobs.ray.io`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource: Option<String>,
    /// Its queue.
    pub queue: String,
    /// Its pool; or, while it runs, the one that its nodes are in now.
    pub pool: String,
    /// Its project.
    pub project: String,
    /// Its level.
    pub priority: String,
    /// When it was submitted.
    pub submitted: Timestamp,
    /// How many pods it has.
    pub pods: u32,
    /// Where it is in its life: `Held`, `Waiting`, `Starting`, `Running` or `Stopping`.
    pub phase: String,
    /// It starts no further pods, since it is suspended or held. It may still be running.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_held: bool,
    /// How many of its runs have begun.
    pub runs: u32,
    /// Its place among its pool's waiting jobs, from 1. None once it runs.
    pub position: Option<u32>,
    /// Why it waits, or why those of its pods do that are not running.
    pub reason: Option<String>,
    /// The same in a few words.
    pub summary: Option<String>,
    /// When it started, if it has.
    pub started: Option<Timestamp>,
    /// When it will start, if it waits and that is known.
    pub expected_start: Option<Timestamp>,
    /// When its last pod will end, if that is known.
    pub expected_end: Option<Timestamp>,
    /// The room that it has, and will have.
    pub spans: Vec<Span>,
}

/// Some pods' time on nodes.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Span {
    /// What kind.
    pub kind: SpanKind,
    /// When it begins.
    pub start: Timestamp,
    /// When it is expected to end, if that is known.
    pub end: Option<Timestamp>,
    /// The pool whose nodes they are on, if that is not the job's, as when another has taken one of its nodes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pool: Option<String>,
    /// Places in [`Pool::nodes`], each with the millicores that it takes there.
    pub nodes: Vec<(u32, i64)>,
    /// The same in full: a place in [`Pool::nodes`], a place in [`Pool::shapes`], and a number of such pods.
    #[serde(default)]
    pub pods: Vec<(u32, u32, u32)>,
}

impl Plan {
    /// The spans on the nodes of the pool with this name, each with its job.
    pub fn spans_in<'a>(&'a self, pool: &'a str) -> impl Iterator<Item = (&'a Job, &'a Span)> {
        self.jobs.iter().flat_map(move |job| job.spans_in(pool).map(move |span| (job, span)))
    }
}

impl Job {
    /// Its spans on the nodes of the pool with this name.
    pub fn spans_in<'a>(&'a self, pool: &'a str) -> impl Iterator<Item = &'a Span> {
        self.spans.iter().filter(move |span| span.pool.as_ref().unwrap_or(&self.pool) == pool)
    }
}

/// How pods have their room.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SpanKind {
    /// They run, and started in order.
    Running,
    /// They run, and went around a job that had to wait.
    Backfilled,
    /// The policy keeps room for them.
    Reserved,
    /// The simulation starts them there.
    #[serde(other)]
    Expected,
}

/// `GET /v1/why/UID`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Why {
    /// The instant that it shows.
    pub now: Timestamp,
    /// As [`Plan::outage`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outage: Option<String>,
    /// The job, with its whole reason. None if the task neither waits nor runs.
    pub job: Option<Job>,
    /// The job whose reservation it would delay.
    pub delays: Option<Job>,
    /// The jobs that are ahead of it, in groups.
    pub ahead: Vec<Ahead>,
    /// What would start it sooner.
    pub hints: Vec<Hint>,
    /// The jobs that are being stopped for it, or are expected to be.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub victims: Vec<Victim>,
    /// Its own last preemption.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preempted: Option<PreemptedStamp>,
    /// The job that it was stopped for, if that still waits or runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preempted_by: Option<Job>,
}

/// A job that is stopped for another.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Victim {
    /// The job.
    pub job: Job,
    /// When it was stopped, or is expected to be.
    pub at: Timestamp,
    /// Why.
    pub reason: Option<PreemptionReason>,
    /// The longest that one of its pods has by then worked since it last saved.
    pub lost_seconds: i64,
}

/// Waiting jobs of one project and level.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Ahead {
    /// Their project.
    pub project: String,
    /// Their level.
    pub priority: String,
    /// How many there are.
    pub jobs: u32,
    /// Why they go first.
    pub because: String,
    /// The first few.
    pub first: Vec<Job>,
}

/// A job that does not exist. `GET /v1/estimate?job=JSON` answers with its [`Estimate`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Proposal {
    /// Where it would be.
    pub namespace: String,
    /// Its terms, as a dry run of its creation has stamped them.
    pub admission: Admission,
    /// Likewise.
    pub pod_sets: Vec<PodSet>,
    /// Its level.
    pub priority: Priority,
    /// If it is a Job: its `parallelism` and its `completions`.
    pub counts: Option<(u32, Option<u32>)>,
    /// It would be held until then.
    pub not_before: Option<Timestamp>,
}

/// What would become of a [`Proposal`] that was submitted now.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Estimate {
    /// When it would start, if that is known.
    pub expected_start: Option<Timestamp>,
    /// When its last pod would end, if that is known.
    pub expected_end: Option<Timestamp>,
}

/// One change that has been tried on the pool's policy.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Hint {
    /// `walltime`, `pods`, `priority`, `preemptible`, or the name of a resource.
    pub change: String,
    /// The value to give that.
    pub to: String,
    /// When the job would then start.
    pub start: Timestamp,
    /// The hint as a sentence.
    pub text: String,
}
