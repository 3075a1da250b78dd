//! The resources of `thorq.dev/v1alpha1`. Their doc comments are what `kubectl explain` shows.
#![allow(missing_docs, reason = "the derive macro makes public items with no docs")]
#![allow(clippy::duplicated_attributes, reason = "printer columns of one type are not duplicates")]

mod pool;
mod preemption;
mod profile;
mod project_limits;
mod queue;
mod schema;
mod share;
mod task_group;
mod window;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
pub use pool::*;
pub use preemption::*;
pub use profile::*;
pub use project_limits::*;
pub use queue::*;
pub use share::*;
pub use task_group::*;
pub use window::*;

/// What a condition says: `Ready`, unless another is named.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Readiness {
    pub ready: bool,
    pub reason: &'static str,
    pub message: String,
}

impl Readiness {
    pub fn ready(reason: &'static str, message: impl Into<String>) -> Self {
        Self { ready: true, reason, message: message.into() }
    }

    pub fn not_ready(reason: &'static str, message: impl Into<String>) -> Self {
        Self { ready: false, reason, message: message.into() }
    }

    /// The conditions to put in place of `present`, where `Ready` is the only one.
    pub fn conditions(
        self,
        generation: Option<i64>,
        present: &[Condition],
        now: jiff::Timestamp,
    ) -> Vec<Condition> {
        vec![self.condition("Ready", generation, present, now)]
    }

    /// As a condition of this type. The time changes only when the status does.
    pub fn condition(
        self,
        type_: &str,
        generation: Option<i64>,
        present: &[Condition],
        now: jiff::Timestamp,
    ) -> Condition {
        let status = if self.ready { "True" } else { "False" };
        let unchanged =
            present.iter().find(|condition| condition.type_ == type_ && condition.status == status);
        Condition {
            type_: type_.into(),
            status: status.into(),
            reason: self.reason.into(),
            message: self.message,
            observed_generation: generation,
            last_transition_time: unchanged
                .map_or(Time(now), |condition| condition.last_transition_time.clone()),
        }
    }
}
