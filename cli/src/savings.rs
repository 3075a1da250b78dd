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
use thorq_records::questions::{self, RecordedSavings, SavingsRow};
use thorq_records::{Measure, Totals};
use thorq_runtime::watch::Watched;

use crate::cluster::{Cluster, Scope};
use crate::output::{self, Format, percent};
use crate::records;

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
    pub fn of<'a>(all: impl IntoIterator<Item = &'a Advice>) -> Self {
        let mut sums = Totals::default();
        all.into_iter().for_each(|advice| sums.add_all(&Totals::of_advice(advice)));
        Self::of_sums(&sums)
    }

    fn of_sums(sums: &Totals) -> Self {
        let (cost, saving) = (sums.rounded(Measure::AdvisedCost), sums.rounded(Measure::Saving));
        Self {
            count: sums.get(Measure::Advised).round() as usize,
            cost: round_cost(cost),
            recommended_cost: round_cost(cost - saving),
            saving: round_cost(saving),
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

/// A job whose advice is still in the cluster.
#[derive(Clone)]
pub struct AdvisedJob {
    uid: String,
    namespace: String,
    /// That of its workload, or else its own.
    name: String,
    advice: Advice,
}

impl AdvisedJob {
    /// None if the object has no advice.
    pub fn of(meta: &ObjectMeta) -> Option<Self> {
        let advice = meta.stamp(annotation::RECOMMENDATION)?;
        let name = Admission::of(meta).and_then(|admission| admission.workload).or(meta.name.clone())?;
        Some(Self { uid: meta.uid.clone()?, namespace: meta.namespace.clone()?, name, advice })
    }
}

/// The Jobs, pods and workloads that have advice.
async fn advised_objects(cluster: &Cluster, scope: &Scope) -> Result<Vec<AdvisedJob>> {
    let workloads = cluster.workloads(scope).await?.into_iter().map(|(_, object)| object.metadata).collect();
    let objects =
        [managed::<Job>(cluster, scope).await?, managed::<Pod>(cluster, scope).await?, workloads].concat();
    Ok(objects.iter().rev().filter_map(AdvisedJob::of).collect())
}

/// `objects`, and the jobs that profiles have kept. Of one workload, the later jobs come later.
async fn with_profiles(
    objects: Vec<AdvisedJob>,
    cluster: &Cluster,
    scope: &Scope,
) -> Result<Vec<AdvisedJob>> {
    let profiles = cluster.list::<DeserializeGuard<JobProfile>>(scope, ListParams::default()).await?;
    let mut in_profiles = Vec::new();
    for profile in profiles.into_iter().filter_map(|read| read.0.ok()) {
        let runs = profile.status.iter().flat_map(|status| &status.runs);
        for (run, advice) in runs.filter_map(|run| Some((run, run.advice()?))) {
            let (namespace, name) = (profile.namespace().unwrap_or_default(), profile.spec.workload.clone());
            in_profiles.push(AdvisedJob { uid: run.uid.clone(), namespace, name, advice });
        }
    }
    let seen: HashSet<_> = in_profiles.iter().map(|job| job.uid.clone()).collect();
    // A job that its profile does not have is older than those that it has kept.
    Ok(objects.into_iter().filter(|job| !seen.contains(&job.uid)).chain(in_profiles).collect())
}

/// The savings of `objects`, of the profiles in `scope`, and of the records that `ask` finds.
pub async fn read<Recorded: Future<Output = Result<RecordedSavings>>>(
    objects: Vec<AdvisedJob>,
    cluster: &Cluster,
    scope: &Scope,
    ask: impl FnOnce(questions::Savings) -> Recorded,
) -> Result<Savings> {
    let jobs = with_profiles(objects, cluster, scope).await?;
    let question = questions::Savings { known_jobs: jobs.iter().map(|job| job.uid.clone()).collect() };
    Ok(add_up(jobs, ask(question).await?))
}

/// A job that the records lack had its advice before accounting was on, so it is older than those that they have.
fn add_up(jobs: Vec<AdvisedJob>, mut recorded: RecordedSavings) -> Savings {
    let counted: HashSet<_> = recorded.counted.into_iter().collect();
    let mut all = BTreeMap::<_, (Totals, Option<(String, Option<String>)>)>::new();
    let mut add = |key, totals: &Totals, latest: Option<_>| {
        let (sums, last) = all.entry(key).or_default();
        sums.add_all(totals);
        *last = latest.or(last.take());
    };
    for AdvisedJob { namespace, name, advice, .. } in
        jobs.into_iter().filter(|job| !counted.contains(&job.uid))
    {
        add((namespace, name), &Totals::of_advice(&advice), Some((advice.ran_on, advice.recommended)));
    }
    recorded.rows.sort_by_key(|row| row.latest.as_ref().map(|latest| latest.ended));
    for SavingsRow { namespace, name, latest, totals } in recorded.rows {
        let name = if name.is_empty() { "(earlier jobs)".into() } else { name };
        add((namespace, name), &totals, latest.map(|latest| (latest.ran_on, latest.recommended)));
    }
    let (mut workloads, mut total) = (Vec::new(), Totals::default());
    for ((namespace, workload), (sums, latest)) in all {
        let (ran_on, recommended) = latest.unwrap_or(("-".into(), None));
        workloads.push(Row { namespace, workload, ran_on, recommended, total: Total::of_sums(&sums) });
        total.add_all(&sums);
    }
    workloads.sort_by(|a, b| b.total.saving.total_cmp(&a.total.saving));
    Savings { workloads, total: Total::of_sums(&total) }
}

pub async fn run(args: &Args, cluster: &Cluster) -> Result<String> {
    let scope = &cluster.scope(args.all_namespaces).await?;
    let namespace = (!args.all_namespaces).then_some(cluster.namespace.as_str());
    let ask = async |question| {
        let recorded = records::if_available(cluster, async |records| records.ask(namespace, question).await);
        Ok(recorded.await?.unwrap_or_default())
    };
    let savings = read(advised_objects(cluster, scope).await?, cluster, scope, ask).await?;
    if args.output == Format::Json {
        return output::json(&savings);
    } else if savings.workloads.is_empty() {
        return Ok("No job has advice yet.\n".into());
    }
    let header =
        ["NAMESPACE", "WORKLOAD", "RUNS", "LAST RAN ON", "ITS ADVICE", "COST", "IF ADVISED", "SAVING"];
    Ok(format!("{}\n{}\n", output::table(&header, savings.workloads.iter().map(Row::cells)), savings.total))
}
