//! The room that pods take, where that is not simply their requests on their node.

use super::stand_ins::{Wish, World, one_pool, resource};
use super::*;

const NOTHING: [&str; 0] = [];

#[test]
fn a_pod_that_is_stuck_terminating_does_not_keep_a_short_job_off_an_idle_node() {
    let mut bench = Bench::new(&["n1", "n2"]);
    let mut stuck = bench.pod("a", 8, 1, 600);
    stuck["spec"]["nodeName"] = json!("n1");
    stuck["metadata"]["deletionTimestamp"] = json!(bench.now + SignedDuration::from_secs(30));
    bench.put(stuck);
    bench.submit(&["b1", "b2"], 8, 600);
    bench.submit(&["c"], 8, 7200);
    bench.submit(&["d"], 8, 600);
    assert_eq!(bench.after(44), NOTHING);
    assert_eq!(bench.after(1), ["Plan d n2"]);
}

#[test]
fn the_room_that_a_pod_of_another_scheduler_has_preempted_for_is_taken() {
    let mut bench = Bench::new(&["n1"]);
    let mut preemptor = foreign("preemptor", 6);
    preemptor["status"]["nominatedNodeName"] = json!("n1");
    bench.put(preemptor);
    bench.submit(&["a1", "a2"], 2, 60);
    assert_eq!(bench.after(1), NOTHING);
    bench.put(foreign("preemptor", 6));
    assert_eq!(bench.after(1), ["Plan a1 n1", "Plan a2 n1"]);
}

#[test]
fn jobs_are_shown_on_their_nodes_after_a_new_pool_has_taken_one() {
    let mut world = World::new(&one_pool("EASY_BACKFILL", &[8, 12]));
    world.submit(Wish::job("gang", 2, 6, 600));
    world.submit(Wish::job("single", 1, 6, 600));
    world.settle();
    let nodes = |world: &World| ["gang", "single"].map(|job| world.nodes_of(job));
    assert_eq!(nodes(&world), [vec!["n1", "n2"], vec!["n2"]]);

    let new = resource("WorkerPool", "new", "nodeSelector: {matchLabels: {name: n2}}");
    world.api.put_resource(thorq_crds::yaml::documents(&new).unwrap().remove(0));
    assert_eq!([world.listed("gang").pool, world.listed("single").pool], ["p", "new"]);
    let plan = world.plan();
    let taken = |pool| plan.spans_in(pool).flat_map(|(_, span)| span.nodes.clone()).collect::<Vec<_>>();
    assert_eq!([taken("p"), taken("new")], [vec![(0, 6000)], vec![(0, 6000); 2]]);
}
