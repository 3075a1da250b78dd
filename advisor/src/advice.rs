//! The advice, in the form that users and their pipelines read.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, Serializer};

use crate::units::Bytes;

const ESTIMATES_KEPT: usize = 5;

/// Where the figures of a run came from, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Source {
    /// A file or a workunit given to `thorq recommend`.
    File,
    /// The `thorq.dev/usage` annotation.
    Annotation,
    /// The containers' termination messages.
    TerminationMessage,
    /// Samples of the kubelet's statistics.
    Samples,
    /// Nothing was measured but the elapsed time.
    Requests,
}

/// The value of `thorq.dev/recommendation`, and the output of `thorq recommend -o json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Advice {
    /// The queue that it ran on.
    pub ran_on: String,
    /// The queue to use next time.
    pub recommended: Option<String>,
    /// The fastest feasible queue.
    pub fastest: Option<String>,
    /// After a spill, the cheapest queue that would hold the rows and the spill.
    pub worth_trying: Option<String>,
    /// Where the figures came from.
    pub source: Source,
    /// Why this queue, or why none.
    pub reason: String,
    /// Why the job failed, if that is known, in words that follow "the job".
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
    /// What the work container should request on the recommended queue.
    pub requests: Option<BTreeMap<String, String>>,
    /// The phase that decides the memory, if that was measured.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peak_memory: Option<Peak>,
    /// Every queue: the feasible ones first, cheapest first.
    pub estimates: Vec<Estimate>,
    /// Says that the estimates are a model's.
    pub note: String,
    /// For a job of several pod sets, the advice for each. The advice around it is then that of the largest,
    /// with the others' cost added to each estimate.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pod_sets: Vec<PodSetAdvice>,
}

/// The advice for one pod set, as if it had been a job of its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PodSetAdvice {
    /// The set's name.
    pub name: String,
    /// How many pods it had.
    pub pods: u32,
    /// What it cost.
    #[serde(serialize_with = "write_cost")]
    pub cost: f64,
    /// The queue that it was sized and priced by.
    pub ran_on: String,
    /// As [`Advice::recommended`].
    pub recommended: Option<String>,
    /// What it would cost there.
    pub recommended_cost: Option<f64>,
    /// As [`Advice::reason`].
    pub reason: String,
    /// As [`Advice::requests`].
    pub requests: Option<BTreeMap<String, String>>,
}

impl PodSetAdvice {
    /// The gist of `advice`, which is for so many `pods`.
    pub fn new(name: String, pods: u32, advice: &Advice) -> Self {
        let Advice { ran_on, recommended, reason, requests, .. } = advice.clone();
        let (cost, recommended_cost) =
            (advice.cost().unwrap_or(0.0), advice.recommended_cost().map(round_cost));
        Self { name, pods, cost, ran_on, recommended, recommended_cost, reason, requests }
    }
}

/// The most memory that one worker had.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Peak {
    /// In which phase.
    pub subgraph: String,
    /// How much.
    pub bytes: Bytes,
}

impl Advice {
    /// The cost of the run as it was.
    pub fn cost(&self) -> Option<f64> {
        self.cost_on(&self.ran_on)
    }

    /// The estimated cost on the recommended queue.
    pub fn recommended_cost(&self) -> Option<f64> {
        self.cost_on(self.recommended.as_ref()?)
    }

    /// The same for keeping: with the best few estimates, and those of the queues that it ran on and recommends.
    pub fn shortened(mut self) -> Self {
        let mut seen = 0;
        self.estimates.retain(|each| {
            seen += 1;
            seen <= ESTIMATES_KEPT
                || each.queue == self.ran_on
                || Some(&each.queue) == self.recommended.as_ref()
        });
        self
    }

    fn cost_on(&self, queue: &str) -> Option<f64> {
        self.estimates.iter().find(|estimate| estimate.queue == queue).map(|estimate| estimate.cost)
    }
}

/// How the run would go on one queue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    /// Which queue.
    pub queue: String,
    /// The workers that it would pay for.
    pub workers: u32,
    /// Whether it could run there at all.
    pub feasible: bool,
    /// Whether it would spill to disk.
    pub spills: bool,
    /// How long it would take.
    #[serde(serialize_with = "write_seconds")]
    pub seconds: f64,
    /// What it would cost.
    #[serde(serialize_with = "write_cost")]
    pub cost: f64,
    /// Why it is infeasible, or feasible and yet not to be recommended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub objection: Option<String>,
}

/// To four decimals, or to three significant digits where that says more.
pub fn round_cost(cost: f64) -> f64 {
    let decimals = if cost > 0.0 { (2.0 - cost.log10().floor()).clamp(4.0, 12.0) } else { 4.0 };
    let scale = 10f64.powf(decimals);
    (cost * scale).round() / scale
}

fn write_cost<S: Serializer>(cost: &f64, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_f64(round_cost(*cost))
}

fn write_seconds<S: Serializer>(seconds: &f64, out: S) -> Result<S::Ok, S::Error> {
    let rounded = (seconds * 1000.0).round() / 1000.0;
    if rounded.fract() == 0.0 { out.serialize_u64(rounded as u64) } else { out.serialize_f64(rounded) }
}
