//! `thorq forecast`: what projects will get, by simulation.

mod batch;
mod caps;
mod live;
mod model;
mod reach;
mod targets;

use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;
use serde_json::{Value, json};
use thorq_crds::walltime;
use thorq_crds::weights::significant;
use thorq_policy::{ProjectId, Seconds};

use self::model::{Model, Outcome};
use crate::output::{self, Format, percent, units};
use crate::simulate::SiteArgs;
use crate::{cluster, usage};

/// Forecast what projects will get, by simulating a trace or the cluster's present jobs
#[derive(clap::Args)]
#[command(after_help = "Examples:
  thorq forecast
  thorq forecast batch genomics --jobs 500 --cpus 4 --runtime 2h
  thorq forecast --trace jobs.jsonl --manifests cluster.yaml shares genomics=60% physics=25%
  thorq forecast guarantee new-team
  thorq forecast what-if genomics --accelerator nvidia.com/gpu")]
pub struct Args {
    #[command(subcommand)]
    question: Option<Question>,
    /// Simulate this trace, and not the cluster
    #[arg(long, global = true, value_name = "FILE")]
    trace: Option<PathBuf>,
    #[command(flatten)]
    site: SiteArgs,
    /// The policy for all pools [default: each pool's own]
    #[arg(long, global = true, value_name = "ID")]
    policy: Option<String>,
    /// How long to simulate [default: four windows, or the trace's span if that is longer]
    #[arg(long, global = true, value_name = "TIME", value_parser = walltime::parse)]
    horizon: Option<Seconds>,
    /// How to report
    #[arg(short, long, global = true, value_enum, default_value_t)]
    output: Format,
}

#[derive(clap::Subcommand)]
enum Question {
    /// The throughput that each project will get (the default)
    Throughput,
    Batch(batch::Args),
    Shares(targets::Args),
    Guarantee(reach::GuaranteeArgs),
    WhatIf(reach::WhatIfArgs),
}

/// In both forms.
struct Answer {
    text: String,
    json: Value,
    /// What the simulation left out or assumed.
    notes: Vec<String>,
}

pub fn run(args: &Args, cluster: &cluster::Args) -> Result<String> {
    let (trace, site) = match &args.trace {
        Some(path) => args.site.load(path, false)?,
        None if args.site.manifests.is_some() || args.site.capacity.is_some() => {
            return Err(usage(
                "--manifests and --capacity need a --trace; with none, the cluster is simulated",
            ));
        }
        None => cluster.run(live::read).map(|(trace, site)| (trace, args.site.adjust(site)))?,
    };
    let model = Model::new(trace, site, args.trace.is_none(), args.policy.as_deref(), args.horizon)?;
    let Answer { text, mut json, notes } = match &args.question {
        None | Some(Question::Throughput) => throughput(&model.steady()?.1),
        Some(Question::Batch(batch)) => batch::answer(batch, model)?,
        Some(Question::Shares(targets)) => targets::answer(targets, &model)?,
        Some(Question::Guarantee(project)) => reach::guarantee(project, &model)?,
        Some(Question::WhatIf(change)) => reach::what_if(change, &model)?,
    };
    if args.output == Format::Json {
        json["notes"] = json!(notes);
        return output::json(&json);
    }
    Ok(format!("{text}\n{}", notes.iter().map(|note| format!("{note}\n")).collect::<String>()))
}

/// One project in one simulation, with those below it. Amounts are compute units.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    parent: Option<String>,
    share: f64,
    guarantee: f64,
    max_guarantee: f64,
    throughput: f64,
}

fn rows(outcome: &Outcome) -> Vec<Row> {
    let projects = outcome.projects.all.iter().zip(&outcome.throughputs);
    let row = |(project, &throughput): (&thorq_crds::projects::Project, &f64)| Row {
        name: project.name.clone(),
        parent: project.parent.map(|parent| outcome.projects.get(parent).name.clone()),
        share: project.share.spec.share,
        guarantee: project.kept(),
        max_guarantee: project.max_guarantee(),
        throughput: significant(throughput),
    };
    projects.map(row).collect()
}

fn throughput(outcome: &Outcome) -> Answer {
    let (rows, capacity) = (rows(outcome), outcome.projects.capacity());
    let cells = |id: ProjectId| {
        let (row, depth) = (&rows[id.0 as usize], outcome.projects.lineage(id).count() - 1);
        let guarantee = units(Some(row.guarantee).filter(|&kept| kept > 0.0));
        vec![
            format!("{}{}", "  ".repeat(depth), row.name),
            units(row.share),
            guarantee,
            units(row.throughput),
            percent(row.throughput, capacity),
        ]
    };
    Answer {
        text: output::table(
            &["PROJECT", "SHARE", "GUARANTEE", "THROUGHPUT", "OF ALL"],
            outcome.projects.in_tree_order().into_iter().map(cells),
        ),
        json: json!({"capacity": capacity, "projects": rows}),
        notes: outcome.notes.clone(),
    }
}
