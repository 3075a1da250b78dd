//! What jobs are scheduled on: pools, nodes, shapes, limits and projects.

use thorq_policy::{Limit, Seconds, Shape, Snapshot};

use crate::job::NodeKey;
use crate::preemption::Rules;
use crate::registry::Scheduler;
use crate::shares::{Load, PoolTerms, ProjectLayout};
use crate::window::Window;

/// All that an administrator declares, and the nodes. It is given anew when any of that changes.
#[derive(Clone, Default)]
pub struct Layout {
    /// In the order in which they are decided.
    pub pools: Vec<PoolLayout>,
    /// By their ids.
    pub shapes: Vec<ShapeLayout>,
    /// The limits of queues and projects, with nothing running. They hold across pools.
    pub limits: Vec<Limit>,
    /// By their ids. The limits of their budgets rise in the same order.
    pub projects: Vec<ProjectLayout>,
    /// The names of the resources that their quotas count.
    pub quota_resources: Vec<String>,
    /// The nodes that are set aside.
    pub windows: Vec<Window>,
    /// What usage is averaged over.
    pub window: Seconds,
    /// The walltimes of running pods are their true runtimes, as under `--oracle`. Policies are then
    /// shown only the predictions that HPCOpt shows them.
    pub knows_true_ends: bool,
}

/// One pool.
#[derive(Clone)]
pub struct PoolLayout {
    /// Its name.
    pub name: String,
    /// Its resources, and its nodes with no pod on them.
    pub empty: Snapshot,
    /// Beside each of those nodes.
    pub node_keys: Vec<NodeKey>,
    /// Its policy.
    pub policy: Scheduler,
    /// What ranking needs to know of it.
    pub terms: PoolTerms,
    /// When it stops one job for another.
    pub preemption: Rules,
}

/// What identical pods ask for. A shape has the same id in every pool.
#[derive(Clone, Debug)]
pub struct ShapeLayout {
    /// Of one pod.
    pub load: Load,
    /// Beside each of [`Layout::pools`].
    pub in_pools: Vec<Shape>,
}
