//! A gang's starts, and its new runs after it has lost every pod.

use jiff::SignedDuration;

use super::stand_ins::{Fate, Owner, Wish, World, one_pool};
use crate::writes::{PodWrite, Step, Write};

pub(super) const HOUR: i64 = 3600;
pub(super) const NOWHERE: [&str; 0] = [];

/// `gang` runs on nodes of 8 CPUs, one for each pod, and `rival` waits for one of them.
pub(super) fn contested(gang: Wish, rival_priority: &'static str) -> World {
    let mut world = World::new(&one_pool("EASY_BACKFILL", &vec![8; gang.pods as usize]));
    world.submit(gang);
    world.run_for(1);
    world.submit(Wish::job("rival", 1, 8, 9 * HOUR).at(rival_priority));
    world.run_for(1);
    world
}

pub(super) fn fail(world: &mut World, job: &str, pods: usize) {
    world.running(job).iter().take(pods).for_each(|(pod, _)| world.api.end_pod(pod, "Failed"));
}

#[track_caller]
fn stands(world: &mut World, task: &str) -> (String, u32) {
    let job = world.listed(task);
    (job.phase, job.runs)
}

pub(super) fn bare(name: &str, cpus: u32, walltime: i64) -> Wish {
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
