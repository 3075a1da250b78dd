//! What running jobs take of the limits: those of queues, and the quotas of projects and their users.

use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;
use thorq_policy::{Charge, Limit, LimitId, ProjectId};

use crate::job::{JobTerms, PoolId};
use crate::shares::{Load, ProjectLayout, Quota, UserKey};

pub(crate) type Charges = SmallVec<[Charge; 4]>;

/// What has been taken of a limit, so that it can be given back.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Taken {
    pub charge: Charge,
    pub has_known_end: bool,
}

#[derive(Clone, Default)]
pub(crate) struct Limits {
    projects: Arc<[ProjectLayout]>,
    /// By their ids: first those of the layout, and then the copies that users have been given.
    accounts: Vec<Account>,
    first_of_users: u32,
    /// By the limit that it is a copy of.
    of_users: HashMap<(LimitId, UserKey), LimitId>,
}

/// More can be taken than there is, after an edit.
#[derive(Clone)]
struct Account {
    /// The layout's limit that it is, or is a copy of.
    original: LimitId,
    whole: u64,
    taken: i128,
    /// By jobs with no known end.
    taken_for_good: i128,
    /// How much `whole` will grow as other limits are given back.
    to_come: u64,
}

/// `project`, its parent, and so on to the top.
pub(crate) fn lineage_ids(projects: &[ProjectLayout], project: ProjectId) -> impl Iterator<Item = ProjectId> {
    std::iter::successors(Some(project), |below| projects[below.0 as usize].parent)
}

/// The layouts of those projects.
pub(crate) fn lineage(
    projects: &[ProjectLayout],
    project: ProjectId,
) -> impl Iterator<Item = &ProjectLayout> {
    lineage_ids(projects, project).map(|id| &projects[id.0 as usize])
}

impl Limits {
    pub fn new(projects: Arc<[ProjectLayout]>, limits: &[Limit]) -> Self {
        let account = |(limit, id): (&Limit, u32)| Account::new(LimitId(id), limit.left);
        let accounts = limits.iter().zip(0..).map(account).collect();
        Self { projects, accounts, first_of_users: limits.len() as u32, of_users: HashMap::default() }
    }

    /// This limit and those after it are each one user's.
    pub fn first_of_users(&self) -> LimitId {
        LimitId(self.first_of_users)
    }

    pub fn original(&self, limit: LimitId) -> LimitId {
        self.accounts[limit.0 as usize].original
    }

    /// What pods with this `load` take of the quotas of `project`, of those above it, and of `user` there.
    pub fn for_pods(
        &mut self,
        project: ProjectId,
        user: Option<UserKey>,
        pool: Option<PoolId>,
        load: &Load,
    ) -> Charges {
        let (mut charges, mut per_user) = (Charges::new(), Charges::new());
        for quota in lineage(&self.projects, project).flat_map(|project| &project.quotas) {
            let amount = load.amount_of(quota.measure);
            if amount > 0 && (quota.pool.is_none() || quota.pool == pool) {
                charges.push(Charge::new(quota.limit, amount));
                per_user.extend(quota.per_user.map(|limit| Charge::new(limit, amount)));
            }
        }
        if let Some(user) = user {
            charges.extend(per_user.into_iter().map(|charge| self.for_user(charge, user)));
        }
        charges
    }

    /// The places that a job takes among those that may run at once.
    pub fn for_job(&mut self, terms: &JobTerms) -> Charges {
        let one_of = |limit| Charge::new(limit, 1);
        let per_user =
            lineage(&self.projects, terms.project).filter_map(|project| project.running_jobs_per_user);
        let mut charges: Charges = per_user.map(one_of).collect();
        charges.iter_mut().for_each(|charge| *charge = self.for_user(*charge, terms.user_key));
        charges.extend(terms.queue_limit.map(one_of));
        charges
    }

    /// The same charge, on the copy of its limit that is `user`'s.
    fn for_user(&mut self, charge: Charge, user: UserKey) -> Charge {
        let copy = self.of_users.entry((charge.limit, user)).or_insert_with(|| {
            self.accounts.push(Account::new(charge.limit, self.accounts[charge.limit.0 as usize].whole));
            LimitId(self.accounts.len() as u32 - 1)
        });
        Charge::new(*copy, charge.amount)
    }

    /// Whether a job could ever have to wait for `limit`.
    pub fn is_binding(&self, limit: LimitId) -> bool {
        self.accounts[limit.0 as usize].whole != Quota::UNLIMITED
    }

    pub fn take(&mut self, taken: Taken) {
        self.change(taken, 1);
    }

    pub fn give_back(&mut self, taken: Taken) {
        self.change(taken, -1);
    }

    fn change(&mut self, Taken { charge, has_known_end }: Taken, sign: i128) {
        let account = &mut self.accounts[charge.limit.0 as usize];
        account.taken += sign * i128::from(charge.amount);
        if !has_known_end {
            account.taken_for_good += sign * i128::from(charge.amount);
        }
    }

    /// Says whether that is news.
    pub fn set_whole(&mut self, limit: LimitId, whole: u64) -> bool {
        std::mem::replace(&mut self.accounts[limit.0 as usize].whole, whole) != whole
    }

    /// Sets what is left of a limit that depends on others: now, and once the jobs with a known end have ended.
    pub fn set_left(&mut self, limit: LimitId, now: u64, eventually: u64) {
        let whole = self.used(limit).saturating_add(now).min(Quota::UNLIMITED - 1);
        let account = &mut self.accounts[limit.0 as usize];
        account.whole = whole;
        account.to_come = eventually.saturating_sub(account.less(account.taken_for_good));
    }

    /// What is left of a limit. It is negative if more has been taken than there is.
    pub fn balance(&self, limit: LimitId) -> i128 {
        let account = &self.accounts[limit.0 as usize];
        i128::from(account.whole) - account.taken
    }

    /// Whether so much is left.
    pub fn allow(&self, charges: &[Charge]) -> bool {
        charges.iter().all(|charge| {
            let account = &self.accounts[charge.limit.0 as usize];
            charge.amount <= account.less(account.taken)
        })
    }

    pub fn used(&self, limit: LimitId) -> u64 {
        u64::try_from(self.accounts[limit.0 as usize].taken).unwrap_or(u64::MAX)
    }

    /// By jobs with no known end.
    pub fn used_for_good(&self, limit: LimitId) -> u64 {
        u64::try_from(self.accounts[limit.0 as usize].taken_for_good).unwrap_or(u64::MAX)
    }

    /// Writes what is left into a snapshot's limits, which begin with those of the layout.
    pub fn show(&self, shown: &mut Vec<Limit>) {
        for account in &self.accounts[shown.len()..] {
            shown.push(shown[account.original.0 as usize].clone());
        }
        for (shown, account) in shown.iter_mut().zip(&self.accounts) {
            shown.left = account.less(account.taken);
            shown.left_eventually = account.less(account.taken_for_good).saturating_add(account.to_come);
        }
    }
}

impl Account {
    fn new(original: LimitId, whole: u64) -> Self {
        Self { original, whole, taken: 0, taken_for_good: 0, to_come: 0 }
    }

    fn less(&self, taken: i128) -> u64 {
        (i128::from(self.whole) - taken).max(0) as u64
    }
}
