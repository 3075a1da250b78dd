//! What each node has of each resource, laid out to be counted over many times.

use thorq_policy::{Node, NodeId, PodSet, RunningJob, Snapshot};

/// A row for each node, with a column for each resource.
pub struct Amounts {
    rows: Vec<i64>,
    width: usize,
}

impl Amounts {
    pub fn of(snapshot: &Snapshot, of_node: fn(&Node) -> &[i64]) -> Self {
        let rows = snapshot.nodes.iter().flat_map(of_node).copied().collect();
        Self { rows, width: snapshot.resources.len() }
    }

    pub fn on(&self, node: NodeId) -> &[i64] {
        &self.rows[node.0 as usize * self.width..][..self.width]
    }

    /// Adds the room that `job` has.
    pub fn give_back(&mut self, snapshot: &Snapshot, job: &RunningJob) {
        for pods in &job.placements {
            let row = &mut self.rows[pods.node.0 as usize * self.width..][..self.width];
            for (free, request) in row.iter_mut().zip(&snapshot.shape(pods.shape).requests) {
                *free = free.saturating_add(request.saturating_mul(pods.count.into()));
            }
        }
    }

    /// Whether the pods can be counted onto the nodes that they may use.
    pub fn have_room_for(&self, snapshot: &Snapshot, set: PodSet) -> bool {
        let (shape, mut left) = (snapshot.shape(set.shape), set.count);
        shape.eligible.iter().any(|node| {
            left -= shape.pods_in(self.on(node), left);
            left == 0
        })
    }
}
