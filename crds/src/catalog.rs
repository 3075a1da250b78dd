//! The cluster's queues, pools, projects and windows, and who wins where two claim the same thing.

use std::collections::BTreeMap;

use kube::ResourceExt;
use kube::core::{DeserializeGuard, ObjectMeta};

use crate::selector::Labels;
use crate::{NodeWindow, ProjectShare, QueueTerms, Readiness, ThorQueue, WorkerPool, names};

/// An object as it was read from the API server, where one that is malformed must stop no other.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry<K, V = ()> {
    /// Its metadata, which can always be read.
    pub metadata: ObjectMeta,
    /// The object, unless it does not even have its type's shape.
    pub object: Option<K>,
    /// What was made of it, or what is wrong with it.
    pub verdict: Result<V, String>,
}

impl<K: kube::Resource, V> Entry<K, V> {
    /// Judges what was read.
    pub fn new<E: ToString>(read: DeserializeGuard<K>, judge: impl FnOnce(&K) -> Result<V, E>) -> Self {
        match read.0 {
            Ok(object) => Self {
                metadata: object.meta().clone(),
                verdict: judge(&object).map_err(|problem| problem.to_string()),
                object: Some(object),
            },
            Err(invalid) => Self { metadata: invalid.metadata, object: None, verdict: Err(invalid.error) },
        }
    }

    /// The object, if it can be used.
    pub fn sound(&self) -> Option<&K> {
        if self.verdict.is_ok() { self.object.as_ref() } else { None }
    }

    /// The `Ready` condition of an object that cannot be used, else what `judge` makes of it.
    pub fn readiness(&self, judge: impl FnOnce(&K) -> Readiness) -> Readiness {
        match (&self.verdict, &self.object) {
            (Ok(_), Some(object)) => judge(object),
            (verdict, _) => {
                Readiness::not_ready("Malformed", verdict.as_ref().err().cloned().unwrap_or_default())
            }
        }
    }
}

impl<K: kube::Resource> Entry<K> {
    /// For a type of which every value that has the right shape can be used.
    pub fn plain(read: DeserializeGuard<K>) -> Self {
        Self::new(read, |_| Ok::<_, String>(()))
    }
}

impl From<DeserializeGuard<ThorQueue>> for Entry<ThorQueue, QueueTerms> {
    fn from(read: DeserializeGuard<ThorQueue>) -> Self {
        Self::new(read, ThorQueue::terms)
    }
}

impl From<DeserializeGuard<WorkerPool>> for Entry<WorkerPool> {
    fn from(read: DeserializeGuard<WorkerPool>) -> Self {
        Self::new(read, |pool| pool.spec.validate())
    }
}

impl From<DeserializeGuard<ProjectShare>> for Entry<ProjectShare> {
    fn from(read: DeserializeGuard<ProjectShare>) -> Self {
        Self::new(read, |share| share.spec.validate())
    }
}

impl From<DeserializeGuard<NodeWindow>> for Entry<NodeWindow> {
    fn from(read: DeserializeGuard<NodeWindow>) -> Self {
        Self::new(read, |window| window.times().map(drop))
    }
}

/// The cluster-scoped resources, by name.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    /// The ThorQueues.
    pub queues: BTreeMap<String, Entry<ThorQueue, QueueTerms>>,
    /// The WorkerPools.
    pub pools: BTreeMap<String, Entry<WorkerPool>>,
    /// The ProjectShares.
    pub shares: BTreeMap<String, Entry<ProjectShare>>,
    /// The NodeWindows.
    pub windows: BTreeMap<String, Entry<NodeWindow>>,
}

impl Catalog {
    /// The queues that can be used, by name.
    pub fn sound_queues(&self) -> impl Iterator<Item = (&ThorQueue, &QueueTerms)> {
        self.queues.values().filter_map(|entry| Some((entry.object.as_ref()?, entry.verdict.as_ref().ok()?)))
    }

    /// The queue that takes the jobs that name none and match no selector.
    pub fn default_queue(&self) -> Option<(&ThorQueue, &QueueTerms)> {
        self.sound_queues().find(|(queue, _)| queue.spec.default)
    }

    /// The queue whose `podSelector` takes a pod with these labels.
    pub fn queue_selecting(&self, labels: &Labels) -> Option<(&ThorQueue, &QueueTerms)> {
        let selects =
            |queue: &ThorQueue| queue.spec.pod_selector.iter().any(|s| !s.is_empty() && s.matches(labels));
        self.sound_queues().find(|(queue, _)| selects(queue))
    }

    /// The pool of this name, if it can be used.
    pub fn pool(&self, name: &str) -> Option<&WorkerPool> {
        self.pools.get(name)?.sound()
    }

    /// The pool that a node with these labels belongs to.
    pub fn pool_of_node(&self, labels: &Labels) -> Option<&WorkerPool> {
        // A malformed pool keeps its nodes, or they would fall to jobs that were not meant for them.
        let pools = self.pools.values().filter_map(|entry| entry.object.as_ref());
        let selecting = pools.filter(|pool| pool.spec.node_selector.matches(labels));
        selecting.min_by_key(|pool| pool.spec.node_selector.is_empty())
    }

    /// The project that a namespace belongs to.
    pub fn project_of(&self, namespace: &str) -> Option<&ProjectShare> {
        let lists = |share: &&ProjectShare| share.spec.namespaces.iter().any(|each| each == namespace);
        self.shares
            .values()
            .filter_map(Entry::sound)
            .find(lists)
            .or_else(|| self.shares.get(names::DEFAULT)?.sound())
    }

    /// The parent of `share`. If it cannot have the one that it names, it stands at the top, and this says why.
    pub fn parent_of(&self, share: &ProjectShare) -> Result<Option<&ProjectShare>, Readiness> {
        let named = |child: &ProjectShare| self.shares.get(child.spec.parent.as_ref()?)?.sound();
        let Some(name) = &share.spec.parent else { return Ok(None) };
        let Some(parent) = named(share) else {
            let message =
                format!("its parent {name} is missing or malformed, so it stands at the top meanwhile");
            return Err(Readiness::not_ready("ParentMissing", message));
        };
        let above = || std::iter::successors(Some(parent), |child| named(child)).take(self.shares.len());
        let Some(steps) = above().position(|each| each.metadata.name == share.metadata.name) else {
            return Ok(Some(parent));
        };
        let cycle: Vec<_> =
            [share].into_iter().chain(above().take(steps + 1)).map(ResourceExt::name_any).collect();
        let message =
            format!("its parents form a cycle ({}), so it stands at the top meanwhile", cycle.join(" > "));
        Err(Readiness::not_ready("ParentCycle", message))
    }

    /// The project of `namespace`, its parent, and so on to the top.
    pub fn projects_above(&self, namespace: &str) -> impl Iterator<Item = &ProjectShare> {
        std::iter::successors(self.project_of(namespace), |child| self.parent_of(child).ok()?)
    }

    /// The keyword, if any, for which `pool` excludes the project of `namespace`.
    pub fn excluding_keyword(&self, pool: &str, namespace: &str) -> Option<&str> {
        self.pool(pool)?.spec.excluding_keyword(self.project_of(namespace)?)
    }

    /// The `Ready` condition of a well-formed queue.
    pub fn queue_readiness(&self, queue: &ThorQueue) -> Readiness {
        let (name, spec) = (queue.name_any(), &queue.spec);
        let earlier =
            || self.sound_queues().map(|(other, _)| other).take_while(|other| other.name_any() < name);
        let overlaps = |other: &&ThorQueue| {
            spec.pod_selector.iter().zip(&other.spec.pod_selector).any(|(ours, theirs)| ours.overlaps(theirs))
        };
        if name == names::AUTO {
            Readiness::not_ready(
                "ReservedName",
                "as a label, auto lets thorq choose, so no job can name this queue",
            )
        } else if self.pool(&spec.pool).is_none() {
            let message =
                format!("WorkerPool {} is missing or malformed; the queue's jobs wait for it", spec.pool);
            Readiness::not_ready("PoolMissing", message)
        } else if let Some(winner) = earlier().find(|other| spec.default && other.spec.default) {
            let message = format!("{} is a default queue too, and comes first by name", winner.name_any());
            Readiness::not_ready("DefaultConflict", message)
        } else if let Some(winner) = earlier().find(overlaps) {
            let message =
                format!("pods that also match the podSelector of {} go to that queue", winner.name_any());
            Readiness::not_ready("SelectorConflict", message)
        } else if spec.paused {
            Readiness::ready("Paused", "the queue accepts jobs, and starts none")
        } else {
            Readiness::ready("Active", "the queue accepts and starts jobs")
        }
    }
}
