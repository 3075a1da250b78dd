//! Gives waiting pods the tolerations that their pool gained after they were created.

use serde_json::json;

use super::Actions;
use crate::cache::Cache;
use crate::record::Record;
use crate::webhook::tolerate;

pub fn reconcile(cache: &Cache, record: &Record, actions: &mut Actions) {
    let Some(present) = record.pod().and_then(|pod| Some(&pod.tolerations.as_ref()?.0)) else { return };
    let Some(pool) = cache.declared.catalog.pool(&record.admission.pool) else { return };
    let mut wanted = present.clone();
    tolerate(&mut wanted, &pool.spec.tolerations);
    if wanted.len() > present.len() && record.task.ending.is_none() {
        actions.guarded_metadata(record);
        actions.patch(&record.target)["spec"]["tolerations"] = json!(wanted);
    }
}
