//! Joins the plan's aliases to the Jobs, workloads and pods that the user may list.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::core::{NamespaceResourceScope, ObjectMeta, PartialObjectMeta};
use thorq_crds::api;
use thorq_crds::names::label;
use thorq_runtime::watch::{Key, Watched};
use thorq_runtime::write::{Kind, Target};

use crate::cluster::{Cluster, Scope, is_forbidden};

#[derive(Default)]
pub struct Names(HashMap<String, Target>);

impl Names {
    /// Those of `jobs` that are in `scope`. A job that is made after this call has none.
    pub async fn of<'j>(
        cluster: &Cluster,
        scope: &Scope,
        jobs: impl Iterator<Item = &'j api::Job>,
    ) -> Result<Self> {
        let mut names = Self::of_jobs(cluster, scope).await?;
        names.add_other_kinds(cluster, scope, jobs).await?;
        Ok(names)
    }

    /// Those of the Jobs in `scope`.
    pub async fn of_jobs(cluster: &Cluster, scope: &Scope) -> Result<Self> {
        let mut names = Self::default();
        names.add::<Job>(Kind::Job, cluster, scope).await?;
        Ok(names)
    }

    /// Adds those of the lone pods and of the kinds of workload that are among `jobs`.
    pub async fn add_other_kinds<'j>(
        &mut self,
        cluster: &Cluster,
        scope: &Scope,
        jobs: impl Iterator<Item = &'j api::Job>,
    ) -> Result<()> {
        let jobs: Vec<_> = jobs.collect();
        if jobs.iter().any(|job| job.has_lone_pods) {
            match self.add::<Pod>(Kind::Pod, cluster, scope).await {
                Err(error) if !is_forbidden(&error) => return Err(error.into()),
                _ => {}
            }
        }
        for resource in jobs.iter().filter_map(|job| job.resource.as_ref()).collect::<BTreeSet<_>>() {
            let Some(kind) = cluster.kinds().await?.named(resource).map(Kind::Workload) else { continue };
            self.insert(
                kind,
                cluster.list_workloads(kind, scope).await?.iter().map(|object| &object.metadata),
            );
        }
        Ok(())
    }

    async fn add<K: Watched<Scope = NamespaceResourceScope>>(
        &mut self,
        kind: Kind,
        cluster: &Cluster,
        scope: &Scope,
    ) -> kube::Result<()> {
        let listed =
            cluster.list::<PartialObjectMeta<K>>(scope, ListParams::default().labels(label::MANAGED)).await?;
        self.insert(kind, listed.iter().map(|object| &object.metadata));
        Ok(())
    }

    fn insert<'m>(&mut self, kind: Kind, objects: impl Iterator<Item = &'m ObjectMeta>) {
        self.0.extend(objects.map(|meta| Target::new(kind, meta)).map(|name| (api::alias(&name.uid), name)));
    }

    /// The tasks of `job` that the user may see.
    pub fn tasks<'a>(&'a self, job: &'a api::Job) -> impl Iterator<Item = &'a Target> {
        job.tasks.iter().filter_map(|alias| self.0.get(alias))
    }

    /// Its namespace, and its name as a table shows it.
    pub fn title(&self, job: &api::Job) -> Option<(String, String)> {
        let Target { kind, key: Key { namespace, name }, .. } = self.tasks(job).next()?;
        let kind = if *kind == Kind::Job { String::new() } else { format!("{kind}/").to_lowercase() };
        let more = if job.tasks.len() > 1 { format!(" (+{})", job.tasks.len() - 1) } else { String::new() };
        Some((namespace.to_string(), format!("{kind}{name}{more}")))
    }
}
