//! How a kind is described.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::str::FromStr;

use kube::core::{ApiResource, GroupVersionKind};
use serde::Deserialize;

use crate::FieldPath;

/// One kind of workload. Two are equal if they have the same group and resource.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct WorkloadKind {
    /// Such as `jobset.x-k8s.io`.
    pub group: String,
    /// The version that its paths are of.
    pub version: String,
    /// Such as `jobsets`.
    pub resource: String,
    /// Such as `JobSet`.
    pub kind: String,
    #[serde(default)]
    controller_users: Vec<String>,
    /// The field that keeps its controller from making pods, if it has one.
    pub suspend: Option<FieldPath>,
    #[serde(default)]
    pub(crate) pod_sets: Vec<PodSetRule>,
    /// Its pod sets are not in the object, but in a workload that its controller creates.
    #[serde(default)]
    pub pod_sets_from_child: bool,
    /// It has succeeded when all of these hold.
    #[serde(default)]
    pub(crate) succeeded: Vec<Check>,
    /// Otherwise, it has failed when any of these does.
    #[serde(default)]
    pub(crate) failed: Vec<Check>,
}

/// Where a workload has one pod set, or a list or map of them.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct PodSetRule {
    /// A list or a map with one set in each entry. The other paths then begin at the entry.
    pub each: Option<FieldPath>,
    /// The set's name. Default: its key in the map, or else a number.
    pub name: Option<String>,
    pub name_from: Option<FieldPath>,
    /// An object with a pod's `spec`, and perhaps `metadata`. If it is missing, so is the set.
    pub template: FieldPath,
    /// Default: 1.
    pub count: Option<FieldPath>,
    #[serde(default)]
    pub later: bool,
    #[serde(default)]
    pub helper: bool,
}

/// Something that a workload's status may say.
#[derive(Debug, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
pub(crate) enum Check {
    /// The condition of this type in `status.conditions` is `True`.
    Condition { condition: String },
    /// The field has one of these values.
    Field { path: FieldPath, values: Vec<serde_json::Value> },
}

impl WorkloadKind {
    /// As kube's dynamic API names it.
    pub fn api_resource(&self) -> ApiResource {
        let kind = GroupVersionKind::gvk(&self.group, &self.version, &self.kind);
        ApiResource::from_gvk_with_plural(&kind, &self.resource)
    }

    /// Whether `user` is believed when it says that an object belongs to a workload of this kind.
    pub fn is_controller(&self, user: &str) -> bool {
        let names =
            |known: &String| known.strip_suffix('*').map_or(known == user, |stem| user.starts_with(stem));
        self.controller_users.iter().any(names)
    }

    fn identity(&self) -> (&str, &str) {
        (&self.group, &self.resource)
    }
}

impl PartialEq for WorkloadKind {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for WorkloadKind {}

impl PartialOrd for WorkloadKind {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for WorkloadKind {
    fn cmp(&self, other: &Self) -> Ordering {
        self.identity().cmp(&other.identity())
    }
}

impl Hash for WorkloadKind {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

/// All the kinds that one installation knows. A program reads them once, and keeps them for good.
#[derive(Clone, Copy, Debug, Default)]
pub struct Kinds(&'static [WorkloadKind]);

impl Kinds {
    /// Each of them.
    pub fn iter(self) -> impl Iterator<Item = &'static WorkloadKind> {
        self.0.iter()
    }

    /// The kind of an object with this `apiVersion`, whatever its version, and this `kind`.
    pub fn find(self, api_version: &str, kind: &str) -> Option<&'static WorkloadKind> {
        let group = api_version.rsplit_once('/').map_or("", |(group, _)| group);
        self.iter().find(|known| known.group == group && known.kind == kind)
    }

    /// The kind that kubectl would take `name` for: `jobset`, `JobSets` or `jobsets.jobset.x-k8s.io`.
    pub fn named(self, name: &str) -> Option<&'static WorkloadKind> {
        let (name, group) = name.split_once('.').unwrap_or((name, ""));
        self.iter().find(|known| {
            (known.kind.eq_ignore_ascii_case(name) || known.resource.eq_ignore_ascii_case(name))
                && known.group.starts_with(group)
        })
    }
}

/// From a JSON list, as the chart gives it.
impl FromStr for Kinds {
    type Err = serde_path_to_error::Error<serde_json::Error>;

    fn from_str(json: &str) -> Result<Self, Self::Err> {
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json))
            .map(|kinds: Vec<_>| Self(kinds.leak()))
    }
}
