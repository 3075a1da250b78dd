//! Keeps one object that cannot be read from failing a whole list or watch.
//!
//! kube's `DeserializeGuard` copies every object twice, which is too slow for pods, and it fails if
//! the fault is in the metadata. Any user can write such a fault: a time late in the year 9999 is
//! valid to Kubernetes, and not to its Rust types.

use std::borrow::Cow;

use kube::core::{DynamicResourceScope, ObjectMeta};
use kube::{Api, Resource};
use serde::de::{DeserializeOwned, Error};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::Watched;

#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "it is never stored")]
pub enum Readable<K> {
    Sound(K),
    /// With only its name, namespace and version, and what is wrong with it.
    Malformed(ObjectMeta, String),
}

impl<K: Watched> Readable<K> {
    /// The same objects as those of `api`.
    pub fn api(api: Api<K>) -> Api<Self> {
        match api.namespace().map(str::to_owned) {
            Some(namespace) => Api::namespaced_with(api.into_client(), &namespace, &()),
            None => Api::all(api.into_client()),
        }
    }
}

#[derive(Deserialize)]
struct Header {
    metadata: Identity,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Identity {
    name: Option<String>,
    namespace: Option<String>,
    resource_version: Option<String>,
}

impl<'de, K: DeserializeOwned> Deserialize<'de> for Readable<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = <&RawValue>::deserialize(deserializer)?.get();
        serde_json::from_str(json).map(Self::Sound).or_else(|problem| {
            let header: Header = serde_json::from_str(json).map_err(D::Error::custom)?;
            let Identity { name, namespace, resource_version } = header.metadata;
            let meta = ObjectMeta { name, namespace, resource_version, ..ObjectMeta::default() };
            Ok(Self::Malformed(meta, problem.to_string()))
        })
    }
}

impl<K: Resource> Resource for Readable<K> {
    type DynamicType = K::DynamicType;
    type Scope = DynamicResourceScope;

    fn kind(dynamic: &K::DynamicType) -> Cow<'_, str> {
        K::kind(dynamic)
    }

    fn group(dynamic: &K::DynamicType) -> Cow<'_, str> {
        K::group(dynamic)
    }

    fn version(dynamic: &K::DynamicType) -> Cow<'_, str> {
        K::version(dynamic)
    }

    fn plural(dynamic: &K::DynamicType) -> Cow<'_, str> {
        K::plural(dynamic)
    }

    fn meta(&self) -> &ObjectMeta {
        match self {
            Self::Sound(object) => object.meta(),
            Self::Malformed(meta, _) => meta,
        }
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        match self {
            Self::Sound(object) => object.meta_mut(),
            Self::Malformed(meta, _) => meta,
        }
    }
}
