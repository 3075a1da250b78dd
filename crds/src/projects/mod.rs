//! The projects as the engine sees them: numbered, in a tree, and with what their guarantees come to.

mod layout;
mod ownership;
mod stored;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use kube::ResourceExt;
pub use layout::{LaidOut, QuotasByLimit};
pub use stored::{stored_user, user_key};
use thorq_engine::shares::{Demand, Load, PoolTerms, Promise, Units, Verdict, promises};
use thorq_policy::{ProjectId, Seconds};

use crate::catalog::{Catalog, Entry};
use crate::pool_nodes::PoolNodes;
use crate::requests::{Amounts, CPU};
use crate::weights::{Weights, thousandths};
use crate::{COMPUTE_UNITS, ProjectShare, ProjectShareSpec, Readiness, names};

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
    /// None at the top, also if it cannot have the parent that it names.
    pub parent: Option<ProjectId>,
    /// The projects that have it as their parent.
    pub children: Vec<ProjectId>,
    /// What becomes of its guarantee.
    pub promise: Promise,
    /// The places in [`Projects::supplies`] that it may use, or that a project below it may.
    pub reach: Vec<usize>,
    /// Its condition `Ready`.
    pub readiness: Readiness,
    /// Its condition `QuotasFeasible`, if it has quotas.
    pub quota_feasibility: Option<Readiness>,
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
    /// The resources that any quota counts.
    pub quota_resources: Vec<String>,
    by_name: HashMap<String, ProjectId>,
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
        projects.all = shares.into_iter().map(Project::new).collect();
        projects.by_name = projects.ids().map(|id| (projects.get(id).name.clone(), id)).collect();
        for share in declared() {
            projects.add_links(catalog, share);
        }
        let resources = declared().flat_map(|share| &share.spec.quotas).map(|quota| &quota.resource);
        let resources: BTreeSet<_> = resources.filter(|resource| *resource != COMPUTE_UNITS).collect();
        projects.quota_resources = resources.into_iter().cloned().collect();
        projects.add_promises(catalog, pools);
        ownership::check(&mut projects, pools);
        projects
    }

    /// Gives a project its namespaces and its parent. Those that come first by name must have had theirs.
    fn add_links(&mut self, catalog: &Catalog, share: &ProjectShare) {
        let id = self.by_name[&share.name_any()];
        let mut trouble = None;
        for namespace in &share.spec.namespaces {
            let winner = *self.by_namespace.entry(namespace.clone()).or_insert(id);
            if winner != id {
                let message = format!(
                    "namespace {namespace} belongs to {}, which comes first by name",
                    self.get(winner).name
                );
                trouble.get_or_insert(Readiness::not_ready("NamespaceConflict", message));
            }
        }
        match catalog.parent_of(share) {
            Ok(None) => {}
            Ok(Some(parent)) => {
                let parent = self.by_name[&parent.name_any()];
                self.all[id.0 as usize].parent = Some(parent);
                self.all[parent.0 as usize].children.push(id);
            }
            Err(why) => trouble = Some(why),
        }
        if let Some(trouble) = trouble {
            self.all[id.0 as usize].readiness = trouble;
        }
    }

    fn add_promises(&mut self, catalog: &Catalog, pools: &BTreeMap<String, PoolNodes>) {
        let mut away = Vec::new();
        for (name, nodes) in pools {
            let amounts = catalog.pool(name).map(|pool| nodes.total(pool, false)).unwrap_or_default();
            away.extend(amounts.into_iter().map(|(resource, amount)| Supply {
                pool: name.clone(),
                resource,
                amount,
            }));
        }
        let (reaches, reaches_away) = (self.reaches(catalog, &self.supplies), self.reaches(catalog, &away));
        let demand =
            |((project, reach), reach_away): ((&Project, BTreeSet<usize>), BTreeSet<usize>)| Demand {
                parent: project.parent.map(|parent| parent.0 as usize),
                guarantee: thousandths(project.share.spec.guarantee.unwrap_or(0.0)),
                limit: project.limit_in_units(),
                reach: reach.into_iter().collect(),
                away: thousandths(reach_away.into_iter().map(|at| self.units(&away[at])).sum()),
            };
        let demands: Vec<_> = self.all.iter().zip(reaches).zip(reaches_away).map(demand).collect();
        // The cap keeps sums from overflowing, whatever a node says that it has.
        let units = |supply: &Supply| thousandths(self.units(supply).min(1e12));
        let promises = promises(&demands, &self.supplies.iter().map(units).collect::<Vec<_>>());
        for ((project, demand), promise) in self.all.iter_mut().zip(demands).zip(promises) {
            (project.promise, project.reach) = (promise, demand.reach);
        }
    }

    /// By project, the places of those `supplies` that it or a project below it may use.
    fn reaches(&self, catalog: &Catalog, supplies: &[Supply]) -> Vec<BTreeSet<usize>> {
        let mut reaches = vec![BTreeSet::new(); self.all.len()];
        for id in self.ids() {
            let own: Vec<_> = (0..supplies.len())
                .filter(|&at| may_use(catalog, &self.get(id).share, &supplies[at]))
                .collect();
            self.lineage(id).for_each(|above| reaches[above.0 as usize].extend(&own));
        }
        reaches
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
        self.by_name.get(name).copied()
    }

    /// The project that a namespace belongs to.
    pub fn of_namespace(&self, namespace: &str) -> ProjectId {
        self.by_namespace.get(namespace).copied().unwrap_or_default()
    }

    /// The project with this id.
    pub fn get(&self, id: ProjectId) -> &Project {
        &self.all[id.0 as usize]
    }

    /// Those of all projects.
    pub fn ids(&self) -> impl Iterator<Item = ProjectId> + use<> {
        (0..self.all.len() as u32).map(ProjectId)
    }

    /// `id`, its parent, and so on to the top.
    pub fn lineage(&self, id: ProjectId) -> impl Iterator<Item = ProjectId> {
        std::iter::successors(Some(id), |&child| self.get(child).parent)
    }

    /// The children of `parent`, or the projects at the top.
    pub fn children_of(&self, parent: Option<ProjectId>) -> Vec<ProjectId> {
        match parent {
            Some(parent) => self.get(parent).children.clone(),
            None => self.ids().filter(|&id| self.get(id).parent.is_none()).collect(),
        }
    }

    /// All projects, each followed by those below it.
    pub fn in_tree_order(&self) -> Vec<ProjectId> {
        let (mut order, mut next) = (Vec::new(), self.children_of(None));
        next.reverse();
        while let Some(id) = next.pop() {
            order.push(id);
            next.extend(self.get(id).children.iter().rev());
        }
        order
    }

    /// By project, the part of the cluster that the shares give it when all projects are busy.
    pub fn parts(&self) -> Vec<f64> {
        let mut parts = vec![0.0; self.all.len()];
        for parent in [None].into_iter().chain(self.in_tree_order().into_iter().map(Some)) {
            let (children, share) =
                (self.children_of(parent), |id: &ProjectId| self.get(*id).share.spec.share);
            let mut shares: f64 = children.iter().map(share).sum();
            if parent.is_some_and(|parent| {
                parent == ProjectId::default() || !self.get(parent).share.spec.namespaces.is_empty()
            }) {
                // Its own jobs are as one more child, of the mean share.
                shares += shares / children.len().max(1) as f64;
            }
            let whole = parent.map_or(1.0, |parent| parts[parent.0 as usize]);
            children.iter().for_each(|child| parts[child.0 as usize] = whole * share(child) / shares);
        }
        parts
    }

    /// Whether the project has a budget, or one above it has.
    pub fn is_budgeted(&self, id: ProjectId) -> bool {
        self.lineage(id).any(|each| self.get(each).share.spec.budget.is_some())
    }

    /// What a pod with these `requests` counts for. `claimed` are those of them that it claims through DRA.
    pub fn load(&self, requests: &Amounts, claimed: &Amounts) -> Load {
        let amount = |resource: &String| requests.get(resource).map_or(0, |&amount| amount as u64);
        Load {
            units: Units::from_f64(self.accounting.weights.units_with_claims(requests, claimed)),
            amounts: self.quota_resources.iter().map(amount).collect(),
        }
    }
}

fn may_use(catalog: &Catalog, share: &ProjectShare, supply: &Supply) -> bool {
    (supply.resource == CPU || share.spec.accelerators.contains(&supply.resource))
        && catalog.pool(&supply.pool).is_some_and(|pool| pool.spec.excluding_keyword(share).is_none())
}

impl Project {
    fn new(share: &ProjectShare) -> Self {
        Self {
            name: share.name_any(),
            share: ProjectShare { status: None, ..share.clone() },
            parent: None,
            children: Vec::new(),
            promise: Promise::default(),
            reach: Vec::new(),
            readiness: Readiness::ready("Active", "the project has all the namespaces that it lists"),
            quota_feasibility: None,
        }
    }

    /// The most thousandths of a compute unit that it may have in all pools together.
    fn limit_in_units(&self) -> Option<u64> {
        let quotas = self
            .share
            .spec
            .quotas
            .iter()
            .filter(|quota| quota.resource == COMPUTE_UNITS && quota.pool.is_none());
        quotas
            .filter_map(|quota| quota.amount(&quota.limit))
            .chain(self.share.spec.limit.map(thousandths))
            .min()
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
            Verdict::Feasible if self.share.spec.guarantee.is_none_or(|guarantee| guarantee == 0.0) => {
                return Readiness::ready("NoGuarantee", "the project has no guarantee");
            }
            Verdict::Feasible => {
                return Readiness::ready("Feasible", "the guarantee can be kept beside the others");
            }
            Verdict::Impossible => {
                ("Impossible", "more than all the nodes that the project may use, so it is set aside".into())
            }
            Verdict::OverLimit => {
                let whose = if self.parent.is_some() { " or one above it" } else { "" };
                ("OverLimit", format!("more than the project's limit{whose}, so it counts as {kept}"))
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
