//! Racks in a replay.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::{Desk, jobs};

const REPLAY: &str = "trace --manifests site";

/// Two blocks of two racks of four nodes of 8 CPUs. Both blocks call their racks `r0` and `r1`.
fn desk(trace: String, topology: &str) -> Desk {
    let node = |number: u32| {
        let labels = format!("{{block: b{}, rack: r{}}}", number % 2, number / 2 % 2);
        format!(
            "{{kind: Node, metadata: {{name: n{number}, labels: {labels}}}, status: {{capacity: {{cpu: 8}}}}}}\n---\n"
        )
    };
    let pool = format!("{{kind: WorkerPool, metadata: {{name: default}}, spec: {{topology: [{topology}]}}}}");
    let desk = Desk::with(trace);
    desk.write("site", (0..16).map(node).collect::<String>() + &pool);
    desk
}

/// The racks of each run, by its job and its start.
fn racks_of_runs(desk: &Desk, more: &str) -> BTreeMap<(usize, i64), BTreeSet<String>> {
    assert_eq!(desk.results(&format!("{REPLAY} --placements nodes.csv {more}"))[0]["status"], "ok", "{more}");
    let mut racks = BTreeMap::<_, BTreeSet<_>>::new();
    for row in desk.read("nodes.csv").lines().skip(1) {
        let [job, start, _, rack, _] = row.split(',').collect::<Vec<_>>()[..] else { panic!("{row}") };
        racks.entry((job.parse().unwrap(), start.parse().unwrap())).or_default().insert(rack.to_owned());
    }
    racks
}

#[test]
fn no_policy_or_released_plugin_or_preemption_breaks_within_and_every_job_runs() {
    let mut random = fastrand::Rng::with_seed(17);
    let kinds = [
        (2, ""),
        (8, ""),
        (4, "pods: 5, priority: low"),
        (8, "pods: 3, within: rack"),
        (4, "pods: 8, within: rack, priority: high"),
        (8, "pods: 6, within: block"),
    ];
    let row = |nth: i64| {
        let (cpus, more) = kinds[random.usize(..kinds.len())];
        (nth * 400, random.i64(60..7200), cpus, more)
    };
    let rows: Vec<_> = (0..300).map(row).collect();
    let desk = desk(jobs(&rows), "block, rack");
    let all: Vec<Value> =
        serde_json::from_str(&desk.replay(&format!("{REPLAY} --policy all -o json")).out).unwrap();
    let policies = all.iter().map(|run| format!("--policy {}", run["policy"].as_str().unwrap()));
    let others =
        ["--plugin ROOT/cli/tests/released/uarp.wasm", "--preempt Priority,ShortJobs --preemptible restart"];
    for more in policies.chain(others.map(String::from)) {
        let runs = racks_of_runs(&desk, &more);
        assert_eq!(runs.keys().map(|(job, _)| job).collect::<BTreeSet<_>>().len(), rows.len(), "{more}");
        for ((job, _), racks) in runs {
            let (terms, blocks) =
                (rows[job - 1].3, racks.iter().map(|rack| &rack[..2]).collect::<BTreeSet<_>>());
            assert!(!terms.contains("within: rack") || racks.len() == 1, "{more}: job {job} is in {racks:?}");
            assert!(!terms.contains("within") || blocks.len() == 1, "{more}: job {job} is in {racks:?}");
        }
    }
}

#[test]
fn a_gang_stops_waiting_for_a_rack_after_within_wait() {
    let mut rows = vec![(0, 1000, 8, "pods: 3, within: rack"); 4];
    rows.push((10, 50, 8, "pods: 2, within: rack, within_wait: 90"));
    rows.push((200, 50, 8, "pods: 2, within: rack"));
    assert_eq!(desk(jobs(&rows), "block, rack").starts(REPLAY)[4..], [100, 1000]);
    let flat = desk(jobs(&rows), "");
    assert_eq!(flat.starts(REPLAY)[4..], [10, 200]);
    assert!(flat.replay(REPLAY).out.contains("within, which made no difference"));
}

#[test]
fn a_within_that_cannot_be_met_is_skipped_and_a_wrong_one_is_named() {
    let rows = [(0, 10, 8, "within: ''"), (0, 10, 8, "pods: 5, within: rack"), (0, 10, 8, "within: row")];
    let out = desk(jobs(&rows), "block, rack").replay(REPLAY).out;
    assert!(
        out.contains("1 skipped: wider than any domain") && out.contains("1 skipped: its within is not"),
        "{out}"
    );
    let out = desk(jobs(&rows), "row, rack").replay(REPLAY).out;
    assert!(out.contains("No node has the label row") && !out.contains("no difference"), "{out}");
    for (more, words) in
        [("within_wait: 5", "needs within"), ("within: rack, within_wait: -1", "within_wait is -1")]
    {
        desk(jobs(&[(0, 10, 8, more)]), "rack").fails(REPLAY, 1, words);
    }
}
