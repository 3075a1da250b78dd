//! The built-in policies. Each is written against `thorq-policy` alone.

mod adaptive;
mod bottleneck;
mod conservative;
mod easy;
mod fifo;
mod skeleton;

pub use adaptive::Adaptive;
pub use conservative::Conservative;
pub use easy::Easy;
pub use fifo::Fifo;
pub use skeleton::Skeleton;
use thorq_policy::{NEVER_TS, Policy, PolicyInfo, QueuedJob, StartReason, Timeline};

use crate::registry::Scheduler;

/// What a policy is told of each user's past. Working it out takes time, so each gets only what it
/// reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Inputs {
    /// Nothing but the walltimes.
    Walltimes,
    /// Predictions of the waiting jobs.
    Predictions,
    /// Predictions of all jobs, except under the oracle, where it is to see what it would in HPCOpt.
    PredictionsIfLive,
    /// As its prediction, the mean of the last two runtimes.
    LastTwoRuns,
    /// As its `priority_score`, how little its user has used.
    Usage,
}

/// Every policy that comes with thorq.
pub const ALL: &[(&dyn Policy, Inputs)] = &[
    (&Easy, Inputs::Walltimes),
    (&Adaptive, Inputs::Predictions),
    (&Fifo, Inputs::Walltimes),
    (&Conservative, Inputs::Walltimes),
    (&Skeleton::InOrder, Inputs::Walltimes),
    (&Skeleton::ShortestFirst, Inputs::Walltimes),
    (&Skeleton::LongestFirst, Inputs::Walltimes),
    (&Skeleton::FairShare, Inputs::Usage),
    (&Skeleton::Tsafrir, Inputs::LastTwoRuns),
    (&thorq_uarp::Uarp, Inputs::PredictionsIfLive),
];

/// Whether a policy that leaves a job waiting also leaves every identical job behind it waiting, and decides about
/// the others as if those were not there.
pub(crate) fn tries_identical_jobs_in_order(policy: &Scheduler) -> bool {
    let in_order: [&dyn Policy; 5] =
        [&Easy, &Fifo, &Skeleton::InOrder, &Skeleton::ShortestFirst, &Skeleton::LongestFirst];
    matches!(policy, Scheduler::BuiltIn(own, _) if in_order.iter().any(|each| each.info().id == own.info().id))
}

fn built_in(id: &str, description: &str) -> PolicyInfo {
    PolicyInfo::new(id, env!("CARGO_PKG_VERSION"), "thorq", description)
}

/// Starts jobs in order until one must wait, and reserves for that one. Jobs with no possible
/// start are passed over. Returns the jobs behind the reservation.
fn start_until_blocked<'j>(timeline: &mut Timeline, jobs: &'j [QueuedJob]) -> &'j [QueuedJob] {
    let blocked = |job| !timeline.try_start(job, StartReason::InOrder) && timeline.reserve(job) != NEVER_TS;
    jobs.iter().position(blocked).map_or(&[], |head| &jobs[head + 1..])
}
