//! The statuses of queues, pools, projects and windows. One is written only when it has changed.

use std::collections::HashMap;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde_json::{Value, json};
use thorq_crds::catalog::Entry;
use thorq_crds::pool_nodes::PoolNodes;
use thorq_crds::requests::quantity;
use thorq_crds::{GUARANTEE_FEASIBLE, QUOTAS_FEASIBLE, Readiness, WorkerPool};
use thorq_engine::state::State;
use thorq_runtime::write::{Kind, Target};

use super::gauges::JobCounts;
use super::waivers::Waivers;
use super::{project_status, window_status};
use crate::index::Index;
use crate::writes::Write;

const READY: &str = "Ready";

/// What was last sent to each object that does not show it yet, or cannot be read.
#[derive(Default)]
pub struct Statuses(HashMap<Target, Wanted>);

#[derive(PartialEq)]
struct Wanted {
    generation: Option<i64>,
    conditions: Vec<(&'static str, Readiness)>,
    /// The fields besides the conditions.
    counts: Value,
}

impl Statuses {
    pub fn changes(
        &mut self,
        index: &Index,
        state: &State,
        jobs: &JobCounts,
        waivers: &Waivers,
        now: Timestamp,
    ) -> Vec<Write> {
        let (pools, projects) = (&index.layout.pools, &index.layout.projects);
        let catalog = &index.declared.catalog;
        let mut round =
            Round { sent: std::mem::take(&mut self.0), pending: &mut self.0, writes: Vec::new(), now };
        for (name, entry) in &catalog.queues {
            let count = jobs.of_queue(name);
            let readiness = entry.readiness(|queue| catalog.queue_readiness(queue));
            let counts = json!({"waitingJobs": count.waiting, "runningJobs": count.running});
            round.settle(
                Kind::ThorQueue,
                entry,
                |queue| json!(queue.status),
                vec![(READY, readiness)],
                counts,
            );
        }
        for ((name, entry), nodes) in catalog.pools.iter().zip(pools.values()) {
            let readiness = entry.readiness(|pool| pool_readiness(index, state, pool, nodes));
            let offer =
                |(resource, amount)| json!({"resource": resource, "quantity": quantity(resource, amount)});
            let allocatable: Vec<_> = nodes.allocatable().map(offer).collect();
            let waivers = Some(waivers.of_pool(name)).filter(|given| !given.is_empty());
            let counts =
                json!({"nodes": nodes.names.len(), "allocatable": allocatable, "gateWaivers": waivers});
            round.settle(
                Kind::WorkerPool,
                entry,
                |pool| json!(pool.status),
                vec![(READY, readiness)],
                counts,
            );
        }
        for (name, entry) in &catalog.shares {
            let project = entry.sound().and_then(|_| projects.named(name));
            let Some(id) = project else {
                let readiness = entry.readiness(|_| unreachable!("a project that is sound has an id"));
                round.settle(
                    Kind::ProjectShare,
                    entry,
                    |share| json!(share.status),
                    vec![(READY, readiness)],
                    json!({}),
                );
                continue;
            };
            let (project, Some(stored)) = (projects.get(id), index.ledgers.stored(id)) else { continue };
            let mut conditions =
                vec![(READY, project.readiness.clone()), (GUARANTEE_FEASIBLE, project.feasibility())];
            conditions
                .extend(project.quota_feasibility.clone().map(|feasibility| (QUOTAS_FEASIBLE, feasibility)));
            let usage = project_status::of(project, stored, &projects.accounting);
            round.settle(Kind::ProjectShare, entry, |share| json!(share.status), conditions, usage);
        }
        for entry in catalog.windows.values() {
            let malformed = || (entry.readiness(|_| unreachable!("it is not sound")), json!({}));
            let status = entry
                .sound()
                .map_or_else(|| Some(malformed()), |window| window_status::of(window, index, state, now));
            let Some((readiness, fields)) = status else { continue };
            round.settle(
                Kind::NodeWindow,
                entry,
                |window| json!(window.status),
                vec![(READY, readiness)],
                fields,
            );
        }
        round.writes
    }
}

fn pool_readiness(index: &Index, state: &State, pool: &WorkerPool, nodes: &PoolNodes) -> Readiness {
    let policy = &pool.spec.policy;
    let running = state.pools().iter().find(|running| Some(&running.name) == pool.metadata.name.as_ref());
    let failure = running.and_then(|running| running.failure.as_ref());
    if let Some(trouble) = index.policies.trouble(pool, failure.map(|(error, _)| error)) {
        trouble
    } else if let Some((node, winner)) = &nodes.lost {
        Readiness::not_ready(
            "NodeConflict",
            format!("node {node} belongs to {winner}, which comes first by name"),
        )
    } else {
        Readiness::ready("Active", format!("the pool runs {policy}"))
    }
}

struct Round<'s> {
    sent: HashMap<Target, Wanted>,
    pending: &'s mut HashMap<Target, Wanted>,
    writes: Vec<Write>,
    now: Timestamp,
}

impl Round<'_> {
    fn settle<K, V>(
        &mut self,
        kind: Kind,
        entry: &Entry<K, V>,
        status_of: fn(&K) -> Value,
        conditions: Vec<(&'static str, Readiness)>,
        counts: Value,
    ) {
        let (target, generation) = (Target::new(kind, &entry.metadata), entry.metadata.generation);
        let present = entry.object.as_ref().map(status_of).unwrap_or_default();
        let before: Vec<Condition> =
            serde_json::from_value(present["conditions"].clone()).unwrap_or_default();
        let dated =
            |(type_, said): &(&str, Readiness)| said.clone().condition(type_, generation, &before, self.now);
        let mut status = counts.clone();
        status["conditions"] = json!(conditions.iter().map(dated).collect::<Vec<_>>());
        let wanted = Wanted { generation, conditions, counts };
        let sent = self.sent.remove(&target);
        let mut result = status.clone();
        // In a patch, null removes a field.
        result.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
        // A status that looks right may be about to be overwritten by one that is on its way.
        if sent.as_ref().map_or(result != present, |sent| *sent != wanted) {
            self.writes.push(Write::Status(target.clone(), status));
        } else if result == present {
            return;
        }
        self.pending.insert(target, wanted);
    }
}
