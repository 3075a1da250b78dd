//! The everyday controls, on every kind.

use serde_json::json;

use super::manifests::small;
use super::stand_ins::{Controllers, KINDS};
use super::{get, row, site, stamp};
use crate::has;

#[test]
fn every_kind_can_be_held_edited_moved_and_made_to_wait_for_another() {
    let site = site("steered", &[8; 8]);
    site.declare(
        "ThorQueue",
        "steered-dear",
        "pool: steered, workers: 8, worker: {cpus: 8, memory: 2Gi}, cost: {workerHour: 99}",
    )
    .unwrap();
    let kinds = KINDS.map(|known| known.kind);
    let _controllers = Controllers::start(&site, &kinds);
    let on_hold = "metadata: {annotations: {thorq.dev/hold: 'true', thorq.dev/after: 'started:gate'}}";
    let names = kinds.map(str::to_lowercase);
    for (kind, name) in kinds.iter().zip(&names) {
        site.apply(&small(&site, kind, name, 3600, on_hold).to_string()).unwrap();
    }
    for name in &names {
        row(&site, name, |row| row["phase"] == "Held");
        has(&site.thorq(&format!("edit {name} --walltime 2h --queue steered-dear")).unwrap(), &["edited"]);
        let admission = stamp(&get(&site, &format!("{name}/{name}")), "admission");
        assert_eq!(json!([admission["walltimeSec"], admission["queue"]["workerHour"]]), json!([7200, 99.0]));
    }
    has(
        &site.thorq("unhold --queue steered-dear").unwrap(),
        &[&format!("{} jobs taken off hold", names.len())],
    );
    has(&site.thorq("why jobset").unwrap(), &["job/gate to start"]);
    assert!(site.list("pods").is_empty());

    site.job("gate", 1, 1).simulated("seconds", "3600").run();
    for name in &names {
        site.event(name, "Started", "Started");
    }
    site.thorq("requeue jobset").unwrap();
    row(&site, "jobset", |row| row["runs"] == 2 && row["phase"] == "Running");

    site.edit("thorqueues", "paused: true");
    let falls_back = "metadata: {annotations: {thorq.dev/fallback-queues: steered-dear}}";
    site.apply(&small(&site, "JobSet", "second", 3600, falls_back).to_string()).unwrap();
    row(&site, "second", |row| row["phase"] == "Running" && row["queue"] == "steered-dear");
    has(&site.thorq("cancel second trainjob").unwrap(), &["2 jobs cancelled"]);
    site.event("second", "Cancelled", "by admin");
}
