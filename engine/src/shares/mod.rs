//! Project shares, after Science United's allocation scheme, with quotas and budgets. Amounts are compute
//! units unless a type says otherwise.

mod guarantees;
mod ledger;
mod load;
mod meter;
mod order;
mod period;
mod project;
mod units;

pub use guarantees::{Demand, Promise, Verdict, promises};
pub use ledger::{Ledger, Running, charge};
pub use load::Load;
pub use meter::{Cost, Meter, Price, Prices};
pub use order::{Claim, PoolTerms, interleave};
pub use period::Period;
pub use project::{Budget, Measure, ProjectLayout, Quota, Spending, UserKey};
pub use units::Units;
