//! Follows the pods on nodes, and notes what is new about each.

use std::collections::HashMap;

use jiff::Timestamp;
use thorq_crds::catalog::Catalog;
use thorq_runtime::watch::Key;

use crate::namespaces::Namespaces;
use crate::{Evidence, RecordedPod, whole_second};

/// The operator and the accounting service each have one, so that no pod goes unseen while either is down.
#[derive(Default)]
pub struct Witness {
    /// Kept current by the owner.
    pub namespaces: Namespaces,
    pods: HashMap<Key, Known>,
    /// By the pod's UID.
    news: HashMap<String, News>,
}

enum Known {
    OnNode(Box<RecordedPod>),
    /// Its UID. Nothing that happens to it now changes its record.
    Ended(String),
}

struct News {
    key: Key,
    pod: RecordedPod,
    since: Timestamp,
}

impl Witness {
    /// The pod `key` is now this; or it is gone, or has no node.
    pub fn see_pod(&mut self, key: &Key, seen: Option<RecordedPod>, now: Timestamp) {
        let is_seen = |uid: &str| seen.as_ref().is_some_and(|seen| seen.uid == uid);
        let before = match self.pods.remove(key) {
            Some(Known::Ended(uid)) if is_seen(&uid) => {
                self.pods.insert(key.clone(), Known::Ended(uid));
                return;
            }
            Some(Known::OnNode(pod)) if is_seen(&pod.uid) => Some(*pod),
            Some(Known::OnNode(mut gone)) => {
                gone.end_at(now, Evidence::Seen);
                self.note(key, *gone, now);
                None
            }
            Some(Known::Ended(_)) | None => None,
        };
        let Some(mut seen) = seen else { return };
        if let (Some(_), Some(end)) =
            (&before, seen.end.as_mut().filter(|end| end.evidence == Evidence::Guessed))
        {
            (end.at, end.evidence) = (whole_second(now), Evidence::Seen);
        }
        let mut pod = before.clone().unwrap_or_else(|| seen.clone());
        pod.merge(&seen);
        if before.as_ref() != Some(&pod) {
            self.note(key, pod.clone(), now);
        }
        let known = if pod.end.is_some() { Known::Ended(pod.uid) } else { Known::OnNode(Box::new(pod)) };
        self.pods.insert(key.clone(), known);
    }

    fn note(&mut self, key: &Key, pod: RecordedPod, now: Timestamp) {
        self.news.insert(pod.uid.clone(), News { key: key.clone(), pod, since: now });
    }

    /// The UIDs of the pods that exist and have had a node, or of which there is news.
    pub fn known_pods(&self) -> impl Iterator<Item = &str> {
        let existing = self.pods.values().map(|known| match known {
            Known::OnNode(pod) => &pod.uid,
            Known::Ended(uid) => uid,
        });
        existing.chain(self.news.keys()).map(String::as_str)
    }

    /// The pods that have changed since the last call. The watches must have synced.
    pub fn take_news(&mut self, catalog: &Catalog, now: Timestamp) -> Vec<RecordedPod> {
        let mut taken = Vec::new();
        for (uid, mut news) in std::mem::take(&mut self.news) {
            let pod = &mut news.pod;
            if !self.namespaces.complete(
                &mut pod.account,
                pod.queueing.submitted,
                catalog,
                now.duration_since(news.since),
            ) {
                self.news.insert(uid, news);
                continue;
            }
            // The pod keeps this project for the rest of its life.
            if let Some(Known::OnNode(known)) = self.pods.get_mut(&news.key)
                && known.uid == uid
            {
                known.account.clone_from(&pod.account);
            }
            taken.push(news.pod);
        }
        taken
    }
}
