//! The room that one waiting job would have, as other jobs' pods are taken off the nodes and put back.

use std::cmp::Reverse;

use smallvec::SmallVec;
use thorq_policy::{
    Exclusion, NEVER_TS, NodeId, NodeSet, Placement, PodSet, QueuedJob, Shape, ShapeId, Snapshot, Timestamp,
};

use crate::domains::ConfinedPods;

/// Room that is promised to a job ahead, from a time at which the waiting job would still run.
pub(super) type Promise<'a> = (Timestamp, &'a [Placement]);

pub(super) struct Room<'a> {
    snapshot: &'a Snapshot,
    /// The job's pods, the choosiest first.
    pub sets: SmallVec<[PodSet; 1]>,
    /// By set, the nodes that it may use.
    nodes: SmallVec<[&'a NodeSet; 1]>,
    /// By node and resource.
    free: Vec<i64>,
    /// By node, when its first promise begins. Empty if there is no promise.
    promised_from: Vec<Timestamp>,
    /// By node and resource, what will be free then, beyond the promises.
    free_then: Vec<i64>,
    /// By set and node, how many pods or windows there keep that set away. Empty if none can.
    conflicts: SmallVec<[Vec<i64>; 1]>,
    /// By set, how many of its pods would fit if the job had no others.
    totals: SmallVec<[u64; 1]>,
}

impl<'a> Room<'a> {
    /// For the `pods` of `job`, which would start at either of the times `starts`.
    pub fn of_job(
        snapshot: &'a Snapshot,
        job: &QueuedJob,
        pods: &'a [ConfinedPods],
        promises: &[Promise],
        starts: [Timestamp; 2],
    ) -> Self {
        let mut pods: SmallVec<[_; 1]> = pods.iter().collect();
        pods.sort_by_cached_key(|pods| (pods.nodes.len(), Reverse(&snapshot.shape(pods.set.shape).requests)));
        let sets: SmallVec<[PodSet; 1]> = pods.iter().map(|pods| pods.set).collect();
        let mut room = Self {
            snapshot,
            nodes: pods.iter().map(|pods| &pods.nodes).collect(),
            free: snapshot.nodes.iter().flat_map(|node| node.free.iter().copied()).collect(),
            promised_from: Vec::new(),
            free_then: Vec::new(),
            conflicts: sets
                .iter()
                .map(|set| conflicts_by_node(snapshot, snapshot.shape(set.shape)))
                .collect(),
            totals: SmallVec::new(),
            sets,
        };
        if !promises.is_empty() {
            room.keep(promises);
        }
        room.keep_off_closed_nodes(job, starts);
        room.count_anew();
        room
    }

    /// Leaves no room on the nodes that a window closes to `job`, if that starts at either of these times.
    fn keep_off_closed_nodes(&mut self, job: &QueuedJob, starts: [Timestamp; 2]) {
        let snapshot = self.snapshot;
        if snapshot.closures.is_empty() {
            return;
        }
        for conflicts in &mut self.conflicts {
            conflicts.resize(snapshot.nodes.len(), 0);
            for (count, node) in conflicts.iter_mut().zip(0..) {
                *count +=
                    i64::from(starts.iter().any(|&start| snapshot.is_closed_to(job, NodeId(node), start)));
            }
        }
    }

    fn keep(&mut self, promises: &[Promise]) {
        self.promised_from = vec![NEVER_TS; self.snapshot.nodes.len()];
        self.free_then.clone_from(&self.free);
        for &(from, placements) in promises {
            for &pods in placements {
                let first = &mut self.promised_from[pods.node.0 as usize];
                *first = from.min(*first);
                add(&mut self.free_then, self.snapshot, pods, -1);
            }
        }
        for running in &self.snapshot.running_jobs {
            for &pods in &running.placements {
                if running.end_ts <= self.promised_from[pods.node.0 as usize] {
                    add(&mut self.free_then, self.snapshot, pods, 1);
                }
            }
        }
    }

    pub fn shape(&self, set: usize) -> &'a Shape {
        self.snapshot.shape(self.sets[set].shape)
    }

    /// The nodes that a set may use.
    pub fn nodes(&self, set: usize) -> &'a NodeSet {
        self.nodes[set]
    }

    /// By resource, what a pod may take of `node`.
    fn usable(&self, node: NodeId) -> impl Iterator<Item = i64> {
        let columns = self.snapshot.resources.len();
        let first = node.0 as usize * columns;
        let is_promised = self.promised_from.get(node.0 as usize).is_some_and(|&from| from != NEVER_TS);
        let then = if is_promised { &self.free_then } else { &self.free };
        self.free[first..][..columns].iter().zip(&then[first..]).map(|(&now, &then)| now.min(then))
    }

    fn conflicts(&self, set: usize, node: NodeId) -> i64 {
        self.conflicts[set].get(node.0 as usize).copied().unwrap_or(0)
    }

    /// How many pods of a set fit on a node.
    pub fn fits(&self, set: usize, node: NodeId) -> u32 {
        let shape = self.shape(set);
        if !self.nodes[set].contains(node) || self.conflicts(set, node) > 0 {
            return 0;
        }
        shape.pods_in(&self.usable(node).collect::<SmallVec<[i64; 8]>>(), self.sets[set].count)
    }

    /// How far a node is from holding so many pods of a set. It is 0 if it holds them.
    pub fn shortfall(&self, set: usize, node: NodeId, pods: u32) -> f64 {
        let of_resource = |(&request, usable): (&i64, i64)| {
            let needed = request.saturating_mul(pods.into());
            if request > 0 { needed.saturating_sub(usable).max(0) as f64 / needed as f64 } else { 0.0 }
        };
        let of_resources: f64 = self.shape(set).requests.iter().zip(self.usable(node)).map(of_resource).sum();
        of_resources + self.conflicts(set, node) as f64
    }

    /// How many more pods of a set need room.
    pub fn missing(&self, set: usize) -> u32 {
        u64::from(self.sets[set].count).saturating_sub(self.totals[set]) as u32
    }

    /// Whether each set would fit by itself.
    pub fn holds_each_set(&self) -> bool {
        (0..self.sets.len()).all(|set| self.missing(set) == 0)
    }

    /// Takes pods that would stay until `end` off their node, or with a `sign` of -1 puts them there.
    pub fn change(&mut self, pods: Placement, end: Timestamp, sign: i64) {
        for set in 0..self.sets.len() {
            self.totals[set] -= u64::from(self.fits(set, pods.node));
        }
        self.change_uncounted(pods, end, sign);
        for set in 0..self.sets.len() {
            self.totals[set] += u64::from(self.fits(set, pods.node));
        }
    }

    /// The same, for a change that is undone, or followed by [`Room::count_anew`].
    pub fn change_uncounted(&mut self, pods: Placement, end: Timestamp, sign: i64) {
        let node = pods.node.0 as usize;
        add(&mut self.free, self.snapshot, pods, sign);
        if self.promised_from.get(node).is_some_and(|&from| from < end) {
            add(&mut self.free_then, self.snapshot, pods, sign);
        }
        for (set, conflicts) in self.sets.iter().zip(&mut self.conflicts) {
            if !conflicts.is_empty() && keeps_away(self.snapshot, pods.shape, set.shape) {
                conflicts[node] -= sign * i64::from(pods.count);
            }
        }
    }

    pub fn count_anew(&mut self) {
        let total = |set| self.nodes(set).iter().map(|node| u64::from(self.fits(set, node))).sum();
        self.totals = (0..self.sets.len()).map(total).collect();
    }

    /// Puts the pods of one set on the nodes that they fit most tightly, and keeps them off special
    /// hardware that they do not need. None of them must be missing.
    pub fn place(&mut self, set: usize) -> Vec<Placement> {
        let (shape, snapshot) = (self.shape(set), self.snapshot);
        let unneeded = |node: NodeId| {
            let columns = snapshot.resources.iter().zip(&shape.requests).zip(&snapshot.node(node).capacity);
            columns.filter(|&((kind, &asks), &has)| kind.scarce && asks == 0 && has > 0).count()
        };
        let mut nodes: Vec<_> = self.nodes(set).iter().filter(|&node| self.fits(set, node) > 0).collect();
        nodes.sort_by_cached_key(|&node| (unneeded(node), self.usable(node).next()));
        let (mut placements, mut left) = (Vec::new(), self.sets[set].count);
        for node in nodes {
            let pods = Placement::new(node, self.sets[set].shape, self.fits(set, node).min(left));
            self.change(pods, NEVER_TS, -1);
            placements.push(pods);
            left -= pods.count;
            if left == 0 {
                break;
            }
        }
        placements
    }

    /// Undoes [`Room::place`].
    pub fn unplace(&mut self, placements: &[Placement]) {
        placements.iter().for_each(|&pods| self.change(pods, NEVER_TS, 1));
    }

    /// A node for each of the job's pods, if there is one. The room is left as it was.
    pub fn placements(&mut self) -> Option<Vec<Placement>> {
        let mut placements = Vec::new();
        let is_whole = (0..self.sets.len()).all(|set| {
            let fits = self.missing(set) == 0;
            if fits {
                placements.extend(self.place(set));
            }
            fits
        });
        self.unplace(&placements);
        is_whole.then_some(placements)
    }
}

fn add(free: &mut [i64], snapshot: &Snapshot, pods: Placement, sign: i64) {
    let first = pods.node.0 as usize * snapshot.resources.len();
    for (free, request) in free[first..].iter_mut().zip(&snapshot.shape(pods.shape).requests) {
        *free = free.wrapping_add(request.wrapping_mul(sign * i64::from(pods.count)));
    }
}

fn any_conflict(some: &[Exclusion], others: &[Exclusion]) -> bool {
    some.iter().any(|one| others.iter().any(|other| one.conflicts_with(*other)))
}

fn keeps_away(snapshot: &Snapshot, one: ShapeId, other: ShapeId) -> bool {
    any_conflict(&snapshot.shape(one).exclusions, &snapshot.shape(other).exclusions)
}

fn conflicts_by_node(snapshot: &Snapshot, shape: &Shape) -> Vec<i64> {
    if shape.exclusions.is_empty() {
        return Vec::new();
    }
    let of_foreign_pods =
        snapshot.nodes.iter().map(|node| any_conflict(&node.exclusions, &shape.exclusions).into());
    let mut conflicts: Vec<i64> = of_foreign_pods.collect();
    for pods in snapshot.running_jobs.iter().flat_map(|running| &running.placements) {
        if any_conflict(&snapshot.shape(pods.shape).exclusions, &shape.exclusions) {
            conflicts[pods.node.0 as usize] += i64::from(pods.count);
        }
    }
    conflicts
}
