//! Which nodes a pod may use, and which ports it takes there.

use std::collections::BTreeSet;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use k8s_openapi::api::core::v1::{self, Node, NodeSelector, NodeSelectorRequirement, PodSpec};
use kube::ResourceExt;

use crate::requests::{self, Amounts};
use crate::selector::{Labels, Requirement, Selector};

/// What matters of a node to the planner.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeFacts {
    /// Its name.
    pub name: String,
    /// Its labels.
    pub labels: Labels,
    /// What it offers to pods.
    pub allocatable: Amounts,
    /// Why it takes no new pod, if it is cordoned, being deleted, or known not to be ready.
    pub unusable: Option<&'static str>,
    /// Those that keep pods off.
    taints: Vec<Taint>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Taint {
    key: String,
    value: String,
    effect: String,
}

/// A toleration. An empty key, or an empty effect, stands for any.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Toleration {
    key: String,
    operator: String,
    value: String,
    effect: String,
}

impl Toleration {
    fn covers(&self, taint: &Taint) -> bool {
        let numbers = taint.value.parse::<i64>().ok().zip(self.value.parse::<i64>().ok());
        let covers_value = match self.operator.as_str() {
            "Exists" => true,
            "Gt" => numbers.is_some_and(|(theirs, ours)| theirs > ours),
            "Lt" => numbers.is_some_and(|(theirs, ours)| theirs < ours),
            _ => self.value == taint.value,
        };
        covers_value
            && (self.key.is_empty() || self.key == taint.key)
            && (self.effect.is_empty() || self.effect == taint.effect)
    }
}

impl NodeFacts {
    /// Reads a node.
    pub fn of(node: &Node) -> Self {
        let (spec, status) = (node.spec.as_ref(), node.status.as_ref());
        let mut conditions = status.iter().flat_map(|status| status.conditions.iter().flatten());
        let unready = conditions.any(|condition| condition.type_ == "Ready" && condition.status != "True");
        let cordoned = spec.and_then(|spec| spec.unschedulable).unwrap_or(false);
        let taints = spec.iter().flat_map(|spec| spec.taints.iter().flatten());
        let hard = taints.filter(|taint| taint.effect != "PreferNoSchedule");
        let is_going = node.metadata.deletion_timestamp.is_some();
        let states = [(is_going, "being deleted"), (cordoned, "cordoned"), (unready, "not ready")];
        Self {
            name: node.name_any(),
            labels: node.labels().clone(),
            allocatable: status.map(|status| requests::amounts(&status.allocatable)).unwrap_or_default(),
            unusable: states.into_iter().find_map(|(applies, words)| applies.then_some(words)),
            taints: hard
                .map(|t| Taint {
                    key: t.key.clone(),
                    value: t.value.clone().unwrap_or_default(),
                    effect: t.effect.clone(),
                })
                .collect(),
        }
    }
}

/// Terms of which a node must meet one: (on its labels, on its name).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NodeTerms(Vec<(Selector, Vec<Requirement>)>);

impl NodeTerms {
    /// Reads those of a pod, a volume or allocated devices.
    pub fn of(selector: &NodeSelector) -> Self {
        let read = |list: &Option<Vec<NodeSelectorRequirement>>| -> Vec<_> {
            list.iter()
                .flatten()
                .map(|each| Requirement::new(&each.key, &each.operator, &each.values))
                .collect()
        };
        let on_labels = |match_expressions| Selector { match_expressions, ..Selector::default() };
        let terms = selector.node_selector_terms.iter();
        Self(terms.map(|term| (on_labels(read(&term.match_expressions)), read(&term.match_fields))).collect())
    }

    /// The node that they name, if they name just one.
    pub fn only_node(&self) -> Option<&str> {
        let [(_, on_name)] = &self.0[..] else { return None };
        let named = on_name.iter().find(|each| each.operator == "In" && each.values.len() == 1)?;
        Some(&named.values[0])
    }

    fn are_met_by(&self, node: &NodeFacts) -> bool {
        // Unlike an empty selector, an empty term matches no node.
        self.0.iter().any(|(labels, name)| {
            !(labels.is_empty() && name.is_empty())
                && labels.matches(&node.labels)
                && name.iter().all(|requirement| requirement.accepts(Some(&node.name)))
        })
    }
}

/// The names of some nodes. There may be thousands, so it is cheap to copy, and is hashed by its size alone.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeNames(pub Arc<BTreeSet<Arc<str>>>);

impl Hash for NodeNames {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.len().hash(state);
    }
}

impl FromIterator<Arc<str>> for NodeNames {
    fn from_iter<I: IntoIterator<Item = Arc<str>>>(names: I) -> Self {
        Self(Arc::new(names.into_iter().collect()))
    }
}

/// What keeps a pod to some nodes, and is not in its own spec.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Confinement {
    /// It needs a volume or a device that only these nodes reach.
    Terms(NodeTerms),
    /// Only these have what it needs.
    Only(NodeNames),
    /// These have been refused.
    Except(NodeNames),
}

impl Confinement {
    fn allows(&self, node: &NodeFacts) -> bool {
        match self {
            Self::Terms(terms) => terms.are_met_by(node),
            Self::Only(NodeNames(names)) => names.contains(&*node.name),
            Self::Except(NodeNames(names)) => !names.contains(&*node.name),
        }
    }
}

/// A pod's node selector, required node affinity and tolerations, and whatever else confines it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct NodeRules {
    selector: Selector,
    affinity: Option<NodeTerms>,
    tolerations: Vec<Toleration>,
    confinements: Vec<Confinement>,
}

impl NodeRules {
    /// Reads a pod's rules.
    pub fn of(spec: &PodSpec) -> Self {
        let affinity = spec.affinity.as_ref().and_then(|affinity| affinity.node_affinity.as_ref());
        let required =
            affinity.and_then(|node| node.required_during_scheduling_ignored_during_execution.as_ref());
        let match_labels = spec.node_selector.clone().unwrap_or_default();
        Self {
            selector: Selector { match_labels, ..Selector::default() },
            affinity: required.map(NodeTerms::of),
            ..Self::default()
        }
        .tolerating(spec.tolerations.as_deref().unwrap_or_default())
    }

    /// Keeps the pod to the nodes that `confinement` allows.
    pub fn confine(&mut self, confinement: Confinement) {
        self.confinements.push(confinement);
    }

    /// The same rules, with these tolerations too.
    pub fn tolerating(mut self, more: &[v1::Toleration]) -> Self {
        self.tolerations.extend(more.iter().map(|each| {
            let [key, operator, value, effect] = [&each.key, &each.operator, &each.value, &each.effect]
                .map(|text| text.clone().unwrap_or_default());
            Toleration { key, operator, value, effect }
        }));
        self
    }

    /// Whether the pod may go on `node`.
    pub fn allow(&self, node: &NodeFacts) -> bool {
        node.unusable.is_none() && self.can_use(node) && self.tolerates(node)
    }

    /// Whether the pod tolerates all the taints of `node`.
    pub fn tolerates(&self, node: &NodeFacts) -> bool {
        self.untolerated_taint(node).is_none()
    }

    /// What keeps the pod off a node that it selects, in words that follow "the node is".
    pub fn what_keeps_off(&self, node: &NodeFacts) -> Option<String> {
        if !self.can_use(node) {
            return None;
        }
        node.unusable.map(str::to_owned).or_else(|| {
            let Taint { key, value, effect } = self.untolerated_taint(node)?;
            Some(format!("tainted {key}{}{value}:{effect}", if value.is_empty() { "" } else { "=" }))
        })
    }

    fn untolerated_taint<'n>(&self, node: &'n NodeFacts) -> Option<&'n Taint> {
        node.taints.iter().find(|taint| !self.tolerations.iter().any(|toleration| toleration.covers(taint)))
    }

    /// Whether its node selector and node affinity take in `node`.
    pub fn selects(&self, node: &NodeFacts) -> bool {
        self.selector.matches(&node.labels)
            && self.affinity.as_ref().is_none_or(|terms| terms.are_met_by(node))
    }

    fn can_use(&self, node: &NodeFacts) -> bool {
        self.selects(node) && self.confinements.iter().all(|confinement| confinement.allows(node))
    }
}

/// A port that a pod takes on its node.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HostPort {
    /// Its number.
    pub port: i32,
    /// TCP, UDP or SCTP.
    pub protocol: String,
    /// The address that it is bound to; none for all.
    pub ip: Option<String>,
}

/// The ports that a pod takes.
pub fn host_ports(spec: &PodSpec) -> Vec<HostPort> {
    let sidecars = spec.init_containers.iter().flatten().filter(|init| requests::is_sidecar(init));
    let ports = spec.containers.iter().chain(sidecars).flat_map(|container| container.ports.iter().flatten());
    let taken = ports.filter_map(|port| {
        Some(HostPort {
            port: port.host_port.filter(|&number| number > 0)?,
            protocol: port.protocol.clone().unwrap_or_else(|| "TCP".into()),
            ip: port.host_ip.clone().filter(|ip| !ip.is_empty() && ip != "0.0.0.0"),
        })
    });
    taken.collect()
}
