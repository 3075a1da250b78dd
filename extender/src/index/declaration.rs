//! What the engine is told of a job's declared pod sets, and of the slots that are kept for them.

use std::sync::Arc;

use thorq_engine::job::{Declaration, DeclaredSet, JobId, PodsOnNode, Progress, Run, Slots, Stage};
use thorq_engine::overrun::Timing;

use super::ids::{Ids, instant};
use super::layout::ClusterLayout;
use super::member::{Member, TaskRef};
use super::rosters::{BookedSlots, Roster};
use super::runs::RunPods;
use crate::records::{DeclaredPods, JobRecord, JobStanding, PodRecord};

/// A job that has pod sets, and is in the queue or on nodes.
pub struct DeclaredJob<'a> {
    pub job: &'a JobRecord,
    pub sets: &'a [DeclaredPods],
    /// Those of its latest run.
    booked: Option<&'a BookedSlots>,
    /// No pod of that run has been given a node.
    is_awaited: bool,
}

impl<'a> DeclaredJob<'a> {
    /// `latest` is the job's latest run that has pods.
    pub fn of(roster: &'a Roster, latest: Option<&RunPods>) -> Option<Self> {
        let job = roster.jobs.first().filter(|job| job.is_under_way())?;
        let of_pods = latest.map(|run| run.stamp.planned);
        let booked = roster.slots.as_deref().filter(|booked| Some(booked.stamp.run.planned) >= of_pods);
        let is_awaited = booked.is_some_and(|booked| Some(booked.stamp.run.planned) > of_pods);
        Some(Self { job, sets: job.pod_sets.as_ref()?, booked, is_awaited })
    }

    /// The slots of a run that has no pod yet.
    pub fn awaited(&self) -> Option<&'a BookedSlots> {
        if self.is_awaited { self.booked } else { None }
    }

    /// Whether the engine plans by its pod sets. Once a Job is resumed, its own counts and pods say more.
    pub fn is_planned_by_sets(&self) -> bool {
        self.job.is_workload() || self.job.standing == JobStanding::SuspendedByThorq || self.is_awaited
    }

    /// How many pods of `set` it has at once, when its controller wants `wanted` in all.
    pub fn count(&self, set: &DeclaredPods, wanted: u32) -> u32 {
        if self.job.is_workload() { set.count } else { wanted }
    }

    /// For each set, the largest of the `waiting` pods that the controller has made, or else the set's
    /// template. A template lacks what admission adds, such as sidecars.
    pub fn templates(&self, waiting: &[Member]) -> Vec<(String, Arc<PodRecord>)> {
        let mut largest: Vec<Option<&Arc<PodRecord>>> = vec![None; self.sets.len()];
        for member in waiting {
            let own = member.membership().filter(|own| !own.is_guest).and_then(|own| own.set);
            if let Some(largest) = own.and_then(|set| largest.get_mut(set as usize))
                && largest.is_none_or(|so_far| so_far.needs.requests < member.pod.needs.requests)
            {
                *largest = Some(member.pod);
            }
        }
        let template = |(set, real): (&DeclaredPods, Option<_>)| {
            (set.name.clone(), Arc::clone(real.unwrap_or(&set.template)))
        };
        self.sets.iter().zip(largest).map(template).collect()
    }

    pub fn declaration(
        &self,
        id: JobId,
        templates: &[(String, Arc<PodRecord>)],
        wanted: u32,
        latest: Option<&RunPods>,
        layout: &ClusterLayout,
        ids: &mut Ids,
    ) -> Declaration {
        let admission = &self.job.admission;
        let sets = self.sets.iter().zip(templates).map(|(set, (_, template))| DeclaredSet {
            terms: TaskRef::of_job(self.job).pod_terms(admission, ids.shape(template), id, admission),
            count: self.count(set, wanted),
            stage: if set.is_later { Stage::Later } else { Stage::First },
        });
        let sets = sets.collect();
        Declaration {
            sets,
            slots: self.empty_slots(if self.is_awaited { None } else { latest }, layout, ids),
        }
    }

    /// The booked slots, less one for each seat that a pod of `run` has taken. They are in the order of the pool's
    /// nodes, which is domain by domain.
    fn empty_slots(&self, run: Option<&RunPods>, layout: &ClusterLayout, ids: &mut Ids) -> Vec<Slots> {
        let (Some(booked), mut empty) = (self.booked, Vec::new()) else { return Vec::new() };
        // A gang of one has no seats, and has its pod.
        if run.is_some_and(|run| run.stamp.gang == 1) {
            return empty;
        }
        for (name, template) in &booked.templates {
            let Some(set) = self.sets.iter().position(|set| set.name == *name).map(|place| place as u32)
            else {
                continue;
            };
            let mut nodes = booked.stamp.nodes.get(name).cloned().unwrap_or_default();
            let is_of_set = |member: &&Member| member.membership().is_some_and(|own| own.set == Some(set));
            take_slots(&mut nodes, run.into_iter().flat_map(RunPods::seated).filter(is_of_set));
            let pool = layout.pools.get(&self.job.admission.pool);
            nodes.sort_by_cached_key(|(node, _)| pool.and_then(|pool| pool.ids.get(node)));
            let shape = ids.shape(template);
            let left = nodes.iter().filter(|(_, count)| *count > 0);
            empty.extend(left.map(|(node, count)| Slots {
                set,
                room: PodsOnNode { node: ids.node(node), shape, count: *count },
            }));
        }
        empty
    }
}

/// Takes one slot for each of `pods`: on its own node, or anywhere if it had to go elsewhere.
fn take_slots<'m>(nodes: &mut [(Arc<str>, u32)], pods: impl Iterator<Item = &'m Member<'m>>) {
    let mut elsewhere = 0;
    for member in pods {
        let own =
            member.pod.given_node().and_then(|node| nodes.binary_search_by_key(&node, |(name, _)| name).ok());
        match own.map(|place| &mut nodes[place].1) {
            Some(count @ 1..) => *count -= 1,
            _ => elsewhere += 1,
        }
    }
    for (_, count) in nodes {
        let taken = elsewhere.min(*count);
        *count -= taken;
        elsewhere -= taken;
    }
}

impl BookedSlots {
    /// Its run, for as long as that has no pod.
    pub fn run(&self) -> Run {
        let run = &self.stamp.run;
        Run {
            number: run.number,
            gang: run.gang,
            succeeded: 0,
            timing: Timing::new(instant(run.planned), run.walltime),
            is_backfilled: run.backfilled,
            held_to: run.held_to,
            progress: Progress::Booked,
        }
    }
}
