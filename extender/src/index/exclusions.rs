//! Turns host ports and anti-affinity into the policy contract's exclusions.

use std::collections::BTreeMap;

use foldhash::HashMap;
use indexmap::IndexSet;
use thorq_crds::placement::AntiAffinity;
use thorq_policy::Exclusion;

use crate::records::{Needs, PodRecord};

/// What can keep pods apart.
#[derive(PartialEq, Eq, Hash)]
enum Subject {
    /// With no address it stands for the port as a whole.
    Port {
        number: i32,
        protocol: String,
        address: Option<String>,
    },
    AntiAffinity(AntiAffinity),
}

#[derive(Default)]
pub struct Exclusions {
    /// An exclusion's key is its subject's place here.
    subjects: IndexSet<Subject>,
    /// The keys of anti-affinity terms, by the name and the value of one label that they require, so
    /// that a pod is not tried against every job's term.
    by_label: HashMap<String, HashMap<String, Vec<u32>>>,
    unlabelled: Vec<u32>,
}

impl Exclusions {
    /// Every key so far is below this.
    pub fn len(&self) -> u32 {
        self.subjects.len() as u32
    }

    /// Takes in a pod's anti-affinity terms, and says whether one is new.
    pub fn add_terms(&mut self, needs: &Needs) -> bool {
        let before = self.len();
        for term in &needs.anti_affinity {
            let (key, is_new) = self.subjects.insert_full(Subject::AntiAffinity(term.clone()));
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

    /// The keys of the anti-affinity terms that cover `pod`.
    pub fn terms_covering(&self, pod: &PodRecord) -> impl Iterator<Item = u32> {
        let labelled = pod.labels.iter().filter_map(|(name, value)| self.by_label.get(name)?.get(value));
        labelled.flatten().chain(&self.unlabelled).copied().filter(|&key| {
            matches!(&self.subjects[key as usize],
                Subject::AntiAffinity(term) if term.covers(&pod.target.key.namespace, &pod.labels))
        })
    }

    /// What keeps `pod` apart from others.
    pub fn of(&mut self, pod: &PodRecord) -> Vec<Exclusion> {
        if self.subjects.is_empty() && pod.needs.ports.is_empty() {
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
        for term in &pod.needs.anti_affinity {
            let key = self.subjects.get_index_of(&Subject::AntiAffinity(term.clone()));
            key.into_iter().for_each(|key| add(key as u32, false, true));
        }
        self.terms_covering(pod).for_each(|key| add(key, true, false));
        parts.into_values().collect()
    }
}
