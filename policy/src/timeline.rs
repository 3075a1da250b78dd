//! The scratch timeline on which a policy makes its decision.

use std::borrow::Cow;
use std::collections::BTreeMap;

use crate::allowance::Allowance;
use crate::calendar::{Calendar, WORK_BUDGET, Window};
use crate::earliest::{changes_after, first_start, first_start_together, fit_in_the_end};
use crate::lines::Lines;
use crate::packing::{Packer, PodKind};
use crate::{
    Decision, Dispatch, MilliCpus, NEVER_TS, Placement, PodSet, QueuedJob, Reservation, Seconds, Snapshot,
    StartReason, Timestamp,
};

/// When and where a job could run.
type Room = (Window, Vec<Placement>);

/// What the first reservation leaves of the pool's CPUs as it begins. A job that would still run then, and
/// needs more, cannot start now. That rules out most of a deep queue with no look at its pods.
#[derive(Clone, Copy)]
struct Leftover {
    /// How long it is until then.
    after: Seconds,
    cpus: MilliCpus,
}

/// The first time at which all of `job`'s pods would have room, were nothing else to start; or
/// [`NEVER_TS`].
pub fn earliest_start_for(snapshot: &Snapshot, job: &QueuedJob) -> Timestamp {
    Timeline::new(snapshot).earliest_start(job)
}

/// The nodes' room from now on, with the starts and reservations made so far.
///
/// Nothing done here takes a node over its capacity, breaks a limit or a gang rule, runs into a closure, or uses room that
/// an earlier reservation holds. Methods ending in `_for` take the runtime to count on; the others use the
/// job's `runtime_estimate_sec`.
pub struct Timeline<'a> {
    calendar: Calendar<'a>,
    packer: Packer,
    allowance: Allowance,
    free_cpus: MilliCpus,
    leftover: Option<Leftover>,
    /// By kind of pod, each number of pods and runtime that found no room. More pods, for longer, will find none.
    hopeless: BTreeMap<PodKind, Vec<(u32, Seconds)>>,
    lines: Lines,
    decision: Decision,
}

impl<'a> Timeline<'a> {
    /// A timeline that holds the running jobs alone.
    pub fn new(snapshot: &'a Snapshot) -> Self {
        Self {
            calendar: Calendar::new(snapshot),
            packer: Packer::default(),
            allowance: Allowance::new(&snapshot.limits),
            free_cpus: snapshot.free_cpus,
            leftover: None,
            hopeless: BTreeMap::new(),
            lines: Lines::default(),
            decision: Decision::default(),
        }
    }

    /// As [`Timeline::new`], but running jobs end at their
    /// [`predicted_end_ts`](crate::RunningJob::predicted_end_ts).
    pub fn by_prediction(snapshot: &'a Snapshot) -> Self {
        let mut timeline = Self::new(snapshot);
        timeline.calendar.by_prediction = true;
        timeline
    }

    /// The CPUs that are still free now.
    #[inline]
    pub fn free_cpus(&self) -> MilliCpus {
        self.free_cpus
    }

    /// Whether the work allowed for one decision is used up. From then on nothing starts and
    /// nothing is reserved. The policy is called again as soon as its starts are booked.
    #[inline]
    pub fn is_exhausted(&self) -> bool {
        self.calendar.is_exhausted()
    }

    /// Whether the limits of `job`'s queue and project still allow it.
    #[inline]
    pub fn within_limits(&self, job: &QueuedJob) -> bool {
        self.allowance.covers(&job.charges)
    }

    /// Whether [`Timeline::try_start_for`] would succeed.
    #[inline]
    pub fn fits_now_for(&mut self, job: &QueuedJob, runtime: Seconds) -> bool {
        self.has_cpus_for(job, runtime) && self.place_now(job, runtime).is_some()
    }

    /// Starts `job` now if it can, and says whether it did.
    #[inline]
    pub fn try_start(&mut self, job: &QueuedJob, reason: StartReason) -> bool {
        self.try_start_for(job, job.runtime_estimate_sec, reason)
    }

    /// Starts `job` now if every pod has room for `runtime`, and says whether it did.
    #[inline]
    pub fn try_start_for(&mut self, job: &QueuedJob, runtime: Seconds, reason: StartReason) -> bool {
        self.has_cpus_for(job, runtime) && self.start_if_placed(job, runtime, reason)
    }

    fn start_if_placed(&mut self, job: &QueuedJob, runtime: Seconds, reason: StartReason) -> bool {
        let Some(placements) = self.place_now(job, runtime) else { return false };
        let now = self.calendar.snapshot.clock_ts;
        self.take(job, &placements, Window::new(now, runtime));
        self.decision.dispatches.push(Dispatch {
            job_id: job.job_id,
            requested_cpus: job.requested_cpus,
            runtime_estimate_sec: runtime,
            estimated_completion_ts: now + runtime,
            reason,
            placements,
        });
        true
    }

    /// When `job` could start, holding nothing.
    pub fn earliest_start(&mut self, job: &QueuedJob) -> Timestamp {
        self.earliest_start_for(job, job.runtime_estimate_sec)
    }

    /// When `job` could start and run for `runtime`, holding nothing. [`NEVER_TS`] if no known end
    /// makes room for it, or a limit forbids it.
    pub fn earliest_start_for(&mut self, job: &QueuedJob, runtime: Seconds) -> Timestamp {
        let room = if self.within_limits(job) { self.search(job, runtime) } else { None };
        room.map_or(NEVER_TS, |(window, _)| window.from)
    }

    /// The nodes that `job` would get at its earliest start if no limit held it, holding nothing.
    pub fn earliest_placements(&mut self, job: &QueuedJob) -> Option<Vec<Placement>> {
        self.search(job, job.runtime_estimate_sec).map(|(_, placements)| placements)
    }

    /// Whether no reservation has been made yet for a job of the same [`tier`](QueuedJob::tier) that
    /// waits for the same nodes and hardware as `job`. A policy that reserves for each such job keeps one that
    /// is blocked on other hardware, or at a higher level, from leaving the rest unprotected.
    ///
    /// Further reservations may use only a quarter of a decision's work, so that starts go on.
    #[inline]
    pub fn is_first_in_line(&mut self, job: &QueuedJob) -> bool {
        self.decision.reservations.is_empty()
            || self.calendar.work < WORK_BUDGET / 4 && self.lines.is_first(self.calendar.snapshot, job)
    }

    /// Holds the earliest room for `job`, and returns its start; or [`NEVER_TS`].
    pub fn reserve(&mut self, job: &QueuedJob) -> Timestamp {
        self.reserve_for(job, job.runtime_estimate_sec)
    }

    /// Holds the earliest room in which `job` can run for `runtime`, and returns its start; or
    /// [`NEVER_TS`]. The job's part of any limit is held from now, or a backfill could take it.
    /// A job that must wait for a limit holds no nodes, but keeps what is left of that limit, or
    /// smaller jobs could keep it waiting for ever.
    pub fn reserve_for(&mut self, job: &QueuedJob, runtime: Seconds) -> Timestamp {
        if !self.within_limits(job) {
            if let Some(rest) = self.allowance.awaited(&job.charges, &self.calendar.snapshot.limits)
                && self.will_have_room(job, runtime)
            {
                self.allowance.take(&[rest]);
            }
            return NEVER_TS;
        }
        let Some((window, placements)) = self.search(job, runtime) else { return NEVER_TS };
        self.take(job, &placements, window);
        self.lines.note_reservation(self.calendar.snapshot, job);
        if self.decision.reservation_ts.is_none() {
            self.decision.reservation_ts = Some(window.from);
            self.count_leftover(window.from);
        }
        let reservation =
            Reservation { job_id: job.job_id, start_ts: window.from, end_ts: window.to, placements };
        self.decision.reservations.push(reservation);
        window.from
    }

    /// As [`Timeline::reserve_for`], but leaves nothing over: a later job may use the reserved
    /// nodes only if it ends by the reservation's start.
    pub fn reserve_whole_nodes_for(&mut self, job: &QueuedJob, runtime: Seconds) -> Timestamp {
        let start = self.reserve_for(job, runtime);
        if start != NEVER_TS && start > self.calendar.snapshot.clock_ts {
            for placement in self.decision.reservations.last().iter().flat_map(|held| &held.placements) {
                self.calendar.close(placement.node, start);
            }
            if self.decision.reservations.len() == 1 {
                self.count_leftover(start);
            }
        }
        start
    }

    /// Keeps clear the room of a reservation that another timeline made on the same nodes.
    pub fn respect(&mut self, reservation: &Reservation) {
        let from = reservation.start_ts.max(self.calendar.snapshot.clock_ts);
        for &placement in &reservation.placements {
            self.calendar.hold(placement, Window::new(from, reservation.end_ts - from));
        }
    }

    /// The starts and reservations made, as the decision of the policy `policy_id`.
    pub fn finish(self, policy_id: impl Into<Cow<'static, str>>) -> Decision {
        Decision { policy_id: policy_id.into(), cut_short: self.is_exhausted(), ..self.decision }
    }

    fn count_leftover(&mut self, start: Timestamp) {
        let after = start - self.calendar.snapshot.clock_ts;
        self.leftover = Some(Leftover { after, cpus: self.calendar.free_cpus_at(start) });
    }

    /// Whether the pool as a whole has the CPUs, wherever they are.
    #[inline]
    fn has_cpus_for(&self, job: &QueuedJob, runtime: Seconds) -> bool {
        job.requested_cpus <= self.free_cpus
            && self.leftover.is_none_or(|left| {
                job.requested_cpus <= left.cpus || Window::length_of(runtime) <= left.after
            })
    }

    fn place_now(&mut self, job: &QueuedJob, runtime: Seconds) -> Option<Vec<Placement>> {
        if !self.within_limits(job) || self.is_exhausted() {
            return None;
        }
        let now = self.calendar.snapshot.clock_ts;
        self.calendar.pass = job.pass;
        let placements = self.packer.place(&mut self.calendar, job, Window::new(now, runtime))?;
        if !self.meets_a_closure(job, &placements, now) {
            return Some(placements);
        }
        self.packer.place(&mut self.calendar, job, Window::new(now, job.longest_runtime()))
    }

    /// Room that was found for a predicted runtime may close within the job's walltime.
    #[inline]
    fn meets_a_closure(&self, job: &QueuedJob, placements: &[Placement], start: Timestamp) -> bool {
        let snapshot = self.calendar.snapshot;
        !snapshot.closures.is_empty()
            && placements.iter().any(|pods| snapshot.is_closed_to(job, pods.node, start))
    }

    /// A thousand quotas may each have a job waiting, and a search for each would use up the decision's work.
    fn will_have_room(&mut self, job: &QueuedJob, runtime: Seconds) -> bool {
        self.calendar.pass = job.pass;
        let can_be_counted = !self.is_exhausted() && !self.calendar.snapshot.may_have_gang_rules(job);
        can_be_counted && fit_in_the_end(&mut self.calendar, &job.pods) || self.search(job, runtime).is_some()
    }

    fn search(&mut self, job: &QueuedJob, runtime: Seconds) -> Option<Room> {
        self.calendar.pass = job.pass;
        let (window, placements) = self.search_for(job, runtime)?;
        if self.meets_a_closure(job, &placements, window.from) {
            return self.search_for(job, job.longest_runtime());
        }
        Some((window, placements))
    }

    fn search_for(&mut self, job: &QueuedJob, runtime: Seconds) -> Option<Room> {
        if job.pods.iter().any(|&set| self.is_hopeless(job, set, runtime)) || self.is_exhausted() {
            return None;
        }
        let mut from = self.calendar.snapshot.clock_ts;
        for set in &job.pods {
            from = first_start(&mut self.calendar, job, *set, from, runtime);
            if from == NEVER_TS {
                self.note_if_hopeless(job, *set, runtime);
                return None;
            }
        }
        self.place_at(job, from, runtime).or_else(|| self.search_in_one_domain(job, from, runtime))
    }

    /// Each pod set has room at `after`, but perhaps not in the same domain as the job's other pods.
    fn search_in_one_domain(&mut self, job: &QueuedJob, after: Timestamp, runtime: Seconds) -> Option<Room> {
        let mut from = after;
        for rule in self.calendar.snapshot.gang_rules(job).iter().filter(|rule| rule.is_together()) {
            from = first_start_together(&mut self.calendar, job, rule, from, runtime);
            if from == NEVER_TS {
                return None;
            }
        }
        let room = if from > after { self.place_at(job, from, runtime) } else { None };
        room.or_else(|| self.search_together(job, from, runtime))
    }

    fn is_hopeless(&self, job: &QueuedJob, set: PodSet, runtime: Seconds) -> bool {
        let mut known = self.hopeless.get(&(set.shape, job.pass, job.within)).into_iter().flatten();
        known.any(|&(pods, length)| set.count >= pods && runtime >= length)
    }

    /// Pods that found no room may yet fit for a shorter time, before a node is closed.
    fn note_if_hopeless(&mut self, job: &QueuedJob, set: PodSet, runtime: Seconds) {
        let now = self.calendar.snapshot.clock_ts;
        let has_no_room =
            |&length: &Seconds| first_start(&mut self.calendar, job, set, now, length) == NEVER_TS;
        if let Some(length) = [Seconds(0), runtime].into_iter().find(has_no_room) {
            self.hopeless.entry((set.shape, job.pass, job.within)).or_default().push((set.count, length));
        }
    }

    /// Unlike pods may each have room at `after`, and yet not together. Bisects the later times.
    /// That finds the earliest start unless another reservation makes a later time worse.
    fn search_together(&mut self, job: &QueuedJob, after: Timestamp, runtime: Seconds) -> Option<Room> {
        let times = changes_after(&mut self.calendar, &job.pods, after);
        let (&last, mut earlier) = times.split_last()?;
        let mut best = self.place_at(job, last, runtime)?;
        while !earlier.is_empty() {
            let middle = earlier.len() / 2;
            match self.place_at(job, earlier[middle], runtime) {
                Some(room) => (best, earlier) = (room, &earlier[..middle]),
                None => earlier = &earlier[middle + 1..],
            }
        }
        Some(best)
    }

    fn place_at(&mut self, job: &QueuedJob, from: Timestamp, runtime: Seconds) -> Option<Room> {
        let window = Window::new(from, runtime);
        Some((window, self.packer.place(&mut self.calendar, job, window)?))
    }

    fn take(&mut self, job: &QueuedJob, placements: &[Placement], window: Window) {
        self.allowance.take(&job.charges);
        if window.from == self.calendar.snapshot.clock_ts {
            self.free_cpus -= job.requested_cpus;
            if let Some(left) = &mut self.leftover
                && window.to - window.from > left.after
            {
                left.cpus -= job.requested_cpus;
            }
        }
        for &placement in placements {
            self.calendar.hold(placement, window);
        }
    }
}
