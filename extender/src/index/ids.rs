//! The numbers by which the engine knows nodes, shapes, users and submissions.

use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use jiff::{SignedDuration, Timestamp};
use thorq_engine::job::{JobId, NodeKey, QueueId, Submission};
use thorq_policy::{self as policy, Exclusion, ShapeId, UserId};

use super::exclusions::Exclusions;
use crate::records::{Needs, PodRecord};

/// A submission's order is its microsecond, then its job's id, then room for that job's candidates.
const CANDIDATE_BITS: u32 = 20;
const JOB_BITS: u32 = 23;

/// Things are numbered as they are first met, and never forgotten one by one. Once enough of them
/// may be out of use, the index starts a new set of ids and observes every job again.
#[derive(Default)]
pub struct Ids {
    pub exclusions: Exclusions,
    nodes: IndexSet<Arc<str>, RandomState>,
    shapes: IndexSet<(Arc<Needs>, Vec<Exclusion>), RandomState>,
    /// The shape that was last asked for. A job's pods mostly come one after another.
    last_shape: usize,
    users: IndexSet<u64, RandomState>,
}

impl Ids {
    /// How many ids of any kind have been given out.
    pub fn len(&self) -> usize {
        self.nodes.len() + self.shapes.len() + self.users.len() + self.exclusions.len() as usize
    }

    pub fn node(&mut self, name: &Arc<str>) -> NodeKey {
        self.known_node(name).unwrap_or_else(|| NodeKey(self.nodes.insert_full(name.clone()).0 as u32))
    }

    pub fn known_node(&self, name: &str) -> Option<NodeKey> {
        self.nodes.get_index_of(name).map(|place| NodeKey(place as u32))
    }

    pub fn node_name(&self, node: NodeKey) -> &Arc<str> {
        &self.nodes[node.0 as usize]
    }

    pub fn shape(&mut self, pod: &PodRecord) -> ShapeId {
        self.shape_with(&pod.needs, pod)
    }

    /// That of a pod whose job has been observed, and that has no exclusions.
    pub fn known_shape(&self, pod: &PodRecord) -> Option<ShapeId> {
        let known = self.shapes.get_index_of(&(pod.needs.clone(), Vec::new()));
        known.map(|place| ShapeId(place as u32))
    }

    /// The shape that `pod` would have if these were its needs.
    pub fn shape_with(&mut self, needs: &Arc<Needs>, pod: &PodRecord) -> ShapeId {
        let exclusions = self.exclusions.of(pod);
        let last = self.shapes.get_index(self.last_shape);
        if !last.is_some_and(|last| Arc::ptr_eq(&last.0, needs) && last.1 == exclusions) {
            self.last_shape = self.shapes.insert_full((needs.clone(), exclusions)).0;
        }
        ShapeId(self.last_shape as u32)
    }

    /// The shapes from this id on.
    pub fn shapes_from(&self, first: usize) -> impl Iterator<Item = &(Arc<Needs>, Vec<Exclusion>)> {
        self.shapes.as_slice()[first..].iter()
    }

    /// `name` is a [`stable_hash`].
    pub fn user(&mut self, name: u64) -> UserId {
        UserId(self.users.insert_full(name).0 as u32)
    }
}

/// The same in every replica.
pub fn stable_hash(value: impl Hash) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}

pub fn queue_id(name: &str) -> QueueId {
    QueueId(stable_hash(name))
}

/// A time as the engine has it, in whole seconds.
pub fn instant(time: Timestamp) -> policy::Timestamp {
    policy::Timestamp(time.as_second())
}

/// The reverse. None for a time that never comes.
pub fn time(instant: policy::Timestamp) -> Option<Timestamp> {
    Timestamp::from_second(instant.0).ok()
}

pub fn submission(time: Timestamp, job: JobId) -> Submission {
    let microsecond = time.subsec_microsecond().unsigned_abs();
    let order = (u64::from(microsecond) << JOB_BITS | job.0) << CANDIDATE_BITS;
    Submission { at: instant(time), order }
}

/// Jobs that a date or a dependency lets go in one second keep the order of their submissions. There is room for
/// that to a hundredth of a second, and for some hours.
pub fn order_among_the_released(submitted: Timestamp, job: JobId) -> Submission {
    let hundredths = (submitted.as_millisecond() / 10).rem_euclid(1_000_000);
    submission(Timestamp::UNIX_EPOCH + SignedDuration::from_micros(hundredths), job)
}

/// The reverse of [`submission`].
pub fn submission_time(submission: Submission) -> Timestamp {
    let microsecond = submission.order >> (JOB_BITS + CANDIDATE_BITS);
    time(submission.at).unwrap_or_default() + SignedDuration::from_micros(microsecond as i64)
}
