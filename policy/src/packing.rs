//! Chooses nodes for a job's pods.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use crate::calendar::{Calendar, Window};
use crate::{NodeId, Pass, Placement, PodSet, Shape, ShapeId, Timestamp, arrangement};

/// With no more nodes and jobs than this, looking at all of them costs less than remembering anything.
const FEW_NODES: usize = 8;
const FEW_JOBS: usize = 32;
/// The steps of searching for arrangements that one job may take, and all the jobs of a decision.
const SEARCH_STEPS_FOR_ONE: u64 = 20_000;
const SEARCH_STEPS_FOR_ALL: u64 = 200_000;

/// Pods of one shape and one pass find the same room.
pub(crate) type PodKind = (ShapeId, Option<Pass>);

/// Room only shrinks while a decision is made, so what was once too small for a shape stays so.
/// That lets a long queue of similar jobs be refused without a look at the nodes.
#[derive(Default)]
pub(crate) struct Packer {
    known: BTreeMap<PodKind, Known>,
    search_steps: u64,
}

/// What is known about starting pods of one shape now.
struct Known {
    /// The nodes that may still have room for one.
    roomy: Vec<NodeId>,
    /// No more than so many pods fit if they run until this time or later.
    ceilings: Vec<(Timestamp, u32)>,
}

impl Packer {
    /// A node for each pod throughout `window`, if there is one. The calendar is left as it was.
    pub fn place(
        &mut self,
        calendar: &mut Calendar,
        pods: &[PodSet],
        window: Window,
    ) -> Option<Vec<Placement>> {
        if let [set] = pods {
            return self.place_set(calendar, *set, window);
        }
        for &set in pods {
            self.place_set(calendar, set, window)?;
        }
        // Packing unlike pods is NP-hard. Try the choosiest first, then the largest first, and only then search.
        let snapshot = calendar.snapshot;
        let mut by_size = pods.to_vec();
        by_size.sort_by_key(|set| Reverse(&snapshot.shape(set.shape).requests));
        let mut by_choice = by_size.clone();
        by_choice.sort_by_key(|set| snapshot.shape(set.shape).eligible.len());
        let greedy =
            place_in_turn(calendar, &by_choice, window).or_else(|| place_in_turn(calendar, &by_size, window));
        greedy.or_else(|| {
            let (before, allowed) = (calendar.work, SEARCH_STEPS_FOR_ALL.saturating_sub(self.search_steps));
            let found = arrangement::search(calendar, &by_size, window, allowed.min(SEARCH_STEPS_FOR_ONE));
            self.search_steps += calendar.work - before;
            found
        })
    }

    fn place_set(&mut self, calendar: &mut Calendar, set: PodSet, window: Window) -> Option<Vec<Placement>> {
        let snapshot = calendar.snapshot;
        let shape = snapshot.shape(set.shape);
        let is_cheap = snapshot.nodes.len() <= FEW_NODES && snapshot.queued_jobs.len() <= FEW_JOBS;
        if window.from != snapshot.clock_ts || is_cheap {
            return best_fit(calendar, set, shape.eligible.iter(), window).ok();
        }
        let unknown = || Known { roomy: shape.eligible.iter().collect(), ceilings: Vec::new() };
        let known = self.known.entry((set.shape, calendar.pass)).or_insert_with(unknown);
        if known.ceilings.iter().any(|&(until, most)| until <= window.to && most < set.count) {
            return None;
        }
        calendar.work += known.roomy.len() as u64;
        known.roomy.retain(|&node| shape.pods_in(calendar.free_now(node), 1) > 0);
        best_fit(calendar, set, known.roomy.iter().copied(), window)
            .map_err(|most| {
                let now = known.roomy.iter().map(|&node| shape.pods_in(calendar.free_now(node), set.count));
                let limited_by_the_present = now.fold(0, u32::saturating_add) == most;
                let until = if limited_by_the_present { window.from } else { window.to };
                known.ceilings.retain(|&(time, pods)| time < until || pods < most);
                known.ceilings.push((until, most));
            })
            .ok()
    }
}

fn place_in_turn(calendar: &mut Calendar, sets: &[PodSet], window: Window) -> Option<Vec<Placement>> {
    let mut placed = Vec::new();
    let whole = sets.iter().all(|&set| {
        let nodes = calendar.snapshot.shape(set.shape).eligible.iter();
        let Ok(placements) = best_fit(calendar, set, nodes, window) else { return false };
        placements.iter().for_each(|&placement| calendar.hold(placement, window));
        placed.extend(placements);
        true
    });
    placed.iter().rev().for_each(|&placement| calendar.undo_hold(placement, window));
    whole.then_some(placed)
}

/// Fills the best of `nodes` first. On failure, says how many of the pods do fit.
fn best_fit(
    calendar: &mut Calendar,
    set: PodSet,
    nodes: impl Iterator<Item = NodeId>,
    window: Window,
) -> Result<Vec<Placement>, u32> {
    let shape = calendar.snapshot.shape(set.shape);
    if !shape.exclusions.is_empty() {
        calendar.lay_out_future();
    }
    let (mut roomy, mut total) = (Vec::new(), 0u32);
    for node in nodes {
        let room = calendar.room(node, shape, window, set.count);
        if room > 0 {
            total = total.saturating_add(room);
            roomy.push(Reverse((looseness(calendar, node, shape, window.from), node, room)));
        }
    }
    if total < set.count {
        return Err(total);
    }
    calendar.work += roomy.len() as u64;
    let mut roomy = BinaryHeap::from(roomy);
    let (mut placements, mut left) = (Vec::new(), set.count);
    while left > 0
        && let Some(Reverse((_, node, room))) = roomy.pop()
    {
        placements.push(Placement::new(node, set.shape, room.min(left)));
        left -= room.min(left);
    }
    Ok(placements)
}

/// Less is better: little scarce hardware that the pod does not need, then a tight fit. Last, a
/// reservation prefers a node that is busy now, which leaves the idle ones to backfill.
fn looseness(calendar: &Calendar, node: NodeId, shape: &Shape, at: Timestamp) -> [i64; 4] {
    let snapshot = calendar.snapshot;
    let free = calendar.free_at(node, at);
    let (mut unneeded, mut needed_left) = (0i64, 0i64);
    for (column, _) in snapshot.resources.iter().enumerate().filter(|(_, kind)| kind.scarce) {
        if shape.requests[column] > 0 {
            needed_left = needed_left.saturating_add(free[column]);
        } else if snapshot.node(node).capacity[column] > 0 {
            unneeded += 1;
        }
    }
    [unneeded, needed_left, free[0], calendar.free_now(node)[0]]
}
