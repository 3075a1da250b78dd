//! What a job's objects say about preemption.

use std::sync::Arc;

use foldhash::HashMap;
use thorq_crds::api::alias;
use thorq_crds::preemption::PreemptedStamp;
use thorq_engine::job::Preempted;
use thorq_engine::preemption::{Preemptible, ROOM_KEPT_FOR};
use thorq_engine::state::{Event, State};
use thorq_policy::{Seconds, Timestamp};

use super::Index;
use super::ids::instant;
use super::member::{Member, TaskRef};
use super::observation::pod_sets;
use super::rosters::Roster;

/// After so long without a start, the job that asked has had its chance.
const OWED_FOR: Seconds = Seconds(3600);

/// A job is preemptible if any part of it is, or it could shed that by taking in a part that is not.
pub fn preemptible(tasks: &[TaskRef], members: &[Member]) -> Option<Preemptible> {
    let on_nodes = members.iter().filter(|member| member.holds_room()).map(Member::admission);
    let admissions = tasks.iter().map(|task| &**task.admission).chain(on_nodes);
    let by_set = pod_sets(tasks)
        .any(|set| set.queue.as_ref().is_some_and(|queue| queue.preemptible))
        .then_some(Preemptible::ByQueue);
    let all = admissions.filter_map(|admission| admission.preemptible()).chain(by_set);
    all.min_by_key(|&each| each == Preemptible::ByQueue)
}

pub fn last_preemption(roster: &Roster, members: &[Member]) -> Option<Arc<PreemptedStamp>> {
    let of_jobs = roster.jobs.iter().filter_map(|job| job.preempted.as_ref());
    let of_pods = members.iter().filter_map(|member| member.admitted.preempted.as_ref());
    of_jobs.chain(of_pods).max_by_key(|stamp| stamp.at).cloned()
}

pub fn as_observed(stamp: &PreemptedStamp) -> Preempted {
    Preempted {
        times: stamp.times,
        at: instant(stamp.at),
        gone_by: instant(stamp.gone_by),
        has_overrun: stamp.reason.is_none() && stamp.window.is_none(),
    }
}

impl Index {
    /// The room that an earlier planner stopped jobs for, and that the job which asked has yet to get. Only the
    /// victims' stamps tell of it. `state` must know all jobs.
    pub fn owed_room(&self, state: &State, now: Timestamp) -> Vec<Event> {
        let jobs = || state.jobs().filter_map(|(id, job)| Some((id, job, self.details(id)?)));
        let mut by_asker: HashMap<&str, Vec<_>> = HashMap::default();
        for (id, job, details) in jobs() {
            if let Some(stamp @ PreemptedStamp { by: Some(asker), .. }) = details.preempted.as_deref()
                && now < instant(stamp.gone_by) + OWED_FOR
                && (job.is_being_preempted(now) || !job.has_started_since(instant(stamp.at)))
            {
                by_asker.entry(asker).or_default().push((id, stamp));
            }
        }
        let mut events = Vec::new();
        for (id, job, details) in jobs().filter(|_| !by_asker.is_empty()) {
            for &(victim, stamp) in by_asker.get(&*alias(details.first_task_uid())).into_iter().flatten() {
                let gone_by = instant(stamp.gone_by);
                // The pod of a sweep that got the room may have ended since.
                let may_have_had_it = job.current_run().is_some() && now > gone_by + ROOM_KEPT_FOR;
                if let (Some(reason), false) =
                    (stamp.reason, may_have_had_it || job.has_started_since(instant(stamp.at)))
                {
                    events.push(Event::RoomOwed { job: id, reason: reason.into(), victim, gone_by });
                }
            }
        }
        events
    }
}
