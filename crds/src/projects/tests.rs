//! The tree of projects, on two pools of 100 CPUs and 8 GPUs each.

use std::collections::BTreeMap;

use super::{Accounting, Projects};
use crate::catalog::{Catalog, Entry};
use crate::manifests::Manifests;
use crate::placement::NodeFacts;
use crate::pool_nodes;

fn projects(specs: &[(&str, &str)]) -> Projects {
    let object = |kind: &str, name: &str, spec: &str| {
        format!(
            "---\n{{apiVersion: thorq.dev/v1alpha1, kind: {kind}, metadata: {{name: {name}}}, spec: {{{spec}}}}}\n"
        )
    };
    let mut text: String = specs.iter().map(|(name, spec)| object("ProjectShare", name, spec)).collect();
    for pool in ["a100", "h100"] {
        text += &object("WorkerPool", pool, &format!("nodeSelector: {{matchLabels: {{pool: {pool}}}}}"));
        text += &format!(
            "---\n{{apiVersion: v1, kind: Node, metadata: {{name: {pool}, labels: {{pool: {pool}}}}}, status: {{allocatable: {{cpu: '100', a.io/gpu: '8'}}}}}}\n"
        );
    }
    let site = Manifests::parse(&text).unwrap();
    let catalog = Catalog {
        pools: site.entries(Entry::from).unwrap(),
        shares: site.entries(Entry::from).unwrap(),
        ..Catalog::default()
    };
    let nodes: Vec<_> = site.read().unwrap().iter().map(NodeFacts::of).collect();
    Projects::new(&catalog, &pool_nodes::by_pool(&catalog, nodes.iter()), &Accounting::default())
}

#[test]
fn a_project_with_a_missing_parent_or_in_a_cycle_stands_at_the_top_and_keeps_its_children() {
    let projects = projects(&[
        ("a", "parent: b"),
        ("b", "parent: a"),
        ("c", "parent: a"),
        ("d", "parent: gone"),
        ("e", "parent: e"),
    ]);
    let found: Vec<_> = projects.all[1..]
        .iter()
        .map(|each| (each.parent.map(|id| &*projects.get(id).name), each.readiness.reason))
        .collect();
    assert_eq!(
        found,
        [
            (None, "ParentCycle"),
            (None, "ParentCycle"),
            (Some("a"), "Active"),
            (None, "ParentMissing"),
            (None, "ParentCycle")
        ]
    );
    assert!(projects.all[1].readiness.message.contains("a > b > a"));
}

/// The reason of each project whose quotas are not feasible.
fn troubles(specs: &[(&str, &str)]) -> BTreeMap<String, &'static str> {
    let conditions =
        projects(specs).all.into_iter().filter_map(|each| Some((each.name, each.quota_feasibility?)));
    conditions
        .filter(|(_, condition)| !condition.ready)
        .map(|(name, condition)| (name, condition.reason))
        .collect()
}

fn owns(amount: u32, pool: &str, more: &str) -> String {
    let pool = if pool.is_empty() { String::new() } else { format!("pool: {pool}") };
    format!("quotas: [{{resource: a.io/gpu, owned: {amount}, {pool}}}], {more}")
}

#[test]
fn more_owned_than_exists_or_than_the_parent_owns_is_told_to_those_who_own_it() {
    let (below, all) = ("parent: top", |reason, names: &[&str]| {
        names.iter().map(|&name| (name.to_owned(), reason)).collect()
    });
    let check = |top: &str, x: String, y: String| troubles(&[("top", top), ("x", &x), ("y", &y)]);
    assert_eq!(check(&owns(8, "h100", ""), owns(8, "h100", below), owns(8, "a100", below)), all("", &[]));
    assert_eq!(check("", owns(5, "h100", below), owns(4, "h100", "")), all("OwnedOverCapacity", &["x", "y"]));
    assert_eq!(check("", owns(8, "h100", ""), owns(9, "", "")), all("OwnedOverCapacity", &["x", "y"]));
    assert_eq!(
        check(&owns(4, "h100", ""), owns(5, "h100", below), owns(1, "a100", below)),
        all("OwnedOverParent", &["top", "x"])
    );
    assert_eq!(
        check(&owns(6, "", ""), owns(4, "h100", below), owns(4, "a100", below)),
        all("OwnedOverParent", &["top", "x", "y"])
    );
}

#[test]
fn a_quota_that_can_count_nothing_or_that_contradicts_itself_is_told() {
    for (quota, reason) in [
        ("resource: a.io/gpu, pool: h200, limit: 1", "PoolMissing"),
        ("resource: a.io/gpus, limit: 1", "ResourceMissing"),
        ("resource: compute-units, owned: 2.5, limit: 2", "OwnedOverLimit"),
    ] {
        assert_eq!(troubles(&[("x", &format!("quotas: [{{{quota}}}]"))])["x"], reason);
    }
}

#[test]
fn a_departments_guarantee_includes_its_teams_and_its_limit_bounds_theirs() {
    let kept = |specs| {
        projects(specs).all[1..]
            .iter()
            .map(|each| (each.kept(), each.feasibility().reason))
            .collect::<Vec<_>>()
    };
    let whole = [("a", "guarantee: 150"), ("b", "parent: a, guarantee: 100"), ("c", "guarantee: 50")];
    assert_eq!(kept(&whole), [(150.0, "Feasible"), (100.0, "Feasible"), (50.0, "Feasible")]);
    let limited = [("a", "limit: 60"), ("b", "parent: a, guarantee: 60"), ("c", "parent: a, guarantee: 30")];
    assert_eq!(kept(&limited), [(60.0, "NoGuarantee"), (40.0, "Contested"), (20.0, "Contested")]);
}
