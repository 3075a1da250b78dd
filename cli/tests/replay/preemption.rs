//! Preemption in replay and in forecasts.

use serde_json::{Value, json};

use crate::{Desk, jobs, public_traces};

/// The rows of `--runs`, and the metrics.
fn runs(desk: &Desk, args: &str) -> (Vec<String>, Value) {
    let mut result = desk.results(&format!("{args} --runs runs.csv")).remove(0);
    (desk.read("runs.csv").lines().skip(1).map(str::to_owned).collect(), result["metrics"].take())
}

#[test]
fn a_stop_takes_30_seconds_and_a_checkpoint_keeps_whole_intervals_and_costs_60() {
    for (how, last_run, lost) in [("restart", "1,1130,11130", 1030.0), ("checkpoint", "1,1130,10290", 190.0)]
    {
        let low = format!("walltime: 10000, priority: low, preemptible: {how}");
        let desk = Desk::with(jobs(&[(0, 10_000, 4, &low), (1000, 100, 4, "walltime: 100")]));
        for policy in ["EASY_BACKFILL", "FIFO_STRICT", "ADAPTIVE_BACKFILL", "UARP_BACKFILL --oracle"] {
            let (runs, metrics) =
                runs(&desk, &format!("trace --capacity 4 --preempt priority --policy {policy}"));
            assert_eq!(runs, ["1,0,1030", "2,1030,1130", last_run], "{policy}");
            assert_eq!(json!([metrics["preemptions"], metrics["max_wait_sec"]]), json!([1, lost + 100.0]));
            assert!((metrics["wasted_cpu"].as_f64().unwrap() - lost / 10_100.0).abs() < 1e-12, "{metrics}");
        }
        assert_eq!(desk.starts("trace --capacity 4 --preempt Priority"), [1130, 1030]);
        assert_eq!(desk.starts("trace --capacity 4"), [0, 10_000]);
    }
}

#[test]
fn a_sweep_is_stopped_whole_and_keeps_its_finished_pods() {
    let sweep = "pods: 2, completions: 5, walltime: 1000, priority: low, preemptible: checkpoint";
    let desk = Desk::with(jobs(&[(0, 1000, 2, sweep), (1400, 100, 4, "walltime: 100")]));
    let (runs, metrics) = runs(&desk, "trace --capacity 4 --preempt Priority");
    assert_eq!(
        runs[2..],
        ["1,1000,1430", "1,1000,1430", "2,1430,1530", "1,1530,2290", "1,1530,2290", "1,2290,3290"]
    );
    assert_eq!(json!([metrics["job_count"], metrics["preemptions"]]), json!([6, 1]));
}

const SITE: &str = "
{apiVersion: v1, kind: Node, metadata: {name: n}, status: {allocatable: {cpu: 8}}}
---
{apiVersion: thorq.dev/v1alpha1, kind: WorkerPool, metadata: {name: default}, spec: {preemption: {reasons: [Ownership]}}}
---
{apiVersion: thorq.dev/v1alpha1, kind: ThorQueue, metadata: {name: firm}, spec: {default: true, workers: 8, worker: {cpus: 8, memory: 1Gi}}}
---
{apiVersion: thorq.dev/v1alpha1, kind: ThorQueue, metadata: {name: spot}, spec: {preemptible: true, workers: 8, worker: {cpus: 8, memory: 1Gi}}}
---
{apiVersion: thorq.dev/v1alpha1, kind: ProjectShare, metadata: {name: a}, spec: {quotas: [{resource: cpu, owned: 4}]}}
";

#[test]
fn manifests_say_who_owns_and_which_queues_are_preemptible_in_a_replay_and_in_a_forecast() {
    let long = "walltime: 90000, queue: spot";
    let desk = Desk::with(jobs(&[(0, 90_000, 8, long), (0, 10, 8, ""), (500, 100, 4, "project: a")]));
    desk.write("site", SITE);
    assert_eq!(runs(&desk, "trace --manifests site").0, ["1,0,530", "3,530,630", "1,630,90630"]);
    let table = desk.replay("trace --manifests site").out;
    assert!(table.contains("1 skipped: not preemptible, and needs what another project owns"), "{table}");
    assert!(table.contains("WASTED CPU"), "{table}");

    let finishes_after = || {
        let question = "batch a --jobs 1 --cpus 4 --runtime 10m --after 1h";
        let outcome = desk.run("forecast", &format!("--trace trace --manifests site -o json {question}"));
        serde_json::from_str::<Value>(&outcome.out).expect(&outcome.error)["finishesAfterSeconds"]
            .as_i64()
            .unwrap()
    };
    assert_eq!(finishes_after(), 630);
    desk.write("site", SITE.replace("[Ownership]", "[]"));
    assert!(finishes_after() > 80_000);
}

#[test]
fn a_fraction_marks_that_part_of_the_jobs_and_wrong_words_are_refused() {
    let mut rows = vec![(0, 9000, 1, "walltime: 9000, priority: low"); 10];
    rows.extend([(100, 9000, 1, "walltime: 9000"); 10]);
    let desk = Desk::with(jobs(&rows));
    assert_eq!(
        runs(&desk, "trace --capacity 10 --preempt Priority --preemptible restart:0.3").1["preemptions"],
        3
    );
    assert!(desk.replay("trace --capacity 10 --preempt Priority").out.contains("No job is preemptible"));
    for (args, words) in [
        ("--preempt Urgent", "use Priority, Ownership or ShortJobs"),
        ("--preemptible yes", "use restart or checkpoint"),
        ("--preemptible restart:30", "from 0 to 1"),
        ("--runs r.csv --policy all", "--runs writes one policy's"),
        ("--runs trace", "would be overwritten"),
    ] {
        let outcome = desk.replay(&format!("trace --capacity 10 {args}"));
        assert!(outcome.code == 2 && outcome.error.contains(words), "{args}: {}", outcome.error);
    }
    let desk = Desk::with(jobs(&[(0, 1, 1, "preemptible: true")]));
    desk.fails("trace --capacity 1", 1, "line 1: preemptible is true, and should be restart or checkpoint");
}

/// `docs/reference/performance.md` has all cases, and the targets that are missed. They would take minutes here.
#[test]
fn short_jobs_meet_their_targets_on_two_public_traces_and_waste_little_and_starve_nobody() {
    let Some(_) = public_traces() else { return };
    for (trace, how, target) in
        [("SDSC-SP2-1998-4.2", "restart", 110.0), ("KTH-SP2-1996-2.1", "checkpoint", 6.0)]
    {
        let metrics = |args: &str| {
            Desk::new().results(&format!("TRACES/{trace}-cln.swf.gz {args}")).remove(0)["metrics"].take()
        };
        let worst_of_easy = metrics("--policy EASY_BACKFILL")["max_wait_sec"].as_f64().unwrap();
        let metrics = metrics(&format!("--policy ADAPTIVE_BACKFILL --preempt ShortJobs --preemptible {how}"));
        let [p95, wasted, worst] =
            ["p95_bsld", "wasted_cpu", "max_wait_sec"].map(|name| metrics[name].as_f64().unwrap());
        assert!(p95 <= target && wasted < 0.03 && worst <= 2.0 * worst_of_easy, "{trace}, {how}: {metrics}");
    }
}
