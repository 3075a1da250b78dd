//! The claims for volumes and devices, and what stands behind them.

mod inventory;
mod needs;
mod selectors;

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;
use k8s_openapi::api::resource::v1::ResourceSliceSpec;
use thorq_crds::requests::Amounts;
use thorq_runtime::watch::Key;

pub use self::inventory::Inventory;
pub use self::needs::Gang;
use crate::records::{ClaimRef, DeviceClaim, DeviceClass, DeviceRequest, PodRecord, Volume, VolumeClaim};

/// An object is now this, or is gone.
pub enum ClaimUpdate {
    VolumeClaim(Option<VolumeClaim>),
    Volume(Option<Volume>),
    DeviceClaim(Option<Box<DeviceClaim>>),
    Template(Option<Vec<DeviceRequest>>),
    Class(Option<DeviceClass>),
    Slice(Option<Box<ResourceSliceSpec>>),
}

/// An object that pods refer to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ClaimKey {
    Volume(Key),
    Devices(Key),
    Template(Key),
}

impl ClaimKey {
    pub fn all_of(pod: &PodRecord) -> impl Iterator<Item = Self> {
        let key = |name: &Arc<str>| pod.target.key.sibling(name);
        let keys = pod.claims.iter().flat_map(move |claim| match claim {
            ClaimRef::SharedVolume(name) | ClaimRef::OwnVolume(name) => [Some(Self::Volume(key(name))), None],
            ClaimRef::SharedDevices(name) => [Some(Self::Devices(key(name))), None],
            ClaimRef::OwnDevices { template, claim } => {
                [Some(Self::Template(key(template))), claim.as_ref().map(|name| Self::Devices(key(name)))]
            }
        });
        keys.flatten()
    }
}

#[derive(Default)]
pub struct Claims {
    pub inventory: Inventory,
    volume_claims: HashMap<Key, VolumeClaim>,
    volumes: HashMap<Arc<str>, Volume>,
    device_claims: HashMap<Key, DeviceClaim>,
    templates: HashMap<Key, Vec<DeviceRequest>>,
    /// By node, the claims that have devices there which count for no pod.
    unused: HashMap<Arc<str>, HashSet<Key>>,
    /// When each claim that is being prepared was first seen so.
    preparing_since: HashMap<ClaimKey, Timestamp>,
}

/// What an update has changed.
#[derive(Default)]
pub struct Affected {
    pub claims: Vec<ClaimKey>,
    /// Those on which other devices than before count for no pod.
    pub nodes: Vec<Arc<str>>,
}

/// Sets or removes an entry, and returns the old one.
fn replace<K: Eq + std::hash::Hash, V>(map: &mut HashMap<K, V>, key: K, value: Option<V>) -> Option<V> {
    match value {
        Some(value) => map.insert(key, value),
        None => map.remove(&key),
    }
}

/// The node on which `claim` has devices that count for no pod.
fn node_of_unused(claim: &DeviceClaim) -> Option<Arc<str>> {
    let allocation =
        claim.allocation.as_ref().filter(|each| each.first_user.is_none() && !claim.is_owned_by_a_pod)?;
    allocation.nodes.as_ref()?.only_node().map(Arc::from)
}

impl Claims {
    pub fn apply(&mut self, key: Key, update: ClaimUpdate, now: Timestamp) -> Affected {
        let mut affected = Affected::default();
        match update {
            ClaimUpdate::VolumeClaim(claim) => {
                let is_preparing = matches!(claim, Some(VolumeClaim::Provisioning(_)));
                self.note_preparation(ClaimKey::Volume(key.clone()), is_preparing, now);
                replace(&mut self.volume_claims, key.clone(), claim);
                affected.claims.push(ClaimKey::Volume(key));
            }
            ClaimUpdate::Volume(volume) => {
                let old = replace(&mut self.volumes, key.name, volume.clone());
                affected.claims.extend(
                    old.into_iter().chain(volume).filter_map(|each| each.claim).map(ClaimKey::Volume),
                );
            }
            ClaimUpdate::DeviceClaim(claim) => {
                affected.nodes = self.set_device_claim(&key, claim.map(|claim| *claim), now);
                affected.claims.push(ClaimKey::Devices(key));
            }
            ClaimUpdate::Template(requests) => {
                replace(&mut self.templates, key.clone(), requests);
                affected.claims.push(ClaimKey::Template(key));
            }
            ClaimUpdate::Class(class) => self.inventory.set_class(key.name, class),
            ClaimUpdate::Slice(slice) => self.inventory.set_slice(key.name, slice.map(|slice| *slice)),
        }
        affected
    }

    /// Returns the nodes on which it had, or has, devices that count for no pod.
    fn set_device_claim(&mut self, key: &Key, claim: Option<DeviceClaim>, now: Timestamp) -> Vec<Arc<str>> {
        let allocation = claim.as_ref().and_then(|claim| claim.allocation.as_ref());
        let is_preparing = allocation.is_some_and(|allocation| allocation.has_binding_conditions);
        self.note_preparation(ClaimKey::Devices(key.clone()), is_preparing, now);
        let after = claim.as_ref().and_then(node_of_unused);
        let before = replace(&mut self.device_claims, key.clone(), claim).as_ref().and_then(node_of_unused);
        if let Some(node) = &before
            && let Some(keys) = self.unused.get_mut(node)
            && keys.remove(key)
            && keys.is_empty()
        {
            self.unused.remove(node);
        }
        if let Some(node) = &after {
            self.unused.entry(node.clone()).or_default().insert(key.clone());
        }
        before.into_iter().chain(after).collect()
    }

    fn note_preparation(&mut self, claim: ClaimKey, is_preparing: bool, now: Timestamp) {
        if is_preparing {
            self.preparing_since.entry(claim).or_insert(now);
        } else {
            self.preparing_since.remove(&claim);
        }
    }

    /// Since when a volume or a device is being prepared for `pod`, if one is.
    pub fn preparing_since(&self, pod: &PodRecord) -> Option<Timestamp> {
        ClaimKey::all_of(pod).filter_map(|claim| self.preparing_since.get(&claim)).max().copied()
    }

    /// The devices on `node` that are allocated, and count for no pod.
    pub fn unused_devices(&mut self, node: &str) -> Amounts {
        let mut amounts = Amounts::new();
        let claims =
            self.unused.get(node).into_iter().flatten().filter_map(|key| self.device_claims.get(key));
        for class in claims.flat_map(|claim| &claim.allocation).flat_map(|allocation| &allocation.classes) {
            self.inventory
                .resource_of(class)
                .into_iter()
                .for_each(|resource| *amounts.entry(resource).or_default() += 1);
        }
        amounts
    }
}
