//! Spans of time. Records count in whole seconds, as Kubernetes does.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The seconds in a day.
pub const DAY: i64 = 86_400;

/// `time`, without its fraction of a second.
pub fn whole_second(time: Timestamp) -> Timestamp {
    at_second(time.as_second())
}

pub(crate) fn at_second(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap_or(Timestamp::MAX)
}

/// From `since`, up to but not including `until`. Both are seconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Period {
    /// Its first second.
    pub since: i64,
    /// The second after its last.
    pub until: i64,
}

impl Default for Period {
    fn default() -> Self {
        Self::ALL
    }
}

impl Period {
    /// From 1970 until the year 9000 or so. It is whole days.
    pub const ALL: Self = Self { since: 0, until: 2_500_000 * DAY };

    /// The time between two instants.
    pub fn between(since: Timestamp, until: Timestamp) -> Self {
        Self { since: since.as_second(), until: until.as_second() }
    }

    /// The UTC day with this number. The first of 1970 is 0.
    pub fn day(number: i64) -> Self {
        Self { since: number * DAY, until: (number + 1) * DAY }
    }

    /// Whether `time` is in it.
    pub fn contains(self, time: Timestamp) -> bool {
        (self.since..self.until).contains(&time.as_second())
    }

    /// The part of it that is in `other` too, which may be empty.
    pub fn within(self, other: Self) -> Self {
        Self { since: self.since.max(other.since), until: self.until.min(other.until) }
    }

    /// Its length in hours.
    pub fn hours(self) -> f64 {
        self.seconds() as f64 / 3600.0
    }

    /// Its length.
    pub fn seconds(self) -> i64 {
        (self.until - self.since).max(0)
    }
}

/// Counts each second once, among periods that come in the order of their beginnings.
#[derive(Default)]
pub(crate) struct Coverage {
    until: Option<i64>,
}

impl Coverage {
    /// Adds `period`, and returns the part of it that no earlier one has covered.
    pub fn add(&mut self, period: Period) -> Period {
        let new_part = Period { since: period.since.max(self.until.unwrap_or(period.since)), ..period };
        self.until = self.until.max(Some(period.until));
        new_part
    }
}
