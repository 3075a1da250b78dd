//! Finds the jobs to stop so that another can start. `docs/administrators/preemption.md` has the rules.
//!
//! Nothing here changes the state: the [cycle](crate::cycle) books what is found.

mod choice;
mod domains;
mod owners;
mod releases;
mod room;
mod search;
mod short_jobs;

pub(crate) use choice::Choice;
pub(crate) use short_jobs::WasteAllowance;
use thorq_policy::Seconds;

/// How long a stop is expected to take. Meanwhile the job holds its room, and does no work.
pub const TIME_TO_STOP: Seconds = Seconds(30);
/// How long a job is expected to take to read its checkpoint.
pub const TIME_TO_RESUME: Seconds = Seconds(60);
/// Room stays booked for the job that asked so long after it should have come free.
pub const ROOM_KEPT_FOR: Seconds = Seconds(30);

/// Why one job may stop another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reason {
    /// It has a higher level.
    Priority,
    /// The other has borrowed what its project owns.
    Ownership,
    /// It is short, and the other is long.
    ShortJobs,
}

/// What a pool allows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rules {
    /// With none, nothing is preempted.
    pub reasons: Vec<Reason>,
    /// Room that is expected so soon is waited for.
    pub patience: Seconds,
    /// A younger run is left alone.
    pub min_runtime: Seconds,
    /// So long after its stop, a victim's remaining pods are deleted.
    pub max_grace: Seconds,
    /// A job that has been stopped so often is not stopped for a short job.
    pub max_per_job: u32,
}

impl Default for Rules {
    fn default() -> Self {
        Self {
            reasons: Vec::new(),
            patience: Seconds(120),
            min_runtime: Seconds(0),
            max_grace: Seconds(120),
            max_per_job: 3,
        }
    }
}

impl Rules {
    /// Whether jobs are stopped for this reason.
    pub fn allow(&self, reason: Reason) -> bool {
        self.reasons.contains(&reason)
    }
}

/// Why a job may be stopped, and what it then loses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Preemptible {
    /// Its queue says so. It starts over.
    ByQueue,
    /// It has volunteered, and starts over.
    Restart,
    /// It has volunteered, and saves its work at this interval.
    Checkpoint(Seconds),
}

impl Preemptible {
    /// The interval of a job that states none.
    pub const CHECKPOINT_INTERVAL: Seconds = Seconds(300);

    /// What it spends, after a stop, before it does any work.
    pub fn time_to_resume(self) -> Seconds {
        if let Self::Checkpoint(_) = self { TIME_TO_RESUME } else { Seconds(0) }
    }

    /// How much of this much `work` outlasts a stop.
    pub fn saved(self, work: Seconds) -> Seconds {
        match self {
            Self::Checkpoint(interval) => Seconds(work.0 - work.0 % interval.0.max(1)),
            Self::ByQueue | Self::Restart => Seconds(0),
        }
    }
}
