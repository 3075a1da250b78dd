//! The watches that feed the index.

use futures::stream::BoxStream;
use k8s_openapi::api::resource::v1::{ResourceClaimTemplate, ResourceSlice};
use kube::runtime::watcher::Config;
use kube::{Api, Client};
use thorq_crds::names::label;
use thorq_crds::placement::NodeFacts;
use thorq_engine::history::{History, PastRun};
use thorq_runtime::catalog::{self, Declaration};
use thorq_runtime::watch::{
    Change, Feed, Key, Need, Source, managed, merged, watch, watch_guarded, watch_if_served, watch_kind,
};
use thorq_runtime::write::Kind;
use thorq_workloads::Kinds;

use super::claims::ClaimUpdate;
use super::histories::history_of;
use super::plugins::{self, Modules};
use crate::records::{
    DeviceClaim, DeviceClass, DeviceRequest, JobRecord, PodReader, PodRecord, Volume, VolumeClaim,
};

/// An object is now this, or is gone.
pub enum Update {
    Declared(Box<Declaration>),
    Node(Key, Option<NodeFacts>),
    Pod(Key, Option<PodRecord>),
    Job(Kind, Key, Option<Box<JobRecord>>),
    Claim(Key, ClaimUpdate),
    Profile(Key, Option<History>),
    /// From accounting: by namespace and submitter, the runs of jobs that have no workload.
    PastRuns(foldhash::HashMap<Key, Vec<PastRun>>),
    Plugins(Key, Option<Modules>),
}

pub fn updates(client: &Client, namespace: &str, kinds: Kinds) -> BoxStream<'static, Feed<Update>> {
    let mut reader = PodReader::default();
    let config_maps = Api::namespaced(client.clone(), namespace);
    let plugins = watch(config_maps, Config::default().labels(label::POLICY), |map| {
        Some(tokio::task::block_in_place(|| plugins::load(map)))
    });
    let profiles = watch_guarded(client, |read| read.0.map(history_of).unwrap_or_default());
    let nodes = watch(Api::all(client.clone()), Config::default(), |node| Some(NodeFacts::of(&node)));
    let pods = watch(Api::all(client.clone()), Config::default(), move |pod| reader.read(pod));
    let mut reader = PodReader::default();
    let jobs = watch(Api::all(client.clone()), managed(), move |job| reader.read_job(job).map(Box::new));
    // A group's priority also reaches its tasks' labels, only later.
    let mut watches = catalog::watches(client, Need::Minor, Update::Declared);
    watches.extend([
        catalog::watch_windows(client).map(|change| Update::Declared(Box::new(change))),
        Source::new("configmaps", Need::Minor, plugins, Update::Plugins),
        Source::new("jobprofiles", Need::Minor, profiles, Update::Profile),
        Source::new("nodes", Need::Needed, nodes, Update::Node),
        Source::new("pods", Need::Needed, pods, Update::Pod),
        Source::new("jobs", Need::Needed, jobs, |key, job| Update::Job(Kind::Job, key, job)),
    ]);
    watches.extend(watches_of_claims(client));
    // One project's broken CRD must not stop all other jobs.
    watches.extend(kinds.iter().map(|kind| {
        let mut reader = PodReader::default();
        let changes = watch_kind(client, Kind::Workload(kind), "", managed(), move |object| {
            reader.read_workload(kind, object).map(Box::new)
        });
        Source::new(&kind.resource, Need::Minor, changes, move |key, job| {
            Update::Job(Kind::Workload(kind), key, job)
        })
    }));
    merged(watches)
}

/// Many jobs would wait for a PersistentVolumeClaim that is not known, so that watch is needed. The others go on
/// with what was last seen.
fn watches_of_claims(client: &Client) -> [Source<Update>; 6] {
    fn source<T: 'static>(
        resource: &'static str,
        need: Need,
        changes: BoxStream<'static, Change<T>>,
        tag: fn(Option<T>) -> ClaimUpdate,
    ) -> Source<Update> {
        Source::new(resource, need, changes, move |key, object| Update::Claim(key, tag(object)))
    }
    let volume_claims =
        watch(Api::all(client.clone()), Config::default(), |claim| Some(VolumeClaim::of(claim)));
    let volumes = watch(Api::all(client.clone()), Config::default(), Volume::of);
    let claims = watch_if_served(client, |claim| Some(Box::new(DeviceClaim::of(claim))));
    let templates = watch_if_served(client, |template: ResourceClaimTemplate| {
        Some(DeviceRequest::all_of(&template.spec.spec))
    });
    let classes = watch_if_served(client, |class| Some(DeviceClass::of(class)));
    let slices = watch_if_served(client, |slice: ResourceSlice| Some(Box::new(slice.spec)));
    [
        source("persistentvolumeclaims", Need::Needed, volume_claims, ClaimUpdate::VolumeClaim),
        source("persistentvolumes", Need::Minor, volumes, ClaimUpdate::Volume),
        source("resourceclaims", Need::Minor, claims, ClaimUpdate::DeviceClaim),
        source("resourceclaimtemplates", Need::Minor, templates, ClaimUpdate::Template),
        source("deviceclasses", Need::Minor, classes, ClaimUpdate::Class),
        source("resourceslices", Need::Minor, slices, ClaimUpdate::Slice),
    ]
}
