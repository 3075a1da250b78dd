//! What a pod's claims add to its needs.

use std::sync::Arc;

use thorq_crds::placement::Confinement;
use thorq_crds::requests;

use super::{Claims, Inventory};
use crate::index::rosters::Roster;
use crate::records::{Allocation, ClaimRef, DeviceRequest, Needs, PodRecord, VolumeClaim};

/// The pods that a pod must start with, and may share its claims with.
#[derive(Clone, Copy)]
pub enum Gang<'a> {
    /// They are planned by their templates.
    Declared,
    /// They are those of this roster.
    Of(&'a Roster),
}

impl Gang<'_> {
    /// Whether the devices of a shared `claim` that is not allocated yet count for `pod`. They do for the last by
    /// name, since the first gives its shape to the pods that are still to be created.
    fn counts_for(self, claim: &str, pod: &PodRecord) -> bool {
        let Self::Of(roster) = self else { return false };
        let claim = ClaimRef::SharedDevices(claim.into());
        let mut users = roster.pods.values().filter(|other| other.is_live() && other.claims.contains(&claim));
        users.all(|other| other.target.key <= pod.target.key)
    }
}

/// Whose claims they are.
struct Claimant<'a> {
    pod: &'a PodRecord,
    gang: Option<Gang<'a>>,
    /// It is kept to where its own volumes and devices are. A pod's shape may stand for others too: a bound pod's for
    /// its replacement, and that of a workload's pod for its whole set.
    is_kept_to_own_claims: bool,
}

impl Claims {
    /// `pod` may be a template, or another scheduler's.
    pub fn add_to(&mut self, needs: &mut Needs, pod: &PodRecord, gang: Option<Gang>) {
        let is_outside_a_workload =
            pod.admitted.as_ref().is_some_and(|admitted| admitted.admission.part.is_none());
        let claimant =
            Claimant { pod, gang, is_kept_to_own_claims: is_outside_a_workload && pod.node.is_none() };
        for claim in &pod.claims {
            let missing = match claim {
                ClaimRef::SharedVolume(name) => self.add_shared_volume(needs, &claimant, name),
                ClaimRef::OwnVolume(name) => {
                    if claimant.is_kept_to_own_claims
                        && let Some(claim) = self.volume_claims.get(&pod.target.key.sibling(name))
                    {
                        self.keep_to_volume(needs, claim);
                    }
                    None
                }
                _ if !self.inventory.is_in_use() => None,
                ClaimRef::SharedDevices(name) => self.add_shared_devices(needs, &claimant, name),
                ClaimRef::OwnDevices { template, claim } => {
                    self.add_own_devices(needs, &claimant, template, claim)
                }
            };
            needs.missing_claim = needs.missing_claim.take().or(missing);
        }
        requests::add(&mut needs.requests, needs.claimed.clone());
    }

    /// Returns the kind and the name of the claim if that is missing, as the functions for devices do.
    fn add_shared_volume(&self, needs: &mut Needs, claimant: &Claimant, name: &str) -> Option<String> {
        match self.volume_claims.get(&claimant.pod.target.key.sibling(name)) {
            None => return Some(format!("PersistentVolumeClaim {name}")),
            // Once it is made, it may well be reached from the nodes of the gang's other pods too.
            Some(VolumeClaim::Provisioning(_)) if claimant.gang.is_some() => {}
            Some(claim) => self.keep_to_volume(needs, claim),
        }
        None
    }

    fn keep_to_volume(&self, needs: &mut Needs, claim: &VolumeClaim) {
        let confinement = match claim {
            VolumeClaim::Bound(name) => {
                self.volumes.get(name).map(|volume| Confinement::Terms(volume.nodes.clone()))
            }
            VolumeClaim::Provisioning(Some(node)) => {
                Some(Confinement::Only([node.clone()].into_iter().collect()))
            }
            VolumeClaim::Provisioning(None) | VolumeClaim::Unbound => None,
        };
        confinement.into_iter().for_each(|confinement| needs.rules.confine(confinement));
    }

    /// Its devices count once: for one pod of a gang, and once they are allocated, for the first pod that uses them.
    fn add_shared_devices(&mut self, needs: &mut Needs, claimant: &Claimant, name: &str) -> Option<String> {
        let Some(claim) = self.device_claims.get(&claimant.pod.target.key.sibling(name)) else {
            return Some(format!("ResourceClaim {name}"));
        };
        match &claim.allocation {
            Some(allocation) => {
                keep_to_devices(needs, allocation);
                if allocation.first_user.as_ref() == Some(&claimant.pod.target.uid) {
                    add_allocated(needs, allocation, &mut self.inventory);
                }
            }
            None => {
                if claimant.gang.is_some() {
                    keep_gang_together(needs, name, &claim.requests, &mut self.inventory);
                }
                if claimant.gang.is_none_or(|gang| gang.counts_for(name, claimant.pod)) {
                    add_requested(needs, &claim.requests, &mut self.inventory);
                }
            }
        }
        None
    }

    fn add_own_devices(
        &mut self,
        needs: &mut Needs,
        claimant: &Claimant,
        template: &str,
        claim: &Option<Arc<str>>,
    ) -> Option<String> {
        let key = &claimant.pod.target.key;
        let made = claim.as_ref().and_then(|name| self.device_claims.get(&key.sibling(name)));
        let requests = made.map(|claim| &claim.requests).or(self.templates.get(&key.sibling(template)));
        match (made.and_then(|claim| claim.allocation.as_ref()), requests) {
            (Some(allocation), _) => {
                add_allocated(needs, allocation, &mut self.inventory);
                if claimant.is_kept_to_own_claims {
                    keep_to_devices(needs, allocation);
                }
            }
            (None, Some(requests)) => add_requested(needs, requests, &mut self.inventory),
            (None, None) => return Some(format!("ResourceClaimTemplate {template}")),
        }
        None
    }
}

fn keep_to_devices(needs: &mut Needs, allocation: &Allocation) {
    allocation.nodes.iter().for_each(|nodes| needs.rules.confine(Confinement::Terms(nodes.clone())));
}

fn add_allocated(needs: &mut Needs, allocation: &Allocation, inventory: &mut Inventory) {
    for resource in allocation.classes.iter().filter_map(|class| inventory.resource_of(class)) {
        *needs.claimed.entry(resource).or_default() += 1;
    }
}

/// A request's own selectors say which nodes it can use. There it takes any devices of its class.
fn add_requested(needs: &mut Needs, requests: &[DeviceRequest], inventory: &mut Inventory) {
    for request in requests {
        let Some(resource) = inventory.resource_of(&request.class) else { continue };
        let supply = inventory.supply(&request.class, &request.selectors);
        let count = request.count.or_else(|| supply.as_ref().map(|supply| supply.fewest())).unwrap_or(1);
        // A node whose device plugin offers the same resource cannot meet a claim.
        if let Some(supply) = supply {
            let least = if request.selectors.is_empty() { 1 } else { count };
            needs.rules.confine(Confinement::Only(supply.nodes_with(least)));
        }
        requests::add(&mut needs.claimed, [(resource, count)].into());
    }
}

/// A gang's pods that share devices on a node must all be on that node.
fn keep_gang_together(needs: &mut Needs, claim: &str, requests: &[DeviceRequest], inventory: &mut Inventory) {
    for request in requests {
        if let Some(supply) =
            inventory.supply(&request.class, &request.selectors).filter(|each| !each.is_uncountable)
        {
            needs.rules.confine(Confinement::Only(supply.nodes_with(request.count.unwrap_or(1))));
            needs.shared_devices.get_or_insert_with(|| claim.into());
        }
    }
}
