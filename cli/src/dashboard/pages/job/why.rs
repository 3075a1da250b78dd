//! What `thorq why` says of a job.

use maud::{Markup, html};
use thorq_crds::api::{Ahead, Hint, Job, Victim, Why};
use thorq_crds::walltime;
use thorq_policy::Seconds;

use crate::dashboard::pages::parts::{self, command, job_link, when, with_commas};
use crate::dashboard::tasks::TaskIndex;
use crate::output::count;
use crate::why::command_for;

const MOST_ROWS: usize = 20;

/// `flags` choose the cluster.
pub fn show(why: &Why, tasks: &TaskIndex, flags: &str) -> Markup {
    let Some(own) = &why.job else {
        return html! { p.note { "It has no pod that runs or waits. Its events may say why." } };
    };
    html! {
        @if let Some(outage) = &why.outage { p.trouble { "No job starts, because " (outage) } }
        @match (&own.reason, own.position) {
            (Some(reason), Some(_)) => p.reason { (reason) "." },
            (Some(reason), None) => p.reason { "It is running, and its next pod waits. " (reason) "." },
            (None, _) => p.reason { "It is running." },
        }
        @if let Some(other) = &why.delays {
            p data-key="delays" { "It would delay " (job_link(other, tasks)) ", with " (count(other.pods as usize, "pod")) "." }
        }
        @if let Some(stamp) = &why.preempted {
            @let asker = why.preempted_by.as_ref().and_then(|job| tasks.of_job(job).next());
            p { "It has been preempted " (count(stamp.times as usize, "time")) ", last " (when(stamp.at, why.now)) ", "
                (stamp.in_words(asker.map(|task| task.title.as_str()))) "." }
        }
        @if !why.hints.is_empty() {
            h3 { "To start it sooner" }
            ul #hints { @for each in &why.hints { (hint(each, own, tasks, flags)) } }
        }
        @if !why.ahead.is_empty() { h3 { "Ahead of it" } (ahead(&why.ahead, tasks)) }
        @if !why.victims.is_empty() { h3 { "Stopped for it" } (victims(why, tasks)) }
    }
}

fn hint(hint: &Hint, own: &Job, tasks: &TaskIndex, flags: &str) -> Markup {
    let commands = tasks.of_job(own).take(MOST_ROWS).filter_map(|task| command_for(hint, &task.target));
    html! {
        li data-key=(hint.change) {
            (hint.text) @if hint.change == "priority" { " " span.faint { "For that you need the RBAC verb raise-priority." } }
            @for each in commands { (command(&format!("{each}{flags}"))) }
        }
    }
}

fn ahead(groups: &[Ahead], tasks: &TaskIndex) -> Markup {
    let row = |Ahead { project, priority, jobs, because, first }: &Ahead| {
        let named = first.iter().filter(|job| tasks.of_job(job).next().is_some());
        html! {
            tr data-key={ (project) (priority) (because) } {
                td { (jobs) } td { (project) } td { (priority) } td { (because) }
                td.words { (with_commas(named.map(|job| job_link(job, tasks)))) }
            }
        }
    };
    let header = ["Jobs", "Project", "Priority", "Because", "Such as"];
    let left_out = groups.iter().skip(MOST_ROWS).map(|group| group.jobs as usize).sum();
    with_the_rest(parts::table("Jobs ahead", &header, groups.iter().take(MOST_ROWS).map(row)), left_out)
}

fn victims(why: &Why, tasks: &TaskIndex) -> Markup {
    let row = |Victim { job, at, reason, lost_seconds }: &Victim| {
        html! {
            tr data-key=[job.tasks.first()] {
                td { (job_link(job, tasks)) } td { (job.priority) } td { (when(*at, why.now)) }
                td { @if let Some(reason) = reason { (format!("{reason:?}")) } }
                td { (walltime::format(Seconds(*lost_seconds))) }
            }
        }
    };
    let header = ["Job", "Priority", "When", "Reason", "Work lost"];
    let table = parts::table("Jobs stopped", &header, why.victims.iter().take(MOST_ROWS).map(row));
    with_the_rest(table, why.victims.len().saturating_sub(MOST_ROWS))
}

fn with_the_rest(table: Markup, jobs_left_out: usize) -> Markup {
    html! { (table) @if jobs_left_out > 0 { p.note { "And " (count(jobs_left_out, "more job")) "." } } }
}
