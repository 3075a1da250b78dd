//! What the records, finished pods, and the profiles that outlive those, tell of past runs.

use std::collections::{BTreeMap, HashMap, HashSet};

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::core::DynamicObject;
use thorq_crds::admission::{Admission, WithinLabel};
use thorq_crds::names::{Meta, annotation};
use thorq_crds::preemption::Volunteer;
use thorq_crds::task::{self, Task};
use thorq_crds::{JobProfile, ProfiledRun, requests};
use thorq_policy::Seconds;
use thorq_records::{PodEnd, RecordedPod, TraceJob, trace_of};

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
    /// Only the records know the project that it had.
    pub project: Option<String>,
    pub user: String,
    pub priority: String,
    pub volunteer: Option<Volunteer>,
    pub within: Option<WithinLabel>,
}

/// Where past runs are to be found. A job is taken from the first of the records, the pods and the profiles that has it.
pub struct Sources {
    pub recorded: Vec<TraceJob>,
    pub jobs: Vec<Job>,
    pub workloads: Vec<DynamicObject>,
    pub pods: Vec<Pod>,
    pub profiles: Vec<JobProfile>,
}

/// The runs by submission, and how many finished Jobs none tells of.
pub fn gather(mut sources: Sources) -> (Vec<Run>, usize) {
    let mut starts = std::mem::take(&mut sources.recorded);
    let job_uids =
        |starts: &[TraceJob]| starts.iter().flat_map(|start| start.job_uids.clone()).collect::<HashSet<_>>();
    starts.extend(sources.trace_of_pods(&job_uids(&starts)));
    let mut told = job_uids(&starts);

    let mut runs: Vec<_> = joined(starts).map(of_start).collect();
    for profile in &sources.profiles {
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
    (runs, sources.jobs.iter().filter(is_untold).count())
}

impl Sources {
    /// Those of the pods that exist, but not of the jobs that are `recorded`.
    fn trace_of_pods(&self, recorded: &HashSet<String>) -> Vec<TraceJob> {
        let jobs: HashMap<_, _> = self.jobs.iter().filter_map(|job| Some((job.uid()?, job))).collect();
        let workloads: HashMap<_, _> =
            self.workloads.iter().filter_map(|workload| Some((workload.uid()?, workload))).collect();
        let read = |pod: &Pod| {
            let mut read =
                RecordedPod::of(pod, Timestamp::now()).filter(|read| !recorded.contains(&read.job_uid))?;
            let job = jobs.get(&read.job_uid);
            // A pod that was lost with its node has no end of its own.
            let of_job = job.and_then(|job| task::end_condition(job)?.last_transition_time.as_ref());
            let ended = last_container_end(pod).or(of_job.map(|time| time.0));
            read.end = read.end.zip(ended).map(|(end, at)| PodEnd { at, ..end });
            if job.is_some_and(|job| job.metadata.annotation(annotation::POD_SETS).is_none()) {
                // It waited with pods, so it was not in the queue before those were made.
                read.queueing.queued = read.queueing.queued.max(pod.creation_timestamp()?.0);
            }
            let of_workload = workloads.get(&read.job_uid).map(|workload| workload.name_any());
            let name = of_workload.or(job.map(|job| job.name_any())).unwrap_or_else(|| pod.name_any());
            Some((read, name))
        };
        let pods: Vec<_> = self.pods.iter().filter_map(read).collect();
        trace_of(pods.iter().map(|(pod, name)| (pod, name.as_str())))
    }
}

fn last_container_end(pod: &Pod) -> Option<Timestamp> {
    let containers = pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
    containers
        .filter_map(|each| Some(each.state.as_ref()?.terminated.as_ref()?.finished_at.as_ref()?.0))
        .max()
}

/// The records have a start for each of the tasks that share a gang label.
fn joined(starts: Vec<TraceJob>) -> impl Iterator<Item = TraceJob> {
    let mut by_id: HashMap<String, TraceJob> = HashMap::new();
    for start in starts {
        match by_id.get_mut(&start.queueing.start_id) {
            Some(known) => known.absorb(start),
            None => drop(by_id.insert(start.queueing.start_id.clone(), start)),
        }
    }
    by_id.into_values()
}

fn of_start(start: TraceJob) -> Run {
    let runtime = start.runtime();
    let TraceJob { account, queueing, .. } = start;
    Run {
        name: start.name,
        submitted: start.queued,
        runtime,
        walltime: queueing.stated_walltime,
        pods: start.pods,
        requests: requests::written(&start.requests),
        queue: account.queue,
        pool: Some(queueing.pool),
        project: Some(account.project).filter(|project| !project.is_empty()),
        user: match account.workload.as_str() {
            "" => queueing.submitter,
            workload => format!("{}/{workload}", account.namespace),
        },
        priority: queueing.priority.to_string(),
        volunteer: queueing.volunteer,
        within: queueing.within,
        namespace: account.namespace,
    }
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
        project: None,
        user: format!("{namespace}/{}", profile.spec.workload),
        priority: run.priority.parse::<thorq_policy::Priority>().unwrap_or_default().to_string(),
        volunteer: None,
        within: None,
        namespace,
    }
}
