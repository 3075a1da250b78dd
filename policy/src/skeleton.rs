//! The backfill skeleton of HPCOpt's policies, which differ only in order and in the time tested.

use crate::{NEVER_TS, QueuedJob, Seconds, StartReason, Timeline};

/// Runs the skeleton over `jobs`, which must come by falling [`tier`](QueuedJob::tier).
///
/// The head is the first job that has a possible start. If it fits, it starts, and so does every
/// later job that fits, with no test of time. If not, a later job may use the head's nodes only if
/// `runtime` has it end by the head's earliest start. Unlike textbook EASY, it cannot use what the
/// head leaves over. Before a lower tier gets its turn, a job that was left waiting becomes the head.
/// Any later job that is [first in its line](Timeline::is_first_in_line) is protected as the head is.
pub fn backfill_skeleton<'j>(
    timeline: &mut Timeline,
    jobs: impl IntoIterator<Item = &'j QueuedJob>,
    runtime: impl Fn(&QueuedJob) -> Seconds,
) {
    let reserves = |timeline: &mut Timeline, job| {
        timeline.is_first_in_line(job) && timeline.reserve_whole_nodes_for(job, runtime(job)) != NEVER_TS
    };
    let (mut head_started, mut reserved, mut left_waiting) = (false, false, Vec::<&QueuedJob>::new());
    for job in jobs {
        if left_waiting.last().is_some_and(|ahead| ahead.tier() > job.tier()) {
            for ahead in left_waiting.drain(..) {
                reserved |= reserves(timeline, ahead);
            }
        }
        let in_order = !reserved && left_waiting.is_empty();
        let reason = if in_order { StartReason::InOrder } else { StartReason::Backfilled };
        if timeline.try_start_for(job, runtime(job), reason) {
            head_started = true;
        } else if !reserved && head_started {
            left_waiting.push(job);
        } else {
            reserved |= reserves(timeline, job);
        }
    }
}
