//! Why each job that a plan leaves waiting must wait.

mod amounts;
mod cycles;
mod node_sizes;
mod room;
mod shortage;

use std::sync::Arc;

pub use cycles::dependency_cycles;
use foldhash::{HashMap, HashSet};
pub use shortage::{DomainShortage, Shortage};
use thorq_policy::{Charge, JobId, LimitId, NEVER_TS, Policy, QueuedJob, Snapshot, Timeline, Timestamp};

pub(crate) use self::room::Room;
use self::shortage::Shortages;
use crate::check::Plan;
use crate::policies::Fifo;

/// What stands between a job and its start.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// The pool's nodes could not hold it even if they were empty.
    NoNodeFits,
    /// The room that it needs is held by pods with no known end.
    NoKnownStart(Arc<Shortage>),
    /// A limit of its queue or project is used up.
    Limit(LimitId),
    /// The same, and it would be so even after every job with a known end had ended.
    LimitTooLow(LimitId),
    /// It has room, but what is left of this limit is kept for a job ahead of it.
    LimitKept(LimitId),
    /// It has room reserved from this time. It may have room now, but not for its whole walltime.
    Reserved(Timestamp, Option<Arc<Shortage>>),
    /// It has room now, but only on nodes that a window closes within its walltime.
    Window {
        /// The window's name.
        name: String,
        /// When its nodes are closed.
        closed: (Timestamp, Timestamp),
        /// When the job's reservation begins, if it has one.
        reserved: Option<Timestamp>,
    },
    /// Running jobs have the room.
    Short(Arc<Shortage>),
    /// It has room now, but would delay this job's reservation, which begins then.
    WouldDelay(JobId, Timestamp),
    /// It has room, and the policy gives other jobs their turn first.
    Turn,
}

impl Obstacle {
    /// Whether more nodes would remove it.
    pub fn is_lack_of_room(&self) -> bool {
        matches!(self, Self::NoNodeFits | Self::NoKnownStart(_) | Self::Reserved(_, Some(_)) | Self::Short(_))
    }
}

/// The obstacle of each job that `plan` does not start, in rank order.
pub fn explain(snapshot: &Snapshot, plan: &Plan) -> Vec<(JobId, Obstacle)> {
    let started: HashSet<_> = plan.starts.iter().map(|start| start.job_id).collect();
    let reserved: HashMap<_, _> = plan.reservations.iter().map(|held| (held.job_id, held.start_ts)).collect();
    let mut left: Vec<_> = snapshot.limits.iter().map(|limit| limit.left).collect();
    let (starting, waiting): (Vec<_>, Vec<_>) =
        snapshot.queued_jobs.iter().partition(|job| started.contains(&job.job_id));
    for charge in starting.iter().flat_map(|job| &job.charges) {
        left[charge.limit.0 as usize] -= charge.amount;
    }
    let (mut now, mut when_drained) = (Room::at(snapshot, snapshot.clock_ts), Room::at(snapshot, NEVER_TS));
    let (mut when_empty, mut shortages) = (Room::empty(snapshot), Shortages::new(snapshot));
    let mut unreserved = Timeline::new(snapshot);
    let mut obstacle = |job: &QueuedJob| {
        let shortage = shortages.of(job);
        let has_room = shortage.room == shortage.pods && now.fits(job);
        let shortage = (!has_room).then_some(shortage);
        if shortage.is_none()
            && let Some((name, closed)) = window_in_the_way(snapshot, &mut unreserved, job)
        {
            return Obstacle::Window { name, closed, reserved: reserved.get(&job.job_id).copied() };
        }
        if let Some(&start) = reserved.get(&job.job_id) {
            return Obstacle::Reserved(start, shortage);
        }
        let is_out_of_reach =
            |each: &&Charge| each.amount > snapshot.limits[each.limit.0 as usize].left_eventually;
        let over = job.charges.iter().find(is_out_of_reach);
        let over = over.or_else(|| job.charges.iter().find(|each| each.amount > left[each.limit.0 as usize]));
        match (shortage, over) {
            (Some(_), _) if !when_empty.fits(job) => Obstacle::NoNodeFits,
            (_, Some(over)) if is_out_of_reach(&over) => Obstacle::LimitTooLow(over.limit),
            (_, Some(over)) => Obstacle::Limit(over.limit),
            (Some(shortage), None) if !when_drained.fits(job) => Obstacle::NoKnownStart(shortage),
            (Some(shortage), None) => Obstacle::Short(shortage),
            (None, None) => Obstacle::Turn,
        }
    };
    let mut found: Vec<_> = waiting.into_iter().map(|job| (job, obstacle(job))).collect();
    blame_limits(left, &mut found);
    // Where no job is ever backfilled, its walltime is not what holds it.
    if plan.policy_id != Fifo.info().id {
        blame_reservations(
            snapshot,
            plan,
            found.iter_mut().filter(|(_, each)| *each == Obstacle::Turn).collect(),
        );
    }
    found.into_iter().map(|(job, obstacle)| (job.job_id, obstacle)).collect()
}

/// For a job that has room now. On a timeline with no reservations, only a closure can keep such a job waiting.
fn window_in_the_way(
    snapshot: &Snapshot,
    unreserved: &mut Timeline,
    job: &QueuedJob,
) -> Option<(String, (Timestamp, Timestamp))> {
    let now = snapshot.clock_ts;
    let may_use = |node| job.pods.iter().any(|set| snapshot.shape(set.shape).eligible.contains(node));
    let met = snapshot.closures.iter().filter_map(|closure| {
        let closed = closure.met_by(job.pass, now, now + job.longest_runtime())?;
        closure.nodes.iter().any(may_use).then_some((closed, &closure.name))
    });
    let (closed, name) = met.min()?;
    let is_kept_off =
        unreserved.within_limits(job) && !unreserved.fits_now_for(job, job.runtime_estimate_sec);
    (is_kept_off && !unreserved.is_exhausted()).then(|| (name.clone(), closed))
}

/// A reservation holds its part of a limit, and a job that waits for a limit keeps the rest.
fn blame_limits(mut left: Vec<u64>, jobs: &mut [(&QueuedJob, Obstacle)]) {
    for (job, obstacle) in jobs {
        for charge in &job.charges {
            let left = &mut left[charge.limit.0 as usize];
            match *obstacle {
                Obstacle::Reserved(..) => *left = left.saturating_sub(charge.amount),
                Obstacle::Limit(limit) if limit == charge.limit => *left = 0,
                Obstacle::Turn if charge.amount > *left => *obstacle = Obstacle::LimitKept(charge.limit),
                _ => {}
            }
        }
    }
}

/// For each job that has room now, finds the first reservation beside which it has none.
fn blame_reservations(snapshot: &Snapshot, plan: &Plan, mut jobs: Vec<&mut (&QueuedJob, Obstacle)>) {
    let mut timeline = Timeline::new(snapshot);
    for held in &plan.reservations {
        if jobs.is_empty() || timeline.is_exhausted() {
            return;
        }
        timeline.respect(held);
        jobs.retain_mut(|(job, obstacle)| {
            let is_clear = timeline.fits_now_for(job, job.runtime_estimate_sec) || timeline.is_exhausted();
            if !is_clear {
                *obstacle = Obstacle::WouldDelay(held.job_id, held.start_ts);
            }
            is_clear
        });
    }
}
