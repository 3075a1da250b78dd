//! The contract between thorq and its scheduling policies.
//!
//! A [`Policy`] is a pure function from a [`Snapshot`] to a [`Decision`]: it has no clock, no
//! unseeded randomness and no memory between calls. It decides order and timing. The
//! [`Timeline`] finds the nodes.
//!
//! ```
//! use thorq_policy::{Decision, Policy, PolicyInfo, Snapshot, StartReason, Timeline};
//!
//! struct FirstFit;
//!
//! impl Policy for FirstFit {
//!     fn info(&self) -> PolicyInfo {
//!         PolicyInfo::new("FIRST_FIT", "1", "you", "Starts whatever fits, in order")
//!     }
//!
//!     fn decide(&self, snapshot: &Snapshot) -> Decision {
//!         let mut timeline = Timeline::new(snapshot);
//!         for job in &snapshot.queued_jobs {
//!             timeline.try_start(job, StartReason::InOrder);
//!         }
//!         timeline.finish("FIRST_FIT")
//!     }
//! }
//!
//! assert!(FirstFit.decide(&Snapshot::default()).dispatches.is_empty());
//! ```

mod allowance;
mod arrangement;
mod calendar;
mod closure;
mod decision;
mod domain_packing;
mod earliest;
mod gang_rules;
mod job;
mod lines;
mod node;
mod packing;
mod priority;
mod skeleton;
mod snapshot;
mod spacing;
mod timeline;
mod topology;
mod units;
pub mod wire;

pub use closure::{Closure, Pass};
pub use decision::{Decision, Dispatch, Policy, PolicyInfo, Reservation, StartReason, is_valid_policy_id};
pub use gang_rules::{DomainTerm, GangRule, Relation, TermPart};
pub use job::{
    Charge, EstimateSource, JobId, Placement, PodSet, Prediction, ProjectId, QueuedJob, RunningJob, UserId,
};
pub use node::{Exclusion, Node, NodeId, NodeSet, ResourceKind, Shape, ShapeId};
pub use priority::{Priority, UnknownPriority};
pub use skeleton::backfill_skeleton;
pub use snapshot::{Limit, LimitId, Snapshot};
pub use timeline::{Timeline, earliest_start_for};
pub use topology::{Domain, DomainId, Level, LevelId};
pub use units::{MilliCpus, NEVER_TS, Seconds, Timestamp};
