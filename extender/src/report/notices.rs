//! The events that tell a job why it waits, or that it has no known end.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use jiff::{SignedDuration, Timestamp};
use thorq_crds::walltime;
use thorq_engine::job::{Job, JobId};
use thorq_engine::state::State;
use thorq_policy::{NEVER_TS, Seconds};
use thorq_runtime::event::Notice;

use super::held::Cycles;
use super::reason::{Reason, ReasonKind};
use crate::index::{Index, JobDetails, instant};
use crate::records::JobKey;

/// A reason that lasts less than this, such as a gang whose pods are being created, is no news.
const SETTLE: SignedDuration = SignedDuration::from_secs(1);
const TELL_EVERY: SignedDuration = SignedDuration::from_millis(250);

#[derive(Default)]
pub struct Notices {
    waits: HashMap<JobKey, Wait>,
    /// Counts the observations.
    round: u64,
    next_due: Option<Timestamp>,
    /// The jobs that have been told that they have no known end.
    endless: HashSet<JobKey>,
}

/// What one job has been told.
#[derive(Default)]
struct Wait {
    told: Option<ReasonKind>,
    /// The last that saw its job.
    round: u64,
    times_told: u32,
    quiet_until: Timestamp,
    news: Option<News>,
}

struct News {
    reason: Reason,
    job: Arc<JobDetails>,
    due: Timestamp,
}

impl Notices {
    /// Takes in the `reasons` of the jobs that are put to a policy, and those of the jobs that are not.
    /// Returns the notices that need not wait.
    pub fn observe(
        &mut self,
        index: &Index,
        state: &State,
        mut reasons: HashMap<JobId, Reason>,
        now: Timestamp,
    ) -> Vec<Notice> {
        let (mut notices, were_endless) = (Vec::new(), std::mem::take(&mut self.endless));
        self.round += 1;
        let cycles = Cycles::of(state, index);
        for (id, job) in state.jobs() {
            let Some(details) = index.details(id) else { continue };
            let blocked = Reason::of_blocked(id, state, index, &cycles);
            // Its user has done that, and knows.
            let reason = blocked.or(reasons.remove(&id)).filter(|reason| *reason != Reason::Suspended);
            match (self.waits.get_mut(&details.key), reason) {
                (Some(wait), reason) => wait.hear(details, reason, now, self.round),
                (None, None) => {}
                (None, reason) => {
                    self.waits.entry(details.key.clone()).or_default().hear(details, reason, now, self.round)
                }
            }
            if let Some(walltime) = walltime_far_outrun(job, now) {
                self.endless.insert(details.key.clone());
                if !were_endless.contains(&details.key) {
                    notices.extend(no_known_end(details, walltime));
                }
            }
        }
        self.waits.retain(|_, wait| wait.round == self.round && (wait.told.is_some() || wait.news.is_some()));
        self.next_due = self.earliest_news();
        notices
    }

    pub fn next_due(&self) -> Option<Timestamp> {
        self.next_due
    }

    /// The oldest news that is due, of at most `room` jobs.
    pub fn tell(&mut self, now: Timestamp, room: usize) -> Vec<Notice> {
        if self.next_due.is_none_or(|due| now < due) {
            return Vec::new();
        }
        let mut due: Vec<_> =
            self.waits.values_mut().filter_map(|wait| Some((wait.news.as_ref()?.due, wait))).collect();
        due.retain(|(at, _)| *at <= now);
        due.sort_unstable_by_key(|(at, _)| *at);
        let notices = due.into_iter().take(room).flat_map(|(_, wait)| wait.tell(now)).collect();
        self.next_due = self.earliest_news().map(|at| at.max(now + TELL_EVERY));
        notices
    }

    fn earliest_news(&self) -> Option<Timestamp> {
        self.waits.values().filter_map(|wait| wait.news.as_ref()).map(|news| news.due).min()
    }
}

impl Wait {
    /// Only a different kind of reason is news, or one job's end would cost a write for every other.
    fn hear(&mut self, job: &Arc<JobDetails>, reason: Option<Reason>, now: Timestamp, round: u64) {
        self.round = round;
        let earlier = self.news.take();
        let Some(reason) = reason.filter(|reason| self.told != Some(reason.kind())) else { return };
        let due = match earlier {
            Some(earlier) if earlier.reason.kind() == reason.kind() => earlier.due,
            _ => (now + SETTLE).max(self.quiet_until),
        };
        self.news = Some(News { reason, due, job: job.clone() });
    }

    fn tell(&mut self, now: Timestamp) -> Vec<Notice> {
        let Some(News { reason, job, .. }) = self.news.take() else { return Vec::new() };
        self.told = Some(reason.kind());
        // A job whose reason keeps changing is told less and less often.
        self.quiet_until = now + SignedDuration::from_secs(1 << self.times_told.min(8));
        self.times_told += 1;
        let occasion = format!("{:?} {}", self.told, self.times_told);
        let notice = |task| {
            Notice::new(task, "Waiting", &occasion, reason.to_string()).warning_if(reason.needs_attention())
        };
        job.tasks.iter().map(notice).collect()
    }
}

/// The walltime of pods of `job` that have run so far past it that they have no known end.
fn walltime_far_outrun(job: &Job, now: Timestamp) -> Option<Seconds> {
    let mut live = job.observed.pods.placed.iter().filter(|placed| placed.is_live());
    live.find(|placed| placed.timing.expected_end(instant(now)) == NEVER_TS)
        .map(|placed| placed.timing.walltime)
}

fn no_known_end(job: &JobDetails, walltime: Seconds) -> impl Iterator<Item = Notice> {
    let message = format!(
        "It has run far past its walltime of {}, so it has no known end; reservations are made around it",
        walltime::format(walltime)
    );
    job.tasks.iter().map(move |task| Notice::new(task, "NoKnownEnd", "", message.clone()).warning_if(true))
}
