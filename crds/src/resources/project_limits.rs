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
    /// The resource that the quota counts. It is either a resource that pods request, such as
    /// `nvidia.com/gpu`, `cpu` or `memory`, or `compute-units`.
    #[schemars(schema_with = "schema::quota_resource")]
    pub resource: String,
    /// The name of the WorkerPool in which the quota applies. Default: the quota counts all pools together.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub pool: Option<String>,
    /// The amount of the resource that the project owns. Other projects may borrow the part that is idle.
    /// This field has an effect only in pools that preempt for the reason `Ownership`. Default: the sum of
    /// what the projects below this one own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::amount")]
    pub owned: Option<Quantity>,
    /// The most of the resource that the project and the projects below it may use at once. Default: no
    /// limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::amount")]
    pub limit: Option<Quantity>,
    /// The most of the resource that one user may use at once, in this project and the projects below it
    /// together. Default: no limit.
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
    /// If true, the project's users take turns, and a user with less recent usage goes first. If false, the
    /// project's jobs go in order of submission. Default: the setting of the parent project, or else false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fair: Option<bool>,
    /// The largest number of jobs that one user may have running, in this project and the projects below it
    /// together. Default: no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub max_running_jobs: Option<i32>,
    /// The largest number of jobs that one user may have waiting for their first start, in this project and
    /// the projects below it together. A further job is refused when it is submitted. Default: no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub max_waiting_jobs: Option<i32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ProjectBudget {
    /// The most that the jobs of this project and the projects below it may cost in one period, in the
    /// currency of the queues' prices.
    #[schemars(range(min = 0, max = 1e12))]
    pub amount: f64,
    /// How often the budget renews: each `Day`, `Week` or `Month`. A period begins at midnight UTC, and a
    /// week begins on Monday.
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
    /// The resource that the quota counts.
    pub resource: String,
    /// The WorkerPool in which the quota applies. It is absent if the quota counts all pools together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pool: Option<String>,
    /// The amount of the resource that is in use, as a quantity. It is the sum of the requests of the pods
    /// that have been given room, in this project and the projects below it.
    pub used: String,
}

/// The state of the budget at the time `status.ledger.at`, in the currency of the queues' prices.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct BudgetStatus {
    /// The part of the budget that is free for new jobs. It is the budget's amount, minus what has been
    /// spent, minus what the running jobs will still cost if they run to the end of their walltimes.
    pub left: f64,
    /// The time from which spending is counted: the start of the present period, or the time at which the
    /// budget was set, if that is later.
    pub since: jiff::Timestamp,
    /// The time at which the next period begins.
    pub renews: jiff::Timestamp,
    /// The cost for one hour of the pods that are running now.
    pub hourly_cost: f64,
}
