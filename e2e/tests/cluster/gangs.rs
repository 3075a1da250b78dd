use serde_json::json;
use thorq_e2e::harness::{Site, wait_until};

use crate::{SIMULATED, site};

/// A required term of `kind` among the pods of `job`, which the planner cannot see: it chooses its namespaces by their labels.
fn unseen_term(kind: &str, job: &str, site: &Site) -> String {
    format!(
        "affinity: {{{kind}: {{requiredDuringSchedulingIgnoredDuringExecution: [{{topologyKey: kubernetes.io/hostname, \
         labelSelector: {{matchLabels: {{job: {job}}}}}, namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: {}}}}}}}]}}}}",
        site.name
    )
}

#[test]
fn a_gang_that_can_be_placed_only_in_part_binds_no_pod_blocks_nothing_and_starts_on_a_new_node() {
    let site = site("partial", &[8, 8]);
    site.job("gang", 3, 2).pod(&unseen_term("podAntiAffinity", "gang", &site)).submit();
    site.job("behind", 2, 8).submit();
    site.waits("gang", "anti-affinity");
    site.runs("behind", 2);
    site.is_unbound("gang");
    site.finish("behind");
    site.add_node(3, 8, "");
    assert_eq!(site.runs("gang", 3), [1, 2, 3].map(|number| site.node(number)));
    for pod in site.pods("gang") {
        assert_eq!(pod["metadata"]["annotations"]["thorq.dev/node"], pod["spec"]["nodeName"]);
    }
    assert!(site.get_job("gang")["status"]["failed"].is_null(), "no pod was deleted to requeue it");
}

#[test]
fn a_gang_spread_over_zones_trades_its_own_nodes() {
    let site = site("zones", &[]);
    for (number, zone) in [(1, "a"), (2, "a"), (3, "b"), (4, "b")] {
        site.add_node(number, 8, &format!("metadata: {{labels: {{zone: {zone}}}}}"));
    }
    let spread = "topologySpreadConstraints: [{topologyKey: zone, maxSkew: 1, whenUnsatisfiable: DoNotSchedule, \
        labelSelector: {matchLabels: {job: gang}}}]";
    site.job("gang", 4, 8).pod(spread).run();
    assert_eq!(site.events("gang", "Waiting"), [""; 0]);
}

#[test]
fn a_labelled_gang_of_different_owners_waits_for_all_and_holds_nothing_meanwhile() {
    let site = site("labelled", &[8]);
    let member = |name, pods| site.job(name, pods, 2).label("gang", "mpi").annotation("gang-size", "4");
    member("workers", 2).submit();
    let owner =
        "ownerReferences: [{apiVersion: ray.example/v1, kind: RayJob, name: r, uid: u-1, controller: true}]";
    member("head", 1).metadata(owner).apply_pod().unwrap();
    site.waits("workers", "3 of 4 pods");
    site.job("other", 1, 8).run();
    member("launcher", 1).apply_pod().unwrap();
    site.waits("launcher", "has a reservation");
    site.finish("other");
    for (job, pods) in [("workers", 2), ("head", 1), ("launcher", 1)] {
        site.runs(job, pods);
    }
}

#[test]
fn a_gang_label_used_again_makes_a_new_gang() {
    let site = site("again", &[8]);
    let member = |name, size| {
        site.job(name, 1, 1).label("gang", "g").annotation("gang-size", size).apply_pod().unwrap()
    };
    member("old", "1");
    site.runs("old", 1);
    site.finish("old");
    member("new", "2");
    site.waits("new", "1 of 2 pods");
    member("odd", "3");
    site.waits("odd", "do not agree on their gang-size");
}

#[test]
fn a_pod_behind_another_gate_holds_nothing_and_a_pod_with_no_plan_is_refused() {
    let site = site("gates", &[8]);
    site.job("gated", 1, 8).pod("schedulingGates: [{name: example.com/hold}]").apply_pod().unwrap();
    site.waits("gated", "example.com/hold");
    site.job("other", 1, 1).run();
    site.edit("thorqueues", "paused: true");
    site.job("impatient", 1, 1).apply_pod().unwrap();
    site.kubectl(r#"patch pod impatient --type=merge -p {"spec":{"schedulingGates":null}}"#).unwrap();
    site.event("impatient", "FailedScheduling", "waits in its thorq queue");
    site.is_unbound("impatient");
    site.edit("thorqueues", "paused: false");
    site.runs("impatient", 1);
    assert_eq!(site.pods("gated")[0]["spec"]["schedulingGates"].as_array().unwrap().len(), 2);
}

#[test]
fn the_replacement_for_a_failed_pod_of_a_running_gang_goes_before_all() {
    let site = site("repair", &[8, 8]);
    site.job("gang", 2, 8).label("priority", "lowest").run();
    site.job("urgent", 1, 8).label("priority", "highest").submit();
    site.waits("urgent", "has a reservation");
    site.set_status(&site.pods("gang")[0], &json!({"phase": "Failed"}));
    site.runs("gang", 2);
    site.is_unbound("urgent");
}

#[test]
fn a_gang_that_must_share_a_node_is_tried_on_other_nodes() {
    let site = site("together", &[4, 4, 8]);
    let together = unseen_term("podAffinity", "gang", &site);
    assert_eq!(site.job("gang", 4, 2).pod(&together).run(), [3; 4].map(|number| site.node(number)));
}

#[test]
fn an_evicted_pod_of_a_gang_whose_other_job_has_ended_starts_alone() {
    let site = site("evicted", &[8]);
    for name in ["done", "evicted"] {
        site.job(name, 1, 1).label("gang", "g").annotation("gang-size", "2").submit();
    }
    site.runs("evicted", 1);
    site.runs("done", 1);
    site.finish("done");
    site.event("done", "QueueRecommended", "");
    let old = site.pods("evicted").remove(0)["metadata"]["uid"].take();
    site.kubectl("delete pod -l job=evicted --force").unwrap();
    wait_until("its replacement to be bound", || {
        site.pods("evicted")
            .iter()
            .any(|pod| pod["metadata"]["uid"] != old && pod["spec"]["nodeName"].is_string())
    });
}

#[test]
fn a_gang_follows_its_jobs_parallelism_and_starts_whole_again_when_resumed() {
    let site = site("edited", &[]);
    site.add_node(1, 8, SIMULATED);
    site.edit("thorqueues", "paused: true");
    site.job("job", 2, 2).spec("completions: null").simulated("seconds", "3600").submit();
    let patch = |spec: &str| site.kubectl(&format!(r#"patch job job --type=merge -p {{"spec":{spec}}}"#));
    patch(r#"{"parallelism":5}"#).unwrap();
    wait_until("its pods", || site.pods("job").len() == 5);
    site.edit("thorqueues", "paused: false");
    site.waits("job", "needs 5 ×");
    patch(r#"{"parallelism":4}"#).unwrap();
    site.runs("job", 4);

    patch(r#"{"suspend":true}"#).unwrap();
    wait_until("its pods to go", || site.pods("job").is_empty());
    site.job("other", 1, 2).simulated("seconds", "3600").run();
    patch(r#"{"suspend":false}"#).unwrap();
    site.waits("job", "has a reservation");
}

#[test]
fn a_sweep_keeps_its_place_between_pods() {
    let site = site("between", &[8]);
    site.job("sweep", 2, 4).spec("completions: 4").run();
    site.job("later", 1, 4).submit();
    site.finish("sweep");
    site.runs("sweep", 2);
    site.is_unbound("later");
    site.finish("sweep");
    site.runs("later", 1);
}

#[test]
fn pods_beyond_the_gang_size_follow_it_before_later_jobs() {
    let site = site("extras", &[8]);
    site.edit("thorqueues", "paused: true");
    site.job("wide", 4, 2).annotation("gang-size", "2").submit();
    site.job("later", 1, 2).submit();
    site.waits("later", "paused");
    site.edit("thorqueues", "paused: false");
    site.runs("wide", 4);
    site.is_unbound("later");
}

fn succeeded(site: &Site, job: &str) -> u64 {
    site.get_job(job)["status"]["succeeded"].as_u64().unwrap_or(0)
}

#[test]
fn a_sweep_runs_to_its_end_and_does_not_jump_the_queue() {
    let site = site("sweep", &[8]);
    site.job("sweep", 4, 2).spec("completions: 10").run();
    site.job("urgent", 1, 8).label("priority", "high").submit();
    site.waits("urgent", "has a reservation");
    site.set_status(&site.pods("sweep")[0], &json!({"phase": "Succeeded"}));
    site.event("sweep", "Waiting", "jobs ahead");
    site.runs("sweep", 3);
    site.finish("sweep");
    site.runs("urgent", 1);
    site.is_unbound("sweep");
    site.finish("urgent");
    wait_until("the sweep to end", || {
        site.finish("sweep");
        succeeded(&site, "sweep") == 10
    });
}

#[test]
fn a_sweep_is_throttled_to_its_queues_workers() {
    let site = site("throttle", &[]);
    site.add_node(1, 8, SIMULATED);
    site.edit("thorqueues", "workers: 2, maxRunningJobs: 1");
    site.job("sweep", 4, 1).spec("completions: 5").simulated("seconds", "1").submit();
    let mut most = 0;
    wait_until("the sweep to end", || {
        most = most.max(site.nodes_of("sweep").len());
        succeeded(&site, "sweep") == 5
    });
    assert_eq!(most, 2);
}

#[test]
fn a_gang_in_two_pools_is_told_how_to_be_in_one() {
    let site = site("two-pools", &[8]);
    site.declare("ThorQueue", "two-pools-other", "workers: 2, worker: {cpus: 8, memory: 1Gi}").unwrap();
    let member = |name| site.job(name, 1, 1).label("gang", "g").annotation("gang-size", "2");
    let both = format!(
        "{}\n---\n{}",
        member("launcher").manifest(),
        member("worker").label("queue", "two-pools-other").manifest()
    );
    crate::has(
        &site.apply(&both).unwrap(),
        &["Warning", "in the pools two-pools and default", "one WorkerPool"],
    );
    site.waits("launcher", "one WorkerPool");
}
