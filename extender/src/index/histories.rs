//! Each user's past. A job's user is its workload, else whoever submitted it.

use foldhash::HashMap;
use jiff::Timestamp;
use thorq_crds::admission::Admission;
use thorq_crds::requests::CPU;
use thorq_crds::task::Ending;
use thorq_crds::{JobProfile, ProfiledRun};
use thorq_engine::history::{History, PastRun};
use thorq_engine::job::{HistoryId, User};
use thorq_engine::state::Event;
use thorq_policy::{self as policy, MilliCpus, Seconds};
use thorq_runtime::catalog::profile_key;
use thorq_runtime::watch::Key;

use super::ids::{Ids, stable_hash, time};
use crate::records::{JobKey, PodRecord};

/// Submitters come and go, as a CI system's accounts do. Past this many histories of theirs, the half
/// whose last runs are the oldest is forgotten.
const MOST_SUBMITTERS: usize = 10_000;

/// Whose past runs a history holds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum HistoryOwner {
    /// The key of its JobProfile.
    Workload(Key),
    /// A namespace, and the name of someone who submits there. These have no profile, so after a
    /// restart they are what accounting's records and the finished pods that still exist say.
    Submitter(Key),
}

impl HistoryOwner {
    fn user(&self, ids: &mut Ids) -> User {
        let history = stable_hash(self);
        let name = match self {
            Self::Workload(_) => history,
            Self::Submitter(key) => stable_hash(&key.name),
        };
        User { id: ids.user(name), history: HistoryId(history) }
    }
}

/// The user of the task `key`.
pub fn user_of(key: &Key, admission: &Admission, ids: &mut Ids) -> User {
    match &admission.workload {
        Some(workload) => HistoryOwner::Workload(profile_key(key, workload)).user(ids),
        None => HistoryOwner::Submitter(key.sibling(&admission.submitter)).user(ids),
    }
}

#[derive(Default)]
pub struct Histories {
    /// Each with the job that was last recorded in it, if it is a submitter's.
    all: HashMap<HistoryOwner, (History, Option<JobKey>)>,
    /// When each submitter's last run ended.
    last_ends: HashMap<HistoryOwner, Timestamp>,
}

pub fn history_of(profile: JobProfile) -> History {
    // A failure says nothing of how long a whole run takes, unless it was past its walltime already.
    let telling = |run: &&ProfiledRun| {
        run.succeeded || run.walltime_seconds.is_some_and(|most| run.runtime_seconds > most)
    };
    let mut history = History::default();
    for run in profile.status.iter().flat_map(|status| &status.runs).filter(telling) {
        history.record(PastRun {
            end: policy::Timestamp(run.finished.as_second()),
            runtime: Seconds(run.runtime_seconds),
            stated: run.walltime_seconds.map(Seconds),
            cpus: MilliCpus(run.milli_cpus),
        });
    }
    history
}

impl Histories {
    /// Returns whose history that is.
    pub fn set_profile(&mut self, key: Key, history: Option<History>) -> HistoryOwner {
        let owner = HistoryOwner::Workload(key);
        match history {
            Some(history) => self.all.insert(owner.clone(), (history, None)),
            None => self.all.remove(&owner),
        };
        owner
    }

    /// Takes in a pod that has newly been seen to have finished. Returns whose history that changes.
    pub fn note_end(&mut self, pod: &PodRecord) -> Option<HistoryOwner> {
        let admitted = pod.admitted.as_ref()?;
        let admission = &admitted.admission;
        if admitted.task.ending != Some(Ending::Succeeded) || admission.workload.is_some() {
            return None;
        }
        let (started, ended) = admitted.started.zip(admitted.ended)?;
        let owner = HistoryOwner::Submitter(pod.target.key.sibling(&admission.submitter));
        self.last_ends.insert(owner.clone(), ended);
        let (history, last) = self.all.entry(owner.clone()).or_default();
        // A gang's pods are one run.
        if last.replace(admitted.job.clone()).as_ref() == Some(&admitted.job) && admission.gang_size > 1 {
            return None;
        }
        let cpus = pod.needs.requests.get(CPU).unwrap_or(&0).saturating_mul(admission.gang_size.into());
        history.record(PastRun {
            end: policy::Timestamp(ended.as_second()),
            runtime: Seconds(ended.duration_since(started).as_secs().max(1)),
            stated: admission.stated_walltime(),
            cpus: MilliCpus(cpus),
        });
        Some(owner)
    }

    /// Takes in the runs that accounting has of each submitter. Of those that were known from pods, it keeps the ones
    /// that are later. Returns whose histories that changes.
    pub fn add_recorded(&mut self, all: HashMap<Key, Vec<PastRun>>) -> Vec<HistoryOwner> {
        let mut changed = Vec::new();
        for (key, mut runs) in all {
            let owner = HistoryOwner::Submitter(key);
            let (history, _) = self.all.entry(owner.clone()).or_default();
            let recorded_until = runs.iter().map(|run| run.end).max();
            runs.extend(std::mem::take(history).runs().iter().filter(|run| Some(run.end) > recorded_until));
            runs.into_iter().for_each(|run| history.record(run));
            let last_end = history.runs().last().and_then(|run| time(run.end));
            self.last_ends.insert(owner.clone(), last_end.unwrap_or_default());
            changed.push(owner);
        }
        changed.extend(self.forget_the_oldest());
        changed
    }

    /// Returns whose histories are gone.
    pub fn forget_the_oldest(&mut self) -> Vec<HistoryOwner> {
        if self.last_ends.len() <= MOST_SUBMITTERS {
            return Vec::new();
        }
        let mut oldest: Vec<_> = self.last_ends.drain().collect();
        oldest.sort_unstable_by_key(|&(_, end)| end);
        self.last_ends.extend(oldest.drain(MOST_SUBMITTERS / 2..));
        oldest.into_iter().filter_map(|(owner, _)| Some(self.all.remove_entry(&owner)?.0)).collect()
    }

    pub fn owners(&self) -> impl Iterator<Item = HistoryOwner> {
        self.all.keys().cloned()
    }

    /// Says what the history of `owner` is now.
    pub fn event(&self, owner: &HistoryOwner, ids: &mut Ids) -> Event {
        let history = self.all.get(owner).map(|(history, _)| history.clone()).unwrap_or_default();
        Event::History(owner.user(ids), Box::new(history))
    }
}
