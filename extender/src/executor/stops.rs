//! Stops a run. A job is suspended where its kind allows, so that it spends none of its retries and can
//! run again. Any other pod can only be deleted.

use std::sync::Arc;

use jiff::Timestamp;
use thorq_crds::plan::{EndedStamp, SuspendedStamp};
use thorq_crds::preemption::PreemptedStamp;
use thorq_crds::walltime;
use thorq_engine::job::StopCause;
use thorq_engine::state::State;
use thorq_policy as policy;
use thorq_runtime::event::Notice;
use thorq_runtime::write::{Kind, Target};

use super::{Ending, Executor};
use crate::index::{Index, JobDetails, time};
use crate::metrics::METRICS;
use crate::records::{JobRecord, JobStanding, PodRecord};
use crate::writes::{Edit, JobWrite, Write};

/// How a run is stopped.
pub(super) struct Halt<'a> {
    /// Words that follow "because".
    pub why: &'a str,
    /// Until when the job stays out of the queue, if it does.
    pub until: Option<Timestamp>,
    pub has_pods_on_nodes: bool,
    pub preempted: Option<&'a Arc<PreemptedStamp>>,
}

impl Executor {
    /// Asks for the writes that end a job's run, and returns the tasks that they suspend.
    pub(super) fn take_off_nodes(
        &mut self,
        details: &JobDetails,
        halt: &Halt,
        index: &mut Index,
        now: Timestamp,
    ) -> Vec<Target> {
        self.cancel_starts(&details.key, index, now);
        index.give_up_slots(&details.key);
        let (mut writes, mut suspended) = (Vec::new(), Vec::new());
        for job in details.jobs.iter().filter(|job| job.standing == JobStanding::Active) {
            let edit = match (job.target.kind.suspend_field(), job.target.kind) {
                (Some(field), _) => {
                    suspended.push(job.target.clone());
                    let stopped = halt.until.map(|until| (halt.why.to_owned(), until));
                    Edit::Suspend(SuspendedStamp { field: field.as_ref().into(), stopped })
                }
                (None, Kind::Workload(_)) if halt.has_pods_on_nodes => Edit::End(EndedStamp {
                    at: now,
                    failure: Some(format!("was ended because {}", halt.why)),
                }),
                (None, _) => Edit::RecordSlots(None),
            };
            writes.push(JobWrite::new(job, edit));
        }
        if halt.preempted.is_some() {
            let is_unwritten = |task: &&Target| writes.iter().all(|write| write.target != **task);
            let others: Vec<_> = details.tasks.iter().filter(is_unwritten).collect();
            writes.extend(others.into_iter().map(|task| JobWrite::unguarded(task, Edit::RecordSlots(None))));
            writes.iter_mut().for_each(|write| write.preempted = halt.preempted.cloned());
        }

        let is_suspended = |job: &&Arc<JobRecord>| {
            job.standing == JobStanding::SuspendedByThorq || suspended.contains(&job.target)
        };
        let goes_by_itself = |pod: &PodRecord| {
            let admitted = pod.admitted.as_ref().filter(|admitted| !admitted.is_released);
            let mut owners = details.jobs.iter().filter(is_suspended);
            admitted.is_some_and(|admitted| owners.any(|job| Some(&*job.target.uid) == admitted.job_uid()))
        };
        let left = index
            .pods_of(&details.key)
            .filter(|pod| halt.has_pods_on_nodes && pod.is_live() && !goes_by_itself(pod));
        writes.extend(left.map(|pod| JobWrite::unguarded(&pod.target, Edit::Delete)));
        self.writes.extend(writes.into_iter().map(Write::Job));
        suspended
    }

    pub(super) fn stop(
        &mut self,
        details: &JobDetails,
        cause: &StopCause,
        until: policy::Timestamp,
        index: &mut Index,
        state: &State,
        now: Timestamp,
    ) {
        let (until, nodes) = (time(until).unwrap_or(now), stuck_nodes(cause, index));
        let why = in_words(cause, details, &nodes, index, state);
        let has_pods_on_nodes = !matches!(cause, StopCause::PodsMissing { .. });
        let is_for_budget = matches!(cause, StopCause::BudgetSpent(_));
        if *cause == StopCause::Requeued {
            let halt = Halt { why: &why, until: None, has_pods_on_nodes, preempted: None };
            // The operator's event says who has asked for it.
            return drop(self.take_off_nodes(details, &halt, index, now));
        }

        let suspended = self.take_off_nodes(
            details,
            &Halt { why: &why, until: Some(until), has_pods_on_nodes, preempted: None },
            index,
            now,
        );
        let run = details.run.as_ref().map(|run| run.planned).unwrap_or_default();
        for task in &details.tasks {
            let outcome = if has_pods_on_nodes && !suspended.contains(task) {
                format!("A {} cannot be suspended, so its pods are deleted", task.kind)
            } else if is_for_budget {
                "It keeps its place, and runs again when the budget allows".into()
            } else {
                format!("It keeps its place, and is queued again from {until}")
            };
            let reason = if is_for_budget { "BudgetSpent" } else { "StartTimedOut" };
            let notice = Notice::new(task, reason, run, format!("Stopped, because {why}. {outcome}"));
            self.writes.push(Write::Event(notice.warning_if(true)));
        }
        if is_for_budget { &METRICS.budget_stops } else { &METRICS.start_timeouts }.inc();
        self.endings.push((details.key.clone(), Ending::Stopped { why, nodes, until }));
    }
}

fn stuck_nodes(cause: &StopCause, index: &Index) -> Vec<Arc<str>> {
    match cause {
        StopCause::NotRunning { nodes, .. } => {
            nodes.iter().map(|&node| index.ids.node_name(node).clone()).collect()
        }
        StopCause::PodsMissing { .. } | StopCause::BudgetSpent(_) | StopCause::Requeued => Vec::new(),
    }
}

/// Words that follow "because".
fn in_words(
    cause: &StopCause,
    details: &JobDetails,
    nodes: &[Arc<str>],
    index: &Index,
    state: &State,
) -> String {
    match *cause {
        StopCause::Requeued => "it was requeued".into(),
        StopCause::BudgetSpent(limit) => {
            format!("it was past its walltime, and nothing was left of {}", state.limit_name(limit))
        }
        StopCause::PodsMissing { has, needs, after } => format!(
            "of the {needs} pods that must start together, {has} had been created at their declared size after {}; \
             its own events and its controller's may say why",
            walltime::format(after)
        ),
        StopCause::NotRunning { after, .. } => {
            let stuck = index.pods_of(&details.key).filter_map(|pod| {
                let node = pod.node.as_ref().filter(|node| nodes.contains(node))?;
                Some((&pod.target.key.name, node, pod.admitted.as_ref()?.pending.as_ref()?))
            });
            let which = stuck.min().map_or("a pod".into(), |(pod, node, reason)| match reason.as_str() {
                "" => format!("pod {pod} on node {node}"),
                _ => format!("pod {pod} ({reason}) on node {node}"),
            });
            format!("{which} was not running after its queue's startTimeout of {}", walltime::format(after))
        }
    }
}
