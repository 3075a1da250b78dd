//! NodeWindows.

use jiff::Timestamp;
use serde_json::json;
use thorq_e2e::harness::wait_until;

use crate::controls::{row, second};
use crate::{has, site};

#[test]
fn short_jobs_fill_the_nodes_up_to_a_window_which_then_serves_only_its_project() {
    let site = site("window", &[8, 8]);
    site.job("firm", 1, 2).run();
    site.job("soft", 1, 2).annotation("preemptible", "restart").run();
    let declare = |opens_in: i64, more: &str| {
        let start = Timestamp::from_second(Timestamp::now().as_second() + opens_in).unwrap();
        let spec = format!(
            "nodeSelector: {{matchLabels: {{site: window}}}}, start: '{start}', duration: 2h, {more}"
        );
        site.declare("NodeWindow", "window", &spec).map(|_| start.as_second())
    };
    has(&declare(600, "every: 1h").unwrap_err(), &["every must be longer than duration"]);
    let opens = declare(600, "every: 7d").unwrap();
    let status = || site.resource("nodewindows", "window")["status"].take();
    assert_eq!(site.ready("nodewindows", "window")["status"], "True");
    let in_the_way = |name, preemptible| json!({"namespace": "window", "kind": "Job", "name": name, "preemptible": preemptible});
    assert_eq!(status()["inTheWay"], json!([in_the_way("firm", false), in_the_way("soft", true)]));

    site.job("long", 1, 8).annotation("walltime", "15m").submit();
    site.job("short", 1, 8).annotation("walltime", "5m").run();
    site.finish("short");
    site.waits("long", "NodeWindow window");
    assert_eq!(second(&row(&site, "long", |_| true)["expectedStart"]), opens + 7200);

    declare(1, "").unwrap();
    site.event("soft", "Preempted", "because NodeWindow window opened");
    wait_until("the window to open", || status()["phase"] == "Open");
    site.job("tiny", 1, 1).annotation("walltime", "1s").submit();
    site.waits("tiny", "NodeWindow window");
    assert_eq!(site.get_job("firm")["spec"]["suspend"], false);

    site.declare("ProjectShare", "window", "namespaces: [window]").unwrap();
    declare(0, "projects: [window]").unwrap();
    site.runs("long", 1);
}
