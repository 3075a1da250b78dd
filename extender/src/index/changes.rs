//! What has changed in the index since the engine was last told.

use std::sync::Arc;

use foldhash::HashSet;
use thorq_engine::job::JobId;

use super::histories::HistoryOwner;

/// How much must be told anew.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// Only what is listed.
    Listed,
    /// The layout too. The ids that jobs' observations hold still mean the same.
    Layout,
    /// Everything, with new ids.
    Everything,
    /// The same, to an engine that knows nothing yet. It stays so on a standby, which therefore lists
    /// no change.
    #[default]
    FromScratch,
}

#[derive(Default)]
pub struct Changes {
    pub scope: Scope,
    pub jobs: HashSet<JobId>,
    /// The jobs of which no object is left.
    pub removed: Vec<JobId>,
    /// The nodes on which the pods that are not thorq's have changed.
    pub nodes: HashSet<Arc<str>>,
    pub histories: HashSet<HistoryOwner>,
    pub any_group: bool,
    /// The namespaces in which a ResourceQuota's use has changed.
    pub quotas: HashSet<Arc<str>>,
    /// The long-lived pods that count for a project may have changed.
    pub long_lived: bool,
    /// A pod that is not thorq's, and that a job's affinity or spread selects, has changed.
    pub open_terms: bool,
    /// The key of the first term of a pod that is new. It may cover pods that are not.
    pub first_new_term: Option<u32>,
}

impl Changes {
    /// Leaves no change behind.
    pub fn take(&mut self) -> Self {
        std::mem::replace(self, Self { scope: Scope::Listed, ..Self::default() })
    }

    pub fn is_empty(&self) -> bool {
        self.scope == Scope::Listed
            && self.jobs.is_empty()
            && self.removed.is_empty()
            && self.nodes.is_empty()
            && self.histories.is_empty()
            && self.quotas.is_empty()
            && !self.any_group
            && !self.long_lived
            && !self.open_terms
    }

    pub fn widen(&mut self, scope: Scope) {
        self.scope = self.scope.max(scope);
    }

    /// Whether single changes need to be listed.
    pub fn are_listed(&self) -> bool {
        self.scope != Scope::FromScratch
    }
}
