//! The periods of budgets, which are in UTC.

use jiff::civil::Date;
use jiff::tz::Offset;
use jiff::{Span, ToSpan};
use thorq_policy::{NEVER_TS, Timestamp};

/// How often a budget renews.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Period {
    /// At midnight.
    Day,
    /// As Monday begins.
    Week,
    /// On the first.
    Month,
}

impl Period {
    /// When the period that `time` is in began, and when it ends. Outside the calendar it never ends.
    pub fn around(self, time: Timestamp) -> (Timestamp, Timestamp) {
        self.in_calendar(time).unwrap_or((time, NEVER_TS))
    }

    fn in_calendar(self, time: Timestamp) -> Result<(Timestamp, Timestamp), jiff::Error> {
        let today = Offset::UTC.to_datetime(jiff::Timestamp::from_second(time.0)?).date();
        let (first_day, length): (Date, Span) = match self {
            Self::Day => (today, 1.day()),
            Self::Week => (today.checked_sub(today.weekday().to_monday_zero_offset().days())?, 7.days()),
            Self::Month => (today.first_of_month(), 1.month()),
        };
        let midnight =
            |day: Date| Offset::UTC.to_timestamp(day.into()).map(|time| Timestamp(time.as_second()));
        Ok((midnight(first_day)?, midnight(first_day.checked_add(length)?)?))
    }
}
