//! `thorq shares`.

use anyhow::Result;
use kube::ResourceExt;
use kube::core::DeserializeGuard;
use serde::Serialize;
use thorq_crds::catalog::Entry;
use thorq_crds::{GUARANTEE_FEASIBLE, ProjectShare};
use thorq_runtime::catalog::list;

use crate::cluster::{Cluster, is_forbidden};
use crate::output::{self, Format, percent, units};
use crate::plan::Planner;

/// Show each project's share, guarantee and usage, in compute units
#[derive(clap::Args)]
#[command(after_help = "Example:\n  thorq shares -o json")]
pub struct Args {
    /// How to report
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub name: String,
    pub namespaces: Vec<String>,
    pub share: f64,
    pub guarantee: Option<f64>,
    pub kept_guarantee: f64,
    pub max_guarantee: f64,
    pub guarantee_feasible: bool,
    pub limit: Option<f64>,
    pub average_usage: f64,
    pub current_usage: f64,
    /// The messages of its conditions that are false.
    pub problems: Vec<String>,
}

impl Row {
    fn new((name, entry): (String, Entry<ProjectShare>)) -> Self {
        let (spec, status) =
            entry.object.map(|share| (share.spec, share.status.unwrap_or_default())).unwrap_or_default();
        let failing = || status.conditions.iter().filter(|condition| condition.status == "False");
        let problems = failing().map(|condition| condition.message.clone()).collect();
        Self {
            name,
            namespaces: spec.namespaces,
            share: spec.share,
            guarantee: spec.guarantee,
            kept_guarantee: status.kept_guarantee,
            max_guarantee: status.max_guarantee,
            guarantee_feasible: failing().all(|condition| condition.type_ != GUARANTEE_FEASIBLE),
            limit: spec.limit,
            average_usage: status.average_usage,
            current_usage: status.current_usage,
            problems: entry.verdict.err().map_or(problems, |problem| vec![problem]),
        }
    }
}

pub async fn read(cluster: &Cluster) -> Result<Vec<Row>> {
    Ok(list(&cluster.client).await?.into_iter().map(Row::new).collect())
}

/// For a user who may not list ProjectShares.
async fn read_own(cluster: &Cluster) -> Result<Vec<Row>> {
    let own = Planner::find(cluster).await?.own_project(cluster).await?;
    output::note(&format!(
        "you may not list all projects, so this is only that of namespace {}",
        cluster.namespace
    ));
    Ok(own
        .into_iter()
        .map(|share| Row::new((share.name_any(), DeserializeGuard(Ok(share)).into())))
        .collect())
}

pub async fn run(args: &Args, cluster: &Cluster) -> Result<String> {
    let (rows, is_whole) = match read(cluster).await {
        Err(error) if error.downcast_ref().is_some_and(is_forbidden) => (read_own(cluster).await?, false),
        all => (all?, true),
    };
    if args.output == Format::Json {
        return output::json(&rows);
    }
    let with_part = |figure: String, part, whole| {
        if is_whole { format!("{figure} ({})", percent(part, whole)) } else { figure }
    };
    let (shares, used) =
        rows.iter().fold((0.0, 0.0), |sum, row| (sum.0 + row.share, sum.1 + row.average_usage));
    let cells = |row: &Row| {
        vec![
            row.name.clone(),
            with_part(row.share.to_string(), row.share, shares),
            with_part(units(row.average_usage), row.average_usage, used),
            units(row.current_usage),
            units(row.guarantee),
            units(row.max_guarantee.max(row.kept_guarantee)),
            units(row.limit),
        ]
    };
    let header = ["PROJECT", "SHARE", "AVERAGE USAGE", "CURRENT", "GUARANTEE", "MAX GUARANTEE", "LIMIT"];
    let problems =
        rows.iter().flat_map(|row| row.problems.iter().map(|problem| format!("{}: {problem}\n", row.name)));
    Ok(output::table(&header, rows.iter().map(cells)) + &problems.collect::<String>())
}
