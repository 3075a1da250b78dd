//! What the planner keeps of a pod.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Pod, PodSpec};
use kube::ResourceExt;
use thorq_crds::admission::Admission;
use thorq_crds::controls::Controls;
use thorq_crds::names::{GATE, Meta, annotation, label};
use thorq_crds::placement::{self, HostPort, NodeRules};
use thorq_crds::plan::AttemptStamp;
use thorq_crds::pod_terms::PodTerm;
use thorq_crds::preemption::PreemptedStamp;
use thorq_crds::requests::{self, Amounts};
use thorq_crds::selector::Labels;
use thorq_crds::task::Task;
use thorq_policy::Priority;
use thorq_runtime::shared::Shared;
use thorq_runtime::write::{Kind, Target};

use super::claim_refs::ClaimRef;
use super::job::JobRecord;
use super::key::JobKey;
use super::rank::Rank;

/// What a pod asks of a node. Identical pods share one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Needs {
    pub requests: Amounts,
    /// Those of its requests that are devices which it claims through DRA.
    pub claimed: Amounts,
    /// The name of a claim for devices on one node, which it is to share with others of its gang.
    pub shared_devices: Option<String>,
    /// A claim that it refers to and that does not exist, with its kind.
    pub missing_claim: Option<String>,
    pub rules: NodeRules,
    pub ports: Vec<HostPort>,
    pub terms: Vec<PodTerm>,
    /// What kube-scheduler said, if its rules leave out nodes that were refused.
    pub refusal: Option<Arc<str>>,
    /// It goes on no node with another of thorq's pods that uses devices.
    pub avoids_device_users: bool,
    /// The pod does not exist yet. When it is created it will get the tolerations that its pool has then.
    pub is_declared: bool,
}

impl Needs {
    pub(super) fn of(requests: Amounts, spec: &PodSpec, namespace: &str, labels: &Labels) -> Self {
        let (ports, terms) = (placement::host_ports(spec), PodTerm::all_of(spec, namespace, labels));
        Self { requests, rules: NodeRules::of(spec), ports, terms, ..Self::default() }
    }
}

/// A node that the planner has given a pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Booking {
    pub node: Arc<str>,
    pub attempt: Arc<AttemptStamp>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PodRecord {
    pub target: Target,
    /// What its own spec says.
    pub stated: Arc<Needs>,
    pub claims: Box<[ClaimRef]>,
    /// What it states, and what the index has added from other objects.
    pub needs: Arc<Needs>,
    pub labels: Arc<Labels>,
    /// The node that it is bound to.
    pub node: Option<Arc<str>>,
    /// If it is not thorq's, the node on which its scheduler has made room for it by preempting.
    pub nominated_node: Option<Arc<str>>,
    /// The planner's own word, which goes before anything written on the pod.
    pub booking: Option<Booking>,
    /// When its grace period ends, if it is being deleted.
    pub deleted_by: Option<Timestamp>,
    /// How it gave its room back, once it has finished or is gone.
    pub departure: Option<Departure>,
    /// None for a pod that is not thorq's.
    pub admitted: Option<Arc<Admitted>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Departure {
    pub at: Timestamp,
    /// It did its work. A pod that is told to stop may exit with 0 too, and has not.
    pub has_succeeded: bool,
}

#[derive(Debug, PartialEq)]
pub struct Admitted {
    pub admission: Arc<Admission>,
    pub task: Task,
    /// Only a pod that belongs to no Job or workload has its own.
    pub controls: Option<Arc<Controls>>,
    pub job: JobKey,
    pub rank: Rank,
    /// What made it no longer owns it.
    pub is_released: bool,
    /// If it is a Spark driver that has declared its executors, the job that it so heads.
    pub heads: Option<Arc<JobRecord>>,
    /// If it has a start timeout and has not begun to run: what its containers wait for, as far as they say.
    pub pending: Option<String>,
    /// It is still behind thorq's gate.
    pub is_gated: bool,
    pub foreign_gate: Option<String>,
    /// What kube-scheduler last said, if it found no node. It is only a hint.
    pub unschedulable: Option<String>,
    /// The plan as it is written on the pod.
    pub recorded: Option<Booking>,
    pub preempted: Option<Arc<PreemptedStamp>>,
    pub started: Option<Timestamp>,
    /// When its last container ended, once it has finished.
    pub ended: Option<Timestamp>,
}

impl PodRecord {
    /// One that is not thorq's, and has no node.
    pub(super) fn new(
        target: Target,
        needs: Arc<Needs>,
        claims: Box<[ClaimRef]>,
        labels: Arc<Labels>,
    ) -> Self {
        let (node, nominated_node, booking, deleted_by, departure, admitted) = Default::default();
        let stated = needs.clone();
        Self {
            target,
            stated,
            claims,
            needs,
            labels,
            node,
            nominated_node,
            booking,
            deleted_by,
            departure,
            admitted,
        }
    }

    /// The node whose room it takes. Terminating pods still take room; finished ones don't.
    pub fn holds(&self) -> Option<&Arc<str>> {
        if self.is_finished() { None } else { self.given_node() }
    }

    /// The node that it is bound to, or else booked or nominated on.
    pub fn given_node(&self) -> Option<&Arc<str>> {
        self.node
            .as_ref()
            .or(self.booking.as_ref().map(|booking| &booking.node))
            .or(self.nominated_node.as_ref())
    }

    /// The attempt that gave it its node. What is written on an unbound pod may be out of date.
    pub fn attempt(&self) -> Option<&AttemptStamp> {
        let recorded = if self.node.is_some() { self.admitted.as_ref()?.recorded.as_ref() } else { None };
        self.booking.as_ref().or(recorded).map(|booking| &*booking.attempt)
    }

    pub fn uses_devices(&self) -> bool {
        self.claims.iter().any(ClaimRef::is_for_devices)
            || self.stated.requests.keys().any(|name| requests::is_device(name))
    }

    /// What kube-scheduler last said, if it found no node.
    pub fn complaint(&self) -> Option<&str> {
        self.admitted.as_ref()?.unschedulable.as_deref()
    }

    /// Whether kube-scheduler will bring it to `filter` with no write of ours: it was created with no gate, and has
    /// not been turned down.
    pub fn reaches_filter_unpatched(&self) -> bool {
        self.admitted.as_ref().is_some_and(|admitted| {
            admitted.admission.gate_waived && admitted.unschedulable.is_none() && admitted.recorded.is_none()
        })
    }

    pub fn is_finished(&self) -> bool {
        self.admitted.as_ref().is_some_and(|admitted| admitted.task.ending.is_some())
    }

    /// Neither finished nor being deleted.
    pub fn is_live(&self) -> bool {
        self.deleted_by.is_none() && !self.is_finished()
    }
}

/// Reads pods and jobs, sharing what identical ones have in common.
#[derive(Default)]
pub struct PodReader {
    pub(super) needs: Shared<Needs>,
    pub(super) limits: Shared<Amounts>,
    pub(super) labels: Shared<Labels>,
    admissions: Shared<Admission>,
    waiting: Shared<Admitted>,
}

impl PodReader {
    /// None for a pod that is not thorq's and takes no room.
    pub fn read(&mut self, pod: Pod) -> Option<PodRecord> {
        let (spec, task, target) =
            (pod.spec.as_ref()?, Task::of_pod(&pod), Target::new(Kind::Pod, &pod.metadata));
        let node = spec.node_name.as_deref().map(Arc::from);
        let admission = pod.metadata.label(label::MANAGED).and_then(|_| Admission::of(&pod.metadata));
        let admission = admission.map(|admission| self.admissions.share(admission));
        let mut nominated_node = None;
        if admission.is_none() && pod.metadata.deletion_timestamp.is_none() {
            nominated_node =
                pod.status.as_ref().and_then(|status| status.nominated_node_name.as_deref()).map(Arc::from);
        }
        if admission.is_none() && (node.is_none() && nominated_node.is_none() || task.ending.is_some()) {
            return None;
        }
        let mut needs = Needs::of(requests::taken_by(&pod), spec, &target.key.namespace, pod.labels());
        // Only a pod of ours tells the shape of others: those that its Job has yet to create.
        if admission.is_none() {
            needs.rules = NodeRules::default();
            needs.terms.retain(PodTerm::keeps_off_its_node);
        }
        let claims = ClaimRef::all_of_pod(&pod, spec);
        let admitted =
            admission.map(|admission| Admitted::new(&pod, admission, task, self.read_driver(&pod)));
        let labels = self.labels.share(pod.metadata.labels.unwrap_or_default());
        Some(PodRecord {
            admitted: admitted.map(|admitted| self.share_if_waiting(admitted)),
            deleted_by: pod.metadata.deletion_timestamp.map(|time| time.0),
            node,
            nominated_node,
            ..PodRecord::new(target, self.needs.share(needs), claims, labels)
        })
    }

    /// The waiting pods of a Job mostly differ only in their names.
    fn share_if_waiting(&mut self, admitted: Admitted) -> Arc<Admitted> {
        if admitted.is_gated { self.waiting.share(admitted) } else { Arc::new(admitted) }
    }
}

impl Eq for Admitted {}

impl Hash for Admitted {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.admission, &self.job, self.rank).hash(state);
    }
}

fn why_pending(pod: &Pod) -> Option<String> {
    let Some(status) = &pod.status else { return Some(String::new()) };
    if status.phase.as_deref().is_some_and(|phase| phase != "Pending") {
        return None;
    }
    let containers = status.init_container_statuses.iter().chain(&status.container_statuses).flatten();
    let mut reasons = containers.filter_map(|each| each.state.as_ref()?.waiting.as_ref()?.reason.clone());
    Some(reasons.next().unwrap_or_default())
}

impl Admitted {
    /// The UID of the Job or the workload that it belongs to.
    pub fn job_uid(&self) -> Option<&str> {
        self.heads.as_ref().map(|job| &*job.target.uid).or(self.admission.job_uid.as_deref())
    }

    fn new(pod: &Pod, admission: Arc<Admission>, mut task: Task, heads: Option<JobRecord>) -> Self {
        // A Job's pod is no task of the group. One that is taken from its Job is made again, so its
        // level would be had twice.
        if admission.job_uid.is_some() {
            task.group = None;
        }
        let owners = || pod.metadata.owner_references.iter().flatten();
        let part = admission.part.as_ref();
        let owner = part.map_or(admission.job_uid.as_ref(), |part| part.owner_uid.as_ref());
        let is_released = owner.is_some_and(|uid| owners().all(|owner| owner.uid != *uid));
        if is_released || part.is_some_and(|part| part.guest) {
            task.labelled = task.labelled.min(Priority::Medium);
        }
        let mut gates = pod.spec.iter().flat_map(|spec| spec.scheduling_gates.iter().flatten());
        let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
        let unschedulable = conditions.find(|condition| condition.reason.as_deref() == Some("Unschedulable"));
        let recorded = pod.metadata.annotation(annotation::NODE).zip(pod.metadata.stamp(annotation::ATTEMPT));
        let containers = pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
        let ends =
            containers.filter_map(|each| each.state.as_ref()?.terminated.as_ref()?.finished_at.as_ref());
        Self {
            ended: if task.ending.is_some() { ends.map(|time| time.0).max() } else { None },
            job: heads
                .as_ref()
                .map_or_else(|| JobKey::of_pod(&pod.metadata, &admission), |job| job.key.clone()),
            heads: heads.map(Arc::new),
            rank: Rank::of(&pod.metadata),
            controls: if admission.job_uid.is_none() {
                Controls::in_force(&pod.metadata).map(Arc::new)
            } else {
                None
            },
            pending: admission.start_timeout_sec.and_then(|_| why_pending(pod)),
            is_gated: gates.clone().any(|gate| gate.name == GATE),
            foreign_gate: gates.find(|gate| gate.name != GATE).map(|gate| gate.name.clone()),
            unschedulable: unschedulable.and_then(|condition| condition.message.clone()),
            recorded: recorded.map(|(node, attempt)| Booking { node: node.into(), attempt }),
            preempted: pod.metadata.stamp(annotation::PREEMPTED),
            started: pod.status.as_ref().and_then(|status| status.start_time.as_ref()).map(|time| time.0),
            admission,
            task,
            is_released,
        }
    }
}
