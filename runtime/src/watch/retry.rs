//! Starts a watcher anew whenever it fails, or hangs.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use futures::stream::{self, BoxStream, Stream, StreamExt};
use kube::Api;
use kube::runtime::watcher::{self, Config, Event, watcher};
use tokio::time::{Instant, sleep, timeout};

use super::unread::Unread;

/// The cause of a failure to watch a kind that the cluster lacks.
pub const NO_SUCH_KIND: &str = "the cluster has no such kind; is its CRD installed?";

/// The API server is asked to end each watch after so many seconds, and the watcher then resumes it.
/// One that stays silent for longer has a dead connection, which is then replaced.
const WATCH_SECONDS: u32 = 20;
/// For each page of a list. The API server's own limit is the same.
const LIST_PATIENCE: Duration = Duration::from_secs(60);
/// A watcher that has lasted this long was sound, so the back-off begins anew.
const SOUND_AFTER: Duration = Duration::from_secs(30);

/// The events of one watcher after another, with the cause of each failure in between. A watcher that
/// resumes where it broke does not say when it has caught up, so each begins with a list.
pub fn for_ever(api: Api<Unread>, config: Config) -> impl Stream<Item = Result<Event<Unread>, String>> {
    let (config, watcher) = (config.timeout(WATCH_SECONDS), None);
    let retrying =
        Retrying { api, config, watcher, synced_at: None, pauses: pauses(), pause: Duration::ZERO };
    stream::unfold(retrying, |mut retrying| async { Some((retrying.next().await, retrying)) })
}

fn pauses() -> ExponentialBackoff {
    let (least, most) = (Duration::from_millis(250), Duration::from_secs(8));
    ExponentialBuilder::new()
        .with_min_delay(least)
        .with_max_delay(most)
        .with_jitter()
        .without_max_times()
        .build()
}

struct Retrying {
    api: Api<Unread>,
    config: Config,
    watcher: Option<BoxStream<'static, watcher::Result<Event<Unread>>>>,
    /// None while it lists.
    synced_at: Option<Instant>,
    pauses: ExponentialBackoff,
    /// Before the next watcher is started.
    pause: Duration,
}

impl Retrying {
    async fn next(&mut self) -> Result<Event<Unread>, String> {
        if self.watcher.is_none() {
            sleep(self.pause).await;
        }
        let events =
            self.watcher.get_or_insert_with(|| watcher(self.api.clone(), self.config.clone()).boxed());
        let patience = if self.synced_at.is_some() { Duration::MAX } else { LIST_PATIENCE };
        let cause = match timeout(patience, events.next()).await {
            Ok(Some(Ok(event))) => {
                if matches!(event, Event::InitDone) {
                    self.synced_at = Some(Instant::now());
                }
                return Ok(event);
            }
            Ok(Some(Err(error))) => cause_of(error),
            Ok(None) | Err(_) => "the API server does not answer".to_owned(),
        };
        if self.synced_at.take().is_some_and(|at| at.elapsed() > SOUND_AFTER) {
            self.pauses = pauses();
        }
        (self.watcher, self.pause) = (None, self.pauses.next().unwrap_or(self.pause));
        Err(cause)
    }
}

fn cause_of(error: watcher::Error) -> String {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(kube::Error::Api(status))
        | WatchStartFailed(kube::Error::Api(status))
        | WatchFailed(kube::Error::Api(status))
        | WatchError(status) => match status.code {
            404 => NO_SUCH_KIND.into(),
            _ => status.message,
        },
        other => other.to_string(),
    }
}
