//! `thorq submit --estimate`. A dry run gives the job's terms in each queue, and the planner its start on those.

use anyhow::{Context, Result, anyhow};
use jiff::Timestamp;
use kube::core::DynamicObject;
use serde::Serialize;
use serde_json::json;
use thorq_advisor::round_cost;
use thorq_crds::ThorQueue;
use thorq_crds::admission::Admission;
use thorq_crds::api::{Estimate, Proposal};
use thorq_crds::controls::Controls;
use thorq_crds::dependency::{Condition, Dependency};
use thorq_crds::names::{Meta, annotation, label};
use thorq_crds::pod_sets::PodSet;
use thorq_crds::task::{Ending, Task};
use thorq_runtime::catalog::list;
use thorq_runtime::write::Kind;
use tokio::sync::OnceCell;

use super::manifest::Manifest;
use crate::cluster::Cluster;
use crate::output::{self, Format};
use crate::plan::{Planner, relative};

#[derive(Serialize)]
struct Row {
    queue: String,
    #[serde(flatten)]
    estimate: Estimate,
    /// If each pod takes its walltime.
    cost: f64,
}

pub async fn report(manifest: &Manifest, format: Format, cluster: &Cluster) -> Result<String> {
    let (planner, trial) = (Planner::find(cluster).await?, as_trial(manifest));
    let (mut rows, mut refusals) = (Vec::new(), Vec::new());
    let release_in_any_queue = OnceCell::new();
    for queue in list::<ThorQueue, _>(&cluster.client).await?.into_keys() {
        let mut there = trial.clone();
        there.object.metadata.set_label(label::QUEUE, &queue);
        let admitted = match there.dry_run(cluster).await {
            Err(kube::Error::Api(status)) if status.message.contains("denied") && status.code < 500 => {
                refusals.push((queue, cluster.in_plain_words(kube::Error::Api(status).into())));
                continue;
            }
            admitted => admitted?,
        };
        let mut job = proposal(there.kind, &admitted)?;
        let controls = Controls::of(&admitted.metadata);
        let find_release = || release_time(&controls, &job.namespace, &planner, cluster);
        let released = *release_in_any_queue.get_or_try_init(find_release).await?;
        job.not_before = released;
        let estimate = if released.is_some() { planner.estimate(&job).await? } else { Estimate::default() };
        rows.push(Row { queue, cost: cost(&job, &estimate), estimate });
    }
    if rows.is_empty() {
        let first =
            refusals.first().context("there is no ThorQueue yet; an administrator must create one")?;
        return Err(anyhow!("no queue takes the job. Queue {} says: {}", first.0, first.1));
    }
    let now = Timestamp::now();
    rows.sort_by(|a, b| {
        let start = |row: &Row| row.estimate.expected_start.unwrap_or(Timestamp::MAX).max(now);
        start(a).as_second().cmp(&start(b).as_second()).then(a.cost.total_cmp(&b.cost))
    });
    if format == Format::Json {
        return output::json(&rows);
    }
    let when = |time: Option<Timestamp>| time.map_or("unknown".into(), |time| relative(time, now.min(time)));
    let cells = |Row { queue, estimate, cost }: &Row| {
        vec![queue.clone(), when(estimate.expected_start), when(estimate.expected_end), cost.to_string()]
    };
    let refused = refusals
        .iter()
        .map(|(queue, why)| format!("Refused by {queue}: {}\n", output::brief(&why.to_string())));
    Ok(output::table(&["QUEUE", "START", "END", "COST"], rows.iter().map(cells))
        + &refused.collect::<String>())
}

/// The same job on hold, since the webhook describes the pods of a job that waits suspended. A pod cannot be
/// suspended, so a Job of that one pod stands for it.
fn as_trial(manifest: &Manifest) -> Manifest {
    let mut trial = manifest.clone();
    let meta = &mut trial.object.metadata;
    meta.set_annotation(annotation::HOLD, "true");
    meta.set_annotation(annotation::FALLBACK_QUEUES, "");
    if trial.kind == Kind::Pod && meta.annotation(annotation::EXECUTORS).is_none() {
        let mut spec = trial.object.data["spec"].take();
        spec["restartPolicy"] = json!("Never");
        let template = json!({"metadata": {"labels": meta.labels}, "spec": spec});
        let job = DynamicObject { metadata: meta.clone(), ..DynamicObject::new("", &Kind::Job.resource()) };
        trial = Manifest { kind: Kind::Job, object: job.data(json!({"spec": {"template": template}})) };
    }
    // A job of its name may exist. That is no matter until this one is submitted.
    if let Some(name) = &mut trial.object.metadata.name {
        *name = std::iter::repeat_with(fastrand::lowercase).take(name.len().max(8)).collect();
    }
    trial
}

fn proposal(kind: Kind, admitted: &DynamicObject) -> Result<Proposal> {
    let meta = &admitted.metadata;
    let admission = Admission::of(meta).context("thorq would not queue the job in this namespace")?;
    let pod_sets = PodSet::all_of(meta).filter(|sets| !sets.is_empty()).context(
        "there is no estimate for a labelled gang or a TrainJob, whose pods are not known from their own spec",
    )?;
    let count = |field: &str| admitted.data["spec"][field].as_u64().map(|count| count as u32);
    Ok(Proposal {
        namespace: meta.namespace.clone().unwrap_or_default(),
        admission,
        pod_sets,
        priority: Task::of_meta(meta).labelled,
        counts: (kind == Kind::Job).then(|| (count("parallelism").unwrap_or(1), count("completions"))),
        not_before: None,
    })
}

/// When its date and its dependencies are expected to have come about, if that is known.
async fn release_time(
    controls: &Controls,
    namespace: &str,
    planner: &Planner,
    cluster: &Cluster,
) -> Result<Option<Timestamp>> {
    let mut latest = controls.not_before.unwrap_or_default();
    for dependency in &controls.after {
        let Some(time) = expected_time(dependency, namespace, planner, cluster).await? else {
            return Ok(None);
        };
        latest = latest.max(time);
    }
    Ok(Some(latest))
}

async fn expected_time(
    dependency: &Dependency,
    namespace: &str,
    planner: &Planner,
    cluster: &Cluster,
) -> Result<Option<Timestamp>> {
    let Some(kind) = Kind::awaited_by(dependency, cluster.kinds().await?) else { return Ok(None) };
    let Some(other) = kind.api(&cluster.client, namespace).get_opt(&dependency.name).await? else {
        return Ok(None);
    };
    let long_ago = Some(Timestamp::default());
    Ok(match (kind.task(&other)?.ending, dependency.condition) {
        (Some(Ending::Succeeded), Condition::Failed) | (Some(Ending::Failed), Condition::Succeeded) => None,
        (Some(_), _) => long_ago,
        (None, Condition::Failed) => None,
        (None, condition) => {
            planner.why(&other.metadata.uid.unwrap_or_default()).await?.job.and_then(|job| {
                if condition == Condition::Started {
                    job.started.or(job.expected_start)
                } else {
                    job.expected_end
                }
            })
        }
    })
}

fn cost(job: &Proposal, estimate: &Estimate) -> f64 {
    let (queue, walltime) = (&job.admission.queue, job.admission.walltime_sec.0 as f64);
    let of_set = |set: &PodSet| {
        let pods =
            job.counts.map_or(set.count, |(parallelism, completions)| completions.unwrap_or(parallelism));
        set.pod_hour(&job.pod_sets, queue) * f64::from(pods)
    };
    let span =
        estimate.expected_start.zip(estimate.expected_end).map(|(start, end)| end.duration_since(start));
    let whole = span.map_or(walltime, |span| span.as_secs_f64().max(walltime));
    round_cost((job.pod_sets.iter().map(of_set).sum::<f64>() * walltime + queue.job_hour * whole) / 3600.0)
}
