//! Pods as the jobs of a trace, which `thorq history` prints and prediction learns from.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use thorq_crds::requests::{Amounts, CPU};
use thorq_policy::Seconds;

use crate::{Account, JobWithPods, Queueing, RecordedPod};

/// A job of a trace: pods that started together, and have all ended. Unlike pods count as so many of the one with the most CPUs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TraceJob {
    /// The UIDs of the pods' jobs. The tasks that share a gang label start together.
    pub job_uids: Vec<String>,
    /// The first job's name, and that of the pod set if there is one.
    pub name: String,
    /// Whose it was.
    pub account: Account,
    /// The first pod's.
    pub queueing: Queueing,
    /// From when all the pods could have started.
    pub queued: Timestamp,
    /// When the first started.
    pub started: Timestamp,
    /// When the last ended.
    pub ended: Timestamp,
    /// Every one of them did its work.
    pub has_succeeded: bool,
    /// How many there were.
    pub pods: u32,
    /// Those of one pod.
    pub requests: Amounts,
}

impl TraceJob {
    /// From the first pod's start to the last one's end.
    pub fn runtime(&self) -> Seconds {
        Seconds((self.ended.as_second() - self.started.as_second()).max(1))
    }

    /// Takes in more pods of the same start.
    pub fn absorb(&mut self, mut other: Self) {
        if (other.queueing.submitted, &other.name) < (self.queueing.submitted, &self.name) {
            std::mem::swap(self, &mut other);
        }
        self.queued = self.queued.max(other.queued);
        self.started = self.started.min(other.started);
        self.ended = self.ended.max(other.ended);
        self.has_succeeded &= other.has_succeeded;
        self.pods = self.queueing.pods.unwrap_or(self.pods + other.pods);
        if other.requests.get(CPU) > self.requests.get(CPU) {
            self.requests = other.requests;
        }
        if self.job_uids.last() != other.job_uids.last() {
            self.job_uids.extend(other.job_uids);
        }
    }
}

/// The trace of `pods`, each of which comes with its job's name. Pods that started with one that still runs are left out.
pub fn trace_of<'a>(pods: impl IntoIterator<Item = (&'a RecordedPod, &'a str)>) -> Vec<TraceJob> {
    let mut by_id: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (pod, job_name) in pods {
        by_id.entry(&pod.queueing.start_id).or_default().push(start_of(pod, job_name));
    }
    let join = |members: Vec<Option<TraceJob>>| {
        let mut members = members.into_iter().collect::<Option<Vec<_>>>()?.into_iter();
        let mut start = members.next()?;
        members.for_each(|member| start.absorb(member));
        Some(TraceJob { pods: start.pods.max(1), ..start })
    };
    by_id.into_values().filter_map(join).collect()
}

fn start_of(pod: &RecordedPod, job_name: &str) -> Option<TraceJob> {
    let queueing = pod.queueing.clone();
    Some(TraceJob {
        job_uids: vec![pod.job_uid.clone()],
        name: queueing.pod_set.as_ref().map_or(job_name.into(), |set| format!("{job_name}/{set}")),
        account: pod.account.clone(),
        queued: queueing.queued,
        started: pod.started,
        ended: pod.end?.at,
        has_succeeded: pod.has_succeeded(),
        pods: queueing.pods.unwrap_or((!queueing.is_repair).into()),
        requests: pod.requests.clone(),
        queueing,
    })
}

impl JobWithPods {
    /// Its part of a trace. A replay decides for itself what to stop, so a run that was stopped and done again is left out,
    /// and the next run has its place in the queue.
    pub fn trace(&self) -> Vec<TraceJob> {
        let runs = self.runs(Timestamp::UNIX_EPOCH);
        let (mut pods, mut kept_place) = (Vec::new(), None);
        for (nth, run) in runs.iter().enumerate() {
            let is_done_again = nth + 1 < runs.len() && run.was_stopped();
            let first = &run.pods[0].0.queueing;
            let place = kept_place.take().unwrap_or(first.queued);
            for &(pod, charged) in &run.pods {
                if is_done_again && !pod.has_succeeded() {
                    continue;
                }
                let mut pod = pod.clone();
                pod.end.iter_mut().for_each(|end| end.at = crate::period::at_second(charged.until));
                if pod.queueing.start_id == first.start_id {
                    pod.queueing.queued = pod.queueing.queued.min(place);
                }
                pods.push(pod);
            }
            if is_done_again {
                kept_place = Some(place);
            }
        }
        trace_of(pods.iter().map(|pod| (pod, self.job.name.as_str())))
    }
}
