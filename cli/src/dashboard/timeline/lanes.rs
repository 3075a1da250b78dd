//! Deals a pool's nodes out to lanes: one each, one for each domain of the topology, or one for each batch.

use std::cmp::Ordering;
use std::ops::RangeInclusive;

use alphanumeric_sort::compare_str;
use thorq_crds::api::{Node, Pool};

use crate::dashboard::query::{self, Query};

/// What a lane holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Grouping {
    Node,
    /// A domain of the level at this place in the pool's topology.
    Domain(usize),
    /// So many nodes that follow each other.
    Batch(usize),
}

/// Some nodes of a pool, by their domains and then their names, with `n2` before `n10`.
pub struct Selection<'a> {
    pool: &'a Pool,
    /// Each node's number among all those of the chosen domain, from 1, and its place in the pool's list.
    nodes: Vec<(usize, u32)>,
}

pub struct Lane {
    pub name: String,
    /// The domain that it lies in, which heads it and its neighbours.
    pub heading: Option<Heading>,
    /// Places in the pool's list of nodes.
    pub nodes: Vec<u32>,
    /// The page that shows more of it.
    pub link: String,
}

#[derive(PartialEq)]
pub struct Heading {
    pub name: String,
    /// The page that shows only this domain. None for the nodes that are in no domain.
    pub link: Option<String>,
}

fn in_natural_order(one: &Node, other: &Node) -> Ordering {
    let by_domains = one.domains.iter().zip(&other.domains).map(|(one, other)| compare_str(one, other));
    let first_difference = by_domains.fold(Ordering::Equal, Ordering::then);
    first_difference
        .then(other.domains.len().cmp(&one.domains.len()))
        .then_with(|| compare_str(&one.name, &other.name))
}

impl<'a> Selection<'a> {
    /// The nodes that offer `resource`, of those in `domain` that have one of the `numbers`.
    pub fn new(
        pool: &'a Pool,
        resource: usize,
        domain: Option<&str>,
        numbers: RangeInclusive<usize>,
    ) -> Self {
        let is_in_domain =
            |node: &Node| domain.is_none_or(|domain| node.domains.iter().any(|own| own == domain));
        let mut all: Vec<_> = pool.nodes.iter().zip(0..).filter(|(node, _)| is_in_domain(node)).collect();
        all.sort_by(|(one, _), (other, _)| in_natural_order(one, other));
        let chosen = (1..)
            .zip(all)
            .filter(|(number, (node, _))| numbers.contains(number) && node.capacity[resource] > 0);
        Self { pool, nodes: chosen.map(|(number, (_, place))| (number, place)).collect() }
    }

    fn node(&self, &(_, place): &(usize, u32)) -> &'a Node {
        &self.pool.nodes[place as usize]
    }

    fn groups(&self, grouping: Grouping) -> Vec<&[(usize, u32)]> {
        match grouping {
            Grouping::Node => self.nodes.chunks(1).collect(),
            Grouping::Batch(size) => self.nodes.chunks(size).collect(),
            Grouping::Domain(level) => {
                let domain = |node: &(usize, u32)| self.node(node).domains.get(level);
                self.nodes.chunk_by(|one, other| domain(one) == domain(other)).collect()
            }
        }
    }

    /// The finest grouping that needs at most so many lanes.
    pub fn finest_grouping(&self, most_lanes: usize) -> Grouping {
        if self.nodes.len() <= most_lanes {
            return Grouping::Node;
        }
        let mut levels = (0..self.pool.topology.len()).rev().map(Grouping::Domain);
        let fitting = levels.find(|&level| (2..=most_lanes).contains(&self.groups(level).len()));
        fitting.unwrap_or(Grouping::Batch(self.nodes.len().div_ceil(most_lanes)))
    }

    /// `view` is the query of the timeline that they are in.
    pub fn lanes(&self, grouping: Grouping, view: &Query) -> Vec<Lane> {
        let closer = view.with("lanes", "").with("page", "");
        let only = |domain: &str| closer.with("domain", domain).with("nodes", "").link("timeline");
        let lane = |group: &[(usize, u32)]| {
            let (first, last) = (&group[0], &group[group.len() - 1]);
            let Node { name, domains, .. } = self.node(first);
            let these_nodes = || closer.with("nodes", format!("{}-{}", first.0, last.0)).link("timeline");
            let (name, heading, link) = match grouping {
                Grouping::Domain(level) if let Some(domain) = domains.get(level) => {
                    (domain.clone(), None, only(domain))
                }
                Grouping::Domain(level) => (format!("no {}", self.pool.topology[level]), None, these_nodes()),
                Grouping::Batch(_) if group.len() > 1 => {
                    (format!("{name} +{}", group.len() - 1), None, these_nodes())
                }
                Grouping::Batch(_) => (name.clone(), None, query::link("jobs", "node", name)),
                Grouping::Node => {
                    let heading = match (domains.last(), self.pool.topology.first()) {
                        (Some(domain), _) => Some(Heading { name: domain.clone(), link: Some(only(domain)) }),
                        (None, label) => {
                            label.map(|label| Heading { name: format!("no {label}"), link: None })
                        }
                    };
                    (name.clone(), heading, query::link("jobs", "node", name))
                }
            };
            Lane { name, heading, nodes: group.iter().map(|&(_, place)| place).collect(), link }
        };
        self.groups(grouping).into_iter().map(lane).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two blocks of 12 racks of 10 nodes, in the order of their names as text. Each tenth node has GPUs.
    fn pool() -> Pool {
        let node = |nth: usize| {
            let block = format!("b{}", nth / 120);
            let domains = vec![block.clone(), format!("{block}/r{}", nth / 10 % 12)];
            let capacity = vec![8000, if nth.is_multiple_of(10) { 8 } else { 0 }];
            Node { name: format!("n{nth}"), domains, capacity, ..Node::default() }
        };
        let mut nodes: Vec<_> = (0..240).map(node).collect();
        nodes.sort_by(|one, other| one.name.cmp(&other.name));
        Pool { nodes, topology: vec!["block".into(), "rack".into()], ..Pool::default() }
    }

    fn lanes(selection: &Selection, most: usize) -> Vec<Lane> {
        selection.lanes(selection.finest_grouping(most), &Query::default())
    }

    #[test]
    fn lanes_are_the_finest_domains_that_fit_and_each_leads_to_its_nodes() {
        let pool = pool();
        let all = Selection::new(&pool, 0, None, 1..=usize::MAX);
        assert_eq!([240, 24, 23].map(|most| lanes(&all, most).len()), [240, 24, 2]);
        let racks = lanes(&all, 24);
        assert_eq!([2, 10].map(|nth| &racks[nth].name), ["b0/r2", "b0/r10"]);
        assert_eq!(racks[10].link, "timeline?domain=b0%2Fr10");
        let rack = lanes(&Selection::new(&pool, 0, Some("b0/r10"), 1..=usize::MAX), 24);
        assert_eq!(
            (rack.len(), &*rack[0].name, rack[0].heading.as_ref().map(|heading| &*heading.name)),
            (10, "n100", Some("b0/r10"))
        );
    }

    #[test]
    fn with_no_topology_nodes_are_batched_and_those_without_the_resource_are_left_out() {
        let mut pool = Pool { topology: Vec::new(), ..pool() };
        pool.nodes.iter_mut().for_each(|node| node.domains.clear());
        let batches = lanes(&Selection::new(&pool, 1, None, 1..=usize::MAX), 8);
        assert_eq!((&*batches[1].name, &*batches[1].link), ("n30 +2", "timeline?nodes=31-51"));
        let batch = lanes(&Selection::new(&pool, 1, None, 31..=51), 8);
        assert_eq!(batch.iter().map(|lane| &lane.name).collect::<Vec<_>>(), ["n30", "n40", "n50"]);
    }
}
