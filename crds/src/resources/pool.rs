use k8s_openapi::api::core::v1::{PodSpec, Toleration};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use thorq_engine::preemption::Rules;
use thorq_policy::LevelId;

use super::{InvalidField, Preemption, ProjectShare};
use crate::placement::NodeRules;
use crate::requests::{self, Amounts};
use crate::selector::{Labels, Selector, is_label_value};
use crate::waiver::GateWaiver;

/// Which nodes belong to the pool, and how jobs are scheduled on them.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "thorq.dev",
    version = "v1alpha1",
    kind = "WorkerPool",
    doc = "A set of nodes that thorq schedules together, under one scheduling policy.",
    status = "WorkerPoolStatus",
    derive = "PartialEq",
    category = "thorq",
    printcolumn(name = "Policy", type_ = "string", json_path = ".spec.policy"),
    printcolumn(name = "Nodes", type_ = "integer", json_path = ".status.nodes"),
    printcolumn(
        name = "Ready",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].status"
    ),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = ".status.conditions[?(@.type=='Ready')].reason"
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct WorkerPoolSpec {
    /// The label selector for the pool's nodes. A node that several pools select belongs to the first of
    /// those pools by name. Default: an empty selector, which gets the nodes that no other pool claims.
    #[serde(default)]
    pub node_selector: Selector,
    /// The id of the scheduling policy, which decides which waiting jobs start. A change takes effect at
    /// once. Default: `EASY_BACKFILL`.
    #[serde(default = "default_policy")]
    #[schemars(pattern(r"^[A-Z][A-Z0-9_]{2,63}$"))]
    pub policy: String,
    /// Tolerations that thorq adds to the pool's pods, so that the pods can use dedicated nodes that have
    /// taints. The pods get the pool's `nodeSelector` too. Default: none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tolerations: Vec<Toleration>,
    /// The keys of the node labels that say how close nodes are to each other, from coarse to fine, such as a
    /// block's label and then a rack's. The nodes of one block or one rack form a domain. thorq places a gang
    /// in as few domains as it can, and a job can ask for a single domain with the annotation
    /// `thorq.dev/within`. Default: no topology.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 8), inner(length(min = 1, max = 317)))]
    pub topology: Vec<String>,
    /// Which projects the pool prefers or excludes, by the `keywords` in their ProjectShares. Default: the
    /// pool treats all projects alike.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keywords: Option<Keywords>,
    /// How the pool works with a node autoscaler. Default: an autoscaler sees none of the pool's waiting
    /// jobs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub autoscaling: Option<Autoscaling>,
    /// When thorq may stop a preemptible job, so that another job can start. Default: never.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preemption: Option<Preemption>,
}

fn default_policy() -> String {
    "EASY_BACKFILL".into()
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Keywords {
    /// Projects with these keywords rank higher in this pool. thorq adds to a project's fair-share score the
    /// fraction of the project's keywords that are in this list, such as 0.5 for one keyword of two.
    /// Default: none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub prefer: Vec<String>,
    /// If a project has any of these keywords, none of its jobs starts in this pool. Default: none.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exclude: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Autoscaling {
    /// The number of waiting jobs that thorq shows to a node autoscaler, from among the jobs that wait only
    /// for nodes. The pods of those jobs become Unschedulable, so that the autoscaler adds nodes. thorq still
    /// holds the pods until the whole job has room. Default: 0.
    #[serde(default)]
    #[schemars(range(min = 0))]
    pub exposed_jobs: i32,
}

/// The pool's present nodes, and whether the pool can be used.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkerPoolStatus {
    /// The number of nodes that belong to the pool.
    pub nodes: i32,
    /// The sum of the allocatable resources of the pool's nodes, including nodes that are not ready.
    pub allocatable: Vec<Allocatable>,
    /// `Ready` is False if the pool is malformed, if its policy is unknown, or if another pool has taken
    /// nodes that this pool selects.
    pub conditions: Vec<Condition>,
    /// The kinds of pod that thorq's webhook may at present create with no scheduling gate. thorq sets a
    /// waiver during a burst of similar pods, when the pool has room to start them at once.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gate_waivers: Vec<GateWaiver>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Allocatable {
    /// The name of a resource, such as `cpu`.
    pub resource: String,
    /// The amount of the resource on all the pool's nodes together, as a Kubernetes quantity.
    pub quantity: String,
}

impl WorkerPoolStatus {
    /// Its `allocatable`, as numbers.
    pub fn amounts(&self) -> Amounts {
        let quantities =
            self.allocatable.iter().map(|each| (each.resource.clone(), Quantity(each.quantity.clone())));
        requests::amounts(&Some(quantities.collect()))
    }
}

impl WorkerPoolSpec {
    /// The keyword, if any, for which the pool excludes `project`.
    pub fn excluding_keyword<'p>(&self, project: &'p ProjectShare) -> Option<&'p str> {
        let excluded = &self.keywords.as_ref()?.exclude;
        project.spec.keywords.iter().find(|word| excluded.contains(word)).map(String::as_str)
    }

    /// The part of `project`'s keywords that the pool prefers.
    pub fn preference(&self, project: &ProjectShare) -> f64 {
        let words = &project.spec.keywords;
        let preferred = words.iter().filter(|word| self.keywords.iter().any(|own| own.prefer.contains(word)));
        preferred.count() as f64 / words.len().max(1) as f64
    }

    /// Where a pod may go that has the pool's tolerations, and no rule of its own.
    pub fn rules(&self) -> NodeRules {
        NodeRules::of(&PodSpec { tolerations: Some(self.tolerations.clone()), ..PodSpec::default() })
    }

    /// When it preempts. A pool that is not valid does not.
    pub fn preemption_rules(&self) -> Rules {
        self.preemption.as_ref().and_then(|preemption| preemption.rules().ok()).unwrap_or_default()
    }

    /// The level of its topology that goes by the node label `label`.
    pub fn level_named(&self, label: &str) -> Option<LevelId> {
        self.topology.iter().position(|each| each == label).map(|place| LevelId(place as u32))
    }

    fn validate_topology(&self) -> Result<(), InvalidField> {
        let match_labels: Labels = self.topology.iter().map(|label| (label.clone(), String::new())).collect();
        InvalidField::check("topology", match_labels.len() == self.topology.len(), "list each label once")?;
        InvalidField::check_selector("topology", &Selector { match_labels, ..Selector::default() })
    }

    /// Refuses what cannot be read, and what the API server would refuse once it was copied onto a pod.
    pub fn validate(&self) -> Result<(), InvalidField> {
        self.preemption.iter().try_for_each(|preemption| preemption.rules().map(drop))?;
        InvalidField::check_selector("nodeSelector", &self.node_selector)?;
        self.validate_topology()?;
        self.tolerations.iter().try_for_each(|toleration| {
            let text = |field: &Option<String>| field.clone().unwrap_or_default();
            let (key, value, effect) =
                (text(&toleration.key), text(&toleration.value), text(&toleration.effect));
            let sound = match text(&toleration.operator).as_str() {
                "Exists" => value.is_empty(),
                "" | "Equal" => !key.is_empty() && is_label_value(&value),
                "Gt" | "Lt" => !key.is_empty() && value.parse::<u64>().is_ok(),
                _ => false,
            };
            let check = |sound, problem| InvalidField::check("tolerations", sound, problem);
            check(sound, "use the operator Equal with a key and a value, Gt or Lt with a key and a number, or Exists with no value")?;
            let effects = ["", "NoSchedule", "PreferNoSchedule", "NoExecute"];
            check(
                effects.contains(&effect.as_str()),
                "the effect is NoSchedule, PreferNoSchedule or NoExecute",
            )?;
            check(
                toleration.toleration_seconds.is_none() || effect == "NoExecute",
                "tolerationSeconds needs NoExecute",
            )?;
            let keyed = Selector { match_labels: [(key.clone(), value)].into(), ..Selector::default() };
            if key.is_empty() { Ok(()) } else { InvalidField::check_selector("tolerations", &keyed) }
        })
    }
}
