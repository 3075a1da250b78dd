//! Gives the planner its messages and the time, and passes its writes on.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use tokio::sync::{mpsc, oneshot, watch};

use crate::messages::Message;
use crate::planner::Planner;
use crate::term::LeaderTerm;
use crate::writer::Writer;

/// The longest sleep, which bounds the harm of a jump in the wall clock.
const IDLE: Duration = Duration::from_secs(60);
const BATCH: usize = 1024;

pub struct Driver {
    planner: Planner,
    messages: mpsc::Receiver<Message>,
    /// Until when the kube-scheduler beside us holds the lease.
    lease: watch::Receiver<Timestamp>,
    /// None while the planner stands by.
    term: Option<LeaderTerm>,
    writer: Writer,
}

impl Driver {
    pub fn new(
        planner: Planner,
        messages: mpsc::Receiver<Message>,
        lease: watch::Receiver<Timestamp>,
        writer: Writer,
    ) -> Self {
        Self { planner, messages, lease, term: None, writer }
    }

    /// Runs it on a thread of its own, so that a long pass or a slow plugin holds up no probe, watch or
    /// write. The future ends if that thread does.
    pub fn spawn(self) -> std::io::Result<impl Future<Output = ()>> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
        let (is_alive, has_ended) = oneshot::channel::<()>();
        std::thread::Builder::new().name("planner".into()).spawn(move || {
            runtime.block_on(self.run());
            drop(is_alive);
        })?;
        Ok(async { drop(has_ended.await) })
    }

    async fn run(mut self) {
        let (mut batch, mut not_before) = (Vec::new(), Instant::now());
        loop {
            self.receive(&mut batch, not_before).await;
            for message in batch.drain(..) {
                self.follow_lease();
                self.planner.handle(message, Timestamp::now());
            }
            self.follow_lease();
            let began = Instant::now();
            if began >= not_before {
                self.planner.step(Timestamp::now(), self.writer.room_for_events());
                // Under a flood of changes, leave most of the time to kube-scheduler's calls.
                not_before = Instant::now() + (began.elapsed() * 4).min(Duration::from_millis(200));
            }
            self.pass_writes_on();
        }
    }

    /// Waits for messages, for news of the lease, or for the planner's next step.
    async fn receive(&mut self, batch: &mut Vec<Message>, not_before: Instant) {
        let time_until = |at: Timestamp| at.duration_since(Timestamp::now()).try_into().unwrap_or_default();
        let mut pause = self.planner.next_step().map_or(IDLE, time_until);
        if self.term.is_some() {
            pause = pause.min(time_until(*self.lease.borrow()));
        }
        let pause = pause.clamp(not_before.saturating_duration_since(Instant::now()), IDLE);
        if pause.is_zero() {
            return batch.extend(std::iter::from_fn(|| self.messages.try_recv().ok()).take(BATCH));
        }
        tokio::select! {
            _ = self.messages.recv_many(batch, BATCH) => {}
            Ok(()) = self.lease.changed() => {}
            () = tokio::time::sleep(pause) => {}
        }
    }

    /// A term that has run out stays over even if the lease is renewed after all, for its writes may
    /// have been dropped. The planner then takes over anew.
    fn follow_lease(&mut self) {
        let (held_until, now) = (*self.lease.borrow_and_update(), Timestamp::now());
        if let Some(term) = self.term.take_if(|term| term.is_over() || held_until <= now) {
            term.set_end(Timestamp::MIN);
            self.planner.handle(Message::Leading(false), now);
            self.pass_writes_on();
        }
        if held_until > now {
            if self.term.is_none() {
                self.planner.handle(Message::Leading(true), now);
            }
            self.term.get_or_insert_default().set_end(held_until);
        }
    }

    fn pass_writes_on(&mut self) {
        for write in self.planner.take_writes() {
            if let Some(term) = &self.term {
                self.writer.send(write, term.clone());
            }
        }
    }
}
