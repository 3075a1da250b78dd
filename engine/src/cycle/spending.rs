//! What jobs do to budgets, and budgets to jobs.

use thorq_policy::{QueuedJob, Timestamp};

use crate::job::{Candidate, Job, JobId, Order, PodsOnNode, Purpose, StopCause};
use crate::shares::{Meter, Price};
use crate::state::{Entries, MeteredPods, Queued, State};

impl State {
    /// Enters the meters of a job's pods. The room that it keeps for pods to come, or for replacements,
    /// has its cost set aside too, so those pods never wait for a budget.
    pub(super) fn enter_meters(&mut self, id: JobId, job: &Job, entries: &mut Entries, now: Timestamp) {
        let (project, Some(prices)) = (job.observed.terms.project, &job.observed.terms.prices) else {
            return;
        };
        if !self.budgets.cover(project) {
            return;
        }
        let counted = |pods: &PodsOnNode| (pods.shape, pods.count);
        let mut meters = Vec::new();
        for placed in &job.observed.pods.placed {
            let price = prices.of(placed.nodes.iter().map(counted));
            meters.push((Meter::new(price, placed.booked, placed.timing), placed.is_bound));
        }
        if let Some(run) = job.current_run() {
            let slots =
                job.observed.slots().iter().map(|slots| counted(&slots.room)).filter(|&(_, count)| count > 0);
            let to_come: Vec<_> =
                slots.chain(job.vacancies(now).iter().map(|lost| (lost.terms.shape, 1))).collect();
            if !to_come.is_empty() {
                meters.push((Meter::new(prices.of(to_come), now, run.timing), false));
            }
        }
        let of_job = meters
            .iter()
            .map(|(meter, _)| meter.at_price(prices.of_job))
            .reduce(|one, other| one.outlasting(&other));
        let is_any_bound = meters.iter().any(|&(_, are_bound)| are_bound);
        meters.extend(of_job.map(|meter| (meter, is_any_bound)));
        for (meter, are_bound) in meters {
            entries.meters.push(self.budgets.add(MeteredPods { job: id, project, meter, are_bound }));
        }
    }

    /// The price of a candidate that must fit in a budget.
    pub(super) fn budgeted_price(&self, job: &Job, candidate: &Candidate) -> Option<Price> {
        let prices = job.observed.terms.prices.as_ref()?;
        let is_set_aside = matches!(candidate.purpose, Purpose::Repair(_) | Purpose::Displaced(_));
        if is_set_aside || !self.budgets.cover(job.observed.terms.project) {
            return None;
        }
        Some(prices.of(candidate.pods.iter().map(|pods| (pods.shape, pods.count))).plus(prices.of_job, 1))
    }

    /// Gives `shown` the charges for the cost of its walltime, in place of any that it had.
    pub(super) fn charge_budgets(&self, queued: &Queued, shown: &mut QueuedJob) {
        let Some((project, price)) = queued.budgeted else { return };
        for (nth, charge) in self.budgets.charges(project, price.over(shown.runtime_estimate_sec)).enumerate()
        {
            match shown.charges.iter_mut().find(|known| known.limit == charge.limit) {
                Some(known) => *known = charge,
                // They come first, so that a job that waits for a budget is told so.
                None => shown.charges.insert(nth, charge),
            }
        }
    }

    /// Shows what is left of the budgets, and orders the stop of the runs that are overrunning one.
    pub(super) fn review_budgets(&mut self, now: Timestamp) {
        self.budgets.count_until(now);
        for (limit, left) in self.budgets.limits() {
            self.limits.set_whole(limit, left);
        }
        for (id, budget) in self.budgets.overrunning_jobs() {
            if self.job(id).is_some_and(|job| job.may_be_stopped(now)) {
                self.orders.insert(id, Order::Stop(StopCause::BudgetSpent(budget)));
            }
        }
        self.budgets_due = self.budgets.next_change();
    }
}
