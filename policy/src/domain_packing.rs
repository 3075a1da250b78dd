//! Chooses nodes for a job's pods where domains matter: in a pool with a topology, or under gang rules.
//!
//! A gang goes in one domain of the finest level that holds it, and else in as few as will do. Of the domains
//! that hold it, it takes the one with the least room, which leaves the empty ones whole for wider gangs.

use std::cmp::Reverse;

use crate::calendar::{Calendar, Window};
use crate::gang_rules::Source;
use crate::packing::{Roomy, SearchBudget, fill_tightest, looseness, unneeded_hardware};
use crate::{DomainId, GangRule, Level, LevelId, NodeId, Placement, PodSet, QueuedJob, Snapshot, spacing};

/// For a level that the job need not stay within, so many domains are tried. Each has room for each of its
/// pod sets, so only unlike pods or a gang rule can fail there.
const MOST_TRIED_BY_CHOICE: usize = 8;

/// One of the job's pod sets, and the nodes that it may go on.
#[derive(Clone, Copy)]
struct Offer<'n> {
    set: PodSet,
    nodes: &'n [Roomy],
}

/// How hard a placement is sought.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Effort {
    /// A looser one will do if this fails.
    Quick,
    /// It is the job's last chance.
    Thorough,
}

struct Packing<'c, 'a> {
    calendar: &'c mut Calendar<'a>,
    budget: &'c mut SearchBudget,
    snapshot: &'a Snapshot,
    job: &'c QueuedJob,
    window: Window,
    /// The rules that keep pods apart, or spread them.
    spacing: Vec<GangRule<'a>>,
    /// By level of the topology and by domain, the room for the job's widest pod set.
    rooms: Vec<Vec<u64>>,
}

/// A node for each of `job`'s pods, with the nodes of one domain next to each other. `roomy` has, for each of its
/// pod sets, the nodes with room throughout `window`.
pub(crate) fn place(
    calendar: &mut Calendar,
    budget: &mut SearchBudget,
    job: &QueuedJob,
    roomy: &[Vec<Roomy>],
    window: Window,
) -> Option<Vec<Placement>> {
    let snapshot = calendar.snapshot;
    let widest = (0..roomy.len()).max_by_key(|&set| job.pods[set].count)?;
    let rooms = snapshot.topology.iter().map(|level| room_by_domain(level, &roomy[widest])).collect();
    let (together, spacing): (Vec<_>, _) =
        snapshot.gang_rules(job).into_iter().partition(GangRule::is_together);
    let mut packing = Packing { calendar, budget, snapshot, job, window, spacing, rooms };

    let is_one_pod = matches!(job.pods[..], [set] if set.count == 1) && job.pods_on_nodes().is_empty();
    if is_one_pod {
        return packing.place_one_pod(&roomy[0]).map(|placement| vec![placement]);
    }
    let sparing = without_unneeded_hardware(snapshot, job, roomy);
    let mut placements = sparing.iter().map(Vec::as_slice).chain([roomy]).find_map(|roomy| {
        let offers: Vec<_> = job.pods.iter().zip(roomy).map(|(&set, nodes)| Offer { set, nodes }).collect();
        packing.place_at_the_finest_level(&offers, &together)
    })?;
    snapshot.sort_by_domain(&mut placements);
    Some(placements)
}

/// How many pods each domain of `level` has room for.
pub(crate) fn room_by_domain(level: &Level, nodes: &[Roomy]) -> Vec<u64> {
    let mut rooms = vec![0; level.domains().len()];
    nodes.iter().for_each(|roomy| rooms[level.domain_of(roomy.node).0 as usize] += u64::from(roomy.pods));
    rooms
}

fn total_room(nodes: &[Roomy]) -> u64 {
    nodes.iter().map(|roomy| u64::from(roomy.pods)).sum()
}

/// `roomy`, less the nodes with special hardware for each set that can do without those. None if that is no change.
fn without_unneeded_hardware(
    snapshot: &Snapshot,
    job: &QueuedJob,
    roomy: &[Vec<Roomy>],
) -> Option<Vec<Vec<Roomy>>> {
    let of_set = |(set, nodes): (&PodSet, &Vec<Roomy>)| {
        let is_plain =
            |roomy: &Roomy| unneeded_hardware(snapshot, roomy.node, snapshot.shape(set.shape)) == 0;
        let plain: Vec<_> = nodes.iter().copied().filter(is_plain).collect();
        if total_room(&plain) < set.count.into() { nodes.clone() } else { plain }
    };
    let sparing: Vec<_> = job.pods.iter().zip(roomy).map(of_set).collect();
    sparing.iter().zip(roomy).any(|(fewer, all)| fewer.len() < all.len()).then_some(sparing)
}

/// Those of `nodes` that are in `domain`. They must be sorted by their domains at `level`.
fn in_domain<'n>(nodes: &'n [Roomy], level: &Level, domain: DomainId) -> &'n [Roomy] {
    let from = nodes.partition_point(|roomy| level.domain_of(roomy.node) < domain);
    &nodes[from..from + nodes[from..].partition_point(|roomy| level.domain_of(roomy.node) == domain)]
}

/// `nodes` in the fewest domains of `level` that have room for so many `pods`. The domains with the most room are
/// taken until one more is enough. That one is one of `used` if possible, and has the least room.
fn in_fewest_domains<'n>(
    level: &Level,
    nodes: &'n mut [Roomy],
    pods: u32,
    used: &[DomainId],
) -> Vec<&'n [Roomy]> {
    let domain = |roomy: &Roomy| level.domain_of(roomy.node);
    nodes.sort_by_key(domain);
    let mut domains: Vec<_> =
        nodes.chunk_by(|a, b| domain(a) == domain(b)).map(|nodes| (total_room(nodes), nodes)).collect();
    domains.sort_by_key(|&(room, _)| Reverse(room));
    let (mut chosen, mut left) = (Vec::new(), u64::from(pods));
    for (place, &(room, nodes)) in domains.iter().enumerate() {
        if room >= left {
            let enough = domains[place..].iter().take_while(|&&(room, _)| room >= left);
            let is_new = |nodes: &[Roomy]| used.binary_search(&domain(&nodes[0])).is_err();
            chosen
                .extend(enough.min_by_key(|&&(room, nodes)| (is_new(nodes), room)).map(|&(_, nodes)| nodes));
            break;
        }
        chosen.push(nodes);
        left -= room;
    }
    chosen
}

impl<'a> Packing<'_, 'a> {
    /// The room in the domains around `node` at the topology's first so many `levels`, from fine to coarse.
    fn rooms_around(&self, node: NodeId, levels: usize) -> impl Iterator<Item = u64> {
        let by_level = self.snapshot.topology[..levels].iter().zip(&self.rooms[..levels]).rev();
        by_level.map(move |(level, rooms)| rooms[level.domain_of(node).0 as usize])
    }

    /// A node whose GPUs are partly in use goes first, as a whole node is the smallest thing to leave free.
    fn place_one_pod(&self, nodes: &[Roomy]) -> Option<Placement> {
        let (shape, levels) = (self.job.pods[0].shape, self.snapshot.topology.len());
        let within = self.job.within.map(|level| self.snapshot.level(level));
        let allowed = nodes.iter().map(|roomy| roomy.node);
        let allowed =
            allowed.filter(|&node| within.is_none_or(|level| level.named_domain_of(node).is_some()));
        let with_looseness = allowed
            .map(|node| (looseness(self.calendar, node, self.snapshot.shape(shape), self.window.from), node));
        let (_, node) = with_looseness.min_by(|(one, one_node), (other, other_node)| {
            one.of_hardware
                .cmp(&other.of_hardware)
                .then_with(|| {
                    self.rooms_around(*one_node, levels).cmp(self.rooms_around(*other_node, levels))
                })
                .then(one.of_cpus.cmp(&other.of_cpus))
        })?;
        Some(Placement::new(node, shape, 1))
    }

    fn place_at_the_finest_level(
        &mut self,
        offers: &[Offer],
        together: &[GangRule<'a>],
    ) -> Option<Vec<Placement>> {
        let finer_than_required =
            self.job.within.map_or(0, |level| level.0 + 1)..self.snapshot.topology.len() as u32;
        for level in finer_than_required.rev().map(LevelId) {
            let rules = [&[GangRule::within(self.snapshot, level)], together].concat();
            if let Some(placements) = self.place_together(offers, &rules, Effort::Quick) {
                return Some(placements);
            }
        }
        self.place_together(offers, together, Effort::Thorough)
    }

    /// Tries the domains of the first of `rules`, the best first, and in each those of the further rules.
    fn place_together(
        &mut self,
        offers: &[Offer],
        rules: &[GangRule],
        effort: Effort,
    ) -> Option<Vec<Placement>> {
        let Some((rule, further_rules)) = rules.split_first() else { return self.place_sets(offers, effort) };
        let sorted_if_bound = |offer: &Offer| {
            rule.binds(self.snapshot.shape(offer.set.shape)).then(|| {
                let mut nodes = offer.nodes.to_vec();
                nodes.sort_by_key(|roomy| rule.level.domain_of(roomy.node));
                nodes
            })
        };
        let sorted: Vec<_> = offers.iter().map(sorted_if_bound).collect();
        let bound: Vec<_> = offers
            .iter()
            .zip(&sorted)
            .filter_map(|(offer, nodes)| Some(Offer { nodes: nodes.as_deref()?, ..*offer }))
            .collect();
        self.calendar.work += bound.iter().map(|offer| offer.nodes.len() as u64).sum::<u64>();

        let most_tried = if effort == Effort::Quick { MOST_TRIED_BY_CHOICE } else { usize::MAX };
        for domain in self.domains_with_room(rule, &bound).into_iter().take(most_tried) {
            let mut confined = offers.to_vec();
            for (offer, nodes) in confined.iter_mut().zip(&sorted) {
                offer.nodes =
                    nodes.as_ref().map_or(offer.nodes, |nodes| in_domain(nodes, rule.level, domain));
            }
            let placements = self.place_together(&confined, further_rules, effort);
            if placements.is_some() || self.calendar.is_exhausted() {
                return placements;
            }
        }
        None
    }

    /// The domains that `rule` allows, and that have room for each of the sets that it binds; the best first.
    fn domains_with_room(&self, rule: &GangRule, bound: &[Offer]) -> Vec<DomainId> {
        let (level, taken) = (rule.level, rule.domains_taken(self.snapshot, self.job));
        let Some(widest) = bound.iter().max_by_key(|offer| offer.set.count) else { return Vec::new() };
        let coarser_levels = if let Source::Within(id) = rule.source { id.0 as usize } else { 0 };
        let mut ranked = Vec::new();
        for nodes in widest.nodes.chunk_by(|a, b| level.domain_of(a.node) == level.domain_of(b.node)) {
            let Some(domain) = level.named_domain_of(nodes[0].node) else { continue };
            let has_room =
                |offer: &Offer| total_room(in_domain(offer.nodes, level, domain)) >= offer.set.count.into();
            if taken.iter().any(|&other| other != domain) || !bound.iter().all(has_room) {
                continue;
            }
            let finest_domains = match self.snapshot.topology.last() {
                Some(finest) if !std::ptr::eq(level, &**finest) => {
                    in_fewest_domains(finest, &mut nodes.to_vec(), widest.set.count, &[]).len()
                }
                _ => 1,
            };
            ranked.push(((finest_domains, total_room(nodes)), nodes[0].node, domain));
        }
        ranked.sort_by(|(one, one_node, _), (other, other_node, _)| {
            let around = |node: &NodeId| self.rooms_around(*node, coarser_levels);
            one.cmp(other).then_with(|| around(one_node).cmp(around(other_node)))
        });
        ranked.into_iter().map(|(.., domain)| domain).collect()
    }

    fn place_sets(&mut self, offers: &[Offer], effort: Effort) -> Option<Vec<Placement>> {
        if let [offer] = offers {
            return self.place_set(offer.set, offer.nodes.to_vec(), self.job.pods_on_nodes());
        }
        let mut by_size = offers.to_vec();
        by_size.sort_by_key(|offer| Reverse(&self.snapshot.shape(offer.set.shape).requests));
        let mut by_choice = by_size.clone();
        by_choice.sort_by_key(|offer| offer.nodes.len());
        let greedy = self.place_in_turn(&by_size).or_else(|| self.place_in_turn(&by_choice));
        if greedy.is_some() || effort == Effort::Quick || !self.spacing.is_empty() {
            return greedy;
        }
        let sets: Vec<_> = by_size
            .iter()
            .map(|offer| (offer.set, offer.nodes.iter().map(|roomy| roomy.node).collect()))
            .collect();
        self.budget.search(self.calendar, &sets, self.window)
    }

    fn place_in_turn(&mut self, offers: &[Offer]) -> Option<Vec<Placement>> {
        let (mut placed, window) = (self.job.pods_on_nodes().to_vec(), self.window);
        let first_new = placed.len();
        let is_whole = offers.iter().all(|offer| {
            let shape = self.snapshot.shape(offer.set.shape);
            let room_left =
                |&Roomy { node, pods }| Roomy { node, pods: self.calendar.room(node, shape, window, pods) };
            let nodes = offer.nodes.iter().map(room_left).filter(|roomy| roomy.pods > 0).collect();
            let Some(placements) = self.place_set(offer.set, nodes, &placed) else { return false };
            placements.iter().for_each(|&placement| self.calendar.hold(placement, window));
            placed.extend(placements);
            true
        });
        let placed = placed.split_off(first_new);
        placed.iter().rev().for_each(|&placement| self.calendar.undo_hold(placement, window));
        is_whole.then_some(placed)
    }

    /// `others` are the job's pods that have nodes already.
    fn place_set(
        &mut self,
        set: PodSet,
        mut nodes: Vec<Roomy>,
        others: &[Placement],
    ) -> Option<Vec<Placement>> {
        if total_room(&nodes) < set.count.into() {
            return None;
        }
        let (snapshot, shape) = (self.snapshot, self.snapshot.shape(set.shape));
        let spacing: Vec<_> = self.spacing.iter().copied().filter(|rule| rule.binds(shape)).collect();
        if !spacing.is_empty() {
            nodes.sort_by_cached_key(|roomy| looseness(self.calendar, roomy.node, shape, self.window.from));
            return spacing::place(snapshot, set, &nodes, &spacing, others, &mut self.calendar.work);
        }
        for level in &snapshot.topology {
            let used = level.domains_of(others.iter().map(|pods| pods.node));
            nodes = in_fewest_domains(level, &mut nodes, set.count, &used).concat();
        }
        Some(fill_tightest(self.calendar, set, &nodes, self.window))
    }
}
