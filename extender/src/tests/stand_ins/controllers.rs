//! Stand-ins for the kubelets, for the owners of pods, and for what the operator writes.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Pod;
use serde_json::json;
use thorq_crds::ProfiledRun;
use thorq_crds::admission::Admission;
use thorq_crds::names::{Meta, annotation, to_stamp};
use thorq_crds::plan::RunsStamp;

use super::api_server::{ApiServer, is_finished, is_live, job_of, node_of, phase_of};
use super::wish::{Owner, Wish};
use crate::tests::run_number;

#[derive(Default)]
pub struct Controllers {
    /// The jobs that have neither succeeded nor been deleted, in the order of their submission.
    pub unfinished: Vec<Controlled>,
    /// How long each job's pods run, in seconds.
    runtimes: BTreeMap<String, i64>,
    submissions: i64,
}

/// One job, as its owner keeps it.
pub struct Controlled {
    pub wish: Wish,
    pub succeeded: u32,
    /// How long its owner waits after a loss before it creates a pod.
    pub backoff: SignedDuration,
    /// How many of those were of its first stage.
    first_succeeded: u32,
    submitted: Timestamp,
    /// Its pods that have neither succeeded nor been lost.
    live: BTreeSet<String>,
    created: u32,
    pub creates_from: Timestamp,
    runs: RunsStamp,
    /// What its status was last worked out from.
    written: Option<(u32, u32, usize, u32, bool)>,
}

impl Controllers {
    pub fn submit(&mut self, wish: Wish, api: &mut ApiServer, now: Timestamp) {
        // No two are submitted in the same microsecond.
        self.submissions += 1;
        let submitted = now + SignedDuration::from_micros(self.submissions);
        if wish.has_object() {
            api.put_job(wish.job_object(submitted));
        }
        self.runtimes.insert(wish.name.clone(), wish.runtime);
        let backoff = SignedDuration::from_secs(if wish.owner == Owner::Job { 10 } else { 2 });
        let (succeeded, live, created, runs) = Default::default();
        self.unfinished.push(Controlled {
            wish,
            succeeded,
            backoff,
            first_succeeded: 0,
            submitted,
            live,
            created,
            creates_from: now,
            runs,
            written: None,
        });
    }

    pub fn get(&mut self, job: &str) -> &mut Controlled {
        self.unfinished.iter_mut().find(|each| each.wish.name == job).unwrap()
    }

    /// When a pod that is on a node will leave it.
    fn end_of(&self, pod: &Pod) -> Option<Timestamp> {
        let started = pod.status.as_ref()?.start_time.as_ref()?.0;
        if phase_of(pod) == "Pending" {
            return pod.metadata.deletion_timestamp.as_ref().map(|time| time.0);
        }
        let own_end = started + SignedDuration::from_secs(self.runtimes[job_of(pod)]);
        let deleted_by = pod.metadata.deletion_timestamp.as_ref().map(|time| time.0);
        if is_finished(pod) { deleted_by } else { deleted_by.or(Some(own_end)) }
    }

    pub fn next_due(&self, api: &ApiServer, now: Timestamp) -> Option<Timestamp> {
        let creations = self.unfinished.iter().map(|job| job.creates_from);
        api.pods.values().filter_map(|pod| self.end_of(pod)).chain(creations).filter(|&at| at > now).min()
    }

    pub fn act(&mut self, api: &mut ApiServer, now: Timestamp) {
        let answers = |pod: &Pod| node_of(pod).is_none_or(|node| !api.dead_nodes.contains(node));
        let ending =
            api.pods.iter().filter(|(_, pod)| answers(pod) && self.end_of(pod).is_some_and(|end| end <= now));
        for name in ending.map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            let is_deleted = api.pods[&name].metadata.deletion_timestamp.is_some();
            // A container that is told to stop may well exit with 0.
            api.end_pod(&name, "Succeeded");
            if is_deleted {
                api.remove_pod(&name);
            }
        }
        self.unfinished.retain_mut(|job| job.reconcile(api, now));
    }
}

impl Controlled {
    /// Says whether it goes on.
    fn reconcile(&mut self, api: &mut ApiServer, now: Timestamp) -> bool {
        let name = self.wish.name.clone();
        self.count_ended_pods(api, now);
        let job = api.jobs.get(&name);
        let is_suspended = job.is_some_and(|job| job.spec.as_ref().unwrap().suspend == Some(true));
        let is_deleted = self.wish.has_object() && job.is_none();
        let failed_for_good = job
            .and_then(|job| job.status.as_ref()?.failed_indexes.as_ref())
            .map_or(0, |list| list.split(',').count());
        let remaining = self.wish.completions - self.succeeded - failed_for_good as u32;
        let parallelism =
            job.map_or(self.wish.pods, |job| job.spec.as_ref().unwrap().parallelism.unwrap() as u32);
        let wanted = if is_suspended || is_deleted { 0 } else { remaining.min(parallelism) as usize };

        while self.live.len() > wanted {
            api.evict_pod(&self.live.pop_last().unwrap(), self.wish.grace, now);
        }
        let may_create = !matches!(self.wish.owner, Owner::Nobody { .. }) || self.created < self.wish.pods;
        while self.live.len() < wanted && self.creates_from <= now && may_create {
            let (pod, Some(set)) = (format!("{name}-{:03}", self.created), self.next_set(api)) else { break };
            let is_new_task = !self.wish.has_object() && self.created >= self.wish.pods;
            let mut object = self.wish.pod_object(&pod, set, if is_new_task { now } else { self.submitted });
            // As the webhook does, for a Job that has moved to another queue.
            if let Some(moved) =
                api.jobs.get(&name).and_then(|job| Admission::of(&job.metadata)).filter(|own| own.moves > 0)
            {
                let inherited = Admission { job_uid: Some(name.clone()), ..moved };
                object.metadata.set_annotation(annotation::ADMISSION, to_stamp(&inherited));
            }
            api.put_pod(object);
            self.live.insert(pod);
            self.created += 1;
        }
        if self.wish.has_object() && !is_deleted {
            self.write_status(api, remaining, is_suspended);
        }
        if remaining == 0 {
            self.add_to_profile(api, now);
        }
        remaining > 0 && !is_deleted
    }

    /// The pod set that lacks a pod, unless that is the later one and the first is not bound yet.
    fn next_set(&self, api: &ApiServer) -> Option<&'static str> {
        let first: Vec<_> = self
            .live
            .iter()
            .map(|name| &api.pods[name])
            .filter(|pod| pod.metadata.label("set") == Some("first"))
            .collect();
        if self.wish.later() == 0
            || first.len() as u32 + self.first_succeeded < self.wish.pods - self.wish.later()
        {
            return Some("first");
        }
        first.iter().all(|pod| node_of(pod).is_some()).then_some("later")
    }

    fn count_ended_pods(&mut self, api: &ApiServer, now: Timestamp) {
        let mut has_lost_one = false;
        self.live.retain(|name| {
            let pod = api.pods.get(name);
            match pod.filter(|pod| pod.metadata.deletion_timestamp.is_none()).map(phase_of) {
                Some("Pending" | "Running") => return true,
                Some("Succeeded") => {
                    self.succeeded += 1;
                    self.first_succeeded += u32::from(api.pods[name].metadata.label("set") == Some("first"));
                }
                _ => has_lost_one = true,
            }
            false
        });
        if has_lost_one {
            self.creates_from = now + self.backoff;
        }
        // As an MPI job's controller does, it starts again from nothing once no member runs.
        let is_on_nodes =
            self.live.iter().any(|name| node_of(&api.pods[name]).is_some() && is_live(&api.pods[name]));
        if self.wish.owner == Owner::Other && !is_on_nodes && self.succeeded < self.wish.completions {
            self.succeeded = 0;
        }
    }

    fn write_status(&mut self, api: &mut ApiServer, remaining: u32, is_suspended: bool) {
        let counts = (self.succeeded, self.created, self.live.len(), remaining, is_suspended);
        if self.written.replace(counts) == Some(counts) {
            return;
        }
        let bound = api.bindings.iter().rev().find(|(_, pod)| job_of(pod) == self.wish.name);
        self.runs.begun = bound.map_or(0, |(_, pod)| run_number(pod));
        if is_suspended {
            self.runs.stopped = self.runs.begun;
        }
        let has_lost_pods = self.created > self.live.len() as u32 + self.succeeded;
        api.edit_job(&self.wish.name, |job| {
            let status = job.status.get_or_insert_default();
            status.succeeded = Some(self.succeeded as i32);
            if remaining == 0 {
                status.conditions =
                    serde_json::from_value(json!([{"type": "Complete", "status": "True"}])).unwrap();
            }
            if has_lost_pods {
                job.metadata.set_annotation(annotation::RUNS, to_stamp(&self.runs));
            }
        });
    }

    fn add_to_profile(&self, api: &mut ApiServer, now: Timestamp) {
        let Wish { workload: Some(workload), namespace, .. } = &self.wish else { return };
        let new = json!({"kind": "JobProfile", "apiVersion": "thorq.dev/v1alpha1", "spec": {"workload": workload},
            "metadata": {"name": workload, "namespace": namespace}, "status": {"runs": []}});
        let mut profile = api.resources.get(&("JobProfile".into(), workload.clone())).cloned().unwrap_or(new);
        let gang = if self.wish.is_sweep() { 1 } else { self.wish.pods };
        let run = ProfiledRun {
            finished: now,
            succeeded: true,
            runtime_seconds: self.wish.runtime,
            walltime_seconds: self.wish.walltime,
            milli_cpus: i64::from(1000 * self.wish.cpus * gang),
            ..ProfiledRun::default()
        };
        profile["status"]["runs"].as_array_mut().unwrap().push(json!(run));
        api.put_resource(profile);
    }
}
