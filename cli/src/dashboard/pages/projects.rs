//! The tree of projects, with their usage, quotas and budgets.

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use maud::{Markup, html};
use thorq_advisor::round_cost;
use thorq_crds::ProjectBudget;

use super::parts::{self, legend, meter, when};
use super::{Page, when_read};
use crate::dashboard::query::link;
use crate::dashboard::sources::{Projects, Sources};
use crate::output::{count, or_dash, percent, units};
use crate::shares::{self, Branch, BudgetRow, QuotaRow, Row};

const BAR: f64 = 220.0;

pub async fn page(sources: &Sources) -> Page {
    let reading = sources.projects().await;
    let show = |projects: &Projects| {
        let tree = shares::in_tree_order(&projects.rows);
        html! {
            section #usage { h2 { "Shares and usage" } (usage(projects, usize::MAX)) }
            (section("Quotas", &["Project", "Resource", "Pool", "Used", "Owned", "Limit", "Per user"], &tree, quotas))
            (section("Budgets", &["Project", "Budget", "Spent", "Left, after running jobs' walltimes", "Renews"], &tree, budget))
            (section("Rules for users", &["Project", "Users take turns", "Running jobs per user, at most", "Waiting jobs per user, at most"], &tree, user_rules))
        }
    };
    let body = html! { h1 { "Projects" } (when_read(&reading, "the projects", show)) };
    Page { title: "Projects".into(), body, freshness: reading.freshness }
}

/// A table of the rows that `rows_of` gives for each project, unless there are none.
fn section(title: &str, header: &[&str], tree: &[Branch], rows_of: fn(&Row) -> Vec<Markup>) -> Markup {
    let rows: Vec<_> = tree.iter().flat_map(|branch| rows_of(branch.row)).collect();
    html! { @if !rows.is_empty() { section data-key=(title) { h2 { (title) } (parts::table(title, header, rows)) } } }
}

/// The first `most` projects of the tree.
pub fn usage(Projects { rows, are_all }: &Projects, most: usize) -> Markup {
    let (tree, used) = (shares::in_tree_order(rows), shares::total_usage(rows));
    let marks =
        tree.iter().flat_map(|branch| [branch.row.average_usage, branch.due, branch.row.kept_guarantee]);
    let greatest = marks.fold(f64::MIN_POSITIVE, f64::max);
    let x = |units: f64| format!("{:.1}", units / greatest * (BAR - 3.0));
    let row = |Branch { row, drawn, shares_of_siblings, due }: &Branch| {
        html! {
            tr data-key=(row.name) {
                td { span.branch aria-hidden="true" { (drawn.strip_suffix(&row.name).unwrap_or_default()) }
                     a href=(link("jobs", "project", &row.name)) { (row.name) } }
                td { (row.share) @if *are_all { " (" (percent(row.share, *shares_of_siblings)) ")" } }
                td { (units(row.guarantee)) } td { (units(row.limit)) } td { (units(row.current_usage)) }
                td { (units(row.average_usage)) @if *are_all { " (" (percent(row.average_usage, used)) ")" } }
                td { @if *are_all { svg width=(BAR) height="16" aria-hidden="true" {
                    rect.lane y="3" width=(BAR) height="10" {}
                    rect.running y="3" width=(x(row.average_usage)) height="10" {}
                    @if row.kept_guarantee > 0.0 { rect.guarantee x=(x(row.kept_guarantee)) width="3" height="16" {} }
                    @if used > 0.0 { rect.share x=(x(*due)) width="2" height="16" {} }
                } } }
            }
        }
    };
    let header = ["Project", "Share", "Guarantee", "Limit", "Usage now", "Average usage", ""];
    html! {
        @if !are_all { p.note { "You may not list all projects, so these are only those of your namespaces." } }
        @if !rows.is_empty() { (parts::table("Projects", &header, tree.iter().take(most).map(row))) }
        @if *are_all && rows.is_empty() { p { "There is no ProjectShare." } } @else if *are_all {
            (legend(&[("running", "average usage, in compute units"), ("share", "what its share entitles it to"), ("guarantee", "its guarantee, with those of the projects below it")]))
        }
        @if tree.len() > most { p data-key="all" { a href="projects" { "All " (count(tree.len(), "project")) } } }
        @for Branch { row, .. } in tree.iter().take(most) { @for problem in &row.problems { p.trouble { (row.name) ": " (problem) } } }
    }
}

fn quotas(row: &Row) -> Vec<Markup> {
    let line = |QuotaRow { quota, used }: &QuotaRow| {
        let part = quota.amount(&used.clone().map(Quantity));
        let whole = quota.amount(&quota.limit).or(quota.amount(&quota.owned));
        html! {
            tr {
                td { (row.name) } td { (quota.resource) } td { (quota.pool.as_deref().unwrap_or("all")) }
                td { @if let Some((part, whole)) = part.zip(whole) { (meter("used", part as f64, whole as f64)) } (or_dash(used.as_ref())) }
                @for amount in [&quota.owned, &quota.limit, &quota.per_user] { td { (or_dash(amount.as_ref().map(|amount| &amount.0))) } }
            }
        }
    };
    row.quotas.iter().map(line).collect()
}

fn budget(row: &Row) -> Vec<Markup> {
    let line = |&BudgetRow { amount, period, spent, left, renews }: &BudgetRow| {
        html! {
            tr data-key=(row.name) {
                td { a href=(link("cost", "project", &row.name)) { (row.name) } }
                td { (ProjectBudget { amount, period }) }
                td { @if let Some(spent) = spent { (meter("spent", spent, amount)) (round_cost(spent)) " (" (percent(spent, amount)) ")" } }
                td { (or_dash(left.map(round_cost))) }
                td { (when(renews, Timestamp::now())) }
            }
        }
    };
    row.budget.iter().map(line).collect()
}

fn user_rules(row: &Row) -> Vec<Markup> {
    let line = |rules: &thorq_crds::UserRules| {
        let fair = rules.fair.map(|is_fair| if is_fair { "yes" } else { "no" });
        parts::row(vec![
            row.name.clone(),
            or_dash(fair),
            or_dash(rules.max_running_jobs),
            or_dash(rules.max_waiting_jobs),
        ])
    };
    row.users.iter().map(line).collect()
}
