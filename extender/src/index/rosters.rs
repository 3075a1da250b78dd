//! Which pods and Jobs make up each job.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;
use slab::Slab;
use thorq_crds::admission::Admission;
use thorq_crds::controls::Controls;
use thorq_crds::plan::{RunStamp, SlotsStamp};
use thorq_crds::preemption::PreemptedStamp;
use thorq_engine::job::{JobId, QueueId, SeatId};
use thorq_runtime::watch::Key;
use thorq_runtime::write::Target;

use crate::records::{JobKey, JobRecord, PodRecord};

pub struct Roster {
    pub key: JobKey,
    pub pods: HashMap<Key, Arc<PodRecord>>,
    pub jobs: Vec<Arc<JobRecord>>,
    /// The last record of pods that had a node and are gone: the latest of each seat of the gang,
    /// and the latest that had no seat.
    pub departed: BTreeMap<Option<SeatId>, Arc<PodRecord>>,
    /// The room that its latest run has booked for its declared pods. This is the planner's own word.
    pub slots: Option<Box<BookedSlots>>,
    /// As of its last observation. None while the engine does not know the job.
    pub details: Option<Arc<JobDetails>>,
}

impl Roster {
    pub fn new(key: JobKey) -> Self {
        let (pods, jobs, departed) = Default::default();
        Self { key, pods, jobs, departed, slots: None, details: None }
    }
}

pub struct BookedSlots {
    pub stamp: Arc<SlotsStamp>,
    /// By the pod set's name, the pod whose shape was booked.
    pub templates: Vec<(String, Arc<PodRecord>)>,
    /// The stamp is on the job, so that the next planner will keep this room too.
    pub is_recorded: bool,
}

/// What the engine need not know of a job, but the executor and the reports must.
pub struct JobDetails {
    pub key: JobKey,
    /// The terms of its earliest task.
    pub admission: Arc<Admission>,
    /// The queue of that task.
    pub queue: QueueId,
    /// Its submission, moved later by the time for which it has been held.
    pub waiting_since: Timestamp,
    /// Its Jobs and lone pods: where its events go. Never empty.
    pub tasks: Vec<Target>,
    /// Those of its tasks that are not lone pods.
    pub jobs: Vec<Arc<JobRecord>>,
    /// The name of each of its declared sets, and the pod that gives that set its shape.
    pub templates: Vec<(String, Arc<PodRecord>)>,
    /// Its latest run has slots, and no pod yet.
    pub awaits_first_stage: bool,
    /// The pods of each of its waiting sets that exist, the oldest first.
    pub waiting: Vec<Vec<Arc<PodRecord>>>,
    /// How many of its pods hold or want room.
    pub pod_count: u32,
    /// What the pods that join its latest run are to be stamped with.
    pub run: Option<RunStamp>,
    /// Beside each of its observation's fallbacks.
    pub fallbacks: Vec<Arc<JobDetails>>,
    /// Its last preemption.
    pub preempted: Option<Arc<PreemptedStamp>>,
    /// One of its tasks is past a deadline, so its priority can no longer be changed.
    pub is_settled: bool,
    /// Those of its tasks that have any.
    pub controls: Vec<Arc<Controls>>,
    /// One of its tasks is in a group, or waits for one.
    pub has_group: bool,
    /// When a deadline may next change its priority, its pause after a stop ends, or its date comes.
    pub next_deadline: Option<Timestamp>,
}

impl JobDetails {
    /// That of its first Job, even while only that Job's pods have been reported.
    pub fn first_task_uid(&self) -> &str {
        self.admission.job_uid.as_deref().unwrap_or(&self.tasks[0].uid)
    }
}

/// A job's id is its roster's key in the slab.
#[derive(Default)]
pub struct Rosters {
    all: Slab<Roster>,
    ids: HashMap<JobKey, JobId>,
}

impl Rosters {
    pub fn id_of(&self, key: &JobKey) -> Option<JobId> {
        self.ids.get(key).copied()
    }

    pub fn unused_id(&self) -> JobId {
        JobId(self.all.vacant_key() as u64)
    }

    pub fn get(&self, id: JobId) -> Option<&Roster> {
        self.all.get(id.0 as usize)
    }

    pub fn get_mut(&mut self, id: JobId) -> Option<&mut Roster> {
        self.all.get_mut(id.0 as usize)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (JobId, &Roster)> {
        self.all.iter().map(|(key, roster)| (JobId(key as u64), roster))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Roster> {
        self.all.iter_mut().map(|(_, roster)| roster)
    }

    /// The roster of this key, which is made if there is none.
    pub fn open(&mut self, key: &JobKey) -> (JobId, &mut Roster) {
        let id = self.id_of(key).unwrap_or_else(|| {
            let id = JobId(self.all.insert(Roster::new(key.clone())) as u64);
            self.ids.insert(key.clone(), id);
            id
        });
        (id, &mut self.all[id.0 as usize])
    }

    /// Forgets a job of which no object is left, and returns the id that it had.
    pub fn close_if_empty(&mut self, key: &JobKey) -> Option<JobId> {
        let id = self.id_of(key)?;
        let roster = self.get(id)?;
        if !roster.pods.is_empty() || !roster.jobs.is_empty() {
            return None;
        }
        self.all.remove(id.0 as usize);
        self.ids.remove(key)
    }
}
