//! Which guarantees can be kept: a maximum flow from projects to what they may use.
//!
//! Amounts are thousandths of a compute unit, so that flows are exact.

use foldhash::HashMap;
use petgraph::algo::dinics;
use petgraph::graph::{DiGraph, NodeIndex};

/// What one project is promised, and what it may use.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Demand {
    /// The place of its parent among the demands. The parents form no cycle.
    pub parent: Option<usize>,
    /// Its guarantee. Those of the projects below it are part of that, and count even if they are more.
    pub guarantee: u64,
    /// The most that it may have at once, with the projects below it.
    pub limit: Option<u64>,
    /// Places in the list of supplies. They include those of the projects below it.
    pub reach: Vec<usize>,
    /// What it may use of nodes that are cordoned or not ready, and so are in no supply for now.
    pub away: u64,
}

/// Whether a guarantee can be kept.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Verdict {
    /// It can.
    #[default]
    Feasible,
    /// It is more than all that the project may use, were every node up. It is set aside, for it would otherwise put the
    /// project before all others for ever.
    Impossible,
    /// It is more than the project's own limit, or one above it.
    OverLimit,
    /// It is scaled down together with those that it competes with, or while nodes are away.
    Contested,
}

/// What becomes of a guarantee.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Promise {
    /// Whether it can be kept.
    pub verdict: Verdict,
    /// How much of it is acted on, with the guarantees of the projects below it.
    pub kept: u64,
    /// The most that the project could be promised beside the others' guarantees.
    pub most: u64,
}

/// The flow has one node for each class of projects, so it stays small however many projects there are.
struct Network<'a> {
    demands: &'a [Demand],
    supplies: &'a [u64],
    /// What the projects of each class reach, and the nearest limited department that they are or are in.
    classes: Vec<(&'a [usize], Option<usize>)>,
    /// By project.
    class_of: Vec<usize>,
}

/// The promise for each of `demands`. A supply is a pool's CPUs, or its accelerators of one kind.
pub fn promises(demands: &[Demand], supplies: &[u64]) -> Vec<Promise> {
    let network = Network::new(demands, supplies);
    let limit =
        |project| network.lineage(project).filter_map(|each| demands[each].limit).min().unwrap_or(u64::MAX);
    let capped = |project: usize| {
        let (Demand { guarantee, away, .. }, limit) = (&demands[project], limit(project));
        if limit.min(*guarantee) > network.within_reach(project).saturating_add(*away) {
            (0, Verdict::Impossible)
        } else if *guarantee > limit {
            (limit, Verdict::OverLimit)
        } else {
            (*guarantee, Verdict::Feasible)
        }
    };
    let (wanted, verdicts): (Vec<_>, Vec<_>) = (0..demands.len()).map(capped).unzip();

    // A department asks for itself only what the guarantees below it leave of its own.
    let mut deepest_first: Vec<_> = (0..demands.len()).collect();
    deepest_first.sort_by_cached_key(|&project| std::cmp::Reverse(network.lineage(project).count()));
    let (mut own, mut below) = (wanted.clone(), vec![0; demands.len()]);
    for &project in &deepest_first {
        own[project] = wanted[project].saturating_sub(below[project]);
        if let Some(parent) = demands[project].parent {
            below[parent] += own[project] + below[project];
        }
    }
    let mut kept = network.scale_down(&own);
    for &project in &deepest_first {
        if let Some(parent) = demands[project].parent {
            kept[parent] += kept[project];
        }
    }
    let totals = network.by_class(&own);
    let promise = |project: usize| {
        let most = network.most_beside(&totals, project, own[project]) + below[project];
        Promise {
            verdict: if kept[project] < wanted[project] { Verdict::Contested } else { verdicts[project] },
            kept: kept[project],
            most: most.min(limit(project)).min(network.within_reach(project)),
        }
    };
    (0..demands.len()).map(promise).collect()
}

impl<'a> Network<'a> {
    fn new(demands: &'a [Demand], supplies: &'a [u64]) -> Self {
        let mut network = Self { demands, supplies, classes: Vec::new(), class_of: Vec::new() };
        let mut is_department = vec![false; demands.len()];
        demands.iter().filter_map(|demand| demand.parent).for_each(|parent| is_department[parent] = true);
        let mut known = HashMap::default();
        for (project, demand) in demands.iter().enumerate() {
            let limited =
                network.lineage(project).find(|&each| is_department[each] && demands[each].limit.is_some());
            let class = *known.entry((&demand.reach[..], limited)).or_insert_with_key(|&class| {
                network.classes.push(class);
                network.classes.len() - 1
            });
            network.class_of.push(class);
        }
        network
    }

    /// `project`, its parent, and so on to the top.
    fn lineage(&self, project: usize) -> impl Iterator<Item = usize> + use<'a> {
        let demands = self.demands;
        std::iter::successors(Some(project), move |&below| demands[below].parent)
    }

    fn within_reach(&self, project: usize) -> u64 {
        self.demands[project].reach.iter().map(|&supply| self.supplies[supply]).fold(0, u64::saturating_add)
    }

    /// Adds up the `amounts` of the projects in each class.
    fn by_class(&self, amounts: &[u64]) -> Vec<u64> {
        let mut totals = vec![0; self.classes.len()];
        self.class_of.iter().zip(amounts).for_each(|(&class, amount)| totals[class] += amount);
        totals
    }

    /// How much of the classes' `totals` can be had at once. It all passes through the departments' limits.
    fn flow(&self, totals: &[u64]) -> u64 {
        let mut graph = DiGraph::<(), u64>::new();
        let supplies: Vec<NodeIndex> = self.supplies.iter().map(|_| graph.add_node(())).collect();
        let (source, sink) = (graph.add_node(()), graph.add_node(()));
        graph.extend_with_edges(
            supplies.iter().zip(self.supplies).map(|(&node, &amount)| (node, sink, amount)),
        );
        let mut departments = HashMap::default();
        for (&(reach, department), &amount) in
            self.classes.iter().zip(totals).filter(|(_, amount)| **amount > 0)
        {
            let lineage: Vec<_> = department.into_iter().flat_map(|nearest| self.lineage(nearest)).collect();
            let mut above = source;
            for (department, limit) in
                lineage.into_iter().rev().filter_map(|each| Some((each, self.demands[each].limit?)))
            {
                above = *departments.entry(department).or_insert_with(|| {
                    let node = graph.add_node(());
                    graph.add_edge(above, node, limit);
                    node
                });
            }
            let class = graph.add_node(());
            graph.add_edge(above, class, amount);
            graph.extend_with_edges(reach.iter().map(|&supply| (class, supplies[supply], amount)));
        }
        dinics(&graph, source, sink).0
    }

    fn is_feasible(&self, amounts: &[u64]) -> bool {
        self.flow(&self.by_class(amounts)) == amounts.iter().sum::<u64>()
    }

    /// What `project` can have without taking from the others. It has `own` among the classes' `totals`.
    fn most_beside(&self, totals: &[u64], project: usize, own: u64) -> u64 {
        let with = |instead: u64| {
            let mut totals = totals.to_vec();
            totals[self.class_of[project]] -= own;
            totals[self.class_of[project]] += instead;
            self.flow(&totals)
        };
        with(self.within_reach(project)) - with(0)
    }

    /// Raises all of `wanted` from nothing in proportion. Those that run out of room stay as they
    /// are, and the rest go on.
    fn scale_down(&self, wanted: &[u64]) -> Vec<u64> {
        let mut settled: Vec<Option<u64>> = vec![None; wanted.len()];
        loop {
            let at = |part: f64| -> Vec<u64> {
                let scaled = wanted.iter().map(|&amount| (amount as f64 * part) as u64);
                scaled.zip(&settled).map(|(scaled, settled)| settled.unwrap_or(scaled)).collect()
            };
            if self.is_feasible(&at(1.0)) {
                return at(1.0);
            }
            let (mut low, mut high) = (0.0, 1.0);
            for _ in 0..50 {
                let middle = (low + high) / 2.0;
                *if self.is_feasible(&at(middle)) { &mut low } else { &mut high } = middle;
            }
            let amounts = at(low);
            let open = (0..wanted.len()).filter(|&project| settled[project].is_none() && wanted[project] > 0);
            let totals = self.by_class(&amounts);
            let room_of =
                |project: usize| self.most_beside(&totals, project, amounts[project]) - amounts[project];
            let room: Vec<_> = open.map(|project| (project, room_of(project))).collect();
            // Rounding down leaves up to a thousandth for each project.
            let no_room = room.iter().map(|&(_, room)| room).min().unwrap_or(0) + wanted.len() as u64;
            for (project, _) in room.into_iter().filter(|&(_, room)| room <= no_room) {
                settled[project] = Some(amounts[project]);
            }
        }
    }
}
