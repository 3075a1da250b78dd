//! The index: Kubernetes objects in, events for the engine out. It says what is so, and decides nothing.
//!
//! The executor's bookings are laid over what the watches report, since those may be behind.

mod arrivals;
mod catching_up;
mod changes;
mod claims;
mod completing;
mod controls;
mod declaration;
mod events;
mod exclusions;
mod fallbacks;
mod histories;
mod ids;
mod layout;
mod ledgers;
mod long_lived;
mod member;
mod observation;
mod open_terms;
mod plugins;
mod preemption;
mod prices;
mod proposals;
mod quotas;
mod refusals;
mod rosters;
mod runs;
mod slots;
mod tenancy;
mod watches;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

#[cfg(test)]
pub use claims::ClaimUpdate;
pub use controls::undecided;
use foldhash::HashMap;
#[cfg(test)]
pub use histories::history_of;
pub use ids::{instant, submission_time, time};
use jiff::Timestamp;
pub use layout::Lacking;
pub use ledgers::Stored;
pub use member::walltime_of;
pub use refusals::Answer;
pub use rosters::{BookedSlots, JobDetails};
use thorq_crds::catalog::Entry;
use thorq_crds::placement::NodeFacts;
use thorq_crds::pod_terms::PodTerm;
use thorq_crds::projects::Accounting;
use thorq_crds::task::Ending;
use thorq_engine::job::JobId;
use thorq_engine::window::WindowId;
use thorq_runtime::catalog::{Declaration, Declared};
use thorq_runtime::watch::Key;
use thorq_runtime::write::{Kind, Target};
pub use watches::{Update, updates};

use self::changes::{Changes, Scope};
use self::completing::Dependent;
use self::member::seat_of;
use self::rosters::Roster;
use crate::records::{Booking, Departure, JobKey, JobRecord, PodRecord};

#[derive(Default)]
pub struct Index {
    pub declared: Declared,
    pub policies: plugins::Policies,
    /// As the engine was last told.
    pub layout: layout::ClusterLayout,
    pub ledgers: ledgers::Ledgers,
    pub ids: ids::Ids,
    pub arrivals: arrivals::Arrivals,
    accounting: Accounting,
    nodes: BTreeMap<Arc<str>, NodeFacts>,
    pods: HashMap<Key, Arc<PodRecord>>,
    jobs: HashMap<(Kind, Key), Arc<JobRecord>>,
    claims: claims::Claims,
    dependents: completing::Dependents,
    refusals: HashMap<JobKey, refusals::Refusals>,
    /// For each term that has been asked about, whether it selects a pod that is not thorq's.
    open_terms: HashMap<PodTerm, bool>,
    quotas: quotas::QuotaLimits,
    long_lived: long_lived::OtherPods,
    histories: histories::Histories,
    tenancy: tenancy::Tenancy,
    rosters: rosters::Rosters,
    changes: Changes,
    /// When a deadline may change each job's priority.
    deadlines: BTreeSet<(Timestamp, JobId)>,
    /// How many ids there were when they were last given out anew.
    ids_in_use: usize,
    /// When the engine was first told of the cluster.
    watched_since: Timestamp,
}

/// Whether more than its status has changed.
fn is_edit<K, V>(old: Option<&Entry<K, V>>, new: &Option<Entry<K, V>>) -> bool {
    let version =
        |entry: &Entry<K, V>| (entry.metadata.uid.clone(), entry.metadata.generation, entry.verdict.is_ok());
    old.map(version) != new.as_ref().map(version)
}

impl Index {
    pub fn new(accounting: Accounting) -> Self {
        Self { accounting, ..Self::default() }
    }

    pub fn apply(&mut self, update: Update, now: Timestamp) {
        match update {
            Update::Declared(change) => self.declare(*change),
            Update::Node(key, node) => {
                if self.nodes.remove(&key.name) != node {
                    self.changes.widen(Scope::Layout);
                }
                self.nodes.extend(node.map(|node| (key.name, node)));
            }
            Update::Pod(key, pod) => {
                let heads = pod.as_ref().and_then(|pod| pod.admitted.as_ref()?.heads.clone());
                self.set_pod(&key, pod, now);
                self.set_job((Kind::Pod, key), heads);
            }
            Update::Job(kind, key, job) => self.set_job((kind, key), job.map(Arc::from)),
            Update::Claim(key, update) => self.set_claim(key, update, now),
            Update::Profile(key, history) => {
                let owner = self.histories.set_profile(key, history);
                if self.changes.are_listed() {
                    self.changes.histories.insert(owner);
                }
            }
            Update::PastRuns(all) => {
                let changed = self.histories.add_recorded(all);
                if self.changes.are_listed() {
                    self.changes.histories.extend(changed);
                }
            }
            Update::Plugins(key, modules) => {
                self.policies.set_modules(key, modules);
                self.changes.widen(Scope::Layout);
            }
        }
    }

    fn declare(&mut self, change: Declaration) {
        let Declared { catalog, groups, quotas, .. } = &self.declared;
        let changes_the_catalog = match &change {
            Declaration::Pool(key, new) => is_edit(catalog.pools.get(&*key.name), new),
            Declaration::Share(key, new) => is_edit(catalog.shares.get(&*key.name), new),
            Declaration::Queue(key, new) => is_edit(catalog.queues.get(&*key.name), new),
            Declaration::Window(key, new) => {
                if is_edit(catalog.windows.get(&*key.name), new) {
                    self.changes.widen(Scope::Layout);
                }
                false
            }
            Declaration::Quota(key, new) => {
                if self.changes.are_listed() {
                    self.changes.quotas.insert(key.namespace.clone());
                }
                !quotas::has_same_bounds(quotas.get(key), new.as_ref())
            }
            Declaration::QueuedNamespace(..) => {
                self.changes.long_lived = true;
                false
            }
            Declaration::Group(key, new) => {
                let stamps = |group: Option<&Entry<_>>| group.map(|group| group.metadata.annotations.clone());
                self.changes.any_group |=
                    is_edit(groups.get(key), new) || stamps(groups.get(key)) != stamps(new.as_ref());
                false
            }
        };
        self.declared.apply(change);
        if changes_the_catalog {
            self.changes.widen(Scope::Everything);
        }
    }

    fn set_job(&mut self, key: (Kind, Key), mut job: Option<Arc<JobRecord>>) {
        job.iter_mut().for_each(|job| self.complete_job(Arc::make_mut(job)));
        if self.jobs.get(&key) == job.as_ref() {
            return;
        }
        let (old, dependent) = (self.jobs.remove(&key), Dependent::Job(key.0, key.1.clone()));
        if let Some(old) = &old {
            self.dependents.remove(&dependent, old.templates());
            self.edit_roster(&old.key).jobs.retain(|each| each.target != old.target);
        }
        if let Some(job) = job {
            self.give_up_slots_if_stopped(old.as_deref(), &job);
            self.dependents.add(&dependent, job.templates());
            job.templates().for_each(|template| self.note_terms(template));
            if old.as_ref().is_none_or(|old| old.pod_sets.is_none()) {
                self.note_first_templates(&job);
            }
            let jobs = &mut self.edit_roster(&job.key).jobs;
            jobs.insert(
                jobs.partition_point(|earlier| earlier.admission.submitted < job.admission.submitted),
                job.clone(),
            );
            self.jobs.insert(key, job);
        }
        if let Some(old) = old {
            self.close_roster_if_empty(&old.key);
        }
    }

    fn set_pod(&mut self, key: &Key, mut pod: Option<PodRecord>, now: Timestamp) {
        let old = self.pods.get(key).cloned();
        if let Some(new) = &mut pod {
            // The watch keeps this copy of the name anyway.
            new.target.key = key.clone();
            carry_over(new, old.as_deref().filter(|old| old.target == new.target), now);
            new.needs = self.needs_of_pod(new);
        }
        if old.as_deref() == pod.as_ref() {
            return;
        }
        self.take_pod(key);
        self.arrivals.follow_waived(key, pod.as_ref(), now);
        let dependent = Dependent::Pod(key.clone());
        self.dependents.remove(&dependent, old.as_deref());
        self.dependents.add(&dependent, &pod);
        let is_same_pod = old.as_ref().zip(pod.as_ref()).is_some_and(|(old, new)| old.target == new.target);
        if let (Some(old), false) = (&old, is_same_pod) {
            self.remember_departed(old, now);
        }
        if let Some(pod) = pod {
            if !is_same_pod && pod.node.is_none() && self.changes.are_listed() {
                self.arrivals.note(&pod, now);
            }
            let was_finished = is_same_pod && old.as_ref().is_some_and(|old| old.is_finished());
            if pod.is_finished()
                && !was_finished
                && let Some(owner) = self.histories.note_end(&pod)
            {
                let forgotten = self.histories.forget_the_oldest();
                if self.changes.are_listed() {
                    self.changes.histories.extend(forgotten.into_iter().chain([owner]));
                }
            }
            self.put_pod(Arc::new(pod));
        }
        let new = self.pods.get(key).cloned();
        if old.as_ref().map(|old| old.is_live()) != new.as_ref().map(|new| new.is_live()) {
            old.iter().chain(&new).for_each(|pod| self.note_sharer(pod));
        }
        if let Some(admitted) = old.as_ref().and_then(|old| old.admitted.as_ref()) {
            self.close_roster_if_empty(&admitted.job);
        }
    }

    /// Keeps the record of a pod that had a node and no longer has it, for its job's run.
    fn remember_departed(&mut self, pod: &PodRecord, now: Timestamp) {
        let Some(admitted) = &pod.admitted else { return };
        let seat = seat_of(pod);
        let is_unbound_of_gang =
            seat.is_some() && pod.attempt().is_some_and(|attempt| attempt.joins.is_none());
        if pod.node.is_none() && !is_unbound_of_gang {
            return;
        }
        let departure = pod.departure.or(Some(Departure { at: now, has_succeeded: false }));
        let record = Arc::new(PodRecord { departure, ..pod.clone() });
        let planned = |pod: &PodRecord| pod.attempt().map(|attempt| attempt.planned);
        let latest = self.edit_roster(&admitted.job).departed.entry(seat).or_insert_with(|| record.clone());
        if planned(latest) <= planned(&record) {
            *latest = record;
        }
    }

    fn take_pod(&mut self, key: &Key) -> Option<Arc<PodRecord>> {
        let pod = self.pods.remove(key)?;
        self.tenancy.remove(&pod);
        match &pod.admitted {
            Some(admitted) => drop(self.edit_roster(&admitted.job).pods.remove(key)),
            None => {
                self.long_lived.remove(&pod);
                self.note_foreign(&pod);
            }
        }
        Some(pod)
    }

    /// Takes in the terms of a pod, or of a template.
    fn note_terms(&mut self, pod: &PodRecord) {
        let next_term = self.ids.exclusions.len();
        if self.changes.are_listed() && self.ids.exclusions.add_terms(pod) {
            self.changes.first_new_term.get_or_insert(next_term);
        }
    }

    fn put_pod(&mut self, pod: Arc<PodRecord>) {
        self.note_terms(&pod);
        self.tenancy.add(&pod);
        match &pod.admitted {
            Some(admitted) => {
                drop(self.edit_roster(&admitted.job).pods.insert(pod.target.key.clone(), pod.clone()))
            }
            None => {
                self.long_lived.add(&pod);
                self.note_foreign(&pod);
            }
        }
        self.pods.insert(pod.target.key.clone(), pod);
    }

    fn note_foreign(&mut self, pod: &PodRecord) {
        if self.changes.are_listed() {
            self.note_for_open_terms(pod);
            self.changes.nodes.extend(pod.holds().cloned());
            self.changes.long_lived |=
                self.declared.queued_namespaces.contains_key(&pod.target.key.namespace);
        }
    }

    fn edit_roster(&mut self, key: &JobKey) -> &mut Roster {
        let (id, roster) = self.rosters.open(key);
        if self.changes.are_listed() {
            self.changes.jobs.insert(id);
        }
        roster
    }

    fn close_roster_if_empty(&mut self, key: &JobKey) {
        let Some(id) = self.rosters.close_if_empty(key) else { return };
        self.refusals.remove(key);
        if self.changes.are_listed() {
            self.changes.removed.push(id);
        }
    }

    fn edit_pod(&mut self, target: &Target, edit: impl FnOnce(&mut PodRecord)) {
        if self.pod(target).is_some()
            && let Some(mut pod) = self.take_pod(&target.key)
        {
            edit(Arc::make_mut(&mut pod));
            self.put_pod(pod);
        }
    }

    /// Takes room for a pod, or gives it back, before the API server knows.
    pub fn book(&mut self, pod: &Target, booking: Option<Booking>) {
        self.edit_pod(pod, |pod| pod.booking = booking);
    }

    /// Takes back the booking of a pod that could not be bound with the rest of its gang. Its seat
    /// is then like that of a lost pod, and it can take that seat again.
    pub fn unseat(&mut self, pod: &Target, now: Timestamp) {
        if let Some(record) = self.pod(pod).cloned() {
            self.remember_departed(&record, now);
        }
        self.book(pod, None);
    }

    /// Notes a binding before the watch reports it.
    pub fn note_bound(&mut self, pod: &Target, node: Arc<str>) {
        self.edit_pod(pod, |pod| pod.node = Some(node));
    }

    pub fn pod(&self, target: &Target) -> Option<&Arc<PodRecord>> {
        self.pods.get(&target.key).filter(|pod| pod.target.uid == target.uid)
    }

    pub fn pods(&self) -> impl Iterator<Item = &Arc<PodRecord>> {
        self.pods.values()
    }

    /// The Job that made one of thorq's pods, or else the pod itself; and when that was submitted.
    pub fn task_of<'a>(&'a self, pod: &'a Target) -> Option<(&'a Target, Timestamp)> {
        let admitted = self.pod(pod)?.admitted.as_ref()?;
        let jobs = &self.rosters.get(self.job_id(&admitted.job)?)?.jobs;
        let owner = jobs.iter().find(|job| Some(&*job.target.uid) == admitted.job_uid());
        Some((owner.map_or(pod, |job| &job.target), admitted.admission.submitted))
    }

    /// The pods of a job that exist.
    pub fn pods_of(&self, job: &JobKey) -> impl Iterator<Item = &Arc<PodRecord>> {
        self.job_id(job)
            .and_then(|id| self.rosters.get(id))
            .into_iter()
            .flat_map(|roster| roster.pods.values())
    }

    /// The windows that can be used are numbered in the order of their names.
    pub fn window_name(&self, id: WindowId) -> Option<&str> {
        let sound = self.declared.catalog.windows.iter().filter(|(_, entry)| entry.sound().is_some());
        sound.map(|(name, _)| name.as_str()).nth(id.0 as usize)
    }

    pub fn job_id(&self, key: &JobKey) -> Option<JobId> {
        self.rosters.id_of(key)
    }

    /// Every job's id is below this.
    pub fn job_id_bound(&self) -> usize {
        self.rosters.iter().next_back().map_or(0, |(id, _)| id.0 as usize + 1)
    }

    /// Each job that the engine knows, by rising id.
    pub fn all_details(&self) -> impl Iterator<Item = (JobId, &Arc<JobDetails>)> {
        self.rosters.iter().filter_map(|(id, roster)| Some((id, roster.details.as_ref()?)))
    }

    /// As of the job's last observation.
    pub fn details(&self, id: JobId) -> Option<&Arc<JobDetails>> {
        self.rosters.get(id)?.details.as_ref()
    }

    /// Whether the node that `pod` holds still allows what it states, and has room for all that is on it.
    pub fn still_fits(&self, pod: &PodRecord) -> bool {
        let Some(node) = pod.holds().and_then(|name| self.nodes.get(name)) else { return false };
        let is_enough = |resource: &String| self.left_on(node, resource) >= 0;
        pod.stated.rules.allow(node) && pod.stated.requests.keys().all(is_enough)
    }

    /// How much of `resource` the pods on `node` leave. It is below zero if they have too little.
    fn left_on(&self, node: &NodeFacts, resource: &str) -> i64 {
        let offered = layout::offered_by(node, resource, &self.claims.inventory);
        (i128::from(offered) - self.tenancy.requested_on(&node.name, resource)).try_into().unwrap_or(i64::MIN)
    }

    /// Since when a volume or a device is being prepared for `pod`, if one is.
    pub fn preparing_since(&self, pod: &Target) -> Option<Timestamp> {
        self.claims.preparing_since(self.pod(pod)?)
    }
}

/// Adds to a pod's new record what only its `old` one, or the time, can tell.
fn carry_over(new: &mut PodRecord, old: Option<&PodRecord>, now: Timestamp) {
    if let Some(old) = old {
        // The watch may be behind our own writes.
        new.booking.clone_from(&old.booking);
        new.node = new.node.take().or_else(|| old.node.clone());
        new.departure = old.departure;
    }
    if let (Some(admitted), None) = (&new.admitted, new.departure)
        && let Some(ending) = admitted.task.ending
    {
        let at = if old.is_some() { now } else { admitted.ended.unwrap_or(now) };
        new.departure =
            Some(Departure { at, has_succeeded: ending == Ending::Succeeded && new.deleted_by.is_none() });
    }
}
