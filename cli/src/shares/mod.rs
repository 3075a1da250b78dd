//! `thorq shares`.

mod tree;

use anyhow::Result;
use jiff::Timestamp;
use kube::ResourceExt;
use kube::core::DeserializeGuard;
use serde::Serialize;
use thorq_advisor::round_cost;
use thorq_crds::catalog::{Catalog, Entry};
use thorq_crds::{BudgetPeriod, GUARANTEE_FEASIBLE, ProjectBudget, ProjectQuota, ProjectShare, UserRules};
use thorq_runtime::catalog::list;

pub use self::tree::{Branch, in_tree_order, total_usage};
use crate::cluster::{Cluster, is_forbidden};
use crate::output::{self, Format, or_dash, percent, units};
use crate::plan::Planner;

/// Show the tree of projects, with their shares, usage, quotas and budgets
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
    /// None also if it cannot have the one that it names.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    pub namespaces: Vec<String>,
    pub share: f64,
    pub guarantee: Option<f64>,
    pub kept_guarantee: f64,
    pub max_guarantee: f64,
    pub guarantee_feasible: bool,
    pub limit: Option<f64>,
    pub average_usage: f64,
    pub current_usage: f64,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub quotas: Vec<QuotaRow>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub users: Option<UserRules>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget: Option<BudgetRow>,
    /// The messages of its conditions that are false.
    pub problems: Vec<String>,
}

#[derive(Serialize)]
pub struct QuotaRow {
    #[serde(flatten)]
    pub quota: ProjectQuota,
    pub used: Option<String>,
}

/// What is not known yet is None.
#[derive(Serialize)]
pub struct BudgetRow {
    pub amount: f64,
    pub period: BudgetPeriod,
    pub spent: Option<f64>,
    pub left: Option<f64>,
    pub renews: Option<Timestamp>,
}

impl Row {
    fn new(name: &str, entry: &Entry<ProjectShare>, parent: Option<String>) -> Self {
        let (spec, status) = entry
            .object
            .clone()
            .map(|share| (share.spec, share.status.unwrap_or_default()))
            .unwrap_or_default();
        let with_use = |quota: ProjectQuota| {
            let own = status
                .quotas
                .iter()
                .find(|each| (&each.resource, &each.pool) == (&quota.resource, &quota.pool));
            QuotaRow { used: own.map(|own| own.used.clone()), quota }
        };
        let (left, renews) = status.budget.as_ref().map(|budget| (budget.left, budget.renews)).unzip();
        let failing = || status.conditions.iter().filter(|condition| condition.status == "False");
        let problems = failing().map(|condition| condition.message.clone()).collect();
        Self {
            name: name.into(),
            parent,
            namespaces: spec.namespaces,
            share: spec.share,
            guarantee: spec.guarantee,
            kept_guarantee: status.kept_guarantee,
            max_guarantee: status.max_guarantee,
            guarantee_feasible: failing().all(|condition| condition.type_ != GUARANTEE_FEASIBLE),
            limit: spec.limit,
            average_usage: status.average_usage,
            current_usage: status.current_usage,
            quotas: spec.quotas.into_iter().map(with_use).collect(),
            users: spec.users,
            budget: spec.budget.map(|own| BudgetRow {
                amount: own.amount,
                period: own.period,
                spent: status.spent,
                left,
                renews,
            }),
            problems: entry.verdict.clone().err().map_or(problems, |problem| vec![problem]),
        }
    }
}

pub async fn read(cluster: &Cluster) -> Result<Vec<Row>> {
    let catalog = Catalog { shares: list(&cluster.client).await?, ..Catalog::default() };
    let parent = |entry: &Entry<ProjectShare>| Some(catalog.parent_of(entry.sound()?).ok()??.name_any());
    Ok(catalog.shares.iter().map(|(name, entry)| Row::new(name, entry, parent(entry))).collect())
}

/// The project of the user's namespace, for a user who may not list ProjectShares.
pub async fn read_own(cluster: &Cluster, planner: &Planner) -> Result<Option<Row>> {
    let own = planner.own_project(cluster).await?;
    let row = |share: ProjectShare| {
        let (name, parent) = (share.name_any(), share.spec.parent.clone());
        Row::new(&name, &DeserializeGuard(Ok(share)).into(), parent)
    };
    Ok(own.map(row))
}

pub async fn run(args: &Args, cluster: &Cluster) -> Result<String> {
    let (rows, is_whole) = match read(cluster).await {
        Err(error) if error.downcast_ref().is_some_and(is_forbidden) => {
            let own = read_own(cluster, &Planner::find(cluster).await?).await?;
            output::note(&format!(
                "you may not list all projects, so this is only that of namespace {}",
                cluster.namespace
            ));
            (Vec::from_iter(own), false)
        }
        all => (all?, true),
    };
    if args.output == Format::Json {
        return output::json(&rows);
    }
    let tree = in_tree_order(&rows);
    let tables = [
        Some(usage_table(&tree, is_whole.then(|| total_usage(&rows)))),
        quota_table(&tree),
        budget_table(&tree),
    ];
    let problems =
        rows.iter().flat_map(|row| row.problems.iter().map(|problem| format!("{}: {problem}\n", row.name)));
    Ok(tables.into_iter().flatten().collect::<Vec<_>>().join("\n") + &problems.collect::<String>())
}

/// `used` is the average usage of all projects, if they are all there.
fn usage_table(tree: &[Branch], used: Option<f64>) -> String {
    let with_part = |figure: String, part, whole: Option<f64>| match whole {
        Some(whole) => format!("{figure} ({})", percent(part, whole)),
        None => figure,
    };
    let cells = |Branch { row, drawn, shares_of_siblings, .. }: &Branch| {
        vec![
            drawn.clone(),
            with_part(row.share.to_string(), row.share, used.and(Some(*shares_of_siblings))),
            with_part(units(row.average_usage), row.average_usage, used),
            units(row.current_usage),
            units(row.guarantee),
            units(row.max_guarantee.max(row.kept_guarantee)),
            units(row.limit),
        ]
    };
    let header = ["PROJECT", "SHARE", "AVERAGE USAGE", "CURRENT", "GUARANTEE", "MAX GUARANTEE", "LIMIT"];
    output::table(&header, tree.iter().map(cells))
}

fn quota_table(tree: &[Branch]) -> Option<String> {
    let mut lines = Vec::new();
    for Branch { row, .. } in tree {
        for QuotaRow { quota, used } in &row.quotas {
            let amounts = [&quota.owned, &quota.limit, &quota.per_user]
                .map(|amount| or_dash(amount.as_ref().map(|amount| &amount.0)));
            let what = [
                row.name.clone(),
                quota.resource.clone(),
                or_dash(quota.pool.as_ref()),
                or_dash(used.as_ref()),
            ];
            lines.push(what.into_iter().chain(amounts).collect());
        }
    }
    let header = ["PROJECT", "QUOTA", "POOL", "USED", "OWNED", "LIMIT", "PER USER"];
    (!lines.is_empty()).then(|| output::table(&header, lines))
}

fn budget_table(tree: &[Branch]) -> Option<String> {
    let cells = |Branch { row, .. }: &Branch| {
        let BudgetRow { amount, period, spent, left, renews } = *row.budget.as_ref()?;
        let spent = spent.map(|spent| format!("{} ({})", round_cost(spent), percent(spent, amount)));
        let budget = ProjectBudget { amount, period }.to_string();
        Some(vec![row.name.clone(), budget, or_dash(spent), or_dash(left.map(round_cost)), or_dash(renews)])
    };
    let lines: Vec<_> = tree.iter().filter_map(cells).collect();
    (!lines.is_empty()).then(|| output::table(&["PROJECT", "BUDGET", "SPENT", "LEFT", "RENEWS"], lines))
}
