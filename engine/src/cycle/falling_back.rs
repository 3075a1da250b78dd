//! The cycle's step when nothing else starts: a job moves to the first of its fallback queues in which it starts now.

use std::cmp::Reverse;

use foldhash::HashMap;
use thorq_policy::{LevelId, PodSet, Priority, ProjectId, QueuedJob, Seconds, Timeline, Timestamp};

use super::action::Action;
use super::entering::merged_by_shape;
use crate::job::{Fallback, Gang, JobId, PoolId};
use crate::shares::UserKey;
use crate::state::State;

/// Each trial asks a policy, so one cycle makes only so many. Jobs that are alike need one between them.
const MOST_TRIALS: usize = 16;

/// What decides whether a fallback starts, besides its walltime and its place in the queue.
#[derive(PartialEq, Eq, Hash)]
struct Likeness(PoolId, Vec<(u32, u32)>, Priority, ProjectId, UserKey, Option<u32>, Option<LevelId>);

/// A fallback whose pods have room now.
struct Trial {
    job: JobId,
    place: usize,
    likeness: Likeness,
    walltime: Seconds,
}

impl State {
    /// Moves and starts at most one job. The next cycle is then due at once.
    pub(super) fn fall_back(&mut self, now: Timestamp, actions: &mut Vec<Action>) {
        let freshness = self.freshness;
        let (mut shortest_refused, mut trials_left) = (HashMap::default(), MOST_TRIALS);
        for Trial { job, place, likeness, walltime } in self.fallbacks_with_room(now) {
            if trials_left == 0 || shortest_refused.get(&likeness).is_some_and(|&refused| refused <= walltime)
            {
                continue;
            }
            if self.try_fallback(job, place, now, actions) {
                return;
            }
            trials_left -= 1;
            shortest_refused.insert(likeness, walltime);
        }
        // The trials have changed nothing.
        self.enter_changed_jobs(now);
        self.freshness = freshness;
    }

    /// By the rank of their jobs, and each job's in its own order.
    fn fallbacks_with_room(&mut self, now: Timestamp) -> Vec<Trial> {
        self.pools.iter_mut().for_each(|pool| pool.snapshot.clock_ts = now);
        let mut jobs: Vec<_> =
            self.with_fallbacks.iter().map(|id| (*id, &self.jobs[id].0.observed)).collect();
        jobs.sort_unstable_by_key(|(_, job)| (Reverse(job.terms.priority), job.terms.returns_as));
        let (mut timelines, mut trials) = (HashMap::default(), Vec::new());
        for (job, observed) in jobs {
            for (place, fallback) in observed.fallbacks.iter().enumerate() {
                let (terms, Some((pods, walltime))) = (&fallback.terms, gang_of(fallback)) else { continue };
                let (Some(pool), None) = (terms.pool, &terms.blocker) else { continue };
                let (snapshot, mut queued) = (&self.pools[pool.0 as usize].snapshot, QueuedJob::default());
                (queued.requested_cpus, queued.pods) = (snapshot.cpus_of(pods.iter().copied()), pods);
                (queued.pass, queued.runtime_estimate_sec) = (self.pass_of(terms.project), walltime);
                if timelines
                    .entry(pool)
                    .or_insert_with(|| Timeline::new(snapshot))
                    .fits_now_for(&queued, Seconds(1))
                {
                    let pods = queued.pods.iter().map(|set| (set.shape.0, set.count)).collect();
                    let limit = terms.queue_limit.map(|limit| limit.0);
                    let within = terms.within.map(|within| within.level);
                    let likeness =
                        Likeness(pool, pods, terms.priority, terms.project, terms.user_key, limit, within);
                    trials.push(Trial { job, place, likeness, walltime });
                }
            }
        }
        trials
    }

    /// Puts the job into that queue, and leaves it there only if the policy starts it.
    fn try_fallback(&mut self, id: JobId, place: usize, now: Timestamp, actions: &mut Vec<Action>) -> bool {
        let observed = &mut self.job_mut(id).expect("a job with fallbacks is known").observed;
        observed.swap_with_fallback(place);
        let pool = observed.terms.pool.expect("a fallback with room has a pool");
        self.enter_changed_jobs(now);
        let mut plan = self.decide(pool, now, actions);
        plan.starts.retain(|start| self.queued[&start.job_id].job == id);
        let mut starts = Vec::new();
        self.book(pool, &plan, now, &mut starts);
        let observed = &mut self.job_mut(id).expect("it is still known").observed;
        if starts.is_empty() {
            observed.swap_with_fallback(place);
            return false;
        }
        observed.fallbacks.clear();
        actions.push(Action::FallBack { job: id, place });
        actions.extend(starts);
        true
    }
}

/// The pods that would start together, and their walltime. A sweep's start one by one.
fn gang_of(fallback: &Fallback) -> Option<(Vec<PodSet>, Seconds)> {
    let sets =
        fallback.declared.as_ref().map_or_else(|| fallback.waiting.clone(), |declared| declared.as_waiting());
    let most = match fallback.terms.gang {
        Gang::Sweep => 1,
        Gang::OfOneOwner(size) | Gang::OfWorkload(size) | Gang::OfMembers { size, .. } => size,
    };
    let pods =
        sets.iter().filter(|set| set.count > 0).map(|set| PodSet::new(set.terms.shape, set.count.min(most)));
    Some((merged_by_shape(pods), sets.first()?.terms.walltime.length))
}
