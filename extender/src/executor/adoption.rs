//! Finds the attempts that an earlier planner left on the pods.

use std::collections::BTreeMap;

use thorq_runtime::write::Target;

use crate::index::Index;
use crate::records::{Booking, JobKey};

/// An attempt with pods that are still to be bound.
pub struct Unfinished {
    pub job: JobKey,
    /// Those pods, each with the plan that is written on it. Never empty.
    pub pods: Vec<(Target, Booking)>,
    /// One of its other pods was bound, and has not been lost since.
    pub is_part_bound: bool,
}

impl Unfinished {
    /// If not, the plan was only partly written or partly taken back, or some of its pods are gone.
    pub fn can_be_finished(&self, index: &Index) -> bool {
        let attempt = &self.pods[0].1.attempt;
        let has_lost_its_slots = attempt.joins.is_none() && index.lacks_slots(&self.job, attempt);
        self.is_part_bound || self.pods.len() == attempt.pods as usize && !has_lost_its_slots
    }
}

/// In the order in which they were planned.
pub fn unfinished_attempts(index: &Index) -> Vec<Unfinished> {
    let mut attempts = BTreeMap::new();
    for pod in index.pods() {
        let Some(admitted) = &pod.admitted else { continue };
        let Some(booking) = &admitted.recorded else { continue };
        let stamp = &booking.attempt;
        let attempt =
            attempts.entry((stamp.planned, stamp.joins.is_some(), &stamp.id)).or_insert_with(|| Unfinished {
                job: admitted.job.clone(),
                pods: Vec::new(),
                is_part_bound: false,
            });
        if pod.node.is_some() {
            attempt.is_part_bound |= pod.is_live() || pod.departure.is_some_and(|left| left.has_succeeded);
        } else if pod.is_live() {
            attempt.pods.push((pod.target.clone(), booking.clone()));
        }
    }
    attempts.into_values().filter(|attempt| !attempt.pods.is_empty()).collect()
}
