//! The list of finished jobs: those in the records, or with accounting off, those that still exist.

use jiff::Timestamp;
use maud::{Markup, html};
use thorq_advisor::round_cost;
use thorq_advisor::units::format_time;
use thorq_crds::task::Ending;
use thorq_records::questions::{self, Cursor, Jobs};
use thorq_records::{Outcome, PastJob};

use super::parts::{self, Paging, badge, step, task_link, when};
use super::{Page, forms, jobs, when_read};
use crate::dashboard::job_details::JobName;
use crate::dashboard::job_list::search_words;
use crate::dashboard::query::{BadQuery, Query, words_of};
use crate::dashboard::sources::Sources;
use crate::dashboard::tasks::{self, Task, TaskIndex};
use crate::output::or_dash;
use crate::records::jobs::{JobOutcome, seconds_run, seconds_waited};

const PAGE_SIZE: usize = 50;

pub async fn page(sources: &Sources, query: &Query) -> Result<Page, BadQuery> {
    let outcome = query.choice::<JobOutcome>("outcome")?.map(Outcome::from);
    let (list, freshness) = if sources.has_records() {
        let reading = sources.past_jobs(query.get("namespace"), question(query, outcome)?).await;
        (when_read(&reading, "the records", |page| recorded(page, query)), reading.freshness)
    } else {
        query.get("namespace").into_iter().for_each(|namespace| sources.tasks.try_namespace(namespace));
        // A silent watch cannot tell a quiet cluster from one that hangs, so something small is asked for too.
        let heartbeat = sources.queues().await.freshness;
        let tasks = sources.tasks.read();
        let list = match jobs::why_no_names(&tasks) {
            Some(note) => note,
            None => existing(&tasks, query, outcome)?,
        };
        (list, heartbeat.and(&tasks.freshness()))
    };
    let field = |label, name| forms::text(label, name, query, std::iter::empty());
    let fields = html! {
        (forms::search(query, "part of a name (press /)"))
        (forms::choice("Outcome", "outcome", query, "any", words_of::<JobOutcome>()))
        (field("Namespace", "namespace"))
        (field("User", "user"))
        @if sources.has_records() { (field("Project", "project")) }
        (field("Queue", "queue"))
    };
    let body = html! { h1 { "Finished jobs" } (forms::form("finished", query, &[], fields)) (list) };
    Ok(Page { title: "Finished jobs".into(), body, freshness })
}

fn question(query: &Query, outcome: Option<Outcome>) -> Result<Jobs, BadQuery> {
    let cursor = |text: &str| -> Option<Cursor> {
        let (ended, uid) = text.split_once('_')?;
        Some((ended.parse().ok()?, uid.into()))
    };
    let text = |name| query.get(name).map(String::from);
    Ok(Jobs {
        part_of_name: query.get("search").map(str::to_lowercase),
        user: text("user"),
        project: text("project"),
        queue: text("queue"),
        outcome,
        limit: Some(PAGE_SIZE as u32),
        after: query.read("after", |text| cursor(text).ok_or("expected what the link Older gives"))?,
        ..Jobs::default()
    })
}

fn recorded(page: &questions::Page<PastJob>, query: &Query) -> Markup {
    let now = Timestamp::now();
    let row = |job: &PastJob| {
        let name =
            JobName { uid: Some(job.uid.clone()), ..JobName::new(&job.namespace, &job.kind, &job.name) };
        html! {
            tr data-key=(job.uid) {
                td { a href=(name.link()) { (tasks::title(&job.kind, &job.name)) } }
                td.words { (badge(job.outcome.word())) @if let Some(cause) = &job.cause { " " span.faint { "It " (cause) "." } } }
                td { (when(job.ended, now)) }
                td { (format_time(seconds_waited(job))) }
                td { (format_time(seconds_run(job))) }
                td { (job.runs) } td { (round_cost(job.cost)) }
                td { (job.namespace) } td { (job.user) } td { (job.project) } td { (job.queue) }
            }
        }
    };
    let header =
        ["Job", "Outcome", "Ended", "Waited", "Ran", "Runs", "Cost", "Namespace", "User", "Project", "Queue"];
    let latest = query.get("after").map(|_| query.with("after", "").link("finished"));
    let older =
        page.next.as_ref().map(|(ended, uid)| query.with("after", format!("{ended}_{uid}")).link("finished"));
    html! {
        @if latest.is_some() || older.is_some() {
            nav.steps #pages aria-label="Pages of jobs" { (step("Latest", latest)) (step("Older", older)) }
        }
        @if page.items.is_empty() { p { "No such job has finished." } }
        @else { (parts::table("Finished jobs", &header, page.items.iter().map(row))) }
    }
}

pub fn outcome_of(ending: Ending) -> Outcome {
    if ending == Ending::Failed { Outcome::Failed } else { Outcome::Succeeded }
}

fn existing(tasks: &TaskIndex, query: &Query, outcome: Option<Outcome>) -> Result<Markup, BadQuery> {
    let (words, now) = (search_words(query), Timestamp::now());
    let is = |name, value: &str| query.get(name).is_none_or(|wanted| wanted == value);
    let is_chosen = |(task, own): &(&Task, Outcome)| {
        outcome.is_none_or(|wanted| wanted == *own)
            && is("namespace", &task.target.key.namespace)
            && is("user", &task.user)
            && is("queue", &task.queue)
            && words.iter().all(|word| task.search_text.contains(word))
    };
    let mut chosen: Vec<_> =
        tasks.all().filter_map(|task| Some((task, outcome_of(task.ending?)))).filter(is_chosen).collect();
    chosen.sort_unstable_by_key(|&(task, _)| (std::cmp::Reverse(task.submitted), &task.target.uid));
    let paging = Paging::new(query.page()?, PAGE_SIZE, chosen.len());
    let row = |(task, outcome): &(&Task, Outcome)| {
        html! {
            tr data-key=(task.target.uid) {
                td { (task_link(task)) } td { (badge(outcome.word())) } td { (when(task.submitted, now)) }
                td { (or_dash(task.cost)) }
                td { (task.target.key.namespace) } td { (task.user) } td { (task.queue) }
            }
        }
    };
    let header = ["Job", "Outcome", "Submitted", "Cost", "Namespace", "User", "Queue"];
    let table = parts::table("Finished jobs", &header, chosen[paging.range()].iter().map(row));
    Ok(html! {
        p.note { "Accounting is off, so these are only the finished jobs that have not been deleted yet." }
        @if chosen.is_empty() { p { "No such job has finished." } }
        @else { (paging.around(table, "jobs", "finished", query)) }
    })
}
