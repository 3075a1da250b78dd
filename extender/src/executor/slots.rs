//! Books room for a job's declared pods, and lets its controller create them.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use thorq_crds::plan::SlotsStamp;
use thorq_engine::cycle::Start;

use super::stamping::run_stamp;
use super::{Ending, Executor};
use crate::index::{BookedSlots, Index, JobDetails};
use crate::records::{JobKey, JobStanding};
use crate::writes::{Edit, JobWrite, Outcome, Write};

/// A job that could not be written to is tried again after this long.
const TRY_AGAIN_AFTER: SignedDuration = SignedDuration::from_secs(15);

impl Executor {
    pub(super) fn book_slots(
        &mut self,
        start: &Start,
        details: &JobDetails,
        index: &mut Index,
        now: Timestamp,
    ) {
        let mut nodes: BTreeMap<String, BTreeMap<Arc<str>, u32>> = BTreeMap::new();
        for pods in &start.pods {
            let (name, _) = &details.templates[pods.set as usize];
            *nodes
                .entry(name.clone())
                .or_default()
                .entry(index.ids.node_name(pods.node).clone())
                .or_default() += pods.count;
        }
        let nodes = nodes.into_iter().map(|(name, nodes)| (name, nodes.into_iter().collect())).collect();
        let stamp = Arc::new(SlotsStamp { run: run_stamp(start, details, now), nodes });
        index.book_slots(
            &details.key,
            BookedSlots { stamp: stamp.clone(), templates: details.templates.clone(), is_recorded: false },
        );

        let job = &details.jobs[0];
        let edit = match job.standing {
            JobStanding::SuspendedByThorq => Edit::Resume(Some(stamp)),
            _ => Edit::RecordSlots(Some(stamp)),
        };
        self.writes.push(Write::Job(JobWrite::new(job, edit)));
    }

    pub(super) fn give_up_slots(&mut self, job: &JobKey, index: &mut Index) {
        if index.slots(job).is_none() {
            return;
        }
        index.give_up_slots(job);
        let jobs =
            index.job_id(job).and_then(|id| index.details(id)).into_iter().flat_map(|details| &details.jobs);
        self.writes.extend(jobs.map(|job| Write::Job(JobWrite::new(job, Edit::RecordSlots(None)))));
    }

    /// Takes in what became of a write to a job. Slots that could not be recorded are given up.
    pub fn wrote_job(&mut self, index: &mut Index, write: &JobWrite, outcome: Outcome, now: Timestamp) {
        let (Edit::Resume(Some(stamp)) | Edit::RecordSlots(Some(stamp))) = &write.edit else { return };
        let job = JobKey::Task(write.target.uid.clone());
        if index.slots(&job).is_none_or(|booked| !Arc::ptr_eq(&booked.stamp, stamp)) {
            return;
        }
        match outcome {
            Outcome::Done => index.note_slots_recorded(&job),
            Outcome::Overtaken => index.give_up_slots(&job),
            Outcome::Refused(error) | Outcome::Unknown(error) => {
                self.give_up_slots(&job, index);
                let why = format!("thorq could not write to it: {error}");
                self.endings
                    .push((job, Ending::Stopped { why, nodes: Vec::new(), until: now + TRY_AGAIN_AFTER }));
            }
        }
    }
}

impl JobDetails {
    /// The writes that resume those of its tasks that thorq has suspended, with no room booked for them.
    pub fn resumptions(&self) -> impl Iterator<Item = JobWrite> {
        let suspended = self.jobs.iter().filter(|job| job.standing == JobStanding::SuspendedByThorq);
        suspended.map(|job| JobWrite::new(job, Edit::Resume(None)))
    }
}
