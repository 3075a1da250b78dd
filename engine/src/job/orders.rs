//! What must be done about a job, whatever its pool's policy says.

use std::collections::BTreeSet;

use thorq_policy::{LimitId, Seconds, Timestamp};

use super::declared::{Declaration, Slots, Stage};
use super::pods::NodeKey;
use super::preemption::Preemption;
use super::run::{Progress, Run};
use super::slot_filling::{PodsInSlots, SlotFilling};
use super::terms::Gang;
use super::{GATHER_FOR, Job, Observation};
use crate::window::WindowId;

/// A stop or a resumption that has not shown after this long is ordered again.
const REPEAT_AFTER: Seconds = Seconds(5);
/// A stopped job stays out of the queue so long, and twice as long after each further stop.
const FIRST_PAUSE: Seconds = Seconds(10);
const LONGEST_PAUSE: Seconds = Seconds(30 * 60);

/// Why thorq stops a run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StopCause {
    /// Room was kept for so long, and its first stage did not come.
    PodsMissing {
        /// How many pods came and fit their slots.
        has: u32,
        /// How many must.
        needs: u32,
        /// How long they were waited for.
        after: Seconds,
    },
    /// Pods of its gang were not running at its start timeout.
    NotRunning {
        /// Where they are.
        nodes: BTreeSet<NodeKey>,
        /// The timeout.
        after: Seconds,
    },
    /// It is past its walltime, and nothing is left of the budget that has this limit.
    BudgetSpent(LimitId),
    /// Somebody has asked for that.
    Requeued,
}

#[derive(Clone, Debug)]
pub(crate) enum Order {
    /// These pods begin the run together, in their slots.
    StartGang(Vec<PodsInSlots>),
    /// These pods join the run one by one, in their slots.
    FillSlots(Vec<PodsInSlots>),
    /// The slots no longer suit the job, which is planned anew.
    GiveUpSlots,
    Stop(StopCause),
    Resume,
    /// It has preempted for being short, and has outlasted its walltime.
    StopOverrun,
    /// It is preemptible, and on the nodes of a window that has opened.
    StopFor(WindowId),
    PreemptAgain(Option<Preemption>),
    /// Its grace as a victim is over.
    DeletePods,
}

/// What has been ordered for a job so far.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Orders {
    /// Until then the last stop or resumption may still be on its way.
    quiet_until: Timestamp,
    /// How many of its runs have been stopped, and when the last of those began.
    stops: u32,
    last_stopped: Timestamp,
    pods_deleted: Option<Timestamp>,
}

impl Orders {
    pub fn note_order(&mut self, now: Timestamp) {
        self.quiet_until = now + REPEAT_AFTER;
    }

    pub fn note_deletion(&mut self, now: Timestamp) {
        self.note_order(now);
        self.pods_deleted = Some(now);
    }

    pub fn has_deleted_pods_since(&self, since: Timestamp) -> bool {
        self.pods_deleted >= Some(since)
    }

    pub fn quiet_until(&self) -> Timestamp {
        self.quiet_until
    }

    /// Returns until when the job is to stay out of the queue.
    pub fn note_stop(&mut self, run: &Run, cause: &StopCause, now: Timestamp) -> Timestamp {
        self.note_order(now);
        if let StopCause::BudgetSpent(_) | StopCause::Requeued = cause {
            // Its start was not at fault.
            return now;
        }
        if self.stops == 0 || self.last_stopped != run.timing.started {
            (self.stops, self.last_stopped) = (self.stops + 1, run.timing.started);
        }
        now + Seconds(FIRST_PAUSE.0 << (self.stops - 1).min(10)).min(LONGEST_PAUSE)
    }
}

impl Job {
    /// The next order, and when it is due if nothing changes before then.
    pub(crate) fn next_order(&self, filling: &SlotFilling, now: Timestamp) -> Option<(Timestamp, Order)> {
        if self.is_being_preempted(now) {
            return self.order_for_victim(now);
        }
        if self.is_to_be_requeued(now) {
            return Some((self.orders.quiet_until, Order::Stop(StopCause::Requeued)));
        }
        let overrun = self.overruns_at().map(|at| (at, Order::StopOverrun));
        overrun.into_iter().chain(self.order_for_start(filling, now)).min_by_key(|&(due, _)| due)
    }

    /// Whether a run of it is on, which is neither suspended nor preempted.
    pub(crate) fn has_a_run_to_stop(&self, now: Timestamp) -> bool {
        let is_suspended = self.is_suspended() || self.observed.is_suspended_by_thorq;
        self.current_run().is_some() && !is_suspended && !self.is_being_preempted(now)
    }

    fn is_to_be_requeued(&self, now: Timestamp) -> bool {
        let terms = &self.observed.terms;
        let is_named = |run: &Run| Some(run.number) == terms.requeue && run.progress != Progress::Booked;
        terms.requeue.is_some()
            && terms.returns_as.is_some()
            && self.current_run().is_some_and(is_named)
            && self.has_a_run_to_stop(now)
    }

    /// An order that gets a run going, or gives up on one that does not get going.
    fn order_for_start(&self, filling: &SlotFilling, now: Timestamp) -> Option<(Timestamp, Order)> {
        let Observation { terms, pods, declared, is_suspended_by_thorq, .. } = &self.observed;
        if *is_suspended_by_thorq {
            // One that has declared no pods must wait with its pods, once those of its last run are gone.
            let is_ready = declared.is_none() && pods.placed.is_empty() && terms.blocker.is_none();
            return is_ready.then_some((self.orders.quiet_until, Order::Resume));
        }
        if self.is_suspended() {
            return None;
        }
        let run = self.current_run()?;
        if let Some(declared) = declared
            && self.observed.awaits_first_stage()
        {
            return Some(self.order_for_first_stage(declared, run, filling, now));
        }
        let in_slots = self.existing(filling);
        if run.progress != Progress::Booked && self.backing_off(now).is_none() && !in_slots.is_empty() {
            return Some((now, Order::FillSlots(in_slots)));
        }
        // Pods that need no others are not stopped for the sake of one that is stuck.
        let can_work = run.gang == 1 && pods.live() as usize > pods.pending.len();
        if let (Some(after), Some(first), false) = (terms.start_timeout, pods.pending.iter().min(), can_work)
        {
            let nodes =
                pods.pending.iter().filter(|pod| pod.since + after <= now).map(|pod| pod.node).collect();
            let due = (first.since + after).max(self.orders.quiet_until);
            return Some((due, Order::Stop(StopCause::NotRunning { nodes, after })));
        }
        let is_between_stages = pods.live() == 0 && !pods.any_waits() && self.observed.has_slots();
        is_between_stages.then_some((pods.last_success? + self.time_to_create_pods(run), Order::GiveUpSlots))
    }

    /// Whether it has a run that nobody is stopping already.
    pub(crate) fn may_be_stopped(&self, now: Timestamp) -> bool {
        let is_being_stopped =
            self.is_suspended() || self.observed.is_suspended_by_thorq || now < self.orders.quiet_until;
        self.current_run().is_some() && !is_being_stopped
    }

    fn existing(&self, filling: &SlotFilling) -> Vec<PodsInSlots> {
        let exist = |in_slots: &&PodsInSlots| self.observed.pods.waiting[in_slots.waiting].exist;
        filling.in_slots.iter().filter(exist).copied().collect()
    }

    fn order_for_first_stage(
        &self,
        declared: &Declaration,
        run: &Run,
        filling: &SlotFilling,
        now: Timestamp,
    ) -> (Timestamp, Order) {
        // Planning anew helps only if the plan would differ: with other nodes, or the real pods' size.
        let is_outdated = |pods: &PodsInSlots| {
            let slots = &declared.slots[pods.slots];
            slots.room.shape != declared.sets[slots.set as usize].terms.shape
        };
        if declared.empty_slots() != self.next_gang(now)
            || self.observed.pods.unready.is_some()
            || filling.has_lost_a_node
            || filling.displaced.iter().any(is_outdated)
        {
            return (now, Order::GiveUpSlots);
        }
        let is_first = |slots: &Slots| declared.stage_of(slots) == Stage::First;
        let needs: u32 =
            declared.slots.iter().filter(|slots| is_first(slots)).map(|slots| slots.room.count).sum();
        let in_slots = self.existing(filling);
        let gang: Vec<_> =
            in_slots.iter().filter(|pods| is_first(&declared.slots[pods.slots])).copied().collect();
        let has: u32 = gang.iter().map(|pods| pods.count).sum();
        if has == needs {
            return (now, Order::StartGang(gang));
        }
        // The pods that did their work in an earlier run may not come again.
        if run.number > 1 && matches!(self.observed.terms.gang, Gang::OfWorkload(_)) && !in_slots.is_empty() {
            return (run.timing.started + GATHER_FOR, Order::StartGang(in_slots));
        }
        let after = self.time_to_create_pods(run);
        (run.timing.started + after, Order::Stop(StopCause::PodsMissing { has, needs, after }))
    }
}
