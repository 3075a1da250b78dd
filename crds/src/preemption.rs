//! What a job says about being preempted, and what is recorded when it has been.
//!
//! Stamps outlive upgrades: a new field needs a default.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use thorq_engine::preemption::Preemptible;
use thorq_policy::Seconds;

use crate::PreemptionReason;

/// How a job has volunteered to be stopped for others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Volunteer {
    /// It starts over.
    Restart,
    /// It saves its work at this interval.
    Checkpoint(Seconds),
}

impl Volunteer {
    /// The words that [`Volunteer::named`] knows, for a message.
    pub const WORDS: &str = "restart or checkpoint";

    /// Reads the value of the annotation. A checkpoint has the default interval.
    pub fn named(word: &str) -> Option<Self> {
        let all = [Self::Restart, Self::Checkpoint(Preemptible::CHECKPOINT_INTERVAL)];
        all.into_iter().find(|each| each.word().eq_ignore_ascii_case(word.trim()))
    }

    /// The value of the annotation.
    pub fn word(self) -> &'static str {
        if self == Self::Restart { "restart" } else { "checkpoint" }
    }
}

impl From<Volunteer> for Preemptible {
    fn from(volunteer: Volunteer) -> Self {
        match volunteer {
            Volunteer::Restart => Self::Restart,
            Volunteer::Checkpoint(interval) => Self::Checkpoint(interval),
        }
    }
}

/// A job's last preemption. It is on each of the job's tasks, and stays there.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct PreemptedStamp {
    /// How many there have been.
    pub times: u32,
    /// When it was.
    pub at: Timestamp,
    /// When the pods that remain are deleted.
    pub gone_by: Timestamp,
    /// The NodeWindow that had opened on its nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<String>,
    /// None if it was for a window; or if the job had preempted for being short, and then outlasted its walltime.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<PreemptionReason>,
    /// The [alias](crate::api::alias) of the job that asked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    /// That job's project.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    /// The longest that one of its pods had worked since it last saved.
    pub lost_seconds: i64,
}

impl PreemptedStamp {
    /// Words that follow "preempted". `name` is that of the job that asked, if the reader may know it.
    pub fn in_words(&self, name: Option<&str>) -> String {
        let of_project = || self.project.as_ref().map(|project| format!("a job of project {project}"));
        let asker = name.map(str::to_owned).or_else(of_project).unwrap_or("another job".into());
        let cause = match self.reason {
            Some(PreemptionReason::Priority) => format!("for {asker}, which has a higher priority"),
            Some(PreemptionReason::Ownership) => {
                format!("for {asker}, whose project owns what it had borrowed")
            }
            Some(PreemptionReason::ShortJobs) => format!("for {asker}, which is expected to be short"),
            None if let Some(window) = &self.window => {
                format!("because NodeWindow {window} opened on its nodes")
            }
            None => "because it had stopped others for being short, and then outlasted its walltime".into(),
        };
        format!("{cause}; about {} of its work is lost", crate::walltime::format(Seconds(self.lost_seconds)))
    }
}
