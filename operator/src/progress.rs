//! How far a task has come, as the jobs that wait for it see that.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::Client;
use kube::core::DynamicObject;
use parking_lot::RwLock;
use thorq_crds::TaskGroup;
use thorq_crds::dependency::{Fate, Progress};
use thorq_crds::task::Ending;
use thorq_runtime::write::Kind;

use crate::cache::{Cache, Subject};
use crate::record::Record;

/// How often the tasks that thorq does not queue are read, and the pause after each.
const READ_EVERY: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(50);

fn fate_of(ending: Ending) -> Fate {
    if ending == Ending::Succeeded { Fate::Succeeded } else { Fate::Failed }
}

/// A group ends when it is complete, and has failed if one of its tasks has.
pub fn of_group(group: &TaskGroup) -> Progress {
    let Some(status) = &group.status else { return Progress::default() };
    let is_complete = status.conditions.iter().any(|each| each.type_ == "Complete" && each.status == "True");
    Progress {
        has_started: status.running + status.succeeded + status.failed > 0,
        end: is_complete.then_some(if status.failed > 0 { Fate::Failed } else { Fate::Succeeded }),
    }
}

/// The same, once the task has been deleted.
pub fn at_deletion(progress: Progress) -> Progress {
    Progress { end: progress.end.or(Some(Fate::Deleted)), ..progress }
}

impl Cache {
    pub fn progress_of(&self, task: &Record) -> Progress {
        let has_started =
            self.runs(task).next().is_some() || task.job().is_some_and(|job| job.runs.begun > 0);
        Progress { has_started, end: task.task.ending.map(fate_of) }
    }

    /// For a job that has waited for `awaited` `since` then.
    pub fn progress(&self, awaited: &Subject, since: Timestamp) -> Progress {
        let present = || match awaited {
            (Kind::TaskGroup, key) => self.declared.groups.get(key)?.sound().map(of_group),
            _ => {
                self.record(awaited).map(|task| self.progress_of(task)).or(self.dependents.unqueued(awaited))
            }
        };
        self.dependents.deleted_since(awaited, since).or_else(present).unwrap_or_default()
    }
}

/// No watch covers the tasks that thorq does not queue, so those that are awaited are read now and then.
/// `wake` gets each task that may now be decided.
pub async fn read_unqueued(client: Client, cache: Arc<RwLock<Cache>>, wake: impl Fn(Subject)) {
    loop {
        tokio::time::sleep(READ_EVERY).await;
        let unknown: Vec<_> = {
            let cache = cache.read();
            let is_unknown = |task: &&Subject| task.0 != Kind::TaskGroup && cache.record(task).is_none();
            cache.dependents.all_awaited().filter(is_unknown).cloned().collect()
        };
        for task in unknown {
            let (kind, key) = &task;
            if let Ok(Some(object)) = kind.api(&client, &key.namespace).get_opt(&key.name).await {
                let waiting: Vec<_> = {
                    let dependents = &mut cache.write().dependents;
                    let is_news = dependents.set_unqueued(task.clone(), of_unqueued(*kind, &object));
                    if is_news { dependents.waiting_for(&task).cloned().collect() } else { Vec::new() }
                };
                waiting.into_iter().for_each(&wake);
            }
            tokio::time::sleep(PAUSE).await;
        }
    }
}

fn of_unqueued(kind: Kind, object: &DynamicObject) -> Progress {
    let end = kind.task(object).ok().and_then(|task| task.ending).map(fate_of);
    let has_ready_pods = object.data["status"]["ready"].as_u64().is_some_and(|pods| pods > 0);
    Progress {
        has_started: end.is_some() || has_ready_pods || object.data["spec"]["nodeName"].is_string(),
        end,
    }
}
