//! Gangs among racks.

use std::collections::BTreeSet;

use thorq_crds::admission::WithinLabel;
use thorq_policy::Seconds;

use super::gangs::{HOUR, NOWHERE};
use super::preemption::start;
use super::stand_ins::{Wish, World, resource};
use crate::api::Answers;

/// Racks `a`, `b` and so on with these numbers of nodes of 8 CPUs, in one block. The second node of rack `a` is
/// `2a`, so the order of the names is not that of the racks. `more` is more of the pool's spec.
pub(super) fn racks(sizes: &[u32], more: &str) -> String {
    let node = |rack: char, number: u32| {
        format!(
            "---\n{{kind: Node, apiVersion: v1, status: {{allocatable: {{cpu: '8', pods: '110'}}}}, metadata: \
             {{name: {number}{rack}, labels: {{block: one, rack: {rack}, kubernetes.io/hostname: {number}{rack}}}}}}}\n"
        )
    };
    let nodes =
        sizes.iter().zip('a'..).flat_map(|(&size, rack)| (1..=size).map(move |number| node(rack, number)));
    resource("WorkerPool", "p", &format!("topology: [block, rack], {more}")) + &nodes.collect::<String>()
}

/// The rack of each of a job's pods, by the pods' names.
pub(super) fn racks_of(world: &World, job: &str) -> String {
    world.running(job).iter().map(|(_, node)| &node[1..]).collect()
}

/// A job that takes all of `node`.
pub(super) fn on(node: &str, walltime: i64) -> Wish {
    let spec = serde_json::json!({"nodeSelector": {"kubernetes.io/hostname": node}});
    Wish { spec, ..Wish::job(&format!("on-{node}"), 1, 8, walltime) }
}

#[test]
fn a_gang_waits_for_a_whole_rack_which_is_backfilled_and_not_given_away() {
    for policy in ["EASY_BACKFILL", "CONSERVATIVE_BACKFILL", "ADAPTIVE_BACKFILL"] {
        for waits_suspended in [false, true] {
            let mut world = World::new(&racks(&[2, 2], &format!("policy: {policy}")));
            let gang = Wish { waits_suspended, ..Wish::job("gang", 2, 8, HOUR).within("rack").at("high") };
            start(&mut world, [(on("1a", 9 * HOUR), 1), (on("1b", HOUR), 1), (gang, 1)]);
            let reason = world.listed("gang").reason.unwrap();
            assert!(
                reason.contains("its 2 pods must be in one rack, and none has room for more than 1"),
                "{reason}"
            );
            let long = |name| (Wish::job(name, 1, 8, 5 * HOUR), 1);
            start(&mut world, [long("long-1"), long("long-2"), (Wish::job("short", 1, 8, 600), HOUR - 60)]);
            assert_eq!(world.nodes_of("long-1"), ["2a"], "{policy}");
            assert!(
                world.api.bindings.iter().any(|(_, pod)| pod.metadata.name.as_deref() == Some("short-000"))
            );
            assert_eq!((world.nodes_of("long-2").len(), world.nodes_of("gang").len()), (0, 0), "{policy}");
            world.run_for(70);
            assert_eq!(world.nodes_of("gang"), ["1b", "2b"], "{policy}");
        }
    }
}

#[test]
fn after_its_wait_a_gang_takes_what_there_is() {
    let mut world = World::new(&racks(&[2, 2], ""));
    let within = Some(WithinLabel { label: "rack".into(), wait_sec: Some(Seconds(600)) });
    let gang = Wish { within, ..Wish::job("gang", 2, 8, HOUR) };
    start(&mut world, [(on("1a", 9 * HOUR), 1), (on("1b", 9 * HOUR), 1), (gang, 590)]);
    assert_eq!(world.nodes_of("gang"), NOWHERE);
    world.run_for(15);
    assert_eq!(world.nodes_of("gang"), ["2a", "2b"]);
}

#[test]
fn a_gang_spans_few_racks_with_its_ranks_together_and_small_jobs_leave_racks_whole() {
    for waits_suspended in [false, true] {
        let mut world = World::new(&racks(&[3, 3, 3], ""));
        let small = |name| (Wish::job(name, 1, 8, HOUR), 1);
        start(&mut world, [small("one"), small("two")]);
        assert_eq!(racks_of(&world, "one"), racks_of(&world, "two"));
        start(&mut world, [(Wish { waits_suspended, ..Wish::job("gang", 6, 8, HOUR) }, 2)]);
        assert_eq!(racks_of(&world, "gang"), "bbbccc");
    }
}

#[test]
fn preemption_frees_one_rack() {
    let mut world = World::new(&racks(&[2, 2], "preemption: {reasons: [Priority]}"));
    // Those that lose least are the last two, which are in different racks.
    let low = |node, runs_alone| (on(node, 9 * HOUR).at("low").preemptible(), runs_alone);
    start(&mut world, [low("1a", 3000), low("1b", 900), low("2a", 1), low("2b", 900)]);
    start(&mut world, [(Wish::job("gang", 2, 8, 600).within("rack").at("highest"), 30)]);
    assert_eq!(world.nodes_of("gang"), ["1b", "2b"]);
    assert!(!world.api.is_suspended("on-1a") && !world.api.is_suspended("on-2a"));
}

#[test]
fn a_repair_stays_in_the_gangs_rack() {
    let mut world = World::new(&racks(&[3, 4], ""));
    start(&mut world, [(Wish::job("gang", 2, 8, HOUR).within("rack"), 1), (on("3a", 120), 1)]);
    assert_eq!(world.nodes_of("gang"), ["1a", "2a"]);
    world.api.set_cordoned("2a", true);
    world.api.remove_pod("gang-001");
    world.run_for(60);
    assert_eq!(world.nodes_of("gang"), ["1a"]);
    world.run_for(70);
    assert_eq!(world.nodes_of("gang"), ["1a", "3a"]);
}

#[test]
fn racks_of_one_name_in_two_blocks_are_two_domains() {
    let site = racks(&[1, 1], "").replace("block: one, rack: b", "block: two, rack: a");
    let mut world = World::new(&site);
    start(
        &mut world,
        [(Wish::job("gang", 2, 8, HOUR).within("rack"), 1), (Wish::job("other", 2, 8, HOUR), 1)],
    );
    let reason = world.listed("gang").reason.unwrap();
    assert!(
        reason.starts_with("No node could ever fit it") && reason.contains("must be in one rack"),
        "{reason}"
    );
    assert_eq!(racks_of(&world, "other").chars().collect::<BTreeSet<_>>().len(), 2);
}

#[test]
fn a_gang_is_told_that_it_would_start_anywhere_and_that_its_level_has_gone() {
    let mut world = World::new(&racks(&[2, 2], ""));
    let gang = Wish::job("gang", 2, 8, HOUR).within("rack");
    start(&mut world, [(on("1a", HOUR), 1), (on("1b", HOUR), 1), (gang, 1)]);
    let answers = Answers::of(world.replicas[0].planner.copy_state(&[], world.now), &|| true);
    assert!(answers.why("gang", &|| true).hints.iter().any(|hint| hint.change == "within"));

    let mut pool = world.api.resources[&("WorkerPool".into(), "p".into())].clone();
    (pool["spec"]["topology"], pool["metadata"]["generation"]) = (serde_json::json!(["block"]), 2.into());
    world.api.put_resource(pool);
    assert_eq!(world.listed("gang").summary.unwrap(), "The topology of pool p no longer has rack");
}
