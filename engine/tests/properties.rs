//! Seeded properties of the built-in policies, on random pools run to their end.

mod support;

use std::collections::BTreeMap;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use support::Pool;
use thorq_engine::policies::{self, Conservative, Easy, Fifo};
use thorq_policy::*;

#[derive(Clone, Debug)]
struct Scenario {
    pool: Pool,
    /// (seconds since the last arrival, pods, runtime)
    arrivals: Vec<(i64, Vec<PodSet>, i64)>,
}

/// Up to 14 nodes, so that both of the packer's ways are taken.
fn scenarios(shapes_per_job: usize) -> impl Strategy<Value = Scenario> {
    let nodes = vec((1..=8i64, 0..=2i64), 1..=14);
    let shapes = vec((1..=6i64, prop_oneof![3 => Just(0i64), 1 => Just(1)], any::<u32>(), 0..10u8), 5);
    let pods = proptest::collection::btree_map(0..5u32, 1..=5u32, 1..=shapes_per_job);
    (nodes, shapes, vec((0..8i64, pods, 1..60i64), 1..40)).prop_map(|(nodes, shapes, arrivals)| {
        let mut pool = Pool::new(&nodes);
        for (cpus, gpus, mask, apart) in shapes {
            let id = pool.shape(cpus, gpus);
            let shape = &mut pool.snapshot.shapes[id.0 as usize];
            shape.eligible = shape.eligible.iter().filter(|node| mask >> (2 * node.0) & 3 != 0).collect();
            if (1..=3).contains(&apart) {
                shape.exclusions.push(Exclusion::new(0, apart & 1 != 0, apart & 2 != 0));
            }
        }
        let sets =
            |pods: BTreeMap<u32, u32>| pods.iter().map(|(&id, &n)| PodSet::new(ShapeId(id), n)).collect();
        Scenario {
            pool,
            arrivals: arrivals.into_iter().map(|(gap, pods, run)| (gap, sets(pods), run)).collect(),
        }
    })
}

/// Runs `policy` until nothing more happens. Its decisions are applied unchecked, and `inspect`
/// sees each with the snapshot that it answered.
fn run(scenario: &Scenario, policy: &dyn Policy, mut inspect: impl FnMut(&Snapshot, &Decision)) -> Pool {
    let mut pool = scenario.pool.clone();
    let mut clock = 0;
    let timed = scenario.arrivals.iter().map(|(gap, pods, runtime)| {
        clock += gap;
        (Timestamp(clock), pods, *runtime)
    });
    let mut arrivals = timed.peekable();
    loop {
        let next_end = pool.snapshot.running_jobs.first().map(|job| job.end_ts);
        let Some(now) = next_end.into_iter().chain(arrivals.peek().map(|next| next.0)).min() else {
            return pool;
        };
        pool.advance_to(now);
        while let Some((_, pods, runtime)) = arrivals.next_if(|next| next.0 == now) {
            pool.submit_sets(pods.clone(), runtime);
        }
        let decision = policy.decide(&pool.snapshot);
        inspect(&pool.snapshot, &decision);
        decision.dispatches.iter().for_each(|start| pool.start(start));
    }
}

/// (from, to, where) for everything that runs or is reserved.
type Held = Vec<(Timestamp, Timestamp, Placement)>;

fn running(snapshot: &Snapshot) -> Held {
    let spans = snapshot.running_jobs.iter().map(|job| (job.end_ts, &job.placements));
    spans.flat_map(|(end, places)| places.iter().map(move |&place| (snapshot.clock_ts, end, place))).collect()
}

fn held(snapshot: &Snapshot, decision: &Decision) -> Held {
    let starts =
        decision.dispatches.iter().map(|d| (snapshot.clock_ts, d.estimated_completion_ts, &d.placements));
    let reserved = decision.reservations.iter().map(|r| (r.start_ts, r.end_ts, &r.placements));
    let decided =
        starts.chain(reserved).flat_map(|(from, to, all)| all.iter().map(move |&one| (from, to, one)));
    running(snapshot).into_iter().chain(decided).collect()
}

/// By brute force: whether `node` can bear what `held` puts on it, at every instant.
fn bears(snapshot: &Snapshot, node: NodeId, held: &Held) -> bool {
    let here: Vec<_> = held.iter().filter(|(_, _, place)| place.node == node).collect();
    here.iter().all(|&&(time, ..)| {
        let present = here.iter().filter(|(from, to, _)| (*from..*to).contains(&time));
        let pods: Vec<_> =
            present.flat_map(|(.., at)| vec![snapshot.shape(at.shape); at.count as usize]).collect();
        let used = |column: usize| pods.iter().map(|pod| pod.requests[column]).sum::<i64>();
        let clash =
            |a: &Shape, b: &Shape| a.exclusions.iter().zip(&b.exclusions).any(|(a, b)| a.conflicts_with(*b));
        (0..2).all(|column| used(column) <= snapshot.node(node).capacity[column])
            && pods.iter().all(|pod| pod.eligible.contains(node))
            && (0..pods.len()).all(|one| (0..one).all(|other| !clash(pods[one], pods[other])))
    })
}

/// By brute force: the first start of a job of identical pods beside `held`.
fn first_start(snapshot: &Snapshot, job: &QueuedJob, held: &Held) -> Timestamp {
    let set = job.pods[0];
    let room = |node: NodeId, from: Timestamp| {
        let with = |pods| (from, from + job.runtime_estimate_sec, Placement::new(node, set.shape, pods));
        (1..=set.count)
            .take_while(|&pods| bears(snapshot, node, &[&held[..], &[with(pods)]].concat()))
            .count()
    };
    let mut times: Vec<_> = held.iter().map(|(_, to, _)| *to).chain([snapshot.clock_ts]).collect();
    times.sort();
    times.dedup();
    let nodes = &snapshot.shape(set.shape).eligible;
    let enough =
        |&from: &Timestamp| nodes.iter().map(|node| room(node, from)).sum::<usize>() >= set.count as usize;
    times.into_iter().find(enough).unwrap_or(NEVER_TS)
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128, rng_seed: RngSeed::Fixed(0x7407), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn no_node_is_over_capacity_now_or_in_any_reservation(scenario in scenarios(3)) {
        for (policy, _) in policies::ALL {
            run(&scenario, *policy, |snapshot, decision| {
                let held = held(snapshot, decision);
                assert!((0..snapshot.nodes.len() as u32).all(|node| bears(snapshot, NodeId(node), &held)));
                assert_eq!(thorq_engine::check::check(snapshot, decision.clone()).dropped, []);
            });
        }
    }

    #[test]
    fn a_gang_starts_whole(scenario in scenarios(3)) {
        for (policy, _) in policies::ALL {
            run(&scenario, *policy, |snapshot, decision| {
                for start in &decision.dispatches {
                    let job = snapshot.queued_jobs.iter().find(|job| job.job_id == start.job_id).unwrap();
                    let mut placed = BTreeMap::new();
                    start.placements.iter().for_each(|at| *placed.entry(at.shape).or_insert(0) += at.count);
                    assert_eq!(placed, job.pods.iter().map(|set| (set.shape, set.count)).collect());
                }
            });
        }
    }

    #[test]
    fn with_true_estimates_a_backfill_never_delays_the_reservation(scenario in scenarios(1)) {
        for policy in &[&Easy as &dyn Policy, &Fifo, &Conservative] {
            let mut promised = BTreeMap::new();
            run(&scenario, *policy, |snapshot, decision| {
                if let Some(first) = decision.reservations.first() {
                    promised.entry(first.job_id).or_insert(first.start_ts);
                }
                for start in &decision.dispatches {
                    assert!(promised.remove(&start.job_id).is_none_or(|by| snapshot.clock_ts <= by));
                }
            });
            prop_assert!(promised.is_empty());
        }
    }

    #[test]
    fn the_same_snapshot_gives_the_same_decision(scenario in scenarios(3)) {
        for (policy, _) in policies::ALL {
            run(&scenario, *policy, |snapshot, decision| assert_eq!(&policy.decide(&snapshot.clone()), decision));
        }
    }

    #[test]
    fn every_job_that_the_empty_pool_could_hold_starts(scenario in scenarios(1)) {
        for (policy, _) in policies::ALL {
            let end = run(&scenario, *policy, |_, _| ()).snapshot;
            prop_assert!(end.queued_jobs.iter().all(|job| first_start(&end, job, &Vec::new()) == NEVER_TS));
        }
    }

    #[test]
    fn each_reservation_is_the_earliest_possible(scenario in scenarios(1)) {
        let mut busiest = scenario.pool.snapshot.clone();
        run(&scenario, &Conservative, |snapshot, _| {
            if snapshot.queued_jobs.len() > busiest.queued_jobs.len() {
                busiest = snapshot.clone();
            }
        });
        let mut timeline = Timeline::new(&busiest);
        let starts: Vec<_> = busiest.queued_jobs.iter().map(|job| timeline.reserve(job)).collect();
        let mut reservations = timeline.finish("ALL_RESERVED").reservations.into_iter();
        let mut held = running(&busiest);
        for (job, start) in busiest.queued_jobs.iter().zip(starts) {
            prop_assert_eq!(start, first_start(&busiest, job, &held));
            if start != NEVER_TS {
                let made = reservations.next().unwrap();
                held.extend(made.placements.iter().map(|&at| (made.start_ts, made.end_ts, at)));
            }
        }
    }
}
