//! `thorq history`, and its replay, with accounting off.

use serde_json::{Value, json};
use thorq_e2e::harness::{Site, wait_until, yaml};

use crate::{SIMULATED, cluster_with, has};

#[test]
fn history_replays_the_clusters_own_jobs_on_its_own_nodes() {
    let site = Site::new(cluster_with(0, &["accounting.enabled=false"]), "past", &[]);
    for command in ["jobs", "report"] {
        has(&site.thorq(command).unwrap_err(), &["accounting is off", "--set accounting.enabled=true"]);
    }
    (1..=2).for_each(|number| site.add_node(number, 8, SIMULATED));
    has(&site.thorq("history").unwrap(), &["no job has finished"]);
    site.job("daemon", 1, 1).metadata("labels: null").simulated("seconds", "600").run();
    site.job("gang", 2, 6).annotation("walltime", "10m").label("priority", "low").submit();
    site.job("sweep", 1, 4).spec("completions: 2").submit();
    site.job("gone", 2, 3).label("workload", "nightly").spec("ttlSecondsAfterFinished: 0").submit();
    site.job("endless", 1, 1).simulated("seconds", "600").run();
    site.kubectl("wait job/gang job/sweep --for=condition=Complete --timeout=60s").unwrap();
    wait_until("the Job with a TTL to be gone", || site.get_job("gone").is_null());

    let history = site.cluster.run("thorq", &["history"], "").unwrap();
    let mut rows: Vec<Value> = history.lines().map(yaml).collect();
    rows.sort_by_key(|row| row["name"].to_string());
    assert!(rows.iter().all(|row| row["runtime"].as_i64() >= Some(1)), "{history}");
    let facts = rows.iter().map(|row| {
        json!([row["name"], row["pods"], row["requests"]["cpu"], row["walltime"], row["priority"]])
    });
    assert_eq!(
        json!(facts.collect::<Vec<_>>()),
        json!([
            ["past/gang", 2, "6", 600, "low"],
            ["past/gone", 2, "3", null, "medium"],
            ["past/sweep", 1, "4", null, "medium"],
            ["past/sweep", 1, "4", null, "medium"],
        ])
    );
    let replay = |history: &str, more: &[&str]| {
        site.cluster.run("thorq", &[&["replay", "-", "--policy", "all"], more].concat(), history).unwrap()
    };
    let table = replay(&history, &[]);
    has(&table, &["4 jobs on 15 CPUs in 2 nodes", "ADAPTIVE_BACKFILL", "FIFO_STRICT"]);
    assert!(!table.contains("skipped") && !table.contains("unknown"), "{table}");
    has(&replay(&history, &["--capacity", "64"]), &["4 jobs on 64 CPUs"]);

    site.edit("thorqueues", "workers: 1");
    site.kubectl("cordon past-1").unwrap();
    has(&replay(&site.thorq("history").unwrap(), &[]), &["4 jobs on 15 CPUs"]);
    has(
        &site.account_in("viewer", &["view"]).thorq("history").unwrap(),
        &["past/gone", "give replay --manifests"],
    );
}
