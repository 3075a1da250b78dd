//! Carries out what needs no policy: pods take their slots, and runs that do not start are stopped.

use std::collections::BTreeSet;

use smallvec::SmallVec;
use thorq_policy::Timestamp;

use super::action::{Action, Assignment, Role, Start};
use super::booking::place;
use crate::job::{Backoff, Job, JobId, Order, PodsInSlots, StopCause};
use crate::state::State;

impl State {
    pub(super) fn carry_out_orders(&mut self, now: Timestamp, actions: &mut Vec<Action>) {
        for (id, order) in std::mem::take(&mut self.orders) {
            let job = self.job_mut(id).expect("a job with an order is known");
            match order {
                Order::StartGang(pods) => {
                    actions.push(Action::Start(start_in_slots(id, job, &pods, Role::Gang, now)))
                }
                Order::FillSlots(pods) => {
                    for one in pods
                        .iter()
                        .flat_map(|pods| (0..pods.count).map(|_| PodsInSlots { count: 1, ..*pods }))
                    {
                        actions.push(Action::Start(start_in_slots(id, job, &[one], Role::InSlot, now)));
                    }
                }
                Order::GiveUpSlots => {
                    give_up_slots(job);
                    actions.push(Action::GiveUpSlots(id));
                }
                Order::Stop(cause) => {
                    let run = *job.current_run().expect("only a run is stopped");
                    let until = job.orders.note_stop(&run, &cause, now);
                    give_up_slots(job);
                    if cause != StopCause::Requeued {
                        // The driver gives the words, and the nodes to keep off.
                        job.backoff =
                            Some(Box::new(Backoff::after_stop("".into(), BTreeSet::new(), until, now)));
                    }
                    actions.push(Action::Stop { job: id, cause, until });
                }
                Order::Resume => {
                    job.orders.note_order(now);
                    actions.push(Action::Resume(id));
                }
                Order::StopOverrun => actions.push(self.stop_with_no_asker(id, None, now)),
                Order::StopFor(window) => actions.push(self.stop_with_no_asker(id, Some(window), now)),
                Order::PreemptAgain(unrecorded) => {
                    job.orders.note_order(now);
                    actions.push(Action::PreemptAgain { job: id, unrecorded });
                }
                Order::DeletePods => {
                    job.orders.note_deletion(now);
                    actions.push(Action::DeletePods(id));
                }
            }
        }
    }
}

fn give_up_slots(job: &mut Job) {
    job.observed.declared.iter_mut().for_each(|declared| declared.slots.clear());
}

/// Books `in_slots` pods on the nodes of their slots. They keep to the time that the run was given.
fn start_in_slots(id: JobId, job: &mut Job, in_slots: &[PodsInSlots], role: Role, now: Timestamp) -> Start {
    let run = *job.current_run().expect("slots belong to a run");
    let observed = &mut job.observed;
    let mut pods = SmallVec::new();
    for &PodsInSlots { waiting, slots, count } in in_slots {
        let (shape, node) = (observed.pods.waiting[waiting].terms.shape, observed.slots()[slots].room.node);
        pods.push(Assignment { set: waiting as u32, shape, count, node });
        observed.take_slots(slots, count);
    }
    place(observed, &pods, run.timing, run.is_backfilled, now);
    let terms = observed.pods.waiting[in_slots[0].waiting].terms;
    Start {
        job: id,
        run,
        role,
        pods,
        timing: run.timing,
        predicted: (run.timing.walltime != terms.walltime.length).then_some(run.timing.walltime),
        is_backfilled: run.is_backfilled,
        submitted: terms.submitted,
        is_cut_short: false,
    }
}
