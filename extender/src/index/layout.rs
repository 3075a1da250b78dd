//! From the nodes and the catalog to the engine's layout.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use k8s_openapi::api::core::v1::Toleration;
use thorq_crds::catalog::Catalog;
use thorq_crds::placement::NodeFacts;
use thorq_crds::pool_nodes::{self, BarredNodes, PoolNodes};
use thorq_crds::projects::{Accounting, Projects};
use thorq_crds::weights::thousandths;
use thorq_engine::job::PoolId;
use thorq_engine::shares::{Ledger, Units};
use thorq_engine::state::{ForeignPods, Layout, PoolLayout, ProjectLayout, ShapeLayout};
use thorq_policy::{Limit, LimitId, ShapeId};

use super::ids::Ids;
use super::plugins::Policies;
use crate::records::PodRecord;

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
    /// How many nodes are cordoned, not ready or being deleted.
    pub unusable_nodes: usize,
    /// For each limit that stands for a ResourceQuota, that quota's name.
    pub quota_names: Arc<HashMap<LimitId, Arc<str>>>,
}

impl ClusterLayout {
    pub fn new(catalog: &Catalog, nodes: &BTreeMap<Arc<str>, NodeFacts>, accounting: &Accounting) -> Self {
        let pools = pool_nodes::by_pool(catalog, nodes.values());
        let mut layout = Self { projects: Projects::new(catalog, &pools, accounting), ..Self::default() };
        for (name, nodes) in &pools {
            let Some(pool) = catalog.pool(name) else { continue };
            layout.tolerations.push(pool.spec.tolerations.clone());
            layout.pool_ids.insert(name.clone(), PoolId(layout.lacking.len() as u32));
            layout.lacking.push(Lacking { unusable_nodes: nodes.unusable, ..Lacking::default() });
        }
        Self { pools, ..layout }
    }

    /// The same for the engine. `ledgers` are beside the projects.
    pub fn for_engine(
        &mut self,
        catalog: &Catalog,
        policies: &Policies,
        ids: &mut Ids,
        ledgers: Vec<Ledger>,
    ) -> Layout {
        let mut layout = Layout { window: self.projects.accounting.window, ..Layout::default() };
        let mut add_limit = |name: String, amount: u64| {
            layout.limits.push(Limit::new(name, amount));
            LimitId(layout.limits.len() as u32 - 1)
        };
        for (name, queue) in &catalog.queues {
            if let Some(most) = queue.object.as_ref().and_then(|queue| queue.spec.max_running_jobs) {
                let words = format!("the maxRunningJobs of queue {name}, which is {most}");
                self.queue_limits.insert(name.clone(), add_limit(words, most.max(0) as u64));
            }
        }
        for (project, ledger) in self.projects.all.iter().zip(ledgers) {
            let limit = project.share.spec.limit.map(|most| {
                let words = format!("the limit of project {}, which is {most} compute units", project.name);
                add_limit(words, thousandths(most))
            });
            layout.projects.push(ProjectLayout { claim: project.claim(0.0), ledger, limit });
        }
        for (name, nodes) in &self.pools {
            let Some(pool) = catalog.pool(name) else { continue };
            layout.pools.push(PoolLayout {
                name: name.clone(),
                empty: nodes.empty_snapshot(),
                node_keys: nodes.names.iter().map(|node| ids.node(node)).collect(),
                policy: policies.of(pool),
                terms: self.projects.pool_terms[name].clone(),
            });
        }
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
                shape.exclusions.clone_from(exclusions);
                in_pools.push(shape);
                let barred = nodes.barred_to(&rules);
                if !barred.is_empty() {
                    lacking.barred.insert(id, barred);
                }
                lacking
                    .resources
                    .extend(nodes.lacking(&needs.requests).map(|resource| (id, resource.into())));
            }
            let units = Units::from_f64(self.projects.accounting.weights.units(&needs.requests));
            shapes.push(ShapeLayout { units, in_pools });
        }
        shapes
    }

    /// What those of a node's `tenants` that are not thorq's take of it.
    pub fn foreign_pods(&self, node: &str, tenants: &[Arc<PodRecord>], ids: &mut Ids) -> ForeignPods {
        let mut foreign = ForeignPods::default();
        let Some(nodes) = self.pools.values().find(|nodes| nodes.ids.contains_key(node)) else {
            return foreign;
        };
        for pod in tenants.iter().filter(|pod| pod.admitted.is_none()) {
            let row = nodes.row(&pod.needs.requests);
            foreign.requests.resize(row.len(), 0);
            foreign.requests.iter_mut().zip(row).for_each(|(sum, more)| *sum = sum.saturating_add(more));
            foreign.exclusions.extend(ids.exclusions.of(pod));
        }
        foreign.exclusions.sort_unstable();
        foreign
    }
}
