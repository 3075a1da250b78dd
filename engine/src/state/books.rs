//! What each job has put into the snapshots and the accounts, so that it can be taken out again.
//!
//! When a job changes, all of that is withdrawn and entered anew. There is no other way to edit a
//! snapshot or an account, so nothing can be counted twice.

use smallvec::SmallVec;
use thorq_policy::{self as policy, MilliCpus, Placement, Priority, ProjectId, Seconds, Timestamp};

use super::limits::Taken;
use super::usage::HolderId;
use crate::domains::Ties;
use crate::job::{Blocker, Candidate, JobId, JobTerms, NodeKey, PoolId, User};
use crate::overrun::Timing;
use crate::shares::{Price, Units};

/// Set in the ids of running jobs, and in those of no candidate.
const RUNNING: u64 = 1 << 63;

/// One job's part in the books.
#[derive(Clone, Debug, Default)]
pub(crate) struct Entries {
    /// Keys of [`Queued`].
    pub candidates: SmallVec<[policy::JobId; 1]>,
    /// Keys of [`Holding`].
    pub holdings: SmallVec<[usize; 1]>,
    /// What it takes of limits.
    pub taken: Vec<Taken>,
    /// Keys of its meters among the budgets.
    pub meters: Vec<usize>,
    /// Pods that can take a kept seat now, each with that seat's node.
    pub repairs: Vec<(Candidate, NodeKey)>,
    /// The room that is booked for it while other pods leave.
    pub awaiting: Vec<Awaiting>,
    /// Keys of [`Holding`], for those rooms.
    pub awaited_holdings: Vec<usize>,
    pub blocker: Option<Box<Blocker>>,
    /// What ties its candidates to a domain, if anything does.
    pub ties: Option<Box<Ties>>,
    /// When time alone will change any of this.
    pub expires: Option<Timestamp>,
    /// The job has changed since this was entered.
    pub is_stale: bool,
}

impl Entries {
    /// Whether the job has any room, also what is only booked or kept.
    pub fn holds_room(&self) -> bool {
        !self.holdings.is_empty()
    }

    /// Makes them expire no later than `at`, if that is still to come.
    pub fn expire_by(&mut self, at: Option<Timestamp>, now: Timestamp) {
        if let Some(at) = at.filter(|&at| at > now) {
            self.expires = Some(self.expires.map_or(at, |sooner| sooner.min(at)));
        }
    }
}

/// Room that a job awaits.
#[derive(Clone, Debug)]
pub(crate) struct Awaiting {
    /// Its place among the job's awaited rooms.
    pub place: usize,
    pub placements: Vec<Placement>,
    /// The pods that it is for. None while the job may not be tried.
    pub candidate: Option<Candidate>,
    /// They can start in it now.
    pub is_free: bool,
}

/// What stands behind a job in a snapshot's queue.
#[derive(Clone, Debug)]
pub(crate) struct Queued {
    pub job: JobId,
    pub pool: PoolId,
    pub user: User,
    pub cpus: MilliCpus,
    /// Where its pods go bears on where its job's other candidates may.
    pub has_gang_rules: bool,
    /// Its project and its price, if it must fit in a budget.
    pub budgeted: Option<(ProjectId, Price)>,
    pub candidate: Candidate,
}

/// What stands behind a running job in a snapshot.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Holding {
    pub job: JobId,
    /// None for pods whose nodes are in no pool. They are in no snapshot, but count for their project.
    pub pool: Option<PoolId>,
    pub timing: Timing,
    /// As `timing` said when it was entered.
    pub end: Timestamp,
    pub holder: HolderId,
    pub units: Units,
    /// Only bound pods count as usage.
    pub is_bound: bool,
    pub is_backfilled: bool,
    /// Its job has yet to start there, while other pods leave.
    pub is_awaited: bool,
    /// Its job's level, if that job is preemptible.
    pub preemptible_at: Option<Priority>,
    /// What its prediction goes by.
    pub user: User,
    pub stated_walltime: Option<Seconds>,
    pub gang_cpus: MilliCpus,
}

impl Holding {
    /// Of pods that are not bound.
    pub fn new(
        job: JobId,
        terms: &JobTerms,
        holder: HolderId,
        pool: Option<PoolId>,
        timing: Timing,
        units: Units,
        now: Timestamp,
    ) -> Self {
        Self {
            job,
            pool,
            timing,
            end: timing.expected_end(now),
            holder,
            units,
            is_bound: false,
            is_backfilled: false,
            is_awaited: false,
            preemptible_at: terms.preemptible.map(|_| terms.priority),
            user: terms.user,
            stated_walltime: terms.stated_walltime,
            gang_cpus: MilliCpus::default(),
        }
    }

    /// The id in a snapshot of the holding with this key.
    pub fn id(key: usize) -> policy::JobId {
        policy::JobId(RUNNING | key as u64)
    }

    /// The reverse.
    pub fn key(id: policy::JobId) -> usize {
        (id.0 & !RUNNING) as usize
    }
}
