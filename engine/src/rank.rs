//! The order in which a policy is shown the waiting jobs.

use std::cmp::Reverse;

use thorq_policy::QueuedJob;

/// Sorts by priority, then by submission. Pods that make a running gang whole go before all.
/// Where projects compete, [`interleave`](crate::shares::interleave) comes next.
pub fn rank(jobs: &mut [QueuedJob]) {
    jobs.sort_by_key(rank_key);
}

/// The job with the lower key goes first.
pub(crate) fn rank_key(job: &QueuedJob) -> impl Ord + use<> {
    (Reverse(job.tier()), job.submit_ts, job.job_id)
}
