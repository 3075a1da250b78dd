//! Nodes, and the shapes of the pods that go on them.

use serde::{Deserialize, Serialize};

use crate::DomainTerm;

/// A place in [`Snapshot::nodes`](crate::Snapshot::nodes).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct NodeId(pub u32);

/// A place in [`Snapshot::shapes`](crate::Snapshot::shapes).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ShapeId(pub u32);

/// One column of every list of amounts in a snapshot. The first is always CPU, in millicores.
/// Memory and storage are in bytes, and the others are counts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ResourceKind {
    /// Kubernetes' name for it.
    pub name: String,
    /// Special hardware, such as a GPU. Pods that don't ask for it are kept off the nodes that
    /// have it while others have room.
    pub scarce: bool,
}

impl ResourceKind {
    /// A resource of this name.
    pub fn new(name: impl Into<String>, scarce: bool) -> Self {
        Self { name: name.into(), scarce }
    }
}

/// A machine of the pool.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Node {
    /// Its name in the cluster.
    pub name: String,
    /// What it offers to pods, per resource.
    pub capacity: Vec<i64>,
    /// What is left now, per resource; negative where it is overcommitted. Room taken by pods that
    /// are not thorq's is gone from here and belongs to no running job, so it never comes back.
    pub free: Vec<i64>,
    /// The exclusions of pods that are not thorq's.
    pub exclusions: Vec<Exclusion>,
}

impl Node {
    /// An empty node.
    pub fn new(name: impl Into<String>, capacity: Vec<i64>) -> Self {
        Self { name: name.into(), free: capacity.clone(), capacity, exclusions: Vec::new() }
    }
}

/// Something that keeps pods apart: a host port, or an anti-affinity term. Two pods cannot share a
/// node if one repels a key that the other carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Exclusion {
    /// Which port or term. It has a meaning within one snapshot only.
    pub key: u32,
    /// The pod has the port, or matches the term.
    pub carries: bool,
    /// The pod cannot be beside one that carries the key.
    pub repels: bool,
}

impl Exclusion {
    /// One pod's part in the exclusion `key`.
    pub const fn new(key: u32, carries: bool, repels: bool) -> Self {
        Self { key, carries, repels }
    }

    /// Whether the two keep their pods apart.
    pub const fn conflicts_with(self, other: Self) -> bool {
        self.key == other.key && (self.repels && other.carries || other.repels && self.carries)
    }
}

/// What identical pods ask of a node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Shape {
    /// One pod's request, per resource.
    pub requests: Vec<i64>,
    /// The nodes whose labels, taints and state allow the pod.
    pub eligible: NodeSet,
    /// What keeps it apart from other pods.
    pub exclusions: Vec<Exclusion>,
    /// What ties it to the domains of its job's other pods, or keeps it out of those.
    #[serde(default)]
    pub domain_terms: Vec<DomainTerm>,
}

impl Shape {
    /// A shape with no exclusions.
    pub fn new(requests: Vec<i64>, eligible: NodeSet) -> Self {
        Self { requests, eligible, exclusions: Vec::new(), domain_terms: Vec::new() }
    }

    /// How many pods of this shape go into `free`, counting no further than `most`.
    #[inline]
    pub fn pods_in(&self, free: &[i64], most: u32) -> u32 {
        let mut pods = most;
        for (&request, &free) in self.requests.iter().zip(free) {
            if request > 0 {
                if free < request {
                    return 0;
                }
                if pods > 1 && free < request.saturating_mul(pods.into()) {
                    pods = (free / request) as u32;
                }
            }
        }
        if self.exclusions.iter().any(|own| own.conflicts_with(*own)) { pods.min(1) } else { pods }
    }
}

/// A set of nodes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct NodeSet(pub(crate) Vec<u64>);

impl NodeSet {
    /// The first `count` nodes.
    pub fn first(count: u32) -> Self {
        (0..count).map(NodeId).collect()
    }

    /// Whether `node` is in the set.
    #[inline]
    pub fn contains(&self, node: NodeId) -> bool {
        self.0.get(node.0 as usize / 64).is_some_and(|word| word >> (node.0 % 64) & 1 == 1)
    }

    /// How many nodes it has.
    #[inline]
    pub fn len(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|&word| word == 0)
    }

    pub(crate) fn add_those_in_both(&mut self, one: &Self, other: &Self) {
        let common = one.0.iter().zip(&other.0).map(|(one, other)| one & other).enumerate();
        for (index, word) in common.filter(|&(_, word)| word != 0) {
            self.0.resize(self.0.len().max(index + 1), 0);
            self.0[index] |= word;
        }
    }

    /// Its nodes, in rising order.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = NodeId> + '_ {
        self.0.iter().zip(0u32..).flat_map(|(&word, index)| {
            let mut rest = word;
            std::iter::from_fn(move || {
                let bit = (rest != 0).then(|| rest.trailing_zeros())?;
                rest &= rest - 1;
                Some(NodeId(index * 64 + bit))
            })
        })
    }
}

impl FromIterator<NodeId> for NodeSet {
    fn from_iter<I: IntoIterator<Item = NodeId>>(nodes: I) -> Self {
        let mut words = Vec::new();
        for node in nodes {
            let index = node.0 as usize / 64;
            if index >= words.len() {
                words.resize(index + 1, 0);
            }
            words[index] |= 1 << (node.0 % 64);
        }
        Self(words)
    }
}
