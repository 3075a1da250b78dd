//! Watches, as plain streams of changes.

pub(crate) mod feed;
mod retry;
mod unread;

use std::collections::HashSet;
use std::fmt::{self, Debug};
use std::sync::Arc;

pub use feed::{Feed, Need, Outage, Source, merged};
use futures::stream::{self, BoxStream, StreamExt};
use kube::core::{ApiResource, DeserializeGuard, DynamicObject, ObjectMeta};
use kube::runtime::watcher::{Config, Event};
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;

use self::unread::Unread;
use crate::write::Kind;

/// Names an object of a known kind. The namespace of a cluster-scoped one is empty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    /// Its namespace.
    pub namespace: Arc<str>,
    /// Its name.
    pub name: Arc<str>,
}

impl Key {
    /// The key of the object with this metadata.
    pub fn of(meta: &ObjectMeta) -> Self {
        let part = |text: &Option<String>| text.as_deref().unwrap_or_default().into();
        Self { namespace: part(&meta.namespace), name: part(&meta.name) }
    }

    /// The key of another object in the same namespace.
    pub fn sibling(&self, name: &str) -> Self {
        Self { namespace: self.namespace.clone(), name: name.into() }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// What a watch reports.
#[derive(Debug)]
pub enum Change<T> {
    /// The object is now this, or is gone.
    Set(Key, Option<T>),
    /// Every object that exists has been reported. It comes at the start, and after each break.
    Synced,
    /// The watch has broken, or has failed to start, for this cause. Changes go unreported until it has synced.
    Broke(String),
}

/// A kind that can be watched.
pub trait Watched: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static {}

impl<K: Resource<DynamicType = ()> + Clone + DeserializeOwned + Debug + Send + 'static> Watched for K {}

/// Watches for ever. Each object goes through `keep` as it arrives, so that only what is needed
/// stays in memory; one for which that gives `None` counts as gone. One that cannot be read stays as it
/// was last reported.
pub fn watch<K: Watched, T: Send + 'static>(
    api: Api<K>,
    config: Config,
    keep: impl FnMut(K) -> Option<T> + Send + 'static,
) -> BoxStream<'static, Change<T>> {
    let (resource, namespace) =
        (ApiResource::erase::<K>(&()), api.namespace().unwrap_or_default().to_owned());
    let events = events(api.into_client(), &resource, &namespace, config);
    read(resource.kind, events, keep)
}

/// Watches the objects of `kind` in `namespace`, or in all if that is empty. While the kind's CRD is not
/// installed there are none, and that is no failure.
pub fn watch_kind<T: Send + 'static>(
    client: &Client,
    kind: Kind,
    namespace: &str,
    config: Config,
    keep: impl FnMut(DynamicObject) -> Option<T> + Send + 'static,
) -> BoxStream<'static, Change<T>> {
    read(kind.to_string(), none_if_missing(events(client.clone(), &kind.resource(), namespace, config)), keep)
}

/// Watches all objects of a kind that only newer clusters have. On the others there are none.
pub fn watch_if_served<K: Watched, T: Send + 'static>(
    client: &Client,
    keep: impl FnMut(K) -> Option<T> + Send + 'static,
) -> BoxStream<'static, Change<T>> {
    let resource = ApiResource::erase::<K>(&());
    let events = none_if_missing(events(client.clone(), &resource, "", Config::default()));
    read(resource.kind, events, keep)
}

/// What kube's watcher reports, or why it has failed.
type Events = BoxStream<'static, Result<Event<Unread>, String>>;

/// Those of the objects in `namespace`, or in all if that is empty.
fn events(client: Client, resource: &ApiResource, namespace: &str, config: Config) -> Events {
    let api = match namespace {
        "" => Api::all_with(client, resource),
        _ => Api::namespaced_with(client, namespace, resource),
    };
    retry::for_ever(api, config).boxed()
}

fn none_if_missing(events: Events) -> Events {
    let empty_list = |event| match event {
        Err(cause) if cause == retry::NO_SUCH_KIND => vec![Ok(Event::Init), Ok(Event::InitDone)],
        event => vec![event],
    };
    events.map(empty_list).flat_map(stream::iter).boxed()
}

fn read<K: DeserializeOwned, T: Send + 'static>(
    kind: String,
    events: Events,
    mut keep: impl FnMut(K) -> Option<T> + Send + 'static,
) -> BoxStream<'static, Change<T>> {
    let changes = changes(kind.clone(), events);
    let read = move |change: Change<String>| match change {
        Change::Set(key, Some(json)) => match serde_json::from_str(&json) {
            Ok(object) => Some(Change::Set(key, keep(object))),
            Err(error) => {
                warn_of_unreadable(&kind, &key, &error);
                None
            }
        },
        Change::Set(key, None) => Some(Change::Set(key, None)),
        Change::Synced => Some(Change::Synced),
        Change::Broke(cause) => Some(Change::Broke(cause)),
    };
    changes.map(read).filter_map(std::future::ready).boxed()
}

fn warn_of_unreadable(kind: &str, name: &Key, error: &serde_json::Error) {
    tracing::warn!(kind, %name, %error, "cannot read an object, so it is passed over");
}

/// Each object comes as JSON.
fn changes(kind: String, events: Events) -> BoxStream<'static, Change<String>> {
    // After a break the watcher lists afresh, and does not say what was deleted meanwhile.
    let (mut known, mut unconfirmed) = (HashSet::<Key>::new(), HashSet::new());
    let changes = move |event: Result<Event<Unread>, String>| match event {
        Ok(Event::Apply(object) | Event::InitApply(object)) => {
            let key = Key::of(object.meta());
            let key = unconfirmed.take(&key).or_else(|| known.get(&key).cloned()).unwrap_or(key);
            known.insert(key.clone());
            vec![Change::Set(key, Some(object.json))]
        }
        Ok(Event::Delete(object)) => {
            let key = Key::of(object.meta());
            known.remove(&key);
            vec![Change::Set(key, None)]
        }
        Ok(Event::Init) => {
            unconfirmed.extend(known.drain());
            Vec::new()
        }
        Ok(Event::InitDone) => {
            let gone = std::mem::take(&mut unconfirmed).into_iter().map(|key| Change::Set(key, None));
            gone.chain([Change::Synced]).collect()
        }
        Err(error) => {
            tracing::warn!(kind, %error, "a watch broke, and will be resumed");
            vec![Change::Broke(error)]
        }
    };
    events.map(changes).flat_map(stream::iter).boxed()
}

/// Watches all objects of one of thorq's kinds, of which a malformed one must not stop the rest.
pub fn watch_guarded<K: Watched, T: Send + 'static>(
    client: &Client,
    judge: fn(DeserializeGuard<K>) -> T,
) -> BoxStream<'static, Change<T>> {
    watch(Api::all(client.clone()), Config::default(), move |read| Some(judge(read)))
}

/// Selects the Jobs and pods that thorq has admitted.
pub fn managed() -> Config {
    Config::default().labels(thorq_crds::names::label::MANAGED)
}

/// Selects one object by name, which RBAC's `resourceNames` can allow.
pub fn named(name: &str) -> Config {
    Config::default().fields(&format!("metadata.name={name}"))
}
