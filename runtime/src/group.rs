//! Asks the API server for the tasks of a group, or of a gang.

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::core::ObjectMeta;
use kube::{Api, Client};
use thorq_crds::admission::Admission;
use thorq_crds::names::label;
use thorq_crds::task::Task;

use crate::watch::Key;
use crate::write::{Kind, Target};

/// The Jobs and lone pods that name `group`, as they are now.
pub async fn tasks_of_group(client: &Client, group: &Key) -> kube::Result<Vec<(Target, Task)>> {
    let tasks = tasks_with_label(client, &group.namespace, label::TASK_GROUP, &group.name).await?;
    Ok(tasks.into_iter().map(|(target, task, _)| (target, task)).collect())
}

/// The Jobs and lone pods in `namespace` whose label `key` has this value, as they are now.
pub async fn tasks_with_label(
    client: &Client,
    namespace: &str,
    key: &str,
    value: &str,
) -> kube::Result<Vec<(Target, Task, Admission)>> {
    // A longer one is no valid value for a label, so no task can have it.
    if value.len() > 63 {
        return Ok(Vec::new());
    }
    let members = ListParams::default().labels(&format!("{key}={value},{}", label::MANAGED));
    let jobs = Api::<Job>::namespaced(client.clone(), namespace).list(&members).await?;
    let pods = Api::<Pod>::namespaced(client.clone(), namespace).list(&members).await?;
    let task = |kind, meta: &ObjectMeta, task| {
        let admission = Admission::of(meta)?;
        admission.job_uid.is_none().then(|| (Target::new(kind, meta), task, admission))
    };
    let of_jobs = jobs.iter().filter_map(|job| task(Kind::Job, &job.metadata, Task::of_job(job)));
    Ok(of_jobs
        .chain(pods.iter().filter_map(|pod| task(Kind::Pod, &pod.metadata, Task::of_pod(pod))))
        .collect())
}
