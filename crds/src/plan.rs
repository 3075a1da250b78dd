//! The plan and the runs, as they are recorded on pods and Jobs.
//!
//! Stamps outlive upgrades: a new field needs a default.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use thorq_policy::Seconds;

use crate::requests::Amounts;

/// One try at starting some pods together. Each of them carries it, beside its planned node, so
/// that a new planner can finish what the last one began.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AttemptStamp {
    /// Tells attempts apart.
    pub id: String,
    /// How many pods it has.
    pub pods: u32,
    /// When it was planned.
    pub planned: Timestamp,
    /// It goes around a job that must wait.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub backfilled: bool,
    /// The walltime that it was planned with, where that was predicted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub predicted: Option<Seconds>,
    /// The run that its pods belong to. The first release did not say: those are of run 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run: Option<RunStamp>,
    /// What its pods are to that run, unless they are its gang.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub joins: Option<Joining>,
    /// For a gang of identical pods that get this stamp only as they are bound: each node, and how many it takes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub nodes: Vec<(Arc<str>, u32)>,
}

impl AttemptStamp {
    /// Whether its pod replaces a lost member of a running gang.
    pub fn is_repair(&self) -> bool {
        matches!(self.joins, Some(Joining::Repair { .. }))
    }

    /// When its pod's walltime ends, if that has only the rest of its run's.
    pub fn ends_by(&self) -> Option<Timestamp> {
        match self.joins? {
            Joining::Repair { ends_by, .. } | Joining::InSlot { ends_by } => Some(ends_by),
            Joining::Later => None,
        }
    }

    /// The number of its run.
    pub fn run_number(&self) -> u32 {
        self.run.as_ref().map_or(1, |run| run.number)
    }
}

/// One run of a job. Every pod of the run carries it, so it is known while any of them exists.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunStamp {
    /// The first is 1.
    pub number: u32,
    /// When its gang was planned. It also tells the run from one of an earlier gang of the same label.
    pub planned: Timestamp,
    /// How many pods its gang has.
    pub gang: u32,
    /// The walltime that it was started with.
    pub walltime: Seconds,
    /// If that was predicted: the one that the job had then.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub admitted: Option<Seconds>,
    /// Its gang went around a job that had to wait.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub backfilled: bool,
    /// If it has stopped others for being short: the job's own walltime, at which it is stopped in turn.
    #[serde(default, rename = "heldTo", skip_serializing_if = "Option::is_none")]
    pub held_to: Option<Seconds>,
    /// If its gang's pods are unlike: the requests of each kind of pod, and how many there are. This
    /// is what tells the size of a member that has been deleted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sets: Vec<(Amounts, u32)>,
}

impl RunStamp {
    /// The walltime that the job had when the run began.
    pub fn admitted_for(&self) -> Seconds {
        self.admitted.unwrap_or(self.walltime)
    }
}

/// How a pod joins a run that is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Joining {
    /// It queued singly.
    Later,
    /// It is of a later stage, and took a slot.
    InSlot {
        /// When the run's walltime ends.
        ends_by: Timestamp,
    },
    /// It replaces a lost member.
    Repair {
        /// That member's place in the gang.
        seat: u64,
        /// When the time that the lost pod was admitted for runs out.
        ends_by: Timestamp,
    },
}

/// A Job's runs, for when its pods are gone. A Job that runs once and succeeds never needs it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunsStamp {
    /// How many have bound a pod.
    pub begun: u32,
    /// The number of the last one that was on when the Job was suspended, or 0.
    pub stopped: u32,
}

/// The room that a run has booked for a job's declared pods. It is on the job, since no pod may exist yet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SlotsStamp {
    /// The run.
    pub run: RunStamp,
    /// By the pod set's name: each node, and for how many pods it keeps room.
    pub nodes: BTreeMap<String, Vec<(Arc<str>, u32)>>,
}

/// Says that thorq has suspended a job, and will resume it. Without it, a suspension is the user's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct SuspendedStamp {
    /// The field that thorq set, such as `spec.suspend`. After an uninstall nothing else says which.
    pub field: String,
    /// Why its run was stopped, if it was, and until when it stays out of the queue.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stopped: Option<(String, Timestamp)>,
}

/// Says that thorq has ended a workload, whose own status cannot be made to say so.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EndedStamp {
    /// When.
    pub at: Timestamp,
    /// Why it failed, in words that follow "the job". None for a kind that has no other way to end.
    pub failure: Option<String>,
}
