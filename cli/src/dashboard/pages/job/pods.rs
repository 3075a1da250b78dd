//! A job's pods, and its events.

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ContainerStatus, Event, Pod};
use kube::ResourceExt;
use maud::{Markup, html};
use thorq_crds::names::{Meta, annotation};
use thorq_crds::plan::AttemptStamp;
use thorq_crds::requests;

use crate::dashboard::job_details::{Pods, time_of};
use crate::dashboard::pages::parts::{self, when};
use crate::dashboard::query::link;

const MOST_EVENTS: usize = 20;

pub fn show(pods: &Result<Pods, String>) -> Markup {
    let header = ["Pod", "Phase", "Node", "Run", "Started", "Requests"];
    html! {
        @match pods {
            Err(cause) => p.trouble { "Cannot show its pods: " (cause) },
            Ok(Pods { first, .. }) if first.is_empty() => p.note { "It has no pods now." },
            Ok(Pods { first, are_all }) => {
                (parts::table("Pods", &header, first.iter().map(row)))
                @if !are_all { p.note { "These are its first " (first.len()) " pods, by name. kubectl get pods lists all." } }
            }
        }
    }
}

fn row(pod: &Pod) -> Markup {
    let (spec, status) = (pod.spec.clone().unwrap_or_default(), pod.status.clone().unwrap_or_default());
    let containers = status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
    let trouble = containers.filter_map(trouble_of).next().or(status.reason);
    let requests = requests::written(&requests::of_pod(&spec));
    let requests: Vec<_> = requests.iter().map(|(name, amount)| format!("{name}={amount}")).collect();
    html! {
        tr data-key=[pod.uid()] {
            td { (pod.name_any()) }
            td {
                (status.phase.unwrap_or_default())
                @if pod.metadata.deletion_timestamp.is_some() { ", being deleted" }
                @if let Some(trouble) = trouble { " " span.trouble { (trouble) } }
            }
            td { @if let Some(node) = &spec.node_name { a href=(link("jobs", "node", node)) { (node) } } @else { "-" } }
            td { @if let Some(attempt) = pod.metadata.stamp::<AttemptStamp>(annotation::ATTEMPT) { (attempt.run_number()) } @else { "-" } }
            td { @if let Some(time) = status.start_time { (when(time.0, Timestamp::now())) } @else { "-" } }
            td { (requests.join(", ")) }
        }
    }
}

/// Why a container has failed, or has not started.
fn trouble_of(container: &ContainerStatus) -> Option<String> {
    let state = container.state.as_ref()?;
    match state.terminated.as_ref().filter(|end| end.exit_code != 0) {
        Some(end) => {
            Some(format!("{}, exit code {}", end.reason.as_deref().unwrap_or("Error"), end.exit_code))
        }
        None => state.waiting.as_ref()?.reason.clone(),
    }
}

pub fn events(events: &Result<Vec<Event>, String>) -> Markup {
    let row = |event: &Event| {
        html! {
            tr data-key=[event.uid()] {
                td { (when(time_of(event), Timestamp::now())) }
                td.trouble[event.type_.as_deref() == Some("Warning")] { (event.reason.as_deref().unwrap_or_default()) }
                td.words { (event.message.as_deref().unwrap_or_default()) }
            }
        }
    };
    html! {
        @match events {
            Err(cause) => p.trouble { "Cannot show its events: " (cause) },
            Ok(events) if events.is_empty() => {},
            Ok(events) => (parts::table("Events", &["When", "Reason", "Message"], events.iter().take(MOST_EVENTS).map(row))),
        }
    }
}
