//! Waives the gate for pods that come in a burst, while their pool has room for many more.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use thorq_crds::waiver::GateWaiver;
use thorq_engine::cycle::Wait;
use thorq_engine::state::State;
use thorq_runtime::write::Target;

use crate::index::Index;

/// This many similar pods in a second are a burst.
const LEAST_PODS_PER_SECOND: usize = 16;
/// The Job controller makes several gangs at a time, and kube-scheduler stands still until the first is whole. So a
/// burst must bring this many gangs in a second.
const LEAST_GANGS_PER_SECOND: usize = 2;
/// A pool's waivers together cover its spare room divided by this, since each replica of the webhook
/// uses them in full, and hears of a change late.
const SPARE_ROOM_DIVISOR: u32 = 4;
/// The most pods that a waiver covers, less those that have come with no gate and still wait.
const MOST_PODS: u32 = 500;
const MOST_BURSTS: usize = 8;
const VALID_FOR: SignedDuration = SignedDuration::from_secs(4);
const RENEW_AFTER: SignedDuration = SignedDuration::from_secs(1);
/// Pods that were covered may reach kube-scheduler so long after a waiver has lapsed.
const IN_USE_FOR: SignedDuration = SignedDuration::from_secs(10);
const PAUSE: SignedDuration = SignedDuration::from_mins(1);

#[derive(Default)]
pub struct Waivers {
    /// By the pool's name.
    given: BTreeMap<String, Vec<GateWaiver>>,
    in_use_until: Timestamp,
    paused_until: Timestamp,
}

impl Waivers {
    pub fn of_pool(&self, pool: &str) -> &[GateWaiver] {
        self.given.get(pool).map_or(&[], Vec::as_slice)
    }

    /// Gives, renews and withdraws those of one pool, whose queue is `waits`.
    pub fn review(&mut self, pool: &str, waits: &[Wait], index: &Index, state: &State, now: Timestamp) {
        let earlier = self.given.remove(pool).unwrap_or_default();
        if now < self.paused_until {
            return;
        }
        let bursts = index.arrivals.paces(now).filter_map(|(pod_digest, pace, latest)| {
            Some((pod_digest, spare_room_for_burst(pool, pace, latest, waits, index, state)?))
        });
        let bursts: Vec<_> = bursts.take(MOST_BURSTS).collect();
        for &(pod_digest, (room, gang_size)) in &bursts {
            let pods =
                MOST_PODS.saturating_sub(index.waived_pods_that_wait() as u32).min(room / SPARE_ROOM_DIVISOR)
                    / bursts.len() as u32;
            if pods < gang_size {
                continue;
            }
            let is_current = |given: &&GateWaiver| {
                given.pod_digest == pod_digest && now + VALID_FOR < given.until + RENEW_AFTER
            };
            let renewed = || GateWaiver { pod_digest: pod_digest.into(), pods, until: now + VALID_FOR };
            let waiver = earlier.iter().find(is_current).cloned().unwrap_or_else(renewed);
            self.in_use_until = self.in_use_until.max(waiver.until + IN_USE_FOR);
            self.given.entry(pool.into()).or_default().push(waiver);
        }
    }

    /// When they must be reviewed, even if nothing changes.
    pub fn next_due(&self, now: Timestamp) -> Option<Timestamp> {
        (now < self.in_use_until).then(|| now + RENEW_AFTER)
    }

    /// Whether pods with no gate are to be expected.
    pub fn are_in_use(&self, now: Timestamp) -> bool {
        (self.paused_until..self.in_use_until).contains(&now)
    }

    /// Gives none for a while, since a pod that was covered has had to wait.
    pub fn pause(&mut self, now: Timestamp) {
        self.paused_until = now + PAUSE;
    }
}

/// If `latest` is of a burst in `pool`: the room for more pods like it, and the size of its gang.
fn spare_room_for_burst(
    pool: &str,
    pace: usize,
    latest: &Target,
    waits: &[Wait],
    index: &Index,
    state: &State,
) -> Option<(u32, u32)> {
    let pod = index.pod(latest)?;
    let admitted = pod.admitted.as_ref()?;
    let gang_size = admitted.admission.gang_size;
    if admitted.admission.pool != pool
        || pace < LEAST_PODS_PER_SECOND.max(LEAST_GANGS_PER_SECOND * gang_size as usize)
    {
        return None;
    }
    Some((state.spare_room(index.job_id(&admitted.job)?, index.ids.known_shape(pod)?, waits), gang_size))
}
