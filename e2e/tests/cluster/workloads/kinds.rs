//! What each kind does as one job.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use thorq_e2e::harness::{Site, merge, wait_for, wait_until};

use super::manifests::{replicated_job, small, template, workload};
use super::stand_ins::{Controllers, KINDS};
use super::{advice, get, row, site, site_on, stamp, start_cluster};
use crate::has;

/// The attempts that bound the pods of a workload, each as the number of its pods.
fn attempts(site: &Site, name: &str) -> Vec<u64> {
    let pods = site.list(&format!("pods?labelSelector=job%3D{name}"));
    let stamps = pods.iter().map(|pod| stamp(pod, "attempt")).filter(|stamp| !stamp.is_null());
    let attempts: BTreeSet<_> =
        stamps.map(|stamp| (stamp["pods"].as_u64().unwrap(), stamp["id"].to_string())).collect();
    attempts.into_iter().map(|(pods, _)| pods).collect()
}

#[test]
fn every_kind_is_one_job_that_waits_with_no_pod_starts_whole_and_is_counted_and_advised() {
    let site = site("kinds", &[8; 4]);
    site.edit("thorqueues", "walltime: {enforce: Always}");
    site.declare("TaskGroup", "all", "").unwrap();
    site.job("blocker", 4, 8).simulated("seconds", "3600").run();
    let kinds = KINDS.map(|known| known.kind);
    let _controllers = Controllers::start(&site, &kinds);
    let names = kinds.map(|kind| (kind, kind.to_lowercase()));
    for (kind, name) in &names {
        // Only its walltime ends a RayCluster.
        let walltime = if *kind == "RayCluster" { "15s" } else { "30m" };
        let more = format!(
            "metadata: {{labels: {{thorq.dev/task-group: all}}, annotations: {{thorq.dev/walltime: {walltime}}}}}"
        );
        let said = site.apply(&small(&site, kind, name, 8, &more).to_string()).unwrap();
        assert!(!said.contains("Warning"), "{said}");
    }

    let end = row(&site, "blocker", |_| true)["expectedEnd"].clone();
    for (kind, name) in &names {
        let pods = if *kind == "RayJob" { 4 } else { 3 };
        let listed = row(&site, name, |row| row["pods"] == pods);
        assert_eq!(
            json!([listed["kind"], listed["phase"], listed["expectedStart"]]),
            json!([kind, "Waiting", end])
        );
    }
    assert_eq!(site.report("queue").as_array().unwrap().len(), names.len() + 1);
    assert_eq!(site.list("pods").len(), 4, "only the blocker has pods");
    has(&site.thorq("queue").unwrap(), &["rayjob/rayjob", "simulation/simulation"]);

    for (_, name) in &names {
        has(&site.thorq(&format!("priority {name}/{name} high")).unwrap(), &["from medium to high"]);
        row(&site, name, |row| row["priority"] == "high" && row["position"].is_u64());
        site.event(name, "TaskPriorityChanged", "from medium to high by admin");
    }
    has(&site.thorq("priority taskgroup/all highest").unwrap(), &["9 tasks changed"]);
    has(&site.thorq("why mpijob").unwrap(), &["mpijob/mpijob is waiting", "priority highest"]);

    site.kubectl("patch taskgroup all --type=merge -p {\"spec\":{\"sealed\":true}}").unwrap();
    site.finish("blocker");
    let mut unchecked: BTreeSet<_> = names.iter().collect();
    wait_until("every kind to start whole", || {
        unchecked.retain(|(kind, name)| match *kind {
            "RayJob" => attempts(&site, name) != [1, 3],
            "SparkApplication" => attempts(&site, name) != [1, 1, 1],
            _ => attempts(&site, name) != [3],
        });
        unchecked.is_empty()
    });
    let mut total = 0.0;
    for (_, name) in &names {
        assert_eq!(advice(&site, &format!("{name}/{name}"))["recommended"], "kinds");
        let cost = stamp(&get(&site, &format!("{name}/{name}")), "cost").as_f64().unwrap();
        assert!(cost > 0.0, "{name} has cost nothing");
        total += cost;
        let why = site.report(&format!("why {name}/{name}"));
        assert_eq!(json!([why["state"], why["runs"]]), json!(["finished", 1]), "{name}");
    }
    site.kubectl("wait taskgroup/all --for=condition=Complete --timeout=60s").unwrap();
    let status = &site.resource("taskgroups", "all")["status"];
    assert!(status["succeeded"] == 9 && (status["cost"].as_f64().unwrap() - total).abs() < 1e-6, "{status}");
    wait_until("the queue to be empty", || site.report("queue") == json!([]));
}

#[test]
fn every_kind_is_preempted_whole_and_runs_again_whole() {
    let site = site("victims", &[8; 4]);
    site.edit("workerpools", "preemption: {reasons: [Priority]}");
    site.edit("thorqueues", "preemptible: true");
    let kinds = KINDS.map(|known| known.kind);
    let _controllers = Controllers::start(&site, &kinds);
    let names = kinds.map(|kind| (kind, kind.to_lowercase()));
    let all_run = || {
        for (kind, name) in &names {
            site.runs(name, if *kind == "RayJob" { 4 } else { 3 });
        }
    };
    for (kind, name) in &names {
        let lasting = "metadata: {annotations: {local.thorq.dev/seconds: '3600'}}";
        site.apply(&small(&site, kind, name, 3600, lasting).to_string()).unwrap();
    }
    all_run();
    site.job("urgent", 4, 8).label("priority", "highest").simulated("seconds", "3600").run();
    site.finish("urgent");
    all_run();
    for (_, name) in &names {
        let why = site.report(&format!("why {name}/{name}"));
        assert_eq!(json!([why["runs"], why["preempted"]["times"]]), json!([2, 1]), "{name}");
    }
}

#[test]
fn a_launcher_and_gpu_workers_start_together_on_their_own_nodes_and_are_priced_by_their_own_size() {
    let site = site("mixed", &[]);
    let node =
        |kind: &str| format!("metadata: {{labels: {{local.thorq.dev/simulated: 'true', kind: {kind}}}}}");
    site.add_node(1, 8, &node("cpu"));
    site.add_node(2, 8, &format!("{}, status: {{allocatable: {{nvidia.com/gpu: '2'}}}}", node("gpu")));
    site.edit("thorqueues", "worker: {cpus: 4, resources: {nvidia.com/gpu: 1}}, cost: {workerHour: 3600}");
    site.declare(
        "ThorQueue",
        "mixed-cpu",
        "pool: mixed, workers: 1, worker: {cpus: 1, memory: 1Gi}, cost: {workerHour: 36}",
    )
    .unwrap();
    let _controllers = Controllers::start(&site, &["MPIJob"]);
    let mpi = |name: &str, launcher_labels: &str| {
        let (mut launcher, mut worker) = (template(name, 1, 4), template(name, 4, 4));
        merge(
            &mut launcher,
            &format!("metadata: {{labels: {{{launcher_labels}}}}}, spec: {{nodeSelector: {{kind: cpu}}}}"),
        );
        // It asks for nothing, and so gets the worker's size.
        worker["spec"]["containers"][0]["resources"] = json!({});
        let specs = json!({"Launcher": {"replicas": 1, "template": launcher}, "Worker": {"replicas": 2, "template": worker}});
        site.apply(&workload(&site, "MPIJob", name, json!({"mpiReplicaSpecs": specs})).to_string()).unwrap();
    };
    site.job("gpus", 1, 4).annotation("resize", "true").simulated("seconds", "3600").run();
    mpi("by-size", "");
    mpi("by-queue", "thorq.dev/queue: mixed-cpu");
    site.waits("by-size", "nvidia.com/gpu is short");
    site.finish("gpus");
    assert_eq!(site.runs("by-size", 3), ["mixed-1", "mixed-2", "mixed-2"]);
    assert_eq!(attempts(&site, "by-size"), [3]);

    // A second on a GPU worker costs 1. The launcher is a quarter of one, or one of the other queue's.
    for (name, queue, price) in [("by-size", "mixed", 0.25), ("by-queue", "mixed-cpu", 0.01)] {
        let advice = advice(&site, &format!("mpijob/{name}"));
        let [launcher, workers] = [0, 1].map(|nth| &advice["podSets"][nth]);
        let cost = |set: &Value| set["cost"].as_f64().unwrap();
        assert_eq!(
            json!([launcher["ranOn"], launcher["requests"]["cpu"], workers["requests"]["nvidia.com/gpu"]]),
            json!([queue, "1", "1"])
        );
        assert!(
            (3.0..=6.0).contains(&(cost(launcher) / price)) && (6.0..=12.0).contains(&cost(workers)),
            "{advice}"
        );
        let total = stamp(&get(&site, &format!("mpijob/{name}")), "cost").as_f64().unwrap();
        assert!((total - cost(launcher) - cost(workers)).abs() < 1e-3, "{advice}");
    }
    let history = site.thorq("history").unwrap();
    let workers = history.lines().find(|line| line.contains("mixed/by-size/worker")).expect(&history);
    has(workers, &[r#""pods":2"#, r#""cpu":"4""#]);
    has(&site.thorq("advice mpijob/by-queue").unwrap(), &["POD SET", "launcher", "mixed-cpu"]);
}

#[test]
fn room_for_a_later_stage_outlives_the_first_and_a_restart_and_an_uninstall_strands_nothing() {
    let site = site_on(start_cluster(), "stages", &[8, 8]);
    let controllers = Controllers::start(&site, &["JobSet", "Simulation"]);
    let mut train = replicated_job("train", 1, template("staged", 8, 3600));
    train["dependsOn"] = json!([{"name": "fetch", "status": "Complete"}]);
    let jobs = json!({"replicatedJobs": [replicated_job("fetch", 1, template("staged", 1, 3600)), train]});
    site.apply(&workload(&site, "JobSet", "staged", jobs).to_string()).unwrap();
    site.runs("staged", 1);
    site.job("rival", 1, 8).label("priority", "highest").submit();
    site.cluster.restart("extender");
    site.waits("rival", "has a reservation");
    let kept = stamp(&get(&site, "jobset/staged"), "slots")["nodes"]["train"][0][0].clone();
    site.finish("staged");
    let second = wait_for("the second stage", || {
        site.list("pods?labelSelector=thorq.dev/pod-set%3Dtrain").pop()?["spec"].get("nodeName").cloned()
    });
    assert_eq!((second, row(&site, "staged", |_| true)["runs"].clone()), (kept, json!(1)));

    site.edit("thorqueues", "paused: true, waitAs: Suspended");
    site.declare("TaskGroup", "group", "").unwrap();
    site.apply(
        &small(&site, "Simulation", "waiting", 3600, "metadata: {labels: {thorq.dev/task-group: group}}")
            .to_string(),
    )
    .unwrap();
    site.apply(&small(&site, "Simulation", "held", 3600, "spec: {paused: true}").to_string()).unwrap();
    site.job("job", 1, 1).simulated("seconds", "3600").apply().unwrap();
    site.add_node(3, 8, crate::SIMULATED);
    has(&site.thorq("release").unwrap(), &["still installed"]);
    site.cluster.run("helm", &["uninstall", "thorq", "-n", "thorq-system"], "").unwrap();
    let resumed = ["job/job", "simulation/waiting"].map(|name| json!({"namespace": "stages", "name": name}));
    assert_eq!(site.report("release")["resumed"], json!(resumed));
    site.runs("waiting", 3);
    site.runs("job", 1);
    assert_eq!(
        (&get(&site, "simulation/held")["spec"]["paused"], site.pods("held").len()),
        (&json!(true), 0)
    );
    drop(controllers);
    site.kubectl("delete simulation/waiting --timeout=60s").unwrap();
}

#[test]
fn a_workload_is_held_by_its_user_follows_edits_and_is_ended_at_its_walltime() {
    let site = site("edits", &[8]);
    site.edit("thorqueues", "walltime: {enforce: Always}");
    let _controllers = Controllers::start(&site, &["PyTorchJob"]);
    let manifest = |more: &str| {
        let mut manifest =
            small(&site, "PyTorchJob", "train", 3600, "metadata: {annotations: {thorq.dev/walltime: 8s}}");
        merge(&mut manifest, more);
        manifest.to_string()
    };
    site.apply(&manifest("spec: {runPolicy: {suspend: true}}")).unwrap();
    row(&site, "train", |row| row["phase"] == "Held");
    has(&site.thorq("why pytorchjob/train").unwrap(), &["when spec.runPolicy.suspend is false"]);

    let workers = |count| {
        format!(
            "spec: {{runPolicy: {{suspend: true}}, pytorchReplicaSpecs: {{Worker: {{replicas: {count}}}}}}}"
        )
    };
    has(
        &site.apply(&manifest(&workers(8))).unwrap_err(),
        &["spec.pytorchReplicaSpecs.Worker.replicas", "at most 8 pods"],
    );
    site.apply(&manifest(&workers(4))).unwrap();
    row(&site, "train", |row| row["pods"] == 5);
    site.kubectl(r#"patch pytorchjob train --type=merge -p {"spec":{"runPolicy":{"suspend":false}}}"#)
        .unwrap();
    site.runs("train", 5);

    site.event("train", "WalltimeExceeded", "walltime of 8s");
    assert_eq!(advice(&site, "pytorchjob/train")["failure"], "was ended at its walltime of 8s");
    wait_until("its pods to go", || site.list("pods").is_empty());
}
