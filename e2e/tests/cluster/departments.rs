//! Quotas in a tree of projects, rules for users, and budgets.

use jiff::{SignedDuration, Timestamp};
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use thorq_e2e::harness::{Site, wait_for, wait_until};

use crate::{SIMULATED, cluster_with, has, own_site, site};

fn project(site: &Site, name: &str, spec: &str) {
    site.declare("ProjectShare", name, spec).unwrap();
    site.ready("projectshares", name);
}

#[track_caller]
fn status(site: &Site, name: &str, wanted: impl Fn(&Value) -> bool) -> Value {
    wait_for(&format!("the status of {name}"), || {
        Some(site.resource("projectshares", name)["status"].take()).filter(&wanted)
    })
}

#[test]
fn a_gpu_quota_holds_in_its_pool_at_a_team_at_its_department_and_for_each_user() {
    let cluster = cluster_with(0, &[]);
    let (h100, a100) = (Site::new(cluster.clone(), "h100", &[]), Site::new(cluster, "a100", &[]));
    for site in [&h100, &a100] {
        site.add_node(1, 32, "status: {allocatable: {nvidia.com/gpu: '8'}}");
        site.edit("thorqueues", "worker: {resources: {nvidia.com/gpu: 1}}");
    }
    let quota = |amounts: &str| format!("quotas: [{{resource: nvidia.com/gpu, pool: h100, {amounts}}}]");
    project(&h100, "research", &quota("owned: 4, limit: 6"));
    project(
        &h100,
        "vision",
        &format!("parent: research, namespaces: [h100], {}", quota("owned: 5, limit: 5, perUser: 3")),
    );
    project(&h100, "speech", "parent: research, namespaces: [a100]");
    let condition =
        status(&h100, "vision", |status| status["conditions"][2]["status"] == "False")["conditions"][2]
            .take();
    has(
        condition["message"].as_str().unwrap(),
        &["research owns 4 nvidia.com/gpu in pool h100", "comes to 5"],
    );

    let gpus = |site, name, pods| {
        Site::job(site, name, pods, 1).container("resources: {limits: {nvidia.com/gpu: 1}}")
    };
    let (ann, bob) = (h100.account("ann", ""), h100.account("bob", ""));
    h100.job("cpus", 4, 1).run();
    ann.apply(gpus(&h100, "ann-1", 3).annotation("walltime", "1h").manifest()).unwrap();
    h100.runs("ann-1", 3);
    ann.apply(gpus(&h100, "ann-2", 1).manifest()).unwrap();
    h100.waits("ann-2", "the perUser quota of project vision on nvidia.com/gpu in pool h100, which is 3: it needs 1, and 0 is left");
    bob.apply(gpus(&h100, "bob-1", 1).annotation("walltime", "2h").manifest()).unwrap();
    h100.runs("bob-1", 1);
    bob.apply(gpus(&h100, "bob-2", 2).manifest()).unwrap();
    h100.waits(
        "bob-2",
        "the quota of project vision on nvidia.com/gpu in pool h100, which is 5: it needs 2, and 1 is left",
    );
    gpus(&a100, "sibling", 3).label("queue", "h100").submit();
    a100.waits(
        "sibling",
        "the quota of project research on nvidia.com/gpu in pool h100, which is 6: it needs 3, and 2 is left",
    );
    assert_eq!(gpus(&h100, "elsewhere", 8).label("queue", "a100").run().len(), 8);
    assert_eq!(a100.report("why sibling")["expectedStart"], h100.report("why ann-1")["expectedEnd"]);

    status(&h100, "research", |status| status["quotas"][0]["used"] == "4" && status["currentUsage"] == 136);
    let shown = h100.thorq("shares").unwrap();
    has(
        &shown.split_whitespace().collect::<Vec<_>>().join(" "),
        &["├─ speech 1 (50.0%)", "└─ vision", "research nvidia.com/gpu h100 4 4 6 -"],
    );
    let batch =
        h100.report("forecast batch speech --queue h100 --request nvidia.com/gpu=1 --pods 6 --runtime 1h");
    assert!(batch["startsAfterSeconds"].as_u64().unwrap() > 7000, "{batch}");
    has(&h100.thorq("forecast").unwrap(), &["research", "  vision"]);
    h100.finish("ann-1");
    a100.runs("sibling", 3);
}

#[test]
fn what_cannot_be_a_quota_or_a_budget_is_refused() {
    let site = site("bad-quotas", &[]);
    for (spec, words) in [
        ("quotas: [{resource: gpu, limit: 4}]", "such as nvidia.com/gpu"),
        ("quotas: [{resource: requests.nvidia.com/gpu, limit: 4}]", "with no requests."),
        ("quotas: [{resource: memory, limit: 4GB}]", "spec.quotas[0].limit"),
        ("quotas: [{resource: cpu, perUser: -1}]", "spec.quotas[0].perUser"),
        ("quotas: [{resource: cpu, limit: 1}, {resource: cpu, owned: 0.5}]", "the same resource and pool"),
        ("budget: {amount: 5, period: monthly}", "\"Month\""),
        ("budget: {amount: 5}", "spec.budget.period"),
        ("users: {maxWaitingJobs: 0}", "spec.users.maxWaitingJobs"),
    ] {
        has(&site.declare("ProjectShare", "bad-quotas", spec).unwrap_err(), &[words]);
    }
}

#[test]
fn with_fair_a_colleagues_job_starts_next_after_a_flood_of_a_thousand() {
    let site = own_site(&[8]);
    site.edit("thorqueues", "waitAs: Suspended");
    project(&site, "own", "namespaces: [own], users: {fair: true, maxWaitingJobs: 1000}");
    let submit = |user: &str, name: &str| {
        site.cluster.request_as(
            user,
            "POST",
            "/apis/batch/v1/namespaces/own/jobs",
            site.job(name, 1, 8).manifest(),
        )
    };
    submit("ann", "running").unwrap();
    site.runs("running", 1);
    // Four clients race for the last places.
    let flood =
        |client: u32| (0..255).filter(|nth| submit("ann", &format!("flood-{client}-{nth}")).is_ok()).count();
    let admitted = std::thread::scope(|scope| {
        [0, 1, 2, 3].map(|client| scope.spawn(move || flood(client))).map(|each| each.join().unwrap())
    });
    assert_eq!(admitted.iter().sum::<usize>(), 1000);
    has(
        &submit("ann", "one-more").unwrap_err(),
        &["user ann has 1000 jobs waiting in project own", "maxWaitingJobs is 1000"],
    );

    submit("bob", "colleague").unwrap();
    wait_until("the colleague to be first", || site.report("why colleague")["position"] == 1);
    site.finish("running");
    site.runs("colleague", 1);
    site.kubectl("delete job flood-0-0").unwrap();
    wait_until("room for one more", || submit("ann", "one-more").is_ok());
}

#[test]
fn a_jobs_user_is_who_wrote_it_or_its_cronjob_and_cannot_be_forged() {
    let site = site("users", &[]);
    let (ann, bob) = (site.account("ann", ""), site.account("bob", ""));
    let user_of = |object: &Value| object["metadata"]["annotations"]["thorq.dev/user"].clone();
    ann.apply(site.job("forged", 1, 1).annotation("user", "bob").manifest()).unwrap();
    assert_eq!(
        [user_of(&site.get_job("forged")), user_of(&wait_for("its pod", || site.pods("forged").pop()))],
        ["ann", "ann"]
    );
    let by_robot = site.cluster.request_as(
        "system:serviceaccount:ci:robot",
        "POST",
        "/apis/batch/v1/namespaces/users/jobs",
        site.job("robot", 1, 1).manifest(),
    );
    assert_eq!(user_of(&by_robot.unwrap()), "system:serviceaccounts:ci");

    ann.apply(site.job("nightly", 1, 1).cron_manifest("* * * * *")).unwrap();
    bob.patch("cronjob/nightly", "spec: {concurrencyPolicy: Forbid}").unwrap();
    for object in ["job/forged", "cronjob/nightly"] {
        has(
            &ann.kubectl(&format!("annotate {object} thorq.dev/user=bob --overwrite")).unwrap_err(),
            &["written by thorq alone"],
        );
    }
    // As if a run had been missed, which the controller makes up for at once.
    let missed = json!({"status": {"lastScheduleTime": Timestamp::now() - SignedDuration::from_mins(2)}});
    site.cluster.patch("/apis/batch/v1/namespaces/users/cronjobs/nightly/status", &missed);
    assert_eq!(user_of(&wait_for("the CronJob's pod", || site.pods("nightly").pop())), "ann");
}

#[test]
fn a_budget_is_not_overrun_outlives_a_restart_renews_and_stops_a_run_that_is_past_its_walltime() {
    let site = own_site(&[]);
    site.add_node(1, 32, SIMULATED);
    // A pod costs 1 a second.
    site.edit("thorqueues", "cost: {workerHour: 3600}");
    project(&site, "own", "namespaces: [own], budget: {amount: 30, period: Month}");
    let job = |name: &str| site.job(name, 1, 1).annotation("walltime", "6s").simulated("seconds", "6");
    let all: Vec<_> = (0..8).map(|nth| format!("---\n{}\n", job(&format!("job-{nth}")).manifest())).collect();
    site.apply(&all.concat()).unwrap();
    site.waits("job-7", "the budget of project own, which is 30 a month: its walltime would cost 6");
    site.cluster.signal("extender", Signal::SIGKILL);
    let is_idle =
        |status: &Value| status["budget"]["hourlyCost"] == 0 && status["spent"].as_f64() > Some(24.0);
    let before = status(&site, "own", is_idle);
    assert!(before["spent"].as_f64() <= Some(30.0), "{before}");
    assert_eq!(site.report("why job-7")["expectedStart"], before["budget"]["renews"]);
    assert_eq!(site.list("pods?fieldSelector=spec.nodeName!%3D").len(), 5);
    has(&site.thorq("shares").unwrap(), &["30 a month", before["budget"]["renews"].as_str().unwrap()]);

    // The clock cannot be moved, so the next planner is given a status from an earlier period.
    site.cluster.signal("extender", Signal::SIGSTOP);
    let earlier = json!({"status": {"budget": {"since": "2020-01-01T00:00:00Z"}}});
    site.cluster.patch("/apis/thorq.dev/v1alpha1/projectshares/own/status", &earlier);
    site.cluster.restart("extender");
    site.kubectl("wait job/job-7 --for=condition=Complete --timeout=60s").unwrap();

    site.job("late", 2, 1)
        .annotation("walltime", "2s")
        .spec("backoffLimit: 0")
        .simulated("seconds", "3600")
        .apply()
        .unwrap();
    site.event("late", "BudgetSpent", "past its walltime, and nothing was left of the budget of project own");
    site.waits("late", "the budget of project own");
    site.edit("projectshares", "budget: {amount: 10000}");
    site.event("late", "Started", "for run 2");
    site.edit("projectshares", "budget: null");
    status(&site, "own", |status| status["spent"].is_null());
}
