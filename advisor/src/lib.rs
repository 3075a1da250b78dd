//! Which queue would have been cheapest for a finished job: the cost model, and the readers of
//! usage statistics. `docs/how-it-works/cost-model.md` has the formulas.
//!
//! Internal to thorq: only `thorq-policy` is a public API.

mod advice;
mod compact;
mod estimate;
mod pod;
mod queue;
mod recommend;
mod report;
mod run;
mod settle;
pub mod text;
pub mod thor;
pub mod units;

pub use advice::{Advice, Estimate, Peak, PodSetAdvice, Source, round_cost};
pub use pod::{Amounts, PodRequests};
pub use queue::Queue;
pub use recommend::recommend;
pub use report::{Report, ReportError, Subgraph};
pub use run::{Outcome, Run};
pub use settle::{Choice, settle};
