//! `thorq jobs`.

use anyhow::Result;
use jiff::Timestamp;
use thorq_advisor::round_cost;
use thorq_advisor::units::format_time;
use thorq_records::questions::Jobs;
use thorq_records::{Outcome, PastJob, PastRun, Period};

use super::period;
use crate::cluster::Cluster;
use crate::output::{self, Format};

const ROWS_IN_TABLE: usize = 100;

/// List the jobs that have ended, deleted ones too, the latest first
#[derive(clap::Args)]
#[command(after_help = "Examples:
  thorq jobs --since 1d --outcome failed
  thorq jobs -A --month 2027-01 --project vision -o json

A job is in the period in which it ended. It needs accounting to be on.")]
pub struct Args {
    /// In all namespaces in which you may list Jobs
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    #[command(flatten)]
    period: period::Args,
    /// Only this user's
    #[arg(long)]
    user: Option<String>,
    /// Only those that were charged to this project itself
    #[arg(long)]
    project: Option<String>,
    /// Only those that ended in this queue
    #[arg(long)]
    queue: Option<String>,
    /// Only the runs of this recurring job
    #[arg(long)]
    workload: Option<String>,
    /// Only those that ended so
    #[arg(long, value_enum, ignore_case = true)]
    outcome: Option<JobOutcome>,
    /// The most jobs to list, or 0 for all [default: 100 in a table, all in JSON]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// How to report
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum JobOutcome {
    Succeeded,
    Failed,
    #[value(alias = "canceled")]
    Cancelled,
}

impl From<JobOutcome> for Outcome {
    fn from(outcome: JobOutcome) -> Self {
        match outcome {
            JobOutcome::Succeeded => Self::Succeeded,
            JobOutcome::Failed => Self::Failed,
            JobOutcome::Cancelled => Self::Cancelled,
        }
    }
}

pub async fn run(args: &Args, cluster: &Cluster) -> Result<String> {
    let which = Jobs {
        period: args.period.period()?,
        user: args.user.as_deref().map(|name| thorq_crds::admission::user_named(name).into()),
        project: args.project.clone(),
        queue: args.queue.clone(),
        workload: args.workload.clone(),
        outcome: args.outcome.map(Outcome::from),
        ..Jobs::default()
    };
    let most = match (args.limit, args.output) {
        (Some(0), _) | (None, Format::Json) => usize::MAX,
        (None, Format::Table) => ROWS_IN_TABLE,
        (Some(limit), _) => limit,
    };
    let namespace = (!args.all_namespaces).then_some(cluster.namespace.as_str());
    let page = super::require(cluster).await?.ask_for_pages(namespace, which, most, |which| which).await?;
    if args.output == Format::Json {
        return output::json(&page.items);
    } else if page.items.is_empty() {
        let place = namespace.map_or(String::new(), |name| format!(" of namespace {name}"));
        return Ok(format!("No such job{place} has ended{}.\n", args.period.in_words()));
    }
    let header = [
        "NAMESPACE",
        "NAME",
        "USER",
        "PROJECT",
        "QUEUE",
        "ENDED",
        "WAITED",
        "RAN",
        "RUNS",
        "COST",
        "OUTCOME",
        "CAUSE",
    ];
    let skipped = usize::from(!args.all_namespaces);
    let mut text =
        output::table(&header[skipped..], page.items.iter().map(|job| cells(job).split_off(skipped)));
    if page.next.is_some() && args.limit.is_none() {
        text += &format!("\nThese are the latest {most}. --limit 0 lists all.\n");
    }
    Ok(text)
}

pub fn seconds_between(from: Timestamp, to: Timestamp) -> u64 {
    Period::between(from, to).seconds() as u64
}

/// Until its first run; or if it had none, until its end.
pub fn seconds_waited(job: &PastJob) -> u64 {
    seconds_between(job.submitted, job.started.unwrap_or(job.ended))
}

/// In all its runs.
pub fn seconds_run(job: &PastJob) -> u64 {
    job.each_run.iter().map(|run| seconds_between(run.started, run.ended)).sum()
}

fn cells(job: &PastJob) -> Vec<String> {
    vec![
        job.namespace.clone(),
        if job.kind == "Job" { job.name.clone() } else { job.title() },
        job.user.clone(),
        job.project.clone(),
        job.queue.clone(),
        job.ended.to_string(),
        format_time(seconds_waited(job)),
        job.started.map_or("-".into(), |_| format_time(seconds_run(job))),
        job.runs.to_string(),
        round_cost(job.cost).to_string(),
        job.outcome.word().into(),
        job.cause.clone().unwrap_or_default(),
    ]
}

/// A table of a job's runs.
pub fn runs_table(runs: &[PastRun]) -> String {
    let cells = |run: &PastRun| {
        vec![
            run.number.to_string(),
            run.queue.clone(),
            run.started.to_string(),
            format_time(seconds_between(run.started, run.ended)),
            run.pods.to_string(),
            round_cost(run.cost).to_string(),
            run.outcome.word().into(),
            run.cause.clone().unwrap_or_default(),
        ]
    };
    output::table(
        &["RUN", "QUEUE", "STARTED", "RAN", "PODS", "COST", "OUTCOME", "CAUSE"],
        runs.iter().map(cells),
    )
}
