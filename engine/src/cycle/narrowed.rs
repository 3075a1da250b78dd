//! Keeps a policy off some nodes, in a way that every plugin understands.

use foldhash::HashMap;
use thorq_policy::{ShapeId, Snapshot};

use super::entering::merged_by_shape;
use crate::check::Plan;
use crate::job::PoolId;
use crate::registry::Scheduler;
use crate::state::State;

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
        // One set may have stood in the queue as several, each with nodes of its own.
        for job in snapshot.queued_jobs.iter_mut().filter(|job| job.pods.len() > 1) {
            job.pods = merged_by_shape(job.pods.iter().copied());
        }
    }
}

impl State {
    /// A plugin is not told of closures, so each job's shapes leave out the nodes that it may not start on now.
    pub(super) fn keep_a_plugin_off_closed_nodes(&mut self, id: PoolId) -> NarrowedShapes {
        let (pool, mut narrowed) = (&mut self.pools[id.0 as usize], NarrowedShapes::default());
        let Snapshot { clock_ts: now, closures, shapes, queued_jobs, .. } = &mut pool.snapshot;
        if closures.is_empty() || matches!(pool.policy, Scheduler::BuiltIn(..)) {
            return narrowed;
        }
        let mut known = HashMap::default();
        for job in queued_jobs {
            let is_met = |&place: &usize| {
                closures[place].met_by(job.pass, *now, *now + job.longest_runtime()).is_some()
            };
            let met: Vec<_> = (0..closures.len()).filter(is_met).collect();
            if met.is_empty() {
                continue;
            }
            for set in &mut job.pods {
                set.shape = *known.entry((set.shape, met.clone())).or_insert_with(|| {
                    let mut shape = shapes[set.shape.0 as usize].clone();
                    let is_open = |&node: &_| met.iter().all(|&place| !closures[place].nodes.contains(node));
                    shape.eligible = shape.eligible.iter().filter(is_open).collect();
                    narrowed.originals.push(set.shape);
                    shapes.push(shape);
                    ShapeId(shapes.len() as u32 - 1)
                });
            }
        }
        narrowed
    }
}
