//! Gate waivers: the planner's word to the webhook that some new pods need no gate.
//!
//! Lifting a gate is the dearest write of a pod's start. A waiver decides nothing: a pod that has no gate
//! is still bound only where, and when, the planner says.

use std::hash::{DefaultHasher, Hash, Hasher};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::admission::Admission;
use crate::placement::NodeRules;
use crate::requests::Amounts;

/// Lets the webhook create some pods with no scheduling gate. The pods are similar, come in a burst, and all
/// have room to start at once.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct GateWaiver {
    /// Identifies the pods that the waiver covers. It is a digest of their namespace, user, queue, gang size,
    /// requests and rules for nodes.
    pub pod_digest: String,
    /// The number of such pods that each replica of the webhook may create with no scheduling gate.
    pub pods: u32,
    /// The time at which the waiver expires.
    pub until: Timestamp,
}

/// The [digest](GateWaiver::pod_digest) of a pod. Another release of thorq may give another, and the pod then gets its gate.
pub fn digest_of(namespace: &str, admission: &Admission, requests: &Amounts, rules: &NodeRules) -> String {
    let mut digest = DefaultHasher::new();
    (namespace, admission.user(), &admission.queue.name, admission.gang_size, requests, rules)
        .hash(&mut digest);
    format!("{:016x}", digest.finish())
}

/// Whether a pod's job is one that starts as soon as there is room for its own pods, wherever that is.
pub fn may_be_waived(admission: &Admission) -> bool {
    admission.job_uid.is_some()
        && admission.part.is_none()
        && admission.gang.is_none()
        && admission.within.is_none()
}
