//! What a job adds to the totals of a period.
//!
//! Time on nodes is split at the period's edges. All else counts in the period in which it happened, so the
//! totals of two periods add up to those of both together.

use std::collections::BTreeMap;

use jiff::Timestamp;
use thorq_crds::preemption::Volunteer;
use thorq_crds::requests::{self, CPU};

use crate::period::{Coverage, DAY, Period};
use crate::runs::Run;
use crate::{Account, JobWithPods, Measure, RecordedPod, Totals};

/// A job that starts more than so many seconds after its expected start is late.
const LATE_AFTER: i64 = 60;

fn cpus(pod: &RecordedPod) -> f64 {
    pod.requests.get(CPU).map_or(0.0, |&thousandths| thousandths as f64 / 1000.0)
}

fn gpus(pod: &RecordedPod) -> f64 {
    pod.requests
        .iter()
        .chain(&pod.devices)
        .filter(|(name, _)| requests::is_gpu(name))
        .map(|(_, &count)| count as f64)
        .sum()
}

impl<'a> Run<'a> {
    /// Its cost, CPU hours and GPU hours in `period`.
    pub fn usage(&self, period: Period) -> Totals {
        let mut totals = Totals::default();
        let mut paid_by_job = Coverage::default();
        for &(pod, charged) in &self.pods {
            let time = charged.within(period);
            let time_alone = paid_by_job.add(charged).within(period);
            totals.add(Measure::Cost, pod.pod_hour * time.hours() + pod.job_hour * time_alone.hours());
            if let Some(gang) =
                pod.gang.as_ref().filter(|_| time.seconds() > 0 && time.until == charged.until)
            {
                totals.add(Measure::Cost, gang.balance);
            }
            totals.add(Measure::CpuHours, cpus(pod) * time.hours());
            totals.add(Measure::GpuHours, gpus(pod) * time.hours());
        }
        totals
    }

    /// The same run, with only the work that it did not finish or save.
    fn lost_part(&self) -> Self {
        let unsaved = |&(pod, charged): &(&'a RecordedPod, Period)| match pod.queueing.volunteer {
            Some(Volunteer::Checkpoint(every)) => {
                (pod, Period { since: charged.until - charged.seconds() % every.0.max(1), ..charged })
            }
            _ => (pod, charged),
        };
        let mut pods: Vec<_> =
            self.pods.iter().filter(|(pod, _)| !pod.has_succeeded()).map(unsaved).collect();
        pods.sort_by_key(|(_, lost)| lost.since);
        Self { pods }
    }
}

impl JobWithPods {
    /// Its totals in `period`, by account. Pods that are still on their nodes count until `now`.
    pub fn totals(&self, period: Period, now: Timestamp) -> BTreeMap<&Account, Totals> {
        self.totals_of(&self.runs(now), period)
    }

    /// For a job that is over, its totals by the number of each UTC day and by account.
    pub fn totals_by_day(&self) -> Vec<(i64, &Account, Totals)> {
        if self.is_over() { self.totals_by_day_until(Timestamp::UNIX_EPOCH) } else { Vec::new() }
    }

    /// The same for any job. Pods that are still on their nodes count until `now`.
    pub fn totals_by_day_until(&self, now: Timestamp) -> Vec<(i64, &Account, Totals)> {
        let runs = self.runs(now);
        let ended = self.ended(&runs).unwrap_or(now);
        let began = runs.iter().map(Run::started).fold(ended, Timestamp::min);
        let days = began.as_second().div_euclid(DAY)..=ended.as_second().div_euclid(DAY);
        let of_day = |day| {
            let all = self.totals_of(&runs, Period::day(day));
            all.into_iter().map(move |(account, totals)| (day, account, totals))
        };
        days.flat_map(of_day).collect()
    }

    fn totals_of<'a>(&'a self, runs: &[Run<'a>], period: Period) -> BTreeMap<&'a Account, Totals> {
        let mut all: BTreeMap<_, Totals> = BTreeMap::new();
        for (nth, run) in runs.iter().enumerate() {
            let totals = all.entry(run.account()).or_default();
            totals.add_all(&run.usage(period));
            if period.contains(run.started()) {
                totals.add(Measure::Runs, 1.0);
                if nth == 0 {
                    self.count_start(run, totals);
                }
            }
            if nth + 1 < runs.len() {
                let lost = run.lost_part().usage(period);
                totals.add(Measure::LostCost, lost.get(Measure::Cost));
                totals.add(Measure::LostCpuHours, lost.get(Measure::CpuHours));
            }
        }
        if self.ended(runs).is_some_and(|ended| period.contains(ended)) {
            self.count_end(runs.last(), all.entry(self.account()).or_default());
        }
        all.retain(|_, totals| !totals.is_zero());
        all
    }

    fn count_start(&self, first_run: &Run, totals: &mut Totals) {
        let started = first_run.started();
        let queued = first_run.pods.iter().map(|(pod, _)| pod.queueing.queued).min().unwrap_or(started);
        totals.add(Measure::Started, 1.0);
        totals.add(Measure::WaitSeconds, Period::between(queued, started).seconds() as f64);
        if let Some(expected) = self.job.expected_start {
            let late_by = started.as_second() - expected.as_second();
            totals.add(Measure::Expected, 1.0);
            totals.add(Measure::StartErrorSeconds, late_by.abs() as f64);
            totals.add(Measure::Late, f64::from(late_by > LATE_AFTER));
        }
    }

    fn count_end(&self, last_run: Option<&Run>, totals: &mut Totals) {
        totals.add(Measure::Jobs, 1.0);
        if let Some(advice) = self.job.advice() {
            totals.add_all(&Totals::of_advice(advice));
        }
        if let Some((predicted, run)) = self.job.followed.zip(last_run) {
            // Advice predicts the time of the longest pod.
            let longest = run.pods.iter().map(|(_, charged)| charged.seconds()).max().unwrap_or(0);
            totals.add(Measure::Followed, 1.0);
            totals.add(Measure::PredictedCost, predicted.cost);
            totals.add(Measure::PredictedSeconds, predicted.seconds);
            totals.add(Measure::RealCost, run.usage(Period::ALL).get(Measure::Cost));
            totals.add(Measure::RealSeconds, longest as f64);
        }
    }
}
