//! Stops the victims of a preemption, and tells them and the job that asked.

use std::sync::Arc;

use jiff::Timestamp;
use thorq_crds::api::alias;
use thorq_crds::preemption::PreemptedStamp;
use thorq_engine::job::{JobId, Preemption};
use thorq_runtime::event::Notice;
use thorq_runtime::write::{Kind, Target};

use super::stops::Halt;
use super::{Executor, details_of};
use crate::index::{Index, JobDetails, time};
use crate::metrics::METRICS;
use crate::writes::{Edit, JobWrite, Write};

/// How many victims an event names.
const MOST_NAMED: usize = 5;

impl Executor {
    pub(super) fn preempt(
        &mut self,
        victim: JobId,
        preemption: Preemption,
        index: &mut Index,
        now: Timestamp,
    ) {
        let (details, stamp) = (details_of(victim, index), stamp_of(preemption, index));
        let asker = preemption.by.and_then(|(asker, _)| index.details(asker));
        let name = asker.and_then(|asker| name_for(asker, &details));
        let words = stamp.in_words(name.as_deref());
        let suspended = self.stop_victim(&details, &stamp, index, now);
        for task in &details.tasks {
            let outcome = match task.kind {
                _ if suspended.contains(task) => "It keeps its place, and runs again by itself".into(),
                Kind::Pod => {
                    "A pod cannot be suspended, so it is evicted, and does not come back by itself".into()
                }
                kind if kind.suspend_field().is_none() => {
                    format!("A {kind} cannot be suspended, so it is ended")
                }
                _ => format!("The pods that it still has at {} are deleted", stamp.gone_by),
            };
            let notice = Notice::new(task, "Preempted", stamp.at, format!("Preempted {words}. {outcome}"));
            self.writes.push(Write::Event(notice.warning_if(true)));
        }
        let with_no_asker = if stamp.window.is_some() { "NodeWindow" } else { "Overrun" };
        let reason = stamp.reason.map_or(with_no_asker.into(), |reason| format!("{reason:?}"));
        METRICS.preemptions.get_or_create(&[("reason", reason)]).inc();
    }

    pub(super) fn preempt_again(
        &mut self,
        victim: JobId,
        unrecorded: Option<Preemption>,
        index: &mut Index,
        now: Timestamp,
    ) {
        let details = details_of(victim, index);
        if let Some(stamp) =
            unrecorded.map(|preemption| stamp_of(preemption, index)).or(details.preempted.clone())
        {
            self.stop_victim(&details, &stamp, index, now);
        }
    }

    fn stop_victim(
        &mut self,
        details: &JobDetails,
        stamp: &Arc<PreemptedStamp>,
        index: &mut Index,
        now: Timestamp,
    ) -> Vec<Target> {
        let why = format!("it was preempted {}", stamp.in_words(None));
        self.take_off_nodes(
            details,
            &Halt { why: &why, until: None, has_pods_on_nodes: true, preempted: Some(stamp) },
            index,
            now,
        )
    }

    /// No new run begins while a preempted one has pods, so all that are on nodes are of that one.
    pub(super) fn delete_pods(&mut self, victim: JobId, index: &Index) {
        let details = details_of(victim, index);
        let on_nodes = index.pods_of(&details.key).filter(|pod| pod.node.is_some() && !pod.is_finished());
        self.writes
            .extend(on_nodes.map(|pod| Write::Job(JobWrite::unguarded(&pod.target, Edit::DeleteAtOnce))));
    }

    pub(super) fn report_victims(&mut self, asker: JobId, victims: &[JobId], index: &Index, now: Timestamp) {
        let details = details_of(asker, index);
        let name = |&victim: &JobId| {
            let victim = details_of(victim, index);
            name_for(&victim, &details)
                .unwrap_or_else(|| format!("a job of project {}", project_of(&victim, index)))
        };
        let mut names: Vec<_> = victims.iter().take(MOST_NAMED).map(name).collect();
        names
            .extend((victims.len() > MOST_NAMED).then(|| format!("and {} more", victims.len() - MOST_NAMED)));
        let message = format!(
            "Stopping {}. The room is booked for it, and it starts when that is free",
            names.join(", ")
        );
        let notices = details.tasks.iter().map(|task| Notice::new(task, "Preempting", now, message.clone()));
        self.writes.extend(notices.map(Write::Event));
    }
}

fn stamp_of(Preemption { record, by, window, lost }: Preemption, index: &Index) -> Arc<PreemptedStamp> {
    let asker = by.and_then(|(asker, _)| index.details(asker));
    Arc::new(PreemptedStamp {
        times: record.times,
        at: time(record.at).unwrap_or_default(),
        gone_by: time(record.gone_by).unwrap_or(Timestamp::MAX),
        window: window.map(|window| index.window_name(window).unwrap_or_default().into()),
        reason: by.map(|(_, reason)| reason.into()),
        by: asker.map(|asker| alias(asker.first_task_uid())),
        project: asker.map(|asker| project_of(asker, index)),
        lost_seconds: lost.0,
    })
}

/// The name of `job`, if those who read the events of `reader` may know it.
fn name_for(job: &JobDetails, reader: &JobDetails) -> Option<String> {
    let Target { kind, key, .. } = &job.tasks[0];
    (key.namespace == reader.tasks[0].key.namespace)
        .then(|| format!("{}/{}", kind.to_string().to_lowercase(), key.name))
}

fn project_of(job: &JobDetails, index: &Index) -> String {
    let projects = &index.layout.projects;
    projects.get(projects.of_namespace(&job.tasks[0].key.namespace)).name.clone()
}
