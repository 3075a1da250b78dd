//! What the planner keeps of a Job, of a workload of another kind, or of a Spark driver that has
//! declared its executors.

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::core::{DynamicObject, ObjectMeta};
use thorq_advisor::Queue;
use thorq_crds::admission::Admission;
use thorq_crds::api::Proposal;
use thorq_crds::controls::Controls;
use thorq_crds::fallback::Fallback;
use thorq_crds::names::{Meta, annotation, label, to_stamp};
use thorq_crds::plan::{RunsStamp, SlotsStamp, SuspendedStamp};
use thorq_crds::pod_sets::PodSet;
use thorq_crds::preemption::PreemptedStamp;
use thorq_crds::requests::Amounts;
use thorq_crds::selector::Labels;
use thorq_crds::task::Task;
use thorq_runtime::write::{Kind, Target};
use thorq_workloads::WorkloadKind;

use super::claim_refs::ClaimRef;
use super::key::JobKey;
use super::pod::{Needs, PodReader, PodRecord};

/// No webhook has judged a proposal, so it is held to the most workers that a queue can have.
const MOST_PROPOSED_PODS: u32 = 1_000_000;

#[derive(Clone, Debug, PartialEq)]
pub struct JobRecord {
    pub target: Target,
    pub key: JobKey,
    /// It rises with each edit of the spec.
    pub generation: Option<i64>,
    pub admission: Arc<Admission>,
    pub task: Task,
    pub controls: Option<Arc<Controls>>,
    pub standing: JobStanding,
    /// For a workload, all its declared pods.
    pub parallelism: u32,
    pub completions: Option<u32>,
    pub succeeded: u32,
    /// How many of its indexes have failed for good.
    pub failed_indexes: u32,
    pub runs: RunsStamp,
    /// None for a Job that waits with its pods.
    pub pod_sets: Option<Vec<DeclaredPods>>,
    /// What it would be in each of its fallback queues, while it waits suspended.
    pub fallbacks: Vec<Arc<JobRecord>>,
    /// It is one of those.
    pub is_fallback: bool,
    /// The booking as it is written on the object.
    pub recorded_slots: Option<Arc<SlotsStamp>>,
    pub preempted: Option<Arc<PreemptedStamp>>,
    /// Why thorq stopped its last run, and until when it stays out of the queue.
    pub stopped: Option<(Arc<str>, Timestamp)>,
}

/// One pod set.
#[derive(Clone, Debug, PartialEq)]
pub struct DeclaredPods {
    pub name: String,
    pub count: u32,
    pub is_later: bool,
    pub is_helper: bool,
    /// Its own queue, if it has one.
    pub queue: Option<Box<Queue>>,
    pub limits: Arc<Amounts>,
    /// Its pods may cost less than a worker.
    pub is_minor: bool,
    /// Stands for each of its pods, until the controller has made one.
    pub template: Arc<PodRecord>,
}

/// Whether a job's controller gives it pods. If not, its waiting pods are on their way out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobStanding {
    Active,
    /// Its user has suspended it.
    Suspended,
    /// It waits in the queue, and thorq will resume it.
    SuspendedByThorq,
    /// It has finished, is about to, or is being deleted.
    Over,
}

impl PodReader {
    pub fn read_job(&mut self, job: Job) -> Option<JobRecord> {
        let (spec, status) = (job.spec.as_ref()?, job.status.clone().unwrap_or_default());
        let is_finishing = status.conditions.iter().flatten().any(|condition| {
            condition.status == "True" && ["FailureTarget", "SuccessCriteriaMet"].contains(&&*condition.type_)
        });
        let record =
            self.read_any(Kind::Job, &job.metadata, Task::of_job(&job), spec.suspend == Some(true))?;
        let record = JobRecord {
            standing: if is_finishing { JobStanding::Over } else { record.standing },
            parallelism: spec.parallelism.unwrap_or(1) as u32,
            completions: spec.completions.map(|completions| completions as u32),
            succeeded: status.succeeded.unwrap_or(0) as u32,
            failed_indexes: status.failed_indexes.as_deref().map_or(0, count_indexes),
            ..record
        };
        Some(self.with_fallbacks(record, &job.metadata))
    }

    fn with_fallbacks(&mut self, own: JobRecord, meta: &ObjectMeta) -> JobRecord {
        if own.standing != JobStanding::SuspendedByThorq {
            return own;
        }
        let in_queue = |Fallback { admission, pod_sets }: Fallback| {
            let read = pod_sets.iter().map(|set| self.read_set(set, &pod_sets, &admission, &own.target));
            let pod_sets = Some(read.collect());
            Arc::new(JobRecord { admission: Arc::new(admission), pod_sets, is_fallback: true, ..own.clone() })
        };
        JobRecord { fallbacks: Fallback::usable_by(meta).map(in_queue).collect(), ..own }
    }

    pub fn read_workload(&mut self, kind: &'static WorkloadKind, object: DynamicObject) -> Option<JobRecord> {
        let DynamicObject { metadata, data, .. } = object;
        let (task, is_suspended) = (kind.task(&metadata, &data), kind.is_suspended(&data));
        let mut record = self.read_any(Kind::Workload(kind), &metadata, task, is_suspended)?;
        record.pod_sets.get_or_insert_default();
        Some(self.with_fallbacks(record, &metadata))
    }

    /// As if it had been submitted `now`, and waited suspended.
    pub fn read_proposal(&mut self, proposal: &Proposal, now: Timestamp) -> Option<JobRecord> {
        let mut meta = ObjectMeta { namespace: Some(proposal.namespace.clone()), ..ObjectMeta::default() };
        let admission = Admission { submitted: now, ..proposal.admission.clone() };
        let controls = Controls { not_before: proposal.not_before, ..Controls::default() };
        meta.set_label(label::PRIORITY, proposal.priority.as_str());
        meta.set_annotation(annotation::ADMISSION, to_stamp(&admission));
        meta.set_annotation(annotation::POD_SETS, to_stamp(&proposal.pod_sets));
        meta.set_annotation(annotation::CONTROLS, to_stamp(&controls));
        meta.set_annotation(annotation::SUSPENDED, to_stamp(&SuspendedStamp::default()));
        // To the planner, every kind but Job is alike.
        let kind = if proposal.counts.is_some() { Kind::Job } else { Kind::Pod };
        let record = self.read_any(kind, &meta, Task::of_meta(&meta), true)?;
        let (parallelism, completions) = proposal.counts.unwrap_or((record.parallelism, None));
        (parallelism <= MOST_PROPOSED_PODS).then_some(JobRecord { parallelism, completions, ..record })
    }

    /// None unless the pod has declared further pods.
    pub(super) fn read_driver(&mut self, pod: &Pod) -> Option<JobRecord> {
        pod.metadata.annotation(annotation::POD_SETS)?;
        self.read_any(Kind::Pod, &pod.metadata, Task::of_pod(pod), false)
    }

    /// None for what is only a part of a workload, such as a JobSet's Job.
    fn read_any(
        &mut self,
        kind: Kind,
        meta: &ObjectMeta,
        task: Task,
        is_suspended: bool,
    ) -> Option<JobRecord> {
        let admission = Admission::of(meta).filter(|admission| admission.job_uid.is_none())?;
        let by_thorq: Option<SuspendedStamp> =
            if is_suspended { meta.stamp(annotation::SUSPENDED) } else { None };
        let standing = match (is_suspended, &by_thorq) {
            _ if task.ending.is_some() || meta.deletion_timestamp.is_some() => JobStanding::Over,
            (false, _) => JobStanding::Active,
            (true, None) => JobStanding::Suspended,
            (true, Some(_)) => JobStanding::SuspendedByThorq,
        };
        let target = Target::new(kind, meta);
        let read = |sets: Vec<PodSet>| {
            sets.iter().map(|set| self.read_set(set, &sets, &admission, &target)).collect()
        };
        let pod_sets: Option<Vec<_>> = PodSet::all_of(meta).map(read);
        let declared = pod_sets.iter().flatten().fold(0, |sum: u32, set| sum.saturating_add(set.count));
        Some(JobRecord {
            key: JobKey::of_task(meta, &admission),
            generation: meta.generation,
            admission: Arc::new(admission),
            parallelism: declared.max(1),
            completions: None,
            succeeded: 0,
            failed_indexes: 0,
            controls: Controls::in_force(meta).map(Arc::new),
            runs: meta.stamp(annotation::RUNS).unwrap_or_default(),
            fallbacks: Vec::new(),
            is_fallback: false,
            recorded_slots: meta.stamp(annotation::SLOTS),
            preempted: meta.stamp(annotation::PREEMPTED),
            stopped: by_thorq.and_then(|stamp| stamp.stopped).map(|(why, until)| (why.into(), until)),
            target,
            task,
            standing,
            pod_sets,
        })
    }

    fn read_set(
        &mut self,
        set: &PodSet,
        all: &[PodSet],
        admission: &Admission,
        job: &Target,
    ) -> DeclaredPods {
        let is_minor = all.len() > 1 && set.is_minor(all, &admission.queue);
        let set = set.clone();
        let placement = set.placement.unwrap_or_default();
        let needs = Needs::of(set.requests, &placement, &job.key.namespace, &set.labels);
        let labels = self.labels.share(with_labels_to_come(set.labels, &needs, &job.key.name));
        let needs = self.needs.share(Needs { is_declared: true, ..needs });
        DeclaredPods {
            name: set.name,
            count: set.count,
            is_later: set.later,
            is_helper: set.helper,
            queue: set.queue.map(Box::new),
            limits: self.limits.share(set.limits),
            is_minor,
            template: Arc::new(PodRecord::new(
                job.clone(),
                needs,
                ClaimRef::all_of_template(&placement),
                labels,
            )),
        }
    }
}

impl JobRecord {
    /// Whether it is of another kind than Job, so that only its pod sets say which pods it will have.
    pub fn is_workload(&self) -> bool {
        self.target.kind != Kind::Job
    }

    /// That of each of its pod sets.
    pub fn templates(&self) -> impl Iterator<Item = &PodRecord> {
        self.pod_sets.iter().flatten().map(|set| &*set.template)
    }

    /// Whether it is in the queue or on nodes.
    pub fn is_under_way(&self) -> bool {
        matches!(self.standing, JobStanding::Active | JobStanding::SuspendedByThorq)
    }

    /// How many of its pods have yet to end for good. `succeeded` and `live` count its pods as they
    /// have been seen, which may be ahead of its status.
    pub fn remaining(&self, succeeded: u32, live: u32) -> u32 {
        let succeeded = self.succeeded.max(succeeded);
        match self.completions {
            _ if self.is_workload() => self.parallelism,
            Some(completions) => completions.saturating_sub(succeeded + self.failed_indexes),
            None if succeeded == 0 => self.parallelism,
            // A work queue gets no new pod once one has succeeded.
            None => live,
        }
    }
}

/// Controllers label their pods with the job's name, which no template shows. So a term that selects by that name
/// is taken to mean the job's own pods.
fn with_labels_to_come(mut labels: Labels, needs: &Needs, job_name: &str) -> Labels {
    for requirement in needs.terms.iter().flat_map(|term| term.selector.requirements()) {
        if requirement.operator == "In" && requirement.accepts(Some(job_name)) {
            labels.entry(requirement.key).or_insert_with(|| job_name.into());
        }
    }
    labels
}

/// Counts a list such as `1,3-5`.
fn count_indexes(list: &str) -> u32 {
    let length = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(last.parse::<u32>().ok()?.checked_sub(first.parse().ok()?)? + 1)
    };
    list.split(',').filter_map(length).sum()
}
