//! `thorq submit`.

use serde_json::json;

use crate::controls::{row, second};
use crate::{SIMULATED, has, site};

#[test]
fn an_estimate_agrees_with_the_start_that_the_job_then_gets() {
    let site = site("estimate", &[8, 8]);
    site.declare(
        "ThorQueue",
        "estimate-brief",
        "pool: estimate, workers: 8, worker: {cpus: 8, memory: 1Gi}, walltime: {max: 5m}",
    )
    .unwrap();
    site.job("running", 1, 8).annotation("walltime", "30m").run();
    site.job("wide", 2, 8).annotation("walltime", "1h").submit();
    let wide = row(&site, "wide", |row| row["expectedEnd"].is_string());
    let user = site.account("ana", "");
    let estimate = |flags: &str| {
        let all = user.thorq(&format!("submit --estimate -o json --image busybox {flags}")).unwrap();
        let all: Vec<serde_json::Value> = serde_json::from_str(&all).unwrap();
        assert!(all.iter().all(|row| row["queue"] != "estimate-brief"), "{all:?}");
        all.into_iter().find(|row| row["queue"] == "estimate").unwrap()
    };
    let short = estimate("--walltime 10m");
    assert!(second(&short["expectedStart"]) <= jiff::Timestamp::now().as_second(), "{short}");
    assert_eq!(estimate("--walltime 10m --after wide")["expectedStart"], wide["expectedEnd"]);
    let array = estimate("--walltime 1h --array 3");
    assert_eq!(second(&array["expectedEnd"]) - second(&wide["expectedEnd"]), 7200);
    let long = estimate("--walltime 45m --pods 2");
    assert_eq!(json!([long["expectedStart"], long["cost"]]), json!([wide["expectedEnd"], 12.0]));
    assert_eq!(site.report("queue").as_array().unwrap().len(), 2);

    let said =
        user.thorq("submit --queue estimate --name long --image busybox --walltime 45m --pods 2").unwrap();
    has(&said, &["job/long submitted to queue estimate"]);
    let real = row(&site, "long", |row| row["expectedStart"].is_string());
    assert_eq!(
        json!([real["expectedStart"], real["expectedEnd"]]),
        json!([long["expectedStart"], long["expectedEnd"]])
    );
}

#[test]
fn waiting_gives_the_logs_the_advice_and_the_exit_code() {
    let site = site("submit-wait", &[]);
    site.add_node(1, 8, SIMULATED);
    let user = site.account("ci", "{apiGroups: [''], resources: [pods/log], verbs: [get]}");
    let said = user
        .thorq("submit --queue submit-wait --image busybox --cpus 1 --array 2 --name pair --wait -- sleep 1")
        .unwrap();
    has(&said, &["[pair-0-", "[pair-1-", "job/pair has succeeded", "advice: it ran on submit-wait"]);

    let failing = site
        .job("tests", 1, 1)
        .spec("backoffLimit: 0")
        .simulated("exit-code", "7")
        .simulated("log", "one\none\ntwo");
    let file = site.cluster.path("tests.json");
    std::fs::write(&file, failing.manifest().to_string()).unwrap();
    let args = ["-n", "submit-wait", "--as=ci", "submit", "--wait", "-f", file.to_str().unwrap()];
    let ended = site.cluster.command("thorq", &args).output().unwrap();
    assert_eq!((ended.status.code(), &*String::from_utf8_lossy(&ended.stdout)), (Some(7), "one\none\ntwo\n"));
    has(&String::from_utf8_lossy(&ended.stderr), &["job/tests has failed, with the exit code 7", "advice:"]);
}
