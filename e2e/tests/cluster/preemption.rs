//! Preemption, with the real Job controller.

use serde_json::json;
use thorq_e2e::harness::{Site, wait_until};

use crate::{SIMULATED, has, own_site, site};

/// Plays the kubelet, which lets the pods that `job` has on nodes go.
pub fn let_pods_go(site: &Site, job: &str) {
    site.kubectl(&format!(
        "delete pods -l job={job} --field-selector spec.nodeName!= --grace-period=0 --force"
    ))
    .unwrap();
}

#[test]
fn a_victim_keeps_its_retries_and_its_place_through_restarts_and_cannot_escape() {
    let site = own_site(&[8, 8, 8]);
    has(&site.declare("WorkerPool", "bad", "preemption: {patience: soon}").unwrap_err(), &["such as 90s"]);
    site.edit("workerpools", "preemption: {reasons: [Priority], patience: 0s, maxGrace: 20s}");
    site.declare(
        "ThorQueue",
        "spot",
        "pool: own, preemptible: true, workers: 8, worker: {cpus: 8, memory: 1Gi}",
    )
    .unwrap();
    site.ready("thorqueues", "spot");
    let low = |name, pods| site.job(name, pods, 8).label("queue", "spot").label("priority", "lowest");
    site.job("firm", 1, 8).label("priority", "lowest").run();
    low("gang", 2).spec("backoffLimit: 0").pod("terminationGracePeriodSeconds: 86400").run();
    low("later", 2).submit();

    // What was admitted as preemptible stays so.
    site.kubectl("patch thorqueue spot --type=merge -p {\"spec\":{\"preemptible\":false}}").unwrap();
    has(&site.kubectl("label job gang thorq.dev/queue=own --overwrite").unwrap_err(), &["is running"]);
    has(&site.kubectl("annotate job gang thorq.dev/preemptible=checkpoint").unwrap_err(), &["is fixed"]);
    has(
        &site.job("typo", 1, 1).annotation("preemptible", "yes").apply().unwrap_err(),
        &["restart or checkpoint"],
    );

    site.job("too-wide", 3, 8).label("priority", "highest").submit();
    site.waits("too-wide", "It has a reservation");
    assert_eq!(site.get_job("gang")["spec"]["suspend"], false);
    site.kubectl("delete job too-wide").unwrap();

    site.job("urgent", 1, 8).label("priority", "highest").submit();
    site.event("gang", "Preempted", "for job/urgent, which has a higher priority");
    site.event("urgent", "Preempting", "Stopping job/gang");
    has(&site.thorq("why urgent").unwrap(), &["It has room booked", "Stopped for it:", "gang", "Priority"]);
    has(&site.kubectl("annotate job gang thorq.dev/preempted-").unwrap_err(), &["written by thorq alone"]);
    site.kubectl("patch job gang --type=merge -p {\"spec\":{\"suspend\":false}}").unwrap();
    ["operator", "extender", "scheduler"].into_iter().for_each(|part| site.cluster.restart(part));
    wait_until("the grace period to be cut short", || {
        let pods = site.pods("gang");
        let on_nodes = pods.iter().filter(|pod| pod["spec"]["nodeName"].is_string());
        on_nodes.filter(|pod| pod["metadata"]["deletionGracePeriodSeconds"] == 1).count() == 2
    });
    site.is_unbound("urgent");

    let_pods_go(&site, "gang");
    site.runs("urgent", 1);
    has(
        &site.thorq("why gang").unwrap(),
        &["is waiting, at position 1", "Preempted", "for urgent, which has a higher"],
    );
    site.finish("urgent");
    site.event("gang", "Started", "for run 2");
    site.runs("gang", 2);
    site.is_unbound("later");
    site.finish("gang");
    site.kubectl("wait job/gang --for=condition=Complete --timeout=60s").unwrap();
    assert_eq!(site.events("gang", "Preempted").len(), 1);
}

#[test]
fn nothing_is_stopped_when_room_comes_soon_and_a_bare_pod_is_evicted_when_it_does_not() {
    let site = site("patient", &[]);
    (1..=2).for_each(|number| site.add_node(number, 8, SIMULATED));
    site.edit("workerpools", "preemption: {reasons: [Priority]}");
    let lasting = |name, seconds: &str| site.job(name, 1, 8).simulated("seconds", seconds);
    lasting("bare", "3600")
        .annotation("preemptible", "restart")
        .label("priority", "low")
        .apply_pod()
        .unwrap();
    site.runs("bare", 1);
    lasting("soon", "3600").annotation("walltime", "100s").run();
    lasting("first", "3600").label("priority", "high").submit();
    site.waits("first", "It has a reservation");
    site.finish("soon");
    site.runs("first", 1);
    assert_eq!(site.nodes_of("bare").len(), 1);

    lasting("second", "3600").label("priority", "high").run();
    site.event("bare", "Preempted", "it is evicted, and does not come back");
}

#[test]
fn what_a_project_owns_is_lent_and_comes_back() {
    let (site, owner) = (site("lent", &[]), site("lender", &[]));
    (1..=2).for_each(|number| site.add_node(number, 8, SIMULATED));
    site.edit("workerpools", "preemption: {reasons: [Ownership]}");
    site.declare(
        "ProjectShare",
        "lender",
        "namespaces: [lender], quotas: [{resource: cpu, pool: lent, owned: 8}]",
    )
    .unwrap();
    site.ready("projectshares", "lender");
    let long = |site, name| Site::job(site, name, 1, 8).label("queue", "lent").simulated("seconds", "3600");
    long(&site, "unowned").run();
    long(&site, "firm").submit();
    site.waits("firm", "the cpu that no other project owns");
    has(&site.thorq("why firm").unwrap(), &["If it were preemptible, it would start now"]);
    long(&site, "borrower").annotation("preemptible", "checkpoint").label("priority", "highest").run();

    long(&owner, "secret").label("priority", "lowest").run();
    site.event(
        "borrower",
        "Preempted",
        "for a job of project lender, whose project owns what it had borrowed",
    );
    owner.finish("secret");
    site.event("borrower", "Started", "for run 2");
}

#[test]
fn a_short_job_that_outlasts_its_walltime_is_stopped_and_its_user_preempts_no_more() {
    let site = site("short", &[]);
    site.add_node(1, 8, SIMULATED);
    site.edit("workerpools", "preemption: {reasons: [ShortJobs]}");
    let job = |name| site.job(name, 1, 8).simulated("seconds", "3600").spec("backoffLimit: 0");
    job("long").annotation("preemptible", "restart").annotation("walltime", "10h").run();
    let liar = site.account("liar", "");
    liar.apply(job("first").annotation("walltime", "2s").manifest()).unwrap();
    site.event("long", "Preempted", "for job/first, which is expected to be short");
    site.event("first", "Preempted", "then outlasted its walltime");
    site.event("long", "Started", "for run 2");

    liar.apply(job("second").annotation("walltime", "2s").manifest()).unwrap();
    site.waits("second", "");
    assert_eq!(site.report("why long")["preempted"]["times"], json!(1));
}
