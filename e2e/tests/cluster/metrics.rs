use thorq_e2e::harness::wait_until;

use crate::{ROOT, has, own_site};

#[test]
fn the_metrics_follow_the_jobs_and_have_all_that_the_alerts_read() {
    let site = own_site(&[8]);
    site.job("running", 1, 4).run();
    site.job("wide", 1, 8).submit();
    site.job("short", 1, 1)
        .annotation("walltime", "1m")
        .annotation("usage", r#"{"subgraphs": [{"TimeElapsed": "1h"}]}"#)
        .run();
    site.finish("short");
    let wanted = [
        r#"thorq_jobs{queue="own",project="default",state="waiting"} 1.0"#,
        r#"thorq_jobs{queue="own",project="default",state="running"} 1.0"#,
        r#"thorq_starts_total{how="backfilled"} 1"#,
        r#"thorq_project_units{project="default",kind="current"} 4.0"#,
        r#"thorq_cost_total{queue="own"} 8.0"#,
        r#"thorq_possible_savings_total{queue="own"} 0.0"#,
        "thorq_wait_seconds_count 2",
        "thorq_planner_active 1",
        "thorq_operator_leader 1",
    ];
    let all = || ["extender", "operator", "accounting"].map(|part| site.cluster.metrics(part)).concat();
    wait_until("the metrics", || wanted.iter().all(|line| all().contains(line)));

    site.cluster.restart("apiserver");
    wait_until("an error to be counted", || all().contains("thorq_errors_total{module="));
    let alerts = std::fs::read_to_string(format!("{ROOT}/charts/thorq/alerts.yaml")).unwrap();
    let words = alerts.split(|c: char| !c.is_ascii_lowercase() && c != '_');
    has(&all(), &words.filter(|word| word.starts_with("thorq_")).collect::<Vec<_>>());
    assert!(
        site.cluster
            .log("operator")
            .iter()
            .any(|entry| entry["level"] == "INFO" && entry["message"] == "this is the leader")
    );
}
