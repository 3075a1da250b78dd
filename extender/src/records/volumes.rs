//! What the planner keeps of PersistentVolumes and their claims.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use thorq_crds::names::Meta;
use thorq_crds::placement::NodeTerms;
use thorq_runtime::watch::Key;

/// kube-scheduler writes this on a claim, to have a volume made for a node.
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
/// Kubernetes writes this on a claim that it has handed to a provisioner.
const PROVISIONER: &str = "volume.kubernetes.io/storage-provisioner";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum VolumeClaim {
    /// To the volume of this name.
    Bound(Arc<str>),
    /// A volume is being made, and for this node if kube-scheduler has asked for it.
    Provisioning(Option<Arc<str>>),
    Unbound,
}

impl VolumeClaim {
    pub fn of(claim: PersistentVolumeClaim) -> Self {
        let volume = claim.spec.as_ref().and_then(|spec| spec.volume_name.as_deref());
        match (volume, claim.metadata.annotation(SELECTED_NODE), claim.metadata.annotation(PROVISIONER)) {
            (Some(volume), ..) if !volume.is_empty() => Self::Bound(volume.into()),
            (_, None, None) => Self::Unbound,
            (_, node, _) => Self::Provisioning(node.map(Arc::from)),
        }
    }
}

/// A volume that only some nodes reach.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Volume {
    pub nodes: NodeTerms,
    pub claim: Option<Key>,
}

impl Volume {
    /// None if every node reaches it.
    pub fn of(volume: PersistentVolume) -> Option<Self> {
        let spec = volume.spec?;
        let claim = spec
            .claim_ref
            .and_then(|claim| Some(Key { namespace: claim.namespace?.into(), name: claim.name?.into() }));
        Some(Self { nodes: NodeTerms::of(&spec.node_affinity?.required?), claim })
    }
}
