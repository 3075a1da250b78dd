//! One of a job's pods, beside the Job that made it.

use std::sync::Arc;

use jiff::Timestamp;
use thorq_crds::admission::Admission;
use thorq_crds::controls::Controls;
use thorq_crds::plan::{AttemptStamp, Joining, RunStamp};
use thorq_crds::task::Task;
use thorq_engine::job::{JobId, Membership, PodTerms, SeatId, Submission, Walltime};
use thorq_policy::{EstimateSource, Seconds, ShapeId};
use thorq_runtime::write::Target;

use super::ids::{instant, order_among_the_released, queue_id, stable_hash, submission};
use super::rosters::Roster;
use crate::records::{Admitted, JobRecord, PodRecord};

#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub pod: &'a Arc<PodRecord>,
    pub admitted: &'a Admitted,
    /// None for a lone pod, and for one that its Job has let go.
    pub job: Option<&'a JobRecord>,
}

/// What has a priority of its own: a Job, a workload, or a pod that belongs to neither.
#[derive(Clone, Copy)]
pub struct TaskRef<'a> {
    pub target: &'a Target,
    pub admission: &'a Arc<Admission>,
    pub task: &'a Task,
    pub controls: Option<&'a Arc<Controls>>,
    pub job: Option<&'a JobRecord>,
}

impl<'a> TaskRef<'a> {
    pub fn of_job(job: &'a JobRecord) -> Self {
        let JobRecord { target, admission, task, controls, .. } = job;
        Self { target, admission, task, controls: controls.as_ref(), job: Some(job) }
    }

    /// The place in the queue of those of its pods that were `submitted` then, in the job `id`.
    pub fn place(&self, submitted: Timestamp, id: JobId) -> Submission {
        let Some(controls) = self.controls else { return submission(submitted, id) };
        let ranked = controls.rank_time(self.admission.submitted).max(submitted);
        if controls.after.is_empty() && controls.not_before.is_none() {
            return submission(ranked, id);
        }
        Submission { at: instant(ranked), ..order_among_the_released(submitted, id) }
    }

    /// The terms of one of its pods, which has this shape and was admitted with `own`. The job `id` has the
    /// terms `earliest` from its earliest task.
    pub fn pod_terms(&self, own: &Admission, shape: ShapeId, id: JobId, earliest: &Admission) -> PodTerms {
        let latest = if self.admission.walltime_edit.is_some() { self.admission } else { own };
        let walltime = Walltime {
            length: latest.walltime_sec,
            source: if latest.walltime_stated { EstimateSource::Stated } else { EstimateSource::Default },
            // The job is predicted from its earliest task's workload.
            is_learned: own.workload.is_some() && own.workload == earliest.workload,
        };
        let queue = queue_id(&own.queue.name);
        PodTerms { shape, queue, walltime, submitted: self.place(own.submitted, id) }
    }
}

impl Roster {
    /// Its pods, also those that have departed, in no order.
    pub fn members(&self) -> Vec<Member<'_>> {
        let jobs: foldhash::HashMap<_, _> = self.jobs.iter().map(|job| (&*job.target.uid, &**job)).collect();
        let pods = self.pods.values().chain(self.departed.values());
        pods.filter_map(|pod| {
            let admitted = pod.admitted.as_deref()?;
            let owner = if admitted.is_released { None } else { admitted.job_uid() };
            Some(Member { pod, admitted, job: owner.and_then(|uid| jobs.get(uid).copied()) })
        })
        .collect()
    }
}

/// A pod's place in the gang of its run, if it has one. A gang of one has no seats.
pub fn seat_of(pod: &PodRecord) -> Option<SeatId> {
    let attempt = pod.attempt()?;
    match attempt.joins {
        Some(Joining::Repair { seat, .. }) => Some(SeatId(seat)),
        Some(Joining::Later) => None,
        _ if attempt.pods == 1 && attempt.run.as_ref().is_none_or(|run| run.gang == 1) => None,
        _ => Some(SeatId(stable_hash(&*pod.target.uid))),
    }
}

/// When a pod's walltime began: when the kubelet took it, or until then when it was planned.
pub fn start_of(pod: &PodRecord, admitted: &Admitted) -> Timestamp {
    let planned = pod.attempt().map(|attempt| attempt.planned);
    admitted.started.or(planned).unwrap_or(admitted.admission.submitted)
}

/// When a pod's room was booked.
pub fn booking_time(pod: &PodRecord, admitted: &Admitted) -> Timestamp {
    pod.attempt().map_or_else(|| start_of(pod, admitted), |attempt| attempt.planned)
}

/// The walltime that a pod was started with.
pub fn walltime_of(pod: &PodRecord, admitted: &Admitted) -> Seconds {
    pod.attempt().and_then(|attempt| attempt.predicted).unwrap_or(admitted.admission.walltime_sec)
}

impl<'a> Member<'a> {
    /// A job's waiting pods are given nodes in this order, so that consecutive ranks are close.
    pub fn place_in_line(&self) -> impl Ord + use<'a> {
        let Admitted { admission, rank, .. } = self.admitted;
        let pod_set = admission.part.as_ref().map(|part| &part.pod_set);
        (admission.submitted, pod_set, rank, &self.pod.target.key.name)
    }

    pub fn admission(&self) -> &'a Admission {
        &self.admitted.admission
    }

    pub fn task(&self) -> TaskRef<'a> {
        let Admitted { admission, task, controls, .. } = self.admitted;
        let own =
            TaskRef { target: &self.pod.target, admission, task, controls: controls.as_ref(), job: None };
        self.job.map_or(own, TaskRef::of_job)
    }

    /// Whether it has a node or a booking, and has not given that room back.
    pub fn holds_room(&self) -> bool {
        self.pod.departure.is_none() && self.pod.given_node().is_some()
    }

    /// Neither finished, nor being deleted, nor gone.
    pub fn is_live(&self) -> bool {
        self.pod.departure.is_none() && self.pod.deleted_by.is_none()
    }

    pub fn has_succeeded(&self) -> bool {
        self.pod.departure.is_some_and(|departure| departure.has_succeeded)
    }

    /// The walltime that it is planned with: the one that it was started with, unless that has been edited since.
    pub fn walltime(&self) -> Seconds {
        let (task, attempt) = (self.task().admission, self.pod.attempt());
        let run = attempt.and_then(|attempt| attempt.run.as_ref());
        let is_edited = attempt.is_none_or(|attempt| task.is_walltime_edited_since(attempt.planned));
        let predicted = if is_edited { None } else { attempt.and_then(|attempt| attempt.predicted) };
        let edited = task.edited_walltime(run.map(RunStamp::admitted_for));
        predicted.or(edited).unwrap_or(self.admission().walltime_sec)
    }

    /// Whether its task has moved since it was made. It must not start: its size and its pool are out of date.
    pub fn waits_in_an_earlier_queue(&self) -> bool {
        self.admission().moves < self.task().admission.moves && self.is_live() && self.pod.node.is_none()
    }

    pub fn is_repair(&self) -> bool {
        self.pod.attempt().is_some_and(AttemptStamp::is_repair)
    }

    /// Whether it joined its run late, and has only the rest of that run's walltime.
    pub fn keeps_to_its_run(&self) -> bool {
        self.pod.attempt().is_some_and(|attempt| attempt.ends_by().is_some())
    }

    /// What it is to its job's declared pod sets, if there are any.
    pub fn membership(&self) -> Option<Membership> {
        let sets = self.job?.pod_sets.as_ref()?;
        // A Job has one set, and a driver is the first of its own.
        let Some(part) = &self.admission().part else {
            return Some(Membership { set: Some(0), is_guest: false });
        };
        let set = sets.iter().position(|set| Some(&set.name) == part.pod_set.as_ref());
        Some(Membership { set: set.map(|place| place as u32), is_guest: part.guest })
    }

    /// What it was admitted with, as a pod of this shape of the job `id`, whose earliest task has
    /// the terms `earliest`.
    pub fn terms(&self, shape: ShapeId, id: JobId, earliest: &Admission) -> PodTerms {
        self.task().pod_terms(self.admission(), shape, id, earliest)
    }
}
