//! Keeps the room that declared jobs have booked for their pods to come.

use foldhash::HashMap;
use thorq_policy::{NodeId, ShapeId, Timestamp};

use crate::job::{Job, JobId, NodeKey, PlacedPods, Progress, Purpose, SlotFilling, Unpicked};
use crate::state::{Entries, State};

impl State {
    /// Enters a job's slots as room that it holds, and says which pods take them. All pods that hold room
    /// must have been entered.
    pub(super) fn enter_slots(
        &mut self,
        id: JobId,
        job: &Job,
        entries: &mut Entries,
        now: Timestamp,
    ) -> SlotFilling {
        let (slots, terms) = (job.observed.slots(), &job.observed.terms);
        let (Some(pool), Some(run)) = (terms.pool, job.current_run()) else { return SlotFilling::default() };
        let snapshot = &self.pools[pool.0 as usize].snapshot;

        // Another scheduler knows nothing of slots, and may have put its own pods there.
        let mut left: HashMap<NodeKey, (NodeId, Vec<i64>)> = HashMap::default();
        for room in slots.iter().map(|slots| slots.room) {
            let Some((_, node)) = self.locate(room.node).filter(|&(its, _)| its == pool) else { continue };
            let (_, free) = left.entry(room.node).or_insert_with(|| (node, snapshot.node(node).free.clone()));
            for (free, request) in free.iter_mut().zip(&snapshot.shape(room.shape).requests) {
                *free = free.saturating_sub(request.saturating_mul(room.count.into()));
            }
        }
        let may_use = |shape: ShapeId, node: NodeKey| {
            let shape = snapshot.shape(shape);
            left.get(&node).is_some_and(|(node, free)| {
                let is_free = free.iter().zip(&shape.requests).all(|(&free, &asks)| free >= 0 || asks == 0);
                is_free && shape.eligible.contains(*node)
            })
        };
        let filling = job.fill_slots(&snapshot.shapes, may_use);

        let is_awaited = job.observed.awaits_first_stage();
        let kept = PlacedPods {
            nodes: if is_awaited { SlotFilling::default().kept(slots) } else { filling.kept(slots) },
            timing: run.timing,
            booked: run.timing.started,
            // The room that it keeps from others counts as its project's usage. Otherwise jobs whose pods
            // never come would win every turn, and keep the pool idle.
            is_bound: true,
            is_backfilled: run.is_backfilled,
        };
        self.enter_room(id, job, entries, &kept, now);
        self.pools[pool.0 as usize].update_running();
        filling
    }

    /// Takes the pods that have slots out of `unpicked`. Those that cannot use theirs become candidates,
    /// at the job's own place in the queue.
    pub(super) fn enter_displaced(
        &mut self,
        id: JobId,
        job: &Job,
        entries: &mut Entries,
        filling: &SlotFilling,
        unpicked: &mut Unpicked,
        now: Timestamp,
    ) {
        filling.set_aside(unpicked);
        let Some(declared) = &job.observed.declared else { return };
        let is_running = job.current_run().is_some_and(|run| run.progress != Progress::Booked);
        for pods in &filling.displaced {
            for _ in 0..pods.count {
                let mut candidate = unpicked.pick_one(pods.waiting, Purpose::Displaced(pods.slots));
                candidate.submitted = declared.sets[declared.slots[pods.slots].set as usize].terms.submitted;
                if is_running && job.backing_off(now).is_none() {
                    self.enter_candidate(id, job, entries, candidate);
                }
            }
        }
    }
}
