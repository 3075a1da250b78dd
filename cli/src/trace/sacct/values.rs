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

/// What a whole job had, besides its CPUs.
#[derive(Default)]
pub struct Tres {
    pub gpus: i64,
    /// In bytes.
    pub memory: i64,
    pub nodes: Option<i64>,
}

/// `cpu=4,mem=62.50G,node=1,gres/gpu=2,gres/gpu:a100=2`.
pub fn tres(text: &str) -> Option<Tres> {
    let (mut tres, mut gpus_of_types) = (Tres::default(), 0i64);
    for entry in text.split(',') {
        match entry.trim().split_once('=')? {
            ("gres/gpu", amount) => tres.gpus = count(amount)?,
            (name, amount) if name.starts_with("gres/gpu:") => {
                gpus_of_types = gpus_of_types.checked_add(count(amount)?)?
            }
            ("mem", amount) => tres.memory = bytes(amount)?,
            ("node", amount) => tres.nodes = Some(count(amount)?),
            _ => {}
        }
    }
    // Either may be missing, and the count with no type includes those with one.
    Some(Tres { gpus: tres.gpus.max(gpus_of_types), ..tres })
}

/// The GPUs in `gpu:2,mic:1`, `gpu:a100` or `gpu:a100:2(IDX:0-1)`, as Slurm wrote them before 20.11.
pub fn gpus_in_gres(text: &str) -> i64 {
    let entries = text.split(',').filter_map(|entry| entry.split('(').next());
    let of_gpus = entries.filter(|entry| entry.split(':').next() == Some("gpu"));
    of_gpus
        .map(|entry| {
            entry.rsplit(':').next().and_then(|count| count.parse::<u32>().ok()).map_or(1, i64::from)
        })
        .sum()
}

/// The units are binary, and a bare number is of mebibytes.
fn bytes(text: &str) -> Option<i64> {
    let unit = if text.ends_with(|last: char| last.is_ascii_digit()) { "Mi" } else { "i" };
    thorq_advisor::units::parse_whole(&format!("{text}{unit}")).ok()
}
