//! Label selectors.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An object's labels.
pub type Labels = BTreeMap<String, String>;

/// Selects the objects that have all the labels in `matchLabels`, and that meet all the requirements in
/// `matchExpressions`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Selector {
    /// The labels that an object must have, each with the given value.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub match_labels: Labels,
    /// The requirements that an object's labels must all meet.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64))]
    pub match_expressions: Vec<Requirement>,
}

/// A requirement on one label.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
    "message": "In and NotIn need values; Exists and DoesNotExist take none",
}]))]
pub struct Requirement {
    /// The key of the label that the requirement tests.
    #[schemars(length(min = 1, max = 317))]
    pub key: String,
    /// How the label is tested: `In`, `NotIn`, `Exists` or `DoesNotExist`.
    #[schemars(extend("enum" = ["In", "NotIn", "Exists", "DoesNotExist"]))]
    pub operator: String,
    /// The label values for the operators `In` and `NotIn`. Leave this field out for `Exists` and
    /// `DoesNotExist`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub values: Vec<String>,
}

impl Requirement {
    /// From the fields that Kubernetes' several requirement types share.
    pub fn new(key: &str, operator: &str, values: &Option<Vec<String>>) -> Self {
        Self { key: key.into(), operator: operator.into(), values: values.clone().unwrap_or_default() }
    }

    /// Whether a label of this value, or its absence, meets it. Node affinity adds Gt and Lt.
    pub fn accepts(&self, value: Option<&str>) -> bool {
        let listed = || value.is_some_and(|value| self.values.iter().any(|each| each == value));
        let numbers = || Some((value?.parse::<i64>().ok()?, self.values.first()?.parse::<i64>().ok()?));
        match self.operator.as_str() {
            "In" => listed(),
            "NotIn" => !listed(),
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            "Gt" => numbers().is_some_and(|(label, bound)| label > bound),
            "Lt" => numbers().is_some_and(|(label, bound)| label < bound),
            _ => false,
        }
    }
}

impl Selector {
    /// Whether it selects everything.
    pub fn is_empty(&self) -> bool {
        self.match_labels.is_empty() && self.match_expressions.is_empty()
    }

    /// Whether it selects an object with these labels.
    pub fn matches(&self, labels: &Labels) -> bool {
        self.match_labels.iter().all(|(key, value)| labels.get(key) == Some(value))
            && self
                .match_expressions
                .iter()
                .all(|each| each.accepts(labels.get(&each.key).map(String::as_str)))
    }

    /// Whether the two are bound to compete: they constrain a label in common, and some set of
    /// labels meets both. Selectors on unrelated labels can both match, but that is not a mistake.
    pub fn overlaps(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.requirements(), other.requirements());
        let related = ours.iter().any(|one| theirs.iter().any(|another| one.key == another.key));
        let all: Vec<_> = ours.iter().chain(&theirs).collect();
        let satisfiable = |key: &str| {
            let on_key = || all.iter().filter(move |each| each.key == key);
            let named = on_key().flat_map(|each| &each.values).map(|value| Some(value.as_str()));
            // No label can have the value "?", so it stands for any that is not named.
            named.chain([None, Some("?")]).any(|value| on_key().all(|each| each.accepts(value)))
        };
        related && all.iter().all(|each| satisfiable(&each.key))
    }

    /// The selector as a list, with each of matchLabels as an `In`.
    pub fn requirements(&self) -> Vec<Requirement> {
        let equal = self
            .match_labels
            .iter()
            .map(|(key, value)| Requirement::new(key, "In", &Some(vec![value.clone()])));
        equal.chain(self.match_expressions.iter().cloned()).collect()
    }

    /// The first key or value that no label could have.
    pub fn malformed_part(&self) -> Option<String> {
        self.requirements().into_iter().find_map(|Requirement { key, values, .. }| {
            let (prefix, name) = key.split_once('/').unwrap_or(("a", &key));
            let is_domain =
                |part: &str| is_label_value(part) && !part.is_empty() && !part.contains(char::is_uppercase);
            if name.is_empty() || !is_label_value(name) || !prefix.split('.').all(is_domain) {
                return Some(key);
            }
            values.into_iter().find(|value| !is_label_value(value))
        })
    }
}

/// Whether Kubernetes takes `text` as the value of a label.
pub fn is_label_value(text: &str) -> bool {
    let inner = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    text.len() <= 63 && text.chars().all(inner) && text.trim_matches(['-', '_', '.']) == text
}

impl From<&LabelSelector> for Selector {
    fn from(selector: &LabelSelector) -> Self {
        let expressions = selector.match_expressions.iter().flatten();
        Self {
            match_labels: selector.match_labels.clone().unwrap_or_default(),
            match_expressions: expressions
                .map(|each| Requirement::new(&each.key, &each.operator, &each.values))
                .collect(),
        }
    }
}
