//! The rules of the vocabulary: defaults, conflicts, and whose priority wins.

use jiff::Timestamp;
use kube::ResourceExt;
use kube::core::DeserializeGuard;
use serde_json::{Value, json};
use thorq_crds::catalog::{Catalog, Entry};
use thorq_crds::names::{Meta, annotation, to_stamp};
use thorq_crds::task::{Ending, PriorityEdit, Revision, Task};
use thorq_crds::*;
use thorq_policy::{Priority, Seconds};

fn read<K: kube::Resource + serde::de::DeserializeOwned>(name: &str, spec: Value) -> DeserializeGuard<K> {
    serde_json::from_value(json!({"metadata": {"name": name}, "spec": spec})).unwrap()
}

fn queue(name: &str, more: Value) -> (String, Entry<ThorQueue, QueueTerms>) {
    let mut spec = json!({"workers": 4, "worker": {"cpus": 0.5, "rowMemory": "256Mi"}});
    spec.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    (name.into(), read(name, spec).into())
}

fn pool(name: &str, labels: Value) -> (String, Entry<WorkerPool>) {
    (name.into(), read(name, json!({"nodeSelector": {"matchLabels": labels}})).into())
}

#[test]
fn a_queue_fills_in_its_defaults() {
    let terms = queue("q", json!({"walltime": {"max": "10m"}})).1.verdict.unwrap();
    assert_eq!(terms.queue.memory.to_string(), "285Mi");
    assert_eq!((terms.queue.worker_hour, terms.queue.spill_penalty), (0.5, 10.0));
    assert_eq!(terms.default_walltime, Seconds(600));
    let by_memory = queue("q", json!({"worker": {"cpus": 1, "memory": "1G"}})).1.verdict.unwrap();
    assert_eq!(by_memory.queue.row_memory.to_string(), "900M");
}

#[test]
fn a_malformed_queue_names_its_field() {
    let problem = queue("q", json!({"worker": {"cpus": 1, "memory": "99Ei"}})).1.verdict.unwrap_err();
    assert!(problem.starts_with("spec.worker.memory: "), "{problem}");
    let typo = "{kind: ThorQueue, metadata: {name: q}, spec: {workers: 1, worker: {cpus: 1}, cost: {workerhour: 1}}}";
    let problem = manifests::Manifests::parse(typo).unwrap().read::<ThorQueue>().unwrap_err().to_string();
    assert_eq!(problem, "ThorQueue q: unknown field spec.cost.workerhour");
}

#[test]
fn the_first_name_wins_and_the_loser_is_told() {
    let selecting = |labels: Value| json!({"podSelector": {"matchLabels": labels}});
    let queues = [
        queue("a", json!({"default": true})),
        queue("b", json!({"default": true})),
        queue("c", selecting(json!({"app": "x"}))),
        queue("d", selecting(json!({"app": "x", "size": "big"}))),
        queue("e", selecting(json!({"app": "y"}))),
        queue("f", json!({"pool": "gone"})),
    ];
    let catalog =
        Catalog { queues: queues.into(), pools: [pool("default", json!({}))].into(), ..Catalog::default() };
    let reasons: Vec<_> =
        catalog.sound_queues().map(|(queue, _)| catalog.queue_readiness(queue).reason).collect();
    assert_eq!(reasons, ["Active", "DefaultConflict", "Active", "SelectorConflict", "Active", "PoolMissing"]);
    assert_eq!(catalog.default_queue().unwrap().1.queue.name, "a");
}

#[test]
fn an_empty_selector_gets_only_the_nodes_that_no_pool_claims() {
    let pools = [pool("all", json!({})), pool("gpu", json!({"gpu": "1"})), pool("gpu2", json!({"gpu": "1"}))];
    let catalog = Catalog { pools: pools.into(), ..Catalog::default() };
    assert_eq!(catalog.pool_of_node(&[("gpu".into(), "1".into())].into()).unwrap().name_any(), "gpu");
    assert_eq!(catalog.pool_of_node(&[].into()).unwrap().name_any(), "all");
}

fn edit(level: Priority, generation: i64) -> PriorityEdit {
    PriorityEdit {
        level: Some(level),
        group: Some(Revision { uid: "g".into(), generation }),
        ..Default::default()
    }
}

/// A group that was set to `high` in generation 2, and has had another field edited since.
fn group() -> TaskGroup {
    let mut group =
        TaskGroup::new("g", TaskGroupSpec { priority: Some(Priority::High), ..Default::default() });
    (group.metadata.uid, group.metadata.generation) = (Some("g".into()), Some(3));
    group.metadata.set_annotation(annotation::PRIORITY_EDIT, to_stamp(&edit(Priority::High, 2)));
    group
}

fn low_task(seen: i64) -> Task {
    Task { labelled: Priority::Low, edit: Some(edit(Priority::Low, seen)), ..Task::default() }
}

#[test]
fn the_later_edit_wins() {
    let now = Timestamp::UNIX_EPOCH;
    assert_eq!(low_task(1).priority(Some(&group()), now), Priority::High);
    assert_eq!(low_task(2).priority(Some(&group()), now), Priority::Low);
    let mut changed_unstamped = group();
    changed_unstamped.spec.priority = Some(Priority::Highest);
    assert_eq!(low_task(2).priority(Some(&changed_unstamped), now), Priority::Highest);
    assert_eq!(
        Task { labelled: Priority::Lowest, ..low_task(1) }.priority(Some(&group()), now),
        Priority::Lowest
    );
}

#[test]
fn a_group_change_skips_finished_and_overdue_tasks() {
    let now = Timestamp::UNIX_EPOCH;
    assert_eq!(
        Task { ending: Some(Ending::Failed), ..low_task(1) }.priority(Some(&group()), now),
        Priority::Low
    );
    assert_eq!(Task { deadline: Some(now), ..low_task(1) }.priority(Some(&group()), now), Priority::Low);
}
