//! The place of a field in an object.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Names with dots between them, such as `spec.runPolicy.suspend`. A number is a place in a list.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct FieldPath(String);

impl FieldPath {
    /// The path that is written so.
    pub fn new(dotted: impl Into<String>) -> Self {
        Self(dotted.into())
    }

    /// The path of something inside this field.
    pub fn join(&self, inner: impl AsRef<str>) -> Self {
        Self(format!("{}.{}", self.0, inner.as_ref()).trim_matches('.').into())
    }

    /// The path of what this field is in.
    pub(crate) fn parent(&self) -> Self {
        Self::new(self.0.rsplit_once('.').map_or("", |(parent, _)| parent))
    }

    fn steps(&self) -> impl Iterator<Item = &str> {
        self.0.split('.').filter(|step| !step.is_empty())
    }

    /// The field's value, unless it is missing or null.
    pub fn get<'v>(&self, object: &'v Value) -> Option<&'v Value> {
        let step = |value: &'v Value, step: &str| match value {
            Value::Array(list) => list.get(step.parse::<usize>().ok()?),
            _ => value.get(step),
        };
        self.steps().try_fold(object, step).filter(|value| !value.is_null())
    }

    /// Sets the field, and makes the objects above it. It does nothing if one of those is no object.
    pub fn set(&self, object: &mut Value, new: impl Into<Value>) {
        fn step<'v>(value: &'v mut Value, step: &str) -> Option<&'v mut Value> {
            match value {
                Value::Array(list) => list.get_mut(step.parse::<usize>().ok()?),
                Value::Object(_) | Value::Null => Some(&mut value[step]),
                _ => None,
            }
        }
        if let Some(field) = self.steps().try_fold(object, step) {
            *field = new.into();
        }
    }
}

/// As Kubernetes' own messages have it: `spec.replicatedJobs[0].replicas`.
impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (nth, step) in self.steps().enumerate() {
            match (nth, step.parse::<usize>()) {
                (0, _) => write!(f, "{step}")?,
                (_, Ok(place)) => write!(f, "[{place}]")?,
                _ => write!(f, ".{step}")?,
            }
        }
        Ok(())
    }
}

impl AsRef<str> for FieldPath {
    fn as_ref(&self) -> &str {
        &self.0
    }
}
