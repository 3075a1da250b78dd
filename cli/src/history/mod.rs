//! `thorq history`: the cluster's finished jobs, as a trace that `thorq replay` reads.

mod runs;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::ListParams;
use kube::core::DeserializeGuard;
use serde_json::{Value, json};
use thorq_advisor::Queue;
use thorq_crds::catalog::{Catalog, Entry};
use thorq_crds::names::label;
use thorq_crds::projects::Projects;
use thorq_crds::{JobProfile, walltime};
use thorq_policy::Seconds;
use thorq_records::client::Records;
use thorq_records::questions::{Jobs, Trace};
use thorq_records::{Period, TraceJob};

use crate::cluster::{Cluster, Scope, is_forbidden};
use crate::output::count;
use crate::records;
use crate::simulate::LiveSite;

/// Print the cluster's finished jobs as JSON Lines, for thorq replay
#[derive(clap::Args)]
#[command(after_help = "Examples:
  thorq history | thorq replay - --policy all
  thorq history --since 7d > last-week.jsonl

It covers all namespaces in which you may list Jobs, unless -n names one. The first line also
holds the nodes, pools, queues and projects. With accounting on, deleted jobs are in it too.")]
pub struct Args {
    /// Only the jobs that were submitted within this time, such as 12h or 7d
    #[arg(long, value_name = "TIME", value_parser = walltime::parse)]
    since: Option<Seconds>,
    /// All namespaces, even with -n
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// The one format is JSON Lines
    #[arg(short, long, value_parser = ["json"])]
    output: Option<String>,
}

pub async fn run(args: &Args, cluster: &Cluster) -> Result<String> {
    let is_for_all = args.all_namespaces || !cluster.names_namespace;
    let scope = cluster.scope(is_for_all).await?;
    let since =
        args.since.and_then(|time| Timestamp::now().checked_sub(SignedDuration::from_secs(time.0)).ok());
    let managed = || ListParams::default().labels(label::MANAGED);
    let profiles = cluster.list::<DeserializeGuard<JobProfile>>(&scope, ListParams::default()).await?;
    // The records are read last, so that a job that is deleted meanwhile is in them.
    let (mut runs, unknown) = runs::gather(runs::Sources {
        profiles: profiles.into_iter().filter_map(|read| read.0.ok()).collect(),
        jobs: cluster.list::<Job>(&scope, managed()).await?,
        pods: cluster.list::<Pod>(&scope, managed()).await?,
        workloads: cluster.workloads(&scope).await?.into_iter().map(|(_, workload)| workload).collect(),
        recorded: recorded_trace(cluster, (!is_for_all).then_some(&cluster.namespace), since).await?,
    });
    runs.retain(|run| Some(run.submitted) >= since);

    let site = match LiveSite::read(cluster).await {
        Err(error) if is_forbidden(&error) => None,
        site => Some(site?),
    };
    let note = |applies: bool, text: &str| applies.then(|| crate::output::note(text));
    note(
        runs.is_empty(),
        if since.is_some() { "no job of that time has finished" } else { "no job has finished" },
    );
    note(
        unknown > 0,
        &format!(
            "left out, since their pods are deleted and they have no profile: {}",
            count(unknown, "finished job")
        ),
    );
    note(site.is_none(), "you may not list the whole cluster, so give replay --manifests or --capacity");
    note(matches!(scope, Scope::Some(_)), "it covers only the namespaces in which you may list Jobs");

    let catalog = site.as_ref().map(|site| &site.catalog);
    let projects = catalog.map(|catalog| Projects::new(catalog, &Default::default(), &Default::default()));
    let mut manifests = site.as_ref().map(manifests);
    let line = |(run, id): (&runs::Run, u64)| {
        // A job keeps the project that it had, if that still exists.
        let project = projects.as_ref().map(|all| {
            let recorded = run.project.as_ref().and_then(|name| all.named(name));
            all.get(recorded.unwrap_or_else(|| all.of_namespace(&run.namespace))).name.as_str()
        });
        // A job keeps its pool, and is not judged again by a queue that has shrunk or gone.
        let admits = |queue: &Queue| {
            let is_too_long =
                run.walltime.zip(queue.max_walltime_sec).is_some_and(|(own, most)| own.0 > most);
            queue.name == run.queue && run.pods <= queue.max_pods() && !is_too_long
        };
        let queue = catalog
            .is_none_or(|all| all.sound_queues().any(|(_, terms)| admits(&terms.queue)))
            .then_some(&run.queue);
        let mut row = json!({
            "id": id, "name": format!("{}/{}", run.namespace, run.name), "submit": run.submitted.as_second(),
            "runtime": run.runtime.0, "walltime": run.walltime.map(|time| time.0), "pods": run.pods, "requests": run.requests,
            "project": project.unwrap_or(&run.namespace), "queue": queue, "pool": run.pool, "user": run.user,
            "priority": run.priority, "preemptible": run.volunteer.map(|volunteer| volunteer.word()), "cluster": manifests.take(),
            "within": run.within.as_ref().map(|within| &within.label), "within_wait": run.within.as_ref().and_then(|within| within.wait_sec),
        });
        row.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
        format!("{row}\n")
    };
    Ok(runs.iter().zip(1..).map(line).collect())
}

/// Those of the jobs that have ended `since`. There are none if accounting is off.
async fn recorded_trace(
    cluster: &Cluster,
    namespace: Option<&str>,
    since: Option<Timestamp>,
) -> Result<Vec<TraceJob>> {
    let period = Period { since: since.map_or(0, Timestamp::as_second), ..Period::ALL };
    let which = Jobs { period, ..Jobs::default() };
    let read = async |records: Records| records.ask_for_pages(namespace, which, usize::MAX, Trace).await;
    Ok(records::if_available(cluster, read).await?.map(|page| page.items).unwrap_or_default())
}

/// The site, as `--manifests` would take it, with nothing that a replay does not read.
fn manifests(
    LiveSite { catalog: Catalog { queues, pools, shares, .. }, nodes, .. }: &LiveSite,
) -> Vec<Value> {
    fn bare<K: serde::Serialize + ResourceExt, V>(entry: &Entry<K, V>) -> Option<Value> {
        let (mut object, name) = entry.sound().map(|object| (json!(object), object.name_any()))?;
        object["metadata"] = json!({"name": name});
        // A ledger says how usage is counted.
        object["status"] = json!({"ledger": object["status"]["ledger"]});
        Some(object)
    }
    let node = |node| {
        let all = json!(node);
        // A node that is cordoned or down today was most likely not when the jobs ran.
        let is_lasting =
            |taint: &&Value| !taint["key"].as_str().is_some_and(|key| key.starts_with("node.kubernetes.io/"));
        let taints: Vec<_> =
            all["spec"]["taints"].as_array().into_iter().flatten().filter(is_lasting).collect();
        json!({
            "apiVersion": "v1", "kind": "Node",
            "metadata": {"name": all["metadata"]["name"], "labels": all["metadata"]["labels"]},
            "spec": {"taints": taints},
            "status": {"allocatable": all["status"]["allocatable"]},
        })
    };
    let usable = nodes.iter().map(node).filter(|node| node["status"]["allocatable"]["cpu"].is_string());
    let declared = pools.values().filter_map(bare).chain(queues.values().filter_map(bare));
    declared.chain(shares.values().filter_map(bare)).chain(usable).collect()
}
