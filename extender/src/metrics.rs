//! The planner's metrics. Their only unfixed labels are the names of queues, projects, pools and resources.

use std::sync::LazyLock;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use thorq_runtime::observe::{Counts, Levels};

pub struct Metrics {
    pub active: Gauge,
    pub pass_seconds: Histogram,
    pub wait_seconds: Histogram,
    pub starts: Counts<1>,
    pub failed_attempts: Counter,
    pub start_timeouts: Counter,
    pub budget_stops: Counter,
    pub fallbacks: Counter,
    pub preemptions: Counts<1>,
    pub jobs: Levels<3>,
    pub held: Levels<1>,
    pub in_the_way: Levels<1>,
    pub oldest: Levels<1>,
    pub units: Levels<2>,
    pub share: Levels<1>,
    pub quota: Levels<4>,
    pub budget: Levels<2>,
}

pub static METRICS: LazyLock<Metrics> = LazyLock::new(|| {
    let (active, starts, failed_attempts, start_timeouts, budget_stops, fallbacks, preemptions) =
        Default::default();
    let (jobs, held, in_the_way, oldest, units, share, quota, budget) = Default::default();
    let pass_seconds = Histogram::new(exponential_buckets(0.001, 2.0, 13));
    let wait_seconds = Histogram::new(exponential_buckets(0.25, 4.0, 11));
    Metrics {
        active,
        pass_seconds,
        wait_seconds,
        starts,
        failed_attempts,
        start_timeouts,
        budget_stops,
        fallbacks,
        preemptions,
        jobs,
        held,
        in_the_way,
        oldest,
        units,
        share,
        quota,
        budget,
    }
});

pub fn register(registry: &mut Registry) {
    let all = &*METRICS;
    registry.register("planner_active", "1 on the extender that plans", all.active.clone());
    registry.register("pass_seconds", "The time of a planning pass", all.pass_seconds.clone());
    registry.register("wait_seconds", "From a job's submission to its first start", all.wait_seconds.clone());
    registry.register("starts", "First starts, in order or backfilled", all.starts.clone());
    registry.register(
        "failed_attempts",
        "Starts that kube-scheduler could not carry out",
        all.failed_attempts.clone(),
    );
    registry.register(
        "start_timeouts",
        "Runs that were stopped because their pods did not come, or did not run, in time",
        all.start_timeouts.clone(),
    );
    registry.register(
        "budget_stops",
        "Runs that were stopped past their walltime, because a budget was spent",
        all.budget_stops.clone(),
    );
    registry.register(
        "fallbacks",
        "Jobs that were moved to one of their fallback queues",
        all.fallbacks.clone(),
    );
    registry.register("preemptions", "Runs that were preempted, by the reason", all.preemptions.clone());
    registry.register("jobs", "Waiting and running jobs", all.jobs.clone());
    registry.register("held_jobs", "Jobs that a person, a dependency or a date holds", all.held.clone());
    registry.register(
        "jobs_in_the_way",
        "Running jobs that are expected on a NodeWindow's nodes when it opens",
        all.in_the_way.clone(),
    );
    registry.register(
        "oldest_waiting_submitted_seconds",
        "When the oldest waiting job was submitted",
        all.oldest.clone(),
    );
    registry.register(
        "project_units",
        "A project's average and current usage, and its guarantees",
        all.units.clone(),
    );
    registry.register("project_share_ratio", "A project's part of all shares", all.share.clone());
    registry.register(
        "project_quota",
        "What a project uses, owns and may have of a resource",
        all.quota.clone(),
    );
    registry.register(
        "project_budget",
        "A project's budget, and what is spent and left of it",
        all.budget.clone(),
    );
}

impl Metrics {
    /// A standby shows nothing of the cluster, so that sums over the replicas are right.
    pub fn clear(&self) {
        self.jobs.clear();
        self.held.clear();
        self.in_the_way.clear();
        self.oldest.clear();
        self.units.clear();
        self.share.clear();
        self.quota.clear();
        self.budget.clear();
    }
}
