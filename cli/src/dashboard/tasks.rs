//! The Jobs, workloads and lone pods that the user may list, kept current by watches.
//!
//! The plan knows tasks only by their aliases. A job of the plan that has no task here is somebody else's.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use kube::api::ListParams;
use kube::core::DynamicObject;
use kube::runtime::watcher::Config;
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use thorq_crds::admission::Admission;
use thorq_crds::api::{self, alias};
use thorq_crds::controls::Controls;
use thorq_crds::names::{Meta, annotation, label};
use thorq_crds::task::Ending;
use thorq_runtime::watch::{self, Change, Key};
use thorq_runtime::write::{Kind, Target};
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};

use super::reading::Freshness;
use crate::cluster::{AT_ONCE, Cluster, Scope, is_forbidden, valid_name};
use crate::savings::AdvisedJob;

/// How often it looks again for the namespaces and kinds that the user may list.
const CHECK_RIGHTS_EVERY: Duration = Duration::from_secs(30);
const LONGEST_CHECK: Duration = Duration::from_secs(60);
/// A user who may list and not watch has a watch that breaks after each list. That is no outage.
const LONGEST_BREAK: jiff::SignedDuration = jiff::SignedDuration::from_secs(20);
const MOST_NAMED_NAMESPACES: usize = 64;

/// What the lists of jobs need to know of a task.
pub struct Task {
    pub target: Target,
    /// As a table shows it: `etl` for a Job, and `rayjob/tune` for another kind.
    pub title: String,
    pub user: String,
    pub queue: String,
    pub submitted: Timestamp,
    pub ending: Option<Ending>,
    /// Once it has ended.
    pub cost: Option<f64>,
    advice: Option<Box<AdvisedJob>>,
    /// The kind and the name of each task that it depends on.
    pub waits_for: Vec<(String, String)>,
    /// Its names and the values of its labels, in lower case.
    pub search_text: String,
}

impl Task {
    /// None unless thorq has admitted the object as a job of its own.
    pub fn of(kind: Kind, object: &DynamicObject) -> Option<Self> {
        let meta = &object.metadata;
        let admission = Admission::of(meta).filter(|admission| admission.job_uid.is_none())?;
        let (target, user) = (Target::new(kind, meta), admission.user().into_owned());
        let title = title(&kind.to_string(), &target.key.name);
        let labels =
            meta.labels.iter().flatten().filter(|(name, _)| !label::OF_THORQ.contains(&name.as_str()));
        let words =
            [&title, &*target.key.namespace, &user].into_iter().chain(labels.map(|(_, value)| &**value));
        Some(Self {
            search_text: words.collect::<Vec<_>>().join(" ").to_lowercase(),
            waits_for: Controls::of(meta).after.into_iter().map(|other| (other.kind, other.name)).collect(),
            ending: kind.task(object).ok()?.ending,
            cost: meta.annotation(annotation::COST).and_then(|cost| cost.parse().ok()),
            advice: AdvisedJob::of(meta).map(Box::new),
            queue: admission.queue.name,
            submitted: admission.submitted,
            target,
            title,
            user,
        })
    }
}

/// The name of an object of `kind`, as a table shows it.
pub fn title(kind: &str, name: &str) -> String {
    if ["Job", ""].contains(&kind) { name.into() } else { format!("{}/{name}", kind.to_lowercase()) }
}

/// One kind in one namespace, or in all if that is empty.
type Watched = (Kind, String);

#[derive(Default)]
struct Progress {
    has_listed: bool,
    /// Since when it has been broken, and why.
    broken: Option<(Timestamp, String)>,
}

#[derive(Default)]
pub struct TaskIndex {
    by_alias: HashMap<String, Task>,
    /// None until the user's rights are known.
    watches: Option<BTreeMap<Watched, Progress>>,
    /// Why those could not be found out.
    trouble: Option<String>,
}

impl TaskIndex {
    pub fn insert(&mut self, task: Task) -> String {
        let alias = alias(&task.target.uid);
        self.by_alias.insert(alias.clone(), task);
        alias
    }

    /// In no order.
    pub fn all(&self) -> impl Iterator<Item = &Task> {
        self.by_alias.values()
    }

    /// Those of `job` that the user may see.
    pub fn of_job<'a>(&'a self, job: &api::Job) -> impl Iterator<Item = &'a Task> {
        job.tasks.iter().filter_map(|alias| self.by_alias.get(alias))
    }

    /// Those that have advice, the earliest first.
    pub fn advised(&self) -> Vec<AdvisedJob> {
        let mut advised: Vec<_> =
            self.all().filter_map(|task| Some((task.submitted, task.advice.as_deref()?))).collect();
        advised.sort_by_key(|&(submitted, _)| submitted);
        advised.into_iter().map(|(_, job)| job.clone()).collect()
    }

    fn watched_namespaces(&self) -> BTreeSet<&str> {
        self.watches.iter().flatten().map(|((_, namespace), _)| namespace.as_str()).collect()
    }

    /// Whether the user may list Jobs in the whole cluster.
    pub fn covers_the_cluster(&self) -> bool {
        self.watched_namespaces().contains("")
    }

    /// Whether the user's rights are known, and let them list jobs in no namespace that has been found.
    pub fn covers_nothing(&self) -> bool {
        self.watches.as_ref().is_some_and(BTreeMap::is_empty)
    }

    /// The namespaces that it covers.
    pub fn scope(&self) -> Scope {
        if self.covers_the_cluster() {
            return Scope::All;
        }
        Scope::Some(self.watched_namespaces().into_iter().map(String::from).collect())
    }

    /// The same by their names. If it covers the whole cluster, they are those that have a task.
    pub fn namespaces(&self) -> BTreeSet<String> {
        match self.scope() {
            Scope::Some(names) => names.into_iter().collect(),
            _ => self.all().map(|task| task.target.key.namespace.to_string()).collect(),
        }
    }

    pub fn freshness(&self) -> Freshness {
        let watches = || self.watches.iter().flat_map(BTreeMap::values);
        let breaks = watches().filter_map(|watch| watch.broken.clone());
        let outage =
            breaks.min().filter(|(since, _)| Timestamp::now().duration_since(*since) > LONGEST_BREAK);
        let (read_at, cause) = outage.unzip();
        Freshness {
            read_at,
            is_old: read_at.is_some(),
            is_awaited: self.watches.is_none() || watches().any(|watch| !watch.has_listed),
            trouble: cause.or(self.trouble.clone()),
        }
    }

    fn progress(&mut self, watched: &Watched) -> &mut Progress {
        self.watches.get_or_insert_default().entry(watched.clone()).or_default()
    }

    fn forget(&mut self, watched @ (kind, namespace): &Watched) {
        self.watches.get_or_insert_default().remove(watched);
        let is_of_it = |Target { kind: own, key, .. }: &Target| {
            own == kind && (namespace.is_empty() || *key.namespace == **namespace)
        };
        self.by_alias.retain(|_, task| !is_of_it(&task.target));
    }
}

#[derive(Default)]
pub struct Tasks {
    index: Arc<RwLock<TaskIndex>>,
    /// A user who may not list namespaces has to say which are theirs.
    named_namespaces: Mutex<indexmap::IndexSet<String>>,
    namespace_named: Notify,
}

impl Tasks {
    pub fn read(&self) -> RwLockReadGuard<'_, TaskIndex> {
        self.index.read()
    }

    /// Covers `namespace` too, if the user turns out to have rights there.
    pub fn try_namespace(&self, namespace: &str) {
        if valid_name(namespace).is_err() || self.read().covers_the_cluster() {
            return;
        }
        let mut named = self.named_namespaces.lock();
        if named.insert(namespace.into()) {
            let surplus = named.len().saturating_sub(MOST_NAMED_NAMESPACES);
            named.drain(..surplus);
            self.namespace_named.notify_one();
        }
    }

    pub async fn until_listed(&self) {
        while self.read().freshness().is_awaited {
            sleep(Duration::from_millis(20)).await;
        }
    }

    /// Keeps a watch on all that the user may list, and on nothing else.
    pub async fn follow(&self, cluster: &Cluster) -> Infallible {
        let mut running: BTreeMap<Watched, JoinHandle<()>> = BTreeMap::new();
        loop {
            let found = timeout(LONGEST_CHECK, self.listable(cluster)).await;
            match found.unwrap_or_else(|_| Err(anyhow!("the cluster does not answer"))) {
                Ok(listable) => self.watch_only(&listable, &mut running, cluster).await,
                Err(error) => {
                    self.index.write().trouble = Some(format!("{:#}", cluster.in_plain_words(error)))
                }
            }
            let _ = timeout(CHECK_RIGHTS_EVERY, self.namespace_named.notified()).await;
        }
    }

    async fn watch_only(
        &self,
        listable: &BTreeSet<Watched>,
        running: &mut BTreeMap<Watched, JoinHandle<()>>,
        cluster: &Cluster,
    ) {
        for (watched, handle) in running.extract_if(.., |watched, _| !listable.contains(watched)) {
            handle.abort();
            let _ = handle.await;
            self.index.write().forget(&watched);
        }
        let mut index = self.index.write();
        index.watches.get_or_insert_default();
        index.trouble = None;
        for watched in listable {
            index.progress(watched);
            let watch =
                || tokio::spawn(keep_current(self.index.clone(), cluster.client.clone(), watched.clone()));
            running.entry(watched.clone()).or_insert_with(watch);
        }
    }

    /// The kinds that are installed, in the namespaces where the user may list them.
    async fn listable(&self, cluster: &Cluster) -> Result<BTreeSet<Watched>> {
        let kinds = Kind::of_tasks(cluster.kinds().await?).filter(|&kind| kind != Kind::TaskGroup);
        let namespaces: BTreeSet<_> = match cluster.scope(!cluster.names_namespace).await? {
            Scope::All => [String::new()].into(),
            Scope::One => [cluster.namespace.clone()].into(),
            Scope::Some(found) => found.into_iter().chain(self.named_namespaces.lock().clone()).collect(),
        };
        let candidates = kinds.flat_map(|kind| namespaces.iter().map(move |name| (kind, name.clone())));
        let if_listable = async |(kind, namespace): Watched| match kind
            .api(&cluster.client, &namespace)
            .list_metadata(&ListParams::default().limit(1))
            .await
        {
            Err(error) if is_forbidden(&error) => Ok(None),
            // It is not installed, or its conversion webhook is down. That must not hide the Jobs.
            Err(kube::Error::Api(_)) if matches!(kind, Kind::Workload(_)) => Ok(None),
            listed => listed.map(|_| Some((kind, namespace))),
        };
        let found: Vec<_> = stream::iter(candidates).map(if_listable).buffered(AT_ONCE).try_collect().await?;
        Ok(found.into_iter().flatten().collect())
    }
}

async fn keep_current(index: Arc<RwLock<TaskIndex>>, client: kube::Client, watched: Watched) {
    let (kind, namespace) = (watched.0, &watched.1);
    // Most pods belong to a Job, and so are no tasks of their own.
    let lone_pods = format!("{},!batch.kubernetes.io/controller-uid", label::MANAGED);
    let which = if kind == Kind::Pod { Config::default().labels(&lone_pods) } else { watch::managed() };
    let mut changes =
        watch::watch_kind(&client, kind, namespace, which, move |object| Task::of(kind, &object));
    let mut aliases: HashMap<Key, String> = HashMap::new();
    while let Some(change) = changes.next().await {
        let mut index = index.write();
        match change {
            Change::Set(key, task) => {
                if let Some(former) = aliases.remove(&key) {
                    index.by_alias.remove(&former);
                }
                aliases.extend(task.map(|task| (key, index.insert(task))));
            }
            Change::Synced => *index.progress(&watched) = Progress { has_listed: true, broken: None },
            Change::Broke(cause) => {
                index.progress(&watched).broken.get_or_insert((Timestamp::now(), cause));
            }
        }
    }
}
