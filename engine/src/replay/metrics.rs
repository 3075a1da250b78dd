//! Metrics, from the finished schedule alone.

use std::collections::BTreeMap;

use thorq_policy::{Snapshot, Timestamp};

use super::{Job, Scenario, Schedule};

const STARVED_AFTER: f64 = 48.0 * 3600.0;

/// How a schedule served its jobs. Times are seconds.
#[derive(Clone, Debug, Default, PartialEq)]
#[expect(missing_docs, reason = "docs/reference/traces.md defines each, under the same name")]
pub struct Metrics {
    pub job_count: usize,
    pub p95_bsld: f64,
    pub mean_wait_sec: f64,
    pub p95_wait_sec: f64,
    pub max_wait_sec: f64,
    pub utilization_cpu: f64,
    pub utilization_gpu: Option<f64>,
    pub makespan_sec: f64,
    pub throughput: f64,
    pub starved_jobs: usize,
    pub starved_rate: f64,
    pub jain: f64,
    pub jain_slowdown: f64,
    pub preemptions: u64,
    pub wasted_cpu: f64,
}

/// BSLD: (wait + runtime) / max(runtime, 60), with no floor.
pub fn slowdown(job: &Job, start: Timestamp) -> f64 {
    (start + job.runtime - job.submit).0 as f64 / job.runtime.0.max(60) as f64
}

/// Interpolates as numpy does. It reorders `values`, and gives 0 for none.
pub fn percentile(values: &mut [f64], percent: f64) -> f64 {
    let Some(last) = values.len().checked_sub(1) else { return 0.0 };
    let position = last as f64 * percent / 100.0;
    let (_, &mut lower, above) = values.select_nth_unstable_by(position as usize, f64::total_cmp);
    let upper = above.iter().copied().reduce(f64::min).unwrap_or(lower);
    lower + (upper - lower) * position.fract()
}

fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

/// 1 if all are equal, and 1/n if one has everything.
fn jain(values: impl Iterator<Item = f64>) -> f64 {
    let (count, sum, squares) =
        values.fold((0.0, 0.0, 0.0), |(n, sum, squares), x| (n + 1.0, sum + x, squares + x * x));
    if squares > 0.0 { sum * sum / (count * squares) } else { 1.0 }
}

/// The sum of those of `amounts` whose resources' names end in `/gpu`.
fn gpus_in(pool: &Snapshot, amounts: &[i64]) -> f64 {
    let named = pool.resources.iter().zip(amounts);
    named.filter(|(kind, _)| kind.name.ends_with("/gpu")).map(|(_, &count)| count as f64).sum()
}

impl Scenario {
    /// The GPUs of all nodes.
    pub fn gpu_capacity(&self) -> f64 {
        self.pools.iter().flat_map(|pool| pool.nodes.iter().map(|node| gpus_in(pool, &node.capacity))).sum()
    }

    /// The GPUs that `job` holds while it runs.
    pub fn gpus_of(&self, job: &Job) -> f64 {
        let pool = &self.pools[job.pool as usize];
        job.pods.iter().map(|set| gpus_in(pool, &pool.shape(set.shape).requests) * f64::from(set.count)).sum()
    }
}

/// None if no node has any.
fn utilization_gpu(scenario: &Scenario, schedule: &Schedule, makespan_sec: f64) -> Option<f64> {
    let gpu_seconds = |(job, _): (&Job, _)| scenario.gpus_of(job) * job.runtime.0 as f64;
    let capacity = scenario.gpu_capacity();
    (capacity > 0.0)
        .then(|| ratio(scenario.started(schedule).map(gpu_seconds).sum(), capacity * makespan_sec))
}

#[derive(Default)]
struct User {
    cpu_seconds: f64,
    slowdowns: f64,
    jobs: f64,
}

impl Metrics {
    /// Over the jobs that started.
    pub fn of(scenario: &Scenario, schedule: &Schedule) -> Self {
        let started = scenario.started(schedule);
        let mut waits: Vec<_> = started.clone().map(|(job, start)| (start - job.submit).0 as f64).collect();
        let mut slowdowns: Vec<_> = started.clone().map(|(job, start)| slowdown(job, start)).collect();
        let mut users: BTreeMap<_, User> = BTreeMap::new();
        for ((job, _), slowdown) in started.clone().zip(&slowdowns) {
            let user = users.entry(job.user).or_default();
            user.cpu_seconds += job.cpus.as_cpus() * job.runtime.0 as f64;
            user.slowdowns += slowdown;
            user.jobs += 1.0;
        }
        let span = started
            .clone()
            .map(|(job, start)| start + job.runtime)
            .max()
            .zip(started.map(|(job, _)| job.submit).min());
        let makespan_sec = span.map_or(0.0, |(last, first)| (last - first).0 as f64);
        let (count, starved_jobs) =
            (waits.len() as f64, waits.iter().filter(|&&wait| wait > STARVED_AFTER).count());
        let cpu_seconds = users.values().map(|user| user.cpu_seconds);
        let held: f64 = scenario
            .runs(schedule)
            .map(|(job, start, end)| job.cpus.as_cpus() * (end - start).0 as f64)
            .sum();
        let useful: f64 =
            scenario.started(schedule).map(|(job, _)| job.cpus.as_cpus() * job.runtime.0 as f64).sum();
        Self {
            preemptions: schedule.preemptions,
            wasted_cpu: ratio(held - useful, useful),
            job_count: waits.len(),
            p95_bsld: percentile(&mut slowdowns, 95.0),
            mean_wait_sec: ratio(waits.iter().sum(), count),
            p95_wait_sec: percentile(&mut waits, 95.0),
            max_wait_sec: waits.iter().copied().fold(0.0, f64::max),
            utilization_cpu: ratio(cpu_seconds.clone().sum(), scenario.capacity().as_cpus() * makespan_sec),
            utilization_gpu: utilization_gpu(scenario, schedule, makespan_sec),
            makespan_sec,
            throughput: ratio(count, makespan_sec),
            starved_jobs,
            starved_rate: ratio(starved_jobs as f64, count),
            jain: jain(cpu_seconds),
            jain_slowdown: jain(users.values().map(|user| user.slowdowns / user.jobs)),
        }
    }
}
