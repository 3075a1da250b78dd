//! What a job waits for, and which jobs wait for it.

use jiff::Timestamp;
use maud::{Markup, html};
use thorq_crds::controls::Controls;
use thorq_crds::dependency::Dependency;

use crate::dashboard::job_details::{ExistingJob, JobName};
use crate::dashboard::pages::parts::{self, task_link, when, with_commas};
use crate::dashboard::query::Query;
use crate::dashboard::tasks::TaskIndex;

const MOST_NAMED: usize = 50;

/// It is empty if there is nothing to say.
pub fn show(ExistingJob { target, meta, .. }: &ExistingJob, tasks: &TaskIndex) -> Markup {
    let (controls, now) = (Controls::of(meta), Timestamp::now());
    let own = (target.kind.to_string(), target.key.name.to_string());
    let waiting = tasks.all().filter(|task| task.waits_for.contains(&own));
    let mut waiting: Vec<_> =
        waiting.filter(|task| task.target.key.namespace == target.key.namespace).collect();
    waiting.sort_by_key(|task| &task.title);
    let row = |dependency: &Dependency| {
        html! {
            tr {
                td { a href=(link_to(dependency, &target.key.namespace)) { (dependency) } }
                td.words {
                    @if let Some(time) = dependency.met_at() { "met " (when(time, now)) }
                    @else if let Some(why) = dependency.why_never() { span.trouble { "never: " (why) } }
                    @else { "not yet" }
                }
            }
        }
    };
    html! {
        @if let Some(time) = controls.not_before { p { "It does not start before " (super::moment(Some(time), now)) "." } }
        @if !controls.after.is_empty() { (parts::table("Dependencies", &["It waits for", "State"], controls.after.iter().map(row))) }
        @if !waiting.is_empty() {
            p data-key="dependants" {
                "These depend on it: " (with_commas(waiting.iter().take(MOST_NAMED).map(|task| task_link(task))))
                @if waiting.len() > MOST_NAMED { ", and " (waiting.len() - MOST_NAMED) " more" } "."
            }
        }
    }
}

fn link_to(Dependency { kind, name, .. }: &Dependency, namespace: &str) -> String {
    if kind == "TaskGroup" {
        Query::default().with("namespace", namespace).with("search", name).link("jobs")
    } else {
        JobName::new(namespace, kind, name).link()
    }
}
