//! From the engine's starts to particular pods, and the stamp that they get.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use indexmap::IndexMap;
use jiff::Timestamp;
use thorq_crds::plan::{AttemptStamp, Joining, RunStamp};
use thorq_crds::requests::Amounts;
use thorq_engine::cycle::{Role, Start};
use thorq_engine::job::{JobId, NodeKey};

use crate::index::{Index, JobDetails, time};
use crate::records::PodRecord;

/// A gang of more kinds of pod than this does not have them listed, as each pod carries the list.
const MOST_LISTED_SETS: usize = 8;
/// A gang on more nodes than this has its plan written on each pod, for the same reason.
const MOST_LISTED_NODES: usize = 64;

/// Reads the starts of one cycle, in their order.
#[derive(Default)]
pub struct Stamper {
    /// How many pods of each waiting set earlier starts have taken.
    taken: HashMap<(JobId, u32), usize>,
    /// The runs that earlier starts have begun.
    begun: HashMap<JobId, RunStamp>,
}

impl Stamper {
    /// The pods of `start`, each with its node.
    pub fn pods<'d>(&mut self, start: &Start, details: &'d JobDetails) -> Vec<(&'d Arc<PodRecord>, NodeKey)> {
        let mut pods = Vec::new();
        for assignment in &start.pods {
            let taken = self.taken.entry((start.job, assignment.set)).or_default();
            let of_set = &details.waiting[assignment.set as usize][*taken..][..assignment.count as usize];
            *taken += of_set.len();
            pods.extend(of_set.iter().map(|pod| (pod, assignment.node)));
        }
        pods
    }

    pub fn stamp(
        &mut self,
        start: &Start,
        details: &JobDetails,
        pods: &[(&Arc<PodRecord>, NodeKey)],
        now: Timestamp,
    ) -> AttemptStamp {
        let joins = match start.role {
            Role::Gang | Role::Slots => None,
            Role::InSlot => Some(Joining::InSlot { ends_by: end_of_walltime(start, details) }),
            Role::Later => Some(Joining::Later),
            Role::Repair { seat, ends_by } => {
                Some(Joining::Repair { seat: seat.0, ends_by: time(ends_by).unwrap_or(Timestamp::MAX) })
            }
        };
        if joins.is_none() && !details.awaits_first_stage {
            self.begun.insert(
                start.job,
                RunStamp { sets: distinct_requests(pods), ..run_stamp(start, details, now) },
            );
        }
        AttemptStamp {
            id: uuid::Uuid::new_v4().simple().to_string(),
            pods: pods.len() as u32,
            planned: now,
            backfilled: start.is_backfilled,
            predicted: start.predicted,
            run: self.begun.get(&start.job).or(details.run.as_ref()).cloned(),
            joins,
            nodes: Vec::new(),
        }
    }
}

/// The [nodes](AttemptStamp::nodes) of `pods`, if they are a gang that can be adopted by those alone.
pub fn nodes_to_list(
    stamp: &AttemptStamp,
    pods: &[(&Arc<PodRecord>, NodeKey)],
    index: &Index,
) -> Vec<(Arc<str>, u32)> {
    let is_gang_of_identical_pods =
        pods.len() > 1 && stamp.joins.is_none() && pods.iter().all(|(pod, _)| pod.needs == pods[0].0.needs);
    if !is_gang_of_identical_pods || !pods.iter().any(|(pod, _)| pod.reaches_filter_unpatched()) {
        return Vec::new();
    }
    let nodes = counted(pods.iter().map(|&(_, node)| index.ids.node_name(node)));
    if nodes.len() > MOST_LISTED_NODES { Vec::new() } else { nodes }
}

/// Each of `nodes` once, with how often it comes.
pub fn counted<'n>(nodes: impl Iterator<Item = &'n Arc<str>>) -> Vec<(Arc<str>, u32)> {
    let mut counts = IndexMap::<_, u32>::new();
    nodes.for_each(|node| *counts.entry(node.clone()).or_default() += 1);
    counts.into_iter().collect()
}

/// That of the run which `start` begins.
pub fn run_stamp(start: &Start, details: &JobDetails, now: Timestamp) -> RunStamp {
    RunStamp {
        number: start.run.number,
        planned: now,
        gang: start.run.gang,
        walltime: start.run.timing.walltime,
        admitted: start.predicted.map(|_| details.admission.walltime_sec),
        backfilled: start.run.is_backfilled,
        held_to: start.run.held_to,
        sets: Vec::new(),
    }
}

/// When the walltime that the job was admitted with ends for the run of `start`.
fn end_of_walltime(start: &Start, details: &JobDetails) -> Timestamp {
    time(start.run.timing.started + details.admission.walltime_sec).unwrap_or(Timestamp::MAX)
}

/// Empty if the pods all ask for the same.
fn distinct_requests(pods: &[(&Arc<PodRecord>, NodeKey)]) -> Vec<(Amounts, u32)> {
    let mut counts: BTreeMap<&Amounts, u32> = BTreeMap::new();
    for (pod, _) in pods {
        *counts.entry(&pod.needs.requests).or_default() += 1;
    }
    if !(2..=MOST_LISTED_SETS).contains(&counts.len()) {
        return Vec::new();
    }
    counts.into_iter().map(|(requests, count)| (requests.clone(), count)).collect()
}
