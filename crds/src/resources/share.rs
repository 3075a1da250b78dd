use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BudgetStatus, InvalidField, ProjectBudget, ProjectQuota, QuotaStatus, UserRules};

/// The type of the condition that says whether a guarantee can be kept.
pub const GUARANTEE_FEASIBLE: &str = "GuaranteeFeasible";
/// The type of the condition that says whether a project's quotas agree with the nodes and with other projects'.
pub const QUOTAS_FEASIBLE: &str = "QuotasFeasible";

/// Which namespaces make up the project, and how much of the cluster the project may use.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "thorq.dev",
    version = "v1alpha1",
    kind = "ProjectShare",
    doc = "A project: a set of namespaces with a share of the cluster, and optionally quotas and a budget.",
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
    /// The name of the ProjectShare that this project is part of, such as its department. Default: none, so
    /// the project is at the top of the tree of projects.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub parent: Option<String>,
    /// The namespaces whose jobs belong to this project. A namespace that several projects list belongs to
    /// the first of those projects by name. A namespace that no project lists belongs to the project named
    /// `default`. Default: none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(inner(pattern(r"^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$")))]
    pub namespaces: Vec<String>,
    /// The project's weight relative to the other projects with the same parent, on any scale. Two busy
    /// projects with shares of 3 and 1 get three quarters and one quarter. Default: 1.
    #[serde(default = "one")]
    #[schemars(range(min = 0, max = 1e12), extend("exclusiveMinimum" = true))]
    pub share: f64,
    /// The compute units that are promised to the project, as an average over the chart's `shares.window`. By
    /// default a CPU is 1 compute unit and an accelerator is 10. Default: no guarantee.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub guarantee: Option<f64>,
    /// The most compute units that the project and the projects below it may use at once. Use this field in
    /// place of a ResourceQuota, which also counts pods that are only waiting. Default: no limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub limit: Option<f64>,
    /// The project's quotas on single resources, such as GPUs: how much of each the project owns, and how
    /// much it may use at once. Default: none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), extend("x-kubernetes-validations" = [{
        "rule": "self.all(a, self.exists_one(b, a.resource == b.resource && (has(a.pool) ? has(b.pool) && a.pool == b.pool : !has(b.pool))))",
        "message": "two quotas have the same resource and pool; give that one quota, with all of its owned, limit and perUser",
    }]))]
    pub quotas: Vec<ProjectQuota>,
    /// Rules that apply to each of the project's users: whether users take turns, and how many jobs one user
    /// may have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub users: Option<UserRules>,
    /// The most that the project's jobs may cost in a day, a week or a month. Default: no budget.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget: Option<ProjectBudget>,
    /// Words that describe the project's work, such as `biology`. A WorkerPool can prefer or exclude projects
    /// by their keywords. Default: none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub keywords: Vec<String>,
    /// The extended resources that the project's work can use, such as `nvidia.com/gpu`. Only CPUs and these
    /// resources can count towards the project's guarantee. The list does not keep any job from running.
    /// Default: none.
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

/// The project's usage, in compute units. By default a CPU is 1 compute unit and an accelerator is 10.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ProjectShareStatus {
    /// The compute units that the running pods of this project and the projects below it have requested,
    /// averaged over the chart's `shares.window`.
    pub average_usage: f64,
    /// The compute units that the running pods of this project and the projects below it request now.
    pub current_usage: f64,
    /// The largest guarantee, in compute units, that this project could be given while the other projects
    /// keep their guarantees.
    pub max_guarantee: f64,
    /// The guarantee that thorq acts on, in compute units, including the guarantees of the projects below
    /// this one. It is less than was asked for if the guarantees cannot be kept in full.
    pub kept_guarantee: f64,
    /// How much of each of the project's quotas is in use.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub quotas: Vec<QuotaStatus>,
    /// The part of the project's budget that has been spent in the present period, in the currency of the
    /// queues' prices.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spent: Option<f64>,
    /// How much of the project's budget is left, and when the budget renews.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget: Option<BudgetStatus>,
    /// thorq's saved record of the usage of the project's own jobs. After a restart, thorq continues to count
    /// usage from this record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ledger: Option<StoredLedger>,
    /// `Ready` is False if the project is malformed, if another project has taken one of its namespaces, or
    /// if its parent is missing or part of a cycle. `GuaranteeFeasible` is False if the project's guarantee
    /// cannot be kept in full. `QuotasFeasible` is False if the project owns more than there is, or if a
    /// quota names a pool or a resource that does not exist.
    pub conditions: Vec<Condition>,
}

/// The usage of the project's own jobs at one time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct StoredLedger {
    /// The average usage of the project's own jobs, in compute units and not rounded.
    pub average: f64,
    /// The compute units that the project's own running pods requested at the time `at`. If this field is
    /// missing, thorq uses `status.currentUsage` in its place.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub current: Option<f64>,
    /// The average usage of each user. It is kept only if the project's users take turns (`spec.users.fair`).
    pub users: Vec<UserAverage>,
    /// The time at which the ledger was taken. The rest of the status is from the same time.
    pub at: jiff::Timestamp,
    /// The time over which usage was averaged, in seconds. It is the chart's `shares.window`.
    pub window_seconds: i64,
    /// The compute units in each resource. They are the chart's `shares.weights`, in the form that the flag
    /// `--weights` of `thorq replay` takes.
    pub weights: String,
}

/// One user's average usage.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct UserAverage {
    /// A digest of the user's name.
    pub user: String,
    /// The user's average usage, in compute units.
    pub average: f64,
}
