//! The watches that feed the cache.

use std::sync::Arc;

use futures::stream::BoxStream;
use jiff::Timestamp;
use kube::core::PartialObjectMeta;
use kube::{Api, Client, ResourceExt};
use thorq_crds::names::Meta;
use thorq_records::RecordedPod;
use thorq_records::mailbox::{self, RecordBatch};
use thorq_records::namespaces::{self, Identity};
use thorq_runtime::catalog::{self, Declaration};
use thorq_runtime::watch::{Feed, Key, Need, Source, managed, merged, watch, watch_kind};
use thorq_runtime::write::Kind;
use thorq_workloads::Kinds;

use crate::cache::Subject;
use crate::limit_range::Range;
use crate::outbox::WaitingBatch;
use crate::record::Record;
use crate::sharing::SharedParts;

/// An object is now this, or is gone.
pub enum Update {
    Declared(Box<Declaration>),
    Range(Key, Option<Range>),
    Work(Subject, Option<Arc<Record>>),
    /// With accounting on, a pod that has a node also comes as that records it.
    Pod(Key, Option<(Box<Record>, Option<Box<RecordedPod>>)>),
    Namespace(Key, Option<Identity>),
    Batch(Key, Option<WaitingBatch>),
}

pub fn updates(client: &Client, kinds: Kinds, has_accounting: bool) -> BoxStream<'static, Feed<Update>> {
    let jobs = watch(Api::all(client.clone()), managed(), |job| Record::of_job(job).map(Arc::new));
    let mut shared = SharedParts::default();
    let pods = watch(Api::all(client.clone()), managed(), move |pod| {
        let recorded =
            if has_accounting { RecordedPod::of(&pod, Timestamp::now()).map(Box::new) } else { None };
        Some((Box::new(shared.share(Record::of_pod(pod)?)), recorded))
    });
    let ranges = watch(Api::all(client.clone()), Default::default(), Range::of);
    // A task whose group was not known would be let go before it had been counted.
    let mut watches = catalog::watches(client, Need::Needed, Update::Declared);
    watches.extend([
        Source::new("jobs", Need::Needed, jobs, |key, job| Update::Work((Kind::Job, key), job)),
        Source::new("pods", Need::Needed, pods, Update::Pod),
        Source::new("limitranges", Need::Minor, ranges, Update::Range),
    ]);
    watches.extend(kinds.iter().map(|kind| {
        let changes = watch_kind(client, Kind::Workload(kind), "", managed(), move |object| {
            Record::of_workload(kind, object).map(Arc::new)
        });
        let update = move |key, workload| Update::Work((Kind::Workload(kind), key), workload);
        Source::new(&kind.resource, Need::Minor, changes, update)
    }));
    if has_accounting {
        let batches = watch(Api::all(client.clone()), Default::default(), waiting_batch);
        watches.push(Source::new("recordbatches", Need::Minor, batches, Update::Batch));
        watches.push(namespaces::watch_all(client, Update::Namespace));
    }
    merged(watches)
}

fn waiting_batch(batch: PartialObjectMeta<RecordBatch>) -> Option<WaitingBatch> {
    Some(WaitingBatch {
        bytes: batch.metadata.stamp(mailbox::BYTES)?,
        created: batch.creation_timestamp()?.0,
    })
}
