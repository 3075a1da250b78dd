use crate::{Desk, jobs};

pub fn node(name: &str, more: &str, labels: &str) -> String {
    format!(
        "---\n{{apiVersion: v1, kind: Node, metadata: {{name: {name}, labels: {{{labels}}}}}, status: {{allocatable: {{cpu: 8, {more}}}}}}}\n"
    )
}

pub fn resource(kind: &str, name: &str, spec: &str) -> String {
    format!(
        "---\n{{apiVersion: thorq.dev/v1alpha1, kind: {kind}, metadata: {{name: {name}}}, spec: {{{spec}}}}}\n"
    )
}

#[test]
fn every_policy_replays_the_example_on_nodes() {
    let results = Desk::new().results(
        "ROOT/examples/replay/trace.jsonl --manifests ROOT/examples/replay/cluster.yaml --policy all",
    );
    assert_eq!(results.len(), 10);
    assert!(results.iter().all(|result| result["status"] == "ok" && result["metrics"]["job_count"] == 120));
}

#[test]
fn on_nodes_room_is_fragmented_and_a_blocked_gpu_job_holds_up_no_cpu_job() {
    let gpu = "requests: {cpu: 6, a.io/gpu: 1}, walltime: 100";
    let desk = Desk::with(jobs(&[
        (0, 100, 6, gpu),
        (1, 100, 6, gpu),
        (2, 900, 6, "walltime: 900"),
        (3, 10, 4, "walltime: 10"),
    ]));
    desk.write("site", node("a", "a.io/gpu: 1", "") + &node("b", "", ""));
    for policy in
        ["EASY_BACKFILL", "EASY_BACKFILL_BASELINE", "LJF_BACKFILL", "CONSERVATIVE_BACKFILL_BASELINE"]
    {
        assert_eq!(
            desk.starts(&format!("trace --manifests site --policy {policy}")),
            [0, 100, 2, 200],
            "{policy}"
        );
    }
}

#[test]
fn pools_queues_and_projects_apply() {
    let queue = |name, more: &str| {
        resource("ThorQueue", name, &format!("workers: 2, worker: {{cpus: 8, memory: 1Gi}}, {more}"))
    };
    let site = [
        node("a", "", ""),
        node("b", "", "fast: 'yes'"),
        resource("WorkerPool", "fast", "nodeSelector: {matchLabels: {fast: 'yes'}}, policy: FIFO_STRICT"),
        queue("single", "pool: fast, maxRunningJobs: 1"),
        queue("rest", "default: true"),
        resource("ProjectShare", "small", "limit: 2"),
    ];
    let (single, small) = ("queue: single", "project: small");
    let desk = Desk::with(jobs(&[
        (0, 10, 1, single),
        (0, 10, 1, single),
        (0, 30, 2, small),
        (0, 30, 1, small),
        (0, 5, 1, "pods: 3"),
    ]));
    desk.write("site", site.concat());
    assert_eq!(desk.starts("trace --manifests site"), [0, 10, 0, 30]);
    assert!(desk.replay("trace --manifests site").out.contains("EASY_BACKFILL+FIFO_STRICT"));
    desk.write("trace", jobs(&[(0, 1, 1, "queue: other")]));
    desk.fails("trace --manifests site", 1, "job 1: its queue other is not in the manifests");
}

#[test]
fn no_policy_lets_a_lower_priority_go_first() {
    let desk = Desk::with(jobs(&[
        (0, 100, 4, "walltime: 100"),
        (1, 10, 4, "walltime: 10"),
        (2, 50, 4, "walltime: 50, priority: high"),
        (3, 90, 4, "walltime: 90"),
    ]));
    for policy in thorq_engine::registry::Registry::default().ids() {
        assert_eq!(desk.starts(&format!("trace --capacity 4 --policy {policy}"))[2], 100, "{policy}");
    }
}

#[test]
fn a_job_of_zero_runtime_holds_its_cpus_for_one_call_only() {
    assert_eq!(
        Desk::with(jobs(&[(5, 0, 4, ""), (5, 0, 4, ""), (5, 9, 4, "")])).starts("trace --capacity 4"),
        [5, 5, 5]
    );
}

/// When a job starts that arrives at 1002 to a gap that closes at 1100, after its like ran twice.
fn start_in_gap(past_runtime: i64, fields: &str, args: &str) -> i64 {
    let past = (0, past_runtime, 1, fields);
    let blocked = [(1000, 100, 3, "walltime: 100"), (1001, 10, 4, "walltime: 10")];
    let desk = Desk::with(jobs(&[past, past, blocked[0], blocked[1], (1002, 20, 1, fields)]));
    desk.starts(format!("trace --capacity 4 {args}").trim())[4]
}

#[test]
fn a_job_with_no_walltime_is_backfilled_on_its_workloads_past() {
    assert_eq!(start_in_gap(20, "user: etl", ""), 1002);
    assert_eq!(start_in_gap(500, "user: etl", ""), 1110);
    assert_eq!(start_in_gap(20, "", ""), 1110);
}

#[test]
fn understating_a_walltime_does_not_keep_paying() {
    assert_eq!(start_in_gap(30, "user: etl, walltime: 30", ""), 1002);
    assert_eq!(start_in_gap(500, "user: etl, walltime: 30", ""), 1110);
}

#[test]
fn tsafrir_and_uarp_backfill_by_prediction_where_the_baseline_does_not() {
    for (policy, start) in
        [("EASY_BACKFILL_BASELINE", 1110), ("EASY_BACKFILL_TSAFRIR", 1002), ("UARP_BACKFILL", 1002)]
    {
        assert_eq!(
            start_in_gap(20, "user: etl, walltime: 900", &format!("--policy {policy}")),
            start,
            "{policy}"
        );
    }
}

#[test]
fn fair_share_puts_the_lighter_user_first_until_the_usage_has_decayed() {
    let order = |light_ran_at: i64| {
        let at = light_ran_at + 100;
        let past = [(0, 400, 4, "user: heavy"), (light_ran_at, 100, 4, "user: light")];
        let starts =
            Desk::with(jobs(&[past[0], past[1], (at, 9, 4, "user: heavy"), (at, 9, 4, "user: light")]))
                .starts("trace --capacity 4 --policy FAIRSHARE_BACKFILL");
        starts[3] < starts[2]
    };
    assert!(order(13 * 86_400) && !order(15 * 86_400));
}

#[test]
fn no_policy_sees_a_runtime_before_the_job_has_ended_unless_it_has_the_oracle() {
    let trace = |secret| {
        jobs(&[
            (0, secret, 3, "user: a, walltime: 900"),
            (1, 10, 4, "walltime: 10"),
            (2, 500, 1, "user: a, walltime: 500"),
        ])
    };
    let third_start =
        |secret, args: &str| Desk::with(trace(secret)).starts(&format!("trace --capacity 4 {args}"))[2];
    for policy in thorq_engine::registry::Registry::default().ids() {
        let starts_at_once = |secret| third_start(secret, &format!("--policy {policy}")) == 2;
        assert_eq!(starts_at_once(50), starts_at_once(900), "{policy}");
    }
    assert_eq!([third_start(50, "--oracle"), third_start(900, "--oracle")], [60, 2]);
}

#[test]
fn a_burst_too_large_for_one_decision_still_starts_at_once() {
    let desk = Desk::with(jobs(&[(0, 1000, 1, ""); 2000]));
    desk.write("site", (0..2500).map(|nth| node(&format!("n{nth}"), "", "")).collect::<String>());
    assert_eq!(desk.results("trace --manifests site")[0]["metrics"]["max_wait_sec"], 0.0);
}

#[test]
fn manifests_that_would_be_ignored_are_refused() {
    let desk = Desk::with(jobs(&[(0, 1, 1, "")]));
    for (site, cause) in [
        (resource("Workerpool", "a", ""), "there is no kind \"Workerpool\""),
        (node("a", "", "").replace("Node", "node"), "there is no kind \"node\""),
        ("a: b".into(), "it has no Node"),
    ] {
        desk.write("site", site);
        desk.fails("trace --capacity 4 --manifests site", 1, cause);
    }
}

#[test]
fn the_use_of_gpus_is_reported_where_nodes_have_any() {
    let desk = Desk::with(
        r#"{"id": 1, "submit": 0, "runtime": 100, "pods": 2, "requests": {"cpu": 1, "nvidia.com/gpu": 3}}"#,
    );
    desk.write("site", "{kind: Node, metadata: {name: n}, status: {capacity: {cpu: 64, nvidia.com/gpu: 8}}}");
    assert_eq!(desk.results("trace --manifests site")[0]["metrics"]["utilization_gpu"], 0.75);
    let without = Desk::with(jobs(&[(0, 10, 1, "")])).results("trace --capacity 4").remove(0);
    assert!(without["metrics"]["utilization_gpu"].is_null());
}
