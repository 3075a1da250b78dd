//! The room that could come free in a pool: by itself and soon, or by a stop.

use foldhash::HashMap;
use smallvec::SmallVec;
use thorq_policy::{Charge, MilliCpus, NodeId, Placement, RunningJob, Seconds, Timestamp};

use super::{Rules, TIME_TO_STOP};
use crate::job::{Job, JobId, PoolId};
use crate::state::{Entries, Holding, State};

/// A job is about to finish if what it has left is no more than this part of what a stop would lose.
const NEARLY_DONE: f64 = 0.02;

/// Some pods that give their room back together.
pub(super) struct Release<'a> {
    pub id: JobId,
    pub job: &'a Job,
    pub running: SmallVec<[&'a RunningJob; 1]>,
    pub cpus: MilliCpus,
    /// What comes free of limits with them.
    pub charges: SmallVec<[Charge; 4]>,
    pub how: How,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum How {
    /// They are expected to be gone by then.
    Coming(Timestamp),
    /// Their job must be stopped.
    Stop(Loss),
    /// Their job is preemptible, but is too young or too near its end.
    Spared,
}

/// What a stop would cost.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Loss {
    /// In compute units times seconds, with the time to stop and to resume.
    pub work: f64,
    /// The longest that a pod has worked since it last saved.
    pub unsaved: Seconds,
}

/// The pods of one release on one node.
#[derive(Clone, Copy)]
pub(super) struct Part {
    pub release: usize,
    pub pods: Placement,
    /// When they end if nobody stops them.
    pub end: Timestamp,
}

pub(super) struct Releases<'a> {
    pub all: Vec<Release<'a>>,
    /// By node, and then by release.
    parts: Vec<Part>,
    /// By node, where its parts begin; and last their number.
    first_parts: Vec<usize>,
}

impl Release<'_> {
    pub fn loss(&self) -> f64 {
        if let How::Stop(loss) = self.how { loss.work } else { 0.0 }
    }

    /// Its pods, each with their end.
    pub fn pods(&self) -> impl Iterator<Item = (Placement, Timestamp)> {
        self.running.iter().flat_map(|held| held.placements.iter().map(|&pods| (pods, held.end_ts)))
    }

    pub fn frees(&self, charge: &Charge) -> u64 {
        self.charges.iter().filter(|own| own.limit == charge.limit).map(|own| own.amount).sum()
    }
}

impl<'a> Releases<'a> {
    pub fn of(state: &'a State, pool: PoolId, now: Timestamp) -> Self {
        let pool = &state.pools[pool.0 as usize];
        let mut all = Vec::<Release>::new();
        // By job, and by whether the pods go by themselves.
        let mut places: HashMap<(JobId, bool), usize> = HashMap::default();
        for running in &pool.snapshot.running_jobs {
            let held = &state.holdings[Holding::key(running.job_id)];
            let is_coming = is_coming(held, &pool.preemption, now);
            if held.is_awaited || !(is_coming || held.preemptible_at.is_some()) {
                continue;
            }
            let place = *places.entry((held.job, is_coming)).or_insert(all.len());
            if place == all.len() {
                let job = state.job(held.job).expect("a holding's job is known");
                let (running, cpus, charges) = Default::default();
                all.push(Release { id: held.job, job, running, cpus, charges, how: How::Spared });
            }
            let release = &mut all[place];
            release.running.push(running);
            release.cpus += running.allocated_cpus;
            if is_coming {
                release.how = How::Coming(running.end_ts);
            }
        }
        for release in &mut all {
            let entries: &Entries = &state.jobs[&release.id].1;
            if release.how == How::Spared {
                release.how =
                    stop_of(release, entries, state, &pool.preemption, now).map_or(How::Spared, How::Stop);
            }
            if matches!(release.how, How::Stop(_)) || release.running.len() == entries.holdings.len() {
                release.charges = entries.taken.iter().map(|taken| taken.charge).collect();
            }
        }
        let (parts, first_parts) = by_node(&all, pool.snapshot.nodes.len());
        Self { all, parts, first_parts }
    }

    pub fn on_node(&self, node: NodeId) -> &[Part] {
        &self.parts[self.first_parts[node.0 as usize]..self.first_parts[node.0 as usize + 1]]
    }

    /// How much there is to go through.
    pub fn size(&self) -> usize {
        self.parts.len() + self.first_parts.len()
    }
}

/// Nothing is known of pods that are overdue, so their room is not waited for.
fn is_coming(held: &Holding, rules: &Rules, now: Timestamp) -> bool {
    let within =
        if held.timing.deleted_by.is_some() { rules.patience.max(rules.max_grace) } else { rules.patience };
    held.end <= now + within && !held.timing.is_overdue(now)
}

/// What a stop would cost, unless the job is to be spared.
fn stop_of(
    release: &Release,
    entries: &Entries,
    state: &State,
    rules: &Rules,
    now: Timestamp,
) -> Option<Loss> {
    let job = release.job;
    let preemptible = job.observed.terms.preemptible?;
    if job.is_being_preempted(now)
        || job.current_run().is_some_and(|run| now - run.timing.started < rules.min_runtime)
    {
        return None;
    }
    let resuming = if job.observed.preempted.is_some() { preemptible.time_to_resume() } else { Seconds(0) };
    let (mut loss, mut last_end, mut is_overdue) = (Loss::default(), now, false);
    for held in entries.holdings.iter().map(|&key| &state.holdings[key]) {
        last_end = last_end.max(held.end);
        is_overdue |= held.timing.is_overdue(now);
        if held.timing.deleted_by.is_none() {
            let work = Seconds(((now - held.timing.started).0 - resuming.0).max(0));
            let unsaved = Seconds(work.0 - preemptible.saved(work).0);
            let seconds = unsaved.0 + TIME_TO_STOP.0 + preemptible.time_to_resume().0;
            loss = Loss {
                work: loss.work + held.units.as_f64() * seconds as f64,
                unsaved: loss.unsaved.max(unsaved),
            };
        }
    }
    let left = last_end - now;
    let is_about_to_finish = left <= TIME_TO_STOP || left.0 as f64 <= NEARLY_DONE * loss.unsaved.0 as f64;
    (is_overdue || !is_about_to_finish).then_some(loss)
}

fn by_node(all: &[Release], nodes: usize) -> (Vec<Part>, Vec<usize>) {
    let mut parts = Vec::new();
    for (place, release) in all.iter().enumerate().filter(|(_, release)| release.how != How::Spared) {
        parts.extend(release.pods().map(|(pods, end)| Part { release: place, pods, end }));
    }
    parts.sort_by_key(|part| part.pods.node);
    let first_of = |node: usize| parts.partition_point(|part| (part.pods.node.0 as usize) < node);
    let first_parts = (0..=nodes).map(first_of).collect();
    (parts, first_parts)
}
