//! What a user's finished jobs say about their next one.

use thorq_policy::{EstimateSource, MilliCpus, Prediction, Seconds, Timestamp};

/// How many runs are remembered.
pub const RUNS_KEPT: usize = 20;

// What a run counts for, beside the latest one with the same walltime and size.
const ONE_RUN_OLDER: f64 = 0.7;
const OTHER_WALLTIME: f64 = 0.2;
const OTHER_SIZE: f64 = 0.7;
const STATED_WALLTIME: f64 = 0.5;

const USAGE_HALF_LIFE: f64 = 7.0 * 86_400.0;

/// A job that has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PastRun {
    /// When.
    pub end: Timestamp,
    /// How long it took.
    pub runtime: Seconds,
    /// The walltime that it stated, if any.
    pub stated: Option<Seconds>,
    /// The CPUs of all its pods.
    pub cpus: MilliCpus,
}

impl PastRun {
    /// Killing a job at its limit takes a moment, and that is no understatement.
    fn overran(&self) -> bool {
        self.stated.is_some_and(|stated| self.runtime.0 > stated.0.saturating_add(stated.0 / 10 + 1))
    }
}

/// The latest runs of one user or workload.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct History {
    /// By their ends.
    runs: Vec<PastRun>,
    /// The same by runtime, each with what its age leaves of its weight. A user may have thousands
    /// of jobs waiting, which are all predicted anew when one ends.
    by_runtime: Vec<(PastRun, f64)>,
    has_overrun: bool,
    /// The base-2 logarithm of its CPU-seconds, decayed to the time zero. Decay scales all users
    /// alike, so this orders them at any time without being updated.
    log_usage: Option<f64>,
}

impl History {
    /// Takes in a run.
    pub fn record(&mut self, run: PastRun) {
        self.runs.insert(self.runs.partition_point(|earlier| earlier.end <= run.end), run);
        if self.runs.len() > RUNS_KEPT {
            self.runs.remove(0);
        }
        let recency = std::iter::successors(Some(1.0), |weight| Some(weight * ONE_RUN_OLDER));
        self.by_runtime.clear();
        self.by_runtime.extend(self.runs.iter().rev().copied().zip(recency));
        self.by_runtime.sort_by_key(|(run, _)| run.runtime);
        self.has_overrun = self.runs.iter().any(PastRun::overran);
        let work = run.cpus.as_cpus() * run.runtime.0 as f64;
        if work > 0.0 {
            let new = work.log2() + run.end.0 as f64 / USAGE_HALF_LIFE;
            let sum = |old: f64| old.max(new) + (1.0 + (-(old - new).abs()).exp2()).log2();
            self.log_usage = Some(self.log_usage.map_or(new, sum));
        }
    }

    /// The quantiles of the remembered runtimes, where a run counts for more if it is recent, and if
    /// it stated the same walltime or had the same size. A stated walltime caps them, unless one of
    /// the runs outlasted its own.
    pub fn predict(&self, stated: Option<Seconds>, cpus: MilliCpus) -> Option<Prediction> {
        let longest = self.by_runtime.last()?.0.runtime;
        let weigh = |(run, recency): &(PastRun, f64)| {
            let walltime = if run.stated == stated { 1.0 } else { OTHER_WALLTIME };
            recency * walltime * if run.cpus == cpus { 1.0 } else { OTHER_SIZE }
        };
        // A walltime that can be believed is evidence too, which tells where no run is like this one.
        let believed = if self.has_overrun { None } else { stated };
        let total =
            self.by_runtime.iter().map(weigh).sum::<f64>() + believed.map_or(0.0, |_| STATED_WALLTIME);
        let top = believed.unwrap_or(longest);
        let (mut runs, mut below, mut reached) = (self.by_runtime.iter(), 0.0, top);
        let [p10, median, guard, p90] = [0.1, 0.5, 0.75, 0.9].map(|part| {
            while below < part * total {
                (below, reached) =
                    runs.next().map_or((total, top), |run| (below + weigh(run), run.0.runtime));
            }
            reached.min(top).max(Seconds(1))
        });
        Some(Prediction::new(p10, median, guard, p90))
    }

    /// The walltime to plan with: the stated one, else the predicted p90, else `default`. Once a run
    /// has outlasted what it stated, a longer prediction goes before the stated walltime too.
    pub fn walltime_or(
        &self,
        stated: Option<Seconds>,
        default: Seconds,
        cpus: MilliCpus,
    ) -> (Seconds, EstimateSource) {
        let believed = stated.is_some() && !self.has_overrun;
        let predicted =
            if believed { None } else { self.predict(stated, cpus).map(|all| all.runtime_p90_sec) };
        match (predicted, stated) {
            (Some(predicted), _) if Some(predicted) > stated => (predicted, EstimateSource::Predicted),
            (_, Some(stated)) => (stated, EstimateSource::Stated),
            (_, None) => (default, EstimateSource::Default),
        }
    }

    /// The runs that it remembers, by their ends.
    pub fn runs(&self) -> &[PastRun] {
        &self.runs
    }

    /// Whether it has no run.
    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// Whether a remembered run outlasted the walltime that it stated.
    pub fn has_overrun(&self) -> bool {
        self.has_overrun
    }

    /// Tsafrir's estimate: the mean of the last two runtimes.
    pub fn mean_of_last_two(&self) -> Option<Seconds> {
        let last = &self.runs[self.runs.len().saturating_sub(2)..];
        last.iter().map(|run| run.runtime.0).sum::<i64>().checked_div(last.len() as i64).map(Seconds)
    }

    /// Greater for less usage, with a half-life of 7 days. None for no usage at all.
    pub fn usage_score(&self) -> Option<f64> {
        self.log_usage.map(|usage| -usage)
    }
}
