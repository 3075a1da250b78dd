//! `thorq release`.

use std::collections::BTreeSet;

use anyhow::Result;
use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use k8s_openapi::api::batch::v1::{CronJob, Job, JobTemplateSpec};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::ListParams;
use kube::core::{DynamicObject, NamespaceResourceScope, ObjectMeta};
use kube::{Api, ResourceExt};
use serde_json::json;
use thorq_crds::controls::Controls;
use thorq_crds::names::{FINALIZER, Meta, SCHEDULER, annotation, label};
use thorq_crds::plan::SuspendedStamp;
use thorq_crds::task::{Task, end_condition};
use thorq_runtime::suspend;
use thorq_runtime::watch::Watched;
use thorq_runtime::write::{Kind, Target, Written};
use thorq_workloads::{FieldPath, Kinds};

use crate::cluster::{Cluster, Scope, is_forbidden};
use crate::named::Named;
use crate::output::{self, Format};

/// After an uninstall: resume what thorq had suspended, remove its finalizers, and name the jobs to submit again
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

/// The kinds that thorq may have written to. Nothing says any longer which it knew, so these are Jobs, pods,
/// and every namespaced custom resource.
async fn all_kinds(cluster: &Cluster) -> Result<Vec<Kind>> {
    let crds = match Api::<CustomResourceDefinition>::all(cluster.client.clone())
        .list(&Default::default())
        .await
    {
        Err(error) if is_forbidden(&error) => {
            output::note("you may not list CustomResourceDefinitions, so only Jobs and pods are released");
            Vec::new()
        }
        listed => listed?.items,
    };
    let kind = |CustomResourceDefinition { spec, .. }: CustomResourceDefinition| {
        let version =
            spec.versions.iter().filter(|version| version.served).max_by_key(|version| version.storage)?;
        let names = json!({"group": spec.group, "version": version.name, "resource": spec.names.plural, "kind": spec.names.kind});
        (spec.scope == "Namespaced").then_some(names)
    };
    let kinds: Kinds = json!(crds.into_iter().filter_map(kind).collect::<Vec<_>>()).to_string().parse()?;
    Ok([Kind::Job, Kind::Pod].into_iter().chain(kinds.iter().map(Kind::Workload)).collect())
}

#[derive(Default)]
struct Released {
    finalizers: usize,
    /// Each one's namespace, and its kind and name.
    resumed: BTreeSet<(String, String)>,
}

impl Released {
    /// Removes thorq's finalizer from the objects of `kind`. With `resume`, it also resumes those that thorq
    /// had suspended, unless they are held.
    async fn release(&mut self, kind: Kind, resume: bool, cluster: &Cluster) -> Result<()> {
        loop {
            let listed = match kind {
                Kind::Workload(_) => cluster.list_workloads(kind, &Scope::All).await?,
                _ => cluster.list_admitted(kind, &Scope::All).await?,
            };
            let mut is_done = true;
            for object in listed {
                is_done &= self.release_one(kind, &object, resume, cluster).await? == Written::Done;
            }
            if is_done {
                return Ok(());
            }
        }
    }

    async fn release_one(
        &mut self,
        kind: Kind,
        object: &DynamicObject,
        resume: bool,
        cluster: &Cluster,
    ) -> Result<Written> {
        let (target, version) =
            (Target::new(kind, &object.metadata), object.resource_version().unwrap_or_default());
        let is_held =
            Controls::in_force(&object.metadata).is_some_and(|own| own.is_held(jiff::Timestamp::now()));
        let stamp: Option<SuspendedStamp> =
            if resume && !is_held { object.metadata.stamp(annotation::SUSPENDED) } else { None };
        let field = stamp.map(|stamp| FieldPath::new(stamp.field));
        let field = field.filter(|field| field.get(&object.data) == Some(&json!(true)));
        let has_finalizer = object.finalizers().iter().any(|each| each == FINALIZER);
        let mut patch = field.as_ref().map(suspend::resumption);
        if has_finalizer {
            let removal = target.without_finalizer(object.finalizers(), &version);
            json_patch::merge(&mut patch.get_or_insert_default()["metadata"], &removal);
        }
        let Some(patch) = patch else { return Ok(Written::Done) };
        let written = target.patch(&cluster.client, patch).await?;
        if written == Written::Done {
            self.finalizers += usize::from(has_finalizer);
            let name = Named { kind, name: object.name_any() };
            self.resumed.extend(field.map(|_| (target.key.namespace.to_string(), name.to_string())));
        }
        Ok(written)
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
    let webhooks = Api::<MutatingWebhookConfiguration>::all(cluster.client.clone());
    // Not everyone may read it.
    let is_installed = webhooks.get_metadata_opt(SCHEDULER).await.ok().map(|found| found.is_some());
    let mut released = Released::default();
    for kind in all_kinds(cluster).await? {
        match released.release(kind, is_installed != Some(true), cluster).await {
            // Its own webhook may be down. That must not strand the other kinds.
            Err(error) if matches!(kind, Kind::Workload(_)) => {
                output::note(&format!(
                    "cannot release the objects of kind {kind}: {:#}",
                    cluster.in_plain_words(error)
                ));
            }
            result => result?,
        }
    }
    let Released { finalizers: removed, resumed } = released;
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
    waiting.retain(|job| !resumed.contains(job));
    if is_installed == Some(true) {
        output::note(
            "it is still installed, so nothing is resumed; a task that is deleted as it ends may now get no advice",
        );
    }
    if args.output == Format::Json {
        let [waiting, resumed] = [waiting, resumed].map(|jobs| {
            jobs.iter()
                .map(|(namespace, name)| json!({"namespace": namespace, "name": name}))
                .collect::<Vec<_>>()
        });
        let mut report = json!({"finalizersRemoved": removed, "waiting": waiting});
        if !resumed.is_empty() {
            report["resumed"] = json!(resumed);
        }
        return output::json(&report);
    }
    let mut done = format!("Finalizers removed: {removed}. ");
    if !resumed.is_empty() {
        done += &format!(
            "Resumed, for the default scheduler and without the requests that their queues gave them:\n\n{}\n",
            table(resumed)
        );
    }
    if waiting.is_empty() {
        return Ok(format!("{done}No job is waiting.\n"));
    }
    let advice = match is_installed {
        Some(true) => "thorq is still installed, and will start these. Run this again after helm uninstall",
        None => "If thorq is uninstalled, these will never start, or will go on unqueued; submit them again",
        Some(false) => {
            "Without thorq these will never start, or will go on with no gang and none of the requests that their queue gave them; \
             delete them, and submit them again for the default scheduler"
        }
    };
    Ok(format!("{done}{advice}:\n\n{}", table(waiting)))
}

fn table(jobs: BTreeSet<(String, String)>) -> String {
    output::table(&["NAMESPACE", "NAME"], jobs.into_iter().map(|(namespace, name)| vec![namespace, name]))
}
