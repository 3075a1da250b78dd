//! The work queue, and the workers that carry out what was decided.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::StreamExt;
use futures::channel::mpsc::{self, UnboundedSender};
use jiff::Timestamp;
use kube::Client;
use kube::runtime::scheduler::{ScheduleRequest, scheduler};
use parking_lot::RwLock;
use serde_json::Value;
use thorq_crds::names::{Meta, annotation};
use thorq_runtime::group::tasks_of_group;
use thorq_runtime::write::{Kind, Target, Written, is_refusal, pause_after_refusals};
use thorq_workloads::Kinds;
use tokio::time::Instant;

use super::{Actions, decide};
use crate::cache::{Cache, Subject};
use crate::metrics::METRICS;

/// Few, so that the extender's starts have first claim on the API server.
const WORKERS: usize = 4;
/// A group's tasks change in bursts, which should cost one write of its status.
const GROUP_DELAY: Duration = Duration::from_millis(250);

/// How long the watch may take to show a patch to a pod. If the extender starts the pod at the same
/// moment, the watch first shows a copy that lacks the patch, which must not be sent again for that.
const ECHO: Duration = Duration::from_secs(1);

type Requests = UnboundedSender<ScheduleRequest<Subject>>;

/// A subject always goes to the same worker, so it is never reconciled twice at once.
pub struct WorkQueue {
    workers: Vec<Requests>,
    hasher: RandomState,
}

impl WorkQueue {
    /// The queue, and its workers, which the caller must run.
    pub fn new(client: Client, cache: Arc<RwLock<Cache>>, kinds: Kinds) -> (Self, impl Future<Output = ()>) {
        let start = |_| {
            let (requests, received) = mpsc::unbounded();
            let (failures, published, just_patched) = Default::default();
            let mut worker = Worker {
                client: client.clone(),
                cache: cache.clone(),
                kinds,
                requests: requests.clone(),
                failures,
                published,
                just_patched,
            };
            let run = async move {
                let mut due = std::pin::pin!(scheduler(received));
                while let Some(subject) = due.next().await {
                    worker.reconcile(subject).await;
                }
            };
            (requests, run)
        };
        let (workers, runs): (_, Vec<_>) = (0..WORKERS).map(start).unzip();
        (Self { workers, hasher: RandomState::new() }, async { drop(futures::future::join_all(runs).await) })
    }

    /// Once its workers have been dropped, this does nothing.
    pub fn add(&self, subject: Subject) {
        let delay = if subject.0 == Kind::TaskGroup { GROUP_DELAY } else { Duration::ZERO };
        request(&self.workers[self.hasher.hash_one(&subject) as usize % WORKERS], subject, delay);
    }
}

fn request(requests: &Requests, subject: Subject, delay: Duration) {
    // The timer wheel has a limited reach, and looking early does no harm.
    let run_at = Instant::now() + delay.min(Duration::from_secs(86_400));
    let _ = requests.unbounded_send(ScheduleRequest { message: subject, run_at });
}

#[derive(Default)]
struct Failures {
    refusals: u32,
    others: u32,
}

struct Worker {
    client: Client,
    cache: Arc<RwLock<Cache>>,
    kinds: Kinds,
    requests: Requests,
    /// How many times in a row each subject's write has been refused, or has failed in another way.
    failures: HashMap<Subject, Failures>,
    /// The names of the events that each subject's last reconciliation called for.
    published: HashMap<Subject, Vec<String>>,
    /// The patches to each pod that the watch may not show yet, and when they were made.
    just_patched: HashMap<Subject, (Vec<(Target, Value)>, Instant)>,
}

impl Worker {
    async fn reconcile(&mut self, subject: Subject) {
        let now = Timestamp::now();
        let mut actions = decide(&self.cache.read(), &subject, now);
        if let Some(end) = actions.end.take()
            && let Some(outbox) = &mut self.cache.write().outbox
        {
            actions.look_again(outbox.add_end(subject.clone(), end.job, end.advised_on, now));
        }
        self.publish(&subject, &actions).await;
        if let Some((patches, at)) = self.just_patched.get(&subject)
            && *patches == actions.patches
            && at.elapsed() < ECHO
        {
            return request(&self.requests, subject, ECHO);
        }
        self.just_patched.remove(&subject);
        let delay = match self.write(&actions).await {
            Ok(()) => {
                self.failures.remove(&subject);
                if subject.0 == Kind::Pod && !actions.patches.is_empty() {
                    self.just_patched.insert(subject.clone(), (actions.patches, Instant::now()));
                    // That look also forgets them.
                    request(&self.requests, subject.clone(), ECHO);
                }
                actions.again_at.map(|at| at.duration_since(now).try_into().unwrap_or_default())
            }
            Err(error) => {
                tracing::warn!(kind = %subject.0, name = %subject.1, %error, "a write failed, and will be tried again");
                let failures = self.failures.entry(subject.clone()).or_default();
                Some(if is_refusal(&error) {
                    failures.refusals += 1;
                    pause_after_refusals(failures.refusals)
                } else {
                    failures.others += 1;
                    Duration::from_millis(100 << failures.others.min(9))
                })
            }
        };
        if let Some(delay) = delay {
            request(&self.requests, subject, delay);
        }
    }

    /// An event that cannot be written must not hold up the work that it reports.
    async fn publish(&mut self, subject: &Subject, actions: &Actions) {
        let before = self.published.remove(subject).unwrap_or_default();
        for notice in actions.notices.iter().filter(|notice| !before.contains(&notice.name)) {
            if let Err(error) = notice.publish(&self.client, "thorq-operator").await {
                tracing::warn!(name = %subject.1, reason = notice.reason, %error, "cannot write an event");
            }
        }
        if !actions.notices.is_empty() {
            self.published
                .insert(subject.clone(), actions.notices.iter().map(|each| each.name.clone()).collect());
        }
    }

    async fn write(&self, actions: &Actions) -> kube::Result<()> {
        if let Some(entry) = &actions.profile {
            entry.enter(&self.client).await?;
        }
        for (target, patch) in &actions.patches {
            if target.patch(&self.client, patch.clone()).await? == Written::Done
                && let Some(basis) = actions.basis.as_ref().filter(|basis| basis.target == *target)
            {
                basis.superseded.store(true, Ordering::Relaxed);
                actions.advice.iter().for_each(|advice| METRICS.note_advice(advice));
            }
        }
        if let Some((group, known)) = &actions.roll_call {
            let tasks = tasks_of_group(&self.client, self.kinds, group).await?;
            // The watch is about to report the stranger, and so to bring the group back here.
            if tasks.iter().any(|(target, _)| !known.contains(&target.uid)) {
                return Ok(());
            }
        }
        for task in &actions.newly_counted {
            // Here too the watch is about to bring the group back.
            let live = task.target.metadata(&self.client).await?;
            if live.is_none_or(|meta| meta.stamp(annotation::COUNTED) != task.counted) {
                return Ok(());
            }
        }
        if let Some((target, patch)) = &actions.status {
            target.patch_status(&self.client, patch.clone()).await?;
        }
        Ok(())
    }
}
