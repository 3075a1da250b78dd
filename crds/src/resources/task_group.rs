use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use thorq_policy::Priority;

use super::schema;

/// The settings for all the group's tasks. A task is a Job, a workload of another kind, or a pod that belongs
/// to neither.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "thorq.dev",
    version = "v1alpha1",
    kind = "TaskGroup",
    doc = "Jobs and pods whose priority is changed together. They join by the label thorq.dev/task-group.",
    namespaced,
    status = "TaskGroupStatus",
    derive = "PartialEq",
    category = "thorq",
    validation = Rule::new("size(self.metadata.name) <= 63").message("a label can name a group of up to 63 characters"),
    printcolumn(name = "Priority", type_ = "string", json_path = ".spec.priority"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Waiting", type_ = "integer", json_path = ".status.waiting"),
    printcolumn(name = "Running", type_ = "integer", json_path = ".status.running"),
    printcolumn(name = "Succeeded", type_ = "integer", json_path = ".status.succeeded"),
    printcolumn(name = "Failed", type_ = "integer", json_path = ".status.failed"),
    printcolumn(name = "Cost", type_ = "number", json_path = ".status.cost"),
    printcolumn(name = "Sealed", type_ = "boolean", json_path = ".spec.sealed"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
pub struct TaskGroupSpec {
    /// The priority of the group's tasks. Changing this field sets the priority of every unfinished task in
    /// the group. A new task that names no priority takes this one. Default: none, so each task keeps its own
    /// priority.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::priority")]
    pub priority: Option<Priority>,
    /// The time after which the priorities of the group's tasks can no longer change, such as
    /// `2030-01-01T00:00:00Z`. Default: no deadline.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("x-kubernetes-validations" = [
        {"rule": "self < timestamp('9000-01-01T00:00:00Z')", "message": "it is too far off; for no deadline, leave it out"},
    ]))]
    pub deadline: Option<jiff::Timestamp>,
    /// If true, the group admits no new task. A sealed group cannot be unsealed. Default: false.
    #[serde(default)]
    #[schemars(extend("x-kubernetes-validations" = [
        {"rule": "self || !oldSelf", "message": "a sealed group cannot be unsealed"},
    ]))]
    pub sealed: bool,
}

/// How the group's tasks are doing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct TaskGroupStatus {
    /// `Pending` until one of the group's tasks has started, and then `Running` while any task is unfinished.
    /// After that, `Failed` if any task failed, and otherwise `Succeeded`.
    pub phase: String,
    /// The number of the group's tasks that have not started.
    pub waiting: i32,
    /// The number of the group's tasks that have started and not ended.
    pub running: i32,
    /// The number of the group's tasks that succeeded, including tasks that have since been deleted.
    pub succeeded: i32,
    /// The number of the group's tasks that failed, including tasks that have since been deleted.
    pub failed: i32,
    /// The total cost of the group's finished tasks, in the currency of the queues' prices.
    pub cost: f64,
    /// The finished tasks that thorq has added to the group's totals, but has not yet marked as counted. The
    /// list keeps thorq from counting a task twice after a restart.
    pub just_counted: Vec<CountedTask>,
    /// `Ready` is False if the group is malformed. `Complete` is True once the group is sealed and all its
    /// tasks have ended. The reason of `Complete` is then `Succeeded`, `Failed` or `NoTasks`.
    pub conditions: Vec<Condition>,
}

/// A finished task.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CountedTask {
    /// The task's UID.
    pub uid: String,
    /// The cost that was added to the group's total for this task.
    pub cost: f64,
}
