//! Brings Jobs, workloads, pods and task groups to the state that the cache implies.
//!
//! Each step is a pure function that adds to [`Actions`]; the queue's workers carry those out.

mod advice;
mod advice_by_set;
mod completion;
mod controls;
mod group;
mod pod_sets;
mod pool;
mod priority;
mod profile;
mod queue;
mod recording;
mod runs;
mod tally;
mod walltime;

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use jiff::Timestamp;
pub use queue::WorkQueue;
use serde_json::{Value, json};
use thorq_runtime::event::Notice;
use thorq_runtime::watch::Key;
use thorq_runtime::write::{Kind, Target};

use crate::cache::{Cache, Subject};
use crate::record::Record;

#[derive(Default)]
struct Actions {
    /// Published first: a patch may remove the evidence that one is owed.
    notices: Vec<Notice>,
    /// For accounting. The task comes back when that has been posted.
    end: Option<recording::EndToPost>,
    /// Entered before the patches too, which may let the Job be deleted.
    profile: Option<profile::Entry>,
    /// One for each object, however many steps add to it.
    patches: Vec<(Target, Value)>,
    /// A patch for the status subresource.
    status: Option<(Target, Value)>,
    /// A group, and the UIDs of its tasks. The status is written only if the API server knows no
    /// others: a task that came just before the group was sealed may not be in the cache yet.
    roll_call: Option<(Key, HashSet<Arc<str>>)>,
    /// The tasks that the status adds to a group's totals. It is written only if the API server agrees
    /// with the cache that they have not been counted.
    newly_counted: Vec<Arc<Record>>,
    /// A task's first advice, for the metrics once it has been written.
    advice: Option<thorq_advisor::Advice>,
    again_at: Option<Timestamp>,
    /// The record that the patches overtake.
    basis: Option<Arc<Record>>,
}

impl Actions {
    /// The patch for `target`, to add fields to.
    fn patch(&mut self, target: &Target) -> &mut Value {
        let at = self.patches.iter().position(|(each, _)| each == target).unwrap_or_else(|| {
            self.patches.push((target.clone(), json!({})));
            self.patches.len() - 1
        });
        &mut self.patches[at].1
    }

    /// The metadata in a patch that applies only if nobody has written since `record` was read.
    fn guarded_metadata(&mut self, record: &Record) -> &mut Value {
        let metadata = &mut self.patch(&record.target)["metadata"];
        metadata["resourceVersion"] = json!(record.resource_version);
        metadata
    }

    fn look_again(&mut self, at: Timestamp) {
        self.again_at = Some(self.again_at.map_or(at, |sooner| sooner.min(at)));
    }
}

fn decide(cache: &Cache, subject: &Subject, now: Timestamp) -> Actions {
    let mut actions = Actions::default();
    if subject.0 == Kind::TaskGroup {
        group::reconcile(cache, &subject.1, now, &mut actions);
    } else if let Some(record) =
        cache.record(subject).filter(|record| !record.superseded.load(Ordering::Relaxed))
    {
        priority::reconcile(cache, record, now, &mut actions);
        controls::reconcile(cache, record, now, &mut actions);
        pool::reconcile(cache, record, &mut actions);
        walltime::reconcile(cache, record, now, &mut actions);
        runs::reconcile(cache, record, &mut actions);
        pod_sets::reconcile(cache, record, now, &mut actions);
        completion::reconcile(cache, record, now, &mut actions);
        actions.basis = Some(record.clone());
    }
    actions
}
