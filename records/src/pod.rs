//! One pod's time on a node, which is what a job is charged for.

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use thorq_crds::admission::{Admission, WithinLabel};
use thorq_crds::controls::Controls;
use thorq_crds::names::{Meta, annotation};
use thorq_crds::plan::AttemptStamp;
use thorq_crds::pod_sets::PodSet;
use thorq_crds::preemption::Volunteer;
use thorq_crds::requests::{self, Amounts};
use thorq_crds::task::{Ending, Task};
use thorq_engine::overrun::Timing;
use thorq_engine::shares::{Meter, Price};
use thorq_policy::{Priority, Seconds};

use crate::account::fit_for_an_index;
use crate::gangs::GangShare;
use crate::period::{Period, whole_second};
use crate::{Account, causes};

/// A time in a pod's status that is further than this from what thorq saw is from a broken clock.
const MOST_CLOCK_ERROR: SignedDuration = SignedDuration::from_hours(366 * 24);

/// A pod that has had a node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RecordedPod {
    /// Its UID.
    pub uid: String,
    /// That of its Job or its workload, or else its own.
    pub job_uid: String,
    /// The name of its owner, or else its own. It stands in for the job's until that is known.
    pub owner_name: String,
    /// Whom it is charged to.
    pub account: Account,
    /// When its run was planned, which tells a job's runs apart and orders them.
    pub run_id: Timestamp,
    /// When the kubelet took it; until that is known, when it was bound.
    pub started: Timestamp,
    /// `started` is the kubelet's word.
    pub has_start_time: bool,
    /// When its grace period ends, if it is being deleted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deleted_by: Option<Timestamp>,
    /// None while it is on its node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub end: Option<PodEnd>,
    /// What went wrong with it, in words that follow "the job".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    /// What it costs for an hour.
    pub pod_hour: f64,
    /// What its job costs for an hour besides, while any of its pods runs.
    pub job_hour: f64,
    /// If its task has a gang label, it pays a part of that price instead, which is in `pod_hour`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gang: Option<GangShare>,
    /// What it asked for.
    pub requests: Amounts,
    /// The devices that it claimed through DRA besides.
    #[serde(default, skip_serializing_if = "Amounts::is_empty")]
    pub devices: Amounts,
    /// How it was queued.
    pub queueing: Queueing,
}

/// How a pod left its node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PodEnd {
    /// When.
    pub at: Timestamp,
    /// How.
    pub outcome: PodOutcome,
    /// How `at` is known.
    pub evidence: Evidence,
}

/// How a pod ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum PodOutcome {
    /// It did its work.
    Succeeded,
    /// It failed.
    Failed,
    /// It was deleted before it had ended.
    Stopped,
}

/// How the time of a pod's end is known, from the worst way to the best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Evidence {
    /// The pod had ended, or had gone, by the time that it was looked at.
    Guessed,
    /// The pod was seen to end, or to go.
    Seen,
    /// The kubelet said when its last container ended.
    Reported,
}

/// What a replay, a prediction and the figure of its wait need to know of a pod.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Queueing {
    /// When its job was submitted.
    pub submitted: Timestamp,
    /// From when it could have started.
    pub queued: Timestamp,
    /// The same for the pods that are one job in a trace: those of a gang, or of a workload's pod set.
    pub start_id: String,
    /// How many those are, unless they must be counted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pods: Option<u32>,
    /// Its workload's pod set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_set: Option<String>,
    /// It replaces a lost member of its gang.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_repair: bool,
    /// The walltime that it was started with.
    pub walltime: Seconds,
    /// The walltime that its job stated.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stated_walltime: Option<Seconds>,
    /// Its pool.
    pub pool: String,
    /// Who submitted its job.
    pub submitter: String,
    /// Its level.
    pub priority: Priority,
    /// How it volunteered to be preempted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volunteer: Option<Volunteer>,
    /// The domain that its job asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub within: Option<WithinLabel>,
}

impl RecordedPod {
    /// `pod` as it is seen at `now`. None unless thorq has admitted it, and it has a node.
    pub fn of(pod: &Pod, now: Timestamp) -> Option<Self> {
        let (meta, spec) = (&pod.metadata, pod.spec.as_ref()?);
        spec.node_name.as_ref()?;
        let (admission, uid) = (Admission::of(meta)?, pod.uid()?);
        let attempt: Option<AttemptStamp> = meta.stamp(annotation::ATTEMPT);
        let planned = attempt.as_ref().map_or(admission.submitted, |attempt| attempt.planned);
        let taken = pod.status.as_ref().and_then(|status| Some(status.start_time.as_ref()?.0));
        let taken = taken.filter(|at| at.duration_since(planned).abs() < MOST_CLOCK_ERROR);
        let started = whole_second(taken.or_else(|| bound_at(pod)).unwrap_or(planned));
        let is_in_grace_period = meta.deletion_grace_period_seconds.is_some_and(|seconds| seconds > 0);
        let deleted_by = meta.deletion_timestamp.as_ref().map(|time| time.0);
        let end = end_of(pod, started, is_in_grace_period, now);
        let cause = match end.map(|end| end.outcome) {
            Some(PodOutcome::Succeeded) => None,
            Some(PodOutcome::Failed) => causes::of_pod(pod, &admission, false),
            Some(PodOutcome::Stopped) | None => causes::of_pod(pod, &admission, true),
        };
        let mut asked = requests::of_pod(spec);
        // A pod may name any number of resources of which it asks for none.
        asked
            .retain(|name, amount| *amount > 0 || [requests::CPU, requests::MEMORY].contains(&name.as_str()));
        let devices: Amounts = meta.stamp(annotation::DEVICES).unwrap_or_default();
        let run =
            attempt.as_ref().and_then(|attempt| Some(attempt.run.as_ref()?.planned)).unwrap_or_default();
        let gang = GangShare::of(meta.namespace.as_deref()?, &admission, run);
        let owner = admission.job_uid.as_ref().and_then(|_| pod.owner_references().first());
        Some(Self {
            job_uid: admission.job_uid.clone().unwrap_or_else(|| uid.clone()),
            owner_name: owner.map_or_else(|| pod.name_any(), |owner| fit_for_an_index(&owner.name)),
            account: Account::of(meta.namespace.as_deref()?, &admission),
            pod_hour: price(pod, &admission, &asked, &devices) + gang.as_ref().map_or(0.0, GangShare::hourly),
            job_hour: if gang.is_some() { 0.0 } else { admission.queue.job_hour },
            has_start_time: taken.is_some(),
            deleted_by: if is_in_grace_period { deleted_by } else { None },
            queueing: Queueing::of(pod, admission, attempt.as_ref()),
            requests: asked,
            uid,
            started,
            end,
            cause,
            devices,
            run_id: run,
            gang,
        })
    }

    /// Adds what another sight of the same pod tells. The account, the price and the requests stay as they were
    /// first recorded, and so does an end that the kubelet reported.
    pub fn merge(&mut self, other: &Self) {
        if other.has_start_time && !self.has_start_time {
            (self.started, self.has_start_time) = (other.started, true);
        }
        self.deleted_by = self.deleted_by.max(other.deleted_by);
        if self.end.is_some_and(|end| end.evidence == Evidence::Reported) {
            return;
        }
        // Of two witnesses, the one that saw the end sooner is closer to the truth.
        let quality = |pod: &Self| pod.end.map(|end| (end.evidence, std::cmp::Reverse(end.at)));
        if quality(other) > quality(self) {
            self.end = other.end;
        }
        self.cause = if self.has_succeeded() { None } else { other.cause.clone().or(self.cause.take()) };
    }

    /// Ends a pod that has gone with no last word.
    pub fn end_at(&mut self, at: Timestamp, evidence: Evidence) {
        self.end.get_or_insert(PodEnd { at: whole_second(at), outcome: PodOutcome::Stopped, evidence });
    }

    /// Whether it has done its work.
    pub fn has_succeeded(&self) -> bool {
        self.end.is_some_and(|end| end.outcome == PodOutcome::Succeeded)
    }

    /// The time that it is charged for if it leaves its node at `end`, by the same rule as a budget. That is at
    /// least a second: Kubernetes' times are whole seconds, so a short run can look like none.
    pub(crate) fn charged(&self, end: Timestamp) -> Period {
        let instant = |time: Timestamp| thorq_policy::Timestamp(time.as_second());
        let started = instant(self.started);
        let timing = Timing {
            deleted_by: self.deleted_by.map(instant),
            ..Timing::new(started, self.queueing.walltime)
        };
        let until = Meter::new(Price::default(), started, timing).charged_until(instant(end));
        Period { since: started.0, until: until.0.max(started.0 + 1) }
    }
}

impl Queueing {
    fn of(pod: &Pod, admission: Admission, attempt: Option<&AttemptStamp>) -> Self {
        let run = attempt.and_then(|attempt| attempt.run.as_ref());
        let is_of_first_gang =
            attempt.is_some_and(|attempt| attempt.joins.is_none()) && run.is_some_and(|run| run.number == 1);
        // The first gang may have waited with no pods. A sweep's later pod, or a retry, could not have started
        // before it was made.
        let queued = if is_of_first_gang {
            admission
                .queued_since
                .unwrap_or_else(|| Controls::of(&pod.metadata).rank_time(admission.submitted))
        } else {
            admission.submitted.max(pod.creation_timestamp().map(|time| time.0).unwrap_or_default())
        };
        // A trace's job has identical pods, so each of a workload's sets is one, whatever its stage.
        let (start_id, pods) = match (&admission.part, run, attempt) {
            (Some(part), Some(run), _) => {
                let (job, set) = (admission.job_uid.as_deref(), part.pod_set.as_deref());
                (format!("{} {} {}", job.unwrap_or_default(), run.planned, set.unwrap_or_default()), None)
            }
            (_, _, Some(attempt)) => (attempt.id.clone(), Some(attempt.pods)),
            (_, _, None) => (pod.uid().unwrap_or_default(), None),
        };
        Self {
            submitted: whole_second(admission.submitted),
            queued,
            start_id,
            pods,
            is_repair: attempt.is_some_and(AttemptStamp::is_repair),
            walltime: attempt.and_then(|attempt| attempt.predicted).unwrap_or(admission.walltime_sec),
            stated_walltime: admission.stated_walltime(),
            priority: Task::of_pod(pod).labelled,
            pod_set: admission.part.and_then(|part| part.pod_set),
            pool: admission.pool,
            submitter: admission.submitter,
            volunteer: admission.volunteer,
            within: admission.within,
        }
    }
}

fn bound_at(pod: &Pod) -> Option<Timestamp> {
    let mut conditions = pod.status.as_ref()?.conditions.iter().flatten();
    let bound = conditions.find(|each| each.type_ == "PodScheduled" && each.status == "True")?;
    Some(bound.last_transition_time.as_ref()?.0)
}

fn end_of(pod: &Pod, started: Timestamp, is_in_grace_period: bool, now: Timestamp) -> Option<PodEnd> {
    let (ending, status) = (Task::of_pod(pod).ending?, pod.status.as_ref()?);
    let is_possible = |at: &Timestamp| *at >= started && at.duration_since(now) < MOST_CLOCK_ERROR;
    let containers = status.container_statuses.iter().chain(&status.init_container_statuses).flatten();
    let ends = containers.map(|each| Some(each.state.as_ref()?.terminated.as_ref()?.finished_at.as_ref()?.0));
    let ends: Vec<_> = ends.map(|end| end.filter(is_possible)).collect();
    let (at, evidence) = match ends.iter().flatten().max() {
        Some(&last) if ends.iter().all(Option::is_some) => (last, Evidence::Reported),
        // A container never started, or was lost with its node. The last change in the status is the best guess.
        last => {
            let changes =
                status.conditions.iter().flatten().filter_map(|each| each.last_transition_time.as_ref());
            let latest = changes.map(|time| time.0).filter(is_possible).chain(last.copied()).max();
            (latest.unwrap_or(whole_second(now)), Evidence::Guessed)
        }
    };
    // A pod that is deleted after its end has no grace period.
    let is_deleted_earlier = pod.metadata.deletion_timestamp.as_ref().is_some_and(|deleted| deleted.0 < at);
    let outcome = match ending {
        _ if is_in_grace_period || is_deleted_earlier && evidence == Evidence::Reported => {
            PodOutcome::Stopped
        }
        Ending::Succeeded => PodOutcome::Succeeded,
        Ending::Failed => PodOutcome::Failed,
    };
    Some(PodEnd { at, outcome, evidence })
}

/// What the pod itself costs for an hour.
fn price(pod: &Pod, admission: &Admission, asked: &Amounts, devices: &Amounts) -> f64 {
    let queue = &admission.queue;
    let is_minor = match (&admission.part, PodSet::all_of(&pod.metadata)) {
        (Some(part), _) => part.minor,
        // A Spark driver is the first pod set of its own job.
        (None, Some(sets)) => sets.first().is_some_and(|own| own.is_minor(&sets, queue)),
        (None, None) => false,
    };
    let mut all = asked.clone();
    requests::add(&mut all, devices.clone());
    queue.pod_hour(&all, is_minor)
}
