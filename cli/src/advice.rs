//! `thorq advice`, and how advice is shown.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::StreamExt;
use kube::Resource;
use kube::core::{DeserializeGuard, ObjectMeta};
use thorq_advisor::units::Bytes;
use thorq_advisor::{Advice, Estimate, Peak, PodSetAdvice, round_cost};
use thorq_crds::names::{Meta, annotation, label, to_stamp};
use thorq_crds::{JobProfile, JobProfileStatus, ProfiledRun, RunUsage, walltime};
use thorq_engine::history::RUNS_KEPT;
use thorq_policy::Seconds;
use thorq_records::client::Records;
use thorq_records::questions::Jobs;
use thorq_records::{Outcome, PastJob};
use thorq_runtime::catalog::profile_key;
use thorq_runtime::watch::{Change, named, watch_kind};
use thorq_runtime::write::Kind;

use crate::cluster::Cluster;
use crate::named::{Named, Typed};
use crate::output::{self, Format};
use crate::{records, usage};

/// Show which queue would have been cheapest for a finished job, or suits a workload
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  thorq advice etl --wait -o json\n  thorq advice --workload nightly-etl")]
pub struct Args {
    /// NAME, job/NAME, pod/NAME, or a workload such as jobset/NAME
    #[arg(required_unless_present = "workload", conflicts_with = "workload")]
    job: Option<Typed>,
    /// A recurring job
    #[arg(long, value_name = "NAME", conflicts_with = "wait")]
    workload: Option<String>,
    /// Wait until the job has ended, and has its advice
    #[arg(long)]
    wait: bool,
    /// Give up waiting after this long [default: never]
    #[arg(long, value_name = "TIME", value_parser = walltime::parse, requires = "wait")]
    timeout: Option<Seconds>,
    /// How to report
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

pub async fn run(args: &Args, cluster: &Cluster) -> Result<String> {
    let Some(typed) = &args.job else {
        return of_workload(args.workload.as_deref().unwrap_or_default(), args.output, cluster).await;
    };
    let job = &typed.resolve(cluster).await?;
    if job.kind == Kind::TaskGroup {
        return Err(usage("only a job or a pod has advice"));
    }
    let find = on_object(job, args.wait, cluster);
    let patience = args.timeout.map_or(Duration::MAX, |time| Duration::from_secs(time.0 as u64));
    let found = tokio::time::timeout(patience, find)
        .await
        .ok()
        .with_context(|| format!("gave up waiting for {job}"))?;
    let advice = match found? {
        Ok(advice) => advice,
        Err(Gone { uid }) => match records::last_job_named(cluster, typed, uid.clone()).await? {
            Some(PastJob { advice: Some(advice), .. }) => advice,
            Some(recorded) if recorded.outcome == Outcome::Cancelled => {
                bail!("{} was deleted before it had its advice", recorded.title())
            }
            _ => in_profiles(job, uid, cluster).await?,
        },
    };
    if args.output == Format::Json { output::json(&advice) } else { Ok(describe(&advice)) }
}

/// The object does not exist. It did when it was first looked for, if it has a UID.
struct Gone {
    uid: Option<String>,
}

async fn on_object(job: &Named, wait: bool, cluster: &Cluster) -> Result<Result<Advice, Gone>> {
    let advice = |meta: &ObjectMeta| meta.stamp::<Advice>(annotation::RECOMMENDATION);
    // A list, unlike a watch, fails at once for a user who lacks the right.
    let by_name = kube::api::ListParams::default().fields(&format!("metadata.name={}", job.name));
    let Some(object) = job.api(cluster).list(&by_name).await?.items.pop() else {
        return Ok(Err(Gone { uid: None }));
    };
    let admission =
        object.meta().label(label::MANAGED).and(thorq_crds::admission::Admission::of(object.meta()));
    match (advice(object.meta()), admission) {
        (Some(advice), _) => return Ok(Ok(advice)),
        (_, None) => bail!("{job} is not queued by thorq, so it gets no advice"),
        (_, Some(admission)) if admission.job_uid.is_some() => {
            bail!("{job} belongs to a Job or a workload, which has the advice")
        }
        _ if !wait => bail!("{job} has no advice yet; --wait waits for its end"),
        _ => {}
    }
    let mut changes =
        watch_kind(&cluster.client, job.kind, &cluster.namespace, named(&job.name), move |object| {
            Some(advice(object.meta()))
        });
    let mut exists = false;
    loop {
        match changes.next().await {
            Some(Change::Set(_, Some(Some(advice)))) => return Ok(Ok(advice)),
            Some(Change::Set(_, Some(None))) => exists = true,
            Some(Change::Synced) if exists => {}
            Some(Change::Broke(_)) => {}
            _ => return Ok(Err(Gone { uid: object.meta().uid.clone() })),
        }
    }
}

async fn in_profiles(job: &Named, uid: Option<String>, cluster: &Cluster) -> Result<Advice> {
    let profiles = cluster.api::<DeserializeGuard<JobProfile>>().list(&Default::default()).await?;
    let runs = profiles.into_iter().filter_map(|read| read.0.ok()?.status).flat_map(|status| status.runs);
    let last = runs
        .filter(|run| run.name == job.name && uid.as_ref().is_none_or(|uid| *uid == run.uid))
        .max_by_key(|run| run.finished);
    anyhow::ensure!(last.is_some() || uid.is_none(), "{job} was deleted before it had its advice");
    last.and_then(|run| run.advice()).with_context(|| {
        let kept = format!(
            "advice outlives a job only if accounting is on, or the job has the label {}",
            label::WORKLOAD
        );
        format!("there is no {job} in namespace {}; {kept}", cluster.namespace)
    })
}

async fn of_workload(workload: &str, format: Format, cluster: &Cluster) -> Result<String> {
    let name = profile_key(&cluster.key(""), workload).name;
    let profiles = cluster
        .api::<JobProfile>()
        .list(&kube::api::ListParams::default().fields(&format!("metadata.name={name}")))
        .await?;
    let status = match profiles.into_iter().next().and_then(|profile| profile.status) {
        None => profile_from_records(workload, cluster).await?,
        found => found,
    };
    let status = status.with_context(|| {
        format!("no run of workload {workload} has ended in namespace {}", cluster.namespace)
    })?;
    if format == Format::Json {
        let run = |run: &ProfiledRun| {
            serde_json::json!({"name": run.name, "queue": run.queue, "finished": run.finished, "succeeded": run.succeeded,
                "runtimeSeconds": run.runtime_seconds, "usage": run.usage, "cost": run.cost, "advice": run.advice()})
        };
        let runs: Vec<_> = status.runs.iter().map(run).collect();
        let (recommended, reason) = (status.recommended_queue, status.reason);
        return output::json(
            &serde_json::json!({"workload": workload, "recommended": recommended, "reason": reason, "runs": runs}),
        );
    }
    let row = |run: &ProfiledRun| {
        let marks = [
            (run.usage.out_of_memory, "out of memory"),
            (!run.succeeded, "failed"),
            (run.usage.spilled, "spilled"),
        ];
        vec![
            run.name.clone(),
            run.queue.clone(),
            walltime::format(Seconds(run.runtime_seconds)),
            run.usage.peak_memory.map_or("-".into(), |bytes| Bytes(bytes as u64).roughly().to_string()),
            run.cost.to_string(),
            run.advice().and_then(|advice| advice.recommended).unwrap_or("-".into()),
            marks.iter().find(|(applies, _)| *applies).map_or("", |(_, mark)| mark).into(),
        ]
    };
    let table = output::table(
        &["RUN", "QUEUE", "RUNTIME", "PEAK MEMORY", "COST", "ITS ADVICE", "NOTES"],
        status.runs.iter().map(row),
    );
    Ok(match &status.recommended_queue {
        Some(queue) => format!("Use {queue}: {}.\n\n{table}", status.reason),
        None => format!("No recommendation: {}.\n\n{table}", status.reason),
    })
}

/// For a workload whose JobProfile has expired or has been deleted. It goes by the advice of the last job.
async fn profile_from_records(workload: &str, cluster: &Cluster) -> Result<Option<JobProfileStatus>> {
    let which = Jobs {
        workload: Some(workload.into()),
        with_advice: true,
        limit: Some(RUNS_KEPT as u32),
        ..Jobs::default()
    };
    let read = async |records: Records| records.ask(Some(&cluster.namespace), which).await;
    let jobs = records::if_available(cluster, read).await?.map(|page| page.items).unwrap_or_default();
    let Some(last) = jobs.iter().find_map(|job| job.advice.as_ref()) else { return Ok(None) };
    let run = |job: &PastJob| {
        let (advice, last_run) = (job.advice.as_ref()?, job.each_run.last()?);
        let peak_memory = advice.peak_memory.as_ref().and_then(|peak| peak.bytes.0.try_into().ok());
        Some(ProfiledRun {
            name: job.name.clone(),
            queue: job.queue.clone(),
            finished: job.ended,
            succeeded: job.outcome == Outcome::Succeeded,
            runtime_seconds: last_run.ended.duration_since(last_run.started).as_secs(),
            cost: round_cost(job.cost),
            usage: RunUsage { peak_memory, ..RunUsage::default() },
            advice: to_stamp(advice),
            ..ProfiledRun::default()
        })
    };
    Ok(Some(JobProfileStatus {
        recommended_queue: last.recommended.clone(),
        reason: format!("it has no profile, and its last job's advice was: {}", last.reason),
        runs: jobs.iter().rev().filter_map(run).collect(),
        ..JobProfileStatus::default()
    }))
}

/// The advice as a table.
pub fn describe(advice: &Advice) -> String {
    let summary: String = summary(advice).iter().map(|sentence| format!("{sentence}\n")).collect();
    let table = |header: &[&str], rows: Vec<Vec<String>>| {
        let header: Vec<_> = header.iter().map(|name| name.to_uppercase()).collect();
        output::table(&header.iter().map(String::as_str).collect::<Vec<_>>(), rows) + "\n"
    };
    let mut text = format!("{summary}\n{}", table(&ESTIMATE_COLUMNS, estimate_rows(advice)));
    if !advice.pod_sets.is_empty() {
        text += &table(&POD_SET_COLUMNS, pod_set_rows(advice));
    }
    format!("{text}{}\n", advice.note)
}

/// What to do, in a few sentences.
pub fn summary(advice: &Advice) -> Vec<String> {
    let mut sentences = vec![match &advice.recommended {
        Some(queue) => format!("Use {queue}: {}.", advice.reason),
        None => format!("No recommendation: {}.", advice.reason),
    }];
    if let Some(requests) = &advice.requests {
        let pairs: Vec<_> = requests.iter().map(|(name, amount)| format!("{name}={amount}")).collect();
        sentences.push(format!("Requests per worker: {}", pairs.join(", ")));
    }
    if let Some(Peak { subgraph, bytes }) = &advice.peak_memory {
        sentences.push(format!(
            "Subgraph {subgraph} decides the memory, with {} on its busiest worker.",
            bytes.roughly()
        ));
    }
    sentences
}

pub const ESTIMATE_COLUMNS: [&str; 5] = ["Queue", "Workers", "Seconds", "Cost", "Notes"];

/// A row for each queue.
pub fn estimate_rows(advice: &Advice) -> Vec<Vec<String>> {
    let row = |estimate: &Estimate| {
        let is = |queue: &Option<String>| queue.as_ref() == Some(&estimate.queue);
        let marks = [
            (is(&advice.recommended), "recommended"),
            (estimate.queue == advice.ran_on, "ran here"),
            (is(&advice.worth_trying), "worth trying"),
            (estimate.spills, "spills"),
            (!estimate.feasible, "infeasible"),
        ];
        let notes = marks.iter().filter(|(applies, _)| *applies).map(|(_, mark)| *mark);
        let notes: Vec<_> = notes.chain(estimate.objection.as_deref()).collect();
        let (seconds, cost) = ((estimate.seconds * 10.0).round() / 10.0, round_cost(estimate.cost));
        vec![
            estimate.queue.clone(),
            estimate.workers.to_string(),
            seconds.to_string(),
            cost.to_string(),
            notes.join(", "),
        ]
    };
    advice.estimates.iter().map(row).collect()
}

pub const POD_SET_COLUMNS: [&str; 7] = ["Pod set", "Pods", "Ran on", "Cost", "Use", "Cost there", "Why"];

/// A row for each pod set, if there are several.
pub fn pod_set_rows(advice: &Advice) -> Vec<Vec<String>> {
    let row = |set: &PodSetAdvice| {
        let [recommended, cost] =
            [set.recommended.clone(), set.recommended_cost.map(|cost| cost.to_string())]
                .map(|cell| cell.unwrap_or("-".into()));
        let own_cost = round_cost(set.cost).to_string();
        vec![
            set.name.clone(),
            set.pods.to_string(),
            set.ran_on.clone(),
            own_cost,
            recommended,
            cost,
            set.reason.clone(),
        ]
    };
    advice.pod_sets.iter().map(row).collect()
}
