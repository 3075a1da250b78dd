//! Expected starts, against what the planner then does.

use proptest::prelude::*;
use thorq_crds::api::alias;
use thorq_engine::registry::Registry;

use super::stand_ins::{BEGINNING, Wish, World, one_pool};
use super::workloads::{punctual_jobs, seeded, starts_of, submitted};
use crate::api::Answers;

proptest! {
    #![proptest_config(seeded(150))]

    #[test]
    fn with_true_walltimes_and_no_arrivals_expected_starts_and_ends_are_exact(
        jobs in punctual_jobs(),
        policy in prop::sample::select(Registry::default().ids()),
    ) {
        let at_once: Vec<_> = jobs.into_iter().map(|(_, wish)| (1, wish)).collect();
        let mut world = submitted(&at_once, &policy);
        let plan = world.plan();
        world.run_to_the_end();
        for (_, wish) in &at_once {
            let job = plan.jobs.iter().find(|job| job.tasks == [alias(&wish.name)]).unwrap();
            let expected = [job.started.or(job.expected_start), job.expected_end].map(|at| at.unwrap().as_second());
            let starts = starts_of(&world, &wish.name);
            prop_assert_eq!(expected, [starts[0], starts[starts.len() - 1] + wish.runtime], "{}", wish.name);
        }
    }
}

#[test]
fn a_simulation_that_is_stopped_says_how_far_it_came() {
    let mut world = World::new(&one_pool("EASY_BACKFILL", &[8, 8, 8]));
    ["a", "b", "c", "d"].into_iter().for_each(|name| world.submit(Wish::job(name, 3, 8, 60)));
    world.settle();
    let calls = std::cell::Cell::new(0);
    let copy = world.replicas[0].planner.copy_state(&[], world.now);
    let plan = Answers::of(copy, &|| calls.replace(calls.get() + 1) < 3).plan;
    let seconds = |time: jiff::Timestamp| time.as_second() - BEGINNING;
    let starts: Vec<_> = plan.jobs.iter().map(|job| job.expected_start.map(seconds)).collect();
    assert_eq!((starts, plan.known_until.map(seconds)), (vec![None, Some(60), None, None], Some(120)));
}
