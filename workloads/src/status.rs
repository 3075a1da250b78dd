//! Whether a workload is suspended, and how it ended.

use kube::core::ObjectMeta;
use serde_json::Value;
use thorq_crds::names::{Meta, annotation};
use thorq_crds::plan::EndedStamp;
use thorq_crds::task::{Ending, Task};

use crate::WorkloadKind;
use crate::kind::Check;

impl WorkloadKind {
    /// Whether its suspend field is set, by whomever.
    pub fn is_suspended(&self, object: &Value) -> bool {
        self.suspend.as_ref().and_then(|field| field.get(object)) == Some(&Value::Bool(true))
    }

    /// Sets its suspend field, if it has one.
    pub fn suspend_in(&self, object: &mut Value) {
        if let Some(field) = &self.suspend {
            field.set(object, true);
        }
    }

    /// Whether only a walltime can end a workload of this kind.
    pub fn never_ends(&self) -> bool {
        self.succeeded.is_empty() && self.failed.is_empty()
    }

    /// The task of a workload. `object` has its spec and its status.
    pub fn task(&self, meta: &ObjectMeta, object: &Value) -> Task {
        let holds = |check: &Check| check.holds(object);
        let ending = if let Some(EndedStamp { failure, .. }) = meta.stamp(annotation::ENDED) {
            Some(if failure.is_some() { Ending::Failed } else { Ending::Succeeded })
        } else if !self.succeeded.is_empty() && self.succeeded.iter().all(holds) {
            Some(Ending::Succeeded)
        } else {
            self.failed.iter().any(holds).then_some(Ending::Failed)
        };
        Task { ending, ..Task::of_meta(meta) }
    }
}

impl Check {
    fn holds(&self, object: &Value) -> bool {
        match self {
            Self::Field { path, values } => path.get(object).is_some_and(|value| values.contains(value)),
            Self::Condition { condition } => {
                let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
                conditions.any(|each| each["type"] == **condition && each["status"] == "True")
            }
        }
    }
}
