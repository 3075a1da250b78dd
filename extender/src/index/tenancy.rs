//! The pods that hold room on each node.

use std::sync::Arc;

use foldhash::HashMap;

use crate::records::PodRecord;

#[derive(Default)]
pub struct Tenancy(HashMap<Arc<str>, Vec<Arc<PodRecord>>>);

impl Tenancy {
    pub fn add(&mut self, pod: &Arc<PodRecord>) {
        if let Some(node) = pod.holds() {
            self.0.entry(node.clone()).or_default().push(pod.clone());
        }
    }

    pub fn remove(&mut self, pod: &Arc<PodRecord>) {
        let Some(node) = pod.holds() else { return };
        let Some(tenants) = self.0.get_mut(node) else { return };
        tenants.retain(|tenant| !Arc::ptr_eq(tenant, pod));
        if tenants.is_empty() {
            self.0.remove(node);
        }
    }

    pub fn on(&self, node: &str) -> &[Arc<PodRecord>] {
        self.0.get(node).map_or(&[], Vec::as_slice)
    }
}
