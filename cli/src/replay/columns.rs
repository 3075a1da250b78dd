//! The columns of a replay's results, each with what it means.

use super::leaderboard::status;
use super::{Replay, Run};

pub struct Column {
    pub name: &'static str,
    pub meaning: &'static str,
    /// One for each run.
    pub cells: Vec<String>,
}

/// A unit of time.
#[derive(Clone, Copy)]
pub struct Unit {
    pub seconds: f64,
    pub name: &'static str,
}

impl Unit {
    /// The one in which so many `seconds` are best read.
    pub fn for_reading(seconds: f64) -> Self {
        match seconds {
            ..120.0 => Self { seconds: 1.0, name: "seconds" },
            ..7200.0 => Self { seconds: 60.0, name: "minutes" },
            _ => Self { seconds: 3600.0, name: "hours" },
        }
    }
}

/// All in one unit, so that they can be compared at a glance, and with enough decimals for the shortest.
fn times(seconds: Vec<f64>) -> Vec<String> {
    let unit = Unit::for_reading(seconds.iter().copied().fold(0.0, f64::max));
    let shortest = seconds.iter().copied().filter(|&time| time > 0.0).fold(f64::MAX, f64::min);
    let decimals = match shortest / unit.seconds {
        _ if unit.seconds == 1.0 => 0,
        ..0.1 => 3,
        ..1.0 => 2,
        _ => 1,
    };
    seconds.iter().map(|time| format!("{:.decimals$}{}", time / unit.seconds, &unit.name[..1])).collect()
}

/// Those for GPUs, preemption and windows are there only if the cluster has such.
pub fn columns(replay: &Replay, runs: &[&Run]) -> Vec<Column> {
    let column = |name, meaning, cell: fn(&Run) -> String| Column {
        name,
        meaning,
        cells: runs.iter().map(|run| cell(run)).collect(),
    };
    let of_times = |name, meaning, seconds: fn(&Run) -> f64| Column {
        name,
        meaning,
        cells: times(runs.iter().map(|run| seconds(run)).collect()),
    };
    let mut columns = vec![
        column("POLICY", "The scheduling policy. The best p95 comes first.", |run| run.policy.clone()),
        column(
            "P95 BSLD",
            "The bounded slowdown that 95% of the jobs stay within. A job's slowdown is its wait plus its runtime, \
             divided by its runtime. So 1 is no wait, and 3 is a wait of twice the runtime. A job that ran for \
             under a minute is divided by a whole minute, so its slowdown can be below 1. Lower is better.",
            |run| format!("{:.2}", run.metrics.p95_bsld),
        ),
        of_times(
            "WORST WAIT",
            "The longest that any job waited. A policy can get a good p95 by starving a few jobs, which shows here.",
            |run| run.metrics.max_wait_sec,
        ),
        of_times(
            "MEAN WAIT",
            "The mean wait of all jobs. For a job that was stopped, the time that it lost counts as waiting.",
            |run| run.metrics.mean_wait_sec,
        ),
        of_times("P95 WAIT", "The wait that 95% of the jobs stay within.", |run| run.metrics.p95_wait_sec),
        column(
            "UTILISATION",
            "The part of all CPU time that did useful work, from the first submission to the last end.",
            |run| format!("{:.1}%", 100.0 * run.metrics.utilization_cpu),
        ),
        column("STARVED", "How many jobs waited for more than 48 hours.", |run| {
            run.metrics.starved_jobs.to_string()
        }),
        column(
            "JAIN SLOWDOWN",
            "Jain's index of fairness, over each user's mean slowdown. It is 1 if all users were slowed equally, \
             and falls towards 0 if a few bore all the waiting.",
            |run| format!("{:.3}", run.metrics.jain_slowdown),
        ),
    ];
    let scenario = &replay.admitted.scenario;
    if scenario.gpu_capacity() > 0.0 {
        columns.push(column("GPU UTILISATION", "The part of all GPU time that did useful work.", |run| {
            format!("{:.1}%", 100.0 * run.metrics.utilization_gpu.unwrap_or(0.0))
        }));
    }
    if scenario.preempts() {
        columns.push(column(
            "PREEMPTIONS",
            "How many times a running job was stopped to make room.",
            |run| run.metrics.preemptions.to_string(),
        ));
        columns.push(column(
            "WASTED CPU",
            "The CPU time that went on stopping jobs, resuming them and doing their work again, as a part of the \
             useful CPU time.",
            |run| format!("{:.2}%", 100.0 * run.metrics.wasted_cpu),
        ));
    }
    if !scenario.windows.is_empty() {
        columns.push(column(
            "CPU-HOURS SAVED",
            "The work done on a NodeWindow's nodes before it opened, beyond what a cordon would have allowed.",
            |run| run.saved_cpu_hours.map_or("-".into(), |hours| format!("{hours:.1}")),
        ));
    }
    columns.push(column(
        "STATUS",
        "Anything but ok means that the policy failed or broke a rule, and that its figures cannot be trusted.",
        |run| status(run).into(),
    ));
    columns
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_of_times_has_one_unit_and_rounds_none_to_nothing() {
        assert_eq!(times(vec![0.0, 90.0]), ["0s", "90s"]);
        assert_eq!(times(vec![660.0, 4440.0]), ["11.0m", "74.0m"]);
        assert_eq!(times(vec![90.0, 36_000.0]), ["0.025h", "10.000h"]);
    }
}
