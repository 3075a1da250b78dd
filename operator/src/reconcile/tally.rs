//! Counts each finished task into its group's status exactly once, though the task may be deleted.
//!
//! 1. The group adds the task to its totals and to `justCounted`, in one guarded write.
//! 2. The task is marked as counted, and loses its finalizer.
//! 3. The group drops it from `justCounted`.
//!
//! A cache can have the group after step 3 and the task before step 2, as a new leader's may. So the
//! task's mark is read afresh before step 1.

use std::collections::HashMap;
use std::sync::Arc;

use thorq_crds::task::{Counted, Ending};
use thorq_crds::{CountedTask, TaskGroup, TaskGroupStatus};
use thorq_runtime::watch::Key;

use crate::cache::Cache;
use crate::record::Record;

/// It bounds the size of the status. The rest wait for the next write.
const MOST_AT_ONCE: usize = 500;

/// The cost that `task` says `group` has counted for it.
fn marked(task: &Record, group: &TaskGroup) -> Option<f64> {
    task.counted
        .as_ref()
        .filter(|mark| Some(&mark.group) == group.metadata.uid.as_ref())
        .map(|mark| mark.cost)
}

/// The group's next status, but for its conditions; and the tasks that this adds to its totals.
pub fn count(cache: &Cache, group: &TaskGroup) -> (TaskGroupStatus, Vec<Arc<Record>>) {
    let mut added = Vec::new();
    let present = group.status.clone().unwrap_or_default();
    let listed: HashMap<_, _> = present.just_counted.iter().map(|task| (&*task.uid, task.cost)).collect();
    let mut status = TaskGroupStatus { waiting: 0, running: 0, just_counted: Vec::new(), ..present.clone() };
    let mut room = MOST_AT_ONCE.saturating_sub(listed.len());
    for task in cache.members(&Key::of(&group.metadata)) {
        let mark = marked(task, group);
        let mut counted = listed.get(&*task.target.uid).copied().or(mark);
        // A usage report that comes late changes the cost.
        let cost = task.advised_on.as_ref().map(|_| task.cost.unwrap_or(0.0));
        if cost != counted
            && room > 0
            && let Some((ending, cost)) = task.task.ending.zip(cost)
        {
            let total = if ending == Ending::Failed { &mut status.failed } else { &mut status.succeeded };
            *total += i32::from(counted.is_none());
            // Rounded only so far as hides the noise of floats: many small costs must add up.
            status.cost = ((status.cost + cost - counted.unwrap_or(0.0)) * 1e9).round() / 1e9;
            (counted, room) = (Some(cost), room - 1);
            added.push(task.clone());
        }
        match counted {
            Some(cost) if counted != mark => {
                status.just_counted.push(CountedTask { uid: task.target.uid.to_string(), cost });
            }
            Some(_) => {}
            None if task.task.ending.is_some() || cache.runs(task).next().is_some() => status.running += 1,
            None => status.waiting += 1,
        }
    }
    let phase = match (status.waiting + status.running, status.running + status.succeeded + status.failed) {
        (_, 0) => "Pending",
        (1.., _) => "Running",
        _ if status.failed > 0 => "Failed",
        _ => "Succeeded",
    };
    (TaskGroupStatus { phase: phase.into(), ..status }, added)
}

/// Where a finished task stands with its group.
pub enum Standing {
    /// It must stay until it has been counted.
    Uncounted,
    /// It has been counted, and is to say so.
    ToBeMarked(Counted),
    /// It has been marked, or has no group that could count it.
    Settled,
}

pub fn standing(cache: &Cache, task: &Record) -> Standing {
    let Some(group) = cache.group_of(task) else { return Standing::Settled };
    let mut listed = group.status.iter().flat_map(|status| &status.just_counted);
    match (listed.find(|each| *each.uid == *task.target.uid), marked(task, group)) {
        (Some(entry), mark) if mark != Some(entry.cost) => Standing::ToBeMarked(Counted {
            group: group.metadata.uid.clone().unwrap_or_default(),
            cost: entry.cost,
        }),
        (_, Some(_)) => Standing::Settled,
        (_, None) => Standing::Uncounted,
    }
}
