//! One pool's snapshot, kept current as jobs change, which is far cheaper than making it anew.

use std::collections::BTreeMap;

use thorq_policy::{
    self as policy, Closure, MilliCpus, NodeId, Placement, Priority, QueuedJob, RunningJob, Shape, ShapeId,
    Snapshot, Timestamp,
};

use super::event::ForeignPods;
use super::layout::{PoolLayout, ShapeLayout};
use crate::check::Plan;
use crate::job::NodeKey;
use crate::plugin::PluginError;
use crate::policies::Inputs;
use crate::preemption::{Rules, WasteAllowance};
use crate::rank::{rank, rank_key};
use crate::registry::Scheduler;
use crate::shares::PoolTerms;

/// With no more edits than this, each is looked up by itself. More are made in one sweep of the list.
const FEW_EDITS: usize = 4;
/// A pod that somebody else binds can ask for any amount. This is more than any node has.
const MOST_REQUESTED: i64 = 1 << 53;

/// A pool as it is now.
#[derive(Clone)]
pub struct Pool {
    /// Its name.
    pub name: String,
    /// Its own policy.
    pub policy: Scheduler,
    /// What its policy is shown.
    pub snapshot: Snapshot,
    /// How its plugin last failed, and when that will be tried again.
    pub failure: Option<(PluginError, Timestamp)>,
    /// When it stops one job for another.
    pub preemption: Rules,
    pub(crate) waste_allowance: WasteAllowance,
    /// How many of its running jobs of each level are preemptible.
    preemptible: BTreeMap<Priority, u32>,
    /// Beside each window, what it is in this pool, with no times.
    pub(super) closures: Vec<Closure>,
    pub(crate) node_keys: Vec<NodeKey>,
    pub(crate) terms: PoolTerms,
    pub(crate) inputs: Inputs,
    /// What the policy made of the snapshot, unless that has changed since.
    pub(crate) plan: Option<Plan>,
    /// When that was, if none of it has been booked.
    pub(crate) unbooked_plan_at: Option<Timestamp>,
    /// How many candidates there are of each size.
    sizes: BTreeMap<MilliCpus, u32>,
    /// What the pods that are not thorq's ask of each node.
    foreign: Vec<Vec<i64>>,
    leaving_queue: Vec<policy::JobId>,
    joining_queue: Vec<QueuedJob>,
    leaving_nodes: Vec<(Timestamp, policy::JobId)>,
    joining_nodes: Vec<RunningJob>,
}

impl Pool {
    /// `place` is its place among the pools.
    pub(super) fn new(layout: PoolLayout, place: usize, shapes: &[ShapeLayout], inputs: Inputs) -> Self {
        let mut snapshot = layout.empty;
        snapshot.shapes = shapes.iter().map(|shape| shape.in_pools[place].clone()).collect();
        Self {
            name: layout.name,
            policy: layout.policy,
            failure: None,
            preemption: layout.preemption,
            waste_allowance: WasteAllowance::default(),
            preemptible: BTreeMap::new(),
            closures: Vec::new(),
            node_keys: layout.node_keys,
            terms: layout.terms,
            inputs,
            plan: None,
            unbooked_plan_at: None,
            sizes: BTreeMap::new(),
            foreign: vec![Vec::new(); snapshot.nodes.len()],
            leaving_queue: Vec::new(),
            joining_queue: Vec::new(),
            leaving_nodes: Vec::new(),
            joining_nodes: Vec::new(),
            snapshot,
        }
    }

    pub(crate) fn keep_unbooked(&mut self, plan: Plan, now: Timestamp) {
        (self.plan, self.unbooked_plan_at) = (Some(plan), Some(now));
    }

    /// The job that the current plan reserves for before any other.
    pub fn first_reserved(&self) -> Option<policy::JobId> {
        Some(self.plan.as_ref()?.reservations.first()?.job_id)
    }

    /// Whether the free CPUs would hold the smallest candidate.
    pub(crate) fn may_start_any(&self) -> bool {
        self.sizes.first_key_value().is_some_and(|(&smallest, _)| smallest <= self.snapshot.free_cpus)
    }

    /// Lets its allowance for short jobs grow with the work that it has done until `now`.
    pub(crate) fn earn_allowance(&mut self, now: Timestamp) {
        let idle = self.snapshot.free_cpus.0 as f64 / self.snapshot.capacity_cpus.0.max(1) as f64;
        self.waste_allowance.advance(now, 1.0 - idle);
    }

    /// `loss` is in compute units times seconds.
    pub(crate) fn spend_allowance(&mut self, loss: f64) {
        if self.terms.capacity > 0.0 {
            self.waste_allowance.spend(loss / self.terms.capacity);
        }
    }

    /// Whether `node` can take one more pod of `shape` now.
    pub(crate) fn has_room(&self, node: NodeId, shape: ShapeId) -> bool {
        let snapshot = &self.snapshot;
        let shape = snapshot.shape(shape);
        if shape.pods_in(&snapshot.node(node).free, 1) == 0 {
            return false;
        }
        shape.exclusions.iter().all(|own| {
            let placements = snapshot.running_jobs.iter().flat_map(|job| &job.placements);
            let beside = placements.filter(|placement| placement.node == node);
            let ours = beside.flat_map(|placement| &snapshot.shape(placement.shape).exclusions);
            !ours.chain(&snapshot.node(node).exclusions).any(|other| own.conflicts_with(*other))
        })
    }

    /// Says whether that is news.
    pub(super) fn set_foreign_pods(&mut self, node: NodeId, pods: ForeignPods) -> bool {
        let place = node.0 as usize;
        if self.foreign[place] == pods.requests && self.snapshot.nodes[place].exclusions == pods.exclusions {
            return false;
        }
        let Snapshot { nodes, free_cpus, .. } = &mut self.snapshot;
        add_room(&mut nodes[place].free, free_cpus, &self.foreign[place], 1);
        add_room(&mut nodes[place].free, free_cpus, &pods.requests, -1);
        nodes[place].exclusions = pods.exclusions;
        self.foreign[place] = pods.requests;
        true
    }

    /// It is in the snapshot after [`Pool::update_queue`].
    pub(crate) fn enqueue(&mut self, job: QueuedJob) {
        *self.sizes.entry(job.requested_cpus).or_default() += 1;
        self.joining_queue.push(job);
    }

    /// It is gone after [`Pool::update_queue`].
    pub(crate) fn dequeue(&mut self, id: policy::JobId, cpus: MilliCpus) {
        count_one_less(&mut self.sizes, cpus);
        self.leaving_queue.push(id);
    }

    /// Carries out the edits to the queue. It stays by falling tier, and by submission within a tier
    /// unless the projects' turns have reordered that.
    pub(crate) fn update_queue(&mut self) {
        let queue = &mut self.snapshot.queued_jobs;
        if self.leaving_queue.len() <= FEW_EDITS {
            for id in &self.leaving_queue {
                queue.remove(queue.iter().position(|job| job.job_id == *id).expect("it was queued"));
            }
        } else {
            self.leaving_queue.sort_unstable();
            queue.retain(|job| self.leaving_queue.binary_search(&job.job_id).is_err());
        }
        self.leaving_queue.clear();

        if self.joining_queue.is_empty() {
            return;
        }
        rank(&mut self.joining_queue);
        let first_key = self.joining_queue.first().map(rank_key);
        if queue.last().map(rank_key) < first_key {
            queue.append(&mut self.joining_queue);
        } else if self.joining_queue.len() <= FEW_EDITS {
            for job in self.joining_queue.drain(..) {
                queue.insert(queue.partition_point(|ahead| rank_key(ahead) < rank_key(&job)), job);
            }
        } else {
            queue.append(&mut self.joining_queue);
            rank(queue);
        }
    }

    /// None if none of its running jobs is preemptible.
    pub(crate) fn lowest_preemptible_level(&self) -> Option<Priority> {
        self.preemptible.first_key_value().map(|(&level, _)| level)
    }

    /// It has its room after [`Pool::update_running`]. `preemptible_at` is its level, if it is preemptible.
    pub(crate) fn hold(&mut self, job: RunningJob, preemptible_at: Option<Priority>) {
        if let Some(level) = preemptible_at {
            *self.preemptible.entry(level).or_default() += 1;
        }
        self.joining_nodes.push(job);
    }

    /// It has given its room back after [`Pool::update_running`].
    pub(crate) fn release(&mut self, id: policy::JobId, end: Timestamp, preemptible_at: Option<Priority>) {
        preemptible_at.into_iter().for_each(|level| count_one_less(&mut self.preemptible, level));
        self.leaving_nodes.push((end, id));
    }

    /// Carries out the edits to the running jobs, and to the room that they leave on the nodes.
    pub(crate) fn update_running(&mut self) {
        let key = |job: &RunningJob| (job.end_ts, job.job_id);
        let Snapshot { running_jobs: running, nodes, shapes, free_cpus, .. } = &mut self.snapshot;
        let mut change_room = |placements: &[Placement], sign: i64| {
            for placement in placements {
                let Shape { requests, .. } = &shapes[placement.shape.0 as usize];
                let free = &mut nodes[placement.node.0 as usize].free;
                add_room(free, free_cpus, requests, sign * i64::from(placement.count));
            }
        };
        if self.leaving_nodes.len() <= FEW_EDITS {
            for leaving in &self.leaving_nodes {
                let place = running.binary_search_by_key(leaving, key).expect("it was running");
                change_room(&running.remove(place).placements, 1);
            }
        } else {
            self.leaving_nodes.sort_unstable();
            let [first, last] = [0, self.leaving_nodes.len() - 1].map(|nth| {
                running.binary_search_by_key(&self.leaving_nodes[nth], key).expect("it was running")
            });
            let mut leaving = self.leaving_nodes.iter().peekable();
            for job in running.extract_if(first..=last, |job| leaving.next_if_eq(&&key(job)).is_some()) {
                change_room(&job.placements, 1);
            }
        }
        self.leaving_nodes.clear();

        self.joining_nodes.iter().for_each(|job| change_room(&job.placements, -1));
        if self.joining_nodes.len() <= FEW_EDITS {
            for job in self.joining_nodes.drain(..) {
                running.insert(running.partition_point(|other| key(other) < key(&job)), job);
            }
        } else {
            // Those that end before every new one stay where they are.
            self.joining_nodes.sort_unstable_by_key(key);
            let unmoved = running.partition_point(|job| key(job) < key(&self.joining_nodes[0]));
            running.append(&mut self.joining_nodes);
            running[unmoved..].sort_by_key(key);
        }
    }
}

fn count_one_less<K: Ord>(counts: &mut BTreeMap<K, u32>, key: K) {
    match counts.get_mut(&key) {
        Some(count @ 2..) => *count -= 1,
        _ => drop(counts.remove(&key)),
    }
}

/// Adds the room of so many `pods` to one node, and to the pool's free CPUs. Adding the negative
/// number undoes it exactly, whatever the amounts.
fn add_room(free: &mut [i64], free_cpus: &mut MilliCpus, requests: &[i64], pods: i64) {
    *free_cpus -= MilliCpus(free[0].max(0));
    for (free, request) in free.iter_mut().zip(requests) {
        *free = free.wrapping_add(pods.wrapping_mul(MOST_REQUESTED.min(*request)));
    }
    *free_cpus += MilliCpus(free[0].max(0));
}
