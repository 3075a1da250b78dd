//! The nodes, pools, queues and projects on which a trace is replayed.

use anyhow::{Result, anyhow, ensure};
use k8s_openapi::api::core::v1::Node;
use kube::core::DeserializeGuard;
use serde_json::json;
use thorq_crds::catalog::{Catalog, Entry};
use thorq_crds::manifests::Manifests;
use thorq_crds::placement::NodeFacts;
use thorq_crds::projects::{Accounting, Projects};
use thorq_crds::requests::CPU;
use thorq_crds::{ProjectShare, ProjectShareSpec, WorkerPool, names, pool_nodes};
use thorq_policy::{ProjectId, Seconds};

#[derive(Clone)]
pub struct Site {
    pub catalog: Catalog,
    pub nodes: Vec<NodeFacts>,
    /// It is one big node, on which only CPUs count.
    pub cpus_only: bool,
    pub accounting: Accounting,
}

impl Site {
    /// Usage is counted as the projects' ledgers say that it is.
    pub fn new(catalog: Catalog, nodes: Vec<NodeFacts>) -> Self {
        let ledger =
            catalog.shares.values().find_map(|entry| entry.sound()?.status.as_ref()?.ledger.as_ref());
        let accounting = ledger.map_or_else(Accounting::default, |ledger| Accounting {
            window: Seconds(ledger.window_seconds.max(1)),
            weights: ledger.weights.parse().unwrap_or_default(),
        });
        Self { catalog, nodes, cpus_only: false, accounting }
    }

    pub fn projects(&self) -> Projects {
        Projects::new(&self.catalog, &pool_nodes::by_pool(&self.catalog, self.nodes.iter()), &self.accounting)
    }

    /// The spec of a project, to be changed. One that does not exist is added.
    pub fn project_mut(&mut self, name: &str) -> &mut ProjectShareSpec {
        let new = || ProjectShare::new(name, ProjectShareSpec::default());
        let entry =
            self.catalog.shares.entry(name.into()).or_insert_with(|| DeserializeGuard(Ok(new())).into());
        entry.verdict = Ok(());
        &mut entry.object.get_or_insert_with(new).spec
    }

    /// Reads manifests. If they have no node, there is one of `cpus` CPUs.
    pub fn read(manifests: &str, cpus: impl FnOnce() -> Result<u32>) -> Result<Self> {
        let objects = Manifests::parse(manifests)?;
        let mut catalog = Catalog {
            queues: objects.entries(Entry::from)?,
            pools: objects.entries(Entry::from)?,
            shares: objects.entries(Entry::from)?,
            windows: objects.entries(Entry::from)?,
        };
        let mut nodes = objects.read::<Node>()?;
        let declared = nodes.len()
            + catalog.queues.len()
            + catalog.pools.len()
            + catalog.shares.len()
            + catalog.windows.len();
        ensure!(
            declared > 0 || manifests.is_empty(),
            "it has no Node, WorkerPool, ThorQueue, ProjectShare or NodeWindow"
        );
        // The chart makes this one.
        let default: WorkerPool =
            serde_json::from_value(json!({"metadata": {"name": names::DEFAULT}, "spec": {}}))?;
        catalog.pools.entry(names::DEFAULT.into()).or_insert(DeserializeGuard(Ok(default)).into());

        let cpus_only = nodes.is_empty();
        if cpus_only {
            nodes.push(serde_json::from_value(
                json!({"metadata": {"name": "machine"}, "status": {"capacity": {CPU: cpus()?}}}),
            )?);
        }
        let read = |mut node: Node| {
            // The API server does the same.
            let status = node.status.get_or_insert_default();
            status.allocatable = status.allocatable.take().or(status.capacity.take());
            let unreadable = status
                .allocatable
                .iter()
                .flatten()
                .find_map(|(_, amount)| thorq_advisor::units::parse_whole(&amount.0).err());
            let facts = NodeFacts::of(&node);
            unreadable.map_or(Ok(()), |problem| Err(anyhow!("Node {}: {problem}", facts.name)))?;
            ensure!(
                facts.allocatable.contains_key(CPU),
                "Node {} has no cpu in status.allocatable",
                facts.name
            );
            Ok(facts)
        };
        let mut nodes: Vec<_> = nodes.into_iter().map(read).collect::<Result<_>>()?;
        nodes.sort_by(|a, b| a.name.cmp(&b.name));
        if let Some(pair) = nodes.windows(2).find(|pair| pair[0].name == pair[1].name) {
            anyhow::bail!("Node {} appears twice", pair[0].name);
        }
        Ok(Self { cpus_only, ..Self::new(catalog, nodes) })
    }
}

/// A trace may give a project's name, or one of its namespaces.
pub fn project_of(projects: &Projects, name: &str) -> ProjectId {
    projects.named(name).unwrap_or_else(|| projects.of_namespace(name))
}
