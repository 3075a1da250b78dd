//! Carries out the planner's writes. It makes no choices.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use futures::FutureExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client};
use serde_json::{Value, json};
use thorq_crds::names::{GATE, annotation, to_stamp};
use thorq_runtime::event::Notice;
use thorq_runtime::write::{self, Kind, Target, Written};
use tokio::sync::mpsc::{self, Receiver, Sender, UnboundedReceiver, UnboundedSender};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::messages::Message;
use crate::term::LeaderTerm;
use crate::writes::{JobWrite, Outcome, PodWrite, Step, Write};

const LANES: usize = 16;
const RETRIES: usize = 4;
const FIRST_RETRY_AFTER: Duration = Duration::from_millis(100);
const PATIENCE: Duration = Duration::from_secs(20);
/// Events beyond this backlog are dropped.
const EVENT_BACKLOG: usize = 20_000;
const EVENT_GAP: Duration = Duration::from_millis(20);

pub struct Writer {
    /// An object always takes the same lane, so its writes land in order.
    lanes: Vec<UnboundedSender<(UrgentWrite, LeaderTerm)>>,
    hasher: RandomState,
    pod_writes_due: Arc<AtomicUsize>,
    events: Sender<(Notice, LeaderTerm)>,
    /// Patches that can wait, and are tried until they succeed: of a status, or of a pod.
    patient: UnboundedSender<(Target, PatientWrite)>,
    /// The same for pools' statuses. They do not give way to starts, since a gate waiver must come and go quickly.
    pool_statuses: UnboundedSender<(Target, PatientWrite)>,
}

/// A write that a start or a stop waits for.
enum UrgentWrite {
    Pod(PodWrite),
    Job(JobWrite),
}

impl Writer {
    /// The writer, and its work, which the caller must run.
    pub fn new(client: Client, planner: Sender<Message>) -> (Self, impl Future<Output = ()>) {
        let due = Arc::new(AtomicUsize::new(0));
        let (events, event_backlog) = mpsc::channel(EVENT_BACKLOG);
        let (patient, patient_backlog) = mpsc::unbounded_channel();
        let (pool_statuses, pool_backlog) = mpsc::unbounded_channel();
        let mut work = vec![
            write_patiently(client.clone(), pool_backlog, Arc::default()).boxed(),
            write_events(client.clone(), event_backlog, due.clone()).boxed(),
            write_patiently(client.clone(), patient_backlog, due.clone()).boxed(),
        ];
        let lane = |_| {
            let (lane, backlog) = mpsc::unbounded_channel();
            work.push(write_urgently(client.clone(), backlog, planner.clone(), due.clone()).boxed());
            lane
        };
        let lanes = (0..LANES).map(lane).collect();
        let writer =
            Self { lanes, hasher: RandomState::new(), pod_writes_due: due, events, patient, pool_statuses };
        (writer, futures::future::join_all(work).map(drop))
    }

    /// The write is dropped if `term` ends first: it must not overwrite the next leader's.
    pub fn send(&self, write: Write, term: LeaderTerm) {
        match write {
            Write::Pod(write) => self.send_urgently(&write.pod.uid.clone(), UrgentWrite::Pod(write), term),
            Write::Job(write) => self.send_urgently(&write.target.uid.clone(), UrgentWrite::Job(write), term),
            Write::Event(notice) => drop(self.events.try_send((notice, term))),
            Write::Status(target, status) => {
                let line = if target.kind == Kind::WorkerPool { &self.pool_statuses } else { &self.patient };
                drop(line.send((target, PatientWrite::new(json!({"status": status}), term))))
            }
            Write::Ungate(pod) => {
                drop(self.patient.send((pod, PatientWrite::new(json!({"spec": lift_gate()}), term))))
            }
        }
    }

    fn send_urgently(&self, uid: &str, write: UrgentWrite, term: LeaderTerm) {
        self.pod_writes_due.fetch_add(1, Ordering::Relaxed);
        let _ = self.lanes[self.hasher.hash_one(uid) as usize % LANES].send((write, term));
    }

    /// How many more events would be written within about a second.
    pub fn room_for_events(&self) -> usize {
        50usize.saturating_sub(EVENT_BACKLOG - self.events.capacity())
    }
}

async fn write_urgently(
    client: Client,
    mut backlog: UnboundedReceiver<(UrgentWrite, LeaderTerm)>,
    planner: Sender<Message>,
    due: Arc<AtomicUsize>,
) {
    while let Some((write, term)) = backlog.recv().await {
        let message = match write {
            UrgentWrite::Pod(write) => {
                let outcome = persist(&term, || write_pod(&client, &write)).await;
                if let Outcome::Refused(error) | Outcome::Unknown(error) = &outcome {
                    tracing::warn!(pod = %write.pod.key, step = ?write.step, error, "cannot write to a pod");
                }
                Message::Wrote(write, outcome)
            }
            UrgentWrite::Job(write) => {
                let outcome = persist(&term, || write_job(&client, &write)).await;
                if let Outcome::Refused(error) | Outcome::Unknown(error) = &outcome {
                    tracing::warn!(kind = %write.target.kind, name = %write.target.key, error, "cannot write to a job");
                }
                Message::WroteJob(write, outcome)
            }
        };
        due.fetch_sub(1, Ordering::Relaxed);
        let _ = planner.send(message).await;
    }
}

async fn write_job(client: &Client, write: &JobWrite) -> kube::Result<Written> {
    let Some(patch) = write.patch() else {
        return write.target.delete(client, write.grace_period()).await;
    };
    if !write.is_guarded() {
        return write.target.patch(client, patch).await;
    }
    // Only a version can guard a patch, and the controller's status writes change that too.
    while let Some(present) = write.target.metadata(client).await?
        && let Some(mut patch) = write.guarded_patch(&present, jiff::Timestamp::now())
    {
        patch["metadata"]["resourceVersion"] = json!(present.resource_version);
        if write.target.patch(client, patch).await? == Written::Done {
            return Ok(Written::Done);
        }
    }
    Ok(Written::Overtaken)
}

fn lift_gate() -> Value {
    json!({"schedulingGates": [{"name": GATE, "$patch": "delete"}]})
}

async fn write_pod(
    client: &Client,
    PodWrite { pod, booking, step, claimed }: &PodWrite,
) -> kube::Result<Written> {
    let mut plan = json!({annotation::NODE: booking.node, annotation::ATTEMPT: to_stamp(&booking.attempt)});
    match step {
        Step::Plan => {
            pod.patch(client, json!({"metadata": {"annotations": plan}, "spec": lift_gate()})).await
        }
        Step::Unplan => {
            let none = json!({annotation::NODE: null, annotation::ATTEMPT: null});
            pod.patch(client, json!({"metadata": {"annotations": none}})).await
        }
        Step::Bind => {
            if !claimed.is_empty() {
                plan[annotation::DEVICES] = to_stamp(claimed).into();
            }
            // The API server copies a Binding's annotations to the pod, so a node that was picked
            // again is recorded with no write of its own.
            let binding = json!({
                "apiVersion": "v1",
                "kind": "Binding",
                "metadata": {"name": pod.key.name, "uid": pod.uid, "annotations": plan},
                "target": {"kind": "Node", "name": booking.node},
            });
            let pods: Api<Pod> = Api::namespaced(client.clone(), &pod.key.namespace);
            write::outcome::<Value>(
                pods.create_subresource("binding", &pod.key.name, &Default::default(), &binding).await,
            )
        }
    }
}

/// Tries again while the failure may pass, and `term` lasts.
async fn persist<F: Future<Output = kube::Result<Written>>>(
    term: &LeaderTerm,
    write: impl Fn() -> F,
) -> Outcome {
    let try_once = || async {
        match timeout(PATIENCE, write()).await {
            Ok(Ok(Written::Done)) => Ok(Outcome::Done),
            Ok(Ok(Written::Overtaken)) => Ok(Outcome::Overtaken),
            Ok(Err(ref error @ kube::Error::Api(ref status))) if write::is_refusal(error) => {
                Ok(Outcome::Refused(status.message.clone()))
            }
            Ok(Err(error)) => Err(error.to_string()),
            Err(_) => Err("the API server did not answer".to_owned()),
        }
    };
    let mut was_retried = false;
    let backoff = ExponentialBuilder::new().with_min_delay(FIRST_RETRY_AFTER).with_max_times(RETRIES);
    let tries = try_once.retry(backoff).notify(|_, _| was_retried = true);
    match term.while_it_lasts(tries).await.unwrap_or(Ok(Outcome::Overtaken)) {
        // An earlier try may have been carried out.
        Ok(Outcome::Refused(error)) if was_retried => Outcome::Unknown(error),
        Ok(outcome) => outcome,
        Err(error) => Outcome::Unknown(error),
    }
}

/// Starts have first claim on the API server, but cannot hold the rest back for ever.
async fn give_way(pod_writes_due: &AtomicUsize) {
    for _ in 0..40 {
        if pod_writes_due.load(Ordering::Relaxed) == 0 {
            return;
        }
        sleep(Duration::from_millis(25)).await;
    }
}

async fn write_events(client: Client, mut backlog: Receiver<(Notice, LeaderTerm)>, due: Arc<AtomicUsize>) {
    while let Some((notice, term)) = backlog.recv().await {
        give_way(&due).await;
        let publish = || async { notice.publish(&client, "thorq-extender").await.map(|()| Written::Done) };
        if let Outcome::Refused(error) | Outcome::Unknown(error) = persist(&term, publish).await {
            tracing::warn!(name = %notice.about.key, reason = notice.reason, error, "cannot write an event");
        }
        sleep(EVENT_GAP).await;
    }
}

struct PatientWrite {
    patch: Value,
    term: LeaderTerm,
    refusals: u32,
    try_at: Instant,
}

impl PatientWrite {
    fn new(patch: Value, term: LeaderTerm) -> Self {
        Self { patch, term, refusals: 0, try_at: Instant::now() }
    }
}

/// A later patch of an object replaces one that has not been written yet.
async fn write_patiently(
    client: Client,
    mut backlog: UnboundedReceiver<(Target, PatientWrite)>,
    due: Arc<AtomicUsize>,
) {
    let mut latest = BTreeMap::<Target, PatientWrite>::new();
    loop {
        let next_try = latest.values().map(|write| write.try_at).min();
        tokio::select! {
            Some(first) = backlog.recv() => latest.extend([first]),
            () = sleep_until(next_try.unwrap_or_else(Instant::now)), if next_try.is_some() => {}
            else => return,
        }
        give_way(&due).await;
        latest.extend(std::iter::from_fn(|| backlog.try_recv().ok()));
        let ready: Vec<_> = latest.extract_if(.., |_, write| write.try_at <= Instant::now()).collect();
        for (target, mut write) in ready {
            let send = || async {
                match target.kind {
                    Kind::Pod => target.patch(&client, write.patch.clone()).await,
                    _ => target.patch_status(&client, write.patch.clone()).await,
                }
            };
            let (error, pause) = match persist(&write.term, send).await {
                Outcome::Done | Outcome::Overtaken => continue,
                Outcome::Unknown(error) => (error, Duration::from_secs(5)),
                Outcome::Refused(error) => {
                    write.refusals += 1;
                    (error, write::pause_after_refusals(write.refusals))
                }
            };
            tracing::warn!(%target, error, "a write failed, and will be tried again");
            latest.insert(target, PatientWrite { try_at: Instant::now() + pause, ..write });
        }
    }
}
