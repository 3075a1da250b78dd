//! Decides whether a new pod may do without the gate.

use std::collections::HashMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{PodSpec, Volume};
use parking_lot::Mutex;
use thorq_crds::WorkerPool;
use thorq_crds::admission::Admission;
use thorq_crds::controls::Switches;
use thorq_crds::placement::{self, NodeRules};
use thorq_crds::requests;
use thorq_crds::waiver::{self, GateWaiver};

use super::Review;
use crate::record::Record;

/// By a waiver's digest and end, how many pods this replica has used it for.
#[derive(Default)]
pub struct UsedWaivers(Mutex<HashMap<(String, Timestamp), u32>>);

impl UsedWaivers {
    /// Takes one pod off its pool's waiver for a pod of the Job `job`, if there is one, and says whether there was.
    pub(super) fn take(
        &self,
        pod: &PodSpec,
        admission: &Admission,
        job: &Record,
        pool: &WorkerPool,
        review: &Review,
    ) -> bool {
        let waivers = pool.status.as_ref().map_or(&[][..], |status| &status.gate_waivers);
        if waivers.is_empty()
            || !waiver::may_be_waived(admission)
            || !starts_all_its_pods(job)
            || !needs_only_room(pod)
        {
            return false;
        }
        let pod_digest =
            waiver::digest_of(&review.key.namespace, admission, &requests::of_pod(pod), &NodeRules::of(pod));
        waivers.iter().any(|waiver| waiver.pod_digest == pod_digest && self.take_one(waiver, review.now))
    }

    fn take_one(&self, waiver: &GateWaiver, now: Timestamp) -> bool {
        let mut used = self.0.lock();
        used.retain(|(_, until), _| now < *until);
        let count = used.entry((waiver.pod_digest.clone(), waiver.until)).or_default();
        *count += 1;
        now < waiver.until && *count <= waiver.pods
    }
}

/// Nothing holds the Job, and its pods are either one gang or all single.
fn starts_all_its_pods(job: &Record) -> bool {
    let Some(detail) = job.job() else { return false };
    let is_held = job.controls.is_some() || job.switches != Switches::default() || detail.is_suspended;
    !is_held
        && detail.width <= job.admission.queue.max_pods()
        && [1, detail.width].contains(&job.admission.gang_size)
}

fn needs_only_room(pod: &PodSpec) -> bool {
    let is_claim = |volume: &Volume| volume.persistent_volume_claim.is_some() || volume.ephemeral.is_some();
    let has_terms =
        pod.affinity.iter().any(|all| all.pod_affinity.is_some() || all.pod_anti_affinity.is_some());
    !has_terms
        && pod.topology_spread_constraints.iter().all(Vec::is_empty)
        && pod.scheduling_gates.iter().all(Vec::is_empty)
        && pod.resource_claims.iter().all(Vec::is_empty)
        && !pod.volumes.iter().flatten().any(is_claim)
        && placement::host_ports(pod).is_empty()
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::*;

    #[test]
    fn a_waiver_covers_only_its_number_of_pods_and_only_until_it_lapses() {
        let (used, now) = (UsedWaivers::default(), Timestamp::UNIX_EPOCH);
        let waiver =
            GateWaiver { pod_digest: "a".into(), pods: 2, until: now + SignedDuration::from_secs(4) };
        assert_eq!([(); 3].map(|()| used.take_one(&waiver, now)), [true, true, false]);

        let renewed = GateWaiver { until: waiver.until + SignedDuration::from_secs(1), ..waiver };
        assert!(used.take_one(&renewed, now));
        assert!(!used.take_one(&renewed, renewed.until));
    }
}
