//! Searches for a way to put unlike pods on the nodes together, where greedy packing has found none.
//!
//! It goes from node to node, tries the best mix of pods for each, and backs up at a dead end.

use std::collections::BTreeSet;

use crate::calendar::{Calendar, Window};
use crate::{NodeId, NodeSet, Placement, PodSet, Shape};

/// With more kinds of pod than this, even one node has too many mixes to try.
const MOST_SETS: usize = 12;

/// So many pods of each of the job's sets.
type Mix = Vec<u32>;

/// A node that has room for at least one of the pods.
struct Bin {
    node: NodeId,
    /// Throughout the window.
    free: Vec<i64>,
    /// For each set alone.
    room: Mix,
}

struct Search<'a> {
    shapes: Vec<&'a Shape>,
    bins: Vec<Bin>,
    /// Beside each bin and one past the last: the room of each set alone, from there on.
    room_from: Vec<Mix>,
    steps_left: u64,
}

/// A node for each pod throughout `window`, among the nodes beside its set. It gives up after `most_steps`, and
/// adds those that it took to the calendar's work.
pub(crate) fn search(
    calendar: &mut Calendar,
    sets: &[(PodSet, NodeSet)],
    window: Window,
    most_steps: u64,
) -> Option<Vec<Placement>> {
    if sets.len() > MOST_SETS || most_steps == 0 {
        return None;
    }
    let mut search = Search::new(calendar, sets, window, most_steps);
    let mixes = search.run(sets.iter().map(|(set, _)| set.count).collect());
    calendar.work += most_steps - search.steps_left;
    let mut placements = Vec::new();
    for (bin, mix) in search.bins.iter().zip(mixes?) {
        let present = sets.iter().zip(mix).filter(|&(_, count)| count > 0);
        placements.extend(present.map(|((set, _), count)| Placement::new(bin.node, set.shape, count)));
    }
    Some(placements)
}

impl<'a> Search<'a> {
    fn new(calendar: &mut Calendar<'a>, sets: &[(PodSet, NodeSet)], window: Window, steps_left: u64) -> Self {
        calendar.lay_out_future();
        let snapshot = calendar.snapshot;
        let shapes: Vec<_> = sets.iter().map(|(set, _)| snapshot.shape(set.shape)).collect();
        let mut bins = Vec::new();
        for node in (0..snapshot.nodes.len() as u32).map(NodeId) {
            let room_for = |((set, nodes), shape): (&(PodSet, NodeSet), &&Shape)| {
                if nodes.contains(node) { calendar.room(node, shape, window, set.count) } else { 0 }
            };
            let room: Mix = sets.iter().zip(&shapes).map(room_for).collect();
            if room.iter().any(|&pods| pods > 0) {
                bins.push(Bin { node, free: calendar.least_free(node, window), room });
            }
        }
        let mut room_from = vec![vec![0u32; sets.len()]];
        for bin in bins.iter().rev() {
            let later = &room_from[room_from.len() - 1];
            room_from
                .push(later.iter().zip(&bin.room).map(|(later, own)| later.saturating_add(*own)).collect());
        }
        room_from.reverse();
        Self { shapes, bins, room_from, steps_left }
    }

    /// The mix for each bin, up to the last that is used.
    fn run(&mut self, mut left: Mix) -> Option<Vec<Mix>> {
        // For each bin so far: its present mix, and those that are yet to be tried.
        let mut path: Vec<(Mix, Vec<Mix>)> = Vec::new();
        let mut visited = BTreeSet::new();
        while left.iter().any(|&pods| pods > 0) {
            let bin = path.len();
            let may_fit = left.iter().zip(&self.room_from[bin]).all(|(left, room)| left <= room);
            let is_worth_trying = may_fit && visited.insert((bin, left.clone()));
            let mut untried = if is_worth_trying { self.mixes(bin, &left) } else { Vec::new() };
            while untried.is_empty() {
                let (mix, others) = path.pop()?;
                left.iter_mut().zip(mix).for_each(|(left, pods)| *left += pods);
                untried = others;
            }
            self.steps_left = self.steps_left.checked_sub(1)?;
            let mix = untried.pop()?;
            left.iter_mut().zip(&mix).for_each(|(left, pods)| *left -= pods);
            path.push((mix, untried));
        }
        Some(path.into_iter().map(|(mix, _)| mix).collect())
    }

    /// The mixes that a bin can hold, the best last. A pod counts for more if its set has little room.
    fn mixes(&mut self, bin: usize, left: &Mix) -> Vec<Mix> {
        // Each with what it leaves free.
        let mut mixes = vec![(Mix::new(), self.bins[bin].free.clone())];
        for (set, shape) in self.shapes.iter().enumerate() {
            for (mix, free) in std::mem::take(&mut mixes) {
                let is_kept_off =
                    mix.iter().zip(&self.shapes).any(|(&pods, other)| pods > 0 && repel(shape, other));
                let most = if is_kept_off {
                    0
                } else {
                    shape.pods_in(&free, self.bins[bin].room[set].min(left[set]))
                };
                // There is no gain in leaving room that the last set could use.
                let least = if set + 1 == self.shapes.len() { most } else { 0 };
                for pods in (least..=most).rev().take(self.steps_left as usize) {
                    let rest = free
                        .iter()
                        .zip(&shape.requests)
                        .map(|(free, request)| free - request * i64::from(pods));
                    mixes.push(([&mix[..], &[pods]].concat(), rest.collect()));
                    self.steps_left -= 1;
                }
            }
        }
        let worth = |mix: &Mix| -> f64 {
            mix.iter()
                .zip(&self.room_from[bin])
                .map(|(&pods, &room)| f64::from(pods) / f64::from(room.max(1)))
                .sum()
        };
        mixes.sort_by(|(a, _), (b, _)| worth(a).total_cmp(&worth(b)));
        mixes.into_iter().map(|(mix, _)| mix).collect()
    }
}

fn repel(one: &Shape, other: &Shape) -> bool {
    one.exclusions.iter().any(|own| other.exclusions.iter().any(|theirs| own.conflicts_with(*theirs)))
}
