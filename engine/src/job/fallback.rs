//! Other terms that a waiting job takes, if it can start on them and not on its own.

use smallvec::SmallVec;

use super::declared::Declaration;
use super::pods::WaitingPods;
use super::terms::{Blocker, JobTerms};
use super::{Job, Observation, Phase};

/// The parts of an [`Observation`] that differ in another queue.
#[derive(Clone, Debug, PartialEq)]
pub struct Fallback {
    /// In place of [`Observation::terms`].
    pub terms: JobTerms,
    /// In place of [`Observation::declared`].
    pub declared: Option<Box<Declaration>>,
    /// In place of [`Pods::waiting`](super::Pods::waiting).
    pub waiting: SmallVec<[WaitingPods; 1]>,
}

impl From<Observation> for Fallback {
    fn from(Observation { terms, declared, pods, .. }: Observation) -> Self {
        Self { terms, declared, waiting: pods.waiting }
    }
}

impl Observation {
    /// Exchanges its own terms with those of the fallback at `place`. Doing so again undoes it.
    pub(crate) fn swap_with_fallback(&mut self, place: usize) {
        let Fallback { terms, declared, waiting } = &mut self.fallbacks[place];
        std::mem::swap(&mut self.terms, terms);
        std::mem::swap(&mut self.declared, declared);
        std::mem::swap(&mut self.pods.waiting, waiting);
    }
}

impl Job {
    /// Whether only its queue or its pool keeps it waiting, and it has others to go to. `blocker` is why it
    /// has no candidate, if it has none.
    pub(crate) fn may_fall_back(&self, blocker: Option<&Blocker>) -> bool {
        !self.observed.fallbacks.is_empty()
            && self.phase() == Phase::Waiting
            && self.awaited.is_empty()
            && matches!(
                blocker,
                None | Some(Blocker::Paused(_) | Blocker::PoolMissing(_) | Blocker::Excluded { .. })
            )
    }
}
