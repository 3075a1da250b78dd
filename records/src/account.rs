//! Whom a pod or a job is charged to.

use serde::{Deserialize, Serialize};
use thorq_crds::admission::Admission;

/// A name that Kubernetes has not checked. PostgreSQL cannot store a NUL, nor index a very long text.
pub(crate) fn fit_for_an_index(name: &str) -> String {
    name[..name.floor_char_boundary(1000)].replace('\0', " ")
}

/// All that a report can group by.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Account {
    /// The namespace's name.
    pub namespace: String,
    /// Its UID, which decides who may see the record. Empty if the namespace was never seen.
    pub namespace_uid: String,
    /// As the annotation `thorq.dev/user`.
    pub user: String,
    /// The project that the namespace was in at the time.
    pub project: String,
    /// The job's queue. A pod set may have the price of another.
    pub queue: String,
    /// The value of the label `thorq.dev/workload`, or empty.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub workload: String,
}

impl Account {
    /// What an object's own stamp says. [`Namespaces`](crate::namespaces::Namespaces) add the rest.
    pub fn of(namespace: &str, admission: &Admission) -> Self {
        let user = admission.user();
        let of_workload = admission.part.as_ref().and_then(|part| part.queue_of_workload.clone());
        Self {
            namespace: namespace.into(),
            user: fit_for_an_index(&user),
            queue: of_workload.unwrap_or_else(|| admission.queue.name.clone()),
            workload: admission.workload.clone().unwrap_or_default(),
            ..Self::default()
        }
    }
}
