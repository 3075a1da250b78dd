//! Checks the projects' quotas against the nodes, and what each project owns against its parent.
//!
//! A department that says nothing of what it owns of a resource owns what the projects below it do.

use std::collections::{BTreeMap, BTreeSet};

use thorq_policy::ProjectId;

use super::Projects;
use crate::pool_nodes::PoolNodes;
use crate::requests::Amounts;
use crate::weights::thousandths;
use crate::{COMPUTE_UNITS, ProjectQuota, Readiness};

/// Gives each project that has quotas its condition `QuotasFeasible`.
pub fn check(projects: &mut Projects, pools: &BTreeMap<String, PoolNodes>) {
    let mut check = Check { projects, pools, troubles: BTreeMap::new() };
    for id in projects.ids() {
        projects.get(id).share.spec.quotas.iter().for_each(|quota| check.one_quota(id, quota));
    }
    let owning = projects
        .all
        .iter()
        .flat_map(|project| &project.share.spec.quotas)
        .filter(|quota| quota.owned.is_some());
    let mut pools_of_resources: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    owning.for_each(|quota| pools_of_resources.entry(&quota.resource).or_default().extend(&quota.pool));
    for (resource, pools) in pools_of_resources {
        let scope = |pool: Option<&String>| ProjectQuota {
            resource: resource.clone(),
            pool: pool.cloned(),
            ..ProjectQuota::default()
        };
        let mut in_single_pools = vec![0; projects.all.len()];
        for pool in pools {
            let owned = check.sums_of_owned(&scope(Some(pool)), &vec![0; projects.all.len()]);
            in_single_pools.iter_mut().zip(owned).for_each(|(sum, more)| *sum = more.saturating_add(*sum));
        }
        check.sums_of_owned(&scope(None), &in_single_pools);
    }
    let mut troubles = check.troubles;
    for (project, id) in
        projects.all.iter_mut().zip(0..).filter(|(project, _)| !project.share.spec.quotas.is_empty())
    {
        let sound =
            || Readiness::ready("Feasible", "its quotas agree with the nodes, and with other projects'");
        project.quota_feasibility = Some(troubles.remove(&ProjectId(id)).unwrap_or_else(sound));
    }
}

struct Check<'a> {
    projects: &'a Projects,
    pools: &'a BTreeMap<String, PoolNodes>,
    /// The first that was found of each project.
    troubles: BTreeMap<ProjectId, Readiness>,
}

impl Check<'_> {
    fn note(&mut self, id: ProjectId, reason: &'static str, message: &str) {
        self.troubles.entry(id).or_insert_with(|| Readiness::not_ready(reason, message));
    }

    /// How much there is of a quota's resource in its pool, on cordoned nodes too.
    fn capacity(&self, quota: &ProjectQuota) -> u64 {
        let pools =
            self.pools.iter().filter(|(name, _)| quota.pool.as_ref().is_none_or(|pool| pool == *name));
        let of_pool = |(_, nodes): (_, &PoolNodes)| {
            let offered: Amounts =
                nodes.allocatable().map(|(resource, amount)| (resource.into(), amount)).collect();
            match &*quota.resource {
                COMPUTE_UNITS => thousandths(self.projects.accounting.weights.units(&offered)),
                resource => offered.get(resource).map_or(0, |&amount| amount as u64),
            }
        };
        pools.map(of_pool).fold(0, u64::saturating_add)
    }

    fn one_quota(&mut self, id: ProjectId, quota: &ProjectQuota) {
        let (resource, in_pool) = (&quota.resource, quota.in_pool());
        if quota.pool.as_ref().is_some_and(|pool| !self.pools.contains_key(pool)) {
            self.note(
                id,
                "PoolMissing",
                &format!("its quota on {resource} is{in_pool}, and there is no such WorkerPool"),
            );
        } else if quota.owned.is_none() && self.capacity(quota) == 0 {
            self.note(
                id,
                "ResourceMissing",
                &format!("it has a quota on {resource}, which no node{in_pool} has now"),
            );
        } else if let (Some(owned), Some(limit)) = (quota.amount(&quota.owned), quota.amount(&quota.limit))
            && owned > limit
        {
            let [owned, limit] = [owned, limit].map(|amount| quota.written(amount));
            self.note(
                id,
                "OwnedOverLimit",
                &format!("it owns {owned} {resource}{in_pool}, which is more than its limit of {limit}"),
            );
        }
    }

    /// Checks what is owned of the resource and in the pool of `scope`, and returns how much each project
    /// owns there. Each owns at least its amount in `at_least`.
    fn sums_of_owned(&mut self, scope: &ProjectQuota, at_least: &[u64]) -> Vec<u64> {
        let (projects, what) = (self.projects, format!("{}{}", scope.resource, scope.in_pool()));
        let mut owned = vec![0; projects.all.len()];
        let sum = |owned: &[u64], ids: &[ProjectId]| {
            ids.iter().map(|id| owned[id.0 as usize]).fold(0, u64::saturating_add)
        };
        for id in projects.in_tree_order().into_iter().rev() {
            let project = projects.get(id);
            let parts = sum(&owned, &project.children).max(at_least[id.0 as usize]);
            let own = project
                .share
                .spec
                .quotas
                .iter()
                .find(|quota| (&quota.resource, &quota.pool) == (&scope.resource, &scope.pool));
            let stated = own.and_then(|quota| quota.amount(&quota.owned));
            owned[id.0 as usize] = stated.unwrap_or(parts);
            if let Some(stated) = stated.filter(|&stated| parts > stated) {
                let [stated, parts] = [stated, parts].map(|amount| scope.written(amount));
                let message = format!(
                    "project {} owns {stated} {what}, but what is owned below it, or in single pools, comes to {parts}",
                    project.name
                );
                self.note(id, "OwnedOverParent", &message);
                self.note_on_owners(&project.children, scope, "OwnedOverParent", &message);
            }
        }
        let top = projects.children_of(None);
        let (total, capacity) = (sum(&owned, &top), self.capacity(scope));
        if total > capacity {
            let [total, capacity] = [total, capacity].map(|amount| scope.written(amount));
            let message = format!(
                "more is owned than exists: projects own {total} {what}, and the nodes have {capacity}"
            );
            self.note_on_owners(&top, scope, "OwnedOverCapacity", &message);
        }
        owned
    }

    /// Tells each of `ids` that says what it owns in `scope`, and for each of the others those below it that do.
    fn note_on_owners(
        &mut self,
        ids: &[ProjectId],
        scope: &ProjectQuota,
        reason: &'static str,
        message: &str,
    ) {
        let is_in_scope = |quota: &ProjectQuota| {
            quota.owned.is_some()
                && quota.resource == scope.resource
                && (scope.pool.is_none() || quota.pool == scope.pool)
        };
        let mut next = ids.to_vec();
        while let Some(id) = next.pop() {
            let project = self.projects.get(id);
            if project.share.spec.quotas.iter().any(is_in_scope) {
                self.note(id, reason, message);
            } else {
                next.extend(&project.children);
            }
        }
    }
}
