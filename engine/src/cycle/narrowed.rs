//! Keeps a policy off some nodes, in a way that every plugin understands.

use thorq_policy::{ShapeId, Snapshot};

use crate::check::Plan;

/// Shapes that stand in a snapshot for one decision, in place of shapes that may use more nodes.
#[derive(Default)]
pub(super) struct NarrowedShapes {
    /// The shape that each stands for. They are the snapshot's last shapes, in this order.
    pub originals: Vec<ShapeId>,
}

impl NarrowedShapes {
    /// Puts the original shapes back, in the snapshot and in the plan that was made from it.
    pub fn undo(self, snapshot: &mut Snapshot, plan: &mut Plan) {
        if self.originals.is_empty() {
            return;
        }
        let first = snapshot.shapes.len() - self.originals.len();
        snapshot.shapes.truncate(first);
        let queued = snapshot.queued_jobs.iter_mut().flat_map(|job| &mut job.pods).map(|set| &mut set.shape);
        let started = plan.starts.iter_mut().flat_map(|start| &mut start.placements);
        let reserved = plan.reservations.iter_mut().flat_map(|held| &mut held.placements);
        for shape in queued.chain(started.chain(reserved).map(|placement| &mut placement.shape)) {
            if let Some(nth) = (shape.0 as usize).checked_sub(first) {
                *shape = self.originals[nth];
            }
        }
    }
}
