//! Which objects make up one job.

use std::sync::Arc;

use kube::core::ObjectMeta;
use thorq_crds::admission::Admission;
use thorq_runtime::watch::Key;

/// The same for all pods that count as one job.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum JobKey {
    /// A namespace, and the value of the gang label.
    Gang(Key),
    /// A namespace, and the UID of some controller other than a Job of thorq's.
    Owner(Key),
    /// The UID of a Job or a workload, or of a pod on its own.
    Task(Arc<str>),
}

impl JobKey {
    /// That of a Job or a workload, and so of its pods.
    pub(super) fn of_task(meta: &ObjectMeta, admission: &Admission) -> Self {
        match &admission.gang {
            Some(gang) => Self::Gang(Key::of(meta).sibling(gang)),
            None => Self::Task(meta.uid.as_deref().unwrap_or_default().into()),
        }
    }

    pub(super) fn of_pod(meta: &ObjectMeta, admission: &Admission) -> Self {
        let owner = meta.owner_references.iter().flatten().find(|owner| owner.controller == Some(true));
        match (&admission.gang, &admission.job_uid, owner) {
            (Some(gang), ..) => Self::Gang(Key::of(meta).sibling(gang)),
            (_, Some(job), _) => Self::Task(job.as_str().into()),
            (.., Some(owner)) if admission.gang_size > 1 => Self::Owner(Key::of(meta).sibling(&owner.uid)),
            _ => Self::Task(meta.uid.as_deref().unwrap_or_default().into()),
        }
    }
}
