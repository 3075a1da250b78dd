//! Why a Job or a pod failed, in words that follow "the job".

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;

use crate::admission::Admission;
use crate::controls::Controls;
use crate::names::{Meta, annotation};
use crate::plan::AttemptStamp;
use crate::task::end_condition;
use crate::walltime;

const AT_OWN_DEADLINE: &str = "was ended by its own activeDeadlineSeconds";

/// What the status of a pod says, if it has failed.
pub fn of_pod(pod: &Pod, admission: &Admission) -> Option<String> {
    let status = pod.status.as_ref()?;
    let containers = || status.container_statuses.iter().chain(&status.init_container_statuses).flatten();
    // With `restartPolicy: OnFailure` a container that waits to be restarted has its end in its last state.
    let killed = containers().find(|container| {
        let mut ends =
            container.state.iter().chain(&container.last_state).filter_map(|state| state.terminated.as_ref());
        ends.next().is_some_and(|end| end.reason.as_deref() == Some("OOMKilled"))
    });
    let says_memory = status.message.as_ref().is_some_and(|message| message.contains("resource: memory"));
    match status.reason.as_deref() {
        Some("DeadlineExceeded") if has_own_deadline(pod, admission) => Some(AT_OWN_DEADLINE.into()),
        Some("DeadlineExceeded") => Some(at_walltime(admission)),
        Some("Evicted") if says_memory => Some("was evicted when its node ran out of memory".into()),
        Some("Evicted") => Some("was evicted from its node".into()),
        _ => killed.map(|container| format!("ran out of memory in container {}", container.name)),
    }
}

fn has_own_deadline(pod: &Pod, admission: &Admission) -> bool {
    let attempt: Option<AttemptStamp> = pod.metadata.stamp(annotation::ATTEMPT);
    let has_rest_of_walltime = attempt.is_some_and(|attempt| attempt.ends_by().is_some());
    let deadline = pod.spec.as_ref().and_then(|spec| spec.active_deadline_seconds);
    !has_rest_of_walltime && deadline != Some(admission.walltime_sec.0)
}

/// What the status of a Job says, if it has failed. Its pods may say more.
pub fn of_job(job: &Job, admission: &Admission) -> Option<String> {
    if end_condition(job)?.reason.as_deref() != Some("DeadlineExceeded") {
        return None;
    }
    if let Some(why_never) = Controls::of(&job.metadata).why_never() {
        return Some(format!("could never start: {why_never}"));
    }
    // That is how thorq ends a Job.
    let is_ended_by_thorq =
        job.spec.as_ref()?.active_deadline_seconds == Some(1) && admission.is_enforced(true);
    Some(if is_ended_by_thorq { at_walltime(admission) } else { AT_OWN_DEADLINE.into() })
}

/// The words for a job that its queue has ended.
pub fn at_walltime(admission: &Admission) -> String {
    format!("was ended at its walltime of {}", walltime::format(admission.walltime_sec))
}
