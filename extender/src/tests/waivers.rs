//! Pods that are created with no gate.

use std::cell::Cell;
use std::rc::Rc;

use serde_json::Value;
use thorq_crds::names::{Meta, annotation};
use thorq_crds::plan::AttemptStamp;

use super::stand_ins::{Fate, Wish, World, job_of, one_pool, resource};
use crate::writes::{PodWrite, Step, Write};

fn roomy_pool(more: &str) -> World {
    let mut world = World::new(&(one_pool("EASY_BACKFILL", &[100; 4]) + more));
    world.settle();
    world
}

/// Submits 40 Jobs of one pod, and lets the planner report.
fn burst(world: &mut World) {
    (0..40).for_each(|nth| world.submit(Wish::job(&format!("burst{nth}"), 1, 1, 600)));
    pass_a_second(world);
}

fn pass_a_second(world: &mut World) {
    world.run_for(1);
    world.settle();
}

fn waivers(world: &World) -> &Value {
    &world.api.resources[&("WorkerPool".into(), "p".into())]["status"]["gateWaivers"]
}

/// How many plans are written on pods from now on.
fn count_plans(world: &mut World) -> Rc<Cell<u32>> {
    let count = Rc::new(Cell::new(0));
    let own = count.clone();
    world.fate = Box::new(move |write| {
        own.update(|count| count + u32::from(matches!(write, Write::Pod(PodWrite { step: Step::Plan, .. }))));
        Fate::Arrives
    });
    count
}

#[test]
fn a_burst_gets_a_waiver_for_a_quarter_of_the_spare_room_until_it_is_over() {
    let mut world = roomy_pool("");
    (0..8).for_each(|nth| world.submit(Wish::job(&format!("few{nth}"), 1, 1, 600)));
    pass_a_second(&mut world);
    assert_eq!(*waivers(&world), Value::Null);

    burst(&mut world);
    assert_eq!(waivers(&world)[0]["pods"], (400 - 48) / 4);
    (0..2).for_each(|_| pass_a_second(&mut world));
    assert_eq!(*waivers(&world), Value::Null);
}

#[test]
fn a_gang_gets_a_waiver_at_once_if_its_pods_come_faster_than_the_default_rate_limit_allows() {
    for (size, gets_one) in [(40, false), (50, true)] {
        let mut world = roomy_pool("");
        world.submit(Wish::job("gang", size, 1, 600));
        world.settle();
        assert_eq!(waivers(&world).is_array(), gets_one, "{size}");
    }
}

#[test]
fn there_is_no_waiver_where_anything_but_room_could_make_a_pod_wait() {
    for limit in [
        resource(
            "ThorQueue",
            "q",
            "pool: p, workers: 9, worker: {cpus: 8, memory: 1Gi}, maxRunningJobs: 999",
        ),
        resource("ProjectShare", "s", "namespaces: [ns], quotas: [{resource: cpu, limit: 999}]"),
        resource("ProjectShare", "s", "namespaces: [ns], budget: {amount: 999, period: Day}"),
    ] {
        let mut world = roomy_pool(&limit);
        burst(&mut world);
        assert_eq!((world.api.bindings.len(), waivers(&world)), (40, &Value::Null), "{limit}");
    }

    let mut world = roomy_pool("");
    world.submit(Wish::job("running", 1, 8, 3600));
    world.submit(Wish::job("waiting", 4, 100, 3600));
    burst(&mut world);
    assert_eq!((world.api.bindings.len(), waivers(&world)), (41, &Value::Null));
}

#[test]
fn pods_with_no_gate_are_bound_with_no_other_write_and_have_their_plan() {
    let mut world = roomy_pool("");
    let plans = count_plans(&mut world);
    world.submit(Wish::job("single", 1, 8, 600).waived());
    world.submit(Wish::job("gang", 3, 60, 600).waived());
    world.submit(Wish::job("suspended", 3, 8, 600).waived().suspended());
    pass_a_second(&mut world);
    assert_eq!((world.api.bindings.len(), plans.get()), (7, 0));
    assert!(world.api.pods.values().all(|pod| pod.metadata.annotation(annotation::ATTEMPT).is_some()));
}

#[test]
fn a_new_planner_finishes_a_gang_of_which_only_the_bound_pods_have_the_plan() {
    let mut world = roomy_pool("");
    world.submit(Wish::job("gang", 4, 100, 600).waived());
    while world.api.bindings.is_empty() {
        world.turn(1);
    }
    world.submit(Wish::job("urgent", 1, 100, 600).at("highest"));
    world.restart_planner();
    pass_a_second(&mut world);

    assert_eq!(world.nodes_of("gang"), ["n1", "n2", "n3", "n4"]);
    let stamps = world.api.bindings.iter().map(|(_, pod)| pod.metadata.stamp(annotation::ATTEMPT).unwrap());
    let stamps: Vec<AttemptStamp> = stamps.collect();
    assert!(stamps.iter().all(|stamp| *stamp == stamps[0]), "{stamps:?}");
}

#[test]
fn a_new_planner_knows_the_nodes_of_a_gang_that_was_moved() {
    let mut world = roomy_pool("");
    world.offers = Box::new(|_, node, _| node != "n1");
    world.submit(Wish::job("gang", 3, 100, 600).waived());
    while world.api.bindings.is_empty() {
        world.turn(1);
    }
    let stamp: AttemptStamp = world.api.bindings[0].1.metadata.stamp(annotation::ATTEMPT).unwrap();
    assert!(stamp.nodes.iter().all(|(node, _)| &**node != "n1"), "{stamp:?}");
    world.restart_planner();
    pass_a_second(&mut world);
    assert_eq!(world.nodes_of("gang"), ["n2", "n3", "n4"]);
}

#[test]
fn the_call_for_a_pod_that_the_watch_has_yet_to_show_is_held_until_it_has_a_plan() {
    let mut world = roomy_pool("");
    burst(&mut world);
    let shown_at = world.now + jiff::SignedDuration::from_millis(300);
    world.replicas[0].watches[0].late_until = shown_at;
    world.submit(Wish::job("early", 1, 1, 600).waived());
    pass_a_second(&mut world);
    // A pod that was refused would have come back only after kube-scheduler's back-off.
    assert_eq!(world.api.bindings[40].0, shown_at);
}

#[test]
fn a_pod_with_no_gate_that_must_wait_is_not_bound_and_ends_the_waivers() {
    let mut world = roomy_pool("");
    burst(&mut world);
    assert_ne!(*waivers(&world), Value::Null);
    world.submit(Wish::job("large", 4, 100, 60).waived());
    world.submit(Wish::job("urgent", 1, 1, 60).at("highest"));
    world.run_for(4);
    assert_eq!((world.nodes_of("large").len(), world.nodes_of("urgent").len()), (0, 1));

    world.api.remove_job("large");
    (40..80).for_each(|nth| world.submit(Wish::job(&format!("burst{nth}"), 1, 1, 600)));
    pass_a_second(&mut world);
    assert_eq!((world.api.bindings.len(), waivers(&world)), (81, &Value::Null));
}

#[test]
fn pods_that_go_just_before_their_hold_would_end_do_not_add_to_anothers_wait() {
    let mut world = roomy_pool("");
    burst(&mut world);
    (0..4).for_each(|nth| world.submit(Wish::job(&format!("a{nth}"), 1, 200, 60).waived()));
    world.submit(Wish::job("other", 1, 1, 60));
    let submitted = world.now;
    for nth in 0..4 {
        world.run_for(2);
        world.api.evict_pod(&format!("a{nth}-000"), 0, world.now);
        world.api.remove_job(&format!("a{nth}"));
    }
    world.settle();
    assert_eq!(world.api.bindings[40].0.duration_since(submitted).as_secs(), 3);
}

#[test]
fn pods_that_wait_with_no_gate_are_taken_off_the_next_waiver() {
    let mut world = roomy_pool("");
    (0..5).for_each(|nth| world.submit(Wish::job(&format!("unfit{nth}"), 90, 200, 60).waived()));
    world.offers = Box::new(|pod, _, _| !job_of(pod).starts_with("unfit"));
    world.run_for(3);
    burst(&mut world);
    assert_eq!(waivers(&world)[0]["pods"], 500 - 450);
}

#[test]
fn a_pod_with_no_gate_that_kube_scheduler_has_put_aside_gets_its_plan_written() {
    let mut world = roomy_pool("");
    let plans = count_plans(&mut world);
    world.offers = Box::new(|pod, _, _| pod.metadata.annotation(annotation::NODE).is_some());
    world.submit(Wish::job("aside", 1, 8, 600).waived());
    pass_a_second(&mut world);
    assert_eq!((world.nodes_of("aside").len(), plans.get()), (1, 1));
}
