//! The terms on which a job was admitted.

use std::borrow::Cow;

use kube::core::ObjectMeta;
use serde::{Deserialize, Serialize};
use thorq_advisor::Queue;
use thorq_engine::job::Within;
use thorq_engine::preemption::Preemptible;
use thorq_policy::Seconds;

use crate::names::{Meta, annotation};
use crate::preemption::Volunteer;
use crate::{Enforce, WorkerPoolSpec};

/// What to do about a gang whose members are in two pools.
pub const ONE_POOL: &str = "A gang runs in one pool: put both kinds of node in one WorkerPool, and give each member the nodeSelector that it needs";

/// Stamped by the webhook on a Job and on every pod, where users cannot change it. A job keeps
/// these terms whatever becomes of its queue. Stamps outlive upgrades: a new field needs a default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Admission {
    /// When it was submitted, to the microsecond.
    pub submitted: jiff::Timestamp,
    /// On a pod whose task had been held: the time that the task ranked by, which is its submission in a history.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queued_since: Option<jiff::Timestamp>,
    /// Who submitted it.
    pub submitter: String,
    /// Who wrote its CronJob, if it is a CronJob's. That is then its user.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub on_behalf_of: Option<String>,
    /// The size and price of its queue.
    pub queue: Queue,
    /// How often it has moved to another queue. A pod with fewer moves than its task is of an earlier queue.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub moves: u32,
    /// If it has moved to a fallback queue, what its queue label said before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_choice: Option<String>,
    /// The pool that runs it.
    pub pool: String,
    /// How long a pod is expected to run at most.
    pub walltime_sec: Seconds,
    /// The job stated the walltime itself.
    pub walltime_stated: bool,
    /// Whether it is ended at its walltime.
    pub enforce: Enforce,
    /// If so, a running job's walltime can be raised all the same: its pods get their deadline only when it is due.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub extendable: bool,
    /// The last change of the walltime.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub walltime_edit: Option<WalltimeEdit>,
    /// How many pods must start together.
    pub gang_size: u32,
    /// The gang is all the pods that the Job has at once, however many that becomes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub gang_is_whole_job: bool,
    /// The container that does the work.
    pub container: String,
    /// The work container is given the worker's size.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub sized: bool,
    /// The Job was given the queue's number of workers.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub elastic: bool,
    /// The value of its gang label.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gang: Option<String>,
    /// The recurring job that it is a run of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workload: Option<String>,
    /// No queue more than this many times slower is recommended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_slowdown: Option<f64>,
    /// It waits suspended, with no pods.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub waits_suspended: bool,
    /// How long a pod of its gang may take to begin running.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub start_timeout_sec: Option<Seconds>,
    /// How it has volunteered to be preempted, if it has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub volunteer: Option<Volunteer>,
    /// Whether its pods must all go in one domain.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub within: Option<WithinLabel>,
    /// On a pod that the Job controller made, the UID of its Job; on any part of a workload, that of the
    /// workload. Any pod can name any owner, so this is believed and `ownerReferences` is not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job_uid: Option<String>,
    /// What it is to its workload, if it is part of one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part: Option<Part>,
    /// On a pod: it was created with no gate, under a [waiver](crate::waiver).
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub gate_waived: bool,
}

// JSON has no NaN, so every stamp equals itself.
impl Eq for Admission {}

impl std::hash::Hash for Admission {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (self.submitted, &self.job_uid).hash(state);
    }
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

/// A job's demand that all its pods go in one domain, as its annotations give it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WithinLabel {
    /// The node label of the domain's level.
    pub label: String,
    /// After waiting so long, it takes the tightest placement that there is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wait_sec: Option<Seconds>,
}

impl WithinLabel {
    /// The same for the engine. None if the topology of `pool` lacks the label.
    pub fn in_pool(&self, pool: &WorkerPoolSpec) -> Option<Within> {
        Some(Within { level: pool.level_named(&self.label)?, wait: self.wait_sec })
    }
}

/// A change of a task's walltime. Pods that exist keep their stamp, and go by their task's from then on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WalltimeEdit {
    /// When it was made.
    pub at: jiff::Timestamp,
    /// It was last raised while the task ran. The chart's admission policy asks for the verb if this is set.
    pub extends_run: bool,
}

/// A pod, a Job or a further workload that belongs to a workload.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Part {
    /// The name of its pod set, if it is of one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_set: Option<String>,
    /// The UID of the object that controlled it when it was created.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner_uid: Option<String>,
    /// It was made by somebody other than the workload's controller, such as a Spark driver.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub guest: bool,
    /// If its pod set has a queue of its own, the name of its workload's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue_of_workload: Option<String>,
    /// Its pod set is [minor](crate::pod_sets::PodSet::is_minor), so it may cost less than a worker.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub minor: bool,
    /// A ReplicaSet may select it by its priority label, which must then stay as it is.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub keeps_priority_label: bool,
}

/// The user that a name from the API server counts as. A tenant can make more ServiceAccounts, so all of a
/// namespace's are one user, with the name of their group.
pub fn user_named(name: &str) -> Cow<'_, str> {
    match name.strip_prefix("system:serviceaccount:").and_then(|account| account.split_once(':')) {
        Some((namespace, _)) => format!("system:serviceaccounts:{namespace}").into(),
        None => name.into(),
    }
}

impl Admission {
    /// The stamp on an object, if thorq admitted it.
    pub fn of(meta: &ObjectMeta) -> Option<Self> {
        meta.stamp(annotation::ADMISSION)
    }

    /// The user that quotas and turns go by.
    pub fn user(&self) -> Cow<'_, str> {
        user_named(self.on_behalf_of.as_ref().unwrap_or(&self.submitter))
    }

    /// Its walltime, if it stated one.
    pub fn stated_walltime(&self) -> Option<Seconds> {
        self.walltime_stated.then_some(self.walltime_sec)
    }

    /// If its walltime has been edited, what that now is for a run that was admitted for `admitted`. A job may
    /// start in the instant in which it is raised as a waiting one, and that run gains nothing.
    pub fn edited_walltime(&self, admitted: Option<Seconds>) -> Option<Seconds> {
        Some(match (self.walltime_edit?.extends_run, admitted) {
            (false, Some(admitted)) => admitted.min(self.walltime_sec),
            _ => self.walltime_sec,
        })
    }

    /// Whether its walltime has been edited after `time`.
    pub fn is_walltime_edited_since(&self, time: jiff::Timestamp) -> bool {
        self.walltime_edit.is_some_and(|edit| edit.at > time)
    }

    /// Whether it may be stopped for another job.
    pub fn preemptible(&self) -> Option<Preemptible> {
        self.volunteer.map(Preemptible::from).or(self.queue.preemptible.then_some(Preemptible::ByQueue))
    }

    /// Whether a pod that started this way is ended at its walltime.
    pub fn is_enforced(&self, backfilled: bool) -> bool {
        self.enforce == Enforce::Always || self.enforce == Enforce::Backfilled && backfilled
    }
}
