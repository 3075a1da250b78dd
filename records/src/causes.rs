//! Why a pod did not succeed, in words that follow "the job".

use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use thorq_crds::admission::Admission;
use thorq_crds::failure;

/// What the kubelet, and the controllers that clean up after it, say of a pod whose node has gone.
const NODE_IS_LOST: [&str; 5] =
    ["NodeLost", "NodeShutdown", "Terminated", "DeletionByPodGC", "DeletionByTaintManager"];

/// A pod that `is_stopped` was told to end, so the code that it then exits with says nothing.
pub fn of_pod(pod: &Pod, admission: &Admission, is_stopped: bool) -> Option<String> {
    let status = pod.status.as_ref()?;
    let mut conditions = status.conditions.iter().flatten();
    let disruption = conditions.find(|each| each.type_ == "DisruptionTarget" && each.status == "True");
    let disruption = disruption.and_then(|condition| condition.reason.as_deref());
    let containers = || status.init_container_statuses.iter().chain(&status.container_statuses).flatten();

    if status.reason.as_deref().into_iter().chain(disruption).any(|reason| NODE_IS_LOST.contains(&reason)) {
        let node = pod.spec.as_ref()?.node_name.as_deref()?;
        return Some(format!("was on the lost node {node}"));
    }
    if let Some(cause) = failure::of_pod(pod, admission) {
        // A pod that the kubelet has ended has a reason of its own.
        let is_oom_kill = !matches!(status.reason.as_deref(), Some("DeadlineExceeded" | "Evicted"));
        return Some(if is_oom_kill { format!("{cause} (OOMKilled)") } else { cause });
    }
    match disruption {
        Some("PreemptionByScheduler") => Some("was preempted by another scheduler".into()),
        Some(_) => Some("was evicted from its node".into()),
        None => containers().find_map(|container| of_container(container, is_stopped)).or_else(|| {
            status.reason.as_ref().map(|reason| format!("was ended by the kubelet, with the reason {reason}"))
        }),
    }
}

fn of_container(container: &ContainerStatus, is_stopped: bool) -> Option<String> {
    let (state, name) = (container.state.as_ref()?, &container.name);
    let waits_for = state.waiting.as_ref().and_then(|waiting| waiting.reason.as_deref());
    let end = match waits_for {
        Some("ErrImagePull" | "ImagePullBackOff" | "InvalidImageName") => {
            return Some(format!("could not pull the image of container {name}"));
        }
        // With `restartPolicy: OnFailure`, it waits to be started again.
        Some(_) => container.last_state.as_ref()?.terminated.as_ref()?,
        None if is_stopped => return None,
        None => state.terminated.as_ref()?,
    };
    (end.exit_code != 0).then(|| format!("ended with exit code {} in container {name}", end.exit_code))
}
