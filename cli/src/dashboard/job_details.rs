//! What the cluster's objects and the records say of one job.

use anyhow::Result;
use k8s_openapi::api::core::v1::{Event, Pod};
use kube::api::ListParams;
use kube::core::ObjectMeta;
use thorq_crds::admission::Admission;
use thorq_crds::names::{Meta, label};
use thorq_records::PastJob;
use thorq_records::questions::Jobs;
use thorq_runtime::write::{Kind, Target};

use super::query::{BadQuery, Query};
use crate::cluster::{Cluster, valid_name};
use crate::named::Named;
use crate::records;
use crate::submit::wait::{is_pod_of, pods_of};
use crate::why::{self, Idle};

/// A sweep may have far more than a page can show.
const MOST_PODS: u32 = 200;

/// A job, as the URL of its page names it.
pub struct JobName {
    pub namespace: String,
    /// As kubectl takes it. None for a Job.
    pub kind: Option<String>,
    pub name: String,
    /// Tells a job of the past from later ones with its name.
    pub uid: Option<String>,
}

impl JobName {
    pub fn in_query(query: &Query) -> Result<Self, BadQuery> {
        let missing = || BadQuery("The address must have the job's namespace and name.".into());
        Ok(Self {
            namespace: query.read("namespace", valid_name)?.ok_or_else(missing)?,
            kind: query.read("kind", valid_name)?,
            name: query.read("name", valid_name)?.ok_or_else(missing)?,
            uid: query.get("uid").map(String::from),
        })
    }

    pub fn of(Target { kind, key, .. }: &Target) -> Self {
        let kind = match kind {
            Kind::Job => None,
            Kind::Workload(kind) => Some(format!("{}.{}", kind.resource, kind.group)),
            other => Some(other.to_string().to_lowercase()),
        };
        Self { namespace: key.namespace.to_string(), kind, name: key.name.to_string(), uid: None }
    }

    /// `kind` is as an object's own field has it.
    pub fn new(namespace: &str, kind: &str, name: &str) -> Self {
        let kind = Some(kind.to_lowercase()).filter(|kind| kind != "job");
        Self { namespace: namespace.into(), kind, name: name.into(), uid: None }
    }

    pub fn link(&self) -> String {
        let query = Query::default().with("namespace", &self.namespace).with("name", &self.name);
        let query = query.with("kind", self.kind.as_deref().unwrap_or_default());
        query.with("uid", self.uid.as_deref().unwrap_or_default()).link("job")
    }
}

pub enum Details {
    Existing(Box<ExistingJob>),
    /// Only its record is left.
    Deleted(Box<PastJob>),
    Unknown,
}

pub struct ExistingJob {
    pub target: Target,
    pub meta: ObjectMeta,
    pub admission: Admission,
    /// If it neither waits nor runs.
    pub idle: Option<Idle>,
    /// Or why they cannot be listed.
    pub pods: Result<Pods, String>,
    /// The latest first.
    pub events: Result<Vec<Event>, String>,
}

pub struct Pods {
    pub first: Vec<Pod>,
    pub are_all: bool,
}

/// `cluster` has the job's namespace as its own.
pub async fn read(job: &JobName, cluster: &Cluster) -> Result<Details> {
    let kind = Kind::named(job.kind.as_deref().unwrap_or("job"), cluster.kinds().await?);
    let kind = kind.filter(|&kind| kind != Kind::TaskGroup);
    if let Some(kind) = kind
        && let Some((meta, idle)) = why::look_up(&Named { kind, name: job.name.clone() }, cluster).await?
        && let Some(admission) = meta.label(label::MANAGED).and(Admission::of(&meta))
        && (job.uid.is_none() || job.uid == meta.uid)
    {
        let target = Target::new(kind, &meta);
        let (pods, events) = tokio::join!(pods(&target, &meta, cluster), events(&target, cluster));
        let explain = |error: kube::Error| format!("{:#}", cluster.in_plain_words(error.into()));
        let (pods, events) = (pods.map_err(explain), events.map_err(explain));
        return Ok(Details::Existing(Box::new(ExistingJob { target, meta, admission, idle, pods, events })));
    }
    let Some(records) = records::find(cluster).await? else { return Ok(Details::Unknown) };
    let which = Jobs {
        name: Some(job.name.clone()),
        kind: if job.uid.is_some() { None } else { kind.map(|kind| kind.to_string()) },
        uid: job.uid.clone(),
        with_advice: true,
        limit: Some(1),
        ..Jobs::default()
    };
    let found = records.ask(Some(&job.namespace), which).await?.items.pop();
    Ok(found.map_or(Details::Unknown, |past| Details::Deleted(Box::new(past))))
}

async fn pods(target: &Target, meta: &ObjectMeta, cluster: &Cluster) -> kube::Result<Pods> {
    let mut which = pods_of(target, meta).limit(MOST_PODS);
    if target.kind == Kind::Pod && meta.label(label::PART_OF).is_none() {
        which = which.fields(&format!("metadata.name={}", target.key.name));
    }
    let listed = cluster.api::<Pod>().list(&which).await?;
    let are_all = listed.metadata.continue_.is_none_or(|token| token.is_empty());
    Ok(Pods { first: listed.items.into_iter().filter(|pod| is_pod_of(target, pod)).collect(), are_all })
}

async fn events(target: &Target, cluster: &Cluster) -> kube::Result<Vec<Event>> {
    // The Job controller writes one of these for each pod, which would hide all others.
    let fields =
        format!("involvedObject.uid={},reason!=SuccessfulCreate,reason!=SuccessfulDelete", target.uid);
    let which = ListParams::default().fields(&fields);
    let mut events = cluster.api::<Event>().list(&which).await?.items;
    events.sort_by_key(|event| std::cmp::Reverse(time_of(event)));
    Ok(events)
}

/// When it last happened.
pub fn time_of(event: &Event) -> Option<jiff::Timestamp> {
    let coarse = || event.last_timestamp.as_ref().or(event.metadata.creation_timestamp.as_ref());
    event.event_time.as_ref().map(|time| time.0).or_else(|| coarse().map(|time| time.0))
}
