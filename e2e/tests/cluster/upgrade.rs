//! An upgrade from the first release loses, restarts and reorders nothing.
//!
//! `released.json` holds the objects that the programs of commit cb8f248 wrote for [`submit_work`],
//! and what their `thorq queue` said. One test restores those objects. The other runs the old
//! programs themselves, if `THORQ_RELEASED` names their folder.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use thorq_e2e::harness::{Cluster, Site, wait_for, wait_until, yaml};

use crate::chart::helm;
use crate::own_site;

const NODES: [u32; 2] = [8, 8];
/// Each comes after those whose UIDs it names.
const KINDS: [&str; 5] = ["projectshares", "taskgroups", "jobs", "pods", "jobprofiles"];

/// A running gang, three waiting jobs, a task group, a ledger and a profile. All is synthetic.
fn submit_work(site: &Site) {
    site.declare("ProjectShare", "own", "namespaces: [own]").unwrap();
    site.declare("TaskGroup", "batch", "priority: low").unwrap();
    site.job("etl-1", 1, 8).label("workload", "etl").label("task-group", "batch").run();
    let started = Timestamp::now() - SignedDuration::from_mins(10);
    site.set_status(&site.pods("etl-1")[0], &json!({"phase": "Succeeded", "startTime": started}));
    site.event("etl-1", "QueueRecommended", "");

    site.job("running", 2, 8).annotation("walltime", "2h").run();
    site.job("grouped", 2, 8).annotation("walltime", "1h").label("task-group", "batch").submit();
    site.job("etl-2", 2, 8).label("workload", "etl").submit();
    for name in ["left", "right"] {
        let member = site.job(name, 1, 8).label("gang", "pair").annotation("gang-size", "2");
        member.annotation("walltime", "30m").apply_pod().unwrap();
    }
    site.job("raised", 2, 8).annotation("walltime", "20m").submit();
    site.thorq("priority job/raised high").unwrap();
    wait_until("the ledger and the priority", || {
        average_usage(&site.resource("projectshares", "own")) > 1e-4
            && site.pods("raised").iter().all(|pod| pod["metadata"]["labels"]["thorq.dev/priority"] == "high")
    });
}

fn average_usage(share: &Value) -> f64 {
    share["status"]["ledger"]["average"].as_f64().unwrap_or(0.0)
}

/// What is stored in the cluster, and what `thorq queue` says of it.
fn record(site: &Site) -> Value {
    let list = |kind: &str| yaml(&site.kubectl(&format!("get {kind} -o json")).unwrap())["items"].take();
    let mut objects: Vec<_> = KINDS.iter().flat_map(|kind| list(kind).as_array().unwrap().clone()).collect();
    objects.retain(|object| object["metadata"]["name"] != "default");
    json!({"at": Timestamp::now(), "queue": site.report("queue"), "objects": objects})
}

fn objects<'r>(record: &'r Value, kind: &'r str) -> impl Iterator<Item = &'r Value> {
    record["objects"].as_array().unwrap().iter().filter(move |object| object["kind"] == kind)
}

/// `before` is the [`record`] from before the upgrade.
fn check_that_nothing_is_lost(site: &Site, before: &Value) {
    wait_until("the new planner", || site.cluster.metrics("extender").contains("planner_active 1"));
    let ledger_before = objects(before, "ProjectShare").next().unwrap();
    wait_until("the ledger to go on from where it was", || {
        average_usage(&site.resource("projectshares", "own")) > average_usage(ledger_before)
    });
    let after = record(site);
    let rows = |record: &Value| record["queue"].as_array().unwrap().clone();
    assert_eq!(rows(before).len(), 5);
    assert_eq!(rows(&after).len(), 5);
    for (old, new) in rows(before).iter().zip(rows(&after)) {
        for (field, value) in old.as_object().unwrap() {
            // The first release made one reservation in a pool, and there is now one at each level.
            if field == "reason" && ["etl-2", "grouped"].contains(&old["name"].as_str().unwrap()) {
                crate::has(
                    new[field].as_str().unwrap(),
                    &["It has a reservation, around those of jobs ahead"],
                );
                continue;
            }
            assert_eq!(&new[field], value, "{field} of {}", old["name"]);
        }
    }
    let pods = |record| -> Vec<_> {
        let essentials = |pod: &Value| {
            let (metadata, spec) = (&pod["metadata"], &pod["spec"]);
            json!([metadata["uid"], metadata["annotations"], spec["nodeName"], spec["schedulingGates"]])
        };
        objects(record, "Pod").map(essentials).collect()
    };
    assert_eq!(pods(&after), pods(before));
    for (kind, field) in [("JobProfile", "runs"), ("TaskGroup", "cost"), ("TaskGroup", "succeeded")] {
        let [old, new] =
            [before, &after].map(|record| &objects(record, kind).next().unwrap()["status"][field]);
        assert!(!old.is_null() && old == new, "{field} of the {kind} was {old}, and is {new}");
    }

    // A gang that the old planner started is repaired, and the others follow in their order.
    site.set_status(&site.pods("running")[0], &json!({"phase": "Failed"}));
    site.runs("running", 2);
    for (ending, next, pods) in [("running", "raised", 2), ("raised", "etl-2", 2), ("etl-2", "left", 1)] {
        site.is_unbound(next);
        site.finish(ending);
        site.runs(next, pods);
    }
    site.runs("right", 1);
    site.is_unbound("grouped");
    ["left", "right"].into_iter().for_each(|pod| site.finish(pod));
    site.runs("grouped", 2);
}

/// `text` with every time of the day `day` moved by `shift`.
fn move_times(text: &str, day: &str, shift: SignedDuration) -> String {
    let mut parts = text.split(day);
    let mut moved = parts.next().unwrap().to_owned();
    for part in parts {
        let (time, rest) = part.split_at(part.find('Z').unwrap() + 1);
        moved += &format!("{}{rest}", format!("{day}{time}").parse::<Timestamp>().unwrap() + shift);
    }
    moved
}

/// Creates the recorded objects as they were, and returns the record with the UIDs that they got.
fn restore(site: &Site, mut text: String) -> Value {
    let parse = |text: &str| serde_json::from_str::<Value>(text).unwrap();
    for nth in 0..parse(&text)["objects"].as_array().unwrap().len() {
        let mut object = parse(&text)["objects"][nth].take();
        let old_uid = object["metadata"]["uid"].take();
        object["metadata"]["resourceVersion"] = Value::Null;
        if object["kind"] == "Job" {
            // The API server writes these from the new UID.
            object["spec"]["selector"] = Value::Null;
            for part in ["/metadata/labels", "/spec/template/metadata/labels"] {
                let labels = object.pointer_mut(part).unwrap().as_object_mut().unwrap();
                labels.retain(|key, _| !key.ends_with("controller-uid"));
            }
        }
        // The fixture is from a later Kubernetes, and 1.30 refuses this condition.
        if site.cluster.get("/version")["minor"] == "30"
            && let Some(Value::Array(conditions)) = object.pointer_mut("/status/conditions")
        {
            conditions.retain(|condition| condition["type"] != "SuccessCriteriaMet");
        }
        let (version, kind) = (object["apiVersion"].as_str().unwrap(), object["kind"].as_str().unwrap());
        let root = if version == "v1" { "api" } else { "apis" };
        let scope = if kind == "ProjectShare" { "" } else { "namespaces/own/" };
        let path = format!("/{root}/{version}/{scope}{}s", kind.to_lowercase());
        let created = site.cluster.post(&path, &object)["metadata"].take();
        let status = format!("{path}/{}/status", created["name"].as_str().unwrap());
        site.cluster.patch(&status, &json!({"status": object["status"]}));
        text = text.replace(old_uid.as_str().unwrap(), created["uid"].as_str().unwrap());
    }
    parse(&text)
}

#[test]
fn what_the_first_release_stored_opens_whole() {
    let site = own_site(&NODES);
    let text = include_str!("released.json");
    let recorded_at: Timestamp = yaml(text)["at"].as_str().unwrap().parse().unwrap();
    let shift = SignedDuration::from_secs(Timestamp::now().duration_since(recorded_at).as_secs());
    let text = move_times(text, &recorded_at.strftime("%FT").to_string(), shift);

    // Nothing may look at the objects, or stamp them anew, until they are all there.
    let programs = ["operator", "extender", "controller-manager"];
    programs.iter().for_each(|program| site.cluster.signal(program, Signal::SIGSTOP));
    site.kubectl("delete mutatingwebhookconfiguration thorq").unwrap();
    let trial = site.job("trial", 1, 1).manifest().to_string();
    wait_until("the webhook to be gone", || {
        site.cluster.run("kubectl", &["create", "--dry-run=server", "-f", "-"], &trial).is_ok()
    });
    let before = restore(&site, text);

    helm(&site.cluster, "upgrade thorq CHART --reuse-values").unwrap();
    restart(&site, &programs);
    check_that_nothing_is_lost(&site, &before);
}

fn restart(site: &Site, programs: &[&str]) {
    programs.iter().for_each(|program| site.cluster.restart(program));
    wait_for("the read-only API", || site.thorq("queue").ok());
}

#[test]
#[ignore = "it needs the programs of cb8f248: see docs/administrators/install.md"]
fn the_first_release_is_upgraded_while_it_runs() {
    let released = PathBuf::from(std::env::var_os("THORQ_RELEASED").expect("THORQ_RELEASED is not set"));
    let folder = tempfile::tempdir().unwrap();
    let link_programs = |from: &Path| {
        for name in ["thorq", "thorq-operator", "thorq-extender"] {
            let _ = std::fs::remove_file(folder.path().join(name));
            std::os::unix::fs::symlink(from.join(name), folder.path().join(name)).unwrap();
        }
    };
    // It has the old chart inside it, and runs the programs that are beside it.
    let local = folder.path().join("thorq-local");
    std::fs::copy(released.join("thorq-local"), &local).unwrap();
    link_programs(&released);
    let site = Site::new(Arc::new(Cluster::start(local.to_str().unwrap(), 0)), "own", &NODES);
    submit_work(&site);
    let before = record(&site);
    std::fs::write(concat!(env!("CARGO_TARGET_TMPDIR"), "/released.json"), format!("{before:#}\n")).unwrap();

    helm(&site.cluster, "upgrade thorq CHART --reuse-values").unwrap();
    link_programs(Path::new(env!("CARGO_BIN_EXE_thorq-local")).parent().unwrap());
    restart(&site, &["operator", "extender"]);
    check_that_nothing_is_lost(&site, &before);
}
