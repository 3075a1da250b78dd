//! Expected starts: what will become of a cluster's present jobs, if each takes its walltime and no
//! other arrives. The cycle is run forward on a copy of the state.

mod held;
mod hints;
mod newcomer;

pub use hints::{Change, Hint, hints};
pub use newcomer::start_and_end;
use smallvec::SmallVec;
use thorq_policy::{EstimateSource, NEVER_TS, Timestamp};

use self::held::HeldJobs;
use crate::cycle::{Action, Start};
use crate::job::{
    Blocker, Job, JobId, Observation, PlacedPods, PodTerms, Preemption, QueueId, WaitingPods, Walltime,
};
use crate::simulated::SimulatedCluster;
use crate::state::{Event, State};

/// What [`expected_starts`] found.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ExpectedStarts {
    /// In order of time, each with its time. A job has one for each of its later pods too.
    pub starts: Vec<(Timestamp, Start)>,
    /// Each victim and its stop, in order of time.
    pub preemptions: Vec<(JobId, Preemption)>,
    /// The time at which it was told to stop, if it was. Nothing is known of later starts.
    pub stopped_at: Option<Timestamp>,
}

/// When each waiting job will start. Before each cycle `go_on` is shown the time and what is known,
/// and so bounds the work.
pub fn expected_starts(
    state: State,
    mut now: Timestamp,
    mut go_on: impl FnMut(Timestamp, &ExpectedStarts) -> bool,
) -> ExpectedStarts {
    let (mut cluster, mut expected) = (take_over(state, now), ExpectedStarts::default());
    let mut held = HeldJobs::of(&cluster.state);
    held.release(&mut cluster, now);
    loop {
        if !go_on(now, &expected) {
            return ExpectedStarts { stopped_at: Some(now), ..expected };
        }
        for action in cluster.state.cycle(now) {
            match action {
                Action::Start(start) => {
                    cluster.bind(start.job, None, now);
                    cluster.will_end(start.job, start.timing, start.timing.due());
                    if let Some(job) = cluster.state.job(start.job) {
                        held.note_start(&job.observed.terms.names);
                    }
                    expected.starts.push((now, start));
                }
                // Nothing says which pods it will have when it comes back.
                Action::Stop { job, .. } => cluster.state.apply(Event::Removed(job), now),
                Action::Preempt { job, preemption } => {
                    let waiting =
                        cluster.state.job(job).map(|job| pods_after_stop(job, now)).unwrap_or_default();
                    cluster.preempt(job, waiting, now);
                    expected.preemptions.push((job, preemption));
                }
                Action::Resume(job) => {
                    cluster.edit(job, now, |observed| observed.is_suspended_by_thorq = false)
                }
                _ => {}
            }
        }
        let next = [cluster.state.next_cycle(now), cluster.next_end(), held.next_date()];
        match next.into_iter().flatten().min() {
            Some(next) if next == now || held.any_is_held() || has_more_to_start(&cluster.state) => {
                now = next
            }
            _ => return expected,
        }
        while let Some(ended) = cluster.end_next(now) {
            ended.finished.iter().for_each(|terms| held.note_end(&terms.names));
        }
        held.release(&mut cluster, now);
    }
}

/// The pods that will wait when the controller of a job that has just been preempted has made them again.
fn pods_after_stop(job: &Job, now: Timestamp) -> SmallVec<[WaitingPods; 1]> {
    let Observation { terms, pods, preempted, .. } = &job.observed;
    let Some(submitted) = terms.returns_as else { return SmallVec::new() };
    let (mut waiting, gone_by) = (pods.waiting.clone(), preempted.map_or(now, |last| last.gone_by));
    // The others were being deleted already, and have been replaced if they ever will be.
    for placed in pods.placed.iter().filter(|placed| placed.timing.deleted_by == Some(gone_by)) {
        let source =
            if terms.stated_walltime.is_some() { EstimateSource::Stated } else { EstimateSource::Default };
        let walltime = Walltime { length: placed.timing.walltime, source, is_learned: false };
        for room in &placed.nodes {
            match waiting.iter_mut().find(|set| set.terms.shape == room.shape) {
                Some(set) => set.count += room.count,
                None => {
                    let terms =
                        PodTerms { shape: room.shape, queue: QueueId::default(), walltime, submitted };
                    waiting.push(WaitingPods::existing(terms, room.count));
                }
            }
        }
    }
    waiting
}

fn has_more_to_start(state: &State) -> bool {
    let will_get_candidates = |job: &Job| {
        let pods = &job.observed.pods;
        job.current_run().is_some() && (pods.to_come > 0 || pods.existing_count() > 0)
    };
    let was_just_preempted = |id| state.blocker(id) == Some(&Blocker::BeingPreempted);
    !state.queued.is_empty()
        || !state.awaiting.is_empty()
        || !state.with_fallbacks.is_empty()
        || state.jobs().any(|(id, job)| will_get_candidates(job) || was_just_preempted(id))
}

/// Carries out what the real cluster is in the middle of, and notes when its pods will end.
fn take_over(mut state: State, now: Timestamp) -> SimulatedCluster {
    state.apply(Event::Recovering(false), now);
    let mut ids: Vec<_> = state.jobs().map(|(id, _)| id).collect();
    ids.sort_unstable();
    let mut cluster = SimulatedCluster::new(state);
    for id in ids {
        take_over_job(&mut cluster, id, now);
    }
    cluster
}

fn take_over_job(cluster: &mut SimulatedCluster, id: JobId, now: Timestamp) {
    let Some(job) = cluster.state.job(id) else { return };
    if job.observed.declared.is_some() || job.observed.terms.start_timeout.is_some() {
        let will_start = matches!(
            cluster.state.blocker(id),
            None | Some(Blocker::AwaitsRoom | Blocker::BeingPreempted | Blocker::Prerequisites(_))
        );
        let has_run = job.current_run().is_some();
        cluster.edit(id, now, |observed| create_declared_pods(observed, has_run, will_start));
    }
    let Some(job) = cluster.state.job(id) else { return };
    let pods = &job.observed.pods;
    let timings: Vec<_> = pods.placed.iter().map(|placed| placed.timing).collect();
    let is_starting = pods.placed.iter().any(|placed| !placed.is_bound);
    let has_promises = pods.waiting.iter().any(|set| !set.exist && (set.count > 0 || pods.to_come > 0));
    // A gang that is incomplete at its first start may stay so, as under a ResourceQuota.
    let will_get_its_pods = job.current_run().is_some() || job.keeps_its_place(now);

    if job.backing_off(now).is_some() {
        // Nothing says that the next try will go better.
        cluster.edit(id, now, |observed| {
            observed.pods.waiting.clear();
            observed.pods.to_come = 0;
        });
    } else if has_promises {
        cluster.edit(id, now, |observed| {
            // An empty set is where the pods that are still to come will wait.
            let sets = observed.pods.waiting.iter_mut();
            sets.filter(|set| will_get_its_pods || set.count == 0).for_each(|set| set.exist = true);
        });
    }
    if is_starting {
        cluster.bind(id, None, now);
    }
    for timing in timings {
        let end = timing.expected_end(now);
        if end != NEVER_TS {
            cluster.will_end(id, timing, end);
        }
    }
}

/// Makes a job what it would be if its controller had made all its pods, and they ran at once.
fn create_declared_pods(observed: &mut Observation, has_run: bool, will_start: bool) {
    observed.pods.pending.clear();
    let Some(declared) = observed.declared.take() else { return };
    if !has_run {
        observed.is_suspended_by_thorq = false;
        for fallback in &mut observed.fallbacks {
            fallback.waiting =
                fallback.declared.take().map(|declared| declared.as_waiting()).unwrap_or_default();
        }
        observed.pods.waiting = if will_start { declared.as_waiting() } else { Default::default() };
        return;
    }
    let Some(run) = observed.run else { return };
    for slots in &declared.slots {
        let mut empty = slots.room.count;
        let is_of_set =
            |pods: &&mut WaitingPods| pods.membership.is_some_and(|own| own.set == Some(slots.set));
        for pods in observed.pods.waiting.iter_mut().filter(is_of_set) {
            let in_slots = pods.count.min(empty);
            pods.count -= in_slots;
            empty -= in_slots;
        }
    }
    let nodes: SmallVec<_> =
        declared.slots.iter().map(|slots| slots.room).filter(|room| room.count > 0).collect();
    if !nodes.is_empty() {
        let (timing, is_backfilled) = (run.timing, run.is_backfilled);
        observed.pods.placed.push(PlacedPods {
            nodes,
            timing,
            booked: timing.started,
            is_bound: false,
            is_backfilled,
        });
    }
}
