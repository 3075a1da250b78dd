//! The cycle's first step: each job that has changed enters its room and its candidates anew.

use std::collections::BTreeMap;

use smallvec::SmallVec;
use thorq_policy::{
    self as policy, Charge, NEVER_TS, Placement, PodSet, Priority, QueuedJob, RunningJob, Timestamp,
};

use crate::job::{Candidate, Job, JobId, Phase, PlacedPods, PoolId, Purpose, SlotFilling, Unpicked};
use crate::shares::Units;
use crate::state::{Entries, Footprint, Freshness, Holding, Queued, State};

impl State {
    /// Brings the snapshots and the accounts up to date with the events, and with the time.
    pub fn enter_changed_jobs(&mut self, now: Timestamp) {
        while let Some(&(at, id)) = self.expiries.first()
            && at <= now
        {
            self.expiries.pop_first();
            self.job_mut(id);
        }
        if self.freshness != Freshness::Changed {
            return;
        }
        while let Some(id) = self.always_stale.pop_first() {
            self.job_mut(id);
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
                self.enter_quota(job, entries);
                self.enter_order(id, job, entries, &filling, now);
                self.enter_expiry(id, job, entries, now);
            }
        }
        (self.jobs, self.stale) = (jobs, stale);
        for pool in &mut self.pools {
            pool.update_queue();
            pool.plan = None;
        }
        self.accounts.settle(now);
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
        let mut by_pool = SmallVec::<[(Option<PoolId>, Units, Vec<Placement>); 1]>::new();
        for pods in &placed.nodes {
            let (pool, node) = self.locate(pods.node).unzip();
            let place = by_pool.iter().position(|(known, ..)| *known == pool).unwrap_or_else(|| {
                by_pool.push((pool, Units(0), Vec::with_capacity(placed.nodes.len())));
                by_pool.len() - 1
            });
            let (_, units, placements) = &mut by_pool[place];
            *units = *units + self.units(pods.shape) * pods.count;
            placements.extend(node.map(|node| Placement::new(node, pods.shape, pods.count)));
        }

        let (terms, end) = (&job.observed.terms, placed.timing.expected_end(now));
        let mut footprint = Footprint::none(terms);
        if let Some(so_far) = entries.footprint.take() {
            self.accounts.remove(&so_far);
            footprint = so_far;
        }
        for (pool, units, placements) in by_pool {
            footprint.include(units, placed.is_bound, end != NEVER_TS);
            let key = self.holdings.insert(Holding {
                job: id,
                pool,
                end,
                project: terms.project,
                units,
                is_backfilled: placed.is_backfilled,
                user: terms.user,
                stated_walltime: terms.stated_walltime,
                gang_cpus: Default::default(),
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
            self.pools[pool.0 as usize].hold(running);
        }
        self.accounts.add(&footprint);
        entries.footprint = Some(footprint);
    }

    /// A job that holds room takes what all its pods need of its namespace's ResourceQuotas.
    fn enter_quota(&mut self, job: &Job, entries: &mut Entries) {
        let Some(footprint) = entries.footprint else { return };
        for need in &job.observed.terms.quota {
            let taken = (Charge::new(need.limit, need.whole), footprint.has_known_end);
            self.accounts.take(taken, 1);
            entries.quota.push(taken);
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
        match job.next_order(filling, now) {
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
        if !job.observed.pods.any_waits()
            && job.observed.pods.lost.is_empty()
            && job.phase() == Phase::Running
        {
            entries.blocker = None;
            return;
        }
        let mut unpicked = Unpicked::of(job);
        self.enter_displaced(id, job, entries, filling, &mut unpicked, now);
        let claimed = self.enter_vacancies(id, job, entries, &mut unpicked, now);
        job.forfeit_seats(&claimed, now);
        let candidates = job.candidates(unpicked, entries.footprint.is_some(), now);
        entries.blocker = candidates.blocker.map(Box::new);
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
        let terms = &job.observed.terms;
        let Some(pool) = terms.pool else { return };
        let mut queued = QueuedJob::default();
        queued.job_id = policy::JobId(candidate.submitted.order + entries.candidates.len() as u64);
        queued.submit_ts = candidate.submitted.at;
        queued.pods = pod_sets(&candidate);
        queued.requested_cpus = self.pools[pool.0 as usize].snapshot.cpus_of(queued.pods.iter().copied());
        queued.priority =
            if candidate.is_guest { terms.priority.min(Priority::Medium) } else { terms.priority };
        queued.completes_gang = matches!(candidate.purpose, Purpose::Repair(_));
        queued.project = terms.project;
        queued.user = terms.user.id;
        // A job that holds room has its place among the queue's running jobs already.
        let queue_limit = if entries.footprint.is_none() { terms.queue_limit } else { None };
        let units = queued.pods.iter().map(|set| self.units(set.shape) * set.count).sum();
        queued.charges = self.accounts.charges(terms.project, queue_limit, units).collect();
        if job.current_run().is_none() {
            let needs = terms.quota.iter().filter(|need| need.to_create > 0);
            queued.charges.extend(needs.map(|need| Charge::new(need.limit, need.to_create)));
        }

        let behind = Queued { job: id, pool, user: terms.user, cpus: queued.requested_cpus, candidate };
        self.estimate(&behind).show_in(&mut queued);
        entries.candidates.push(queued.job_id);
        self.queued.insert(queued.job_id, behind);
        self.pools[pool.0 as usize].enqueue(queued);
    }

    /// Notes when time alone will change what the job has entered.
    fn enter_expiry(&mut self, id: JobId, job: &Job, entries: &mut Entries, now: Timestamp) {
        let pods = &job.observed.pods;
        let slots = if job.observed.has_slots() { job.current_run().map(|run| run.timing) } else { None };
        let timings = || pods.placed.iter().map(|placed| placed.timing).chain(slots);
        if timings().any(|timing| timing.due() <= now) || job.has_lost_its_gang_during_a_start() {
            self.always_stale.insert(id);
        }
        timings().for_each(|timing| entries.expire_by(timing.next_change(now), now));
        for lost in &pods.lost {
            entries.expire_by(lost.safe_until(), now);
        }
        if pods.waiting.iter().any(|set| !set.exist && set.count > 0) || job.observed.declared.is_some() {
            entries.expire_by(job.place_kept_until(), now);
        }
        entries.expire_by(job.gathers_until(), now);
        entries.expire_by(job.backing_off(now).map(|backoff| backoff.until), now);
        if let Some(at) = entries.expires {
            self.expiries.insert((at, id));
        }
    }
}

/// A candidate's pods, in one set for each shape.
fn pod_sets(candidate: &Candidate) -> Vec<PodSet> {
    let mut sets: Vec<_> = candidate.pods.iter().map(|pods| PodSet::new(pods.shape, pods.count)).collect();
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
