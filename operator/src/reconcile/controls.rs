//! Records what has come of a task's dependencies, and tells who has held or edited it.

use jiff::Timestamp;
use serde_json::{Value, json};
use thorq_crds::controls::{Change, Controls, Edit, Hold};
use thorq_crds::names::{annotation, to_stamp};
use thorq_crds::walltime;
use thorq_runtime::event::Notice;
use thorq_runtime::write::{Kind, Target};

use super::Actions;
use super::priority::ANNOUNCED_WITHIN;
use crate::cache::Cache;
use crate::record::Record;

pub fn reconcile(cache: &Cache, task: &Record, now: Timestamp, actions: &mut Actions) {
    let stamped = task.controls.as_deref().cloned().unwrap_or_default();
    let recent = stamped.edits.iter().filter(|edit| now.duration_since(edit.at) < ANNOUNCED_WITHIN);
    actions.notices.extend(recent.map(|edit| announcement(&task.target, edit)));
    if !task.is_unfinished_task() {
        return;
    }
    if let Some(why_never) = stamped.why_never() {
        give_up(task, &why_never, actions);
    }
    let mut controls = stamped.clone();
    if task.switches != controls.switches {
        // The webhook has missed an edit.
        controls.switch(task.switches, task.admission.submitted, None, now);
    }
    decide_dependencies(cache, task, &mut controls, now);
    if controls != stamped {
        actions.guarded_metadata(task)["annotations"][annotation::CONTROLS] = json!(to_stamp(&controls));
    }
}

fn decide_dependencies(cache: &Cache, task: &Record, controls: &mut Controls, now: Timestamp) {
    let edits_dependencies =
        |edit: &&Edit| matches!(&edit.change, Change::Annotation(key, _) if key == annotation::AFTER);
    let since =
        controls.edits.iter().rfind(edits_dependencies).map_or(task.admission.submitted, |edit| edit.at);
    for dependency in controls.after.iter_mut().filter(|dependency| dependency.outcome.is_none()) {
        let Some(awaited) = cache.dependents.awaited(dependency, &task.target.key) else { continue };
        dependency.outcome =
            dependency.condition.decided_by(cache.progress(&awaited, since)).map(|fate| (fate, now));
    }
}

/// Only the Job controller can fail a Job, and it looks at no deadline while the Job is suspended. With a
/// deadline of 0 it creates no pod.
fn give_up(task: &Record, why_never: &str, actions: &mut Actions) {
    let is_job = task.target.kind == Kind::Job;
    let outcome = if is_job { "It fails" } else { "It stays held" };
    let message = format!("It can never start: {why_never}. {outcome}");
    actions
        .notices
        .push(Notice::new(&task.target, "DependencyNeverSatisfied", why_never, message).warning_if(true));
    if is_job && task.job().is_some_and(|job| job.is_suspended || job.active_deadline_sec != Some(0)) {
        actions.guarded_metadata(task)["annotations"][annotation::SUSPENDED] = Value::Null;
        actions.patch(&task.target)["spec"] = json!({"suspend": false, "activeDeadlineSeconds": 0});
    }
}

fn announcement(task: &Target, Edit { at, by, change }: &Edit) -> Notice {
    let (reason, what) = match change {
        Change::Hold(Some(Hold::User)) => ("Held", "Put on hold".into()),
        Change::Hold(Some(Hold::Admin)) => ("Held", "Put on an administrator's hold".into()),
        Change::Hold(None) => ("HoldLifted", "Taken off hold".into()),
        Change::Requeue(run) => ("Requeued", format!("Requeued in run {run}")),
        &Change::Walltime(from, to) => (
            "WalltimeChanged",
            format!("Walltime changed from {} to {}", walltime::format(from), walltime::format(to)),
        ),
        Change::Queue(from, to) => ("QueueChanged", format!("Moved from queue {from} to {to}")),
        Change::Annotation(key, Some(value)) => ("Edited", format!("{key} set to {value:.200}")),
        Change::Annotation(key, None) => ("Edited", format!("{key} removed")),
    };
    let author = by.as_deref().unwrap_or("an unknown author, while the operator was down");
    Notice::new(task, reason, format!("{at} {what}"), format!("{what} by {author}"))
}
