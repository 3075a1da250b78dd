//! The flags that choose a period.

use anyhow::Result;
use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp, ToSpan};
use thorq_advisor::units::parse_time;
use thorq_records::Period;

use crate::usage;

#[derive(clap::Args)]
#[group(id = "period")]
pub struct Args {
    /// From this time: so long ago, as in 12h or 7d; or a date, as in 2027-01-15 or 2027-01-15T08:00, in UTC
    #[arg(long, value_name = "TIME", value_parser = instant)]
    since: Option<Timestamp>,
    /// Up to this time. A date stands for the midnight at which it begins
    #[arg(long, value_name = "TIME", value_parser = instant)]
    until: Option<Timestamp>,
    /// In this month, as in 2027-01, in UTC
    #[arg(long, value_parser = month, conflicts_with_all = ["since", "until"])]
    month: Option<(Timestamp, Timestamp)>,
}

impl Args {
    fn bounds(&self) -> (Option<Timestamp>, Option<Timestamp>) {
        self.month.map_or((self.since, self.until), |(since, until)| (Some(since), Some(until)))
    }

    pub fn period(&self) -> Result<Period> {
        let (since, until) = self.bounds();
        if let Some((since, until)) = since.zip(until).filter(|(since, until)| since >= until) {
            return Err(usage(&format!("--since must be before --until, and {since} is not before {until}")));
        }
        Ok(Period::between(since.unwrap_or(Timestamp::MIN), until.unwrap_or(Timestamp::MAX))
            .within(Period::ALL))
    }

    /// The period, in words that can end a sentence, with a space before them. There are none for all time.
    pub fn in_words(&self) -> String {
        match self.bounds() {
            (Some(since), Some(until)) => format!(" from {since} until {until}"),
            (Some(since), None) => format!(" since {since}"),
            (None, Some(until)) => format!(" before {until}"),
            (None, None) => String::new(),
        }
    }
}

fn in_utc(time: impl Into<DateTime>) -> Option<Timestamp> {
    TimeZone::UTC.to_timestamp(time.into()).ok()
}

fn instant(text: &str) -> Result<Timestamp, &'static str> {
    let text = text.trim();
    let ago = || {
        let length = SignedDuration::try_from(parse_time(text).ok()?).ok()?;
        Timestamp::now().saturating_sub(length).ok()
    };
    let found = text.parse().ok().or_else(|| in_utc(text.parse::<DateTime>().ok()?)).or_else(ago);
    found
        .map(thorq_records::whole_second)
        .ok_or("expected a time ago, such as 12h or 7d, or a date, such as 2027-01-15")
}

fn month(text: &str) -> Result<(Timestamp, Timestamp), &'static str> {
    let bounds = || {
        let (year, month) = text.trim().split_once('-').filter(|(year, _)| year.len() == 4)?;
        let first = Date::new(year.parse().ok()?, month.parse().ok()?, 1).ok()?;
        in_utc(first).zip(in_utc(first.checked_add(1.month()).ok()?))
    };
    bounds().ok_or("expected a year and a month, such as 2027-01")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_in_utc_unless_they_say_otherwise() {
        let utc = |text: &str| text.parse::<Timestamp>().unwrap();
        assert_eq!(instant("2027-01-15"), Ok(utc("2027-01-15T00:00Z")));
        assert_eq!(instant("2027-01-15 08:30"), Ok(utc("2027-01-15T08:30Z")));
        assert_eq!(instant("2027-01-15T08:30:00+02:00"), Ok(utc("2027-01-15T06:30Z")));
        assert_eq!(Timestamp::now().duration_since(instant("7d").unwrap()).as_hours(), 7 * 24);
        assert_eq!(month("2027-12"), Ok((utc("2027-12-01T00:00Z"), utc("2028-01-01T00:00Z"))));
        for wrong in ["", "7", "2027-01", "2027-02-30", "15/01/2027", "-7d", "yesterday"] {
            assert!(instant(wrong).is_err(), "{wrong}");
        }
        for wrong in ["2027", "2027-13", "27-01", "2027-01-01", "01-2027"] {
            assert!(month(wrong).is_err(), "{wrong}");
        }
    }
}
