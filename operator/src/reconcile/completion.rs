//! The completion hook: writes the advice on a finished task, and lets it go once it is counted.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use thorq_advisor::round_cost;
use thorq_crds::names::{annotation, to_stamp};
use thorq_runtime::event::{Notice, digest};

use super::advice::{Verdict, advise};
use super::tally::{self, Standing};
use super::{Actions, profile, recording};
use crate::cache::Cache;
use crate::record::Record;

/// How long after a Job's end the watch of its pods may still be behind.
const PODS_LAG: SignedDuration = SignedDuration::from_secs(3);

pub fn reconcile(cache: &Cache, task: &Record, now: Timestamp, actions: &mut Actions) {
    let finished = task.is_task() && task.task.ending.is_some();
    // The report may be added or corrected after the end.
    let evidence = finished.then(|| task.usage.as_deref().map_or("none".into(), digest));
    let new_evidence = evidence.filter(|evidence| task.advised_on.as_ref() != Some(evidence));
    if new_evidence.is_some() && pods_are_behind(cache, task, now) {
        return actions.look_again(now + SignedDuration::from_millis(100));
    }
    let has_ended = task.is_task() && !task.is_unfinished_task();
    if has_ended && recording::is_held(cache, task, new_evidence.as_deref(), now, actions) {
        return;
    }
    if finished {
        if let Some(evidence) = new_evidence {
            let verdict = advise(cache, task, now);
            actions.profile = profile::Entry::of(cache, task, &verdict, now);
            write(task, &verdict, &evidence, actions);
            actions.advice = task.advised_on.is_none().then_some(verdict.advice);
        }
        match tally::standing(cache, task) {
            Standing::Uncounted => return,
            Standing::ToBeMarked(mark) => {
                actions.patch(&task.target)["metadata"]["annotations"][annotation::COUNTED] =
                    json!(to_stamp(&mark));
            }
            Standing::Settled => {}
        }
    }
    // The jobs that wait for it must record its outcome first. It is reconciled again when one has.
    let is_awaited = finished && cache.dependents.is_awaited(&(task.target.kind, task.target.key.clone()));
    if (finished || task.is_being_deleted()) && !is_awaited && task.has_finalizer() {
        let removal = task.target.without_finalizer(&task.finalizers, &task.resource_version);
        json_patch::merge(&mut actions.patch(&task.target)["metadata"], &removal);
    }
}

fn pods_are_behind(cache: &Cache, task: &Record, now: Timestamp) -> bool {
    task.job().is_some_and(|job| {
        cache.runs(task).filter(|run| run.finished).count() + cache.dropped_runs(task).count
            < job.finished_pods
            && job.ended.is_some_and(|ended| now.duration_since(ended).abs() < PODS_LAG)
    })
}

fn write(task: &Record, Verdict { advice, malformed, .. }: &Verdict, evidence: &str, actions: &mut Actions) {
    let price = |cost: Option<f64>| cost.map(|cost| round_cost(cost).to_string());
    let annotations = &mut actions.patch(&task.target)["metadata"]["annotations"];
    annotations[annotation::RECOMMENDATION] = json!(to_stamp(advice));
    annotations[annotation::RECOMMENDED_QUEUE] = json!(advice.recommended);
    annotations[annotation::COST] = json!(price(advice.cost()));
    annotations[annotation::RECOMMENDED_COST] = json!(price(advice.recommended_cost()));
    annotations[annotation::ADVISED_ON] = json!(evidence);
    let (reason, message) = match &advice.recommended {
        Some(queue) => (
            "QueueRecommended",
            format!("Ran on {}; {queue} is recommended: {}", advice.ran_on, advice.reason),
        ),
        None if *malformed => ("InvalidUsageReport", format!("No recommendation: {}", advice.reason)),
        None => return,
    };
    actions.notices.push(Notice::new(&task.target, reason, evidence, message).warning_if(*malformed));
}
