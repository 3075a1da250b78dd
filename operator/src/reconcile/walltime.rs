//! Ends jobs at their walltime, where their queue says so.
//!
//! For pods and Jobs it only sets deadlines. The kubelet and the Job controller do the ending, so that it
//! looks like any other `DeadlineExceeded`, and a pod ends on time even while thorq is down,
//! unless its queue lets walltimes be extended.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use thorq_crds::admission::Admission;
use thorq_crds::names::{annotation, to_stamp};
use thorq_crds::plan::EndedStamp;
use thorq_crds::{failure, walltime};
use thorq_policy::Seconds;
use thorq_runtime::event::Notice;
use thorq_runtime::suspend;
use thorq_runtime::write::Kind;

use super::Actions;
use crate::cache::Cache;
use crate::record::{PodDetail, PodRun, Record};

pub fn reconcile(cache: &Cache, record: &Record, now: Timestamp, actions: &mut Actions) {
    let admission = &record.admission;
    let Some((pod, run)) = record.pod().and_then(|pod| Some((pod, pod.run.as_ref()?))) else { return };
    if !admission.is_enforced(run.is_backfilled) {
        return;
    }
    let task = admission.job_uid.as_ref().map_or(Some(record), |uid| cache.job(uid).map(|job| &**job));
    let (walltime, limit) = walltime_and_limit(admission, task.map(|task| &*task.admission), pod, run);
    let Ok(due) = run.started.checked_add(SignedDuration::from_secs(limit.0)) else { return };
    // A deadline can only fall, so one that may have to rise is set when it is due.
    let may_be_set = !admission.extendable || due <= now;
    if !run.finished && may_be_set && pod.active_deadline_sec.is_none_or(|own| own > limit.0) {
        let patch = actions.patch(&record.target);
        patch["spec"]["activeDeadlineSeconds"] = json!(limit.0.min(i32::MAX.into()));
        if walltime != admission.walltime_sec && !record.is_task() {
            // That is how its end is told from one at a deadline of its own.
            let stamp = to_stamp(&Admission { walltime_sec: walltime, ..Admission::clone(admission) });
            patch["metadata"]["annotations"][annotation::ADMISSION] = json!(stamp);
        }
    }
    // A replacement's deadline may have been set before its start was known to the second.
    let slack = u64::from(pod.ends_by.is_some());
    let has_our_deadline = pod.active_deadline_sec.is_some_and(|own| own.abs_diff(limit.0) <= slack);
    let cut_short = pod.ended_by_deadline && has_our_deadline;
    if !cut_short && (run.finished || record.is_being_deleted()) {
        return;
    }
    if !cut_short && now < due {
        return actions.look_again(due);
    }
    let Some(task) = task.filter(|task| task.task.ending.is_none() || now.duration_since(due).as_mins() < 30)
    else {
        return;
    };
    let (pod_name, queue) = (&record.target.key.name, &admission.queue.name);
    let message = format!(
        "Pod {pod_name} reached the walltime of {}, which queue {queue} enforces",
        walltime::format(walltime)
    );
    actions.notices.push(Notice::new(&task.target, "WalltimeExceeded", "", message).warning_if(true));
    // Left alone, the Job would start the pod again. A sweep's other pods have done no wrong.
    if task.task.ending.is_some() {
        return;
    }
    if let Kind::Workload(kind) = task.target.kind {
        let failure = (!kind.never_ends()).then(|| failure::at_walltime(&task.admission));
        let ending = suspend::ending(task.target.kind, &EndedStamp { at: due, failure });
        actions.patch(&task.target).clone_from(&ending);
    } else if task.job().is_some_and(|job| !job.is_sweep && job.active_deadline_sec != Some(1)) {
        actions.patch(&task.target)["spec"]["activeDeadlineSeconds"] = json!(1);
    }
}

/// The walltime of a pod that was admitted with `own`, and how long after its start that ends for it.
fn walltime_and_limit(
    own: &Admission,
    of_task: Option<&Admission>,
    pod: &PodDetail,
    run: &PodRun,
) -> (Seconds, Seconds) {
    let (run_planned, admitted) = pod.run_terms.unzip();
    let walltime = of_task.and_then(|task| task.edited_walltime(admitted)).unwrap_or(own.walltime_sec);
    // A replacement, or a pod of a later stage, gets what is left of its run's walltime, and not a new one.
    let Some(ends_by) = pod.ends_by else { return (walltime, walltime) };
    let edited_run = run_planned.filter(|&at| of_task.is_some_and(|task| task.is_walltime_edited_since(at)));
    let left = match edited_run {
        Some(planned) => walltime.0 - run.started.duration_since(planned).as_secs(),
        None => ends_by.duration_since(run.started).as_secs(),
    };
    (walltime, walltime.min(Seconds(left.max(1))))
}
