//! ResourceQuotas, as limits for the engine. Only jobs that have declared their pods are held to them:
//! the pods of any other job have got past the quota already.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use thorq_crds::quota::{HardLimit, Quota};
use thorq_engine::job::{JobId, QuotaNeed};
use thorq_engine::state::Event;
use thorq_policy::{Limit, LimitId};
use thorq_runtime::watch::Key;

use super::declaration::DeclaredJob;
use super::member::Member;

#[derive(Default)]
pub struct QuotaLimits {
    namespaces: HashMap<Arc<str>, Namespace>,
    /// The namespace of each job that is in a [`Namespace::held`].
    holders: HashMap<JobId, Arc<str>>,
    /// The namespaces in which what is left for declared jobs may have changed.
    changed: HashSet<Arc<str>>,
}

#[derive(Default)]
struct Namespace {
    /// Each bound of each of its quotas: the quota, the bound's place in it, and the limit.
    limits: Vec<(Key, usize, LimitId)>,
    /// For each declared job that holds room, what its existing pods use of each. The engine counts those.
    held: HashMap<JobId, Vec<u64>>,
}

fn bound<'q>(quotas: &'q BTreeMap<Key, Quota>, (key, place, _): &(Key, usize, LimitId)) -> &'q HardLimit {
    &quotas[key].bounds[*place]
}

/// Whether the limits of a quota stay as they are when it changes from `old` to `new`.
pub fn has_same_bounds(old: Option<&Quota>, new: Option<&Quota>) -> bool {
    fn bounds(quota: Option<&Quota>) -> impl Iterator<Item = (&String, i64)> {
        quota.into_iter().flat_map(|quota| &quota.bounds).map(|bound| (&bound.name, bound.hard))
    }
    bounds(old).eq(bounds(new))
}

impl QuotaLimits {
    /// Adds a limit for each bound. Returns the name of each one's quota, which not everyone may know.
    pub fn lay_out(
        &mut self,
        quotas: &BTreeMap<Key, Quota>,
        limits: &mut Vec<Limit>,
    ) -> HashMap<LimitId, Arc<str>> {
        let mut names = HashMap::default();
        self.namespaces.values_mut().for_each(|namespace| namespace.limits.clear());
        for (key, quota) in quotas {
            for (place, bound) in quota.bounds.iter().enumerate() {
                let id = LimitId(limits.len() as u32);
                let words = format!(
                    "the {} of its namespace's ResourceQuota, which is {}",
                    bound.name,
                    bound.written()
                );
                limits.push(Limit::new(words, bound.hard as u64));
                self.namespaces.entry(key.namespace.clone()).or_default().limits.push((
                    key.clone(),
                    place,
                    id,
                ));
                names.insert(id, key.name.clone());
            }
        }
        self.changed.extend(self.namespaces.keys().cloned());
        names
    }

    pub fn note_change(&mut self, namespace: &Arc<str>) {
        self.changed.insert(namespace.clone());
    }

    pub fn forget(&mut self, id: JobId) {
        let Some(name) = self.holders.remove(&id) else { return };
        self.namespaces.get_mut(&name).and_then(|namespace| namespace.held.remove(&id));
        self.changed.insert(name);
    }

    /// What `job` needs, of which its controller wants `wanted` pods. It must have been forgotten first.
    pub fn needs(
        &mut self,
        quotas: &BTreeMap<Key, Quota>,
        id: JobId,
        job: &DeclaredJob,
        wanted: u32,
        members: &[Member],
    ) -> Vec<QuotaNeed> {
        let name = &job.job.target.key.namespace;
        let Some(namespace) = self.namespaces.get_mut(name) else { return Vec::new() };
        let mut existing = vec![0; job.sets.len()];
        for member in members.iter().filter(|member| member.pod.departure.is_none()) {
            let own = member.membership().and_then(|own| existing.get_mut(own.set? as usize));
            own.into_iter().for_each(|count| *count += 1);
        }
        let need = |limit: &(Key, usize, LimitId)| {
            let mut need = QuotaNeed { limit: limit.2, whole: 0, to_create: 0 };
            for (set, &existing) in job.sets.iter().zip(&existing) {
                let each = bound(quotas, limit).taken_by(&set.template.needs.requests, &set.limits) as u64;
                let count = job.count(set, wanted);
                need.whole = need.whole.saturating_add(each.saturating_mul(count.into()));
                need.to_create =
                    need.to_create.saturating_add(each.saturating_mul(count.saturating_sub(existing).into()));
            }
            need
        };
        let needs: Vec<_> = namespace.limits.iter().map(need).collect();
        if job.awaited().is_some() || members.iter().any(Member::holds_room) {
            namespace.held.insert(id, needs.iter().map(|need| need.whole - need.to_create).collect());
            self.holders.insert(id, name.clone());
            self.changed.insert(name.clone());
        }
        needs
    }

    /// Tells how much of each quota that has changed is not used by other pods.
    pub fn tell_engine(&mut self, quotas: &BTreeMap<Key, Quota>, tell: &mut impl FnMut(Event)) {
        for namespace in self.changed.drain().filter_map(|name| self.namespaces.get(&name)) {
            for (nth, limit) in namespace.limits.iter().enumerate() {
                let HardLimit { hard, used, .. } = *bound(quotas, limit);
                let held = namespace.held.values().fold(0, |sum: u64, each| sum.saturating_add(each[nth]));
                tell(Event::Limit(limit.2, (hard as u64).saturating_sub((used as u64).saturating_sub(held))));
            }
        }
    }
}
