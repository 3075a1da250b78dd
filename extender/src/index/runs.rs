//! A job's latest run, as the stamps on its pods tell it.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use thorq_crds::admission::Admission;
use thorq_crds::plan::{Joining, RunStamp};
use thorq_crds::requests::{Amounts, CPU};
use thorq_engine::job::{JobId, LostPod, Progress, Run, SeatId};
use thorq_engine::overrun::Timing;

use super::ids::{Ids, instant, stable_hash};
use super::member::{Member, TaskRef, seat_of, start_of, walltime_of};
use crate::records::{JobRecord, JobStanding, Needs, PodRecord};

/// Pods that bring a gang's label longer than this after it was lost are a new gang.
const REPLACED_WITHIN: SignedDuration = SignedDuration::from_secs(60);

/// The id of the one run of the pods that the first release started, whose stamps name no run.
const UNSTAMPED: Timestamp = Timestamp::UNIX_EPOCH;

/// Tells a job's runs apart, and orders them.
pub fn run_id(pod: &PodRecord) -> Timestamp {
    let stamp = pod.attempt().and_then(|attempt| attempt.run.as_ref());
    stamp.map_or(UNSTAMPED, |run| run.planned)
}

/// The pods of one run.
pub struct RunPods<'a> {
    pub stamp: RunStamp,
    members: Vec<Member<'a>>,
    /// The pod that has each seat, or had it last.
    seats: BTreeMap<SeatId, Member<'a>>,
}

impl<'a> RunPods<'a> {
    /// The latest run that has bound or booked a pod. `earliest` has the terms of the job's earliest
    /// task that is not finished.
    pub fn latest(members: &[Member<'a>], earliest: &Admission) -> Option<Self> {
        let live = members.iter().filter(|member| member.is_live() && member.holds_room());
        let bound = members.iter().filter(|member| member.pod.node.is_some());
        let latest_live = live.map(|member| run_id(member.pod)).max();
        let id = latest_live.or_else(|| bound.map(|member| run_id(member.pod)).max())?;
        let is_of_run = |member: &&Member| member.pod.given_node().is_some() && run_id(member.pod) == id;
        let mut members: Vec<_> = members.iter().filter(is_of_run).copied().collect();
        if id == UNSTAMPED {
            // Only their times tell such pods from those of an earlier gang of the same label.
            members.retain(|member| member.holds_room() || is_of_present_tasks(member, earliest));
        }
        if members.is_empty() || latest_live.is_none() && is_of_an_earlier_gang(&members, earliest) {
            return None;
        }
        members.sort_unstable_by_key(|member| (planned(member), &member.pod.target.uid));
        let mut seats = BTreeMap::new();
        // A replacement that went before it was bound never had the seat.
        let took_seat =
            |member: &&Member| member.is_live() || member.pod.node.is_some() || !member.is_repair();
        for member in members.iter().filter(took_seat) {
            seats.extend(seat_of(member.pod).map(|seat| (seat, *member)));
        }
        let stamped = members.iter().find_map(|member| member.pod.attempt()?.run.clone());
        Some(Self { stamp: stamped.unwrap_or_else(|| unstamped(&members)), members, seats })
    }

    /// The pod that has each seat of its gang, or had it last.
    pub fn seated(&self) -> impl Iterator<Item = &Member<'a>> {
        self.seats.values()
    }

    /// Those of its gang, or any of a sweep's, that are bound and have yet to begin running.
    pub fn pending(&self) -> impl Iterator<Item = (&Member<'a>, Timestamp)> {
        let is_pending = |member: &&Member| {
            let is_of_gang =
                member.pod.attempt().is_some_and(|attempt| attempt.joins != Some(Joining::Later));
            let counts = is_of_gang || self.stamp.gang == 1;
            member.admitted.pending.is_some() && member.is_live() && member.pod.node.is_some() && counts
        };
        self.members.iter().filter(is_pending).map(|member| (member, planned(member)))
    }

    /// Whether a task that was submitted then has been in this run.
    pub fn includes_task(&self, submitted: Timestamp) -> bool {
        self.members.iter().any(|member| submitted <= planned(member))
    }

    pub fn run(&self) -> Run {
        let is_of_gang =
            |member: &&Member| member.pod.attempt().is_none_or(|attempt| attempt.joins.is_none());
        let gang = self.members.iter().filter(is_of_gang);
        let progress = if self.members.iter().all(|member| member.pod.node.is_none()) {
            Progress::Booked
        } else if gang.clone().any(|member| member.is_live() && member.pod.node.is_none()) {
            Progress::PartBound
        } else {
            Progress::Bound
        };
        let taken_by_kubelet = gang.filter_map(|member| member.admitted.started).min();
        let is_unstamped = self.stamp.planned == UNSTAMPED;
        let started = taken_by_kubelet.unwrap_or(if is_unstamped {
            planned(&self.members[0])
        } else {
            self.stamp.planned
        });
        Run {
            number: self.stamp.number,
            gang: self.stamp.gang,
            succeeded: self.seats.values().filter(|member| member.has_succeeded()).count() as u32,
            timing: Timing::new(instant(started), self.stamp.walltime),
            is_backfilled: self.stamp.backfilled,
            held_to: self.stamp.held_to,
            progress,
        }
    }

    /// The members that have been lost and not replaced, the latest first. One that was deleted
    /// before the index began to watch is taken to have left at `watched_since`.
    pub fn lost(
        &self,
        ids: &mut Ids,
        id: JobId,
        earliest: &Admission,
        watched_since: Timestamp,
    ) -> Vec<LostPod> {
        let mut lost = Vec::new();
        for (&seat, member) in &self.seats {
            if !member.is_live() && !member.has_succeeded() {
                lost.push(LostPod {
                    seat,
                    terms: member.terms(ids.shape(member.pod), id, earliest),
                    set: member.membership().and_then(|own| own.set),
                    node: member.pod.given_node().map(|node| ids.node(node)),
                    left_at: member.pod.departure.map(|departure| instant(departure.at)),
                    has_known_owner: member.job.is_some_and(|job| !job.is_workload()),
                    is_walltime_enforced: member.admission().is_enforced(self.stamp.backfilled),
                });
            }
        }
        lost.sort_by_key(|lost| Reverse((lost.left_at.is_none(), lost.left_at)));

        let size = |member: &&Member| member.pod.needs.requests.get(CPU).copied();
        // A workload's members of which no pod is known have slots instead.
        if self.stamp.gang <= 1
            || self.members.iter().any(|member| member.job.is_some_and(JobRecord::is_workload))
        {
            return lost;
        }
        let Some(template) = self.members.iter().max_by_key(size) else { return lost };
        let new_seats = (0u32..).map(|nth| SeatId(stable_hash((self.stamp.planned, nth))));
        let new_seats = new_seats.filter(|seat| !self.seats.contains_key(seat));
        for (requests, seat) in self.requests_of_unknown_members(template).into_iter().zip(new_seats) {
            let needs = Arc::new(Needs { requests: requests.clone(), ..Needs::clone(&template.pod.needs) });
            lost.push(LostPod {
                seat,
                terms: template.terms(ids.shape_with(&needs, template.pod), id, earliest),
                set: None,
                node: None,
                left_at: Some(instant(watched_since)),
                has_known_owner: self.members.iter().all(|member| member.job.is_some()),
                is_walltime_enforced: template.admission().is_enforced(self.stamp.backfilled),
            });
        }
        lost
    }

    /// What each member of the gang asked for, of which no pod is known.
    fn requests_of_unknown_members<'s>(&'s self, template: &'s Member) -> Vec<&'s Amounts> {
        let known =
            self.members.iter().filter(|member| member.pod.attempt().is_none()).count() + self.seats.len();
        let unknown = (self.stamp.gang as usize).saturating_sub(known);
        if unknown == 0 || self.stamp.sets.is_empty() {
            return vec![&template.pod.needs.requests; unknown];
        }
        let mut sets: Vec<_> = self.stamp.sets.iter().map(|(requests, count)| (requests, *count)).collect();
        sets.sort_by_key(|(requests, _)| requests.values().collect::<Vec<_>>());
        for member in self.seats.values() {
            // A replacement may be smaller than the pod whose seat it has.
            let own = &member.pod.needs.requests;
            let covers =
                |requests: &Amounts| own.iter().all(|(name, amount)| requests.get(name) >= Some(amount));
            let open = sets.iter_mut().filter(|(requests, count)| *count > 0 && covers(requests));
            if let Some((_, count)) = open.min_by_key(|(requests, _)| *requests != own) {
                *count -= 1;
            }
        }
        let each =
            sets.into_iter().flat_map(|(requests, count)| std::iter::repeat_n(requests, count as usize));
        each.take(unknown).collect()
    }
}

/// `run`, with the walltime that it has if one of the job's `tasks` has been given another since it began.
pub fn after_edits(mut run: Run, stamp: &RunStamp, tasks: &[TaskRef]) -> Run {
    if tasks.iter().any(|task| task.admission.is_walltime_edited_since(stamp.planned)) {
        let walltime = |task: &TaskRef| {
            task.admission.edited_walltime(Some(stamp.admitted_for())).unwrap_or(task.admission.walltime_sec)
        };
        run.timing.walltime = tasks.iter().map(walltime).max().unwrap_or(run.timing.walltime);
        run.held_to = run.held_to.and(Some(run.timing.walltime));
    }
    run
}

fn planned(member: &Member) -> Timestamp {
    member.pod.attempt().map_or_else(|| start_of(member.pod, member.admitted), |attempt| attempt.planned)
}

/// Whether its Job goes on, or it was started after a task that goes on was submitted.
fn is_of_present_tasks(member: &Member, earliest: &Admission) -> bool {
    member.job.is_some_and(|job| job.standing != JobStanding::Over) || planned(member) >= earliest.submitted
}

/// A gang's label can be used again. New pods carry on the gang that had it only if they come soon
/// after that lost members, and on the same terms.
fn is_of_an_earlier_gang(members: &[Member], earliest: &Admission) -> bool {
    if members.iter().any(|member| is_of_present_tasks(member, earliest)) {
        return false;
    }
    let is_replaced = |member: &Member| {
        let left = member.pod.departure.map_or(earliest.submitted, |departure| departure.at);
        !member.has_succeeded()
            && earliest.submitted <= left + REPLACED_WITHIN
            && member.admission().gang_size == earliest.gang_size
    };
    !members.iter().any(is_replaced)
}

/// The run of pods that the first release started. `members` are in the order in which they were.
fn unstamped(members: &[Member]) -> RunStamp {
    let started_with =
        |member: &Member| member.pod.attempt().map_or(member.admission().gang_size, |attempt| attempt.pods);
    RunStamp {
        number: 1,
        planned: UNSTAMPED,
        gang: members.iter().map(started_with).max().unwrap_or(1),
        walltime: members
            .iter()
            .map(|member| walltime_of(member.pod, member.admitted))
            .max()
            .unwrap_or_default(),
        admitted: None,
        backfilled: members[0].pod.attempt().is_some_and(|attempt| attempt.backfilled),
        held_to: None,
        sets: Vec::new(),
    }
}
