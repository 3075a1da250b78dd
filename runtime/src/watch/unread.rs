//! An object of any kind, as a watch delivers it.
//!
//! It is kept as text, so one object that cannot be read does not fail a whole list or watch. Any user can write
//! such an object: a time late in the year 9999 is valid to Kubernetes, and not to its Rust types. kube's
//! `DeserializeGuard` fails if the fault is in the metadata, and copies every object twice.
//!
//! With one type for all kinds, kube's watcher is also compiled only once.

use std::borrow::Cow;

use kube::Resource;
use kube::core::{ApiResource, DynamicObject, DynamicResourceScope, ObjectMeta};
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

#[derive(Clone, Debug)]
pub struct Unread {
    /// Only its name, namespace and version.
    meta: ObjectMeta,
    /// Without `managedFields`. No watch needs those, and they take longer to read than the rest of a pod.
    pub json: String,
}

#[derive(Deserialize)]
struct Header<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata<'a> {
    name: Option<String>,
    namespace: Option<String>,
    resource_version: Option<String>,
    #[serde(borrow)]
    managed_fields: Option<&'a RawValue>,
}

impl<'de> Deserialize<'de> for Unread {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = <&RawValue>::deserialize(deserializer)?.get();
        let header: Header = serde_json::from_str(json).map_err(D::Error::custom)?;
        let Metadata { name, namespace, resource_version, managed_fields } = header.metadata;
        Ok(Self {
            meta: ObjectMeta { name, namespace, resource_version, ..ObjectMeta::default() },
            json: managed_fields.map_or_else(|| json.into(), |fields| with_null_for(fields.get(), json)),
        })
    }
}

/// `value` must be a slice of `json`.
fn with_null_for(value: &str, json: &str) -> String {
    let start = value.as_ptr().addr() - json.as_ptr().addr();
    [&json[..start], "null", &json[start + value.len()..]].concat()
}

impl Resource for Unread {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::kind(resource)
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::group(resource)
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::version(resource)
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        DynamicObject::plural(resource)
    }

    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_managed_fields_are_left_out() {
        let json = r#"{"spec":{"é":[1]},"metadata":{"name":"a","managedFields": [1] ,"uid":"u"}}"#;
        let object: Unread = serde_json::from_str(json).unwrap();
        assert_eq!(object.meta.name.as_deref(), Some("a"));
        assert_eq!(
            object.json,
            r#"{"spec":{"é":[1]},"metadata":{"name":"a","managedFields": null ,"uid":"u"}}"#
        );
    }
}
