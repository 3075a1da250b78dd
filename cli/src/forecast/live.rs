//! A cluster's present state, as a site and a trace that begins now.

use std::collections::HashMap;

use anyhow::Result;
use jiff::Timestamp;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::ListParams;
use kube::core::ObjectMeta;
use thorq_crds::admission::Admission;
use thorq_crds::controls::Controls;
use thorq_crds::names::{Meta, annotation, label};
use thorq_crds::placement::NodeFacts;
use thorq_crds::pod_sets::PodSet;
use thorq_crds::requests::{self, Amounts};
use thorq_crds::task::Task;
use thorq_policy::Priority;

use crate::cluster::{Cluster, Scope};
use crate::simulate::{LiveSite, Site};
use crate::trace::{JobName, Trace, TracedJob};

/// A sweep's further pods are left out.
const MOST_OF_A_SWEEP: i32 = 10_000;

pub async fn read(cluster: &Cluster) -> Result<(Trace, Site)> {
    let LiveSite { catalog, nodes, pods } = LiveSite::read(cluster).await?;
    let jobs = cluster.list::<Job>(&Scope::All, ListParams::default().labels(label::MANAGED)).await?;
    let mut ours: Vec<_> =
        pods.iter().filter_map(|(pod, admission)| Member::of_pod(pod, admission)).collect();
    for job in &jobs {
        let at_once = job
            .spec
            .as_ref()
            .map(|spec| spec.parallelism.unwrap_or(1).min(spec.completions.unwrap_or(i32::MAX)));
        ours.extend(Member::of_suspended(&job.metadata, at_once.map(|pods| pods as u32)));
    }
    let workloads = cluster.workloads(&Scope::All).await?;
    for (_, workload) in &workloads {
        ours.extend(Member::of_suspended(&workload.metadata, None));
    }
    let owners =
        jobs.iter().map(|job| &job.metadata).chain(workloads.iter().map(|(_, object)| &object.metadata));
    let owners: HashMap<_, _> = owners.map(|meta| (meta.uid.clone(), meta)).collect();
    for member in &mut ours {
        owners.get(&member.admission.job_uid).into_iter().for_each(|task| member.follow(task));
    }
    ours.sort_by_key(|member| member.admission.submitted);
    let site = Site::new(catalog, nodes.iter().map(NodeFacts::of).collect());
    Ok((trace(&ours, &jobs, &site)?, site))
}

/// A pod, or one pod set of a job that waits suspended.
struct Member {
    namespace: String,
    admission: Admission,
    priority: Priority,
    requests: Amounts,
    count: u32,
    is_running: bool,
    is_held: bool,
    started: Option<Timestamp>,
}

impl Member {
    fn of_pod(pod: &Pod, admission: &Admission) -> Option<Self> {
        let spec = pod.spec.as_ref()?;
        Some(Self {
            is_running: spec.node_name.is_some(),
            started: pod.status.as_ref().and_then(|status| status.start_time.as_ref()).map(|time| time.0),
            ..Self::waiting(&pod.metadata, admission.clone(), requests::of_pod(spec), 1)
        })
    }

    /// The sets of a job that thorq has suspended. A Job's one set has `count` pods.
    fn of_suspended(job: &ObjectMeta, count: Option<u32>) -> Vec<Self> {
        let (Some(admission), Some(_)) = (Admission::of(job), job.annotation(annotation::SUSPENDED)) else {
            return Vec::new();
        };
        let admission = Admission { job_uid: job.uid.clone(), ..admission };
        let member =
            |set: PodSet| Self::waiting(job, admission.clone(), set.requests, count.unwrap_or(set.count));
        PodSet::all_of(job).into_iter().flatten().map(member).filter(|member| member.count > 0).collect()
    }

    fn waiting(meta: &ObjectMeta, admission: Admission, requests: Amounts, count: u32) -> Self {
        let (namespace, priority) =
            (meta.namespace.clone().unwrap_or_default(), Task::of_meta(meta).labelled);
        let mut member = Self {
            namespace,
            admission,
            priority,
            requests,
            count,
            is_running: false,
            is_held: false,
            started: None,
        };
        if member.admission.job_uid.is_none() {
            member.follow(meta);
        }
        member
    }

    /// Takes in the holds and the edits of its `task`.
    fn follow(&mut self, task: &ObjectMeta) {
        self.is_held = Controls::in_force(task).is_some_and(|controls| controls.is_held(Timestamp::now()));
        let edited = Admission::of(task).and_then(|own| own.edited_walltime(None));
        self.admission.walltime_sec = edited.unwrap_or(self.admission.walltime_sec);
    }
}

fn trace(members: &[Member], jobs: &[Job], site: &Site) -> Result<Trace> {
    let (mut trace, projects, now) = (Trace::default(), site.projects(), Timestamp::now());
    let mut sweeps = sweeps(jobs, members);
    let mut gangs: HashMap<_, usize> = HashMap::new();
    for member @ Member { namespace, admission, requests, .. } in members {
        let queue = &admission.queue.name;
        let declared = site.catalog.queues.get(queue).and_then(|entry| entry.sound());
        let is_running = member.is_running;
        if !is_running && declared.is_some_and(|queue| queue.spec.paused) {
            trace.skip("a pod in a paused queue");
            continue;
        }
        if !is_running && member.is_held {
            trace.skip("a job that is held");
            continue;
        }
        let demand = trace.demands.number(requests);
        let is_of_sweep = admission.job_uid.as_ref().is_some_and(|uid| sweeps.contains_key(uid));
        let mut gang = None;
        if admission.gang_size > 1 && !is_of_sweep {
            gang = admission.gang.as_ref().or(admission.job_uid.as_ref());
        }
        if let Some(&at) = gang.and_then(|gang| gangs.get(&(namespace.clone(), gang, demand, is_running))) {
            trace.jobs[at].pods += member.count;
            continue;
        }
        gangs.extend(gang.map(|gang| ((namespace.clone(), gang, demand, is_running), trace.jobs.len())));
        let (walltime, so_far) = (
            admission.walltime_sec.0,
            member.started.map_or(0, |at| now.duration_since(at).as_secs().max(0)),
        );
        let left = if so_far < walltime { walltime - so_far } else { so_far };
        let job = TracedJob {
            demand,
            project: Some(trace.projects.number(&projects.get(projects.of_namespace(namespace)).name)),
            queue: declared.map(|_| trace.queues.number(queue)),
            pool: Some(trace.pools.number(&admission.pool)),
            user: Some(trace.users.number(&*admission.user())),
            priority: member.priority,
            preemptible: admission.preemptible(),
            // A gang that runs already may have had to spread.
            within: admission
                .within
                .as_ref()
                .filter(|_| !is_running)
                .map(|within| trace.withins.number(within)),
            is_running,
            ..TracedJob::new(
                JobName::parse(&trace.jobs.len().to_string()),
                now.as_second(),
                left,
                Some(left.min(walltime)),
                member.count.into(),
            )?
        };
        let Some(sweep) = admission.job_uid.as_ref().and_then(|uid| sweeps.get_mut(uid)) else {
            trace.jobs.push(job);
            continue;
        };
        // Its pods that have not begun are one job, which is added with the first of its pods.
        if let Some((parallelism, to_begin)) = sweep.take() {
            let (id, runtime) =
                (JobName::parse(&format!("{}-rest", trace.jobs.len())), admission.walltime_sec);
            let rest = TracedJob {
                id,
                runtime,
                walltime: Some(runtime),
                pods: parallelism,
                is_running: false,
                ..job.clone()
            };
            trace.jobs.push(rest.into_sweep(to_begin.into())?);
        }
        if is_running {
            trace.jobs.push(job);
        }
    }
    Ok(trace)
}

/// By the UID of each Job that has more pods to come than it has at once: its parallelism, and how
/// many of its pods have not begun.
fn sweeps(jobs: &[Job], members: &[Member]) -> HashMap<String, Option<(u32, i32)>> {
    let mut running: HashMap<_, i32> = HashMap::new();
    for member in members.iter().filter(|member| member.is_running) {
        *running.entry(member.admission.job_uid.clone()).or_default() += 1;
    }
    let sweep = |job: &Job| {
        let (spec, status) = (job.spec.as_ref()?, job.status.clone().unwrap_or_default());
        let (parallelism, remaining) =
            (spec.parallelism.unwrap_or(1), spec.completions? - status.succeeded.unwrap_or(0));
        let to_begin = remaining - running.get(&job.uid()).unwrap_or(&0);
        let is_sweep = remaining > parallelism && parallelism > 0 && to_begin > 0;
        is_sweep.then_some((job.uid()?, Some((parallelism as u32, to_begin.min(MOST_OF_A_SWEEP)))))
    };
    jobs.iter().filter_map(sweep).collect()
}
