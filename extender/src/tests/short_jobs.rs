//! Short jobs stop long volunteers.

use super::gangs::{HOUR, NOWHERE};
use super::preemption::{preempting_pool, stamp, start, victims};
use super::stand_ins::{Wish, World};

fn world(more: &str, long: Wish) -> World {
    let mut world =
        World::new(&preempting_pool("EASY_BACKFILL", &format!("reasons: [ShortJobs], {more}"), &[8]));
    start(&mut world, [(long, 20)]);
    world
}

fn long() -> Wish {
    Wish::job("long", 1, 8, 10 * HOUR).preemptible()
}

fn short(name: &str) -> Wish {
    Wish::job(name, 1, 8, 60)
}

#[test]
fn a_short_job_stops_a_long_volunteer_until_that_has_been_stopped_often_enough() {
    let mut world = world("maxPerJob: 2", long());
    for (name, runs) in [("s1", 1), ("s2", 1), ("s3", 0)] {
        start(&mut world, [(short(name), 10)]);
        assert_eq!(world.running(name).len(), runs);
        world.run_for(80);
    }
    assert_eq!((stamp(&world, "long").times, world.listed("long").runs), (2, 3));
}

#[test]
fn it_stops_no_job_of_a_higher_level_none_that_has_not_volunteered_and_none_that_would_lose_much() {
    let firm = Wish { volunteer: None, ..long() };
    for (long, age, asker) in [
        (long().at("high"), 0, short("s")),
        (firm, 0, short("s")),
        (long(), 5 * HOUR, short("s")),
        (long(), 0, Wish::job("s", 1, 8, 5 * HOUR)),
    ] {
        let mut world = world("", long);
        world.run_for(age);
        start(&mut world, [(asker, 60)]);
        assert_eq!((victims(&world), world.nodes_of("s")), (vec![], vec![]));
    }
}

#[test]
fn a_user_who_understates_a_walltime_is_stopped_at_it_and_does_not_preempt_again() {
    let mut world = world("", long().by("other", "ns"));
    let liar = |name| Wish { runtime: 5 * HOUR, ..short(name) };
    start(&mut world, [(liar("liar"), 60)]);
    assert_eq!(world.nodes_of("liar"), ["n1"]);
    world.restart_planner();
    world.run_for(30);
    assert_eq!((world.nodes_of("long"), stamp(&world, "liar").reason), (vec!["n1".into()], None));

    world.restart_planner();
    start(&mut world, [(liar("again"), 30)]);
    assert_eq!((world.nodes_of("again"), world.nodes_of("liar")), (vec![], vec![]));
    start(&mut world, [(short("honest").by("third", "ns"), 10)]);
    assert_eq!(world.nodes_of("honest"), ["n1"]);
    assert_eq!(world.nodes_of("long"), NOWHERE);
}

#[test]
fn a_long_grace_period_does_not_take_a_short_job_past_its_walltime() {
    let mut world = world("", long());
    start(&mut world, [(Wish { runtime: 5 * HOUR, grace: 24 * HOUR, ..short("liar") }, 50)]);
    world.api.set_suspended("liar", true);
    world.run_for(160);
    assert_eq!((world.nodes_of("long"), stamp(&world, "liar").reason), (vec!["n1".into()], None));
}
