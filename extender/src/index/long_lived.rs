//! The pods that are not thorq's, by namespace. Where a namespace has opted in, they count as its project's.

use std::sync::Arc;

use foldhash::HashMap;
use thorq_crds::projects::Projects;
use thorq_crds::weights::Weights;
use thorq_engine::shares::Units;
use thorq_engine::state::Event;
use thorq_policy::ProjectId;

use crate::records::PodRecord;

#[derive(Default)]
pub struct LongLivedPods(HashMap<Arc<str>, Units>);

fn units_of(pod: &PodRecord, weights: &Weights) -> Units {
    if pod.node.is_some() { Units::from_f64(weights.units(&pod.needs.requests)) } else { Units(0) }
}

impl LongLivedPods {
    pub fn add(&mut self, pod: &PodRecord, weights: &Weights) {
        let total = self.0.entry(pod.target.key.namespace.clone()).or_insert(Units(0));
        *total = *total + units_of(pod, weights);
    }

    pub fn remove(&mut self, pod: &PodRecord, weights: &Weights) {
        let Some(total) = self.0.get_mut(&pod.target.key.namespace) else { return };
        total.0 = total.0.saturating_sub(units_of(pod, weights).0);
        if total.0 == 0 {
            self.0.remove(&pod.target.key.namespace);
        }
    }

    /// What each project has in those of its namespaces that are among `opted_in`.
    pub fn events<'n>(
        &self,
        opted_in: impl Iterator<Item = &'n Arc<str>>,
        projects: &Projects,
    ) -> impl Iterator<Item = Event> {
        let mut totals = vec![Units(0); projects.all.len()];
        for (namespace, &units) in opted_in.filter_map(|namespace| self.0.get_key_value(namespace)) {
            let total = &mut totals[projects.of_namespace(namespace).0 as usize];
            *total = *total + units;
        }
        totals.into_iter().zip(0..).map(|(units, id)| Event::LongLivedPods(ProjectId(id), units))
    }
}
