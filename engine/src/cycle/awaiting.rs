//! Keeps the room that jobs were preempted for, and starts the job that asked once it is free.
//!
//! The room is held beside the victims' own, so the nodes look overcommitted until those have gone.

use smallvec::SmallVec;
use thorq_policy::{Charge, Placement, PodSet, RunningJob, Timestamp};

use super::action::{Action, Start};
use super::booking::assign;
use super::entering::{merged_by_shape, pod_sets};
use crate::check::check_room;
use crate::job::{AwaitedRoom, Blocker, Candidate, Job, JobId, PoolId};
use crate::overrun::Timing;
use crate::preemption::{Reason, TIME_TO_STOP};
use crate::state::{Awaiting, Entries, Holding, State, Taken};

impl State {
    /// Takes the candidates that have room booked out of `candidates`.
    pub(super) fn set_aside_for_awaited_room(
        &mut self,
        id: JobId,
        job: &mut Job,
        entries: &mut Entries,
        candidates: &mut SmallVec<[Candidate; 1]>,
        now: Timestamp,
    ) {
        let is_backing_off = job.backing_off(now).is_some();
        let has_candidates = !candidates.is_empty();
        job.awaited.retain(|room| room.is_taken || has_candidates || is_backing_off);
        for (place, room) in job.awaited.iter_mut().enumerate() {
            entries.expire_by(Some(room.until), now);
            if room.is_taken {
                continue;
            }
            let pods = merged_by_shape(room.nodes.iter().map(|pods| PodSet::new(pods.shape, pods.count)));
            let candidate = candidates.iter().position(|candidate| pod_sets(candidate) == pods);
            match self.placements_of(room, job.observed.terms.pool) {
                Some(placements) if candidate.is_some() || is_backing_off => {
                    let candidate = candidate.map(|place| candidates.remove(place));
                    entries.awaiting.push(Awaiting { place, placements, candidate, is_free: false });
                    self.awaiting.insert(id);
                    self.always_stale.insert(id);
                }
                _ => {
                    room.nodes.clear();
                    self.owed_room.insert(id);
                }
            }
        }
        if has_candidates && candidates.is_empty() {
            entries.blocker.get_or_insert(Box::new(Blocker::AwaitsRoom));
        }
    }

    /// None if the room is only owed, or if the pods can no longer use one of its nodes.
    fn placements_of(&self, room: &AwaitedRoom, pool: Option<PoolId>) -> Option<Vec<Placement>> {
        let snapshot = &self.pools[pool?.0 as usize].snapshot;
        let placements = room.nodes.iter().map(|pods| {
            let (_, node) = self.locate(pods.node).filter(|&(its, _)| Some(its) == pool)?;
            snapshot
                .shapes
                .get(pods.shape.0 as usize)?
                .eligible
                .contains(node)
                .then(|| Placement::new(node, pods.shape, pods.count))
        });
        placements.collect::<Option<Vec<_>>>().filter(|placements| !placements.is_empty())
    }

    /// Enters the awaited room, the oldest first, after all other room. So it takes nothing from slots and seats.
    pub(super) fn enter_awaited_room(&mut self, now: Timestamp) {
        let mut in_order = Vec::new();
        for &id in &self.awaiting {
            let (job, entries) = &*self.jobs[&id];
            let since = |(nth, awaiting): (usize, &Awaiting)| (job.awaited[awaiting.place].since, id, nth);
            in_order.extend(entries.awaiting.iter().enumerate().map(since));
        }
        in_order.sort_unstable();
        let mut jobs = std::mem::take(&mut self.jobs);
        for (_, id, nth) in in_order {
            let (job, entries) = &mut **jobs.get_mut(&id).expect("a job that awaits room is known");
            self.enter_one_awaited(id, job, entries, nth, now);
        }
        self.jobs = jobs;
    }

    fn enter_one_awaited(&mut self, id: JobId, job: &Job, entries: &mut Entries, nth: usize, now: Timestamp) {
        let Awaiting { placements, candidate, .. } = entries.awaiting[nth].clone();
        let (terms, pool) = (&job.observed.terms, job.observed.terms.pool.expect("its room is in its pool"));
        let sets = || placements.iter().map(|pods| PodSet::new(pods.shape, pods.count));
        let load = self.load_of(sets());
        let of_quotas = self.limits.for_pods(terms.project, Some(terms.user_key), Some(pool), &load);
        let (mut charges, mut walltime): (Vec<Charge>, _) = (of_quotas.into_vec(), TIME_TO_STOP);
        if let Some(candidate) = candidate {
            let can_start = !candidate.is_placeholder();
            let (_, shown) = self.as_queued(id, pool, job, entries, candidate);
            // What others own was looked at when the room was booked.
            let mut to_fit = shown.charges.iter().filter(|charge| !self.owned.has_limit(charge.limit));
            let snapshot = &self.pools[pool.0 as usize].snapshot;
            entries.awaiting[nth].is_free = can_start
                && check_room(snapshot, &placements).is_ok()
                && !placements.iter().any(|pods| snapshot.is_closed_to(&shown, pods.node, now))
                && to_fit.all(|&charge| self.limits.allow(&[charge]));
            charges.retain(|charge| !self.limits.is_binding(charge.limit));
            charges.extend(shown.charges);
            walltime = shown.runtime_estimate_sec;
        }
        for charge in charges {
            self.take_of_limit(Taken { charge, has_known_end: true }, entries);
        }

        let timing = Timing::new(now + TIME_TO_STOP, walltime);
        let holder = self.usage.leaf(terms.project, terms.user_key);
        let held = Holding {
            is_awaited: true,
            preemptible_at: None,
            ..Holding::new(id, terms, holder, Some(pool), timing, load.units, now)
        };
        let key = self.holdings.insert(held);
        entries.awaited_holdings.push(key);
        let pool = &mut self.pools[pool.0 as usize];
        let cpus = pool.snapshot.cpus_of(sets());
        let mut running = RunningJob::new(Holding::id(key), held.end, cpus, placements);
        running.start_ts = now;
        pool.hold(running, None);
        pool.update_running();
    }

    /// Starts the pods whose awaited room has come free.
    pub(super) fn start_in_awaited_room(&mut self, now: Timestamp, actions: &mut Vec<Action>) {
        for id in self.awaiting.clone() {
            let free = self.jobs[&id].1.awaiting.iter().filter(|awaiting| awaiting.is_free);
            // From the back, as a start may take its room out of the job's list.
            for Awaiting { place, placements, candidate, .. } in free.rev().cloned().collect::<Vec<_>>() {
                let candidate = candidate.expect("room is free only for a candidate");
                actions.push(Action::Start(self.start_in(id, place, &placements, &candidate, now)));
            }
        }
    }

    fn start_in(
        &mut self,
        id: JobId,
        place: usize,
        placements: &[Placement],
        candidate: &Candidate,
        now: Timestamp,
    ) -> Start {
        let job = &self.jobs[&id].0;
        let (pool, user) =
            (job.observed.terms.pool.expect("its room is in its pool"), job.observed.terms.user);
        let cpus = self.pools[pool.0 as usize].snapshot.cpus_of(pod_sets(candidate));
        let predicted = self.estimate_of(pool, user, cpus, candidate.walltime).predicted();
        let pods = assign(candidate, placements, &self.pools[pool.0 as usize].node_keys);
        let (is_first, is_short) =
            (job.current_run().is_none(), job.awaited[place].reason == Reason::ShortJobs);
        let mut start = self.book_candidate(id, candidate, pods, predicted, false, now);

        let job = self.job_mut(id).expect("it has just been started");
        if !is_first {
            job.awaited.remove(place);
            return start;
        }
        job.awaited[place].is_taken = true;
        start.run.held_to = is_short.then_some(candidate.walltime.length);
        job.observed.run = Some(start.run);
        start
    }
}
