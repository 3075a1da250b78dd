//! `thorq queue`.

use std::io::IsTerminal;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;
use thorq_crds::api::{Job, Plan};

use crate::cluster::Cluster;
use crate::output::{self, Colour, Format};
use crate::plan::{Names, Planner, relative};
use crate::select::Selection;

const WATCH_EVERY: Duration = Duration::from_secs(2);

/// Show the running and waiting jobs in order, with why each waits and when it will start
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  thorq queue -A\n  thorq queue --watch --state held\n  thorq queue -o json | jq '.[].expectedStart'"
)]
pub struct Args {
    /// In all namespaces in which you may list Jobs
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Show it again whenever it changes. JSON then comes as one list to a line
    #[arg(short, long)]
    watch: bool,
    /// How to report
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
    #[command(flatten)]
    selection: Selection,
}

#[derive(Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    namespace: String,
    name: String,
    queue: String,
    priority: String,
    state: &'static str,
    phase: String,
    runs: u32,
    position: Option<u32>,
    reason: Option<String>,
    expected_start: Option<Timestamp>,
    kind: String,
    /// The other Jobs and pods of a labelled gang.
    members: Vec<String>,
    pool: String,
    project: String,
    pods: u32,
    submitted: Timestamp,
    started: Option<Timestamp>,
    expected_end: Option<Timestamp>,
}

impl Row {
    /// None if the user may not see the job.
    pub fn new(job: &Job, names: &Names) -> Option<Self> {
        let mut tasks = names.tasks(job);
        let first = tasks.next()?;
        Some(Self {
            namespace: first.key.namespace.to_string(),
            name: first.key.name.to_string(),
            queue: job.queue.clone(),
            priority: job.priority.clone(),
            state: state(job),
            phase: job.phase.clone(),
            runs: job.runs,
            position: job.position,
            reason: job.reason.clone(),
            expected_start: job.expected_start,
            kind: first.kind.to_string(),
            members: tasks.map(|task| task.key.name.to_string()).collect(),
            pool: job.pool.clone(),
            project: job.project.clone(),
            pods: job.pods,
            submitted: job.submitted,
            started: job.started,
            expected_end: job.expected_end,
        })
    }
}

pub fn state(job: &Job) -> &'static str {
    if job.position.is_some() { "waiting" } else { "running" }
}

/// When it started or will, as a table shows it.
pub fn start(job: &Job, plan: &Plan) -> String {
    job.started.or(job.expected_start).map_or("unknown".into(), |time| relative(time, plan.now))
}

pub async fn run(args: &Args, cluster: &Cluster) -> Result<()> {
    let (planner, scope) = (Planner::find(cluster).await?, cluster.scope(args.all_namespaces).await?);
    let (is_live, mut shown) =
        (args.watch && args.output == Format::Table && std::io::stdout().is_terminal(), None::<Vec<Row>>);
    loop {
        let read = async {
            let (mut plan, names) = planner.plan_with_names(cluster, &scope).await?;
            args.selection.narrow(&mut plan, cluster, &scope).await.map(|()| (plan, names))
        };
        let (plan, names) = match read.await {
            Err(error) if shown.is_some() => {
                output::note(&format!("{:#}; trying again", cluster.in_plain_words(error)));
                if output::is_closed_within(WATCH_EVERY) { return Ok(()) } else { continue }
            }
            read => read?,
        };
        let rows: Vec<_> = plan.jobs.iter().filter_map(|job| Row::new(job, &names)).collect();
        let text = match args.output {
            Format::Json if args.watch => output::escape(&serde_json::to_string(&rows)?) + "\n",
            Format::Json => output::json(&rows)?,
            Format::Table => table(&plan, &names, args),
        };
        if !args.watch {
            return output::print_coloured(&text);
        } else if is_live {
            output::print_coloured(&format!("\x1b[H\x1b[2J{text}"))?;
        } else if shown.as_ref() != Some(&rows) {
            output::print_coloured(&format!(
                "{}{text}",
                if shown.is_some() && args.output == Format::Table { "\n" } else { "" }
            ))?;
        }
        shown = Some(rows);
        if output::is_closed_within(WATCH_EVERY) {
            return Ok(());
        }
    }
}

fn table(plan: &Plan, names: &Names, args: &Args) -> String {
    let with_namespaces = args.all_namespaces;
    let seen: Vec<_> = plan.jobs.iter().filter_map(|job| Some((job, names.title(job)?))).collect();
    let with_pools = seen.iter().any(|(job, _)| job.pool != seen[0].0.pool);
    let header = [
        "NAMESPACE",
        "NAME",
        "POOL",
        "QUEUE",
        "PRIORITY",
        "PODS",
        "STATE",
        "POSITION",
        "START",
        "END",
        "REASON",
    ];
    let is_shown = |column: usize| (column != 0 || with_namespaces) && (column != 2 || with_pools);
    let cells = |(job, (namespace, name)): &(&Job, (String, String))| {
        let position = job.position.map_or("-".into(), |place| place.to_string());
        let end = job.expected_end.map_or("unknown".into(), |time| relative(time, plan.now));
        let [pods, start] = [job.pods.to_string(), start(job, plan)];
        let reason = job.summary.as_deref().unwrap_or("-");
        let all = [
            namespace,
            name,
            &job.pool,
            &job.queue,
            &job.priority,
            &pods,
            state(job),
            &position,
            &start,
            &end,
            reason,
        ];
        all.into_iter()
            .enumerate()
            .filter(|(column, _)| is_shown(*column))
            .map(|(_, cell)| cell.to_owned())
            .collect()
    };
    let colour = |(job, _): &(&Job, _)| match (job.position, job.expected_start) {
        (None, _) => Some(Colour::Green),
        (_, None) => Some(Colour::Yellow),
        _ => None,
    };
    let header: Vec<_> = header
        .into_iter()
        .enumerate()
        .filter(|(column, _)| is_shown(*column))
        .map(|(_, name)| name)
        .collect();
    let mut text = match seen.is_empty() {
        true if !args.selection.is_empty() => "No such job is running or waiting.\n".into(),
        true => format!("No job is running or waiting{}.\n", if plan.jobs.is_empty() { "" } else { " here" }),
        false => output::coloured_table(&header, seen.iter().map(|row| (colour(row), cells(row)))),
    };
    let others = output::count(plan.jobs.len() - seen.len(), "more job");
    if plan.jobs.len() > seen.len() {
        let whose = if with_namespaces {
            "in namespaces that you may not list, or that cannot be found; -n names one"
        } else {
            "elsewhere; -A shows those that you may list"
        };
        text += &format!("\n{others} {whose}.\n");
    }
    if let Some(until) = plan.known_until {
        text += &format!(
            "\nThe queue is too deep to simulate in full: starts later than {} are unknown.\n",
            relative(until, plan.now)
        );
    }
    text
}
