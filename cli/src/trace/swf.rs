//! The Standard Workload Format: 18 numbers to a line, `;` comments, and -1 for unknown.

use anyhow::{Context, Result, ensure};

use super::{JobName, Trace, TracedJob, lines};

const FIELDS: usize = 18;

pub fn parse(text: &str, as_hpcopt: bool) -> Result<Trace> {
    let mut trace = Trace::of_hpc_machine();
    for (number, line) in lines(text) {
        let (row, comment) = line.split_once(';').unwrap_or((line, ""));
        if !row.is_empty() && !row.starts_with('#') {
            read_row(row, as_hpcopt, &mut trace).with_context(|| format!("line {number}"))?;
        } else if let Some((key, value)) = comment.split_once(':')
            && key.trim().eq_ignore_ascii_case("MaxProcs")
        {
            trace.max_procs =
                value.split_whitespace().next().and_then(|cpus| cpus.parse().ok()).filter(|&cpus| cpus > 0);
        }
    }
    Ok(trace)
}

fn read_row(row: &str, as_hpcopt: bool, trace: &mut Trace) -> Result<()> {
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
    let [id, submit, wait, runtime, allocated, _, _, requested, walltime, _, _, user, ..] = fields;
    let (Some(id), Some(submit), Some(runtime), Some(allocated)) = (id, submit, runtime, allocated) else {
        trace.skip("no id, submit time, runtime or allocated processors");
        return Ok(());
    };
    if as_hpcopt && wait.is_none() {
        trace.skip("no wait time, which HPCOpt requires");
        return Ok(());
    }
    let cpus = requested.filter(|&cpus| cpus > 0).unwrap_or(allocated).max(1);
    let job = TracedJob::new(JobName(id as u64, None), submit, runtime, walltime, cpus)?;
    trace.jobs.push(TracedJob { user: user.map(|_| trace.users.number(words[11])), ..job });
    Ok(())
}
