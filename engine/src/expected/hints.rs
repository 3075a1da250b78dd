//! What would start a job sooner. Each hint is found by trying it on the pool's own policy.

use smallvec::SmallVec;
use thorq_policy::{EstimateSource, NEVER_TS, Priority, QueuedJob, Seconds, ShapeId, Timestamp};

use super::{ExpectedStarts, expected_starts};
use crate::job::{Candidate, Gang, JobId, Observation, Pods, PoolId, Submission, WaitingPods};
use crate::preemption::Preemptible;
use crate::shares::Units;
use crate::state::{Event, ShapeLayout, State};

/// The job that a trial submits in place of the one that is asked about.
const RESUBMITTED: JobId = JobId(u64::MAX);
/// It comes after every other submission of its second.
const LAST_IN_ITS_SECOND: u64 = (1 << 63) - (1 << 20);

/// A change to a job, and when the job would then start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hint {
    /// The change.
    pub change: Change,
    /// The start.
    pub start: Timestamp,
}

/// A priority and a walltime are changed in place. The others are tried on a job that is submitted anew,
/// at the back of the queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// A walltime of at most this.
    Walltime(Seconds),
    /// At most so many pods.
    Pods(u32),
    /// Each pod asks for at most so much of the resource in this column.
    Request(usize, i64),
    /// This level.
    Priority(Priority),
    /// It volunteers to be preempted, and so may borrow what other projects own.
    Preemptible,
    /// Its pods need not be in one domain.
    Anywhere,
}

/// The hints for `job`, which is expected to start at `expected`. It gives up, with what it has, when
/// `go_on` says so.
pub fn hints(
    state: &State,
    now: Timestamp,
    job: JobId,
    expected: Option<Timestamp>,
    go_on: &dyn Fn() -> bool,
) -> Vec<Hint> {
    let Some(trial) = Trial::new(state, now, job, go_on) else { return Vec::new() };
    if expected == Some(now) {
        return Vec::new();
    }
    let mut changes = Vec::new();
    if trial.observed.pods.placed.is_empty() && !trial.candidate.is_placeholder() {
        let walltime = trial.queued.runtime_estimate_sec.0;
        changes.extend(trial.largest(walltime, |most| Change::Walltime(Seconds(most))));
        if trial.observed.terms.preemptible.is_none() && state.owned.is_enforced_in(trial.pool) {
            changes.extend(trial.start_with(Change::Preemptible, now).map(|_| Change::Preemptible));
        }
        if trial.queued.within.is_some() {
            changes.extend(trial.start_with(Change::Anywhere, now).map(|_| Change::Anywhere));
        }
        if let [set] = trial.queued.pods[..] {
            changes.extend(trial.largest(set.count.into(), |most| Change::Pods(most as u32)));
            let requests = &state.pools[trial.pool.0 as usize].snapshot.shape(set.shape).requests;
            for (column, &request) in requests.iter().enumerate() {
                changes.extend(trial.largest(request, |most| Change::Request(column, most)));
            }
        }
    }
    let at_once = changes.into_iter().map(|change| Hint { change, start: now });
    at_once.chain(trial.priority(expected)).collect()
}

fn state_walltime(observed: &mut Observation, length: Seconds) {
    observed.terms.stated_walltime = Some(length);
    let declared =
        observed.declared.iter_mut().flat_map(|declared| &mut declared.sets).map(|set| &mut set.terms);
    for terms in observed.pods.waiting.iter_mut().map(|set| &mut set.terms).chain(declared) {
        (terms.walltime.length, terms.walltime.source) = (length, EstimateSource::Stated);
    }
}

struct Trial<'a> {
    state: &'a State,
    now: Timestamp,
    job: JobId,
    observed: &'a Observation,
    pool: PoolId,
    /// The job's first candidate, and how the policy sees it.
    candidate: &'a Candidate,
    queued: &'a QueuedJob,
    go_on: &'a dyn Fn() -> bool,
}

impl<'a> Trial<'a> {
    /// None if the job has no candidate.
    fn new(state: &'a State, now: Timestamp, job: JobId, go_on: &'a dyn Fn() -> bool) -> Option<Self> {
        let observed = &state.job(job)?.observed;
        let pool = observed.terms.pool?;
        let mut queue = state.pools[pool.0 as usize].snapshot.queued_jobs.iter();
        let queued = queue.find(|queued| state.job_of_candidate(queued.job_id) == Some(job))?;
        let candidate = &state.queued[&queued.job_id].candidate;
        Some(Self { state, now, job, observed, pool, candidate, queued, go_on })
    }

    /// The change with the largest amount under `present` that starts the job now.
    fn largest(&self, present: i64, change: impl Fn(i64) -> Change) -> Option<Change> {
        let works = |amount| self.start_with(change(amount), self.now).is_some();
        let (mut good, mut bad) = (1, present);
        if bad <= good || !works(good) {
            return None;
        }
        while bad - good > 1 {
            let middle = good + (bad - good) / 2;
            if works(middle) { good = middle } else { bad = middle }
        }
        (self.go_on)().then(|| change(good))
    }

    /// The lowest level that gives the soonest start, if that is sooner than `expected`.
    fn priority(&self, expected: Option<Timestamp>) -> Option<Hint> {
        let mut best: Option<Hint> = None;
        for level in Priority::ALL.iter().rev().copied().filter(|&level| level > self.queued.priority) {
            let (change, to_beat) = (Change::Priority(level), best.map(|best| best.start).or(expected));
            let latest = to_beat.map_or(NEVER_TS, |start| start + Seconds(-1));
            if latest >= self.now
                && let Some(start) = self.start_with(change, latest)
            {
                best = Some(Hint { change, start });
            }
        }
        best
    }

    /// When the job would start, if that is no later than `latest`.
    fn start_with(&self, change: Change, latest: Timestamp) -> Option<Timestamp> {
        if !(self.go_on)() {
            return None;
        }
        let (mut state, mut job, mut observed) = (self.state.clone(), self.job, self.observed.clone());
        // A hint is about its own queue.
        observed.fallbacks.clear();
        match change {
            Change::Priority(level) => observed.terms.priority = level,
            Change::Walltime(most) => state_walltime(&mut observed, most),
            _ => {
                state.apply(Event::Removed(job), self.now);
                (job, observed) = (RESUBMITTED, self.resubmitted(change, &mut state));
            }
        }
        state.apply(Event::Observed(job, observed), self.now);
        let start = |expected: &ExpectedStarts| {
            expected.starts.iter().find(|(_, start)| start.job == job).map(|&(at, _)| at)
        };
        let goes_on =
            |now, so_far: &ExpectedStarts| now <= latest && start(so_far).is_none() && (self.go_on)();
        start(&expected_starts(state, self.now, goes_on))
    }

    /// A new job of the candidate's pods, with `change`.
    fn resubmitted(&self, change: Change, state: &mut State) -> Observation {
        let mut terms = match &self.observed.declared {
            Some(declared) => declared.sets[0].terms,
            None => self.observed.pods.waiting[0].terms,
        };
        terms.submitted = Submission { at: self.now, order: LAST_IN_ITS_SECOND };
        terms.walltime = self.candidate.walltime;
        let mut waiting = SmallVec::new();
        for set in &self.queued.pods {
            let mut pods = WaitingPods::existing(terms, set.count);
            pods.terms.shape = set.shape;
            match change {
                Change::Pods(count) => pods.count = count,
                Change::Request(column, amount) => {
                    pods.terms.shape = self.add_shape(state, set.shape, column, amount);
                }
                Change::Priority(_) | Change::Walltime(_) | Change::Preemptible | Change::Anywhere => {}
            }
            waiting.push(pods);
        }
        let pods = Pods { waiting, ..Pods::default() };
        let mut terms = self.observed.terms.clone();
        terms.gang = Gang::OfMembers { size: pods.existing_count(), returning: 0 };
        if change == Change::Preemptible {
            terms.preemptible = Some(Preemptible::Restart);
        }
        if change == Change::Anywhere {
            terms.within = None;
        }
        terms.quota.iter_mut().for_each(|need| need.to_create = need.whole);
        Observation::of_new(terms, pods)
    }

    /// Adds a shape that is like `like`, but for what it asks of one resource of the job's pool.
    fn add_shape(&self, state: &mut State, like: ShapeId, column: usize, amount: i64) -> ShapeId {
        let mut in_pools: Vec<_> = state.pools.iter().map(|pool| pool.snapshot.shape(like).clone()).collect();
        let (pool, shape) = (&state.pools[self.pool.0 as usize], &mut in_pools[self.pool.0 as usize]);
        shape.requests[column] = amount;
        let id = ShapeId(pool.snapshot.shapes.len() as u32);
        let mut load = state.load(like).clone();
        load.units = Units::from_f64(pool.terms.units(shape));
        let resource = &pool.snapshot.resources[column].name;
        if let Some(place) = state.quota_resources.iter().position(|counted| counted == resource) {
            load.amounts[place] = amount as u64;
        }
        state.apply(Event::ShapeAdded(ShapeLayout { load, in_pools }), self.now);
        id
    }
}
