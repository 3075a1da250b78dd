//! thorq's own format: one JSON object to a line, with times in seconds.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use thorq_advisor::units::{parse_millis, parse_whole};
use thorq_crds::admission::WithinLabel;
use thorq_crds::preemption::Volunteer;
use thorq_crds::requests::{Amounts, CPU};
use thorq_policy::Seconds;

use super::{JobName, LONGEST_ROW, MOST_SECONDS, Trace, TracedJob, check_length, lines};

const MOST_UNKNOWN_FIELDS_NAMED: usize = 20;

#[derive(Deserialize)]
struct Row<'a> {
    id: Value,
    submit: f64,
    runtime: f64,
    requests: BTreeMap<String, Quantity>,
    walltime: Option<f64>,
    pods: Option<f64>,
    completions: Option<f64>,
    project: Option<Value>,
    queue: Option<Value>,
    pool: Option<Value>,
    user: Option<Value>,
    priority: Option<String>,
    preemptible: Option<Value>,
    within: Option<String>,
    within_wait: Option<f64>,
    #[serde(borrow)]
    cluster: Option<&'a RawValue>,
    /// It is for people.
    #[serde(rename = "name")]
    _name: Option<Value>,
}

/// Reads a long row with no memory spent on it.
#[derive(Deserialize)]
struct ClusterAlone<'a> {
    #[serde(borrow)]
    cluster: &'a RawValue,
}

pub fn parse(text: &str) -> Result<Trace> {
    let mut trace = Trace::default();
    for (number, line) in lines(text).filter(|(_, line)| !line.starts_with('#')) {
        read_row(line, &mut trace).with_context(|| format!("line {number}"))?;
    }
    Ok(trace)
}

fn read_row(line: &str, trace: &mut Trace) -> Result<()> {
    if line.len() > LONGEST_ROW {
        let cluster = serde_json::from_str(line).map_or(0, |row: ClusterAlone| row.cluster.get().len());
        check_length(line.len() - cluster)?;
    }
    // serde_json counts lines within the row, which would contradict ours.
    let plain = |error: &dyn ToString| anyhow!(error.to_string().replace(" at line 1 ", " at "));
    let mut json = serde_json::Deserializer::from_str(line);
    let mut note = |path: serde_ignored::Path| {
        if trace.unknown_fields.len() < MOST_UNKNOWN_FIELDS_NAMED {
            trace.unknown_fields.insert(path.to_string());
        }
    };
    let row: Row = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(&mut json, &mut note))
        .map_err(|error| plain(&error))?;
    json.end().map_err(|error| plain(&error))?;
    let amount = |(name, quantity): (String, Quantity)| {
        let amount = if name == CPU { parse_millis(&quantity.0) } else { parse_whole(&quantity.0) };
        amount.with_context(|| format!("requests.{name}")).map(|amount| (name, amount))
    };
    let mut requests: Amounts = row.requests.into_iter().map(amount).collect::<Result<_>>()?;
    requests.retain(|_, amount| *amount > 0);

    let id = JobName::parse(&name("id", Some(row.id))?.context("it has no id")?);
    let whole = |seconds: f64| if seconds < 0.0 { seconds.floor() } else { seconds.ceil() } as i64;
    let job = TracedJob::new(
        id,
        row.submit.floor() as i64,
        whole(row.runtime),
        row.walltime.map(whole),
        count("pods", row.pods)?.unwrap_or(1),
    )?;
    let job = TracedJob {
        demand: trace.demands.number(&requests),
        user: name("user", row.user)?.map(|name| trace.users.number(&name)),
        project: name("project", row.project)?.map(|name| trace.projects.number(&name)),
        queue: name("queue", row.queue)?.map(|name| trace.queues.number(&name)),
        pool: name("pool", row.pool)?.map(|name| trace.pools.number(&name)),
        priority: row.priority.as_deref().map(str::parse).transpose()?.unwrap_or_default(),
        preemptible: volunteer(row.preemptible)?.map(Into::into),
        within: within(row.within, row.within_wait.map(whole))?.map(|within| trace.withins.number(&within)),
        ..job
    };
    trace.jobs.push(match count("completions", row.completions)? {
        Some(completions) => job.into_sweep(completions)?,
        None => job,
    });
    // Where histories have been joined, the last is the latest.
    if let Some(items) = row.cluster {
        ensure!(items.get().starts_with('['), "cluster should be a list of manifests");
        trace.cluster = Some(format!(r#"{{"items": {items}}}"#));
    }
    Ok(())
}

fn name(field: &str, value: Option<Value>) -> Result<Option<String>> {
    match value {
        None | Some(Value::Null) => Ok(None),
        Some(Value::String(text)) => Ok(Some(text).filter(|text| !text.is_empty())),
        Some(Value::Number(number)) => Ok(Some(number.to_string().trim_end_matches(".0").into())),
        Some(other) => bail!("{field} is {other}, and should be a string or a number"),
    }
}

fn volunteer(value: Option<Value>) -> Result<Option<Volunteer>> {
    match value {
        None | Some(Value::Bool(false)) => Ok(None),
        Some(Value::String(word)) if word.trim().is_empty() => Ok(None),
        Some(other) => {
            let unknown = || format!("preemptible is {other}, and should be {}", Volunteer::WORDS);
            other.as_str().and_then(Volunteer::named).map(Some).with_context(unknown)
        }
    }
}

fn within(label: Option<String>, wait: Option<i64>) -> Result<Option<WithinLabel>> {
    let label = label.map(|label| label.trim().to_owned()).filter(|label| !label.is_empty());
    if let Some(wait) = wait {
        ensure!(label.is_some(), "within_wait needs within, which is a label of the pool's topology");
        ensure!(
            (0..=MOST_SECONDS).contains(&wait),
            "within_wait is {wait}, and should be from 0 to {MOST_SECONDS} seconds"
        );
    }
    Ok(label.map(|label| WithinLabel { label, wait_sec: wait.map(Seconds) }))
}

/// pandas writes a whole number as `2.0` if its column has a gap.
fn count(field: &str, number: Option<f64>) -> Result<Option<i64>> {
    match number {
        Some(number) if number.fract() != 0.0 => bail!("{field} is {number}, and should be a whole number"),
        _ => Ok(number.map(|number| number as i64)),
    }
}
