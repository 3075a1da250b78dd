//! The jobs that have arrived and are kept from the policy for now: see [`Scenario::depth`].

use std::collections::{BTreeMap, VecDeque};

use thorq_policy::{Priority, ProjectId, ShapeId};

use super::{Job, Scenario};
use crate::job::JobId;

type Kind = (ProjectId, Priority, u32, ShapeId);

pub struct Backlog {
    depth: Option<usize>,
    /// How many jobs of each kind the policy sees, and those behind them.
    lines: BTreeMap<Kind, (usize, VecDeque<JobId>)>,
}

impl Backlog {
    pub fn new(scenario: &Scenario) -> Self {
        Self { depth: scenario.depth, lines: BTreeMap::new() }
    }

    fn line(&mut self, job: &Job) -> &mut (usize, VecDeque<JobId>) {
        self.lines.entry((job.project, job.priority, job.pool, job.pods[0].shape)).or_default()
    }

    /// Takes in a job, and says whether the policy is to see it now.
    pub fn admits(&mut self, job: &Job, id: JobId) -> bool {
        let (Some(depth), false) = (self.depth, job.is_running) else { return true };
        let (shown, behind) = self.line(job);
        if *shown == depth {
            behind.push_back(id);
            return false;
        }
        *shown += 1;
        true
    }

    /// The job that takes the place of one that has started.
    pub fn successor(&mut self, started: &Job) -> Option<JobId> {
        if self.depth.is_none() || started.is_running {
            return None;
        }
        let (shown, behind) = self.line(started);
        *shown -= usize::from(behind.is_empty());
        behind.pop_front()
    }
}
