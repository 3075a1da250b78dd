//! Prices and advises each pod set of a workload by its own size, and adds them up.

use jiff::Timestamp;
use thorq_advisor::{PodRequests, PodSetAdvice, Queue};
use thorq_crds::pod_sets::PodSet;

use super::advice::{Advised, Verdict, advise_on};
use crate::cache::Cache;
use crate::record::{PodRun, Record};

/// None unless `task` is a workload that has pod sets.
pub fn advise_by_set(cache: &Cache, task: &Record, now: Timestamp) -> Option<Verdict> {
    let (mut sets, queue) = (task.pod_sets(), &task.admission.queue);
    let all_runs: Vec<_> = cache.runs(task).collect();
    let first = sets.first()?.name.clone();
    // A Spark driver is the first set of its own job, and does not say so.
    let set_of = |run: &PodRun| run.pod_set.clone().unwrap_or_else(|| first.clone());
    sets.retain(|set| set.count > 0 || all_runs.iter().any(|run| set_of(run) == set.name));
    let weight = |set: &PodSet| set.size_in_workers(queue) * f64::from(set.count);
    let main = (0..sets.len()).max_by(|&a, &b| weight(&sets[a]).total_cmp(&weight(&sets[b])))?;

    let mut verdicts = Vec::new();
    for (nth, set) in sets.iter().enumerate() {
        let stand_in = stand_in_for_deleted(set, &all_runs, task, now);
        let is_known = |run: &PodRun| sets.iter().any(|set| set.name == set_of(run));
        let is_own = |run: &&PodRun| set_of(run) == set.name || nth == main && !is_known(run);
        let mut runs: Vec<_> = all_runs.iter().copied().filter(is_own).collect();
        if runs.is_empty() {
            runs.extend(&stand_in);
        }
        let own_queue = set.queue.as_ref().unwrap_or(queue).clone();
        let advised = Advised {
            runs,
            dropped: if nth == main { cache.dropped_runs(task) } else { Default::default() },
            pods: set.count.max(1),
            // The job pays its hourly price once.
            queue: if nth == main { own_queue } else { Queue { job_hour: 0.0, ..own_queue } },
            usage: if nth == main { task.usage.as_ref() } else { None },
            are_minor: set.is_minor(&sets, queue),
        };
        verdicts.push(advise_on(cache, task, advised, now));
    }
    Some(add_up(&sets, verdicts, main))
}

/// A set's pods may all have been deleted before the operator was restarted, as a Spark driver's executors
/// are before it ends. They are then taken to have run for as long as the job's other pods.
fn stand_in_for_deleted(set: &PodSet, others: &[&PodRun], task: &Record, now: Timestamp) -> Option<PodRun> {
    let end = task.job().and_then(|job| job.ended).unwrap_or(now);
    let longest = others.iter().max_by(|a, b| a.seconds(end).total_cmp(&b.seconds(end)))?;
    let requests = PodRequests { work: set.requests.clone(), whole: set.requests.clone(), is_minor: false };
    Some(PodRun { started: longest.started, worked: longest.worked, requests, ..PodRun::default() })
}

/// The verdict of the `main` set, with the cost of the others in each of its estimates.
fn add_up(sets: &[PodSet], mut verdicts: Vec<Verdict>, main: usize) -> Verdict {
    let each = sets.iter().zip(&verdicts);
    let of_sets: Vec<_> =
        each.map(|(set, own)| PodSetAdvice::new(set.name.clone(), set.count, &own.advice)).collect();
    let mut whole = verdicts.swap_remove(main);
    if verdicts.is_empty() {
        return whole;
    }
    let others: f64 = verdicts.iter().filter_map(|other| other.advice.cost()).sum();
    let advice = &mut whole.advice;
    advice.estimates.iter_mut().for_each(|estimate| estimate.cost += others);
    advice.failure =
        advice.failure.take().or_else(|| verdicts.into_iter().find_map(|other| other.advice.failure));
    advice.reason = format!("for pod set {}: {}", sets[main].name, advice.reason);
    advice.pod_sets = of_sets;
    whole
}
