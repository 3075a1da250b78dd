//! Has a task's end recorded, before the task gets its advice and is let go.

use jiff::Timestamp;
use thorq_crds::names::to_stamp;
use thorq_records::{Advised, RecordedJob};

use super::Actions;
use super::advice::advise;
use crate::cache::Cache;
use crate::outbox::Delivery;
use crate::record::Record;
use crate::recorded::ended_job_of;

/// Advice can quote a usage report, and one tenant's must not fill the mailbox or the database.
const LONGEST_ADVICE: usize = 32_000;

/// A task's end, for the outbox.
pub struct EndToPost {
    pub job: RecordedJob,
    pub advised_on: Option<String>,
}

/// Returns whether `task`, which has finished or is being deleted, must wait for its record. Its advice waits too,
/// so that one write adds that and removes the finalizer. `to_advise_on` is the digest of a usage report that it has
/// yet to be advised on.
pub fn is_held(
    cache: &Cache,
    task: &Record,
    to_advise_on: Option<&str>,
    now: Timestamp,
    actions: &mut Actions,
) -> bool {
    let Some(outbox) = &cache.outbox else { return false };
    let has_reason_to_wait = to_advise_on.is_some() || task.has_finalizer();
    match outbox.delivery(&task.target.uid, to_advise_on, now) {
        Delivery::Missing => {
            let advice = to_advise_on.map(|_| advise(cache, task, now).advice.shortened());
            let advice = advice.filter(|advice| to_stamp(advice).len() <= LONGEST_ADVICE);
            let advised = advice.map(|advice| Advised { at: now, advice });
            let job = RecordedJob { advised, ..ended_job_of(task, cache.runs(task), now) };
            actions.end = Some(EndToPost { job, advised_on: to_advise_on.map(str::to_owned) });
            has_reason_to_wait
        }
        Delivery::OnItsWay(until) if has_reason_to_wait => {
            actions.look_again(until);
            true
        }
        Delivery::OnItsWay(_) | Delivery::Done => false,
    }
}
