//! Which resources a job lacks, and on how many nodes.

use std::collections::HashMap;
use std::sync::Arc;

use thorq_policy::{PodSet, QueuedJob, ShapeId, Snapshot};

/// How far the nodes are from having room for some identical pods now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shortage {
    /// How many pods there are.
    pub pods: u32,
    /// How many of them the free resources would hold. If that is all, then host ports or
    /// anti-affinity keep them off, or the job's other pods need the same room.
    pub room: u32,
    /// How many nodes they may use.
    pub nodes: u32,
    /// Each resource that is short, and on how many of those nodes; the shortest first.
    pub short: Vec<(String, u32)>,
}

pub struct Shortages<'a> {
    snapshot: &'a Snapshot,
    known: HashMap<(ShapeId, u32), Arc<Shortage>>,
}

impl<'a> Shortages<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        Self { snapshot, known: HashMap::new() }
    }

    /// That of the pods of `job` of which most lack room.
    pub fn of(&mut self, job: &QueuedJob) -> Arc<Shortage> {
        let of_set = |&set: &PodSet| {
            let measure = || Arc::new(measure(self.snapshot, set));
            self.known.entry((set.shape, set.count)).or_insert_with(measure).clone()
        };
        job.pods.iter().map(of_set).max_by_key(|each| each.pods - each.room).expect("a job has a pod")
    }
}

/// A resource is short on a node if it keeps off a pod that the node could take when empty, or if
/// there is too little for even one.
fn measure(snapshot: &Snapshot, set: PodSet) -> Shortage {
    let (shape, mut room) = (snapshot.shape(set.shape), 0u32);
    let mut counts = vec![0; snapshot.resources.len()];
    for node in shape.eligible.iter().map(|id| snapshot.node(id)) {
        let wanted = i64::from(shape.pods_in(&node.capacity, set.count).max(1));
        room = room.saturating_add(shape.pods_in(&node.free, set.count));
        for ((count, &request), &free) in counts.iter_mut().zip(&shape.requests).zip(&node.free) {
            *count += u32::from(request > 0 && free < request.saturating_mul(wanted));
        }
    }
    let named = snapshot.resources.iter().zip(counts).filter(|&(_, count)| count > 0 && room < set.count);
    let mut short: Vec<_> = named.map(|(kind, count)| (kind.name.clone(), count)).collect();
    short.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    Shortage { pods: set.count, room: room.min(set.count), nodes: shape.eligible.len() as u32, short }
}
