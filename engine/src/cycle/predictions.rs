//! What users' past runs say about the jobs in the snapshots.

use thorq_policy::{EstimateSource, MilliCpus, Prediction, QueuedJob, Seconds};

use crate::job::{PoolId, User, Walltime};
use crate::policies::Inputs;
use crate::state::{Holding, Queued, State};

/// How long a candidate is expected to take.
#[derive(Clone, Copy)]
pub(super) struct Estimate {
    pub walltime: Seconds,
    pub source: EstimateSource,
    prediction: Option<Prediction>,
    score: Option<f64>,
}

impl Estimate {
    /// Its walltime, if that was predicted.
    pub fn predicted(&self) -> Option<Seconds> {
        (self.source == EstimateSource::Predicted).then_some(self.walltime)
    }

    pub fn show_in(&self, job: &mut QueuedJob) {
        job.runtime_estimate_sec = self.walltime;
        job.estimate_source = self.source;
        job.prediction = self.prediction;
        job.priority_score = self.score;
    }
}

impl State {
    pub(super) fn estimate(&self, queued: &Queued) -> Estimate {
        self.estimate_of(queued.pool, queued.user, queued.cpus, queued.candidate.walltime)
    }

    pub(super) fn estimate_of(
        &self,
        pool: PoolId,
        user: User,
        cpus: MilliCpus,
        walltime: Walltime,
    ) -> Estimate {
        let inputs = self.pools[pool.0 as usize].inputs;
        let mut estimate =
            Estimate { walltime: walltime.length, source: walltime.source, prediction: None, score: None };
        if inputs == Inputs::Walltimes && !walltime.is_learned {
            return estimate;
        }
        if let Some(past) = self.history(user.history) {
            (estimate.prediction, estimate.score) = inputs.learn(past, walltime.stated(), cpus);
            if walltime.is_learned {
                (estimate.walltime, estimate.source) =
                    past.walltime_or(walltime.stated(), walltime.length, cpus);
            }
        }
        estimate
    }

    fn predicts_running_jobs(&self, pool: PoolId) -> bool {
        self.pools[pool.0 as usize].inputs.reads_running_jobs() && !self.knows_true_ends
    }

    pub(super) fn predict_running(&self, pool: PoolId, held: &Holding) -> Option<Prediction> {
        if !self.predicts_running_jobs(pool) {
            return None;
        }
        let past = self.history(held.user.history)?;
        self.pools[pool.0 as usize].inputs.learn(past, held.stated_walltime, held.gang_cpus).0
    }

    /// Tells the jobs in the snapshots what the jobs that have ended meanwhile have taught.
    pub(super) fn predict_anew(&mut self) {
        if self.users_with_news.is_empty() {
            return;
        }
        for place in 0..self.pools.len() {
            let mut queue = std::mem::take(&mut self.pools[place].snapshot.queued_jobs);
            self.predict_queue(&mut queue);
            self.pools[place].snapshot.queued_jobs = queue;

            let pool = PoolId(place as u32);
            if self.predicts_running_jobs(pool) {
                let mut running = std::mem::take(&mut self.pools[place].snapshot.running_jobs);
                for job in &mut running {
                    let held = &self.holdings[Holding::key(job.job_id)];
                    if self.users_with_news.contains(&held.user.id) {
                        job.prediction = self.predict_running(pool, held);
                    }
                }
                self.pools[place].snapshot.running_jobs = running;
            }
        }
        self.users_with_news.clear();
    }

    fn predict_queue(&self, queue: &mut [QueuedJob]) {
        // Jobs come in batches of similar ones, which learn the same.
        let mut last = None;
        for job in queue.iter_mut().filter(|job| self.users_with_news.contains(&job.user)) {
            let queued = &self.queued[&job.job_id];
            let likeness = (queued.user, queued.cpus, queued.candidate.walltime);
            let estimate = match last {
                Some((last_likeness, estimate)) if last_likeness == likeness => estimate,
                _ => self.estimate(queued),
            };
            estimate.show_in(job);
            self.charge_budgets(queued, job);
            last = Some((likeness, estimate));
        }
    }
}
