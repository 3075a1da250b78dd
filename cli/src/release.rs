//! `thorq release`.

use std::collections::BTreeSet;

use anyhow::Result;
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use k8s_openapi::api::batch::v1::{CronJob, Job, JobTemplateSpec};
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::core::{NamespaceResourceScope, ObjectMeta};
use kube::{Api, ResourceExt};
use serde_json::json;
use thorq_crds::names::{FINALIZER, Meta, SCHEDULER, label};
use thorq_crds::task::{Task, end_condition};
use thorq_runtime::watch::Watched;
use thorq_runtime::write::{Kind, Target, Written};

use crate::cluster::{Cluster, Scope};
use crate::output::{self, Format};

/// After an uninstall: remove thorq's finalizers in all namespaces, and name the jobs to submit again
#[derive(clap::Args)]
#[command(after_help = "Example:\n  helm uninstall thorq -n thorq-system && thorq release")]
pub struct Args {
    /// How to report
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

async fn managed<K: Watched<Scope = NamespaceResourceScope>>(cluster: &Cluster) -> Result<Vec<K>> {
    Ok(cluster.list(&Scope::All, ListParams::default().labels(label::MANAGED)).await?)
}

/// Returns how many objects had the finalizer.
async fn remove_finalizers<K: Watched<Scope = NamespaceResourceScope>>(
    kind: Kind,
    cluster: &Cluster,
) -> Result<usize> {
    let mut removed = 0;
    loop {
        let (all, mut is_done) = (managed::<K>(cluster).await?, true);
        for object in all.iter().filter(|object| object.finalizers().iter().any(|each| each == FINALIZER)) {
            let target = Target::new(kind, object.meta());
            let metadata =
                target.without_finalizer(object.finalizers(), &object.resource_version().unwrap_or_default());
            match target.patch(&cluster.client, json!({"metadata": metadata})).await? {
                Written::Done => removed += 1,
                Written::Overtaken => is_done = false,
            }
        }
        if is_done {
            return Ok(removed);
        }
    }
}

/// The Jobs and CronJobs that have pods to come. Those that name thorq as their scheduler will wait for
/// ever. The others will start at once, with no gang and without the requests that thorq gave them.
async fn yet_to_come(cluster: &Cluster) -> Result<Vec<(String, String)>> {
    let opts_in = |template: &JobTemplateSpec| {
        let pod = template.spec.as_ref().map(|job| &job.template);
        let mut metas = template.metadata.iter().chain(pod.and_then(|pod| pod.metadata.as_ref()));
        metas.any(|meta| meta.label(label::QUEUE).is_some())
            || pod.and_then(|pod| pod.spec.as_ref()?.scheduler_name.as_deref()) == Some(SCHEDULER)
    };
    let name = |kind: &str, meta: ObjectMeta| {
        (meta.namespace.unwrap_or_default(), format!("{kind}/{}", meta.name.unwrap_or_default()))
    };
    let mut jobs = managed::<Job>(cluster).await?;
    jobs.retain(|job| {
        let (spec, status) = (job.spec.clone().unwrap_or_default(), job.status.clone().unwrap_or_default());
        let begun = status.succeeded.unwrap_or(0) + status.active.unwrap_or(0);
        let has_more = spec.suspend == Some(true) || spec.completions.is_some_and(|all| begun < all);
        has_more && end_condition(job).is_none()
    });
    let mut schedules = cluster.list::<CronJob>(&Scope::All, ListParams::default()).await?;
    schedules.retain(|cron| cron.spec.as_ref().is_some_and(|spec| opts_in(&spec.job_template)));
    let jobs = jobs.into_iter().map(|job| name("job", job.metadata));
    Ok(jobs.chain(schedules.into_iter().map(|cron| name("cronjob", cron.metadata))).collect())
}

pub async fn run(args: &Args, cluster: &Cluster) -> Result<String> {
    let removed = remove_finalizers::<Job>(Kind::Job, cluster).await?
        + remove_finalizers::<Pod>(Kind::Pod, cluster).await?;
    let name = |meta: &ObjectMeta| {
        let owner = meta.owner_references.iter().flatten().find(|owner| owner.controller == Some(true));
        let (kind, name) = owner
            .map_or(("Pod", meta.name.as_deref().unwrap_or_default()), |owner| (&owner.kind, &owner.name));
        (meta.namespace.clone().unwrap_or_default(), format!("{}/{name}", kind.to_lowercase()))
    };
    let is_waiting = |pod: &&Pod| {
        pod.spec.as_ref().is_some_and(|spec| spec.node_name.is_none()) && Task::of_pod(pod).ending.is_none()
    };
    let mut waiting: BTreeSet<_> =
        managed::<Pod>(cluster).await?.iter().filter(is_waiting).map(|pod| name(&pod.metadata)).collect();
    waiting.extend(yet_to_come(cluster).await?);
    let webhooks = Api::<MutatingWebhookConfiguration>::all(cluster.client.clone());
    // Not everyone may read it.
    let is_installed = webhooks.get_metadata_opt(SCHEDULER).await.ok().map(|found| found.is_some());
    if is_installed == Some(true) {
        output::note("it is still installed; a task that is deleted as it ends may now get no advice");
    }
    if args.output == Format::Json {
        let waiting: Vec<_> =
            waiting.iter().map(|(namespace, name)| json!({"namespace": namespace, "name": name})).collect();
        return output::json(&json!({"finalizersRemoved": removed, "waiting": waiting}));
    } else if waiting.is_empty() {
        return Ok(format!("Finalizers removed: {removed}. No job is waiting.\n"));
    }
    let advice = match is_installed {
        Some(true) => "thorq is still installed, and will start these. Run this again after helm uninstall",
        None => "If thorq is uninstalled, these will never start, or will go on unqueued; submit them again",
        Some(false) => {
            "Without thorq these will never start, or will go on with no gang and none of the requests that their queue gave them; \
             delete them, and submit them again for the default scheduler"
        }
    };
    let table = output::table(
        &["NAMESPACE", "NAME"],
        waiting.into_iter().map(|(namespace, name)| vec![namespace, name]),
    );
    Ok(format!("Finalizers removed: {removed}. {advice}:\n\n{table}"))
}
