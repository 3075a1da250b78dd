//! Checks a policy's decision.
//!
//! It shares no arithmetic with the timeline that policies use, so that neither a faulty policy nor
//! a fault in the timeline can take a node over its capacity.

use std::borrow::Cow;
use std::collections::BTreeMap;

use foldhash::HashMap;
use smallvec::SmallVec;
use thorq_policy::{
    Decision, Dispatch, DomainId, Exclusion, JobId, NodeId, Placement, QueuedJob, Relation, Reservation,
    ShapeId, Snapshot,
};

/// The sound part of a decision.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    /// The policy whose plan it is.
    pub policy_id: Cow<'static, str>,
    /// The jobs that start, in the policy's order.
    pub starts: Vec<Dispatch>,
    /// The policy's reservations, less any that name what the snapshot does not have.
    pub reservations: Vec<Reservation>,
    /// The dispatches that were dropped.
    pub dropped: Vec<(JobId, Fault)>,
    /// The policy stopped before it had looked at every job.
    pub cut_short: bool,
}

/// Why a dispatch was dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages are the documentation")]
pub enum Fault {
    #[error("it names no queued job, or one that has started already")]
    NotQueued,
    #[error("it does not give each of the job's pods one node")]
    NotWhole,
    #[error("it puts a pod on a node that the pod may not use")]
    Ineligible,
    #[error("it puts a pod on a node that a NodeWindow closes within the pod's walltime")]
    Closed,
    #[error("it takes a node over its capacity")]
    OverCapacity,
    #[error("it puts together pods that must be kept apart")]
    Excluded,
    #[error("it breaks thorq.dev/within, or a rule of affinity or spread among the job's pods")]
    BreaksGangRule,
    #[error("it breaks the limit of a queue or project")]
    OverLimit,
}

/// Takes the dispatches in order, and drops whole each that is at fault.
pub fn check(snapshot: &Snapshot, decision: Decision) -> Plan {
    let mut plan = Plan {
        policy_id: decision.policy_id,
        reservations: decision.reservations,
        cut_short: decision.cut_short,
        ..Plan::default()
    };
    plan.reservations.retain(|held| held.placements.iter().all(|placement| is_eligible(snapshot, placement)));
    if decision.dispatches.is_empty() {
        return plan;
    }
    let mut queued = named_jobs(snapshot, &decision.dispatches);
    let mut books = Books { snapshot, free: HashMap::default(), spent: BTreeMap::new(), exclusions: None };
    plan.starts = decision.dispatches;
    plan.starts.retain(|dispatch| {
        let place = queued.partition_point(|(id, _)| *id < dispatch.job_id);
        let job = queued[place].1.ok_or(Fault::NotQueued);
        let verdict = job.and_then(|job| books.enter(job, &dispatch.placements));
        match verdict {
            Ok(()) => queued[place].1 = None,
            Err(fault) => plan.dropped.push((dispatch.job_id, fault)),
        }
        verdict.is_ok()
    });
    plan
}

/// Whether the nodes hold these pods now.
pub(crate) fn check_room(snapshot: &Snapshot, placements: &[Placement]) -> Result<(), Fault> {
    let mut books = Books { snapshot, free: HashMap::default(), spent: BTreeMap::new(), exclusions: None };
    if books.take_room(placements, 1) { books.keep_apart(placements) } else { Err(Fault::OverCapacity) }
}

/// Each id that is dispatched, in rising order, with its job if that is queued.
type NamedJobs<'a> = SmallVec<[(JobId, Option<&'a QueuedJob>); 4]>;

fn named_jobs<'a>(snapshot: &'a Snapshot, dispatches: &[Dispatch]) -> NamedJobs<'a> {
    let mut named: NamedJobs = dispatches.iter().map(|dispatch| (dispatch.job_id, None)).collect();
    named.sort_unstable_by_key(|(id, _)| *id);
    named.dedup_by_key(|(id, _)| *id);
    let mut missing = named.len();
    for job in &snapshot.queued_jobs {
        if let Ok(place) = named.binary_search_by_key(&job.job_id, |(id, _)| *id) {
            named[place].1 = Some(job);
            missing -= 1;
            if missing == 0 {
                break;
            }
        }
    }
    named
}

fn is_eligible(snapshot: &Snapshot, placement: &Placement) -> bool {
    snapshot
        .shapes
        .get(placement.shape.0 as usize)
        .is_some_and(|shape| shape.eligible.contains(placement.node))
}

fn is_whole(job: &QueuedJob, placements: &[Placement]) -> bool {
    let placed = |shape: ShapeId| -> u64 {
        placements.iter().filter(|each| each.shape == shape).map(|each| u64::from(each.count)).sum()
    };
    job.pods.iter().all(|set| placed(set.shape) == u64::from(set.count))
        && placements.iter().all(|each| each.count > 0 && job.pods.iter().any(|set| set.shape == each.shape))
}

/// Only the domains that get new pods are looked at, since the pods that are there already cannot move.
fn keeps_gang_rules(snapshot: &Snapshot, job: &QueuedJob, placements: &[Placement]) -> bool {
    snapshot.gang_rules(job).iter().all(|rule| {
        let is_bound = |pods: &&Placement| rule.binds(snapshot.shape(pods.shape));
        // By domain: how many pods are owners of the term, how many it selects, and how many have any part in it.
        let mut counts = BTreeMap::<DomainId, [u64; 3]>::new();
        for pods in placements.iter().chain(job.pods_on_nodes()).filter(is_bound) {
            let part = rule.part_of(snapshot.shape(pods.shape));
            let in_domain = counts.entry(rule.level.domain_of(pods.node)).or_default();
            for (count, applies) in in_domain.iter_mut().zip([part.is_owner, part.is_selected, true]) {
                *count += u64::from(pods.count) * u64::from(applies);
            }
        }
        let pods_in = |domain: &DomainId| counts.get(domain).map_or(0, |&[.., all]| all);
        let mut new_domains =
            placements.iter().filter(is_bound).map(|pods| rule.level.named_domain_of(pods.node));
        match rule.relation {
            Relation::Together => counts.len() == 1 && new_domains.all(|domain| domain.is_some()),
            Relation::Apart => new_domains.flatten().all(|domain| {
                let [owners, selected, all] = counts[&domain];
                owners == 0 || selected == 0 || all == 1
            }),
            Relation::Spread { max_skew, among } => {
                let most = among.iter().map(pods_in).min().unwrap_or(0) + u64::from(*max_skew);
                new_domains.all(|domain| domain.is_some_and(|domain| pods_in(&domain) <= most))
            }
        }
    })
}

/// The snapshot, as the accepted dispatches change it.
struct Books<'a> {
    snapshot: &'a Snapshot,
    /// By node and resource, where it is no longer what the snapshot says.
    free: HashMap<(NodeId, usize), i128>,
    spent: BTreeMap<u32, u64>,
    /// Gathered when the first pod that has any is checked.
    exclusions: Option<BTreeMap<NodeId, Vec<Exclusion>>>,
}

impl Books<'_> {
    fn enter(&mut self, job: &QueuedJob, placements: &[Placement]) -> Result<(), Fault> {
        if !is_whole(job, placements) {
            return Err(Fault::NotWhole);
        }
        if !placements.iter().all(|placement| is_eligible(self.snapshot, placement)) {
            return Err(Fault::Ineligible);
        }
        if placements.iter().any(|pods| self.snapshot.is_closed_to(job, pods.node, self.snapshot.clock_ts)) {
            return Err(Fault::Closed);
        }
        if self.snapshot.may_have_gang_rules(job) && !keeps_gang_rules(self.snapshot, job, placements) {
            return Err(Fault::BreaksGangRule);
        }
        let left =
            |limit: u32| self.snapshot.limits[limit as usize].left - self.spent.get(&limit).unwrap_or(&0);
        if job.charges.iter().any(|charge| charge.amount > left(charge.limit.0)) {
            return Err(Fault::OverLimit);
        }
        let has_room = self.take_room(placements, 1);
        let verdict = if has_room { self.keep_apart(placements) } else { Err(Fault::OverCapacity) };
        if verdict.is_err() {
            self.take_room(placements, -1);
            return verdict;
        }
        for charge in &job.charges {
            *self.spent.entry(charge.limit.0).or_default() += charge.amount;
        }
        Ok(())
    }

    /// Takes the pods' room, or with a `sign` of -1 gives it back. Says whether the nodes hold them.
    fn take_room(&mut self, placements: &[Placement], sign: i128) -> bool {
        let mut has_room = true;
        for &Placement { node, shape, count, .. } in placements {
            let requests = self.snapshot.shape(shape).requests.iter().enumerate();
            for (column, &request) in requests.filter(|(_, request)| **request > 0) {
                let free =
                    self.free.entry((node, column)).or_insert(self.snapshot.node(node).free[column].into());
                *free -= sign * i128::from(request) * i128::from(count);
                has_room &= *free >= 0;
            }
        }
        has_room
    }

    /// Books the pods' exclusions, unless one conflicts.
    fn keep_apart(&mut self, placements: &[Placement]) -> Result<(), Fault> {
        let snapshot = self.snapshot;
        let mut after: BTreeMap<NodeId, Vec<Exclusion>> = BTreeMap::new();
        for placement in placements {
            let own = &snapshot.shape(placement.shape).exclusions;
            if own.is_empty() {
                continue;
            }
            let held = self.exclusions.get_or_insert_with(|| held_exclusions(snapshot));
            let beside = after.entry(placement.node).or_insert_with(|| held[&placement.node].clone());
            // A second pod shows whether the shape can be beside itself; more show nothing new.
            for _ in 0..placement.count.min(2) {
                if own.iter().any(|own| beside.iter().any(|other| own.conflicts_with(*other))) {
                    return Err(Fault::Excluded);
                }
                beside.extend(own);
            }
        }
        if let Some(held) = &mut self.exclusions {
            held.extend(after);
        }
        Ok(())
    }
}

fn held_exclusions(snapshot: &Snapshot) -> BTreeMap<NodeId, Vec<Exclusion>> {
    let foreign = snapshot.nodes.iter().zip(0..).map(|(node, id)| (NodeId(id), node.exclusions.clone()));
    let mut held: BTreeMap<_, _> = foreign.collect();
    for placement in snapshot.running_jobs.iter().flat_map(|job| &job.placements) {
        held.entry(placement.node).or_default().extend(&snapshot.shape(placement.shape).exclusions);
    }
    held
}
