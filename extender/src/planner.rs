//! The planner drives the engine on a cluster: messages in, writes out. It joins the index, the
//! engine's cycle, the executor and the reports. It does no I/O, and is told the time.

use std::sync::Arc;
use std::time::Instant;

use jiff::{SignedDuration, Timestamp};
use thorq_crds::api::Proposal;
use thorq_crds::projects::Accounting;
use thorq_engine::cycle::MovingPod;
use thorq_engine::registry::Scheduler;
use thorq_engine::state::{Event, State};
use thorq_runtime::watch::Outage;
use thorq_runtime::write::Target;

use crate::early_calls::{EarlyCalls, FilterCall};
use crate::executor::Executor;
use crate::index::{Index, Update, instant, time, walltime_of};
use crate::messages::{Message, Verdict};
use crate::metrics::METRICS;
use crate::records::PodReader;
use crate::report::Reporter;
use crate::state_copy::StateCopy;
use crate::writes::Write;

const REVIEW_EVERY: SignedDuration = SignedDuration::from_millis(250);
/// A plugin may go by the time of day, which is no event.
const ASK_PLUGINS_EVERY: SignedDuration = SignedDuration::from_mins(1);

#[derive(Default)]
pub struct Planner {
    index: Index,
    state: State,
    executor: Executor,
    reporter: Reporter,
    early_calls: EarlyCalls,
    watches: Watches,
    /// Why the watches have not synced, if one has failed.
    outage: Option<Outage>,
    /// The kube-scheduler beside us holds the lease.
    is_leading: bool,
    /// It has taken over, and has yet to learn whom the last planner had stopped jobs for.
    may_owe_room: bool,
    /// The time of the last message or step.
    now: Timestamp,
    cycled: Timestamp,
    reviewed: Timestamp,
}

/// How far the index can be trusted.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Watches {
    /// It may lack attempts that would have to be adopted, so the planner must not take over.
    #[default]
    Unsynced,
    Synced,
    /// A watch broke while the planner was active. Its attempts go on, but nothing is decided.
    Stale,
}

impl Planner {
    pub fn new(accounting: Accounting) -> Self {
        Self { index: Index::new(accounting), ..Self::default() }
    }

    pub fn is_active(&self) -> bool {
        self.is_leading && self.watches != Watches::Unsynced
    }

    fn may_decide(&self) -> bool {
        self.is_leading && self.watches == Watches::Synced
    }

    pub fn handle(&mut self, message: Message, now: Timestamp) {
        self.now = now;
        let was_active = self.is_active();
        match message {
            Message::Update(update) => {
                // A status that somebody else has changed may have to be written again.
                if matches!(update, Update::Declared(_)) {
                    self.reporter.note_change();
                }
                self.index.apply(update, now);
            }
            Message::Synced => {
                tracing::info!("the index has synced");
                (self.watches, self.outage) = (Watches::Synced, None);
            }
            Message::Stale(outage) => {
                if self.outage.is_none() {
                    tracing::info!(%outage, "the planner waits for its index to sync again");
                }
                self.outage = Some(outage);
                self.watches = if was_active { Watches::Stale } else { Watches::Unsynced };
            }
            Message::Leading(is_leading) => self.is_leading = is_leading,
            Message::Filter { pod, offered, reply } => {
                self.take_call(FilterCall { pod, offered, reply }, now)
            }
            Message::Bind { pod, node, reply } => {
                self.executor.arrive(&mut self.index, &pod, &node, reply, now)
            }
            Message::Crowded { pod, calls_left } => self.executor.open_early(&self.index, &pod, calls_left),
            Message::Wrote(write, outcome) => self.executor.wrote(&mut self.index, write, outcome, now),
            Message::WroteJob(write, outcome) => {
                self.executor.wrote_job(&mut self.index, &write, outcome, now)
            }
            Message::CopyState(proposals, reply) if was_active => {
                let began = Instant::now();
                let _ = reply.send(Ok((self.copy_state(&proposals, now), began.elapsed())));
            }
            Message::CopyState(_, reply) => {
                if self.is_leading
                    && let Some(outage) = &self.outage
                {
                    let _ = reply.send(Err(outage.clone()));
                }
            }
        }
        METRICS.active.set(self.may_decide().into());
        match (was_active, self.is_active()) {
            (false, true) => self.take_over(now),
            (true, false) => self.stand_by(now),
            _ => {}
        }
        if !self.may_decide() {
            self.early_calls.take_ready(|_| true).into_iter().for_each(|call| self.answer(call, now));
        }
    }

    fn take_over(&mut self, now: Timestamp) {
        tracing::info!("the planner is active");
        self.index.start_afresh(now);
        self.index.adopt_slots(now);
        self.may_owe_room = true;
        self.executor.adopt(&mut self.index, now);
    }

    fn stand_by(&mut self, now: Timestamp) {
        tracing::info!("the planner stands by: its kube-scheduler does not hold the lease");
        METRICS.clear();
        self.index.start_afresh(now);
        self.executor.resign(&mut self.index);
        (self.state, self.reporter) = Default::default();
        if self.watches == Watches::Stale {
            self.watches = Watches::Unsynced;
        }
    }

    /// Answers it, unless its pod has come with no gate and may be about to get its plan.
    fn take_call(&mut self, call: FilterCall, now: Timestamp) {
        let is_early = self.reporter.waivers.are_in_use(now)
            && self
                .index
                .pod(&call.pod)
                .is_none_or(|pod| pod.reaches_filter_unpatched() && pod.given_node().is_none());
        let came = self.index.arrivals.of_waived(&call.pod.key).unwrap_or(now);
        if is_early { self.early_calls.hold(call, came) } else { self.answer(call, now) }
    }

    fn answer_early_calls(&mut self, now: Timestamp) {
        let is_settled = |pod: &Target| {
            self.index.pod(pod).is_some_and(|pod| pod.given_node().is_some() || !pod.is_live())
        };
        let (settled, overdue) =
            (self.early_calls.take_ready(is_settled), self.early_calls.take_overdue(now));
        if !overdue.is_empty() {
            tracing::info!(pod = %overdue[0].pod.key, "a pod with no gate has to wait, so gates are not waived for a while");
            self.reporter.waivers.pause(now);
            self.reporter.note_change();
        }
        settled.into_iter().chain(overdue).for_each(|call| self.answer(call, now));
    }

    fn answer(&mut self, call: FilterCall, now: Timestamp) {
        // kube-scheduler may have hung up.
        let _ = call.reply.send(self.filter(&call.pod, &call.offered, now));
    }

    fn filter(&mut self, pod: &Target, offered: &Arc<[Arc<str>]>, now: Timestamp) -> Verdict {
        if !self.is_active() {
            return Verdict::Inactive;
        }
        self.index.note_offer(pod, offered);
        let Some(planned) = self.executor.planned_node(&self.index, pod) else {
            return Verdict::Hold("node(s) are not planned for the pod, which waits in its thorq queue");
        };
        let node = if offered.contains(&planned) {
            Some(planned)
        } else if self.executor.may_move(&self.index, pod) {
            self.executor.trade(&mut self.index, pod, offered).or_else(|| self.other_node(pod, offered, now))
        } else {
            None
        };
        self.executor.filtered(&mut self.index, pod, node.as_ref(), offered, now);
        node.map_or(Verdict::Hold("node(s) are taken or reserved in thorq's plan"), Verdict::Use)
    }

    /// Asks the engine for another node for a pod whose planned one kube-scheduler has ruled out.
    fn other_node(&mut self, pod: &Target, offered: &[Arc<str>], now: Timestamp) -> Option<Arc<str>> {
        if !self.may_decide() {
            return None;
        }
        self.tell_engine(now);
        let record = self.index.pod(pod)?.clone();
        let (admitted, attempt) = (record.admitted.as_ref()?, record.attempt()?);
        let moving = MovingPod {
            job: self.index.job_id(&admitted.job)?,
            shape: self.index.ids.shape(&record),
            planned: self.index.ids.known_node(record.holds()?)?,
            walltime: walltime_of(&record, admitted),
            had_its_turn: !attempt.backfilled && !attempt.is_repair(),
        };
        let offered: Vec<_> = offered.iter().filter_map(|node| self.index.ids.known_node(node)).collect();
        let node = self.state.other_node(&moving, &offered, instant(now))?;
        Some(self.index.ids.node_name(node).clone())
    }

    pub fn copy_state(&mut self, proposals: &[Proposal], now: Timestamp) -> StateCopy {
        let read = |proposal| PodReader::default().read_proposal(proposal, now);
        let mut records: Vec<_> = proposals.iter().map(read).collect();
        records.iter_mut().flatten().for_each(|record| self.index.prepare_for(record));
        self.tell_engine(now);
        let mut observe =
            |job| self.index.observe_proposed(job, now, |event| self.state.apply(event, instant(now)));
        let proposed = records.into_iter().map(|record| record.and_then(&mut observe)).collect();
        self.state.enter_changed_jobs(instant(now));
        StateCopy { outage: self.outage.clone(), proposed, ..StateCopy::of(&self.state, &self.index, now) }
    }

    /// Passes on all that the index and the executor have learned.
    fn tell_engine(&mut self, now: Timestamp) {
        if self.index.will_lay_out() {
            // A new layout carries the ledgers on from here.
            self.update_ledgers(now);
            self.index.ledgers.read_users(&self.state);
        }
        self.index.tell_engine(now, |event| self.state.apply(event, instant(now)));
        self.executor.tell_engine(&self.index, |event| self.state.apply(event, instant(now)));
        if std::mem::take(&mut self.may_owe_room) {
            let events = self.index.owed_room(&self.state, instant(now));
            events.into_iter().for_each(|event| self.state.apply(event, instant(now)));
        }
    }

    fn update_plans(&mut self, now: Timestamp) {
        let reports = self.state.update_plans(instant(now));
        self.executor.carry_out(reports, &mut self.index, &self.state, now);
    }

    fn update_ledgers(&mut self, now: Timestamp) {
        self.state.count_spending(instant(now));
        if self.index.ledgers.update(&self.state, self.index.layout.projects.accounting.window, now) {
            self.reporter.note_change();
        }
    }

    /// When [`Planner::step`] next has something to do.
    pub fn next_step(&self) -> Option<Timestamp> {
        if !self.may_decide() {
            return None;
        }
        let ledgers = self.index.ledgers.next_due();
        [self.next_scheduling_step(), ledgers, self.reporter.next_due()].into_iter().flatten().min()
    }

    /// The same, leaving out the steps that only report.
    pub fn next_scheduling_step(&self) -> Option<Timestamp> {
        if !self.may_decide() {
            return None;
        }
        let due = [
            self.index.next_news(self.now),
            self.executor.has_news().then_some(self.now),
            self.state.next_cycle(instant(self.now)).and_then(time),
            self.next_plugin_call(),
            self.early_calls.next_due(),
            self.index.next_review_of_refusals(),
            (!self.executor.is_idle()).then(|| self.reviewed + REVIEW_EVERY),
        ];
        due.into_iter().flatten().min()
    }

    fn next_plugin_call(&self) -> Option<Timestamp> {
        let mut plugins =
            self.state.pools().iter().filter(|pool| matches!(pool.policy, Scheduler::Plugin(_)));
        plugins.any(|pool| !pool.snapshot.queued_jobs.is_empty()).then(|| self.cycled + ASK_PLUGINS_EVERY)
    }

    /// Does what is due. `room_for_events` paces the reporting of reasons.
    pub fn step(&mut self, now: Timestamp, room_for_events: usize) {
        self.now = now;
        if !self.may_decide() {
            return;
        }
        let began = Instant::now();
        if now >= self.reviewed + REVIEW_EVERY {
            self.reviewed = now;
            self.executor.review(&mut self.index, now);
        }
        self.tell_engine(now);
        if self.index.next_review_of_refusals().is_some_and(|due| due <= now) {
            self.update_plans(now);
            self.index.review_refusals(|job| self.state.has_reservation(job), now);
            self.tell_engine(now);
        }
        if self.next_plugin_call().is_some_and(|due| due <= now) {
            self.state.apply(Event::Reconsider, instant(now));
        }
        let is_cycle_due = self.state.next_cycle(instant(now)) == Some(instant(now));
        if is_cycle_due {
            let actions = self.state.cycle(instant(now));
            self.executor.carry_out(actions, &mut self.index, &self.state, now);
            self.cycled = now;
            self.reporter.note_change();
        }
        self.answer_early_calls(now);
        if is_cycle_due || self.index.ledgers.next_due().is_some_and(|due| due <= now) {
            self.update_ledgers(now);
        }
        if std::mem::take(&mut self.index.arrivals.has_news) || self.reporter.wants_to_look(now) {
            self.update_plans(now);
            self.reporter.look(&self.index, &self.state, now);
        }
        if is_cycle_due {
            METRICS.pass_seconds.observe(began.elapsed().as_secs_f64());
        }
        self.reporter.tell(now, room_for_events);
    }

    /// The name of each job that has room kept for pods to come, and for how many.
    #[cfg(test)]
    pub fn jobs_with_empty_slots(&self) -> impl Iterator<Item = (&str, u32)> {
        self.state.jobs().filter(|(_, job)| job.current_run().is_some()).filter_map(|(id, job)| {
            Some((&*self.index.details(id)?.tasks[0].key.name, job.observed.declared.as_ref()?.empty_slots()))
        })
    }

    pub fn take_writes(&mut self) -> impl Iterator<Item = Write> {
        self.executor.writes.drain(..).chain(self.reporter.writes.drain(..))
    }
}
