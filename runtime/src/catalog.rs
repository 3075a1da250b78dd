//! Keeps a [`Catalog`] current, and finds the quotas that count waiting pods.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Namespace;
use kube::core::{DeserializeGuard, PartialObjectMeta};
use kube::runtime::watcher::Config;
use kube::{Api, Client};
use thorq_crds::catalog::{Catalog, Entry};
use thorq_crds::names::{Meta, label};
use thorq_crds::quota::Quota;
use thorq_crds::{NodeWindow, ProjectShare, QueueTerms, TaskGroup, ThorQueue, WorkerPool};

use crate::watch::{Key, Need, Source, Watched, watch, watch_guarded};

/// What users declare, as against the work that they submit.
#[derive(Default)]
pub struct Declared {
    /// Queues, pools, projects and windows.
    pub catalog: Catalog,
    /// Task groups.
    pub groups: BTreeMap<Key, Entry<TaskGroup>>,
    /// The ResourceQuotas that limit pods.
    pub quotas: BTreeMap<Key, Quota>,
    /// The namespaces in which every job is queued, each with the queue that its label names.
    pub queued_namespaces: BTreeMap<Arc<str>, String>,
}

/// A change to [`Declared`].
#[expect(missing_docs, reason = "each is the object's key and its new state")]
pub enum Declaration {
    Queue(Key, Option<Entry<ThorQueue, QueueTerms>>),
    Pool(Key, Option<Entry<WorkerPool>>),
    Share(Key, Option<Entry<ProjectShare>>),
    Window(Key, Option<Entry<NodeWindow>>),
    Group(Key, Option<Entry<TaskGroup>>),
    Quota(Key, Option<Quota>),
    QueuedNamespace(Key, Option<String>),
}

/// The watches that feed [`Declared`]. `groups` says whether the caller needs the task groups.
pub fn watches<U: 'static>(client: &Client, groups: Need, tag: fn(Box<Declaration>) -> U) -> Vec<Source<U>> {
    let queues = watch_guarded::<ThorQueue, _>(client, Entry::from);
    let pools = watch_guarded::<WorkerPool, _>(client, Entry::from);
    let shares = watch_guarded::<ProjectShare, _>(client, Entry::from);
    let quotas = watch(Api::all(client.clone()), Default::default(), Quota::of);
    let namespaces = watch(Api::all(client.clone()), Config::default().labels(label::QUEUE), queue_of);
    let all = [
        Source::new("thorqueues", Need::Needed, queues, Declaration::Queue),
        Source::new("workerpools", Need::Needed, pools, Declaration::Pool),
        Source::new("projectshares", Need::Needed, shares, Declaration::Share),
        Source::new("taskgroups", groups, watch_guarded(client, Entry::plain), Declaration::Group),
        Source::new("resourcequotas", Need::Minor, quotas, Declaration::Quota),
        Source::new("namespaces", Need::Minor, namespaces, Declaration::QueuedNamespace),
    ];
    all.map(|source| source.map(move |change| tag(Box::new(change)))).into()
}

/// The watch of the NodeWindows, which only the planner needs.
pub fn watch_windows(client: &Client) -> Source<Declaration> {
    Source::new(
        "nodewindows",
        Need::Needed,
        watch_guarded::<NodeWindow, _>(client, Entry::from),
        Declaration::Window,
    )
}

/// All objects of a cluster-scoped kind as they are now, by name.
pub async fn list<K: Watched, V>(client: &Client) -> kube::Result<BTreeMap<String, Entry<K, V>>>
where
    Entry<K, V>: From<DeserializeGuard<K>>,
{
    let all = Api::<DeserializeGuard<K>>::all(client.clone()).list(&Default::default()).await?;
    Ok(all
        .into_iter()
        .map(Entry::from)
        .map(|entry| (entry.metadata.name.clone().unwrap_or_default(), entry))
        .collect())
}

fn queue_of(namespace: PartialObjectMeta<Namespace>) -> Option<String> {
    namespace.metadata.label(label::QUEUE).map(str::to_owned)
}

impl Declared {
    /// Takes in a change.
    pub fn apply(&mut self, change: Declaration) {
        match change {
            Declaration::Queue(key, queue) => set(&mut self.catalog.queues, key.name.to_string(), queue),
            Declaration::Pool(key, pool) => set(&mut self.catalog.pools, key.name.to_string(), pool),
            Declaration::Share(key, share) => set(&mut self.catalog.shares, key.name.to_string(), share),
            Declaration::Window(key, window) => set(&mut self.catalog.windows, key.name.to_string(), window),
            Declaration::Group(key, group) => set(&mut self.groups, key, group),
            Declaration::Quota(key, quota) => set(&mut self.quotas, key, quota),
            Declaration::QueuedNamespace(key, queue) => set(&mut self.queued_namespaces, key.name, queue),
        }
    }

    /// The group that the task `key` names, if it exists and can be used.
    pub fn group_of(&self, key: &Key, name: &Option<String>) -> Option<&TaskGroup> {
        self.groups.get(&key.sibling(name.as_ref()?))?.sound()
    }

    /// A ResourceQuota that counts the pods in the namespace of `key`.
    pub fn quota_beside(&self, key: &Key) -> Option<&str> {
        let (first, _) = self.quotas.range(key.sibling("")..).next()?;
        (first.namespace == key.namespace).then_some(&first.name)
    }
}

fn set<K: Ord, V>(map: &mut BTreeMap<K, V>, key: K, value: Option<V>) {
    match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    };
}

/// The JobProfile of `workload`, in the namespace of `task`. A label's value, which a workload is,
/// may have capitals and underscores, and a name may not.
pub fn profile_key(task: &Key, workload: &str) -> Key {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    if workload
        .split('.')
        .all(|part| !part.is_empty() && part.chars().all(plain) && part.trim_matches('-') == part)
    {
        return task.sibling(workload);
    }
    task.sibling(&format!(
        "{}-{}",
        workload.to_lowercase().replace(['_', '.'], "-"),
        crate::event::digest(workload)
    ))
}
