//! Carries a group's priority onto its tasks, and a Job's onto its pods.

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use thorq_crds::TaskGroup;
use thorq_crds::names::{annotation, label, to_stamp};
use thorq_crds::task::PriorityEdit;
use thorq_runtime::event::Notice;

use super::Actions;
use crate::cache::Cache;
use crate::record::Record;

pub fn reconcile(cache: &Cache, record: &Record, now: Timestamp, actions: &mut Actions) {
    match &record.admission.job_uid {
        Some(job) => follow_job(cache, job, record, now, actions),
        None => {
            for edit in cache.earlier_edits(&record.target).iter().chain(&record.task.edit) {
                announce(record, edit, now, actions);
            }
            follow_group(cache, record, now, actions);
        }
    }
}

fn follow_job(cache: &Cache, job: &str, pod: &Record, now: Timestamp, actions: &mut Actions) {
    let Some(level) = cache.job(job).map(|job| cache.priority(job, now)) else { return };
    let keeps_label =
        pod.pod().is_none() || pod.admission.part.as_ref().is_some_and(|part| part.keeps_priority_label);
    if level != pod.task.labelled && pod.task.ending.is_none() && !keeps_label {
        actions.patch(&pod.target)["metadata"]["labels"][label::PRIORITY] = json!(level);
    }
}

fn follow_group(cache: &Cache, record: &Record, now: Timestamp, actions: &mut Actions) {
    let (task, group) = (&record.task, cache.group_of(record));
    let level = cache.priority(record, now);
    let edit = PriorityEdit {
        level: Some(level),
        at: Some(now),
        group: group.map(TaskGroup::revision),
        ..Default::default()
    };
    let edit = if task.has_unstamped_edit() {
        PriorityEdit { from: task.edit.as_ref().and_then(|stale| stale.level), ..edit }
    } else if level != task.labelled {
        let by = group.and_then(TaskGroup::priority_edit).and_then(|edit| edit.by);
        PriorityEdit { from: Some(task.labelled), by, inherited: true, ..edit }
    } else {
        return;
    };
    let metadata = actions.guarded_metadata(record);
    metadata["labels"][label::PRIORITY] = json!(level);
    metadata["annotations"][annotation::PRIORITY_EDIT] = json!(to_stamp(&edit));
}

/// An event lasts longer than this, so one that is published again after a restart has its name taken.
pub const ANNOUNCED_WITHIN: SignedDuration = SignedDuration::from_mins(30);

/// When an edit was made, if its event would still exist. Announcing it then is harmless, as its
/// name is taken; announcing an older one after a restart would repeat it.
pub fn recent(edit: &PriorityEdit, now: Timestamp) -> Option<Timestamp> {
    edit.at.filter(|at| now.duration_since(*at) < ANNOUNCED_WITHIN)
}

pub fn author(edit: &PriorityEdit) -> &str {
    edit.by.as_deref().unwrap_or("an unknown author")
}

fn announce(record: &Record, edit: &PriorityEdit, now: Timestamp, actions: &mut Actions) {
    let (Some(at), Some(from), Some(level)) = (recent(edit, now), edit.from, edit.level) else { return };
    let mut message =
        format!("Priority of {} changed from {from} to {level} by {}", record.target, author(edit));
    if edit.inherited
        && let Some(group) = &record.task.group
    {
        message += &format!(", through TaskGroup {group}");
    }
    actions.notices.push(Notice::new(&record.target, "TaskPriorityChanged", at, message));
}
