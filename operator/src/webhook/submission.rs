//! What a Job, a workload or a pod says to thorq.

use std::sync::LazyLock;

use k8s_openapi::api::batch::v1::JobSpec;
use k8s_openapi::api::core::v1::{Container, PodSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::core::ObjectMeta;
use thorq_crds::names::{Meta, PREFIX, SCHEDULER, annotation, label};
use thorq_crds::requests::{self, Amounts};
use thorq_crds::selector::Labels;
use thorq_workloads::Template;

use super::Refusal;

/// A Job, a workload, or a pod that belongs to neither.
#[derive(Clone, Copy)]
pub struct Submission<'a> {
    pub meta: &'a ObjectMeta,
    pub job: Option<&'a JobSpec>,
    /// For a workload, the spec of its first workers.
    pub pod: &'a PodSpec,
    /// A workload's pod sets.
    pub templates: Option<&'a [Template]>,
    pub can_be_suspended: bool,
}

/// Stands for the pods of a workload whose child describes them.
static UNKNOWN_POD: LazyLock<PodSpec> = LazyLock::new(PodSpec::default);

pub fn controller(meta: &ObjectMeta) -> Option<&OwnerReference> {
    meta.owner_references.iter().flatten().find(|owner| owner.controller == Some(true))
}

/// The controller of a pod, if that keeps its pods running for ever.
pub fn endless_owner(pod: &ObjectMeta) -> Option<&OwnerReference> {
    let endless = ["ReplicaSet", "StatefulSet", "DaemonSet", "ReplicationController"];
    controller(pod).filter(|owner| endless.contains(&owner.kind.as_str()))
}

fn first_workers(templates: &[Template]) -> Option<&Template> {
    templates.iter().min_by_key(|template| template.is_helper)
}

impl<'a> Submission<'a> {
    pub fn of_job(meta: &'a ObjectMeta, job: &'a Option<JobSpec>) -> Option<Self> {
        Some(Self {
            meta,
            job: job.as_ref(),
            pod: job.as_ref()?.template.spec.as_ref()?,
            templates: None,
            can_be_suspended: true,
        })
    }

    pub fn of_pod(meta: &'a ObjectMeta, pod: &'a Option<PodSpec>) -> Option<Self> {
        Some(Self { meta, job: None, pod: pod.as_ref()?, templates: None, can_be_suspended: false })
    }

    pub fn of_workload(meta: &'a ObjectMeta, templates: &'a [Template]) -> Self {
        let pod = first_workers(templates).map_or(&*UNKNOWN_POD, |template| &template.spec);
        Self { meta, job: None, pod, templates: Some(templates), can_be_suspended: false }
    }

    /// One pod set, as if it were a pod that had only its template's labels and annotations.
    pub fn of_template(template: &'a Template) -> Self {
        Self {
            meta: &template.metadata,
            job: None,
            pod: &template.spec,
            templates: None,
            can_be_suspended: false,
        }
    }

    /// The object's own metadata, then its pod templates'.
    fn metas(&self) -> impl Iterator<Item = &'a ObjectMeta> + use<'a> {
        let of_job = self.job.and_then(|job| job.template.metadata.as_ref());
        let of_workload = self.templates.into_iter().flatten().map(|template| &template.metadata);
        [self.meta].into_iter().chain(of_job).chain(of_workload)
    }

    pub fn label(&self, key: &str) -> Option<&'a str> {
        self.metas().find_map(|meta| meta.label(key))
    }

    pub fn annotation(&self, key: &str) -> Option<&'a str> {
        self.metas().find_map(|meta| meta.annotation(key))
    }

    /// The annotation read by `read`, whose error completes "… is not".
    pub fn parsed<T>(
        &self,
        key: &str,
        expected: &str,
        read: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>, Refusal> {
        let parse = |text: &str| {
            read(text.trim()).ok_or_else(|| Refusal(format!("{key}: {text:?} is not {expected}")))
        };
        self.annotation(key).map(parse).transpose()
    }

    pub fn flag(&self, key: &str) -> Result<bool, Refusal> {
        Ok(self
            .parsed(key, r#""true" or "false""#, |text| text.to_lowercase().parse().ok())?
            .unwrap_or(false))
    }

    pub fn names_a_resource_claim(&self) -> bool {
        self.pod.resource_claims.iter().flatten().any(|claim| claim.resource_claim_name.is_some())
    }

    pub fn opts_in(&self) -> bool {
        self.label(label::QUEUE).is_some() || self.pod.scheduler_name.as_deref() == Some(SCHEDULER)
    }

    pub fn pod_labels(&self) -> Labels {
        let meta = match (self.job, self.templates) {
            (Some(job), _) => job.template.metadata.as_ref(),
            (_, Some(templates)) => first_workers(templates).map(|template| &template.metadata),
            _ => Some(self.meta),
        };
        meta.and_then(|meta| meta.labels.clone()).unwrap_or_default()
    }

    /// The label, else its CronJob's name, else its `generateName` made valid.
    pub fn workload(&self) -> Option<String> {
        let cron_job =
            controller(self.meta).filter(|owner| owner.kind == "CronJob").map(|owner| owner.name.as_str());
        let name = self.label(label::WORKLOAD).or(cron_job).or(self.meta.generate_name.as_deref())?;
        let valid = name.chars().take(63).collect::<String>().trim_end_matches(['-', '.']).to_owned();
        Some(valid).filter(|name| !name.is_empty())
    }

    pub fn work_container(&self) -> Result<&'a Container, Refusal> {
        let containers = &self.pod.containers;
        let named = |name: &str| containers.iter().find(|container| container.name == name);
        let Some(name) = self.annotation(annotation::CONTAINER) else {
            let usual = self
                .annotation("kubectl.kubernetes.io/default-container")
                .into_iter()
                .chain(["main", "build"]);
            return usual
                .filter_map(named)
                // HPCC may put a helper before its workers.
                .chain(containers.iter().filter(|container| container.name.starts_with("thorworker-job-")))
                .chain(containers.iter().filter(|container| self.was_written_by_user(container)))
                .chain(containers)
                .next()
                .ok_or(Refusal("the pod has no container".into()));
        };
        named(name).ok_or_else(|| {
            let names: Vec<_> = containers.iter().map(|container| container.name.as_str()).collect();
            Refusal(format!(
                "{}: there is no container {name:?}; use one of: {}",
                annotation::CONTAINER,
                names.join(", ")
            ))
        })
    }

    /// The API server lists the fields of a new object before any webhook has seen it. So a container
    /// that an earlier webhook has injected is not among them.
    fn was_written_by_user(&self, container: &Container) -> bool {
        let template = if self.job.is_some() { "/f:spec/f:template" } else { "" };
        let field = format!(r#"{template}/f:spec/f:containers/k:{{"name":"{}"}}"#, container.name);
        let mut managers =
            self.meta.managed_fields.iter().flatten().filter_map(|entry| entry.fields_v1.as_ref());
        managers.any(|fields| fields.0.pointer(&field).is_some())
    }

    /// What `container` asks for itself, and not by a LimitRange's defaults.
    pub fn own_requests(&self, container: &Container) -> Amounts {
        let resources = container.resources.clone().unwrap_or_default();
        let own = |quantities, kind| {
            let defaulted = self.limit_range_defaults(kind, &container.name);
            requests::amounts(quantities)
                .into_iter()
                .filter(move |(name, _)| !defaulted.contains(&name.as_str()))
        };
        own(&resources.limits, "limit").chain(own(&resources.requests, "request")).collect()
    }

    /// Reads "LimitRanger plugin set: cpu, memory request for container a; cpu limit for container a".
    fn limit_range_defaults(&self, kind: &str, container: &str) -> Vec<&'a str> {
        if self.job.is_some() {
            return Vec::new();
        }
        let note = self.meta.annotation("kubernetes.io/limit-ranger");
        let clauses = note.and_then(|note| note.split_once(": ")).map_or("", |(_, clauses)| clauses);
        let ending = format!(" {kind} for container {container}");
        clauses
            .split("; ")
            .filter_map(|clause| clause.strip_suffix(&ending))
            .flat_map(|list| list.split(", "))
            .collect()
    }

    /// A warning for each label or annotation that looks like thorq's and means nothing to it.
    pub fn misspellings(&self) -> impl Iterator<Item = String> {
        let strays = |keys: &'a Option<Labels>,
                      known: Vec<&'static str>,
                      what: &'static str,
                      others: &'static [&str]| {
            let keys = keys.iter().flat_map(Labels::keys);
            keys.filter(move |key| key.starts_with(PREFIX) && !known.contains(&key.as_str())).map(
                move |key| {
                    let hint = if others.contains(&key.as_str()) {
                        "; it belongs in the other of labels and annotations"
                    } else {
                        ""
                    };
                    format!("thorq ignores the {what} {key}{hint}")
                },
            )
        };
        self.metas().flat_map(move |meta| {
            let labels = [&label::OF_USERS[..], &label::OF_THORQ].concat();
            let annotations = [&annotation::OF_USERS[..], &annotation::OF_THORQ].concat();
            let of_labels = strays(&meta.labels, labels, "label", &annotation::OF_USERS);
            of_labels.chain(strays(&meta.annotations, annotations, "annotation", &label::OF_USERS))
        })
    }
}
