//! The queues that a job moves to by itself, if it can start there sooner than in its own.

use jiff::Timestamp;
use kube::core::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::admission::Admission;
use crate::controls::{Change, Controls};
use crate::names::{Meta, annotation, label, to_stamp};
use crate::pod_sets::PodSet;

/// The chart's admission policy asks for a verb on each, and can ask only so many questions.
pub const MOST_FALLBACKS: usize = 8;

/// The terms that a job would have in one of those queues. They were judged together with its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Fallback {
    /// In place of its own.
    pub admission: Admission,
    /// Likewise.
    pub pod_sets: Vec<PodSet>,
}

impl Fallback {
    /// Those of a task, in the order in which they are tried.
    pub fn all_of(meta: &ObjectMeta) -> Vec<Self> {
        meta.stamp(annotation::FALLBACKS).unwrap_or_default()
    }

    /// Those of them that allow the walltime which the task has now.
    pub fn usable_by(meta: &ObjectMeta) -> impl Iterator<Item = Self> {
        Self::all_of(meta).into_iter().filter(Self::allows_its_walltime)
    }

    fn allows_its_walltime(&self) -> bool {
        self.admission.queue.max_walltime_sec.is_none_or(|most| self.admission.walltime_sec.0 <= most)
    }

    /// The merge patch that moves a task to `queue`, if that is one of its fallbacks. The queue that it leaves
    /// becomes one, in case it ever waits again.
    pub fn patch_for_move(meta: &ObjectMeta, queue: &str, now: Timestamp) -> Option<Value> {
        let (mut others, own) = (Self::all_of(meta), Admission::of(meta)?);
        let is_named = |other: &Self| other.admission.queue.name == queue && other.allows_its_walltime();
        let taken = others.remove(others.iter().position(is_named)?);
        let first_choice = meta.label(label::QUEUE).unwrap_or(&own.queue.name);
        let admission = Admission {
            moves: own.moves.saturating_add(1),
            first_choice: own.first_choice.clone().or(Some(first_choice.into())),
            ..taken.admission
        };
        let mut controls = Controls::of(meta);
        let change = Change::Queue(own.queue.name.clone(), queue.into());
        controls.note(change, Some("thorq, as its fallback-queues allow"), now);
        let place =
            others.iter().take_while(|other| Some(&other.admission.queue.name) == own.first_choice.as_ref());
        others.insert(place.count(), Self { pod_sets: PodSet::all_of(meta)?, admission: own });
        Some(json!({"metadata": {
            "labels": {label::QUEUE: queue},
            "annotations": {
                annotation::ADMISSION: to_stamp(&admission),
                annotation::POD_SETS: to_stamp(&taken.pod_sets),
                annotation::FALLBACKS: to_stamp(&others),
                annotation::CONTROLS: to_stamp(&controls),
            },
        }}))
    }
}
