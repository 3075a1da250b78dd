//! Asks the API server for the tasks of a group, or of a gang.

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::core::{DynamicObject, ObjectMeta};
use kube::{Api, Client};
use thorq_crds::admission::Admission;
use thorq_crds::names::label;
use thorq_crds::task::Task;
use thorq_workloads::Kinds;

use crate::watch::Key;
use crate::write::{Kind, Target};

/// The tasks that name `group`, as they are now.
pub async fn tasks_of_group(client: &Client, kinds: Kinds, group: &Key) -> kube::Result<Vec<(Target, Task)>> {
    let tasks = tasks_with_label(client, kinds, &group.namespace, label::TASK_GROUP, &group.name).await?;
    Ok(tasks.into_iter().map(|(target, task, _)| (target, task)).collect())
}

/// The tasks in `namespace` whose label `key` has this value, as they are now. Those of `kinds` that the
/// caller may not list are left out.
pub async fn tasks_with_label(
    client: &Client,
    kinds: Kinds,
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
    let of_pods = pods.iter().filter_map(|pod| task(Kind::Pod, &pod.metadata, Task::of_pod(pod)));
    let mut tasks: Vec<_> = of_jobs.chain(of_pods).collect();
    for kind in kinds.iter() {
        let listed = match Kind::Workload(kind).api(client, namespace).list(&members).await {
            Err(kube::Error::Api(status)) if [403, 404].contains(&status.code) => continue,
            listed => listed?,
        };
        for DynamicObject { metadata, data, .. } in listed {
            tasks.extend(task(Kind::Workload(kind), &metadata, kind.task(&metadata, &data)));
        }
    }
    Ok(tasks)
}
