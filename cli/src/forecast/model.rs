//! The simulation behind every forecast.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};
use thorq_crds::projects::{Projects, Supply, user_key};
use thorq_crds::requests::{Amounts, CPU};
use thorq_crds::{ProjectShareStatus, walltime};
use thorq_engine::registry::{Registry, Scheduler};
use thorq_engine::replay::{Schedule, replay};
use thorq_engine::shares::{ProjectLayout, UserKey};
use thorq_policy::{ProjectId, Seconds, Timestamp};

use super::caps::Caps;
use crate::output::units;
use crate::simulate::{Admitted, Site, admit, find_policy, pod_price};
use crate::trace::{JobName, Trace, TracedJob};
use crate::usage;

/// How many similar jobs of a project the policy sees at once.
const DEPTH: usize = 100;
/// Jobs that are made up to keep a project busy take at least this part of their pool, and of the
/// window. Finer ones would give the same throughput, and take longer to simulate.
const GRAIN: (f64, i64) = (0.01, 50);
const OVERRIDE_SHARES: [&str; 4] = ["SJF_BACKFILL", "LJF_BACKFILL", "FAIRSHARE_BACKFILL", "UARP_BACKFILL"];
/// A horizon may reach into more periods of a budget than it is long.
const PERIODS_TO_SPARE: f64 = 2.0;
const MOST_MADE_UP: usize = 100_000;

#[derive(Clone)]
pub struct Model {
    pub trace: Trace,
    pub site: Site,
    /// The trace is a cluster's present jobs, and its projects start from their ledgers.
    pub is_live: bool,
    policy: Option<Scheduler>,
    /// The first submission.
    pub start: Timestamp,
    horizon: Seconds,
    assumptions: Vec<String>,
}

pub struct Outcome {
    pub projects: Projects,
    /// By project.
    pub throughputs: Vec<f64>,
    pub notes: Vec<String>,
}

impl Model {
    pub fn new(
        trace: Trace,
        site: Site,
        is_live: bool,
        policy: Option<&str>,
        horizon: Option<Seconds>,
    ) -> Result<Self> {
        let find = |id: &str| find_policy(&Registry::default(), &id.to_uppercase());
        let policy = policy.map(find).transpose().map_err(|error| usage(&error.to_string()))?;
        let now = Timestamp(jiff::Timestamp::now().as_second());
        let [start, last] =
            [trace.jobs.first(), trace.jobs.last()].map(|job| job.map_or(now, |job| job.submit));
        let horizon = horizon.unwrap_or((last - start).max(Seconds(4 * site.accounting.window.0)));
        Ok(Self { trace, site, is_live, policy, start, horizon, assumptions: Vec::new() })
    }

    /// The project of this name.
    pub fn project(&self, name: &str) -> Result<ProjectId> {
        let projects = self.site.projects();
        let names: Vec<_> = projects.all.iter().map(|project| project.name.as_str()).collect();
        projects
            .named(name)
            .ok_or_else(|| anyhow::anyhow!("there is no project {name}; use one of: {}", names.join(", ")))
    }

    /// The model that throughputs are measured on, and what it gives as it is. A cluster's projects
    /// go on as they are now. A trace that runs out early is measured only until then.
    pub fn steady(&self) -> Result<(Self, Outcome)> {
        let mut model = self.clone();
        if self.is_live {
            model.repeat_waiting_jobs();
        }
        let (admitted, schedule) = model.simulate(true)?;
        let last_end = admitted.scenario.started(&schedule).map(|(job, start)| start + job.runtime).max();
        if !self.is_live
            && let Some(last) = last_end
        {
            model.horizon = model.horizon.min(last - model.start).max(Seconds(1));
        }
        let outcome = model.outcome(admitted, &schedule);
        Ok((model, outcome))
    }

    pub fn run(&self) -> Result<Outcome> {
        let (admitted, schedule) = self.simulate(true)?;
        Ok(self.outcome(admitted, &schedule))
    }

    /// With `to_horizon` it stops there, and takes short cuts that leave throughputs as they are.
    pub fn simulate(&self, to_horizon: bool) -> Result<(Admitted, Schedule)> {
        let mut admitted = admit(self.trace.clone(), &self.site)?;
        ensure!(admitted.projects.capacity() > 0.0, "no pool has a node that can be used");
        let scenario = &mut admitted.scenario;
        (scenario.until, scenario.depth) = to_horizon.then_some((self.start + self.horizon, DEPTH)).unzip();
        if self.is_live {
            for (layout, project) in scenario.projects.iter_mut().zip(&admitted.projects.all) {
                let share = self.site.catalog.shares.get(&project.name).and_then(|entry| entry.sound());
                if let Some(status) = share.and_then(|share| share.status.as_ref()) {
                    take_up_the_past(layout, status, &self.trace.users.values);
                }
            }
        }
        let registry = Registry::default();
        let policy = |id: &String| match &self.policy {
            Some(chosen) => Ok(chosen.clone()),
            None => {
                find_policy(&registry, id).map_err(|error| anyhow::anyhow!("{error}; name one with --policy"))
            }
        };
        let policies: Vec<_> = admitted.policies.iter().map(policy).collect::<Result<_>>()?;
        let schedule = replay(&admitted.scenario, &policies, false, &|_| {});
        if let Some(violation) = &schedule.first_violation {
            bail!("the simulation is not to be trusted: {violation}");
        }
        Ok((admitted, schedule))
    }

    fn outcome(&self, admitted: Admitted, schedule: &Schedule) -> Outcome {
        // Averages take about two windows to settle.
        let warm_up = Seconds((2 * self.site.accounting.window.0).min(self.horizon.0 / 2));
        let period = format!(
            "Throughput is the mean compute units, of {}, from {} to {} into a simulation.",
            units(admitted.projects.capacity()),
            walltime::format(warm_up),
            walltime::format(self.horizon)
        );
        let mut last_ends = vec![None; admitted.projects.all.len()];
        for (job, start) in admitted.scenario.jobs.iter().zip(&schedule.starts) {
            let last = &mut last_ends[job.project.0 as usize];
            *last = (*last).max(Some(start.map_or(self.horizon, |start| start + job.runtime - self.start)));
        }
        for &(place, start) in &schedule.later_starts {
            let job = &admitted.scenario.jobs[place];
            let last = &mut last_ends[job.project.0 as usize];
            *last = (*last).max(Some(start + job.runtime - self.start));
        }
        let ran_out = admitted.projects.all.iter().zip(last_ends).filter_map(|(project, end)| {
            let end = end.filter(|end| end.0 < self.horizon.0 - (self.horizon.0 - warm_up.0) / 20)?;
            Some(format!(
                "Project {} has no work after {}; --horizon measures an earlier time.",
                project.name,
                walltime::format(end)
            ))
        });
        let budgets = admitted.projects.all.iter().filter_map(|project| {
            let budget = project.share.spec.budget.as_ref()?;
            Some(format!(
                "Project {} keeps to its budget of {budget}, so its throughput may differ within a period.",
                project.name
            ))
        });
        let ids = self.policy.as_ref().map_or_else(|| admitted.policies.clone(), |policy| vec![policy.id()]);
        let overriding = ids.into_iter().find(|id| OVERRIDE_SHARES.contains(&id.as_str()));
        let overriding =
            overriding.map(|id| format!("{id} sorts by a key of its own, and so overrides shares."));
        Outcome {
            throughputs: admitted.scenario.throughputs(
                schedule,
                self.start + warm_up,
                self.start + self.horizon,
            ),
            notes: [period]
                .into_iter()
                .chain(ran_out)
                .chain(budgets)
                .chain(overriding)
                .chain(self.notes(&admitted))
                .collect(),
            projects: admitted.projects,
        }
    }

    pub fn notes(&self, admitted: &Admitted) -> Vec<String> {
        let live = self.is_live.then(|| "Each job is taken to run for its walltime.".to_owned());
        live.into_iter().chain(self.assumptions.iter().cloned()).chain(admitted.notes()).collect()
    }

    /// Gives `project` more jobs than it can run on each of `supplies`.
    pub fn keep_busy(&mut self, project: &str, supplies: &[&Supply]) -> Result<()> {
        for supply in supplies {
            let (projects, id) = (self.site.projects(), self.project(project)?);
            let in_one_cpu =
                Caps::of(&projects, id, &supply.pool).part_taken_by(&Amounts::from([(CPU.into(), 1000)]), 1);
            let each = if supply.resource == CPU {
                supply.amount.min((1000.0 / in_one_cpu).clamp(1.0, 1000.0) as i64)
            } else {
                1
            };
            let job = TracedJob {
                demand: self.trace.demands.number(&Amounts::from([(supply.resource.clone(), each)])),
                project: Some(self.trace.projects.number(project)),
                pool: Some(self.trace.pools.number(&supply.pool)),
                ..TracedJob::new(JobName::parse("0"), self.start.0, 1, None, 1)?
            };
            self.repeat(&[job], &projects);
        }
        let places: Vec<_> =
            supplies.iter().map(|supply| format!("{} in pool {}", supply.resource, supply.pool)).collect();
        if !places.is_empty() {
            let (projects, id) = (self.site.projects(), self.project(project)?);
            let is_limited =
                supplies.iter().any(|supply| Caps::of(&projects, id, &supply.pool).limits_users());
            let whose = if is_limited { ", all from one user, whose limits hold" } else { "" };
            self.assumptions.push(format!(
                "Project {project} is taken to have endless work for {}{whose}.",
                places.join(", ")
            ));
        }
        Ok(())
    }

    fn repeat_waiting_jobs(&mut self) {
        let mut waiting: Vec<_> = self.trace.jobs.iter().filter(|job| !job.is_running).cloned().collect();
        waiting.sort_by_key(|job| (job.project, job.pool));
        let projects = self.site.projects();
        waiting
            .chunk_by(|a, b| (a.project, a.pool) == (b.project, b.pool))
            .for_each(|jobs| self.repeat(jobs, &projects));
        self.assumptions.push(match waiting.is_empty() {
            true => "No job is waiting, so there is no work to forecast from; try --trace.".into(),
            false => "A project that has jobs waiting is taken to go on submitting their like.".into(),
        });
    }

    /// Adds coarser copies of `jobs`, which share a pool, until they could fill it to the horizon.
    fn repeat(&mut self, jobs: &[TracedJob], projects: &Projects) {
        let pool = jobs[0].pool.map(|number| &self.trace.pools.values[number as usize]);
        let supplies: Vec<_> = projects.supplies.iter().filter(|supply| Some(&supply.pool) == pool).collect();
        let project =
            jobs[0].project.and_then(|number| projects.named(&self.trace.projects.values[number as usize]));
        let caps = Caps::of(projects, project.unwrap_or_default(), pool.map_or("", String::as_str));
        let (mut copies, mut filled) = (Vec::new(), 0.0);
        for job in jobs.iter().cycle().take(MOST_MADE_UP) {
            let demand = &self.trace.demands.values[job.demand as usize];
            let part_of =
                |supply: &&Supply| *demand.get(&supply.resource).unwrap_or(&0) as f64 / supply.amount as f64;
            let part = supplies.iter().map(part_of).fold(0.0, f64::max) * f64::from(job.pods);
            let of_caps = caps.part_taken_by(demand, job.pods);
            // Twice over, for its jobs may take turns on different resources.
            if part == 0.0 || of_caps > 1.0 || filled > 2.0 * self.horizon.0 as f64 {
                continue;
            }
            let queue = job
                .queue
                .and_then(|number| self.site.catalog.queues.get(&self.trace.queues.values[number as usize]));
            // Where jobs are counted or priced, each copy must stay one job of its queue.
            let is_counted = caps.counts_jobs()
                || queue
                    .and_then(|entry| entry.sound())
                    .is_some_and(|queue| queue.spec.max_running_jobs.is_some());
            let times = if is_counted {
                1
            } else {
                (GRAIN.0 / part).min(1.0 / of_caps / 20.0).clamp(1.0, 1e4) as u32
            };
            let terms = queue.and_then(|entry| entry.verdict.as_ref().ok());
            let (price, mut runtime) = (pod_price(terms, demand).as_f64() * f64::from(job.pods), job.runtime);
            if caps.hourly_budget.is_none() {
                runtime = runtime.max(Seconds(self.site.accounting.window.0 / GRAIN.1));
            }
            let of_budget = caps.hourly_budget.map_or(0.0, |budget| price / budget);
            filled +=
                part.max(of_caps).max(of_budget / PERIODS_TO_SPARE) * f64::from(times) * runtime.0 as f64;
            let own_walltime = if job.runtime == runtime { job.walltime } else { None };
            copies.push(TracedJob {
                id: JobName::parse(&format!("made-up-{}", self.trace.jobs.len() + copies.len())),
                pods: job.pods * times,
                runtime,
                walltime: own_walltime.or((!is_counted).then_some(runtime)),
                queue: if is_counted { job.queue } else { None },
                sweep: None,
                ..job.clone()
            });
        }
        self.trace.add(copies);
    }
}

/// Lets a project begin with the usage and the spending in its `status`. The trace numbers `users` in their order.
fn take_up_the_past(project: &mut ProjectLayout, status: &ProjectShareStatus, users: &[String]) {
    project.ledger.average = status.own_ledger().unwrap_or_default().average;
    let stored: HashMap<_, _> = status.user_ledgers().into_iter().collect();
    let of_user = |(name, number): (&String, u64)| Some((UserKey(number), *stored.get(&user_key(name))?));
    project.user_ledgers = users.iter().zip(0..).filter_map(of_user).collect();
    if let (Some(budget), Some(spending)) = (&mut project.budget, status.spending()) {
        budget.spending = spending;
    }
}
