//! What the engine would be told of a job that has not been submitted.

use std::sync::Arc;

use jiff::Timestamp;
use thorq_engine::job::{JobId, Observation};
use thorq_engine::state::Event;

use super::Index;
use super::observation::Observer;
use super::rosters::Roster;
use crate::records::JobRecord;

impl Index {
    /// Its pods' terms bear on other pods' shapes, so the engine must be told the news after this.
    pub fn prepare_for(&mut self, proposed: &mut JobRecord) {
        self.complete_job(proposed);
        proposed.templates().for_each(|template| self.note_terms(template));
    }

    /// The job is not entered anywhere. Only its shapes are new to the engine, which `tell` is given.
    pub fn observe_proposed(
        &mut self,
        proposed: JobRecord,
        now: Timestamp,
        tell: impl FnMut(Event),
    ) -> Option<(JobId, Observation)> {
        let (id, roster) = (self.rosters.unused_id(), Roster::new(proposed.key.clone()));
        let roster = Roster { jobs: vec![Arc::new(proposed)], ..roster };
        let (declared, layout, watched_since) = (&self.declared, &self.layout, self.watched_since);
        let mut observer =
            Observer { declared, layout, ids: &mut self.ids, quotas: &mut self.quotas, watched_since, now };
        let observed = observer.observe(id, &roster);
        self.layout.new_shapes(&self.ids).into_iter().map(Event::ShapeAdded).for_each(tell);
        observed.map(|(observation, _)| (id, observation))
    }
}
