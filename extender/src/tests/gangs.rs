//! The ways in which a gang can lose some or all of its pods, and get them back.

use jiff::SignedDuration;
use serde_json::json;

use super::stand_ins::{Fate, Owner, Wish, World, one_pool, resource};
use crate::writes::{PodWrite, Step, Write};

const HOUR: i64 = 3600;
const NOWHERE: [&str; 0] = [];

/// `gang` runs on nodes of 8 CPUs, one for each pod, and `rival` waits for one of them.
fn contested(gang: Wish, rival_priority: &'static str) -> World {
    let mut world = World::new(&one_pool("EASY_BACKFILL", &vec![8; gang.pods as usize]));
    world.submit(gang);
    world.run_for(1);
    world.submit(Wish::job("rival", 1, 8, 9 * HOUR).at(rival_priority));
    world.run_for(1);
    world
}

fn fail(world: &mut World, job: &str, pods: usize) {
    world.running(job).iter().take(pods).for_each(|(pod, _)| world.api.end_pod(pod, "Failed"));
}

#[track_caller]
fn stands(world: &mut World, task: &str) -> (String, u32) {
    let job = world.listed(task);
    (job.phase, job.runs)
}

fn bare(name: &str, cpus: u32, walltime: i64) -> Wish {
    Wish {
        owner: Owner::Nobody { gang: "g", size: 2 },
        runtime: 99 * HOUR,
        ..Wish::job(name, 1, cpus, walltime)
    }
}

#[test]
fn a_gang_that_loses_every_pod_runs_again_whole_at_its_old_place() {
    let mut world = contested(Wish::job("gang", 3, 8, HOUR), "medium");
    assert_eq!(stands(&mut world, "gang"), ("Running".into(), 1));
    for _ in 0..3 {
        fail(&mut world, "gang", 1);
        world.run_for(1);
    }
    assert_eq!(stands(&mut world, "gang"), ("Waiting".into(), 1));
    world.run_for(10);
    assert_eq!((world.nodes_of("gang").len(), world.nodes_of("rival").len()), (3, 0));
    assert_eq!(stands(&mut world, "gang"), ("Running".into(), 2));
}

#[test]
fn its_new_run_waits_whole_at_its_own_priority() {
    let mut world = contested(Wish::job("gang", 3, 8, HOUR), "highest");
    fail(&mut world, "gang", 3);
    world.submit(Wish::job("urgent", 1, 8, 60).at("highest"));
    world.run_for(30);
    assert_eq!(
        [world.nodes_of("rival").len(), world.nodes_of("urgent").len(), world.nodes_of("gang").len()],
        [1, 1, 0]
    );
    world.run_for(9 * HOUR);
    assert_eq!(world.nodes_of("gang").len(), 3);
}

#[test]
fn a_gang_whose_pods_are_slow_to_come_back_does_not_keep_the_nodes_idle() {
    let mut world = contested(Wish::job("gang", 3, 8, HOUR), "lowest");
    world.controllers.get("gang").backoff = SignedDuration::from_mins(10);
    fail(&mut world, "gang", 3);
    world.run_for(91);
    assert_eq!(world.nodes_of("rival").len(), 1);
    world.run_for(600);
    assert_eq!(world.nodes_of("gang"), NOWHERE);
}

#[test]
fn a_new_run_needs_only_the_completions_that_remain() {
    let mut world = contested(Wish::job("gang", 3, 8, HOUR), "highest");
    let pods = world.running("gang");
    world.api.end_pod(&pods[0].0, "Succeeded");
    world.run_for(1);
    fail(&mut world, "gang", 2);
    world.run_for(11);
    assert_eq!((world.nodes_of("gang").len(), stands(&mut world, "gang").1), (2, 2));
}

#[test]
fn an_evicted_gang_is_stopping_until_its_pods_are_gone_even_if_they_exit_with_0() {
    let mut world = contested(Wish::job("gang", 3, 8, HOUR), "lowest");
    world.running("gang").iter().for_each(|(pod, _)| world.api.evict_pod(pod, 30, world.now));
    world.run_for(20);
    assert_eq!(stands(&mut world, "gang"), ("Stopping".into(), 1));
    world.run_for(11);
    assert_eq!((world.nodes_of("gang").len(), stands(&mut world, "gang").1), (3, 2));
}

#[test]
fn a_gang_of_another_owner_that_loses_every_pod_runs_again_whole() {
    let mut world = contested(Wish { owner: Owner::Other, ..Wish::job("gang", 3, 8, HOUR) }, "lowest");
    fail(&mut world, "gang", 3);
    world.run_for(60);
    assert_eq!((world.nodes_of("gang").len(), world.nodes_of("rival").len()), (0, 1));
    world.run_for(9 * HOUR);
    assert_eq!((world.nodes_of("gang").len(), stands(&mut world, "gang-003").1), (3, 2));
}

#[test]
fn a_start_whose_binding_is_refused_or_unanswered_keeps_its_room_and_tries_again() {
    for (fate, seconds) in [(Fate::Refused, 3), (Fate::Lost, 3), (Fate::AnswerLost, 3), (Fate::Refused, 600)]
    {
        let mut world = World::new(&one_pool("EASY_BACKFILL", &[8; 4]));
        world.fate = Box::new(move |write| match write {
            Write::Pod(PodWrite { pod, step: Step::Bind, .. }) if &*pod.uid == "gang-002" => fate,
            _ => Fate::Arrives,
        });
        world.submit(Wish::job("gang", 4, 8, HOUR).at("highest"));
        world.submit(Wish::job("rival", 1, 8, 9 * HOUR).at("lowest"));
        world.run_for(1);
        if fate != Fate::AnswerLost {
            assert_eq!(stands(&mut world, "gang"), ("Starting".into(), 1));
        }
        world.run_for(seconds);
        world.fate = Box::new(|_| Fate::Arrives);
        world.run_for(seconds.min(121));
        assert_eq!((world.nodes_of("gang").len(), stands(&mut world, "gang")), (4, ("Running".into(), 1)));
    }
}

#[test]
fn a_start_that_binds_no_pod_gives_its_room_back_and_is_no_run() {
    let mut world = World::new(&one_pool("EASY_BACKFILL", &[8; 2]));
    world.fate = Box::new(|write| match write {
        Write::Pod(PodWrite { pod, step: Step::Bind, .. }) if pod.uid.starts_with("gang") => Fate::Refused,
        _ => Fate::Arrives,
    });
    world.submit(Wish::job("gang", 2, 8, HOUR).at("highest"));
    world.submit(Wish::job("rival", 1, 8, HOUR).at("lowest"));
    world.run_for(1);
    assert_eq!((world.nodes_of("rival").len(), stands(&mut world, "gang")), (1, ("Waiting".into(), 0)));
}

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

#[test]
fn a_suspended_job_is_held_and_keeps_its_runs_and_its_place_across_a_restart() {
    for completions in [2, 9] {
        let mut world = contested(Wish { completions, ..Wish::job("job", 2, 8, HOUR) }, "medium");
        world.api.set_suspended("job", true);
        world.run_for(6);
        world.restart_planner();
        let held = world.listed("job");
        assert_eq!((&*held.phase, held.runs, held.position, held.pods), ("Held", 1, Some(1), 2));
        world.submit(Wish::job("later", 2, 8, HOUR));
        world.api.set_suspended("job", false);
        world.run_for(1);
        assert_eq!(world.nodes_of("job").len(), if completions == 2 { 0 } else { 1 });
        world.run_for(9 * HOUR + 10);
        let run_numbers = world.api.bindings.iter().map(|(_, pod)| super::run_number(pod));
        assert_eq!(run_numbers.max(), Some(2), "a sweep is one run until it is stopped");
    }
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
fn a_labelled_gang_that_half_succeeded_may_come_back_whole_or_as_its_lost_member_alone() {
    for comes_back_whole in [true, false] {
        let mut world = World::new(&one_pool("EASY_BACKFILL", &[8, 8]));
        world.submit(bare("good", 8, HOUR));
        world.submit(bare("bad", 8, HOUR));
        world.run_for(1);
        world.api.end_pod("good-000", "Succeeded");
        fail(&mut world, "bad", 1);
        world.run_for(5);
        world.submit(bare("first", 8, HOUR));
        world.run_for(20);
        assert_eq!(world.nodes_of("first"), NOWHERE);
        if comes_back_whole {
            world.submit(bare("second", 8, HOUR));
            world.run_for(1);
            assert_eq!(world.nodes_of("second").len(), 1);
        } else {
            world.run_for(11);
        }
        assert_eq!(world.nodes_of("first").len(), 1);
    }
}

#[test]
fn a_labelled_gang_that_loses_a_waiting_member_after_a_restart_waits_for_it() {
    let mut world = World::new(&one_pool("EASY_BACKFILL", &[8, 8]));
    ["failed", "deleted"].into_iter().for_each(|name| world.submit(bare(name, 8, HOUR)));
    world.run_for(1);
    ["n1", "n2"].into_iter().for_each(|node| world.api.set_cordoned(node, true));
    fail(&mut world, "failed", 1);
    world.api.remove_pod("deleted-000");
    ["first", "second"].into_iter().for_each(|name| world.submit(bare(name, 8, HOUR)));
    world.restart_planner();
    world.run_for(100);
    world.api.remove_pod("second-000");
    ["n1", "n2"].into_iter().for_each(|node| world.api.set_cordoned(node, false));
    world.run_for(5);
    assert_eq!(world.nodes_of("first"), NOWHERE);
    world.submit(bare("third", 8, HOUR));
    world.run_for(1);
    assert_eq!([world.nodes_of("first").len(), world.nodes_of("third").len()], [1, 1]);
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
