//! Finds a workload's pod templates, and how many pods each makes.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::PodSpec;
use kube::core::ObjectMeta;
use serde_json::Value;
use thorq_advisor::units::{parse_millis, parse_whole};
use thorq_crds::requests::CPU;
use thorq_crds::selector::Labels;

use crate::kind::PodSetRule;
use crate::{FieldPath, Unqueueable, WorkloadKind, builtin};

/// Each set is described in one annotation, and those share 256 KiB.
const MOST_SETS: usize = 64;
/// As many as a queue can have workers.
const MOST_PODS: u64 = 1_000_000;

/// One pod set, as a workload has it written.
#[derive(Clone, Debug, Default)]
pub struct Template {
    /// It is unique within the workload, and is a valid value for a label.
    pub name: String,
    /// How many pods it has at once.
    pub count: u32,
    /// They are created only once the workload's other pods run.
    pub is_later: bool,
    /// It is one pod that directs the work, and is no worker.
    pub is_helper: bool,
    /// The pods' labels and annotations.
    pub metadata: ObjectMeta,
    /// The pods' spec.
    pub spec: PodSpec,
    /// The field that describes the pods.
    pub field: FieldPath,
    /// None if that field is a pod template, which can be labelled. Otherwise, labels that its pods have.
    pub known_by: Option<Labels>,
    /// The field with its number of replicas, and how many pods each of those is.
    pub replicas: Option<(FieldPath, u32)>,
    /// The most replicas that its controller would make.
    pub most_replicas: Option<u32>,
}

impl WorkloadKind {
    /// The pod sets of `object`, some of which may have no pod. There are none if they are in a child.
    pub fn templates(&self, object: &Value) -> Result<Vec<Template>, Unqueueable> {
        let mut found = Vec::new();
        for rule in &self.pod_sets {
            for (entry, key) in rule.entries(object) {
                found.extend(rule.read(object, &entry, key)?);
            }
        }
        builtin::complete(self, object, &mut found)?;
        if self.pod_sets_from_child {
            return Ok(found);
        }
        if found.iter().all(|template| template.count == 0) {
            let fields =
                self.pod_sets.iter().map(|rule| rule.each.as_ref().unwrap_or(&rule.template).to_string());
            let problem = format!("this {} has no pod to queue; give it at least one", self.kind);
            return Err(Unqueueable::new(fields.collect::<Vec<_>>().join(", "), problem));
        }
        if let Some(extra) = found.get(MOST_SETS) {
            return Err(Unqueueable::new(
                &extra.field,
                format!("a job may have at most {MOST_SETS} pod sets"),
            ));
        }
        tidy(&mut found);
        Ok(found)
    }
}

/// Gives each set a name of its own, and the job a first stage.
fn tidy(templates: &mut [Template]) {
    let has_first_stage = templates.iter().any(|template| !template.is_later && template.count > 0);
    let mut names = BTreeSet::new();
    for (nth, template) in templates.iter_mut().enumerate() {
        let plain = template.name.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '-').take(56);
        template.name = plain.collect::<String>().trim_matches('-').to_lowercase();
        if template.name.is_empty() {
            template.name = format!("set-{nth}");
        }
        while !names.insert(template.name.clone()) {
            template.name = format!("{:.56}-{}", template.name, nth + names.len());
        }
        template.is_later &= has_first_stage;
        template.is_helper &= template.count <= 1;
    }
}

impl PodSetRule {
    /// Where the rule's paths begin, each with its key if it is in a map.
    fn entries<'v>(&self, object: &'v Value) -> Vec<(FieldPath, Option<&'v String>)> {
        let Some(each) = &self.each else { return vec![(FieldPath::default(), None)] };
        match each.get(object) {
            Some(Value::Array(list)) => {
                (0..list.len()).map(|nth| (each.join(nth.to_string()), None)).collect()
            }
            Some(Value::Object(map)) => map.keys().map(|key| (each.join(key), Some(key))).collect(),
            _ => Vec::new(),
        }
    }

    fn read(
        &self,
        object: &Value,
        entry: &FieldPath,
        key: Option<&String>,
    ) -> Result<Option<Template>, Unqueueable> {
        let field = entry.join(&self.template);
        if field.get(object).is_none() {
            return Ok(None);
        }
        let own_name = self.name_from.as_ref().and_then(|name| entry.join(name).get(object)?.as_str());
        let count_field = self.count.as_ref().map(|count| entry.join(count));
        let count = count_field.as_ref().map(|count| read_count(object, count)).transpose()?.flatten();
        Ok(Some(Template {
            name: own_name.or(self.name.as_deref()).or(key.map(String::as_str)).unwrap_or_default().into(),
            count: count.unwrap_or(1),
            is_later: self.later,
            is_helper: self.helper,
            replicas: count_field.map(|count| (count, 1)),
            ..Template::at(object, field)?
        }))
    }
}

impl Template {
    /// The pod template in `field`, with no pods yet.
    pub(crate) fn at(object: &Value, field: FieldPath) -> Result<Self, Unqueueable> {
        let spec = field.join("spec");
        let template = Self {
            metadata: read(object, &field.join("metadata"))?.unwrap_or_default(),
            spec: read(object, &spec)?.unwrap_or_default(),
            field,
            ..Self::default()
        };
        if template.spec.containers.is_empty() {
            return Err(Unqueueable::new(spec.join("containers"), "a pod needs a container"));
        }
        check_quantities(&template.spec, &spec)?;
        Ok(template)
    }
}

/// The API server checks those of a pod, but maybe not those in another kind's template.
pub(crate) fn check_quantities(pod: &PodSpec, field: &FieldPath) -> Result<(), Unqueueable> {
    for container in pod.containers.iter().chain(pod.init_containers.iter().flatten()) {
        let resources = container.resources.iter().flat_map(|all| all.requests.iter().chain(&all.limits));
        for (resource, quantity) in resources.flatten() {
            let read = if resource == CPU { parse_millis(&quantity.0) } else { parse_whole(&quantity.0) };
            if let Err(problem) = read {
                return Err(Unqueueable::new(
                    field,
                    format!("the {resource} of container {}: {problem}", container.name),
                ));
            }
        }
    }
    Ok(())
}

/// The value of `field`, if it has one.
pub(crate) fn read<T: serde::de::DeserializeOwned>(
    object: &Value,
    field: &FieldPath,
) -> Result<Option<T>, Unqueueable> {
    let Some(value) = field.get(object) else { return Ok(None) };
    serde_path_to_error::deserialize(value).map(Some).map_err(|error| {
        let inner = error.path().to_string();
        Unqueueable::new(field.join(inner), error.into_inner())
    })
}

/// A number of pods or replicas, if `field` has one.
pub(crate) fn read_count(object: &Value, field: &FieldPath) -> Result<Option<u32>, Unqueueable> {
    let Some(value) = field.get(object) else { return Ok(None) };
    match value.as_u64() {
        Some(count) if count <= MOST_PODS => Ok(Some(count as u32)),
        _ => Err(Unqueueable::new(field, format!("{value} is not a whole number from 0 to {MOST_PODS}"))),
    }
}
