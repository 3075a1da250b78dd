//! What the operator has to tell the accounting service, until it is in a RecordBatch.
//!
//! Every replica gathers facts, and the leader posts them. A standby keeps those of the last two minutes, which
//! covers a change of leader.

pub mod posting;

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use thorq_crds::catalog::Catalog;
use thorq_records::witness::Witness;
use thorq_records::{Fact, RecordedJob};
use thorq_runtime::watch::Key;
use tokio::sync::Notify;

use crate::cache::Subject;
use crate::metrics::METRICS;

/// The longest that a task's advice and its deletion wait for its end to be posted.
const LONGEST_HOLD: SignedDuration = SignedDuration::from_secs(5);
const STANDBY_KEEPS: SignedDuration = SignedDuration::from_secs(120);
/// Past so many facts, new ones are dropped if none could be posted for [`STUCK_AFTER`]. Each takes a kilobyte or two.
/// A new leader may have more than that to post, since it tells of all finished pods and jobs again.
const MOST_FACTS: usize = 100_000;
const STUCK_AFTER: SignedDuration = SignedDuration::from_secs(30);
/// The RecordBatches share etcd with the whole cluster.
const MOST_BYTES_IN_MAILBOX: u64 = 128 << 20;
/// What a batch takes there besides its facts.
const BYTES_OF_METADATA: u64 = 1000;
const UIDS_IN_ROLL_CALL: usize = 10_000;

#[derive(Default)]
pub struct Outbox {
    pub witness: Witness,
    /// Facts about jobs, until their namespaces and projects have been added.
    incomplete: Vec<(RecordedJob, Envelope)>,
    ready: VecDeque<(Fact, Envelope)>,
    /// By the UIDs of the tasks whose ends have been added.
    ends: HashMap<Arc<str>, AddedEnd>,
    /// The batches that the service has yet to store.
    mailbox: HashMap<Key, WaitingBatch>,
    /// When this replica last looked for something to post.
    last_led: Timestamp,
    /// When it last posted something, or had nothing to post.
    last_progress: Timestamp,
    /// Is told of each end that a task waits for.
    pub has_news: Arc<Notify>,
}

struct Envelope {
    added: Timestamp,
    /// The task whose end this is, and its UID.
    end_of: Option<(Subject, Arc<str>)>,
}

struct AddedEnd {
    /// The digest of the usage report that its advice was made from, if it came with advice.
    advised_on: Option<String>,
    /// None once it has been posted.
    held_until: Option<Timestamp>,
}

/// A RecordBatch, as its metadata tells.
pub struct WaitingBatch {
    pub bytes: u64,
    pub created: Timestamp,
}

/// How far a task's end has come.
#[derive(Debug, PartialEq, Eq)]
pub enum Delivery {
    /// It has yet to be added.
    Missing,
    /// The task should wait for it, until then at the latest.
    OnItsWay(Timestamp),
    /// It has been posted, or has been waited for long enough.
    Done,
}

impl Outbox {
    /// With `advised_on`, only an end with the advice for that usage report counts.
    pub fn delivery(&self, uid: &str, advised_on: Option<&str>, now: Timestamp) -> Delivery {
        match self.ends.get(uid) {
            Some(end) if advised_on.is_none() || end.advised_on.as_deref() == advised_on => {
                end.held_until.filter(|&until| now < until).map_or(Delivery::Done, Delivery::OnItsWay)
            }
            _ => Delivery::Missing,
        }
    }

    /// Adds the end of the task `subject`, and returns until when that should wait for it.
    pub fn add_end(
        &mut self,
        subject: Subject,
        job: RecordedJob,
        advised_on: Option<String>,
        now: Timestamp,
    ) -> Timestamp {
        let (uid, held_until) = (Arc::<str>::from(job.uid.as_str()), now + LONGEST_HOLD);
        self.ends.insert(uid.clone(), AddedEnd { advised_on, held_until: Some(held_until) });
        self.incomplete.push((job, Envelope { added: now, end_of: Some((subject, uid)) }));
        self.has_news.notify_one();
        held_until
    }

    /// Adds a fact that nothing waits for.
    pub fn add(&mut self, job: RecordedJob, now: Timestamp) {
        self.incomplete.push((job, Envelope { added: now, end_of: None }));
    }

    /// Forgets a task that is gone, and returns whether its end had been added.
    pub fn forget(&mut self, uid: &str) -> bool {
        self.ends.remove(uid).is_some()
    }

    /// Says which tasks exist. One that lost its finalizer and was deleted while no operator ran has no other end.
    pub fn add_roll_call(&mut self, uids: BTreeSet<String>, now: Timestamp) {
        let (mut rest, mut first) = (uids.into_iter().peekable(), String::new());
        loop {
            let uids: BTreeSet<_> = rest.by_ref().take(UIDS_IN_ROLL_CALL).collect();
            let is_last = rest.peek().is_none();
            let last = match uids.last() {
                Some(last) if !is_last => last.clone(),
                _ => char::MAX.to_string(),
            };
            // The next part begins just after this one's last UID.
            let first = std::mem::replace(&mut first, format!("{last} "));
            self.push(Fact::RollCall { at: now, first, last, uids }, Envelope { added: now, end_of: None });
            if is_last {
                return;
            }
        }
    }

    /// Makes ready what has been seen since the last call. Of pods, the service sees the starts itself.
    pub fn gather(&mut self, catalog: &Catalog, now: Timestamp) {
        for pod in self.witness.take_news(catalog, now).into_iter().filter(|pod| pod.end.is_some()) {
            self.push(Fact::Pod(pod.into()), Envelope { added: now, end_of: None });
        }
        for (mut job, envelope) in std::mem::take(&mut self.incomplete) {
            let waited = now.duration_since(envelope.added);
            if self.witness.namespaces.complete(&mut job.account, job.submitted, catalog, waited) {
                self.witness.namespaces.correct_end(&mut job);
                self.push(Fact::Job(job.into()), envelope);
            } else {
                self.incomplete.push((job, envelope));
            }
        }
        let long_ago = now - STANDBY_KEEPS;
        if self.last_led < long_ago {
            self.ready.retain(|(_, envelope)| envelope.added > long_ago);
        }
    }

    fn push(&mut self, fact: Fact, envelope: Envelope) {
        let is_stuck = self.last_led.duration_since(self.last_progress) > STUCK_AFTER;
        if self.ready.len() < MOST_FACTS || !is_stuck {
            self.ready.push_back((fact, envelope));
        } else {
            METRICS.facts_dropped.inc();
        }
    }

    /// This replica leads from now on. As a standby it may have dropped ends that it had added while it last led.
    pub fn begin_leading(&mut self, now: Timestamp) {
        self.ends.clear();
        (self.last_led, self.last_progress) = (now, now);
    }

    /// The first facts, up to `most`. There are none while the mailbox is full.
    pub fn next_facts(&mut self, most: usize, now: Timestamp) -> Vec<Fact> {
        self.last_led = now;
        if self.bytes_in_mailbox() >= MOST_BYTES_IN_MAILBOX {
            return Vec::new();
        }
        self.ready.iter().take(most).map(|(fact, _)| fact.clone()).collect()
    }

    /// The first `count` facts are in a batch. Returns the tasks that were waiting for that.
    pub fn note_posted(&mut self, count: usize) -> Vec<Subject> {
        if count > 0 || self.ready.is_empty() {
            self.last_progress = self.last_led;
        }
        let mut released = Vec::new();
        for (_, Envelope { added, end_of }) in self.ready.drain(..count.min(self.ready.len())) {
            let Some((subject, uid)) = end_of else { continue };
            // The task may wait for a later end by now, with other advice.
            if let Some(end) =
                self.ends.get_mut(&uid).filter(|end| end.held_until == Some(added + LONGEST_HOLD))
            {
                end.held_until = None;
                released.push(subject);
            }
        }
        released
    }

    pub fn see_batch(&mut self, key: Key, batch: Option<WaitingBatch>) {
        match batch {
            Some(batch) => self.mailbox.insert(key, batch),
            None => self.mailbox.remove(&key),
        };
    }

    pub fn bytes_in_mailbox(&self) -> u64 {
        self.mailbox.values().map(|batch| batch.bytes + BYTES_OF_METADATA).sum()
    }

    /// When the oldest fact that has not been stored was posted, or else gathered.
    pub fn oldest_unstored(&self) -> Option<Timestamp> {
        let in_memory = self.ready.front().map(|(_, envelope)| envelope.added);
        self.mailbox.values().map(|batch| batch.created).chain(in_memory).min()
    }
}

#[cfg(test)]
mod tests {
    use thorq_records::Account;
    use thorq_runtime::write::Kind;

    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(1000 + second).unwrap()
    }

    fn key(name: &str) -> Key {
        Key { namespace: "".into(), name: name.into() }
    }

    fn add_end(outbox: &mut Outbox, uid: &str, now: Timestamp) {
        let account = Account { project: "default".into(), ..Account::default() };
        let job = RecordedJob { uid: uid.into(), account, ..RecordedJob::default() };
        outbox.add_end((Kind::Job, key(uid)), job, Some("none".into()), now);
        outbox.gather(&Catalog::default(), now);
    }

    #[test]
    fn a_task_waits_until_its_end_is_posted_and_again_for_new_advice() {
        let mut outbox = Outbox::default();
        add_end(&mut outbox, "a", at(0));
        assert_eq!(outbox.delivery("a", None, at(1)), Delivery::OnItsWay(at(5)));
        assert_eq!(outbox.next_facts(10, at(1)).len(), 1);
        assert_eq!(outbox.note_posted(1), [(Kind::Job, key("a"))]);
        assert_eq!(outbox.delivery("a", Some("none"), at(1)), Delivery::Done);
        assert_eq!(outbox.delivery("a", Some("corrected"), at(1)), Delivery::Missing);
    }

    #[test]
    fn a_full_mailbox_holds_no_task_for_long_and_the_leader_keeps_the_facts_for_hours() {
        let mut outbox = Outbox::default();
        outbox.see_batch(key("big"), Some(WaitingBatch { bytes: MOST_BYTES_IN_MAILBOX, created: at(-60) }));
        add_end(&mut outbox, "a", at(0));
        assert_eq!(outbox.delivery("a", None, at(5)), Delivery::Done);
        for minute in 0..600 {
            assert_eq!(outbox.next_facts(10, at(60 * minute)), []);
            outbox.gather(&Catalog::default(), at(60 * minute));
        }
        assert_eq!(outbox.oldest_unstored(), Some(at(-60)));
        outbox.see_batch(key("big"), None);
        assert_eq!(outbox.next_facts(10, at(36_000)).len(), 1);
    }

    #[test]
    fn a_standby_keeps_what_it_saw_in_the_last_two_minutes() {
        let mut outbox = Outbox::default();
        add_end(&mut outbox, "old", at(0));
        add_end(&mut outbox, "recent", at(130));
        outbox.begin_leading(at(140));
        assert!(matches!(&outbox.next_facts(10, at(140))[..], [Fact::Job(job)] if job.uid == "recent"));
    }

    #[test]
    fn the_parts_of_a_roll_call_cover_every_uid_once() {
        let mut outbox = Outbox::default();
        outbox.add_roll_call((0..25_000).map(|nth| format!("{:06}", 2 * nth)).collect(), at(0));
        let parts = outbox.next_facts(10, at(0));
        assert_eq!(parts.len(), 3);
        for (uid, exists) in
            [("000000", true), ("019998", true), ("019999", false), ("020000", true), ("f", false)]
        {
            let answers = parts.iter().filter_map(|part| match part {
                Fact::RollCall { first, last, uids, .. } if (&**first..=last).contains(&uid) => {
                    Some(uids.contains(uid))
                }
                _ => None,
            });
            assert_eq!(answers.collect::<Vec<_>>(), [exists], "{uid}");
        }
    }
}
