//! What running jobs take of the limits, and add to their projects' usage.

use thorq_policy::{Charge, Limit, LimitId, NEVER_TS, ProjectId, Seconds, Timestamp};

use super::layout::ProjectLayout;
use crate::job::JobTerms;
use crate::shares::{Claim, Ledger, Running, Units};

/// What one job takes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Footprint {
    pub project: ProjectId,
    pub queue_limit: Option<LimitId>,
    /// Of all the room that it holds, also what is only booked or kept.
    pub held: Units,
    /// Of its bound pods, which alone count as usage.
    pub bound: Units,
    pub has_known_end: bool,
}

impl Footprint {
    /// That of a job with these terms, before any of its pods is counted.
    pub fn none(terms: &JobTerms) -> Self {
        let JobTerms { project, queue_limit, .. } = *terms;
        Self { project, queue_limit, held: Units(0), bound: Units(0), has_known_end: true }
    }

    pub fn include(&mut self, units: Units, are_bound: bool, have_known_end: bool) {
        self.held = self.held + units;
        if are_bound {
            self.bound = self.bound + units;
        }
        self.has_known_end &= have_known_end;
    }
}

#[derive(Clone, Default)]
pub(crate) struct Accounts {
    pub window: Seconds,
    projects: Vec<ProjectAccount>,
    limits: Vec<LimitAccount>,
    /// The projects whose usage may have changed since their ledgers were last brought up to date.
    unsettled: Vec<ProjectId>,
}

#[derive(Clone)]
struct ProjectAccount {
    layout: ProjectLayout,
    /// In millionths of a unit.
    usage: i128,
    /// Of its pods that never end, and are no job's.
    long_lived: Units,
}

/// More can be taken than there is, after an edit.
#[derive(Clone)]
struct LimitAccount {
    whole: u64,
    taken: i128,
    /// By jobs with no known end.
    taken_for_good: i128,
}

impl Accounts {
    pub fn new(projects: &[ProjectLayout], limits: &[Limit], window: Seconds) -> Self {
        let limit = |limit: &Limit| LimitAccount { whole: limit.left, taken: 0, taken_for_good: 0 };
        let project = |&layout| ProjectAccount { layout, usage: 0, long_lived: Units(0) };
        Self {
            window,
            projects: projects.iter().map(project).collect(),
            limits: limits.iter().map(limit).collect(),
            unsettled: (0..projects.len() as u32).map(ProjectId).collect(),
        }
    }

    pub fn add(&mut self, footprint: &Footprint) {
        self.change(footprint, 1);
    }

    pub fn remove(&mut self, footprint: &Footprint) {
        self.change(footprint, -1);
    }

    fn change(&mut self, footprint: &Footprint, sign: i128) {
        for charge in self.charges(footprint.project, footprint.queue_limit, footprint.held) {
            self.take((charge, footprint.has_known_end), sign);
        }
        self.projects[footprint.project.0 as usize].usage += sign * i128::from(footprint.bound.0);
        self.unsettled.push(footprint.project);
    }

    /// Takes a charge from its limit, or with a negative `sign` gives it back.
    pub fn take(&mut self, (charge, has_known_end): (Charge, bool), sign: i128) {
        let limit = &mut self.limits[charge.limit.0 as usize];
        limit.taken += sign * i128::from(charge.amount);
        if !has_known_end {
            limit.taken_for_good += sign * i128::from(charge.amount);
        }
    }

    /// Says whether that is news.
    pub fn set_limit(&mut self, limit: LimitId, whole: u64) -> bool {
        std::mem::replace(&mut self.limits[limit.0 as usize].whole, whole) != whole
    }

    /// Says whether that is news.
    pub fn set_long_lived(&mut self, project: ProjectId, units: Units) -> bool {
        let before = std::mem::replace(&mut self.projects[project.0 as usize].long_lived, units);
        let footprint =
            |units| Footprint { project, queue_limit: None, held: units, bound: units, has_known_end: false };
        self.remove(&footprint(before));
        self.add(&footprint(units));
        before != units
    }

    /// Enters in the ledgers that usage has changed at `now`.
    pub fn settle(&mut self, now: Timestamp) {
        for project in self.unsettled.drain(..) {
            let account = &mut self.projects[project.0 as usize];
            let (ledger, usage) = (&mut account.layout.ledger, Units(account.usage as u64).as_f64());
            if usage != ledger.usage {
                ledger.advance(now.0 as f64, self.window);
                ledger.usage = usage;
            }
        }
    }

    /// What so many units of a project's take, and one place under `queue_limit`.
    pub fn charges(
        &self,
        project: ProjectId,
        queue_limit: Option<LimitId>,
        units: Units,
    ) -> impl Iterator<Item = Charge> + use<> {
        let project_limit = self.projects[project.0 as usize].layout.limit;
        let of_queue = queue_limit.map(|limit| Charge::new(limit, 1));
        of_queue.into_iter().chain(project_limit.map(|limit| Charge::new(limit, units.thousandths())))
    }

    /// Whether the project's limit has so many units left.
    pub fn allows(&self, project: ProjectId, units: Units) -> bool {
        self.charges(project, None, units).all(|charge| {
            let limit = &self.limits[charge.limit.0 as usize];
            charge.amount <= limit.less(limit.taken)
        })
    }

    /// Writes what is left into a snapshot's limits.
    pub fn show_limits(&self, shown: &mut [Limit]) {
        for (shown, limit) in shown.iter_mut().zip(&self.limits) {
            shown.left = limit.less(limit.taken);
            shown.left_eventually = limit.less(limit.taken_for_good);
        }
    }

    pub fn project_count(&self) -> usize {
        self.projects.len()
    }

    pub fn ledger(&self, project: ProjectId, now: Timestamp) -> Ledger {
        let mut ledger = self.projects[project.0 as usize].layout.ledger;
        ledger.advance(now.0 as f64, self.window);
        ledger
    }

    /// Where each project stands. `held` has the project, the units and the expected end of all
    /// room that jobs hold.
    pub fn claims(
        &self,
        held: impl Iterator<Item = (ProjectId, Units, Timestamp)>,
        now: Timestamp,
    ) -> Vec<Claim> {
        let mut running = vec![Running::default(); self.projects.len()];
        let long_lived = self.projects.iter().zip(0..).filter(|(account, _)| account.long_lived.0 > 0);
        let long_lived = long_lived.map(|(account, id)| (ProjectId(id), account.long_lived, NEVER_TS));
        for (project, units, end) in held.chain(long_lived) {
            running[project.0 as usize].add(units.as_f64(), end - now, self.window);
        }
        let claim = |((account, running), id): ((&ProjectAccount, Running), u32)| {
            running.claim(account.layout.claim, &self.ledger(ProjectId(id), now))
        };
        self.projects.iter().zip(running).zip(0..).map(claim).collect()
    }
}

impl LimitAccount {
    fn less(&self, taken: i128) -> u64 {
        (i128::from(self.whole) - taken).max(0) as u64
    }
}
