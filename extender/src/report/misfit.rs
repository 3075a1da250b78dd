//! Why a pool could not hold a job even if it were empty.

use thorq_crds::names::annotation;
use thorq_crds::requests::{self, quantity};
use thorq_engine::explain::DomainShortage;
use thorq_policy::{NodeId, PodSet, QueuedJob, Shape, Snapshot};

use super::reason::lack_of_domains;
use crate::index::Lacking;

/// How many kinds of taint or state are named.
const MOST_CAUSES: usize = 3;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Misfit {
    /// The taints and cordons that are all that keeps the job out, if they are.
    pub kept_out_by: Option<String>,
    /// What it needs, and what the pool has.
    pub details: String,
}

impl Misfit {
    /// `can_be_split` says whether the job could be given a smaller gang.
    pub fn of(
        job: &QueuedJob,
        can_be_split: bool,
        pool: &str,
        snapshot: &Snapshot,
        lacking: &Lacking,
    ) -> Self {
        let sets: Vec<_> = job.pods.iter().map(|&set| Pods::new(set, snapshot, lacking)).collect();
        let worst =
            sets.iter().min_by_key(|pods| pods.places / u64::from(pods.set.count)).expect("a job has a pod");
        let others = if sets.len() > 1 { " beside its other pods" } else { "" };
        let of_domains = DomainShortage::of(snapshot, job, worst.set, |node| &node.capacity)
            .filter(|_| worst.places >= worst.set.count.into());
        let mut details = format!(
            "it needs {}{others}, and pool {pool} could not hold that even if it were empty; {}",
            worst.demand(),
            of_domains.as_ref().map_or_else(|| worst.cause(), |rule| lack_of_domains(rule, worst.set.count))
        );
        if !lacking.unusable_nodes.is_empty() {
            details += &format!(
                ". Nodes that are cordoned or not ready do not count: it has {}",
                lacking.unusable_nodes.len()
            );
        }
        if can_be_split && of_domains.is_none() && sets.len() == 1 && worst.places > 0 {
            details += &format!(
                ". If its pods need not run at the same time, submit it again with the annotation {}: \"1\"",
                annotation::GANG_SIZE
            );
        }
        let is_only_barred =
            worst.places < worst.set.count.into() && sets.iter().all(Pods::would_fit_unbarred);
        Self { kept_out_by: is_only_barred.then(|| worst.kept_out_by()), details }
    }
}

/// One of the job's pod sets, beside the pool's nodes.
struct Pods<'a> {
    set: PodSet,
    shape: &'a Shape,
    snapshot: &'a Snapshot,
    lacking: &'a Lacking,
    /// How many such pods the nodes that they may use could hold.
    places: u64,
}

impl<'a> Pods<'a> {
    fn new(set: PodSet, snapshot: &'a Snapshot, lacking: &'a Lacking) -> Self {
        let pods = Self { set, shape: snapshot.shape(set.shape), snapshot, lacking, places: 0 };
        Self { places: pods.shape.eligible.iter().map(|node| pods.places_on(node)).sum(), ..pods }
    }

    fn places_on(&self, node: NodeId) -> u64 {
        self.shape.pods_in(&self.snapshot.node(node).capacity, u32::MAX).into()
    }

    /// Each taint or state, with those of its nodes that are large enough.
    fn barred(&self) -> impl Iterator<Item = (&'a String, Vec<NodeId>)> {
        let all = self.lacking.barred.get(&self.set.shape).into_iter().flat_map(|barred| barred.iter());
        all.map(|(cause, nodes)| {
            (cause, nodes.iter().copied().filter(|&node| self.places_on(node) > 0).collect::<Vec<_>>())
        })
        .filter(|(_, nodes)| !nodes.is_empty())
    }

    fn would_fit_unbarred(&self) -> bool {
        let more: u64 = self.barred().flat_map(|(_, nodes)| nodes).map(|node| self.places_on(node)).sum();
        !self.lacking.resources.contains_key(&self.set.shape) && self.places + more >= self.set.count.into()
    }

    fn kept_out_by(&self) -> String {
        let describe = |(cause, nodes): (&String, Vec<NodeId>)| match nodes[..] {
            [node] => format!("node {} is {cause}", self.snapshot.node(node).name),
            _ => format!("{} nodes are {cause}", nodes.len()),
        };
        self.barred().take(MOST_CAUSES).map(describe).collect::<Vec<_>>().join(", and ")
    }

    /// Each resource that one pod asks for: its column, its name and the amount.
    fn requests(&self) -> impl Iterator<Item = (usize, &str, i64)> {
        let columns = self.snapshot.resources.iter().zip(&self.shape.requests).enumerate();
        let all = columns.map(|(column, (kind, &amount))| (column, kind.name.as_str(), amount));
        all.filter(|&(_, name, amount)| amount > 0 && name != requests::PODS)
    }

    fn demand(&self) -> String {
        let amounts: Vec<_> =
            self.requests().map(|(_, name, amount)| format!("{} {name}", quantity(name, amount))).collect();
        format!("{} × ({})", self.set.count, amounts.join(", "))
    }

    fn cause(&self) -> String {
        let (eligible, nodes) = (&self.shape.eligible, &self.snapshot.nodes);
        let too_large = self.requests().find_map(|(column, name, amount)| {
            let most = eligible.iter().map(|node| self.snapshot.node(node).capacity[column]).max()?;
            (most < amount)
                .then(|| format!("the most {name} on a node that it may use is {}", quantity(name, most)))
        });
        match (self.lacking.resources.get(&self.set.shape), too_large) {
            (Some(resource), _) if !nodes.is_empty() => format!("none of its nodes has {resource}"),
            (_, Some(cause)) => cause,
            _ => format!(
                "{} of its {} nodes are ready and allowed by the pod's selectors and tolerations and by what it claims, and could hold {} such pods",
                eligible.len(),
                nodes.len(),
                self.places,
            ),
        }
    }
}
