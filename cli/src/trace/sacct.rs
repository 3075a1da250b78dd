//! Slurm's `sacct -P` output, read by its header row.

use anyhow::{Context, Result, bail, ensure};

use super::{JobName, Trace, TracedJob, lines};

pub const ADVICE: &str =
    "use sacct -P -X -o JobID,User,Account,Submit,Start,End,Elapsed,Timelimit,NCPUS, without -n";
/// Columns whose text may itself have a `|`, which sacct does not escape.
const FREE_TEXT: [&str; 7] =
    ["submitline", "jobname", "comment", "admincomment", "systemcomment", "constraints", "workdir"];

pub fn parse(text: &str) -> Result<Trace> {
    let mut lines = lines(text).filter(|(_, line)| !line.starts_with('#'));
    let (_, heading) = lines.next().unwrap_or_default();
    let header: Vec<_> = heading.split('|').map(|name| name.trim().to_lowercase()).collect();
    let has = |names: &[&str]| names.iter().any(|name| header.iter().any(|each| each == name));
    ensure!(
        has(&["jobid", "jobidraw"]),
        "it looks like sacct's output, but has no header row with JobID; {ADVICE}"
    );
    ensure!(has(&["submit"]), "it has no column Submit; {ADVICE}");
    ensure!(
        has(&["elapsedraw", "elapsed"]) || has(&["start"]) && has(&["end"]),
        "it has no column Elapsed; {ADVICE}"
    );
    ensure!(has(&["alloccpus", "ncpus", "reqcpus"]), "it has no column NCPUS; {ADVICE}");

    let mut trace = Trace::of_hpc_machine();
    // Outputs that were joined have the header again.
    for (number, line) in lines.filter(|(_, line)| *line != heading) {
        let read = split(line, &header).and_then(|cells| Row { header: &header, cells }.read(&mut trace));
        read.with_context(|| format!("line {number}"))?;
    }
    Ok(trace)
}

/// A row's surplus bars are given to the free-text columns in the way that leaves the most other
/// cells well-formed.
fn split<'l>(line: &'l str, header: &[String]) -> Result<Vec<&'l str>> {
    super::check_length(line.len())?;
    let cells: Vec<_> = line.split('|').map(str::trim).collect();
    let is_free = |name: &String| FREE_TEXT.contains(&name.as_str());
    let surplus = match cells.len().checked_sub(header.len()) {
        Some(0) => return Ok(cells),
        Some(surplus) if header.iter().any(is_free) => surplus,
        _ => bail!("it has {} fields, and the header has {}", cells.len(), header.len()),
    };
    // By the bars used up so far: how many cells are well-formed, and the cells.
    let mut readings: Vec<Option<(usize, Vec<&str>)>> = vec![None; surplus + 1];
    readings[0] = Some(Default::default());
    for (column, name) in header.iter().enumerate() {
        for used in 0..=surplus {
            if is_free(name) && used > 0 && readings[used - 1] > readings[used] {
                readings[used] = readings[used - 1].clone();
            }
        }
        for ((sound, row), cell) in readings
            .iter_mut()
            .zip(&cells[column..])
            .filter_map(|(reading, cell)| Some((reading.as_mut()?, cell)))
        {
            *sound += usize::from(is_well_formed(name, cell));
            row.push(cell);
        }
    }
    Ok(readings.pop().flatten().unwrap_or_default().1)
}

fn is_well_formed(column: &str, text: &str) -> bool {
    match column {
        "submit" | "start" | "end" => time(text).is_some(),
        "elapsed" | "timelimit" => duration(text).is_some(),
        "alloccpus" | "ncpus" | "reqcpus" | "elapsedraw" | "timelimitraw" | "uid" => count(text).is_some(),
        "jobid" | "jobidraw" => text.starts_with(|first: char| first.is_ascii_digit()),
        _ => false,
    }
}

struct Row<'a> {
    header: &'a [String],
    cells: Vec<&'a str>,
}

impl<'a> Row<'a> {
    fn cell(&self, name: &str) -> Option<&'a str> {
        Some(self.cells[self.header.iter().position(|each| each == name)?])
    }

    fn known(&self, name: &str) -> Option<&'a str> {
        let blanks = ["", "Unknown", "None", "UNLIMITED", "Partition_Limit", "INVALID"];
        self.cell(name).filter(|text| !blanks.iter().any(|blank| blank.eq_ignore_ascii_case(text)))
    }

    fn value(&self, name: &str, read: fn(&str) -> Option<i64>) -> Result<Option<i64>> {
        self.known(name)
            .map(|text| read(text).with_context(|| format!("cannot read {text:?} in the column {name}")))
            .transpose()
    }

    fn read(&self, trace: &mut Trace) -> Result<()> {
        let id = self.known("jobid").or(self.known("jobidraw")).context("it has no JobID")?;
        if id.contains('.') {
            trace.skip("a step of a job, not a job");
            return Ok(());
        }
        let (submit, start, end) =
            (self.value("submit", time)?, self.value("start", time)?, self.value("end", time)?);
        let elapsed = self.value("elapsedraw", count)?.or(self.value("elapsed", duration)?);
        let runtime = elapsed.or(end.zip(start).map(|(end, start)| end - start));
        let sizes =
            [self.value("alloccpus", count)?, self.value("ncpus", count)?, self.value("reqcpus", count)?];
        let unfinished = self.cell("start").is_some() && start.is_none()
            || self.cell("end").is_some() && end.is_none()
            || self.cell("state").is_some_and(|state| ["PENDING", "RUNNING", "SUSPENDED"].contains(&state))
            || sizes[0].or(sizes[1]) == Some(0);
        let cpus = sizes.into_iter().flatten().find(|&cpus| cpus > 0);
        if unfinished {
            trace.skip("never started, or not yet ended");
            return Ok(());
        }
        let (submit, runtime) = (submit.context("it has no Submit")?, runtime.context("it has no Elapsed")?);
        let cpus = cpus.context("it has no number of CPUs")?;
        let minutes = self.value("timelimitraw", count)?.map(|minutes| minutes.saturating_mul(60));
        let job = TracedJob::new(
            JobName::parse(id),
            submit,
            runtime,
            minutes.or(self.value("timelimit", duration)?),
            cpus,
        )?;
        let user = self.known("user").or(self.known("uid")).map(|name| trace.users.number(name));
        let project = self.known("account").map(|name| trace.projects.number(name));
        trace.jobs.push(TracedJob { user, project, ..job });
        Ok(())
    }
}

/// A whole number; sacct shortens large ones, as in `1.50K`.
fn count(text: &str) -> Option<i64> {
    text.parse().ok().or_else(|| Some((text.strip_suffix('K')?.parse::<f64>().ok()? * 1024.0).round() as i64))
}

/// `2021-10-05T11:26:12`, or seconds since the epoch. sacct names no zone, so it is taken as UTC.
fn time(text: &str) -> Option<i64> {
    let civil = || {
        Some(text.parse::<jiff::civil::DateTime>().ok()?.to_zoned(jiff::tz::TimeZone::UTC).ok()?.timestamp())
    };
    text.parse().ok().or_else(|| Some(text.parse::<jiff::Timestamp>().ok().or_else(civil)?.as_second()))
}

/// `[days-][hours:]minutes:seconds`.
fn duration(text: &str) -> Option<i64> {
    let (days, clock) = text.split_once('-').unwrap_or(("0", text));
    let parts: Option<Vec<u32>> = clock.split('.').next()?.split(':').map(|part| part.parse().ok()).collect();
    let parts = parts.filter(|parts| parts.len() == 3 || parts.len() == 2 && !text.contains('-'))?;
    Some(
        i64::from(days.parse::<u32>().ok()?) * 86_400
            + parts.iter().fold(0, |sum, &part| sum * 60 + i64::from(part)),
    )
}
