//! Back-off for a job whose start could not be carried out.

use std::collections::BTreeSet;
use std::sync::Arc;

use thorq_policy::{Seconds, Timestamp};

use super::pods::NodeKey;
use super::terms::Blocker;

const SHORTEST: Seconds = Seconds(4);
const LONGEST: Seconds = Seconds(120);
/// A job that has not been tried for this long starts afresh.
const MEMORY: Seconds = Seconds(30 * 60);

#[derive(Clone, Debug)]
pub(crate) struct Backoff {
    length: Seconds,
    since: Timestamp,
    pub until: Timestamp,
    /// What the job is told meanwhile.
    pub blocker: Blocker,
    /// Where it has been tried, since it last ran out of other nodes to try.
    pub failed_nodes: BTreeSet<NodeKey>,
}

impl Backoff {
    /// The back-off after a start on `nodes` has failed.
    pub fn after(last: Option<Self>, why: Arc<str>, mut nodes: BTreeSet<NodeKey>, now: Timestamp) -> Self {
        let mut length = SHORTEST;
        if let Some(last) = last.filter(|last| last.is_recent(now)) {
            // A sweep's pods fail one by one, and that is one failure.
            length = if now < last.until { last.length } else { Seconds(2 * last.length.0).min(LONGEST) };
            if last.failed_nodes.is_disjoint(&nodes) {
                nodes.extend(last.failed_nodes);
            }
        }
        Self {
            length,
            since: now,
            until: now + length,
            blocker: Blocker::BackingOff(why),
            failed_nodes: nodes,
        }
    }

    /// The back-off after a run was stopped, with pods that never ran on `nodes`.
    pub fn after_stop(why: Arc<str>, nodes: BTreeSet<NodeKey>, until: Timestamp, now: Timestamp) -> Self {
        Self { length: SHORTEST, since: now, until, blocker: Blocker::Stopped(why), failed_nodes: nodes }
    }

    pub fn is_recent(&self, now: Timestamp) -> bool {
        now < self.until + MEMORY
    }

    /// New nodes may be all that was missing. A short pause remains, so that on a cluster whose
    /// nodes keep changing a hopeless job does not hold its room all the time.
    pub fn shorten(&mut self) {
        if matches!(self.blocker, Blocker::BackingOff(_)) {
            self.until = self.until.min(self.since + SHORTEST);
        }
    }
}
