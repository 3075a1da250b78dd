//! What a policy is shown.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{
    Closure, Level, LevelId, MilliCpus, Node, NodeId, Placement, PodSet, QueuedJob, ResourceKind, RunningJob,
    Shape, ShapeId, Timestamp,
};

/// One pool at one instant.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Snapshot {
    /// Now.
    pub clock_ts: Timestamp,
    /// The CPUs of all nodes.
    pub capacity_cpus: MilliCpus,
    /// The CPUs that no pod has.
    pub free_cpus: MilliCpus,
    /// The columns of every list of amounts. CPU is the first.
    pub resources: Vec<ResourceKind>,
    /// The pool's nodes.
    pub nodes: Vec<Node>,
    /// The shapes that the jobs' pods refer to.
    pub shapes: Vec<Shape>,
    /// The waiting jobs, in rank order.
    pub queued_jobs: Vec<QueuedJob>,
    /// The running jobs, by (end, id).
    pub running_jobs: Vec<RunningJob>,
    /// What is left of the queues' and projects' limits.
    pub limits: Vec<Limit>,
    /// The nodes that are set aside. A plugin that speaks version 1 of the wire format is not told. For it,
    /// each job's shapes leave out the nodes that the job may not start on now.
    #[serde(default)]
    pub closures: Vec<Closure>,
    /// The levels of the pool's network, from coarse to fine. Each domain lies in one domain of the level before.
    /// Version 1 of the wire format lacks this too, and the gang rules. For it, the shapes of a job that has such
    /// rules leave out all but the domains that thorq has chosen.
    #[serde(default)]
    pub topology: Vec<Arc<Level>>,
}

impl Snapshot {
    /// The node with this id.
    #[inline]
    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.0 as usize]
    }

    /// The shape with this id.
    #[inline]
    pub fn shape(&self, id: ShapeId) -> &Shape {
        &self.shapes[id.0 as usize]
    }

    /// The level with this id.
    #[inline]
    pub fn level(&self, id: LevelId) -> &Level {
        &self.topology[id.0 as usize]
    }

    /// Puts the placements in one domain next to each other, so that pods of consecutive ranks are close.
    pub fn sort_by_domain(&self, placements: &mut [Placement]) {
        let path = |pods: &Placement| {
            let node = pods.node;
            self.topology.iter().map(move |level| level.domain_of(node))
        };
        placements.sort_by(|one, other| path(one).cmp(path(other)));
    }

    /// The CPUs that these pods ask for together.
    pub fn cpus_of(&self, pods: impl IntoIterator<Item = PodSet>) -> MilliCpus {
        let cpus = |set: PodSet| self.shape(set.shape).requests[0].saturating_mul(set.count.into());
        pods.into_iter().map(cpus).map(MilliCpus).sum()
    }

    /// Whether a closure keeps `job` off `node`, if it starts at `start` and keeps to its walltime.
    #[inline]
    pub fn is_closed_to(&self, job: &QueuedJob, node: NodeId, start: Timestamp) -> bool {
        self.closures.iter().any(|closure| closure.bars(node, job.pass, start, start + job.longest_runtime()))
    }

    /// Sets `capacity_cpus` and `free_cpus` from the nodes.
    pub fn total_cpus(&mut self) {
        self.capacity_cpus = self.nodes.iter().map(|node| MilliCpus(node.capacity[0])).sum();
        self.free_cpus = self.nodes.iter().map(|node| MilliCpus(node.free[0].max(0))).sum();
    }
}

/// A place in [`Snapshot::limits`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct LimitId(pub u32);

/// A cap on what may run at once, such as a queue's `maxRunningJobs`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Limit {
    /// What it is, in words for a user.
    pub name: String,
    /// What the running jobs leave of it.
    pub left: u64,
    /// What will be left once the jobs with a known end have ended.
    pub left_eventually: u64,
}

impl Limit {
    /// A limit of which `left` is unused.
    pub fn new(name: impl Into<String>, left: u64) -> Self {
        Self { name: name.into(), left, left_eventually: left }
    }
}
