//! When a batch of jobs would finish.

use anyhow::{Context, Result, bail};
use jiff::SignedDuration;
use serde_json::json;
use thorq_advisor::units::{parse_millis, parse_whole};
use thorq_crds::requests::{Amounts, CPU};
use thorq_crds::walltime;
use thorq_policy::{Priority, Seconds};

use super::{Answer, Model};
use crate::trace::{JobName, TracedJob};

/// When a batch of similar jobs would finish
#[derive(clap::Args)]
pub struct Args {
    /// The project that submits it
    project: String,
    /// How many jobs it has
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    jobs: u32,
    /// How many pods each job has
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    pods: u32,
    /// The CPUs of each pod
    #[arg(long, default_value = "1", value_parser = parse_millis)]
    cpus: i64,
    /// What else each pod asks for, such as memory=8Gi or nvidia.com/gpu=1; may be repeated
    #[arg(long, value_name = "NAME=AMOUNT", value_parser = request)]
    request: Vec<(String, i64)>,
    /// How long each job takes
    #[arg(long, value_name = "TIME", value_parser = walltime::parse)]
    runtime: Seconds,
    /// Its queue [default: the default one]
    #[arg(long)]
    queue: Option<String>,
    /// Its priority
    #[arg(long, default_value = "medium")]
    priority: Priority,
    /// How long after the start of the trace, or from now, it is submitted [default: at once]
    #[arg(long, value_name = "TIME", value_parser = walltime::parse)]
    after: Option<Seconds>,
}

fn request(text: &str) -> Result<(String, i64)> {
    let (name, amount) = text.split_once('=').context("use NAME=AMOUNT")?;
    Ok((name.into(), if name == CPU { parse_millis(amount)? } else { parse_whole(amount)? }))
}

pub fn answer(args: &Args, mut model: Model) -> Result<Answer> {
    model.project(&args.project)?;
    let queues: Vec<_> =
        model.site.catalog.sound_queues().map(|(_, terms)| terms.queue.name.as_str()).collect();
    if let Some(name) = args.queue.as_deref().filter(|name| !queues.contains(name)) {
        bail!("there is no queue {name}; use one of: {}", queues.join(", "));
    }
    let (submit, trace) = (model.start + args.after.unwrap_or_default(), &mut model.trace);
    let requests: Amounts = [(CPU.into(), args.cpus)].into_iter().chain(args.request.clone()).collect();
    let job = TracedJob {
        demand: trace.demands.number(&requests),
        project: Some(trace.projects.number(&args.project)),
        queue: args.queue.as_ref().map(|name| trace.queues.number(name)),
        priority: args.priority,
        ..TracedJob::new(
            JobName::parse("0"),
            submit.0,
            args.runtime.0,
            Some(args.runtime.0),
            args.pods.into(),
        )?
    };
    let ids: Vec<_> = (1..=args.jobs).map(|nth| JobName::parse(&format!("of-the-batch-{nth}"))).collect();
    trace.add(ids.iter().map(|id| TracedJob { id: id.clone(), ..job.clone() }));

    let (admitted, schedule) = model.simulate(false)?;
    let Some(first) = admitted.ids.iter().position(|id| *id == ids[0]) else {
        bail!("the batch could not run: {}", admitted.notes().join(" "));
    };
    let starts = || schedule.starts[first..][..ids.len()].iter().flatten().map(|&start| start - submit);
    let (begins, last) = starts().min().zip(starts().max()).context("the batch would never start")?;
    let takes = Seconds(last.0 + args.runtime.0);
    let from_now = SignedDuration::from_secs(takes.0 + args.after.unwrap_or_default().0);
    let now = jiff::Timestamp::from_second(jiff::Timestamp::now().as_second())?;
    let at = if model.is_live { now.checked_add(from_now).ok() } else { None };
    let text = format!(
        "The batch would start {}, and finish {} after it is submitted{}.\n",
        if begins.0 == 0 { "at once".into() } else { format!("after {}", walltime::format(begins)) },
        walltime::format(takes),
        at.map(|at| format!(", at {at}")).unwrap_or_default()
    );
    let json = json!({"startsAfterSeconds": begins, "finishesAfterSeconds": takes, "finishesAt": at});
    let others = model.is_live.then(|| "No other job is taken to arrive meanwhile.".into());
    Ok(Answer { text, json, notes: model.notes(&admitted).into_iter().chain(others).collect() })
}
