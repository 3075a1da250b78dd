//! The dashboard's HTML. maud escapes every name, and its size does not grow with the cluster.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use thorq_advisor::units::format_cpus;
use thorq_crds::api::{Job, Plan, Pool, SpanKind};

use super::{View, timeline};
use crate::output::{count, percent, units};
use crate::plan::Names;
use crate::savings::Savings;
use crate::{queue, shares};

const MOST_WAITING: usize = 40;
const MOST_RUNNING: usize = 10;
const MOST_WORKLOADS: usize = 15;
const BAR: f64 = 260.0;

pub fn whole(main: &str) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "thorq" }
                link rel="icon" href="data:,";
                link rel="stylesheet" href="/page.css";
                script src="/refresh.js" defer {}
            }
            body {
                h1 { "thorq" }
                p #stale role="alert" { "This is out of date: thorq dashboard does not answer." }
                main { (PreEscaped(main)) }
            }
        }
    }
}

pub(super) fn main(view: &View) -> Markup {
    html! {
        (part(&view.plan, |(plan, names)| pools(plan, names)))
        h2 { "Projects" }
        (part(&view.projects, |rows| projects(rows)))
        h2 { "Savings" }
        (part(view.savings, savings))
    }
}

fn part<T>(read: &Result<T, String>, show: impl FnOnce(&T) -> Markup) -> Markup {
    read.as_ref().map_or_else(|cause| html! { p.trouble { "This cannot be shown: " (cause) } }, show)
}

fn table(header: &[&str], rows: impl Iterator<Item = Markup>) -> Markup {
    html! {
        div.scroll { table {
            thead { tr { @for name in header { th { (name) } } } }
            tbody { @for row in rows { tr { (row) } } }
        } }
    }
}

fn legend(keys: &[(&str, &str)]) -> Markup {
    html! {
        p.legend { @for (class, meaning) in keys {
            span { svg width="11" height="11" { rect class=(class) width="11" height="11" rx="2" {} } (meaning) }
        } }
    }
}

fn pools(plan: &Plan, names: &Names) -> Markup {
    let jobs_of =
        |is_in: &dyn Fn(&str) -> bool| plan.jobs.iter().filter(|job| is_in(&job.pool)).collect::<Vec<_>>();
    let strays = jobs_of(&|name| plan.pools.iter().all(|pool| pool.name != name));
    html! {
        p { "As of " (plan.now.strftime("%F %T UTC")) ". The future assumes that each job takes its walltime, and that no other arrives." }
        @if let Some(outage) = &plan.outage { p.trouble { "No job starts, because " (outage) } }
        @if let Some(until) = plan.known_until {
            p.trouble { "The queue is too deep to simulate in full: starts after " (until.strftime("%F %T UTC")) " are unknown." }
        }
        @if plan.pools.is_empty() { p { "There is no WorkerPool." } }
        @for pool in &plan.pools {
            @let jobs = jobs_of(&|name| name == pool.name);
            section {
                h2 { "Pool " (pool.name) " " small { (summary(pool, &jobs, plan)) } }
                @if pool.nodes.is_empty() { p { "It has no nodes." } } @else {
                    (legend(&timeline::KINDS))
                    div.scroll { (timeline::draw(pool, plan, names)) }
                }
                (jobs_table(&jobs, plan, names))
            }
        }
        @if !strays.is_empty() {
            h2 { "Jobs whose pool is missing" }
            (jobs_table(&strays, plan, names))
        }
    }
}

fn summary(pool: &Pool, jobs: &[&Job], plan: &Plan) -> String {
    let spans =
        plan.spans_in(&pool.name).map(|(_, span)| span).filter(|span| span.kind <= SpanKind::Backfilled);
    let ours = spans.flat_map(|span| &span.nodes).map(|(_, cpus)| *cpus);
    let used = ours.chain(pool.nodes.iter().map(|node| node.other_milli_cpus)).fold(0, i64::saturating_add);
    let all = pool.nodes.iter().map(|node| node.milli_cpus).fold(0, i64::saturating_add);
    let waiting = jobs.iter().filter(|job| job.position.is_some()).count();
    format!(
        "{} · {} · {} of {} CPUs taken · {} running, {waiting} waiting",
        pool.policy,
        count(pool.nodes.len(), "node"),
        format_cpus(used),
        format_cpus(all),
        jobs.len() - waiting
    )
}

fn jobs_table(jobs: &[&Job], plan: &Plan, names: &Names) -> Markup {
    let (waiting, running): (Vec<&Job>, Vec<&Job>) = jobs.iter().partition(|job| job.position.is_some());
    let shown: Vec<_> = running.iter().take(MOST_RUNNING).chain(waiting.iter().take(MOST_WAITING)).collect();
    let row = |job: &&&Job| {
        html! {
            td { @if let Some(place) = job.position { (place) } @else { "running" } }
            @if let Some((namespace, name)) = names.title(job) { td { (name) } td { (namespace) } }
            @else { td.unnamed colspan="2" { "not yours to list" } }
            td { (job.project) } td { (job.queue) } td { (job.priority) } td { (job.pods) }
            td { (queue::start(job, plan)) }
            td.words title=[&job.reason] { (job.summary.as_deref().unwrap_or_default()) }
        }
    };
    let header = ["Position", "Job", "Namespace", "Project", "Queue", "Priority", "Pods", "Start", "Reason"];
    html! {
        @if jobs.is_empty() { p { "No job is running or waiting." } } @else { (table(&header, shown.iter().map(row))) }
        @if jobs.len() > shown.len() { p { "And " (count(jobs.len() - shown.len(), "more job")) ", which thorq queue -A lists." } }
    }
}

fn projects(rows: &[shares::Row]) -> Markup {
    let (tree, used) = (shares::in_tree_order(rows), shares::total_usage(rows));
    let marks =
        tree.iter().flat_map(|branch| [branch.row.average_usage, branch.due, branch.row.kept_guarantee]);
    let most = marks.fold(f64::MIN_POSITIVE, f64::max);
    let x = |units: f64| format!("{:.1}", units / most * (BAR - 3.0));
    let row = |shares::Branch { row, drawn, shares_of_siblings, due }: &shares::Branch| {
        html! {
            td { (drawn.replace(' ', "\u{a0}")) } td { (row.share) " (" (percent(row.share, *shares_of_siblings)) ")" } td { (units(row.guarantee)) } td { (units(row.limit)) }
            td { (units(row.current_usage)) } td { (units(row.average_usage)) " (" (percent(row.average_usage, used)) ")" }
            td { svg width=(BAR) height="16" aria-hidden="true" {
                rect.lane y="3" width=(BAR) height="10" {}
                rect.running y="3" width=(x(row.average_usage)) height="10" {}
                @if row.kept_guarantee > 0.0 { rect.guarantee x=(x(row.kept_guarantee)) width="3" height="16" {} }
                @if used > 0.0 { rect.share x=(x(*due)) width="2" height="16" {} }
            } }
        }
    };
    html! {
        @if rows.is_empty() { p { "There is no ProjectShare." } } @else {
            (legend(&[("running", "average usage, in compute units"), ("share", "its due of what was used"), ("guarantee", "its guarantee")]))
            (table(&["Project", "Share", "Guarantee", "Limit", "Usage now", "Average usage", ""], tree.iter().map(row)))
        }
        @for row in rows { @for problem in &row.problems { p.trouble { (row.name) ": " (problem) } } }
    }
}

fn savings(Savings { workloads, total }: &Savings) -> Markup {
    let rows =
        workloads.iter().take(MOST_WORKLOADS).map(|row| html! { @for cell in row.cells() { td { (cell) } } });
    let header =
        ["Namespace", "Workload", "Runs", "Last ran on", "Its advice", "Cost", "If advised", "Saving"];
    html! {
        @if workloads.is_empty() { p { "No job has advice yet." } } @else { p { (total) } (table(&header, rows)) }
        @if workloads.len() > MOST_WORKLOADS {
            p { "And " (count(workloads.len() - MOST_WORKLOADS, "more workload")) ", which thorq savings -A lists." }
        }
    }
}
