//! The ways in which a running gang can lose some of its pods, and what their replacements get.

use jiff::SignedDuration;
use serde_json::json;

use super::gangs::{HOUR, NOWHERE, bare, contested, fail};
use super::stand_ins::{Fate, Owner, Wish, World, one_pool, resource};
use crate::writes::Write;

#[test]
fn a_lost_member_is_replaced_in_its_own_room_however_it_was_lost_and_across_a_restart() {
    let losses: [fn(&mut World, &str); 3] = [
        |world, pod| world.api.end_pod(pod, "Failed"),
        |world, pod| world.api.evict_pod(pod, 30, world.now),
        |world, pod| world.api.remove_pod(pod),
    ];
    for owner in [Owner::Job, Owner::Other] {
        for (lose, restarts) in losses.into_iter().flat_map(|lose| [(lose, false), (lose, true)]) {
            let mut world =
                contested(Wish { owner, ..Wish::job("gang", 3, 8, HOUR).at("lowest") }, "highest");
            let end = world.plan().jobs[0].expected_end;
            lose(&mut world, "gang-001");
            world.run_for(1);
            if restarts {
                world.restart_planner();
            }
            world.run_for(30);
            assert_eq!(world.nodes_of("gang"), ["n1", "n2", "n3"], "{owner:?}, with a restart: {restarts}");
            let gang = &world.plan().jobs[0];
            assert_eq!((gang.runs, gang.expected_end), (1, end));
        }
    }
}

#[test]
fn room_is_kept_through_the_job_controllers_longest_back_off() {
    let mut world = contested(Wish::job("gang", 2, 8, HOUR), "highest");
    world.controllers.get("gang").backoff = SignedDuration::from_mins(10);
    fail(&mut world, "gang", 1);
    world.run_for(601);
    assert_eq!(world.nodes_of("gang").len(), 2);
}

#[test]
fn kept_room_counts_against_the_projects_limit_so_that_the_repair_fits_in_it() {
    let site =
        one_pool("EASY_BACKFILL", &[8; 3]) + &resource("ProjectShare", "s", "namespaces: [ns], limit: 16");
    let mut world = World::new(&site);
    world.submit(Wish::job("gang", 2, 8, HOUR));
    world.run_for(1);
    world.submit(Wish::job("rival", 1, 8, HOUR).at("highest"));
    fail(&mut world, "gang", 1);
    world.run_for(11);
    assert_eq!((world.nodes_of("gang").len(), world.nodes_of("rival").len()), (2, 0));
}

#[test]
fn a_member_whose_node_is_drained_goes_before_all_to_another() {
    let mut world = World::new(&one_pool("EASY_BACKFILL", &[8; 3]));
    world.submit(Wish::job("gang", 2, 8, HOUR).at("lowest"));
    world.submit(Wish::job("short", 1, 8, 100).at("lowest"));
    world.run_for(1);
    world.submit(Wish::job("rival", 1, 8, HOUR).at("highest"));
    world.api.set_cordoned("n1", true);
    world.api.evict_pod("gang-000", 600, world.now);
    world.run_for(100);
    assert_eq!(world.nodes_of("gang"), ["n2", "n3"]);
}

#[test]
fn a_repair_on_another_node_keeps_that_while_it_backs_off() {
    let mut world = World::new(&one_pool("EASY_BACKFILL", &[8; 3]));
    world.submit(Wish::job("gang", 2, 8, HOUR));
    world.run_for(1);
    let (refusals, refused) = std::sync::mpsc::channel();
    world.fate = Box::new(move |write| {
        if !matches!(write, Write::Pod(_)) {
            return Fate::Arrives;
        }
        refusals.send(()).unwrap();
        Fate::Refused
    });
    world.api.set_cordoned("n1", true);
    world.api.remove_pod("gang-000");
    let is_refused = |_: &u32| {
        world.run_for(1);
        refused.try_recv().is_ok()
    };
    (0..60).find(is_refused).expect("the repair is tried");
    world.fate = Box::new(|_| Fate::Arrives);
    world.submit(Wish::job("rival", 1, 8, HOUR));
    world.run_for(10);
    assert_eq!(world.nodes_of("gang"), ["n2", "n3"]);
}

#[test]
fn the_room_of_a_pod_that_will_not_be_replaced_is_freed() {
    let mut world = contested(Wish::job("gang", 2, 8, HOUR), "lowest");
    fail(&mut world, "gang", 1);
    world.api.edit_job("gang", |job| job.status.as_mut().unwrap().failed_indexes = Some("0".into()));
    world.settle();
    assert_eq!(world.nodes_of("rival"), ["n1"], "an index has failed for good");

    let mut world = contested(Wish::job("gang", 2, 8, HOUR), "lowest");
    world.api.edit_job("gang", |job| job.spec.as_mut().unwrap().parallelism = Some(1));
    world.run_for(6);
    assert_eq!(world.nodes_of("rival"), ["n2"], "its parallelism was lowered");

    let mut world = contested(Wish { pods: 2, completions: 2, ..bare("gang", 8, HOUR) }, "lowest");
    fail(&mut world, "gang", 1);
    world.run_for(59);
    assert_eq!(world.nodes_of("rival"), NOWHERE);
    world.run_for(2);
    assert_eq!(world.nodes_of("rival"), ["n1"], "nobody has replaced it in a minute");
}

#[test]
fn a_repair_that_is_under_way_does_not_begin_the_next_run_alone() {
    let mut world = contested(Wish { owner: Owner::Other, ..Wish::job("gang", 2, 8, HOUR) }, "highest");
    fail(&mut world, "gang", 1);
    world.run_for(2);
    // The replacement is booked, and its plan is not written yet.
    world.turn(0);
    assert_eq!(world.writes.iter().filter(|write| matches!(write, Write::Pod(_))).count(), 1);
    fail(&mut world, "gang", 1);
    world.run_for(30);
    assert_eq!((world.nodes_of("gang").len(), world.nodes_of("rival").len()), (0, 1));
}

/// A gang of a tiny pod on n1 and a big one on n2, which a `highest` job waits for. Its walltime is 100 s.
fn tiny_and_big() -> World {
    let mut world = World::new(&one_pool("EASY_BACKFILL", &[1, 8]));
    world.submit(bare("tiny", 1, 100));
    world.submit(bare("big", 6, 100));
    world.run_for(1);
    world.submit(Wish::job("rival", 1, 8, HOUR).at("highest"));
    world.run_for(1);
    world
}

#[test]
fn repairs_end_with_the_runs_walltime() {
    let mut world = tiny_and_big();
    let mut last = "big".to_owned();
    for round in 0..4 {
        let next = format!("big{round}");
        world.submit(Wish { spec: json!({"nodeSelector": {"name": "n2"}}), ..bare(&next, 6, 100) });
        world.run_for(30);
        fail(&mut world, &last, 1);
        world.settle();
        let is_within_walltime = round < 3;
        assert_eq!(world.nodes_of(&next).len(), usize::from(is_within_walltime), "round {round}");
        assert_eq!(world.nodes_of("rival").len(), usize::from(!is_within_walltime), "round {round}");
        last = next;
    }
}

#[test]
fn a_replacement_that_asks_for_more_than_the_lost_pod_had_is_no_repair() {
    let everyone = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": {}});
    let alone = json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [everyone]}}});
    for (what, cheat) in [
        ("more CPUs", bare("cheat", 7, 100)),
        ("more time", bare("cheat", 6, 101)),
        ("a queue that may not enforce it", Wish { queue: "other", ..bare("cheat", 6, 100) }),
        ("the whole node", Wish { spec: alone, ..bare("cheat", 6, 100) }),
    ] {
        for restarts in [false, true] {
            let mut world = tiny_and_big();
            world.api.remove_pod("big-000");
            if restarts {
                world.restart_planner();
            }
            world.submit(cheat.clone());
            world.run_for(61);
            assert_eq!((world.nodes_of("cheat").len(), world.nodes_of("rival").len()), (0, 1), "{what}");
        }
    }
}

#[test]
fn the_seat_of_a_tiny_member_does_not_take_a_big_pod_even_after_a_restart() {
    for (lost, restarts) in [("tiny", false), ("tiny", true), ("big", true)] {
        let mut world = World::new(&one_pool("EASY_BACKFILL", &[8, 8, 8]));
        world.submit(bare("tiny", 1, HOUR));
        world.submit(bare("big", 6, HOUR));
        world.run_for(1);
        world.submit(Wish::job("rival", 3, 8, HOUR).at("highest"));
        world.api.remove_pod(&format!("{lost}-000"));
        if restarts {
            world.restart_planner();
        }
        world.run_for(5);
        world.submit(bare("newcomer", 6, HOUR));
        world.run_for(5);
        assert_eq!(world.nodes_of("newcomer").len(), usize::from(lost == "big"), "{lost}, {restarts}");
    }
}

#[test]
fn a_member_that_lingers_in_a_long_grace_period_gets_no_repair_beside_it() {
    let mut world = World::new(&one_pool("EASY_BACKFILL", &[8, 8, 8]));
    world.submit(Wish { owner: Owner::Other, ..Wish::job("gang", 2, 8, HOUR) });
    world.run_for(1);
    world.submit(Wish::job("rival", 3, 8, HOUR).at("highest"));
    world.api.evict_pod("gang-000", 1800, world.now);
    world.run_for(60);
    assert_eq!(world.nodes_of("gang"), ["n2"]);
}

#[test]
fn a_member_that_succeeded_leaves_no_seat() {
    let mut world = tiny_and_big();
    world.submit(bare("cheat", 6, 100));
    world.api.end_pod("big-000", "Succeeded");
    world.api.remove_pod("big-000");
    world.run_for(1);
    assert_eq!((world.nodes_of("cheat").len(), world.nodes_of("rival").len()), (0, 1));
}

#[test]
fn one_lost_pod_is_repaired_once() {
    let mut world = World::new(&one_pool("EASY_BACKFILL", &[8, 8, 8]));
    world.submit(Wish { pods: 2, completions: 2, ..bare("gang", 8, HOUR) });
    world.run_for(1);
    world.submit(Wish::job("rival", 3, 8, HOUR).at("highest"));
    world.run_for(1);
    world.submit(Wish { pods: 2, completions: 2, ..bare("spares", 8, HOUR) });
    fail(&mut world, "gang", 1);
    world.run_for(5);
    world.restart_planner();
    world.run_for(5);
    assert_eq!(world.nodes_of("spares"), ["n1"]);
}

#[test]
fn a_prediction_neither_shortens_the_time_for_repairs_nor_lengthens_an_enforced_one() {
    for (last_runtime, enforce, fails_after, is_repaired) in [
        (600, "Never", HOUR / 2, true),
        (5 * HOUR, "Never", 2 * HOUR, true),
        (5 * HOUR, "Always", HOUR / 2, true),
        (5 * HOUR, "Always", HOUR, false),
    ] {
        let mut world = World::new(&one_pool("EASY_BACKFILL", &[8, 8]));
        let run = |name, runtime| Wish {
            walltime: None,
            workload: Some("nightly".into()),
            enforce,
            ..Wish::job(name, 2, 8, runtime)
        };
        world.submit(run("earlier", last_runtime));
        world.run_to_the_end();
        world.submit(run("gang", 9 * HOUR));
        world.run_for(1);
        world.submit(Wish::job("rival", 1, 8, HOUR).at("highest"));
        world.run_for(fails_after);
        fail(&mut world, "gang", 1);
        world.run_for(11);
        assert_eq!(
            world.nodes_of("gang").len() == 2,
            is_repaired,
            "{last_runtime}, {enforce}, {fails_after}"
        );
    }
}

#[test]
fn the_replacement_of_an_evicted_member_waits_for_its_seat_and_so_can_be_repaired_in_turn() {
    let mut world = World::new(&one_pool("EASY_BACKFILL", &[8, 8, 8]));
    world.submit(Wish { owner: Owner::Other, ..Wish::job("gang", 2, 8, HOUR) });
    world.run_for(1);
    world.api.evict_pod("gang-000", 30, world.now);
    world.run_for(HOUR / 2);
    assert_eq!(world.nodes_of("gang"), ["n1", "n2"]);
    world.submit(Wish::job("rival", 2, 8, HOUR).at("highest"));
    world.api.end_pod("gang-002", "Failed");
    world.run_for(5);
    assert_eq!(world.nodes_of("gang"), ["n1", "n2"]);
}

#[test]
fn room_that_was_given_up_cannot_be_taken_back_ahead_of_the_queue() {
    let drained_for_a_rival = |gang: Wish| {
        let mut world = World::new(&one_pool("EASY_BACKFILL", &[8, 8]));
        world.submit(gang.at("lowest"));
        world.run_for(1);
        world.submit(Wish::job("rival", 2, 8, HOUR).at("highest"));
        world
    };
    let mut world = drained_for_a_rival(Wish::job("gang", 2, 8, HOUR));
    world.api.edit_job("gang", |job| job.spec.as_mut().unwrap().parallelism = Some(1));
    world.run_for(120);
    world.api.edit_job("gang", |job| job.spec.as_mut().unwrap().parallelism = Some(2));
    world.run_for(60);
    assert_eq!(world.nodes_of("gang").len(), 1);

    let mut world = drained_for_a_rival(Wish { pods: 2, completions: 2, ..bare("gang", 8, HOUR) });
    fail(&mut world, "gang", 1);
    world.run_for(120);
    world.submit(bare("late", 8, HOUR).at("lowest"));
    world.run_for(60);
    assert_eq!(world.nodes_of("late"), NOWHERE);
}
