//! A copy of all that the read-only API needs, so that it works on a thread of its own.

use std::sync::Arc;

use jiff::Timestamp;
use thorq_engine::job::{JobId, Observation, Phase};
use thorq_engine::state::State;
use thorq_runtime::watch::Outage;

use crate::index::{Index, JobDetails, Lacking};
use crate::report::{Cycles, Reason};

pub struct StateCopy {
    pub now: Timestamp,
    pub state: State,
    /// Those that have not finished, in no order.
    pub jobs: Vec<CopiedJob>,
    /// By the pool's id.
    pub lacking: Vec<Lacking>,
    /// The projects' names, by their ids.
    pub projects: Vec<String>,
    /// The needed watch that is down. Nothing starts meanwhile.
    pub outage: Option<Outage>,
    /// Beside each proposal that was asked about, what the state would be told of it.
    pub proposed: Vec<Option<(JobId, Observation)>>,
}

pub struct CopiedJob {
    pub id: JobId,
    pub details: Arc<JobDetails>,
    /// Why it is not put to the policy, if it is not.
    pub blocked: Option<Reason>,
}

impl StateCopy {
    /// The engine must have been told all that the index knows, and have entered it.
    pub fn of(state: &State, index: &Index, now: Timestamp) -> Self {
        let unfinished = state.jobs().filter(|(_, job)| job.phase() != Phase::Finished);
        let cycles = Cycles::of(state, index);
        let jobs = unfinished.filter_map(|(id, _)| {
            let details = index.details(id)?.clone();
            let blocked = Reason::of_blocked(id, state, index, &cycles);
            Some(CopiedJob { id, details, blocked })
        });
        Self {
            now,
            state: state.clone(),
            jobs: jobs.collect(),
            lacking: index.layout.lacking.clone(),
            projects: index.layout.projects.all.iter().map(|project| project.name.clone()).collect(),
            outage: None,
            proposed: Vec::new(),
        }
    }
}
