//! What the extender's other parts tell or ask the planner.

use std::sync::Arc;
use std::time::Duration;

use thorq_crds::api::Proposal;
use thorq_runtime::watch::Outage;
use thorq_runtime::write::Target;
use tokio::sync::oneshot;

use crate::executor::BindReply;
use crate::index::Update;
use crate::state_copy::StateCopy;
use crate::writes::{JobWrite, Outcome, PodWrite};

pub enum Message {
    Update(Update),
    /// The index holds all that exists.
    Synced,
    /// A needed watch is down, so the index may be out of date until it has synced again.
    Stale(Outage),
    /// Whether the kube-scheduler beside us holds the lease.
    Leading(bool),
    Filter {
        pod: Target,
        offered: Arc<[Arc<str>]>,
        reply: oneshot::Sender<Verdict>,
    },
    Bind {
        pod: Target,
        node: Arc<str>,
        reply: BindReply,
    },
    /// The `bind` call of this pod is about to come, and only so many more can be held.
    Crowded {
        pod: Target,
        calls_left: usize,
    },
    Wrote(PodWrite, Outcome),
    WroteJob(JobWrite, Outcome),
    /// Asks for a copy of the state with these proposals, and how long that took. A planner that stands by does not answer, and
    /// one that cannot take over says why.
    CopyState(Vec<Proposal>, oneshot::Sender<Result<(StateCopy, Duration), Outage>>),
}

/// The answer to `filter`.
#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Use(Arc<str>),
    Hold(&'static str),
    Inactive,
}
