//! Reads from the cluster in the background, and keeps the last answer for the pages to show meanwhile.
//!
//! Only a request for a page starts a read, so a dashboard that nobody looks at asks nothing. However many tabs are
//! open, one question has one read under way at most.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use indexmap::IndexMap;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};

/// A page waits so long for a read. No page waits for more than two in turn, so each comes within a second.
const PATIENCE: Duration = Duration::from_millis(400);
const LONGEST_READ: Duration = Duration::from_secs(60);
/// After a read, the cluster is left alone for so many times as long as such a read usually takes.
const REST: u32 = 3;
/// Until a question has been answered twice, its usual time is taken to be at most this.
const FIRST_GUESS: Duration = Duration::from_secs(3);
/// How late the next answer may be before the last one counts as old.
const SLACK: Duration = Duration::from_secs(5);
/// The answers to so many questions of one kind are kept.
const MOST_QUESTIONS: usize = 64;

/// How current something is that a page shows.
#[derive(Clone, Debug, Default)]
pub struct Freshness {
    /// When it was read. None if it has not been.
    pub read_at: Option<Timestamp>,
    /// A later answer should have come by now.
    pub is_old: bool,
    /// Its first answer is on the way.
    pub is_awaited: bool,
    /// Why the last read failed, or why its answer is behind the cluster.
    pub trouble: Option<String>,
}

impl Freshness {
    /// That of a page which shows both.
    pub fn and(self, other: &Self) -> Self {
        Self {
            read_at: self.read_at.into_iter().chain(other.read_at).min(),
            is_old: self.is_old || other.is_old,
            is_awaited: self.is_awaited || other.is_awaited,
            trouble: if other.is_old { self.trouble.or(other.trouble.clone()) } else { self.trouble },
        }
    }
}

/// The last answer to a question.
pub struct Reading<T> {
    pub value: Option<Arc<T>>,
    pub freshness: Freshness,
}

/// What a read has found.
pub struct Found<T> {
    pub value: T,
    /// Why the value may be behind the cluster, although it has only just been read.
    pub lag: Option<String>,
}

impl<T> From<T> for Found<T> {
    fn from(value: T) -> Self {
        Self { value, lag: None }
    }
}

/// Why a read failed.
pub struct Failure {
    pub cause: String,
    /// The user has lost the right to read it, so the last answer is dropped too.
    pub is_forbidden: bool,
}

struct Answer<T> {
    value: Arc<T>,
    lag: Option<String>,
    asked_at: Timestamp,
    /// The same instant, on a clock that cannot jump.
    began: Instant,
    took: Duration,
    /// The shorter of this read's time and the last one's. One read that hung says nothing about the next.
    usual_time: Duration,
}

enum NextRead {
    UnderWaySince(Instant),
    DueAt(Instant),
}

struct State<T> {
    answer: Option<Answer<T>>,
    trouble: Option<String>,
    read: NextRead,
}

/// The answers to questions of one kind, such as the details of each job.
pub struct AnswerCache<T> {
    least_rest: Duration,
    /// By the question, with the one that was last asked at the end.
    states: Mutex<IndexMap<String, watch::Sender<State<T>>>>,
}

impl<T: Send + Sync + 'static> AnswerCache<T> {
    /// One question is put to the cluster at most once in `least_rest`.
    pub fn new(least_rest: Duration) -> Self {
        Self { least_rest, states: Mutex::default() }
    }

    /// The last answer to `question`. If a new one is due, `read` is started, and is waited for if it may be quick.
    pub async fn get(
        &self,
        question: String,
        read: impl Future<Output = Result<Found<T>, Failure>> + Send + 'static,
    ) -> Reading<T> {
        let state = self.state_of(question);
        if state.send_if_modified(State::begin_if_due) {
            let (state, least_rest) = (state.clone(), self.least_rest);
            let last_time = state.borrow().answer.as_ref().map_or(FIRST_GUESS, |last| last.took);
            tokio::spawn(async move {
                let (asked_at, began) = (Timestamp::now(), Instant::now());
                let too_slow = Failure { cause: "the cluster does not answer".into(), is_forbidden: false };
                let result = timeout(LONGEST_READ, read).await.unwrap_or(Err(too_slow));
                let answer = |Found { value, lag }| Answer {
                    value: Arc::new(value),
                    lag,
                    asked_at,
                    took: began.elapsed(),
                    began,
                    usual_time: began.elapsed().min(last_time),
                };
                state.send_modify(|state| state.end_read(result.map(answer), least_rest));
            });
        }
        let deadline = state.borrow().worth_waiting_until();
        if let Some(deadline) = deadline {
            let mut changes = state.subscribe();
            let _ = timeout_at(deadline, changes.wait_for(|state| matches!(state.read, NextRead::DueAt(_))))
                .await;
        }
        state.borrow().reading(self.least_rest)
    }

    fn state_of(&self, question: String) -> watch::Sender<State<T>> {
        let mut states = self.states.lock();
        let unread = || State { answer: None, trouble: None, read: NextRead::DueAt(Instant::now()) };
        let state = states.shift_remove(&question).unwrap_or_else(|| watch::Sender::new(unread()));
        if states.len() >= MOST_QUESTIONS {
            states.shift_remove_index(0);
        }
        states.insert(question, state.clone());
        state
    }
}

impl<T> Answer<T> {
    fn next_read(&self, least_rest: Duration) -> Instant {
        self.began + self.usual_time + least_rest.max(REST * self.usual_time)
    }
}

impl<T> State<T> {
    fn begin_if_due(&mut self) -> bool {
        let is_due = matches!(self.read, NextRead::DueAt(due) if due <= Instant::now());
        if is_due {
            self.read = NextRead::UnderWaySince(Instant::now());
        }
        is_due
    }

    fn end_read(&mut self, result: Result<Answer<T>, Failure>, least_rest: Duration) {
        let after_failure = Instant::now() + least_rest.min(SLACK);
        self.read =
            NextRead::DueAt(result.as_ref().map_or(after_failure, |answer| answer.next_read(least_rest)));
        match result {
            Ok(answer) => (self.trouble, self.answer) = (answer.lag.clone(), Some(answer)),
            Err(Failure { cause, is_forbidden }) => {
                if is_forbidden {
                    self.answer = None;
                }
                self.trouble = Some(cause);
            }
        }
    }

    /// None if no read is under way, or the last one was slow.
    fn worth_waiting_until(&self) -> Option<Instant> {
        let NextRead::UnderWaySince(began) = self.read else { return None };
        self.answer.as_ref().is_none_or(|last| last.took < PATIENCE).then_some(began + PATIENCE)
    }

    fn reading(&self, least_rest: Duration) -> Reading<T> {
        let is_overdue =
            |last: &Answer<T>| Instant::now() > last.next_read(least_rest) + 2 * last.usual_time + SLACK;
        let freshness = Freshness {
            read_at: self.answer.as_ref().map(|last| last.asked_at),
            is_old: self.answer.as_ref().is_some_and(|last| self.trouble.is_some() || is_overdue(last)),
            is_awaited: self.answer.is_none() && self.trouble.is_none(),
            trouble: self.trouble.clone(),
        };
        Reading { value: self.answer.as_ref().map(|last| last.value.clone()), freshness }
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use tokio::time::sleep;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// The value, and whether it is old.
    async fn get(
        cache: &AnswerCache<u32>,
        read: impl Future<Output = Result<u32, Failure>> + Send + 'static,
    ) -> (Option<u32>, bool) {
        let reading = cache.get(String::new(), async { read.await.map(Found::from) }).await;
        (reading.value.map(|value| *value), reading.freshness.is_old)
    }

    #[tokio::test(start_paused = true)]
    async fn a_read_that_hangs_holds_no_page_up_and_the_last_answer_grows_old() {
        let cache = AnswerCache::new(SECOND);
        assert_eq!(get(&cache, async { Ok(1) }).await, (Some(1), false));
        assert_eq!(get(&cache, async { Ok(2) }).await, (Some(1), false), "no read is due yet");
        sleep(SECOND).await;
        let began = Instant::now();
        assert_eq!(get(&cache, pending()).await, (Some(1), false));
        assert_eq!(began.elapsed(), PATIENCE);
        sleep(SLACK).await;
        assert_eq!(get(&cache, async { Ok(3) }).await, (Some(1), true), "a read is still under way");
        sleep(LONGEST_READ).await;
        assert_eq!(get(&cache, async { Ok(4) }).await, (Some(4), false));
    }

    #[tokio::test(start_paused = true)]
    async fn a_failure_keeps_the_last_answer_unless_the_right_to_it_is_gone() {
        let cache = AnswerCache::new(SECOND);
        get(&cache, async { Ok(1) }).await;
        for (is_forbidden, expected) in [(false, (Some(1), true)), (true, (None, false))] {
            sleep(SECOND).await;
            let failure = Failure { cause: "no".into(), is_forbidden };
            assert_eq!(get(&cache, async { Err(failure) }).await, expected);
        }
    }

    #[tokio::test]
    async fn an_answer_that_lags_is_old_at_once() {
        let lagging = async { Ok(Found { value: 1, lag: Some("behind".into()) }) };
        let Freshness { is_old, trouble, .. } =
            AnswerCache::new(SECOND).get(String::new(), lagging).await.freshness;
        assert_eq!((is_old, trouble.as_deref()), (true, Some("behind")));
    }

    async fn after(seconds: u32, value: u32) -> Result<u32, Failure> {
        sleep(seconds * SECOND).await;
        Ok(value)
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_question_is_asked_less_often() {
        let cache = AnswerCache::new(SECOND);
        assert_eq!(get(&cache, after(2, 1)).await, (None, false));
        sleep(7 * SECOND).await;
        get(&cache, after(0, 2)).await;
        sleep(SECOND).await;
        assert_eq!(get(&cache, after(0, 3)).await, (Some(1), false));
        sleep(SECOND / 2).await;
        assert_eq!(get(&cache, after(0, 4)).await, (Some(3), false));
    }

    #[tokio::test(start_paused = true)]
    async fn an_answer_that_came_after_a_hang_is_old_and_is_asked_for_again_at_once() {
        let cache = AnswerCache::new(SECOND);
        get(&cache, after(0, 1)).await;
        sleep(SECOND).await;
        get(&cache, after(20, 2)).await;
        sleep(20 * SECOND).await;
        assert_eq!(get(&cache, after(1, 3)).await, (Some(2), true));
        sleep(2 * SECOND).await;
        assert_eq!(get(&cache, pending()).await, (Some(3), false));
    }
}
