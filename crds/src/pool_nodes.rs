//! Each pool's nodes, in the form that snapshots need. It can be kept until the nodes change.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use kube::ResourceExt;
use thorq_policy::{
    DomainId, DomainTerm, Level, Node, NodeId, NodeSet, Relation, ResourceKind, Shape, Snapshot, TermPart,
};

use crate::WorkerPool;
use crate::catalog::Catalog;
use crate::placement::{NodeFacts, NodeRules};
use crate::pod_terms::{Spread, TermKind};
use crate::requests::{self, Amounts};
use crate::selector::Selector;

/// The nodes of one pool.
#[derive(Default)]
pub struct PoolNodes {
    /// Their names, by id.
    pub names: Vec<Arc<str>>,
    /// Their ids, by name.
    pub ids: HashMap<Arc<str>, NodeId>,
    /// A node that this pool selects and another has: (node, that pool).
    pub lost: Option<(String, String)>,
    /// Those that are cordoned, not ready or being deleted, each with which of those it is.
    pub unusable: BTreeMap<NodeId, &'static str>,
    facts: Vec<NodeFacts>,
    resources: Vec<ResourceKind>,
    empty: Vec<Node>,
    topology: Vec<Arc<Level>>,
    /// For pods' own terms, by the label's key. To those a domain is a value of that one label, and not a path.
    levels: HashMap<String, Arc<Level>>,
    eligible: HashMap<NodeRules, NodeSet>,
    barred: HashMap<NodeRules, Arc<BarredNodes>>,
}

/// The nodes that a pod selects and may not use, by what keeps it off, such as `cordoned`.
pub type BarredNodes = BTreeMap<String, Vec<NodeId>>;

/// Deals `nodes` out to the catalog's pools, which come back by name.
pub fn by_pool<'n>(
    catalog: &Catalog,
    nodes: impl Iterator<Item = &'n NodeFacts>,
) -> BTreeMap<String, PoolNodes> {
    let mut pools: BTreeMap<_, _> =
        catalog.pools.keys().map(|name| (name.clone(), PoolNodes::default())).collect();
    for node in nodes {
        let Some(winner) = catalog.pool_of_node(&node.labels) else { continue };
        for ((name, pool), entry) in pools.iter_mut().zip(catalog.pools.values()) {
            let Some(selector) = entry.object.as_ref().map(|pool| &pool.spec.node_selector) else { continue };
            if Some(name) == winner.metadata.name.as_ref() {
                pool.facts.push(node.clone());
            } else if selector.matches(&node.labels)
                && selector.is_empty() == winner.spec.node_selector.is_empty()
            {
                pool.lost.get_or_insert_with(|| (node.name.clone(), winner.name_any()));
            }
        }
    }
    for (name, nodes) in &mut pools {
        nodes.divide(catalog.pool(name).map_or(&[], |pool| &pool.spec.topology));
        nodes.measure();
    }
    pools
}

impl PoolNodes {
    /// Those whose labels `selector` matches.
    pub fn selected_by(&self, selector: &Selector) -> NodeSet {
        self.facts
            .iter()
            .zip(0..)
            .filter(|(node, _)| selector.matches(&node.labels))
            .map(|(_, id)| NodeId(id))
            .collect()
    }

    /// Numbers the nodes domain by domain, and works out the levels. A domain is named by its whole path.
    fn divide(&mut self, topology: &[String]) {
        let values = |node: &NodeFacts| -> Vec<String> {
            topology.iter().map_while(|label| node.labels.get(label).cloned()).collect()
        };
        self.facts.sort_by_cached_key(values);
        let paths: Vec<_> = self.facts.iter().map(values).collect();
        let level = |(depth, label): (usize, &String)| {
            Arc::new(Level::new(label, paths.iter().map(|path| Some(path.get(..=depth)?.join("/")))))
        };
        self.topology = topology.iter().enumerate().map(level).collect();
    }

    /// The `part` that a pod with these `rules` has in the term `key`, which goes by the node label `label`.
    pub fn domain_term(
        &mut self,
        key: u32,
        kind: TermKind,
        label: &str,
        part: TermPart,
        rules: &NodeRules,
    ) -> DomainTerm {
        let values = self.facts.iter().map(|node| node.labels.get(label).cloned());
        let level =
            self.levels.entry(label.into()).or_insert_with(|| Arc::new(Level::new(label, values))).clone();
        let relation = match kind {
            TermKind::Affinity => Relation::Together,
            TermKind::AntiAffinity => Relation::Apart,
            TermKind::Spread(spread) => Relation::Spread {
                max_skew: spread.max_skew,
                among: self.spread_among(&level, spread, rules),
            },
        };
        DomainTerm::new(key, level, relation, part)
    }

    /// The domains that kube-scheduler compares, when it judges whether a pod with these `rules` is spread.
    fn spread_among(&self, level: &Level, spread: Spread, rules: &NodeRules) -> Vec<DomainId> {
        let counts = |node: &NodeFacts| {
            node.labels.contains_key(level.label())
                && (!spread.honors_affinity || rules.selects(node))
                && (!spread.honors_taints || rules.tolerates(node))
        };
        let nodes = self.facts.iter().zip(0..).filter(|(node, _)| counts(node));
        let domains = level.domains_of(nodes.map(|(_, id)| NodeId(id)));
        if domains.len() < spread.min_domains as usize { Vec::new() } else { domains }
    }

    fn measure(&mut self) {
        let offered = self.facts.iter().flat_map(|node| &node.allocatable);
        let others = offered.filter(|(name, has)| **has > 0 && *name != requests::CPU);
        let others: BTreeSet<_> = others.map(|(name, _)| name.as_str()).collect();
        let kind = |name| ResourceKind::new(name, requests::is_device(name));
        self.resources = [requests::CPU].into_iter().chain(others).map(kind).collect();
        self.empty =
            self.facts.iter().map(|node| Node::new(&node.name, self.row(&node.allocatable))).collect();
        let with_ids = self.facts.iter().zip(0..);
        self.unusable = with_ids.filter_map(|(node, id)| Some((NodeId(id), node.unusable?))).collect();
        self.names = self.facts.iter().map(|node| node.name.as_str().into()).collect();
        self.ids = self.names.iter().cloned().zip((0..).map(NodeId)).collect();
    }

    /// What a pod with the pool's tolerations could use of each resource, if no other were there; or
    /// with `usable` false, what it could not.
    pub fn total(&self, pool: &WorkerPool, usable: bool) -> Amounts {
        let (rules, mut total) = (pool.spec.rules(), Amounts::new());
        for (name, &amount) in
            self.facts.iter().filter(|node| rules.allow(node) == usable).flat_map(|node| &node.allocatable)
        {
            let sum = total.entry(name.clone()).or_default();
            *sum = sum.saturating_add(amount);
        }
        total
    }

    /// What all its nodes offer of each resource.
    pub fn allocatable(&self) -> impl Iterator<Item = (&str, i64)> {
        let sum =
            |column: usize| self.empty.iter().map(|node| node.capacity[column]).fold(0, i64::saturating_add);
        self.resources.iter().enumerate().map(move |(column, kind)| (kind.name.as_str(), sum(column)))
    }

    /// The columns of its snapshots.
    pub fn resources(&self) -> &[ResourceKind] {
        &self.resources
    }

    /// The pool as if no pod were on it.
    pub fn empty_snapshot(&self) -> Snapshot {
        let mut snapshot = Snapshot::default();
        snapshot.resources = self.resources.clone();
        snapshot.nodes = self.empty.clone();
        snapshot.topology = self.topology.clone();
        snapshot.total_cpus();
        snapshot
    }

    /// `amounts` in the order of the snapshot's resources.
    pub fn row(&self, amounts: &Amounts) -> Vec<i64> {
        self.resources.iter().map(|kind| amounts.get(&kind.name).copied().unwrap_or(0)).collect()
    }

    /// The shape of a pod. If it asks for a resource that no node offers, no node is eligible.
    pub fn shape(&mut self, requests: &Amounts, rules: &NodeRules) -> Shape {
        let offered = self.lacking(requests).is_none();
        Shape::new(self.row(requests), if offered { self.allowed_by(rules) } else { NodeSet::default() })
    }

    /// One of these resources that no node offers.
    pub fn lacking<'r>(&self, requests: &'r Amounts) -> Option<&'r str> {
        requests.keys().map(String::as_str).find(|name| self.resources.iter().all(|kind| kind.name != *name))
    }

    /// The nodes that a taint or their state keeps from a pod with these rules.
    pub fn barred_to(&mut self, rules: &NodeRules) -> Arc<BarredNodes> {
        let find = || {
            let mut barred = BarredNodes::new();
            for (node, id) in self.facts.iter().zip(0..) {
                if let Some(cause) = rules.what_keeps_off(node) {
                    barred.entry(cause).or_default().push(NodeId(id));
                }
            }
            Arc::new(barred)
        };
        self.barred.entry(rules.clone()).or_insert_with(find).clone()
    }

    /// The nodes that a pod with these rules may use.
    fn allowed_by(&mut self, rules: &NodeRules) -> NodeSet {
        if let Some(known) = self.eligible.get(rules) {
            return known.clone();
        }
        if self.eligible.len() > 4096 {
            self.eligible.clear();
            self.barred.clear();
        }
        let allowed = self.facts.iter().zip(0..).filter(|(node, _)| rules.allow(node));
        self.eligible.entry(rules.clone()).or_insert(allowed.map(|(_, id)| NodeId(id)).collect()).clone()
    }
}
