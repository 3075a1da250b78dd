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

/// Which nodes are set aside, when, and for whom.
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
    /// Its nodes. Default: all.
    #[serde(default)]
    pub node_selector: Selector,
    /// When it first opens, such as 2027-01-09T08:00:00Z.
    #[schemars(extend("x-kubernetes-validations" = [
        {"rule": "self < timestamp('9000-01-01T00:00:00Z')", "message": "it is too far off"},
    ]))]
    pub start: jiff::Timestamp,
    /// How long it stays open.
    #[schemars(schema_with = "schema::time")]
    pub duration: String,
    /// From one opening to the next. A day is 24 hours, also when the clocks change. Default: it opens once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::time")]
    pub every: Option<String>,
    /// The projects that may run in it, with all below them. Default: none, as for maintenance.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000))]
    pub projects: Vec<String>,
}

/// The window's present or next opening.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct NodeWindowStatus {
    /// Upcoming, Open or Over.
    pub phase: String,
    /// When it opens, or has opened.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub opens: Option<jiff::Timestamp>,
    /// When it closes again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub closes: Option<jiff::Timestamp>,
    /// How many nodes of thorq's pools it covers.
    pub nodes: i32,
    /// How many running jobs are expected to be on those nodes then, without being of its projects.
    pub jobs_in_the_way: i32,
    /// The first 100 of those.
    pub in_the_way: Vec<JobInTheWay>,
    /// Ready is False if the window is malformed, covers no node, or names a project that does not exist.
    pub conditions: Vec<Condition>,
}

/// A running job.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct JobInTheWay {
    /// Its namespace.
    pub namespace: String,
    /// Its kind.
    pub kind: String,
    /// Its name.
    pub name: String,
    /// It is stopped when the window opens. Any other runs on.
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
