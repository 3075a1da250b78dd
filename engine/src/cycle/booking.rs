//! The cycle's last step: a start takes its room in the state at once.

use smallvec::SmallVec;
use thorq_policy::{JobId as CandidateId, Placement, Seconds, StartReason, Timestamp};

use super::action::{Action, Assignment, Role, Start};
use crate::check::Plan;
use crate::job::{Candidate, JobId, NodeKey, Observation, PlacedPods, PoolId, Progress, Purpose, Run, Slots};
use crate::overrun::Timing;
use crate::state::State;

impl State {
    pub(super) fn book(&mut self, pool: PoolId, plan: &Plan, now: Timestamp, actions: &mut Vec<Action>) {
        let mut unowned_taken = Vec::new();
        for dispatch in &plan.starts {
            let queued = &self.queued[&dispatch.job_id];
            if queued.candidate.is_placeholder() {
                continue;
            }
            if self.owned.is_enforced_in(pool)
                && !self.take_unowned(pool, dispatch.job_id, &mut unowned_taken)
            {
                break;
            }
            let predicted = self.estimate(queued).predicted();
            let (job, candidate) = (queued.job, queued.candidate.clone());
            let ties_others = queued.has_gang_rules && self.jobs[&job].1.candidates.len() > 1;
            let pods = assign(&candidate, &dispatch.placements, &self.pools[pool.0 as usize].node_keys);
            let is_backfilled = dispatch.reason == StartReason::Backfilled;
            let start = self.book_candidate(job, &candidate, pods, predicted, is_backfilled, now);
            self.job_mut(job).expect("it has just been started").take_owed_room(&start);
            // The job's other pods are ahead of the starts that follow, or were placed with no regard to these.
            // The next cycle has them.
            let has_more_pods = candidate.purpose == Purpose::FirstOfJob || ties_others;
            actions.push(Action::Start(Start { is_cut_short: plan.cut_short || has_more_pods, ..start }));
            if has_more_pods {
                break;
            }
        }
    }

    /// Each project's limit on borrowing shows all that nobody owns, so two starts of one plan may both count on
    /// that. Says whether this one is safe after those `taken` before it. If not, the next cycle finds out.
    fn take_unowned(&self, pool: PoolId, candidate: CandidateId, taken: &mut Vec<(usize, u64)>) -> bool {
        let mut queue = self.pools[pool.0 as usize].snapshot.queued_jobs.iter();
        let charges =
            queue.find(|queued| queued.job_id == candidate).into_iter().flat_map(|queued| &queued.charges);
        charges.filter_map(|charge| Some((self.owned.scope_of(charge.limit)?, charge))).all(
            |(scope, charge)| {
                taken.push((scope, charge.amount));
                let in_all: u64 =
                    taken.iter().filter(|(own, _)| *own == scope).map(|(_, amount)| amount).sum();
                i128::from(in_all) <= self.limits.balance(charge.limit)
            },
        )
    }

    /// Moves a candidate's pods from waiting to placed, and begins a run if none is on.
    pub(super) fn book_candidate(
        &mut self,
        id: JobId,
        candidate: &Candidate,
        pods: SmallVec<[Assignment; 1]>,
        predicted: Option<Seconds>,
        mut is_backfilled: bool,
        now: Timestamp,
    ) -> Start {
        let job = self.job_mut(id).expect("a candidate's job is known");
        let mut timing = Timing::new(now, predicted.unwrap_or(candidate.walltime.length));
        let current_run = job.current_run().copied();
        let observed = &mut job.observed;
        let (run, role) = match (current_run, candidate.purpose) {
            (Some(run), Purpose::Repair(seat)) => {
                let place = observed.pods.lost.iter().position(|lost| lost.seat == seat);
                let lost = observed.pods.lost.remove(place.expect("a repair has a lost pod"));
                // It is held to all that the pod before it was held to.
                (timing, is_backfilled) = (run.timing, run.is_backfilled);
                (run, Role::Repair { seat, ends_by: lost.repairs_end(&run) })
            }
            (Some(run), Purpose::Displaced(slots)) => {
                observed.take_slots(slots, 1);
                (timing, is_backfilled) = (run.timing, run.is_backfilled);
                (run, Role::InSlot)
            }
            (Some(run), _) => (run, Role::Later),
            (None, _) => {
                let run = Run {
                    number: observed.runs + 1,
                    gang: pods.iter().map(|pods| pods.count).sum(),
                    succeeded: 0,
                    timing,
                    is_backfilled,
                    held_to: None,
                    progress: Progress::Booked,
                };
                observed.run = Some(run);
                observed.pods.lost.clear();
                (run, if candidate.is_declared { Role::Slots } else { Role::Gang })
            }
        };
        match &mut observed.declared {
            Some(declared) if role == Role::Slots => {
                declared.slots = pods.iter().map(|pods| Slots { set: pods.set, room: pods.room() }).collect();
                observed.is_suspended_by_thorq = false;
            }
            _ => place(observed, &pods, timing, is_backfilled, now),
        }
        let submitted = candidate.submitted;
        Start { job: id, run, role, pods, timing, predicted, is_backfilled, submitted, is_cut_short: false }
    }
}

/// Moves pods from waiting to placed.
pub(super) fn place(
    observed: &mut Observation,
    pods: &[Assignment],
    timing: Timing,
    is_backfilled: bool,
    now: Timestamp,
) {
    pods.iter().for_each(|pods| observed.pods.waiting[pods.set as usize].count -= pods.count);
    let nodes = pods.iter().map(Assignment::room).collect();
    observed.pods.placed.push(PlacedPods { nodes, timing, booked: now, is_bound: false, is_backfilled });
}

/// Deals the nodes out to the candidate's pod sets, in the order of both.
pub(super) fn assign(
    candidate: &Candidate,
    placements: &[Placement],
    node_keys: &[NodeKey],
) -> SmallVec<[Assignment; 1]> {
    let mut unassigned = candidate.pods.clone();
    let mut assignments = SmallVec::new();
    // The sets before this place have all their nodes.
    let mut first_open = 0;
    for placement in placements {
        let (node, mut room) = (node_keys[placement.node.0 as usize], placement.count);
        for pods in unassigned[first_open..].iter_mut().filter(|pods| pods.shape == placement.shape) {
            let count = pods.count.min(room);
            if let Some(set) = pods.set
                && count > 0
            {
                assignments.push(Assignment { set, shape: pods.shape, count, node });
            }
            pods.count -= count;
            room -= count;
            if room == 0 {
                break;
            }
        }
        first_open += unassigned[first_open..].iter().take_while(|pods| pods.count == 0).count();
    }
    assignments
}
