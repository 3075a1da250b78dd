//! Replays a trace through the same cycle as a cluster runs. Forecasts are replays too.

mod backlog;
mod hopeless;
mod identical;
mod metrics;
mod runs;
mod setup;
mod simulation;

use std::sync::Arc;

pub use hopeless::{Ownership, TooMuch};
pub use metrics::{Metrics, percentile, slowdown};
pub use simulation::replay;
use smallvec::SmallVec;
use thorq_policy::{
    Limit, LimitId, MilliCpus, NodeId, PodSet, Priority, ProjectId, Seconds, Snapshot, Timestamp, UserId,
};

use crate::check::Fault;
use crate::job::Within;
use crate::plugin::PluginError;
use crate::preemption::{Preemptible, Rules};
use crate::shares::{PoolTerms, Prices, ProjectLayout};
use crate::window::Window;

/// What is replayed, and on what.
#[derive(Clone, Debug, Default)]
pub struct Scenario {
    /// Each pool's resources, empty nodes and shapes.
    pub pools: Vec<Snapshot>,
    /// The limits of queues and projects, which hold across pools.
    pub limits: Vec<Limit>,
    /// By submission. A policy knows each by its place here.
    pub jobs: Vec<Job>,
    /// The trace comes from a machine that held jobs to their walltimes, so these are taken as
    /// they are, and not corrected from history as on a cluster.
    pub walltimes_as_recorded: bool,
    /// The projects as they stand at the first submission, by their ids.
    pub projects: Vec<ProjectLayout>,
    /// The names of the resources that their quotas count.
    pub quota_resources: Vec<String>,
    /// For each pool.
    pub pool_terms: Vec<PoolTerms>,
    /// For each pool. One that is left out does not preempt.
    pub preemption: Vec<Rules>,
    /// The nodes that are set aside.
    pub windows: Vec<Window>,
    /// What usage is averaged over.
    pub window: Seconds,
    /// When to stop, though jobs are left.
    pub until: Option<Timestamp>,
    /// Policies see only so many similar jobs of a project at once, which makes a deep backlog quick.
    pub depth: Option<usize>,
    /// The schedule is to say which nodes each run had.
    pub records_nodes: bool,
}

/// One job of a trace.
#[derive(Clone, Debug)]
pub struct Job {
    /// When it arrives.
    pub submit: Timestamp,
    /// How long it takes. No policy sees this before it has ended.
    pub runtime: Seconds,
    /// The walltime that it states.
    pub stated: Option<Seconds>,
    /// Its walltime if it states none and history has no say.
    pub default_walltime: Seconds,
    /// Its place in [`Scenario::pools`].
    pub pool: u32,
    /// Its gang; of a sweep, one pod.
    pub pods: SmallVec<[PodSet; 1]>,
    /// Their CPUs.
    pub cpus: MilliCpus,
    /// Their compute units.
    pub units: f64,
    /// It is running already as the scenario begins, and so is started before the others arrive.
    pub is_running: bool,
    /// Its level.
    pub priority: Priority,
    /// Whether it may be stopped for another job.
    pub preemptible: Option<Preemptible>,
    /// Whether its pods must all go in one domain.
    pub within: Option<Within>,
    /// Its project.
    pub project: ProjectId,
    /// Its user, numbered from 0, if that is known.
    pub user: Option<UserId>,
    /// The limit on its queue's running jobs.
    pub queue_limit: Option<LimitId>,
    /// What it pays, if it is under a budget.
    pub prices: Option<Arc<Prices>>,
    /// How its pods follow each other, if they start one by one.
    pub sweep: Option<Sweep>,
}

/// A job whose pods start one by one. Each takes the job's runtime, and is a job in the metrics.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sweep {
    /// The most that run at once.
    pub parallelism: u32,
    /// How many there are in all.
    pub completions: u32,
}

/// What a replay did.
#[derive(Clone, Debug, Default)]
pub struct Schedule {
    /// Each time that a job was on nodes, by their starts. A sweep has one for each of its pods.
    pub runs: Vec<JobRun>,
    /// Beside each of those, its nodes and how many pods each had, if the scenario [records](Scenario::records_nodes) that.
    pub nodes: Vec<Vec<(NodeId, u32)>>,
    /// For each job, its last end less its runtime, if it got so far. That is its start, unless it resumed
    /// from a checkpoint.
    pub starts: Vec<Option<Timestamp>>,
    /// The same for sweeps' further pods, each with its job's place.
    pub later_starts: Vec<(usize, Timestamp)>,
    /// How many times a job was preempted.
    pub preemptions: u64,
    /// The CPU-seconds of work on the windows' nodes, in the [longest walltime](Scenario::longest_walltime)
    /// before each opening.
    pub work_before_windows: f64,
    /// How many times an invariant was broken.
    pub violations: u64,
    /// The first time.
    pub first_violation: Option<Violation>,
    /// Why the replay stopped early.
    pub failure: Option<(Timestamp, PluginError)>,
}

/// One time that a job, or one pod of a sweep, was on nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JobRun {
    /// The job's place.
    pub job: u32,
    /// When it got its room.
    pub start: Timestamp,
    /// When it gave that back.
    pub end: Timestamp,
    /// It was preempted, or overran its walltime and a budget.
    pub is_stopped: bool,
}

/// A broken invariant.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages are the documentation")]
pub enum Violation {
    #[error("at {at}, a start was dropped: {1}", at = .0.0)]
    Dropped(Timestamp, Fault),
    #[error("jobs never started, though the nodes were left idle")]
    NeverStarted,
    #[error("at {at}, more CPUs were in use than there are", at = .0.0)]
    OverCapacity(Timestamp),
}

impl Schedule {
    fn note(&mut self, violation: Violation) {
        self.violations += 1;
        self.first_violation.get_or_insert(violation);
    }
}

impl Scenario {
    /// The CPUs of all pools.
    pub fn capacity(&self) -> MilliCpus {
        self.pools.iter().map(|pool| pool.capacity_cpus).sum()
    }

    /// How long before a window its nodes would have to be cordoned, to be empty when it opens.
    pub fn longest_walltime(&self) -> Seconds {
        self.jobs.iter().map(|job| job.stated.unwrap_or(job.default_walltime)).max().unwrap_or_default()
    }

    /// The same scenario up to `until`, with such a cordon in place of each window.
    pub fn with_cordons(&self, until: Timestamp) -> Self {
        let margin = self.longest_walltime();
        let cordon = |window: &Window| Window { margin, is_cordon: true, ..window.clone() };
        Self { windows: self.windows.iter().map(cordon).collect(), until: Some(until), ..self.clone() }
    }

    /// Whether any pool preempts.
    pub fn preempts(&self) -> bool {
        self.preemption.iter().any(|rules| !rules.reasons.is_empty())
    }

    /// The compute units that each project had on average from `from` to `to`, with those below it.
    pub fn throughputs(&self, schedule: &Schedule, from: Timestamp, to: Timestamp) -> Vec<f64> {
        let mut means = vec![0.0; self.projects.len()];
        for (job, start, end) in self.runs(schedule) {
            let within = (end.min(to) - start.max(from)).0.max(0);
            let mut next = Some(job.project);
            while let Some(ProjectId(project)) = next {
                means[project as usize] += job.units * within as f64 / (to - from).0.max(1) as f64;
                next = self.projects[project as usize].parent;
            }
        }
        means
    }

    /// Each time that a job was on nodes, with its start and its end.
    pub fn runs<'a>(
        &'a self,
        schedule: &'a Schedule,
    ) -> impl Iterator<Item = (&'a Job, Timestamp, Timestamp)> {
        schedule.runs.iter().map(|run| (&self.jobs[run.job as usize], run.start, run.end))
    }

    /// The jobs that started, each with its last end less its runtime. A sweep comes once for each of its pods.
    pub fn started<'a>(
        &'a self,
        schedule: &'a Schedule,
    ) -> impl Iterator<Item = (&'a Job, Timestamp)> + Clone {
        let first = self.jobs.iter().zip(&schedule.starts).filter_map(|(job, start)| Some((job, (*start)?)));
        first.chain(schedule.later_starts.iter().map(|&(place, start)| (&self.jobs[place], start)))
    }
}
