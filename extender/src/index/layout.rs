//! From the nodes and the catalog to the engine's layout.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use k8s_openapi::api::core::v1::Toleration;
use thorq_crds::catalog::Catalog;
use thorq_crds::placement::NodeFacts;
use thorq_crds::pool_nodes::{self, BarredNodes, PoolNodes};
use thorq_crds::projects::{Accounting, Projects, QuotasByLimit};
use thorq_crds::requests::Amounts;
use thorq_engine::job::PoolId;
use thorq_engine::state::{ForeignPods, Layout, PoolLayout, ShapeLayout};
use thorq_engine::window::Window;
use thorq_policy::{Exclusion, Limit, LimitId, NodeId, Seconds, ShapeId, TermPart, Timestamp};

use super::claims::Inventory;
use super::ids::Ids;
use super::plugins::Policies;
use crate::records::PodRecord;

/// A pod's walltime begins a moment after it is planned, and that must not carry it into a window.
const TIME_TO_START: Seconds = Seconds(3);

/// What is worked out from the nodes, queues, pools and projects, and kept until they change.
#[derive(Default)]
pub struct ClusterLayout {
    /// By name, malformed pools too.
    pub pools: BTreeMap<String, PoolNodes>,
    pub projects: Projects,
    /// Of the pools that can be used. They are numbered in the order of their names.
    pub pool_ids: BTreeMap<String, PoolId>,
    /// By the queue's name.
    pub queue_limits: HashMap<String, LimitId>,
    /// By the pool's id.
    pub lacking: Vec<Lacking>,
    /// By the pool's id.
    tolerations: Vec<Vec<Toleration>>,
    /// How many shapes the engine has been told of.
    shape_count: usize,
}

/// What the reasons of a pool's jobs need, and its snapshot does not say.
#[derive(Clone, Default)]
pub struct Lacking {
    /// For each shape that asks for a resource which no node has, that resource.
    pub resources: HashMap<ShapeId, String>,
    /// For each shape that a taint or a node's state keeps off nodes, those nodes.
    pub barred: HashMap<ShapeId, Arc<BarredNodes>>,
    /// For each shape that leaves out nodes which kube-scheduler has refused, what it said.
    pub refusals: HashMap<ShapeId, Arc<str>>,
    /// The nodes that are cordoned, not ready or being deleted, each with which of those it is.
    pub unusable_nodes: BTreeMap<NodeId, &'static str>,
    /// For each limit that stands for a ResourceQuota, that quota's name.
    pub quota_names: Arc<HashMap<LimitId, Arc<str>>>,
    /// For each limit that stands for a project's quota, that quota.
    pub project_quotas: Arc<QuotasByLimit>,
}

/// How much of `resource` `node` has. Its DRA devices count unless a device plugin offers the same resource.
pub fn offered_by(node: &NodeFacts, resource: &str, devices: &Inventory) -> i64 {
    let own = node.allocatable.get(resource).filter(|&&amount| amount > 0);
    own.or_else(|| devices.on(&node.name)?.get(resource)).copied().unwrap_or(0)
}

/// `node`, with its DRA devices among what it offers.
fn with_devices<'n>(node: &'n NodeFacts, devices: &Inventory) -> Cow<'n, NodeFacts> {
    let mut whole = Cow::Borrowed(node);
    for resource in devices.on(&node.name).into_iter().flat_map(Amounts::keys) {
        whole.to_mut().allocatable.insert(resource.clone(), offered_by(node, resource, devices));
    }
    whole
}

impl ClusterLayout {
    pub fn new(
        catalog: &Catalog,
        nodes: &BTreeMap<Arc<str>, NodeFacts>,
        devices: &Inventory,
        accounting: &Accounting,
    ) -> Self {
        let nodes: Vec<_> = nodes.values().map(|node| with_devices(node, devices)).collect();
        let pools = pool_nodes::by_pool(catalog, nodes.iter().map(|node| &**node));
        let mut layout = Self { projects: Projects::new(catalog, &pools, accounting), ..Self::default() };
        for (name, nodes) in &pools {
            let Some(pool) = catalog.pool(name) else { continue };
            layout.tolerations.push(pool.spec.tolerations.clone());
            layout.pool_ids.insert(name.clone(), PoolId(layout.lacking.len() as u32));
            layout.lacking.push(Lacking { unusable_nodes: nodes.unusable.clone(), ..Lacking::default() });
        }
        Self { pools, ..layout }
    }

    /// The same for the engine, with projects that have used nothing.
    pub fn for_engine(
        &mut self,
        catalog: &Catalog,
        policies: &Policies,
        ids: &mut Ids,
        now: Timestamp,
    ) -> Layout {
        let (window, quota_resources) =
            (self.projects.accounting.window, self.projects.quota_resources.clone());
        let mut layout = Layout { window, quota_resources, ..Layout::default() };
        for (name, queue) in &catalog.queues {
            if let Some(most) = queue.object.as_ref().and_then(|queue| queue.spec.max_running_jobs) {
                let words = format!("the maxRunningJobs of queue {name}, which is {most}");
                self.queue_limits.insert(name.clone(), LimitId(layout.limits.len() as u32));
                layout.limits.push(Limit::new(words, most.max(0) as u64));
            }
        }
        let laid_out =
            self.projects.lay_out(|name| self.pool_ids.get(name).copied(), &mut layout.limits, now);
        let project_quotas = Arc::new(laid_out.quotas);
        self.lacking.iter_mut().for_each(|lacking| lacking.project_quotas = project_quotas.clone());
        layout.projects = laid_out.projects;
        for (name, nodes) in &self.pools {
            let Some(pool) = catalog.pool(name) else { continue };
            layout.pools.push(PoolLayout {
                name: name.clone(),
                empty: nodes.empty_snapshot(),
                node_keys: nodes.names.iter().map(|node| ids.node(node)).collect(),
                policy: policies.of(pool),
                terms: self.projects.pool_terms[name].clone(),
                preemption: pool.spec.preemption_rules(),
            });
        }
        let usable = || {
            self.pools.iter().filter(|(name, _)| self.pool_ids.contains_key(*name)).map(|(_, nodes)| nodes)
        };
        let windows =
            catalog.windows.values().filter_map(|entry| entry.sound()?.lay_out(usable(), &self.projects));
        layout.windows = windows.map(|window| Window { margin: TIME_TO_START, ..window }).collect();
        layout.shapes = self.new_shapes(ids);
        layout
    }

    /// The shapes that have been numbered since it was last asked.
    pub fn new_shapes(&mut self, ids: &Ids) -> Vec<ShapeLayout> {
        let mut shapes = Vec::new();
        for (needs, exclusions) in ids.shapes_from(self.shape_count) {
            let id = ShapeId(self.shape_count as u32);
            self.shape_count += 1;
            let pools = self.pools.iter_mut().filter(|(name, _)| self.pool_ids.contains_key(*name));
            let mut in_pools = Vec::new();
            for (((_, nodes), lacking), tolerations) in pools.zip(&mut self.lacking).zip(&self.tolerations) {
                let rules = needs.rules.clone().tolerating(if needs.is_declared { tolerations } else { &[] });
                let mut shape = nodes.shape(&needs.requests, &rules);
                for &exclusion @ Exclusion { key, carries, repels, .. } in exclusions {
                    let part = TermPart { is_owner: repels, is_selected: carries };
                    match ids.exclusions.domain_term(key) {
                        Some((kind, label)) => {
                            shape.domain_terms.push(nodes.domain_term(key, kind, label, part, &rules))
                        }
                        None => shape.exclusions.push(exclusion),
                    }
                }
                in_pools.push(shape);
                lacking.refusals.extend(needs.refusal.clone().map(|why| (id, why)));
                let barred = nodes.barred_to(&rules);
                if !barred.is_empty() {
                    lacking.barred.insert(id, barred);
                }
                lacking
                    .resources
                    .extend(nodes.lacking(&needs.requests).map(|resource| (id, resource.into())));
            }
            shapes.push(ShapeLayout { load: self.projects.load(&needs.requests, &needs.claimed), in_pools });
        }
        shapes
    }

    /// The usable pool that a node is in.
    pub fn pool_of(&self, node: &str) -> Option<PoolId> {
        let (name, _) = self.pools.iter().find(|(_, nodes)| nodes.ids.contains_key(node))?;
        self.pool_ids.get(name).copied()
    }

    /// What is taken of a node by those of its `tenants` that are not thorq's, and by devices that count for no pod.
    pub fn foreign_pods(
        &self,
        node: &str,
        tenants: &[Arc<PodRecord>],
        unused_devices: &Amounts,
        ids: &mut Ids,
    ) -> ForeignPods {
        let mut foreign = ForeignPods::default();
        let Some(nodes) = self.pools.values().find(|nodes| nodes.ids.contains_key(node)) else {
            return foreign;
        };
        let pods = || tenants.iter().filter(|pod| pod.admitted.is_none());
        for taken in
            pods().map(|pod| &pod.needs.requests).chain(Some(unused_devices).filter(|all| !all.is_empty()))
        {
            let row = nodes.row(taken);
            foreign.requests.resize(row.len(), 0);
            foreign.requests.iter_mut().zip(row).for_each(|(sum, more)| *sum = sum.saturating_add(more));
        }
        foreign.exclusions.extend(pods().flat_map(|pod| ids.exclusions.of(pod)));
        foreign.exclusions.retain(|exclusion| ids.exclusions.domain_term(exclusion.key).is_none());
        foreign.exclusions.sort_unstable();
        foreign
    }
}
