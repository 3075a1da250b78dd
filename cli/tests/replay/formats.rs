use std::io::Write;

use crate::{Desk, jobs};

const SWF: &str = "; MaxProcs: 4\n\
    1 0 0 100 3 -1 -1 3 100 -1 1 7 1 -1 -1 -1 -1 -1\n\
    2 10 -1 50 4 -1 -1 -1 60 -1 1 8 1 -1 -1 -1 -1 -1\n\
    3 20 0 30 9 1.5 -1 1 -1 -1 1 7 1 -1 -1 -1 -1 -1\n\
    4 30 0 -1 1 -1 -1 1 60 -1 1 7 1 -1 -1 -1 -1 -1\n\
    5 40 0 10 5 -1 -1 5 60 -1 1 7 1 -1 -1 -1 -1 -1\n";
const SCHEDULE: &str = "job_id,start_ts\n1,0\n2,100\n3,20\n";

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn swf_as_people_save_it_gives_the_same_schedule() {
    for saved in [
        SWF.into(),
        SWF.replace('\n', "\r\n\r\n").into_bytes(),
        format!("\u{feff}{}", SWF.replace(' ', "\t").trim_end()).into_bytes(),
        [b"; \xc5ke\n", SWF.as_bytes()].concat(),
        gzip(SWF),
    ] {
        assert_eq!(Desk::with(saved).schedule("trace"), SCHEDULE);
    }
}

#[test]
fn metrics_are_as_worked_by_hand_and_every_skipped_row_is_reported() {
    let desk = Desk::with(SWF);
    let result = desk.results("trace").remove(0);
    // The slowdowns are 1, 140/60 and 1/2; the waits 0, 90 and 0; and 530 CPU-seconds are used.
    for (name, expected) in [
        ("p95_bsld", 2.2),
        ("mean_wait_sec", 30.0),
        ("p95_wait_sec", 81.0),
        ("max_wait_sec", 90.0),
        ("utilization_cpu", 530.0 / 600.0),
    ] {
        assert!((result["metrics"][name].as_f64().unwrap() - expected).abs() < 1e-9, "{name}: {result}");
    }
    assert_eq!([&result["jobs"], &result["skipped_jobs"], &result["runtime_as_estimate"]], [3, 2, 1]);
    let table = desk.replay("trace --oracle").out;
    for words in
        ["1 skipped: wider than the machine", "1 skipped: no wait time", "flatters", "oracle", "WORST WAIT"]
    {
        assert!(table.contains(words), "{table}");
    }
}

#[test]
fn a_broken_trace_is_refused_with_its_line() {
    let good = jobs(&[(0, 1, 1, "")]);
    for (trace, words) in [
        (SWF.replace("10 -1 50", "10 -1 5o").into_bytes(), "line 3: field 4 is \"5o\""),
        (SWF[..SWF.len() - 9].into(), "line 6: an SWF row has 18 fields"),
        (gzip(SWF)[..60].into(), "truncated"),
        (format!("{good}\n{{\"id\": 2}}").into(), "line 3: missing field `submit`"),
        (jobs(&[(0, -5, 1, "")]).into(), "line 1: the runtime -5"),
        (jobs(&[(0, 5, 1, "priority: asap")]).into(), "unknown priority"),
        ("COMPLETED|1|00:01:00\n".into(), "no header row"),
        ("JobID|Submit|Elapsed|NCPUS\n1|yesterday|00:01|1\n".into(), "line 2: cannot read \"yesterday\""),
        (" \n".into(), "it is empty"),
        (jobs(&[(0, 1, 9, "")]).into(), "1 skipped: wider than the machine"),
    ] {
        Desk::with(trace).fails("trace --capacity 4", 1, words);
    }
    let desk = Desk::with(good);
    desk.fails("trace", 1, "--capacity");
    desk.fails("trace --capacity 1 --policy NOPE", 2, "SJF_BACKFILL");
    desk.fails("trace --capacity 1 --policy all --schedule s.csv", 2, "one policy");
}

#[test]
fn the_report_is_one_page_that_treats_names_as_text() {
    let desk = Desk::new();
    desk.write("<i>.swf", SWF);
    desk.results("<i>.swf --policy all --report report.html");
    let page = desk.read("report.html");
    assert_eq!(page.matches("<svg").count(), 4);
    assert!(page.contains("&lt;i&gt;: 3 jobs") && page.contains("ADAPTIVE_BACKFILL"));
    assert!(["<i>", "<script", "http", "NaN"].iter().all(|unwanted| !page.contains(unwanted)));
}

#[test]
fn the_report_explains_each_column_and_plots_gpus_and_preemption_where_there_are_any() {
    let desk = Desk::new();
    let node = r#"{"kind": "Node", "metadata": {"name": "n"}, "status": {"allocatable": {"cpu": 8, "a.io/gpu": 4}}}"#;
    desk.write("cluster.json", node);
    let job = |id, submit, priority, runtime| {
        let job = serde_json::json!({"id": id, "submit": submit, "runtime": runtime, "walltime": runtime,
            "priority": priority, "requests": {"cpu": 8, "a.io/gpu": 4}});
        format!("{job}\n")
    };
    desk.write("trace", job("long", 0, "low", 7200) + &job("urgent", 60, "highest", 600));
    let flags = "--manifests cluster.json --policy EASY_BACKFILL,FIFO_STRICT --report report.html";
    desk.results(&format!("trace {flags} --preempt Priority --preemptible restart"));
    let page = desk.read("report.html");
    assert_eq!(page.matches("<dt>").count(), page.matches("<th ").count());
    for expected in [
        "<dt>WASTED CPU",
        "<dt>GPU UTILISATION",
        "% of all GPUs",
        "runs stopped so far",
        "worst wait, in minutes",
    ] {
        assert!(page.contains(expected), "{expected}");
    }
    let side_by_side = page.split("<svg").nth(1).unwrap().split("</svg>").next().unwrap();
    assert!(side_by_side.contains("EASY_BACKFILL") && side_by_side.contains("FIFO_STRICT"));
}

#[test]
fn what_looks_like_a_mistake_is_pointed_out_and_no_input_is_overwritten() {
    let desk = Desk::with(jobs(&[(0, 1, 1, "wall_time: 5"), (0, 1, 1, "id: 1, requests: {cpus: 2}")]));
    let out = desk.replay("trace --capacity 4").out;
    for note in ["wall_time is unknown", "1 with the id of an earlier job", "1 with no cpu"] {
        assert!(out.contains(note), "{out}");
    }
    desk.fails("trace --capacity 4 --schedule ./trace", 2, "would be overwritten");
}

#[test]
fn no_object_of_the_manifests_is_dropped_in_silence() {
    let desk = Desk::with(jobs(&[(0, 9, 8, ""), (0, 9, 8, "")]));
    let node = |head: &str, name: &str| {
        format!("{{{head} metadata: {{name: {name}}}, status: {{allocatable: {{cpu: 8}}}}}}")
    };
    for (head, words) in
        [("", "the object b has no kind"), ("kind: Nodes,", "the object b: there is no kind")]
    {
        desk.write("nodes", format!("---\n{}\n---\n{}", node("kind: Node,", "a"), node(head, "b")));
        desk.fails("trace --manifests nodes", 1, words);
    }
    desk.write("nodes", format!("{{kind: NodeList, items: [{}, {}]}}", node("", "a"), node("", "y")));
    assert_eq!(desk.starts("trace --manifests nodes"), [0, 0]);
}

#[test]
fn a_whole_number_may_be_written_with_a_fraction() {
    let row = r#"{"id": 1.0, "submit": 0, "runtime": 9.0, "pods": 2.0, "completions": null, "requests": {"cpu": 2.0}}"#;
    let desk = Desk::with(format!("{row}\n{}", row.replace("1.0", "2.0")));
    assert_eq!(desk.schedule("trace --capacity 7"), "job_id,start_ts\n1,0\n2,9\n");
    Desk::with(jobs(&[(0, 9, 1, "pods: 2.5")])).fails("trace --capacity 7", 1, "pods is 2.5");
}

#[test]
fn a_format_that_is_not_read_is_named_with_what_to_use() {
    for (trace, words) in [
        (r#"{"jobs": [{"job_id": 1}]}"#, "sacct --json, which thorq does not read; use sacct -P"),
        ("{\n  \"meta\": {},\n  \"jobs\": []\n}", "sacct --json"),
        ("{\n  \"id\": 1\n}", "jq -c"),
        ("; a heading\n03/04/2025 09:00:00;Q;7.server;queue=a|b", "PBS or Torque accounting log"),
        ("\"JOB_FINISH\" \"10.1\" 1700000000", "LSF"),
        (&format!("# Version\nall.q{}", ":0".repeat(44)), "Grid Engine"),
    ] {
        Desk::with(trace).fails("trace --capacity 4", 1, words);
    }
}

#[test]
fn the_parts_of_an_swf_job_are_one_job() {
    let row = |id, submit, runtime, status| {
        format!("{id} {submit} 0 {runtime} 8 -1 -1 8 200 -1 {status} 1 1 -1 1 -1 -1 -1\n")
    };
    let (parts, next) = (row(1, 0, 60, 2) + &row(1, -1, 40, 3), row(2, 1, 10, 1));
    for job in [row(1, 0, 100, 1) + &parts, parts.clone(), row(1, 0, 100, 2)] {
        assert_eq!(Desk::with(job + &next).starts("trace --capacity 8"), [0, 100]);
    }
}
