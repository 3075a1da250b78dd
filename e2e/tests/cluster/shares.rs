//! Projects' shares, their ledgers and their guarantees.

use std::thread::sleep;
use std::time::Duration;

use jiff::Timestamp;
use nix::sys::signal::Signal;
use serde_json::Value;
use thorq_e2e::harness::{Site, wait_for, wait_until};

use crate::{cluster_with, has, own_site};

/// Two projects, `a` and `b`, each with a namespace. They share the one node of `a`.
fn projects(values: &[&str]) -> (Site, Site) {
    let cluster = cluster_with(0, values);
    let (a, b) = (Site::new(cluster.clone(), "a", &[8]), Site::new(cluster, "b", &[]));
    for site in [&a, &b] {
        site.declare("ProjectShare", &site.name, &format!("namespaces: [{}]", site.name)).unwrap();
        site.ready("projectshares", &site.name);
    }
    (a, b)
}

#[track_caller]
fn status(site: &Site, name: &str, wanted: impl Fn(&Value) -> bool) -> Value {
    wait_for(&format!("the status of {name}"), || {
        Some(site.resource("projectshares", name)["status"].take()).filter(&wanted)
    })
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or(0.0)
}

#[test]
fn the_project_that_has_used_less_goes_first_until_a_share_is_edited() {
    let (a, b) = projects(&["shares.window=1m"]);
    let job = |site, name| Site::job(site, name, 1, 8).label("queue", "a").annotation("walltime", "10s");
    job(&a, "first").run();
    status(&a, "a", |status| number(&status["averageUsage"]) > 1.0 && status["currentUsage"] == 8);
    job(&a, "earlier").submit();
    job(&b, "later").submit();
    job(&b, "last").submit();
    b.waits("later", "has a reservation");
    a.finish("first");
    b.runs("later", 1);
    a.is_unbound("earlier");

    b.declare("ProjectShare", "b", "namespaces: [b], share: 1000").unwrap();
    b.waits("last", "has a reservation");
    a.edit("projectshares", "share: 1000000");
    b.finish("later");
    a.runs("earlier", 1);
    b.is_unbound("last");
}

#[test]
fn killing_the_extender_neither_loses_nor_doubles_usage() {
    let (a, _b) = projects(&["shares.weights.cpu=2"]);
    a.job("small", 1, 0).container("resources: {requests: {cpu: 50m}}").run();
    let since = Timestamp::now();
    // Far within the window of a week, the average is just the usage so far, spread over it.
    let seconds_counted = |status: &Value| number(&status["ledger"]["average"]) * 7.0 * 86_400.0 / 0.1;
    let before = status(&a, "a", |status| seconds_counted(status) > 8.0);
    assert!(number(&before["averageUsage"]) > 0.0 && before["currentUsage"] == 0.1, "{before}");

    a.cluster.signal("extender", Signal::SIGSTOP);
    sleep(Duration::from_secs(8));
    a.cluster.restart("extender");
    let restarted = Timestamp::now();
    let at = |status: &Value| status["ledger"]["at"].as_str().unwrap().parse::<Timestamp>().unwrap();
    let after = status(&a, "a", |status| at(status) > restarted);
    let ran = at(&after).duration_since(since).as_secs_f64();
    assert!((seconds_counted(&after) - ran).abs() < 3.0, "it ran for {ran} s: {after}");
    let writes = a
        .cluster
        .writes()
        .iter()
        .filter(|write| {
            write["objectRef"]["resource"] == "projectshares" && write["objectRef"]["name"] == "a"
        })
        .count();
    assert!(writes as f64 <= 4.0 + ran / 5.0, "{writes} writes");
}

#[test]
fn feasibility_follows_the_nodes_and_the_commands_report_it() {
    let site = own_site(&[8]);
    for share in ["0", "-1"] {
        has(&site.declare("ProjectShare", "x", &format!("share: {share}")).unwrap_err(), &["spec.share"]);
    }
    site.declare("ProjectShare", "own", "namespaces: [own], guarantee: 6").unwrap();
    site.declare("ProjectShare", "gpu", "guarantee: 6, accelerators: [a.io/gpu]").unwrap();
    site.declare("ProjectShare", "greedy", "guarantee: 1000").unwrap();
    let is = |name, reason: &str, kept: i32, most: i32| {
        status(&site, name, |status| {
            status["conditions"][1]["reason"] == reason
                && status["keptGuarantee"] == kept
                && status["maxGuarantee"] == most
        });
    };
    is("own", "Contested", 4, 2);
    is("greedy", "Impossible", 0, 0);
    has(&site.thorq("shares").unwrap(), &["own: the guarantee is too much", "scaled down to 4\n"]);
    site.add_node(2, 8, "status: {allocatable: {a.io/gpu: '1'}, capacity: {a.io/gpu: '1'}}");
    site.kubectl("wait projectshare/own --for=condition=GuaranteeFeasible --timeout=60s").unwrap();
    is("own", "Feasible", 6, 16);
    is("gpu", "Feasible", 6, 20);

    site.job("running", 2, 8).annotation("walltime", "1h").run();
    site.job("sweep", 2, 8).spec("completions: 6").annotation("walltime", "1h").submit();
    status(&site, "own", |status| status["currentUsage"] == 16);
    has(
        &site.thorq("shares").unwrap(),
        &["MAX GUARANTEE", "greedy: the guarantee is more than all the nodes"],
    );
    let json =
        |args: &str| serde_json::from_str::<Value>(&site.thorq(&format!("{args} -o json")).unwrap()).unwrap();
    assert_eq!(
        (&json("shares")[3]["currentUsage"], &json("shares")[2]["guaranteeFeasible"]),
        (&16.0.into(), &false.into())
    );
    assert_eq!(json("forecast")["projects"][3]["throughput"], 16.0);
    // Behind the running job and three rounds of the sweep.
    let hours = number(&json("forecast batch own --queue own --cpus 8 --runtime 1h")["finishesAfterSeconds"])
        / 3600.0;
    assert!((4.9..=5.0).contains(&hours), "{hours}");

    site.kubectl("delete node own-2").unwrap();
    wait_until("the guarantee to shrink", || {
        site.resource("projectshares", "own")["status"]["keptGuarantee"] == 4
    });
}
