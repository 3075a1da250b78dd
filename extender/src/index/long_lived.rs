//! The pods that are not thorq's, by namespace. Where a namespace has opted in, they count as its project's.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use thorq_engine::shares::Load;
use thorq_engine::state::{Event, LongLivedPods};

use super::layout::ClusterLayout;
use crate::records::PodRecord;

/// By the namespace, and then by the pod's name.
#[derive(Default)]
pub struct OtherPods(HashMap<Arc<str>, HashMap<Arc<str>, Arc<PodRecord>>>);

impl OtherPods {
    pub fn add(&mut self, pod: &Arc<PodRecord>) {
        let key = &pod.target.key;
        self.0.entry(key.namespace.clone()).or_default().insert(key.name.clone(), pod.clone());
    }

    pub fn remove(&mut self, pod: &PodRecord) {
        let key = &pod.target.key;
        let Some(pods) = self.0.get_mut(&key.namespace) else { return };
        pods.remove(&key.name);
        if pods.is_empty() {
            self.0.remove(&key.namespace);
        }
    }

    pub fn pods(&self) -> impl Iterator<Item = &Arc<PodRecord>> {
        self.0.values().flat_map(HashMap::values)
    }

    /// What each project has in those of its namespaces that are among `opted_in`.
    pub fn event<'n>(&self, opted_in: impl Iterator<Item = &'n Arc<str>>, layout: &ClusterLayout) -> Event {
        let mut totals = BTreeMap::<_, Load>::new();
        for (namespace, pods) in opted_in.filter_map(|namespace| self.0.get_key_value(namespace)) {
            let project = layout.projects.of_namespace(namespace);
            for (pod, node) in pods.values().filter_map(|pod| Some((pod, pod.node.as_ref()?))) {
                totals
                    .entry((project, layout.pool_of(node)))
                    .or_default()
                    .add(&layout.projects.load(&pod.needs.requests, &pod.needs.claimed), 1);
            }
        }
        Event::LongLivedPods(
            totals.into_iter().map(|((project, pool), load)| LongLivedPods { project, pool, load }).collect(),
        )
    }
}
