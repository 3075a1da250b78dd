//! Chooses the releases that give one job a whole placement, and lose the least work.
//!
//! The best choice is NP-hard to find. This takes, again and again, the step that loses least for each
//! pod that it makes room for, and at the end gives back what has turned out not to be needed.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use smallvec::SmallVec;
use thorq_policy::{Charge, NEVER_TS, NodeId, Placement};

use super::releases::{How, Part, Releases};
use super::room::Room;
use crate::job::JobId;

/// Of the nodes that look cheapest, at most so many are worked out exactly for one step.
const MOST_COMPARED: usize = 16;

/// A charge, and how much more than that is left of its limit.
pub(super) type Balance = (Charge, i128);

/// Places among the releases.
type Bundle = SmallVec<[usize; 4]>;

pub(super) struct Found {
    pub releases: Vec<usize>,
    pub placements: Vec<Placement>,
}

pub(super) struct Search<'a, 'state> {
    releases: &'a Releases<'state>,
    /// By release, whether its job may be stopped for this one.
    may_stop: &'a [bool],
    room: Room<'a>,
    balances: SmallVec<[Balance; 4]>,
    is_chosen: Vec<bool>,
}

impl<'a, 'state> Search<'a, 'state> {
    pub fn new(
        releases: &'a Releases<'state>,
        may_stop: &'a [bool],
        room: Room<'a>,
        balances: &[Balance],
    ) -> Self {
        Self { releases, may_stop, room, balances: balances.into(), is_chosen: vec![false; may_stop.len()] }
    }

    /// `stopped` are the jobs that have been stopped for this one already.
    pub fn run(mut self, stopped: &[JobId]) -> Option<Found> {
        for (place, release) in self.releases.all.iter().enumerate() {
            if matches!(release.how, How::Coming(_)) {
                self.set_chosen(place, true);
            }
        }
        if !self.would_fit_if_all_stopped() {
            return None;
        }
        self.free_limits()?;
        let mut placements = Vec::new();
        for set in 0..self.room.sets.len() {
            self.make_room_for(set)?;
            placements.extend(self.room.place(set));
        }
        self.room.unplace(&placements);
        let placements = self.give_back(placements, stopped);
        let releases = (0..self.is_chosen.len()).filter(|&place| self.is_chosen[place]).collect();
        Some(Found { releases, placements })
    }

    fn set_chosen(&mut self, place: usize, is_chosen: bool) {
        let (release, sign) = (&self.releases.all[place], if is_chosen { 1 } else { -1 });
        self.is_chosen[place] = is_chosen;
        release.pods().for_each(|(pods, end)| self.room.change(pods, end, sign));
        for (charge, balance) in &mut self.balances {
            *balance += i128::from(sign) * i128::from(release.frees(charge));
        }
    }

    fn is_open(&self, place: usize) -> bool {
        self.may_stop[place] && !self.is_chosen[place]
    }

    fn loss(&self, bundle: &[usize]) -> f64 {
        bundle.iter().map(|&place| self.releases.all[place].loss()).sum()
    }

    /// Most searches that fail do so here, at a fraction of the cost.
    fn would_fit_if_all_stopped(&mut self) -> bool {
        let mut change_all = |sign| {
            for (release, _) in self.releases.all.iter().zip(self.may_stop).filter(|(_, may_stop)| **may_stop)
            {
                release.pods().for_each(|(pods, end)| self.room.change_uncounted(pods, end, sign));
            }
            self.room.count_anew();
            self.room.holds_each_set()
        };
        let would_fit = change_all(1);
        if would_fit {
            change_all(-1);
        }
        would_fit
    }

    fn free_limits(&mut self) -> Option<()> {
        while let Some(&(charge, balance)) = self.balances.iter().find(|(_, balance)| *balance < 0) {
            let cost = |place: usize| {
                let release = &self.releases.all[place];
                let freed = i128::from(release.frees(&charge)).min(-balance);
                (freed > 0).then(|| (ordered(release.loss() / freed as f64), place))
            };
            let (_, place) =
                (0..self.may_stop.len()).filter(|&place| self.is_open(place)).filter_map(cost).min()?;
            self.set_chosen(place, true);
        }
        Some(())
    }

    fn make_room_for(&mut self, set: usize) -> Option<()> {
        if self.room.missing(set) == 0 {
            return Some(());
        }
        let eligible = self.room.nodes(set);
        let mut nodes: BinaryHeap<_> = eligible.iter().filter_map(|node| self.estimate(set, node)).collect();
        while self.room.missing(set) > 0 {
            let bundle = self.cheapest_step(set, &mut nodes)?;
            bundle.iter().for_each(|&place| self.set_chosen(place, true));
            let freed = bundle.iter().flat_map(|&place| self.releases.all[place].pods());
            let mut changed: Vec<_> =
                freed.map(|(pods, _)| pods.node).filter(|&node| eligible.contains(node)).collect();
            changed.sort_unstable();
            changed.dedup();
            if self.room.missing(set) > 0 {
                nodes.extend(changed.into_iter().filter_map(|node| self.estimate(set, node)));
            }
        }
        Some(())
    }

    /// The loss for each pod that a step on `node` makes room for, if a gang that is stopped there frees
    /// as much on each of its other nodes.
    fn estimate(&mut self, set: usize, node: NodeId) -> Option<Reverse<(u64, NodeId)>> {
        let (bundles, missing) = (self.bundles(set, node), self.room.missing(set) as usize);
        let cost = |(bundle, pods): &(Bundle, u32)| {
            let nodes_of = |&place: &usize| {
                self.releases.all[place].running.iter().map(|held| held.placements.len()).sum()
            };
            let nodes: usize = bundle.iter().map(nodes_of).max().unwrap_or(1);
            ordered(self.loss(bundle) / (*pods as usize * nodes).min(missing) as f64)
        };
        Some(Reverse((bundles.iter().map(cost).min()?, node)))
    }

    fn cheapest_step(
        &mut self,
        set: usize,
        nodes: &mut BinaryHeap<Reverse<(u64, NodeId)>>,
    ) -> Option<Bundle> {
        let mut compared: Vec<(u64, NodeId, Bundle)> = Vec::new();
        while compared.len() < MOST_COMPARED
            && let Some(&Reverse((estimate, node))) = nodes.peek()
            && compared.iter().all(|&(cost, ..)| estimate < cost)
        {
            nodes.pop();
            let bundles = self.bundles(set, node).into_iter();
            compared.extend(bundles.map(|(bundle, _)| (self.exact_cost(set, &bundle), node, bundle)).min());
        }
        nodes.extend(compared.iter().map(|&(cost, node, _)| Reverse((cost, node))));
        compared.into_iter().min().map(|(.., bundle)| bundle)
    }

    fn exact_cost(&mut self, set: usize, bundle: &[usize]) -> u64 {
        let missing = self.room.missing(set);
        bundle.iter().for_each(|&place| self.set_chosen(place, true));
        let gained = missing - self.room.missing(set);
        bundle.iter().for_each(|&place| self.set_chosen(place, false));
        ordered(self.loss(bundle) / f64::from(gained))
    }

    /// Cheap ways to make room on `node` for one more pod, and for as many as can be; each with that number.
    fn bundles(&mut self, set: usize, node: NodeId) -> SmallVec<[(Bundle, u32); 2]> {
        let by_release = self.releases.on_node(node).chunk_by(|one, other| one.release == other.release);
        let open: SmallVec<[&[Part]; 16]> =
            by_release.filter(|parts| self.is_open(parts[0].release)).collect();
        let fit_now = self.room.fits(set, node);
        open.iter().for_each(|parts| self.change_node(parts, 1));
        let most = (self.room.fits(set, node) - fit_now).min(self.room.missing(set));
        open.iter().for_each(|parts| self.change_node(parts, -1));
        let amounts = (most > 0).then_some(1).into_iter().chain((most > 1).then_some(most));
        amounts.map(|more| (self.bundle_for(set, node, fit_now + more, &open), more)).collect()
    }

    /// The cheapest of `open` with whose room `node` holds so many `pods`. All of them together are enough.
    fn bundle_for(&mut self, set: usize, node: NodeId, pods: u32, open: &[&[Part]]) -> Bundle {
        let (all, at_first) = (&self.releases.all, self.room.shortfall(set, node, pods));
        let loss = |parts: &[Part]| all[parts[0].release].loss();
        let (mut ranked, mut best_alone) = (SmallVec::<[(u64, &[Part]); 16]>::new(), None::<&[Part]>);
        for &parts in open {
            self.change_node(parts, 1);
            let left = self.room.shortfall(set, node, pods);
            self.change_node(parts, -1);
            if left == 0.0 && best_alone.is_none_or(|best| loss(parts) < loss(best)) {
                best_alone = Some(parts);
            }
            ranked.push((
                if left < at_first { ordered(loss(parts) / (at_first - left)) } else { u64::MAX },
                parts,
            ));
        }
        ranked.sort_by_key(|&(cost, _)| cost);

        let mut taken = SmallVec::<[&[Part]; 16]>::new();
        for (_, parts) in ranked {
            self.change_node(parts, 1);
            taken.push(parts);
            if self.room.shortfall(set, node, pods) == 0.0 {
                break;
            }
        }
        taken.sort_by_key(|parts| Reverse(ordered(loss(parts))));
        taken.retain(|parts| {
            self.change_node(parts, -1);
            let is_needed = self.room.shortfall(set, node, pods) > 0.0;
            if is_needed {
                self.change_node(parts, 1);
            }
            is_needed
        });
        taken.iter().for_each(|parts| self.change_node(parts, -1));

        let together: Bundle = taken.iter().map(|parts| parts[0].release).collect();
        match best_alone {
            Some(alone) if loss(alone) <= self.loss(&together) => Bundle::from_slice(&[alone[0].release]),
            _ => together,
        }
    }

    fn change_node(&mut self, parts: &[Part], sign: i64) {
        parts.iter().for_each(|part| self.room.change_uncounted(part.pods, part.end, sign));
    }

    /// Spares the dearest victims that the job can do without, and then does without the room that comes last.
    /// It keeps the room of those `stopped` for it longest, as any other may have been freed for another job.
    fn give_back(&mut self, mut placements: Vec<Placement>, stopped: &[JobId]) -> Vec<Placement> {
        let mut chosen: Vec<_> = (0..self.is_chosen.len()).filter(|&place| self.is_chosen[place]).collect();
        chosen.sort_by_key(|&place| {
            let release = &self.releases.all[place];
            let comes_at = if let How::Coming(at) = release.how { at } else { NEVER_TS };
            (stopped.contains(&release.id), Reverse((comes_at, ordered(release.loss()))))
        });
        let has_one_set = self.room.sets.len() == 1;
        for place in chosen {
            self.set_chosen(place, false);
            let mut fits =
                self.balances.iter().all(|&(_, balance)| balance >= 0) && self.room.holds_each_set();
            if fits && !has_one_set {
                fits = self.room.placements().map(|new| placements = new).is_some();
            }
            if !fits {
                self.set_chosen(place, true);
            }
        }
        if has_one_set { self.room.place(0) } else { placements }
    }
}

/// The bits of a float that is not negative sort as it does.
pub(super) fn ordered(cost: f64) -> u64 {
    cost.abs().to_bits()
}
