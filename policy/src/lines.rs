//! Which jobs wait for the same thing.
//!
//! Jobs stand in one line if they are of one tier, the same nodes could hold their pods, and they
//! need the same special hardware. On a pool of like nodes with none, there is one line for each tier.

use crate::{NodeId, NodeSet, Priority, QueuedJob, ShapeId, Snapshot};

#[derive(Default)]
pub(crate) struct Lines {
    has_one_line_for_each_tier: bool,
    /// One node of each capacity, and all the nodes that have that capacity.
    node_kinds: Vec<(NodeId, NodeSet)>,
    /// What jobs wait for: some nodes, and the columns of the scarce resources that they need there.
    hardware: Vec<(NodeSet, Vec<usize>)>,
    /// By shape, its place in `hardware`, once that has been worked out.
    hardware_of_shape: Vec<Option<usize>>,
    /// The lines that have a reservation: the two parts of a tier, and a place in `hardware`.
    served: Vec<(bool, Priority, usize)>,
}

impl Lines {
    /// Whether one of the lines that `job` stands in has no reservation.
    #[inline]
    pub fn is_first(&mut self, snapshot: &Snapshot, job: &QueuedJob) -> bool {
        // As in most replays, where this is asked of every job in a deep queue.
        if self.has_one_line_for_each_tier {
            return self
                .served
                .iter()
                .rev()
                .all(|&(repair, level, _)| (repair, level) != (job.completes_gang, job.priority));
        }
        job.pods.iter().any(|set| {
            let line = (job.completes_gang, job.priority, self.hardware_for(snapshot, set.shape));
            !self.served.iter().rev().any(|served| *served == line)
        })
    }

    pub fn note_reservation(&mut self, snapshot: &Snapshot, job: &QueuedJob) {
        self.has_one_line_for_each_tier =
            snapshot.nodes.len() == 1 && snapshot.resources.iter().all(|kind| !kind.scarce);
        for set in &job.pods {
            let line = (job.completes_gang, job.priority, self.hardware_for(snapshot, set.shape));
            if !self.served.contains(&line) {
                self.served.push(line);
            }
        }
    }

    #[inline]
    fn hardware_for(&mut self, snapshot: &Snapshot, shape: ShapeId) -> usize {
        if self.has_one_line_for_each_tier {
            return 0;
        }
        let known = self.hardware_of_shape.get(shape.0 as usize).copied().flatten();
        known.unwrap_or_else(|| self.work_out_hardware_for(snapshot, shape))
    }

    fn work_out_hardware_for(&mut self, snapshot: &Snapshot, id: ShapeId) -> usize {
        if self.hardware_of_shape.is_empty() {
            self.hardware_of_shape.resize(snapshot.shapes.len(), None);
            self.node_kinds = node_kinds(snapshot);
        }
        let (shape, mut nodes) = (snapshot.shape(id), NodeSet::default());
        for (example, of_kind) in &self.node_kinds {
            if shape.pods_in(&snapshot.node(*example).capacity, 1) > 0 {
                nodes.add_those_in_both(of_kind, &shape.eligible);
            }
        }
        let is_needed = |&column: &usize| snapshot.resources[column].scarce && shape.requests[column] > 0;
        let wanted = (nodes, (0..snapshot.resources.len()).filter(is_needed).collect());
        let place = self.hardware.iter().position(|known| *known == wanted).unwrap_or_else(|| {
            self.hardware.push(wanted);
            self.hardware.len() - 1
        });
        *self.hardware_of_shape[id.0 as usize].insert(place)
    }
}

fn node_kinds(snapshot: &Snapshot) -> Vec<(NodeId, NodeSet)> {
    let capacity = |node: &NodeId| &snapshot.node(*node).capacity;
    let mut nodes: Vec<_> = (0..snapshot.nodes.len() as u32).map(NodeId).collect();
    nodes.sort_unstable_by_key(capacity);
    nodes
        .chunk_by(|a, b| capacity(a) == capacity(b))
        .map(|kind| (kind[0], kind.iter().copied().collect()))
        .collect()
}
