//! How fast similar pods are coming, and which have come with no gate.

use std::collections::{BTreeMap, VecDeque};

use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};
use thorq_crds::waiver;
use thorq_runtime::watch::Key;
use thorq_runtime::write::Target;

use super::Index;
use crate::records::PodRecord;

/// A pod counts for so long.
const RECENT: SignedDuration = SignedDuration::from_secs(2);
/// So many pods in half a second show the pace of a burst that has just begun. With its default rate limit, the Job
/// controller makes no more than 40 in that time.
const FAST_BURST_PODS: usize = 48;

/// By their [digest](waiver::digest_of), the pods that a waiver could cover.
#[derive(Default)]
pub struct Arrivals {
    streams: BTreeMap<String, Stream>,
    swept: Timestamp,
    /// When each pod came that was created with no gate, until it is bound or gone.
    waived: HashMap<Key, Timestamp>,
    /// A burst may just have begun.
    pub has_news: bool,
}

struct Stream {
    times: VecDeque<Timestamp>,
    latest: Target,
}

impl Arrivals {
    /// Takes in what a pod has become.
    pub fn follow_waived(&mut self, key: &Key, pod: Option<&PodRecord>, now: Timestamp) {
        let is_waived = |pod: &PodRecord| pod.admitted.as_ref().is_some_and(|own| own.admission.gate_waived);
        if pod.is_some_and(|pod| is_waived(pod) && pod.node.is_none() && pod.is_live()) {
            self.waived.entry(key.clone()).or_insert(now);
        } else {
            self.waived.remove(key);
        }
    }

    /// When a pod came, if it had no gate and is not bound.
    pub fn of_waived(&self, pod: &Key) -> Option<Timestamp> {
        self.waived.get(pod).copied()
    }

    pub fn note(&mut self, pod: &PodRecord, now: Timestamp) {
        let Some(admitted) =
            pod.admitted.as_ref().filter(|admitted| waiver::may_be_waived(&admitted.admission))
        else {
            return;
        };
        if now > self.swept + RECENT {
            self.swept = now;
            self.streams.retain(|_, stream| {
                stream.times.retain(|&at| now < at + RECENT);
                !stream.times.is_empty()
            });
        }
        let namespace = &pod.target.key.namespace;
        let pod_digest =
            waiver::digest_of(namespace, &admitted.admission, &pod.stated.requests, &pod.stated.rules);
        let new = || Stream { times: VecDeque::new(), latest: pod.target.clone() };
        let stream = self.streams.entry(pod_digest).or_insert_with(new);
        stream.times.push_back(now);
        stream.latest = pod.target.clone();
        self.has_news |= stream.times.len() == FAST_BURST_PODS;
    }

    /// Each digest, with how many such pods come in a second, and the latest of those.
    pub fn paces(&self, now: Timestamp) -> impl Iterator<Item = (&str, usize, &Target)> {
        self.streams
            .iter()
            .map(move |(pod_digest, stream)| (pod_digest.as_str(), stream.pace(now), &stream.latest))
    }
}

impl Index {
    /// How many pods that were created with no gate have no node, not even a booked one.
    pub fn waived_pods_that_wait(&self) -> usize {
        let pods = self.arrivals.waived.keys().filter_map(|key| self.pods.get(key));
        pods.filter(|pod| pod.given_node().is_none()).count()
    }
}

impl Stream {
    fn pace(&self, now: Timestamp) -> usize {
        let within = |time: SignedDuration| self.times.iter().filter(|&&at| now < at + time).count();
        match within(SignedDuration::from_millis(500)) {
            sudden @ FAST_BURST_PODS.. => 2 * sudden,
            _ => within(RECENT) / RECENT.as_secs() as usize,
        }
    }
}
