//! Jobs whose room is booked before their pods exist: suspended Jobs, and workloads.

use jiff::SignedDuration;
use serde_json::json;
use thorq_crds::api::alias;
use thorq_crds::names::{Meta, annotation};

use super::gangs::{HOUR, NOWHERE};
use super::stand_ins::{Fate, Wish, World, is_finished, job_of, one_pool, resource};
use crate::api::Answers;
use crate::writes::Write;

fn world(nodes: usize, more: &str) -> World {
    World::new(&(one_pool("EASY_BACKFILL", &vec![8; nodes]) + more))
}

fn pods_of(world: &World, job: &str) -> usize {
    world.api.pods.values().filter(|pod| job_of(pod) == job && !is_finished(pod)).count()
}

/// Makes the controller of `job` create no pod for so many seconds.
fn delay_pods(world: &mut World, job: &str, seconds: i64) {
    world.controllers.get(job).creates_from = world.now + SignedDuration::from_secs(seconds);
}

/// A workload whose driver runs on `n1`, and whose two later pods are a minute away; and an urgent rival.
fn between_stages(more: &str) -> World {
    let mut world = world(3, more);
    world.submit(Wish::job("spark", 3, 8, HOUR).in_stages(2).at("lowest"));
    while pods_of(&world, "spark") == 0 {
        world.turn(1);
    }
    delay_pods(&mut world, "spark", 60);
    world.run_for(1);
    world.submit(Wish::job("rival", 1, 8, 60).at("highest"));
    world.run_for(1);
    assert_eq!(world.nodes_of("spark"), ["n1"]);
    world
}

#[test]
fn a_suspended_job_has_a_reservation_and_a_start_but_no_pod_and_is_backfilled_around() {
    for wide in [Wish::job("wide", 2, 8, HOUR).suspended(), Wish::job("wide", 2, 8, HOUR).in_stages(1)] {
        let mut world = world(2, "");
        world.submit(Wish::job("running", 1, 8, 600));
        world.settle();
        let due = world.now + SignedDuration::from_secs(600);
        for wish in
            [wide, Wish::job("long", 1, 8, 601).suspended(), Wish::job("short", 1, 8, 500).suspended()]
        {
            world.submit(wish);
        }
        let listed = world.listed("wide");
        assert_eq!((listed.pods, &*listed.phase, listed.expected_start), (2, "Waiting", Some(due)));
        assert_eq!(
            [pods_of(&world, "wide"), pods_of(&world, "long"), world.nodes_of("short").len()],
            [0, 0, 1]
        );
        world.run_for(601);
        assert_eq!((world.nodes_of("wide").len(), pods_of(&world, "long")), (2, 0));
    }
}

#[test]
fn a_suspended_job_gets_hints() {
    let mut world = world(2, "");
    world.submit(Wish::job("running", 1, 8, 600));
    world.submit(Wish::job("wide", 2, 8, HOUR).suspended());
    world.settle();
    let answers = Answers::of(world.replicas[0].planner.copy_state(&[], world.now), &|| true);
    let hints: Vec<_> =
        answers.why("wide", &|| true).hints.into_iter().map(|hint| (hint.change, hint.to)).collect();
    assert_eq!(hints, [("pods".into(), "1".into()), ("cpu".into(), "4".into())]);
}

#[test]
fn a_suspended_sweep_keeps_its_place_for_all_its_pods() {
    let mut world = world(3, "");
    world.submit(Wish { completions: 6, ..Wish::job("sweep", 3, 8, HOUR).suspended() });
    world.submit(Wish::job("next", 1, 8, HOUR).suspended());
    delay_pods(&mut world, "sweep", 5);
    world.run_for(6);
    assert_eq!((world.nodes_of("sweep").len(), pods_of(&world, "next")), (3, 0));
}

#[test]
fn room_for_a_later_stage_is_kept_from_urgent_work_and_across_a_restart() {
    for restarts in [false, true] {
        let mut world = between_stages("");
        if restarts {
            world.restart_planner();
        }
        let listed = world.listed("spark");
        assert_eq!((listed.pods, &*listed.phase, listed.runs), (3, "Running", 1));
        assert_eq!(world.listed("rival").expected_start, listed.expected_end);
        world.run_for(60);
        assert_eq!((world.nodes_of("spark").len(), world.nodes_of("rival")), (3, Vec::new()));
    }
}

#[test]
fn room_for_a_later_stage_counts_as_usage() {
    let mut world = between_stages(&resource("ProjectShare", "s", "namespaces: [ns]"));
    world.run_for(10);
    world.settle();
    assert_eq!(world.api.resources[&("ProjectShare".into(), "s".into())]["status"]["currentUsage"], 24.0);
}

#[test]
fn a_guest_takes_only_a_slot_that_it_fits_and_that_is_empty() {
    let mut world = world(2, "");
    let wish = Wish::job("spark", 2, 4, HOUR).in_stages(1).at("highest");
    world.submit(Wish::job("other", 1, 8, 600));
    world.settle();
    world.submit(wish.clone());
    while pods_of(&world, "spark") == 0 {
        world.turn(1);
    }
    delay_pods(&mut world, "spark", HOUR);
    world.submit(Wish::job("rival", 1, 8, HOUR).at("high"));
    world.run_for(1);
    for (name, cpus) in [("large", 5), ("fitting", 4), ("surplus", 4)] {
        world.api.put_pod(Wish { cpus, ..wish.clone() }.pod_object(name, "later", world.now));
        world.run_for(1);
    }
    // The other two queue at medium, so the room that comes free is the rival's.
    world.run_for(600);
    let running: Vec<_> = world.running("spark").into_iter().map(|(pod, _)| pod).collect();
    assert_eq!(
        (running, world.nodes_of("rival").len()),
        (vec!["fitting".to_owned(), "spark-000".to_owned()], 1)
    );
}

#[test]
fn a_later_pod_whose_node_is_cordoned_gets_other_room() {
    let mut world = between_stages("");
    world.api.set_cordoned("n3", true);
    world.api.remove_job("rival");
    world.run_for(60);
    assert_eq!(world.nodes_of("spark"), ["n1", "n2"]);
    world.api.set_cordoned("n3", false);
    world.run_for(1);
    assert_eq!(world.nodes_of("spark"), ["n1", "n2", "n3"]);
}

#[test]
fn a_job_whose_real_pods_are_larger_is_planned_again_at_their_size() {
    for wish in [Wish::job("gang", 2, 4, HOUR).suspended(), Wish::job("gang", 2, 4, HOUR).in_stages(0)] {
        let mut world = world(2, "");
        world.submit(Wish { sidecar_cpus: 1, ..wish });
        world.run_for(1);
        assert_eq!((world.nodes_of("gang"), world.listed("gang").runs), (vec!["n1".into(), "n2".into()], 1));
    }
}

#[test]
fn a_job_that_is_resumed_by_hand_gains_nothing_and_is_not_suspended_again() {
    for wish in [Wish::job("eager", 1, 8, HOUR).suspended(), Wish::job("eager", 1, 8, HOUR).in_stages(0)] {
        let mut world = world(1, "");
        for wish in [Wish::job("running", 1, 8, 600), Wish::job("ahead", 1, 8, 600).suspended(), wish] {
            world.submit(wish);
            world.settle();
        }
        world.api.set_suspended("eager", false);
        world.run_for(601);
        assert_eq!((world.nodes_of("ahead").len(), pods_of(&world, "eager")), (1, 1));
        assert_eq!(world.nodes_of("eager"), NOWHERE);
        world.run_for(600);
        assert_eq!(world.nodes_of("eager"), ["n1"]);
    }
}

#[test]
fn a_job_that_its_user_suspends_gives_up_its_slots_and_is_not_resumed() {
    let mut world = between_stages("");
    world.api.set_suspended("spark", true);
    world.run_for(300);
    assert_eq!((&*world.listed("spark").phase, pods_of(&world, "spark")), ("Held", 0));
    assert!(world.plan().jobs.iter().all(|job| job.tasks != [alias("rival")]), "the rival has run");
    world.api.set_suspended("spark", false);
    world.run_for(1);
    assert_eq!((world.nodes_of("spark").len(), world.listed("spark").runs), (3, 2));
}

#[test]
fn a_job_whose_pods_never_come_is_suspended_again_and_frees_its_room() {
    let mut world = world(1, "");
    world.submit(Wish::job("broken", 1, 8, HOUR).in_stages(0));
    delay_pods(&mut world, "broken", 300);
    world.submit(Wish::job("next", 1, 8, 600));
    world.run_for(119);
    assert_eq!((&*world.listed("broken").phase, world.nodes_of("next")), ("Starting", Vec::new()));
    world.run_for(2);
    assert_eq!((world.api.is_suspended("broken"), world.nodes_of("next").len()), (true, 1));
    assert!(
        world.api.jobs["broken"]
            .metadata
            .annotation(annotation::SUSPENDED)
            .unwrap()
            .contains("of the 1 pods that must start together, 0 had been created")
    );
    world.run_for(600);
    assert_eq!((world.nodes_of("broken").len(), world.listed("broken").runs), (1, 1));
}

#[test]
fn room_that_is_kept_for_pods_that_never_come_costs_their_project_its_turn() {
    let mut world = world(1, &resource("ProjectShare", "careless", "namespaces: [careless]"));
    for name in ["broken", "broken-too"] {
        world.submit(Wish { namespace: "careless", ..Wish::job(name, 1, 8, HOUR).suspended() });
        delay_pods(&mut world, name, 3000);
    }
    world.settle();
    world.submit(Wish::job("victim", 1, 8, 600));
    assert!(world.listed("broken").reason.unwrap().contains("has yet to create its pods"));
    world.run_for(125);
    assert_eq!(world.nodes_of("victim").len(), 1);
}

#[test]
fn a_job_that_cannot_be_resumed_says_so_and_holds_no_room() {
    let mut world = world(1, "");
    world.fate = Box::new(|write| if matches!(write, Write::Job(_)) { Fate::Refused } else { Fate::Arrives });
    world.submit(Wish::job("refused", 1, 8, HOUR).suspended());
    world.submit(Wish::job("next", 1, 8, HOUR));
    assert_eq!(world.listed("refused").summary.unwrap(), "Its start failed; it will be tried again");
    assert_eq!(world.nodes_of("next"), ["n1"]);
}

#[test]
fn a_workload_whose_first_stage_has_succeeded_runs_again_without_it() {
    let mut world = between_stages("");
    world.api.remove_job("rival");
    world.api.end_pod("spark-000", "Succeeded");
    world.run_for(60);
    assert_eq!((world.nodes_of("spark").len(), world.listed("spark").runs), (2, 1));
    for is_suspended in [true, false] {
        world.api.set_suspended("spark", is_suspended);
        world.run_for(40);
    }
    assert_eq!((world.nodes_of("spark").len(), world.listed("spark").runs), (2, 2));
}

#[test]
fn under_a_resource_quota_jobs_start_in_turn_and_are_told_when() {
    let mut world = world(8, "");
    let set_quota = |world: &mut World, of_others: usize| {
        let used = of_others + pods_of(world, "first") + pods_of(world, "second");
        world.api.put_resource(json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "few", "namespace": "ns"},
            "spec": {"hard": {"pods": "5"}}, "status": {"used": {"pods": used.to_string()}}}));
    };
    set_quota(&mut world, 3);
    world.submit(Wish::job("first", 3, 8, 600).suspended());
    world.submit(Wish::job("second", 3, 8, 600).in_stages(1));
    let summary = world.listed("first").summary.unwrap();
    assert_eq!(summary, "It is too large for the pods of its namespace's ResourceQuota, which is 5");

    set_quota(&mut world, 1);
    world.settle();
    set_quota(&mut world, 1);
    let (first, second) = (world.listed("first"), world.listed("second"));
    assert_eq!((second.expected_start, pods_of(&world, "second")), (first.expected_end, 0));
    assert!(!second.reason.unwrap().contains("few"), "the plan holds no name from a namespace");
    world.run_for(601);
    set_quota(&mut world, 1);
    world.run_for(1);
    assert_eq!(world.nodes_of("second").len(), 3);
}

#[test]
fn long_lived_pods_count_against_the_limit_of_a_namespace_that_has_opted_in() {
    let mut world = world(2, &resource("ProjectShare", "s", "namespaces: [ns], limit: 10"));
    let service = json!({"metadata": {"name": "web", "namespace": "ns", "uid": "web", "labels": {"job": "web"}},
        "spec": {"nodeName": "n1", "containers": [{"name": "a", "resources": {"requests": {"cpu": "6"}}}]}});
    world.api.put_pod(serde_json::from_value(service).unwrap());
    world.api.put_resource(json!({"kind": "Namespace", "metadata": {"name": "ns"}}));
    world.submit(Wish::job("job", 1, 8, HOUR));
    world.run_for(10);
    world.settle();
    assert_eq!(world.api.resources[&("ProjectShare".into(), "s".into())]["status"]["currentUsage"], 6.0);
    assert!(world.listed("job").summary.unwrap().contains("the limit of project s"));
    world.api.remove_pod("web");
    world.run_for(1);
    assert_eq!(world.nodes_of("job").len(), 1);
}
