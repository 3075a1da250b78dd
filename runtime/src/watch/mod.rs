//! Watches, as plain streams of changes.

pub(crate) mod feed;
mod readable;
mod retry;

use std::collections::HashSet;
use std::fmt::{self, Debug};
use std::sync::Arc;

pub use feed::{Feed, Need, Outage, Source, merged};
use futures::stream::{self, BoxStream, Stream, StreamExt};
use kube::core::{DeserializeGuard, DynamicObject, ObjectMeta};
use kube::runtime::watcher::{Config, Event};
use kube::{Api, Client, Resource};
use serde::de::DeserializeOwned;

use self::readable::Readable;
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
    changes(K::kind(&()).into(), retry::for_ever(Readable::api(api), config), keep)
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
    let api = match namespace {
        "" => Api::all_with(client.clone(), &kind.resource()),
        _ => Api::namespaced_with(client.clone(), namespace, &kind.resource()),
    };
    changes(kind.to_string(), none_if_missing(retry::for_ever(api, config)), keep)
}

/// Watches all objects of a kind that only newer clusters have. On the others there are none.
pub fn watch_if_served<K: Watched, T: Send + 'static>(
    client: &Client,
    keep: impl FnMut(K) -> Option<T> + Send + 'static,
) -> BoxStream<'static, Change<T>> {
    let events = retry::for_ever(Readable::api(Api::all(client.clone())), Config::default());
    changes(K::kind(&()).into(), none_if_missing(events), keep)
}

fn none_if_missing<K>(
    events: impl Stream<Item = Result<Event<K>, String>>,
) -> impl Stream<Item = Result<Event<K>, String>> {
    let empty_list = |event| match event {
        Err(cause) if cause == retry::NO_SUCH_KIND => vec![Ok(Event::Init), Ok(Event::InitDone)],
        event => vec![event],
    };
    events.map(empty_list).flat_map(stream::iter)
}

fn changes<K: Resource, T: Send + 'static>(
    kind: String,
    events: impl Stream<Item = Result<Event<Readable<K>>, String>> + Send + 'static,
    mut keep: impl FnMut(K) -> Option<T> + Send + 'static,
) -> BoxStream<'static, Change<T>> {
    // After a break the watcher lists afresh, and does not say what was deleted meanwhile.
    let (mut known, mut unconfirmed) = (HashSet::new(), HashSet::new());
    let changes = move |event: Result<Event<Readable<K>>, String>| match event {
        Ok(Event::Apply(object) | Event::InitApply(object)) => {
            let key = Key::of(object.meta());
            unconfirmed.remove(&key);
            known.insert(key.clone());
            match object {
                Readable::Sound(object) => vec![Change::Set(key, keep(object))],
                Readable::Malformed(_, error) => {
                    tracing::warn!(kind, name = %key, error, "cannot read an object, so it is passed over");
                    Vec::new()
                }
            }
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
