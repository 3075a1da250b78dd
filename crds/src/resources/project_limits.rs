//! The parts of a ProjectShare that limit it: quotas, rules for its users, and a budget.

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use thorq_advisor::units::{UnitError, parse_millis, parse_whole};

use super::{InvalidField, schema};
use crate::requests::{self, CPU, EPHEMERAL_STORAGE, MEMORY, PODS};

/// In place of a resource's name: the units that shares are counted in.
pub const COMPUTE_UNITS: &str = "compute-units";
pub(super) const QUOTA_RESOURCES: &str = "cpu, memory, ephemeral-storage, pods, compute-units, hugepages-SIZE, or an extended resource such as nvidia.com/gpu, with no requests. before it";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProjectQuota {
    /// What pods request, such as nvidia.com/gpu, cpu or memory; or compute-units.
    #[schemars(schema_with = "schema::quota_resource")]
    pub resource: String,
    /// The WorkerPool in which it counts. Default: all together.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub pool: Option<String>,
    /// How much is the project's own. Others may use that while it is idle.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::amount")]
    pub owned: Option<Quantity>,
    /// The most that it may have at once, with the projects below it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::amount")]
    pub limit: Option<Quantity>,
    /// The most that one user may have at once, here and in the projects below.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::amount")]
    pub per_user: Option<Quantity>,
}

impl ProjectQuota {
    /// One of its quantities, as `Amounts` count its resource. Compute units are in thousandths, as CPUs are.
    pub fn amount(&self, quantity: &Option<Quantity>) -> Option<u64> {
        self.parse(quantity.as_ref()?).ok().map(|amount| amount as u64)
    }

    fn parse(&self, Quantity(text): &Quantity) -> Result<i64, UnitError> {
        if [CPU, COMPUTE_UNITS].contains(&&*self.resource) { parse_millis(text) } else { parse_whole(text) }
    }

    /// The reverse of [`ProjectQuota::amount`].
    pub fn written(&self, amount: u64) -> String {
        match &*self.resource {
            COMPUTE_UNITS => (amount as f64 / 1000.0).to_string(),
            resource => requests::quantity(resource, amount.try_into().unwrap_or(i64::MAX)),
        }
    }

    /// Such as ` in pool h100`, or nothing.
    pub fn in_pool(&self) -> String {
        self.pool.as_ref().map(|pool| format!(" in pool {pool}")).unwrap_or_default()
    }

    pub(super) fn validate(&self) -> Result<(), InvalidField> {
        let resource = self.resource.as_str();
        let is_known = [CPU, MEMORY, EPHEMERAL_STORAGE, PODS, COMPUTE_UNITS].contains(&resource)
            || resource.starts_with("hugepages-")
            || resource.contains('/')
                && !resource.starts_with("requests.")
                && !resource.starts_with("limits.");
        InvalidField::check("quotas.resource", is_known, &format!("{resource:?} is not {QUOTA_RESOURCES}"))?;
        for (field, quantity) in
            [("quotas.owned", &self.owned), ("quotas.limit", &self.limit), ("quotas.perUser", &self.per_user)]
        {
            if let Some(Err(problem)) = quantity.as_ref().map(|quantity| self.parse(quantity)) {
                InvalidField::check(field, false, &problem.to_string())?;
            }
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UserRules {
    /// Users take turns by their recent usage, and not by submission. Default: as in the parent, else false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fair: Option<bool>,
    /// The most jobs that one user may have running, here and in the projects below.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub max_running_jobs: Option<i32>,
    /// The most jobs that one user may have waiting for their first start, here and in the projects below.
    /// One more is refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub max_waiting_jobs: Option<i32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ProjectBudget {
    /// What its jobs may cost in one period, with those of the projects below it, in the queues' cost units.
    #[schemars(range(min = 0, max = 1e12))]
    pub amount: f64,
    /// How often it renews, at midnight UTC. A week begins on Monday.
    #[schemars(schema_with = "schema::period", required)]
    pub period: BudgetPeriod,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum BudgetPeriod {
    Day,
    Week,
    Month,
}

impl std::fmt::Display for ProjectBudget {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} a {}", self.amount, format!("{:?}", self.period).to_lowercase())
    }
}

/// How much of one quota is in use.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct QuotaStatus {
    /// The quota's resource.
    pub resource: String,
    /// The quota's pool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pool: Option<String>,
    /// What the pods that have room request, with those of the projects below.
    pub used: String,
}

/// Where a budget stood at the time of the ledger.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct BudgetStatus {
    /// Its amount, less what is spent, less the cost of the rest of running jobs' walltimes.
    pub left: f64,
    /// When the present period began, or the budget was set.
    pub since: jiff::Timestamp,
    /// When the next period begins.
    pub renews: jiff::Timestamp,
    /// What the pods that run cost in an hour.
    pub hourly_cost: f64,
}
