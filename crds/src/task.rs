//! Tasks, and the rule that settles a task's priority between its own edits and its group's.
//!
//! A task is what has a priority of its own: a Job, a workload of another kind, or a pod that belongs to neither.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::batch::v1::{Job, JobCondition};
use k8s_openapi::api::core::v1::Pod;
use kube::core::ObjectMeta;
use serde::{Deserialize, Serialize};
use thorq_policy::Priority;

use crate::TaskGroup;
use crate::names::{Meta, annotation, label};

/// The last change of a task's or a group's priority.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PriorityEdit {
    /// The level that it set. If the object now says otherwise, the webhook missed a later edit.
    pub level: Option<Priority>,
    /// The level before; none on the stamp that an object is created with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<Priority>,
    /// Who made it, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// When it was made.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at: Option<Timestamp>,
    /// On a task, its group's revision at the time. On a group, the revision that it made; none for
    /// the group's creation, at which it has no UID yet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<Revision>,
    /// It was the group's edit, carried onto the task; or a new task's level is within its group's.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub inherited: bool,
}

/// One setting of a group's priority.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Revision {
    /// The group's UID: one that is deleted and made again starts afresh.
    pub uid: String,
    /// The group's generation when its priority was set.
    pub generation: i64,
}

impl Revision {
    /// Whether it is `other`, or a later one of the same group.
    pub fn includes(&self, other: &Self) -> bool {
        self.uid == other.uid && self.generation >= other.generation
    }
}

impl TaskGroup {
    /// Its stamp, unless that was copied from another group. It may be out of date.
    pub fn last_stamp(&self) -> Option<PriorityEdit> {
        let (mut edit, uid): (PriorityEdit, _) =
            (self.metadata.stamp(annotation::PRIORITY_EDIT)?, self.metadata.uid.as_ref()?);
        let revision = edit.group.get_or_insert_with(|| Revision { uid: uid.clone(), generation: 1 });
        (revision.uid == *uid).then_some(edit)
    }

    /// The edit that set its present priority, if that was stamped.
    pub fn priority_edit(&self) -> Option<PriorityEdit> {
        self.last_stamp().filter(|edit| edit.level == self.spec.priority)
    }

    /// The present setting of its priority. An edit of any other field leaves this as it is.
    pub fn revision(&self) -> Revision {
        self.priority_edit().and_then(|edit| edit.group).unwrap_or_else(|| Revision {
            uid: self.metadata.uid.clone().unwrap_or_default(),
            generation: self.metadata.generation.unwrap_or_default(),
        })
    }
}

/// A finished task's record that it is in its group's totals.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Counted {
    /// The group's UID.
    pub group: String,
    /// The cost that was added.
    pub cost: f64,
}

/// How a task ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It did its work.
    Succeeded,
    /// It did not.
    Failed,
}

/// What decides a task's priority.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Task {
    /// The level in its label.
    pub labelled: Priority,
    /// The group that it names.
    pub group: Option<String>,
    /// Its stamp.
    pub edit: Option<PriorityEdit>,
    /// When its Job's `activeDeadlineSeconds` runs out.
    pub deadline: Option<Timestamp>,
    /// How it ended, if it has.
    pub ending: Option<Ending>,
}

impl Task {
    /// The task of a Job.
    pub fn of_job(job: &Job) -> Self {
        let deadline = || {
            let allowed = SignedDuration::from_secs(job.spec.as_ref()?.active_deadline_seconds?);
            job.status.as_ref()?.start_time.as_ref()?.0.checked_add(allowed).ok()
        };
        let ending = end_condition(job)
            .map(|end| if end.type_ == "Failed" { Ending::Failed } else { Ending::Succeeded });
        Self { deadline: deadline(), ending, ..Self::of_meta(&job.metadata) }
    }

    /// The task of a pod.
    pub fn of_pod(pod: &Pod) -> Self {
        let ending = match pod.status.as_ref().and_then(|status| status.phase.as_deref()) {
            Some("Succeeded") => Some(Ending::Succeeded),
            Some("Failed") => Some(Ending::Failed),
            _ => None,
        };
        Self { ending, ..Self::of_meta(&pod.metadata) }
    }

    /// The task of an object that has not ended, or whose end the caller knows.
    pub fn of_meta(meta: &ObjectMeta) -> Self {
        Self {
            labelled: meta.label(label::PRIORITY).and_then(|level| level.parse().ok()).unwrap_or_default(),
            group: meta.label(label::TASK_GROUP).filter(|name| !name.is_empty()).map(str::to_owned),
            edit: meta.stamp(annotation::PRIORITY_EDIT),
            ..Self::default()
        }
    }

    /// Whether its label was changed without the webhook stamping the change.
    pub fn has_unstamped_edit(&self) -> bool {
        self.edit.as_ref().is_some_and(|edit| edit.level != Some(self.labelled))
    }

    /// Whether it has finished, or is past its own deadline or its group's.
    pub fn is_settled(&self, group: Option<&TaskGroup>, now: Timestamp) -> bool {
        let deadlines = [self.deadline, group.and_then(|group| group.spec.deadline)];
        self.ending.is_some() || deadlines.into_iter().flatten().any(|deadline| deadline <= now)
    }

    /// Its priority: its group's if that was set after its own, else its own.
    pub fn priority(&self, group: Option<&TaskGroup>, now: Timestamp) -> Priority {
        let Some((group, level)) = group.and_then(|group| Some((group, group.spec.priority?))) else {
            return self.labelled;
        };
        let seen = self.edit.as_ref().and_then(|edit| edit.group.as_ref());
        let own_is_later =
            self.has_unstamped_edit() || seen.is_some_and(|seen| seen.includes(&group.revision()));
        if own_is_later || self.is_settled(Some(group), now) { self.labelled } else { level }
    }
}

/// The condition that says that a Job has ended.
pub fn end_condition(job: &Job) -> Option<&JobCondition> {
    let mut conditions = job.status.as_ref()?.conditions.iter().flatten();
    conditions.find(|each| each.status == "True" && ["Complete", "Failed"].contains(&each.type_.as_str()))
}
