//! Holds, dependencies, edits and fallback queues. The tests write the stamps that the operator would.

use jiff::Timestamp;
use serde_json::{Value, json};
use thorq_crds::names::{Meta, annotation};

use super::stand_ins::{BEGINNING, Fate, Wish, World, node, one_pool, pool};
use super::workloads::starts_of;
use crate::writes::Write;

fn annotate(world: &mut World, job: &str, key: &str, value: impl ToString) {
    world.api.edit_job(job, |job| job.metadata.set_annotation(key, value.to_string()));
}

fn admission_of(world: &World, job: &str) -> Value {
    world.api.jobs[job].metadata.stamp(annotation::ADMISSION).unwrap()
}

fn edit_walltime(world: &mut World, job: &str, seconds: i64, extends_run: bool) {
    let mut admission = admission_of(world, job);
    admission["walltimeSec"] = json!(seconds);
    admission["walltimeEdit"] = json!({"at": world.now, "extendsRun": extends_run});
    annotate(world, job, annotation::ADMISSION, admission);
}

/// Submits a Job that waits for the success of others.
fn submit_after(world: &mut World, wish: Wish, others: &[&str]) {
    let name = wish.name.clone();
    world.submit(wish.suspended());
    let entry = |name| json!({"condition": "succeeded", "kind": "Job", "group": "batch", "name": name});
    annotate(
        world,
        &name,
        annotation::CONTROLS,
        json!({"after": others.iter().map(entry).collect::<Vec<_>>()}),
    );
}

/// Submits a Job of pool `p` that may fall back to each of `pools`, in a queue of that pool's name.
fn submit_with_fallbacks(world: &mut World, wish: Wish, pools: &[&str]) {
    let name = wish.name.clone();
    world.submit(wish.suspended());
    let sets: Value = world.api.jobs[&name].metadata.stamp(annotation::POD_SETS).unwrap();
    let fallback = |pool: &&str| {
        let mut admission = admission_of(world, &name);
        (admission["pool"], admission["queue"]["name"]) = (json!(pool), json!(pool));
        json!({"admission": admission, "podSets": sets})
    };
    let all: Value = pools.iter().map(fallback).collect();
    annotate(world, &name, annotation::FALLBACKS, all);
}

fn expected_start(world: &mut World, job: &str) -> Option<i64> {
    world.listed(job).expected_start.map(|start| start.as_second() - BEGINNING)
}

#[test]
fn a_held_sweep_keeps_its_running_pods_and_starts_no_more() {
    let mut world = World::new(&one_pool("EASY_BACKFILL", &[8]));
    world.submit(Wish { completions: 3, ..Wish::job("sweep", 1, 8, 100) });
    world.run_for(50);
    annotate(&mut world, "sweep", annotation::HOLD, "true");
    world.run_for(10);
    assert_eq!(world.listed("sweep").phase, "Running");
    world.run_for(940);
    annotate(&mut world, "sweep", annotation::HOLD, "false");
    world.run_to_the_end();
    assert_eq!(starts_of(&world, "sweep"), [0, 1000, 1100].map(|second| BEGINNING + second));
}

#[test]
fn jobs_that_one_date_lets_go_rank_from_then_and_keep_their_order() {
    let mut world = World::new(&one_pool("FIFO_STRICT", &[8]));
    world.submit(Wish::job("blocker", 1, 8, 1000));
    let date = json!({"notBefore": Timestamp::from_second(BEGINNING + 500).unwrap()});
    for name in ["b", "a"] {
        world.run_for(1);
        world.submit(Wish::job(name, 1, 8, 100).suspended());
        annotate(&mut world, name, annotation::CONTROLS, &date);
    }
    world.run_for(100);
    world.submit(Wish::job("plain", 1, 8, 100));
    world.run_for(1);
    let jobs = ["plain", "b", "a"];
    assert_eq!(jobs.map(|job| expected_start(&mut world, job)), [1000, 1100, 1200].map(Some));
    world.run_to_the_end();
    assert_eq!(jobs.map(|job| starts_of(&world, job)[0] - BEGINNING), [1000, 1100, 1200]);
}

#[test]
fn expected_starts_follow_a_chain_and_a_cycle_is_told_from_it() {
    let mut world = World::new(&one_pool("EASY_BACKFILL", &[8, 8]));
    world.submit(Wish::job("job0", 1, 8, 100));
    for nth in (1..50).rev() {
        submit_after(&mut world, Wish::job(&format!("job{nth}"), 1, 8, 100), &[&format!("job{}", nth - 1)]);
    }
    for (job, others) in
        [("hen", &["job3", "egg"][..]), ("egg", &["hen"]), ("chick", &["egg"]), ("orphan", &["nobody"])]
    {
        submit_after(&mut world, Wish::job(job, 1, 8, 100), others);
    }
    world.run_for(1);
    assert_eq!(
        ["job1", "job49", "chick", "orphan"].map(|job| expected_start(&mut world, job)),
        [Some(100), Some(4900), None, None]
    );
    let is_on_cycle = |job| world.listed(job).summary.unwrap().contains("cycle");
    assert_eq!(["job49", "hen", "egg", "chick", "orphan"].map(is_on_cycle), [false, true, true, true, false]);
}

#[test]
fn a_run_that_began_as_its_walltime_was_raised_without_the_verb_gains_nothing() {
    for (extends_run, expected) in [(false, 100), (true, 5000)] {
        let mut world = World::new(&one_pool("EASY_BACKFILL", &[8]));
        world.submit(Wish::job("running", 1, 4, 100));
        world.submit(Wish::job("wide", 1, 8, 100));
        world.run_for(10);
        edit_walltime(&mut world, "running", 5000, extends_run);
        world.restart_planner();
        world.run_for(1);
        assert_eq!(expected_start(&mut world, "wide"), Some(expected));
    }
}

#[test]
fn a_requeue_stops_its_run_once_even_across_a_restart() {
    let mut world = World::new(&one_pool("EASY_BACKFILL", &[8]));
    world.submit(Wish::job("job", 2, 4, 1000));
    world.run_for(100);
    annotate(&mut world, "job", annotation::REQUEUE, 1);
    world.run_for(2);
    world.restart_planner();
    world.run_to_the_end();
    assert_eq!(starts_of(&world, "job"), [0, 0, 105, 105].map(|second| BEGINNING + second));
}

fn three_pools() -> World {
    let more =
        ["a100", "spot"].map(|name| pool(name, "EASY_BACKFILL") + &node(&format!("{name}-1"), name, 8));
    World::new(&(one_pool("EASY_BACKFILL", &[8]) + &more.concat()))
}

#[test]
fn each_job_takes_the_first_queue_that_has_room_and_no_two_move_for_the_same_room() {
    let mut world = three_pools();
    let jobs = [("one", 300), ("two", 200), ("three", 100), ("four", 100)];
    for (name, walltime) in jobs {
        submit_with_fallbacks(&mut world, Wish::job(name, 1, 8, walltime), &["a100", "spot"]);
    }
    world.run_for(1);
    assert_eq!(jobs.map(|(name, _)| world.listed(name).queue), ["q", "a100", "spot", "q"]);
    assert_eq!(expected_start(&mut world, "four"), Some(100));
    world.run_for(100);
    assert_eq!(
        (world.nodes_of("two"), world.nodes_of("four")),
        (vec!["a100-1".into()], vec!["spot-1".into()])
    );
}

#[test]
fn a_job_does_not_fall_back_into_the_room_of_a_reservation_nor_stay_there_if_the_write_fails() {
    let mut world = three_pools();
    world.submit(Wish::job("blocker", 1, 8, 9000));
    world.submit(Wish { pool: "spot", ..Wish::job("half", 1, 4, 500) });
    world.submit(Wish { pool: "spot", ..Wish::job("wide", 1, 8, 500) });
    submit_with_fallbacks(&mut world, Wish::job("long", 1, 4, 600), &["spot"]);
    world.run_for(10);
    world.fate = Box::new(|write| if matches!(write, Write::Job(_)) { Fate::Refused } else { Fate::Arrives });
    submit_with_fallbacks(&mut world, Wish::job("short", 1, 4, 400), &["spot"]);
    world.run_for(5);
    assert_eq!(["long", "short"].map(|job| world.listed(job).queue), ["q", "q"]);
    world.fate = Box::new(|_| Fate::Arrives);
    world.run_to_the_end();
    assert_eq!(["short", "wide", "long"].map(|job| starts_of(&world, job)[0] - BEGINNING), [25, 500, 1000]);
}
