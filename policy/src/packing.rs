//! Chooses nodes for a job's pods.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use crate::calendar::{Calendar, Window};
use crate::domain_packing::{self, room_by_domain};
use crate::{
    LevelId, NodeId, NodeSet, Pass, Placement, PodSet, QueuedJob, Shape, ShapeId, Snapshot, Timestamp,
    arrangement,
};

/// With no more nodes and jobs than this, looking at all of them costs less than remembering anything.
const FEW_NODES: usize = 8;
const FEW_JOBS: usize = 32;
/// The steps of searching for arrangements that one job may take, and all the jobs of a decision.
const SEARCH_STEPS_FOR_ONE: u64 = 20_000;
const SEARCH_STEPS_FOR_ALL: u64 = 200_000;

/// Pods find the same room if they have one shape and one pass, and must stay within the same level.
pub(crate) type PodKind = (ShapeId, Option<Pass>, Option<LevelId>);

/// A node, and how many pods of one shape it has room for.
#[derive(Clone, Copy)]
pub(crate) struct Roomy {
    pub node: NodeId,
    pub pods: u32,
}

/// Room only shrinks while a decision is made, so what was once too small for a shape stays so.
/// That lets a long queue of similar jobs be refused without a look at the nodes.
#[derive(Default)]
pub(crate) struct Packer {
    known: BTreeMap<PodKind, Known>,
    /// The nodes by the CPUs that they had free when the decision began, the most first. Empty until it is needed.
    by_free_cpus: Vec<(Reverse<i64>, NodeId)>,
    budget: SearchBudget,
}

/// What is known about starting pods of one shape now.
struct Known {
    /// The nodes that may still have room for one.
    roomy: Vec<NodeId>,
    /// No more than so many pods fit if they run until this time or later.
    ceilings: Vec<(Timestamp, u32)>,
}

/// What a decision has spent on searching for arrangements.
#[derive(Default)]
pub(crate) struct SearchBudget {
    steps_taken: u64,
}

impl SearchBudget {
    /// `sets` come largest first, each with the nodes that it may use.
    pub fn search(
        &mut self,
        calendar: &mut Calendar,
        sets: &[(PodSet, NodeSet)],
        window: Window,
    ) -> Option<Vec<Placement>> {
        let (before, allowed) = (calendar.work, SEARCH_STEPS_FOR_ALL.saturating_sub(self.steps_taken));
        let found = arrangement::search(calendar, sets, window, allowed.min(SEARCH_STEPS_FOR_ONE));
        self.steps_taken += calendar.work - before;
        found
    }
}

impl Packer {
    /// A node for each of `job`'s pods throughout `window`, if there is one. The calendar is left as it was.
    pub fn place(
        &mut self,
        calendar: &mut Calendar,
        job: &QueuedJob,
        window: Window,
    ) -> Option<Vec<Placement>> {
        let snapshot = calendar.snapshot;
        if !snapshot.topology.is_empty() || snapshot.may_have_gang_rules(job) {
            let roomy = job.pods.iter().map(|&set| self.roomy_nodes(calendar, set, job.within, window));
            let roomy: Vec<_> = roomy.collect::<Option<_>>()?;
            return domain_packing::place(calendar, &mut self.budget, job, &roomy, window);
        }
        if let [set] = job.pods[..] {
            let roomy = self.roomy_nodes(calendar, set, None, window)?;
            return Some(fill_tightest(calendar, set, &roomy, window));
        }
        for &set in &job.pods {
            self.roomy_nodes(calendar, set, None, window)?;
        }
        // Packing unlike pods is NP-hard. Try the choosiest first, then the largest first, and only then search.
        let mut by_size = job.pods.clone();
        by_size.sort_by_key(|set| Reverse(&snapshot.shape(set.shape).requests));
        let mut by_choice = by_size.clone();
        by_choice.sort_by_key(|set| snapshot.shape(set.shape).eligible.len());
        let greedy =
            place_in_turn(calendar, &by_choice, window).or_else(|| place_in_turn(calendar, &by_size, window));
        greedy.or_else(|| {
            let sets: Vec<_> =
                by_size.iter().map(|&set| (set, snapshot.shape(set.shape).eligible.clone())).collect();
            self.budget.search(calendar, &sets, window)
        })
    }

    /// The nodes with room for a pod of `set` throughout `window`, if they have room for all.
    fn roomy_nodes(
        &mut self,
        calendar: &mut Calendar,
        set: PodSet,
        within: Option<LevelId>,
        window: Window,
    ) -> Option<Vec<Roomy>> {
        let snapshot = calendar.snapshot;
        let shape = snapshot.shape(set.shape);
        let is_cheap = snapshot.nodes.len() <= FEW_NODES && snapshot.queued_jobs.len() <= FEW_JOBS;
        if window.from != snapshot.clock_ts || is_cheap {
            return measure(calendar, set, within, shape.eligible.iter(), window).ok();
        }
        let known = self.known.entry((set.shape, calendar.pass, within)).or_insert_with(|| {
            let roomy = nodes_with_cpus_for(snapshot, shape, &mut self.by_free_cpus);
            calendar.work += (shape.eligible.len() - roomy.len()) as u64;
            Known { roomy, ceilings: Vec::new() }
        });
        if known.ceilings.iter().any(|&(until, most)| until <= window.to && most < set.count) {
            return None;
        }
        calendar.work += known.roomy.len() as u64;
        known.roomy.retain(|&node| shape.pods_in(calendar.free_now(node), 1) > 0);
        measure(calendar, set, within, known.roomy.iter().copied(), window)
            .map_err(|most| {
                let room_now =
                    |&node| Roomy { node, pods: shape.pods_in(calendar.free_now(node), set.count) };
                let limited_by_the_present =
                    most_pods(snapshot, within, known.roomy.iter().map(room_now)) == most;
                let until = if limited_by_the_present { window.from } else { window.to };
                known.ceilings.retain(|&(time, pods)| time < until || pods < most);
                known.ceilings.push((until, most));
            })
            .ok()
    }
}

/// In rising order. In a full pool they are few, and the other nodes are not looked at.
fn nodes_with_cpus_for(
    snapshot: &Snapshot,
    shape: &Shape,
    by_free_cpus: &mut Vec<(Reverse<i64>, NodeId)>,
) -> Vec<NodeId> {
    if by_free_cpus.is_empty() {
        by_free_cpus.extend(
            snapshot.nodes.iter().zip(0..).map(|(node, id)| (Reverse(node.free[0].max(0)), NodeId(id))),
        );
        by_free_cpus.sort_unstable();
    }
    let with_cpus = by_free_cpus.iter().take_while(|(Reverse(free), _)| *free >= shape.requests[0]);
    let nodes: NodeSet =
        with_cpus.map(|&(_, node)| node).filter(|&node| shape.eligible.contains(node)).collect();
    nodes.iter().collect()
}

fn place_in_turn(calendar: &mut Calendar, sets: &[PodSet], window: Window) -> Option<Vec<Placement>> {
    let mut placed = Vec::new();
    let whole = sets.iter().all(|&set| {
        let nodes = calendar.snapshot.shape(set.shape).eligible.iter();
        let Ok(roomy) = measure(calendar, set, None, nodes, window) else { return false };
        let placements = fill_tightest(calendar, set, &roomy, window);
        placements.iter().for_each(|&placement| calendar.hold(placement, window));
        placed.extend(placements);
        true
    });
    placed.iter().rev().for_each(|&placement| calendar.undo_hold(placement, window));
    whole.then_some(placed)
}

/// Those of `nodes` that have room for a pod of `set`. If they have none for all, says how many do fit.
fn measure(
    calendar: &mut Calendar,
    set: PodSet,
    within: Option<LevelId>,
    nodes: impl Iterator<Item = NodeId>,
    window: Window,
) -> Result<Vec<Roomy>, u32> {
    let snapshot = calendar.snapshot;
    let shape = snapshot.shape(set.shape);
    if !shape.exclusions.is_empty() {
        calendar.lay_out_future();
    }
    // Domains are compared by all the room that they have, and not only by what this job could use.
    let most = if snapshot.topology.is_empty() { set.count } else { u32::MAX };
    let rooms = nodes.map(|node| Roomy { node, pods: calendar.room(node, shape, window, most) });
    let roomy: Vec<_> = rooms.filter(|roomy| roomy.pods > 0).collect();
    let fit = most_pods(snapshot, within, roomy.iter().copied());
    if fit < set.count { Err(fit) } else { Ok(roomy) }
}

/// How many pods `nodes` hold: in all, or in one domain of the level `within`.
fn most_pods(snapshot: &Snapshot, within: Option<LevelId>, nodes: impl Iterator<Item = Roomy>) -> u32 {
    let Some(level) = within else { return nodes.map(|roomy| roomy.pods).fold(0, u32::saturating_add) };
    let most = room_by_domain(snapshot.level(level), &nodes.collect::<Vec<_>>()).into_iter().max();
    most.unwrap_or(0).try_into().unwrap_or(u32::MAX)
}

/// Fills the best of `nodes` first. They must have room for all the pods of `set`.
pub(crate) fn fill_tightest(
    calendar: &mut Calendar,
    set: PodSet,
    nodes: &[Roomy],
    window: Window,
) -> Vec<Placement> {
    if let [only] = nodes {
        calendar.work += 1;
        return vec![Placement::new(only.node, set.shape, set.count)];
    }
    let shape = calendar.snapshot.shape(set.shape);
    let ranked = |roomy: &Roomy| {
        Reverse((looseness(calendar, roomy.node, shape, window.from), roomy.node, roomy.pods))
    };
    let mut ranked: BinaryHeap<_> = nodes.iter().map(ranked).collect();
    calendar.work += nodes.len() as u64;
    let (mut placements, mut left) = (Vec::new(), set.count);
    while left > 0
        && let Some(Reverse((_, node, room))) = ranked.pop()
    {
        placements.push(Placement::new(node, set.shape, room.min(left)));
        left -= room.min(left);
    }
    placements
}

/// How badly a pod suits a node. Less is better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Looseness {
    /// The kinds of scarce hardware there that the pod does not need, and then what is free of those that it needs.
    pub of_hardware: [i64; 2],
    /// The free CPUs when the pod starts, and then those now. So a reservation prefers a node that is busy now,
    /// which leaves the idle ones to backfill.
    pub of_cpus: [i64; 2],
}

pub(crate) fn looseness(calendar: &Calendar, node: NodeId, shape: &Shape, at: Timestamp) -> Looseness {
    let snapshot = calendar.snapshot;
    let free = calendar.free_at(node, at);
    let columns = snapshot.resources.iter().zip(&shape.requests).zip(free);
    let needed = columns.filter(|&((kind, &request), _)| kind.scarce && request > 0);
    let needed_left = needed.map(|(_, &free)| free).fold(0, i64::saturating_add);
    Looseness {
        of_hardware: [unneeded_hardware(snapshot, node, shape), needed_left],
        of_cpus: [free[0], calendar.free_now(node)[0]],
    }
}

/// How many kinds of scarce hardware `node` has that a pod of `shape` does not ask for.
#[inline]
pub(crate) fn unneeded_hardware(snapshot: &Snapshot, node: NodeId, shape: &Shape) -> i64 {
    let columns = snapshot.resources.iter().zip(&shape.requests).enumerate();
    let unasked = columns.filter(|&(_, (kind, &request))| kind.scarce && request <= 0);
    unasked.filter(|&(column, _)| snapshot.node(node).capacity[column] > 0).count() as i64
}
