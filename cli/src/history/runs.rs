//! What finished pods, and the profiles that outlive them, tell of past runs.

use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::core::DynamicObject;
use thorq_crds::admission::{Admission, WithinLabel};
use thorq_crds::controls::Controls;
use thorq_crds::names::{Meta, annotation};
use thorq_crds::plan::AttemptStamp;
use thorq_crds::preemption::Volunteer;
use thorq_crds::task::{self, Task};
use thorq_crds::{JobProfile, ProfiledRun, requests};
use thorq_policy::Seconds;

/// Pods that started together.
pub struct Run {
    pub namespace: String,
    pub name: String,
    pub submitted: Timestamp,
    pub runtime: Seconds,
    pub walltime: Option<Seconds>,
    pub pods: u32,
    /// Of one pod.
    pub requests: BTreeMap<String, String>,
    pub queue: String,
    pub pool: Option<String>,
    pub user: String,
    pub priority: String,
    pub volunteer: Option<Volunteer>,
    pub within: Option<WithinLabel>,
}

struct Member<'a> {
    pod: &'a Pod,
    admission: Admission,
    attempt: AttemptStamp,
    /// The Job that made it, if that still exists.
    job: Option<&'a Job>,
    /// The name of the workload that it is part of, if that still exists.
    workload: Option<String>,
}

/// The runs by submission, and how many finished Jobs none tells of.
pub fn gather(
    jobs: &[Job],
    workloads: &[DynamicObject],
    pods: &[Pod],
    profiles: &[JobProfile],
) -> (Vec<Run>, usize) {
    let by_uid: HashMap<_, _> = jobs.iter().map(|job| (job.uid(), job)).collect();
    let workloads: HashMap<_, _> =
        workloads.iter().map(|workload| (workload.uid(), workload.name_any())).collect();
    let mut attempts: HashMap<_, Vec<Member>> = HashMap::new();
    for pod in pods.iter().filter(|pod| pod.spec.as_ref().is_some_and(|spec| spec.node_name.is_some())) {
        let stamps =
            Admission::of(&pod.metadata).zip(pod.metadata.stamp::<AttemptStamp>(annotation::ATTEMPT));
        let Some((admission, attempt)) = stamps else { continue };
        let job = if admission.job_uid.is_some() { by_uid.get(&admission.job_uid).copied() } else { None };
        // A trace's job has identical pods, so each of a workload's sets is one, whatever its stage.
        let key = match (&admission.part, &attempt.run) {
            (Some(part), Some(run)) => format!("{:?} {} {:?}", admission.job_uid, run.planned, part.pod_set),
            _ => attempt.id.clone(),
        };
        let workload = workloads.get(&admission.job_uid).cloned();
        attempts.entry(key).or_default().push(Member { pod, admission, attempt, job, workload });
    }
    let (mut runs, mut told) = (Vec::new(), HashSet::new());
    for members in attempts.values() {
        if let Some(run) = of_pods(members) {
            told.extend(members.iter().filter_map(|each| each.admission.job_uid.clone().or(each.pod.uid())));
            runs.push(run);
        }
    }
    for profile in profiles {
        let kept = profile.status.iter().flat_map(|status| &status.runs);
        runs.extend(kept.filter(|run| told.insert(run.uid.clone())).map(|run| of_profile(profile, run)));
    }
    runs.sort_by(|a, b| {
        (a.submitted, &a.namespace, &a.name, a.runtime).cmp(&(b.submitted, &b.namespace, &b.name, b.runtime))
    });
    let is_untold = |job: &&Job| {
        let is_part = Admission::of(&job.metadata).is_some_and(|admission| admission.part.is_some());
        !is_part && Task::of_job(job).ending.is_some() && !told.contains(&job.uid().unwrap_or_default())
    };
    (runs, jobs.iter().filter(is_untold).count())
}

impl Member<'_> {
    fn started(&self) -> Timestamp {
        let by_kubelet = self.pod.status.as_ref().and_then(|status| status.start_time.as_ref());
        by_kubelet.map_or(self.attempt.planned, |time| time.0)
    }

    /// None while it runs. A pod that was lost with its node has no end of its own.
    fn ended(&self) -> Option<Timestamp> {
        Task::of_pod(self.pod).ending?;
        let containers = self.pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
        let ends =
            containers.filter_map(|each| each.state.as_ref()?.terminated.as_ref()?.finished_at.as_ref());
        let of_job = || task::end_condition(self.job?)?.last_transition_time.as_ref();
        ends.max().or_else(of_job).map(|time| time.0)
    }

    /// A sweep's later pod, or a retry, could not have started before it was made.
    fn submitted(&self) -> Timestamp {
        let is_of_first_gang =
            self.attempt.joins.is_none() && self.attempt.run.as_ref().is_none_or(|run| run.number == 1);
        if self.job.map_or(self.admission.part.is_some(), |job| {
            job.metadata.annotation(annotation::POD_SETS).is_some()
        }) && is_of_first_gang
        {
            // It waited with no pod.
            let own = || Controls::of(&self.pod.metadata).rank_time(self.admission.submitted);
            return self.admission.queued_since.unwrap_or_else(own);
        }
        self.admission.submitted.max(self.pod.creation_timestamp().map(|time| time.0).unwrap_or_default())
    }
}

/// Unlike pods count as so many of the one with the most CPUs.
fn of_pods(members: &[Member]) -> Option<Run> {
    let ended = members.iter().map(Member::ended).collect::<Option<Vec<_>>>()?.into_iter().max()?;
    let started = members.iter().map(Member::started).min()?;
    let Member { pod, admission, attempt, job, workload } =
        members.iter().min_by_key(|each| (each.admission.submitted, each.pod.name_any()))?;
    let each = members.iter().filter_map(|each| each.pod.spec.as_ref()).map(requests::of_pod);
    let namespace = pod.namespace()?;
    let (mut name, mut pods) = (job.map_or(pod.name_any(), ResourceExt::name_any), attempt.pods);
    if let Some(part) = &admission.part {
        name = [workload.clone().unwrap_or(name)]
            .into_iter()
            .chain(part.pod_set.clone())
            .collect::<Vec<_>>()
            .join("/");
        pods = members.iter().filter(|each| !each.attempt.is_repair()).count().max(1) as u32;
    }
    Some(Run {
        name,
        submitted: members.iter().map(Member::submitted).max()?,
        runtime: Seconds((ended.as_second() - started.as_second()).max(1)),
        walltime: admission.stated_walltime(),
        pods,
        requests: requests::written(&each.max_by_key(|amounts| amounts.get(requests::CPU).copied())?),
        queue: admission.queue.name.clone(),
        pool: Some(admission.pool.clone()),
        user: admission
            .workload
            .as_ref()
            .map_or(admission.submitter.clone(), |name| format!("{namespace}/{name}")),
        priority: Task::of_pod(pod).labelled.to_string(),
        volunteer: admission.volunteer,
        within: admission.within.clone(),
        namespace,
    })
}

fn of_profile(profile: &JobProfile, run: &ProfiledRun) -> Run {
    let (namespace, runtime) = (profile.namespace().unwrap_or_default(), run.runtime_seconds.max(1));
    let started = Timestamp::from_second(run.finished.as_second().saturating_sub(runtime).max(0));
    let in_one_pod = || requests::written(&[(requests::CPU.into(), run.milli_cpus)].into());
    Run {
        name: run.name.clone(),
        submitted: run.submitted.or(started.ok()).unwrap_or_default(),
        runtime: Seconds(runtime),
        walltime: run.walltime_seconds.map(Seconds),
        pods: run.pods.max(1) as u32,
        requests: if run.requests.is_empty() { in_one_pod() } else { run.requests.clone() },
        queue: run.queue.clone(),
        pool: Some(run.pool.clone()).filter(|pool| !pool.is_empty()),
        user: format!("{namespace}/{}", profile.spec.workload),
        priority: run.priority.parse::<thorq_policy::Priority>().unwrap_or_default().to_string(),
        volunteer: None,
        within: None,
        namespace,
    }
}
