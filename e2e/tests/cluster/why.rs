//! `thorq queue` and `thorq why`: real reasons, expected starts, and hints that work.

use jiff::Timestamp;
use serde_json::{Value, json};
use thorq_e2e::harness::{Site, wait_for};

use crate::{has, site};

fn seconds(time: &Value) -> i64 {
    time.as_str().unwrap().parse::<Timestamp>().unwrap().as_second()
}

/// Waits until `thorq why` says all of this.
#[track_caller]
fn says(site: &Site, job: &str, parts: &[&str]) -> String {
    let said =
        || site.thorq(&format!("why {job}")).ok().filter(|text| parts.iter().all(|part| text.contains(part)));
    wait_for(&format!("thorq why {job} to say {parts:?}"), said)
}

fn hint(site: &Site, job: &str, change: &str) -> String {
    let why = site.report(&format!("why {job}"));
    let found = why["hints"].as_array().unwrap().iter().find(|hint| hint["change"] == change);
    found.unwrap_or_else(|| panic!("no hint on {change}: {why}"))["to"].as_str().unwrap().into()
}

/// Two nodes with 2 CPUs free on each for 43 minutes, and a gang that waits for both.
fn reserved(name: &str) -> Site {
    let site = site(name, &[8, 8]);
    site.job("busy", 2, 6).annotation("walltime", "43m").run();
    site.job("gang", 2, 8).annotation("walltime", "1h").submit();
    says(&site, "gang", &["has a reservation", "cpu is short on 2 of 2 nodes"]);
    site
}

#[test]
fn the_queue_gives_each_job_its_place_reason_and_start_and_writes_to_no_pod() {
    let site = reserved("queue");
    site.job("long", 1, 2).annotation("walltime", "5h").submit();
    site.job("wide", 2, 7).label("priority", "low").submit();
    let warning = site.job("huge", 3, 8).label("priority", "low").apply().unwrap();
    has(&warning, &["Warning", "need 24 cpu, but pool queue has 16", "gang-size: \"1\""]);
    says(
        &site,
        "huge",
        &[
            "No node could ever fit it",
            "could hold 2 such pods",
            "gang-size: \"1\"",
            "Expected start  unknown",
        ],
    );
    let versions = || site.kubectl("get pods -o jsonpath={.items[*].metadata.resourceVersion}").unwrap();
    let (before, queue) = (versions(), site.report("queue"));
    let began = seconds(&queue[0]["started"]);
    let row = |job: &Value| {
        let minutes =
            job["expectedStart"].is_string().then(|| (seconds(&job["expectedStart"]) - began) as f64 / 60.0);
        json!([job["name"], job["state"], job["position"], minutes])
    };
    assert_eq!(
        json!(queue.as_array().unwrap().iter().map(row).collect::<Vec<_>>()),
        json!([
            ["busy", "running", null, null],
            ["gang", "waiting", 1, 43.0],
            ["long", "waiting", 2, 103.0],
            ["wide", "waiting", 3, 403.0],
            ["huge", "waiting", 4, null],
        ])
    );
    has(&site.thorq("queue").unwrap(), &["POSITION", "Would delay a reservation", "in 1h43m"]);
    says(&site, "long", &["Would delay     gang", "submitted earlier"]);
    says(&site, "wide", &["cpu is short on 2 of 2 nodes", "a higher priority   gang, long"]);
    assert_eq!(versions(), before);

    site.waits("long", "would delay the reservation");
    has(&site.kubectl("describe job long").unwrap(), &["would delay the reservation"]);
    for (ending, next, pods) in [("busy", "gang", 2), ("gang", "long", 1), ("long", "wide", 2)] {
        site.is_unbound(next);
        site.finish(ending);
        site.runs(next, pods);
    }
    says(&site, "busy", &["It has finished"]);
}

#[test]
fn following_a_hint_starts_the_job() {
    let site = reserved("hints");
    let again = |name: &str, pods, cpus: &str, walltime: &str| {
        site.kubectl(&format!("delete job {name}")).unwrap();
        let requests = format!("resources: {{requests: {{cpu: {cpus}}}}}");
        site.job("again", pods, 1).container(&requests).annotation("walltime", walltime).run();
        site.finish("again");
        site.kubectl("delete job again").unwrap();
    };
    site.job("long", 1, 2).annotation("walltime", "5h").submit();
    says(&site, "long", &["With a walltime under 4", "m it would start now", "job/long --walltime 4"]);
    again("long", 1, "2", &hint(&site, "long", "walltime"));

    site.job("large", 3, 2).annotation("walltime", "10m").submit();
    says(&site, "large", &["room for 2 of its 3 pods", "with at most 2 pods it would start now"]);
    assert_eq!(hint(&site, "large", "cpu"), "1");
    again("large", hint(&site, "large", "pods").parse().unwrap(), "2", "10m");

    for name in ["left", "right"] {
        site.job(name, 1, 2)
            .label("gang", "g")
            .annotation("gang-size", "2")
            .annotation("walltime", "5h")
            .submit();
    }
    let said = says(&site, "left", &["At priority high it would start now"]);
    for command in said.lines().filter_map(|line| line.trim().strip_prefix("thorq ")?.split("   #").next()) {
        site.thorq(command).unwrap();
    }
    site.runs("right", 1);
}

#[test]
fn the_reason_names_the_resource_the_project_the_pause_the_gang_or_the_limit() {
    let site = site("reasons", &[8, 8]);
    let memory = |size: &str| format!("resources: {{requests: {{cpu: 1, memory: {size}}}}}");
    site.edit("thorqueues", "worker: {memory: 64Gi}");
    site.job("busy", 2, 1).container(&memory("30Gi")).run();
    site.job("more", 1, 1).container(&memory("8Gi")).submit();
    says(&site, "more", &["memory is short on 2 of 2 nodes", "at most 2Gi memory for each pod"]);
    site.job("vast", 1, 1).container(&memory("48Gi")).submit();
    says(&site, "vast", &["the most memory on a node that it may use is 32Gi"]);

    site.job("half", 1, 1).label("gang", "g").annotation("gang-size", "2").apply_pod().unwrap();
    says(&site, "pod/half", &["1 of 2 pods"]);
    site.declare("ProjectShare", "reasons", "namespaces: [reasons], limit: 3").unwrap();
    site.job("over", 1, 2).submit();
    site.job("behind", 1, 1).submit();
    says(&site, "behind", &["what is left of the limit of project reasons"]);
    site.job("above", 1, 4).submit();
    says(&site, "above", &["even after every job with a known end"]);
    says(&site, "over", &["the limit of project reasons"]);
    site.edit("thorqueues", "paused: true");
    says(&site, "over", &["Queue reasons is paused", "position 4"]);

    site.job("asleep", 1, 1).spec("suspend: true").apply().unwrap();
    says(&site, "asleep", &["It is suspended"]);
    site.job("plain", 1, 1).metadata("labels: null").spec("suspend: true").apply().unwrap();
    has(&site.thorq("why plain").unwrap_err(), &["is not queued by thorq"]);
    has(&site.thorq("why nothing").unwrap_err(), &["there is no job/nothing in namespace reasons"]);
}

#[test]
fn under_a_policy_that_reorders_those_that_start_first_are_ahead() {
    let site = reserved("reordered");
    site.edit("workerpools", "policy: SJF_BACKFILL");
    site.job("brief", 2, 8).annotation("walltime", "10m").submit();
    says(&site, "gang", &["the policy starts it first   brief"]);
    assert_eq!(site.report("why brief")["ahead"], json!([]));
}
