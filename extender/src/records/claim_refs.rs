//! The claims for volumes and devices that a pod refers to.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{Pod, PodSpec};
use kube::ResourceExt;

/// By a name in the pod's namespace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ClaimRef {
    /// A PersistentVolumeClaim that other pods may use too.
    SharedVolume(Arc<str>),
    /// The PersistentVolumeClaim that Kubernetes makes for an ephemeral volume.
    OwnVolume(Arc<str>),
    /// A ResourceClaim that other pods may use too.
    SharedDevices(Arc<str>),
    /// A ResourceClaimTemplate, and the claim that Kubernetes has made from it for this pod.
    OwnDevices { template: Arc<str>, claim: Option<Arc<str>> },
}

impl ClaimRef {
    pub fn all_of_pod(pod: &Pod, spec: &PodSpec) -> Box<[Self]> {
        let statuses =
            || pod.status.iter().flat_map(|status| status.resource_claim_statuses.iter().flatten());
        let made_for = |entry: &str| {
            statuses().find(|status| status.name == entry)?.resource_claim_name.as_deref().map(Arc::from)
        };
        let ephemeral = spec.volumes.iter().flatten().filter(|volume| volume.ephemeral.is_some());
        let own =
            ephemeral.map(|volume| Self::OwnVolume(format!("{}-{}", pod.name_any(), volume.name).into()));
        Self::in_spec(spec, made_for).chain(own).collect()
    }

    pub fn all_of_template(spec: &PodSpec) -> Box<[Self]> {
        Self::in_spec(spec, |_| None).collect()
    }

    fn in_spec(spec: &PodSpec, made_for: impl Fn(&str) -> Option<Arc<str>>) -> impl Iterator<Item = Self> {
        let volumes =
            spec.volumes.iter().flatten().filter_map(|volume| volume.persistent_volume_claim.as_ref());
        let devices = spec.resource_claims.iter().flatten().filter_map(move |entry| {
            let own =
                |template: &str| Self::OwnDevices { template: template.into(), claim: made_for(&entry.name) };
            let shared = entry.resource_claim_name.as_deref().map(|name| Self::SharedDevices(name.into()));
            shared.or(entry.resource_claim_template_name.as_deref().map(own))
        });
        volumes.map(|source| Self::SharedVolume(source.claim_name.as_str().into())).chain(devices)
    }

    pub fn is_for_devices(&self) -> bool {
        matches!(self, Self::SharedDevices(_) | Self::OwnDevices { .. })
    }
}
