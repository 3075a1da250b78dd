//! Keeps jobs that cannot be preempted off what other projects own.
//!
//! For each resource that is owned, each project has a limit that counts its jobs of that sort. What is
//! left of it is the project's own unused part, and the part that nobody owns or uses.

use std::cmp::Reverse;
use std::sync::Arc;

use thorq_policy::{Charge, Limit, LimitId, ProjectId, Snapshot};

use super::limits::{Charges, Limits, lineage};
use crate::job::PoolId;
use crate::preemption::{Reason, Rules};
use crate::shares::{Load, Measure, PoolTerms, ProjectLayout};

type PoolFacts<'a> = (&'a Snapshot, &'a PoolTerms, &'a Rules);

#[derive(Clone, Default)]
pub(crate) struct Owned {
    projects: Arc<[ProjectLayout]>,
    /// Each project comes before its parent.
    bottom_up: Vec<usize>,
    /// The pools that preempt for ownership.
    enforced_in: Vec<PoolId>,
    scopes: Vec<Scope>,
}

/// One resource, in one pool or in all.
#[derive(Clone)]
struct Scope {
    measure: Measure,
    pool: Option<PoolId>,
    capacity: u64,
    /// By project.
    owned: Vec<u64>,
    /// That of the first project. The others follow it.
    first_limit: u32,
}

impl Owned {
    /// Adds its limits to `limits`.
    pub fn new(
        projects: Arc<[ProjectLayout]>,
        pools: &[PoolFacts],
        resources: &[String],
        limits: &mut Vec<Limit>,
    ) -> Self {
        let enforcing = pools.iter().zip(0..).filter(|((.., rules), _)| rules.allow(Reason::Ownership));
        let mut owned =
            Self { enforced_in: enforcing.map(|(_, id)| PoolId(id)).collect(), ..Self::default() };
        for quota in projects.iter().flat_map(|project| &project.quotas).filter(|quota| quota.owned.is_some())
        {
            let (measure, pool) = (quota.measure, quota.pool);
            let is_enforced = owned.enforced_in.iter().any(|&id| pool.is_none_or(|own| own == id));
            if !is_enforced || owned.scopes.iter().any(|scope| (scope.measure, scope.pool) == (measure, pool))
            {
                continue;
            }
            let within = pools.iter().zip(0..).filter(|&(_, id)| pool.is_none_or(|own| own == PoolId(id)));
            owned.scopes.push(Scope {
                measure,
                pool,
                capacity: within.map(|(pool, _)| capacity(pool, measure, resources)).sum(),
                owned: projects.iter().map(|project| owned_by(project, measure, pool)).collect(),
                first_limit: limits.len() as u32,
            });
            let resource =
                if let Measure::Resource(place) = measure { &resources[place] } else { "compute units" };
            let name = format!(
                "the {resource} that no other project owns, which is all that jobs may use unless they are preemptible"
            );
            limits.extend(projects.iter().map(|_| Limit::new(&name, 0)));
        }
        if !owned.scopes.is_empty() {
            owned.bottom_up = (0..projects.len()).collect();
            owned
                .bottom_up
                .sort_by_cached_key(|&id| Reverse(lineage(&projects, ProjectId(id as u32)).count()));
        }
        Self { projects, ..owned }
    }

    pub fn is_empty(&self) -> bool {
        self.scopes.is_empty()
    }

    pub fn is_enforced_in(&self, pool: PoolId) -> bool {
        self.enforced_in.contains(&pool)
    }

    fn scopes_of(&self, pool: Option<PoolId>) -> impl Iterator<Item = &Scope> {
        self.scopes.iter().filter(move |scope| scope.pool.is_none() || scope.pool == pool)
    }

    /// The resources whose owners get them back in `pool`.
    pub fn measures_in(&self, pool: PoolId) -> Vec<Measure> {
        let mut measures = Vec::new();
        for scope in self.scopes_of(Some(pool)).filter(|_| self.is_enforced_in(pool)) {
            if !measures.contains(&scope.measure) {
                measures.push(scope.measure);
            }
        }
        measures
    }

    /// What pods that cannot be preempted take.
    pub fn charges(&self, project: ProjectId, pool: Option<PoolId>, load: &Load) -> Charges {
        let charge = |scope: &Scope| {
            Charge::new(LimitId(scope.first_limit + project.0), load.amount_of(scope.measure))
        };
        self.scopes_of(pool).map(charge).filter(|charge| charge.amount > 0).collect()
    }

    /// The place of the resource that `limit` is for, if it is one of these limits.
    pub fn scope_of(&self, limit: LimitId) -> Option<usize> {
        let has = |scope: &Scope| {
            (scope.first_limit..scope.first_limit + scope.owned.len() as u32).contains(&limit.0)
        };
        self.scopes.iter().position(has)
    }

    pub fn has_limit(&self, limit: LimitId) -> bool {
        self.scope_of(limit).is_some()
    }

    /// Works out what is left of the limits, from what has been taken of them.
    pub fn review(&self, limits: &mut Limits) {
        for scope in &self.scopes {
            let ids = || (0..scope.owned.len() as u32).map(|project| LimitId(scope.first_limit + project));
            let now = self.left(scope, ids().map(|id| limits.used(id)).collect());
            let eventually = self.left(scope, ids().map(|id| limits.used_for_good(id)).collect());
            for ((id, now), eventually) in ids().zip(now).zip(eventually) {
                limits.set_left(id, now, eventually);
            }
        }
    }

    /// By project, how much more its jobs may take, given what they have `used`.
    fn left(&self, scope: &Scope, mut used: Vec<u64>) -> Vec<u64> {
        // A project counts for its parent with all that it owns, even if it uses less.
        let mut at_top = 0u64;
        for &id in &self.bottom_up {
            let kept = used[id].max(scope.owned[id]);
            let above = self.projects[id].parent.map_or(&mut at_top, |parent| &mut used[parent.0 as usize]);
            *above = above.saturating_add(kept);
        }
        let mut left = vec![0u64; used.len()];
        for &id in self.bottom_up.iter().rev() {
            let above = self.projects[id]
                .parent
                .map_or(scope.capacity.saturating_sub(at_top), |parent| left[parent.0 as usize]);
            left[id] = above.saturating_add(scope.owned[id].saturating_sub(used[id]));
        }
        left
    }
}

/// In all pools, a project owns at least what it owns in each.
fn owned_by(project: &ProjectLayout, measure: Measure, pool: Option<PoolId>) -> u64 {
    let quotas = project.quotas.iter().filter(|quota| quota.measure == measure);
    let sum = |is_stated: bool| {
        let counted = quotas.clone().filter(|quota| {
            if is_stated { quota.pool == pool } else { pool.is_none() && quota.pool.is_some() }
        });
        counted.filter_map(|quota| quota.owned).fold(0, u64::saturating_add)
    };
    sum(true).max(sum(false))
}

fn capacity((snapshot, terms, _): &PoolFacts, measure: Measure, resources: &[String]) -> u64 {
    let Measure::Resource(place) = measure else { return (terms.capacity * 1000.0) as u64 };
    let column = snapshot.resources.iter().position(|kind| kind.name == resources[place]);
    column.map_or(0, |column| snapshot.nodes.iter().map(|node| node.capacity[column].max(0) as u64).sum())
}
