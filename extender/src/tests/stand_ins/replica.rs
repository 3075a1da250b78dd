//! One extender process, and the watches that feed it.

use std::collections::{BTreeSet, VecDeque};
use std::sync::LazyLock;

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::Job;
use kube::core::DeserializeGuard;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use thorq_crds::names::Meta;
use thorq_crds::placement::NodeFacts;
use thorq_crds::projects::Accounting;
use thorq_crds::quota::Quota;
use thorq_crds::{ProjectShare, ThorQueue, WorkerPool};
use thorq_policy::Seconds;
use thorq_runtime::catalog::Declaration;
use thorq_runtime::watch::{Key, Outage};
use thorq_runtime::write::Kind;
use thorq_workloads::Kinds;

use super::api_server::{ApiServer, Change};
use crate::index::{ClaimUpdate, Update, history_of};
use crate::messages::Message;
use crate::planner::Planner;
use crate::records::{DeviceClaim, DeviceClass, DeviceRequest, JobRecord, PodReader, Volume, VolumeClaim};

pub struct Replica {
    pub planner: Planner,
    /// The watch of pods, and all the others as one. Each keeps its own order.
    pub watches: [Watch; 2],
    /// Until then every change is lost. The watches then list afresh.
    broken_until: Option<Timestamp>,
    reader: PodReader,
    known_pods: BTreeSet<Key>,
    known_jobs: BTreeSet<Key>,
}

#[derive(Default)]
pub struct Watch {
    behind: VecDeque<Change>,
    pub late_until: Timestamp,
    /// So many of the next changes come twice.
    pub repeats: u32,
}

impl Replica {
    /// What projects' usage is averaged over.
    pub const WINDOW: Seconds = Seconds(3600);

    /// A new process that has listed all that exists, and does not lead.
    pub fn start(api: &ApiServer, now: Timestamp) -> Self {
        let planner = Planner::new(Accounting { window: Self::WINDOW, ..Accounting::default() });
        let (watches, reader, known_pods, known_jobs) = Default::default();
        let mut replica = Self { planner, watches, broken_until: None, reader, known_pods, known_jobs };
        replica.list(api, now);
        replica
    }

    pub fn break_watches(&mut self, until: Timestamp, now: Timestamp) {
        if self.broken_until.replace(until).is_none() {
            self.planner.handle(Message::Stale(Outage { resource: "pods", cause: "it broke".into() }), now);
        }
    }

    pub fn next_due(&self) -> Option<Timestamp> {
        let late = self.watches.iter().filter(|watch| !watch.behind.is_empty()).map(|watch| watch.late_until);
        self.broken_until.or(late.min())
    }

    /// Says whether the planner was told anything.
    pub fn receive(&mut self, changes: &[Change], api: &ApiServer, now: Timestamp) -> bool {
        if let Some(until) = self.broken_until {
            if until <= now {
                self.list(api, now);
            }
            return until <= now;
        }
        for change in changes {
            self.watches[usize::from(!matches!(change, Change::Pod(..)))].behind.push_back(change.clone());
        }
        let mut due = Vec::new();
        for watch in self.watches.iter_mut().filter(|watch| watch.late_until <= now) {
            for change in watch.behind.drain(..) {
                if watch.repeats > 0 {
                    watch.repeats -= 1;
                    due.push(change.clone());
                }
                due.push(change);
            }
        }
        let is_any = !due.is_empty();
        due.into_iter().for_each(|change| self.tell(change, now));
        is_any
    }

    fn list(&mut self, api: &ApiServer, now: Timestamp) {
        (self.broken_until, self.watches) = Default::default();
        let pods = self.known_pods.iter().filter(|key| !api.pods.contains_key(&*key.name));
        let jobs = self.known_jobs.iter().filter(|key| !api.jobs.contains_key(&*key.name));
        let gone = pods
            .map(|key| Change::Pod(key.clone(), None))
            .chain(jobs.map(|key| Change::Job(key.clone(), None)));
        for change in api.list().chain(gone).collect::<Vec<_>>() {
            self.tell(change, now);
        }
        self.planner.handle(Message::Synced, now);
    }

    fn read_job(&mut self, job: Job) -> Option<JobRecord> {
        static KINDS: LazyLock<Kinds> = LazyLock::new(|| {
            let kind = json!({"group": "example.com", "version": "v1", "resource": "workloads", "kind": "Workload",
                "suspend": "spec.suspend", "succeeded": [{"condition": "Complete"}]});
            json!([kind]).to_string().parse().unwrap()
        });
        match job.metadata.label("workload") {
            Some(_) => {
                self.reader.read_workload(KINDS.iter().next()?, serde_json::from_value(json!(job)).unwrap())
            }
            None => self.reader.read_job(job),
        }
    }

    fn tell(&mut self, change: Change, now: Timestamp) {
        let note = |known: &mut BTreeSet<Key>, key: &Key, exists: bool| {
            if exists { known.insert(key.clone()) } else { known.remove(key) }
        };
        let update = match change {
            Change::Pod(key, pod) => {
                note(&mut self.known_pods, &key, pod.is_some());
                Update::Pod(key, pod.and_then(|pod| self.reader.read(*pod)))
            }
            Change::Job(key, job) => {
                note(&mut self.known_jobs, &key, job.is_some());
                Update::Job(Kind::Job, key, job.and_then(|job| self.read_job(*job)).map(Box::new))
            }
            Change::Node(node) => Update::Node(Key::of(&node.metadata), Some(NodeFacts::of(&node))),
            Change::Resource(object) => read_resource(object),
        };
        self.planner.handle(Message::Update(update), now);
    }
}

fn read_resource(object: Value) -> Update {
    fn read<K: kube::Resource + DeserializeOwned>(object: Value) -> DeserializeGuard<K> {
        DeserializeGuard(Ok(typed(object)))
    }
    fn typed<K: DeserializeOwned>(object: Value) -> K {
        serde_json::from_value(object).unwrap()
    }
    let key = Key::of(&serde_json::from_value(object["metadata"].clone()).unwrap());
    let claim = |update| Update::Claim(key.clone(), update);
    let declaration = match object["kind"].as_str().unwrap() {
        "JobProfile" => return Update::Profile(key, Some(history_of(read(object).0.unwrap()))),
        "PersistentVolumeClaim" => {
            return claim(ClaimUpdate::VolumeClaim(Some(VolumeClaim::of(typed(object)))));
        }
        "PersistentVolume" => return claim(ClaimUpdate::Volume(Volume::of(typed(object)))),
        "ResourceClaim" => {
            return claim(ClaimUpdate::DeviceClaim(Some(DeviceClaim::of(typed(object)).into())));
        }
        "ResourceClaimTemplate" => {
            return claim(ClaimUpdate::Template(Some(DeviceRequest::all_of(&typed(
                object["spec"]["spec"].clone(),
            )))));
        }
        "DeviceClass" => return claim(ClaimUpdate::Class(Some(DeviceClass::of(typed(object))))),
        "ResourceSlice" => return claim(ClaimUpdate::Slice(Some(typed(object["spec"].clone())))),
        "WorkerPool" => Declaration::Pool(key, Some(read::<WorkerPool>(object).into())),
        "ResourceQuota" => Declaration::Quota(key, Quota::of(serde_json::from_value(object).unwrap())),
        "Namespace" => Declaration::QueuedNamespace(key, Some("q".into())),
        "ThorQueue" => Declaration::Queue(key, Some(read::<ThorQueue>(object).into())),
        _ => Declaration::Share(key, Some(read::<ProjectShare>(object).into())),
    };
    Update::Declared(Box::new(declaration))
}
