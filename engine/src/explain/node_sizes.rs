//! A pool's nodes by their size and by what they have free, so that those with too little need no search.

use foldhash::HashMap;
use thorq_policy::{NodeId, Shape, Snapshot};

/// How much of one resource a node has free.
type Free = (i64, NodeId);

pub struct NodeSizes<'a>(Vec<NodesOfSize<'a>>);

/// The nodes that have one capacity.
pub struct NodesOfSize<'a> {
    pub capacity: &'a [i64],
    /// For each resource, the nodes by how much of it they have free, the least first.
    by_free: Vec<Vec<Free>>,
}

impl<'a> NodeSizes<'a> {
    pub fn of(snapshot: &'a Snapshot) -> Self {
        let mut sizes: HashMap<&[i64], Vec<Vec<_>>> = HashMap::default();
        for (node, id) in snapshot.nodes.iter().zip(0..) {
            let columns = sizes.entry(&node.capacity).or_insert_with(|| vec![Vec::new(); node.free.len()]);
            columns.iter_mut().zip(&node.free).for_each(|(column, &free)| column.push((free, NodeId(id))));
        }
        sizes.values_mut().flatten().for_each(|column| column.sort_unstable());
        Self(sizes.into_iter().map(|(capacity, by_free)| NodesOfSize { capacity, by_free }).collect())
    }

    /// In no order.
    pub fn iter(&self) -> impl Iterator<Item = &NodesOfSize<'a>> {
        self.0.iter()
    }
}

impl NodesOfSize<'_> {
    /// Those that have less than `amount` of one resource free.
    pub fn with_less_than(&self, column: usize, amount: i64) -> impl ExactSizeIterator<Item = NodeId> {
        self.split(column, amount).0.iter().map(|&(_, node)| node)
    }

    /// The nodes that have enough of the scarcest requested resource for one pod of `shape`.
    pub fn may_hold(&self, shape: &Shape) -> impl Iterator<Item = NodeId> {
        let asked = shape.requests.iter().enumerate().filter(|&(_, &request)| request > 0);
        let fewest =
            asked.map(|(column, &request)| self.split(column, request).1).min_by_key(|nodes| nodes.len());
        fewest.unwrap_or(&self.by_free[0]).iter().map(|&(_, node)| node)
    }

    fn split(&self, column: usize, amount: i64) -> (&[Free], &[Free]) {
        let nodes = &self.by_free[column];
        nodes.split_at(nodes.partition_point(|&(free, _)| free < amount))
    }
}
