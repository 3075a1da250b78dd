//! Numbers and times, as sacct writes them.

/// A whole number; sacct shortens large ones, as in `1.50K`.
pub fn count(text: &str) -> Option<i64> {
    text.parse().ok().or_else(|| Some((text.strip_suffix('K')?.parse::<f64>().ok()? * 1024.0).round() as i64))
}

/// `2021-10-05T11:26:12`, or seconds since the epoch. sacct names no zone, so it is taken as UTC.
pub fn time(text: &str) -> Option<i64> {
    let civil = || {
        Some(text.parse::<jiff::civil::DateTime>().ok()?.to_zoned(jiff::tz::TimeZone::UTC).ok()?.timestamp())
    };
    text.parse().ok().or_else(|| Some(text.parse::<jiff::Timestamp>().ok().or_else(civil)?.as_second()))
}

/// `[days-][hours:]minutes:seconds`.
pub fn duration(text: &str) -> Option<i64> {
    let (days, clock) = text.split_once('-').unwrap_or(("0", text));
    let parts: Option<Vec<u32>> = clock.split('.').next()?.split(':').map(|part| part.parse().ok()).collect();
    let parts = parts.filter(|parts| parts.len() == 3 || parts.len() == 2 && !text.contains('-'))?;
    Some(
        i64::from(days.parse::<u32>().ok()?) * 86_400
            + parts.iter().fold(0, |sum, &part| sum * 60 + i64::from(part)),
    )
}
