//! The slots that the executor has booked. Like a pod's booking, they are laid over what the watches report.

use foldhash::HashMap;
use jiff::{SignedDuration, Timestamp};
use thorq_crds::plan::AttemptStamp;

use super::Index;
use super::rosters::BookedSlots;
use super::runs::run_id;
use crate::records::{JobKey, JobRecord, JobStanding};

/// Recorded slots that are older than this, and that no pod has taken, were given up long ago.
const ADOPTED_WITHIN: SignedDuration = SignedDuration::from_mins(2);

impl Index {
    /// Keeps room for a job's declared pods, before the API server knows.
    pub fn book_slots(&mut self, job: &JobKey, slots: BookedSlots) {
        self.edit_roster(job).slots = Some(Box::new(slots));
    }

    /// Those that a job has now.
    pub fn slots(&self, job: &JobKey) -> Option<&BookedSlots> {
        self.rosters.get(self.job_id(job)?)?.slots.as_deref()
    }

    /// Whether `job` is a workload that has no slots for the run of `attempt`, so that its later pods
    /// would have no room.
    pub fn lacks_slots(&self, job: &JobKey, attempt: &AttemptStamp) -> bool {
        let roster = self.job_id(job).and_then(|id| self.rosters.get(id));
        roster.is_some_and(|roster| roster.jobs.iter().any(|job| job.is_workload()))
            && self.slots(job).map(|booked| &booked.stamp.run) != attempt.run.as_ref()
    }

    /// Whether the pods that hold room leave enough for the slots of a job's later stages.
    pub fn has_room_for_later_stages(&self, job: &JobKey) -> bool {
        let Some(roster) = self.job_id(job).and_then(|id| self.rosters.get(id)) else { return true };
        let Some(slots) = &roster.slots else { return true };
        let sets = roster.jobs.iter().flat_map(|job| job.pod_sets.iter().flatten());
        let mut needed: HashMap<_, i64> = HashMap::default();
        for set in sets.filter(|set| set.is_later) {
            for (node, count) in slots.stamp.nodes.get(&set.name).into_iter().flatten() {
                for (resource, amount) in &set.template.stated.requests {
                    let sum = needed.entry((node, resource)).or_default();
                    *sum = sum.saturating_add(amount.saturating_mul((*count).into()));
                }
            }
        }
        needed.into_iter().all(|((node, resource), amount)| {
            self.nodes.get(node).is_some_and(|node| self.left_on(node, resource) >= amount)
        })
    }

    pub fn note_slots_recorded(&mut self, job: &JobKey) {
        self.edit_roster(job).slots.iter_mut().for_each(|slots| slots.is_recorded = true);
    }

    pub fn give_up_slots(&mut self, job: &JobKey) {
        if self.slots(job).is_some() {
            self.edit_roster(job).slots = None;
            self.forget_fallback(job);
        }
    }

    /// A job that has been suspended or has ended gets no more pods. One that is about to be resumed does.
    pub(super) fn give_up_slots_if_stopped(&mut self, old: Option<&JobRecord>, new: &JobRecord) {
        let is_being_resumed = new.standing == JobStanding::SuspendedByThorq
            && old.is_some_and(|old| old.standing == new.standing);
        if new.standing != JobStanding::Active && !is_being_resumed {
            self.give_up_slots(&new.key);
        }
    }

    /// Takes up the slots that an earlier planner recorded on jobs, in place of any that are in memory.
    pub fn adopt_slots(&mut self, now: Timestamp) {
        for roster in self.rosters.iter_mut() {
            roster.slots = None;
            let Some(job) = roster.jobs.first().filter(|job| job.standing == JobStanding::Active) else {
                continue;
            };
            let (Some(stamp), Some(sets)) = (&job.recorded_slots, &job.pod_sets) else { continue };
            let has_pods =
                roster.pods.values().any(|pod| pod.node.is_some() && run_id(pod) == stamp.run.planned);
            let is_awaited = job.runs.begun < stamp.run.number && now < stamp.run.planned + ADOPTED_WITHIN;
            if has_pods || is_awaited {
                let templates = sets.iter().map(|set| (set.name.clone(), set.template.clone())).collect();
                roster.slots =
                    Some(Box::new(BookedSlots { stamp: stamp.clone(), templates, is_recorded: true }));
            }
        }
    }
}
