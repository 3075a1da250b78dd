//! Finds the Job or the workload that a new object belongs to, and whether to believe that.
//!
//! Any object can name any owner, and copy any label. So ownership is believed only from the owner's own
//! controller, link by link. Whatever else claims to belong to a workload is a guest there.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::ListParams;
use kube::core::{DynamicObject, ObjectMeta};
use thorq_crds::admission::{Admission, Part};
use thorq_crds::names::{Meta, label};
use thorq_crds::selector::Labels;
use thorq_runtime::event::digest;
use thorq_runtime::write::Kind;
use thorq_workloads::WorkloadKind;

use super::stamps::mark;
use super::submission::{controller, endless_owner};
use super::{Refusal, Review, Webhook, typed};
use crate::record::Record;

pub struct Belonging {
    /// The Job or the workload whose terms the object gets.
    pub task: Arc<Record>,
    /// None for the pod of a Job that is a task itself.
    pub part: Option<Part>,
}

impl Belonging {
    /// The terms of its task, as its parts have them.
    pub fn admission(&self) -> Admission {
        let (job_uid, part) = (Some(self.task.target.uid.to_string()), self.part.clone());
        let queued_since = Some(self.task.rank_time()).filter(|&time| time != self.task.admission.submitted);
        Admission {
            job_uid,
            part,
            queued_since,
            waits_suspended: false,
            ..Admission::clone(&self.task.admission)
        }
    }

    /// Stamps a Job or a workload that is part of another, so that what it makes is known to be so too.
    pub fn mark_part(&self, meta: &mut ObjectMeta) {
        mark(meta, &self.admission());
        self.task.part_of.iter().for_each(|part_of| meta.set_label(label::PART_OF, part_of));
    }
}

/// The value of a new workload's label `part-of`. The object has no UID yet, and maybe no name.
pub fn new_part_of(kind: &WorkloadKind, review: &Review) -> String {
    format!("{}-{}", stem(kind), digest(&format!("{} {} {}", review.key, review.user, review.now)))
}

fn stem(kind: &WorkloadKind) -> String {
    format!("{:.40}", kind.kind.to_lowercase())
}

impl Webhook {
    /// What a new object of `kind` belongs to. `template` is that of a Job's pods.
    pub(super) async fn belonging(
        &self,
        kind: Kind,
        meta: &ObjectMeta,
        template: Option<&ObjectMeta>,
        review: &mut Review,
    ) -> Result<Option<Belonging>, Refusal> {
        let label = |key| meta.label(key).or_else(|| template?.label(key));
        let reference = controller(meta);
        let is_marked =
            label(label::MANAGED).or(label(label::QUEUE)).is_some() || review.default_queue.is_some();
        let owner = match reference {
            Some(reference) => self.owner(kind, reference, is_marked, review).await?,
            None => None,
        };
        if owner.is_none()
            && reference.is_some_and(|reference| self.is_controller_of(reference, &review.user))
        {
            // Its owner is older than its namespace's queue label, and goes on as it began.
            review.default_queue = None;
        }
        let part_of = owner.as_ref().map_or(label(label::PART_OF), |owner| owner.part_of.as_deref());
        let task = match (&owner, part_of) {
            (Some(job), _) if job.is_task() && !job.is_workload() => {
                return Ok(Some(Belonging { task: self.caught_up(job.clone()).await?, part: None }));
            }
            (Some(workload), _) if workload.is_task() => Some(workload.clone()),
            // A manifest that was copied from a workload has its labels, and no owner.
            (_, Some(part_of)) if reference.is_some() || kind == Kind::Pod => {
                self.workload(part_of, review).await?
            }
            _ => return Ok(None),
        };
        let task = match task {
            Some(task) if kind == Kind::Pod => Some(self.caught_up(task).await?),
            task => task,
        };
        let Some(task) = task.filter(|task| task.task.ending.is_none() && !task.is_being_deleted()) else {
            return self.admit_orphan(meta, owner.as_deref(), part_of, review).map(|()| None);
        };

        let of_owner = owner.as_ref().and_then(|owner| owner.admission.part.as_ref());
        let is_from_controller = owner.as_ref().is_some_and(|owner| match owner.target.kind {
            Kind::Workload(kind) => kind.is_controller(&review.user),
            kind => kind == Kind::Job,
        });
        let is_of_job = owner.as_ref().is_some_and(|owner| owner.target.kind == Kind::Job);
        let pod_set = match (of_owner, label(label::POD_SET)) {
            (Some(job), _) if is_of_job => job.pod_set.clone(),
            (_, Some(named)) => Some(named.into()),
            _ => unlabelled_set(&task, template.unwrap_or(meta)),
        };
        let part = Part {
            pod_set,
            owner_uid: reference.map(|reference| reference.uid.clone()),
            guest: !is_from_controller || of_owner.is_some_and(|part| part.guest),
            keeps_priority_label: endless_owner(meta).is_some() && meta.label(label::PRIORITY).is_some(),
            ..Part::default()
        };
        Ok(Some(Belonging { task, part: Some(part) }))
    }

    fn is_controller_of(&self, owner: &OwnerReference, user: &String) -> bool {
        match self.kinds.find(&owner.api_version, &owner.kind) {
            Some(kind) => kind.is_controller(user),
            None => owner.kind == "Job" && self.job_controller_users.contains(user),
        }
    }

    /// Decides about an object whose workload is over or gone. One that cleans up after it is a job of its own.
    fn admit_orphan(
        &self,
        meta: &ObjectMeta,
        owner: Option<&Record>,
        part_of: Option<&str>,
        review: &mut Review,
    ) -> Result<(), Refusal> {
        let cache = self.cache.read();
        let workload = part_of.and_then(|part_of| cache.workload(&review.key.sibling(part_of)));
        let is_ended_by_thorq =
            workload.and_then(|workload| workload.job()).is_some_and(|job| job.is_ended_by_thorq);
        // A ReplicaSet would make pods without end if they lost the labels that it selects them by.
        Refusal::unless(!is_ended_by_thorq && endless_owner(meta).is_none(), || {
            "the workload that this belongs to has ended or is gone, so it gets no more pods; submit it again"
                .into()
        })?;
        let queue = owner.or(workload.map(Arc::as_ref)).map(|record| record.admission.queue.name.clone());
        review.default_queue = queue.or(review.default_queue.take());
        Ok(())
    }

    /// The object of thorq's that a new one of `kind` names as its controller, if that could make it part of a
    /// job. The API server is asked only about an object that `is_marked`, since most others are not thorq's.
    async fn owner(
        &self,
        kind: Kind,
        owner: &OwnerReference,
        is_marked: bool,
        review: &Review,
    ) -> Result<Option<Arc<Record>>, Refusal> {
        let owner_kind = match (owner.kind.as_str(), self.kinds.find(&owner.api_version, &owner.kind)) {
            (_, Some(known)) => Kind::Workload(known),
            ("Job", _) if kind == Kind::Pod && self.job_controller_users.contains(&review.user) => Kind::Job,
            ("Pod", _) if kind == Kind::Pod => Kind::Pod,
            _ => return Ok(None),
        };
        let is_named = |record: &Arc<Record>| *record.target.uid == owner.uid;
        let mut record = self
            .cache
            .read()
            .record(&(owner_kind, review.key.sibling(&owner.name)))
            .cloned()
            .filter(is_named);
        let is_described_here = matches!(owner_kind, Kind::Workload(kind) if kind.pod_sets_from_child);
        if record.is_none() && (is_marked || is_described_here || owner_kind == Kind::Job) {
            let found = match owner_kind.api(&self.client, &review.key.namespace).get(&owner.name).await {
                Err(kube::Error::Api(status)) if status.code == 404 => None,
                found => Some(found?).filter(|found| found.metadata.uid.as_ref() == Some(&owner.uid)),
            };
            Refusal::unless(found.is_some() || owner_kind != Kind::Job, || {
                format!("Job {} is gone", owner.name)
            })?;
            record = found.map(|found| read(owner_kind, found)).transpose()?.flatten();
        }
        // An ordinary pod makes no job of the pods that it owns.
        Ok(record
            .filter(|owner| owner.pod().is_none() || owner.is_workload() || owner.admission.part.is_some()))
    }

    /// The task of a new pod. If the cache has it as suspended then that is behind, maybe by a move to another queue too.
    async fn caught_up(&self, task: Arc<Record>) -> Result<Arc<Record>, Refusal> {
        if !task.job().is_some_and(|job| job.is_suspended) {
            return Ok(task);
        }
        let found = task.target.get(&self.client).await?;
        Ok(found.map(|found| read(task.target.kind, found)).transpose()?.flatten().unwrap_or(task))
    }

    /// The workload in the request's namespace that has this value in its label `part-of`.
    async fn workload(&self, part_of: &str, review: &Review) -> Result<Option<Arc<Record>>, Refusal> {
        if let Some(workload) = self.cache.read().workload(&review.key.sibling(part_of)) {
            return Ok(Some(workload.clone()));
        }
        let Some((own_stem, _)) = part_of.rsplit_once('-') else { return Ok(None) };
        let labelled = ListParams::default().labels(&format!("{}={part_of}", label::PART_OF));
        for kind in self.kinds.iter().filter(|kind| stem(kind) == own_stem).map(Kind::Workload) {
            let listed = match kind.api(&self.client, &review.key.namespace).list(&labelled).await {
                Err(kube::Error::Api(status)) if [400, 404].contains(&status.code) => continue,
                listed => listed?,
            };
            for object in listed {
                if let Some(workload) = read(kind, object)?.filter(|record| record.is_task()) {
                    return Ok(Some(workload));
                }
            }
        }
        Ok(None)
    }
}

/// The record of an object, if thorq has admitted it.
fn read(kind: Kind, object: DynamicObject) -> Result<Option<Arc<Record>>, Refusal> {
    let record = match kind {
        _ if object.metadata.label(label::MANAGED).is_none() => None,
        Kind::Workload(kind) => Record::of_workload(kind, object),
        Kind::Job => Record::of_job(typed(&Some(object))?),
        _ => Record::of_pod(typed(&Some(object))?),
    };
    Ok(record.map(Arc::new))
}

/// The set of a pod whose template thorq could not label.
fn unlabelled_set(workload: &Record, pod: &ObjectMeta) -> Option<String> {
    let mut sets = workload.pod_sets();
    if sets.len() > 1 {
        let has_all = |labels: &Labels| labels.iter().all(|(key, value)| pod.label(key) == Some(value));
        sets.retain(|set| set.known_by.as_ref().is_some_and(has_all));
    }
    sets.into_iter().next().map(|set| set.name)
}
