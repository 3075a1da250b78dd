//! Other nodes for pods that kube-scheduler would not put where they were planned.

use thorq_policy::{
    NodeId, Placement, PodSet, QueuedJob, Relation, Seconds, ShapeId, StartReason, Timeline, Timestamp,
};

use super::narrowed::NarrowedShapes;
use crate::job::{JobId, NodeKey, PoolId};
use crate::state::State;

impl State {
    /// The same plan would fail in the same way, so a job whose start has failed is tried on other
    /// nodes if they have room now.
    pub(super) fn keep_retries_off_failed_nodes(&mut self, id: PoolId) -> NarrowedShapes {
        let mut retry_shapes = NarrowedShapes::default();
        for &retrying in &self.retrying {
            let (job, entries) = &*self.jobs[&retrying];
            let Some(backoff) = &job.backoff else { continue };
            if job.observed.terms.pool != Some(id) || entries.candidates.is_empty() {
                continue;
            }
            let pool = &mut self.pools[id.0 as usize];
            let is_untried = |node: &NodeId| !backoff.failed_nodes.contains(&pool.node_keys[node.0 as usize]);
            let mut queue = std::mem::take(&mut pool.snapshot.queued_jobs);
            let first_of_job = retry_shapes.originals.len();
            for queued in queue.iter_mut().filter(|queued| self.queued[&queued.job_id].job == retrying) {
                let mut trial = queued.clone();
                (trial.pods, trial.charges, trial.requested_cpus) = Default::default();
                for set in &queued.pods {
                    let known = retry_shapes.originals[first_of_job..]
                        .iter()
                        .rev()
                        .position(|&shape| shape == set.shape);
                    let from_the_end = known.unwrap_or_else(|| {
                        let mut shape = pool.snapshot.shape(set.shape).clone();
                        shape.eligible = shape.eligible.iter().filter(is_untried).collect();
                        pool.snapshot.shapes.push(shape);
                        retry_shapes.originals.push(set.shape);
                        0
                    });
                    let shape = ShapeId((pool.snapshot.shapes.len() - 1 - from_the_end) as u32);
                    trial.pods.push(PodSet::new(shape, set.count));
                }
                if Timeline::new(&pool.snapshot).fits_now_for(&trial, Seconds(1)) {
                    queued.pods = trial.pods;
                }
            }
            pool.snapshot.queued_jobs = queue;
        }
        retry_shapes
    }

    /// Another node for a booked pod whose planned one kube-scheduler has ruled out, among those
    /// that it offers. It keeps the job's gang rules, and delays no reservation of a job that is ahead.
    pub fn other_node(&mut self, pod: &MovingPod, offered: &[NodeKey], now: Timestamp) -> Option<NodeKey> {
        self.update_plans(now);
        let terms = &self.job(pod.job)?.observed.terms;
        let (id, priority, pass) = (terms.pool?, terms.priority, self.pass_of(terms.project));
        let pool = &self.pools[id.0 as usize];
        let mut shape = pool.snapshot.shape(pod.shape).clone();
        // kube-scheduler has judged the spread, by the pods that it has placed so far.
        shape.domain_terms.retain(|term| !matches!(term.relation, Relation::Spread { .. }));
        let in_pool = offered.iter().filter_map(|&node| self.locate(node)).filter(|&(its, _)| its == id);
        shape.eligible =
            in_pool.map(|(_, node)| node).filter(|&node| shape.eligible.contains(node)).collect();

        let is_ahead = |job: JobId| self.job(job).is_some_and(|job| job.observed.terms.priority > priority);
        let reservations = pool.plan.iter().flat_map(|plan| &plan.reservations);
        let respected: Vec<_> = reservations
            .filter(|held| {
                !pod.had_its_turn || self.queued.get(&held.job_id).is_some_and(|by| is_ahead(by.job))
            })
            .cloned()
            .collect();

        let mut job = QueuedJob::default();
        if let Some(ties) = self.ties_of(self.job(pod.job)?, now) {
            let planned = self.locate(pod.planned).map(|(_, node)| Placement::new(node, pod.shape, 1));
            job.within = ties.within;
            job.beside = ties.beside.map(|all| without_one(&all, planned).into());
        }
        let pool = &mut self.pools[id.0 as usize];
        job.pods = vec![PodSet::new(ShapeId(pool.snapshot.shapes.len() as u32), 1)];
        job.pass = pass;
        pool.snapshot.shapes.push(shape);
        pool.snapshot.clock_ts = now;
        let mut timeline = Timeline::new(&pool.snapshot);
        respected.iter().for_each(|held| timeline.respect(held));
        timeline.try_start_for(&job, pod.walltime, StartReason::InOrder);
        let decision = timeline.finish("");
        pool.snapshot.shapes.pop();
        Some(pool.node_keys[decision.dispatches.first()?.placements.first()?.node.0 as usize])
    }
}

/// `all`, less the pod `one`.
fn without_one(all: &[Placement], one: Option<Placement>) -> Vec<Placement> {
    let mut rest = all.to_vec();
    let is_its =
        |pods: &&mut Placement| one.is_some_and(|one| (one.node, one.shape) == (pods.node, pods.shape));
    rest.iter_mut().filter(is_its).take(1).for_each(|pods| pods.count -= 1);
    rest.retain(|pods| pods.count > 0);
    rest
}

/// A booked pod that needs another node.
pub struct MovingPod {
    /// Whose it is.
    pub job: JobId,
    /// What it asks for.
    pub shape: ShapeId,
    /// The node that it was to have.
    pub planned: NodeKey,
    /// The walltime that it was started with.
    pub walltime: Seconds,
    /// It was neither backfilled nor a repair, so it owes nothing to the reservations that were made
    /// behind it.
    pub had_its_turn: bool,
}
