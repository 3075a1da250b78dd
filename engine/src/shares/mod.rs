//! Project shares, after Science United's allocation scheme. Amounts are compute units.

mod guarantees;
mod ledger;
mod order;
mod units;

pub use guarantees::{Demand, Promise, Verdict, promises};
pub use ledger::{Ledger, Running, charge};
pub use order::{Claim, PoolTerms, interleave};
pub use units::Units;
