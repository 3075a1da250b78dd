//! A TaskGroup's stamp, event and status.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::json;
use thorq_crds::names::{annotation, to_stamp};
use thorq_crds::task::PriorityEdit;
use thorq_crds::{Readiness, TaskGroup, TaskGroupStatus};
use thorq_runtime::event::Notice;
use thorq_runtime::watch::Key;
use thorq_runtime::write::{Kind, Target};

use super::priority::{author, recent};
use super::{Actions, tally};
use crate::cache::Cache;
use crate::record::Record;

const COMPLETE: &str = "Complete";

pub fn reconcile(cache: &Cache, key: &Key, now: Timestamp, actions: &mut Actions) {
    let Some(entry) = cache.declared.groups.get(key) else { return };
    let (meta, target) = (&entry.metadata, Target::new(Kind::TaskGroup, &entry.metadata));
    let readiness = entry.readiness(|group| match group.spec.sealed {
        true => Readiness::ready("Sealed", "the group admits no new task"),
        false => Readiness::ready("Open", "the group admits new tasks"),
    });
    let Some(group) = entry.sound() else {
        // The status of a group that cannot be read is not known. A fixed time makes writing it again
        // change nothing, so that the write does not bring the group back here for ever.
        let since = meta.creation_timestamp.as_ref().map_or(now, |time| time.0);
        let conditions = readiness.conditions(meta.generation, &[], since);
        actions.status = Some((target, json!({"status": {"conditions": conditions}})));
        return;
    };
    for edit in cache.earlier_edits(&target) {
        actions.notices.extend(notice(&target, edit, "", now));
    }
    match group.priority_edit() {
        Some(edit) => announce(cache, group, &target, &edit, now, actions),
        None => return stamp(group, &target, now, actions),
    }

    let present = group.status.as_ref().map_or(&[][..], |status| &status.conditions);
    let (mut status, newly_counted) = tally::count(cache, group);
    actions.newly_counted = newly_counted;
    let completion = completion(group, &status);
    if completion.ready && !present.iter().any(|each| each.type_ == COMPLETE && each.status == "True") {
        actions.roll_call =
            Some((key.clone(), cache.members(key).map(|task| task.target.uid.clone()).collect()));
    }
    status.conditions = readiness.conditions(meta.generation, present, now);
    status.conditions.push(completion.condition(COMPLETE, meta.generation, present, now));
    if group.status.as_ref() != Some(&status) {
        let patch = json!({"metadata": {"resourceVersion": meta.resource_version}, "status": status});
        actions.status = Some((target, patch));
    }
}

fn completion(group: &TaskGroup, status: &TaskGroupStatus) -> Readiness {
    let summary = format!("{} succeeded and {} failed", status.succeeded, status.failed);
    if !group.spec.sealed {
        Readiness::not_ready("Open", "the group is not sealed, so more tasks may come")
    } else if status.waiting + status.running > 0 {
        Readiness::not_ready("TasksUnfinished", "some of its tasks have not ended")
    } else if status.succeeded + status.failed == 0 {
        Readiness::ready("NoTasks", "no task of the group has ended, and none is left")
    } else {
        Readiness::ready(if status.failed > 0 { "Failed" } else { "Succeeded" }, summary)
    }
}

/// Stamps a creation or an edit that the webhook missed.
fn stamp(group: &TaskGroup, target: &Target, now: Timestamp, actions: &mut Actions) {
    let edit = PriorityEdit {
        level: group.spec.priority,
        from: group.last_stamp().map(|stale| stale.level.unwrap_or_default()),
        at: Some(now),
        group: Some(group.revision()),
        ..PriorityEdit::default()
    };
    actions.patch(target)["metadata"] = json!({
        "resourceVersion": group.metadata.resource_version,
        "annotations": {annotation::PRIORITY_EDIT: to_stamp(&edit)},
    });
}

fn announce(
    cache: &Cache,
    group: &TaskGroup,
    target: &Target,
    edit: &PriorityEdit,
    now: Timestamp,
    actions: &mut Actions,
) {
    let changes = |task: &&Arc<Record>| {
        let carried = |own: &PriorityEdit| own.inherited && own.from.is_some() && own.group == edit.group;
        task.task.edit.as_ref().is_some_and(carried) || cache.priority(task, now) != task.task.labelled
    };
    let (changed, others): (Vec<_>, Vec<_>) = cache.members(&target.key).partition(changes);
    let skipped = others.iter().filter(|task| task.task.is_settled(Some(group), now)).count();
    // A new group is news only if it changes tasks that came before it.
    if edit.from.is_some() || !changed.is_empty() {
        let tasks = if changed.len() == 1 { "task" } else { "tasks" };
        let effect = format!(": {} {tasks} changed, {skipped} skipped", changed.len());
        actions.notices.extend(notice(target, edit, &effect, now));
    }
}

fn notice(target: &Target, edit: &PriorityEdit, effect: &str, now: Timestamp) -> Option<Notice> {
    let from = edit.from.filter(|&from| Some(from) != edit.level);
    let (from, by) = (from.map(|from| format!(" from {from}")).unwrap_or_default(), author(edit));
    let message = match edit.level {
        Some(level) => format!("Priority of {target} changed{from} to {level} by {by}{effect}"),
        None => format!("Priority of {target} changed{from} to none by {by}: its tasks keep their levels"),
    };
    Some(Notice::new(target, "TaskGroupPriorityChanged", recent(edit, now)?, message))
}
