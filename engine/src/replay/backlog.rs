//! The jobs that have arrived and are kept from the policy for now: see [`Scenario::depth`].

use std::collections::{BTreeMap, VecDeque};

use thorq_policy::{Priority, ProjectId, ShapeId, UserId};

use super::{Job, Scenario};
use crate::job::JobId;

type Kind = (ProjectId, Option<UserId>, Priority, u32, ShapeId);

pub struct Backlog {
    depth: Option<usize>,
    /// Some project has a rule for each user, so one user's jobs must not hide another's.
    tells_users_apart: bool,
    /// How many jobs of each kind the policy sees, and those behind them.
    lines: BTreeMap<Kind, (usize, VecDeque<JobId>)>,
}

impl Backlog {
    pub fn new(scenario: &Scenario) -> Self {
        let tells_users_apart = scenario.projects.iter().any(|project| {
            let has_quota = project.quotas.iter().any(|quota| quota.per_user.is_some());
            has_quota || project.users_take_turns || project.running_jobs_per_user.is_some()
        });
        Self { depth: scenario.depth, tells_users_apart, lines: BTreeMap::new() }
    }

    fn line(&mut self, job: &Job) -> &mut (usize, VecDeque<JobId>) {
        let user = if self.tells_users_apart { job.user } else { None };
        self.lines.entry((job.project, user, job.priority, job.pool, job.pods[0].shape)).or_default()
    }

    /// Takes in a job, and says whether the policy is to see it now.
    pub fn admits(&mut self, job: &Job, id: JobId) -> bool {
        let (Some(depth), false) = (self.depth, job.is_running) else { return true };
        let (shown, behind) = self.line(job);
        if *shown >= depth {
            behind.push_back(id);
            return false;
        }
        *shown += 1;
        true
    }

    /// Takes in a job that had started, and that the policy is to see again.
    pub fn note_return(&mut self, job: &Job) {
        if self.depth.is_some() && !job.is_running {
            self.line(job).0 += 1;
        }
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
