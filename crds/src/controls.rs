//! What people have asked of a job besides its terms: to wait, or to run again.
//! `docs/users/controls.md` and `docs/users/dependencies.md` have the rules.

use jiff::Timestamp;
use kube::core::ObjectMeta;
use serde::{Deserialize, Serialize};
use thorq_policy::Seconds;

use crate::dependency::Dependency;
use crate::names::{Meta, annotation};

/// Each is kept until it has had its event, which under load may take a few further edits.
const EDITS_KEPT: usize = 8;

/// Who may lift a hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Hold {
    /// Whoever may edit the job.
    User,
    /// Whoever has the verb `hold` on its queue too.
    Admin,
}

impl Hold {
    /// The annotation's values, in words that follow "is not".
    pub const WORDS: &str = r#""true", "admin" or "false""#;

    /// What a value of the annotation asks for. The outer None is for a value that means nothing.
    pub fn named(text: &str) -> Option<Option<Self>> {
        match text {
            "true" => Some(Some(Self::User)),
            "admin" => Some(Some(Self::Admin)),
            "false" => Some(None),
            _ => None,
        }
    }

    /// The annotation's value for it.
    pub fn as_str(self) -> &'static str {
        if self == Self::Admin { "admin" } else { "true" }
    }
}

/// The two annotations that can be edited while the operator is down, and so may be ahead of the stamp.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Switches {
    /// The job does not start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hold: Option<Hold>,
    /// The number of the run to stop.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requeue: Option<u32>,
}

impl Switches {
    /// As the annotations say. The chart's admission policy refuses values that mean nothing.
    pub fn of(meta: &ObjectMeta) -> Self {
        Self {
            hold: meta.annotation(annotation::HOLD).and_then(Hold::named).flatten(),
            requeue: meta.annotation(annotation::REQUEUE).and_then(|run| run.parse().ok()),
        }
    }
}

/// The stamp on a task that has been held or edited. Stamps outlive upgrades: a new field needs a default.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Controls {
    /// As they were when it was written.
    #[serde(flatten)]
    pub switches: Switches,
    /// When its present hold began.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held_since: Option<Timestamp>,
    /// After a hold or a requeue, the time that it ranks by in place of its submission.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ranks_from: Option<Timestamp>,
    /// It does not start before this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_before: Option<Timestamp>,
    /// Nor before all of these have come about.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<Dependency>,
    /// The last few, the oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub edits: Vec<Edit>,
}

/// Who changed what.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edit {
    /// When.
    pub at: Timestamp,
    /// None if the operator was down.
    pub by: Option<String>,
    /// What.
    pub change: Change,
}

/// One use of a control.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Change {
    /// It was put on hold, or with None let go.
    Hold(Option<Hold>),
    /// The run with this number was to stop.
    Requeue(u32),
    /// The walltime, before and after.
    Walltime(Seconds, Seconds),
    /// The queue, before and after.
    Queue(String, String),
    /// Another annotation, and its new value.
    Annotation(String, Option<String>),
}

impl Controls {
    /// The stamp on a task.
    pub fn of(meta: &ObjectMeta) -> Self {
        meta.stamp(annotation::CONTROLS).unwrap_or_default()
    }

    /// What holds for a task now, without its past edits. None if that is nothing.
    pub fn in_force(meta: &ObjectMeta) -> Option<Self> {
        let controls = Self { switches: Switches::of(meta), edits: Vec::new(), ..Self::of(meta) };
        (controls != Self::default()).then_some(controls)
    }

    /// Records an edit.
    pub fn note(&mut self, change: Change, by: Option<&str>, at: Timestamp) {
        self.edits.push(Edit { at, by: by.map(str::to_owned), change });
        self.edits.drain(..self.edits.len().saturating_sub(EDITS_KEPT));
    }

    /// The dependencies that nothing has decided yet.
    pub fn undecided(&self) -> impl Iterator<Item = &Dependency> {
        self.after.iter().filter(|dependency| dependency.outcome.is_none())
    }

    /// Why the task can never start, if one of its dependencies cannot come about.
    pub fn why_never(&self) -> Option<String> {
        self.after.iter().find_map(Dependency::why_never)
    }

    /// Whether it waits for a date or for a dependency.
    pub fn has_prerequisites(&self, now: Timestamp) -> bool {
        self.not_before > Some(now) || self.after.iter().any(|dependency| dependency.met_at().is_none())
    }

    /// Whether a person, a dependency or a date holds it.
    pub fn is_held(&self, now: Timestamp) -> bool {
        self.switches.hold.is_some() || self.has_prerequisites(now)
    }

    /// The time by which a task that was `submitted` then ranks. Being held in any way earns no rank.
    pub fn rank_time(&self, submitted: Timestamp) -> Timestamp {
        let releases = self.after.iter().filter_map(Dependency::met_at).chain(self.not_before);
        releases.fold(self.ranks_from.unwrap_or(submitted), Timestamp::max)
    }

    /// Records that the hold and the requeue of a task that was `submitted` then are now as `asked`.
    pub fn switch(&mut self, asked: Switches, submitted: Timestamp, by: Option<&str>, now: Timestamp) {
        let before = std::mem::replace(&mut self.switches, asked);
        if asked.hold != before.hold {
            self.note(Change::Hold(asked.hold), by, now);
        }
        if asked.hold.is_some() {
            self.held_since.get_or_insert(now);
        } else if let Some(since) = self.held_since.take() {
            let earned = since.duration_since(self.rank_time(submitted).min(since));
            self.ranks_from = Some(now - earned);
        }
        if let Some(run) = asked.requeue
            && asked.requeue != before.requeue
        {
            self.note(Change::Requeue(run), by, now);
            self.ranks_from = Some(now);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    fn hold_between(controls: &mut Controls, from: i64, to: i64) {
        let held = Switches { hold: Some(Hold::User), requeue: None };
        controls.switch(held, at(0), None, at(from));
        controls.switch(Switches { hold: Some(Hold::Admin), ..held }, at(0), None, at(from + 1));
        controls.switch(Switches::default(), at(0), None, at(to));
    }

    #[test]
    fn a_job_keeps_the_rank_that_it_had_earned_and_earns_none_on_hold() {
        let mut controls = Controls::default();
        hold_between(&mut controls, 100, 1000);
        assert_eq!(controls.rank_time(at(0)), at(900));
        hold_between(&mut controls, 1050, 2000);
        assert_eq!(controls.rank_time(at(0)), at(1850));
    }

    #[test]
    fn a_hold_and_a_date_that_overlap_count_once() {
        for (held_until, expected) in [(300, 500), (800, 800)] {
            let mut controls = Controls { not_before: Some(at(500)), ..Controls::default() };
            hold_between(&mut controls, 100, held_until);
            assert_eq!(controls.rank_time(at(0)), at(expected));
        }
    }

    #[test]
    fn a_requeue_sends_a_job_to_the_back_once() {
        let (mut controls, requeue) = (Controls::default(), Switches { hold: None, requeue: Some(2) });
        controls.switch(requeue, at(0), None, at(70));
        controls.switch(requeue, at(0), None, at(90));
        assert_eq!((controls.rank_time(at(0)), controls.edits.len()), (at(70), 1));
    }
}
