//! What a project owns is lent while it is idle, and comes back.

use super::gangs::{HOUR, NOWHERE};
use super::preemption::{preempting_pool, start, victims};
use super::quotas::projects;
use super::stand_ins::{Wish, World};
use crate::api::Answers;

/// Four nodes of 8 CPUs. Each project is given with its parent, and the CPUs that it owns.
fn world(reasons: &str, owners: &[(&str, &str, u32)]) -> World {
    let spec = |&(name, parent, cpus): &(&str, &str, u32)| {
        let parent = if parent.is_empty() { String::new() } else { format!("parent: {parent}") };
        projects(&[(name, &format!("quotas: [{{resource: cpu, pool: p, owned: {cpus}}}], {parent}"))])
    };
    let pool = preempting_pool("EASY_BACKFILL", &format!("reasons: [{reasons}]"), &[8; 4]);
    World::new(&(pool + &owners.iter().map(spec).collect::<String>()))
}

/// A job of whole nodes, in the project that its name begins with.
fn job(name: &'static str, nodes: u32) -> Wish {
    Wish::job(name, nodes, 8, 10 * HOUR).by("u", &name[..1])
}

fn borrowing(names: &[&'static str]) -> Vec<(Wish, i64)> {
    names.iter().map(|name| (job(name, 1).preemptible(), 100)).collect()
}

#[test]
fn what_is_lent_comes_back_from_the_latest_borrowers_whatever_their_priority() {
    let mut world = world("Ownership, Priority", &[("a", "", 16), ("b", "", 16)]);
    let jobs =
        borrowing(&["b1", "b2", "b3", "b4"]).into_iter().map(|(wish, seconds)| (wish.at("highest"), seconds));
    start(&mut world, jobs);
    assert_eq!(world.running("b4").len(), 1);
    start(
        &mut world,
        [(job("a1", 2).at("lowest").preemptible(), 10), (job("a2", 1).preemptible().at("lowest"), 600)],
    );
    assert_eq!(
        (victims(&world), world.running("a1").len(), world.running("a2").len()),
        (vec!["b3", "b4"], 2, 0)
    );
}

#[test]
fn the_owner_gets_the_room_before_its_victim_even_if_the_planner_was_away_meanwhile() {
    let mut world = world("Ownership", &[("a", "", 8)]);
    start(
        &mut world,
        [(job("b1", 4).preemptible().suspended().at("highest"), 100), (job("a1", 1).at("lowest"), 1)],
    );
    world.now += jiff::SignedDuration::from_mins(10);
    world.controllers.act(&mut world.api, world.now);
    world.restart_planner();
    world.run_for(10);
    assert_eq!((world.running("a1").len(), world.listed("b1").runs), (1, 1));
}

#[test]
fn a_job_that_is_not_preemptible_does_not_borrow_and_is_told_that_it_could() {
    let mut world = world("Ownership", &[("a", "", 16), ("b", "", 8)]);
    world.submit(job("b1", 2));
    world.submit(job("c1", 1));
    world.run_for(10);
    assert_eq!(
        world.running("b1").len() + world.running("c1").len(),
        2,
        "they cannot both have the one unowned node"
    );
    let why = Answers::of(world.replicas[0].planner.copy_state(&[], world.now), &|| true).why("c1", &|| true);
    assert!(why.job.unwrap().reason.unwrap().contains("the cpu that no other project owns"));
    assert!(why.hints.iter().any(|hint| hint.text.starts_with("If it were preemptible, it would start now")));

    let mut elsewhere = self::world("Priority", &[("a", "", 16)]);
    start(&mut elsewhere, [(job("b1", 4), 10)]);
    assert_eq!(elsewhere.running("b1").len(), 4);
}

#[test]
fn a_team_takes_back_from_its_sibling_and_a_department_protects_its_teams_from_outsiders() {
    let tree = [("d", "", 24), ("a", "d", 8), ("b", "d", 8), ("x", "", 8)];
    let mut world = world("Ownership", &tree);
    start(&mut world, borrowing(&["y1", "b1", "b2", "b3"]));
    start(&mut world, [(job("x1", 1), 10)]);
    assert_eq!(victims(&world), ["y1"], "the later runs are on what the department owns");
    start(&mut world, [(job("a1", 1), 10)]);
    assert_eq!((victims(&world), world.running("a1").len()), (vec!["b3", "y1"], 1));
}

#[test]
fn a_higher_priority_stops_owned_work_only_in_its_own_project() {
    let mut world = world("Ownership, Priority", &[("a", "", 32)]);
    start(&mut world, borrowing(&["a1", "a2", "a3", "a4"]));
    start(&mut world, [(job("b1", 1).preemptible().at("highest"), 300)]);
    assert_eq!(world.nodes_of("b1"), NOWHERE);
    start(&mut world, [(job("a5", 1).at("high"), 10)]);
    assert_eq!((victims(&world), world.running("a5").len()), (vec!["a4"], 1));
}

#[test]
fn an_owner_needs_to_own_only_one_of_the_resources_that_it_asks_for() {
    let owners = projects(&[
        ("a", "quotas: [{resource: cpu, owned: 8}]"),
        ("b", "quotas: [{resource: pods, owned: 1}]"),
    ]);
    let mut world = World::new(&(preempting_pool("EASY_BACKFILL", "reasons: [Ownership]", &[8]) + &owners));
    start(
        &mut world,
        [(job("c1", 1).preemptible().suspended(), 100), (job("a1", 1).preemptible().suspended(), 10)],
    );
    start(&mut world, [(job("b1", 1).preemptible().suspended(), 600)]);
    assert_eq!((victims(&world), world.running("a1").len()), (vec!["c1"], 1));
}
