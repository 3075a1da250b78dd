//! What is left of the limits as a decision is made.

use crate::{Charge, Limit};

pub(crate) struct Allowance(Vec<u64>);

impl Allowance {
    pub fn new(limits: &[Limit]) -> Self {
        Self(limits.iter().map(|limit| limit.left).collect())
    }

    #[inline]
    pub fn covers(&self, charges: &[Charge]) -> bool {
        charges.iter().all(|charge| self.0[charge.limit.0 as usize] >= charge.amount)
    }

    /// What is left of the limit that `charges` must wait for, unless that is nothing or one is out of reach.
    ///
    /// Of several it is the narrowest, such as the user's own. Whatever frees that one frees the wider ones too,
    /// so to keep their rest would only hold back others.
    pub fn awaited(&self, charges: &[Charge], limits: &[Limit]) -> Option<Charge> {
        let eventually = |charge: &Charge| limits[charge.limit.0 as usize].left_eventually;
        if charges.iter().any(|charge| charge.amount > eventually(charge)) {
            return None;
        }
        let left = |charge: &Charge| self.0[charge.limit.0 as usize];
        let width = |charge: &Charge| eventually(charge) as f64 / charge.amount as f64;
        let short = charges.iter().filter(|charge| charge.amount > left(charge));
        let narrowest = short.min_by(|one, other| width(one).total_cmp(&width(other)))?;
        (left(narrowest) > 0).then(|| Charge::new(narrowest.limit, left(narrowest)))
    }

    pub fn take(&mut self, charges: &[Charge]) {
        for charge in charges {
            self.0[charge.limit.0 as usize] -= charge.amount;
        }
    }
}
