//! Whether a job's pods would have room, were nothing else in the way.

use std::cell::OnceCell;

use foldhash::HashMap;
use smallvec::SmallVec;
use thorq_policy::{
    LevelId, NodeId, Placement, PodSet, QueuedJob, RunningJob, Seconds, ShapeId, Snapshot, StartReason,
    Timeline, Timestamp,
};

use super::amounts::Amounts;

/// The nodes with no reservation on them, as they are or might be some day.
pub struct Room<'a> {
    present: &'a Snapshot,
    free: Amounts,
    /// The running jobs that are still there. None if no pod is, not even one that is not thorq's.
    staying: Option<Vec<&'a RunningJob>>,
    /// The same as a timeline needs it. Most jobs can be counted onto the nodes without one.
    snapshot: OnceCell<Snapshot>,
    answers: HashMap<Demand, bool>,
}

/// A job's pods, and the level that they must stay within.
type Demand = (SmallVec<[(ShapeId, u32); 1]>, Option<LevelId>);

impl<'a> Room<'a> {
    fn new(present: &'a Snapshot, free: Amounts, staying: Option<Vec<&'a RunningJob>>) -> Self {
        Self { present, free, staying, snapshot: OnceCell::new(), answers: HashMap::default() }
    }

    pub fn empty(present: &'a Snapshot) -> Self {
        Self::new(present, Amounts::of(present, |node| &node.capacity), None)
    }

    /// Once the running jobs that end before `time` have gone.
    pub fn at(present: &'a Snapshot, time: Timestamp) -> Self {
        Self::without(present, |job| job.end_ts < time)
    }

    /// Without the running jobs for which `has_gone` holds.
    pub fn without(present: &'a Snapshot, has_gone: impl Fn(&RunningJob) -> bool) -> Self {
        let (gone, staying): (Vec<_>, Vec<_>) = present.running_jobs.iter().partition(|job| has_gone(job));
        let mut free = Amounts::of(present, |node| &node.free);
        gone.into_iter().for_each(|job| free.give_back(present, job));
        Self::new(present, free, Some(staying))
    }

    pub fn fits(&mut self, job: &QueuedJob) -> bool {
        if job.beside.is_some() && self.present.may_have_gang_rules(job) {
            return self.placements(job).is_some();
        }
        let demand = (job.pods.iter().map(|set| (set.shape, set.count)).collect(), job.within);
        if let Some(&known) = self.answers.get(&demand) {
            return known;
        }
        let fits = match countable_pods(self.present, job) {
            Some(set) => self.free.have_room_for(self.present, set),
            None => {
                job.pods.iter().all(|&set| self.free.have_room_for(self.present, set))
                    && self.placements(job).is_some()
            }
        };
        self.answers.insert(demand, fits);
        fits
    }

    /// A node for each of the job's pods, if they fit.
    pub fn placements(&self, job: &QueuedJob) -> Option<Vec<Placement>> {
        let snapshot = self.snapshot.get_or_init(|| self.as_snapshot());
        let (mut unlimited, mut timeline) = (job.clone(), Timeline::new(snapshot));
        unlimited.charges.clear();
        timeline.try_start_for(&unlimited, Seconds(1), StartReason::InOrder);
        timeline.finish("").dispatches.pop().map(|start| start.placements)
    }

    fn as_snapshot(&self) -> Snapshot {
        let (present, mut snapshot) = (self.present, Snapshot::default());
        snapshot.resources = present.resources.clone();
        snapshot.nodes = present.nodes.clone();
        snapshot.shapes = present.shapes.clone();
        snapshot.topology = present.topology.clone();
        for (node, id) in snapshot.nodes.iter_mut().zip(0..) {
            node.free.copy_from_slice(self.free.on(NodeId(id)));
            if self.staying.is_none() {
                node.exclusions.clear();
            }
        }
        for pods in self.staying.iter().flatten().flat_map(|job| &job.placements) {
            snapshot.nodes[pods.node.0 as usize].exclusions.extend(&present.shape(pods.shape).exclusions);
        }
        snapshot.total_cpus();
        snapshot
    }
}

/// The pods of `job`, if they are identical and keep no other away. They then need only be counted onto the nodes,
/// and not packed.
fn countable_pods(snapshot: &Snapshot, job: &QueuedJob) -> Option<PodSet> {
    let [set] = job.pods[..] else { return None };
    (!snapshot.may_have_gang_rules(job) && snapshot.shape(set.shape).exclusions.is_empty()).then_some(set)
}
