//! Which tasks wait for which, and how far those have come that the cache has no record of.

use std::collections::{BTreeSet, HashMap, VecDeque};

use jiff::{SignedDuration, Timestamp};
use thorq_crds::dependency::{Dependency, Progress};
use thorq_runtime::watch::Key;
use thorq_runtime::write::Kind;
use thorq_workloads::Kinds;

use crate::cache::Subject;
use crate::record::Record;

/// A job that was admitted just before its dependency was deleted may be reported just after.
const REMEMBERED_FOR: SignedDuration = SignedDuration::from_secs(60);

#[derive(Default)]
pub struct Dependents {
    pub kinds: Kinds,
    /// For each task that is awaited, whether or not it exists, those that have yet to record its outcome.
    waiting_for: HashMap<Subject, BTreeSet<Subject>>,
    /// How far each deleted task had come, and when it went.
    deleted: HashMap<Subject, (Progress, Timestamp)>,
    /// Those, in the order in which they are to be forgotten.
    to_forget: VecDeque<(Timestamp, Subject)>,
    /// The awaited tasks that thorq does not queue, as they were last read.
    unqueued: HashMap<Subject, Progress>,
}

impl Dependents {
    /// The task that a dependency of `waiting` names. None if thorq no longer knows its kind.
    pub fn awaited(&self, dependency: &Dependency, waiting: &Key) -> Option<Subject> {
        Some((Kind::awaited_by(dependency, self.kinds)?, waiting.sibling(&dependency.name)))
    }

    fn awaited_by(&self, task: Option<&Record>) -> BTreeSet<Subject> {
        let Some(task) = task.filter(|task| task.is_unfinished_task()) else { return BTreeSet::new() };
        let undecided = task.controls.iter().flat_map(|controls| controls.undecided());
        undecided.filter_map(|dependency| self.awaited(dependency, &task.target.key)).collect()
    }

    /// Takes the records of `subject` before and after a change. Returns the tasks that it has ceased to wait for.
    pub fn update(&mut self, subject: &Subject, old: Option<&Record>, new: Option<&Record>) -> Vec<Subject> {
        let (before, after) = (self.awaited_by(old), self.awaited_by(new));
        let released: Vec<_> = before.difference(&after).cloned().collect();
        for awaited in &released {
            let waiting = self.waiting_for.entry(awaited.clone()).or_default();
            waiting.remove(subject);
            if waiting.is_empty() {
                self.waiting_for.remove(awaited);
                self.unqueued.remove(awaited);
            }
        }
        for awaited in after {
            self.waiting_for.entry(awaited).or_default().insert(subject.clone());
        }
        released
    }

    pub fn waiting_for(&self, awaited: &Subject) -> impl Iterator<Item = &Subject> + use<'_> {
        self.waiting_for.get(awaited).into_iter().flatten()
    }

    pub fn is_awaited(&self, task: &Subject) -> bool {
        self.waiting_for.contains_key(task)
    }

    pub fn all_awaited(&self) -> impl Iterator<Item = &Subject> {
        self.waiting_for.keys()
    }

    pub fn note_deleted(&mut self, task: Subject, progress: Progress, now: Timestamp) {
        while let Some((_, old)) = self.to_forget.pop_front_if(|(at, _)| *at <= now) {
            let is_fresh = self.deleted.get(&old).is_some_and(|&(_, at)| now < at + REMEMBERED_FOR);
            if is_fresh || self.waiting_for.contains_key(&old) {
                self.to_forget.push_back((now + REMEMBERED_FOR, old));
            } else {
                self.deleted.remove(&old);
            }
        }
        if self.deleted.insert(task.clone(), (progress, now)).is_none() {
            self.to_forget.push_back((now + REMEMBERED_FOR, task));
        }
    }

    /// How far a task of this name had come that was deleted after `time`.
    pub fn deleted_since(&self, task: &Subject, time: Timestamp) -> Option<Progress> {
        self.deleted.get(task).filter(|(_, at)| *at >= time).map(|&(progress, _)| progress)
    }

    /// Says whether that is news to a task that waits.
    pub fn set_unqueued(&mut self, task: Subject, progress: Progress) -> bool {
        self.waiting_for.contains_key(&task) && self.unqueued.insert(task, progress) != Some(progress)
    }

    pub fn unqueued(&self, task: &Subject) -> Option<Progress> {
        self.unqueued.get(task).copied()
    }
}
