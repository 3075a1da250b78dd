//! What projects have spent of their budgets, and what their running jobs have yet to.

use foldhash::HashSet;
use slab::Slab;
use thorq_policy::{Charge, LimitId, NEVER_TS, ProjectId, Seconds, Timestamp};

use super::limits::lineage;
use crate::job::JobId;
use crate::shares::{Budget, Cost, Meter, Price, ProjectLayout, Spending};

/// While a run is over its walltime and its budget, it is looked at so often, in case its stop has failed.
const LOOK_AGAIN_AFTER: Seconds = Seconds(5);

#[derive(Clone, Default)]
pub(crate) struct Budgets {
    accounts: Vec<Account>,
    /// By project, the places among `accounts` of its own budget and of those above it.
    of_projects: Vec<Vec<usize>>,
    meters: Slab<MeteredPods>,
    /// Up to when the spending has been counted.
    counted_until: Timestamp,
    /// No meter has been added or removed since the accounts were last added up.
    is_added_up: bool,
}

#[derive(Clone)]
struct Account {
    budget: Budget,
    renews: Timestamp,
    /// The cost of the rest of running jobs' walltimes.
    to_come: Cost,
    /// Of all the pods that run, and of those among them that have overrun their walltime.
    running: Price,
    overrunning: Price,
    /// When the next of the others will have overrun.
    next_overrun: Timestamp,
}

/// Some pods of one job.
#[derive(Clone, Copy)]
pub(crate) struct MeteredPods {
    pub job: JobId,
    pub project: ProjectId,
    pub meter: Meter,
    /// If not, their room is only booked or kept. They then spend nothing, and their walltime's cost is set aside.
    pub are_bound: bool,
}

/// Where a budget stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BudgetStanding {
    /// What it is in each period.
    pub amount: Cost,
    /// What is gone in this one.
    pub spending: Spending,
    /// Its amount, less what is spent, less the cost of the rest of running jobs' walltimes.
    pub left: Cost,
    /// Of the pods that run now.
    pub running: Price,
    /// When the next period begins.
    pub renews: Timestamp,
}

impl Budgets {
    pub fn new(projects: &[ProjectLayout], now: Timestamp) -> Self {
        let accounts: Vec<_> =
            projects.iter().filter_map(|project| project.budget).map(Account::new).collect();
        let place = |budget: Budget| accounts.partition_point(|account| account.budget.limit < budget.limit);
        let covering =
            |id| lineage(projects, ProjectId(id)).filter_map(|project| project.budget).map(place).collect();
        let of_projects = (0..projects.len() as u32).map(covering).collect();
        Self { accounts, of_projects, meters: Slab::new(), counted_until: now, is_added_up: false }
    }

    pub fn is_empty(&self) -> bool {
        self.accounts.is_empty()
    }

    /// Whether `project` has a budget, or one above it has.
    pub fn cover(&self, project: ProjectId) -> bool {
        !self.of_projects[project.0 as usize].is_empty()
    }

    /// What `cost` takes of the budgets that cover `project`.
    pub fn charges(&self, project: ProjectId, cost: Cost) -> impl Iterator<Item = Charge> {
        let covering = self.of_projects[project.0 as usize].iter();
        covering.map(move |&place| Charge::new(self.accounts[place].budget.limit, cost.millionths()))
    }

    /// The spending must have been counted up to now, and so it must be for [`Budgets::remove`].
    pub fn add(&mut self, pods: MeteredPods) -> usize {
        self.is_added_up = false;
        self.meters.insert(pods)
    }

    pub fn remove(&mut self, key: usize) {
        self.is_added_up = false;
        self.meters.remove(key);
    }

    /// Whether any time has passed since the spending was counted.
    pub fn is_behind(&self, now: Timestamp) -> bool {
        !self.is_empty() && now > self.counted_until
    }

    /// Counts the spending up to `now`, and renews the budgets whose period is over.
    pub fn count_until(&mut self, now: Timestamp) {
        if now > self.counted_until {
            self.is_added_up = false;
        }
        while !self.is_added_up {
            let renewals = self.accounts.iter().map(|account| account.renews);
            let until = renewals.fold(now, Timestamp::min).max(self.counted_until);
            self.spend_until(until);
            // With nothing running, no period before the present one matters.
            let next_from = if self.meters.is_empty() { now.max(until) } else { until };
            let mut is_any_renewed = false;
            for account in self.accounts.iter_mut().filter(|account| account.renews <= until) {
                account.renew(next_from);
                is_any_renewed = true;
            }
            self.is_added_up = until >= now && !is_any_renewed;
        }
    }

    fn spend_until(&mut self, until: Timestamp) {
        for account in &mut self.accounts {
            (account.to_come, account.running, account.overrunning) = Default::default();
            account.next_overrun = NEVER_TS;
        }
        for (_, &MeteredPods { project, meter, are_bound, .. }) in &self.meters {
            let (spent, to_come) = (meter.cost_between(self.counted_until, until), meter.cost_to_come(until));
            for &place in &self.of_projects[project.0 as usize] {
                let account = &mut self.accounts[place];
                account.to_come += to_come;
                if !are_bound {
                    continue;
                }
                account.budget.spending.spent += spent;
                account.running = account.running.plus(meter.price, 1);
                match meter.overrun_from() {
                    Some(from) if from <= until => {
                        account.overrunning = account.overrunning.plus(meter.price, 1)
                    }
                    Some(from) => account.next_overrun = account.next_overrun.min(from),
                    None => {}
                }
            }
        }
        self.counted_until = until;
    }

    /// Each budget's limit, and what is left of it.
    pub fn limits(&self) -> impl Iterator<Item = (LimitId, u64)> {
        self.accounts.iter().map(|account| (account.budget.limit, account.left().millionths()))
    }

    /// When time alone will next call for a cycle: a budget renews, or overruns use one up.
    pub fn next_change(&self) -> Option<Timestamp> {
        let of_account = |account: &Account| {
            let is_untouched = account.left() == account.budget.amount && account.running == Price::default();
            let used_up_in = if account.is_used_up() {
                (account.overrunning > Price::default()).then_some(LOOK_AGAIN_AFTER)
            } else {
                account.overrunning.time_to_spend(account.left())
            };
            let used_up = used_up_in.map_or(NEVER_TS, |time| self.counted_until + time);
            used_up.min(account.next_overrun).min(if is_untouched { NEVER_TS } else { account.renews })
        };
        self.accounts.iter().map(of_account).min().filter(|&at| at != NEVER_TS)
    }

    /// The jobs whose pods have all overrun their walltime under a budget of which nothing is left, each with
    /// that budget's limit. A job may come more than once. One late pod does not cost a sweep its punctual ones.
    pub fn overrunning_jobs(&self) -> Vec<(JobId, LimitId)> {
        if !self.accounts.iter().any(|account| account.is_used_up() && account.overrunning > Price::default())
        {
            return Vec::new();
        }
        let has_overrun = |pods: &&MeteredPods| {
            let costs = pods.are_bound && pods.meter.price > Price::default();
            costs && pods.meter.overrun_from().is_some_and(|from| from <= self.counted_until)
        };
        let with_budget = |pods: &MeteredPods| {
            let mut covering =
                self.of_projects[pods.project.0 as usize].iter().map(|&place| &self.accounts[place]);
            Some((pods.job, covering.find(|account| account.is_used_up())?.budget.limit))
        };
        let all = || self.meters.iter().map(|(_, pods)| pods);
        let is_punctual = |pods: &&MeteredPods| {
            pods.are_bound && pods.meter.overrun_from().is_some_and(|from| from > self.counted_until)
        };
        let punctual: HashSet<_> = all().filter(is_punctual).map(|pods| pods.job).collect();
        all()
            .filter(has_overrun)
            .filter(|pods| !punctual.contains(&pods.job))
            .filter_map(with_budget)
            .collect()
    }

    /// That of the budget with this limit, if the limit is a budget's.
    pub fn standing(&self, limit: LimitId) -> Option<BudgetStanding> {
        let place = self.accounts.binary_search_by_key(&limit, |account| account.budget.limit).ok()?;
        let account @ &Account { budget, running, renews, .. } = &self.accounts[place];
        Some(BudgetStanding {
            amount: budget.amount,
            spending: budget.spending,
            left: account.left(),
            running,
            renews,
        })
    }
}

impl Account {
    fn new(budget: Budget) -> Self {
        let (to_come, running, overrunning) = Default::default();
        let (_, renews) = budget.period.around(budget.spending.since);
        Self { budget, renews, to_come, running, overrunning, next_overrun: NEVER_TS }
    }

    /// Begins the period that `time` is in.
    fn renew(&mut self, time: Timestamp) {
        let (since, renews) = self.budget.period.around(time);
        (self.budget.spending, self.renews) = (Spending { since, spent: Cost::default() }, renews);
    }

    fn left(&self) -> Cost {
        self.budget.amount.less(self.budget.spending.spent + self.to_come)
    }

    fn is_used_up(&self) -> bool {
        self.left() == Cost::default()
    }
}
