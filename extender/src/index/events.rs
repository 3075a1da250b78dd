//! What has changed in the index, as events for the engine.

use std::sync::Arc;

use jiff::Timestamp;
use thorq_engine::job::{JobId, Progress};
use thorq_engine::state::{Event, Layout};

use super::Index;
use super::changes::{Changes, Scope};
use super::ids::instant;
use super::layout::ClusterLayout;
use super::observation::Observer;
use super::runs::run_id;

/// Ids are given out anew when there are twice as many as there were the last time, and this more.
const SPARE_IDS: usize = 256;

impl Index {
    /// When [`Index::tell_engine`] next has something to tell.
    pub fn next_news(&self, now: Timestamp) -> Option<Timestamp> {
        if self.changes.is_empty() && self.dependents.outdated.is_empty() {
            self.deadlines.first().map(|&(at, _)| at)
        } else {
            Some(now)
        }
    }

    /// Makes the next [`Index::tell_engine`] tell all, as to an engine that knows nothing.
    pub fn start_afresh(&mut self, now: Timestamp) {
        self.changes = Changes::default();
        self.ledgers = Default::default();
        self.watched_since = now;
        self.forget_open_terms();
        self.complete_outdated();
    }

    fn has_too_many_ids(&self) -> bool {
        self.ids.len() > 2 * self.ids_in_use + SPARE_IDS
    }

    /// Whether the next [`Index::tell_engine`] will give the engine a new layout.
    pub fn will_lay_out(&self) -> bool {
        self.changes.scope >= Scope::Layout || self.has_too_many_ids()
    }

    /// Tells what has changed since the last time.
    pub fn tell_engine(&mut self, now: Timestamp, mut tell: impl FnMut(Event)) {
        if self.changes.open_terms || self.has_too_many_ids() {
            self.forget_open_terms();
        }
        self.complete_outdated();
        if self.has_too_many_ids() {
            self.changes.widen(Scope::Everything);
        }
        let mut changes = self.changes.take();
        for id in changes.removed.drain(..) {
            self.quotas.forget(id);
            tell(Event::Removed(id));
        }
        if changes.scope >= Scope::Everything {
            self.renumber(&mut changes);
        } else {
            self.add_indirect_changes(&mut changes, now);
        }
        if changes.scope >= Scope::Layout {
            tell(Event::Layout(Box::new(self.lay_out(now))));
            changes.nodes = self.nodes.keys().cloned().collect();
        }
        if changes.scope >= Scope::Layout || changes.long_lived {
            tell(self.long_lived.event(self.declared.queued_namespaces.keys(), &self.layout));
        }
        for name in &changes.nodes {
            if let Some(node) = self.ids.known_node(name) {
                tell(Event::ForeignPods(
                    node,
                    self.layout.foreign_pods(
                        name,
                        self.tenancy.on(name),
                        &self.claims.unused_devices(name),
                        &mut self.ids,
                    ),
                ));
            }
        }
        for owner in &changes.histories {
            tell(self.histories.event(owner, &mut self.ids));
        }
        let mut jobs: Vec<_> = changes.jobs.into_iter().collect();
        jobs.sort_unstable();
        jobs.into_iter().for_each(|id| tell(self.observe(id, now)));
        changes.quotas.iter().for_each(|namespace| self.quotas.note_change(namespace));
        self.quotas.tell_engine(&self.declared.quotas, &mut tell);
        self.layout.new_shapes(&self.ids).into_iter().for_each(|shape| tell(Event::ShapeAdded(shape)));
        if changes.scope >= Scope::Everything {
            self.ids_in_use = self.ids.len();
        }
    }

    fn renumber(&mut self, changes: &mut Changes) {
        (self.ids, self.quotas) = Default::default();
        let templates = self.jobs.values().flat_map(|job| job.templates());
        for pod in self.pods.values().map(|pod| &**pod).chain(templates) {
            self.ids.exclusions.add_terms(pod);
        }
        self.deadlines.clear();
        changes.jobs = self.rosters.iter().map(|(id, _)| id).collect();
        changes.histories.extend(self.histories.owners());
    }

    /// Adds the jobs and nodes that a task group, a deadline or a pod's new term has changed.
    fn add_indirect_changes(&mut self, changes: &mut Changes, now: Timestamp) {
        if changes.any_group {
            let has_group = |id: &JobId| self.details(*id).is_some_and(|details| details.has_group);
            changes.jobs.extend(self.rosters.iter().map(|(id, _)| id).filter(has_group));
        }
        while let Some(&(at, id)) = self.deadlines.first()
            && at <= now
        {
            self.deadlines.pop_first();
            changes.jobs.insert(id);
        }
        let Some(first_new) = changes.first_new_term else { return };
        for pod in self.pods.values() {
            if !self.ids.exclusions.terms_covering(pod).any(|term| term >= first_new) {
                continue;
            }
            match &pod.admitted {
                Some(admitted) => changes.jobs.extend(self.rosters.id_of(&admitted.job)),
                None => changes.nodes.extend(pod.holds().cloned()),
            }
        }
    }

    fn lay_out(&mut self, now: Timestamp) -> Layout {
        let catalog = &self.declared.catalog;
        self.layout = ClusterLayout::new(catalog, &self.nodes, &self.claims.inventory, &self.accounting);
        let mut layout = self.layout.for_engine(catalog, &self.policies, &mut self.ids, instant(now));
        self.ledgers.open(catalog, &self.layout.projects, &self.rosters, &mut layout.projects, now);
        let quota_names = Arc::new(self.quotas.lay_out(&self.declared.quotas, &mut layout.limits));
        self.layout.lacking.iter_mut().for_each(|lacking| lacking.quota_names = quota_names.clone());
        layout
    }

    fn observe(&mut self, id: JobId, now: Timestamp) -> Event {
        self.quotas.forget(id);
        let Some(roster) = self.rosters.get_mut(id) else { return Event::Removed(id) };
        if let Some(at) = roster.details.take().and_then(|details| details.next_deadline) {
            self.deadlines.remove(&(at, id));
        }
        let (declared, layout, watched_since) = (&self.declared, &self.layout, self.watched_since);
        let mut observer =
            Observer { declared, layout, ids: &mut self.ids, quotas: &mut self.quotas, watched_since, now };
        let Some((observation, details)) = observer.observe(id, roster) else { return Event::Removed(id) };
        if let (Some(run), Some(stamp)) = (&observation.run, &details.run)
            && run.progress != Progress::Booked
        {
            roster.departed.retain(|_, pod| run_id(pod) >= stamp.planned);
        }
        self.deadlines.extend(details.next_deadline.map(|at| (at, id)));
        roster.details = Some(Arc::new(details));
        Event::Observed(id, observation)
    }
}
