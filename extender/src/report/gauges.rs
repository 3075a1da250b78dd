//! How many jobs wait and run, and the gauges that show that and the projects' usage.

use foldhash::HashMap;
use jiff::Timestamp;
use thorq_crds::projects::Project;
use thorq_crds::requests::CPU;
use thorq_crds::{COMPUTE_UNITS, names};
use thorq_engine::job::{Job, Phase};
use thorq_engine::state::Standing;
use thorq_policy::ProjectId;

use crate::index::{Index, JobDetails};
use crate::metrics::METRICS;

/// By the queue's name, and then by project. Jobs that are held count as neither waiting nor running.
pub struct JobCounts<'a>(HashMap<&'a str, HashMap<ProjectId, Count>>);

#[derive(Clone, Copy, Default)]
pub struct Count {
    pub waiting: u32,
    pub running: u32,
    held: u32,
    oldest_waiting: Option<Timestamp>,
}

/// Counts jobs one by one. A queue's name is looked up only for the first job of each project in it.
#[derive(Default)]
pub struct Tally<'a>(HashMap<(u64, ProjectId), (&'a JobDetails, Count)>);

impl<'a> Tally<'a> {
    pub fn add(&mut self, job: &Job, details: &'a JobDetails) {
        let phase = job.phase();
        if phase == Phase::Finished {
            return;
        }
        let (_, count) = self
            .0
            .entry((details.queue.0, job.observed.terms.project))
            .or_insert((details, Count::default()));
        if phase == Phase::Running || job.is_on_nodes() {
            count.running += 1;
        } else if phase == Phase::Held {
            count.held += 1;
        } else {
            count.add(Count { waiting: 1, oldest_waiting: Some(details.waiting_since), ..Count::default() });
        }
    }

    pub fn finish(self) -> JobCounts<'a> {
        let mut by_name = HashMap::<_, HashMap<_, _>>::default();
        for ((_, project), (first, count)) in self.0 {
            by_name.entry(&*first.admission.queue.name).or_default().insert(project, count);
        }
        JobCounts(by_name)
    }
}

impl JobCounts<'_> {
    pub fn of_queue(&self, queue: &str) -> Count {
        let mut total = Count::default();
        self.0
            .get(queue)
            .into_iter()
            .flat_map(|projects| projects.values())
            .for_each(|count| total.add(*count));
        total
    }
}

impl Count {
    fn add(&mut self, more: Self) {
        self.waiting += more.waiting;
        self.running += more.running;
        self.held += more.held;
        self.oldest_waiting = self.oldest_waiting.into_iter().chain(more.oldest_waiting).min();
    }
}

pub fn show(index: &Index, counts: &JobCounts) {
    METRICS.clear();
    let projects = &index.layout.projects;
    let set_jobs = |queue: &str, project: &str, state: &str, count: u32| {
        let labels = [("queue", queue.into()), ("project", project.into()), ("state", state.into())];
        METRICS.jobs.get_or_create(&labels).set(count.into());
    };
    // An empty queue reads 0, so that it does not look like a planner that is gone.
    for queue in index.declared.catalog.queues.keys() {
        ["waiting", "running"].into_iter().for_each(|state| set_jobs(queue, names::DEFAULT, state, 0));
    }
    for (&queue, by_project) in &counts.0 {
        for (&project, count) in by_project {
            for (state, jobs) in [("waiting", count.waiting), ("running", count.running)] {
                if jobs > 0 {
                    set_jobs(queue, &projects.get(project).name, state, jobs);
                }
            }
        }
        let of_queue = counts.of_queue(queue);
        METRICS.held.get_or_create(&[("queue", queue.into())]).set(of_queue.held.into());
        if let Some(oldest) = of_queue.oldest_waiting {
            METRICS.oldest.get_or_create(&[("queue", queue.into())]).set(oldest.as_second() as f64);
        }
    }

    for (id, part) in projects.ids().zip(projects.parts()) {
        let project = projects.get(id);
        METRICS.share.get_or_create(&[("project", project.name.clone())]).set(part);
        if let Some(stored) = index.ledgers.stored(id) {
            show_project(project, &stored.standing);
        }
    }
}

fn show_project(project: &Project, standing: &Standing) {
    let (name, spec) = (("project", project.name.clone()), &project.share.spec);
    for (kind, units) in [
        ("current", standing.whole.usage),
        ("average", standing.whole.average),
        ("guarantee", spec.guarantee.unwrap_or(0.0)),
        ("kept", project.kept()),
    ] {
        METRICS.units.get_or_create(&[name.clone(), ("kind", kind.into())]).set(units);
    }
    for (quota, &used) in spec.quotas.iter().zip(&standing.quotas_used) {
        let scale = if [CPU, COMPUTE_UNITS].contains(&&*quota.resource) { 1000.0 } else { 1.0 };
        let (resource, pool) =
            (("resource", quota.resource.clone()), ("pool", quota.pool.clone().unwrap_or_default()));
        for (kind, amount) in [
            ("used", Some(used)),
            ("owned", quota.amount(&quota.owned)),
            ("limit", quota.amount(&quota.limit)),
        ] {
            let Some(amount) = amount else { continue };
            let labels = [name.clone(), resource.clone(), pool.clone(), ("kind", kind.into())];
            METRICS.quota.get_or_create(&labels).set(amount as f64 / scale);
        }
    }
    if let Some(budget) = standing.budget {
        for (kind, cost) in
            [("amount", budget.amount), ("spent", budget.spending.spent), ("left", budget.left)]
        {
            METRICS.budget.get_or_create(&[name.clone(), ("kind", kind.into())]).set(cost.as_f64());
        }
    }
}
