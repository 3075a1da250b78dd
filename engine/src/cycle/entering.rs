//! The cycle's first step: each job that has changed enters its room and its candidates anew.

use std::collections::BTreeMap;

use smallvec::SmallVec;
use thorq_policy::{
    self as policy, Charge, NEVER_TS, Placement, PodSet, Priority, ProjectId, QueuedJob, RunningJob, Seconds,
    Timestamp,
};

use crate::job::{Candidate, Job, JobId, Order, Phase, PlacedPods, PoolId, Purpose, SlotFilling, Unpicked};
use crate::shares::Load;
use crate::state::{Entries, Freshness, Holding, Queued, State, Taken};

impl State {
    /// Brings the snapshots and the accounts up to date with the events, and with the time.
    pub fn enter_changed_jobs(&mut self, now: Timestamp) {
        while let Some(&(at, id)) = self.expiries.first()
            && at <= now
        {
            self.expiries.pop_first();
            self.job_mut(id);
        }
        if [self.budgets_due, self.windows_change_at].into_iter().flatten().any(|due| due <= now) {
            self.freshness = Freshness::Changed;
        }
        if self.freshness != Freshness::Changed {
            return;
        }
        self.count_spending(now);
        while let Some(id) = self.always_stale.pop_first() {
            self.job_mut(id);
        }
        if std::mem::replace(&mut self.entered_at, now) != now {
            while let Some(id) = self.overrunning.pop_first() {
                self.job_mut(id);
            }
        }
        // The jobs are out of the state while they are entered in it.
        let (mut jobs, mut stale) = (std::mem::take(&mut self.jobs), std::mem::take(&mut self.stale));
        // A job that was removed may have left its id there, and the id may be in use again.
        stale.sort_unstable();
        stale.dedup();
        for &id in &stale {
            if let Some((job, entries)) = jobs.get_mut(&id).map(|known| &mut **known) {
                self.withdraw(id, entries);
                for placed in &job.observed.pods.placed {
                    self.enter_room(id, job, entries, placed, now);
                }
            }
        }
        self.pools.iter_mut().for_each(|pool| pool.update_running());
        // Whether the room of a slot or of a lost pod can be kept depends on all the other pods.
        let mut fillings = BTreeMap::new();
        for &id in &stale {
            if let Some((job, entries)) = jobs.get_mut(&id).map(|known| &mut **known)
                && job.observed.has_slots()
            {
                fillings.insert(id, self.enter_slots(id, job, entries, now));
            }
        }
        for id in stale.drain(..) {
            if let Some((job, entries)) = jobs.get_mut(&id).map(|known| &mut **known) {
                entries.is_stale = false;
                let filling = fillings.remove(&id).unwrap_or_default();
                self.enter_waiting_pods(id, job, entries, &filling, now);
                self.enter_whole_job(job, entries);
                self.enter_meters(id, job, entries, now);
                self.enter_order(id, job, entries, &filling, now);
                self.enter_expiry(id, job, entries, now);
            }
        }
        (self.jobs, self.stale) = (jobs, stale);
        self.usage.settle(now);
        if !self.budgets.is_empty() {
            self.review_budgets(now);
        }
        if !self.awaiting.is_empty() {
            self.enter_awaited_room(now);
        }
        self.owned.review(&mut self.limits);
        for pool in &mut self.pools {
            pool.update_queue();
            pool.earn_allowance(now);
            pool.plan = None;
        }
        if !self.windows.is_empty() {
            self.show_windows(now);
        }
        self.freshness = Freshness::Undecided;
    }

    /// Enters pods that hold room. They take it in whichever pool their nodes are in now.
    pub(super) fn enter_room(
        &mut self,
        id: JobId,
        job: &Job,
        entries: &mut Entries,
        placed: &PlacedPods,
        now: Timestamp,
    ) {
        let mut by_pool = SmallVec::<[(Option<PoolId>, Load, Vec<Placement>); 1]>::new();
        for pods in &placed.nodes {
            let (pool, node) = self.locate(pods.node).unzip();
            let place = by_pool.iter().position(|(known, ..)| *known == pool).unwrap_or_else(|| {
                by_pool.push((pool, Load::default(), Vec::with_capacity(placed.nodes.len())));
                by_pool.len() - 1
            });
            let (_, load, placements) = &mut by_pool[place];
            load.add(self.load(pods.shape), pods.count);
            placements.extend(node.map(|node| Placement::new(node, pods.shape, pods.count)));
        }

        let (terms, end) = (&job.observed.terms, placed.timing.expected_end(now));
        let holder = self.usage.leaf(terms.project, terms.user_key);
        for (pool, load, placements) in by_pool {
            let mut charges =
                self.limits.for_pods(terms.project, Some(terms.user_key), pool.or(terms.pool), &load);
            if terms.preemptible.is_none() && !self.owned.is_empty() {
                charges.extend(self.owned.charges(terms.project, pool.or(terms.pool), &load));
            }
            for charge in charges {
                self.take_of_limit(Taken { charge, has_known_end: end != NEVER_TS }, entries);
            }
            if placed.is_bound {
                self.usage.add(holder, load.units);
            }
            let key = self.holdings.insert(Holding {
                is_bound: placed.is_bound,
                is_backfilled: placed.is_backfilled,
                ..Holding::new(id, terms, holder, pool, placed.timing, load.units, now)
            });
            entries.holdings.push(key);
            let Some(pool) = pool else { continue };
            let snapshot = &self.pools[pool.0 as usize].snapshot;
            let cpus = snapshot.cpus_of(placements.iter().map(|each| PodSet::new(each.shape, each.count)));
            let queues_singly = job.observed.run.is_some_and(|run| run.gang == 1);
            self.holdings[key].gang_cpus =
                if queues_singly { snapshot.cpus_of([PodSet::new(placements[0].shape, 1)]) } else { cpus };
            let mut running = RunningJob::new(Holding::id(key), end, cpus, placements);
            running.start_ts = placed.timing.started;
            running.prediction = self.predict_running(pool, &self.holdings[key]);
            self.pools[pool.0 as usize].hold(running, self.holdings[key].preemptible_at);
        }
    }

    pub(super) fn take_of_limit(&mut self, taken: Taken, entries: &mut Entries) {
        self.limits.take(taken);
        entries.taken.push(taken);
    }

    /// A job that holds room takes a place among the running jobs, and what all its pods need of its
    /// namespace's ResourceQuotas.
    fn enter_whole_job(&mut self, job: &Job, entries: &mut Entries) {
        if !entries.holds_room() {
            return;
        }
        let terms = &job.observed.terms;
        let needs = terms.quota.iter().map(|need| Charge::new(need.limit, need.whole));
        let has_known_end = entries.holdings.iter().all(|&key| self.holdings[key].end != NEVER_TS);
        for charge in self.limits.for_job(terms).into_iter().chain(needs) {
            self.take_of_limit(Taken { charge, has_known_end }, entries);
        }
    }

    fn enter_order(
        &mut self,
        id: JobId,
        job: &Job,
        entries: &mut Entries,
        filling: &SlotFilling,
        now: Timestamp,
    ) {
        let for_window =
            self.next_stop_for_a_window(job, now).map(|(due, window)| (due, Order::StopFor(window)));
        match job.next_order(filling, now).into_iter().chain(for_window).min_by_key(|&(due, _)| due) {
            Some((due, order)) if due <= now => drop(self.orders.insert(id, order)),
            later => entries.expire_by(later.map(|(due, _)| due), now),
        }
    }

    fn enter_waiting_pods(
        &mut self,
        id: JobId,
        job: &mut Job,
        entries: &mut Entries,
        filling: &SlotFilling,
        now: Timestamp,
    ) {
        job.review_awaited_room(now);
        if !job.observed.pods.any_waits()
            && job.observed.pods.lost.is_empty()
            && job.phase() == Phase::Running
        {
            entries.blocker = None;
            job.awaited.clear();
            return;
        }
        entries.ties = self.ties_of(job, now).map(Box::new);
        entries.expire_by(job.stays_within_until(), now);
        let mut unpicked = Unpicked::of(job);
        self.enter_displaced(id, job, entries, filling, &mut unpicked, now);
        let claimed = self.enter_vacancies(id, job, entries, &mut unpicked, now);
        job.forfeit_seats(&claimed, now);
        let needs_a_place = !entries.holds_room() && !self.limits.for_job(&job.observed.terms).is_empty();
        let mut candidates = job.candidates(unpicked, needs_a_place, now);
        entries.blocker = candidates.blocker.map(Box::new);
        if job.may_fall_back(entries.blocker.as_deref()) {
            self.with_fallbacks.insert(id);
        }
        if !job.awaited.is_empty() {
            self.set_aside_for_awaited_room(id, job, entries, &mut candidates.all, now);
        }
        for candidate in candidates.all {
            self.enter_candidate(id, job, entries, candidate);
        }
    }

    /// Puts a candidate into its pool's queue.
    pub(super) fn enter_candidate(
        &mut self,
        id: JobId,
        job: &Job,
        entries: &mut Entries,
        candidate: Candidate,
    ) {
        let Some(pool) = job.observed.terms.pool else { return };
        let (behind, queued) = self.as_queued(id, pool, job, entries, candidate);
        entries.candidates.push(queued.job_id);
        self.queued.insert(queued.job_id, behind);
        self.pools[pool.0 as usize].enqueue(queued);
    }

    /// A candidate as the books have it, and as a policy sees it.
    pub(super) fn as_queued(
        &mut self,
        id: JobId,
        pool: PoolId,
        job: &Job,
        entries: &Entries,
        candidate: Candidate,
    ) -> (Queued, QueuedJob) {
        let terms = &job.observed.terms;
        let mut queued = QueuedJob::default();
        queued.job_id = policy::JobId(candidate.submitted.order + entries.candidates.len() as u64);
        queued.submit_ts = candidate.submitted.at;
        queued.pods = pod_sets(&candidate);
        queued.requested_cpus = self.pools[pool.0 as usize].snapshot.cpus_of(queued.pods.iter().copied());
        queued.priority =
            if candidate.is_guest { terms.priority.min(Priority::Medium) } else { terms.priority };
        queued.completes_gang = matches!(candidate.purpose, Purpose::Repair(_));
        queued.project = ProjectId(self.usage.leaf(terms.project, terms.user_key));
        queued.user = terms.user.id;
        queued.pass = self.pass_of(terms.project);
        entries.ties.iter().for_each(|ties| ties.show_in(&mut queued));
        queued.stated_walltime_sec = candidate.walltime.stated().unwrap_or_default();
        // A job that holds room has its place among the running jobs already.
        if !entries.holds_room() {
            queued.charges.extend(self.limits.for_job(terms));
        }
        let load = self.load_of(queued.pods.iter().copied());
        let of_quotas = self.limits.for_pods(terms.project, Some(terms.user_key), Some(pool), &load);
        queued.charges.extend(of_quotas.into_iter().filter(|charge| self.limits.is_binding(charge.limit)));
        if terms.preemptible.is_none() && self.owned.is_enforced_in(pool) {
            queued.charges.extend(self.owned.charges(terms.project, Some(pool), &load));
        }
        if job.current_run().is_none() {
            let needs = terms.quota.iter().filter(|need| need.to_create > 0);
            queued.charges.extend(needs.map(|need| Charge::new(need.limit, need.to_create)));
        }

        let budgeted = self.budgeted_price(job, &candidate).map(|price| (terms.project, price));
        let has_gang_rules = self.pools[pool.0 as usize].snapshot.may_have_gang_rules(&queued);
        let (user, cpus) = (terms.user, queued.requested_cpus);
        let behind = Queued { job: id, pool, user, cpus, has_gang_rules, budgeted, candidate };
        self.estimate(&behind).show_in(&mut queued);
        self.charge_budgets(&behind, &mut queued);
        (behind, queued)
    }

    /// Notes when time alone will change what the job has entered.
    fn enter_expiry(&mut self, id: JobId, job: &Job, entries: &mut Entries, now: Timestamp) {
        let pods = &job.observed.pods;
        let slots = if job.observed.has_slots() { job.current_run().map(|run| run.timing) } else { None };
        let timings = || pods.placed.iter().map(|placed| placed.timing).chain(slots);
        if timings().any(|timing| timing.due() <= now) {
            self.overrunning.insert(id);
        }
        if job.has_lost_its_gang_during_a_start() {
            self.always_stale.insert(id);
        }
        timings().for_each(|timing| entries.expire_by(timing.next_change(now), now));
        for lost in &pods.lost {
            entries.expire_by(lost.safe_until(), now);
        }
        if pods.waiting.iter().any(|set| !set.exist && set.count > 0) || job.observed.declared.is_some() {
            entries.expire_by(job.place_kept_until(), now);
        }
        if let (Some(_), Some(pool), Some(run)) =
            (job.observed.terms.preemptible, job.observed.terms.pool, job.current_run())
        {
            entries.expire_by(
                Some(run.timing.started + self.pools[pool.0 as usize].preemption.min_runtime),
                now,
            );
        }
        entries.expire_by(job.observed.preempted.map(|last| last.at + Seconds(1)), now);
        entries.expire_by(job.gathers_until(), now);
        entries.expire_by(job.backing_off(now).map(|backoff| backoff.until), now);
        if let Some(at) = entries.expires {
            self.expiries.insert((at, id));
        }
    }
}

/// A candidate's pods, in one set for each shape.
pub(super) fn pod_sets(candidate: &Candidate) -> Vec<PodSet> {
    merged_by_shape(candidate.pods.iter().map(|pods| PodSet::new(pods.shape, pods.count)))
}

pub(super) fn merged_by_shape(sets: impl Iterator<Item = PodSet>) -> Vec<PodSet> {
    let mut sets: Vec<_> = sets.collect();
    sets.sort_unstable_by_key(|set| set.shape);
    sets.dedup_by(|later, earlier| {
        let is_same_shape = later.shape == earlier.shape;
        if is_same_shape {
            earlier.count += later.count;
        }
        is_same_shape
    });
    sets
}
