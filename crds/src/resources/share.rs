use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BudgetStatus, InvalidField, ProjectBudget, ProjectQuota, QuotaStatus, UserRules};

/// The type of the condition that says whether a guarantee can be kept.
pub const GUARANTEE_FEASIBLE: &str = "GuaranteeFeasible";
/// The type of the condition that says whether a project's quotas agree with the nodes and with other projects'.
pub const QUOTAS_FEASIBLE: &str = "QuotasFeasible";

/// Who the project is, and what it may use.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "thorq.dev",
    version = "v1alpha1",
    kind = "ProjectShare",
    doc = "A project: some namespaces, and their part of the cluster.",
    status = "ProjectShareStatus",
    derive = "PartialEq",
    category = "thorq",
    printcolumn(name = "Share", type_ = "number", json_path = ".spec.share"),
    printcolumn(name = "Guarantee", type_ = "number", json_path = ".spec.guarantee"),
    printcolumn(name = "Limit", type_ = "number", json_path = ".spec.limit"),
    printcolumn(name = "Average", type_ = "number", json_path = ".status.averageUsage"),
    printcolumn(name = "Current", type_ = "number", json_path = ".status.currentUsage"),
    printcolumn(
        name = "Feasible",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='GuaranteeFeasible')].status"
    ),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].status"
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Parent", type_ = "string", json_path = ".spec.parent", priority = 1),
    printcolumn(name = "Budget", type_ = "number", json_path = ".spec.budget.amount", priority = 1),
    printcolumn(name = "Spent", type_ = "number", json_path = ".status.spent", priority = 1)
)]
pub struct ProjectShareSpec {
    /// The ProjectShare that it is part of, such as its department. Default: it stands at the top.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub parent: Option<String>,
    /// The project's namespaces. One that several list belongs to the first by name; one that none
    /// lists belongs to the project named default.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(inner(pattern(r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$")))]
    pub namespaces: Vec<String>,
    /// Its weight against its siblings, on any scale.
    #[serde(default = "one")]
    #[schemars(range(min = 0, max = 1e12), extend("exclusiveMinimum" = true))]
    pub share: f64,
    /// Compute units promised to it, averaged over the window.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub guarantee: Option<f64>,
    /// The most compute units that it may have at once, with the projects below it. Use it in place of
    /// a ResourceQuota, which counts waiting pods too.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub limit: Option<f64>,
    /// What it owns and may have of single resources.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), extend("x-kubernetes-validations" = [{
        "rule": "self.all(a, self.exists_one(b, a.resource == b.resource && (has(a.pool) ? has(b.pool) && a.pool == b.pool : !has(b.pool))))",
        "message": "two quotas have the same resource and pool; give that one quota, with all of its owned, limit and perUser",
    }]))]
    pub quotas: Vec<ProjectQuota>,
    /// Rules for each of its users.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub users: Option<UserRules>,
    /// What it may spend.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget: Option<ProjectBudget>,
    /// What its work is about; pools prefer and exclude by these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub keywords: Vec<String>,
    /// The accelerators that its work can use, and that so can count towards its guarantee.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(inner(pattern("^.+/.+$")))]
    pub accelerators: Vec<String>,
}

impl Default for ProjectShareSpec {
    fn default() -> Self {
        let (parent, namespaces, guarantee, limit, quotas, users, budget, keywords, accelerators) =
            Default::default();
        Self {
            parent,
            namespaces,
            share: one(),
            guarantee,
            limit,
            quotas,
            users,
            budget,
            keywords,
            accelerators,
        }
    }
}

impl ProjectShareSpec {
    /// Refuses what the schema does, for a file that no API server has seen.
    pub fn validate(&self) -> Result<(), InvalidField> {
        InvalidField::check(
            "share",
            self.share > 0.0 && self.share <= 1e12,
            "it must be above zero, and at most 1e12",
        )?;
        for (field, amount) in [("guarantee", self.guarantee), ("limit", self.limit)] {
            InvalidField::check(field, amount.is_none_or(|amount| amount >= 0.0), "it must not be negative")?;
        }
        for (nth, quota) in self.quotas.iter().enumerate() {
            quota.validate()?;
            let is_first = self.quotas[..nth]
                .iter()
                .all(|other| (&other.resource, &other.pool) != (&quota.resource, &quota.pool));
            InvalidField::check(
                "quotas",
                is_first,
                &format!("there are two on {}{}", quota.resource, quota.in_pool()),
            )?;
        }
        let users = self.users.clone().unwrap_or_default();
        for (field, most) in [
            ("users.maxRunningJobs", users.max_running_jobs),
            ("users.maxWaitingJobs", users.max_waiting_jobs),
        ] {
            InvalidField::check(field, most.is_none_or(|most| most >= 1), "it must be 1 or more")?;
        }
        let is_in_range = self.budget.as_ref().is_none_or(|budget| (0.0..=1e12).contains(&budget.amount));
        InvalidField::check("budget.amount", is_in_range, "it must be from 0 to 1e12")?;
        Ok(())
    }
}

fn one() -> f64 {
    1.0
}

/// The project's usage, in compute units: by default 1 for a CPU and 10 for an accelerator.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ProjectShareStatus {
    /// What its pods have requested, with those of the projects below it, averaged over the window.
    pub average_usage: f64,
    /// What its running pods request, with those of the projects below it.
    pub current_usage: f64,
    /// The most that it could be promised beside the other projects' guarantees.
    pub max_guarantee: f64,
    /// As much of its guarantee as is acted on, with those of the projects below it.
    pub kept_guarantee: f64,
    /// The use of each of its quotas.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub quotas: Vec<QuotaStatus>,
    /// What has been spent of its budget in this period.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spent: Option<f64>,
    /// What is left of its budget, and until when.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget: Option<BudgetStatus>,
    /// What its usage is taken up from after a restart.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ledger: Option<StoredLedger>,
    /// Ready is False if the project is malformed, loses a namespace to another, or cannot have its parent.
    /// GuaranteeFeasible is False if its guarantee cannot be kept whole. QuotasFeasible is False if it owns
    /// more than there is, or a quota names a pool or a resource that does not exist.
    pub conditions: Vec<Condition>,
}

/// The usage of the project's own jobs at one time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct StoredLedger {
    /// The average, unrounded.
    pub average: f64,
    /// What the running pods requested. If it is missing, that is the status's currentUsage.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub current: Option<f64>,
    /// The average of each user, if they take turns.
    pub users: Vec<UserAverage>,
    /// The time. The rest of the status is from then too.
    pub at: jiff::Timestamp,
    /// The window.
    pub window_seconds: i64,
    /// The chart's weights, as they would be given to --weights.
    pub weights: String,
}

/// One user's average usage.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct UserAverage {
    /// A digest of the user's name.
    pub user: String,
    /// The average.
    pub average: f64,
}
