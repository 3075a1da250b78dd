//! Chooses domains on behalf of a plugin, since version 1 of the wire format has none.

use foldhash::HashMap;
use thorq_policy::{JobId, NodeSet, Placement, PodSet, QueuedJob, ShapeId, Snapshot, Timeline};

use super::narrowed::NarrowedShapes;
use crate::check::{Plan, check};
use crate::domains::ConfinedPods;
use crate::registry::Scheduler;

/// Confines the pods of each job that has gang rules to domains that keep those rules. They are the domains in which
/// the default policy would start the job or reserve for it, and else those in which it could start soonest.
pub(super) fn choose_domains(snapshot: &mut Snapshot) -> NarrowedShapes {
    let mut narrowed = NarrowedShapes::default();
    if !snapshot.queued_jobs.iter().any(|job| snapshot.may_have_gang_rules(job)) {
        return narrowed;
    }
    let by_default = Scheduler::FALLBACK.decide(snapshot);
    let started = by_default.dispatches.iter().map(|start| (start.job_id, &start.placements));
    let reserved = by_default.reservations.iter().map(|held| (held.job_id, &held.placements));
    let planned: HashMap<JobId, &Vec<Placement>> = started.chain(reserved).collect();

    let (mut new_shapes, mut new_pods, mut of_alike_jobs) = (Vec::new(), Vec::new(), HashMap::default());
    let mut confine = |job: &QueuedJob, placements: Option<&Vec<Placement>>| -> Vec<PodSet> {
        let confined = match placements {
            Some(placements) => ConfinedPods::like(snapshot, job, placements),
            None => job.pods.iter().map(|&set| ConfinedPods { set, nodes: NodeSet::default() }).collect(),
        };
        let as_new_shape = |ConfinedPods { set, nodes }| {
            let mut shape = snapshot.shape(set.shape).clone();
            shape.eligible = nodes;
            new_shapes.push(shape);
            narrowed.originals.push(set.shape);
            PodSet::new(ShapeId((snapshot.shapes.len() + new_shapes.len() - 1) as u32), set.count)
        };
        confined.into_iter().map(as_new_shape).collect()
    };
    let mut unreserved = Timeline::new(snapshot);
    for (place, job) in snapshot.queued_jobs.iter().enumerate() {
        if !snapshot.may_have_gang_rules(job) {
            continue;
        }
        let pods = match planned.get(&job.job_id) {
            Some(placements) => confine(job, Some(placements)),
            None if job.beside.is_some() => confine(job, unreserved.earliest_placements(job).as_ref()),
            None => {
                let pods: Vec<_> = job.pods.iter().map(|set| (set.shape, set.count)).collect();
                let soonest = || confine(job, unreserved.earliest_placements(job).as_ref());
                of_alike_jobs.entry((pods, job.within)).or_insert_with(soonest).clone()
            }
        };
        new_pods.push((place, pods));
    }
    snapshot.shapes.extend(new_shapes);
    new_pods.into_iter().for_each(|(place, pods)| snapshot.queued_jobs[place].pods = pods);
    narrowed
}

/// Gives the starts of a plugin's `plan` the nodes that keep them in the fewest domains. The plugin's own nodes stay
/// if that would leave one of them without room.
pub(super) fn tighten(snapshot: &Snapshot, plan: &mut Plan) {
    if snapshot.topology.is_empty() || plan.starts.is_empty() {
        return;
    }
    let jobs: HashMap<_, _> = snapshot.queued_jobs.iter().map(|job| (job.job_id, job)).collect();
    let mut timeline = Timeline::new(snapshot);
    plan.reservations.iter().for_each(|held| timeline.respect(held));
    for start in &plan.starts {
        timeline.try_start_for(jobs[&start.job_id], start.runtime_estimate_sec, start.reason);
    }
    let tighter = check(snapshot, timeline.finish(""));
    if tighter.starts.len() == plan.starts.len() {
        plan.starts = tighter.starts;
    }
}
