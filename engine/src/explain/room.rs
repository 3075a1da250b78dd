//! Whether a job's pods would have room, were nothing else in the way.

use std::collections::HashMap;

use thorq_policy::{
    LevelId, Placement, PodSet, QueuedJob, RunningJob, Seconds, ShapeId, Snapshot, StartReason, Timeline,
    Timestamp,
};

/// The nodes with no reservation on them, as they are or might be some day.
pub struct Room {
    snapshot: Snapshot,
    answers: HashMap<Demand, bool>,
}

/// A job's pods, and the level that they must stay within.
type Demand = (Vec<(ShapeId, u32)>, Option<LevelId>);

impl Room {
    fn of_nodes(present: &Snapshot) -> Self {
        let mut snapshot = Snapshot::default();
        snapshot.resources = present.resources.clone();
        snapshot.nodes = present.nodes.clone();
        snapshot.shapes = present.shapes.clone();
        snapshot.topology = present.topology.clone();
        Self { snapshot, answers: HashMap::new() }
    }

    pub fn empty(present: &Snapshot) -> Self {
        let mut room = Self::of_nodes(present);
        for node in &mut room.snapshot.nodes {
            node.free.clone_from(&node.capacity);
            node.exclusions.clear();
        }
        room.snapshot.total_cpus();
        room
    }

    /// Once the running jobs that end before `time` have gone.
    pub fn at(present: &Snapshot, time: Timestamp) -> Self {
        Self::without(present, |job| job.end_ts < time)
    }

    /// Without the running jobs for which `has_gone` holds.
    pub fn without(present: &Snapshot, has_gone: impl Fn(&RunningJob) -> bool) -> Self {
        let mut room = Self::of_nodes(present);
        for job in &present.running_jobs {
            for placement in &job.placements {
                let shape = present.shape(placement.shape);
                let node = &mut room.snapshot.nodes[placement.node.0 as usize];
                if !has_gone(job) {
                    node.exclusions.extend(&shape.exclusions);
                    continue;
                }
                for (free, request) in node.free.iter_mut().zip(&shape.requests) {
                    *free = free.saturating_add(request.saturating_mul(placement.count.into()));
                }
            }
        }
        room.snapshot.total_cpus();
        room
    }

    pub fn fits(&mut self, job: &QueuedJob) -> bool {
        let snapshot = &self.snapshot;
        let has_rules = snapshot.may_have_gang_rules(job);
        if has_rules && job.beside.is_some() {
            return placements(snapshot, job).is_some();
        }
        let pods = job.pods.iter().map(|set| (set.shape, set.count)).collect();
        *self.answers.entry((pods, job.within)).or_insert_with(|| match job.pods[..] {
            [set] if !has_rules && snapshot.shape(set.shape).exclusions.is_empty() => has_room(snapshot, set),
            _ => placements(snapshot, job).is_some(),
        })
    }

    /// A node for each of the job's pods, if they fit.
    pub fn placements(&self, job: &QueuedJob) -> Option<Vec<Placement>> {
        placements(&self.snapshot, job)
    }
}

fn placements(snapshot: &Snapshot, job: &QueuedJob) -> Option<Vec<Placement>> {
    let (mut unlimited, mut timeline) = (job.clone(), Timeline::new(snapshot));
    unlimited.charges.clear();
    timeline.try_start_for(&unlimited, Seconds(1), StartReason::InOrder);
    timeline.finish("").dispatches.pop().map(|start| start.placements)
}

/// Identical pods that keep no other away need only be counted onto the nodes, and not packed.
fn has_room(snapshot: &Snapshot, set: PodSet) -> bool {
    let (shape, mut left) = (snapshot.shape(set.shape), set.count);
    shape.eligible.iter().any(|node| {
        left -= shape.pods_in(&snapshot.node(node).free, left);
        left == 0
    })
}
