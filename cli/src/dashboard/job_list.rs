//! Searches, filters and sorts the running and waiting jobs.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::ops::Range;

use jiff::Timestamp;
use thorq_crds::api::{Job, Plan};
use thorq_policy::Priority;

use super::query::{BadQuery, Query};
use super::tasks::{Task, TaskIndex};
use crate::select::State;

/// The parameters that choose among jobs.
pub const FILTERS: [&str; 9] =
    ["search", "state", "namespace", "user", "project", "pool", "queue", "priority", "node"];

/// A job that the user may see, with the first of its tasks.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub job: &'a Job,
    pub task: &'a Task,
    /// In the plan's list.
    place: usize,
}

impl Row<'_> {
    pub fn start(&self) -> Option<Timestamp> {
        self.job.started.or(self.job.expected_start)
    }
}

type Field = for<'a> fn(&Row<'a>) -> &'a str;

/// In the plan's order.
pub fn visible<'a>(plan: &'a Plan, tasks: &'a TaskIndex) -> Vec<Row<'a>> {
    let row = |(place, job)| Some(Row { job, task: tasks.of_job(job).next()?, place });
    plan.jobs.iter().enumerate().filter_map(row).collect()
}

/// The words of a query's search, in lower case. A job must have them all.
pub fn search_words(query: &Query) -> Vec<String> {
    query.get("search").unwrap_or_default().split_whitespace().map(str::to_lowercase).collect()
}

/// Leaves those of `rows` that `query` chooses. `projects` are the one that it names, and those below that.
pub fn filter(
    rows: &mut Vec<Row>,
    query: &Query,
    projects: Option<&[String]>,
    plan: &Plan,
    tasks: &TaskIndex,
) -> Result<(), BadQuery> {
    let exact: [(&str, Field); 5] = [
        ("namespace", |row| &row.task.target.key.namespace),
        ("user", |row| &row.task.user),
        ("pool", |row| &row.job.pool),
        ("queue", |row| &row.job.queue),
        ("priority", |row| &row.job.priority),
    ];
    for (name, value_of) in exact {
        if let Some(wanted) = query.get(name) {
            rows.retain(|row| value_of(row) == wanted);
        }
    }
    if let Some(projects) = projects.map(|names| names.iter().collect::<HashSet<_>>()) {
        rows.retain(|row| projects.contains(&row.job.project));
    }
    if let Some(state) = query.choice::<State>("state")? {
        rows.retain(|row| state.includes(row.job));
    }
    if let Some(node) = query.get("node") {
        let place = plan.pools.iter().find_map(|pool| {
            Some((&pool.name, pool.nodes.iter().position(|each| each.name == node)? as u32))
        });
        rows.retain(|row| place.is_some_and(|(pool, node)| has_room_on(row.job, pool, node)));
    }
    for word in search_words(query) {
        rows.retain(|row| has_word(row, &word, tasks));
    }
    Ok(())
}

/// Whether it has room on the node, or is expected to.
fn has_room_on(job: &Job, pool: &str, node: u32) -> bool {
    job.spans_in(pool).any(|span| span.nodes.iter().any(|&(own, _)| own == node))
}

fn has_word(Row { job, task, .. }: &Row, word: &str, tasks: &TaskIndex) -> bool {
    let in_other_tasks =
        || job.tasks.len() > 1 && tasks.of_job(job).any(|task| task.search_text.contains(word));
    task.search_text.contains(word)
        || job.project.contains(word)
        || job.queue.contains(word)
        || job.summary.as_ref().is_some_and(|summary| summary.to_lowercase().contains(word))
        || in_other_tasks()
}

/// A column that the list can be sorted by.
#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Column {
    Job,
    /// The running jobs, and then the waiting ones by their positions.
    #[default]
    State,
    Namespace,
    User,
    Project,
    Queue,
    Priority,
    Pods,
    Submitted,
    Start,
    End,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Order {
    #[default]
    Ascending,
    Descending,
}

/// The rows that would be at the places `shown` if all were sorted. That takes much less time than sorting all.
pub fn sorted_page<'r, 'a>(
    rows: &'r mut [Row<'a>],
    shown: Range<usize>,
    column: Column,
    order: Order,
) -> &'r [Row<'a>] {
    let by_column =
        |one: &Row, other: &Row| compare(one, other, column, order).then(one.place.cmp(&other.place));
    if shown.end < rows.len() {
        rows.select_nth_unstable_by(shown.end, by_column);
    }
    if !shown.is_empty() {
        rows[..shown.end].select_nth_unstable_by(shown.start, by_column);
    }
    let page = &mut rows[shown];
    page.sort_unstable_by(by_column);
    page
}

/// In either order, a time that is not known comes after all others.
fn compare(one: &Row, other: &Row, column: Column, order: Order) -> Ordering {
    let directed =
        |ordering: Ordering| if order == Order::Descending { ordering.reverse() } else { ordering };
    let by_time = |one: Option<Timestamp>, other: Option<Timestamp>| {
        one.is_none().cmp(&other.is_none()).then(directed(one.cmp(&other)))
    };
    let level = |row: &Row| row.job.priority.parse::<Priority>().ok();
    match column {
        Column::Job => directed(alphanumeric_sort::compare_str(&one.task.title, &other.task.title)),
        Column::State => directed(one.job.position.cmp(&other.job.position)),
        Column::Namespace => directed(one.task.target.key.namespace.cmp(&other.task.target.key.namespace)),
        Column::User => directed(one.task.user.cmp(&other.task.user)),
        Column::Project => directed(one.job.project.cmp(&other.job.project)),
        Column::Queue => directed(one.job.queue.cmp(&other.job.queue)),
        Column::Priority => directed(level(one).cmp(&level(other))),
        Column::Pods => directed(one.job.pods.cmp(&other.job.pods)),
        Column::Submitted => directed(one.job.submitted.cmp(&other.job.submitted)),
        Column::Start => by_time(one.start(), other.start()),
        Column::End => by_time(one.job.expected_end, other.job.expected_end),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use thorq_runtime::write::Kind;

    use super::*;

    /// 1,000 jobs. The first ten run, every seventh is another namespace's, and starts are known for 500.
    fn cluster() -> (Plan, TaskIndex) {
        let (mut plan, mut tasks) = (Plan::default(), TaskIndex::default());
        for nth in 0..1000u32 {
            let queue = json!({"name": "q", "workers": 1, "workersPerPod": 1, "milliCpus": 1, "memory": 1,
                "rowMemory": 1, "workerHour": 1, "jobHour": 0, "spillPenalty": 1});
            let admission = json!({"submitted": "2027-01-01T00:00:00Z", "submitter": format!("User-{}", nth % 3),
                "queue": queue, "pool": "p", "walltimeSec": 60, "walltimeStated": true, "enforce": "Never",
                "gangSize": 1, "container": "main"});
            let object = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {
                "name": format!("job-{nth}"), "namespace": "own", "uid": nth.to_string(),
                "labels": {"app": if nth % 100 == 1 { "render" } else { "etl" }},
                "annotations": {"thorq.dev/admission": admission.to_string()}}});
            let task = Task::of(Kind::Job, &serde_json::from_value(object).unwrap()).unwrap();
            plan.jobs.push(Job {
                tasks: vec![if nth % 7 == 0 { "hidden".into() } else { tasks.insert(task) }],
                priority: ["low", "highest", "medium"][nth as usize % 3].into(),
                position: nth.checked_sub(9).filter(|&position| position > 0),
                expected_start: (nth < 500).then(|| Timestamp::from_second(nth.into()).unwrap()),
                summary: (nth == 11).then(|| "Has a reservation".into()),
                ..Job::default()
            });
        }
        (plan, tasks)
    }

    fn listed(query: &str) -> Vec<u32> {
        let ((plan, tasks), query) = (cluster(), Query::parse(query));
        let mut rows = visible(&plan, &tasks);
        filter(&mut rows, &query, None, &plan, &tasks).unwrap();
        let (column, order) = (query.choice("sort").unwrap(), query.choice("order").unwrap());
        let (all, mut numbers) = (rows.len(), Vec::new());
        for first in (0..all).step_by(300) {
            let shown = first..all.min(first + 300);
            let page = sorted_page(&mut rows, shown, column.unwrap_or_default(), order.unwrap_or_default());
            numbers.extend(page.iter().map(|row| row.task.title["job-".len()..].parse::<u32>().unwrap()));
        }
        numbers
    }

    #[test]
    fn every_word_of_a_search_must_be_in_a_name_a_label_the_user_or_the_reason() {
        assert_eq!(listed("search=job-998"), [998]);
        assert_eq!(listed("search=+RENDER++user-2+"), [101, 401, 701]);
        assert_eq!(listed("search=has+reservation"), [11]);
        assert_eq!(listed("search=job-994"), [0; 0], "it is another namespace's");
    }

    #[test]
    fn filters_add_up() {
        assert_eq!(listed("state=running&user=User-1&priority=highest&queue="), [1, 4]);
        assert_eq!(listed("namespace=other"), [0; 0]);
    }

    #[test]
    fn names_sort_by_their_numbers_levels_by_urgency_and_unknown_times_come_last() {
        assert!(
            listed("sort=job&order=descending").into_iter().eq((0..1000).rev().filter(|nth| nth % 7 != 0))
        );
        assert_eq!(listed("sort=priority")[..3], [3, 6, 9]);
        assert_eq!(listed("sort=priority&order=descending")[..2], [1, 4]);
        assert_eq!(listed("sort=start&order=descending")[..2], [499, 498]);
        assert_eq!(listed("sort=start").last(), Some(&999));
    }
}
