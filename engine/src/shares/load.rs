//! What some pods ask for, as far as shares and quotas count it.

use smallvec::SmallVec;

use super::{Measure, Units};

/// What some pods ask for together.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Load {
    /// Their compute units.
    pub units: Units,
    /// Beside [`Layout::quota_resources`](crate::state::Layout::quota_resources). Those that are left out are 0.
    pub amounts: SmallVec<[u64; 2]>,
}

impl Load {
    /// Adds so many `pods` that ask for `each`.
    pub fn add(&mut self, each: &Self, pods: u32) {
        self.units = self.units + each.units * pods;
        if self.amounts.len() < each.amounts.len() {
            self.amounts.resize(each.amounts.len(), 0);
        }
        for (sum, amount) in self.amounts.iter_mut().zip(&each.amounts) {
            *sum = sum.saturating_add(amount.saturating_mul(pods.into()));
        }
    }

    /// How much of it a quota on `measure` counts.
    pub fn amount_of(&self, measure: Measure) -> u64 {
        match measure {
            Measure::Units => self.units.thousandths(),
            Measure::Resource(place) => self.amounts.get(place).copied().unwrap_or(0),
        }
    }
}
