//! NodeWindows in a replay.

use jiff::Timestamp;

use crate::{Desk, jobs};

/// Two nodes of 4 CPUs, and a window that opens at 1000 for 500 s, with `more` in its spec.
fn desk(rows: &[(i64, i64, u32, &str)], more: &str) -> Desk {
    let node = |name| {
        format!(
            "{{kind: Node, metadata: {{name: {name}, labels: {{rack: {name}}}}}, status: {{capacity: {{cpu: 4}}}}}}\n---\n"
        )
    };
    let start = Timestamp::from_second(1000).unwrap();
    let rest = format!(
        "{{kind: ProjectShare, metadata: {{name: course}}, spec: {{}}}}\n---\n\
         {{kind: ProjectShare, metadata: {{name: lab}}, spec: {{parent: course}}}}\n---\n\
         {{kind: NodeWindow, metadata: {{name: w}}, spec: {{start: '{start}', duration: 500s, {more}}}}}"
    );
    let desk = Desk::with(jobs(rows));
    desk.write("site", node("a") + &node("b") + &rest);
    desk
}

const REPLAY: &str = "trace --manifests site";

#[test]
fn every_policy_fills_the_nodes_up_to_a_window_and_leaves_them_empty_in_it() {
    let mut rows = vec![(0, 10, 4, "walltime: 10"), (100, 200, 4, "pods: 2, walltime: 2000")];
    rows.extend([(100, 300, 4, "walltime: 300"); 8]);
    let desk = desk(&rows, "");
    for result in desk.results(&format!("{REPLAY} --policy all")) {
        assert_eq!(result["status"], "ok");
    }
    assert_eq!(desk.starts(REPLAY), [0, 1500, 100, 100, 400, 400, 700, 700, 1700, 1700]);
    // A cordon would have begun 2000 s ahead, and let nothing start.
    let saved = desk.results(REPLAY)[0]["metrics"]["cpu_hours_saved_against_cordon"].as_f64().unwrap();
    assert!((saved - (10.0 + 6.0 * 300.0) * 4.0 / 3600.0).abs() < 1e-9, "{saved}");
}

#[test]
fn a_prediction_does_not_let_a_job_start_whose_walltime_reaches_a_window() {
    let mut rows: Vec<_> = (0..6).map(|nth| (nth * 20, 10, 4, "user: ana, walltime: 600")).collect();
    rows.push((900, 10, 4, "user: ana, walltime: 600"));
    for policy in ["ADAPTIVE_BACKFILL", "UARP_BACKFILL", "EASY_BACKFILL_TSAFRIR"] {
        assert_eq!(desk(&rows, "").starts(&format!("{REPLAY} --policy {policy}"))[6], 1500, "{policy}");
        let on_one_rack = desk(&rows, "nodeSelector: {matchLabels: {rack: a}}");
        assert_eq!(on_one_rack.starts(&format!("{REPLAY} --policy {policy}"))[6], 900, "{policy}");
    }
}

#[test]
fn a_window_for_a_project_serves_it_and_those_below_it_and_stops_only_what_is_preemptible() {
    let rows = [
        (0, 1200, 4, "walltime: 100, preemptible: restart"),
        (1100, 50, 1, "walltime: 50"),
        (1100, 50, 1, "walltime: 900, project: lab"),
    ];
    assert_eq!(desk(&rows, "projects: [course]").starts(REPLAY), [1500, 1500, 1100]);
}

#[test]
fn a_job_that_fits_between_no_two_openings_holds_nobody_up_and_the_replay_ends() {
    let rows = [
        (990, 10, 4, "pods: 2, walltime: 600"),
        (990, 10, 4, "walltime: 400"),
        (2400, 10, 4, "walltime: 400"),
    ];
    let desk = desk(&rows, "every: 1000s");
    desk.fails(&format!("{REPLAY} --schedule starts.csv"), 1, "never started");
    assert_eq!(desk.read("starts.csv"), "job_id,start_ts\n1,\n2,1500\n3,2500\n");
    self::desk(&rows, "every: 500s").fails(
        REPLAY,
        1,
        "NodeWindow w: spec.every: must be longer than duration",
    );
}

#[test]
fn a_plugin_built_against_the_first_release_keeps_to_a_window() {
    let rows = [(900, 200, 4, "walltime: 200"), (900, 200, 4, "walltime: 200"), (900, 50, 4, "walltime: 50")];
    let desk = desk(&rows, "nodeSelector: {matchLabels: {rack: a}}");
    assert_eq!(
        desk.starts(&format!("{REPLAY} --plugin ROOT/cli/tests/released/uarp.wasm")),
        [900, 1100, 900]
    );
}
