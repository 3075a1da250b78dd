//! What a job waits for: the annotation `thorq.dev/after`, and what has become of each of its entries.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// The most entries that one job may have. To wait for more jobs, it can wait for their TaskGroup.
pub const MOST_DEPENDENCIES: usize = 256;

const EXAMPLE: &str = "prep, failed:check, ended:taskgroup/load";

/// What must become of another task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Condition {
    /// It did its work.
    Succeeded,
    /// It ended in any other way.
    Failed,
    /// Either of those.
    Ended,
    /// One of its pods has been bound to a node.
    Started,
}

/// How far a task has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// One of its pods has been bound to a node.
    pub has_started: bool,
    /// None while it waits or runs.
    pub end: Option<Fate>,
}

/// What became of a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Fate {
    /// One of its pods was bound to a node.
    Started,
    /// It did its work.
    Succeeded,
    /// It did not.
    Failed,
    /// It was deleted before it had ended.
    Deleted,
}

/// One entry of the annotation.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Dependency {
    /// What is waited for.
    pub condition: Condition,
    /// The other task's kind, such as `Job`.
    pub kind: String,
    /// That kind's API group.
    pub group: String,
    /// Its name, in the namespace of the job that waits.
    pub name: String,
    /// What decided it, and when. That is final.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outcome: Option<(Fate, Timestamp)>,
}

impl Condition {
    const WORDS: [(&str, Self); 4] = [
        ("succeeded", Self::Succeeded),
        ("failed", Self::Failed),
        ("ended", Self::Ended),
        ("started", Self::Started),
    ];

    /// What decides it for a task that has come so far, if anything does yet.
    pub fn decided_by(self, progress: Progress) -> Option<Fate> {
        if self == Self::Started && progress.has_started { Some(Fate::Started) } else { progress.end }
    }

    fn is_met_by(self, fate: Fate) -> bool {
        match self {
            Self::Succeeded => fate == Fate::Succeeded,
            Self::Failed => matches!(fate, Fate::Failed | Fate::Deleted),
            Self::Ended => fate != Fate::Started,
            Self::Started => matches!(fate, Fate::Started | Fate::Succeeded),
        }
    }
}

impl Dependency {
    /// Reads the annotation. `kind_named` gives the kind and the group for a word such as `jobset`, or else
    /// the words that there are.
    pub fn parse_all(
        text: &str,
        kind_named: impl Fn(&str) -> Result<(String, String), String>,
    ) -> Result<Vec<Self>, String> {
        let mut all = Vec::new();
        for entry in text.split([',', '\n']).map(str::trim).filter(|entry| !entry.is_empty()) {
            let dependency = Self::parse(entry, &kind_named)?;
            if !all.contains(&dependency) {
                all.push(dependency);
            }
            if all.len() > MOST_DEPENDENCIES {
                return Err(format!(
                    "a job can wait for at most {MOST_DEPENDENCIES} others; put them in a TaskGroup, and name taskgroup/NAME"
                ));
            }
        }
        Ok(all)
    }

    fn parse(
        entry: &str,
        kind_named: impl Fn(&str) -> Result<(String, String), String>,
    ) -> Result<Self, String> {
        let (word, task) = entry.split_once(':').unwrap_or(("succeeded", entry));
        let known = Condition::WORDS.iter().find(|(known, _)| known.eq_ignore_ascii_case(word.trim()));
        let &(_, condition) = known.ok_or_else(|| {
            format!("{word:?} is no condition; use succeeded, failed, ended or started, as in {EXAMPLE:?}")
        })?;
        let (kind, name) = task.trim().split_once('/').unwrap_or(("job", task.trim()));
        let is_of_a_name = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
        if !(1..=253).contains(&name.len()) || !name.chars().all(is_of_a_name) {
            return Err(format!(
                "{name:?} is no name in this namespace; put commas between the entries, as in {EXAMPLE:?}"
            ));
        }
        let (kind, group) =
            kind_named(kind).map_err(|kinds| format!("thorq knows no kind {kind:?}; use one of: {kinds}"))?;
        Ok(Self { condition, kind, group, name: name.into(), outcome: None })
    }

    /// When it came about, if it has.
    pub fn met_at(&self) -> Option<Timestamp> {
        self.outcome.filter(|&(fate, _)| self.condition.is_met_by(fate)).map(|(_, at)| at)
    }

    /// Why it can never come about, if that is so: `job/prep has failed`.
    pub fn why_never(&self) -> Option<String> {
        let (fate, _) = self.outcome.filter(|&(fate, _)| !self.condition.is_met_by(fate))?;
        let words = match (fate, self.condition) {
            (Fate::Deleted, _) => "was deleted before it had ended",
            (_, Condition::Started) => "has ended without starting",
            (Fate::Failed, _) => "has failed",
            _ => "has succeeded",
        };
        Some(format!("it waits for {self}, which {words}"))
    }

    /// The other task, as kubectl names it.
    pub fn task(&self) -> String {
        format!("{}/{}", self.kind.to_lowercase(), self.name)
    }
}

/// Words that follow "waits for": `job/prep to succeed`.
impl fmt::Display for Dependency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match self.condition {
            Condition::Succeeded => "succeed",
            Condition::Failed => "fail",
            Condition::Ended => "end",
            Condition::Started => "start",
        };
        write!(f, "{} to {verb}", self.task())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Vec<Dependency>, String> {
        Dependency::parse_all(text, |word| match word {
            "job" | "taskgroup" => Ok((word.into(), String::new())),
            _ => Err("job, taskgroup".into()),
        })
    }

    #[test]
    fn a_list_is_read_as_people_type_it() {
        let read = parse(" prep,\nFailed: check, ended:taskgroup/load, prep,").unwrap();
        let words: Vec<_> = read.iter().map(Dependency::to_string).collect();
        assert_eq!(words, ["job/prep to succeed", "job/check to fail", "taskgroup/load to end"]);
    }

    #[test]
    fn a_wrong_entry_is_refused_with_what_would_work() {
        let many: Vec<_> = (0..=MOST_DEPENDENCIES).map(|nth| format!("job{nth}")).collect();
        for (text, advice) in [
            ("afterok:prep", "use succeeded, failed, ended or started"),
            ("prep check", "put commas between"),
            ("failed:", "put commas between"),
            ("team/prep", "use one of: job, taskgroup"),
            (&many.join(","), "put them in a TaskGroup"),
        ] {
            assert!(parse(text).unwrap_err().contains(advice), "{text}");
        }
    }

    #[test]
    fn each_condition_is_met_or_refuted_by_each_end() {
        let is_met = |condition: Condition, has_started, end| {
            let fate = condition.decided_by(Progress { has_started, end })?;
            Some(condition.is_met_by(fate))
        };
        let each =
            |has_started, end| Condition::WORDS.map(|(_, condition)| is_met(condition, has_started, end));
        let (yes, no) = (Some(true), Some(false));
        assert_eq!(each(false, None), [None; 4]);
        assert_eq!(each(true, None), [None, None, None, yes]);
        assert_eq!(each(true, Some(Fate::Succeeded)), [yes, no, yes, yes]);
        assert_eq!(each(true, Some(Fate::Failed)), [no, yes, yes, yes]);
        assert_eq!(each(false, Some(Fate::Deleted)), [no, yes, yes, no]);
    }
}
