//! The Standard Workload Format: 18 numbers to a line, `;` comments, and -1 for unknown.

use std::collections::{BTreeMap, HashSet};

use anyhow::{Context, Result, ensure};

use super::{JobName, Trace, TracedJob, lines};

const FIELDS: usize = 18;
/// The statuses of a row that is one part of a job that was swapped out or checkpointed.
const PARTIAL: std::ops::RangeInclusive<i64> = 2..=4;

const A_PART: &str = "a part of a job, not a job";

/// The fields of a row that are used.
struct Row<'a> {
    id: Option<i64>,
    submit: Option<i64>,
    wait: Option<i64>,
    runtime: Option<i64>,
    allocated: Option<i64>,
    requested: Option<i64>,
    walltime: Option<i64>,
    status: Option<i64>,
    user: Option<&'a str>,
}

pub fn parse(text: &str, as_hpcopt: bool) -> Result<Trace> {
    let mut trace = Trace::of_hpc_machine();
    // By id: the job's first part with the runtime of all, and the number of its line.
    let mut parts: BTreeMap<i64, (Row, usize)> = BTreeMap::new();
    for (number, line) in lines(text) {
        let (row, comment) = line.split_once(';').unwrap_or((line, ""));
        if !row.is_empty() && !row.starts_with('#') {
            let row = Row::read(row).with_context(|| format!("line {number}"))?;
            match row.id {
                Some(id) if row.status.is_some_and(|status| PARTIAL.contains(&status)) => {
                    if let Some((first, _)) = parts.get_mut(&id) {
                        first.runtime =
                            first.runtime.map(|so_far| so_far.saturating_add(row.runtime.unwrap_or(0)));
                        trace.skip(A_PART);
                    } else {
                        parts.insert(id, (row, number));
                    }
                }
                _ => row.add_to(&mut trace, as_hpcopt).with_context(|| format!("line {number}"))?,
            }
        } else if let Some((key, value)) = comment.split_once(':')
            && key.trim().eq_ignore_ascii_case("MaxProcs")
        {
            trace.max_procs =
                value.split_whitespace().next().and_then(|cpus| cpus.parse().ok()).filter(|&cpus| cpus > 0);
        }
    }
    if parts.is_empty() {
        return Ok(trace);
    }
    // Some logs have a summary row beside the parts, and some have the parts alone.
    let summarised: HashSet<_> = trace.jobs.iter().map(|job| job.id.0).collect();
    for (id, (whole, number)) in parts {
        if summarised.contains(&(id as u64)) {
            trace.skip(A_PART);
        } else {
            whole.add_to(&mut trace, as_hpcopt).with_context(|| format!("line {number}"))?;
        }
    }
    Ok(trace)
}

impl<'a> Row<'a> {
    fn read(row: &'a str) -> Result<Self> {
        super::check_length(row.len())?;
        let (mut words, mut count) = ([""; FIELDS], 0);
        for word in row.split_ascii_whitespace() {
            words[count.min(FIELDS - 1)] = word;
            count += 1;
        }
        ensure!(count == FIELDS, "an SWF row has {FIELDS} fields, and this has {count}");
        let mut fields = [None; FIELDS];
        for (at, word) in words.iter().enumerate() {
            let real =
                || word.parse::<f64>().ok().filter(|real| real.is_finite()).map(|real| real.floor() as i64);
            let number = word
                .parse()
                .ok()
                .or_else(real)
                .with_context(|| format!("field {} is {word:?}, not a number", at + 1))?;
            fields[at] = Some(number).filter(|&number: &i64| number >= 0);
        }
        let [id, submit, wait, runtime, allocated, _, _, requested, walltime, _, status, user, ..] = fields;
        Ok(Self {
            id,
            submit,
            wait,
            runtime,
            allocated,
            requested,
            walltime,
            status,
            user: user.map(|_| words[11]),
        })
    }

    fn add_to(self, trace: &mut Trace, as_hpcopt: bool) -> Result<()> {
        let Self { id, submit, wait, runtime, allocated, requested, walltime, user, .. } = self;
        let (Some(id), Some(submit), Some(runtime), Some(allocated)) = (id, submit, runtime, allocated)
        else {
            trace.skip("no id, submit time, runtime or allocated processors");
            return Ok(());
        };
        if as_hpcopt && wait.is_none() {
            trace.skip("no wait time, which HPCOpt requires");
            return Ok(());
        }
        let cpus = requested.filter(|&cpus| cpus > 0).unwrap_or(allocated).max(1);
        let job = TracedJob::new(JobName(id as u64, None), submit, runtime, walltime, cpus)?;
        trace.jobs.push(TracedJob { user: user.map(|name| trace.users.number(name)), ..job });
        Ok(())
    }
}
