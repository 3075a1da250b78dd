//! The domains in which room is sought for a job that has gang rules. Stopping jobs on scattered nodes would
//! not start such a job.

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;
use thorq_policy::{DomainId, GangRule, QueuedJob, Snapshot};

use super::releases::{How, Releases};
use super::room::Room;
use super::search::ordered;
use crate::domains::ConfinedPods;
use crate::explain;

/// Of the domains that look cheapest, so many are worked out exactly.
const MOST_COMPARED: usize = 4;

/// A job that asks for room, and the room that it could be given.
pub(super) struct DomainSearch<'a, 'state> {
    pub snapshot: &'a Snapshot,
    pub job: &'a QueuedJob,
    pub releases: &'a Releases<'state>,
    /// By release.
    pub may_stop: &'a [bool],
}

impl DomainSearch<'_, '_> {
    /// The job's pods, with all the nodes that their shapes allow.
    pub fn unconfined(&self) -> Vec<ConfinedPods> {
        self.job.pods.iter().map(|&set| ConfinedPods::in_domains(self.snapshot, set, &[])).collect()
    }

    /// Some ways to confine the job's pods that keep its gang rules. `room` is that of its unconfined pods.
    pub fn confinements(&self, room: Room) -> Vec<Vec<ConfinedPods>> {
        let (snapshot, job) = (self.snapshot, self.job);
        let binds_all = |rule: &GangRule| job.pods.iter().all(|set| rule.binds(snapshot.shape(set.shape)));
        match &snapshot.gang_rules(job)[..] {
            [] => vec![self.unconfined()],
            [rule] if rule.is_together() && binds_all(rule) => {
                let confine = |domain| {
                    job.pods
                        .iter()
                        .map(|&set| ConfinedPods::in_domains(snapshot, set, &[(rule.level, domain)]))
                        .collect()
                };
                self.cheapest_domains(rule, room).into_iter().map(confine).collect()
            }
            _ => self.like_a_placement().into_iter().collect(),
        }
    }

    fn is_coming(&self, release: usize) -> bool {
        matches!(self.releases.all[release].how, How::Coming(_))
    }

    /// The domains of a placement in the room that is coming anyway, or else in all the room that could be had.
    fn like_a_placement(&self) -> Option<Vec<ConfinedPods>> {
        [false, true].into_iter().find_map(|with_stops| {
            let gone = (0..self.may_stop.len())
                .filter(|&place| self.is_coming(place) || with_stops && self.may_stop[place]);
            let gone: HashSet<_> =
                gone.flat_map(|place| &self.releases.all[place].running).map(|held| held.job_id).collect();
            let room = explain::Room::without(self.snapshot, |held| gone.contains(&held.job_id));
            Some(ConfinedPods::like(self.snapshot, self.job, &room.placements(self.job)?))
        })
    }

    fn cheapest_domains(&self, rule: &GangRule, mut room: Room) -> Vec<DomainId> {
        let taken = rule.domains_taken(self.snapshot, self.job);
        let all = (0..rule.level.domains().len() as u32).map(DomainId);
        let allowed =
            all.filter(|&id| rule.level.domain(id).name.is_some() && taken.iter().all(|&own| own == id));
        let mut losses: Vec<_> =
            allowed.filter_map(|id| Some((ordered(self.likely_loss(rule, id, &mut room)?), id))).collect();
        losses.sort_unstable();
        losses.into_iter().take(MOST_COMPARED).map(|(_, id)| id).collect()
    }

    /// About how much work is lost if the domain's cheapest nodes are cleared until the job fits. None if it would not
    /// fit there whatever is stopped. It takes the releases' pods there out of `room`.
    fn likely_loss(&self, rule: &GangRule, domain: DomainId, room: &mut Room) -> Option<f64> {
        let nodes = &rule.level.domain(domain).nodes;
        let stoppable = |node| self.releases.on_node(node).iter().filter(|part| self.may_stop[part.release]);
        let mut parts_in_domain = HashMap::<usize, f64>::default();
        for part in nodes.iter().flat_map(|&node| stoppable(node)) {
            *parts_in_domain.entry(part.release).or_default() += 1.0;
        }
        let mut missing: Vec<_> = room.sets.iter().map(|set| set.count).collect();
        // By set: what a stop on each node would lose for each pod that it makes room for, and how many those are.
        let mut offers = vec![Vec::new(); missing.len()];
        for &node in nodes {
            let coming = self.releases.on_node(node).iter().filter(|part| self.is_coming(part.release));
            coming.for_each(|part| room.change_uncounted(part.pods, part.end, 1));
            let with_no_stop: SmallVec<[_; 2]> = (0..missing.len()).map(|set| room.fits(set, node)).collect();
            stoppable(node).for_each(|part| room.change_uncounted(part.pods, part.end, 1));
            let loss: f64 = stoppable(node)
                .map(|part| self.releases.all[part.release].loss() / parts_in_domain[&part.release])
                .sum();
            for (set, free) in with_no_stop.into_iter().enumerate() {
                missing[set] = missing[set].saturating_sub(free);
                let gained = room.fits(set, node) - free;
                if gained > 0 {
                    offers[set].push((loss / f64::from(gained), gained));
                }
            }
        }
        let mut loss = 0.0;
        for (mut offers, mut missing) in offers.into_iter().zip(missing) {
            offers.sort_unstable_by_key(|&(for_each_pod, _)| ordered(for_each_pod));
            for (for_each_pod, pods) in offers {
                loss += for_each_pod * f64::from(pods.min(missing));
                missing = missing.saturating_sub(pods);
            }
            if missing > 0 {
                return None;
            }
        }
        Some(loss)
    }
}
