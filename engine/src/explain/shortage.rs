//! Which resources a job lacks, and on how many nodes.

use std::sync::Arc;

use foldhash::HashMap;
use thorq_policy::{LevelId, Node, PodSet, QueuedJob, Relation, ShapeId, Snapshot};

use super::node_sizes::NodeSizes;

/// How far the nodes are from having room for some identical pods now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shortage {
    /// How many pods there are.
    pub pods: u32,
    /// How many of them the free resources would hold. If that is all, then a gang rule, host ports or
    /// anti-affinity keep them off, or the job's other pods need the same room.
    pub room: u32,
    /// How many nodes they may use.
    pub nodes: u32,
    /// Each resource that is short, and on how many of those nodes; the shortest first.
    pub short: Vec<(String, u32)>,
    /// The gang rule that keeps them from the room that there is, if they have any.
    pub of_domains: Option<DomainShortage>,
}

/// A gang rule that is in a job's way.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DomainShortage {
    /// The pods must be in one domain of this node label, and none has room for more than so many.
    NoneIsEnough(String, u32),
    /// They must be in the domain of this node label that has the job's other pods.
    OwnIsFull(String),
    /// Affinity, anti-affinity or spread by this node label ties them to each other.
    OfTerm(String),
}

impl DomainShortage {
    /// For `job`, whose pods `set` have room if its gang rules are left aside. `amounts` says what a node has for them.
    pub fn of(
        snapshot: &Snapshot,
        job: &QueuedJob,
        set: PodSet,
        amounts: fn(&Node) -> &[i64],
    ) -> Option<Self> {
        let (rules, shape) = (snapshot.gang_rules(job), snapshot.shape(set.shape));
        let together = rules.iter().filter(|rule| *rule.relation == Relation::Together && rule.binds(shape));
        for rule in together {
            let (label, taken) = (rule.level.label().to_owned(), rule.domains_taken(snapshot, job));
            let room_in = |nodes: &[_]| {
                let eligible = nodes.iter().filter(|&&node| shape.eligible.contains(node));
                eligible
                    .map(|&node| shape.pods_in(amounts(snapshot.node(node)), set.count))
                    .fold(0, u32::saturating_add)
            };
            if let [own] = taken[..]
                && room_in(&rule.level.domain(own).nodes) < set.count
            {
                return Some(Self::OwnIsFull(label));
            }
            let named = rule.level.domains().iter().filter(|domain| domain.name.is_some());
            let most = named.map(|domain| room_in(&domain.nodes)).max().unwrap_or(0);
            if most < set.count {
                return Some(Self::NoneIsEnough(label, most));
            }
        }
        rules.last().map(|rule| Self::OfTerm(rule.level.label().to_owned()))
    }
}

pub struct Shortages<'a> {
    snapshot: &'a Snapshot,
    sizes: NodeSizes<'a>,
    known: HashMap<(ShapeId, u32, Option<LevelId>), Arc<Shortage>>,
}

impl<'a> Shortages<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        Self { snapshot, sizes: NodeSizes::of(snapshot), known: HashMap::default() }
    }

    /// That of the pods of `job` of which most lack room.
    pub fn of(&mut self, job: &QueuedJob) -> Arc<Shortage> {
        let of_set = |&set: &PodSet| {
            let measure = || Arc::new(measure(self.snapshot, &self.sizes, job, set));
            if job.beside.is_some() && self.snapshot.may_have_gang_rules(job) {
                return measure();
            }
            self.known.entry((set.shape, set.count, job.within)).or_insert_with(measure).clone()
        };
        job.pods
            .iter()
            .map(of_set)
            .max_by_key(|each| (each.pods - each.room, each.pods))
            .expect("a job has a pod")
    }
}

/// A resource is short on a node if it keeps off a pod that the node could take when empty, or if
/// there is too little for even one.
fn measure(snapshot: &Snapshot, sizes: &NodeSizes, job: &QueuedJob, set: PodSet) -> Shortage {
    let (shape, mut room) = (snapshot.shape(set.shape), 0u32);
    let mut counts = vec![0; snapshot.resources.len()];
    let nodes = shape.eligible.len();
    for size in sizes.iter() {
        let wanted = i64::from(shape.pods_in(size.capacity, set.count).max(1));
        for (column, &request) in shape.requests.iter().enumerate().filter(|&(_, &request)| request > 0) {
            let short = size.with_less_than(column, request.saturating_mul(wanted));
            counts[column] += if nodes == snapshot.nodes.len() {
                short.len() as u32
            } else {
                short.filter(|&node| shape.eligible.contains(node)).count() as u32
            };
        }
        for node in size.may_hold(shape).filter(|&node| shape.eligible.contains(node)) {
            if room >= set.count {
                break;
            }
            room = room.saturating_add(shape.pods_in(&snapshot.node(node).free, set.count));
        }
    }
    let named = snapshot.resources.iter().zip(counts).filter(|&(_, count)| count > 0 && room < set.count);
    let mut short: Vec<_> = named.map(|(kind, count)| (kind.name.clone(), count)).collect();
    short.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
    let of_domains =
        if room < set.count { None } else { DomainShortage::of(snapshot, job, set, |node| &node.free) };
    Shortage { pods: set.count, room: room.min(set.count), nodes: nodes as u32, short, of_domains }
}
