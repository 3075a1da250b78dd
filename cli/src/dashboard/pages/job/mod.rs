//! One job's page.

mod commands;
mod cost;
mod dependencies;
mod pods;
mod runs;
mod why;

use jiff::Timestamp;
use maud::{Markup, html};
use thorq_crds::api;
use thorq_crds::names::{Meta, annotation, label};
use thorq_crds::task::Task;
use thorq_crds::walltime;
use thorq_records::questions::RunsSoFar;
use thorq_records::{Outcome, PastJob};

use super::parts::{badge, exact, task_link, with_commas};
use super::{Page, absence, finished, jobs, when_read};
use crate::dashboard::job_details::{Details, ExistingJob, JobName};
use crate::dashboard::query::{BadQuery, Query, link};
use crate::dashboard::reading::Freshness;
use crate::dashboard::sources::Sources;
use crate::dashboard::tasks::{self, TaskIndex};
use crate::plan::relative;
use crate::why::{Idle, how_it_finished};

pub async fn page(sources: &Sources, query: &Query) -> Result<Page, BadQuery> {
    let name = JobName::in_query(query)?;
    if let Some(only) = sources.only_namespace().filter(|only| *only != name.namespace) {
        return Err(BadQuery(format!(
            "This dashboard was started with -n {only}, and shows no other namespace."
        )));
    }
    sources.tasks.try_namespace(&name.namespace);
    let (title, namespace) = (name.name.clone(), name.namespace.clone());
    let details = sources.details(name).await;
    let (body, freshness) = match details.value.as_deref() {
        Some(Details::Existing(job)) => existing(job, sources).await,
        Some(Details::Deleted(job)) => (deleted(job), Freshness::default()),
        Some(Details::Unknown) => {
            let note = html! { h1 { (title) } p { "thorq knows no job of this name in namespace " (namespace) "." } };
            (note, Freshness::default())
        }
        None => (html! { h1 { (title) } (absence(&details.freshness, "the job")) }, Freshness::default()),
    };
    Ok(Page { title, body, freshness: details.freshness.and(&freshness) })
}

fn section(title: &str, inside: Markup) -> Markup {
    html! { @if !inside.0.is_empty() { section data-key=(title) { h2 { (title) } (inside) } } }
}

fn fact(name: &str, value: impl maud::Render) -> Markup {
    html! { div data-key=(name) { dt { (name) } dd { (value) } } }
}

/// A fact that leads to the other jobs that have it. `parameter` is the filter's.
fn shared_fact(name: &str, path: &str, parameter: &str, value: &str) -> Markup {
    fact(name, html! { a href=(link(path, parameter, value)) { (value) } })
}

fn moment(time: Option<Timestamp>, now: Timestamp) -> Markup {
    html! { @if let Some(time) = time { (relative(time, now)) " " span.faint { (exact(time)) } } @else { "unknown" } }
}

async fn existing(job: &ExistingJob, sources: &Sources) -> (Markup, Freshness) {
    let (uid, namespace) = (&job.target.uid, &job.target.key.namespace);
    let ask_planner = async { if job.idle.is_none() { Some(sources.why(uid).await) } else { None } };
    let ask_records =
        async { if sources.has_records() { Some(sources.runs(namespace, uid).await) } else { None } };
    let (answer, recorded) = tokio::join!(ask_planner, ask_records);
    let planned = answer.as_ref().and_then(|answer| answer.value.as_ref()?.job.as_ref());
    let (tasks, flags) = (sources.tasks.read(), &sources.cluster.flags);
    let state = planned.map(jobs::state).or(job.idle.as_ref().map(state_of_idle));
    let reason = match (&job.idle, &answer) {
        (Some(idle), _) => html! { p.reason { (idle.reason) "." } },
        (None, Some(answer)) => {
            when_read(answer, "the planner's answer", |found| why::show(found, &tasks, flags))
        }
        (None, None) => html! {},
    };
    let runs_so_far = recorded.as_ref().and_then(|recorded| recorded.value.as_deref());
    let runs = match &recorded {
        Some(recorded) => when_read(recorded, "the records", runs::recorded),
        None => runs::counted(planned.map(|job| job.runs).or(job.idle.as_ref().map(|idle| idle.runs))),
    };
    let body = html! {
        h1 { (tasks::title(&job.target.kind.to_string(), &job.target.key.name)) " " @if let Some(state) = state { (badge(state)) } }
        dl #facts { (facts(job, planned, &tasks)) @if job.idle.is_some() { (facts_of_runs(runs_so_far)) } }
        @if let Some(gang) = &job.admission.gang {
            p.note { "It is one member of the gang " (gang) ". The reason and the price are those of the whole gang. "
                     "The charge, the runs and the pods are this member's, and each member has its own priority and walltime." }
        }
        (section(if planned.is_some_and(|job| job.position.is_some()) { "Why it waits" } else { "State" }, reason))
        (section("Dependencies", dependencies::show(job, &tasks)))
        (section("Cost", cost::show(job, planned, runs_so_far)))
        (section("Advice", cost::advice(job.meta.stamp(annotation::RECOMMENDATION).as_ref(), job.admission.workload.as_deref())))
        (section("Commands", commands::show(job, planned, flags)))
        (section("Runs", runs))
        (section("Pods", pods::show(&job.pods)))
        (section("Events", pods::events(&job.events)))
    };
    let others = answer.map(|answer| answer.freshness).into_iter().chain(recorded.map(|runs| runs.freshness));
    (body, others.fold(Freshness::default(), |all, other| all.and(&other)))
}

fn state_of_idle(idle: &Idle) -> &'static str {
    idle.ending.map_or(idle.state, |ending| finished::outcome_of(ending).word())
}

fn facts(
    ExistingJob { target, meta, admission, .. }: &ExistingJob,
    planned: Option<&api::Job>,
    tasks: &TaskIndex,
) -> Markup {
    let now = Timestamp::now();
    let filter = |name, parameter, value: &str| shared_fact(name, "jobs", parameter, value);
    let priority =
        planned.map_or_else(|| Task::of_meta(meta).labelled.to_string(), |job| job.priority.clone());
    html! {
        (filter("Namespace", "namespace", &target.key.namespace))
        (filter("User", "user", &admission.user()))
        @if let Some(job) = planned { (filter("Project", "project", &job.project)) }
        (filter("Queue", "queue", &admission.queue.name))
        (shared_fact("Pool", "timeline", "pool", planned.map_or(&admission.pool, |job| &job.pool)))
        (fact("Priority", priority))
        (fact("Walltime", walltime::format(admission.walltime_sec)))
        @if let Some(group) = meta.label(label::TASK_GROUP) { (filter("Task group", "search", group)) }
        @if let Some(within) = &admission.within { (fact("Within one", &within.label)) }
        @if admission.preemptible().is_some() { (fact("Preemptible", "yes")) }
        @if let Some(job) = planned {
            (fact("Pods", job.pods))
            @if job.tasks.len() > 1 { (fact("In one gang", with_commas(tasks.of_job(job).take(20).map(task_link)))) }
            @if let Some(position) = job.position { (fact("Position", position)) }
        }
        (fact("Submitted", moment(Some(admission.submitted), now)))
        @if let Some(job) = planned {
            @if job.position.is_some() { (fact("Expected start", moment(job.expected_start, now))) }
            @else { (fact("Started", moment(job.started, now))) }
            (fact("Expected end", moment(job.expected_end, now)))
        }
    }
}

/// For a job that neither waits nor runs.
fn facts_of_runs(recorded: Option<&RunsSoFar>) -> Markup {
    let (runs, now) = (recorded.map_or(&[][..], |so_far| &so_far.runs), Timestamp::now());
    html! {
        @if let Some((first, last)) = runs.first().zip(runs.last()) {
            (fact("Started", moment(Some(first.started), now)))
            (fact("Ended", moment(Some(last.ended), now)))
            (shared_fact("Project", "finished", "project", &last.project))
        }
    }
}

fn deleted(job: &PastJob) -> Markup {
    let now = Timestamp::now();
    let filter = |name, parameter, value: &str| shared_fact(name, "finished", parameter, value);
    let how = how_it_finished(job.outcome != Outcome::Succeeded, job.cause.as_deref());
    html! {
        h1 { (tasks::title(&job.kind, &job.name)) " " (badge(job.outcome.word())) }
        dl #facts {
            (filter("Namespace", "namespace", &job.namespace))
            (filter("User", "user", &job.user))
            (filter("Project", "project", &job.project))
            (filter("Queue", "queue", &job.queue))
            (fact("Submitted", moment(Some(job.submitted), now)))
            @if job.started.is_some() { (fact("Started", moment(job.started, now))) }
            (fact("Ended", moment(Some(job.ended), now)))
        }
        (section("State", html! { p.reason { "It has " (how) ". It has been deleted, and only its record is left." } }))
        (section("Cost", html! { p { "It was charged " (thorq_advisor::round_cost(job.cost)) "." } }))
        @if job.advice.is_some() { (section("Advice", cost::advice(job.advice.as_ref(), None))) }
        (section("Runs", runs::table(&job.each_run, false)))
    }
}
