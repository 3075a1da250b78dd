//! Rules on where a job's pods go, relative to each other.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{DomainId, Level, LevelId, PodSet, QueuedJob, Shape, Snapshot};

/// One pod's part in a term of required pod affinity, anti-affinity or spread. It counts only among the pods of
/// one job: what the term says of other jobs' pods is left to kube-scheduler.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DomainTerm {
    /// Which term. It has a meaning within one snapshot only.
    pub key: u32,
    /// The domains of its topology key.
    pub level: Arc<Level>,
    /// What it asks for.
    pub relation: Relation,
    /// What the pod is to it.
    pub part: TermPart,
}

impl DomainTerm {
    /// One pod's part in the term `key`.
    pub fn new(key: u32, level: Arc<Level>, relation: Relation, part: TermPart) -> Self {
        Self { key, level, relation, part }
    }
}

/// What a pod is to a term. It may be both, or neither.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TermPart {
    /// The term is in the pod's own spec.
    pub is_owner: bool,
    /// The term's selector matches the pod.
    pub is_selected: bool,
}

/// What a rule asks of the pods that have a part in it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Relation {
    /// They are all in one domain.
    Together,
    /// An owner shares no domain with another pod that is selected.
    Apart,
    /// They are spread evenly.
    Spread {
        /// How many more pods a domain may have than the emptiest.
        max_skew: u32,
        /// The domains among which the emptiest is sought. If there are none, it counts as having no pod.
        among: Vec<DomainId>,
    },
}

/// A rule that one job's placement must keep.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct GangRule<'a> {
    /// The domains that it is about.
    pub level: &'a Level,
    /// What it asks for.
    pub relation: &'a Relation,
    pub(crate) source: Source,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Source {
    /// All of the job's pods go in one domain of this level of the pool's topology.
    Within(LevelId),
    /// The key of a [`DomainTerm`].
    Term(u32),
}

impl<'a> GangRule<'a> {
    pub(crate) fn within(snapshot: &'a Snapshot, level: LevelId) -> Self {
        Self { level: snapshot.level(level), relation: &Relation::Together, source: Source::Within(level) }
    }

    /// What a pod of this shape is to the rule.
    pub fn part_of(&self, shape: &Shape) -> TermPart {
        match self.source {
            Source::Within(_) => TermPart { is_owner: true, is_selected: true },
            Source::Term(key) => shape
                .domain_terms
                .iter()
                .find(|term| term.key == key)
                .map(|term| term.part)
                .unwrap_or_default(),
        }
    }

    /// Whether a pod of this shape has any part in the rule.
    pub fn binds(&self, shape: &Shape) -> bool {
        self.part_of(shape) != TermPart::default()
    }

    /// Whether it keeps pods in one domain.
    pub fn is_together(&self) -> bool {
        *self.relation == Relation::Together
    }

    /// The domains of those of `job`'s pods that are on nodes already, and that the rule binds.
    pub fn domains_taken(&self, snapshot: &Snapshot, job: &QueuedJob) -> Vec<DomainId> {
        let bound = job.pods_on_nodes().iter().filter(|pods| self.binds(snapshot.shape(pods.shape)));
        self.level.domains_of(bound.map(|pods| pods.node))
    }

    /// Whether the term says enough about these pods to plan by. Affinity to several pods that may be anywhere
    /// does not: it is met in many ways, and to force one of them could keep the job from ever starting.
    fn is_definite(&self, snapshot: &Snapshot, pods: impl Iterator<Item = PodSet>) -> bool {
        let (mut only_owners, mut only_selected, mut both) = (0u64, 0u64, 0u64);
        for set in pods {
            match self.part_of(snapshot.shape(set.shape)) {
                TermPart { is_owner: true, is_selected: true } => both += u64::from(set.count),
                TermPart { is_owner: true, .. } => only_owners += u64::from(set.count),
                TermPart { is_selected: true, .. } => only_selected += u64::from(set.count),
                _ => {}
            }
        }
        let (owners, selected) = (only_owners + both, only_selected + both);
        let is_among_its_own = owners > 0 && selected > 0 && only_owners + only_selected + both > 1;
        is_among_its_own
            && match self.relation {
                Relation::Together => only_selected == 0 || selected == 1,
                Relation::Apart => true,
                Relation::Spread { .. } => only_owners == 0 && only_selected == 0,
            }
    }
}

impl Snapshot {
    /// Whether [`Snapshot::gang_rules`] may have any for `job`. It is quicker.
    #[inline]
    pub fn may_have_gang_rules(&self, job: &QueuedJob) -> bool {
        job.within.is_some() || job.pods.iter().any(|set| !self.shape(set.shape).domain_terms.is_empty())
    }

    /// The rules that `job`'s pods must keep, among themselves and with those that it has on nodes.
    pub fn gang_rules(&self, job: &QueuedJob) -> Vec<GangRule<'_>> {
        let mut terms: Vec<_> = job.pods.iter().flat_map(|set| &self.shape(set.shape).domain_terms).collect();
        terms.sort_by_key(|term| (term.key, !term.part.is_owner));
        terms.dedup_by_key(|term| term.key);
        let on_nodes = job.pods_on_nodes().iter();
        let pods = job.pods.iter().copied().chain(on_nodes.map(|pods| PodSet::new(pods.shape, pods.count)));
        let of_terms = terms
            .into_iter()
            .map(|term| GangRule {
                level: &term.level,
                relation: &term.relation,
                source: Source::Term(term.key),
            })
            .filter(|rule| rule.is_definite(self, pods.clone()))
            // Other jobs' pods may match the term too, and so have let its own into several domains.
            .filter(|rule| !rule.is_together() || rule.domains_taken(self, job).len() <= 1);
        job.within.map(|level| GangRule::within(self, level)).into_iter().chain(of_terms).collect()
    }
}
