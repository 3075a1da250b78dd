//! The pods that hold room on each node.

use std::sync::Arc;

use foldhash::HashMap;

use crate::records::PodRecord;

#[derive(Default)]
pub struct Tenancy(HashMap<Arc<str>, Tenants>);

#[derive(Default)]
struct Tenants {
    pods: Vec<Arc<PodRecord>>,
    /// What they ask for together, of each of a few resources.
    requests: Vec<(String, i128)>,
}

impl Tenancy {
    pub fn add(&mut self, pod: &Arc<PodRecord>) {
        let Some(node) = pod.holds() else { return };
        let tenants = self.0.entry(node.clone()).or_default();
        tenants.pods.push(pod.clone());
        tenants.count(pod, 1);
    }

    pub fn remove(&mut self, pod: &Arc<PodRecord>) {
        let Some(node) = pod.holds() else { return };
        let Some(tenants) = self.0.get_mut(node) else { return };
        let Some(place) = tenants.pods.iter().position(|tenant| Arc::ptr_eq(tenant, pod)) else { return };
        tenants.pods.remove(place);
        tenants.count(pod, -1);
        if tenants.pods.is_empty() {
            self.0.remove(node);
        }
    }

    pub fn on(&self, node: &str) -> &[Arc<PodRecord>] {
        self.0.get(node).map_or(&[], |tenants| &tenants.pods)
    }

    /// How much of `resource` the pods on `node` ask for.
    pub fn requested_on(&self, node: &str, resource: &str) -> i128 {
        let mut requests = self.0.get(node).into_iter().flat_map(|tenants| &tenants.requests);
        requests.find(|(name, _)| name == resource).map_or(0, |&(_, amount)| amount)
    }
}

impl Tenants {
    fn count(&mut self, pod: &PodRecord, sign: i128) {
        for (resource, &amount) in &pod.needs.requests {
            let change = sign * i128::from(amount);
            match self.requests.iter_mut().find(|(name, _)| name == resource) {
                Some((_, sum)) => *sum += change,
                None => self.requests.push((resource.clone(), change)),
            }
        }
    }
}
