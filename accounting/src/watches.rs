//! The accounting service's view of the cluster.

use std::sync::Arc;

use futures::StreamExt;
use jiff::Timestamp;
use kube::core::PartialObjectMeta;
use kube::{Api, Client};
use parking_lot::Mutex;
use thorq_crds::ProjectShare;
use thorq_crds::catalog::Entry;
use thorq_records::RecordedPod;
use thorq_records::mailbox::RecordBatch;
use thorq_records::namespaces::{self, Identity};
use thorq_records::witness::Witness;
use thorq_runtime::catalog::{Declaration, Declared};
use thorq_runtime::watch::{Feed, Key, Need, Source, managed, merged, watch, watch_guarded};
use tokio::sync::Notify;

#[derive(Default)]
pub struct Seen {
    pub witness: Witness,
    /// Only its projects are watched.
    pub declared: Declared,
    /// The watches have reported all that exists.
    pub is_synced: bool,
}

enum Update {
    Pod(Key, Option<Box<RecordedPod>>),
    Namespace(Key, Option<Identity>),
    Project(Box<Declaration>),
    /// A batch has come, or has gone.
    Mailbox {
        has_come: bool,
    },
}

/// Keeps `seen` current, and tells `mail` of each new RecordBatch.
pub async fn follow(client: Client, seen: Arc<Mutex<Seen>>, mail: Arc<Notify>) {
    let on_nodes = managed().fields("spec.nodeName!=");
    let pods = watch(Api::all(client.clone()), on_nodes, |pod| {
        RecordedPod::of(&pod, Timestamp::now()).map(Box::new)
    });
    let projects = watch_guarded::<ProjectShare, _>(&client, Entry::from);
    let batches =
        watch(Api::<PartialObjectMeta<RecordBatch>>::all(client.clone()), Default::default(), |_| Some(()));
    let mut updates = merged(vec![
        Source::new("pods", Need::Needed, pods, Update::Pod),
        Source::new("projectshares", Need::Needed, projects, |key, share| {
            Update::Project(Box::new(Declaration::Share(key, share)))
        }),
        Source::new("recordbatches", Need::Minor, batches, |_, batch| Update::Mailbox {
            has_come: batch.is_some(),
        }),
        namespaces::watch_all(&client, Update::Namespace),
    ]);
    while let Some(news) = updates.next().await {
        let (mut seen, now) = (seen.lock(), Timestamp::now());
        match news {
            Feed::Synced => seen.is_synced = true,
            Feed::Broke(_) => seen.is_synced = false,
            Feed::Update(Update::Pod(key, pod)) => seen.witness.see_pod(&key, pod.map(|pod| *pod), now),
            Feed::Update(Update::Namespace(key, identity)) => seen.witness.namespaces.see(key, identity, now),
            Feed::Update(Update::Project(change)) => seen.declared.apply(*change),
            Feed::Update(Update::Mailbox { has_come: true }) => mail.notify_one(),
            Feed::Update(Update::Mailbox { has_come: false }) => {}
        }
    }
}
