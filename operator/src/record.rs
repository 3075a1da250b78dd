//! What the operator keeps of a Job, a workload of another kind, or a pod.

use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Pod, Toleration};
use kube::core::{DynamicObject, ObjectMeta};
use thorq_advisor::PodRequests;
use thorq_advisor::units::Bytes;
use thorq_crds::admission::Admission;
use thorq_crds::controls::{Controls, Switches};
use thorq_crds::failure;
use thorq_crds::names::{FINALIZER, Meta, annotation, label};
use thorq_crds::plan::{AttemptStamp, EndedStamp, RunsStamp};
use thorq_crds::pod_sets::PodSet;
use thorq_crds::preemption::PreemptedStamp;
use thorq_crds::requests::{self, Amounts};
use thorq_crds::task::{self, Counted, Task};
use thorq_policy::Seconds;
use thorq_runtime::write::{Kind, Target};
use thorq_workloads::WorkloadKind;

#[derive(Debug)]
pub struct Record {
    pub target: Target,
    pub resource_version: String,
    pub admission: Arc<Admission>,
    pub task: Task,
    /// Only a task has these two.
    pub controls: Option<Box<Controls>>,
    pub switches: Switches,
    pub labels: Arc<UserLabels>,
    /// The value of the label `part-of`, which a workload shares with its parts.
    pub part_of: Option<String>,
    /// The stamp with its pod sets, unless it is a Job. A Job's are of use only to the planner.
    pub pod_sets: Option<String>,
    pub finalizers: Arc<Vec<String>>,
    pub deleted_at: Option<Timestamp>,
    /// When it was last preempted.
    pub preempted_at: Option<Timestamp>,
    pub usage: Option<String>,
    pub advised_on: Option<String>,
    pub cost: Option<f64>,
    pub counted: Option<Counted>,
    pub detail: Detail,
    /// The operator has written to the object since this was read; a newer record is on its way.
    pub superseded: AtomicBool,
}

/// Those of thorq's labels that users write. A map of one entry would take half a kilobyte.
pub type UserLabels = Vec<(&'static str, String)>;

#[derive(Debug)]
pub enum Detail {
    Job(JobDetail),
    Pod(PodDetail),
}

/// Of a Job or a workload.
#[derive(Debug, Default)]
pub struct JobDetail {
    /// How many pods it has at once, before its queue throttles it.
    pub width: u32,
    pub is_sweep: bool,
    pub finished_pods: usize,
    pub has_failed_pods: bool,
    pub is_suspended: bool,
    /// Its stamp says that thorq has suspended it, whether or not it still is.
    pub says_suspended: bool,
    /// thorq has ended it.
    pub is_ended_by_thorq: bool,
    pub runs: RunsStamp,
    pub started: Option<Timestamp>,
    pub ended: Option<Timestamp>,
    pub active_deadline_sec: Option<i64>,
    pub failure: Option<String>,
}

#[derive(Debug)]
pub struct PodDetail {
    /// Once it has a node.
    pub run: Option<Arc<PodRun>>,
    /// Until it has a node.
    pub tolerations: Option<Arc<Tolerations>>,
    /// When its run was planned, and for which walltime that was admitted.
    pub run_terms: Option<(Timestamp, Seconds)>,
    /// If it has only the rest of its run's walltime, when that ends.
    pub ends_by: Option<Timestamp>,
    pub active_deadline_sec: Option<i64>,
    pub ended_by_deadline: bool,
}

#[derive(Debug, PartialEq)]
pub struct Tolerations(pub Vec<Toleration>);

impl Eq for Tolerations {}

impl Hash for Tolerations {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.iter().for_each(|toleration| (&toleration.key, &toleration.value).hash(state));
    }
}

/// One pod's time on a node.
#[derive(Clone, Debug, Default)]
pub struct PodRun {
    pub uid: Arc<str>,
    pub node: String,
    /// Which of its job's runs it is part of.
    pub run_number: u32,
    pub is_backfilled: bool,
    /// Its pod set, if it is part of a workload.
    pub pod_set: Option<String>,
    /// When the kubelet took it, which is when its walltime began; until then, when it was planned.
    pub started: Timestamp,
    /// No kubelet has taken it yet.
    pub is_untaken: bool,
    /// When its work container began and ended.
    pub worked: Option<(Timestamp, Timestamp)>,
    pub finished: bool,
    pub termination_messages: Vec<String>,
    /// The memory that the work container had, if it was killed for using more.
    pub oom_killed_at: Option<Bytes>,
    pub failure: Option<String>,
    pub requests: PodRequests,
}

impl Record {
    pub fn of_job(job: Job) -> Option<Self> {
        let (spec, status) = (job.spec.as_ref()?, job.status.clone().unwrap_or_default());
        let admission = Admission::of(&job.metadata)?;
        let parallelism = spec.parallelism.unwrap_or(1);
        let ended = task::end_condition(&job).and_then(|end| end.last_transition_time.as_ref());
        // Its pods start one by one, and it has said that each index fails alone.
        let is_array = parallelism > 1 && admission.gang_size == 1 && spec.backoff_limit_per_index.is_some();
        let detail = JobDetail {
            width: parallelism.min(spec.completions.unwrap_or(parallelism)).max(1) as u32,
            is_sweep: is_array || spec.completions.is_some_and(|completions| completions > parallelism),
            finished_pods: (status.succeeded.unwrap_or(0) + status.failed.unwrap_or(0)) as usize,
            has_failed_pods: status.failed.is_some_and(|failed| failed > 0),
            started: status.start_time.map(|time| time.0),
            ended: status.completion_time.as_ref().or(ended).map(|time| time.0),
            active_deadline_sec: spec.active_deadline_seconds,
            failure: failure::of_job(&job, &admission),
            ..JobDetail::of_stamps(&job.metadata, spec.suspend == Some(true))
        };
        let mut record =
            Self::new(Kind::Job, &job.metadata, admission, Task::of_job(&job), Detail::Job(detail));
        let on_template =
            || spec.template.metadata.as_ref()?.annotation(annotation::USAGE).map(str::to_owned);
        record.usage = record.usage.or_else(on_template);
        Some(record)
    }

    pub fn of_workload(kind: &'static WorkloadKind, object: DynamicObject) -> Option<Self> {
        let DynamicObject { metadata: meta, data, .. } = object;
        let detail = Detail::Job(JobDetail::of_stamps(&meta, kind.is_suspended(&data)));
        Some(Self::new(Kind::Workload(kind), &meta, Admission::of(&meta)?, kind.task(&meta, &data), detail))
    }

    pub fn of_pod(pod: Pod) -> Option<Self> {
        let (admission, task, spec) = (Admission::of(&pod.metadata)?, Task::of_pod(&pod), pod.spec.as_ref()?);
        let attempt: Option<AttemptStamp> = pod.metadata.stamp(annotation::ATTEMPT);
        let ends_by = attempt.as_ref().and_then(AttemptStamp::ends_by);
        let bound = spec.node_name.is_some();
        let detail = PodDetail {
            run: bound
                .then(|| Arc::new(PodRun::of(&pod, &admission, attempt.as_ref(), task.ending.is_some()))),
            tolerations: (!bound)
                .then(|| Arc::new(Tolerations(spec.tolerations.clone().unwrap_or_default()))),
            run_terms: attempt.and_then(|attempt| attempt.run).map(|run| (run.planned, run.admitted_for())),
            ends_by,
            active_deadline_sec: spec.active_deadline_seconds,
            ended_by_deadline: pod
                .status
                .iter()
                .any(|status| status.reason.as_deref() == Some("DeadlineExceeded")),
        };
        Some(Self::new(Kind::Pod, &pod.metadata, admission, task, Detail::Pod(detail)))
    }

    fn new(kind: Kind, meta: &ObjectMeta, admission: Admission, task: Task, detail: Detail) -> Self {
        let text = |key| meta.annotation(key).map(str::to_owned);
        Self {
            target: Target::new(kind, meta),
            resource_version: meta.resource_version.clone().unwrap_or_default(),
            labels: Arc::new(
                label::OF_USERS.iter().filter_map(|&key| Some((key, meta.label(key)?.into()))).collect(),
            ),
            part_of: meta.label(label::PART_OF).map(str::to_owned),
            pod_sets: if kind == Kind::Job { None } else { text(annotation::POD_SETS) },
            finalizers: Arc::new(meta.finalizers.clone().unwrap_or_default()),
            deleted_at: meta.deletion_timestamp.as_ref().map(|time| time.0),
            preempted_at: meta.stamp(annotation::PREEMPTED).map(|stamp: PreemptedStamp| stamp.at),
            usage: if admission.job_uid.is_none() { text(annotation::USAGE) } else { None },
            controls: if admission.job_uid.is_none() { meta.stamp(annotation::CONTROLS) } else { None },
            switches: if admission.job_uid.is_none() { Switches::of(meta) } else { Switches::default() },
            advised_on: text(annotation::ADVISED_ON),
            cost: meta.annotation(annotation::COST).and_then(|cost| cost.parse().ok()),
            counted: meta.stamp(annotation::COUNTED),
            superseded: AtomicBool::new(false),
            admission: Arc::new(admission),
            task,
            detail,
        }
    }

    /// The value of one of the labels that users write.
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.iter().find(|(own, _)| *own == key).map(|(_, value)| value.as_str())
    }

    /// Whether it has a priority, a group and advice of its own, as a Job's pod has not.
    pub fn is_task(&self) -> bool {
        self.admission.job_uid.is_none()
    }

    /// Its submission, less the time for which it has been held.
    pub fn rank_time(&self) -> Timestamp {
        self.controls
            .as_ref()
            .map_or(self.admission.submitted, |controls| controls.rank_time(self.admission.submitted))
    }

    /// Whether it still has thorq's finalizer.
    pub fn has_finalizer(&self) -> bool {
        self.finalizers.iter().any(|each| each == FINALIZER)
    }

    pub fn is_being_deleted(&self) -> bool {
        self.deleted_at.is_some()
    }

    /// Whether it is a task that waits or runs.
    pub fn is_unfinished_task(&self) -> bool {
        self.is_task() && self.task.ending.is_none() && !self.is_being_deleted()
    }

    /// Whether it is a workload, or a Spark driver that has declared its executors.
    pub fn is_workload(&self) -> bool {
        self.is_task() && (matches!(self.target.kind, Kind::Workload(_)) || self.pod_sets.is_some())
    }

    /// Those of a workload.
    pub fn pod_sets(&self) -> Vec<PodSet> {
        self.pod_sets.as_ref().and_then(|stamp| serde_json::from_str(stamp).ok()).unwrap_or_default()
    }

    pub fn pod(&self) -> Option<&PodDetail> {
        if let Detail::Pod(pod) = &self.detail { Some(pod) } else { None }
    }

    pub fn job(&self) -> Option<&JobDetail> {
        if let Detail::Job(job) = &self.detail { Some(job) } else { None }
    }
}

impl JobDetail {
    /// What thorq's own stamps say.
    fn of_stamps(meta: &ObjectMeta, is_suspended: bool) -> Self {
        let ended: Option<EndedStamp> = meta.stamp(annotation::ENDED);
        Self {
            is_suspended,
            says_suspended: meta.annotation(annotation::SUSPENDED).is_some(),
            is_ended_by_thorq: ended.is_some(),
            runs: meta.stamp(annotation::RUNS).unwrap_or_default(),
            ended: ended.as_ref().map(|ended| ended.at),
            failure: ended.and_then(|ended| ended.failure),
            ..Self::default()
        }
    }
}

impl PodRun {
    /// The work container's GPUs and the like.
    pub fn extended_resources(&self) -> Amounts {
        let mut resources = self.requests.work.clone();
        resources.retain(|name, count| requests::is_extended(name) && *count > 0);
        resources
    }

    /// How long it worked, taking one that is not known to have ended to end at `end`.
    pub fn seconds(&self, end: Timestamp) -> f64 {
        let (from, to) = self.worked.unwrap_or((self.started, end));
        seconds_between(from, to)
    }

    fn of(pod: &Pod, admission: &Admission, attempt: Option<&AttemptStamp>, finished: bool) -> Self {
        let status = pod.status.as_ref();
        let containers = || status.iter().flat_map(|status| status.container_statuses.iter().flatten());
        let ends =
            || containers().filter_map(|each| Some((&each.name, each.state.as_ref()?.terminated.as_ref()?)));
        let work_end = ends().find(|(name, _)| **name == admission.container).map(|(_, end)| end);
        // With `restartPolicy: OnFailure` the kill is in the container's last state.
        let killed = containers().filter(|each| each.name == admission.container).any(|work| {
            let mut states =
                work.state.iter().chain(&work.last_state).filter_map(|state| state.terminated.as_ref());
            states.any(|end| end.reason.as_deref() == Some("OOMKilled"))
        });
        let work =
            pod.spec.iter().flat_map(|spec| &spec.containers).find(|each| each.name == admission.container);
        let resources = work.and_then(|work| work.resources.clone()).unwrap_or_default();
        let limit =
            requests::amounts(&resources.limits).get(requests::MEMORY).map(|&bytes| Bytes(bytes as u64));
        let planned = attempt.map_or(admission.submitted, |attempt| attempt.planned);
        let started = status.and_then(|status| status.start_time.as_ref()).map_or(planned, |time| time.0);
        let mut whole = pod.spec.as_ref().map(requests::of_pod).unwrap_or_default();
        requests::add(&mut whole, pod.metadata.stamp(annotation::DEVICES).unwrap_or_default());
        // A container that never ran has the epoch for its start.
        let began = work_end
            .and_then(|end| end.started_at.as_ref())
            .map(|time| time.0)
            .filter(|at| at.as_second() > 0);
        Self {
            uid: pod.metadata.uid.as_deref().unwrap_or_default().into(),
            node: pod.spec.as_ref().and_then(|spec| spec.node_name.clone()).unwrap_or_default(),
            run_number: attempt.map_or(1, AttemptStamp::run_number),
            is_backfilled: attempt.is_some_and(|attempt| attempt.backfilled),
            pod_set: admission.part.as_ref().and_then(|part| part.pod_set.clone()),
            started,
            is_untaken: status.is_none_or(|status| {
                status.start_time.is_none() && status.phase.as_deref() == Some("Pending")
            }),
            worked: work_end.and_then(|end| Some((began.unwrap_or(started), end.finished_at.as_ref()?.0))),
            finished,
            termination_messages: ends()
                .filter_map(|(_, end)| end.message.clone())
                .filter(|text| is_report(text))
                .collect(),
            oom_killed_at: killed.then(|| limit.unwrap_or(admission.queue.memory)),
            failure: failure::of_pod(pod, admission),
            requests: PodRequests { work: requests::of_container(&Some(resources)), whole, is_minor: false },
        }
    }
}

/// At least one: Kubernetes' times are whole seconds, so a short run can look like none.
pub fn seconds_between(from: Timestamp, to: Timestamp) -> f64 {
    to.duration_since(from).as_secs_f64().max(1.0)
}

/// Termination messages have other uses, so only one that sets out to be a report is read as one.
fn is_report(message: &str) -> bool {
    message.trim_start().starts_with('{') && message.contains("\"subgraphs\"")
}
