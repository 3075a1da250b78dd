//! A job whose pods are known before they exist. Room is booked for all of them at its start, as
//! slots, and each pod takes a slot when it comes.

use smallvec::SmallVec;
use thorq_policy::{LimitId, Seconds, Timestamp};

use super::candidates::{Candidates, Unpicked};
use super::pods::{PodTerms, PodsOnNode, WaitingPods};
use super::run::{Progress, Run};
use super::terms::Blocker;
use super::{Job, Observation};

/// How long room is kept for a job that has no pod on a node. A Spark operator can take a minute to
/// submit one application.
const TIME_TO_CREATE_PODS: Seconds = Seconds(120);
/// It gets a second more for so many pods. Controllers create about 20 in that time.
const PODS_PER_SECOND: u32 = 10;

/// What a job has said about its pods.
#[derive(Clone, Debug, PartialEq)]
pub struct Declaration {
    /// All its pod sets.
    pub sets: SmallVec<[DeclaredSet; 1]>,
    /// The room that its latest run has booked, and that no pod has taken yet.
    pub slots: Vec<Slots>,
}

/// So many identical pods that a job will have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DeclaredSet {
    /// The terms of each pod. Once the job's controller has made one, the shape is that pod's.
    pub terms: PodTerms,
    /// How many there will be.
    pub count: u32,
    /// When they come.
    pub stage: Stage,
}

/// When the pods of a set are created.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// At the start. They are bound together or not at all.
    First,
    /// Only once the first stage runs, as Spark's executors are. Each is bound as it comes.
    Later,
}

/// Room on one node that is kept for pods of one set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slots {
    /// The set's place in [`Declaration::sets`].
    pub set: u32,
    /// The node, the shape that was booked, and for how many pods.
    pub room: PodsOnNode,
}

/// Which declared set some pods say that they are of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Membership {
    /// The set's place in [`Declaration::sets`], if they name one.
    pub set: Option<u32>,
    /// They were made by somebody other than the job's controller. They may take slots that they fit,
    /// and gain nothing else from the job.
    pub is_guest: bool,
}

/// What a job needs of one ResourceQuota's limit on one resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QuotaNeed {
    /// The limit.
    pub limit: LimitId,
    /// For all its pods. It takes this much for as long as it holds any room.
    pub whole: u64,
    /// For the pods that do not exist yet. It starts only if so much is left.
    pub to_create: u64,
}

impl Declaration {
    /// How many pods have room kept for them.
    pub fn empty_slots(&self) -> u32 {
        self.slots.iter().map(|slots| slots.room.count).sum()
    }

    pub(crate) fn stage_of(&self, slots: &Slots) -> Stage {
        self.sets[slots.set as usize].stage
    }

    /// Its pods, as if they all waited.
    pub(crate) fn as_waiting(&self) -> SmallVec<[WaitingPods; 1]> {
        self.sets.iter().map(|set| WaitingPods::existing(set.terms, set.count)).collect()
    }
}

impl Observation {
    /// The room that is kept for pods to come.
    pub fn slots(&self) -> &[Slots] {
        self.declared.as_ref().map_or(&[], |declared| &declared.slots)
    }

    /// Notes that so many pods have taken the slots at this place.
    pub(crate) fn take_slots(&mut self, place: usize, count: u32) {
        if let Some(declared) = &mut self.declared {
            declared.slots[place].room.count -= count;
        }
    }

    /// Whether any room is kept for pods to come.
    pub fn has_slots(&self) -> bool {
        self.slots().iter().any(|slots| slots.room.count > 0)
    }

    /// Whether its latest run has room, and no pod of it has been given any yet.
    pub fn awaits_first_stage(&self) -> bool {
        self.has_slots()
            && self.pods.live() == 0
            && self.run.is_some_and(|run| run.progress == Progress::Booked)
    }
}

impl Job {
    /// How long `run` keeps its slots while none of its pods is on a node.
    pub(crate) fn time_to_create_pods(&self, run: &Run) -> Seconds {
        let usual = Seconds(TIME_TO_CREATE_PODS.0 + i64::from(run.gang / PODS_PER_SECOND));
        self.observed.terms.start_timeout.map_or(usual, |timeout| timeout.min(usual))
    }

    /// The one candidate of a declared job that has no run: its whole gang, whichever pods exist.
    pub(super) fn declared_candidate(&self, declared: &Declaration, now: Timestamp) -> Candidates {
        let Observation { pods, runs, stopped_run, is_suspended_by_thorq, .. } = &self.observed;
        if let Some(unready) = &pods.unready {
            return Blocker::clone(unready).into();
        }
        if let Some(backoff) = self.backing_off(now) {
            return backoff.blocker.clone().into();
        }
        if declared.sets.iter().all(|set| set.count == 0) {
            return Blocker::PodSetsUnknown.into();
        }
        let needs = self.next_gang(now);
        let mut gang = Unpicked::of_sets(declared.as_waiting()).pick_together(needs);
        gang.is_declared = true;

        // Its controller is at work and makes no pod. It may be about to say that the job has ended,
        // or it may be broken, so room is not booked for it again until a pod comes.
        let has_been_tried = *runs > *stopped_run || self.backoff.is_some();
        if !is_suspended_by_thorq && has_been_tried && pods.existing_count() == 0 {
            gang.pods.iter_mut().for_each(|picked| picked.set = None);
            let is_place_kept = pods.last_loss.is_some() && self.keeps_its_place(now);
            return Candidates {
                all: is_place_kept.then_some(gang).into_iter().collect(),
                blocker: Some(Blocker::GangIncomplete { has: 0, needs }),
            };
        }
        Candidates { all: [gang].into(), blocker: None }
    }
}
