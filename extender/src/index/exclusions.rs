//! Numbers host ports and pods' terms, and says what each pod is to them.
//!
//! All are held as the policy contract's exclusions: a term's owner repels, and a pod that it covers carries. The
//! layout turns those that are about domains into domain terms.

use std::collections::BTreeMap;

use foldhash::HashMap;
use indexmap::IndexSet;
use thorq_crds::pod_terms::{HOSTNAME, PodTerm, TermKind};
use thorq_policy::Exclusion;

use crate::records::PodRecord;

/// What pods can have a part in.
#[derive(PartialEq, Eq, Hash)]
enum Subject {
    /// With no address it stands for the port as a whole.
    Port {
        number: i32,
        protocol: String,
        address: Option<String>,
    },
    Term(PodTerm),
    /// The pods that share the claim of this name go on one node.
    SharedDevices(String),
    /// thorq's pods that use devices carry it, once any pod needs a node's devices to itself.
    AnyDevices,
}

#[derive(Default)]
pub struct Exclusions {
    /// An exclusion's key is its subject's place here.
    subjects: IndexSet<Subject>,
    /// The keys of terms, by the name and the value of one label that they require, so
    /// that a pod is not tried against every job's term.
    by_label: HashMap<String, HashMap<String, Vec<u32>>>,
    unlabelled: Vec<u32>,
}

impl Exclusions {
    /// Every key so far is below this.
    pub fn len(&self) -> u32 {
        self.subjects.len() as u32
    }

    /// The kind and the topology key of the subject with this key, if it is planned only among the pods of one job.
    pub fn domain_term(&self, key: u32) -> Option<(TermKind, &str)> {
        match &self.subjects[key as usize] {
            Subject::Term(term) if !term.keeps_off_its_node() => Some((term.kind, &term.topology_key)),
            Subject::SharedDevices(_) => Some((TermKind::Affinity, HOSTNAME)),
            _ => None,
        }
    }

    /// Takes in a pod's terms, and says whether one is new.
    pub fn add_terms(&mut self, pod: &PodRecord) -> bool {
        let before = self.len();
        if pod.needs.avoids_device_users {
            self.subjects.insert(Subject::AnyDevices);
        }
        for term in &pod.stated.terms {
            let (key, is_new) = self.subjects.insert_full(Subject::Term(term.clone()));
            if !is_new {
                continue;
            }
            let keys = match term.selector.match_labels.first_key_value() {
                Some((name, value)) => {
                    self.by_label.entry(name.clone()).or_default().entry(value.clone()).or_default()
                }
                None => &mut self.unlabelled,
            };
            keys.push(key as u32);
        }
        self.len() > before
    }

    /// The keys of the terms that cover `pod`.
    pub fn terms_covering(&self, pod: &PodRecord) -> impl Iterator<Item = u32> {
        let labelled = pod.labels.iter().filter_map(|(name, value)| self.by_label.get(name)?.get(value));
        let terms = labelled.flatten().chain(&self.unlabelled).copied().filter(|&key| {
            matches!(&self.subjects[key as usize],
                Subject::Term(term) if term.covers(&pod.target.key.namespace, &pod.labels))
        });
        let is_ours = pod.admitted.is_some() || pod.needs.is_declared;
        let is_device_user = || is_ours && pod.uses_devices() && !pod.needs.avoids_device_users;
        let devices = self.subjects.get_index_of(&Subject::AnyDevices).filter(|_| is_device_user());
        terms.chain(devices.map(|key| key as u32))
    }

    /// The parts that `pod` has.
    pub fn of(&mut self, pod: &PodRecord) -> Vec<Exclusion> {
        if self.subjects.is_empty() && pod.needs.ports.is_empty() && pod.needs.shared_devices.is_none() {
            return Vec::new();
        }
        let mut parts: BTreeMap<u32, Exclusion> = BTreeMap::new();
        let mut add = |key: u32, carries: bool, repels: bool| {
            let part = parts.entry(key).or_insert(Exclusion::new(key, false, false));
            part.carries |= carries;
            part.repels |= repels;
        };
        let mut key_of = |subject| self.subjects.insert_full(subject).0 as u32;
        for port in &pod.needs.ports {
            let on = |address| Subject::Port { number: port.port, protocol: port.protocol.clone(), address };
            // A port on one address clashes with the same on that address, and with the same on all.
            add(key_of(on(None)), true, false);
            add(key_of(on(port.ip.clone())), true, true);
        }
        if pod.needs.avoids_device_users {
            add(key_of(Subject::AnyDevices), false, true);
        }
        if let Some(claim) = &pod.needs.shared_devices {
            add(key_of(Subject::SharedDevices(claim.clone())), true, true);
        }
        for term in &pod.needs.terms {
            let key = self.subjects.get_index_of(&Subject::Term(term.clone()));
            key.into_iter().for_each(|key| add(key as u32, false, true));
        }
        self.terms_covering(pod).for_each(|key| add(key, true, false));
        parts.into_values().collect()
    }
}
