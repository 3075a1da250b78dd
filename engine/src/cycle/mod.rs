//! The one scheduling cycle, which turns the state and the time into actions.
//!
//! The cluster, expected starts, forecasts and replay all drive it. They differ only in where the
//! events come from, and where the actions go.

mod action;
mod awaiting;
mod booking;
mod entering;
mod exposure;
mod falling_back;
mod narrowed;
mod orders;
mod plugin_domains;
mod predictions;
mod preempting;
mod repairs;
mod retries;
mod slots;
mod spare_room;
mod spending;
mod waits;

pub use action::{Action, Assignment, Role, Start};
pub use exposure::Exposure;
pub use retries::MovingPod;
use thorq_policy::{NEVER_TS, Seconds, Timestamp};
pub use waits::Wait;

use self::narrowed::NarrowedShapes;
use crate::check::{Plan, check};
use crate::job::{JobId, PoolId};
use crate::registry::Scheduler;
use crate::shares::interleave;
use crate::state::{Freshness, State};

/// Each try of a plugin that loops stalls the cycle until its fuel is gone.
const RETRY_PLUGIN_AFTER: Seconds = Seconds(60);

impl State {
    /// When [`State::cycle`] next has something to do, if no event comes. After a start that is at
    /// once: the start may change the order, or let more of its job's pods be candidates.
    pub fn next_cycle(&self, now: Timestamp) -> Option<Timestamp> {
        if self.freshness != Freshness::Decided {
            return Some(now);
        }
        let expiry = self.expiries.first().map(|&(at, _)| at);
        expiry.into_iter().chain(self.budgets_due).chain(self.windows_due()).min().map(|at| at.max(now))
    }

    /// Asks each pool's policy once, if anything has changed, and books what starts.
    pub fn cycle(&mut self, now: Timestamp) -> Vec<Action> {
        let mut actions = Vec::new();
        // 1. Candidates: each job that has changed enters its room and its candidates anew.
        self.enter_changed_jobs(now);
        if std::mem::take(&mut self.freshness) == Freshness::Decided || self.is_recovering {
            return actions;
        }
        // 2. Orders: a pod that gets a slot, the room of a lost pod or awaited room needs no policy. Nor does a stop.
        if !self.orders.is_empty() {
            self.carry_out_orders(now, &mut actions);
            self.enter_changed_jobs(now);
        }
        if !self.always_stale.is_empty() {
            self.start_repairs(now, &mut actions);
            self.start_in_awaited_room(now, &mut actions);
        }
        for pool in (0..self.pools.len() as u32).map(PoolId) {
            // Limits and shares hold across pools, so this one must see the starts of the last.
            self.enter_changed_jobs(now);
            if self.is_worth_deciding(pool) || self.may_preempt(pool) {
                let plan = self.current_plan(pool, now, &mut actions);
                // 7. Preempt: if room is booked for a job, the policy is asked again in the next cycle.
                if self.preempt(pool, &plan, now, &mut actions) {
                    continue;
                }
                // 8. Book the starts, before anyone else knows of them.
                self.book(pool, &plan, now, &mut actions);
                self.pools[pool.0 as usize].plan = Some(plan);
            }
        }
        // 9. Fall back: once nothing starts in its own queue, a job may start in another.
        if !self.with_fallbacks.is_empty() && self.stale.is_empty() && actions.iter().all(Action::is_report) {
            self.fall_back(now, &mut actions);
        }
        actions
    }

    /// A policy has no memory, so a call at which nothing could start changes nothing. A plugin gets
    /// it all the same, so that one which oversteps is found out.
    fn is_worth_deciding(&self, pool: PoolId) -> bool {
        let pool = &self.pools[pool.0 as usize];
        match pool.policy {
            Scheduler::BuiltIn(..) => pool.may_start_any(),
            Scheduler::Plugin(_) => !pool.snapshot.queued_jobs.is_empty(),
        }
    }

    /// The plan that was made in this second and not booked, if the pool has not changed since; or else a new one.
    fn current_plan(&mut self, id: PoolId, now: Timestamp, actions: &mut Vec<Action>) -> Plan {
        let pool = &mut self.pools[id.0 as usize];
        let unbooked = if pool.unbooked_plan_at.take() == Some(now) { pool.plan.take() } else { None };
        unbooked.unwrap_or_else(|| self.decide(id, now, actions))
    }

    fn decide(&mut self, id: PoolId, now: Timestamp, actions: &mut Vec<Action>) -> Plan {
        // 3. Snapshot: the time, the limits and the predictions are brought up to date.
        self.predict_anew();
        let pool = &mut self.pools[id.0 as usize];
        pool.snapshot.clock_ts = now;
        self.limits.show(&mut pool.snapshot.limits);

        // 4. Rank: the queue is by level and submission already, and now projects and users take turns.
        if self.usage.is_shared() {
            let of_jobs = self.holdings.iter().map(|(_, held)| (held.holder, held.units, held.end));
            let long_lived = self.long_lived.iter().map(|pods| (pods.project.0, pods.load.units, NEVER_TS));
            let claims = self.usage.claims(of_jobs.chain(long_lived), now);
            interleave(
                &mut pool.snapshot,
                claims,
                &pool.terms,
                self.usage.window,
                self.limits.first_of_users(),
            );
        }

        let retry_shapes = self.keep_retries_off_failed_nodes(id);
        let open_shapes = self.keep_a_plugin_off_closed_nodes(id);
        let pool = &mut self.pools[id.0 as usize];
        let is_plugin = matches!(pool.policy, Scheduler::Plugin(_));
        let domain_shapes = if is_plugin {
            plugin_domains::choose_domains(&mut pool.snapshot)
        } else {
            NarrowedShapes::default()
        };
        // 5. Policy: the default one stands in for a plugin that fails.
        let mut decision = None;
        if pool.failure.as_ref().is_none_or(|&(_, retry_at)| retry_at <= now) {
            pool.failure = None;
            match pool.policy.decide(&pool.snapshot) {
                Ok(own) => decision = Some(own),
                Err(error) => {
                    pool.failure = Some((error.clone(), now + RETRY_PLUGIN_AFTER));
                    actions.push(Action::ReportPluginFailure(id, error));
                }
            }
        }
        let decision = decision.unwrap_or_else(|| Scheduler::FALLBACK.decide(&pool.snapshot));

        // 6. Check: a start that does not fit, or breaks a limit, is dropped whole.
        let mut plan = check(&pool.snapshot, decision);
        if let Some(&(_, first)) = plan.dropped.first() {
            actions.push(Action::ReportDroppedStarts { pool: id, count: plan.dropped.len(), first });
        }
        domain_shapes.undo(&mut pool.snapshot, &mut plan);
        if is_plugin {
            plugin_domains::tighten(&pool.snapshot, &mut plan);
        }
        open_shapes.undo(&mut pool.snapshot, &mut plan);
        retry_shapes.undo(&mut pool.snapshot, &mut plan);
        plan
    }

    /// Makes sure that each pool with a queue has a current plan, and books nothing. If a plan has
    /// starts, the next cycle is due.
    pub fn update_plans(&mut self, now: Timestamp) -> Vec<Action> {
        let mut reports = Vec::new();
        self.enter_changed_jobs(now);
        for id in (0..self.pools.len() as u32).map(PoolId) {
            let pool = &self.pools[id.0 as usize];
            if pool.plan.is_none() && !pool.snapshot.queued_jobs.is_empty() {
                let plan = self.decide(id, now, &mut reports);
                self.pools[id.0 as usize].keep_unbooked(plan, now);
            }
        }
        reports
    }

    /// The jobs that the policies would start now. Nothing is booked.
    pub(crate) fn jobs_that_would_start(&mut self, now: Timestamp, reports: &mut Vec<Action>) -> Vec<JobId> {
        self.enter_changed_jobs(now);
        let mut jobs = Vec::new();
        for id in (0..self.pools.len() as u32).map(PoolId) {
            if self.is_worth_deciding(id) {
                let plan = self.current_plan(id, now, reports);
                jobs.extend(plan.starts.iter().filter_map(|start| self.job_of_candidate(start.job_id)));
                self.pools[id.0 as usize].keep_unbooked(plan, now);
            }
        }
        jobs
    }
}
