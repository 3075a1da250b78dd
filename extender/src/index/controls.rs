//! What the engine is told of a job's holds and dependencies.

use std::sync::Arc;

use foldhash::HashSet;
use jiff::Timestamp;
use smallvec::SmallVec;
use thorq_crds::controls::{Controls, Hold};
use thorq_crds::dependency::{Condition, Dependency};
use thorq_engine::job::{Blocker, Milestone, Prerequisites, TaskName};
use thorq_runtime::catalog::Declared;
use thorq_runtime::watch::Key;
use thorq_runtime::write::Kind;

use super::ids::{instant, stable_hash};
use super::member::TaskRef;

fn name_of(kind_and_group: (&str, &str), beside: &Key, name: &str) -> TaskName {
    TaskName(stable_hash((kind_and_group, &*beside.namespace, name)))
}

/// The names of `tasks`, and then those of their groups.
pub fn names(tasks: &[TaskRef]) -> SmallVec<[TaskName; 2]> {
    let own =
        |task: &TaskRef| name_of(task.target.kind.name_and_group(), &task.target.key, &task.target.key.name);
    let of_group = |task: &TaskRef| {
        Some(name_of(Kind::TaskGroup.name_and_group(), &task.target.key, task.task.group.as_ref()?))
    };
    tasks.iter().map(own).chain(tasks.iter().filter_map(of_group)).collect()
}

pub fn controls_of<'a>(tasks: &[TaskRef<'a>]) -> impl Iterator<Item = &'a Controls> {
    tasks.iter().filter_map(|task| task.controls.map(Arc::as_ref))
}

/// The dependencies that nothing has decided yet. One that a gang's members share comes once.
pub fn undecided<'a>(of_tasks: impl Iterator<Item = &'a Controls>) -> Vec<&'a Dependency> {
    let mut seen = HashSet::default();
    of_tasks
        .flat_map(Controls::undecided)
        .filter(|each| seen.insert((each.condition, &each.kind, &each.name)))
        .collect()
}

pub fn is_on_a_group(dependency: &Dependency) -> bool {
    (&*dependency.kind, &*dependency.group) == Kind::TaskGroup.name_and_group()
}

/// What holds the job of `tasks`, if anything does. A gang is held by whatever holds one of its members.
/// `is_blocked` says whether it would be kept from the queue even without that.
pub fn hold_on(tasks: &[TaskRef], is_blocked: bool, declared: &Declared, now: Timestamp) -> Option<Blocker> {
    if let Some(why_never) = controls_of(tasks).find_map(Controls::why_never) {
        return Some(Blocker::NeverSatisfied(why_never.into()));
    }
    if let Some(hold) = controls_of(tasks).filter_map(|controls| controls.switches.hold).max() {
        return Some(Blocker::OnHold { by_admin: hold == Hold::Admin });
    }
    let beside = &tasks[0].target.key;
    let awaited = |dependency: &Dependency| {
        let name = name_of((&dependency.kind, &dependency.group), beside, &dependency.name);
        let group = || declared.group_of(beside, &Some(dependency.name.clone()));
        let may_grow = is_on_a_group(dependency) && group().is_none_or(|group| !group.spec.sealed);
        match dependency.condition {
            Condition::Started => (name, Milestone::Start),
            Condition::Succeeded | Condition::Ended if !may_grow => (name, Milestone::End),
            _ => (name, Milestone::Unforeseeable),
        }
    };
    let after: Vec<_> = undecided(controls_of(tasks)).into_iter().map(awaited).collect();
    let date = controls_of(tasks).filter_map(|controls| controls.not_before).max().filter(|&date| date > now);
    (date.is_some() || !after.is_empty()).then(|| {
        let not_before = date.map(instant);
        Blocker::Prerequisites(Arc::new(Prerequisites {
            not_before,
            after,
            are_all_that_holds_it: !is_blocked,
        }))
    })
}
