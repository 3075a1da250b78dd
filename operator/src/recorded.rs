//! A task, as accounting records it.

use jiff::Timestamp;
use thorq_crds::task::Ending;
use thorq_records::{Account, JobEnd, Outcome, RecordedJob, whole_second};

use crate::outbox::Outbox;
use crate::record::{PodRun, Record};

/// Takes a record before and after a change, and adds to `outbox` what reconciling it later could not find out.
pub fn note_change(outbox: &mut Outbox, old: Option<&Record>, new: Option<&Record>, now: Timestamp) {
    let same = old.filter(|old| new.is_some_and(|new| new.target == old.target));
    // The stamp tells only of the last preemption.
    if let Some(task) = new.filter(|new| new.is_task())
        && task.preempted_at.is_some()
        && task.preempted_at != same.and_then(|old| old.preempted_at)
    {
        outbox.add(job_of(task), now);
    }
    // It had no finalizer, or this replica does not lead.
    if let (Some(gone), None) = (old.filter(|old| old.is_task()), same)
        && !outbox.forget(&gone.target.uid)
    {
        outbox.add(ended_job_of(gone, std::iter::empty(), now), now);
    }
}

/// `task`, with no end.
fn job_of(task: &Record) -> RecordedJob {
    RecordedJob {
        uid: task.target.uid.to_string(),
        kind: task.target.kind.to_string(),
        name: task.target.key.name.to_string(),
        account: Account::of(&task.target.key.namespace, &task.admission),
        submitted: whole_second(task.admission.submitted),
        preemptions: task.preempted_at.map(whole_second).into_iter().collect(),
        ..RecordedJob::default()
    }
}

/// `task`, which has finished or is being deleted, with its end. `pods` are those of its pods that have had a node.
pub fn ended_job_of<'a>(
    task: &Record,
    pods: impl Iterator<Item = &'a PodRun>,
    now: Timestamp,
) -> RecordedJob {
    let detail = task.job();
    let of_pods = || pods.filter_map(|pod| Some(pod.worked?.1)).max();
    let finished = task.task.ending.map(|ending| (ending, detail.and_then(|job| job.ended).or_else(of_pods)));
    // A pod's time of deletion is the end of its grace period.
    let deleted = task.deleted_at.map(|at| at.min(now));
    let (outcome, at) = match finished {
        // It failed because its pods were deleted with it.
        Some((Ending::Failed, Some(at))) if deleted.is_some_and(|deleted| deleted < at) => {
            (Outcome::Cancelled, deleted)
        }
        Some((Ending::Failed, at)) => (Outcome::Failed, at),
        Some((Ending::Succeeded, at)) => (Outcome::Succeeded, at),
        None => (Outcome::Cancelled, deleted),
    };
    let end = JobEnd {
        at: whole_second(at.unwrap_or(now)),
        outcome,
        cause: if outcome == Outcome::Failed { detail.and_then(|job| job.failure.clone()) } else { None },
        // A Job that runs once and succeeds has no stamp.
        runs: detail.map_or(0, |job| {
            job.runs.begun.max((outcome == Outcome::Succeeded && job.finished_pods > 0).into())
        }),
        is_presumed: false,
    };
    RecordedJob { end: Some(end), ..job_of(task) }
}
