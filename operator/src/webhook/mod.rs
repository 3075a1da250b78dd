//! The admission webhook.
//!
//! A Job is judged once, when it is created, and its terms are stamped on it. Its pod template gets
//! only a marker: all else is done to each pod, so that applying the same manifest again finds
//! nothing to undo, and editing a suspended Job's template gains nothing.

mod admit;
mod belonging;
mod controls;
mod create;
mod demand;
mod fallbacks;
mod inherit;
mod judge;
mod mutate;
mod new_terms;
mod pod_sets;
mod server;
mod stamps;
mod submission;
mod suspension;
#[cfg(test)]
mod tests;
mod tickets;
mod update;
mod users;
mod waivers;
mod walltime_edit;
mod warnings;
mod workload;

use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Namespace, Pod};
use kube::core::admission::{AdmissionRequest, AdmissionResponse, Operation};
use kube::core::{DeserializeGuard, DynamicObject};
use kube::{Api, Client};
pub use mutate::tolerate;
use parking_lot::RwLock;
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use server::serve;
use thorq_crds::catalog::Catalog;
use thorq_crds::names::{Meta, annotation, label};
use thorq_crds::{JobProfile, TaskGroup, WorkerPool};
use thorq_runtime::catalog::{list, profile_key};
use thorq_runtime::watch::Key;
use thorq_runtime::write::Kind;
use thorq_workloads::{Kinds, Unqueueable};

use self::waivers::UsedWaivers;
use crate::cache::Cache;
use crate::limit_range::Range;
use crate::metrics::METRICS;

pub struct Webhook {
    pub client: Client,
    /// thorq's own.
    pub namespace: String,
    pub cache: Arc<RwLock<Cache>>,
    pub job_controller_users: Vec<String>,
    pub cron_job_controller_users: Vec<String>,
    pub kinds: Kinds,
    /// Every task then gets the finalizer, so that it cannot go unrecorded while no operator runs.
    pub has_accounting: bool,
    pub waivers: UsedWaivers,
}

/// Why a request is refused, and what would work.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(String);

impl Refusal {
    fn unless(sound: bool, message: impl FnOnce() -> String) -> Result<(), Self> {
        if sound { Ok(()) } else { Err(Self(message())) }
    }
}

impl From<kube::Error> for Refusal {
    fn from(error: kube::Error) -> Self {
        Self(format!("thorq could not read from the API server; try again: {error}"))
    }
}

impl From<Unqueueable> for Refusal {
    fn from(problem: Unqueueable) -> Self {
        Self(problem.to_string())
    }
}

impl From<serde_json::Error> for Refusal {
    fn from(error: serde_json::Error) -> Self {
        Self(format!("thorq cannot read the object: {error}"))
    }
}

/// One request, apart from its object.
pub struct Review {
    key: Key,
    user: String,
    /// Who wrote the CronJob that the new Job is of.
    on_behalf_of: Option<String>,
    is_dry_run: bool,
    now: Timestamp,
    warnings: Vec<String>,
    /// Under `auto`, the queue in the workload's profile.
    profiled_queue: Option<String>,
    ranges: Vec<Range>,
    /// The queue of a job that names none, if it is to be queued all the same.
    default_queue: Option<String>,
    /// The pool of a job that has been judged. It may be newer than the cache.
    pool: Option<WorkerPool>,
    /// The job is to have no pods while it waits, whatever its queue says.
    must_wait_suspended: bool,
}

/// Why the API server calls the webhook. Each has a path of its own.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Occasion {
    /// The object has thorq's labels, or may belong to something that has.
    Object,
    /// Its namespace has the queue label.
    Namespace,
}

impl Webhook {
    async fn answer(
        &self,
        request: &AdmissionRequest<DynamicObject>,
        occasion: Occasion,
    ) -> AdmissionResponse {
        let namespace = request.namespace.as_deref().unwrap_or_default().into();
        let key = Key { namespace, name: request.name.as_str().into() };
        let (ranges, default_queue) = {
            let cache = self.cache.read();
            (
                cache.ranges_beside(&key).cloned().collect(),
                cache.declared.queued_namespaces.get(&key.namespace).cloned(),
            )
        };
        let mut review = Review {
            key,
            user: request.user_info.username.clone().unwrap_or_default(),
            on_behalf_of: None,
            is_dry_run: request.dry_run,
            now: Timestamp::from_microsecond(Timestamp::now().as_microsecond()).unwrap_or_default(),
            warnings: Vec::new(),
            profiled_queue: None,
            ranges,
            default_queue,
            pool: None,
            must_wait_suspended: false,
        };
        let allowed = AdmissionResponse::from(request);
        let mut response = match self.route(request, occasion, &mut review).await {
            Ok(patch) if patch.is_empty() => allowed,
            Ok(patch) => allowed.clone().with_patch(patch).unwrap_or_else(|error| allowed.deny(error)),
            Err(refusal) => allowed.deny(refusal),
        };
        let result = if response.allowed { "allowed" } else { "refused" };
        METRICS.reviews.get_or_create(&[("result", result.into())]).inc();
        response.warnings = Some(review.warnings).filter(|warnings| !warnings.is_empty());
        response
    }

    async fn route(
        &self,
        request: &AdmissionRequest<DynamicObject>,
        occasion: Occasion,
        review: &mut Review,
    ) -> Result<json_patch::Patch, Refusal> {
        if (request.kind.group.as_str(), request.kind.kind.as_str()) == ("thorq.dev", "RecordTicket") {
            return self.sign_ticket(request, review).await;
        }
        if occasion == Occasion::Namespace && review.default_queue.is_none() {
            // The cache may not have a namespace that came in the same file.
            let namespace =
                Api::<Namespace>::all(self.client.clone()).get_metadata(&review.key.namespace).await?;
            review.default_queue = namespace.metadata.label(label::QUEUE).map(str::to_owned);
        }
        let (new, old) = (&request.object, &request.old_object);
        let workload = self.kinds.find(&request.kind.api_version(), &request.kind.kind);
        if let (Operation::Delete, Some(old)) = (&request.operation, old) {
            let plain = if request.kind.kind == "Pod" { Kind::Pod } else { Kind::Job };
            self.announce_deletion(workload.map_or(plain, Kind::Workload), &old.metadata, review).await;
            return Ok(json_patch::Patch::default());
        }
        if let Some(kind) = workload {
            return match old {
                None => diff(new, self.create_workload(kind, typed(new)?, review).await?),
                Some(old) => diff(new, self.update_workload(kind, typed(new)?, old, review).await?),
            };
        }
        match (request.kind.kind.as_str(), &request.operation) {
            // It may be malformed, which must not keep it from being stored, or mended.
            ("TaskGroup", _)
                if [new, old].into_iter().any(|each| typed::<Option<TaskGroup>>(each).is_err()) =>
            {
                let stamp = |each: &Option<DynamicObject>| {
                    each.as_ref().and_then(|each| {
                        each.metadata.annotation(annotation::PRIORITY_EDIT).map(str::to_owned)
                    })
                };
                Refusal::unless(stamp(new) == stamp(old), || {
                    format!("the annotation {} is written by thorq alone", annotation::PRIORITY_EDIT)
                })?;
                Ok(json_patch::Patch::default())
            }
            ("Job", Operation::Create) => {
                let sent: Job = typed(new)?;
                patch_between(&sent, &self.create_job(sent.clone(), review).await?)
            }
            ("Pod", Operation::Create) => {
                let sent: Pod = typed(new)?;
                patch_between(&sent, &self.create_pod(sent.clone(), review).await?)
            }
            ("CronJob", _) => diff(new, self.check_cron_job(typed(new)?, review).await?),
            ("Job", _) => diff(new, self.update_job(typed(new)?, &typed(old)?, review).await?),
            ("Pod", _) => diff(new, self.update_pod(typed(new)?, &typed(old)?, review).await?),
            ("TaskGroup", Operation::Create) => diff(new, update::new_task_group(typed(new)?, review)),
            ("TaskGroup", _) => diff(new, update::task_group(typed(new)?, &typed(old)?, review)),
            (kind, _) => {
                review.warnings.push(create::never_ends(kind));
                Ok(json_patch::Patch::default())
            }
        }
    }

    /// The group as it is now. The cache could miss the edit that came just before the task's.
    async fn group(&self, review: &Review, name: Option<&str>) -> Result<Option<TaskGroup>, Refusal> {
        let Some(name) = name else { return Ok(None) };
        let groups: Api<DeserializeGuard<TaskGroup>> =
            Api::namespaced(self.client.clone(), &review.key.namespace);
        let Some(DeserializeGuard(read)) = groups.get_opt(name).await? else { return Ok(None) };
        read.map(Some).map_err(|unreadable| {
            Refusal(format!("TaskGroup {name} is malformed; mend it: {}", unreadable.error))
        })
    }

    /// The queue in a workload's profile as it is now: the run that was just killed may have changed it.
    async fn profiled_queue(&self, review: &Review, workload: &str) -> Result<Option<String>, Refusal> {
        let key = profile_key(&review.key, workload);
        let profiles: Api<DeserializeGuard<JobProfile>> =
            Api::namespaced(self.client.clone(), &key.namespace);
        match profiles.get(&key.name).await {
            // With no profile to be had, the job goes to the default queue.
            Err(kube::Error::Api(status)) if [403, 404].contains(&status.code) => Ok(None),
            read => Ok(read?.0.ok().and_then(|profile| profile.status?.recommended_queue)),
        }
    }

    /// Queues and pools as they are now, for a job that came in the same file as its queue.
    async fn fresh_catalog(&self) -> Result<Catalog, Refusal> {
        let (queues, pools) = tokio::try_join!(list(&self.client), list(&self.client))?;
        Ok(Catalog { queues, pools, ..Catalog::default() })
    }
}

/// It goes through text, as a watch's objects do, so that each kind's reader is compiled once.
fn typed<K: DeserializeOwned>(object: &Option<DynamicObject>) -> Result<K, Refusal> {
    Ok(serde_json::from_str(&serde_json::to_string(object)?)?)
}

/// Both sides go through the type, so that fields that it does not know are left alone.
fn diff<K: Serialize + DeserializeOwned>(
    sent: &Option<DynamicObject>,
    wanted: K,
) -> Result<json_patch::Patch, Refusal> {
    patch_between(&typed(sent)?, &wanted)
}

fn patch_between<K: Serialize>(sent: &K, wanted: &K) -> Result<json_patch::Patch, Refusal> {
    Ok(json_patch::diff(&serde_json::to_value(sent)?, &serde_json::to_value(wanted)?))
}
