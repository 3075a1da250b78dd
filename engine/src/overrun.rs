//! When a running job is expected to end, also once it has outlasted its walltime.

use thorq_policy::{NEVER_TS, Seconds, Timestamp};

/// A pod that is still there this long after its grace period is stuck: its node is unreachable, or
/// it cannot be killed. That takes a person to mend, so it is not expected to go soon.
const STUCK_AFTER: Seconds = Seconds(15);
const STUCK_FOR: Seconds = Seconds(3600);

/// When some pods took their room, and how long they may keep it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timing {
    /// When their walltime began.
    pub started: Timestamp,
    /// The walltime that they were started with.
    pub walltime: Seconds,
    /// When their grace period ends, if they are being deleted.
    pub deleted_by: Option<Timestamp>,
}

impl Timing {
    /// The timing of pods that are not being deleted.
    pub fn new(started: Timestamp, walltime: Seconds) -> Self {
        Self { started, walltime, deleted_by: None }
    }

    /// When they give the room back if they keep to their walltime, or to their grace period.
    pub fn due(&self) -> Timestamp {
        self.deleted_by.unwrap_or(self.started + self.walltime)
    }

    /// When they are expected to give the room back, as of `now`; or [`NEVER_TS`].
    ///
    /// A little past their walltime, they are about to end. After that, they are taken to be half
    /// done, or if they are being deleted, to be stuck. Far past it, they have no known end.
    pub fn expected_end(&self, now: Timestamp) -> Timestamp {
        if now < self.due() {
            self.due()
        } else if now < self.end_of_leeway() {
            now + Seconds(1)
        } else if now > self.unknown_end_after() {
            NEVER_TS
        } else if self.deleted_by.is_some() {
            now + STUCK_FOR
        } else {
            now + (now - self.started).max(Seconds(1))
        }
    }

    /// Whether they have outlasted their walltime, or their grace period, by more than a moment.
    pub fn is_overdue(&self, now: Timestamp) -> bool {
        now >= self.end_of_leeway()
    }

    /// The next time at which the expected end changes by more than a moment.
    pub fn next_change(&self, now: Timestamp) -> Option<Timestamp> {
        if now < self.due() {
            Some(self.due())
        } else if now < self.end_of_leeway() {
            Some(self.end_of_leeway())
        } else if now > self.unknown_end_after() {
            None
        } else {
            Some(self.expected_end(now).min(self.unknown_end_after() + Seconds(1)))
        }
    }

    /// A pod's start and its end each take a moment to happen and be reported, so one that keeps to
    /// its walltime still outlasts it. Were it at once expected to run as long again, a backfill
    /// could take the room of a reservation that is about to begin.
    fn end_of_leeway(&self) -> Timestamp {
        match self.deleted_by {
            Some(deleted_by) => deleted_by + STUCK_AFTER,
            None => self.due() + self.leeway(),
        }
    }

    /// How long past their walltime they are taken to be about to end.
    pub fn leeway(&self) -> Seconds {
        Seconds((self.walltime.0 / 10).clamp(5, 30))
    }

    /// After this they have no known end: they have run for four walltimes, and for an hour.
    fn unknown_end_after(&self) -> Timestamp {
        match self.deleted_by {
            Some(deleted_by) => deleted_by + STUCK_FOR,
            None => self.started + Seconds(self.walltime.0.saturating_mul(4).max(3600)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn end(walltime: i64, now: i64) -> Timestamp {
        Timing::new(Timestamp(0), Seconds(walltime)).expected_end(Timestamp(now))
    }

    #[test]
    fn an_overrunning_job_is_about_to_end_and_then_expected_to_run_as_long_again() {
        assert_eq!(end(600, 599), Timestamp(600));
        assert_eq!(end(600, 629), Timestamp(630));
        assert_eq!(end(600, 630), Timestamp(1260));
        assert_eq!(end(600, 3000), Timestamp(6000));
    }

    #[test]
    fn a_job_has_no_known_end_only_past_both_four_walltimes_and_an_hour() {
        assert_eq!(end(60, 3600), Timestamp(7200));
        assert_eq!(end(60, 3601), NEVER_TS);
        assert_eq!(end(3600, 14_400), Timestamp(28_800));
        assert_eq!(end(3600, 14_401), NEVER_TS);
    }
}
