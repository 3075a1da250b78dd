//! Random jobs, and the site that they run on: two pools, a tree of projects, and limits on all of them.

use jiff::{SignedDuration, Timestamp};
use proptest::prelude::*;

use super::stand_ins::{BEGINNING, Wish, World, job_of, node, pool, resource};

pub fn site(policy: &str) -> String {
    [
        pool("p", policy),
        pool("r", policy),
        node("n1", "p", 8),
        node("n2", "p", 8),
        node("n3", "p", 12),
        node("n4", "r", 24),
        resource("ThorQueue", "capped", "workers: 99, worker: {cpus: 8, memory: 1Gi}, maxRunningJobs: 2"),
        resource("ProjectShare", "limited", "parent: both, namespaces: [limited], share: 2, limit: 24"),
        resource("ProjectShare", "promised", "parent: both, namespaces: [promised], guarantee: 8"),
        resource("ProjectShare", "both", "users: {fair: true, maxRunningJobs: 3}, quotas: [{resource: cpu, pool: p, limit: 26, perUser: 24}]"),
    ]
    .concat()
}

/// Jobs that take exactly their walltimes, each with the seconds since the last was submitted. Two
/// in five are sweeps.
pub fn punctual_jobs() -> impl Strategy<Value = Vec<(i64, Wish)>> {
    let select = |choices: &'static [&'static str]| prop::sample::select(choices);
    let sizes = (1..=3u32, prop::sample::select(&[0, 0, 0, 2, 5][..]), 1..=8u32, 1..40i64);
    let places =
        (select(&["limited", "promised", "free"]), select(&["q", "capped"]), select(&["p", "p", "r"]));
    let gap = prop_oneof![Just(0), 1..50i64];
    let job = (gap, sizes, select(&["medium", "medium", "medium", "high", "low"]), places);
    prop::collection::vec(job, 1..16).prop_map(|jobs| {
        let wish = |((gap, (pods, more, cpus, length), priority, (namespace, queue, pool)), nth)| {
            let job = Wish::job(&format!("job{nth}"), pods, cpus, 16 + 7 * length).at(priority);
            (gap, Wish { completions: pods + more, namespace, queue, pool, ..job })
        };
        jobs.into_iter().zip(0..).map(wish).collect()
    })
}

/// The same, but they end early or late, some state no walltime, and most are runs of a few workloads.
pub fn wayward_jobs() -> impl Strategy<Value = Vec<(i64, Wish)>> {
    let percent_of_walltime = prop_oneof![3 => 2..100i64, 1 => Just(100), 1 => 101..104i64, 2 => 104..500i64];
    let habits = prop::collection::vec((percent_of_walltime, prop::bool::weighted(0.7), 0..3u32), 16);
    (punctual_jobs(), habits).prop_map(|(mut jobs, habits)| {
        for ((_, wish), (percent, states_walltime, workload)) in jobs.iter_mut().zip(habits) {
            wish.runtime = (wish.runtime * percent / 100).max(1);
            wish.walltime = if states_walltime { wish.walltime } else { None };
            wish.workload =
                Some(if workload == 0 { wish.name.clone() } else { format!("{}{workload}", wish.namespace) });
            // A trace has one user for a job's prediction and for its quotas.
            wish.user = wish.workload.clone().unwrap_or_default();
        }
        jobs
    })
}

/// A cluster on which `jobs` have been submitted, at the moment of the last.
pub fn submitted(jobs: &[(i64, Wish)], policy: &str) -> World {
    submitted_on(jobs, &site(policy))
}

pub fn submitted_on(jobs: &[(i64, Wish)], site: &str) -> World {
    let (mut world, mut at) = (World::new(site), Timestamp::from_second(BEGINNING).unwrap());
    for (gap, wish) in jobs {
        at += SignedDuration::from_secs(*gap);
        world.run_until(at);
        world.submit(wish.clone());
    }
    world.settle();
    world
}

/// When each pod of `job` was bound, in seconds, in order.
pub fn starts_of(world: &World, job: &str) -> Vec<i64> {
    world.api.bindings.iter().filter(|(_, pod)| job_of(pod) == job).map(|(at, _)| at.as_second()).collect()
}

/// `THORQ_SEED` and `THORQ_CASES` pick other cases, and more.
pub fn seeded(cases: u32) -> ProptestConfig {
    let cases = std::env::var("THORQ_CASES").map_or(cases, |cases| cases.parse().unwrap());
    let seed = std::env::var("THORQ_SEED").map_or(1, |seed| seed.parse().unwrap());
    ProptestConfig {
        cases,
        failure_persistence: None,
        rng_seed: prop::test_runner::RngSeed::Fixed(seed),
        max_shrink_iters: 200,
        ..ProptestConfig::default()
    }
}
