//! One time that a job runs.

use thorq_policy::Seconds;

use crate::overrun::Timing;

/// A run begins when its gang is bound, and is over when each of its pods has ended or is being deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Run {
    /// The first is 1.
    pub number: u32,
    /// How many pods it began with.
    pub gang: u32,
    /// How many of those, or of their replacements, have succeeded.
    pub succeeded: u32,
    /// When it began, and the walltime that it was started with. Repairs keep to this.
    pub timing: Timing,
    /// It went around a job that had to wait.
    pub is_backfilled: bool,
    /// If it has stopped others for being short: the job's own walltime, at which it is stopped in turn.
    pub held_to: Option<Seconds>,
    /// How far its gang has come.
    pub progress: Progress,
}

/// How far the start of a run's gang has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// No pod is bound. If the start fails now, it gives its room back, and was no run.
    Booked,
    /// Some pods are bound, so the start keeps its room and tries the rest again.
    PartBound,
    /// Every pod has been bound.
    Bound,
}
