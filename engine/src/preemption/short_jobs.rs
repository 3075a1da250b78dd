//! When the waiting that a short job saves is worth the work that long ones lose.
//! `docs/reference/performance.md` says how the constants were chosen.

use thorq_policy::{Prediction, QueuedJob, RunningJob, Seconds, Timestamp};

use super::Preemptible;
use super::releases::Release;
use crate::job::{Gang, Job, Purpose};
use crate::policies::Inputs;
use crate::state::{Holding, Pool, Queued, State};

/// A job that is expected to take this long is not short beside any other.
const NEVER_SHORT: Seconds = Seconds(4 * 3600);
/// Jobs that are expected to take less count as taking this long.
const SHORTEST: Seconds = Seconds(60);
/// A victim is expected to go on for at least so many times as long as the short job takes.
const TIMES_LONGER: i64 = 16;
/// A job that has waited so long for its run is not sent back to wait again.
const LONG_WAIT: Seconds = Seconds(72 * 3600);

/// The most work that is lost for the shortest job, in seconds of the whole pool.
const MOST_LOSS: f64 = 900.0;
/// For a longer job it falls with this power of the job's length.
const FALL_WITH_LENGTH: f64 = 0.3;
/// Nor is more lost than the short job's own pods would do in this many seconds, however large the pool.
const MOST_LOSS_FOR_ITS_SIZE: f64 = 24.0 * 3600.0;
/// The part of a pool's work that may be lost for short jobs in the long run.
const WASTE_RATE: f64 = 0.025;
/// How much of that can be saved up, in seconds of the whole pool.
const FULL_ALLOWANCE: f64 = 5000.0;

/// A user whose job has preempted, and then outlasted its walltime, cannot preempt again for so long.
const BARRED_FOR: Seconds = Seconds(24 * 3600);

/// The work that short jobs may yet cost a pool, in seconds of the whole pool. It grows as the pool works.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct WasteAllowance {
    /// How far it is from being full.
    spent: f64,
    at: Timestamp,
    /// The part of the pool that was in use then.
    busy: f64,
}

impl WasteAllowance {
    pub fn advance(&mut self, now: Timestamp, busy: f64) {
        let earned = WASTE_RATE * self.busy * (now - self.at).0.max(0) as f64;
        *self = Self { spent: (self.spent - earned).max(0.0), at: now, busy };
    }

    pub fn spend(&mut self, seconds: f64) {
        self.spent += seconds;
    }

    /// The most that a job which is `expected` to take so long may cost. As the allowance runs low, it is
    /// kept for the stops that cost least.
    fn most_for(&self, expected: Seconds) -> f64 {
        let length = expected.max(SHORTEST).0 as f64 / SHORTEST.0 as f64;
        MOST_LOSS * length.powf(-FALL_WITH_LENGTH) * ((FULL_ALLOWANCE - self.spent).max(0.0) / FULL_ALLOWANCE)
    }
}

/// A waiting job that is expected to be short.
pub(super) struct ShortJob {
    /// The geometric mean of its predicted p10 and median. A fair chance of being short is worth a cheap stop.
    pub expected: Seconds,
    /// How long it is taken to keep its room, where that may delay a reservation.
    pub length: Seconds,
    /// The most work that may be lost for it, in compute units times seconds.
    pub most_loss: f64,
}

impl ShortJob {
    /// None unless it may stop others for being short.
    pub fn of(
        state: &State,
        pool: &Pool,
        queued: &QueuedJob,
        behind: &Queued,
        job: &Job,
        now: Timestamp,
    ) -> Option<Self> {
        let (terms, stated) = (&job.observed.terms, behind.candidate.walltime.stated());
        let is_whole = behind.candidate.purpose == Purpose::Ordinary
            && terms.gang != Gang::Sweep
            && job.current_run().is_none();
        // A job that would be lost for good at its walltime must have stated that itself.
        let can_be_held = terms.returns_as.is_some() || stated.is_some();
        let is_barred = state.understated.get(&terms.user_key).is_some_and(|&at| now < at + BARRED_FOR);
        if !is_whole || !can_be_held || is_barred || job.observed.preempted.is_some() {
            return None;
        }
        let prediction = if pool.inputs == Inputs::Predictions {
            queued.prediction
        } else {
            state.history(behind.user.history).and_then(|past| past.predict(stated, behind.cpus))
        };
        let prediction = prediction.unwrap_or(Prediction::exactly(queued.runtime_estimate_sec));
        let [low, median] =
            [prediction.runtime_p10_sec, prediction.runtime_median_sec].map(|time| time.0.max(1) as f64);
        let expected = Seconds((low.sqrt() * median.sqrt()) as i64);
        let units: f64 =
            queued.pods.iter().map(|set| state.load(set.shape).units.as_f64() * f64::from(set.count)).sum();
        let most_loss = (pool.waste_allowance.most_for(expected) * pool.terms.capacity)
            .min(units * MOST_LOSS_FOR_ITS_SIZE);
        (expected < NEVER_SHORT && most_loss > 0.0).then_some(Self {
            expected,
            length: prediction.runtime_guard_sec,
            most_loss,
        })
    }

    /// Whether `release` is a long volunteer that is cheap enough to stop.
    pub fn may_stop(&self, release: &Release, expected_left: Seconds, pool: &Pool) -> bool {
        let observed = &release.job.observed;
        let waited = observed
            .run
            .zip(observed.terms.returns_as)
            .map(|(run, submitted)| run.timing.started - submitted.at);
        observed.terms.preemptible != Some(Preemptible::ByQueue)
            && observed.preempted.map_or(0, |before| before.times) < pool.preemption.max_per_job
            && waited.is_none_or(|waited| waited < LONG_WAIT)
            && release.loss() <= self.most_loss
            && expected_left.0 >= TIMES_LONGER * self.expected.max(SHORTEST).0
    }
}

/// How much longer a running job will probably take.
pub(super) fn expected_left(state: &State, release: &Release, now: Timestamp) -> Seconds {
    let last = release.running.last().expect("a release has pods");
    let held = &state.holdings[Holding::key(last.job_id)];
    let mut run = RunningJob::new(last.job_id, last.end_ts, last.allocated_cpus, Vec::new());
    run.start_ts = last.start_ts;
    run.prediction =
        state.history(held.user.history).and_then(|past| past.predict(held.stated_walltime, held.gang_cpus));
    run.predicted_end_ts(now).min(last.end_ts) - now
}
