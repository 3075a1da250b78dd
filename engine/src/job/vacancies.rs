//! Which lost pods of a running gang may be replaced ahead of the queue, and by what.
//!
//! A repair passes every waiting job, so it must give a job nothing that the policy did not: it
//! gets only the room that the lost pod held, and only within the run's walltime.

use std::collections::BTreeSet;

use thorq_policy::{Seconds, Shape, Timestamp};

use super::pods::{LostPod, PodTerms, SeatId};
use super::run::{Progress, Run};
use super::terms::Gang;
use super::{Job, Observation};

/// The Job controller waits up to ten minutes before it replaces a failed pod.
const KEEP_FOR_PROMISED_POD: Seconds = Seconds(11 * 60);
/// Nothing says whether another owner will replace its pod at all.
const KEEP_FOR_UNKNOWN_OWNER: Seconds = Seconds(60);

impl Job {
    /// The lost pods whose replacements are repairs.
    pub(crate) fn vacancies(&self, now: Timestamp) -> Vec<&LostPod> {
        let Observation { terms, pods, .. } = &self.observed;
        if pods.lost.is_empty() || self.is_suspended() || self.observed.is_suspended_by_thorq {
            return Vec::new();
        }
        let Some(run) = self.current_run() else { return Vec::new() };
        if run.progress == Progress::Booked {
            return Vec::new();
        }
        let mut members = run.gang.saturating_sub(run.succeeded);
        if let Gang::OfOneOwner(_) | Gang::OfWorkload(_) = terms.gang {
            members = members.min(pods.wanted);
        }
        let to_come = self.observed.declared.as_ref().map_or(0, |declared| declared.empty_slots());
        let missing = members.saturating_sub(pods.live() + to_come) as usize;
        let is_open = |lost: &&LostPod| {
            now < lost.repairs_end(run) && self.forfeited.binary_search(&lost.seat).is_err()
        };
        pods.lost.iter().filter(is_open).take(missing).collect()
    }

    /// Gives up the seats that have been empty for a while and are not `claimed` by a replacement.
    /// Otherwise a job could hand its room back, and take it again days later ahead of the queue.
    pub(crate) fn forfeit_seats(&mut self, claimed: &BTreeSet<SeatId>, now: Timestamp) {
        let is_forfeited = |lost: &&LostPod| {
            !claimed.contains(&lost.seat) && lost.safe_until().is_some_and(|until| until <= now)
        };
        self.forfeited = self.observed.pods.lost.iter().filter(is_forfeited).map(|lost| lost.seat).collect();
        self.forfeited.sort_unstable();
    }
}

impl LostPod {
    /// When the time that it was given in `run` is over. A prediction that is shorter than its
    /// walltime takes no time away, and a longer one adds none to a walltime that is enforced.
    pub(crate) fn repairs_end(&self, run: &Run) -> Timestamp {
        let admitted_until = run.timing.started + self.terms.walltime.length;
        if self.is_walltime_enforced { admitted_until } else { admitted_until.max(run.timing.due()) }
    }

    /// Until when its seat cannot be forfeited. The watches of a Job and of its pods may disagree
    /// for a moment on whether a replacement is owed.
    pub(crate) fn safe_until(&self) -> Option<Timestamp> {
        Some(self.left_at? + KEEP_FOR_UNKNOWN_OWNER)
    }

    /// Until when its room is kept from other jobs. `has_replacement` says whether a pod that can
    /// take its seat exists or is promised.
    pub(crate) fn room_kept_until(&self, has_replacement: bool, now: Timestamp) -> Timestamp {
        let left_at = self.left_at.unwrap_or(now);
        match (has_replacement, self.has_known_owner) {
            (true, _) => left_at + KEEP_FOR_PROMISED_POD,
            (false, false) => left_at + KEEP_FOR_UNKNOWN_OWNER,
            (false, true) => left_at,
        }
    }

    /// Whether `newcomer` asks for no more room and no more time than this pod had. Which nodes it
    /// asks for is not looked at.
    pub(crate) fn covers(&self, newcomer: &PodTerms, shapes: &[Shape]) -> bool {
        let [had, asks] = [self.terms.shape, newcomer.shape].map(|shape| &shapes[shape.0 as usize]);
        let is_no_larger = asks.requests.iter().zip(&had.requests).all(|(asks, had)| asks <= had);
        let is_no_longer = newcomer.walltime.length <= self.terms.walltime.length;
        // A host port or an anti-affinity term can take a whole node, and another queue may not
        // enforce the walltime.
        let keeps_no_more_away = asks.exclusions.iter().all(|exclusion| had.exclusions.contains(exclusion));
        is_no_larger && is_no_longer && keeps_no_more_away && newcomer.queue == self.terms.queue
    }
}
