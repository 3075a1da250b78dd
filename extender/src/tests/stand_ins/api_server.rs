//! A stand-in for the API server. It also bears witness to every binding.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Node, Pod, PodStatus};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::{Value, json};
use thorq_crds::names::{Meta, annotation, to_stamp};
use thorq_crds::requests;
use thorq_runtime::watch::Key;
use thorq_runtime::write::Kind;

use crate::writes::{JobWrite, Outcome, PodWrite, Step, Write};

/// An object as it is after a change. A pod or a Job that is gone has only its key.
#[derive(Clone)]
pub enum Change {
    Pod(Key, Option<Box<Pod>>),
    Job(Key, Option<Box<Job>>),
    Node(Box<Node>),
    /// One of thorq's resources.
    Resource(Value),
}

/// Objects are by name, whatever their namespace.
#[derive(Default)]
pub struct ApiServer {
    pub pods: BTreeMap<String, Pod>,
    pub jobs: BTreeMap<String, Job>,
    pub nodes: BTreeMap<String, Node>,
    /// By kind and name.
    pub resources: BTreeMap<(String, String), Value>,
    /// When each pod was bound, and the pod as it was then.
    pub bindings: Vec<(Timestamp, Pod)>,
    /// The nodes on which no pod begins to run.
    pub bad_nodes: BTreeSet<String>,
    /// The nodes whose kubelet does not answer, so that no pod leaves them.
    pub dead_nodes: BTreeSet<String>,
    changes: Vec<Change>,
}

pub fn node_of(pod: &Pod) -> Option<&str> {
    pod.spec.as_ref()?.node_name.as_deref()
}

/// The name of the wish that it is a pod of.
pub fn job_of(pod: &Pod) -> &str {
    pod.metadata.label("job").unwrap()
}

pub fn phase_of(pod: &Pod) -> &str {
    pod.status.as_ref().and_then(|status| status.phase.as_deref()).unwrap_or("Pending")
}

pub fn is_finished(pod: &Pod) -> bool {
    matches!(phase_of(pod), "Succeeded" | "Failed")
}

pub fn is_live(pod: &Pod) -> bool {
    pod.metadata.deletion_timestamp.is_none() && !is_finished(pod)
}

pub fn cpus_of(pod: &Pod) -> i64 {
    let resources = pod.spec.as_ref().unwrap().containers[0].resources.as_ref().unwrap();
    resources.requests.as_ref().unwrap()[requests::CPU].0.parse().unwrap()
}

impl ApiServer {
    pub fn new(site: &str) -> Self {
        let mut api = Self::default();
        for object in thorq_crds::yaml::documents(site).unwrap() {
            if object["kind"] == "Node" {
                let node: Node = serde_json::from_value(object).unwrap();
                api.nodes.insert(node.metadata.name.clone().unwrap(), node);
            } else {
                api.put_resource(object);
            }
        }
        api
    }

    pub fn take_changes(&mut self) -> Vec<Change> {
        std::mem::take(&mut self.changes)
    }

    /// All that exists.
    pub fn list(&self) -> impl Iterator<Item = Change> {
        let pods =
            self.pods.values().map(|pod| Change::Pod(Key::of(&pod.metadata), Some(pod.clone().into())));
        let jobs =
            self.jobs.values().map(|job| Change::Job(Key::of(&job.metadata), Some(job.clone().into())));
        let nodes = self.nodes.values().map(|node| Change::Node(node.clone().into()));
        pods.chain(jobs).chain(nodes).chain(self.resources.values().cloned().map(Change::Resource))
    }

    pub fn put_resource(&mut self, object: Value) {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        self.resources.insert((text(&object["kind"]), text(&object["metadata"]["name"])), object.clone());
        self.changes.push(Change::Resource(object));
    }

    pub fn put_pod(&mut self, pod: Pod) {
        self.changes.push(Change::Pod(Key::of(&pod.metadata), Some(pod.clone().into())));
        self.pods.insert(pod.metadata.name.clone().unwrap(), pod);
    }

    pub fn put_job(&mut self, job: Job) {
        self.changes.push(Change::Job(Key::of(&job.metadata), Some(job.clone().into())));
        self.jobs.insert(job.metadata.name.clone().unwrap(), job);
    }

    pub fn edit_pod(&mut self, name: &str, edit: impl FnOnce(&mut Pod)) {
        let mut pod = self.pods[name].clone();
        edit(&mut pod);
        self.put_pod(pod);
    }

    pub fn edit_job(&mut self, name: &str, edit: impl FnOnce(&mut Job)) {
        let mut job = self.jobs[name].clone();
        edit(&mut job);
        self.put_job(job);
    }

    /// `phase` is `Succeeded` or `Failed`.
    pub fn end_pod(&mut self, name: &str, phase: &str) {
        self.edit_pod(name, |pod| pod.status.get_or_insert_default().phase = Some(phase.into()));
    }

    /// A pod that runs on a node stays for its grace period.
    pub fn evict_pod(&mut self, name: &str, grace_seconds: i64, now: Timestamp) {
        if node_of(&self.pods[name]).is_none() || is_finished(&self.pods[name]) {
            return self.remove_pod(name);
        }
        let deadline = Time(now + SignedDuration::from_secs(grace_seconds));
        // A grace period can be cut short, and not made longer.
        let sooner = self.pods[name].metadata.deletion_timestamp.clone().into_iter().chain([deadline]).min();
        self.edit_pod(name, |pod| pod.metadata.deletion_timestamp = sooner);
    }

    pub fn remove_pod(&mut self, name: &str) {
        let pod = self.pods.remove(name).unwrap();
        self.changes.push(Change::Pod(Key::of(&pod.metadata), None));
    }

    pub fn remove_job(&mut self, name: &str) {
        let job = self.jobs.remove(name).unwrap();
        self.changes.push(Change::Job(Key::of(&job.metadata), None));
    }

    /// A user's edit, with what the webhook makes of it.
    pub fn set_suspended(&mut self, job: &str, is_suspended: bool) {
        if is_suspended == self.is_suspended(job) {
            return;
        }
        let joins_queue =
            self.is_held(job) && self.jobs[job].metadata.annotation(annotation::POD_SETS).is_some();
        self.edit_job(job, |job| {
            job.metadata.generation = job.metadata.generation.map(|last| last + 1);
            job.metadata.remove_annotation(annotation::SUSPENDED);
            job.spec.as_mut().unwrap().suspend = Some(is_suspended || joins_queue);
            if joins_queue {
                job.metadata.set_annotation(annotation::SUSPENDED, "{}");
            }
        });
    }

    pub fn is_suspended(&self, job: &str) -> bool {
        self.jobs[job].spec.as_ref().unwrap().suspend == Some(true)
    }

    /// Whether its user has suspended it.
    pub fn is_held(&self, job: &str) -> bool {
        self.is_suspended(job) && self.jobs[job].metadata.annotation(annotation::SUSPENDED).is_none()
    }

    pub fn set_cordoned(&mut self, name: &str, is_cordoned: bool) {
        let node = self.nodes.get_mut(name).unwrap();
        node.spec.get_or_insert_default().unschedulable = Some(is_cordoned);
        self.changes.push(Change::Node(node.clone().into()));
    }

    pub fn schedulable_nodes(&self) -> impl Iterator<Item = Arc<str>> {
        let is_cordoned =
            |node: &Node| node.spec.as_ref().is_some_and(|spec| spec.unschedulable == Some(true));
        self.nodes.iter().filter(move |(_, node)| !is_cordoned(node)).map(|(name, _)| name.as_str().into())
    }

    pub fn write(&mut self, write: &Write, now: Timestamp) -> Outcome {
        match write {
            Write::Pod(write) => return self.write_pod(write, now),
            Write::Job(write) => return self.write_job(write, now),
            Write::Status(target, status) => {
                let mut object =
                    self.resources[&(target.kind.to_string(), target.key.name.to_string())].clone();
                json_patch::merge(&mut object["status"], status);
                self.put_resource(object);
            }
            Write::Event(_) | Write::Ungate(_) => {}
        }
        Outcome::Done
    }

    fn write_job(&mut self, write: &JobWrite, now: Timestamp) -> Outcome {
        let name = &*write.target.key.name;
        if write.target.kind == Kind::Pod && !self.pods.contains_key(name) {
            return Outcome::Overtaken;
        }
        let Some(patch) = write.patch() else {
            self.evict_pod(name, write.grace_period().map_or(5, i64::from), now);
            return Outcome::Done;
        };
        if write.target.kind == Kind::Pod {
            self.edit_pod(name, |pod| *pod = merged(pod, &patch));
            return Outcome::Done;
        }
        let is_guarded = write.is_guarded();
        let for_job =
            |job: &Job| if is_guarded { write.guarded_patch(&job.metadata, now) } else { Some(patch) };
        let Some(patch) = self.jobs.get(name).and_then(for_job) else { return Outcome::Overtaken };
        self.edit_job(name, |job| {
            *job = merged(job, &patch);
            job.metadata.generation = job.metadata.generation.map(|last| last + i64::from(is_guarded));
        });
        Outcome::Done
    }

    fn write_pod(&mut self, PodWrite { pod, booking, step, .. }: &PodWrite, now: Timestamp) -> Outcome {
        let name = &*pod.key.name;
        let Some(present) = self.pods.get(name) else { return Outcome::Overtaken };
        if *step == Step::Bind
            && (node_of(present).is_some() || present.metadata.deletion_timestamp.is_some())
        {
            return Outcome::Overtaken;
        }
        let phase = if self.bad_nodes.contains(&*booking.node) { "Pending" } else { "Running" };
        self.edit_pod(name, |pod| {
            if *step == Step::Unplan {
                let annotations = pod.metadata.annotations.as_mut().unwrap();
                return annotations
                    .retain(|key, _| ![annotation::NODE, annotation::ATTEMPT].contains(&key.as_str()));
            }
            pod.metadata.set_annotation(annotation::NODE, &*booking.node);
            pod.metadata.set_annotation(annotation::ATTEMPT, to_stamp(&booking.attempt));
            pod.spec.as_mut().unwrap().scheduling_gates = None;
            if *step == Step::Bind {
                pod.spec.as_mut().unwrap().node_name = Some(booking.node.to_string());
                let start_time = Some(Time(Timestamp::from_second(now.as_second()).unwrap()));
                pod.status =
                    Some(PodStatus { phase: Some(phase.into()), start_time, ..PodStatus::default() });
            }
        });
        if *step == Step::Bind {
            self.bindings.push((now, self.pods[name].clone()));
            self.check_capacity(&booking.node);
        }
        Outcome::Done
    }

    fn check_capacity(&self, node: &str) {
        let tenants = self.pods.values().filter(|pod| node_of(pod) == Some(node) && !is_finished(pod));
        let used: i64 = tenants.map(cpus_of).sum();
        let has =
            requests::amounts(&self.nodes[node].status.as_ref().unwrap().allocatable)[requests::CPU] / 1000;
        assert!(used <= has, "node {node} is overcommitted: {used} of {has} CPUs");
    }
}

fn merged<T: serde::Serialize + serde::de::DeserializeOwned>(object: &T, patch: &Value) -> T {
    let mut object = json!(object);
    json_patch::merge(&mut object, patch);
    serde_json::from_value(object).unwrap()
}
