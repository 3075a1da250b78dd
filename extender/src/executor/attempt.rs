//! One try at starting some pods together.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use thorq_crds::plan::AttemptStamp;
use thorq_crds::pod_terms::{PodTerm, TermKind};
use thorq_runtime::event::Notice;
use thorq_runtime::write::Target;
use tokio::sync::oneshot;

use super::stamping::counted;
use crate::index::{Answer, Index};
use crate::records::{Booking, JobKey, PodRecord};
use crate::writes::{PodWrite, Step, Write};

/// The longest that a `bind` call is held. It must stay under the chart's `httpTimeout`.
const LONGEST_HOLD: SignedDuration = SignedDuration::from_secs(240);

/// As long as kube-scheduler itself waits for a volume or a device.
const LONGEST_PREPARATION: SignedDuration = SignedDuration::from_mins(10);

/// Longer than a new kube-scheduler takes to get the lease.
const LONGEST_SILENCE: SignedDuration = SignedDuration::from_secs(45);

/// A pod with no gate has been put aside, if kube-scheduler has brought no pod at all for so long.
const PATIENCE_WITH_NO_PLAN: SignedDuration = SignedDuration::from_secs(2);

/// Answers one of kube-scheduler's `bind` calls.
pub type BindReply = oneshot::Sender<Result<(), String>>;

pub struct Attempt {
    pub stamp: Arc<AttemptStamp>,
    pub job: JobKey,
    /// Where the job's events go.
    pub tasks: Vec<Target>,
    pub submitted: Timestamp,
    /// Its pods that are not known to be bound.
    pub pods: BTreeMap<Target, PodProgress>,
    pub stage: Stage,
    /// The barrier opens for those that have come: it cannot hold all the pods, or the rest wait for these.
    pub opens_early: bool,
    /// On how many pods the plan is being written.
    pub unwritten: usize,
    /// When the last of them got it, or a pod last reached the barrier.
    pub progressed: Timestamp,
    pub first_arrival: Option<Timestamp>,
    /// Why a Binding last failed.
    pub bind_failure: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// Its pods gather at the barrier, and none is bound.
    Gathering,
    /// The barrier has opened. If every Binding is refused, the attempt can still be given up whole.
    Opening,
    /// A pod is bound, or may be. The attempt keeps its room, and binds each of the others as it comes.
    PartBound,
    /// The same, and it was an earlier planner that bound the pod.
    Inherited,
}

/// How far one pod has come.
#[derive(Default)]
pub struct PodProgress {
    pub at: BindStage,
    /// The plan is written on it, or is being.
    pub is_plan_written: bool,
    /// A Binding for it got no clear answer, so it must keep its node.
    pub may_be_bound: bool,
}

#[derive(Default)]
pub enum BindStage {
    /// kube-scheduler has not asked about it yet.
    #[default]
    Unseen,
    /// `filter` has told kube-scheduler its node.
    Filtered,
    /// `filter` had no node for it, among these that were offered.
    Refused(Arc<[Arc<str>]>),
    /// Its `bind` call is held.
    Barrier(BindReply),
    /// Its Binding is being written.
    Binding(BindReply),
}

impl PodProgress {
    /// A call that kube-scheduler has given up, as when it died, does not count.
    pub fn is_at_barrier(&self) -> bool {
        matches!(&self.at, BindStage::Barrier(reply) if !reply.is_closed())
    }

    pub fn is_binding(&self) -> bool {
        matches!(self.at, BindStage::Binding(_))
    }

    /// Answers its `bind` call, if one is open.
    pub fn answer(&mut self, result: Result<(), String>) {
        if let BindStage::Barrier(reply) | BindStage::Binding(reply) =
            std::mem::replace(&mut self.at, BindStage::Filtered)
        {
            // kube-scheduler may have hung up.
            let _ = reply.send(result);
        }
    }
}

impl Attempt {
    pub fn new(
        stamp: Arc<AttemptStamp>,
        job: JobKey,
        tasks: Vec<Target>,
        submitted: Timestamp,
        pods: impl Iterator<Item = Target>,
        now: Timestamp,
    ) -> Self {
        let pods: BTreeMap<_, _> = pods.map(|pod| (pod, PodProgress::default())).collect();
        Self {
            stamp,
            job,
            tasks,
            submitted,
            unwritten: 0,
            pods,
            stage: Stage::Gathering,
            opens_early: false,
            progressed: now,
            first_arrival: None,
            bind_failure: None,
        }
    }

    /// The write that records the plan on one of its pods, lifts the gate, and has kube-scheduler try the pod.
    pub fn write_plan(&mut self, pod: &Target, booking: Booking) -> Write {
        self.pods.get_mut(pod).into_iter().for_each(|progress| progress.is_plan_written = true);
        self.unwritten += 1;
        Write::Pod(PodWrite::new(pod, booking, Step::Plan))
    }

    /// Writes the plan on the pods that were to come by themselves, and that kube-scheduler has put aside. It last
    /// took up a planned pod at `scheduler_active`.
    pub fn write_plan_on_pods_set_aside(
        &mut self,
        index: &Index,
        scheduler_active: Timestamp,
        now: Timestamp,
    ) -> Vec<Write> {
        let is_scheduler_idle = now > scheduler_active.max(self.progressed) + PATIENCE_WITH_NO_PLAN;
        let unseen = self
            .pods
            .iter()
            .filter(|(_, each)| !each.is_plan_written && matches!(each.at, BindStage::Unseen));
        let put_aside = unseen
            .filter_map(|(pod, _)| index.pod(pod))
            .filter(|pod| is_scheduler_idle || !pod.reaches_filter_unpatched());
        let bookings: Vec<_> =
            put_aside.filter_map(|pod| Some((&pod.target, pod.booking.clone()?))).collect();
        bookings.into_iter().map(|(pod, booking)| self.write_plan(pod, booking)).collect()
    }

    /// Brings the nodes that its stamp lists up to date, since `filter` may have moved a pod. No pod is bound yet.
    pub fn list_present_nodes(&mut self, index: &mut Index) {
        if self.stamp.nodes.is_empty() {
            return;
        }
        let booked = |pod: &Target| Some((pod.clone(), index.pod(pod)?.booking.as_ref()?.node.clone()));
        let booked: Vec<_> = self.pods.keys().filter_map(booked).collect();
        let nodes = counted(booked.iter().map(|(_, node)| node));
        if nodes.iter().all(|pods| self.stamp.nodes.contains(pods)) {
            return;
        }
        self.stamp = Arc::new(AttemptStamp { nodes, ..AttemptStamp::clone(&self.stamp) });
        for (pod, node) in booked {
            index.book(&pod, Some(Booking { node, attempt: self.stamp.clone() }));
        }
    }

    /// Whether its pods are a run's gang, and not pods that join a run.
    pub fn begins_run(&self) -> bool {
        self.stamp.joins.is_none()
    }

    pub fn is_part_bound(&self) -> bool {
        matches!(self.stage, Stage::PartBound | Stage::Inherited)
    }

    pub fn has_bindings_under_way(&self) -> bool {
        self.pods.values().any(PodProgress::is_binding)
    }

    pub fn is_gathered(&self) -> bool {
        self.stage == Stage::Gathering
            && self.unwritten == 0
            && (self.opens_early || self.pods.values().all(PodProgress::is_at_barrier))
    }

    /// Whether all that is missing are pods that kube-scheduler turned down for affinity to pods that have since
    /// reached the barrier. It looks at those again only when a pod is bound.
    pub fn awaits_its_own_bindings(&self, index: &Index) -> bool {
        let (arrived, missing): (Vec<_>, Vec<_>) =
            self.pods.iter().partition(|(_, progress)| progress.is_at_barrier());
        let is_met = |term: &PodTerm| {
            let mut arrived = arrived.iter().filter_map(|(pod, _)| index.pod(pod));
            arrived.any(|pod| term.covers(&pod.target.key.namespace, &pod.labels))
        };
        let only_awaits = |pod: &PodRecord| {
            let mut affinity =
                pod.needs.terms.iter().filter(|term| term.kind == TermKind::Affinity).peekable();
            let is_its_own_match = |term: &PodTerm| term.covers(&pod.target.key.namespace, &pod.labels);
            pod.complaint().is_some_and(|words| words.contains("pod affinity"))
                && affinity.peek().is_some()
                && affinity.all(|term| !is_its_own_match(term) && is_met(term))
        };
        !missing.is_empty()
            && missing.iter().all(|(pod, progress)| {
                matches!(progress.at, BindStage::Unseen) && index.pod(pod).is_some_and(|pod| only_awaits(pod))
            })
    }

    /// Keeps its time from running out while a volume or a device is being prepared for a pod that has yet to come.
    /// Calls that cannot be held any longer are sent round again.
    pub fn wait_for_preparation(&mut self, index: &Index, now: Timestamp) {
        let mut missing = self.pods.iter().filter(|(_, progress)| !progress.is_at_barrier());
        if !missing
            .any(|(pod, _)| index.preparing_since(pod).is_some_and(|since| now < since + LONGEST_PREPARATION))
        {
            return;
        }
        self.progressed = now;
        if self.first_arrival.take_if(|first| now > *first + LONGEST_HOLD).is_some() {
            let held = self.pods.values_mut().filter(|progress| progress.is_at_barrier());
            held.for_each(|progress| progress.answer(Err("its gang waits for volumes or devices".into())));
        }
    }

    /// Why it is given up, if its time is up. While kube-scheduler is working through other pods,
    /// which it last did at `scheduler_active`, the missing ones may only be standing in line.
    pub fn time_out(&self, index: &Index, scheduler_active: Timestamp, now: Timestamp) -> Option<String> {
        let missing: Vec<_> = self.pods.iter().filter(|(_, progress)| !progress.is_at_barrier()).collect();
        let complaint = missing.iter().find_map(|(pod, progress)| match progress.at {
            BindStage::Refused(_) => {
                Some("it ruled out the planned node, and the nodes that it offered are taken or reserved")
            }
            _ => index.pod(pod)?.complaint(),
        });
        // Longer than kube-scheduler's back-off, which the chart caps at a second.
        let mut patience = SignedDuration::from_millis(4000 + 10 * i64::from(self.stamp.pods));
        // With no sign of kube-scheduler at all, it is likelier to be restarting than the job at fault.
        if complaint.is_none() && missing.len() == self.pods.len() {
            patience = patience.max(LONGEST_SILENCE);
        }
        let has_stalled = self.unwritten == 0
            && !missing.is_empty()
            && now > self.progressed + patience
            && (complaint.is_some() || now > scheduler_active + patience);
        let is_held_too_long = self.first_arrival.is_some_and(|first| now > first + LONGEST_HOLD);
        if !has_stalled && !is_held_too_long {
            return None;
        }
        let complaint = complaint.unwrap_or("it did not ask for them in time");
        let why = complaint.split(" preemption:").next().unwrap_or_default();
        let unplaced = || {
            format!("kube-scheduler could not place {} of its {} pods: {why}", missing.len(), self.stamp.pods)
        };
        Some(self.bind_failure.clone().unwrap_or_else(unplaced))
    }

    /// What kube-scheduler has done with each of its pods, where that is plain.
    pub fn answers(&self, index: &Index) -> Vec<(Target, Answer)> {
        let answer = |pod: &Target, progress: &PodProgress| match &progress.at {
            BindStage::Refused(offered) => Some(Answer::Offered(offered.clone())),
            BindStage::Unseen => {
                // Words of thorq's own are from an earlier call of `filter`.
                let found_no_node = !index.pod(pod)?.complaint()?.contains("thorq");
                found_no_node.then(|| Answer::Offered(Arc::default()))
            }
            BindStage::Filtered | BindStage::Barrier(_) | BindStage::Binding(_) => Some(Answer::Accepted),
        };
        self.pods.iter().filter_map(|(pod, progress)| Some((pod.clone(), answer(pod, progress)?))).collect()
    }

    /// The events that say that its run has started.
    pub fn started(&self) -> impl Iterator<Item = Notice> {
        let how = if self.stamp.backfilled {
            "Started early: backfilled around a job that must wait"
        } else {
            "Started in order"
        };
        let message = match self.stamp.run_number() {
            1 => how.to_owned(),
            number => format!("{how}, for run {number}"),
        };
        self.tasks.iter().map(move |task| Notice::new(task, "Started", self.stamp.planned, message.clone()))
    }
}
