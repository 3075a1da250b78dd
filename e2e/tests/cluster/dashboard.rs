//! `thorq dashboard`, in a real browser.

use jiff::{SignedDuration, Timestamp};
use nix::sys::signal::Signal;
use serde_json::json;
use thorq_e2e::harness::{Dashboard, Site, wait_until};

use crate::browser::{Browser, ENTER, TAB};
use crate::{cluster_with, has, own_site};

const MARKUP: &str = "<img/src=x/onerror=alert(1)><b>bold</b>";
const NAMES: &str = "tbody td:first-child";
const PAGES: [&str; 6] = ["", "jobs", "finished", "timeline", "projects", "cost"];

/// Racks 2 and 10. The nodes of rack 2 have GPUs, and rack 10 has a cordoned node and a NodeWindow.
fn add_racks(site: &Site) {
    site.edit("workerpools", "topology: [rack]");
    site.edit("thorqueues", "worker: {resources: {a.io/gpu: 4}}");
    for number in [1, 2] {
        site.add_node(number, 8, "metadata: {labels: {rack: r2}}, status: {allocatable: {a.io/gpu: '4'}}");
    }
    site.add_node(10, 2, "metadata: {labels: {rack: r10}}, spec: {unschedulable: true}");
    site.add_node(9, 2, "metadata: {labels: {rack: r10}}");
    let start = Timestamp::now() + SignedDuration::from_mins(30);
    let window = format!("nodeSelector: {{matchLabels: {{rack: r10}}}}, start: '{start}', duration: 20m");
    site.declare("NodeWindow", "firmware", &window).unwrap();
}

fn gpus(count: u32) -> String {
    format!("resources: {{limits: {{a.io/gpu: {count}}}}}")
}

#[test]
fn a_job_is_followed_from_the_timeline_to_its_page_and_to_its_record() {
    let site = own_site(&[]);
    let dashboard = Dashboard::start(&site.cluster, &[]);
    let browser = Browser::open(&dashboard.url);
    browser.shows(&["No job is running or waiting", "No pool has a node", "No job has advice yet"]);
    add_racks(&site);
    browser.shows(&["thorq submit --queue own"]);

    site.declare("ProjectShare", "research", "budget: {amount: 5000, period: Month}").unwrap();
    let spec = "parent: research, namespaces: [own], guarantee: 4, quotas: [{resource: a.io/gpu, limit: 16}]";
    site.declare("ProjectShare", "vision", spec).unwrap();
    site.job("busy", 2, 6).container(&gpus(3)).run();
    site.job("gang", 2, 8).container(&gpus(4)).submit();
    site.waits("gang", "has a reservation");
    site.job("short", 1, 2).container(&gpus(1)).annotation("walltime", "10m").run();
    let boxes = |resource: &str| {
        ["running", "backfilled", "reserved", "window", "unusable"]
            .map(|kind| browser.count(&format!("[data-key='{resource}'] rect.{kind}")))
    };
    wait_until("the timelines", || [boxes("a.io/gpu"), boxes("cpu")] == [[2, 1, 2, 0, 0], [2, 1, 2, 2, 1]]);
    browser.shows(&["7 of 8 GPUs taken", "Has a reservation"]);
    let lanes = || browser.texts("[data-key=cpu] :is(.heading, .lane-name text:not(.size))");
    assert_eq!(lanes(), ["r2", "own-1", "own-2", "r10", "own-9", "own-10"]);

    browser.go_to(&format!("{}timeline?resource=cpu&lanes=rack&length=4h", dashboard.url));
    assert_eq!(lanes(), ["r2", "r10"]);
    browser.shows(&["Reservations", "firmware", "own-10\tcordoned"]);
    let width =
        || browser.evaluate("document.querySelector('.timeline rect.backfilled').getBBox().width").as_f64();
    let before = width().unwrap();
    browser.click("[data-key='Zoom in']");
    wait_until("the boxes to widen", || width() > Some(1.5 * before));
    browser.click(".lane-name");
    wait_until("the nodes of one rack", || lanes() == ["r2", "own-1", "own-2"]);

    site.job("long", 1, 2).container(&gpus(1)).annotation("walltime", "5h").submit();
    site.job("last", 1, 1).annotation("after", "gang").apply().unwrap();
    site.waits("long", "would delay");
    browser.click(".timeline a:has(.reserved)");
    browser.shows(&[
        "gang waiting",
        "It has a reservation",
        "These depend on it: last",
        "Pending",
        "an hour. That is",
    ]);
    browser.click("[data-key=dependants] a");
    browser.shows(&["last held", "job/gang to succeed\tnot yet"]);
    browser.go_to(&format!("{}job?namespace=own&name=long", dashboard.url));
    browser.shows(&["It would delay gang", "Ahead of it", "With a walltime under"]);
    let hint = browser.texts("#hints [data-key=priority] code").remove(0);
    site.thorq(hint.strip_prefix("thorq ").unwrap()).unwrap();
    browser.shows(&["long running", "thorq requeue -n own job/long", " so far"]);

    site.job("paused", 1, 1).spec("suspend: true").apply().unwrap();
    browser.go_to(&format!("{}job?namespace=own&name=paused", dashboard.url));
    browser.shows(&["paused suspended"]);
    let resume = browser.texts("[data-key='Resume it'] code").remove(0).replace('\'', "");
    site.kubectl(resume.strip_prefix("kubectl ").unwrap()).unwrap();
    browser.shows(&["paused waiting"]);
    site.kubectl("delete job paused").unwrap();

    browser.go_to(&format!("{}projects", dashboard.url));
    browser.shows(&["└─ vision", "vision\ta.io/gpu\tall\t8\t-\t16", "5000 a month"]);
    browser.click("#usage [data-key=research] a");
    browser.shows(&["5 of 5 jobs"]);

    site.finish("short");
    browser.go_to(&format!("{}finished?search=hor", dashboard.url));
    browser.click("tbody a");
    browser.shows(&["short succeeded", "It has been charged", "ran here"]);
    site.kubectl("delete job short").unwrap();
    browser.shows(&["only its record is left", "ran here"]);
    browser.go_to(&format!("{}cost?project=research", dashboard.url));
    browser.shows(&["Cost by day", "By project", "vision", "1 run cost"]);
    assert!(browser.count(".bars rect.running") > 0);

    (11..=1006).for_each(|number| {
        site.add_node(number, 8, &format!("metadata: {{labels: {{rack: r{}}}}}", number / 20))
    });
    browser.go_to(&dashboard.url);
    browser.shows(&["1000 nodes"]);
    assert!(browser.count("[data-key=cpu] rect.lane") <= 12 && browser.count("*") < 1000);

    site.cluster.signal("apiserver", Signal::SIGSTOP);
    browser.shows(&["This is out of date", "It shows the cluster as of", "1000 nodes"]);
    site.cluster.signal("apiserver", Signal::SIGCONT);
    wait_until("the page to be current", || !browser.text().contains("out of date"));
    drop(dashboard);
    browser.shows(&["thorq dashboard does not answer", "1000 nodes"]);
}

/// Accounting is off here.
#[test]
fn on_a_phone_a_user_finds_their_own_jobs_by_keyboard_and_updates_disturb_nothing() {
    let site = Site::new(cluster_with(0, &["accounting.enabled=false"]), "own", &[8]);
    site.edit("thorqueues", "waitAs: Suspended");
    let closed = Site::new(site.cluster.clone(), "closed-doors", &[]);
    site.declare("ProjectShare", "vision", "namespaces: [own]").unwrap();
    site.declare("ProjectShare", "rivals", "namespaces: [closed-doors]").unwrap();
    site.job("done", 1, 1).run();
    site.finish("done");
    closed.job("secret-plan", 1, 8).label("queue", "own").run();
    let jobs = "/apis/batch/v1/namespaces/own/jobs";
    (1..=150).for_each(|nth| drop(site.cluster.post(jobs, site.job(&format!("job-{nth}"), 1, 8).manifest())));
    site.kubectl(&format!("create rolebinding markup --clusterrole=edit --user={MARKUP}")).unwrap();
    let as_markup = || site.cluster.request_as(MARKUP, "POST", jobs, site.job("odd", 1, 8).manifest());
    wait_until("a user with markup for a name to submit", || as_markup().is_ok());
    site.account_in("viewer", &["view"]);

    let dashboard = Dashboard::start(&site.cluster, &["--as=viewer", "--private"]);
    let browser = Browser::open_as_phone(&dashboard.url);
    browser.click("#own-namespace input");
    browser.press(&format!("own{ENTER}"));
    browser.shows(&["1 to 50 of 151 jobs", "Not shown: 1 job of other namespaces"]);
    assert_eq!(
        browser.evaluate("[innerWidth, getComputedStyle(document.body).backgroundColor]"),
        json!([390, "rgb(21, 25, 34)"])
    );

    browser.click("th:first-child a");
    wait_until("the sort", || browser.count("th:first-child[aria-sort=ascending]") == 1);
    browser.press(ENTER);
    wait_until("the other order", || browser.texts(NAMES)[..3] == ["odd", "job-150", "job-149"]);
    browser.shows(&[MARKUP]);
    assert_eq!(browser.count("img, b"), 0);
    browser.click("#pages [data-key=Last]");
    wait_until("the last page", || browser.texts(NAMES) == ["job-1"]);
    assert_eq!(browser.evaluate("location.search"), "?namespace=own&order=descending&page=4&sort=job");
    browser.go_back();
    browser.shows(&["1 to 50"]);

    let place = "[scrollY, document.querySelector('.scroll').scrollLeft, document.activeElement.textContent]";
    browser.evaluate("document.querySelector('tr:nth-child(20) a').focus({preventScroll: true})");
    browser.evaluate("scrollTo(0, 100), document.querySelector('.scroll').scrollLeft = 200");
    site.job("job-200", 1, 8).apply().unwrap();
    browser.shows(&["of 152 jobs"]);
    assert_eq!(browser.evaluate(place), json!([100, 200, "job-132"]));
    browser.evaluate("getSelection().selectAllChildren(document.querySelector('tbody a'))");
    site.kubectl("delete job odd").unwrap();
    browser.shows(&["not updated while text is selected", "It shows the cluster as of"]);
    assert_eq!(browser.evaluate("getSelection().toString()"), "odd");
    browser.evaluate("getSelection().removeAllRanges()");
    browser.shows(&["of 151 jobs"]);

    browser.press("/job-137");
    wait_until("the search", || browser.texts(NAMES) == ["job-137"]);
    wait_until("the Tab key to reach the job", || {
        browser.press(TAB);
        browser.evaluate("document.activeElement.textContent") == "job-137"
    });
    browser.press(ENTER);
    browser.shows(&["Why it waits", "Position\n137", "thorq cancel -n own job/job-137 --as viewer"]);

    let is_whole = "document.documentElement.scrollWidth <= innerWidth && \
                    performance.getEntriesByType('resource').every(each => each.name.startsWith(location.origin))";
    assert_eq!(browser.evaluate(is_whole), true);
    let expected =
        ["Pool own", "job-1", "done\tsucceeded", "(project rivals)", "vision", "Accounting is off"];
    for (page, expected) in PAGES.into_iter().zip(expected) {
        browser.go_to(&format!("{}{page}", dashboard.url));
        browser.shows(&[expected]);
        assert_eq!(browser.evaluate(is_whole), true, "{page}");
        let html =
            dashboard.get(&format!("{page}?namespace=closed-doors")).unwrap() + &dashboard.get(page).unwrap();
        assert!(!html.contains("secret"), "{html}");
    }
    browser.go_to(&format!("{}job?namespace=closed-doors&name=secret-plan", dashboard.url));
    browser.shows(&["Cannot show the job", "forbidden"]);

    has(&dashboard.get("jobs?sort=size").unwrap_err(), &["400", "sort=size: expected one of job, state"]);
    let (without_secret, _) = dashboard.url.trim_end_matches('/').rsplit_once('/').unwrap();
    let status =
        |url: &str, host| ureq::get(url).header("host", host).config().proxy(None).build().call().map(drop);
    for refused in [status(without_secret, "localhost"), status(&dashboard.url, "example.com")] {
        assert!(matches!(refused, Err(ureq::Error::StatusCode(403))));
    }
}
