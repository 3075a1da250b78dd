//! The cost model on cases worked by hand. All figures are synthetic.

mod support;

use std::time::Duration;

use serde_json::{Value, json};
use support::queue;
use thorq_advisor::units::Bytes;
use thorq_advisor::*;

fn thors() -> Vec<Queue> {
    [40, 20, 10].map(|workers| queue(&format!("thor{workers}"), workers, 1, 285)).into()
}

fn sizes() -> Vec<Queue> {
    vec![queue("large", 8, 4, 4096), queue("medium", 8, 2, 2048), queue("small", 8, 1, 1024)]
}

fn run(ran_on: &Queue, report: Value) -> Run {
    Run::new(ran_on.clone(), Report::parse(&report.to_string(), None).unwrap(), Source::Annotation)
}

/// The worked example's run, with some statistics changed.
fn example(ran_on: &Queue, changes: Value) -> Run {
    let mut subgraph =
        json!({"SizePeakRowMemory": "100Mi", "TimeUser": "50s", "TimeSystem": "10s", "TimeElapsed": "100s"});
    subgraph.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    run(ran_on, json!({"subgraphs": [subgraph]}))
}

fn container(ran_on: &Queue, memory: &str) -> Run {
    let subgraph = json!({"SizePeakRowMemory": memory, "TimeUser": "90s", "TimeElapsed": "100s"});
    run(ran_on, json!({"workers": 2, "canSpill": false, "subgraphs": [subgraph]}))
}

fn pick(run: &Run, queues: &[Queue]) -> String {
    recommend(run, queues).recommended.unwrap_or("none".into())
}

fn on(run: &Run, queues: &[Queue], name: &str) -> Estimate {
    recommend(run, queues).estimates.into_iter().find(|estimate| estimate.queue == name).unwrap()
}

#[test]
fn the_worked_example_comes_out_to_the_letter() {
    let queues = thors();
    let mut advice = serde_json::to_value(recommend(&example(&queues[0], json!({})), &queues)).unwrap();
    assert!(advice.as_object_mut().unwrap().remove("note").unwrap().as_str().unwrap().contains("model"));
    let expected = json!({
        "ranOn": "thor40", "recommended": "thor20", "fastest": "thor40", "worthTrying": null, "source": "annotation", "peakMemory": {"subgraph": "1", "bytes": 100 << 20},
        "reason": "20% cheaper, 1.6 times as long", "requests": {"cpu": "1", "memory": "285Mi"},
        "estimates": [
            {"queue": "thor20", "workers": 20, "feasible": true, "spills": false, "seconds": 160, "cost": 0.0889},
            {"queue": "thor40", "workers": 40, "feasible": true, "spills": false, "seconds": 100, "cost": 0.1111},
            {"queue": "thor10", "workers": 10, "feasible": true, "spills": true, "seconds": 2800, "cost": 0.7778},
        ],
    });
    assert_eq!(advice, expected);
}

#[test]
fn max_slowdown_rules_out_slower_queues_but_not_one_at_the_limit() {
    let queues = thors();
    for (most, expected) in [(1.5, "thor40"), (1.6, "thor20")] {
        assert_eq!(
            pick(&Run { max_slowdown: Some(most), ..example(&queues[0], json!({})) }, &queues),
            expected
        );
    }
}

#[test]
fn a_tie_in_cost_goes_to_the_faster_then_to_where_it_ran_then_by_name() {
    let mut queues = thors();
    let all_busy = json!({"TimeUser": "90s", "SizePeakRowMemory": 1});
    assert_eq!(pick(&example(&queues[2], all_busy.clone()), &queues), "thor40");
    queues.extend([queue("b", 40, 1, 285), queue("a", 40, 1, 285)]);
    assert_eq!(pick(&example(&queues[0], all_busy.clone()), &queues), "thor40");
    assert_eq!(pick(&example(&queues[2], all_busy), &queues), "a");
}

#[test]
fn a_multi_threaded_worker_slows_down_only_below_its_threads() {
    let queues = [queue("ran", 4, 4, 999), queue("two", 4, 2, 999), queue("one", 4, 1, 999)];
    let two_threads = example(&queues[0], json!({"TimeUser": "190s"}));
    assert_eq!(
        ["ran", "two", "one"].map(|name| on(&two_threads, &queues, name).seconds),
        [100.0, 100.0, 200.0]
    );
}

#[test]
fn disk_counts_the_rows_that_overflow() {
    let mut queues = thors();
    let run = example(&queues[0], json!({"SizePeakEphemeralDisk": "10Mi"}));
    for (disk_mi, feasible) in [(184, true), (183, false)] {
        queues[2].temp_disk = Some(Bytes(disk_mi * Bytes::MI));
        assert_eq!(on(&run, &queues, "thor10").feasible, feasible);
    }
}

#[test]
fn after_a_spill_it_never_moves_down_and_names_a_queue_worth_trying() {
    let queues = thors();
    let spilled = example(&queues[1], json!({"SizePeakRowMemory": "256Mi", "SizePeakTempDisk": "100Mi"}));
    let advice = recommend(&spilled, &queues);
    assert_eq!(
        (advice.recommended.unwrap(), advice.worth_trying.unwrap()),
        ("thor20".into(), "thor40".into())
    );
    assert_eq!(on(&spilled, &queues, "thor10").seconds, 160.0);
}

#[test]
fn what_was_not_measured_is_not_zero() {
    let queues = thors();
    assert_eq!(pick(&example(&queues[0], json!({"SizePeakRowMemory": null})), &queues), "thor40");
    let no_cpu = example(&queues[0], json!({"TimeUser": null, "TimeSystem": null}));
    assert_eq!(on(&no_cpu, &queues, "thor20").seconds, 200.0);
}

#[test]
fn requests_alone_never_recommend_a_move() {
    let queues = [queue("dear", 1, 4, 1024), Queue { worker_hour: 0.01, ..queue("bargain", 1, 4, 2048) }];
    let run = Run::new(queues[0].clone(), Report::elapsed_only(Duration::from_secs(60)), Source::Requests);
    assert_eq!(pick(&run, &queues), "dear");
}

#[test]
fn a_container_needs_headroom_and_keeps_its_pods() {
    let mut queues = sizes();
    assert_eq!(pick(&container(&queues[0], "890Mi"), &queues), "small");
    assert_eq!(pick(&container(&queues[0], "891Mi"), &queues), "medium");
    assert_eq!(on(&container(&queues[0], "1Mi"), &queues, "small").workers, 2);
    assert_eq!(on(&Run { elastic: true, ..container(&queues[0], "1Mi") }, &queues, "small").workers, 8);
    queues[2].workers = 1;
    assert_eq!(pick(&container(&queues[0], "1Mi"), &queues), "medium");
}

#[test]
fn the_queue_on_which_it_succeeded_is_feasible_whatever_the_model_says() {
    let queues = sizes();
    assert_eq!(pick(&container(&queues[2], "1020Mi"), &queues), "small");
}

#[test]
fn gpus_walltimes_and_pools_rule_queues_out() {
    let mut queues = sizes();
    let plain = container(&queues[0], "1Mi");
    assert_eq!(pick(&Run { barred_queues: ["small".into()].into(), ..plain.clone() }, &queues), "medium");
    assert_eq!(pick(&Run { resources: [("gpu".into(), 1)].into(), ..plain.clone() }, &queues), "large");
    queues[2].max_walltime_sec = Some(99);
    assert_eq!(pick(&plain, &queues), "medium");
}

#[test]
fn an_oom_kill_moves_up_and_another_failure_gets_only_its_cost() {
    let queues = sizes();
    let killed = |on: &Queue| Run { outcome: Outcome::OutOfMemory(on.memory), ..container(on, "1Mi") };
    assert_eq!(pick(&killed(&queues[2]), &queues), "medium");
    assert_eq!(pick(&killed(&queues[0]), &queues), "none");
    let failed = recommend(&Run { outcome: Outcome::Failed, ..container(&queues[0], "1Mi") }, &queues);
    assert_eq!((failed.cost().map(round_cost), failed.recommended), (Some(0.0222), None));
}

#[test]
fn a_deleted_queue_is_priced_but_not_recommended() {
    let queues = sizes();
    let advice = recommend(&container(&queues[2], "1Mi"), &queues[..2]);
    assert_eq!(advice.cost().map(round_cost), Some(0.00556));
    assert_eq!(advice.recommended.unwrap(), "medium");
}

#[test]
fn a_mostly_blocked_run_is_warned_of_and_an_empty_one_gets_no_advice() {
    let queues = thors();
    assert!(
        recommend(&example(&queues[0], json!({"TimeUser": "1s"})), &queues).reason.contains("mostly blocked")
    );
    assert_eq!(pick(&example(&queues[0], json!({"TimeElapsed": 0})), &queues), "none");
}

#[test]
fn workers_reports_merge_to_the_largest_of_each_figure() {
    let report = |memory: u64, cpu: u64| {
        let subgraph = json!({"SizePeakRowMemory": memory, "TimeUser": cpu, "TimeElapsed": 9});
        Report::parse(&json!({"subgraphs": [subgraph]}).to_string(), None).unwrap()
    };
    let mut merged = report(1, 7);
    merged.merge(report(5, 2));
    assert_eq!(merged, report(5, 7));
}

#[test]
fn a_malformed_report_is_refused_with_its_cause() {
    for (text, cause) in [
        ("{", "not valid JSON"),
        ("[]", "no subgraphs"),
        (r#"{"subgraphs": [{"name": "sg1"}]}"#, "subgraph sg1 has no TimeElapsed"),
        (r#"{"subgraphs": [{"TimeElapsed": -1}]}"#, r#"subgraph 1, TimeElapsed: "-1" is not a time"#),
        (r#"{"subgraphs": [{"TimeElapsed": 1, "SizePeakRowMemory": "NaN"}]}"#, "is not a size"),
        (r#"{"workers": 0, "subgraphs": [{"TimeElapsed": 1}]}"#, "workers: "),
    ] {
        let message = Report::parse(text, None).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

fn asking(run: Run, work: &[(&str, i64)], beside: &[(&str, i64)]) -> Run {
    let mut pod = thorq_advisor::PodRequests::default();
    pod.work.extend(work.iter().map(|&(resource, amount)| (resource.into(), amount)));
    for &(resource, amount) in work.iter().chain(beside) {
        *pod.whole.entry(resource.into()).or_default() += amount;
    }
    Run { pod: Some(pod), ..run }
}

#[test]
fn a_pod_that_is_larger_than_its_workers_is_priced_by_its_largest_ratio() {
    let queues = [support::queue("one", 1, 1, 1024), support::queue("eight", 1, 8, 1024)];
    let factors = |beside: &[(&str, i64)]| {
        let plain = container(&queues[0], "1Mi");
        let run = asking(plain.clone(), &[("cpu", 10)], beside);
        ["one", "eight"].map(|queue| {
            (on(&run, &queues, queue).cost / on(&plain, &queues, queue).cost * 1e5).round() / 1e5
        })
    };
    assert_eq!(factors(&[]), [1.0, 1.0]);
    assert_eq!(factors(&[("cpu", 8000)]), [8.01, 1.00125]);
    assert_eq!(factors(&[("cpu", 1000), ("memory", 3 << 30)]), [3.0, 3.0]);
}

#[test]
fn a_job_is_not_advised_to_ask_for_more_than_there_is_evidence_for() {
    let queues =
        [Queue { resources: [("a.io/gpu".into(), 1)].into(), ..support::queue("large", 1, 16, 65_536) }];
    let launcher = Run { resources: Default::default(), ..container(&queues[0], "1Mi") };
    let measured = asking(launcher, &[("cpu", 1000), ("memory", 64 << 20)], &[]);
    let unmeasured = Run { source: Source::Requests, ..measured.clone() };
    let killed =
        Run { outcome: Outcome::OutOfMemory(thorq_advisor::units::Bytes(64 << 20)), ..unmeasured.clone() };
    let requests = |run: &Run| json!(recommend(run, &queues).requests);
    assert_eq!(requests(&unmeasured), json!({"cpu": "1", "memory": "64Mi"}));
    assert_eq!(requests(&killed), json!({"cpu": "1", "memory": "128Mi"}));
    assert_eq!(requests(&measured), json!({"cpu": "16", "memory": "64Gi"}));
    assert_eq!(requests(&Run { pod: None, ..unmeasured }), json!(null));
}
