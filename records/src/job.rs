//! What is recorded of a job itself, as against its pods.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use thorq_advisor::Advice;

use crate::{Account, RecordedPod};

/// Something that was seen. Facts may come late, twice, and in any order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Fact {
    /// Of a pod.
    Pod(Box<RecordedPod>),
    /// Of a job.
    Job(Box<RecordedJob>),
    /// Of the jobs whose UIDs are from `first` to `last`, only those in `uids` existed at the time `at`.
    #[expect(missing_docs, reason = "the variant's text explains them")]
    RollCall { at: Timestamp, first: String, last: String, uids: BTreeSet<String> },
}

/// A Job, a workload of another kind, or a pod that belongs to neither.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RecordedJob {
    /// Its UID.
    pub uid: String,
    /// Such as `Job` or `RayJob`. Empty while only its pods are known.
    pub kind: String,
    /// Its name.
    pub name: String,
    /// Whom it is charged to, if it never had a pod on a node.
    pub account: Account,
    /// When it was submitted.
    pub submitted: Timestamp,
    /// When it was preempted.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub preemptions: BTreeSet<Timestamp>,
    /// None until it has finished, or has been deleted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end: Option<JobEnd>,
    /// Its advice.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub advised: Option<Advised>,
    /// The start that was first expected for it, while it waited.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expected_start: Option<Timestamp>,
    /// If it ran on the queue that its workload's last job was advised: what that advice predicted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub followed: Option<FollowedAdvice>,
}

/// How a job ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct JobEnd {
    /// When it finished, or was deleted. Its pods may have run on for a while.
    pub at: Timestamp,
    /// How.
    pub outcome: Outcome,
    /// Why, if the job itself says. Its pods may say more.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// How many runs its own stamps and status tell of.
    #[serde(default)]
    pub runs: u32,
    /// Nobody saw it end: a roll call found it missing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_presumed: bool,
}

/// How a job or a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    /// It did its work.
    Succeeded,
    /// It failed.
    Failed,
    /// It was deleted before it had finished.
    Cancelled,
    /// Only a run: it was stopped for another job or for a NodeWindow.
    Preempted,
    /// Only a run: it was stopped for any other cause, such as a requeue or a suspension.
    Stopped,
}

impl Outcome {
    /// Its word in JSON, in tables and in the database.
    pub fn word(self) -> &'static str {
        match self {
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
            Self::Preempted => "preempted",
            Self::Stopped => "stopped",
        }
    }
}

/// A job's advice. It rests on what its user reported, so nothing that is charged comes from it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Advised {
    /// When it was given. A corrected usage report leads to later advice.
    pub at: Timestamp,
    /// The advice, with its best estimates.
    pub advice: Advice,
}

/// What advice predicted for the queue that it recommended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct FollowedAdvice {
    /// The cost of a run.
    pub cost: f64,
    /// Its length.
    pub seconds: f64,
}

impl RecordedJob {
    /// As much as one of its pods tells.
    pub fn of_pod(pod: &RecordedPod) -> Self {
        Self {
            uid: pod.job_uid.clone(),
            kind: if pod.uid == pod.job_uid { "Pod".into() } else { String::new() },
            name: pod.owner_name.clone(),
            account: pod.account.clone(),
            submitted: pod.queueing.submitted,
            ..Self::default()
        }
    }

    /// Adds what `other` tells of the same job. An end that was seen is final.
    pub fn merge(&mut self, other: &Self) {
        if self.kind.is_empty() && !other.kind.is_empty() {
            (self.kind, self.name, self.submitted) =
                (other.kind.clone(), other.name.clone(), other.submitted);
        }
        self.preemptions.extend(&other.preemptions);
        let quality = |job: &Self| job.end.as_ref().map(|end| !end.is_presumed);
        if quality(other) > quality(self) {
            self.end.clone_from(&other.end);
        }
        let advised_at = |job: &Self| job.advised.as_ref().map(|advised| advised.at);
        if advised_at(other) > advised_at(self) {
            self.advised.clone_from(&other.advised);
        }
        self.expected_start = self.expected_start.or(other.expected_start);
        self.followed = self.followed.or(other.followed);
    }

    /// Its advice, if it has any.
    pub fn advice(&self) -> Option<&Advice> {
        self.advised.as_ref().map(|advised| &advised.advice)
    }

    /// What its advice predicts for the next job of its workload, if that moves to `queue` as advised.
    pub fn prediction_for(&self, queue: &str) -> Option<FollowedAdvice> {
        let advice = self.advice()?;
        if advice.recommended.as_deref() != Some(queue) || advice.ran_on == queue {
            return None;
        }
        let estimate = advice.estimates.iter().find(|estimate| estimate.queue == queue)?;
        Some(FollowedAdvice { cost: estimate.cost, seconds: estimate.seconds })
    }
}
