//! What ties a job's waiting pods to domains, such as racks. `docs/users/gpu.md` has the rules.

use std::collections::BTreeMap;
use std::sync::Arc;

use thorq_policy::{DomainId, Level, LevelId, NodeSet, Placement, PodSet, QueuedJob, Snapshot, Timestamp};

use crate::job::{Job, PoolId};
use crate::state::State;

/// The parts of a [`QueuedJob`] that say where it goes among the domains.
#[derive(Clone, Debug)]
pub(crate) struct Ties {
    pub within: Option<LevelId>,
    pub beside: Option<Arc<[Placement]>>,
}

impl Ties {
    pub fn show_in(&self, queued: &mut QueuedJob) {
        (queued.within, queued.beside) = (self.within, self.beside.clone());
    }
}

impl Job {
    /// When it stops waiting for one domain, if it ever does. A job that has lost its nodes waits anew.
    pub(crate) fn stays_within_until(&self) -> Option<Timestamp> {
        let (observed, wait) = (&self.observed, self.observed.terms.within?.wait?);
        let declared = observed.declared.iter().flat_map(|declared| &declared.sets).map(|set| set.terms);
        let pods = observed.pods.waiting.iter().map(|set| set.terms).chain(declared);
        let submitted = pods.map(|terms| terms.submitted.at).max();
        let since = submitted.max(observed.pods.last_loss).max(observed.preempted.map(|last| last.at))?;
        Some(since + wait)
    }
}

impl State {
    /// None if domains make no difference to the job's waiting pods.
    pub(crate) fn ties_of(&self, job: &Job, now: Timestamp) -> Option<Ties> {
        let (observed, pool) = (&job.observed, job.observed.terms.pool?);
        let snapshot = &self.pools[pool.0 as usize].snapshot;
        let is_running_gang =
            !snapshot.topology.is_empty() && job.current_run().is_some_and(|run| run.gang > 1);
        let waiting = observed.pods.waiting.iter().map(|set| set.terms.shape);
        let placed =
            observed.pods.placed.iter().flat_map(|placed| placed.nodes.first()).map(|pods| pods.shape);
        let has_terms = waiting.chain(placed).any(|shape| !snapshot.shape(shape).domain_terms.is_empty());
        if observed.terms.within.is_none() && !is_running_gang && !has_terms {
            return None;
        }
        let beside = self.room_of_current_run(job, pool);
        let has_waited_enough = job.stays_within_until().is_some_and(|until| until <= now);
        let is_in_one_domain = |level: &Level| {
            let mut domains = beside.iter().map(|pods| level.named_domain_of(pods.node));
            domains.next().is_none_or(|first| first.is_some() && domains.all(|other| other == first))
        };
        // A run that began in several domains, after it had waited enough, is repaired anywhere.
        let within = observed.terms.within.map(|within| within.level);
        let within = within.filter(|&level| !has_waited_enough && is_in_one_domain(snapshot.level(level)));
        Some(Ties { within, beside: (!beside.is_empty()).then(|| beside.into()) })
    }

    /// Where the job's live pods and its slots are in `pool`.
    fn room_of_current_run(&self, job: &Job, pool: PoolId) -> Vec<Placement> {
        if job.current_run().is_none() {
            return Vec::new();
        }
        let live = job.observed.pods.placed.iter().filter(|placed| placed.is_live());
        let slots = job.observed.slots().iter().map(|slots| &slots.room).filter(|room| room.count > 0);
        let in_pool = live.flat_map(|placed| &placed.nodes).chain(slots).filter_map(|pods| {
            let (its_pool, node) = self.locate(pods.node)?;
            (its_pool == pool).then(|| Placement::new(node, pods.shape, pods.count))
        });
        in_pool.collect()
    }
}

/// Pods that may go only on some of the nodes that their shape allows.
#[derive(Clone, Debug)]
pub(crate) struct ConfinedPods {
    pub set: PodSet,
    pub nodes: NodeSet,
}

impl ConfinedPods {
    /// Those of `set`, on the nodes that are in each of `domains`.
    pub fn in_domains(snapshot: &Snapshot, set: PodSet, domains: &[(&Level, DomainId)]) -> Self {
        let eligible = &snapshot.shape(set.shape).eligible;
        let smallest =
            domains.iter().map(|&(level, id)| &level.domain(id).nodes).min_by_key(|nodes| nodes.len());
        let Some(smallest) = smallest else { return Self { set, nodes: eligible.clone() } };
        let is_allowed = |&node: &_| {
            eligible.contains(node) && domains.iter().all(|&(level, id)| level.domain_of(node) == id)
        };
        Self { set, nodes: smallest.iter().copied().filter(is_allowed).collect() }
    }

    /// The pods of `job`, each confined to the domains that it has in `placements`. If those keep the job's gang
    /// rules, then so does any placement of these. So whoever places them need not know of the rules.
    pub fn like(snapshot: &Snapshot, job: &QueuedJob, placements: &[Placement]) -> Vec<Self> {
        let rules = snapshot.gang_rules(job);
        let levels_of =
            |shape| rules.iter().filter(move |rule| rule.binds(snapshot.shape(shape))).map(|rule| rule.level);
        let mut counts = BTreeMap::<_, u32>::new();
        for pods in placements {
            let domains: Vec<_> = levels_of(pods.shape).map(|level| level.domain_of(pods.node)).collect();
            *counts.entry((pods.shape, domains)).or_default() += pods.count;
        }
        let confined = |((shape, domains), count)| {
            let domains: Vec<_> = levels_of(shape).zip(domains).collect();
            Self::in_domains(snapshot, PodSet::new(shape, count), &domains)
        };
        counts.into_iter().map(confined).collect()
    }
}
