//! The cycle's step after the policy: jobs are stopped, and their room is booked for the job that asked.

use thorq_policy::{Placement, Seconds, Timestamp};

use super::action::Action;
use crate::check::Plan;
use crate::job::{AwaitedRoom, JobId, Observation, PodsOnNode, PoolId};
use crate::preemption::{Choice, ROOM_KEPT_FOR, Reason, Rules};
use crate::state::State;
use crate::window::WindowId;

impl State {
    /// Whether a job in the pool's queue might get room that the policy cannot give it.
    pub(super) fn may_preempt(&self, pool: PoolId) -> bool {
        let pool = &self.pools[pool.0 as usize];
        !pool.preemption.reasons.is_empty()
            && !pool.snapshot.queued_jobs.is_empty()
            && (pool.lowest_preemptible_level().is_some() || !self.owed_room.is_empty())
    }

    /// Books room for one job, if one is found. `plan` is then out of date.
    pub(super) fn preempt(
        &mut self,
        id: PoolId,
        plan: &Plan,
        now: Timestamp,
        actions: &mut Vec<Action>,
    ) -> bool {
        if self.pools[id.0 as usize].preemption.reasons.is_empty() {
            return false;
        }
        let Some(choice) = Choice::find(self, id, plan, now) else { return false };
        let (asker, pool) = (self.queued[&choice.candidate].job, &mut self.pools[id.0 as usize]);
        if choice.reason == Reason::ShortJobs {
            pool.spend_allowance(choice.loss);
        }
        let max_grace = pool.preemption.max_grace;
        let on_node = |pods: &Placement| PodsOnNode {
            node: pool.node_keys[pods.node.0 as usize],
            shape: pods.shape,
            count: pods.count,
        };
        let mut room = AwaitedRoom {
            reason: choice.reason,
            victims: choice.victims.iter().map(|victim| victim.job).collect(),
            nodes: choice.placements.iter().map(on_node).collect(),
            since: now,
            until: choice.coming_by.max(if choice.victims.is_empty() { now } else { now + max_grace })
                + ROOM_KEPT_FOR,
            is_taken: false,
        };
        for victim in &choice.victims {
            let job = self.job_mut(victim.job).expect("a victim is known");
            let preemption = job.preempt(Some((asker, victim.reason)), None, victim.unsaved, max_grace, now);
            actions.push(Action::Preempt { job: victim.job, preemption });
        }
        if !room.victims.is_empty() {
            actions.push(Action::ReportVictims { job: asker, victims: room.victims.clone() });
        }
        let job = self.job_mut(asker).expect("a candidate's job is known");
        if let Some(owed) = job.settle_owed_room() {
            room.victims.extend(owed.victims);
        }
        job.awaited.push(room);
        true
    }

    /// Stops a job for a `window`; or with none, one that has preempted for being short and outlasted its walltime.
    pub(super) fn stop_with_no_asker(
        &mut self,
        id: JobId,
        window: Option<WindowId>,
        now: Timestamp,
    ) -> Action {
        let (job, entries) = &*self.jobs[&id];
        let Observation { terms, run, .. } = &job.observed;
        let work = run.map(|run| now - run.timing.started).unwrap_or_default();
        let lost = Seconds(work.0 - terms.preemptible.map_or(0, |preemptible| preemptible.saved(work).0));
        let units: f64 = entries.holdings.iter().map(|&key| self.holdings[key].units.as_f64()).sum();
        let mut max_grace = Rules::default().max_grace;
        if let Some(pool) = terms.pool.map(|pool| &mut self.pools[pool.0 as usize]) {
            max_grace = pool.preemption.max_grace;
            pool.spend_allowance(if window.is_none() { units * lost.0 as f64 } else { 0.0 });
        }
        if window.is_none() {
            self.understated.insert(terms.user_key, now);
        }
        let job = self.job_mut(id).expect("a job with an order is known");
        Action::Preempt { job: id, preemption: job.preempt(None, window, lost, max_grace, now) }
    }
}
