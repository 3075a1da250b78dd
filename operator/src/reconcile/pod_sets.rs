//! Gives a workload whose pods are described by its child, as a TrainJob's are by its JobSet, that
//! child's pod sets.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use thorq_crds::names::annotation;

use super::Actions;
use crate::cache::Cache;
use crate::record::Record;

pub fn reconcile(cache: &Cache, child: &Record, now: Timestamp, actions: &mut Actions) {
    let (Some(uid), Some(pod_sets), false) =
        (&child.admission.job_uid, &child.pod_sets, child.is_being_deleted())
    else {
        return;
    };
    match cache.job(uid) {
        // The watch of the workload's kind may be behind that of the child's.
        None => actions.look_again(now + SignedDuration::from_secs(2)),
        // The child's are those of an earlier queue.
        Some(workload) if workload.admission.moves > child.admission.moves => {}
        Some(workload) if workload.pod_sets != child.pod_sets && workload.task.ending.is_none() => {
            actions.patch(&workload.target)["metadata"]["annotations"][annotation::POD_SETS] =
                json!(pod_sets);
        }
        Some(_) => {}
    }
}
