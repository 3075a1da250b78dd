//! Times at which nodes take no job, or only some jobs.

use serde::{Deserialize, Serialize};

use crate::{NodeId, NodeSet, Timestamp};

/// Lets a job use the nodes of the closures that are [open to](Closure::open_to) it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Pass(pub u32);

/// A NodeWindow: nodes that are set aside, once or again and again. A [`Timeline`](crate::Timeline) starts no
/// job on them, and reserves for none, that would still run there when they close.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Closure {
    /// Its name.
    pub name: String,
    /// Those of the pool's nodes that it covers.
    pub nodes: NodeSet,
    /// When they close, and when they open again, in order. Of a closure that recurs only the next times
    /// are given, and the last of those never ends.
    pub times: Vec<(Timestamp, Timestamp)>,
    /// In rising order. There are none for maintenance.
    pub open_to: Vec<Pass>,
}

impl Closure {
    /// The first of its times that a job with this `pass` would meet, if it ran on its nodes `from` one time `to` another.
    #[inline]
    pub fn met_by(
        &self,
        pass: Option<Pass>,
        from: Timestamp,
        to: Timestamp,
    ) -> Option<(Timestamp, Timestamp)> {
        let next = self.times.get(self.times.partition_point(|&(_, end)| end <= from));
        let has_pass = || pass.is_some_and(|pass| self.open_to.binary_search(&pass).is_ok());
        next.copied().filter(|&(start, _)| start < to && !has_pass())
    }

    /// Whether it keeps such a job off `node`.
    #[inline]
    pub fn bars(&self, node: NodeId, pass: Option<Pass>, from: Timestamp, to: Timestamp) -> bool {
        self.nodes.contains(node) && self.met_by(pass, from, to).is_some()
    }
}
