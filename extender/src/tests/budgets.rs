//! Budgets. A pod here costs 1 an hour, and the world begins on Friday 1 January at midnight.

use jiff::{SignedDuration, Timestamp};

use super::gangs::{HOUR, NOWHERE};
use super::quotas::{projects, status};
use super::stand_ins::{BEGINNING, Wish, World, one_pool};
use super::workloads::starts_of;

const DAY: i64 = 24 * HOUR;

/// The budget is that of the department of the project `ns`.
fn world(amount: u32, period: &str) -> World {
    let budget = format!("budget: {{amount: {amount}, period: {period}}}");
    World::new(
        &(one_pool("EASY_BACKFILL", &[64]) + &projects(&[("research", &budget), ("ns", "parent: research")])),
    )
}

/// To four decimals, since each restart may drop a millionth.
fn spent(world: &World) -> f64 {
    (status(world, "research")["spent"].as_f64().unwrap() * 1e4).round() / 1e4
}

fn after(seconds: i64) -> Timestamp {
    Timestamp::from_second(BEGINNING + seconds).unwrap()
}

#[test]
fn of_many_jobs_at_once_only_those_start_that_it_can_pay_for_and_the_rest_when_it_renews() {
    for (period, days) in [("Day", 1), ("Week", 3), ("Month", 31)] {
        let mut world = world(10, period);
        (0..7).for_each(|nth| world.submit(Wish::job(&format!("job{nth}"), 2, 1, HOUR)));
        let listed = world.listed("job5");
        let words =
            format!("its walltime would cost 2, and 0 is left until it renews at {}", after(days * DAY));
        assert!(listed.reason.as_ref().unwrap().ends_with(&words), "{:?}", listed.reason);
        assert_eq!((world.api.bindings.len(), listed.expected_start), (10, Some(after(days * DAY))));
        world.submit(Wish::job("outsider", 1, 54, 100 * DAY).by("u", "other").at("lowest"));
        world.run_for(days * DAY - 1);
        assert_eq!(
            (spent(&world), world.nodes_of("outsider").len(), world.nodes_of("job5").len()),
            (10.0, 1, 0)
        );
        world.run_for(2 * HOUR);
        assert_eq!((starts_of(&world, "job6"), spent(&world)), (vec![BEGINNING + days * DAY; 2], 4.0));
    }
}

#[test]
fn a_sweep_is_paid_for_pod_by_pod_and_what_a_job_leaves_of_its_walltime_comes_back() {
    let mut world = world(3, "Day");
    world.submit(Wish { completions: 20, runtime: HOUR / 2, ..Wish::job("sweep", 8, 1, HOUR) });
    world.run_for(DAY - 1);
    assert_eq!((world.api.bindings.len(), spent(&world)), (5, 2.5));
}

#[test]
fn one_late_pod_does_not_cost_a_sweep_the_work_of_its_punctual_ones() {
    let mut world = world(3, "Day");
    world.submit(Wish { completions: 20, runtime: 9 * HOUR, ..Wish::job("sweep", 2, 1, HOUR) });
    world.run_for(HOUR - 60);
    let (first, _) = world.running("sweep").remove(0);
    world.api.end_pod(&first, "Succeeded");
    world.run_for(HOUR / 2);
    assert_eq!((world.api.bindings.len(), world.nodes_of("sweep").len()), (3, 2));
    world.run_for(HOUR);
    assert_eq!(world.nodes_of("sweep"), NOWHERE);
}

#[test]
fn the_cost_of_a_later_stage_is_set_aside_at_the_start() {
    let mut world = world(3, "Day");
    world.submit(Wish::job("spark", 3, 1, HOUR).in_stages(2));
    world.controllers.get("spark").creates_from = world.now + SignedDuration::from_secs(60);
    world.submit(Wish::job("next", 1, 1, HOUR));
    world.run_for(120);
    assert_eq!((world.nodes_of("spark").len(), world.nodes_of("next").len()), (3, 0));
}

#[test]
fn a_cancelled_run_is_charged_and_a_restart_forgets_nothing() {
    let mut world = world(10, "Day");
    world.submit(Wish::job("cancelled", 2, 1, 4 * HOUR));
    world.submit(Wish::job("running", 1, 1, 2 * HOUR));
    world.run_for(HOUR / 2);
    world.api.remove_job("cancelled");
    world.running("cancelled").iter().for_each(|(pod, _)| world.api.remove_pod(pod));
    world.run_for(100);
    for _ in 0..3 {
        world.restart_planner();
        world.run_for(1000);
    }
    world.run_for(2 * HOUR);
    world.restart_planner();
    world.submit(Wish::job("fits", 7, 1, HOUR));
    world.submit(Wish::job("too-much", 1, 1, 60));
    world.run_for(1);
    assert_eq!((spent(&world), world.nodes_of("fits").len(), world.nodes_of("too-much").len()), (3.0, 7, 0));
}

#[test]
fn what_runs_while_no_planner_does_is_charged_to_the_period_that_it_falls_in() {
    let mut world = world(100, "Day");
    world.run_for(DAY - HOUR);
    world.submit(Wish::job("overnight", 2, 1, 4 * HOUR));
    world.run_for(10);
    world.now = after(DAY + HOUR);
    world.restart_planner();
    world.run_for(1);
    assert_eq!((spent(&world), &status(&world, "research")["budget"]["left"]), (2.0, &94.0.into()));
}

#[test]
fn a_run_past_its_walltime_is_stopped_once_the_budget_is_spent_and_runs_again_when_it_renews() {
    let late = || Wish { runtime: 10 * DAY, ..Wish::job("late", 2, 1, HOUR) };
    for wish in [late(), late().suspended(), late().in_stages(1)] {
        let mut world = world(10, "Day");
        world.submit(wish);
        world.submit(Wish::job("punctual", 1, 1, 6 * HOUR));
        world.run_for(2 * HOUR - 1);
        assert_eq!(world.nodes_of("late").len(), 2);
        world.run_for(60);
        assert_eq!(
            (world.nodes_of("late"), world.nodes_of("punctual").len()),
            (NOWHERE.map(String::from).into(), 1)
        );
        assert_eq!(world.listed("late").expected_start, Some(after(DAY)));
        world.run_until(after(DAY - 1));
        assert!((10.0..10.02).contains(&spent(&world)), "{}", spent(&world));
        world.run_for(60);
        assert_eq!((world.nodes_of("late").len(), world.listed("late").runs), (2, 2));
    }
}

#[test]
fn a_job_that_costs_more_than_the_whole_budget_says_so_and_blocks_none() {
    let mut world = world(10, "Day");
    world.submit(Wish::job("dear", 11, 1, HOUR));
    world.submit(Wish::job("cheap", 1, 1, HOUR));
    let listed = world.listed("dear");
    assert!(
        listed.reason.unwrap().starts_with(
            "Its walltime would cost 11, which is more than all of the budget of project research"
        )
    );
    assert_eq!(
        (listed.expected_start, world.plan().known_until, world.nodes_of("cheap").len()),
        (None, None, 1)
    );
}
