//! kube-scheduler's `filter` calls for pods that have come with no gate, and have no plan yet.
//!
//! To refuse such a pod would cost more writes than its waiver has saved. So the call is held for a moment.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use thorq_runtime::write::Target;
use tokio::sync::oneshot;

use crate::messages::Verdict;

/// A call is held until its pod is this old. kube-scheduler looks at no other pod meanwhile, but it takes pods in the
/// order in which they came. So all holds together delay no pod by more than this.
const LONGEST_HOLD: SignedDuration = SignedDuration::from_secs(3);

pub struct FilterCall {
    pub pod: Target,
    pub offered: Arc<[Arc<str>]>,
    pub reply: oneshot::Sender<Verdict>,
}

/// Each with the time at which it must be answered.
#[derive(Default)]
pub struct EarlyCalls(Vec<(FilterCall, Timestamp)>);

impl EarlyCalls {
    pub fn hold(&mut self, call: FilterCall, pod_came: Timestamp) {
        self.0.push((call, pod_came + LONGEST_HOLD));
    }

    pub fn next_due(&self) -> Option<Timestamp> {
        self.0.iter().map(|&(_, until)| until).min()
    }

    /// Takes out the calls for the pods that `is_ready`.
    pub fn take_ready(&mut self, is_ready: impl Fn(&Target) -> bool) -> Vec<FilterCall> {
        self.0.extract_if(.., |(call, _)| is_ready(&call.pod)).map(|(call, _)| call).collect()
    }

    pub fn take_overdue(&mut self, now: Timestamp) -> Vec<FilterCall> {
        self.0.extract_if(.., |(_, until)| *until <= now).map(|(call, _)| call).collect()
    }
}
