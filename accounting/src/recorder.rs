//! Writes to the store what the service has seen itself, and what the operator has left in the mailbox.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use parking_lot::Mutex;
use thorq_records::mailbox::RecordBatch;
use thorq_records::{Evidence, Fact, RecordedPod};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::{Instant, timeout};

use crate::database::Database;
use crate::metrics::METRICS;
use crate::store::Store;
use crate::watches::Seen;

/// The pause between rounds, unless a batch or a question comes.
const PAUSE: Duration = Duration::from_secs(1);
/// So often there is a write even with nothing to record, to find out whether the database works, and a search for
/// the pods that have gone unseen.
const CHECK_EVERY: Duration = Duration::from_secs(60);
/// A database that hangs counts as down after this. The end of a sweep of a million pods may take a minute.
const LONGEST_WRITE: Duration = Duration::from_secs(300);
/// How long a question waits for what has happened before it to be recorded.
const LONGEST_CATCH_UP: Duration = Duration::from_secs(3);
/// Past so many pods that wait to be written, those that have ended are left to the operator's batches.
const MOST_UNWRITTEN: usize = 100_000;
/// In one transaction.
const FACTS_AT_ONCE: usize = 2000;
const BATCHES_AT_ONCE: u32 = 20;

/// It is told when a round is over, and why if that failed.
type Waiter = oneshot::Sender<Option<String>>;

pub struct Recorder {
    batches: Api<RecordBatch>,
    database: Arc<Database>,
    seen: Arc<Mutex<Seen>>,
    mail: Arc<Notify>,
    waiters: mpsc::Receiver<Waiter>,
    /// By their UIDs.
    unwritten: HashMap<String, RecordedPod>,
    next_check: Instant,
}

/// Lets a question wait for the recorder.
#[derive(Clone)]
pub struct CatchUp(mpsc::Sender<Waiter>);

impl CatchUp {
    /// Waits until the mailbox's batches are in the store. Returns a warning if they are not.
    pub async fn wait(&self) -> Option<String> {
        let round = async {
            let (waiter, done) = oneshot::channel();
            self.0.send(waiter).await.ok()?;
            done.await.ok()
        };
        let trouble =
            timeout(LONGEST_CATCH_UP, round).await.ok().flatten().unwrap_or(Some("it is behind".into()))?;
        Some(format!("the latest jobs may be missing from thorq's accounting: {trouble}"))
    }
}

impl Recorder {
    pub fn new(
        client: Client,
        database: Arc<Database>,
        seen: Arc<Mutex<Seen>>,
        mail: Arc<Notify>,
    ) -> (Self, CatchUp) {
        let (catch_up, waiters) = mpsc::channel(1000);
        let (batches, unwritten, next_check) = (Api::all(client), HashMap::new(), Instant::now());
        (Self { batches, database, seen, mail, waiters, unwritten, next_check }, CatchUp(catch_up))
    }

    pub async fn run(mut self) {
        let (mut waiters, mut last_trouble) = (Vec::new(), None);
        loop {
            let has_mail = tokio::select! {
                () = self.mail.notified() => true,
                _ = self.waiters.recv_many(&mut waiters, 1000) => true,
                () = tokio::time::sleep(PAUSE) => last_trouble.is_some(),
            };
            let trouble = self.round(has_mail).await.err().map(|error| crate::in_one_line(&error));
            match &trouble {
                Some(error) if trouble != last_trouble => {
                    tracing::warn!(error, "cannot record, and will try again")
                }
                None if last_trouble.is_some() => tracing::info!("recording goes on"),
                _ => {}
            }
            waiters.drain(..).for_each(|waiter| drop(waiter.send(trouble.clone())));
            if trouble.is_some() {
                tokio::time::sleep(PAUSE).await;
            }
            last_trouble = trouble;
        }
    }

    async fn round(&mut self, has_mail: bool) -> Result<()> {
        let is_synced = self.take_own_news();
        let is_check_due = is_synced && Instant::now() >= self.next_check;
        while !self.unwritten.is_empty() {
            let pods: Vec<_> = self.unwritten.values().take(FACTS_AT_ONCE).cloned().collect();
            let uids: Vec<_> = pods.iter().map(|pod| pod.uid.clone()).collect();
            self.write(&pods.into_iter().map(|pod| Fact::Pod(pod.into())).collect::<Vec<_>>()).await?;
            uids.iter().for_each(|uid| drop(self.unwritten.remove(uid)));
        }
        if has_mail || is_check_due {
            self.empty_the_mailbox().await?;
        }
        if is_check_due {
            let missing =
                self.with_store(async |store| Ok(self.missing(store.pods_on_nodes().await?))).await?;
            self.write(&missing).await?;
            self.next_check = Instant::now() + CHECK_EVERY;
        }
        Ok(())
    }

    /// Returns false, and takes none, while the watches have not synced.
    fn take_own_news(&mut self) -> bool {
        let Seen { witness, declared, is_synced: true } = &mut *self.seen.lock() else { return false };
        let news = witness.take_news(&declared.catalog, Timestamp::now());
        self.unwritten.extend(news.into_iter().map(|pod| (pod.uid.clone(), pod)));
        if self.unwritten.len() > MOST_UNWRITTEN {
            self.unwritten.retain(|_, pod| pod.end.is_none());
        }
        true
    }

    /// The ends of those of the `recorded` pods that no longer exist.
    fn missing(&self, recorded: Vec<RecordedPod>) -> Vec<Fact> {
        let seen = self.seen.lock();
        let known: HashSet<_> = seen.witness.known_pods().collect();
        let end = |mut pod: RecordedPod| {
            pod.end_at(Timestamp::now(), Evidence::Guessed);
            Fact::Pod(pod.into())
        };
        recorded.into_iter().filter(|pod| !known.contains(pod.uid.as_str())).map(end).collect()
    }

    /// A batch is deleted only once it is stored. One that cannot be read stays, and so comes to raise the alert.
    async fn empty_the_mailbox(&self) -> Result<()> {
        let mut page = ListParams::default().limit(BATCHES_AT_ONCE);
        loop {
            let listed = self.batches.list(&page).await.context("cannot list the RecordBatches")?;
            let (mut facts, mut stored) = (Vec::new(), Vec::new());
            for batch in &listed.items {
                match batch.facts() {
                    Ok(more) => {
                        facts.extend(more);
                        stored.push(batch.name_any());
                    }
                    Err(error) => {
                        tracing::warn!(name = batch.name_any(), %error, "cannot read a RecordBatch")
                    }
                }
            }
            for some in facts.chunks(FACTS_AT_ONCE) {
                self.write(some).await?;
            }
            let delete = |name: String| async move {
                thorq_runtime::write::outcome(self.batches.delete(&name, &Default::default()).await).map(drop)
            };
            let deleted = futures::stream::iter(stored).map(Ok).try_for_each_concurrent(4, delete).await;
            deleted.context("cannot delete a RecordBatch")?;
            page.continue_token = listed.metadata.continue_.filter(|token| !token.is_empty());
            if page.continue_token.is_none() {
                return Ok(());
            }
        }
    }

    async fn write(&self, facts: &[Fact]) -> Result<()> {
        self.with_store(async |store| store.record(facts).await).await?;
        METRICS.writable.set(1);
        METRICS.facts.inc_by(facts.len() as u64);
        Ok(())
    }

    async fn with_store<T>(&self, work: impl AsyncFnOnce(&Store) -> Result<T>) -> Result<T> {
        let done = timeout(LONGEST_WRITE, async { work(self.database.store().await?).await }).await;
        let result = done.unwrap_or_else(|_| Err(anyhow::anyhow!("it does not answer")));
        if result.is_err() {
            METRICS.writable.set(0);
        }
        result.context("cannot write to the database")
    }
}
