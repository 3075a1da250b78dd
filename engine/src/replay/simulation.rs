//! The event loop. At each instant pods end, jobs arrive, and the cycle runs until nothing more starts.

use thorq_policy::{EstimateSource, Seconds, Timestamp};

use super::backlog::Backlog;
use super::identical::IdenticalJobs;
use super::runs::Runs;
use super::setup::Setup;
use super::{Scenario, Schedule, Violation};
use crate::cycle::{Action, Assignment, Role, Start};
use crate::history::PastRun;
use crate::job::{JobId, Observation, PoolId, Walltime};
use crate::overrun::Timing;
use crate::plugin::PluginError;
use crate::policies::Inputs;
use crate::registry::Scheduler;
use crate::simulated::SimulatedCluster;
use crate::state::{Event, State};

/// Progress is told after so many jobs have ended.
const PROGRESS_EVERY: u64 = 256;

/// Runs `scenario` with one policy for each pool. With `oracle` it keeps HPCOpt's habits: policies are
/// shown the true ends of running jobs, and are called once at each instant. `progress` is called now
/// and then with how many more jobs have ended.
pub fn replay(scenario: &Scenario, policies: &[Scheduler], oracle: bool, progress: &dyn Fn(u64)) -> Schedule {
    let (setup, mut state) = (Setup::of(scenario), State::default());
    let beginning = scenario.jobs.first().map_or(Timestamp(0), |job| job.submit);
    state.apply(Event::Layout(Box::new(setup.layout(policies, oracle))), beginning);
    let reads_the_past = state.pools().iter().any(|pool| pool.inputs != Inputs::Walltimes);
    let mut simulation = Simulation {
        scenario,
        setup,
        oracle,
        learns: reads_the_past || scenario.preempts() || !scenario.walltimes_as_recorded,
        cluster: SimulatedCluster::new(state),
        backlog: Backlog::new(scenario),
        identical: IdenticalJobs::of(scenario, policies),
        arrived: 0,
        last_dropped: None,
        runs: Runs::default(),
        schedule: Schedule::default(),
    };
    let outcome = simulation.run(progress);
    let Simulation { runs, mut schedule, .. } = simulation;
    runs.write(&scenario.jobs, &mut schedule);
    match outcome {
        Ok(()) => audit(scenario, &mut schedule),
        Err(failure) => schedule.failure = Some(failure),
    }
    schedule
}

struct Simulation<'a> {
    scenario: &'a Scenario,
    setup: Setup<'a>,
    oracle: bool,
    /// Anything reads users' past runs.
    learns: bool,
    cluster: SimulatedCluster,
    backlog: Backlog,
    identical: Option<IdenticalJobs>,
    /// How many of the scenario's jobs have.
    arrived: usize,
    /// When and where a start was last dropped.
    last_dropped: Option<(Timestamp, PoolId)>,
    runs: Runs,
    schedule: Schedule,
}

impl Simulation<'_> {
    fn run(&mut self, progress: &dyn Fn(u64)) -> Result<(), (Timestamp, PluginError)> {
        let (mut next_cycle, mut ended) = (self.start_running_jobs()?, 0);
        let (mut last, lead) = (None, self.scenario.longest_walltime());
        while let Some(now) = self.next_instant(next_cycle) {
            self.count_work_before_windows(last.replace(now), Some(now), lead);
            ended += self.end_pods(now);
            self.let_jobs_arrive(now);
            next_cycle = self.cycle(now)?;
            if ended >= PROGRESS_EVERY {
                progress(std::mem::take(&mut ended));
            }
        }
        self.count_work_before_windows(last, self.scenario.until, lead);
        progress(ended);
        Ok(())
    }

    fn count_work_before_windows(&mut self, from: Option<Timestamp>, to: Option<Timestamp>, lead: Seconds) {
        if let Some((from, to)) = from.zip(to) {
            self.schedule.work_before_windows += self.cluster.state.work_before_windows(from, to, lead);
        }
    }

    /// None when the replay is over.
    fn next_instant(&self, next_cycle: Option<Timestamp>) -> Option<Timestamp> {
        let next_arrival = self.scenario.jobs.get(self.arrived).map(|job| job.submit);
        let next = [self.cluster.next_end(), next_arrival, next_cycle].into_iter().flatten().min()?;
        self.scenario.until.is_none_or(|until| next < until).then_some(next)
    }

    /// Gives the jobs that run already their room, and says when the next cycle is due.
    fn start_running_jobs(&mut self) -> Result<Option<Timestamp>, (Timestamp, PluginError)> {
        let Some(now) = self.scenario.jobs.first().map(|job| job.submit) else { return Ok(None) };
        for (job, id) in self.scenario.jobs.iter().zip(0..) {
            if job.is_running {
                self.submit(JobId(id), now);
            }
        }
        while self.cycle(now)? == Some(now) {}
        Ok(Some(now))
    }

    /// Says how many jobs have finished.
    fn end_pods(&mut self, now: Timestamp) -> u64 {
        let mut finished = 0;
        while let Some(ended) = self.cluster.end_next(now) {
            let Some(terms) = ended.finished else { continue };
            finished += 1;
            let job = &self.scenario.jobs[ended.job.0 as usize];
            if self.learns && job.user.is_some() {
                let run = PastRun { end: now, runtime: job.runtime, stated: job.stated, cpus: job.cpus };
                self.cluster.state.apply(Event::RunEnded(terms.user, run), now);
            }
        }
        finished
    }

    fn let_jobs_arrive(&mut self, now: Timestamp) {
        while let Some(job) = self.scenario.jobs.get(self.arrived)
            && job.submit <= now
        {
            let id = JobId(self.arrived as u64);
            self.arrived += 1;
            let is_shown = self.identical.as_mut().is_none_or(|identical| identical.admits(job, id));
            if !is_shown {
                // The cycle runs all the same, since jobs that are past their walltime are now expected to end later.
                self.cluster.state.apply(Event::Reconsider, now);
            } else if !job.is_running && self.backlog.admits(job, id) {
                self.submit(id, now);
            }
        }
    }

    fn submit(&mut self, id: JobId, now: Timestamp) {
        self.cluster.state.apply(Event::Observed(id, self.setup.observation(id)), now);
    }

    /// Shows the policies more identical jobs, until they would leave one of each group waiting.
    fn show_enough_identical_jobs(&mut self, now: Timestamp, reports: &mut Vec<Action>) {
        while let Some(identical) = self.identical.as_mut().filter(|identical| identical.hides_any()) {
            let starting = self.cluster.state.jobs_that_would_start(now, reports);
            let more = identical.more_to_show(starting.iter().map(|id| &self.scenario.jobs[id.0 as usize]));
            if more.is_empty() {
                return;
            }
            more.into_iter().for_each(|id| self.submit(id, now));
        }
    }

    /// Runs one cycle and carries out its actions. Says when the next is due.
    fn cycle(&mut self, now: Timestamp) -> Result<Option<Timestamp>, (Timestamp, PluginError)> {
        let (mut is_cut_short, mut reports) = (false, Vec::new());
        self.show_enough_identical_jobs(now, &mut reports);
        for action in reports.into_iter().chain(self.cluster.state.cycle(now)) {
            match action {
                Action::Start(start) => {
                    is_cut_short |= start.is_cut_short;
                    self.start(&start, now);
                }
                // A faulty policy repeats itself when it is called again at the same instant.
                Action::ReportDroppedStarts { pool, .. } if self.last_dropped == Some((now, pool)) => {}
                Action::ReportDroppedStarts { pool, count, first } => {
                    self.last_dropped = Some((now, pool));
                    (0..count).for_each(|_| self.schedule.note(Violation::Dropped(now, first)));
                }
                Action::ReportPluginFailure(_, error) => return Err((now, error)),
                Action::Stop { job, .. } => self.stop(job, now),
                Action::Preempt { job, .. } => self.preempt(job, now),
                Action::ReportVictims { .. } | Action::PreemptAgain { .. } | Action::DeletePods(_) => {}
                Action::FallBack { .. } => unreachable!("a trace says in which queue each job ran"),
                Action::CancelStarts(_) | Action::GiveUpSlots(_) | Action::Resume(_) => {
                    unreachable!("in a replay all pods exist from the start, run at once, and are never lost")
                }
            }
        }
        if self.oracle && !is_cut_short && !self.scenario.preempts() && self.scenario.windows.is_empty() {
            self.cluster.state.enter_changed_jobs(now);
            return Ok(self.cluster.state.budgets_due);
        }
        Ok(self.cluster.state.next_cycle(now))
    }

    fn start(&mut self, start: &Start, now: Timestamp) {
        let job = &self.scenario.jobs[start.job.0 as usize];
        let end = self.runs.begin(start.job.0 as u32, job, now);
        if self.scenario.records_nodes {
            let in_pool = |pods: &Assignment| Some((self.cluster.state.locate(pods.node)?.1, pods.count));
            self.schedule.nodes.push(start.pods.iter().filter_map(in_pool).collect());
        }
        // The pods of a sweep that start at once are bound with one timing.
        let true_length = if job.sweep.is_some() { job.runtime } else { end - now };
        let timing = if self.oracle { Timing::new(now, true_length) } else { start.timing };
        self.cluster.bind(start.job, self.oracle.then_some(timing), now);
        self.cluster.will_end(start.job, timing, end);
        if start.role == Role::Gang {
            let identical = self.identical.as_mut().and_then(|identical| identical.successor(job));
            identical
                .or(self.backlog.successor(job))
                .into_iter()
                .for_each(|successor| self.submit(successor, now));
        }
    }

    fn preempt(&mut self, id: JobId, now: Timestamp) {
        let (again, since) = self.after_stop(id);
        let gone = self.cluster.preempt(id, again.pods.waiting, now);
        self.runs.stop(id.0 as u32, &self.scenario.jobs[id.0 as usize], since, now, gone);
        self.schedule.preemptions += 1;
    }

    /// Stops a run that has overrun its walltime and a budget. The job is queued again with its true
    /// runtime for a walltime, or it might be stopped in every period and never end.
    fn stop(&mut self, id: JobId, now: Timestamp) {
        let ((mut again, since), job) = (self.after_stop(id), &self.scenario.jobs[id.0 as usize]);
        self.runs.stop(id.0 as u32, job, since, now, now);
        for set in &mut again.pods.waiting {
            set.terms.walltime =
                Walltime { length: job.runtime, source: EstimateSource::Stated, is_learned: false };
        }
        self.cluster.state.apply(Event::Removed(id), now);
        self.cluster.state.apply(Event::Observed(id, again), now);
    }

    /// A job that is stopped as it goes back into the queue, and when its run began.
    fn after_stop(&mut self, id: JobId) -> (Observation, Timestamp) {
        self.backlog.note_return(&self.scenario.jobs[id.0 as usize]);
        let before = &self.cluster.state.job(id).expect("a job that is stopped is known").observed;
        let mut again = self.setup.observation(id);
        (again.pods.wanted, again.pods.to_come) = (before.pods.wanted, before.pods.to_come);
        again.pods.waiting.iter_mut().for_each(|set| set.count = set.count.min(before.pods.wanted));
        (again, before.run.map(|run| run.timing.started).unwrap_or_default())
    }
}

/// Checks the finished schedule, with none of the books that were kept on the way.
fn audit(scenario: &Scenario, schedule: &mut Schedule) {
    let timed = scenario.runs(schedule).filter(|(_, start, end)| start < end);
    let mut changes: Vec<_> =
        timed.flat_map(|(job, start, end)| [(start, job.cpus.0), (end, -job.cpus.0)]).collect();
    changes.sort_unstable();
    let (mut used, capacity) = (0, scenario.capacity().0);
    for (time, cpus) in changes {
        used += cpus;
        if used > capacity {
            schedule.note(Violation::OverCapacity(time));
        }
    }
    if scenario.until.is_none() {
        for _ in 0..schedule.starts.iter().filter(|start| start.is_none()).count() {
            schedule.note(Violation::NeverStarted);
        }
    }
}
