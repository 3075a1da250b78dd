//! Accounting, apart from its store: what is recorded of pods and jobs, how that adds up, how it reaches
//! the store, and what the store can be asked. `docs/architecture.md` shows how the parts fit.
//!
//! Internal to thorq: only `thorq-policy` is a public API.
//!
//! The database and dumps hold [`RecordedPod`] and [`RecordedJob`] as JSON, so a new field needs a default.

mod account;
mod causes;
mod charges;
pub mod client;
pub mod gangs;
mod job;
pub mod mailbox;
pub mod namespaces;
mod period;
mod pod;
pub mod questions;
mod runs;
pub mod ticket;
mod totals;
mod trace;
pub mod witness;

pub use account::Account;
pub use job::{Advised, Fact, FollowedAdvice, JobEnd, Outcome, RecordedJob};
pub use period::{DAY, Period, whole_second};
pub use pod::{Evidence, PodEnd, PodOutcome, Queueing, RecordedPod};
pub use runs::{JobWithPods, PastJob, PastRun};
pub use totals::{Measure, Totals};
pub use trace::{TraceJob, trace_of};
