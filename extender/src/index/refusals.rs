//! The nodes that kube-scheduler has refused to a job's pods, for rules that the planner cannot see. They are left
//! out of those pods' shapes, so that the job's reservation moves to nodes that it can use.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};
use thorq_crds::placement::{Confinement, NodeFacts, NodeNames};
use thorq_engine::job::JobId;
use thorq_runtime::write::Target;

use super::Index;
use crate::records::{JobKey, Needs, PodRecord};

/// A job that has no reservation forgets its refusals after this long, and then after twice as long each time.
const FIRST_MEMORY: SignedDuration = SignedDuration::from_mins(10);
const LONGEST_MEMORY: SignedDuration = SignedDuration::from_hours(6);

/// kube-scheduler's words for a node whose free devices do not meet a pod's claims.
const NO_FREE_DEVICES: &str = "cannot allocate all claims";

/// Pods that are made from one template, and so are refused alike: a task's UID, and a workload's pod set.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct SimilarPods(pub Arc<str>, pub Option<String>);

impl SimilarPods {
    pub fn of(pod: &PodRecord) -> Option<Self> {
        let admitted = pod.admitted.as_ref()?;
        let task = admitted.job_uid().map_or_else(|| pod.target.uid.clone(), Arc::from);
        Some(Self(task, admitted.admission.part.as_ref().and_then(|part| part.pod_set.clone())))
    }
}

/// What kube-scheduler did with one pod of an attempt that has failed.
pub enum Answer {
    /// It took the pod to its planned node.
    Accepted,
    /// It ruled that out, and offered these, which may be none.
    Offered(Arc<[Arc<str>]>),
}

/// What one job has been refused.
pub struct Refusals {
    by_kind: HashMap<SimilarPods, Refused>,
    memory: SignedDuration,
    review_at: Timestamp,
}

#[derive(Default)]
pub struct Refused {
    nodes: NodeNames,
    /// Those, and the ones that kube-scheduler has offered again since.
    ever_refused: BTreeSet<Arc<str>>,
    /// They lacked devices that the planner cannot count.
    avoids_device_users: bool,
    why: Arc<str>,
}

impl Refusals {
    pub fn of(&self, kind: &SimilarPods) -> Option<&Refused> {
        self.by_kind.get(kind)
    }
}

impl Refused {
    pub fn add_to(&self, needs: &mut Needs) {
        if !self.nodes.0.is_empty() {
            needs.rules.confine(Confinement::Except(self.nodes.clone()));
            needs.refusal = Some(self.why.clone());
        }
        needs.avoids_device_users = self.avoids_device_users;
    }
}

impl Index {
    /// Takes in the `answers` to an attempt that still has its bookings. Says whether they told anything that was
    /// never known, so that another attempt may fare better.
    pub fn remember_refusals(
        &mut self,
        job: &JobKey,
        answers: &[(Target, Answer)],
        why: &str,
        now: Timestamp,
    ) -> bool {
        let mut by_kind = HashMap::<_, Vec<_>>::default();
        for (pod, answer) in answers.iter().filter_map(|(pod, answer)| Some((self.pod(pod)?.clone(), answer)))
        {
            SimilarPods::of(&pod)
                .into_iter()
                .for_each(|kind| by_kind.entry(kind).or_default().push((pod.clone(), answer)));
        }
        let mut is_news = false;
        for (kind, answers) in by_kind {
            let Some((refused_pod, nodes)) = self.refused_nodes(&answers) else { continue };
            // Other pods' devices will be free some day, so such a node is to be waited for, and not left out.
            let lacks_devices = refused_pod.complaint().is_some_and(|words| words.contains(NO_FREE_DEVICES));
            let is_contested = |node: &Arc<str>| lacks_devices && self.has_device_users(node);
            let (contested, nodes): (BTreeSet<_>, BTreeSet<_>) = nodes.into_iter().partition(is_contested);
            let fresh = || Refusals { by_kind: HashMap::default(), memory: FIRST_MEMORY, review_at: now };
            let refusals = self.refusals.entry(job.clone()).or_insert_with(fresh);
            refusals.review_at = now + refusals.memory;
            let refused = refusals.by_kind.entry(kind).or_default();
            is_news |= !nodes.is_subset(&refused.ever_refused)
                || !contested.is_empty() && !refused.avoids_device_users;
            refused.avoids_device_users |= !contested.is_empty();
            refused.ever_refused.extend(nodes.iter().cloned());
            Arc::make_mut(&mut refused.nodes.0).extend(nodes);
            refused.why = why.into();
        }
        self.outdate_needs_of(job);
        is_news
    }

    /// For pods of one kind: one that was refused, and the nodes that had room and were offered to none of them.
    fn refused_nodes(
        &self,
        answers: &[(Arc<PodRecord>, &Answer)],
    ) -> Option<(Arc<PodRecord>, BTreeSet<Arc<str>>)> {
        let refused =
            || answers.iter().filter(|(_, answer)| matches!(answer, Answer::Offered(_))).map(|(pod, _)| pod);
        let pod = refused().next()?;
        let has_room = |node: &NodeFacts| {
            let is_enough = |(resource, &amount): (&String, _)| self.left_on(node, resource) >= amount;
            pod.needs.rules.allow(node) && pod.needs.requests.iter().all(is_enough)
        };
        let with_room = self.nodes.iter().filter(|(_, node)| has_room(node)).map(|(name, _)| name);
        let mut nodes: BTreeSet<_> =
            with_room.chain(refused().filter_map(|pod| pod.holds())).cloned().collect();
        for (pod, answer) in answers {
            let usable = match answer {
                Answer::Accepted => pod.holds().map_or(&[][..], std::slice::from_ref),
                Answer::Offered(offered) => offered,
            };
            for node in usable {
                nodes.remove(node);
            }
        }
        Some((pod.clone(), nodes))
    }

    fn has_device_users(&self, node: &str) -> bool {
        self.tenancy
            .on(node)
            .iter()
            .any(|pod| pod.admitted.is_some() && pod.node.is_some() && pod.uses_devices())
    }

    /// Some of the job's pods have got their devices, so its next may try to share a node again.
    pub fn note_started(&mut self, job: &JobKey) {
        let mut all =
            self.refusals.get_mut(job).into_iter().flat_map(|refusals| refusals.by_kind.values_mut());
        if let Some(refused) = all.find(|refused| refused.avoids_device_users) {
            refused.avoids_device_users = false;
            self.outdate_needs_of(job);
        }
    }

    /// kube-scheduler keeps trying a pod that it has once seen. A node that it offers is no longer refused.
    pub fn note_offer(&mut self, pod: &Target, offered: &[Arc<str>]) {
        let Some(pod) = self.pod(pod).filter(|pod| pod.needs.refusal.is_some()).cloned() else { return };
        let Some((admitted, kind)) = pod.admitted.as_ref().zip(SimilarPods::of(&pod)) else { return };
        let refused = self.refusals.get_mut(&admitted.job).and_then(|all| all.by_kind.get_mut(&kind));
        if let Some(Refused { nodes: NodeNames(nodes), .. }) = refused
            && offered.iter().any(|node| nodes.contains(node))
        {
            for node in offered {
                Arc::make_mut(nodes).remove(node);
            }
            self.outdate_needs_of(&admitted.job);
        }
    }

    /// When [`Index::review_refusals`] next has something to do.
    pub fn next_review_of_refusals(&self) -> Option<Timestamp> {
        self.refusals.values().map(|refusals| refusals.review_at).min()
    }

    /// The cause of a refusal may have passed while its node was full, and so was not offered. A job forgets from
    /// time to time, unless it would lose a reservation by that.
    pub fn review_refusals(&mut self, has_reservation: impl Fn(JobId) -> bool, now: Timestamp) {
        let mut forgetful = Vec::new();
        for (job, refusals) in self.refusals.iter_mut().filter(|(_, refusals)| refusals.review_at <= now) {
            if self.rosters.id_of(job).is_some_and(&has_reservation) {
                refusals.review_at = now + refusals.memory;
                continue;
            }
            refusals.by_kind.clear();
            (refusals.memory, refusals.review_at) =
                ((2 * refusals.memory).min(LONGEST_MEMORY), Timestamp::MAX);
            forgetful.push(job.clone());
        }
        forgetful.iter().for_each(|job| self.outdate_needs_of(job));
    }
}
