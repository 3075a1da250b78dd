//! Completes what pods and templates state with what their claims and kube-scheduler say, and does so again when
//! that changes.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;
use thorq_runtime::shared::Shared;
use thorq_runtime::watch::Key;
use thorq_runtime::write::Kind;

use super::Index;
use super::changes::Scope;
use super::claims::{ClaimKey, ClaimUpdate, Gang};
use super::refusals::SimilarPods;
use crate::records::{ClaimRef, JobKey, JobRecord, Needs, PodRecord};

/// A pod, or a job that has templates.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Dependent {
    Pod(Key),
    Job(Kind, Key),
}

#[derive(Default)]
pub struct Dependents {
    by_claim: HashMap<ClaimKey, HashSet<Dependent>>,
    /// Those whose needs may have changed.
    pub outdated: HashSet<Dependent>,
    needs: Shared<Needs>,
}

impl Dependents {
    /// `records` are the pod itself, or the job's templates.
    pub fn add<'r>(&mut self, dependent: &Dependent, records: impl IntoIterator<Item = &'r PodRecord>) {
        for claim in records.into_iter().flat_map(ClaimKey::all_of) {
            self.by_claim.entry(claim).or_default().insert(dependent.clone());
        }
    }

    pub fn remove<'r>(&mut self, dependent: &Dependent, records: impl IntoIterator<Item = &'r PodRecord>) {
        self.outdated.remove(dependent);
        for claim in records.into_iter().flat_map(ClaimKey::all_of) {
            if self.by_claim.get_mut(&claim).is_some_and(|all| all.remove(dependent) && all.is_empty()) {
                self.by_claim.remove(&claim);
            }
        }
    }
}

impl Index {
    pub(super) fn set_claim(&mut self, key: Key, update: ClaimUpdate, now: Timestamp) {
        let affected = self.claims.apply(key, update, now);
        let Dependents { by_claim, outdated, .. } = &mut self.dependents;
        outdated.extend(affected.claims.iter().filter_map(|claim| by_claim.get(claim)).flatten().cloned());
        if self.changes.are_listed() {
            self.changes.nodes.extend(affected.nodes);
        }
        if self.claims.inventory.has_changed() {
            self.changes.widen(Scope::Layout);
        }
    }

    /// Brings the needs of all pods and templates up to date.
    pub(super) fn complete_outdated(&mut self) {
        if self.claims.inventory.refresh() {
            self.dependents.outdated.extend(self.dependents.by_claim.values().flatten().cloned());
        }
        for dependent in std::mem::take(&mut self.dependents.outdated) {
            match dependent {
                Dependent::Pod(key) => {
                    let Some(pod) = self.pods.get(&key).cloned() else { continue };
                    let needs = self.needs_of_pod(&pod);
                    if needs != pod.needs {
                        self.edit_pod(&pod.target, |pod| pod.needs = needs);
                    }
                }
                Dependent::Job(kind, key) => {
                    let job = self.jobs.get(&(kind, key.clone())).cloned();
                    self.set_job((kind, key), job);
                }
            }
        }
    }

    pub(super) fn needs_of_pod(&mut self, pod: &PodRecord) -> Arc<Needs> {
        let Some(admitted) = &pod.admitted else { return self.completed(pod, false, None) };
        // What a pod was refused does not matter once it has a node.
        let may_be_refused = pod.node.is_none() && self.refusals.contains_key(&admitted.job);
        let kind = if may_be_refused { SimilarPods::of(pod) } else { None };
        self.completed(pod, admitted.admission.gang_size > 1, kind.map(|kind| (&admitted.job, kind)))
    }

    /// Completes its templates, also those for its fallback queues.
    pub(super) fn complete_job(&mut self, job: &mut JobRecord) {
        let is_workload = job.is_workload();
        for set in job.pod_sets.iter_mut().flatten() {
            let kind = SimilarPods(job.target.uid.clone(), is_workload.then(|| set.name.clone()));
            let needs = self.completed(&set.template, job.admission.gang_size > 1, Some((&job.key, kind)));
            if needs != set.template.needs {
                Arc::make_mut(&mut set.template).needs = needs;
            }
        }
        job.fallbacks.iter_mut().for_each(|fallback| self.complete_job(Arc::make_mut(fallback)));
    }

    fn completed(
        &mut self,
        pod: &PodRecord,
        is_of_gang: bool,
        kind: Option<(&JobKey, SimilarPods)>,
    ) -> Arc<Needs> {
        let open_terms = self.open_terms_of(&pod.stated);
        let refused = kind.and_then(|(job, kind)| self.refusals.get(job)?.of(&kind));
        if pod.claims.is_empty() && refused.is_none() && open_terms.is_empty() {
            return pod.stated.clone();
        }
        let mut needs = Needs::clone(&pod.stated);
        needs.terms.retain(|term| !open_terms.contains(term));
        let outside_a_workload = pod.admitted.as_ref().filter(|admitted| admitted.admission.part.is_none());
        let roster =
            outside_a_workload.and_then(|admitted| self.rosters.get(self.rosters.id_of(&admitted.job)?));
        // The pod of a job that has templates must fit a slot, so it needs no more than its template does.
        let planned_by_pods = roster.filter(|roster| roster.jobs.iter().all(|job| job.pod_sets.is_none()));
        let gang = is_of_gang.then(|| planned_by_pods.map_or(Gang::Declared, Gang::Of));
        self.claims.add_to(&mut needs, pod, gang);
        if let Some(refused) = refused {
            refused.add_to(&mut needs);
        }
        self.dependents.needs.share(needs)
    }

    /// Which pod of a gang its shared devices count for depends on the others.
    pub(super) fn note_sharer(&mut self, pod: &PodRecord) {
        if let Some(admitted) = pod.admitted.as_ref().filter(|admitted| admitted.admission.gang_size > 1)
            && shares_devices(pod)
        {
            self.outdate_needs_of(&admitted.job);
        }
    }

    /// Pods that were seen before their job's templates were taken for those of a job that has none.
    pub(super) fn note_first_templates(&mut self, job: &JobRecord) {
        if job.templates().any(shares_devices) {
            self.outdate_needs_of(&job.key);
        }
    }

    pub(super) fn outdate_needs_of(&mut self, job: &JobKey) {
        let Some(roster) = self.rosters.id_of(job).and_then(|id| self.rosters.get(id)) else { return };
        let jobs = roster.jobs.iter().map(|job| Dependent::Job(job.target.kind, job.target.key.clone()));
        self.dependents.outdated.extend(roster.pods.keys().cloned().map(Dependent::Pod).chain(jobs));
    }
}

fn shares_devices(pod: &PodRecord) -> bool {
    pod.claims.iter().any(|claim| matches!(claim, ClaimRef::SharedDevices(_)))
}
