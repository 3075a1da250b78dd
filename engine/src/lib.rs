//! thorq's scheduling engine: the job, the one state and the one cycle that decide when jobs start, and
//! the simulations that drive them for expected starts, forecasts and replay.
//!
//! It has no clock and does no I/O. Internal to thorq: only `thorq-policy` is a public API.

pub mod check;
pub mod cycle;
mod domains;
pub mod expected;
pub mod explain;
pub mod history;
pub mod job;
pub mod overrun;
pub mod plugin;
pub mod policies;
pub mod preemption;
pub mod rank;
pub mod registry;
pub mod replay;
pub mod shares;
mod simulated;
pub mod state;
pub mod window;

use thorq_policy::{Policy, Snapshot};

/// Asks `policy` for a decision, and keeps the part of it that is sound.
pub fn plan(policy: &dyn Policy, snapshot: &Snapshot) -> check::Plan {
    check::check(snapshot, policy.decide(snapshot))
}
