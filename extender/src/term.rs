//! One unbroken time for which the planner leads. Its writes are made only while that lasts.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::task::Poll;

use jiff::Timestamp;

/// Its clones are the same term. The default one is over.
#[derive(Clone, Default)]
pub struct LeaderTerm {
    ends_at_millisecond: Arc<AtomicI64>,
}

impl LeaderTerm {
    /// Goes by the clock, so that a process which wakes after a long pause knows at once.
    pub fn is_over(&self) -> bool {
        Timestamp::now().as_millisecond() >= self.ends_at_millisecond.load(Ordering::Relaxed)
    }

    pub fn set_end(&self, end: Timestamp) {
        self.ends_at_millisecond.store(end.as_millisecond(), Ordering::Relaxed);
    }

    /// Does `work`, but takes no step of it once the term is over.
    pub async fn while_it_lasts<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut work = pin!(work);
        std::future::poll_fn(|context| {
            if self.is_over() { Poll::Ready(None) } else { work.as_mut().poll(context).map(Some) }
        })
        .await
    }
}
