//! Why a job is held, in words for its user.

use std::fmt;
use std::sync::Arc;

use foldhash::HashMap;
use jiff::Timestamp;
use thorq_crds::names::annotation;
use thorq_engine::explain::dependency_cycles;
use thorq_engine::job::{JobId, Prerequisites};
use thorq_engine::state::State;
use thorq_runtime::write::Target;

use crate::index::{Index, JobDetails, time, undecided};

/// How many of its dependencies, or of the jobs on a cycle, a reason names.
const MOST_NAMED: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Held {
    ByPerson {
        is_admin: bool,
    },
    Until(Timestamp),
    /// `named` has the first few, as in `job/prep to succeed`.
    After {
        named: Vec<String>,
        count: usize,
        until: Option<Timestamp>,
    },
    Cycle(Arc<str>),
    NeverSatisfied(Arc<str>),
}

/// For each job that waits for a cycle of dependencies, that cycle in words.
pub struct Cycles(HashMap<JobId, Arc<str>>);

impl Cycles {
    pub fn of(state: &State, index: &Index) -> Self {
        let name = |&job: &JobId| {
            let Target { kind, key, .. } = &index.details(job)?.tasks[0];
            Some(format!("{}/{}", kind.to_string().to_lowercase(), key.name))
        };
        let in_words = |cycle: &[JobId]| {
            let mut names: Vec<_> = cycle.iter().take(MOST_NAMED).filter_map(name).collect();
            names.extend((cycle.len() > MOST_NAMED).then(|| format!("{} more", cycle.len() - MOST_NAMED)));
            names.extend(name(&cycle[0]));
            names.join(" -> ").into()
        };
        Self(dependency_cycles(state).into_iter().map(|(job, cycle)| (job, in_words(&cycle))).collect())
    }
}

impl Held {
    pub fn by_prerequisites(needs: &Prerequisites, id: JobId, job: &JobDetails, cycles: &Cycles) -> Self {
        let undecided = undecided(job.controls.iter().map(Arc::as_ref));
        let named = undecided.into_iter().take(MOST_NAMED).map(ToString::to_string).collect();
        match (cycles.0.get(&id), needs.after.len(), needs.not_before.and_then(time)) {
            (Some(cycle), ..) => Self::Cycle(cycle.clone()),
            (None, 0, Some(date)) => Self::Until(date),
            (None, count, until) => Self::After { named, count, until },
        }
    }

    /// Whether only an edit can ever let it start.
    pub fn is_hopeless(&self) -> bool {
        matches!(self, Self::Cycle(_) | Self::NeverSatisfied(_))
    }

    /// In a few words, with no name from the job's namespace.
    pub fn summary(&self) -> String {
        match self {
            Self::ByPerson { is_admin: false } => "It is on hold".into(),
            Self::ByPerson { is_admin: true } => "An administrator has put it on hold".into(),
            Self::Until(date) => format!("It is held until {date}"),
            Self::After { count: 1, .. } => "It is held for 1 dependency".into(),
            Self::After { count, .. } => format!("It is held for {count} dependencies"),
            Self::Cycle(_) => "It is held by a cycle of dependencies".into(),
            Self::NeverSatisfied(_) => {
                "DependencyNeverSatisfied: what it waits for can never come about".into()
            }
        }
    }
}

impl fmt::Display for Held {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (hold, after) = (annotation::HOLD, annotation::AFTER);
        match self {
            Self::ByPerson { is_admin: false } => {
                write!(f, "It is on hold until the annotation {hold} is removed, as thorq unhold does")
            }
            Self::ByPerson { is_admin: true } => {
                write!(f, "{}. To lift that takes the verb hold on its queue", self.summary())
            }
            Self::Until(_) => f.write_str(&self.summary()),
            Self::After { named, count, until } => {
                write!(f, "It is held, and waits for {}", named.join(", and for "))?;
                if *count > named.len() {
                    write!(f, ", and for {} more", count - named.len())?;
                }
                until.iter().try_for_each(|date| write!(f, ", and until {date}"))
            }
            Self::Cycle(cycle) => write!(
                f,
                "{}, in which each waits for the next: {cycle}. Change the annotation {after} on one of those",
                self.summary()
            ),
            Self::NeverSatisfied(why) => {
                write!(f, "DependencyNeverSatisfied: {why}. Delete it, or change its annotation {after}")
            }
        }
    }
}
