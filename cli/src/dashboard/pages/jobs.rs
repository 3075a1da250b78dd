//! The list of running and waiting jobs.

use std::collections::BTreeSet;

use maud::{Markup, html};
use thorq_crds::api::{Job, Plan};
use thorq_policy::Priority;

use super::parts::{self, Paging, badge, job_link, when};
use super::{Page, absence, forms};
use crate::dashboard::job_list::{self, Column, FILTERS, Order, Row};
use crate::dashboard::query::{BadQuery, Query, word_of, words_of};
use crate::dashboard::sources::{Projects, Sources};
use crate::dashboard::tasks::TaskIndex;
use crate::output::count;
use crate::select::State;

const PAGE_SIZE: usize = 50;
const COLUMNS: [(Column, &str); 11] = [
    (Column::Job, "Job"),
    (Column::State, "State"),
    (Column::Start, "Start"),
    (Column::End, "End"),
    (Column::Namespace, "Namespace"),
    (Column::User, "User"),
    (Column::Project, "Project"),
    (Column::Queue, "Queue"),
    (Column::Priority, "Priority"),
    (Column::Pods, "Pods"),
    (Column::Submitted, "Submitted"),
];

pub async fn page(sources: &Sources, query: &Query) -> Result<Page, BadQuery> {
    query.get("namespace").into_iter().for_each(|namespace| sources.tasks.try_namespace(namespace));
    let (plan, projects) = tokio::join!(sources.plan(), sources.projects());
    let tasks = sources.tasks.read();
    let list = match (&plan.value, projects.value.as_deref()) {
        (None, _) => absence(&plan.freshness, "the jobs"),
        (_, None) if query.get("project").is_some() => absence(&projects.freshness, "the projects"),
        (Some(plan), projects) => list(plan, &tasks, query, projects)?,
    };
    let body = html! { h1 { "Running and waiting jobs" } (list) };
    Ok(Page { title: "Jobs".into(), body, freshness: plan.freshness.and(&tasks.freshness()) })
}

fn list(
    plan: &Plan,
    tasks: &TaskIndex,
    query: &Query,
    projects: Option<&Projects>,
) -> Result<Markup, BadQuery> {
    let (column, order) =
        (query.choice("sort")?.unwrap_or_default(), query.choice("order")?.unwrap_or_default());
    let mut rows = job_list::visible(plan, tasks);
    let (visible, form) = (rows.len(), form(&rows, projects, query));
    let chosen = projects.zip(query.get("project")).map(|(all, name)| all.with_those_below(name));
    job_list::filter(&mut rows, query, chosen.as_deref(), plan, tasks)?;
    let matches = rows.len();
    let paging = Paging::new(query.page()?, PAGE_SIZE, matches);
    let shown = job_list::sorted_page(&mut rows, paging.range(), column, order);
    let header = html! {
        @for (own, name) in COLUMNS {
            @let turned = if (own, Order::Ascending) == (column, order) { word_of(&Order::Descending) } else { String::new() };
            th scope="col" aria-sort=[(own == column).then(|| word_of(&order))] {
                a href=(query.with("sort", word_of(&own)).with("order", turned).with("page", "").link("jobs")) { (name) }
            }
        }
    };
    let is_filtered = FILTERS.iter().any(|name| query.get(name).is_some());
    Ok(html! {
        (form)
        (warnings(plan))
        p #matches {
            @if is_filtered { (matches) " of " } (count(visible, "job"))
            @if let Some(node) = query.get("node") { ", on node " (node) " now or later" } ". "
            @if is_filtered {
                a href=(query.only(&["search", "namespace", "user", "project", "queue"]).link("finished")) { "Look among finished jobs" } ". "
            }
        }
        (whose_jobs(plan, visible, tasks))
        @if !shown.is_empty() {
            (paging.around(table("Jobs", header, shown, plan, tasks), "jobs", "jobs", query))
        }
    })
}

fn form(rows: &[Row], projects: Option<&Projects>, query: &Query) -> Markup {
    let among =
        |value_of: fn(&Job) -> &str| rows.iter().map(|row| value_of(row.job)).collect::<BTreeSet<_>>();
    let fields = html! {
        (forms::search(query, "name, label, user or reason (press /)"))
        (forms::choice("State", "state", query, "any", words_of::<State>()))
        (forms::text("Namespace", "namespace", query, rows.iter().map(|row| &*row.task.target.key.namespace)))
        (forms::text("User", "user", query, rows.iter().map(|row| &*row.task.user)))
        (forms::choice("Project", "project", query, "any", projects.iter().flat_map(|all| &all.rows).map(|row| &row.name)))
        (forms::choice("Pool", "pool", query, "any", among(|job| &job.pool)))
        (forms::choice("Queue", "queue", query, "any", among(|job| &job.queue)))
        (forms::choice("Priority", "priority", query, "any", Priority::ALL.iter().map(|level| level.as_str())))
    };
    forms::form("jobs", query, &["sort", "order", "node"], fields)
}

/// Some jobs under a header that does not sort.
pub fn plain_table(label: &str, rows: &[Row], plan: &Plan, tasks: &TaskIndex) -> Markup {
    table(label, html! { @for (_, name) in COLUMNS { th scope="col" { (name) } } }, rows, plan, tasks)
}

fn table(label: &str, header: Markup, rows: &[Row], plan: &Plan, tasks: &TaskIndex) -> Markup {
    let row = |row @ Row { job, task, .. }: &Row| {
        html! {
            tr data-key=(task.target.uid) {
                td { (job_link(job, tasks)) }
                td.words {
                    (badge(state(job))) @if let Some(position) = job.position { " #" (position) }
                    @if let Some(summary) = &job.summary { " " span.faint { (summary) } }
                }
                td { (when(row.start(), plan.now)) }
                td { (when(job.expected_end, plan.now)) }
                td { (task.target.key.namespace) }
                td { (task.user) } td { (job.project) } td { (job.queue) } td { (job.priority) } td { (job.pods) }
                td { (when(job.submitted, plan.now)) }
            }
        }
    };
    parts::table_under(label, header, rows.iter().map(row))
}

/// Its phase, in lower case.
pub fn state(job: &Job) -> &'static str {
    match job.phase.as_str() {
        "Held" => "held",
        "Starting" => "starting",
        "Stopping" => "stopping",
        _ => crate::queue::state(job),
    }
}

/// What a reader of the plan must know.
pub fn warnings(plan: &Plan) -> Markup {
    html! {
        @if let Some(outage) = &plan.outage { p.trouble { "No job starts, because " (outage) } }
        @if let Some(until) = plan.known_until {
            p.note { "The queue is too deep to simulate in full: starts later than " (when(until, plan.now)) " are unknown." }
        }
    }
}

/// Says why the user sees only `visible` of the plan's jobs, if that is not all.
pub fn whose_jobs(plan: &Plan, visible: usize, tasks: &TaskIndex) -> Markup {
    let hidden = plan.jobs.len() - visible;
    html! {
        @if let Some(note) = why_no_names(tasks) {
            (note)
        } @else if hidden > 0 && !tasks.covers_the_cluster() {
            p.note { "Not shown: " (count(hidden, "job")) " of other namespaces." }
        }
    }
}

/// If the user's jobs have not been listed yet, or none of their namespaces is known, something that says so.
pub fn why_no_names(tasks: &TaskIndex) -> Option<Markup> {
    let freshness = tasks.freshness();
    if freshness.is_awaited {
        return Some(absence(&freshness, "the jobs' names"));
    }
    tasks.covers_nothing().then(|| html! {
        form #own-namespace action="jobs" {
            p { "You may not list Jobs across the cluster, or in your current namespace. Name one in which you may." }
            label { "Your namespace" input name="namespace" required autocapitalize="none"; }
            button { "Show" }
        }
    })
}
