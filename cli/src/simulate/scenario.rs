//! Admits a trace's jobs to a site, as the webhook would.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::{Context, Result};
use thorq_crds::catalog::Catalog;
use thorq_crds::placement::NodeRules;
use thorq_crds::pool_nodes::{self, PoolNodes};
use thorq_crds::projects::Projects;
use thorq_crds::requests::{self, Amounts};
use thorq_crds::{QueueTerms, ThorQueue, WorkerPoolSpec, names, walltime};
use thorq_engine::job::PoolId;
use thorq_engine::preemption::Preemptible;
use thorq_engine::replay::{Job, Ownership, Scenario, Sweep, TooMuch};
use thorq_engine::shares::{Price, Prices};
use thorq_policy::{
    LevelId, Limit, LimitId, NEVER_TS, PodSet, ProjectId, QueuedJob, ShapeId, Snapshot, Timestamp, UserId,
    earliest_start_for,
};

use super::doubts::doubts;
use super::site::{Site, project_of};
use crate::output;
use crate::trace::{GPU, JobName, Trace, TracedJob};

/// A scenario, and what is needed to report on it.
pub struct Admitted {
    pub scenario: Scenario,
    pub projects: Projects,
    /// The id of each of its jobs.
    pub ids: Vec<JobName>,
    /// The ids of heterogeneous jobs' further components, each with its job's place.
    pub component_ids: Vec<(JobName, usize)>,
    /// The policy that each of its pools names.
    pub policies: Vec<String>,
    pub skipped: BTreeMap<&'static str, u64>,
    /// How many jobs have their true runtime for a walltime.
    pub runtime_as_estimate: usize,
    /// What looks like a mistake in the trace.
    doubts: Vec<String>,
}

impl Admitted {
    /// What was left out, and what looks wrong.
    pub fn notes(&self) -> Vec<String> {
        let skipped = self.skipped.iter().map(|(cause, rows)| format!("{rows} skipped: {cause}."));
        skipped.chain(self.doubts.iter().map(|doubt| output::brief(doubt))).collect()
    }
}

pub fn admit(mut trace: Trace, site: &Site) -> Result<Admitted> {
    if trace.is_hpc {
        fit_to_nodes(&mut trace.demands.values, site);
    }
    let mut pools = pool_nodes::by_pool(&site.catalog, site.nodes.iter());
    pools.retain(|name, nodes| !nodes.names.is_empty() && site.catalog.pool(name).is_some());
    let projects = Projects::new(&site.catalog, &pools, &site.accounting);
    let specs: Vec<_> = pools.keys().filter_map(|name| Some(&site.catalog.pool(name)?.spec)).collect();
    let policies = specs.iter().map(|spec| spec.policy.clone()).collect();
    let (mut limits, beginning) = (Vec::new(), trace.jobs.first().map_or(Timestamp(0), |job| job.submit));
    let pool_id = |name: &str| Some(PoolId(pools.keys().position(|pool| pool == name)? as u32));
    let windows = site.catalog.windows.values();
    let scenario = Scenario {
        pools: pools.values().map(PoolNodes::empty_snapshot).collect(),
        jobs: Vec::with_capacity(trace.jobs.len()),
        walltimes_as_recorded: trace.is_hpc,
        projects: projects.lay_out(pool_id, &mut limits, beginning).projects,
        limits,
        quota_resources: projects.quota_resources.clone(),
        pool_terms: projects.pool_terms.values().cloned().collect(),
        preemption: specs.iter().map(|spec| spec.preemption_rules()).collect(),
        windows: windows.filter_map(|entry| entry.sound()?.lay_out(pools.values(), &projects)).collect(),
        window: site.accounting.window,
        ..Scenario::default()
    };
    let (jobs, mut skipped) = (std::mem::take(&mut trace.jobs), std::mem::take(&mut trace.skipped));
    let mut desk = Desk {
        trace: &trace,
        site,
        projects: &projects,
        pools,
        ownership: scenario.ownership(),
        scenario,
        shapes: HashMap::new(),
        limits: HashMap::new(),
        routes: BTreeMap::new(),
    };
    let (mut ids, mut component_ids) = (Vec::with_capacity(jobs.len()), Vec::new());
    for traced in jobs {
        match desk.admit(&traced).with_context(|| format!("job {}", traced.id))? {
            Ok(job) => {
                component_ids
                    .extend(traced.components.into_iter().map(|component| (component.id, ids.len())));
                desk.scenario.jobs.push(job);
                ids.push(traced.id);
            }
            Err(cause) => *skipped.entry(cause).or_default() += 1,
        }
    }
    let runtime_as_estimate =
        desk.scenario.jobs.iter().filter(|job| trace.is_hpc && job.stated.is_none()).count();
    let (doubts, scenario) = (doubts(&trace, site, &projects, &desk.scenario, &ids), desk.scenario);
    Ok(Admitted { scenario, projects, ids, component_ids, policies, skipped, runtime_as_estimate, doubts })
}

/// Slurm records every job's memory, which counts only if the nodes state theirs; and it does not say
/// who made a GPU.
fn fit_to_nodes(demands: &mut [Amounts], site: &Site) {
    let offered = || site.nodes.iter().flat_map(|node| node.allocatable.keys());
    let has_memory = offered().any(|name| name == requests::MEMORY);
    let gpu = offered().filter(|name| name.ends_with("/gpu")).min_by_key(|name| *name != GPU);
    for demand in demands {
        if !has_memory {
            demand.remove(requests::MEMORY);
        }
        if let Some(name) = gpu
            && let Some(count) = demand.remove(GPU)
        {
            demand.insert(name.clone(), count);
        }
    }
}

struct Desk<'a> {
    trace: &'a Trace,
    site: &'a Site,
    projects: &'a Projects,
    pools: BTreeMap<String, PoolNodes>,
    scenario: Scenario,
    ownership: Ownership,
    /// By (pool, requests), with how many such pods the empty pool holds.
    shapes: HashMap<(usize, Amounts), (ShapeId, u64)>,
    limits: HashMap<String, LimitId>,
    /// By queue, pool and project, and by demand.
    routes: BTreeMap<([Option<u32>; 3], u32), OrSkipped<Route<'a>>>,
}

/// Where jobs of one queue, project and demand go.
#[derive(Clone, Copy)]
struct Route<'a> {
    pool: usize,
    pool_spec: &'a WorkerPoolSpec,
    shape: ShapeId,
    room: u64,
    terms: Option<&'a QueueTerms>,
    queue_limit: Option<LimitId>,
    project: ProjectId,
    /// Of one pod.
    price: Price,
}

/// Or why the job is left out.
type OrSkipped<T> = Result<T, &'static str>;

impl<'a> Desk<'a> {
    fn admit(&mut self, traced: &TracedJob) -> Result<OrSkipped<Job>> {
        let route = match self.route(traced, traced.demand)? {
            Ok(route) => route,
            Err(cause) => return Ok(Err(cause)),
        };
        let mut components = Vec::new();
        for component in &traced.components {
            // It differs from the job's own route only in its shape.
            let own = self.route(traced, component.demand)?.unwrap_or(route);
            components.push((PodSet::new(own.shape, component.pods), own.price));
        }
        Ok(self.job(traced, &route, components))
    }

    fn route(&mut self, job: &TracedJob, demand: u32) -> Result<OrSkipped<Route<'a>>> {
        let key = ([job.queue, job.pool, job.project], demand);
        if let Some(known) = self.routes.get(&key) {
            return Ok(*known);
        }
        let route = self.find_route(job, demand)?;
        self.routes.insert(key, route);
        Ok(route)
    }

    fn find_route(&mut self, job: &TracedJob, demand: u32) -> Result<OrSkipped<Route<'a>>> {
        let catalog = &self.site.catalog;
        let queue =
            queue_of(catalog, job.queue.map(|number| self.trace.queues.values[number as usize].as_str()))?;
        let only_pool =
            if self.pools.len() == 1 { self.pools.keys().next().map(String::as_str) } else { None };
        // On other manifests than its own, a job's pool may not exist.
        let own_pool = job
            .pool
            .map(|number| self.trace.pools.values[number as usize].as_str())
            .filter(|name| catalog.pools.contains_key(*name));
        // A job that names a pool and no queue is in none.
        let queue = if own_pool.is_some() && job.queue.is_none() { None } else { queue };
        let name = own_pool
            .or(queue.map(|(queue, _)| queue.spec.pool.as_str()))
            .or(only_pool)
            .unwrap_or(names::DEFAULT);
        let (Some(pool), Some(declared)) =
            (self.pools.keys().position(|each| each == name), catalog.pool(name))
        else {
            return Ok(Err("its pool has no nodes"));
        };
        let named = job.project.map(|number| self.trace.projects.values[number as usize].as_str());
        let id = project_of(self.projects, named.unwrap_or_default());
        let project = self.projects.get(id);
        if declared.spec.excluding_keyword(&project.share).is_some() {
            return Ok(Err("its pool excludes its project"));
        }
        let (shape, room) = self.shape(pool, demand, &declared.spec.rules());
        let mut limit = |name: String, amount: u64| {
            let limits = &mut self.scenario.limits;
            *self.limits.entry(name).or_insert_with_key(|name| {
                limits.push(Limit::new(name, amount));
                LimitId(limits.len() as u32 - 1)
            })
        };
        let queue_limit = queue.and_then(|(queue, terms)| {
            Some(limit(format!("queue {}", terms.queue.name), queue.spec.max_running_jobs?.max(0) as u64))
        });
        let terms = queue.map(|(_, terms)| terms);
        let price = pod_price(terms, &self.trace.demands.values[demand as usize]);
        Ok(Ok(Route { pool, pool_spec: &declared.spec, shape, room, terms, queue_limit, project: id, price }))
    }

    fn shape(&mut self, pool: usize, demand: u32, rules: &NodeRules) -> (ShapeId, u64) {
        let mut requests: Amounts = self.trace.demands.values[demand as usize].clone();
        requests.retain(|name, _| !self.site.cpus_only || name == requests::CPU);
        *self.shapes.entry((pool, requests.clone())).or_insert_with(|| {
            let snapshot = &mut self.scenario.pools[pool];
            if !self.trace.is_hpc
                && self.site.nodes.iter().all(|node| node.allocatable.contains_key(requests::PODS))
            {
                requests.insert(requests::PODS.into(), 1);
            }
            let nodes = self.pools.values_mut().nth(pool).expect("a route names a pool that exists");
            let shape = nodes.shape(&requests, rules);
            let room = shape
                .eligible
                .iter()
                .map(|node| u64::from(shape.pods_in(&snapshot.node(node).capacity, u32::MAX)))
                .sum();
            snapshot.shapes.push(shape);
            (ShapeId(snapshot.shapes.len() as u32 - 1), room)
        })
    }

    fn job(&self, traced: &TracedJob, route: &Route, components: Vec<(PodSet, Price)>) -> OrSkipped<Job> {
        let (snapshot, pool_terms) =
            (&self.scenario.pools[route.pool], &self.scenario.pool_terms[route.pool]);
        let priced_sets = [(PodSet::new(route.shape, traced.pods), route.price)]
            .into_iter()
            .chain(components.iter().copied());
        let sets = priced_sets.clone().map(|(set, _)| set);
        let pods = sets.clone().fold(0, |sum: u32, set| sum.saturating_add(set.count));
        let units =
            sets.clone().map(|set| pool_terms.units(snapshot.shape(set.shape)) * f64::from(set.count)).sum();
        let queue = route.terms.map(|terms| &terms.queue);
        // With no topology to go by, the same trace shows what topology changes.
        let asked = traced.within.filter(|_| !snapshot.topology.is_empty());
        let within = asked.map(|number| self.trace.withins.values[number as usize].in_pool(route.pool_spec));
        let within =
            within.map(|known| known.ok_or("its within is not in its pool's topology")).transpose()?;
        let lasting_level = within.filter(|within| within.wait.is_none()).map(|within| within.level);
        if u64::from(traced.pods) > route.room
            || !components.is_empty() && !fit_together(sets.clone(), None, snapshot)
        {
            return Err("wider than the machine");
        } else if lasting_level.is_some() && !fit_together(sets.clone(), lasting_level, snapshot) {
            return Err("wider than any domain that it must stay within");
        } else if queue.is_some_and(|queue| pods > queue.max_pods()) {
            return Err("more pods than its queue allows");
        } else if queue
            .and_then(|queue| queue.max_walltime_sec)
            .is_some_and(|max| traced.walltime.is_some_and(|own| own.0 > max))
        {
            return Err("a longer walltime than its queue allows");
        }
        let most_pods = queue.map_or(u32::MAX, |queue| queue.max_pods());
        let queue_default = route.terms.map_or(walltime::DEFAULT, |terms| terms.default_walltime);
        let prices = || Prices {
            of_job: Price::hourly(queue.map_or(0.0, |queue| queue.job_hour)),
            of_pods: priced_sets.map(|(set, price)| (set.shape, price)).collect(),
        };
        let job = Job {
            submit: traced.submit,
            runtime: traced.runtime,
            stated: traced.walltime,
            default_walltime: if self.trace.is_hpc { traced.runtime } else { queue_default },
            pool: route.pool as u32,
            pods: sets.clone().collect(),
            cpus: snapshot.cpus_of(sets),
            priority: traced.priority,
            preemptible: traced
                .preemptible
                .or(queue.is_some_and(|queue| queue.preemptible).then_some(Preemptible::ByQueue)),
            within,
            project: route.project,
            units,
            is_running: traced.is_running,
            user: traced.user.map(UserId),
            queue_limit: route.queue_limit,
            prices: self.projects.is_budgeted(route.project).then(|| Arc::new(prices())),
            sweep: traced.sweep.map(|sweep| Sweep { parallelism: sweep.parallelism.min(most_pods), ..sweep }),
        };
        match self.scenario.lasting_obstacle(&job, &self.ownership) {
            None => Ok(job),
            Some(TooMuch::ComputeUnits) => Err("larger than its project's limit"),
            Some(TooMuch::OfResource) => Err("larger than a quota of its project"),
            Some(TooMuch::Cost) => Err("dearer than its project's whole budget"),
            Some(TooMuch::Borrowed) => Err("not preemptible, and needs what another project owns"),
        }
    }
}

/// A job that is in no queue pays what a queue with no prices asks: 1 for a CPU-hour.
pub fn pod_price(terms: Option<&QueueTerms>, requests: &Amounts) -> Price {
    let by_cpus = || requests.get(requests::CPU).map_or(0.0, |&millis| millis as f64 / 1000.0);
    Price::hourly(terms.map_or_else(by_cpus, |terms| terms.queue.pod_hour(requests, false)))
}

fn fit_together(sets: impl Iterator<Item = PodSet>, within: Option<LevelId>, empty: &Snapshot) -> bool {
    let mut job = QueuedJob::default();
    (job.pods, job.within) = (sets.collect(), within);
    earliest_start_for(empty, &job) != NEVER_TS
}

/// Where the manifests declare no queue at all, a job's queue is only a name.
fn queue_of<'c>(catalog: &'c Catalog, name: Option<&str>) -> Result<Option<(&'c ThorQueue, &'c QueueTerms)>> {
    let Some(name) = name.filter(|&name| name != "auto" && !catalog.queues.is_empty()) else {
        return Ok(catalog.default_queue());
    };
    let queue = catalog.sound_queues().find(|(_, terms)| terms.queue.name == name);
    queue.map(Some).with_context(|| format!("its queue {name} is not in the manifests"))
}
