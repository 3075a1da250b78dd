//! Whether a job's pods would have room, were nothing else in the way.

use std::collections::HashMap;

use thorq_policy::{PodSet, QueuedJob, Seconds, ShapeId, Snapshot, Timeline, Timestamp};

/// The nodes with no reservation on them, as they are or might be some day.
pub struct Room {
    snapshot: Snapshot,
    answers: HashMap<Vec<(ShapeId, u32)>, bool>,
}

impl Room {
    fn of_nodes(present: &Snapshot) -> Self {
        let mut snapshot = Snapshot::default();
        snapshot.resources = present.resources.clone();
        snapshot.nodes = present.nodes.clone();
        snapshot.shapes = present.shapes.clone();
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
        let mut room = Self::of_nodes(present);
        for job in &present.running_jobs {
            for placement in &job.placements {
                let shape = present.shape(placement.shape);
                let node = &mut room.snapshot.nodes[placement.node.0 as usize];
                if job.end_ts >= time {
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
        let pods = job.pods.iter().map(|set| (set.shape, set.count)).collect();
        *self.answers.entry(pods).or_insert_with(|| {
            if let [set] = job.pods[..]
                && self.snapshot.shape(set.shape).exclusions.is_empty()
            {
                return has_room(&self.snapshot, set);
            }
            let mut unlimited = job.clone();
            unlimited.charges.clear();
            Timeline::new(&self.snapshot).fits_now_for(&unlimited, Seconds(1))
        })
    }
}

/// Identical pods that keep no other away need only be counted onto the nodes, and not packed.
fn has_room(snapshot: &Snapshot, set: PodSet) -> bool {
    let (shape, mut left) = (snapshot.shape(set.shape), set.count);
    shape.eligible.iter().any(|node| {
        left -= shape.pods_in(&snapshot.node(node).free, left);
        left == 0
    })
}
