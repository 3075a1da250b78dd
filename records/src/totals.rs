//! The figures that a report adds up.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use thorq_advisor::Advice;

/// Something that can be summed over jobs and over time. Each is a column of the table `days`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Measure {
    /// Jobs that ended.
    Jobs,
    /// Runs that began.
    Runs,
    /// What was charged.
    Cost,
    /// The CPUs that pods asked for, times their time on nodes.
    CpuHours,
    /// The same for GPUs.
    GpuHours,
    /// Jobs whose first run began.
    Started,
    /// How long those had waited.
    WaitSeconds,
    /// The part of the cost that was for work which had to be done again.
    LostCost,
    /// The same part of the CPU hours.
    LostCpuHours,
    /// Jobs that ended, and have advice.
    Advised,
    /// What those cost, by their advice.
    AdvisedCost,
    /// What following that advice would have saved.
    Saving,
    /// Jobs that ended, and had followed advice.
    Followed,
    /// The cost that the advice had predicted for those.
    PredictedCost,
    /// What their last runs were charged.
    RealCost,
    /// The time that the advice had predicted for them.
    PredictedSeconds,
    /// How long they took.
    RealSeconds,
    /// Jobs that began, and had had an expected start.
    Expected,
    /// How far from it those began, early or late.
    StartErrorSeconds,
    /// Those that began more than a minute after it.
    Late,
}

impl Measure {
    /// Each one, with the name of its column.
    pub const COLUMNS: [(Self, &str); 20] = [
        (Self::Jobs, "jobs"),
        (Self::Runs, "runs"),
        (Self::Cost, "cost"),
        (Self::CpuHours, "cpu_hours"),
        (Self::GpuHours, "gpu_hours"),
        (Self::Started, "started"),
        (Self::WaitSeconds, "wait_seconds"),
        (Self::LostCost, "lost_cost"),
        (Self::LostCpuHours, "lost_cpu_hours"),
        (Self::Advised, "advised"),
        (Self::AdvisedCost, "advised_cost"),
        (Self::Saving, "saving"),
        (Self::Followed, "followed"),
        (Self::PredictedCost, "predicted_cost"),
        (Self::RealCost, "real_cost"),
        (Self::PredictedSeconds, "predicted_seconds"),
        (Self::RealSeconds, "real_seconds"),
        (Self::Expected, "expected"),
        (Self::StartErrorSeconds, "start_error_seconds"),
        (Self::Late, "late"),
    ];
}

/// A sum for each measure.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Totals(BTreeMap<Measure, f64>);

impl Totals {
    /// What one job's advice adds. A job with no recommendation saves nothing.
    pub fn of_advice(advice: &Advice) -> Self {
        let cost = advice.cost().unwrap_or(0.0);
        let saving = cost - advice.recommended_cost().unwrap_or(cost);
        Self([(Measure::Advised, 1.0), (Measure::AdvisedCost, cost), (Measure::Saving, saving)].into())
    }

    /// One of the sums.
    pub fn get(&self, measure: Measure) -> f64 {
        self.0.get(&measure).copied().unwrap_or(0.0)
    }

    /// The same to nine decimals, which hides the error of adding many fractions.
    pub fn rounded(&self, measure: Measure) -> f64 {
        rounded(self.get(measure))
    }

    /// Adds to one of the sums.
    pub fn add(&mut self, measure: Measure, amount: f64) {
        if amount != 0.0 {
            *self.0.entry(measure).or_default() += amount;
        }
    }

    /// Adds each of `other`'s sums.
    pub fn add_all(&mut self, other: &Self) {
        other.0.iter().for_each(|(&measure, &amount)| self.add(measure, amount));
    }

    /// Takes each of `other`'s sums away.
    pub fn subtract_all(&mut self, other: &Self) {
        other.0.iter().for_each(|(&measure, &amount)| self.add(measure, -amount));
    }

    /// Whether all the sums are zero.
    pub fn is_zero(&self) -> bool {
        self.0.values().all(|&sum| rounded(sum) == 0.0)
    }
}

pub(crate) fn rounded(amount: f64) -> f64 {
    // Adding zero turns -0 into 0.
    (amount * 1e9).round() / 1e9 + 0.0
}
