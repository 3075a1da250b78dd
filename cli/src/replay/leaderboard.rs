//! The results of a replay, as a table and as JSON.

use serde_json::{Value, json};

use super::columns::columns;
use super::{Replay, Run};
use crate::output;

/// The best p95 first; those that are not to be trusted last.
pub fn ranked(replay: &Replay) -> Vec<&Run> {
    let mut runs: Vec<_> = replay.runs.iter().collect();
    runs.sort_by(|a, b| {
        a.problem()
            .is_some()
            .cmp(&b.problem().is_some())
            .then(a.metrics.p95_bsld.total_cmp(&b.metrics.p95_bsld))
    });
    runs
}

pub fn status(run: &Run) -> &'static str {
    match (&run.schedule.failure, run.schedule.violations) {
        (Some(_), _) => "error",
        (None, 1..) => "invariant_violation",
        (None, 0) => "ok",
    }
}

pub fn title(replay: &Replay) -> String {
    let scenario = &replay.admitted.scenario;
    let nodes: usize = scenario.pools.iter().map(|pool| pool.nodes.len()).sum();
    let on_nodes = if nodes > 1 { format!(" in {nodes} nodes") } else { String::new() };
    format!(
        "{}: {} on {} CPUs{on_nodes}",
        replay.name,
        output::count(scenario.jobs.len(), "job"),
        scenario.capacity().as_cpus()
    )
}

/// What a reader of the figures must know.
pub fn notes(replay: &Replay) -> Vec<String> {
    let (admitted, flattered) = (&replay.admitted, replay.admitted.runtime_as_estimate);
    let estimates = (flattered > 0).then(|| {
        format!("{flattered} with no estimate: the true runtime stands in, which flatters a policy.")
    });
    let oracle = replay
        .oracle
        .then(|| "With the oracle: policies saw the true ends of running jobs, as no cluster can.".into());
    let has_volunteers = admitted.scenario.jobs.iter().any(|job| job.preemptible.is_some());
    let idle = match (admitted.scenario.preempts(), has_volunteers) {
        (true, false) => Some("No job is preemptible, so none is stopped; see --preemptible.".into()),
        (false, true) if admitted.scenario.windows.is_empty() => {
            Some("No pool preempts, so no job is stopped; see --preempt.".into())
        }
        _ => None,
    };
    let windows = (!admitted.scenario.windows.is_empty()).then(|| note_on_windows(replay));
    admitted.notes().into_iter().chain(estimates).chain(oracle).chain(idle).chain(windows).collect()
}

fn note_on_windows(replay: &Replay) -> String {
    let scenario = &replay.admitted.scenario;
    let first_submit = scenario.jobs.first().map(|job| job.submit).unwrap_or_default();
    let last_end = replay.runs.iter().flat_map(|run| &run.schedule.runs).map(|run| run.end).max();
    let mut openings = scenario.windows.iter().filter_map(|window| window.times.after(first_submit).next());
    if openings.any(|(opens, _)| Some(opens) <= last_end.map(|end| end + scenario.longest_walltime())) {
        let lead = thorq_crds::walltime::format(scenario.longest_walltime());
        format!(
            "The CPU-hours saved are against cordoning each NodeWindow's nodes {lead} ahead, the longest walltime."
        )
    } else {
        let began = jiff::Timestamp::from_second(first_submit.0).unwrap_or_default();
        format!("No NodeWindow opens during the trace, which begins at {began}.")
    }
}

pub fn table(replay: &Replay) -> String {
    let notes: String = notes(replay).iter().map(|note| format!("{note}\n")).collect();
    let columns = columns(replay, &ranked(replay));
    let header: Vec<_> = columns.iter().map(|column| column.name).collect();
    let row = |nth: usize| columns.iter().map(|column| column.cells[nth].clone()).collect();
    format!("{}\n{notes}\n{}", title(replay), output::table(&header, (0..replay.runs.len()).map(row)))
}

/// In the shape of HPCOpt's `policy_matrix.json`, and in the order that the policies were named.
pub fn json(replay: &Replay) -> Vec<Value> {
    let admitted = &replay.admitted;
    let entry = |run: &Run| {
        let metrics = &run.metrics;
        let mut result = json!({
            "status": status(run),
            "problem": run.problem(),
            "jobs": admitted.ids.len(),
            "capacity_cpus": admitted.scenario.capacity().as_cpus(),
            "oracle": replay.oracle,
            "skipped_jobs": admitted.skipped.values().sum::<u64>(),
            "skipped": admitted.skipped,
            "runtime_as_estimate": admitted.runtime_as_estimate,
            "wall_time_sec": run.took.as_secs_f64(),
            "invariant_violations": run.schedule.violations,
            "metrics": {
                "job_count": metrics.job_count,
                "p95_bsld": metrics.p95_bsld,
                "mean_wait_sec": metrics.mean_wait_sec,
                "p95_wait_sec": metrics.p95_wait_sec,
                "max_wait_sec": metrics.max_wait_sec,
                "utilization_cpu": metrics.utilization_cpu,
                "utilization_gpu": metrics.utilization_gpu,
                "makespan_sec": metrics.makespan_sec,
                "throughput": metrics.throughput,
                "preemptions": metrics.preemptions,
                "wasted_cpu": metrics.wasted_cpu,
            },
            "objective_metrics": {
                "starved_rate": metrics.starved_rate,
                "starved_jobs": metrics.starved_jobs,
                "jain": metrics.jain,
                "jain_slowdown": metrics.jain_slowdown,
            },
        });
        if let Some(hours) = run.saved_cpu_hours {
            result["metrics"]["cpu_hours_saved_against_cordon"] = json!(hours);
        }
        json!({"trace": replay.name, "policy": run.policy, "result": result})
    };
    replay.runs.iter().map(entry).collect()
}
