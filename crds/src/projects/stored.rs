//! What a ProjectShare's status remembers of the project's past.

use sha2::{Digest, Sha256};
use thorq_engine::shares::{Cost, Ledger, Spending, UserKey};
use thorq_policy::Timestamp;

use crate::{ProjectShareStatus, UserAverage};

/// The key of the user with this name. It is stored, so it must never be worked out otherwise.
pub fn user_key(name: &str) -> UserKey {
    UserKey(Sha256::digest(name).iter().take(8).fold(0, |key, &byte| key << 8 | u64::from(byte)))
}

/// A user's ledger, as a status has it.
pub fn stored_user(user: UserKey, ledger: &Ledger) -> UserAverage {
    UserAverage { user: format!("{:016x}", user.0), average: ledger.average }
}

impl ProjectShareStatus {
    /// The ledger of the project's own jobs, if one has been stored.
    pub fn own_ledger(&self) -> Option<Ledger> {
        let stored = self.ledger.as_ref()?;
        let usage = stored.current.unwrap_or(self.current_usage);
        Some(Ledger { average: stored.average, usage, at: stored.at.as_duration().as_secs_f64() })
    }

    /// Those of its users, as of the same time. They do not say what is in use.
    pub fn user_ledgers(&self) -> Vec<(UserKey, Ledger)> {
        let at = self.own_ledger().unwrap_or_default().at;
        let read = |stored: &UserAverage| {
            let key = u64::from_str_radix(&stored.user, 16).ok()?;
            Some((UserKey(key), Ledger { average: stored.average, usage: 0.0, at }))
        };
        self.ledger.iter().flat_map(|ledger| &ledger.users).filter_map(read).collect()
    }

    /// What had been spent of its budget by then, if it had one.
    pub fn spending(&self) -> Option<Spending> {
        Some(Spending {
            since: Timestamp(self.budget.as_ref()?.since.as_second()),
            spent: Cost::from_f64(self.spent?),
        })
    }
}
