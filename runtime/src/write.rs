//! Writes to the API server.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ApiResource, DeleteParams, DynamicObject, Patch, PatchParams, Preconditions};
use kube::core::dynamic::ParseDynamicObjectError;
use kube::{Api, Client};
use serde_json::{Value, json};
use thorq_crds::dependency::Dependency;
use thorq_crds::names::FINALIZER;
use thorq_crds::task::Task;
use thorq_crds::{NodeWindow, ProjectShare, TaskGroup, ThorQueue, WorkerPool};
use thorq_workloads::{FieldPath, Kinds, WorkloadKind};

use crate::watch::Key;

/// The kinds that thorq writes to, or reports on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[expect(missing_docs, reason = "the names are Kubernetes' own")]
pub enum Kind {
    Job,
    Pod,
    TaskGroup,
    ThorQueue,
    WorkerPool,
    ProjectShare,
    NodeWindow,
    Workload(&'static WorkloadKind),
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.resource().kind)
    }
}

impl Kind {
    /// The field that keeps its controller from making pods, if it has one.
    pub fn suspend_field(self) -> Option<FieldPath> {
        match self {
            Self::Job => Some(FieldPath::new("spec.suspend")),
            Self::Workload(kind) => kind.suspend.clone(),
            _ => None,
        }
    }

    /// Its name, and its API group.
    pub fn name_and_group(self) -> (&'static str, &'static str) {
        match self {
            Self::Job => ("Job", "batch"),
            Self::Pod => ("Pod", ""),
            Self::TaskGroup => ("TaskGroup", "thorq.dev"),
            Self::ThorQueue => ("ThorQueue", "thorq.dev"),
            Self::WorkerPool => ("WorkerPool", "thorq.dev"),
            Self::ProjectShare => ("ProjectShare", "thorq.dev"),
            Self::NodeWindow => ("NodeWindow", "thorq.dev"),
            Self::Workload(kind) => (&kind.kind, &kind.group),
        }
    }

    /// The kinds that a job can wait for, and that commands take.
    pub fn of_tasks(workloads: Kinds) -> impl Iterator<Item = Self> {
        [Self::Job, Self::Pod, Self::TaskGroup].into_iter().chain(workloads.iter().map(Self::Workload))
    }

    /// The one of those that kubectl would take `word` for.
    pub fn named(word: &str, workloads: Kinds) -> Option<Self> {
        let word = word.to_lowercase();
        // Another project may call its kind Job too, and is then named with its group.
        let is_plain_job = ["job", "jobs", "job.batch", "jobs.batch"].contains(&word.as_str());
        let workload = if is_plain_job { None } else { workloads.named(&word) };
        match (workload, word.split('.').next().unwrap_or_default().trim_end_matches('s')) {
            (Some(workload), _) => Some(Self::Workload(workload)),
            (None, "job") => Some(Self::Job),
            (None, "pod" | "po") => Some(Self::Pod),
            (None, "taskgroup") => Some(Self::TaskGroup),
            _ => None,
        }
    }

    /// The kind that `dependency` waits for, unless it is a workload kind that is not among `workloads`.
    pub fn awaited_by(dependency: &Dependency, workloads: Kinds) -> Option<Self> {
        Self::of_tasks(workloads).find(|kind| kind.name_and_group() == (&dependency.kind, &dependency.group))
    }

    /// The task of a Job, a workload or a pod of this kind.
    pub fn task(self, object: &DynamicObject) -> Result<Task, ParseDynamicObjectError> {
        Ok(match self {
            Self::Job => Task::of_job(&object.clone().try_parse()?),
            Self::Pod => Task::of_pod(&object.clone().try_parse()?),
            Self::Workload(kind) => kind.task(&object.metadata, &object.data),
            _ => Task::of_meta(&object.metadata),
        })
    }

    /// Its objects in `namespace`; or if that is empty, in the whole cluster.
    pub fn api(self, client: &Client, namespace: &str) -> Api<DynamicObject> {
        match namespace {
            "" => Api::all_with(client.clone(), &self.resource()),
            _ => Api::namespaced_with(client.clone(), namespace, &self.resource()),
        }
    }

    /// As kube's dynamic API names it.
    pub fn resource(self) -> ApiResource {
        match self {
            Self::Workload(kind) => kind.api_resource(),
            Self::Job => ApiResource::erase::<Job>(&()),
            Self::Pod => ApiResource::erase::<Pod>(&()),
            Self::TaskGroup => ApiResource::erase::<TaskGroup>(&()),
            Self::ThorQueue => ApiResource::erase::<ThorQueue>(&()),
            Self::WorkerPool => ApiResource::erase::<WorkerPool>(&()),
            Self::ProjectShare => ApiResource::erase::<ProjectShare>(&()),
            Self::NodeWindow => ApiResource::erase::<NodeWindow>(&()),
        }
    }
}

/// One particular object: another of the same name is not it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Target {
    /// Its kind.
    pub kind: Kind,
    /// Its namespace and name.
    pub key: Key,
    /// Its UID.
    pub uid: Arc<str>,
}

/// What became of a write that did not fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Written {
    /// It was made.
    Done,
    /// The object has changed or gone since it was read. A watch will say how.
    Overtaken,
}

impl Target {
    /// The object with this metadata.
    pub fn new(kind: Kind, meta: &kube::core::ObjectMeta) -> Self {
        Self { kind, key: Key::of(meta), uid: meta.uid.as_deref().unwrap_or_default().into() }
    }

    fn api(&self, client: &Client) -> Api<DynamicObject> {
        self.kind.api(client, &self.key.namespace)
    }

    /// The whole object as it is now, unless it is gone.
    pub async fn get(&self, client: &Client) -> kube::Result<Option<DynamicObject>> {
        let found = self.api(client).get_opt(&self.key.name).await?;
        Ok(found.filter(|found| found.metadata.uid.as_deref() == Some(&self.uid)))
    }

    /// Its metadata as it is now, unless it is gone.
    pub async fn metadata(&self, client: &Client) -> kube::Result<Option<kube::core::ObjectMeta>> {
        let found = self.api(client).get_metadata_opt(&self.key.name).await?.map(|found| found.metadata);
        Ok(found.filter(|meta| meta.uid.as_deref() == Some(&self.uid)))
    }

    /// Applies a merge patch; to a pod, a strategic one, which can lift one gate of several.
    pub async fn patch(&self, client: &Client, mut patch: Value) -> kube::Result<Written> {
        patch["metadata"]["uid"] = json!(self.uid);
        let patch = if self.kind == Kind::Pod { Patch::Strategic(patch) } else { Patch::Merge(patch) };
        outcome(self.api(client).patch_metadata(&self.key.name, &PatchParams::default(), &patch).await)
    }

    /// Deletes it, with its usual grace period unless one is given.
    pub async fn delete(&self, client: &Client, grace_period_seconds: Option<u32>) -> kube::Result<Written> {
        let only_this = Preconditions { uid: Some(self.uid.to_string()), resource_version: None };
        let params =
            DeleteParams { grace_period_seconds, ..DeleteParams::default().preconditions(only_this) };
        outcome(self.api(client).delete(&self.key.name, &params).await)
    }

    /// The metadata of a patch that removes thorq's finalizer from `finalizers`, as read at `version`.
    pub fn without_finalizer(&self, finalizers: &[String], version: &str) -> Value {
        if self.kind == Kind::Pod {
            // A strategic patch merges lists.
            return json!({"$deleteFromPrimitiveList/finalizers": [FINALIZER]});
        }
        let others: Vec<_> = finalizers.iter().filter(|each| *each != FINALIZER).collect();
        json!({"finalizers": others, "resourceVersion": version})
    }

    /// Applies a merge patch through the status subresource.
    pub async fn patch_status(&self, client: &Client, mut patch: Value) -> kube::Result<Written> {
        patch["metadata"]["uid"] = json!(self.uid);
        let patch = Patch::Merge(patch);
        outcome(self.api(client).patch_status(&self.key.name, &PatchParams::default(), &patch).await)
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.kind, self.key.name)
    }
}

/// Whether the API server understood a request and said no, so that it is little use to ask again soon.
pub fn is_refusal(error: &kube::Error) -> bool {
    matches!(error, kube::Error::Api(status) if (400..500).contains(&status.code) && ![408, 409, 429].contains(&status.code))
}

/// How long to wait before a write that has been refused so many times is tried again. It is never
/// given up: a right can be granted, or an admission policy lifted, with no change that thorq watches.
pub fn pause_after_refusals(count: u32) -> Duration {
    (Duration::from_secs(1) * 2u32.saturating_pow(count)).min(Duration::from_secs(900))
}

/// Tells a write that was overtaken from one that failed.
pub fn outcome<T>(result: kube::Result<T>) -> kube::Result<Written> {
    match result {
        Ok(_) => Ok(Written::Done),
        Err(kube::Error::Api(status)) if [404, 409].contains(&status.code) => Ok(Written::Overtaken),
        Err(kube::Error::Api(status)) if status.code == 422 && status.message.contains("metadata.uid") => {
            Ok(Written::Overtaken)
        }
        Err(error) => Err(error),
    }
}
