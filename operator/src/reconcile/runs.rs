//! Stamps a Job or a workload with its number of runs, so that this outlives its pods.
//!
//! A Job that runs once and succeeds is never stamped: that would cost every job a write.

use serde_json::{Value, json};
use thorq_crds::names::{annotation, to_stamp};
use thorq_crds::plan::RunsStamp;

use super::Actions;
use crate::cache::Cache;
use crate::record::Record;

pub fn reconcile(cache: &Cache, record: &Record, actions: &mut Actions) {
    let (Some(job), true, false) = (record.job(), record.is_task(), record.is_being_deleted()) else {
        return;
    };
    let begun = cache.runs(record).map(|pod| pod.run_number).fold(job.runs.begun, u32::max);
    let stopped = if job.is_suspended { begun } else { job.runs.stopped };
    let runs = RunsStamp { begun, stopped };
    let may_lose_its_pods = job.is_suspended || job.has_failed_pods || record.is_workload();
    // Guarded, since the cache may have the pods of a new run before it has the resumption.
    if runs != job.runs && (may_lose_its_pods || begun > 1) {
        actions.guarded_metadata(record)["annotations"][annotation::RUNS] = json!(to_stamp(&runs));
    }
    // Somebody has resumed it while the webhook was down. Its next suspension will be that person's.
    if job.says_suspended && !job.is_suspended {
        actions.guarded_metadata(record)["annotations"][annotation::SUSPENDED] = Value::Null;
    }
}
