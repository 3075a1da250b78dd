//! The events that tell a job why it waits, or that it has no known end.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use thorq_crds::walltime;
use thorq_engine::job::{Job, JobId};
use thorq_policy::{NEVER_TS, Seconds};
use thorq_runtime::event::Notice;

use super::reason::{Reason, ReasonKind};
use crate::index::{Index, JobDetails, instant};

/// A reason that lasts less than this, such as a gang whose pods are being created, is no news.
const SETTLE: SignedDuration = SignedDuration::from_secs(1);
const TELL_EVERY: SignedDuration = SignedDuration::from_millis(250);

#[derive(Default)]
pub struct Notices {
    /// By the job's id.
    jobs: Vec<Option<NoticeState>>,
    next_due: Option<Timestamp>,
}

/// What one job has been told.
struct NoticeState {
    job: Arc<JobDetails>,
    told: Option<ReasonKind>,
    times_told: u32,
    quiet_until: Timestamp,
    /// The reason that it is to be told next, and when.
    news: Option<(Box<Reason>, Timestamp)>,
    knows_it_has_no_end: bool,
}

impl Notices {
    /// Takes in why a job waits, if it does. Returns the notices that need not wait.
    pub fn observe(
        &mut self,
        id: JobId,
        job: &Job,
        details: &Arc<JobDetails>,
        reason: Option<Reason>,
        now: Timestamp,
    ) -> Vec<Notice> {
        self.jobs.resize_with(self.jobs.len().max(id.0 as usize + 1), || None);
        let notices = NoticeState::of(&mut self.jobs[id.0 as usize], details);
        // Its user has done that, and knows.
        notices.hear(reason.filter(|reason| !matches!(reason, Reason::Suspended)), now);
        let outrun = walltime_far_outrun(job, now);
        match (outrun, std::mem::replace(&mut notices.knows_it_has_no_end, outrun.is_some())) {
            (Some(walltime), false) => no_known_end(details, walltime).collect(),
            _ => Vec::new(),
        }
    }

    /// Follows the observation of every job that `index` has.
    pub fn forget_the_rest(&mut self, index: &Index) {
        for (notices, id) in self.jobs.iter_mut().zip(0..) {
            if index.details(JobId(id)).is_none() {
                *notices = None;
            }
        }
        self.next_due = self.earliest_news();
    }

    pub fn next_due(&self) -> Option<Timestamp> {
        self.next_due
    }

    /// The oldest news that is due, of at most `room` jobs.
    pub fn tell(&mut self, now: Timestamp, room: usize) -> Vec<Notice> {
        if self.next_due.is_none_or(|due| now < due) {
            return Vec::new();
        }
        let with_news = self.jobs.iter_mut().flatten().filter_map(|job| Some((job.news.as_ref()?.1, job)));
        let mut due: Vec<_> = with_news.filter(|(at, _)| *at <= now).collect();
        if due.len() > room {
            due.select_nth_unstable_by_key(room, |(at, _)| *at);
            due.truncate(room);
        }
        let notices = due.into_iter().flat_map(|(_, job)| job.tell(now)).collect();
        self.next_due = self.earliest_news().map(|at| at.max(now + TELL_EVERY));
        notices
    }

    fn earliest_news(&self) -> Option<Timestamp> {
        self.jobs.iter().flatten().filter_map(|job| job.news.as_ref()).map(|(_, due)| *due).min()
    }
}

impl NoticeState {
    /// The one in `place` if that is for `job`, or else a new one. The id of a job that has gone is used again.
    fn of<'p>(place: &'p mut Option<Self>, job: &Arc<JobDetails>) -> &'p mut Self {
        place.take_if(|known| !Arc::ptr_eq(&known.job, job) && known.job.key != job.key);
        let notices = place.get_or_insert_with(|| Self {
            job: job.clone(),
            told: None,
            times_told: 0,
            quiet_until: Timestamp::default(),
            news: None,
            knows_it_has_no_end: false,
        });
        if !Arc::ptr_eq(&notices.job, job) {
            notices.job = job.clone();
        }
        notices
    }

    /// Only a different kind of reason is news, or one job's end would cost a write for every other.
    fn hear(&mut self, reason: Option<Reason>, now: Timestamp) {
        match (reason.filter(|reason| self.told != Some(reason.kind())), &mut self.news) {
            (None, news) => *news = None,
            (Some(reason), Some((earlier, _))) if earlier.kind() == reason.kind() => **earlier = reason,
            (Some(reason), news) => *news = Some((Box::new(reason), (now + SETTLE).max(self.quiet_until))),
        }
    }

    fn tell(&mut self, now: Timestamp) -> Vec<Notice> {
        let Some((reason, _)) = self.news.take() else { return Vec::new() };
        self.told = Some(reason.kind());
        // A job whose reason keeps changing is told less and less often.
        self.quiet_until = now + SignedDuration::from_secs(1 << self.times_told.min(8));
        self.times_told += 1;
        let occasion = format!("{:?} {}", self.told, self.times_told);
        let notice = |task| {
            Notice::new(task, "Waiting", &occasion, reason.to_string()).warning_if(reason.needs_attention())
        };
        self.job.tasks.iter().map(notice).collect()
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
