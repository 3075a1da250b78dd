//! What the planner keeps of a Job.

use std::sync::Arc;

use k8s_openapi::api::batch::v1::Job;
use thorq_crds::admission::Admission;
use thorq_crds::names::{Meta, annotation};
use thorq_crds::plan::RunsStamp;
use thorq_crds::task::Task;
use thorq_runtime::write::{Kind, Target};

use super::key::JobKey;

#[derive(Clone, Debug, PartialEq)]
pub struct JobRecord {
    pub target: Target,
    pub key: JobKey,
    pub admission: Arc<Admission>,
    pub task: Task,
    pub standing: JobStanding,
    pub parallelism: u32,
    pub completions: Option<u32>,
    pub succeeded: u32,
    /// How many of its indexes have failed for good.
    pub failed_indexes: u32,
    pub runs: RunsStamp,
}

/// Whether a Job's controller gives it pods. If not, its waiting pods are on their way out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobStanding {
    Active,
    Suspended,
    /// It has finished, is about to, or is being deleted.
    Over,
}

impl JobRecord {
    pub fn read(job: Job) -> Option<Self> {
        let (admission, task, spec) = (Admission::of(&job.metadata)?, Task::of_job(&job), job.spec.as_ref()?);
        let status = job.status.clone().unwrap_or_default();
        let is_finishing = status.conditions.iter().flatten().any(|condition| {
            condition.status == "True" && ["FailureTarget", "SuccessCriteriaMet"].contains(&&*condition.type_)
        });
        let standing = if task.ending.is_some() || is_finishing || job.metadata.deletion_timestamp.is_some() {
            JobStanding::Over
        } else if spec.suspend == Some(true) {
            JobStanding::Suspended
        } else {
            JobStanding::Active
        };
        let as_its_pods = Admission { job_uid: job.metadata.uid.clone(), ..admission.clone() };
        Some(Self {
            target: Target::new(Kind::Job, &job.metadata),
            key: JobKey::of(&job.metadata, &as_its_pods),
            admission: Arc::new(admission),
            task,
            standing,
            parallelism: spec.parallelism.unwrap_or(1) as u32,
            completions: spec.completions.map(|completions| completions as u32),
            succeeded: status.succeeded.unwrap_or(0) as u32,
            failed_indexes: status.failed_indexes.as_deref().map_or(0, count_indexes),
            runs: job.metadata.stamp(annotation::RUNS).unwrap_or_default(),
        })
    }

    /// How many of its pods have yet to end for good. `succeeded` and `live` count its pods as they
    /// have been seen, which may be ahead of its status.
    pub fn remaining(&self, succeeded: u32, live: u32) -> u32 {
        let succeeded = self.succeeded.max(succeeded);
        match self.completions {
            Some(completions) => completions.saturating_sub(succeeded + self.failed_indexes),
            None if succeeded == 0 => self.parallelism,
            // A work queue gets no new pod once one has succeeded.
            None => live,
        }
    }
}

/// Counts a list such as `1,3-5`.
fn count_indexes(list: &str) -> u32 {
    let length = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(last.parse::<u32>().ok()?.checked_sub(first.parse().ok()?)? + 1)
    };
    list.split(',').filter_map(length).sum()
}
