//! An attempt's way through kube-scheduler: `filter`, the barrier in `bind`, and the Bindings.

use std::sync::Arc;

use jiff::Timestamp;
use thorq_runtime::event::Notice;
use thorq_runtime::write::Target;

use super::Executor;
use super::attempt::{BindReply, BindStage, PodProgress, Stage};
use crate::index::Index;
use crate::metrics::METRICS;
use crate::records::{Booking, PodRecord};
use crate::writes::{Outcome, PodWrite, Step, Write};

fn attempt_id(index: &Index, pod: &Target) -> Option<String> {
    Some(index.pod(pod)?.booking.as_ref()?.attempt.id.clone())
}

/// Whether a pod is still wanted, and its node still takes it.
fn is_sound(index: &Index, pod: &Target) -> bool {
    index.pod(pod).is_some_and(|pod| pod.is_live() && index.still_fits(pod))
}

impl Executor {
    fn progress(&self, index: &Index, pod: &Target) -> Option<&PodProgress> {
        self.attempts.get(&index.pod(pod)?.booking.as_ref()?.attempt.id)?.pods.get(pod)
    }

    /// The node booked for a pod that is still to be bound.
    pub fn planned_node(&self, index: &Index, pod: &Target) -> Option<Arc<str>> {
        if self.progress(index, pod)?.is_binding() {
            return None;
        }
        Some(index.pod(pod)?.booking.as_ref()?.node.clone())
    }

    /// Whether a booked pod may be given another node.
    pub fn may_move(&self, index: &Index, pod: &Target) -> bool {
        self.progress(index, pod).is_some_and(|progress| !progress.may_be_bound)
    }

    /// Trades nodes with an identical pod of the gang that kube-scheduler has no node for yet, whose node
    /// is among `offered`. The gang as a whole keeps the same room.
    pub fn trade(&mut self, index: &mut Index, pod: &Target, offered: &[Arc<str>]) -> Option<Arc<str>> {
        let own = index.pod(pod)?;
        let ours = own.booking.clone()?;
        let (mate, theirs) =
            self.attempts.get(&ours.attempt.id)?.pods.iter().find_map(|(mate, progress)| {
                let (record, is_free) =
                    (index.pod(mate)?, matches!(progress.at, BindStage::Unseen | BindStage::Refused(_)));
                let theirs = &record.booking.as_ref()?.node;
                let can_trade = is_free
                    && !progress.may_be_bound
                    && record.needs == own.needs
                    && offered.contains(theirs);
                can_trade.then(|| (mate.clone(), theirs.clone()))
            })?;
        move_to(index, &mate, ours.node);
        Some(theirs)
    }

    /// Notes `filter`'s answer for a planned pod: its node, which may be a new one, or none.
    pub fn filtered(
        &mut self,
        index: &mut Index,
        pod: &Target,
        node: Option<&Arc<str>>,
        offered: &Arc<[Arc<str>]>,
        now: Timestamp,
    ) {
        let attempt = attempt_id(index, pod).and_then(|id| self.attempts.get_mut(&id));
        let Some(progress) = attempt.and_then(|attempt| attempt.pods.get_mut(pod)) else { return };
        if matches!(progress.at, BindStage::Unseen) {
            self.scheduler_active = now;
        }
        progress.at = if node.is_some() { BindStage::Filtered } else { BindStage::Refused(offered.clone()) };
        if let Some(node) = node {
            move_to(index, pod, node.clone());
        }
    }

    /// Lets the gang of `pod` be bound before all of it has come, if the rest could not be held. Its
    /// room is booked, so it ends up whole unless kube-scheduler then refuses a pod.
    pub fn open_early(&mut self, index: &Index, pod: &Target, calls_left: usize) {
        let Some(own) = attempt_id(index, pod).and_then(|id| self.attempts.get(&id)) else { return };
        let gang = self.gangs.get(&own.job).unwrap_or(&own.stamp.id).clone();
        if let Some(attempt) = self.attempts.get_mut(&gang) {
            let to_come =
                attempt.pods.iter().filter(|(other, progress)| *other != pod && !progress.is_at_barrier());
            attempt.opens_early |= to_come.count() > calls_left;
        }
    }

    /// Holds a `bind` call at the barrier. One for a node that the plan does not hold is dropped,
    /// which refuses it.
    pub fn arrive(
        &mut self,
        index: &mut Index,
        pod: &Target,
        node: &Arc<str>,
        reply: BindReply,
        now: Timestamp,
    ) {
        if self.planned_node(index, pod).as_ref() != Some(node) {
            return;
        }
        let Some(id) = attempt_id(index, pod) else { return };
        let Some(attempt) = self.attempts.get_mut(&id) else { return };
        let Some(progress) = attempt.pods.get_mut(pod) else { return };
        progress.at = BindStage::Barrier(reply);
        attempt.progressed = now;
        attempt.first_arrival.get_or_insert(now);
        self.bind_what_is_ready(index, &id, now);
    }

    /// Binds the whole gang if it has gathered; or, once a part of it is bound, the pods that have come.
    pub(super) fn bind_what_is_ready(&mut self, index: &mut Index, id: &str, now: Timestamp) {
        let Some(attempt) = self.attempts.get_mut(id) else { return };
        if self.gangs.get(&attempt.job).is_some_and(|gang| gang != id) {
            return;
        }
        if attempt.is_gathered() {
            // Another scheduler may have taken the room while the gang gathered.
            if !attempt.pods.keys().all(|pod| is_sound(index, pod)) {
                return self.give_up(index, id, None, now);
            }
            attempt.stage = Stage::Opening;
            attempt.list_present_nodes(index);
        } else if !attempt.is_part_bound() {
            return;
        }
        for (pod, progress) in &mut attempt.pods {
            if !progress.is_at_barrier() || attempt.stage != Stage::Opening && !is_sound(index, pod) {
                continue;
            }
            if let BindStage::Barrier(reply) = std::mem::take(&mut progress.at) {
                progress.at = BindStage::Binding(reply);
            }
            if let Some(PodRecord { booking: Some(booking), needs, .. }) = index.pod(pod).map(|pod| &**pod) {
                let (pod, booking, claimed) = (pod.clone(), booking.clone(), needs.claimed.clone());
                self.writes.push(Write::Pod(PodWrite { pod, booking, step: Step::Bind, claimed }));
            }
        }
    }

    /// Takes in what became of a write to a pod.
    pub fn wrote(&mut self, index: &mut Index, write: PodWrite, outcome: Outcome, now: Timestamp) {
        if write.step == Step::Bind && outcome == Outcome::Done {
            index.note_bound(&write.pod, write.booking.node.clone());
        }
        let id = &write.booking.attempt.id;
        let Some(attempt) = self.attempts.get_mut(id) else { return };
        match (write.step, outcome) {
            (Step::Unplan, _) => {}
            // An adopted attempt may yet hear of a write from this planner's earlier term.
            (Step::Plan, _) if attempt.unwritten == 0 => {}
            (Step::Plan, Outcome::Done) => {
                attempt.unwritten -= 1;
                attempt.progressed = now;
                self.bind_what_is_ready(index, id, now);
            }
            (Step::Plan, Outcome::Overtaken) => self.give_up(index, id, None, now),
            (Step::Plan, Outcome::Refused(error) | Outcome::Unknown(error)) => {
                self.give_up(index, id, Some(format!("cannot write the plan: {error}")), now);
            }
            (Step::Bind, outcome) => self.wrote_binding(index, id, &write.pod, outcome, now),
        }
    }

    fn wrote_binding(&mut self, index: &mut Index, id: &str, pod: &Target, outcome: Outcome, now: Timestamp) {
        let Some(attempt) = self.attempts.get_mut(id) else { return };
        let Some(progress) = attempt.pods.get_mut(pod).filter(|progress| progress.is_binding()) else {
            return;
        };
        let is_refused = matches!(outcome, Outcome::Refused(_));
        let error = match outcome {
            Outcome::Done => None,
            Outcome::Overtaken => Some("the pod is gone, or bound already".to_owned()),
            Outcome::Refused(error) | Outcome::Unknown(error) => Some(error),
        };
        // After an error kube-scheduler brings the pod back, unless it sees that it is bound.
        progress.answer(error.clone().map_or(Ok(()), Err));
        match error {
            None => drop(attempt.pods.remove(pod)),
            Some(error) => {
                progress.may_be_bound |= !is_refused;
                attempt.bind_failure = Some(format!("cannot bind pod {}: {error}", pod.key.name));
                attempt.progressed = now;
                // Other jobs need not wait for this one any longer.
                if attempt.stage == Stage::Inherited {
                    attempt.stage = Stage::PartBound;
                }
            }
        }
        if attempt.stage == Stage::Opening && !is_refused {
            attempt.stage = Stage::PartBound;
        }
        if attempt.pods.is_empty() {
            self.finish(index, id, now);
        } else if attempt.stage == Stage::Opening && !attempt.has_bindings_under_way() {
            let failure = attempt.bind_failure.clone();
            self.give_up(index, id, failure, now);
        }
    }

    /// Gives up the attempts that can no longer succeed, or whose time is up.
    pub fn review(&mut self, index: &mut Index, now: Timestamp) {
        for id in self.attempts.keys().cloned().collect::<Vec<_>>() {
            self.drop_bound_pods(index, &id);
            let Some(attempt) =
                self.attempts.get_mut(&id).filter(|attempt| !attempt.has_bindings_under_way())
            else {
                continue;
            };
            attempt.opens_early |= attempt.awaits_its_own_bindings(index);
            attempt.wait_for_preparation(index, now);
            self.writes.extend(attempt.write_plan_on_pods_set_aside(index, self.scheduler_active, now));
            if attempt.pods.is_empty() {
                self.finish(index, &id, now);
            } else if !attempt.pods.keys().all(|pod| is_sound(index, pod)) {
                self.give_up(index, &id, None, now);
            } else if let Some(why) = attempt.time_out(index, self.scheduler_active, now) {
                self.give_up_unplaced(index, &id, why, now);
            } else {
                self.bind_what_is_ready(index, &id, now);
            }
        }
    }

    /// If the index learns from kube-scheduler's answers, the next plan differs. The job then keeps its claim on
    /// room without a pause.
    fn give_up_unplaced(&mut self, index: &mut Index, id: &str, why: String, now: Timestamp) {
        let Some(attempt) = self.attempts.get(id) else { return };
        if !index.remember_refusals(&attempt.job, &attempt.answers(index), &why, now) {
            return self.give_up(index, id, Some(why), now);
        }
        METRICS.failed_attempts.inc();
        let message = format!("It is planned anew without the nodes that were refused: {why}");
        let notices =
            attempt.tasks.iter().map(|task| Notice::new(task, "NodesRefused", now, message.clone()));
        self.writes.extend(notices.map(Write::Event));
        self.give_up(index, id, None, now);
    }

    /// Takes out of an attempt the pods that the watch shows as bound: by a Binding that got no
    /// answer, or by an earlier planner's last one.
    fn drop_bound_pods(&mut self, index: &Index, id: &str) {
        let Some(attempt) = self.attempts.get_mut(id) else { return };
        let is_bound = |pod: &Target| index.pod(pod).is_some_and(|pod| pod.node.is_some());
        for (_, mut progress) in
            attempt.pods.extract_if(.., |pod, progress| !progress.is_binding() && is_bound(pod))
        {
            progress.answer(Ok(()));
            if attempt.stage != Stage::Inherited {
                attempt.stage = Stage::PartBound;
            }
        }
    }
}

fn move_to(index: &mut Index, pod: &Target, node: Arc<str>) {
    if let Some(booking) = index.pod(pod).and_then(|pod| pod.booking.clone())
        && booking.node != node
    {
        index.book(pod, Some(Booking { node, ..booking }));
    }
}
