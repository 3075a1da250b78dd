//! The results of a replay, as a table and as JSON.

use serde_json::{Value, json};

use super::{Replay, Run};
use crate::output;

/// Those for preemption are there only if a pool preempts.
pub fn columns(replay: &Replay) -> Vec<&'static str> {
    let mut columns = vec![
        "POLICY",
        "P95 BSLD",
        "WORST WAIT",
        "MEAN WAIT",
        "P95 WAIT",
        "UTILISATION",
        "STARVED",
        "JAIN SLOWDOWN",
    ];
    if replay.runs.iter().any(|run| run.metrics.utilization_gpu.is_some()) {
        columns.push("GPU UTILISATION");
    }
    if replay.admitted.scenario.preempts() {
        columns.extend(["PREEMPTIONS", "WASTED CPU"]);
    }
    if !replay.admitted.scenario.windows.is_empty() {
        columns.push("CPU-HOURS SAVED");
    }
    columns.push("STATUS");
    columns
}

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

fn status(run: &Run) -> &'static str {
    match (&run.schedule.failure, run.schedule.violations) {
        (Some(_), _) => "error",
        (None, 1..) => "invariant_violation",
        (None, 0) => "ok",
    }
}

fn time(seconds: f64) -> String {
    match seconds {
        ..120.0 => format!("{seconds:.0}s"),
        ..7200.0 => format!("{:.1}m", seconds / 60.0),
        _ => format!("{:.1}h", seconds / 3600.0),
    }
}

pub fn row(replay: &Replay, run: &Run) -> Vec<String> {
    let metrics = &run.metrics;
    let mut cells = vec![
        run.policy.clone(),
        format!("{:.2}", metrics.p95_bsld),
        time(metrics.max_wait_sec),
        time(metrics.mean_wait_sec),
        time(metrics.p95_wait_sec),
        format!("{:.1}%", 100.0 * metrics.utilization_cpu),
        metrics.starved_jobs.to_string(),
        format!("{:.3}", metrics.jain_slowdown),
    ];
    cells.extend(metrics.utilization_gpu.map(|part| format!("{:.1}%", 100.0 * part)));
    if replay.admitted.scenario.preempts() {
        cells.extend([metrics.preemptions.to_string(), format!("{:.2}%", 100.0 * metrics.wasted_cpu)]);
    }
    if !replay.admitted.scenario.windows.is_empty() {
        cells.push(run.saved_cpu_hours.map_or("-".into(), |hours| format!("{hours:.1}")));
    }
    cells.push(status(run).into());
    cells
}

pub fn title(replay: &Replay) -> String {
    let scenario = &replay.admitted.scenario;
    let nodes: usize = scenario.pools.iter().map(|pool| pool.nodes.len()).sum();
    let on_nodes = if nodes > 1 { format!(" in {nodes} nodes") } else { String::new() };
    format!(
        "{}: {} jobs on {} CPUs{on_nodes}",
        replay.name,
        scenario.jobs.len(),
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
    let windows = (!admitted.scenario.windows.is_empty()).then(|| {
        let lead = thorq_crds::walltime::format(admitted.scenario.longest_walltime());
        let first_submit = admitted.scenario.jobs.first().map(|job| job.submit).unwrap_or_default();
let last_end = replay.runs.iter().flat_map(|run| &run.schedule.runs).map(|run| run.end).max();
let mut openings = admitted.scenario.windows.iter().filter_map(|window| window.times.after(first_submit).next());
if openings.any(|(opens, _)| Some(opens) <= last_end.map(|end| end + admitted.scenario.longest_walltime())) {
format!("The CPU-hours saved are against cordoning each NodeWindow's nodes {lead} ahead, the longest walltime.")
} else {
let began = jiff::Timestamp::from_second(first_submit.0).unwrap_or_default();
format!("No NodeWindow opens during the trace, which begins at {began}.")
}
    });
    admitted.notes().into_iter().chain(estimates).chain(oracle).chain(idle).chain(windows).collect()
}

pub fn table(replay: &Replay) -> String {
    let notes: String = notes(replay).iter().map(|note| format!("{note}\n")).collect();
    format!(
        "{}\n{notes}\n{}",
        title(replay),
        output::table(&columns(replay), ranked(replay).into_iter().map(|run| row(replay, run)))
    )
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
