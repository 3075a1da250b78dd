//! Keeps the room of a running gang's lost pods, and gives it to their replacements.

use std::collections::BTreeSet;

use smallvec::smallvec;
use thorq_policy::{EstimateSource, NodeId, Seconds, Snapshot, Timestamp};

use super::action::{Action, Assignment};
use crate::job::{
    Candidate, Job, JobId, LostPod, PlacedPods, PodsOnNode, PoolId, Purpose, SeatId, Unpicked, WaitingPods,
    Walltime,
};
use crate::state::{Entries, State};

impl State {
    /// Enters what becomes of each of a job's vacancies, and picks their replacements. Returns the
    /// seats that a replacement has a claim to.
    pub(super) fn enter_vacancies(
        &mut self,
        id: JobId,
        job: &Job,
        entries: &mut Entries,
        unpicked: &mut Unpicked,
        now: Timestamp,
    ) -> BTreeSet<SeatId> {
        let mut claimed = BTreeSet::new();
        let (mut vacancies, terms) = (job.vacancies(now), &job.observed.terms);
        if vacancies.is_empty() {
            return claimed;
        }
        let (Some(pool), Some(run)) = (terms.pool, job.current_run()) else { return claimed };
        self.always_stale.insert(id);
        // A small replacement fits any seat, so the small seats choose first.
        vacancies.sort_by_key(|lost| self.load(lost.terms.shape).units.0);

        for lost in vacancies {
            entries.expire_by(Some(lost.repairs_end(run)), now);
            let own_node = self.usable_node_of(lost, pool);
            let (snapshot, shape) = (&self.pools[pool.0 as usize].snapshot, lost.terms.shape);
            let purpose = Purpose::Repair(lost.seat);
            if own_node.is_some() && lost.left_at.is_none() {
                // It still holds its room. A repair beside it would give the job that room twice,
                // for as long a grace period as its user likes. So its replacement is set aside.
                if let Some(set) = find_replacement(lost, own_node, &unpicked.sets, snapshot) {
                    unpicked.pick_one(set, purpose);
                }
                continue;
            }
            let load = self.load(shape).clone();
            let charges = self.limits.for_pods(terms.project, Some(terms.user_key), Some(pool), &load);
            let free_node = own_node.filter(|&node| {
                let (pool, pass) = (&self.pools[pool.0 as usize], self.pass_of(terms.project));
                let is_closed =
                    pool.snapshot.closures.iter().any(|each| each.bars(node, pass, now, now + Seconds(1)));
                pool.has_room(node, shape) && !is_closed && self.limits.allow(&charges)
            });
            let replacement = find_replacement(lost, free_node, &unpicked.sets, snapshot);
            let kept_until = lost.room_kept_until(replacement.is_some(), now);
            let is_kept = now < kept_until;
            entries.expire_by(Some(kept_until), now);

            let mut repair = match replacement {
                Some(set) if is_kept || unpicked.sets[set].exist => unpicked.pick_one(set, purpose),
                None if is_kept => Candidate::of_one(None, &lost.terms, purpose),
                _ => continue,
            };
            claimed.insert(lost.seat);
            let may_be_tried = job.backing_off(now).is_none();
            if let (Some(_), Some(node)) = (free_node, lost.node) {
                let seat = PlacedPods {
                    nodes: smallvec![PodsOnNode { node, shape, count: 1 }],
                    timing: run.timing,
                    booked: now,
                    is_bound: false,
                    is_backfilled: run.is_backfilled,
                };
                self.enter_room(id, job, entries, &seat, now);
                self.pools[pool.0 as usize].update_running();
                if may_be_tried && !repair.is_placeholder() {
                    entries.repairs.push((repair, node));
                }
            } else if may_be_tried || is_kept {
                if !may_be_tried {
                    // It keeps whatever room it would take until it may be tried again.
                    repair = Candidate::of_one(None, &lost.terms, purpose);
                }
                let length = lost.repairs_end(run) - now;
                repair.walltime = Walltime { length, source: EstimateSource::Stated, is_learned: false };
                self.enter_candidate(id, job, entries, repair);
            }
        }
        claimed
    }

    /// The node that a lost pod was on, unless that has gone, is cordoned, or has left the pool.
    fn usable_node_of(&self, lost: &LostPod, pool: PoolId) -> Option<NodeId> {
        let (its_pool, node) = self.locate(lost.node?)?;
        let shape = self.pools[pool.0 as usize].snapshot.shape(lost.terms.shape);
        (its_pool == pool && shape.eligible.contains(node)).then_some(node)
    }

    /// Starts the replacements whose room has been kept, and calls off those whose gang is gone.
    pub(super) fn start_repairs(&mut self, now: Timestamp, actions: &mut Vec<Action>) {
        for id in self.always_stale.clone() {
            let (job, entries) = &mut **self.jobs.get_mut(&id).expect("a job with entries is known");
            if job.has_lost_its_gang_during_a_start() {
                actions.push(Action::CancelStarts(id));
                continue;
            }
            for (repair, node) in std::mem::take(&mut entries.repairs) {
                let pod = repair.pods[0];
                let set = pod.set.expect("only pods that exist are started");
                let pods = smallvec![Assignment { set, shape: pod.shape, count: 1, node }];
                actions.push(Action::Start(self.book_candidate(id, &repair, pods, None, false, now)));
            }
        }
    }
}

/// The place among `waiting` of the pod that best takes the seat of `lost`: one that exists before
/// one that is promised, and one of the same shape before a smaller one.
fn find_replacement(
    lost: &LostPod,
    free_node: Option<NodeId>,
    waiting: &[WaitingPods],
    snapshot: &Snapshot,
) -> Option<usize> {
    let could_use = &snapshot.shape(lost.terms.shape).eligible;
    let takes_the_seat = |set: &WaitingPods| {
        let can_use = &snapshot.shape(set.terms.shape).eligible;
        match free_node {
            Some(node) => can_use.contains(node),
            // Or a pod on a CPU node could come back on a GPU node.
            None => can_use.iter().all(|node| could_use.contains(node)),
        }
    };
    let is_of_its_set =
        |set: &WaitingPods| lost.set.is_none() || lost.set == set.membership.and_then(|member| member.set);
    let possible = waiting.iter().enumerate().filter(|(_, set)| {
        set.count > 0
            && is_of_its_set(set)
            && lost.covers(&set.terms, &snapshot.shapes)
            && takes_the_seat(set)
    });
    let best = possible.min_by_key(|(_, set)| (!set.exist, set.terms.shape != lost.terms.shape));
    best.map(|(place, _)| place)
}
