//! An object as kubectl names it: `job/etl` or `rayjob/tune`.

use std::fmt;
use std::str::FromStr;

use anyhow::{Context, Result, ensure};
use kube::Api;
use kube::api::ListParams;
use kube::core::DynamicObject;
use thorq_crds::admission::Admission;
use thorq_runtime::write::{Kind, Target};

use crate::cluster::{Cluster, is_forbidden, is_task, valid_name};
use crate::select::Task;
use crate::usage;

/// A name as the user has typed it. Only the cluster knows which kinds there are.
#[derive(Clone)]
pub struct Typed {
    kind: Option<String>,
    pub name: String,
}

impl FromStr for Typed {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (kind, name) = text.split_once('/').map_or((None, text), |(kind, name)| (Some(kind), name));
        Ok(Self { kind: kind.map(valid_name).transpose()?, name: valid_name(name)? })
    }
}

impl Typed {
    /// Whether the user has said what kind of object it is.
    pub fn has_kind(&self) -> bool {
        self.kind.is_some()
    }

    /// A bare name is a Job's, or if there is no such Job, a workload's.
    pub async fn resolve(&self, cluster: &Cluster) -> Result<Named> {
        let named = |kind| Named { kind, name: self.name.clone() };
        let Some(kind) = self.kind.as_deref().map(str::to_lowercase) else {
            let job = named(Kind::Job).find(cluster).await.ok().flatten();
            if job.is_some_and(|job| Admission::of(&job.metadata).is_none_or(|own| own.job_uid.is_none())) {
                return Ok(named(Kind::Job));
            }
            for workload in cluster.kinds().await?.iter().map(Kind::Workload).map(named) {
                if workload.find(cluster).await.ok().flatten().is_some_and(|found| is_task(&found.metadata)) {
                    return Ok(workload);
                }
            }
            return Ok(named(Kind::Job));
        };
        let kinds = cluster.kinds().await?;
        Kind::named(&kind, kinds).map(named).ok_or_else(|| {
            let others: String =
                kinds.iter().map(|kind| format!(", {}/NAME", kind.kind.to_lowercase())).collect();
            usage(&format!("thorq knows no kind {kind}; use job/NAME, pod/NAME{others} or taskgroup/NAME"))
        })
    }
}

/// An object of a known kind, in the user's namespace.
#[derive(Clone)]
pub struct Named {
    pub kind: Kind,
    pub name: String,
}

impl Named {
    pub fn api(&self, cluster: &Cluster) -> Api<DynamicObject> {
        self.kind.api(&cluster.client, &cluster.namespace)
    }

    /// Says that it does not exist.
    pub fn absence(&self, cluster: &Cluster) -> String {
        let hint = if self.kind == Kind::Job { "; a bare pod is pod/NAME" } else { "" };
        format!("there is no {self} in namespace {}{hint}", cluster.namespace)
    }

    /// The object, if thorq has admitted it as a job of its own.
    pub async fn task(&self, cluster: &Cluster) -> Result<Task> {
        let found = self.find(cluster).await?;
        let found = found.with_context(|| self.absence(cluster))?;
        ensure!(Admission::of(&found.metadata).is_some(), "{self} is not queued by thorq");
        ensure!(is_task(&found.metadata), "{self} is part of a Job or a workload; name that");
        let has_ended = self.kind.task(&found)?.ending.is_some();
        Ok(Task { target: Target::new(self.kind, &found.metadata), meta: found.metadata, has_ended })
    }

    /// The right to get it is enough, and so is the right to list.
    pub async fn find(&self, cluster: &Cluster) -> kube::Result<Option<DynamicObject>> {
        match self.api(cluster).get(&self.name).await {
            Err(error) if is_forbidden(&error) => {
                let by_name = ListParams::default().fields(&format!("metadata.name={}", self.name));
                Ok(self.api(cluster).list(&by_name).await?.items.pop())
            }
            Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
            found => found.map(Some),
        }
    }
}

impl fmt::Display for Named {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.kind.to_string().to_lowercase(), self.name)
    }
}
