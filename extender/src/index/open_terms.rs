//! Affinity and spread that also select pods which are not thorq's, such as a service's. Those may meet the term
//! in ways that the job's own pods never could, so it is left to kube-scheduler.

use thorq_crds::pod_terms::{PodTerm, TermKind};

use super::Index;
use crate::records::{JobKey, Needs, PodRecord};

fn may_be_open(term: &PodTerm) -> bool {
    term.kind != TermKind::AntiAffinity
}

impl Index {
    /// Those among the terms in `needs`.
    pub(super) fn open_terms_of(&mut self, needs: &Needs) -> Vec<PodTerm> {
        let mut is_open = |term: &PodTerm| {
            let selects_any =
                || self.long_lived.pods().any(|pod| term.covers(&pod.target.key.namespace, &pod.labels));
            *self.open_terms.entry(term.clone()).or_insert_with(selects_any)
        };
        needs.terms.iter().filter(|term| may_be_open(term) && is_open(term)).cloned().collect()
    }

    /// A pod that is not thorq's has come or gone.
    pub(super) fn note_for_open_terms(&mut self, pod: &PodRecord) {
        let terms = &self.ids.exclusions;
        let mut covering = terms.terms_covering(pod).filter_map(|key| terms.domain_term(key));
        self.changes.open_terms |= covering.any(|(kind, _)| kind != TermKind::AntiAffinity);
    }

    /// Has it worked out anew which terms are open.
    pub(super) fn forget_open_terms(&mut self) {
        if std::mem::take(&mut self.open_terms).is_empty() {
            return;
        }
        let has_such_terms = |pod: &PodRecord| pod.stated.terms.iter().any(may_be_open);
        let rosters = self.rosters.iter().map(|(_, roster)| roster).filter(|roster| {
            roster.pods.values().any(|pod| has_such_terms(pod))
                || roster.jobs.iter().flat_map(|job| job.templates()).any(has_such_terms)
        });
        let jobs: Vec<JobKey> = rosters.map(|roster| roster.key.clone()).collect();
        jobs.iter().for_each(|job| self.outdate_needs_of(job));
    }
}
