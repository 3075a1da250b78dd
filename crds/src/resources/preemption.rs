use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use thorq_engine::preemption::{Reason, Rules};

use super::{InvalidField, schema};
use crate::walltime;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Preemption {
    /// The reasons for which a preemptible job may be stopped. `Priority` stops it for a job of a higher
    /// priority. `Ownership` stops it for a job whose project owns the resources that it has borrowed.
    /// `ShortJobs` stops a long job that has volunteered, for a much shorter job. Default: none, so no job is
    /// stopped.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 3))]
    pub reasons: Vec<PreemptionReason>,
    /// If a waiting job is expected to get room within this time anyway, the job waits, and thorq stops
    /// nothing for it. Default: `2m`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::time_from_zero")]
    pub patience: Option<String>,
    /// A job is not preempted until its present run has lasted this long. Default: `0s`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::time_from_zero")]
    pub min_runtime: Option<String>,
    /// The longest time that a preempted job has to shut down. After this time, thorq deletes the job's
    /// remaining pods. Default: `2m`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::time")]
    pub max_grace: Option<String>,
    /// Once a job has been preempted this many times, for any reason, it is no longer stopped for the reason
    /// `ShortJobs`. Default: 3.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub max_per_job: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum PreemptionReason {
    Priority,
    Ownership,
    ShortJobs,
}

impl PreemptionReason {
    pub const ALL: [Self; 3] = [Self::Priority, Self::Ownership, Self::ShortJobs];
}

impl From<PreemptionReason> for Reason {
    fn from(reason: PreemptionReason) -> Self {
        match reason {
            PreemptionReason::Priority => Self::Priority,
            PreemptionReason::Ownership => Self::Ownership,
            PreemptionReason::ShortJobs => Self::ShortJobs,
        }
    }
}

impl From<Reason> for PreemptionReason {
    fn from(reason: Reason) -> Self {
        match reason {
            Reason::Priority => Self::Priority,
            Reason::Ownership => Self::Ownership,
            Reason::ShortJobs => Self::ShortJobs,
        }
    }
}

impl Preemption {
    /// Reads it, with the defaults filled in.
    pub fn rules(&self) -> Result<Rules, InvalidField> {
        let defaults = Rules::default();
        let time = |field, text: &Option<String>, default| {
            text.as_deref().map_or(Ok(default), walltime::parse_from_zero).map_err(InvalidField::at(field))
        };
        let max_grace = time("preemption.maxGrace", &self.max_grace, defaults.max_grace)?;
        InvalidField::check("preemption.maxGrace", max_grace.0 > 0, "must be more than 0")?;
        InvalidField::check(
            "preemption.maxPerJob",
            self.max_per_job.is_none_or(|most| most >= 0),
            "must not be negative",
        )?;
        Ok(Rules {
            reasons: self.reasons.iter().map(|&reason| reason.into()).collect(),
            patience: time("preemption.patience", &self.patience, defaults.patience)?,
            min_runtime: time("preemption.minRuntime", &self.min_runtime, defaults.min_runtime)?,
            max_grace,
            max_per_job: self.max_per_job.map_or(defaults.max_per_job, i32::unsigned_abs),
        })
    }
}
