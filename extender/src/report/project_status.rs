//! A ProjectShare's status, but for its conditions.

use jiff::Timestamp;
use serde_json::{Value, json};
use thorq_crds::projects::{Accounting, Project, stored_user};
use thorq_crds::weights::significant;
use thorq_crds::{BudgetStatus, ProjectQuota, QuotaStatus, StoredLedger};

use crate::index::{Stored, time};

/// As a merge patch, in which what the project does not have is null.
pub fn of(
    project: &Project,
    Stored { at, standing, user_ledgers }: &Stored,
    accounting: &Accounting,
) -> Value {
    let ledger = StoredLedger {
        average: standing.own.average,
        current: Some(standing.own.usage),
        users: user_ledgers.iter().map(|(user, ledger)| stored_user(*user, ledger)).collect(),
        at: Timestamp::from_second(at.as_second()).unwrap_or(*at),
        window_seconds: accounting.window.0,
        weights: accounting.weights.to_string(),
    };
    let quota = |(quota, &used): (&ProjectQuota, &u64)| QuotaStatus {
        resource: quota.resource.clone(),
        pool: quota.pool.clone(),
        used: quota.written(used),
    };
    let quotas: Vec<_> = project.share.spec.quotas.iter().zip(&standing.quotas_used).map(quota).collect();
    let budget = standing.budget.map(|budget| BudgetStatus {
        left: budget.left.as_f64(),
        since: time(budget.spending.since).unwrap_or(*at),
        renews: time(budget.renews).unwrap_or(Timestamp::MAX),
        hourly_cost: budget.running.as_f64(),
    });
    json!({
        "averageUsage": significant(standing.whole.average),
        "currentUsage": standing.whole.usage,
        "maxGuarantee": project.max_guarantee(),
        "keptGuarantee": project.kept(),
        "quotas": if quotas.is_empty() { Value::Null } else { json!(quotas) },
        "spent": standing.budget.map(|budget| budget.spending.spent.as_f64()),
        "budget": budget,
        "ledger": ledger,
    })
}
