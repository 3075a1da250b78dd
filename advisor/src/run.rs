//! A finished run, as the model needs to know it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::units::Bytes;
use crate::{PodRequests, Queue, Report, Source};

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    /// It did its work.
    Succeeded,
    /// It was killed for using more than this much memory.
    OutOfMemory(Bytes),
    /// It failed for any other cause.
    Failed,
}

/// One run of a job. JobProfiles store it, so a new field needs a default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    /// The queue that it ran on, as it was when the job was admitted.
    pub ran_on: Queue,
    /// The workers that it had.
    pub workers: u32,
    /// What it used.
    pub usage: Report,
    /// Where `usage` came from.
    pub source: Source,
    /// How it ended.
    pub outcome: Outcome,
    /// It splits its work over however many workers it gets. A run that can spill always does.
    pub elastic: bool,
    /// How many pods ran one after another in each worker's place: above 1 for a sweep. `usage`
    /// is that of one pod.
    pub rounds: f64,
    /// The extended resources of one worker, such as GPUs.
    pub resources: BTreeMap<String, i64>,
    /// What its largest pod asked for, if that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pod: Option<PodRequests>,
    /// No queue more than this many times slower is recommended.
    pub max_slowdown: Option<f64>,
    /// The queues whose pool excludes its project.
    #[serde(skip)]
    pub barred_queues: BTreeSet<String>,
}

impl Run {
    /// A run that succeeded, with all of the queue's workers unless `usage` says otherwise.
    pub fn new(ran_on: Queue, usage: Report, source: Source) -> Self {
        Self {
            workers: usage.workers.unwrap_or(ran_on.workers),
            resources: ran_on.resources.clone(),
            ran_on,
            usage,
            source,
            outcome: Outcome::Succeeded,
            elastic: false,
            rounds: 1.0,
            pod: None,
            max_slowdown: None,
            barred_queues: BTreeSet::new(),
        }
    }

    /// The workers that it would have on another queue.
    pub(crate) fn workers_on(&self, queue: &Queue) -> u32 {
        if self.scales() {
            return queue.workers;
        }
        self.workers.div_ceil(self.ran_on.workers_per_pod.max(1)).saturating_mul(queue.workers_per_pod)
    }

    /// What it costs with so many workers on `queue`, for `seconds`.
    pub(crate) fn cost_on(&self, queue: &Queue, workers: u32, seconds: f64) -> f64 {
        let factor = self.pod.as_ref().map_or(1.0, |pod| pod.price_factor(&self.ran_on, queue));
        queue.cost(f64::from(workers) * factor, seconds)
    }

    pub(crate) fn scales(&self) -> bool {
        self.usage.can_spill || self.elastic
    }

    /// Whether any of its phases spilled to disk.
    pub fn spilled(&self) -> bool {
        self.usage.can_spill && self.usage.subgraphs.iter().any(|subgraph| subgraph.temp_disk.0 > 0)
    }
}
