//! `thorq savings`, and the totals that it shares with `thorq recommend`.

use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::ListParams;
use kube::core::{DeserializeGuard, NamespaceResourceScope, ObjectMeta, PartialObjectMeta};
use serde::Serialize;
use thorq_advisor::{Advice, round_cost};
use thorq_crds::JobProfile;
use thorq_crds::admission::Admission;
use thorq_crds::names::{Meta, annotation, label};
use thorq_runtime::watch::Watched;

use crate::cluster::{Cluster, Scope};
use crate::output::{self, Format, percent};

/// Show what following the advice would have saved, by workload
#[derive(clap::Args)]
#[command(after_help = "Example:\n  thorq savings -A")]
pub struct Args {
    /// In all namespaces in which you may list Jobs
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// How to report
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

/// The costs of some runs.
#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Total {
    pub count: usize,
    pub cost: f64,
    pub recommended_cost: f64,
    pub saving: f64,
}

impl Total {
    /// A run with no recommendation saves nothing.
    pub fn of<'a>(all: impl IntoIterator<Item = &'a Advice>) -> Self {
        let (mut count, mut cost, mut advised) = (0, 0.0, 0.0);
        for advice in all {
            let own = advice.cost().unwrap_or(0.0);
            (count, cost, advised) =
                (count + 1, cost + own, advised + advice.recommended_cost().unwrap_or(own));
        }
        Self {
            count,
            cost: round_cost(cost),
            recommended_cost: round_cost(advised),
            saving: round_cost(cost - advised),
        }
    }

    pub fn cells(&self) -> [String; 3] {
        let saving = format!("{} ({})", self.saving, percent(self.saving, self.cost));
        [self.cost.to_string(), self.recommended_cost.to_string(), saving]
    }
}

impl std::fmt::Display for Total {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let ([cost, advised, saving], runs) = (self.cells(), if self.count == 1 { "run" } else { "runs" });
        write!(
            f,
            "{} {runs} cost {cost}. By the model, the advice would make that {advised}, and save {saving}.",
            self.count
        )
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    namespace: String,
    /// For a job with no workload, its own name.
    workload: String,
    ran_on: String,
    recommended: Option<String>,
    #[serde(flatten)]
    total: Total,
}

impl Row {
    pub fn cells(&self) -> Vec<String> {
        let (runs, advice) = (self.total.count.to_string(), self.recommended.as_deref().unwrap_or("-"));
        let names = [&self.namespace, &self.workload, &runs, &self.ran_on, advice];
        names.map(String::from).into_iter().chain(self.total.cells()).collect()
    }
}

#[derive(Serialize)]
pub struct Savings {
    /// The greatest saving first.
    pub workloads: Vec<Row>,
    pub total: Total,
}

async fn managed<K: Watched<Scope = NamespaceResourceScope>>(
    cluster: &Cluster,
    scope: &Scope,
) -> Result<Vec<ObjectMeta>> {
    let all =
        cluster.list::<PartialObjectMeta<K>>(scope, ListParams::default().labels(label::MANAGED)).await?;
    Ok(all.into_iter().map(|object| object.metadata).collect())
}

pub async fn read(cluster: &Cluster, scope: &Scope) -> Result<Savings> {
    let profiles = cluster.list::<DeserializeGuard<JobProfile>>(scope, ListParams::default()).await?;
    let (mut by_workload, mut seen) = (BTreeMap::<_, Vec<Advice>>::new(), HashSet::new());
    for profile in profiles.into_iter().filter_map(|read| read.0.ok()) {
        let runs = profile.status.iter().flat_map(|status| &status.runs);
        let key = (profile.namespace().unwrap_or_default(), profile.spec.workload.clone());
        for (run, advice) in runs.filter_map(|run| Some((run, run.advice()?))) {
            seen.insert(run.uid.clone());
            by_workload.entry(key.clone()).or_default().push(advice);
        }
    }
    let workloads = cluster.workloads(scope).await?.into_iter().map(|(_, object)| object.metadata).collect();
    for meta in
        [managed::<Job>(cluster, scope).await?, managed::<Pod>(cluster, scope).await?, workloads].concat()
    {
        if meta.uid.as_ref().is_none_or(|uid| seen.contains(uid)) {
            continue;
        }
        let advice = meta.stamp(annotation::RECOMMENDATION);
        let name = Admission::of(&meta).and_then(|admission| admission.workload).or(meta.name);
        if let Some(advice) = advice {
            // It is older than the runs that its profile has kept.
            by_workload
                .entry((meta.namespace.unwrap_or_default(), name.unwrap_or_default()))
                .or_default()
                .insert(0, advice);
        }
    }
    let total = Total::of(by_workload.values().flatten());
    let row = |((namespace, workload), all): (_, Vec<Advice>)| {
        let Advice { ran_on, recommended, .. } = all.last()?.clone();
        Some(Row { namespace, workload, ran_on, recommended, total: Total::of(&all) })
    };
    let mut workloads: Vec<_> = by_workload.into_iter().filter_map(row).collect();
    workloads.sort_by(|a, b| b.total.saving.total_cmp(&a.total.saving));
    Ok(Savings { workloads, total })
}

pub async fn run(args: &Args, cluster: &Cluster) -> Result<String> {
    let savings = read(cluster, &cluster.scope(args.all_namespaces).await?).await?;
    if args.output == Format::Json {
        return output::json(&savings);
    } else if savings.workloads.is_empty() {
        return Ok("No job has advice yet.\n".into());
    }
    let header =
        ["NAMESPACE", "WORKLOAD", "RUNS", "LAST RAN ON", "ITS ADVICE", "COST", "IF ADVISED", "SAVING"];
    Ok(format!("{}\n{}\n", output::table(&header, savings.workloads.iter().map(Row::cells)), savings.total))
}
