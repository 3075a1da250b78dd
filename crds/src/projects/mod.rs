//! The projects as the engine sees them: numbered, and with what their guarantees come to.

use std::collections::{BTreeMap, HashMap};

use kube::ResourceExt;
use thorq_engine::shares::{Claim, Demand, PoolTerms, Promise, Verdict, promises};
use thorq_policy::{ProjectId, Seconds};

use crate::catalog::{Catalog, Entry};
use crate::pool_nodes::PoolNodes;
use crate::requests::CPU;
use crate::weights::{Weights, thousandths};
use crate::{ProjectShare, ProjectShareSpec, Readiness, names};

/// How usage is counted: chart values on a cluster, and flags off it.
#[derive(Clone, Debug, PartialEq)]
pub struct Accounting {
    /// What usage is averaged over.
    pub window: Seconds,
    /// What resources count for.
    pub weights: Weights,
}

impl Default for Accounting {
    fn default() -> Self {
        Self { window: Seconds(7 * 86_400), weights: Weights::default() }
    }
}

/// A pool's CPUs, or its accelerators of one kind.
#[derive(Clone, Debug, PartialEq)]
pub struct Supply {
    /// The pool.
    pub pool: String,
    /// The resource.
    pub resource: String,
    /// How much there is, as `Amounts` count it.
    pub amount: i64,
}

/// One project.
#[derive(Clone, Debug)]
pub struct Project {
    /// Its name.
    pub name: String,
    /// Its resource, with no status. That of a missing `default` is made up, and has no UID.
    pub share: ProjectShare,
    /// What becomes of its guarantee.
    pub promise: Promise,
    /// The places in [`Projects::supplies`] that it may use.
    pub reach: Vec<usize>,
}

/// It can be kept until the nodes, the pools or the projects' specs change.
#[derive(Clone, Debug, Default)]
pub struct Projects {
    /// By id. The first is `default`.
    pub all: Vec<Project>,
    /// All that there is to share.
    pub supplies: Vec<Supply>,
    /// How usage is counted.
    pub accounting: Accounting,
    /// By the pool's name.
    pub pool_terms: BTreeMap<String, PoolTerms>,
    by_namespace: HashMap<String, ProjectId>,
}

impl Projects {
    /// The projects of `catalog`, on the nodes of `pools`.
    pub fn new(catalog: &Catalog, pools: &BTreeMap<String, PoolNodes>, accounting: &Accounting) -> Self {
        let declared = || catalog.shares.values().filter_map(Entry::sound);
        let made_up = ProjectShare::new(names::DEFAULT, ProjectShareSpec::default());
        let (default, others): (Vec<_>, Vec<_>) =
            declared().partition(|share| share.name_any() == names::DEFAULT);
        let shares: Vec<_> =
            [default.first().copied().unwrap_or(&made_up)].into_iter().chain(others).collect();
        let mut projects = Self { accounting: accounting.clone(), ..Self::default() };
        for (name, nodes) in pools {
            projects.add_pool(catalog, name, nodes, &shares);
        }
        let mut away = Vec::new();
        for (name, nodes) in pools {
            let amounts = catalog.pool(name).map(|pool| nodes.total(pool, false)).unwrap_or_default();
            away.extend(amounts.into_iter().map(|(resource, amount)| Supply {
                pool: name.clone(),
                resource,
                amount,
            }));
        }
        let demand = |share: &&ProjectShare| Demand {
            guarantee: thousandths(share.spec.guarantee.unwrap_or(0.0)),
            limit: share.spec.limit.map(thousandths),
            reach: (0..projects.supplies.len())
                .filter(|&at| may_use(catalog, share, &projects.supplies[at]))
                .collect(),
            away: thousandths(
                away.iter()
                    .filter(|each| may_use(catalog, share, each))
                    .map(|each| projects.units(each))
                    .sum(),
            ),
        };
        let demands: Vec<_> = shares.iter().map(demand).collect();
        // The cap keeps sums from overflowing, whatever a node says that it has.
        let units = |supply: &Supply| thousandths(projects.units(supply).min(1e12));
        let promises = promises(&demands, &projects.supplies.iter().map(units).collect::<Vec<_>>());
        for ((share, demand), promise) in shares.into_iter().zip(demands).zip(promises) {
            let (name, share) = (share.name_any(), ProjectShare { status: None, ..share.clone() });
            projects.all.push(Project { name, share, promise, reach: demand.reach });
        }
        for share in declared() {
            let id = projects.named(&share.name_any()).unwrap_or_default();
            for namespace in &share.spec.namespaces {
                projects.by_namespace.entry(namespace.clone()).or_insert(id);
            }
        }
        projects
    }

    fn add_pool(&mut self, catalog: &Catalog, name: &str, nodes: &PoolNodes, shares: &[&ProjectShare]) {
        let (Some(pool), weights) = (catalog.pool(name), &self.accounting.weights) else { return };
        let usable = nodes.total(pool, true);
        let terms = PoolTerms {
            weights: nodes.resources().iter().map(|kind| weights.of(&kind.name)).collect(),
            capacity: weights.units(&usable),
            preference: shares.iter().map(|share| pool.spec.preference(share)).collect(),
        };
        self.pool_terms.insert(name.into(), terms);
        let counted =
            usable.into_iter().filter(|(resource, amount)| *amount > 0 && weights.of(resource) > 0.0);
        self.supplies.extend(counted.map(|(resource, amount)| Supply {
            pool: name.into(),
            resource,
            amount,
        }));
    }

    /// The compute units in `supply`.
    pub fn units(&self, supply: &Supply) -> f64 {
        supply.amount as f64 * self.accounting.weights.of(&supply.resource)
    }

    /// The compute units of all pools.
    pub fn capacity(&self) -> f64 {
        self.supplies.iter().map(|supply| self.units(supply)).sum()
    }

    /// The project of this name.
    pub fn named(&self, name: &str) -> Option<ProjectId> {
        self.all.iter().position(|project| project.name == name).map(|at| ProjectId(at as u32))
    }

    /// The project that a namespace belongs to.
    pub fn of_namespace(&self, namespace: &str) -> ProjectId {
        self.by_namespace.get(namespace).copied().unwrap_or_default()
    }

    /// The project with this id.
    pub fn get(&self, id: ProjectId) -> &Project {
        &self.all[id.0 as usize]
    }
}

fn may_use(catalog: &Catalog, share: &ProjectShare, supply: &Supply) -> bool {
    (supply.resource == CPU || share.spec.accelerators.contains(&supply.resource))
        && catalog.pool(&supply.pool).is_some_and(|pool| pool.spec.excluding_keyword(share).is_none())
}

impl Project {
    /// Its claim, with this average and nothing running.
    pub fn claim(&self, average: f64) -> Claim {
        Claim { share: self.share.spec.share, guarantee: self.kept(), average, is_running: false }
    }

    /// As much of its guarantee as is acted on.
    pub fn kept(&self) -> f64 {
        self.promise.kept as f64 / 1000.0
    }

    /// The most that it could be promised.
    pub fn max_guarantee(&self) -> f64 {
        self.promise.most as f64 / 1000.0
    }

    /// Its condition `GuaranteeFeasible`.
    pub fn feasibility(&self) -> Readiness {
        let (kept, most) = (self.kept(), self.max_guarantee());
        let (reason, what) = match self.promise.verdict {
            Verdict::Feasible if kept == 0.0 => {
                return Readiness::ready("NoGuarantee", "the project has no guarantee");
            }
            Verdict::Feasible => {
                return Readiness::ready("Feasible", "the guarantee can be kept beside the others");
            }
            Verdict::Impossible => {
                ("Impossible", "more than all the nodes that the project may use, so it is set aside".into())
            }
            Verdict::OverLimit => {
                ("OverLimit", format!("more than the project's limit, so it counts as {kept}"))
            }
            // `most` takes the others' guarantees to stay whole, and here they are scaled down too.
            Verdict::Contested => {
                let what = "too much for the usable nodes, beside the others";
                return Readiness::not_ready(
                    "Contested",
                    format!("the guarantee is {what}, so it is scaled down to {kept}"),
                );
            }
        };
        Readiness::not_ready(reason, format!("the guarantee is {what}; at most {most} could be kept"))
    }
}
