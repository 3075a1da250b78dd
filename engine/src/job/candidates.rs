//! Which of a job's waiting pods are put to the policy, and in what groups.

use smallvec::{SmallVec, smallvec};
use thorq_policy::{Seconds, ShapeId, Timestamp};

use super::pods::{PodTerms, SeatId, WaitingPods};
use super::terms::{Blocker, Submission, Walltime};
use super::{Job, Observation, Phase};

/// The Job controller makes a sweep's next pod in about a second.
const PLACE_KEPT_AFTER_SUCCESS: Seconds = Seconds(10);
/// It replaces four failed pods within this time. It waits up to ten minutes after more, and a gang
/// that keeps failing must not keep its nodes idle for so long.
const PLACE_KEPT_AFTER_LOSS: Seconds = Seconds(90);

/// Pods that the policy sees as one job, and starts together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Candidate {
    /// Which pods.
    pub pods: SmallVec<[PickedPods; 1]>,
    /// That of the last of them, so that a gang's label cannot hold a place for pods that come later.
    pub submitted: Submission,
    /// The longest of theirs.
    pub walltime: Walltime,
    /// What their start would be.
    pub purpose: Purpose,
    /// Its pods are those that the job has declared. Their start books slots, and binds no pod.
    pub is_declared: bool,
    /// Its pod was not made by the job's controller, so it ranks at `medium` at most.
    pub is_guest: bool,
}

/// Some pods of one waiting pod set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PickedPods {
    /// Its place in [`Pods::waiting`](super::Pods::waiting), or for a declared candidate in
    /// [`Declaration::sets`](super::Declaration::sets). None if the pods are only promised.
    pub set: Option<u32>,
    /// What each asks for.
    pub shape: ShapeId,
    /// How many were picked.
    pub count: u32,
}

/// What the start of a candidate would be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// The job's other waiting pods are candidates only once this one has started.
    FirstOfJob,
    /// A gang with no pod behind it, or a pod that queues singly.
    Ordinary,
    /// It takes this seat in a running gang, and goes before every level.
    Repair(SeatId),
    /// It stands in for the slots at this place, which it cannot use.
    Displaced(usize),
}

impl Candidate {
    /// One pod: of the waiting set `set`, or one that does not exist yet.
    pub(crate) fn of_one(set: Option<u32>, pod: &PodTerms, purpose: Purpose) -> Self {
        let pods = smallvec![PickedPods { set, shape: pod.shape, count: 1 }];
        Self {
            pods,
            submitted: pod.submitted,
            walltime: pod.walltime,
            purpose,
            is_declared: false,
            is_guest: false,
        }
    }

    /// Whether some of its pods do not exist yet. It then cannot start, and only keeps its room from
    /// the jobs behind it.
    pub fn is_placeholder(&self) -> bool {
        self.pods.iter().any(|pods| pods.set.is_none())
    }
}

/// What a job puts to the policy, and why it does not put more.
#[derive(Default)]
pub(crate) struct Candidates {
    pub all: SmallVec<[Candidate; 1]>,
    pub blocker: Option<Blocker>,
}

impl From<Blocker> for Candidates {
    fn from(blocker: Blocker) -> Self {
        Self { all: SmallVec::new(), blocker: Some(blocker) }
    }
}

/// The waiting pods of a job that no candidate has yet.
pub(crate) struct Unpicked {
    pub sets: SmallVec<[WaitingPods; 1]>,
    /// How many have been picked.
    picked: u32,
}

impl Unpicked {
    pub fn of(job: &Job) -> Self {
        Self::of_sets(SmallVec::from_slice(&job.observed.pods.waiting))
    }

    pub fn of_sets(sets: SmallVec<[WaitingPods; 1]>) -> Self {
        Self { sets, picked: 0 }
    }

    /// Takes out so many pods of the set at `place`, which have their room already.
    pub fn set_aside(&mut self, place: usize, count: u32) {
        self.sets[place].count -= count;
        self.picked += count;
    }

    /// Picks one pod of the set at `place`.
    pub fn pick_one(&mut self, place: usize, purpose: Purpose) -> Candidate {
        self.set_aside(place, 1);
        let set = &self.sets[place];
        let is_guest = set.is_guest() && purpose == Purpose::Ordinary;
        Candidate { is_guest, ..Candidate::of_one(set.exist.then_some(place as u32), &set.terms, purpose) }
    }

    fn count(&self) -> u32 {
        self.sets.iter().map(|set| set.count).sum()
    }

    /// Picks the oldest `size` pods as one candidate. There must be so many.
    pub(super) fn pick_together(mut self, size: u32) -> Candidate {
        let mut picked = SmallVec::new();
        let (mut submitted, mut walltime) = (None, None::<Walltime>);
        let mut needed = size;
        for (set, place) in self.sets.iter_mut().zip(0..) {
            let count = set.count.min(needed);
            if count == 0 {
                continue;
            }
            set.count -= count;
            needed -= count;
            picked.push(PickedPods { set: set.exist.then_some(place), shape: set.terms.shape, count });
            submitted = submitted.max(Some(set.terms.submitted));
            if walltime.is_none_or(|longest| longest.length <= set.terms.walltime.length) {
                walltime = Some(set.terms.walltime);
            }
        }
        let (submitted, walltime) = submitted.zip(walltime).expect("a gang has a pod");
        let purpose = if self.count() > 0 { Purpose::FirstOfJob } else { Purpose::Ordinary };
        Candidate { pods: picked, submitted, walltime, purpose, is_declared: false, is_guest: false }
    }
}

impl Job {
    /// Until when its promised pods keep their place in the queue. Otherwise the room that one of
    /// its pods gave up would go to a job behind it, in the moment before its next pod exists.
    pub(crate) fn place_kept_until(&self) -> Option<Timestamp> {
        let Observation { pods, run, preempted, .. } = &self.observed;
        let after_success = pods.last_success.map(|at| at + PLACE_KEPT_AFTER_SUCCESS);
        let after_loss = if run.is_some_and(|run| run.gang > 1) { pods.last_loss } else { None };
        // A victim is resumed once its pods have gone, and its controller then makes new ones at once.
        let after_stop = preempted.filter(|last| !self.has_started_since(last.at)).map(|last| last.gone_by);
        after_success
            .max(after_loss.map(|at| at + PLACE_KEPT_AFTER_LOSS))
            .max(after_stop.map(|at| at + PLACE_KEPT_AFTER_SUCCESS))
    }

    /// Whether its promised pods are expected soon enough to count.
    pub(crate) fn keeps_its_place(&self, now: Timestamp) -> bool {
        self.observed.awaits_first_stage() || self.place_kept_until().is_some_and(|until| now < until)
    }

    /// The candidates among the pods that are not repairs. `needs_a_place` says whether its start
    /// would add the job to a number of running jobs that is limited.
    pub(crate) fn candidates(
        &self,
        mut unpicked: Unpicked,
        needs_a_place: bool,
        now: Timestamp,
    ) -> Candidates {
        let Observation { terms, pods, .. } = &self.observed;
        if !self.keeps_its_place(now) {
            unpicked.sets.iter_mut().filter(|set| !set.exist).for_each(|set| set.count = 0);
        }
        let has_run = self.current_run().is_some();
        let needs_no_room = if has_run {
            unpicked.count() == 0 && pods.unready.is_none()
        } else {
            pods.wanted == 0 && !pods.any_waits()
        };
        if needs_no_room && !self.is_suspended() {
            return Candidates::default();
        }
        if let Some(blocker) = &terms.blocker {
            return Blocker::clone(blocker).into();
        }
        match &self.observed.declared {
            _ if self.is_being_preempted(now) => return Blocker::BeingPreempted.into(),
            _ if self.phase() == Phase::Stopping && self.observed.is_suspended_by_thorq => {
                return Candidates::default();
            }
            Some(declared) if !has_run => return self.declared_candidate(declared, now),
            // No pod may go before the gang, so the others only keep their place.
            Some(_) if self.observed.awaits_first_stage() => {
                unpicked.sets.iter_mut().for_each(|set| set.exist = false);
            }
            _ => {}
        }

        let needs = if has_run { 1 } else { self.next_gang(now) };
        let incomplete = Blocker::GangIncomplete { has: pods.existing_count(), needs };
        match pods.unready.as_deref() {
            Some(disagrees @ Blocker::GangDisagrees(_)) if !has_run => return disagrees.clone().into(),
            Some(unready) if unpicked.count() < needs => return unready.clone().into(),
            None if unpicked.count() < needs => return incomplete.into(),
            _ => {}
        }
        if let Some(backoff) = self.backing_off(now) {
            return backoff.blocker.clone().into();
        }

        // A sweep's first pod goes alone, as it alone takes one of the `maxRunningJobs`.
        if needs > 1 || needs_a_place {
            let gang = unpicked.pick_together(needs);
            let blocker = (needs > 1 && gang.is_placeholder()).then_some(incomplete);
            return Candidates { all: smallvec![gang], blocker };
        }
        let allowed = terms.most_pods.saturating_sub(pods.live() + unpicked.picked) as usize;
        if allowed == 0 {
            return Blocker::Throttled(pods.live()).into();
        }
        let mut singles = SmallVec::new();
        for place in 0..unpicked.sets.len() {
            while unpicked.sets[place].count > 0 && singles.len() < allowed {
                singles.push(unpicked.pick_one(place, Purpose::Ordinary));
            }
        }
        Candidates { all: singles, blocker: None }
    }
}
