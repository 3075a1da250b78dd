//! Finds the attempts that an earlier planner left on the pods.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use thorq_runtime::write::Target;

use crate::index::Index;
use crate::records::{Admitted, Booking, JobKey, PodRecord};

/// Longer than the barrier holds a gang. Pods that still wait after that are started as repairs.
const GANG_IS_BOUND_WITHIN: SignedDuration = SignedDuration::from_mins(5);

/// An attempt with pods that are still to be bound.
pub struct Unfinished {
    pub job: JobKey,
    /// Those pods, each with its plan. Never empty.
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
pub fn unfinished_attempts(index: &Index, now: Timestamp) -> Vec<Unfinished> {
    let mut attempts = BTreeMap::new();
    for pod in index.pods() {
        let Some(admitted) = &pod.admitted else { continue };
        let Some(booking) = &admitted.recorded else { continue };
        let stamp = &booking.attempt;
        let (attempt, stamped) =
            attempts.entry((stamp.planned, stamp.joins.is_some(), &stamp.id)).or_insert_with(|| {
                (Unfinished { job: admitted.job.clone(), pods: Vec::new(), is_part_bound: false }, Vec::new())
            });
        stamped.push((&**pod, booking));
        if pod.node.is_some() {
            attempt.is_part_bound |= pod.is_live() || pod.departure.is_some_and(|left| left.has_succeeded);
        } else if pod.is_live() {
            attempt.pods.push((pod.target.clone(), booking.clone()));
        }
    }
    for ((planned, ..), (attempt, stamped)) in &mut attempts {
        if attempt.is_part_bound
            && !stamped[0].1.attempt.nodes.is_empty()
            && now < *planned + GANG_IS_BOUND_WITHIN
        {
            attempt.pods.extend(unstamped_members(&attempt.job, stamped, index));
        }
    }
    attempts.into_values().map(|(attempt, _)| attempt).filter(|attempt| !attempt.pods.is_empty()).collect()
}

/// Gives a gang's pods that had no gate, and so have no plan on them, the listed nodes that its `stamped` pods
/// do not use.
fn unstamped_members(
    job: &JobKey,
    stamped: &[(&PodRecord, &Booking)],
    index: &Index,
) -> Vec<(Target, Booking)> {
    // Only a Binding has the list as it was when the barrier opened.
    let Some(&(example, Booking { attempt, .. })) = stamped.iter().find(|(pod, _)| pod.node.is_some()) else {
        return Vec::new();
    };
    let left_on = |(node, count): &(Arc<str>, u32)| {
        let taken = stamped.iter().filter(|(_, booking)| booking.node == *node).count();
        std::iter::repeat_n(node.clone(), (*count as usize).saturating_sub(taken))
    };
    let is_member = |pod: &&Arc<PodRecord>| {
        let is_unstamped = |own: &Admitted| own.admission.gate_waived && own.recorded.is_none();
        pod.is_live()
            && pod.node.is_none()
            && pod.stated == example.stated
            && pod.admitted.as_deref().is_some_and(is_unstamped)
    };
    let mut pods: Vec<_> = index.pods_of(job).filter(is_member).collect();
    pods.sort_unstable_by_key(|pod| (pod.admitted.as_ref().map(|admitted| admitted.rank), &pod.target));
    pods.truncate((attempt.pods as usize).saturating_sub(stamped.len()));
    let bookings =
        attempt.nodes.iter().flat_map(left_on).map(|node| Booking { node, attempt: attempt.clone() });
    pods.into_iter().map(|pod| pod.target.clone()).zip(bookings).collect()
}
