use thorq_policy::{Decision, Policy, PolicyInfo, Snapshot, StartReason, Timeline};

const ID: &str = "EASY_BACKFILL";

/// EASY backfilling: the first job of each line has a reservation, and anything that delays none of
/// those may start. With one level and like nodes that is the textbook's single reservation.
pub struct Easy;

impl Policy for Easy {
    fn info(&self) -> PolicyInfo {
        super::built_in(ID, "Reserves for the first job that must wait, and starts those that don't delay it")
    }

    fn decide(&self, snapshot: &Snapshot) -> Decision {
        let mut timeline = Timeline::new(snapshot);
        for job in super::start_until_blocked(&mut timeline, &snapshot.queued_jobs) {
            if !timeline.try_start(job, StartReason::Backfilled) && timeline.is_first_in_line(job) {
                timeline.reserve(job);
            }
        }
        timeline.finish(ID)
    }
}
