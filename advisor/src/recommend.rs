//! Chooses among the estimates, and says why.

use std::collections::BTreeMap;

use crate::estimate::{as_it_ran, blocked_fraction, on_queue, timed};
use crate::units::{Bytes, format_cpus};
use crate::{Advice, Estimate, Outcome, Queue, Run, Source};

const NOTE: &str = "Figures for other queues are a model's estimates, not measurements.";

/// The advice for `run`, given the queues that exist now.
pub fn recommend(run: &Run, queues: &[Queue]) -> Advice {
    let actual = as_it_ran(run);
    let others = queues.iter().filter(|queue| queue.name != run.ran_on.name);
    let mut estimates: Vec<_> = others.map(|queue| with_caution(run, queue, on_queue(run, queue))).collect();
    let mut stay = actual.clone();
    if !queues.iter().any(|queue| queue.name == run.ran_on.name) {
        stay.objection.get_or_insert_with(|| "it no longer exists".into());
    }
    estimates.push(stay);
    estimates.sort_by_cached_key(|each| {
        (
            !each.feasible,
            level(each.cost),
            level(each.seconds),
            each.queue != actual.queue,
            each.queue.clone(),
        )
    });

    let best = estimates.iter().find(|estimate| estimate.objection.is_none());
    let (recommended, reason) = match no_advice(run) {
        Some(reason) => (None, reason.to_owned()),
        None => (best, reason(run, &actual, best)),
    };
    let feasible = || estimates.iter().filter(|estimate| estimate.feasible && no_advice(run).is_none());
    let worth_trying = feasible().find(|estimate| run.spilled() && !estimate.spills);
    let queue_of = |estimate: &Estimate| queues.iter().find(|queue| queue.name == estimate.queue);
    Advice {
        ran_on: actual.queue.clone(),
        recommended: recommended.map(|estimate| estimate.queue.clone()),
        fastest: feasible()
            .min_by_key(|estimate| level(estimate.seconds))
            .map(|estimate| estimate.queue.clone()),
        worth_trying: worth_trying.map(|estimate| estimate.queue.clone()),
        source: run.source,
        reason: match worth_trying {
            Some(larger) => format!("{reason}; it spilled, and {} would hold its data", larger.queue),
            None => reason,
        },
        requests: recommended.and_then(queue_of).and_then(|queue| requests(run, queue)),
        failure: None,
        peak_memory: run.usage.peak(),
        estimates,
        note: NOTE.into(),
        pod_sets: Vec::new(),
    }
}

/// Orders figures so that those that differ only by rounding error tie.
fn level(figure: f64) -> u32 {
    (figure as f32).abs().to_bits()
}

/// Objects to a feasible queue where the evidence does not support a move to it.
fn with_caution(run: &Run, queue: &Queue, mut estimate: Estimate) -> Estimate {
    let less = |size: fn(&Queue) -> Bytes| {
        size(queue).as_f64() * f64::from(estimate.workers)
            < size(&run.ran_on).as_f64() * f64::from(run.workers)
    };
    let slowdown = estimate.seconds / (run.usage.seconds() * run.rounds);
    let caution = if run.outcome != Outcome::Succeeded {
        None
    } else if run.source == Source::Requests {
        Some("no usage was measured".into())
    } else if timed(run).any(|subgraph| subgraph.memory.is_none()) && less(|queue| queue.memory) {
        Some("it has less memory in total, and the job's was not measured".into())
    } else if run.spilled() && less(|queue| queue.row_memory) {
        Some("it has less row memory in total, and the job spilled".into())
    } else {
        let exceeded = run.max_slowdown.filter(|&most| level(slowdown) > level(most));
        exceeded.map(|most| format!("{}, over the max-slowdown of {most}", times_as_long(slowdown)))
    };
    estimate.objection = estimate.objection.or(caution);
    estimate
}

fn no_advice(run: &Run) -> Option<&'static str> {
    match run.outcome {
        Outcome::Failed => Some("the job failed, so its usage says little about a whole run"),
        Outcome::Succeeded if timed(run).next().is_none() => Some("the run took no measurable time"),
        _ => None,
    }
}

fn reason(run: &Run, actual: &Estimate, best: Option<&Estimate>) -> String {
    let Some(best) = best else {
        return match run.outcome {
            Outcome::OutOfMemory(had) => {
                format!("it ran out of memory with {had}, and no queue that suits it has more")
            }
            _ => format!("{} no longer exists, and no other queue can be recommended", actual.queue),
        };
    };
    let slowdown = times_as_long(if actual.seconds > 0.0 { best.seconds / actual.seconds } else { 1.0 });
    if let Outcome::OutOfMemory(had) = run.outcome {
        return format!("it ran out of memory with {had}; this is the cheapest queue with more, {slowdown}");
    }
    if run.source == Source::Requests {
        return format!(
            "only its requests are known, so it stays, {slowdown}; a usage report would allow a move"
        );
    }
    let saving = (100.0 * (1.0 - best.cost / actual.cost)).round();
    let price = if best.queue == actual.queue {
        "already on the cheapest queue that suits it".to_owned()
    } else if saving > 0.0 {
        format!("{saving}% cheaper")
    } else if saving < 0.0 && saving.is_finite() {
        format!("{}% dearer", -saving)
    } else {
        "about the same cost".to_owned()
    };
    let unmeasured = timed(run).any(|subgraph| subgraph.memory.is_none());
    let slowdown =
        if unmeasured { slowdown + "; with no SizePeakRowMemory, it keeps its memory" } else { slowdown };
    let caveat =
        if run.source == Source::Samples { "; it was sampled, which can miss a short peak" } else { "" };
    let slowdown = slowdown + caveat;
    match blocked_fraction(run) {
        blocked if blocked > 0.5 => format!(
            "{price}, {slowdown}; the run was mostly blocked ({:.0}% of its time), where the model is weakest",
            blocked * 100.0
        ),
        _ => format!("{price}, {slowdown}"),
    }
}

fn times_as_long(slowdown: f64) -> String {
    format!("{slowdown:.decimals$} times as long", decimals = if slowdown < 0.95 { 2 } else { 1 })
}

/// What the work container should ask for on `queue`. That is the worker's size only where a
/// measurement has chosen that size.
fn requests(run: &Run, queue: &Queue) -> Option<BTreeMap<String, String>> {
    let own = |resource: &str| run.pod.as_ref()?.work.get(resource).copied().filter(|&amount| amount > 0);
    let own_memory = own("memory").map(|bytes| Bytes(bytes as u64));
    let (cpu, memory) = match (run.source, run.outcome) {
        (Source::Requests, Outcome::OutOfMemory(limit)) => {
            // With no limit of its own, `limit` is the worker's memory.
            let had = if limit < run.ran_on.memory { limit } else { own_memory.unwrap_or(limit) };
            let memory =
                if had < run.ran_on.memory { Bytes(had.0 * 2).min(queue.memory) } else { queue.memory };
            (own("cpu").map(|own| own.min(queue.milli_cpus)), Some(memory))
        }
        (Source::Requests, _) if run.pod.is_none() => return None,
        (Source::Requests, _) => (own("cpu"), own_memory),
        _ => (Some(queue.milli_cpus), Some(queue.memory)),
    };
    let mut requests: BTreeMap<_, _> =
        run.resources.iter().map(|(name, count)| (name.clone(), count.to_string())).collect();
    requests.extend(cpu.map(|cpu| ("cpu".into(), format_cpus(cpu))));
    requests.extend(memory.map(|memory| ("memory".into(), memory.to_string())));
    (!requests.is_empty()).then_some(requests)
}
