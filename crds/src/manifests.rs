//! Manifests: the CRDs that the chart installs, and resources read from a user's file.

use std::collections::BTreeMap;

use kube::core::DeserializeGuard;
use kube::{CustomResourceExt, Resource};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::catalog::Entry;
use crate::names::PREFIX;
use crate::{JobProfile, NodeWindow, ProjectShare, TaskGroup, ThorQueue, WorkerPool, yaml};

/// All of thorq's CRDs.
pub fn crds() -> [Value; 6] {
    [
        ThorQueue::crd(),
        WorkerPool::crd(),
        ProjectShare::crd(),
        TaskGroup::crd(),
        JobProfile::crd(),
        NodeWindow::crd(),
    ]
    .map(|crd| {
        let mut crd = json!(crd);
        unwrap_descriptions(&mut crd);
        crd
    })
}

/// A description has the line breaks of its doc comment. `kubectl explain` would keep those, and add its own.
fn unwrap_descriptions(schema: &mut Value) {
    if let Some(Value::String(text)) = schema.get_mut("description") {
        let paragraphs: Vec<_> = text.split("\n\n").map(|paragraph| paragraph.replace('\n', " ")).collect();
        *text = paragraphs.join("\n\n");
    }
    match schema {
        Value::Object(fields) => fields.values_mut().for_each(unwrap_descriptions),
        Value::Array(items) => items.iter_mut().for_each(unwrap_descriptions),
        _ => {}
    }
}

/// The text of the chart's `templates/crds.yaml`.
pub fn chart_crds() -> String {
    let mut text = String::from("# Generated from crds/src/resources by `make crds`. Do not edit.\n");
    for mut crd in crds() {
        // Uninstalling must not take users' resources with it.
        crd["metadata"]["annotations"] = json!({"helm.sh/resource-policy": "keep"});
        text += &format!("---\n{}", yaml::to_string(&crd));
    }
    text
}

const KINDS: [&str; 7] =
    ["Node", "WorkerPool", "ThorQueue", "ProjectShare", "TaskGroup", "JobProfile", "NodeWindow"];

/// Why a file of manifests cannot be read.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages are the documentation")]
pub enum ManifestError {
    #[error(transparent)]
    Yaml(#[from] yaml::YamlError),
    #[error("the object {0} has no kind; give it one of: {kinds}", kinds = KINDS.join(", "))]
    NoKind(String),
    #[error("the object {name}: there is no kind {kind:?}; use one of: {kinds}", kinds = KINDS.join(", "))]
    UnknownKind { kind: String, name: String },
    #[error("{kind} {name}: {cause}")]
    Malformed { kind: String, name: String, cause: String },
}

/// The objects in a user's file.
pub struct Manifests(Vec<Value>);

impl Manifests {
    /// Reads YAML documents, or a list as `kubectl get -o yaml` prints it.
    pub fn parse(text: &str) -> Result<Self, ManifestError> {
        let objects: Vec<_> = yaml::documents(text)?.into_iter().flat_map(items_of).collect();
        // Some other file, of which the caller will say that it lacks what is wanted.
        if objects.iter().all(|object| object["kind"].is_null() && object["metadata"].is_null()) {
            return Ok(Self(Vec::new()));
        }
        for (object, number) in objects.iter().zip(1..) {
            let name = object["metadata"]["name"].as_str().map_or(format!("number {number}"), str::to_owned);
            let Some(kind) = object["kind"].as_str().filter(|kind| !kind.is_empty()) else {
                return Err(ManifestError::NoKind(name));
            };
            let is_meant_for_us =
                object["apiVersion"].as_str().is_some_and(|version| version.starts_with(PREFIX))
                    || KINDS.iter().any(|known| known.eq_ignore_ascii_case(kind))
                    || object["status"]["allocatable"].is_object();
            if is_meant_for_us && !KINDS.contains(&kind) {
                return Err(ManifestError::UnknownKind { kind: kind.into(), name });
            }
        }
        Ok(Self(objects))
    }

    /// The objects of kind `K`. A field of the spec that `K` does not have is an error, as it is for
    /// `kubectl apply`.
    pub fn read<K: Resource<DynamicType = ()> + DeserializeOwned>(&self) -> Result<Vec<K>, ManifestError> {
        self.0.iter().filter(|object| object["kind"] == *K::kind(&())).map(typed).collect()
    }

    /// As [`Manifests::read`], by name. Unlike on a cluster, one that is malformed is an error.
    pub fn entries<K: Resource<DynamicType = ()> + DeserializeOwned, V>(
        &self,
        judge: fn(DeserializeGuard<K>) -> Entry<K, V>,
    ) -> Result<BTreeMap<String, Entry<K, V>>, ManifestError> {
        let mut entries = BTreeMap::new();
        for entry in self.read::<K>()?.into_iter().map(|object| judge(DeserializeGuard(Ok(object)))) {
            let name = entry.metadata.name.clone().unwrap_or_default();
            let twice = entries.contains_key(&name).then(|| "it appears twice".into());
            if let Some(cause) = entry.verdict.as_ref().err().cloned().or(twice) {
                return Err(ManifestError::Malformed { kind: K::kind(&()).into(), name, cause });
            }
            entries.insert(name, entry);
        }
        Ok(entries)
    }
}

/// The objects of a list, or else the document itself.
fn items_of(mut document: Value) -> Vec<Value> {
    if let Value::Array(items) = document {
        return items.into_iter().flat_map(items_of).collect();
    }
    let Some(Value::Array(mut items)) = document.get_mut("items").map(Value::take) else {
        return vec![document];
    };
    // The API server's own lists, such as a NodeList, do not repeat the kind in each item.
    let kind = document["kind"].as_str().and_then(|kind| kind.strip_suffix("List")).unwrap_or_default();
    for item in items.iter_mut().filter_map(Value::as_object_mut) {
        item.entry("kind").or_insert_with(|| kind.into());
    }
    items.into_iter().flat_map(items_of).collect()
}

fn typed<K: Resource<DynamicType = ()> + DeserializeOwned>(object: &Value) -> Result<K, ManifestError> {
    let name = object["metadata"]["name"].as_str();
    let malformed = |cause: String| ManifestError::Malformed {
        kind: K::kind(&()).into(),
        name: name.unwrap_or("with no name").into(),
        cause,
    };
    name.ok_or_else(|| malformed("metadata.name is required".into()))?;
    let mut unknown = None;
    let mut note = |path: serde_ignored::Path| {
        unknown =
            unknown.take().or(Some(path.to_string().replace(".?", "")).filter(|at| at.starts_with("spec.")));
    };
    let parsed = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(object, &mut note));
    match (parsed, unknown) {
        (_, Some(path)) => Err(malformed(format!("unknown field {path}"))),
        (parsed, None) => parsed.map_err(|error| malformed(error.to_string())),
    }
}
