//! Moves the outbox's facts into RecordBatches.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use kube::{Api, Client};
use parking_lot::RwLock;
use thorq_records::Fact;
use thorq_records::mailbox::{MOST_FACTS, RecordBatch};

use super::Outbox;
use crate::cache::{Cache, Subject};
use crate::metrics::METRICS;

/// However many jobs end, the API server gets no more batches than one in this time, unless they are full.
const PAUSE: Duration = Duration::from_millis(250);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(2);
const PATIENCE: Duration = Duration::from_secs(10);
const ROLL_CALL_EVERY: SignedDuration = SignedDuration::from_hours(1);

/// Runs on every replica. The leader gathers more often, as it posts.
pub async fn gather(cache: Arc<RwLock<Cache>>) {
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        cache.write().gather_facts(Timestamp::now());
    }
}

/// Runs on the leader, and calls `wake` for each task whose end has been posted. With accounting off it returns.
pub async fn post(client: Client, cache: Arc<RwLock<Cache>>, wake: impl Fn(Subject)) {
    let (batches, mut next_roll_call) = (Api::all(client), Timestamp::MIN);
    let Some(has_news) = cache.read().outbox.as_ref().map(|outbox| outbox.has_news.clone()) else { return };
    loop {
        let now = Timestamp::now();
        let facts = {
            let mut cache = cache.write();
            cache.gather_facts(now);
            if now >= next_roll_call {
                cache.add_roll_call(now);
                next_roll_call = now + ROLL_CALL_EVERY;
            }
            let Some(outbox) = &mut cache.outbox else { return };
            update_metrics(outbox, now);
            outbox.next_facts(MOST_FACTS, now)
        };
        let pause = match post_some(&batches, &facts).await {
            Ok(count) => {
                let released = cache.write().outbox.as_mut().map(|outbox| outbox.note_posted(count));
                released.into_iter().flatten().for_each(&wake);
                if count < facts.len() || count == MOST_FACTS { Duration::ZERO } else { PAUSE }
            }
            Err(error) => {
                tracing::warn!(%error, "cannot create a RecordBatch, and will try again");
                PAUSE_AFTER_FAILURE
            }
        };
        if facts.is_empty() {
            let _ = tokio::time::timeout(pause, has_news.notified()).await;
        } else {
            tokio::time::sleep(pause).await;
        }
    }
}

/// Returns how many of `facts` it has posted.
async fn post_some(batches: &Api<RecordBatch>, facts: &[Fact]) -> Result<usize> {
    if facts.is_empty() {
        return Ok(0);
    }
    let (batch, count) = RecordBatch::of(facts, Timestamp::now())?;
    tokio::time::timeout(PATIENCE, batches.create(&Default::default(), &batch)).await??;
    Ok(count)
}

fn update_metrics(outbox: &Outbox, now: Timestamp) {
    METRICS.unstored_bytes.set(outbox.bytes_in_mailbox() as i64);
    METRICS
        .unstored_age
        .set(outbox.oldest_unstored().map_or(0, |oldest| now.duration_since(oldest).as_secs()));
}
