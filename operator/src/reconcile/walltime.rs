//! Ends jobs at their walltime, where their queue says so.
//!
//! For pods and Jobs it only sets deadlines. The kubelet and the Job controller do the ending, so that it
//! looks like any other `DeadlineExceeded`, and a pod ends on time even while thorq is down.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use thorq_crds::plan::EndedStamp;
use thorq_crds::{failure, walltime};
use thorq_policy::Seconds;
use thorq_runtime::event::Notice;
use thorq_runtime::suspend;
use thorq_runtime::write::Kind;

use super::Actions;
use crate::cache::Cache;
use crate::record::Record;

pub fn reconcile(cache: &Cache, record: &Record, now: Timestamp, actions: &mut Actions) {
    let admission = &record.admission;
    let Some(pod) = record.pod().filter(|pod| admission.is_enforced(pod.backfilled)) else { return };
    let Some(run) = &pod.run else { return };
    let mut limit = admission.walltime_sec;
    // A replacement, or a pod of a later stage, gets what is left of its run's walltime, and not a new one.
    if let Some(ends_by) = pod.ends_by {
        limit = limit.min(Seconds(ends_by.duration_since(run.started).as_secs().max(1)));
    }
    if !run.finished && pod.active_deadline_sec.is_none_or(|own| own > limit.0) {
        actions.patch(&record.target)["spec"]["activeDeadlineSeconds"] = json!(limit.0.min(i32::MAX.into()));
    }
    let Ok(due) = run.started.checked_add(SignedDuration::from_secs(limit.0)) else { return };
    // A replacement's deadline may have been set before its start was known to the second.
    let slack = u64::from(pod.ends_by.is_some());
    let has_our_deadline = pod.active_deadline_sec.is_some_and(|own| own.abs_diff(limit.0) <= slack);
    let cut_short = pod.ended_by_deadline && has_our_deadline;
    if !cut_short && (run.finished || record.deleting) {
        return;
    }
    if !cut_short && now < due {
        return actions.look_again(due);
    }
    let task = admission.job_uid.as_ref().map_or(Some(record), |uid| cache.job(uid).map(|job| &**job));
    let Some(task) = task.filter(|task| task.task.ending.is_none() || now.duration_since(due).as_mins() < 30)
    else {
        return;
    };
    let (pod_name, queue) = (&record.target.key.name, &admission.queue.name);
    let message = format!(
        "Pod {pod_name} reached the walltime of {}, which queue {queue} enforces",
        walltime::format(admission.walltime_sec)
    );
    actions.notices.push(Notice::new(&task.target, "WalltimeExceeded", "", message).warning_if(true));
    // Left alone, the Job would start the pod again. A sweep's other pods have done no wrong.
    if task.task.ending.is_some() {
        return;
    }
    if let Kind::Workload(kind) = task.target.kind {
        let failure = (!kind.never_ends()).then(|| failure::at_walltime(admission));
        let ending = suspend::ending(task.target.kind, &EndedStamp { at: due, failure });
        actions.patch(&task.target).clone_from(&ending);
    } else if task.job().is_some_and(|job| !job.is_sweep && job.active_deadline_sec != Some(1)) {
        actions.patch(&task.target)["spec"]["activeDeadlineSeconds"] = json!(1);
    }
}
