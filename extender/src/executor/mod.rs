//! The executor: the engine's actions in, writes out. It carries starts through kube-scheduler, and
//! tells the engine how they went. What then becomes of the job is for the engine to say.
//!
//! An attempt books its nodes in the index at once, has the plan written on its pods, collects
//! kube-scheduler's `bind` calls at a barrier, and binds only when it has them all. A pod that has no gate
//! gets the plan only with its Binding.

mod adoption;
mod attempt;
mod barrier;
mod preemptions;
mod slots;
mod stamping;
mod stops;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use attempt::BindReply;
use foldhash::HashMap;
use jiff::Timestamp;
use thorq_engine::cycle::{Action, Role, Start};
use thorq_engine::job::JobId;
use thorq_engine::state::{Event, State};
use thorq_runtime::write::Target;

use self::attempt::{Attempt, Stage};
use self::stamping::{Stamper, nodes_to_list};
use crate::index::{Index, JobDetails, instant, submission_time};
use crate::metrics::METRICS;
use crate::records::{Booking, JobKey};
use crate::writes::{PodWrite, Step, Write};

#[derive(Default)]
pub struct Executor {
    /// By id.
    attempts: BTreeMap<String, Attempt>,
    /// The attempt of each gang that is not bound yet. Its job's further pods must wait for it.
    gangs: HashMap<JobKey, String>,
    /// When kube-scheduler last took up a planned pod for the first time.
    scheduler_active: Timestamp,
    /// How attempts have ended, for the engine.
    endings: Vec<(JobKey, Ending)>,
    pub writes: Vec<Write>,
}

enum Ending {
    Bound,
    Failed { why: String, nodes: Vec<Arc<str>> },
    Stopped { why: String, nodes: Vec<Arc<str>>, until: Timestamp },
}

fn details_of(job: JobId, index: &Index) -> Arc<JobDetails> {
    index.details(job).expect("the engine knows only jobs that were observed").clone()
}

impl Executor {
    pub fn is_idle(&self) -> bool {
        self.attempts.is_empty()
    }

    /// Tells the engine how attempts have ended since the last time.
    pub fn tell_engine(&mut self, index: &Index, mut tell: impl FnMut(Event)) {
        for (job, ending) in self.endings.drain(..) {
            let Some(job) = index.job_id(&job) else { continue };
            let keys =
                |nodes: Vec<Arc<str>>| nodes.iter().filter_map(|node| index.ids.known_node(node)).collect();
            tell(match ending {
                Ending::Bound => Event::StartSucceeded(job),
                Ending::Failed { why, nodes } => {
                    Event::StartFailed { job, why: why.into(), nodes: keys(nodes) }
                }
                Ending::Stopped { why, nodes, until } => {
                    Event::Stopped { job, why: why.into(), nodes: keys(nodes), until: instant(until) }
                }
            });
        }
        tell(Event::Recovering(self.attempts.values().any(|attempt| attempt.stage == Stage::Inherited)));
    }

    pub fn has_news(&self) -> bool {
        !self.endings.is_empty()
    }

    /// Carries out the actions of one cycle.
    pub fn carry_out(&mut self, actions: Vec<Action>, index: &mut Index, state: &State, now: Timestamp) {
        let mut stamper = Stamper::default();
        for action in actions {
            match action {
                Action::Start(start) if start.role == Role::Slots => {
                    self.book_slots(&start, &details_of(start.job, index), index, now);
                }
                Action::Start(start) => self.begin(&start, &mut stamper, index, now),
                Action::FallBack { job, place } => {
                    index.fall_back(details_of(job, index).fallbacks[place].clone());
                    METRICS.fallbacks.inc();
                }
                Action::CancelStarts(job) => self.cancel_starts(&details_of(job, index).key, index, now),
                Action::GiveUpSlots(job) => self.give_up_slots(&details_of(job, index).key, index),
                Action::Stop { job, cause, until } => {
                    self.stop(&details_of(job, index), &cause, until, index, state, now)
                }
                Action::Preempt { job, preemption } => self.preempt(job, preemption, index, now),
                Action::PreemptAgain { job, unrecorded } => self.preempt_again(job, unrecorded, index, now),
                Action::DeletePods(job) => self.delete_pods(job, index),
                Action::ReportVictims { job, victims } => self.report_victims(job, &victims, index, now),
                Action::Resume(job) => {
                    self.writes.extend(details_of(job, index).resumptions().map(Write::Job))
                }
                Action::ReportPluginFailure(pool, error) => {
                    let pool = &state.pools()[pool.0 as usize];
                    tracing::warn!(pool = pool.name, policy = pool.policy.id(), %error, "a plugin failed");
                }
                Action::ReportDroppedStarts { pool, count, first } => {
                    let pool = &state.pools()[pool.0 as usize].name;
                    tracing::warn!(pool, starts = count, fault = %first, "dropped starts that the policy asked for");
                }
            }
        }
    }

    fn cancel_starts(&mut self, job: &JobKey, index: &mut Index, now: Timestamp) {
        for id in self.attempts_of(job) {
            self.give_up(index, &id, None, now);
        }
    }

    fn begin(&mut self, start: &Start, stamper: &mut Stamper, index: &mut Index, now: Timestamp) {
        let details = details_of(start.job, index);
        let pods = stamper.pods(start, &details);
        let mut stamp = stamper.stamp(start, &details, &pods, now);
        stamp.nodes = nodes_to_list(&stamp, &pods, index);
        let is_recorded_by_bindings = pods.len() == 1 || !stamp.nodes.is_empty();
        let (targets, submitted) =
            (pods.iter().map(|(pod, _)| pod.target.clone()), submission_time(start.submitted));
        let mut attempt = Attempt::new(
            Arc::new(stamp),
            details.key.clone(),
            details.tasks.clone(),
            submitted,
            targets,
            now,
        );
        for (pod, node) in &pods {
            let booking =
                Booking { node: index.ids.node_name(*node).clone(), attempt: attempt.stamp.clone() };
            index.book(&pod.target, Some(booking.clone()));
            if !(is_recorded_by_bindings && pod.reaches_filter_unpatched()) {
                self.writes.push(attempt.write_plan(&pod.target, booking));
            }
        }
        self.insert(attempt);
    }

    fn insert(&mut self, attempt: Attempt) {
        if attempt.begins_run() && attempt.stamp.pods > 1 {
            self.gangs.insert(attempt.job.clone(), attempt.stamp.id.clone());
        }
        self.attempts.insert(attempt.stamp.id.clone(), attempt);
    }

    /// Takes up the attempts that an earlier planner left on the pods. They hold their room from now,
    /// before any cycle.
    pub fn adopt(&mut self, index: &mut Index, now: Timestamp) {
        let mut dropped_gangs = Vec::new();
        for unfinished in adoption::unfinished_attempts(index, now) {
            let stamp = unfinished.pods[0].1.attempt.clone();
            let run = (unfinished.job.clone(), stamp.run.as_ref().map(|run| run.planned));
            if !unfinished.can_be_finished(index) || stamp.joins.is_some() && dropped_gangs.contains(&run) {
                dropped_gangs.push(run);
                unfinished
                    .pods
                    .into_iter()
                    .for_each(|(pod, booking)| self.write(&pod, booking, Step::Unplan));
                continue;
            }
            let (mut tasks, mut submitted) = (Vec::new(), Timestamp::MIN);
            for (pod, booking) in &unfinished.pods {
                index.book(pod, Some(booking.clone()));
                let Some((task, its_submission)) = index.task_of(pod) else { continue };
                tasks.push(task.clone());
                submitted = submitted.max(its_submission);
            }
            tasks.sort_unstable();
            tasks.dedup();
            let pods = unfinished.pods.into_iter().map(|(pod, _)| pod);
            let stage = if unfinished.is_part_bound { Stage::Inherited } else { Stage::Gathering };
            let mut attempt =
                Attempt { stage, ..Attempt::new(stamp, unfinished.job, tasks, submitted, pods, now) };
            for (pod, progress) in &mut attempt.pods {
                let admitted = index.pod(pod).and_then(|pod| pod.admitted.as_ref());
                progress.is_plan_written = admitted.is_some_and(|admitted| admitted.recorded.is_some());
            }
            self.insert(attempt);
        }
        // The last planner may have given a start up, failed to take its stamps off, and given its room to others.
        let has_lost_room = |attempt: &&Attempt| {
            attempt.begins_run() && !attempt.is_part_bound() && !index.has_room_for_later_stages(&attempt.job)
        };
        let lost: Vec<_> =
            self.attempts.values().filter(has_lost_room).map(|lost| lost.stamp.id.clone()).collect();
        lost.iter().for_each(|id| self.give_up(index, id, None, now));
    }

    /// Lets go of everything, and writes nothing: the plan is the next leader's now.
    pub fn resign(&mut self, index: &mut Index) {
        for attempt in std::mem::take(self).attempts.values() {
            attempt.pods.keys().for_each(|pod| index.book(pod, None));
        }
    }

    /// Ends an attempt that has no pod left to bind.
    fn finish(&mut self, index: &mut Index, id: &str, now: Timestamp) {
        let Some((attempt, followers)) = self.close(id) else { return };
        if attempt.begins_run() {
            self.writes.extend(attempt.started().map(Write::Event));
        }
        if attempt.begins_run() && attempt.stamp.run_number() == 1 {
            let how = if attempt.stamp.backfilled { "backfilled" } else { "in_order" };
            METRICS.starts.get_or_create(&[("how", how.into())]).inc();
            METRICS.wait_seconds.observe(now.duration_since(attempt.submitted).as_secs_f64());
        }
        index.note_started(&attempt.job);
        self.endings.push((attempt.job, Ending::Bound));
        followers.iter().for_each(|id| self.bind_what_is_ready(index, id, now));
    }

    /// Takes back the bookings of an attempt's unbound pods, unless a Binding is under way. With a
    /// `failure` the engine is told why; without, the job is at once a candidate again.
    fn give_up(&mut self, index: &mut Index, id: &str, failure: Option<String>, now: Timestamp) {
        if self.attempts.get(id).is_some_and(Attempt::has_bindings_under_way) {
            return;
        }
        let Some((mut attempt, followers)) = self.close(id) else { return };
        let why = failure.as_deref().unwrap_or("its pods or their nodes changed");
        tracing::info!(job = ?attempt.tasks.first().map(|task| task.key.to_string()), why, "gave up an attempt");
        let nodes = attempt.pods.keys().filter_map(|pod| index.pod(pod)?.holds().cloned()).collect();
        for pod in attempt.pods.keys().cloned().collect::<Vec<_>>() {
            self.take_back(&mut attempt, &pod, why, index, now);
        }
        if attempt.begins_run() && !attempt.is_part_bound() {
            self.give_up_slots(&attempt.job, index);
        }
        if let Some(why) = failure {
            METRICS.failed_attempts.inc();
            self.endings.push((attempt.job, Ending::Failed { why, nodes }));
        }
        followers.iter().for_each(|id| self.give_up(index, id, None, now));
    }

    /// Takes one pod out of an attempt, and takes back its booking.
    fn take_back(
        &mut self,
        attempt: &mut Attempt,
        pod: &Target,
        why: &str,
        index: &mut Index,
        now: Timestamp,
    ) {
        let Some(mut progress) = attempt.pods.remove(pod) else { return };
        progress.answer(Err(format!("thorq did not start the pod's gang: {why}")));
        let unbound = index.pod(pod).filter(|pod| pod.node.is_none());
        let Some(booking) = unbound.and_then(|pod| pod.booking.clone()) else { return };
        if attempt.is_part_bound() {
            index.unseat(pod, now);
        } else {
            index.book(pod, None);
        }
        // If it is bound after all, its stamp is what says which run it is of.
        if progress.is_plan_written && !progress.may_be_bound {
            self.write(pod, booking, Step::Unplan);
        }
    }

    /// Removes an attempt, and names those that were waiting for it.
    fn close(&mut self, id: &str) -> Option<(Attempt, Vec<String>)> {
        let attempt = self.attempts.remove(id)?;
        if self.gangs.get(&attempt.job).is_none_or(|gang| gang != id) {
            return Some((attempt, Vec::new()));
        }
        self.gangs.remove(&attempt.job);
        let followers = self.attempts_of(&attempt.job);
        Some((attempt, followers))
    }

    fn attempts_of(&self, job: &JobKey) -> Vec<String> {
        self.attempts.iter().filter(|(_, attempt)| attempt.job == *job).map(|(id, _)| id.clone()).collect()
    }

    fn write(&mut self, pod: &Target, booking: Booking, step: Step) {
        self.writes.push(Write::Pod(PodWrite::new(pod, booking, step)));
    }
}
