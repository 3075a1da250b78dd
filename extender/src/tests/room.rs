//! The room that pods take, where that is not simply their requests on their node.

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
