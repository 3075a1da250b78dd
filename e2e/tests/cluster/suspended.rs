//! `waitAs: Suspended` and `startTimeout`, with the real Job controller and the real quota controller.

use serde_json::json;
use thorq_e2e::harness::{Site, wait_until};

use crate::{SIMULATED, has, site};

fn suspend(site: &Site, job: &str, value: bool) {
    site.kubectl(&format!(r#"patch job {job} --type=merge -p {{"spec":{{"suspend":{value}}}}}"#)).unwrap();
}

#[test]
fn two_gangs_under_a_quota_that_fits_one_run_in_turn_and_a_users_own_suspension_is_obeyed() {
    let site = site("in-turn", &[]);
    (1..=3).for_each(|number| site.add_node(number, 8, SIMULATED));
    site.edit("thorqueues", "waitAs: Suspended, paused: true");
    site.kubectl("create quota few --hard=requests.cpu=6").unwrap();
    wait_until("the quota's status", || site.list("resourcequotas")[0]["status"]["used"].is_object());
    let gang = |name| site.job(name, 4, 1).simulated("seconds", "3600");
    gang("held").spec("suspend: true").apply().unwrap();
    for name in ["first", "second"] {
        assert!(!gang(name).apply().unwrap().contains("Warning"));
    }
    site.edit("thorqueues", "paused: false");
    site.runs("first", 4);
    site.waits("second", "the requests.cpu of its namespace's ResourceQuota, which is 6 (resourcequota/few)");
    assert_eq!(site.list("pods").len(), 4);
    assert_eq!(site.report("why second")["expectedStart"], site.report("why first")["expectedEnd"]);
    has(&gang("second").apply().unwrap(), &["job.batch/second"]);
    assert_eq!(site.get_job("second")["spec"]["suspend"], true, "applying it again does not resume it");

    // Its user suspends the one that runs. When let go, it waits suspended for the quota again.
    suspend(&site, "first", true);
    site.runs("second", 4);
    assert_eq!(site.report("why first")["state"], "suspended");
    suspend(&site, "first", false);
    wait_until("it to wait", || site.report("why first")["phase"] == "Waiting");
    assert_eq!(site.pods("first").len(), 0);
    site.finish("second");
    site.runs("first", 4);
    site.finish("first");
    site.event("first", "QueueRecommended", "");
    assert_eq!((site.report("why held")["phase"].clone(), site.pods("held").len()), (json!("Held"), 0));
}

#[test]
fn a_job_that_is_resumed_by_hand_or_for_an_autoscaler_waits_with_its_pods() {
    let site = site("by-hand", &[]);
    site.edit("thorqueues", "waitAs: Suspended");
    for name in ["first", "eager"] {
        site.job(name, 1, 8).apply().unwrap();
    }
    let mut copy = site.job("copy", 1, 8).spec("suspend: true").manifest().clone();
    copy["metadata"]["annotations"] = site.get_job("first")["metadata"]["annotations"].clone();
    site.apply(&copy.to_string()).unwrap();
    wait_until("a copy of a waiting Job to wait too", || site.report("why copy")["phase"] == "Waiting");
    suspend(&site, "eager", false);
    wait_until("its pod", || site.pods("eager").len() == 1);
    site.edit("workerpools", "autoscaling: {exposedJobs: 1}");
    wait_until("the first job to be shown", || {
        site.pods("first")
            .pop()
            .is_some_and(|pod| pod["status"]["conditions"][0]["reason"] == "Unschedulable")
    });
    site.add_node(1, 8, "");
    site.runs("first", 1);
    site.is_unbound("eager");
    assert_eq!(site.get_job("eager")["spec"]["suspend"], false);
}

#[test]
fn the_start_timeout_frees_the_nodes_of_a_gang_with_one_pod_that_never_runs() {
    let site = site("stuck", &[8]);
    site.add_node(2, 8, SIMULATED);
    has(
        &site
            .declare("ThorQueue", "stuck-2", "workers: 1, worker: {cpus: 1, memory: 1Gi}, startTimeout: soon")
            .unwrap_err(),
        &["such as 90s"],
    );
    site.edit("thorqueues", "startTimeout: 5s");
    site.job("gang", 2, 8).spec("backoffLimit: 0").simulated("seconds", "3600").run();
    site.job("next", 1, 8)
        .label("priority", "lowest")
        .pod("nodeSelector: {local.thorq.dev/simulated: 'true'}")
        .submit();
    site.event(
        "gang",
        "StartTimedOut",
        "on node stuck-1 was not running after its queue's startTimeout of 5s",
    );
    site.runs("next", 1);
    has(site.report("why gang")["reason"].as_str().unwrap(), &["startTimeout of 5s", "will be tried again"]);

    // The test plays the first node's kubelet, which lets the pod go; and then mends that node.
    site.kubectl("delete pods -l job=gang --grace-period=0 --force").unwrap();
    site.kubectl("label node stuck-1 local.thorq.dev/simulated=true").unwrap();
    site.event("gang", "Started", "for run 2");
    site.finish("gang");
    site.kubectl("wait job/gang --for=condition=Complete --timeout=60s").unwrap();
}
