//! A scenario in the terms of the engine's state.

use std::sync::Arc;

use thorq_policy::{EstimateSource, NodeSet, PodSet, Shape, ShapeId, UserId};

use super::Scenario;
use crate::job::{
    Gang, HistoryId, JobId, JobTerms, NodeKey, Observation, PodTerms, Pods, PoolId, QueueId, Submission,
    User, WaitingPods, Walltime,
};
use crate::registry::Scheduler;
use crate::shares::{Prices, UserKey};
use crate::state::{Layout, PoolLayout, ShapeLayout};

/// The user of all jobs whose user is not known. They have no history.
const NOBODY: UserId = UserId(u32::MAX);

pub struct Setup<'a> {
    scenario: &'a Scenario,
    /// The scenario numbers each pool's shapes from 0, and the state numbers them all together.
    first_shapes: Vec<u32>,
    /// The most candidates that one job has at once.
    widest: u64,
}

impl<'a> Setup<'a> {
    pub fn of(scenario: &'a Scenario) -> Self {
        let mut first_shapes = vec![0];
        for pool in &scenario.pools {
            first_shapes.push(first_shapes[first_shapes.len() - 1] + pool.shapes.len() as u32);
        }
        let widest = scenario.jobs.iter().filter_map(|job| job.sweep).map(|sweep| sweep.parallelism).max();
        Self { scenario, first_shapes, widest: widest.unwrap_or(1).into() }
    }

    pub fn layout(&self, policies: &[Scheduler], oracle: bool) -> Layout {
        let Scenario { pools, pool_terms, projects, quota_resources, limits, jobs, window, .. } =
            self.scenario;
        let mut layout = Layout {
            limits: limits.clone(),
            projects: projects.clone(),
            quota_resources: quota_resources.clone(),
            window: *window,
            windows: self.scenario.windows.clone(),
            knows_true_ends: oracle,
            ..Layout::default()
        };
        let mut node_keys = (0..).map(NodeKey);
        for (place, pool) in pools.iter().enumerate() {
            layout.pools.push(PoolLayout {
                name: place.to_string(),
                empty: pool.clone(),
                node_keys: node_keys.by_ref().take(pool.nodes.len()).collect(),
                policy: policies[place].clone(),
                terms: pool_terms[place].clone(),
                preemption: self.scenario.preemption.get(place).cloned().unwrap_or_default(),
            });
            for shape in &pool.shapes {
                let nowhere =
                    pools.iter().map(|other| Shape::new(vec![0; other.resources.len()], NodeSet::default()));
                let mut in_pools: Vec<_> = nowhere.collect();
                in_pools[place] = shape.clone();
                layout.shapes.push(ShapeLayout { load: self.scenario.load(place, shape), in_pools });
            }
        }
        let at = jobs.first().map_or(0.0, |job| job.submit.0 as f64);
        for project in &mut layout.projects {
            project.ledger.at = at;
            project.user_ledgers.iter_mut().for_each(|(_, ledger)| ledger.at = at);
        }
        layout
    }

    /// The job with this place in the scenario, as it arrives.
    pub fn observation(&self, id: JobId) -> Observation {
        let (job, is_recorded) = (&self.scenario.jobs[id.0 as usize], self.scenario.walltimes_as_recorded);
        let user = job.user.unwrap_or(NOBODY);
        let pod_count = job.pods.iter().map(|set| set.count).sum();
        let (gang, at_once, to_come) = match job.sweep {
            Some(sweep) => (Gang::Sweep, sweep.parallelism, sweep.completions - sweep.parallelism),
            None => (Gang::OfOneOwner(pod_count), pod_count, 0),
        };
        let in_state = |shape: ShapeId| ShapeId(self.first_shapes[job.pool as usize] + shape.0);
        let prices = job.prices.as_deref().map(|prices| {
            let of_pods = prices.of_pods.iter().map(|&(shape, price)| (in_state(shape), price)).collect();
            Arc::new(Prices { of_pods, of_job: prices.of_job })
        });
        let submitted = Submission { at: job.submit, order: id.0 * self.widest };
        let terms = JobTerms {
            pool: Some(PoolId(job.pool)),
            queue_limit: job.queue_limit,
            project: job.project,
            user: User { id: user, history: HistoryId(user.0.into()) },
            user_key: UserKey(user.0.into()),
            prices,
            stated_walltime: job.stated,
            priority: job.priority,
            preemptible: job.preemptible,
            returns_as: Some(submitted),
            gang,
            within: job.within,
            most_pods: at_once,
            start_timeout: None,
            quota: Vec::new(),
            names: Default::default(),
            requeue: None,
            blocker: None,
        };
        let source = match job.stated {
            Some(_) => EstimateSource::Stated,
            None if is_recorded => EstimateSource::Runtime,
            None => EstimateSource::Default,
        };
        let pod = |shape: ShapeId| PodTerms {
            shape: in_state(shape),
            queue: QueueId::default(),
            walltime: Walltime {
                length: job.stated.unwrap_or(job.default_walltime),
                source,
                is_learned: !is_recorded,
            },
            submitted,
        };
        let waiting_set = |set: &PodSet| {
            let count = if job.sweep.is_some() { at_once } else { set.count };
            WaitingPods::existing(pod(set.shape), count)
        };
        let waiting = job.pods.iter().map(waiting_set).collect();
        let pods = Pods { waiting, wanted: at_once, to_come, ..Pods::default() };
        Observation::of_new(terms, pods)
    }
}
