//! When the planner loses a watch, its lease, or its file descriptors.

use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::json;
use thorq_e2e::harness::{Site, wait_until};

use crate::advice::advice;
use crate::{has, own_site};

#[track_caller]
fn has_metric(site: &Site, line: &str) {
    wait_until(line, || site.cluster.metrics("extender").contains(line));
}

#[test]
fn jobs_start_without_a_minor_watch_and_are_told_of_a_needed_one_that_is_down() {
    let site = own_site(&[8]);
    site.kubectl("delete crd jobprofiles.thorq.dev").unwrap();
    site.cluster.restart("extender");
    site.job("first", 1, 8).label("workload", "etl").run();
    has_metric(&site, r#"thorq_watch_up{resource="jobprofiles",needed="false"} 0"#);
    site.finish("first");
    advice(&site, "first");

    site.job("running", 1, 8).run();
    site.job("waiting", 1, 8).submit();
    let role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/thorq-scheduler";
    let rules = site.cluster.get(role)["rules"].take();
    let others: Vec<_> =
        rules.as_array().unwrap().iter().filter(|rule| rule["resources"][0] != "jobs").collect();
    site.cluster.patch(role, &json!({"rules": others}));
    has_metric(&site, r#"thorq_watch_up{resource="jobs",needed="true"} 0"#);
    has_metric(&site, "thorq_planner_active 0");
    site.finish("running");
    has(&site.thorq("why waiting").unwrap(), &["cannot watch jobs", "forbidden", "Expected start  unknown"]);
    site.cluster.restart("extender");
    has(&site.thorq("why waiting").unwrap_err(), &["no job starts", "cannot watch jobs"]);
    site.is_unbound("waiting");

    site.cluster.patch(role, &json!({"rules": rules}));
    site.runs("waiting", 1);
}

#[test]
fn a_pod_that_cannot_be_read_stops_no_other() {
    let site = own_site(&[8]);
    site.job("odd", 1, 1).run();
    site.set_status(&site.pods("odd")[0], &json!({"startTime": "9999-12-31T23:59:59Z"}));
    site.job("while-watching", 1, 1).run();
    ["extender", "operator"].into_iter().for_each(|component| site.cluster.restart(component));
    let after_a_list = site.job("after-a-list", 1, 1);
    wait_until("the webhook", || after_a_list.apply().is_ok());
    site.runs("after-a-list", 1);
    assert!(
        site.cluster.log("extender").iter().any(|entry| entry["message"].to_string().contains("cannot read"))
    );
}

#[test]
fn a_planner_that_has_lost_its_lease_does_not_try_a_refused_write_again() {
    let site = own_site(&[8]);
    let role = "/apis/rbac.authorization.k8s.io/v1/clusterroles/thorq-scheduler";
    let rules = site.cluster.get(role)["rules"].take();
    let others: Vec<_> =
        rules.as_array().unwrap().iter().filter(|rule| !rule.to_string().contains("/status")).collect();
    site.cluster.patch(role, &json!({"rules": others}));
    site.job("job", 1, 8).run();
    wait_until("the ledger to be refused", || {
        site.cluster.log("extender").iter().any(|entry| entry.to_string().contains("projectshares/status"))
    });

    site.cluster.signal("scheduler", Signal::SIGSTOP);
    let lease = "/apis/coordination.k8s.io/v1/namespaces/thorq-system/leases/thorq-scheduler";
    site.cluster.patch(lease, &json!({"spec": {"holderIdentity": "another_replica"}}));
    has_metric(&site, "thorq_planner_active 0");
    site.cluster.patch(
        "/apis/thorq.dev/v1alpha1/projectshares/default/status",
        &json!({"status": {"averageUsage": 77}}),
    );
    site.cluster.patch(role, &json!({"rules": rules}));
    // The write would have been tried again after 2 s, and after 4 s more.
    std::thread::sleep(Duration::from_secs(8));
    assert_eq!(site.resource("projectshares", "default")["status"]["averageUsage"], 77);
}

/// Binds a gang with an extender that starts under these limits on open files.
fn bind_a_gang(pods: u32, soft: u64, hard: u64) {
    let site = own_site(&vec![110; pods.div_ceil(100) as usize]);
    site.edit("thorqueues", &format!("workers: {pods}"));
    site.cluster.limit_open_files(soft, hard);
    site.cluster.restart("extender");
    site.job("gang", pods, 1).apply().unwrap();
    for _ in 0..pods.div_ceil(5) {
        if !site.events("gang", "Started").is_empty() {
            break;
        }
        std::thread::sleep(Duration::from_millis(500));
    }
    site.runs("gang", pods as usize);
    has_metric(&site, "thorq_failed_attempts_total 0");
}

#[test]
fn a_gang_with_more_pods_than_the_extender_may_open_files_is_bound() {
    bind_a_gang(450, 64, 400);
}

#[test]
#[ignore = "it takes minutes; make soak runs it"]
fn a_gang_of_5000_is_bound() {
    bind_a_gang(5000, 1024, 16_384);
    bind_a_gang(5000, 1024, 1024);
}
