//! A job, with its phases and its runs. `docs/how-it-works/scheduling.md` draws the lifecycle.

mod backoff;
mod candidates;
mod declared;
mod fallback;
mod orders;
mod pods;
mod preemption;
mod prerequisites;
mod run;
mod slot_filling;
mod terms;
mod vacancies;

pub(crate) use backoff::Backoff;
pub(crate) use candidates::Unpicked;
pub use candidates::{Candidate, PickedPods, Purpose};
pub use declared::{Declaration, DeclaredSet, Membership, QuotaNeed, Slots, Stage};
pub use fallback::Fallback;
pub use orders::StopCause;
pub(crate) use orders::{Order, Orders};
pub use pods::{LostPod, NodeKey, PendingPod, PlacedPods, PodTerms, Pods, PodsOnNode, SeatId, WaitingPods};
pub use preemption::{AwaitedRoom, Preempted, Preemption};
pub use prerequisites::{Milestone, Prerequisites, TaskName};
pub use run::{Progress, Run};
pub(crate) use slot_filling::{PodsInSlots, SlotFilling};
pub use terms::{Blocker, Gang, HistoryId, JobTerms, PoolId, QueueId, Submission, User, Walltime, Within};
use thorq_policy::{Seconds, Timestamp};

use crate::overrun::Timing;

/// How long a labelled gang that may come back smaller waits for a further member.
const GATHER_FOR: Seconds = Seconds(30);

/// Names a job for as long as the engine knows it. The driver chooses it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobId(pub u64);

/// Where a job is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// A person, a dependency or a date keeps it out of the queue.
    Held,
    /// It is in the queue, for its first run or for another.
    Waiting,
    /// Room is booked for its gang, and some of those pods are not bound yet.
    Starting,
    /// Its gang has been bound, and the run goes on.
    Running,
    /// Its run is over or is to be, and pods of that run are still on nodes.
    Stopping,
    /// It has no pod left, and will get none.
    Finished,
}

/// All that a driver knows of a job at one moment. It says what is so, and never what to do.
#[derive(Clone, Debug, PartialEq)]
pub struct Observation {
    /// What the job was admitted with, and what holds for it now.
    pub terms: JobTerms,
    /// Its pods.
    pub pods: Pods,
    /// Its latest run that has bound or booked a pod. That run may be over.
    pub run: Option<Run>,
    /// How many of its runs have bound a pod.
    pub runs: u32,
    /// The number of the last run that was on when the job was suspended, or 0.
    pub stopped_run: u32,
    /// Its pod sets, if room is booked for them before they exist.
    pub declared: Option<Box<Declaration>>,
    /// Its controller makes no pods until thorq resumes it.
    pub is_suspended_by_thorq: bool,
    /// None if it never has been.
    pub preempted: Option<Preempted>,
    /// In the order in which they are tried.
    pub fallbacks: Vec<Fallback>,
}

impl Observation {
    /// That of a job that has just been submitted, with its pods.
    pub fn of_new(terms: JobTerms, pods: Pods) -> Self {
        Self {
            terms,
            pods,
            run: None,
            runs: 0,
            stopped_run: 0,
            declared: None,
            is_suspended_by_thorq: false,
            preempted: None,
            fallbacks: Vec::new(),
        }
    }
}

/// A job as the engine keeps it.
#[derive(Clone, Debug)]
pub struct Job {
    /// What its driver last said, with the starts that have been booked since.
    pub observed: Observation,
    pub(crate) backoff: Option<Box<Backoff>>,
    /// The seats of lost pods whose room has been given up for good.
    forfeited: Vec<SeatId>,
    /// When a waiting pod was last seen to go; or, since one may just have, when the job was first seen.
    shrank_at: Timestamp,
    pub(crate) orders: Orders,
    pub(crate) awaited: Vec<AwaitedRoom>,
    /// Its last preemption, until an observation shows it.
    unrecorded: Option<Box<Preemption>>,
    /// When the pods of the run that was preempted go by themselves: never, if nobody is deleting them.
    preempted_pods_go: Timestamp,
}

impl Job {
    pub(crate) fn new(observed: Observation, now: Timestamp) -> Self {
        let (forfeited, orders, awaited, unrecorded, preempted_pods_go) = Default::default();
        let mut job = Self {
            observed,
            backoff: None,
            forfeited,
            shrank_at: now,
            orders,
            awaited,
            unrecorded,
            preempted_pods_go,
        };
        job.end_preempted_run();
        job.stop_if_suspended();
        job
    }

    /// Takes in what the driver now says, and tells whether that is news.
    pub(crate) fn observe(&mut self, mut observed: Observation, now: Timestamp) -> bool {
        // The stamp that says so is written later, and the job may be resumed before that.
        observed.stopped_run = observed.stopped_run.max(self.observed.stopped_run);
        if observed.pods.existing_count() < self.observed.pods.existing_count() {
            self.shrank_at = now;
        }
        self.keep_preemption(&mut observed);
        let before = (std::mem::replace(&mut self.observed, observed), self.preempted_pods_go);
        self.end_preempted_run();
        self.stop_if_suspended();
        (&self.observed, self.preempted_pods_go) != (&before.0, before.1)
    }

    pub(crate) fn bind_all(&mut self, timing: Option<Timing>) {
        let Observation { pods, run, runs, .. } = &mut self.observed;
        for placed in pods.placed.iter_mut().filter(|placed| !placed.is_bound) {
            placed.is_bound = true;
            placed.timing = timing.unwrap_or(placed.timing);
        }
        if let Some(run) = run {
            run.progress = Progress::Bound;
            *runs = run.number.max(*runs);
        }
    }

    fn stop_if_suspended(&mut self) {
        if (self.is_suspended() || self.observed.is_suspended_by_thorq) && self.observed.pods.live() == 0 {
            self.observed.stopped_run = self.observed.runs;
        }
    }

    /// Whether its user has suspended it.
    pub fn is_suspended(&self) -> bool {
        self.observed.terms.blocker.as_deref() == Some(&Blocker::Suspended)
    }

    /// What must come about before it joins the queue, if that is what holds it.
    pub fn prerequisites(&self) -> Option<&Prerequisites> {
        if let Blocker::Prerequisites(all) = self.observed.terms.blocker.as_deref()? {
            Some(all)
        } else {
            None
        }
    }

    /// The run that is on, if one is. A gang's run lasts while it has a live pod on a node. A
    /// sweep's lasts between its pods too, until the sweep is stopped. So does a workload's, for as
    /// long as its pods end by succeeding.
    pub fn current_run(&self) -> Option<&Run> {
        let Observation { terms, pods, run, stopped_run, .. } = &self.observed;
        let run = run.as_ref()?;
        let goes_on_without_pods = match (run.progress, terms.gang) {
            (Progress::Booked, _) => self.observed.has_slots(),
            _ if run.number <= *stopped_run => false,
            (_, Gang::Sweep) => true,
            (_, Gang::OfWorkload(_)) => pods.lost.is_empty() && pods.last_loss <= pods.last_success,
            _ => false,
        };
        (goes_on_without_pods || pods.live() > 0).then_some(run)
    }

    /// Where it is in its life.
    pub fn phase(&self) -> Phase {
        match self.phase_but_for_holds() {
            Phase::Waiting if self.observed.terms.blocker.as_deref().is_some_and(Blocker::is_hold) => {
                Phase::Held
            }
            phase => phase,
        }
    }

    fn phase_but_for_holds(&self) -> Phase {
        let pods = &self.observed.pods;
        if self.is_suspended() {
            return if pods.live() > 0 { Phase::Stopping } else { Phase::Held };
        }
        if self.observed.is_suspended_by_thorq {
            return if pods.placed.is_empty() { Phase::Waiting } else { Phase::Stopping };
        }
        if pods.live() == 0 && pods.wanted == 0 && !pods.any_waits() {
            return if pods.placed.is_empty() { Phase::Finished } else { Phase::Stopping };
        }
        match self.current_run().map(|run| run.progress) {
            Some(Progress::Bound) => Phase::Running,
            Some(_) => Phase::Starting,
            None if pods.placed.is_empty() => Phase::Waiting,
            None => Phase::Stopping,
        }
    }

    /// Whether users are told that it runs, and not that it waits. A sweep whose pods all wait
    /// again is told to wait, though its run goes on.
    pub fn is_on_nodes(&self) -> bool {
        let pods = &self.observed.pods;
        let has_bound_pod = pods.placed.iter().any(|placed| placed.is_bound && placed.is_live());
        match self.phase() {
            Phase::Held | Phase::Waiting | Phase::Finished => false,
            Phase::Starting => has_bound_pod,
            Phase::Running => !pods.placed.is_empty() || pods.existing_count() == 0,
            Phase::Stopping => has_bound_pod || !pods.any_waits() && !self.observed.is_suspended_by_thorq,
        }
    }

    /// How many pods its next run starts with: the least of its gang size, its parallelism and its
    /// remaining completions.
    pub fn next_gang(&self, now: Timestamp) -> u32 {
        let Observation { terms, pods, .. } = &self.observed;
        match terms.gang {
            Gang::Sweep => 1,
            Gang::OfOneOwner(size) => size.min(pods.wanted).max(1),
            Gang::OfWorkload(size) => size,
            Gang::OfMembers { size, returning } => {
                let lost = pods.lost.iter().filter(|lost| lost.node.is_some()).count() as u32;
                if lost == 0 && returning == 0 || self.gathers_until().is_some_and(|until| now < until) {
                    return size;
                }
                // Members that did their work in the last run will not come again.
                size.min(lost.max(returning).max(pods.existing_count()))
            }
        }
    }

    /// Until when a labelled gang that has run waits for all its members. Nothing says whether its
    /// owner brings back only those that were lost, or the whole gang.
    pub(crate) fn gathers_until(&self) -> Option<Timestamp> {
        let Observation { terms, pods, run, .. } = &self.observed;
        if run.is_none() || !matches!(terms.gang, Gang::OfMembers { .. }) {
            return None;
        }
        pods.waiting.iter().map(|set| set.terms.submitted.at.max(self.shrank_at) + GATHER_FOR).max()
    }

    /// Whether every bound pod of its gang has been lost while a further pod was being started. That
    /// pod must not begin the next run alone.
    pub(crate) fn has_lost_its_gang_during_a_start(&self) -> bool {
        let Some(run) = self.current_run() else { return false };
        let mut live = self.observed.pods.placed.iter().filter(|placed| placed.is_live());
        run.gang > 1
            && run.progress != Progress::Booked
            && run.succeeded == 0
            && live.all(|placed| !placed.is_bound)
    }

    /// Whether a start of it has failed, or a run has timed out, with no good start since and not long ago.
    pub(crate) fn has_failed_lately(&self, now: Timestamp) -> bool {
        self.backoff.as_ref().is_some_and(|backoff| backoff.is_recent(now))
    }

    /// Why it is not to be tried now, if its last start failed.
    pub(crate) fn backing_off(&self, now: Timestamp) -> Option<&Backoff> {
        self.backoff.as_deref().filter(|backoff| now < backoff.until)
    }
}
