//! The operator's watch-fed view of the cluster.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use thorq_crds::TaskGroup;
use thorq_crds::task::PriorityEdit;
use thorq_policy::Priority;
use thorq_runtime::catalog::{Declaration, Declared};
use thorq_runtime::watch::Key;
use thorq_runtime::write::{Kind, Target};

use crate::dependents::Dependents;
use crate::limit_range::Range;
use crate::outbox::Outbox;
use crate::progress;
use crate::record::{PodRun, Record};
use crate::recorded;
use crate::sampling::Samples;
use crate::waiting::WaitingJobs;
use crate::watches::Update;

const EDITS_KEPT: usize = 8;
/// Of one Job's pods that have been deleted. A sweep can have millions.
const RUNS_KEPT: usize = 1000;

/// Something to reconcile: a Job, a workload, a pod or a TaskGroup.
pub type Subject = (Kind, Key);

#[derive(Default)]
pub struct Cache {
    pub declared: Declared,
    pub samples: Samples,
    pub waiting: WaitingJobs,
    pub dependents: Dependents,
    /// None if accounting is off.
    pub outbox: Option<Outbox>,
    ranges: BTreeMap<Key, Range>,
    records: HashMap<Subject, Arc<Record>>,
    /// By the UID of the Job or the workload.
    families: HashMap<Arc<str>, Family>,
    /// Each workload, by its namespace and the value of its label `part-of`.
    workloads: HashMap<Key, Arc<Record>>,
    /// The tasks that name each group, whether or not it exists.
    members: HashMap<Key, BTreeSet<Subject>>,
    /// The last few priority edits before the present one. Under load, one may be overtaken before
    /// it has had its event.
    earlier_edits: HashMap<Subject, Vec<PriorityEdit>>,
}

/// A Job or a workload, and its pods, which are reported in any order.
#[derive(Default)]
struct Family {
    job: Option<Arc<Record>>,
    pods: BTreeSet<Key>,
    /// By the pod's UID. A run outlives its pod, which a short TTL can delete before the advice.
    runs: BTreeMap<Arc<str>, Arc<PodRun>>,
    /// The longest run of a deleted pod, in seconds.
    longest: f64,
    has_kept_a_kill: bool,
    dropped: DroppedRuns,
}

/// What is left of the runs that were too many to keep.
#[derive(Clone, Copy, Default)]
pub struct DroppedRuns {
    pub count: usize,
    pub seconds: f64,
}

impl Cache {
    /// Takes in a change, and returns what may now need work.
    pub fn apply(&mut self, update: Update) -> Vec<Subject> {
        match update {
            Update::Declared(change) => {
                let mut touched = self.touched_by(&change);
                if let Declaration::Group(key, new) = &*change {
                    let old = self.declared.groups.get(key).and_then(|entry| entry.sound());
                    let new = new.as_ref().and_then(|entry| entry.sound());
                    let same = old.zip(new).filter(|(old, new)| old.metadata.uid == new.metadata.uid);
                    let edits = same.map(|(old, new)| (old.last_stamp(), new.last_stamp()));
                    let subject = (Kind::TaskGroup, key.clone());
                    if let (Some(gone), None) = (old, same) {
                        let progress = progress::at_deletion(progress::of_group(gone));
                        self.dependents.note_deleted(subject.clone(), progress, Timestamp::now());
                    }
                    touched.extend(self.dependents.waiting_for(&subject).cloned());
                    self.note_edit(subject, edits);
                }
                self.declared.apply(*change);
                touched
            }
            Update::Range(key, range) => {
                self.ranges.remove(&key);
                self.ranges.extend(range.map(|range| (key, range)));
                Vec::new()
            }
            Update::Work(subject, record) => self.set(subject, record),
            Update::Pod(key, pod) => {
                let (record, recorded) = pod.unzip();
                // The watch keeps this copy of the name anyway.
                let with_name = |mut record: Box<Record>| {
                    record.target.key = key.clone();
                    Arc::from(record)
                };
                let record = record.map(with_name);
                if let Some(outbox) = &mut self.outbox {
                    outbox.witness.see_pod(&key, recorded.flatten().map(|pod| *pod), Timestamp::now());
                }
                self.set((Kind::Pod, key), record)
            }
            Update::Namespace(key, identity) => {
                if let Some(outbox) = &mut self.outbox {
                    outbox.witness.namespaces.see(key, identity, Timestamp::now());
                }
                Vec::new()
            }
            Update::Batch(key, batch) => {
                if let Some(outbox) = &mut self.outbox {
                    outbox.see_batch(key, batch);
                }
                Vec::new()
            }
        }
    }

    /// Makes the outbox's facts ready to be posted.
    pub fn gather_facts(&mut self, now: Timestamp) {
        if let Some(outbox) = &mut self.outbox {
            outbox.gather(&self.declared.catalog, now);
        }
    }

    /// Tells accounting which tasks exist.
    pub fn add_roll_call(&mut self, now: Timestamp) {
        if let Some(outbox) = &mut self.outbox {
            let tasks = self.records.values().filter(|record| record.is_task());
            outbox.add_roll_call(tasks.map(|task| task.target.uid.to_string()).collect(), now);
        }
    }

    fn touched_by(&self, change: &Declaration) -> Vec<Subject> {
        match change {
            Declaration::Group(key, group) => {
                let setting = |group: &TaskGroup| (group.spec.clone(), group.revision());
                let before = self.declared.groups.get(key).and_then(|entry| entry.sound()).map(setting);
                let changed = before != group.as_ref().and_then(|entry| entry.sound()).map(setting);
                let status = group.as_ref().and_then(|entry| entry.sound()?.status.as_ref());
                let counted: HashSet<_> =
                    status.iter().flat_map(|status| &status.just_counted).map(|task| &*task.uid).collect();
                let affected =
                    |task: &&Subject| changed || counted.contains(&*self.records[*task].target.uid);
                let members = self.members.get(key).into_iter().flatten().filter(affected).cloned();
                [(Kind::TaskGroup, key.clone())].into_iter().chain(members).collect()
            }
            Declaration::Pool(key, Some(pool)) => {
                let before = self.declared.catalog.pool(&key.name).map(|pool| &pool.spec.tolerations);
                if before == pool.sound().map(|pool| &pool.spec.tolerations) {
                    return Vec::new();
                }
                let in_pool = self.records.iter().filter(|(_, record)| record.admission.pool == *key.name);
                in_pool.map(|(subject, _)| subject.clone()).collect()
            }
            _ => Vec::new(),
        }
    }

    fn set(&mut self, subject: Subject, record: Option<Arc<Record>>) -> Vec<Subject> {
        let old = match &record {
            Some(record) => self.records.insert(subject.clone(), record.clone()),
            None => self.records.remove(&subject),
        };
        let same = old.as_ref().zip(record.as_ref()).filter(|(old, new)| old.target == new.target);
        self.note_edit(
            subject.clone(),
            same.map(|(old, new)| (old.task.edit.clone(), new.task.edit.clone())),
        );
        if let Some(outbox) = &mut self.outbox {
            recorded::note_change(outbox, old.as_deref(), record.as_deref(), Timestamp::now());
        }
        let mut touched = vec![subject.clone()];
        if let (Some(gone), None) = (old.as_ref().filter(|old| old.is_task()), same) {
            let progress = progress::at_deletion(self.progress_of(gone));
            self.dependents.note_deleted(subject.clone(), progress, Timestamp::now());
        }
        touched.extend(self.dependents.update(&subject, old.as_deref(), record.as_deref()));
        touched.extend(self.dependents_of(&subject, old.as_deref(), record.as_deref()).cloned());
        for (state, present) in [(&old, false), (&record, true)] {
            let Some(state) = state else { continue };
            if let Some(group) = &state.task.group {
                let group = subject.1.sibling(group);
                self.set_member(&group, &subject, present && state.is_task());
                touched.push((Kind::TaskGroup, group));
            }
            if let Some(uid) = family_uid(state) {
                self.families.entry(uid).or_default().set(state, present);
            }
            if let (Some(part_of), true) = (&state.part_of, state.is_task()) {
                let key = subject.1.sibling(part_of);
                if present {
                    self.workloads.insert(key, state.clone())
                } else {
                    self.workloads.remove(&key)
                };
            }
        }
        if let (Some(gone), None) = (&old, same)
            && let Some(family) = family_uid(gone).and_then(|uid| self.families.get_mut(&uid))
        {
            family.note_deleted(&gone.target.uid);
        }
        if let Some(uid) = old.as_deref().and_then(family_uid)
            && self.families[&uid].job.is_none()
            && self.families[&uid].pods.is_empty()
        {
            self.families.remove(&uid);
        }
        self.update_waiting(old.as_deref(), record.as_deref());
        // A workload is stamped with its number of runs, and a Job is once there is more than one.
        if let Some(pod) = &record
            && let Some(run) = pod.pod().and_then(|pod| pod.run.as_ref())
            && (run.run_number > 1 || pod.admission.part.is_some())
            && let Some(job) = pod.admission.job_uid.as_deref().and_then(|uid| self.job(uid))
        {
            touched.push((job.target.kind, job.target.key.clone()));
        }
        let concerns_pods =
            |old: &Record, new: &Record| old.task != new.task || old.admission != new.admission;
        if let Some(job) =
            record.filter(|new| heads_family(new) && old.is_none_or(|old| concerns_pods(&old, new)))
        {
            touched.extend(self.families[&job.target.uid].pods.iter().map(|pod| (Kind::Pod, pod.clone())));
        }
        touched
    }

    /// Those that wait for `subject`, which has changed; or for its job, if it is a pod that has just got its node.
    fn dependents_of(
        &self,
        subject: &Subject,
        old: Option<&Record>,
        new: Option<&Record>,
    ) -> impl Iterator<Item = &Subject> {
        let has_node = |record: &&Record| record.pod().is_some_and(|pod| pod.run.is_some());
        let just_bound = if old.as_ref().is_some_and(has_node) { None } else { new.filter(has_node) };
        let job = just_bound.and_then(|pod| self.job(pod.admission.job_uid.as_deref()?));
        let awaited =
            job.map(|job| (job.target.kind, job.target.key.clone())).into_iter().chain([subject.clone()]);
        awaited.flat_map(|awaited| self.dependents.waiting_for(&awaited))
    }

    /// Takes a record before and after a change. A pod's change may be its job's first start.
    fn update_waiting(&mut self, old: Option<&Record>, new: Option<&Record>) {
        if let Some(old) = old.filter(|old| old.is_task()) {
            self.waiting.set(old, false);
        }
        let Some(new) = new else { return };
        let of_pod = || self.families.get(new.admission.job_uid.as_deref()?)?.job.as_deref();
        let Some(task) = (if new.is_task() { Some(new) } else { of_pod() }) else { return };
        let has_run = self.runs(task).next().is_some()
            || task.job().is_some_and(|job| job.finished_pods > 0 || job.runs.begun > 0);
        self.waiting.set(task, !has_run && task.task.ending.is_none() && !task.is_being_deleted());
    }

    /// Takes the stamps before and after a change; none if the object is new or gone.
    fn note_edit(&mut self, subject: Subject, stamps: Option<(Option<PriorityEdit>, Option<PriorityEdit>)>) {
        match stamps {
            None => drop(self.earlier_edits.remove(&subject)),
            Some((Some(old), new)) if old.from.is_some() && Some(&old) != new.as_ref() => {
                let edits = self.earlier_edits.entry(subject).or_default();
                edits.push(old);
                edits.drain(..edits.len().saturating_sub(EDITS_KEPT));
            }
            Some(_) => {}
        }
    }

    pub fn earlier_edits(&self, target: &Target) -> &[PriorityEdit] {
        self.earlier_edits.get(&(target.kind, target.key.clone())).map_or(&[], Vec::as_slice)
    }

    fn set_member(&mut self, group: &Key, subject: &Subject, member: bool) {
        let members = self.members.entry(group.clone()).or_default();
        if member {
            members.insert(subject.clone());
        } else {
            members.remove(subject);
        }
        if members.is_empty() {
            self.members.remove(group);
        }
    }

    pub fn subjects(&self) -> impl Iterator<Item = Subject> {
        let groups = self.declared.groups.keys().map(|key| (Kind::TaskGroup, key.clone()));
        groups.chain(self.records.keys().cloned())
    }

    pub fn record(&self, subject: &Subject) -> Option<&Arc<Record>> {
        self.records.get(subject)
    }

    pub fn records(&self) -> impl Iterator<Item = &Record> {
        self.records.values().map(Arc::as_ref)
    }

    pub fn job(&self, uid: &str) -> Option<&Arc<Record>> {
        self.families.get(uid)?.job.as_ref()
    }

    /// The workload whose label `part-of` is the name in `key`.
    pub fn workload(&self, key: &Key) -> Option<&Arc<Record>> {
        self.workloads.get(key)
    }

    pub fn members(&self, group: &Key) -> impl Iterator<Item = &Arc<Record>> {
        self.members.get(group).into_iter().flatten().map(|subject| &self.records[subject])
    }

    /// The runs of a task's pods so far.
    pub fn runs<'a>(&'a self, task: &'a Record) -> impl Iterator<Item = &'a PodRun> {
        let of_job = self.families.get(&task.target.uid).into_iter().flat_map(|family| family.runs.values());
        of_job.chain(task.pod().and_then(|pod| pod.run.as_ref())).map(Arc::as_ref)
    }

    /// The pods of a task's run that is on, if one is.
    pub fn live_runs<'a>(&'a self, task: &'a Record) -> impl Iterator<Item = &'a PodRun> {
        let is_stopping = task.job().is_some_and(|job| job.is_suspended);
        self.runs(task).filter(move |run| !is_stopping && !run.finished && run.worked.is_none())
    }

    /// The number of a task's run that is on, if one is. A sweep's lasts between its pods too.
    pub fn present_run(&self, task: &Record) -> Option<u32> {
        let sweep = task.job().filter(|job| job.is_sweep && !job.is_suspended && task.task.ending.is_none());
        let of_sweep = sweep.and_then(|job| {
            self.runs(task).map(|run| run.run_number).max().filter(|&number| number > job.runs.stopped)
        });
        self.live_runs(task).map(|run| run.run_number).max().or(of_sweep)
    }

    /// Those that [`Cache::runs`] no longer has.
    pub fn dropped_runs(&self, task: &Record) -> DroppedRuns {
        self.families.get(&task.target.uid).map(|family| family.dropped).unwrap_or_default()
    }

    /// The runs of all tasks that have yet to be advised, or may be again.
    pub fn all_runs(&self) -> impl Iterator<Item = &PodRun> {
        self.records().filter(|record| record.is_task()).flat_map(|task| self.runs(task))
    }

    /// The LimitRanges in the namespace of `key`.
    pub fn ranges_beside(&self, key: &Key) -> impl Iterator<Item = &Range> {
        self.ranges
            .range(key.sibling("")..)
            .take_while(|(each, _)| each.namespace == key.namespace)
            .map(|(_, range)| range)
    }

    pub fn group_of(&self, task: &Record) -> Option<&TaskGroup> {
        self.declared.group_of(&task.target.key, &task.task.group)
    }

    pub fn priority(&self, task: &Record, now: Timestamp) -> Priority {
        task.task.priority(self.group_of(task), now)
    }
}

fn heads_family(record: &Record) -> bool {
    record.job().is_some() || record.is_workload()
}

fn family_uid(record: &Record) -> Option<Arc<str>> {
    if heads_family(record) {
        Some(record.target.uid.clone())
    } else {
        record.admission.job_uid.as_deref().map(Arc::from)
    }
}

impl Family {
    /// Keeps a deleted pod's run if there is room, or if it says what no other does.
    fn note_deleted(&mut self, pod: &Arc<str>) {
        let Some(run) = self.runs.get_mut(pod) else { return };
        if run.worked.is_none() {
            // It never ran, or went without a last word. Otherwise it would count until its job's end.
            Arc::make_mut(run).worked = Some((run.started, Timestamp::now()));
        }
        let (seconds, is_kill) = (run.seconds(Timestamp::now()), run.oom_killed_at.is_some());
        if self.runs.len() <= self.pods.len() + RUNS_KEPT
            || seconds > self.longest
            || is_kill && !self.has_kept_a_kill
        {
            self.longest = self.longest.max(seconds);
            self.has_kept_a_kill |= is_kill;
        } else {
            self.runs.remove(pod);
            self.dropped =
                DroppedRuns { count: self.dropped.count + 1, seconds: self.dropped.seconds + seconds };
        }
    }

    fn set(&mut self, record: &Arc<Record>, present: bool) {
        let (Some(pod), false) = (record.pod(), heads_family(record)) else {
            self.job = present.then(|| record.clone());
            return;
        };
        if present {
            self.pods.insert(record.target.key.clone());
            self.runs.extend(pod.run.clone().map(|run| (record.target.uid.clone(), run)));
        } else {
            self.pods.remove(&record.target.key);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_runs_of_a_long_sweep_are_bounded_and_their_time_is_kept() {
        let mut family = Family::default();
        for nth in 0..5000 {
            let end = Timestamp::from_second(if nth == 4000 { 99 } else { 10 }).unwrap();
            let uid: Arc<str> = nth.to_string().into();
            family.runs.insert(
                uid.clone(),
                Arc::new(PodRun { worked: Some((Timestamp::UNIX_EPOCH, end)), ..PodRun::default() }),
            );
            family.note_deleted(&uid);
        }
        assert_eq!((family.runs.len(), family.dropped.count), (RUNS_KEPT + 1, 3999));
        assert_eq!((family.longest, family.dropped.seconds), (99.0, 39_990.0));
    }
}
