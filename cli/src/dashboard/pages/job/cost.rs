//! What a job costs, and its advice.

use maud::{Markup, html};
use thorq_advisor::{Advice, round_cost};
use thorq_crds::admission::Admission;
use thorq_crds::names::{Meta, annotation};
use thorq_crds::pod_sets::PodSet;
use thorq_crds::{api, requests, walltime};
use thorq_records::questions::RunsSoFar;
use thorq_runtime::write::Kind;

use crate::advice;
use crate::dashboard::job_details::ExistingJob;
use crate::dashboard::pages::parts::{self, row};

/// `planned` is there while it waits or runs, and `recorded` if accounting is on.
pub fn show(job: &ExistingJob, planned: Option<&api::Job>, recorded: Option<&RunsSoFar>) -> Markup {
    let walltime = job.admission.walltime_sec;
    let charged = recorded.filter(|so_far| !so_far.runs.is_empty());
    html! {
        @if let Some(price) = planned.and_then(|planned| price_per_hour(job, planned.pods)) {
            p { "With all its pods running, it costs " (round_cost(price)) " an hour. That is "
                (round_cost(price * walltime.0 as f64 / 3600.0)) " for its walltime of " (walltime::format(walltime)) "." }
        }
        @if let Some(so_far) = charged {
            p { "It has been charged " (round_cost(so_far.runs.iter().map(|run| run.cost).sum())) @if planned.is_some() { " so far" } "." }
        } @else if let Some(cost) = job.meta.annotation(annotation::COST) {
            p { "It cost " (cost) "." }
        }
    }
}

/// Of a job that has so many `pods`. None if it has neither declared its pods nor created one.
fn price_per_hour(job: &ExistingJob, pods: u32) -> Option<f64> {
    let ExistingJob { target, meta, admission, pods: listed, .. } = job;
    // A Job's parallelism can change, so its one set does not say how many pods there are.
    let count = |set: &PodSet| f64::from(if target.kind == Kind::Job { pods } else { set.count });
    let of_pods = match PodSet::all_of(meta).filter(|sets| !sets.is_empty()) {
        Some(sets) => sets.iter().map(|set| set.pod_hour(&sets, &admission.queue) * count(set)).sum(),
        None => {
            let first = listed.as_ref().ok()?.first.first()?;
            let queue = Admission::of(&first.metadata)?.queue;
            queue.pod_hour(&requests::of_pod(first.spec.as_ref()?), false) * f64::from(pods)
        }
    };
    Some(of_pods + admission.queue.job_hour)
}

/// `workload` is the recurring job that it is a run of.
pub fn advice(advice: Option<&Advice>, workload: Option<&str>) -> Markup {
    let Some(advice) = advice else {
        return html! {
            p.note {
                "A job gets its advice once it has ended."
                @if let Some(workload) = workload { " " code { "thorq advice --workload " (workload) } " has that of its earlier runs." }
            }
        };
    };
    html! {
        @for sentence in advice::summary(advice) { p { (sentence) } }
        (parts::table("Queues", &advice::ESTIMATE_COLUMNS, advice::estimate_rows(advice).into_iter().map(row)))
        @if !advice.pod_sets.is_empty() {
            (parts::table("Pod sets", &advice::POD_SET_COLUMNS, advice::pod_set_rows(advice).into_iter().map(row)))
        }
        p.note { (advice.note) }
    }
}
