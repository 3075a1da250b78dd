//! Gathers what is known of a finished task, and puts it to the advisor.

use std::time::Duration;

use jiff::Timestamp;
use thorq_advisor::units::Bytes;
use thorq_advisor::{Advice, Outcome, PodRequests, Queue, Report, Run, Source, recommend};
use thorq_crds::names::annotation;
use thorq_crds::task::Ending;

use super::advice_by_set::advise_by_set;
use crate::cache::{Cache, DroppedRuns};
use crate::record::{PodRun, Record, seconds_between};

pub struct Verdict {
    pub run: Run,
    /// The memory with which a pod was killed, though a retry may have succeeded.
    pub killed_at: Option<Bytes>,
    pub advice: Advice,
    /// There is no recommendation because the usage report cannot be read.
    pub malformed: bool,
}

/// Pods that are advised on together: all of a Job's, or one pod set of a workload.
pub struct Advised<'a> {
    pub runs: Vec<&'a PodRun>,
    pub dropped: DroppedRuns,
    /// How many there were at once.
    pub pods: u32,
    /// Their size and price.
    pub queue: Queue,
    /// The usage report in the task's annotation, if that speaks of these pods.
    pub usage: Option<&'a String>,
    /// Their job has larger pods.
    pub are_minor: bool,
}

pub fn advise(cache: &Cache, task: &Record, now: Timestamp) -> Verdict {
    if let Some(verdict) = advise_by_set(cache, task, now) {
        return verdict;
    }
    let queue = task.admission.queue.clone();
    let all = Advised {
        runs: cache.runs(task).collect(),
        dropped: cache.dropped_runs(task),
        pods: task.job().map_or(1, |job| job.width).clamp(1, queue.max_pods()),
        queue,
        usage: task.usage.as_ref(),
        are_minor: false,
    };
    advise_on(cache, task, all, now)
}

pub fn advise_on(cache: &Cache, task: &Record, advised: Advised, now: Timestamp) -> Verdict {
    let Advised { runs, dropped, pods, queue, usage, are_minor } = advised;
    let (admission, catalog) = (&task.admission, &cache.declared.catalog);
    let (elapsed, rounds) = time_on_nodes(task, &runs, dropped, pods, now);
    let sampled = cache.samples.report(&runs, elapsed, now);
    let (source, report) = best_report(usage, &runs, elapsed, sampled.as_ref().ok());
    // A report may be of work that the job had done on another queue, as a CI job has on Thor.
    let elsewhere = report.as_ref().ok().and_then(|usage| usage.ran_on.clone());
    let elsewhere = elsewhere.filter(|name| *name != queue.name).map(|name| {
        let found = catalog.sound_queues().find(|(_, terms)| terms.queue.name == name);
        found
            .map(|(_, terms)| &terms.queue)
            .ok_or(format!("the usage report's ranOn is {name}, which is no queue"))
    });
    let (report, elsewhere) = match elsewhere.transpose() {
        Ok(queue) => (report, queue),
        Err(problem) => (Err(problem), None),
    };
    let problem = report.as_ref().err().cloned();
    let mut usage = report.unwrap_or_else(|_| Report::elapsed_only(elapsed));

    let killed_at = runs.iter().filter_map(|run| run.oom_killed_at).max();
    let outcome = match (task.task.ending, killed_at) {
        _ if problem.is_some() => Outcome::Failed,
        (Some(Ending::Succeeded), _) => Outcome::Succeeded,
        _ if elsewhere.is_some() => Outcome::Failed,
        (_, Some(had)) => Outcome::OutOfMemory(had),
        (_, None) => Outcome::Failed,
    };
    if killed_at.is_some() && elsewhere.is_none() {
        // The try that was killed used more than any report says.
        usage.subgraphs.iter_mut().for_each(|subgraph| subgraph.memory = None);
    }
    let namespace = &task.target.key.namespace;
    let barred = catalog
        .sound_queues()
        .filter(|(queue, _)| catalog.excluding_keyword(&queue.spec.pool, namespace).is_some());
    let mut run = Run {
        outcome,
        max_slowdown: admission.max_slowdown,
        barred_queues: barred.map(|(_, terms)| terms.queue.name.clone()).collect(),
        ..Run::new(elsewhere.unwrap_or(&queue).clone(), usage, source)
    };
    if elsewhere.is_none() {
        run.workers = run.usage.workers.unwrap_or(pods * queue.workers_per_pod);
        run.elastic = admission.elastic && !are_minor;
        // An annotation speaks of the whole job, and the other sources of one pod.
        run.rounds = if source == Source::Annotation && problem.is_none() { 1.0 } else { rounds };
        run.resources = runs.first().map_or(run.resources, |pod| pod.extended_resources());
        let factor = |pod: &PodRequests| pod.price_factor(&queue, &queue);
        let requests = runs.iter().map(|pod| PodRequests { is_minor: are_minor, ..pod.requests.clone() });
        run.pod = requests.max_by(|a, b| factor(a).total_cmp(&factor(b)));
    }
    let queues: Vec<_> = catalog.sound_queues().map(|(_, terms)| terms.queue.clone()).collect();
    let mut advice = recommend(&run, &queues);
    if let (Source::Requests, Outcome::Succeeded, Err(why)) = (source, outcome, sampled) {
        advice.reason = format!("{why}: {}", advice.reason);
    }
    if task.task.ending == Some(Ending::Failed) {
        let of_last_pod = runs.iter().filter(|run| run.failure.is_some()).max_by_key(|run| run.started);
        advice.failure =
            task.job().and_then(|job| job.failure.clone()).or_else(|| of_last_pod?.failure.clone());
    }
    if let (Outcome::Failed, Some(failure)) = (outcome, &advice.failure) {
        advice.reason = format!("the job {failure}, so its usage says little about a whole run");
    }
    if let Some(had) = killed_at
        && outcome == Outcome::Succeeded
    {
        advice.reason += &format!("; one try ran out of memory with {had}");
    }
    Verdict {
        run,
        killed_at,
        malformed: problem.is_some(),
        advice: Advice { reason: problem.unwrap_or(advice.reason.clone()), ..advice },
    }
}

/// The time of the longest pod, and how many such times each of the job's `places` was in use.
fn time_on_nodes(
    task: &Record,
    runs: &[&PodRun],
    dropped: DroppedRuns,
    places: u32,
    now: Timestamp,
) -> (Duration, f64) {
    let end = task.job().and_then(|job| job.ended).unwrap_or(now);
    let spans: Vec<_> = runs.iter().map(|run| run.seconds(end)).collect();
    let Some(longest) = spans.iter().copied().reduce(f64::max) else {
        // Its pods are gone, or it never had a node. The Job's own times include its wait.
        let started = if task.task.ending == Some(Ending::Succeeded) {
            task.job().and_then(|job| job.started)
        } else {
            None
        };
        return (Duration::from_secs_f64(started.map_or(0.0, |started| seconds_between(started, end))), 1.0);
    };
    (
        Duration::from_secs_f64(longest),
        ((spans.iter().sum::<f64>() + dropped.seconds) / longest / f64::from(places)).max(1.0),
    )
}

fn best_report(
    annotated: Option<&String>,
    runs: &[&PodRun],
    elapsed: Duration,
    sampled: Option<&Report>,
) -> (Source, Result<Report, String>) {
    let read = |text: &String, place: &str| {
        Report::parse(text, Some(elapsed))
            .map_err(|problem| format!("the usage report in {place} is malformed: {problem}"))
    };
    if let Some(text) = annotated {
        return (Source::Annotation, read(text, annotation::USAGE));
    }
    let messages = runs.iter().flat_map(|run| &run.termination_messages);
    let merged = messages.map(|text| read(text, "a termination message")).reduce(|all, one| {
        let mut all = all?;
        all.merge(one?);
        Ok(all)
    });
    match (merged, sampled) {
        (Some(report), _) => (Source::TerminationMessage, report),
        (None, Some(report)) => (Source::Samples, Ok(report.clone())),
        (None, None) => (Source::Requests, Ok(Report::elapsed_only(elapsed))),
    }
}
