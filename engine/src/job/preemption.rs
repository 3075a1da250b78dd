//! A job's part in preemption: as the victim, or as the job that asked.

use smallvec::SmallVec;
use thorq_policy::{NEVER_TS, Seconds, Timestamp};

use super::orders::Order;
use super::pods::{PlacedPods, PodsOnNode};
use super::run::Progress;
use super::{Job, JobId, Observation};
use crate::cycle::{Assignment, Role, Start};
use crate::preemption::{ROOM_KEPT_FOR, Reason, TIME_TO_STOP};
use crate::window::WindowId;

/// A pod that will be gone so soon need not be deleted again.
const AT_ONCE: Seconds = Seconds(2);

/// How often a job has been preempted, and when last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Preempted {
    /// How often.
    pub times: u32,
    /// When last. The pods that it had been given by then must go.
    pub at: Timestamp,
    /// When those that remain are deleted.
    pub gone_by: Timestamp,
    /// That was for outlasting its walltime, after it had stopped others for being short.
    pub has_overrun: bool,
}

/// One stop of a victim.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Preemption {
    /// What the victim's observations are to say from now on.
    pub record: Preempted,
    /// The job that gets the room, and why. None if it is for a window, or the victim has [overrun](Preempted::has_overrun).
    pub by: Option<(JobId, Reason)>,
    /// The window that has opened on its nodes.
    pub window: Option<WindowId>,
    /// The longest that one of its pods has worked since it last saved.
    pub lost: Seconds,
}

/// Room that is booked for some of a job's pods while other pods leave it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AwaitedRoom {
    /// Why the job has it.
    pub reason: Reason,
    /// The jobs that were stopped for it.
    pub victims: Vec<JobId>,
    /// Empty if the room is only owed: where it is has been forgotten, and is looked for again.
    pub(crate) nodes: SmallVec<[PodsOnNode; 1]>,
    pub(crate) since: Timestamp,
    /// It is given up then, and the job may look for other victims.
    pub(crate) until: Timestamp,
    /// The job's gang is being started in it. If that fails, the room is booked again.
    pub(crate) is_taken: bool,
}

impl Job {
    /// Whether pods of a run that was preempted are still on nodes. No new run begins in the second of the
    /// stop either, since its pods could not be told from those.
    pub fn is_being_preempted(&self, now: Timestamp) -> bool {
        let Observation { preempted, pods, .. } = &self.observed;
        preempted
            .is_some_and(|last| now <= last.at || pods.placed.iter().any(|placed| placed.booked <= last.at))
    }

    /// The room that is booked for it, and that it has yet to start in.
    pub fn awaited_room(&self) -> impl Iterator<Item = &AwaitedRoom> {
        self.awaited.iter().filter(|room| !room.is_taken)
    }

    /// Whether it has been given room since then.
    pub fn has_started_since(&self, time: Timestamp) -> bool {
        let Observation { pods, run, .. } = &self.observed;
        run.is_some_and(|run| run.timing.started > time)
            || pods.placed.iter().any(|placed| placed.booked > time)
    }

    pub(crate) fn owed_room(&self) -> Option<Reason> {
        self.awaited_room().find(|room| room.nodes.is_empty()).map(|room| room.reason)
    }

    /// Notes that `victim` was stopped for it, and that nothing says which room it was to get.
    pub(crate) fn owe_room(&mut self, reason: Reason, victim: JobId, gone_by: Timestamp, now: Timestamp) {
        if self.awaited.is_empty() {
            let (victims, nodes) = Default::default();
            self.awaited.push(AwaitedRoom {
                reason,
                victims,
                nodes,
                since: now,
                until: now,
                is_taken: false,
            });
        }
        let room = &mut self.awaited[0];
        room.victims.push(victim);
        room.until = room.until.max(gone_by.max(now) + ROOM_KEPT_FOR);
    }

    /// Notes that some of its pods have been given room. That is what it was owed, if anything was, which is returned.
    pub(crate) fn settle_owed_room(&mut self) -> Option<AwaitedRoom> {
        let place = self.awaited.iter().position(|room| room.nodes.is_empty() && !room.is_taken)?;
        Some(self.awaited.remove(place))
    }

    /// The same for a start that the policy has made. If its gang's start fails, the room is booked again.
    pub(crate) fn take_owed_room(&mut self, start: &Start) {
        if let (Some(owed), Role::Gang | Role::Slots) = (self.settle_owed_room(), start.role) {
            let nodes = start.pods.iter().map(Assignment::room).collect();
            self.awaited.push(AwaitedRoom { nodes, is_taken: true, ..owed });
        }
    }

    /// Forgets the room that it has waited too long for, or now runs in.
    pub(crate) fn review_awaited_room(&mut self, now: Timestamp) {
        let progress = self.current_run().map(|run| run.progress);
        self.awaited.retain_mut(|room| {
            room.is_taken &= progress.is_some();
            now < room.until && !(room.is_taken && progress == Some(Progress::Bound))
        });
    }

    /// Notes that it is stopped now.
    pub(crate) fn preempt(
        &mut self,
        by: Option<(JobId, Reason)>,
        window: Option<WindowId>,
        lost: Seconds,
        max_grace: Seconds,
        now: Timestamp,
    ) -> Preemption {
        let record = Preempted {
            times: self.observed.preempted.map_or(0, |before| before.times).saturating_add(1),
            at: now,
            gone_by: now + max_grace,
            has_overrun: by.is_none() && window.is_none(),
        };
        let preemption = Preemption { record, by, window, lost };
        (self.observed.preempted, self.unrecorded) = (Some(record), Some(Box::new(preemption)));
        self.orders.note_order(now);
        self.awaited.clear();
        self.end_preempted_run();
        preemption
    }

    /// Keeps the job's last preemption in an observation that does not show it yet.
    pub(super) fn keep_preemption(&mut self, observed: &mut Observation) {
        let time = |observed: &Observation| observed.preempted.map(|last| last.at);
        if time(observed) < time(&self.observed) {
            observed.preempted = self.observed.preempted;
        } else {
            self.unrecorded = None;
        }
    }

    /// A preempted run is over, whatever its user does to the job or to its pods.
    pub(super) fn end_preempted_run(&mut self) {
        let Observation { preempted, pods, run, runs, stopped_run, declared, .. } = &mut self.observed;
        let Some(last) = *preempted else { return };
        let mut has_pods_left = false;
        self.preempted_pods_go = last.at;
        for placed in pods.placed.iter_mut().filter(|placed| placed.booked <= last.at) {
            has_pods_left = true;
            self.preempted_pods_go = placed.timing.deleted_by.unwrap_or(NEVER_TS).max(self.preempted_pods_go);
            placed.timing.deleted_by =
                Some(placed.timing.deleted_by.map_or(last.gone_by, |own| own.min(last.gone_by)));
        }
        if let Some(run) = run.filter(|run| has_pods_left || run.timing.started <= last.at) {
            *stopped_run = run.number.min(*runs).max(*stopped_run);
            pods.pending.clear();
            declared.iter_mut().for_each(|declared| declared.slots.clear());
        }
    }

    /// If its run has stopped others for being short, when it is stopped in turn. Killing a job at its limit
    /// takes a moment, so it gets a tenth more. Deleting its pods with a long grace period gains it nothing.
    pub(super) fn overruns_at(&self) -> Option<Timestamp> {
        let run = self.observed.run.as_ref()?;
        let walltime = run.held_to?;
        let at = run.timing.started + walltime + Seconds(walltime.0 / 10).max(run.timing.leeway());
        let outstays = |placed: &PlacedPods| placed.timing.due() > at + TIME_TO_STOP;
        (self.current_run().is_some() || self.observed.pods.placed.iter().any(outstays)).then_some(at)
    }

    /// The next order about its preemption, and when that is due.
    pub(super) fn order_for_victim(&self, now: Timestamp) -> Option<(Timestamp, Order)> {
        let (last, quiet_until) = (self.observed.preempted?, self.orders.quiet_until());
        let has_taken_hold = self.unrecorded.is_none() && self.preempted_pods_go != NEVER_TS;
        if !has_taken_hold && quiet_until.max(now) < last.gone_by {
            return Some((quiet_until, Order::PreemptAgain(self.unrecorded.as_deref().copied())));
        }
        let due = if self.orders.has_deleted_pods_since(last.at) { quiet_until } else { last.gone_by };
        (self.preempted_pods_go > due.max(now) + AT_ONCE).then_some((due, Order::DeletePods))
    }
}
