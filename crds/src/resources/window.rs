use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use thorq_engine::window::{Times, Window};
use thorq_policy::{Seconds, Timestamp};

use super::{InvalidField, schema};
use crate::pool_nodes::PoolNodes;
use crate::projects::Projects;
use crate::selector::Selector;
use crate::walltime;

/// Which nodes are set aside, at what times, and for which projects.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "thorq.dev",
    version = "v1alpha1",
    kind = "NodeWindow",
    doc = "Nodes that are set aside for a time, for maintenance or for some projects.",
    status = "NodeWindowStatus",
    derive = "PartialEq",
    category = "thorq",
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Opens", type_ = "string", json_path = ".status.opens"),
    printcolumn(name = "Duration", type_ = "string", json_path = ".spec.duration"),
    printcolumn(name = "Every", type_ = "string", json_path = ".spec.every"),
    printcolumn(name = "Nodes", type_ = "integer", json_path = ".status.nodes"),
    printcolumn(name = "In the way", type_ = "integer", json_path = ".status.jobsInTheWay"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].status"
    )
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {"rule": schema::every_longer_than_duration(), "message": "every must be longer than duration, as 7d is than 4h"},
]))]
pub struct NodeWindowSpec {
    /// The label selector for the nodes that the window sets aside. Default: all nodes.
    #[serde(default)]
    pub node_selector: Selector,
    /// The time at which the window first opens, such as `2027-01-09T08:00:00Z`. The nodes are set aside
    /// while the window is open.
    #[schemars(extend("x-kubernetes-validations" = [
        {"rule": "self < timestamp('9000-01-01T00:00:00Z')", "message": "it is too far off"},
    ]))]
    pub start: jiff::Timestamp,
    /// How long the window stays open each time, such as `4h`.
    #[schemars(schema_with = "schema::time")]
    pub duration: String,
    /// The time from one opening of the window to the next, such as `7d`. It must be longer than `duration`.
    /// A day is always 24 hours, even when the clocks change. Default: the window opens only once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::time")]
    pub every: Option<String>,
    /// The names of the projects whose jobs may run on the nodes while the window is open. The projects below
    /// those are included. Default: none, which suits maintenance.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000))]
    pub projects: Vec<String>,
}

/// The window's present opening, or its next opening if the window is not open now.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct NodeWindowStatus {
    /// `Upcoming` before an opening, `Open` during an opening, and `Over` when the window will not open
    /// again.
    pub phase: String,
    /// The time at which the window next opens. If the window is open now, the time at which it opened.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub opens: Option<jiff::Timestamp>,
    /// The time at which the present or next opening ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub closes: Option<jiff::Timestamp>,
    /// The number of nodes in thorq's pools that the window covers.
    pub nodes: i32,
    /// The number of running jobs that are expected to be on the window's nodes during the present or next
    /// opening. Jobs of the window's own `projects` are not counted.
    pub jobs_in_the_way: i32,
    /// The first 100 of the running jobs that `jobsInTheWay` counts.
    pub in_the_way: Vec<JobInTheWay>,
    /// `Ready` is False if the window is malformed, covers no node, or names a project that does not exist.
    pub conditions: Vec<Condition>,
}

/// A running job that is expected to be on the window's nodes while the window is open.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct JobInTheWay {
    /// The job's namespace.
    pub namespace: String,
    /// The job's kind, such as `Job`.
    pub kind: String,
    /// The job's name.
    pub name: String,
    /// If true, thorq stops the job when the window opens. If false, the job keeps running.
    pub preemptible: bool,
}

impl NodeWindow {
    /// Reads the spec. It repeats the schema's checks, which a window read from a file has not met.
    pub fn times(&self) -> Result<Times, InvalidField> {
        let spec = &self.spec;
        InvalidField::check_selector("nodeSelector", &spec.node_selector)?;
        let duration = walltime::parse(&spec.duration).map_err(InvalidField::at("duration"))?;
        let every =
            spec.every.as_deref().map(walltime::parse).transpose().map_err(InvalidField::at("every"))?;
        InvalidField::check(
            "every",
            every.is_none_or(|every| every > duration),
            "must be longer than duration",
        )?;
        Ok(Times { start: Timestamp(spec.start.as_second()), duration, every })
    }

    /// As the engine takes it, for these pools in the order of their ids. None if it is malformed.
    pub fn lay_out<'p>(
        &self,
        pools: impl Iterator<Item = &'p PoolNodes>,
        projects: &Projects,
    ) -> Option<Window> {
        Some(Window {
            name: self.name_any(),
            nodes: pools.map(|pool| pool.selected_by(&self.spec.node_selector)).collect(),
            times: self.times().ok()?,
            projects: self.spec.projects.iter().filter_map(|name| projects.named(name)).collect(),
            margin: Seconds(0),
            is_cordon: false,
        })
    }
}
