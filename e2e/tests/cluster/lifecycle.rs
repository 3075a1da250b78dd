//! Outages, restarts, and `thorq-local` itself.

use std::thread::sleep;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;
use nix::sys::signal::{Signal, kill};
use serde_json::Value;
use thorq_e2e::harness::{Cluster, wait_until};
use thorq_runtime::watch::{Change, named, watch};

use crate::{has, own_cluster, own_site};

#[test]
fn while_the_operator_is_down_other_pods_are_untouched_and_edits_are_kept() {
    let site = own_site(&[8]);
    site.job("queued", 1, 8).pod("nodeSelector: {disk: none}").submit();
    let certificate =
        || site.cluster.get("/api/v1/namespaces/thorq-system/secrets/thorq-webhook")["data"].clone();
    let before = certificate();
    site.cluster.signal("operator", Signal::SIGSTOP);

    site.job("plain", 1, 1).metadata("labels: null").run();
    site.job("bare", 1, 1).metadata("labels: null").apply_pod().unwrap();
    for pod in ["plain", "bare"].map(|job| site.pods(job).remove(0)) {
        assert!(!pod.to_string().contains("thorq"), "{pod}");
    }
    has(&site.job("refused", 1, 1).apply().unwrap_err(), &["jobs.thorq.dev"]);
    has(&site.kubectl("label job queued thorq.dev/priority=asap").unwrap_err(), &["unknown priority"]);
    site.kubectl("label job queued thorq.dev/priority=high").unwrap();

    site.cluster.restart("operator");
    site.event("queued", "TaskPriorityChanged", "from medium to high by an unknown author");
    wait_until("the pod's label", || {
        site.pods("queued")[0]["metadata"]["labels"]["thorq.dev/priority"] == "high"
    });
    site.job("afterwards", 1, 1).run();
    assert!(before["tls.crt"].is_string() && certificate() == before);
}

#[test]
fn the_plan_survives_the_extender_and_the_scheduler_being_killed() {
    let site = own_site(&[8, 8]);
    site.cluster.signal("scheduler", Signal::SIGSTOP);
    let spread = "topologySpreadConstraints: [{topologyKey: kubernetes.io/hostname, maxSkew: 1, \
        whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {job: gang}}}]";
    site.job("gang", 3, 4).pod(spread).submit();
    let attempts = || -> Vec<Value> {
        site.pods("gang")
            .iter()
            .map(|pod| pod["metadata"]["annotations"]["thorq.dev/attempt"].clone())
            .collect()
    };
    wait_until("the plan", || attempts().iter().all(Value::is_string));
    site.cluster.signal("extender", Signal::SIGSTOP);
    let planned = attempts();

    // As if the extender had died between the pods of the gang.
    let pod = site.pods("gang").remove(0)["metadata"].take();
    let target = serde_json::json!({"kind": "Node", "name": pod["annotations"]["thorq.dev/node"]});
    let path = format!("/api/v1/namespaces/own/pods/{}/binding", pod["name"].as_str().unwrap());
    site.cluster.post(&path, &serde_json::json!({"metadata": {"name": pod["name"]}, "target": target}));
    site.job("urgent", 1, 8).label("priority", "highest").submit();
    site.cluster.restart("extender");
    site.cluster.signal("scheduler", Signal::SIGCONT);
    site.runs("gang", 3);
    assert_eq!(attempts(), planned);
    site.is_unbound("urgent");

    site.cluster.restart("scheduler");
    site.finish("gang");
    site.runs("urgent", 1);
}

#[test]
fn an_idle_cluster_gets_no_writes_but_leases_and_the_ledger() {
    let site = own_site(&[8]);
    site.declare("TaskGroup", "group", "priority: low").unwrap();
    site.declare("ThorQueue", "unreadable", "workers: 1, worker: {cpus: true, memory: 1Gi}").unwrap();
    site.job("finished", 1, 1).label("task-group", "group").run();
    site.finish("finished");
    site.job("running", 1, 8).annotation("walltime", "2s").label("task-group", "group").run();
    site.job("waiting", 1, 8).submit();
    site.waits("waiting", "has a reservation");
    site.event("finished", "QueueRecommended", "");
    wait_until("the statuses", || {
        let group = &site.resource("taskgroups", "group")["status"];
        site.resource("thorqueues", "own")["status"]["waitingJobs"] == 1
            && group["running"] == 1
            && group["cost"] != 0
    });
    sleep(Duration::from_secs(2));

    let before = site.cluster.writes().len();
    sleep(Duration::from_secs(12));
    let writes = site.cluster.writes();
    let mut resources: Vec<_> =
        writes[before..].iter().map(|write| &write["objectRef"]["resource"]).collect();
    resources.retain(|resource| *resource != "projectshares");
    resources.dedup();
    assert_eq!(resources, ["leases"]);
    let forbidden: Vec<_> = writes.iter().filter(|write| write["responseStatus"]["code"] == 403).collect();
    assert!(forbidden.is_empty(), "{forbidden:?}");
}

fn processes(cluster: &Cluster) -> Vec<nix::unistd::Pid> {
    let files = std::fs::read_dir(cluster.path("pids")).unwrap();
    files.map(|file| cluster.pid(file.unwrap().file_name().to_str().unwrap())).collect()
}

#[test]
fn thorq_local_leaves_no_process_behind() {
    let mut cluster = own_cluster(3);
    assert_eq!(
        cluster.run("kubectl", &["get", "nodes", "-o", "name"], "").unwrap().matches("simulated").count(),
        3
    );
    let pids = processes(&cluster);
    assert_eq!(pids.len(), 8);
    assert!(cluster.stop(Signal::SIGINT));
    assert!(pids.iter().all(|&pid| kill(pid, None).is_err()));
    assert!(!cluster.path("kubeconfig").exists());
}

#[test]
fn the_planner_stands_by_while_its_scheduler_hangs() {
    let site = own_site(&[8]);
    site.cluster.signal("scheduler", Signal::SIGSTOP);
    wait_until("it to stand by", || site.cluster.metrics("extender").contains("planner_active 0"));
    site.cluster.restart("scheduler");
    site.job("job", 1, 1).run();
}

#[test]
fn an_operator_that_is_told_to_stop_gives_up_its_lease() {
    let site = own_site(&[]);
    let leases = Api::<Lease>::namespaced(site.cluster.client.clone(), "thorq-system");
    let mut holders = watch(leases, named("thorq-operator"), |lease| lease.spec?.holder_identity);
    let mut next = || site.cluster.runtime.block_on(holders.next());
    while !matches!(next(), Some(Change::Set(_, Some(_)))) {}
    site.cluster.signal("operator", Signal::SIGTERM);
    assert!((0..5).any(|_| matches!(next(), Some(Change::Set(_, None)))));
}

#[test]
fn the_planner_waits_for_its_watches_after_the_api_server_restarts() {
    let site = own_site(&[8]);
    let news = || {
        let log = site.cluster.log("extender");
        let messages = log.iter().filter_map(|entry| entry["message"].as_str());
        messages.filter(|message| message.contains("sync")).map(str::to_owned).collect::<Vec<_>>()
    };
    site.cluster.restart("apiserver");
    wait_until("the index to sync again", || news().len() >= 3);
    let waits = "the planner waits for its index to sync again";
    assert_eq!(news()[..3], ["the index has synced", waits, "the index has synced"]);
    site.job("job", 1, 1).run();
}
