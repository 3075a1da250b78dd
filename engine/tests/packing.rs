//! Gangs of unlike pods, which greedy packing alone would miss.

mod support;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use support::Pool;
use thorq_engine::plan;
use thorq_engine::policies::Easy;
use thorq_policy::PodSet;

/// Amounts are of two resources. Says whether the gang starts on the empty nodes.
fn starts(nodes: &[(i64, i64)], sets: &[((i64, i64), u32)]) -> bool {
    let mut pool = Pool::new(nodes);
    let sets =
        sets.iter().map(|&((cpus, other), count)| PodSet::new(pool.shape(cpus, other), count)).collect();
    pool.submit_sets(sets, 60);
    let plan = plan(&Easy, &pool.snapshot);
    assert_eq!(plan.dropped, []);
    !plan.starts.is_empty()
}

#[test]
fn the_large_pod_leaves_the_only_node_that_the_other_can_use() {
    assert!(starts(&[(8, 64), (16, 16)], &[((7, 4), 1), ((2, 24), 1)]));
}

#[test]
fn a_large_gang_that_needs_a_mix_on_every_node_starts() {
    assert!(starts(&[(6, 6); 200], &[((2, 1), 400), ((1, 2), 400)]));
    assert!(!starts(&[(6, 6); 200], &[((2, 1), 401), ((1, 2), 400)]));
}

/// Tries every node for every pod.
fn can_be_placed(pods: &[(i64, i64)], nodes: &mut [(i64, i64)]) -> bool {
    let Some((&(cpus, other), rest)) = pods.split_first() else { return true };
    (0..nodes.len()).any(|node| {
        let before = nodes[node];
        nodes[node] = (before.0 - cpus, before.1 - other);
        let fits = nodes[node].0 >= 0 && nodes[node].1 >= 0 && can_be_placed(rest, nodes);
        nodes[node] = before;
        fits
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 5000, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_small_gang_starts_if_there_is_any_way(
        nodes in vec((4..12i64, 4..12i64), 2..5),
        sets in vec(((1..7i64, 1..7i64), 1..3u32), 2..5),
    ) {
        let pods: Vec<_> = sets.iter().flat_map(|&(pod, count)| std::iter::repeat_n(pod, count as usize)).collect();
        prop_assert_eq!(starts(&nodes, &sets), can_be_placed(&pods, &mut nodes.clone()));
    }
}
