//! Walltimes as users write them.

use thorq_advisor::units::{UnitError, format_time, parse_time};
use thorq_policy::Seconds;

/// The walltime of a job for which neither it nor its queue gives one.
pub const DEFAULT: Seconds = Seconds(3600);

/// Reads `90s`, `1h30m` or `2d`, and Slurm's `01:30:00`, `1-00:00:00`, `1-12:30` or `1-12`. A bare number is
/// refused: it means minutes to Slurm and seconds to Kubernetes. So is `1:30`, which Slurm takes for 90 s.
pub fn parse(text: &str) -> Result<Seconds, UnitError> {
    let expected = "a walltime above zero, such as 90s, 1h30m, 2d, 01:30:00 or 1-00:00:00";
    parse_from_zero(text).ok().filter(|time| time.0 > 0).ok_or_else(|| UnitError::new(text, expected))
}

/// The same for a time that may be `0s`.
pub fn parse_from_zero(text: &str) -> Result<Seconds, UnitError> {
    let with_units = from_slurm(text.trim()).unwrap_or_else(|| text.to_owned());
    let time = parse_time(&with_units)
        .map_err(|_| UnitError::new(text, "a time, such as 0s, 90s, 1h30m or 01:30:00"))?;
    Ok(Seconds(time.as_secs_f64().ceil() as i64))
}

/// The same time with units, if `text` is in one of Slurm's forms.
fn from_slurm(text: &str) -> Option<String> {
    let (days, clock) = text.split_once('-').unwrap_or(("0", text));
    let [hours, minutes, seconds] = match clock.split(':').collect::<Vec<_>>()[..] {
        [hours, minutes, seconds] => [hours, minutes, seconds],
        [hours, minutes] if text.contains('-') => [hours, minutes, "00"],
        [hours] if text.contains('-') => [hours, "00", "00"],
        _ => return None,
    };
    let is_sound = [days, hours].iter().all(|part| part.parse::<u32>().is_ok())
        && [minutes, seconds].iter().all(|part| part.len() == 2 && *part < "60");
    is_sound.then(|| format!("{days}d{hours}h{minutes}m{seconds}s"))
}

/// A walltime as [`parse`] reads it.
pub fn format(walltime: Seconds) -> String {
    format_time(walltime.0.max(0) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_documented_form_is_read_and_an_ambiguous_one_is_not() {
        for (text, seconds) in
            [("90s", 90), ("1h30m", 5400), ("2d", 172_800), ("01:30:00", 5400), ("1.5h", 5400)]
        {
            assert_eq!(parse(text), Ok(Seconds(seconds)));
        }
        for (text, seconds) in [("1-00:00:00", 86_400), ("2-01:30", 178_200), ("0-12", 43_200)] {
            assert_eq!(parse(text), Ok(Seconds(seconds)));
        }
        for text in
            ["0-00:00:00", "1-", "-01:00:00", "1-2-3", "90", "0s", "-1h", "1:30", "1:99:00", "soon", ""]
        {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
