//! Starts, on orders of events that a real cluster gives only by chance.

use super::*;

const NOTHING: [&str; 0] = [];

#[test]
fn nothing_is_planned_before_the_index_is_synced_or_without_the_lease() {
    let mut bench = Bench::unsynced(&["n1"]);
    bench.submit(&["a"], 1, 60);
    assert_eq!(bench.after(1), NOTHING);
    assert_eq!(bench.filter("a", &["n1"]), Verdict::Inactive);
    bench.tell(Message::Synced);
    assert_eq!(bench.after(1), ["Plan a n1"]);
    bench.tell(Message::Leading(false));
    bench.arrive("a", "n1");
    assert_eq!(bench.after(1), NOTHING);
}

#[test]
fn the_barrier_opens_for_the_last_pod_and_only_on_the_planned_node() {
    let mut bench = Bench::new(&["n1", "n2"]);
    bench.submit(&["a1", "a2"], 8, 60);
    assert_eq!(bench.after(0), ["Plan a1 n1", "Plan a2 n2"]);
    bench.arrive("a1", "n1");
    bench.arrive("a2", "n1");
    assert_eq!(bench.after(1), NOTHING);
    bench.arrive("a2", "n2");
    assert_eq!(bench.after(0), ["Bind a1 n1", "Bind a2 n2"]);
    assert_eq!(bench.calls[0].try_recv(), Ok(Ok(())));
}

#[test]
fn a_gang_that_the_barrier_cannot_hold_is_bound_as_it_comes() {
    let mut bench = Bench::new(&["n1"]);
    bench.submit(&["a1", "a2", "a3"], 2, 60);
    bench.submit(&["b"], 4, 60);
    bench.after(0);
    bench.tell(Message::Crowded { pod: target("a1"), calls_left: 2 });
    bench.arrive("a1", "n1");
    assert_eq!(bench.after(0), NOTHING);
    bench.tell(Message::Crowded { pod: target("a2"), calls_left: 0 });
    bench.arrive("a2", "n1");
    assert_eq!(bench.after(0), ["Bind a1 n1", "Bind a2 n1"]);
    bench.arrive("a3", "n1");
    assert_eq!(bench.after(0), ["Bind a3 n1"]);
}

#[test]
fn a_call_that_kube_scheduler_gave_up_has_not_arrived() {
    let mut bench = Bench::new(&["n1"]);
    bench.submit(&["a1", "a2"], 4, 60);
    bench.after(0);
    bench.arrive("a1", "n1");
    bench.calls.clear();
    bench.arrive("a2", "n1");
    assert_eq!(bench.after(1), NOTHING);
}

#[test]
fn a_gang_that_times_out_lets_others_go_and_keeps_its_place() {
    let mut bench = Bench::new(&["n1"]);
    bench.submit(&["a1", "a2"], 4, 60);
    bench.submit(&["b"], 8, 60);
    bench.submit(&["c"], 8, 60);
    bench.after(0);
    bench.arrive("a1", "n1");
    assert_eq!(bench.after(5), ["Plan b n1", "Unplan a1", "Unplan a2"]);
    assert!(bench.calls[0].try_recv().unwrap().is_err());
    bench.arrive("b", "n1");
    assert_eq!(bench.after(4), ["Bind b n1"]);
    bench.update(Update::Pod(target("b").key, None));
    assert_eq!(bench.after(0), ["Plan a1 n1", "Plan a2 n1"]);
}

#[test]
fn the_nodes_on_which_a_start_failed_are_remembered_when_nodes_are_numbered_anew() {
    let mut bench = Bench::new(&["n1", "n2"]);
    bench.submit(&["a1", "a2"], 4, 60);
    assert_eq!(bench.after(0), ["Plan a1 n1", "Plan a2 n1"]);
    bench.arrive("a1", "n1");
    assert_eq!(bench.after(5), ["Unplan a1", "Unplan a2"]);
    // A node that comes first by name, and an edit of the pool, which gives out all ids again.
    let node = serde_json::from_value(json!({"metadata": {"name": "n0"}})).unwrap();
    bench.update(Update::Node(target("n0").key, Some(NodeFacts::of(&node))));
    let pool: DeserializeGuard<WorkerPool> =
        serde_json::from_value(json!({"metadata": {"name": "p", "generation": 2}, "spec": {}})).unwrap();
    bench.update(Update::Declared(Box::new(Declaration::Pool(target("p").key, Some(pool.into())))));
    assert_eq!(bench.after(5), ["Plan a1 n2", "Plan a2 n2"]);
}

#[test]
fn no_job_loses_its_turn_while_kube_scheduler_restarts() {
    let mut bench = Bench::new(&["n1"]);
    bench.submit(&["a1", "a2"], 4, 60);
    bench.submit(&["b"], 8, 60);
    bench.after(0);
    assert_eq!(bench.after(30), NOTHING);
    assert_eq!(bench.after(30), ["Plan b n1", "Unplan a1", "Unplan a2"]);
}

#[test]
fn room_that_another_scheduler_takes_during_the_barrier_is_not_overfilled() {
    let mut bench = Bench::new(&["n1", "n2"]);
    bench.submit(&["a1", "a2"], 4, 60);
    bench.after(0);
    bench.arrive("a1", "n1");
    let mut intruder = foreign("intruder", 1);
    intruder["spec"]["nodeName"] = json!("n1");
    bench.put(intruder);
    bench.arrive("a2", "n1");
    assert_eq!(bench.after(0), ["Plan a1 n1", "Plan a2 n2", "Unplan a1", "Unplan a2"]);
}

#[test]
fn a_backfill_that_must_pick_again_keeps_off_the_reservation() {
    for (walltime, moves) in [(7200, false), (60, true)] {
        let mut bench = Bench::new(&["n1", "n2"]);
        for (name, node, cpus, walltime) in [("a", "n1", 6, 3600), ("b", "n2", 7, 9000)] {
            let mut running = bench.pod(name, cpus, 1, walltime);
            running["spec"]["nodeName"] = json!(node);
            bench.put(running);
        }
        bench.submit(&["c"], 8, 60);
        bench.submit(&["d"], 1, walltime);
        assert_eq!(bench.after(0), ["Plan d n2"]);
        assert_eq!(bench.filter("d", &["n1"]) == Verdict::Use("n1".into()), moves);
    }
}

#[test]
fn a_plan_that_was_only_partly_written_is_made_afresh() {
    let mut bench = Bench::unsynced(&["n1"]);
    bench.submit(&["a1", "a2"], 4, 60);
    let mut planned = bench.pod("a1", 4, 2, 60);
    planned["metadata"]["annotations"]["thorq.dev/node"] = json!("gone");
    planned["metadata"]["annotations"]["thorq.dev/attempt"] =
        json!(json!({"id": "x", "pods": 2, "planned": bench.now}).to_string());
    bench.put(planned);
    bench.tell(Message::Synced);
    assert_eq!(bench.after(0), ["Plan a1 n1", "Plan a2 n1", "Unplan a1"]);
}

#[test]
fn an_expected_end_that_passes_brings_a_pass_with_no_other_change() {
    let mut bench = Bench::new(&["n1"]);
    bench.submit(&["a"], 6, 100);
    bench.after(0);
    bench.arrive("a", "n1");
    bench.after(89);
    bench.submit(&["b"], 8, 60);
    bench.submit(&["c"], 2, 90);
    assert_eq!(bench.after(1), NOTHING);
    // Its walltime, and then a tenth of that in grace.
    assert_eq!(bench.after(10), NOTHING);
    assert_eq!(bench.after(9), NOTHING);
    assert_eq!(bench.after(1), ["Plan c n1"]);
}

#[test]
fn a_pod_that_is_a_moment_over_its_walltime_lets_no_backfill_take_a_reservation() {
    let mut bench = Bench::new(&["n1", "n2"]);
    bench.submit(&["a"], 8, 600);
    bench.after(0);
    bench.arrive("a", "n1");
    bench.after(0);
    bench.submit(&["b1", "b2"], 8, 600);
    assert_eq!(bench.after(600), NOTHING);
    bench.submit(&["c"], 8, 300);
    assert_eq!(bench.after(29), NOTHING);
    assert_eq!(bench.after(1), ["Plan c n2"]);
}

/// A pool of no nodes that shows one job to an autoscaler, and three jobs of one CPU.
fn autoscaled() -> Bench {
    let mut bench = Bench::new(&[]);
    let pool =
        json!({"metadata": {"name": "p", "generation": 2}, "spec": {"autoscaling": {"exposedJobs": 1}}});
    let pool: DeserializeGuard<WorkerPool> = serde_json::from_value(pool).unwrap();
    bench.update(Update::Declared(Box::new(Declaration::Pool(target("p").key, Some(pool.into())))));
    for name in ["a", "b", "c"] {
        let mut pod = bench.pod(name, 1, 1, 60);
        pod["spec"]["schedulingGates"] = json!([{"name": thorq_crds::names::GATE}]);
        bench.put(pod);
    }
    bench
}

#[test]
fn a_job_that_no_new_node_has_fitted_stops_counting_as_exposed() {
    let mut bench = autoscaled();
    assert_eq!([1, 899, 1].map(|seconds| bench.after(seconds).join(" ")), ["Ungate a", "", "Ungate b"]);
}

#[test]
fn it_then_stops_counting_against_its_limits_too() {
    let mut bench = autoscaled();
    let share = json!({"metadata": {"name": "s", "uid": "s"}, "spec": {"namespaces": ["ns"], "limit": 1}});
    let share: DeserializeGuard<thorq_crds::ProjectShare> = serde_json::from_value(share).unwrap();
    bench.update(Update::Declared(Box::new(Declaration::Share(target("s").key, Some(share.into())))));
    assert_eq!([1, 900].map(|seconds| bench.after(seconds).join(" ")), ["Ungate a", "Ungate b"]);
}

#[test]
fn nothing_starts_while_a_watch_is_broken() {
    let mut bench = Bench::new(&["n1"]);
    bench.tell(Message::Stale(thorq_runtime::watch::Outage { resource: "nodes", cause: "forbidden".into() }));
    bench.submit(&["a"], 8, 60);
    assert_eq!(bench.after(5), NOTHING);
    bench.tell(Message::Leading(false));
    bench.tell(Message::Leading(true));
    assert!(!bench.planner.is_active());
    bench.tell(Message::Synced);
    assert_eq!(bench.after(0), ["Plan a n1"]);
}
