//! The domains that nodes are in, such as racks and zones.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::NodeId;

/// A place in [`Snapshot::topology`](crate::Snapshot::topology).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct LevelId(pub u32);

/// A place in [`Level::domains`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct DomainId(pub u32);

/// One way to divide a pool's nodes, such as into racks. Each node is in exactly one of its domains.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Level {
    label: String,
    domains: Vec<Domain>,
    /// By node.
    domain_ids: Vec<DomainId>,
}

/// Nodes that are close to each other, such as one rack.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Domain {
    /// None for a node that lacks the label. Nothing says what such a node is close to, so it stands alone.
    pub name: Option<String>,
    /// In rising order.
    pub nodes: Vec<NodeId>,
}

impl Level {
    /// The level of the node label `label`. `names` has the name of each node's domain, in the order of the nodes.
    pub fn new(label: impl Into<String>, names: impl IntoIterator<Item = Option<String>>) -> Self {
        let mut level = Self { label: label.into(), domains: Vec::new(), domain_ids: Vec::new() };
        let mut ids = BTreeMap::new();
        for (name, node) in names.into_iter().zip(0..) {
            let unused = DomainId(level.domains.len() as u32);
            let id = name.clone().map_or(unused, |name| *ids.entry(name).or_insert(unused));
            if id == unused {
                level.domains.push(Domain { name, nodes: Vec::new() });
            }
            level.domains[id.0 as usize].nodes.push(NodeId(node));
            level.domain_ids.push(id);
        }
        level
    }

    /// The node label that it goes by.
    pub fn label(&self) -> &str {
        &self.label
    }

    /// By their ids.
    pub fn domains(&self) -> &[Domain] {
        &self.domains
    }

    /// The domain with this id.
    #[inline]
    pub fn domain(&self, id: DomainId) -> &Domain {
        &self.domains[id.0 as usize]
    }

    /// The domain that `node` is in.
    #[inline]
    pub fn domain_of(&self, node: NodeId) -> DomainId {
        self.domain_ids[node.0 as usize]
    }

    /// The same, unless the node lacks the label.
    #[inline]
    pub fn named_domain_of(&self, node: NodeId) -> Option<DomainId> {
        let id = self.domain_of(node);
        self.domain(id).name.is_some().then_some(id)
    }

    /// The domains that `nodes` are in, each once and in rising order.
    pub fn domains_of(&self, nodes: impl IntoIterator<Item = NodeId>) -> Vec<DomainId> {
        let mut ids: Vec<_> = nodes.into_iter().map(|node| self.domain_of(node)).collect();
        ids.sort_unstable();
        ids.dedup();
        ids
    }
}
