//! Waiting and running jobs.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{LevelId, LimitId, MilliCpus, NodeId, Priority, Seconds, ShapeId, Timestamp};

/// Names a job within one snapshot. Among jobs submitted in the same second, the earlier has the
/// lower id.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct JobId(pub u64);

/// Tells the projects of one snapshot apart. Where a project's users take turns, each has an id of their own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ProjectId(pub u32);

/// Tells the users of one snapshot apart. On a cluster a job's user is its workload, else whoever
/// submitted it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct UserId(pub u32);

/// So many pods of one shape.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PodSet {
    /// What each asks for.
    pub shape: ShapeId,
    /// How many there are.
    pub count: u32,
}

impl PodSet {
    /// `count` pods of `shape`.
    pub const fn new(shape: ShapeId, count: u32) -> Self {
        Self { shape, count }
    }
}

/// So many pods of one shape, on one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Placement {
    /// Where they go.
    pub node: NodeId,
    /// What each asks for.
    pub shape: ShapeId,
    /// How many there are.
    pub count: u32,
}

impl Placement {
    /// `count` pods of `shape` on `node`.
    pub const fn new(node: NodeId, shape: ShapeId, count: u32) -> Self {
        Self { node, shape, count }
    }
}

/// What starting a job takes from a [`Limit`](crate::Limit).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Charge {
    /// Which limit.
    pub limit: LimitId,
    /// How much, in that limit's unit.
    pub amount: u64,
}

impl Charge {
    /// `amount` of `limit`.
    pub const fn new(limit: LimitId, amount: u64) -> Self {
        Self { limit, amount }
    }
}

/// Where [`QueuedJob::runtime_estimate_sec`] came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum EstimateSource {
    /// The job stated it.
    #[default]
    Stated,
    /// It was predicted from earlier runs.
    Predicted,
    /// The queue's default, or thorq's.
    Default,
    /// A trace had no estimate, so the true runtime stands in.
    Runtime,
}

/// What earlier runs say about a job's runtime.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Prediction {
    /// One run in ten should end by then.
    pub runtime_p10_sec: Seconds,
    /// The likeliest runtime.
    pub runtime_median_sec: Seconds,
    /// Nine runs in ten should end by then.
    pub runtime_p90_sec: Seconds,
    /// A runtime to test a backfill with: between the median and the p90.
    pub runtime_guard_sec: Seconds,
}

impl Prediction {
    /// A prediction from its figures, which rise in this order.
    pub const fn new(p10: Seconds, median: Seconds, guard: Seconds, p90: Seconds) -> Self {
        Self {
            runtime_p10_sec: p10,
            runtime_median_sec: median,
            runtime_p90_sec: p90,
            runtime_guard_sec: guard,
        }
    }

    /// A prediction with no spread.
    pub const fn exactly(runtime: Seconds) -> Self {
        Self::new(runtime, runtime, runtime, runtime)
    }
}

/// A job that waits. All of its pods start together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct QueuedJob {
    /// Its id.
    pub job_id: JobId,
    /// When it was submitted. A change of priority keeps this.
    pub submit_ts: Timestamp,
    /// The CPUs of all its pods.
    pub requested_cpus: MilliCpus,
    /// Its pods, one set per shape.
    pub pods: Vec<PodSet>,
    /// Its level.
    pub priority: Priority,
    /// It makes a running gang whole again, and so goes before every level.
    pub completes_gang: bool,
    /// Its project.
    pub project: ProjectId,
    /// Its user.
    pub user: UserId,
    /// Its walltime.
    pub runtime_estimate_sec: Seconds,
    /// Where the walltime came from.
    pub estimate_source: EstimateSource,
    /// What earlier runs say, if there were any.
    pub prediction: Option<Prediction>,
    /// A score for the policy to order by, where the engine has one. Greater goes first.
    pub priority_score: Option<f64>,
    /// What it takes from limits, at most one charge for each.
    pub charges: Vec<Charge>,
    /// The walltime that it has stated, or 0. Its `runtime_estimate_sec` may have been corrected from history.
    #[serde(default)]
    pub stated_walltime_sec: Seconds,
    /// Its pass for [`Snapshot::closures`](crate::Snapshot::closures), if any of those is open to it.
    #[serde(default)]
    pub pass: Option<crate::Pass>,
    /// All its pods must go in one domain of this level.
    #[serde(default)]
    pub within: Option<LevelId>,
    /// Where its job has pods already, if that bears on where these go: they are a repair, or a sweep's next.
    #[serde(default)]
    pub beside: Option<Arc<[Placement]>>,
}

impl QueuedJob {
    /// [`QueuedJob::beside`], or nothing.
    #[inline]
    pub fn pods_on_nodes(&self) -> &[Placement] {
        self.beside.as_deref().unwrap_or_default()
    }

    /// Its prediction, or else its walltime as one.
    #[inline]
    pub fn predicted(&self) -> Prediction {
        self.prediction.unwrap_or(Prediction::exactly(self.runtime_estimate_sec))
    }

    /// The longest that it runs if it keeps to its walltime. It must have so long before its nodes close,
    /// whatever is predicted of it.
    #[inline]
    pub fn longest_runtime(&self) -> Seconds {
        crate::calendar::Window::length_of(self.runtime_estimate_sec.max(self.stated_walltime_sec))
    }

    /// Orders jobs by level: the greater goes first. A policy may reorder jobs of one tier, and may
    /// start a job only where that delays no reservation of a greater tier.
    #[inline]
    pub fn tier(&self) -> impl Ord + Copy + use<> {
        (self.completes_gang, self.priority)
    }
}

/// A job that holds room on nodes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RunningJob {
    /// Its id.
    pub job_id: JobId,
    /// When it is expected to end; [`NEVER_TS`](crate::NEVER_TS) if that is not known.
    pub end_ts: Timestamp,
    /// The CPUs of all its pods.
    pub allocated_cpus: MilliCpus,
    /// Where its pods are.
    pub placements: Vec<Placement>,
    /// When it started.
    pub start_ts: Timestamp,
    /// What earlier runs say, if there were any.
    pub prediction: Option<Prediction>,
}

impl RunningJob {
    /// A running job with no prediction.
    pub fn new(
        job_id: JobId,
        end_ts: Timestamp,
        allocated_cpus: MilliCpus,
        placements: Vec<Placement>,
    ) -> Self {
        Self { job_id, end_ts, allocated_cpus, placements, ..Self::default() }
    }

    /// When it will probably end: at its median; once it has outlasted that, at its guard; then at
    /// its p90; and then at `end_ts`.
    #[inline]
    pub fn predicted_end_ts(&self, now: Timestamp) -> Timestamp {
        let steps = self
            .prediction
            .iter()
            .flat_map(|all| [all.runtime_median_sec, all.runtime_guard_sec, all.runtime_p90_sec]);
        steps.map(|runtime| self.start_ts + runtime).find(|&end| end > now).unwrap_or(self.end_ts)
    }
}
