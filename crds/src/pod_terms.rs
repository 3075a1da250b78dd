//! A pod's required rules about other pods: affinity, anti-affinity and spread.

use k8s_openapi::api::core::v1::{PodAffinityTerm, PodSpec, TopologySpreadConstraint};

use crate::selector::{Labels, Requirement, Selector};

/// The label that tells nodes apart.
pub const HOSTNAME: &str = "kubernetes.io/hostname";

/// One such rule.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodTerm {
    /// What it asks for.
    pub kind: TermKind,
    /// The node label whose values are its domains.
    pub topology_key: String,
    /// The labels of the pods that it is about.
    pub selector: Selector,
    /// Their namespaces; none for all.
    namespaces: Option<Vec<String>>,
}

/// What a [`PodTerm`] asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum TermKind {
    /// Its owner is in a domain with those pods.
    Affinity,
    /// Its owner is in no domain with any of them.
    AntiAffinity,
    /// They are spread evenly.
    Spread(Spread),
}

/// The fields of a topology spread constraint that say what is even.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Spread {
    /// How many more pods a domain may have than the emptiest.
    pub max_skew: u32,
    /// With fewer domains than this, the emptiest counts as having no pod.
    pub min_domains: u32,
    /// Only the nodes that the pod selects count.
    pub honors_affinity: bool,
    /// Only the nodes whose taints it tolerates count.
    pub honors_taints: bool,
}

impl PodTerm {
    /// The terms of a pod in `namespace` with these `labels`. Namespaces that are chosen by their labels are left
    /// to kube-scheduler.
    pub fn all_of(spec: &PodSpec, namespace: &str, labels: &Labels) -> Vec<Self> {
        let rules = spec.affinity.as_ref();
        let affinity = rules.and_then(|all| {
            all.pod_affinity.as_ref()?.required_during_scheduling_ignored_during_execution.as_ref()
        });
        let anti = rules.and_then(|all| {
            all.pod_anti_affinity.as_ref()?.required_during_scheduling_ignored_during_execution.as_ref()
        });
        let mut terms = Vec::new();
        for (kind, listed) in [(TermKind::Affinity, affinity), (TermKind::AntiAffinity, anti)] {
            terms.extend(
                listed
                    .into_iter()
                    .flatten()
                    .filter_map(|term| Self::of_affinity(kind, term, namespace, labels)),
            );
        }
        let spreads = spec.topology_spread_constraints.iter().flatten();
        terms.extend(spreads.filter_map(|constraint| Self::of_spread(constraint, namespace, labels)));
        terms
    }

    fn of_affinity(kind: TermKind, term: &PodAffinityTerm, namespace: &str, labels: &Labels) -> Option<Self> {
        let listed = term.namespaces.clone().unwrap_or_default();
        let namespaces = match term.namespace_selector.as_ref().map(Selector::from) {
            Some(selector) if selector.is_empty() => None,
            None if listed.is_empty() => Some(vec![namespace.to_owned()]),
            _ => Some(listed),
        };
        let mut selector = term.label_selector.as_ref()?.into();
        compare_with_own(&mut selector, "In", &term.match_label_keys, labels);
        compare_with_own(&mut selector, "NotIn", &term.mismatch_label_keys, labels);
        Some(Self { kind, topology_key: term.topology_key.clone(), selector, namespaces })
    }

    fn of_spread(constraint: &TopologySpreadConstraint, namespace: &str, labels: &Labels) -> Option<Self> {
        let mut selector = constraint.label_selector.as_ref()?.into();
        compare_with_own(&mut selector, "In", &constraint.match_label_keys, labels);
        let spread = Spread {
            max_skew: constraint.max_skew.max(1) as u32,
            min_domains: constraint.min_domains.unwrap_or(1).max(1) as u32,
            honors_affinity: constraint.node_affinity_policy.as_deref() != Some("Ignore"),
            honors_taints: constraint.node_taints_policy.as_deref() == Some("Honor"),
        };
        (constraint.when_unsatisfiable == "DoNotSchedule").then(|| Self {
            kind: TermKind::Spread(spread),
            topology_key: constraint.topology_key.clone(),
            selector,
            namespaces: Some(vec![namespace.to_owned()]),
        })
    }

    /// Whether it is anti-affinity by node. That is planned among all pods, and the rest only within a job.
    pub fn keeps_off_its_node(&self) -> bool {
        self.kind == TermKind::AntiAffinity && self.topology_key == HOSTNAME
    }

    /// Whether it covers a pod in `namespace` with these labels.
    pub fn covers(&self, namespace: &str, labels: &Labels) -> bool {
        self.namespaces.as_ref().is_none_or(|all| all.iter().any(|each| each == namespace))
            && self.selector.matches(labels)
    }
}

/// Adds that each of `keys` has, or has not, the value in the pod's own `labels`. The API server does so too when
/// it creates the pod.
fn compare_with_own(selector: &mut Selector, operator: &str, keys: &Option<Vec<String>>, labels: &Labels) {
    for (key, value) in keys.iter().flatten().filter_map(|key| labels.get_key_value(key)) {
        let requirement = Requirement::new(key, operator, &Some(vec![value.clone()]));
        if !selector.match_expressions.contains(&requirement) {
            selector.match_expressions.push(requirement);
        }
    }
}
