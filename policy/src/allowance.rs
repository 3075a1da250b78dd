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

    /// The limits, with something left, that `charges` must wait for; none if one is out of reach.
    pub fn awaited(&self, charges: &[Charge], limits: &[Limit]) -> Vec<Charge> {
        let within_reach =
            charges.iter().all(|charge| charge.amount <= limits[charge.limit.0 as usize].left_eventually);
        let rest = |charge: &Charge| {
            Some(Charge::new(charge.limit, self.0[charge.limit.0 as usize]))
                .filter(|rest| (1..charge.amount).contains(&rest.amount))
        };
        if within_reach { charges.iter().filter_map(rest).collect() } else { Vec::new() }
    }

    pub fn take(&mut self, charges: &[Charge]) {
        for charge in charges {
            self.0[charge.limit.0 as usize] -= charge.amount;
        }
    }
}
