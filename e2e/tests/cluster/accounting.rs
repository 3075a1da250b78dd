//! Accounting, from jobs to `thorq jobs` and `thorq report`. The store has tests of its own, with no cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use thorq_e2e::harness::{Cluster, JobBuilder, Postgres, Site, wait_for, wait_until, yaml};

use crate::{SIMULATED, has, site};

/// A pod then costs 1 for each second.
const PRICED: &str = "cost: {workerHour: 3600}";

/// Waits until so many jobs are on record, and returns them by their names. No name may come twice.
#[track_caller]
fn recorded(site: &Site, flags: &str, count: usize) -> BTreeMap<String, Value> {
    let jobs = wait_for(&format!("{count} jobs to be on record"), || {
        let jobs: Vec<Value> =
            serde_json::from_str(&site.thorq(&format!("jobs {flags}-o json")).ok()?).ok()?;
        (jobs.len() >= count).then_some(jobs)
    });
    let by_name: BTreeMap<_, _> =
        jobs.iter().map(|job| (job["name"].as_str().unwrap().to_owned(), job.clone())).collect();
    assert_eq!((jobs.len(), by_name.len()), (count, count), "{jobs:#?}");
    by_name
}

fn sum<'a>(rows: impl IntoIterator<Item = &'a Value>, field: &str) -> f64 {
    rows.into_iter().map(|row| row[field].as_f64().unwrap()).sum()
}

fn brief<'s>(site: &'s Site, name: &str) -> JobBuilder<'s> {
    site.job(name, 1, 1).simulated("seconds", "2").spec("backoffLimit: 0, ttlSecondsAfterFinished: 0")
}

#[track_caller]
fn is_deleted(site: &Site, job: &str) {
    wait_until(&format!("{job} to be deleted"), || site.get_job(job).is_null());
}

#[test]
fn every_way_to_end_leaves_one_record_and_the_report_agrees_with_those_and_with_the_budget() {
    let site = site("endings", &[]);
    site.add_node(1, 8, SIMULATED);
    site.edit("thorqueues", PRICED);
    site.edit("workerpools", "preemption: {reasons: [Priority], patience: 0s}");
    site.declare(
        "ProjectShare",
        "endings",
        "namespaces: [endings], budget: {amount: 1000000, period: Month}",
    )
    .unwrap();
    site.ready("projectshares", "endings");

    let victim = site.job("victim", 1, 8).simulated("seconds", "600").annotation("preemptible", "restart");
    victim.label("priority", "low").run();
    site.job("unstarted", 1, 8).label("priority", "lowest").submit();
    site.kubectl("delete job unstarted").unwrap();
    brief(&site, "urgent").label("priority", "highest").apply().unwrap();
    site.event("victim", "Started", "for run 2");
    site.kubectl("delete job victim").unwrap();
    let free = r#"{"subgraphs": [{"TimeElapsed": "0.001s"}]}"#;
    brief(&site, "understated").annotation("usage", free).apply().unwrap();
    brief(&site, "crashed").simulated("exit-code", "3").apply().unwrap();
    brief(&site, "killed").simulated("exit-code", "137").apply().unwrap();
    brief(&site, "bare").apply_pod().unwrap();
    site.job("unguarded", 1, 1).simulated("seconds", "600").run();
    site.kubectl("patch job unguarded --type=merge -p {\"metadata\":{\"finalizers\":null}}").unwrap();
    site.edit("thorqueues", "cost: {workerHour: 0.001}, walltime: {enforce: Always}");
    brief(&site, "slow").simulated("seconds", "600").annotation("walltime", "2s").apply().unwrap();
    is_deleted(&site, "slow");
    site.kubectl("delete job unguarded").unwrap();

    let jobs = recorded(&site, "", 9);
    for (name, outcome, runs, cause) in [
        ("bare", "succeeded", 1, ""),
        ("crashed", "failed", 1, "exit code 3"),
        ("killed", "failed", 1, "OOMKilled"),
        ("slow", "failed", 1, "walltime of 2s"),
        ("understated", "succeeded", 1, ""),
        ("unguarded", "cancelled", 1, "while it ran"),
        ("unstarted", "cancelled", 0, "while it waited"),
        ("urgent", "succeeded", 1, ""),
        ("victim", "cancelled", 2, "while it ran"),
    ] {
        let job = &jobs[name];
        assert_eq!(
            json!([job["outcome"], job["runs"], job["project"]]),
            json!([outcome, runs, "endings"]),
            "{job:#}"
        );
        has(job["cause"].as_str().unwrap_or_default(), &[cause]);
    }
    assert_eq!(jobs["victim"]["eachRun"][0]["outcome"], "preempted");
    let cost = |name: &str| jobs[name]["cost"].as_f64().unwrap();
    assert!(cost("understated") >= 2.0 && cost("unguarded") >= 2.0 && cost("slow") < 0.001, "{jobs:#?}");

    let total = sum(jobs.values(), "cost");
    for by in ["project", "user", "queue", "workload"] {
        let rows = site.report(&format!("report --by {by}"));
        assert!((sum(rows.as_array().unwrap(), "cost") - total).abs() < 1e-6, "{rows:#}");
        assert_eq!(rows[0]["jobs"], 9);
        assert_eq!(rows[0]["lostCost"], jobs["victim"]["eachRun"][0]["cost"]);
    }
    // The planner and the kubelet each round the start and the end of the eight priced pods to a second.
    let time = |value: &Value| value.as_str().and_then(|text| text.parse::<Timestamp>().ok());
    let spent = wait_for("the budget to be brought up to date", || {
        let status = site.resource("projectshares", "endings")["status"].take();
        let is_current = time(&status["ledger"]["at"]) >= time(&jobs["unguarded"]["ended"]);
        status["spent"].as_f64().filter(|_| is_current)
    });
    assert!((spent - total).abs() <= 8.0, "the budget has spent {spent}, and the records cost {total}");

    has(
        &site.thorq("why crashed").unwrap(),
        &["job/crashed: It has finished: it ended with exit code 3", "RUN"],
    );
    has(&site.thorq("why victim").unwrap(), &["preempted", "cancelled"]);
    has(&site.thorq("why pod/crashed").unwrap_err(), &["there is no pod/crashed"]);
    assert_eq!(site.report("advice urgent")["ranOn"], "endings");
    has(&site.thorq("advice unstarted").unwrap_err(), &["was deleted before it had its advice"]);
    assert_eq!(site.report("savings")["total"]["count"], 6);
    assert_eq!(recorded(&site, "--outcome failed --since 1h ", 3).len(), 3);
    let history = site.thorq("history --since 90d").unwrap();
    let replayed = site.cluster.run("thorq", &["replay", "-", "--policy", "all"], &history).unwrap();
    has(&replayed, &["8 jobs on", "FIFO_STRICT"]);
}

#[test]
fn a_tenant_sees_only_their_own_namespace_and_a_reused_name_inherits_nothing() {
    let (site, other) = (site("tenant", &[]), site("neighbour", &[]));
    for each in [&site, &other] {
        each.add_node(1, 8, SIMULATED);
    }
    let hostile = "=cmd|'/C calc'!A0,\"x\"";
    let path = "/apis/batch/v1/namespaces/tenant/jobs";
    site.cluster.request_as(hostile, "POST", path, brief(&site, "own").manifest()).unwrap();
    other.job("secret", 1, 1).spec("backoffLimit: 0").simulated("seconds", "600").run();
    let (tenant, neighbour) =
        (site.account_in("tenant", &["edit"]), other.account_in("neighbour", &["view"]));
    is_deleted(&site, "own");
    let csv = tenant.thorq("report -A --by user -o csv").unwrap();
    has(&csv, &["name,jobs,runs,cost,", "\n\"'=cmd|'/C calc'!A0,\"\"x\"\"\",1,1,"]);
    assert_eq!(csv.lines().count(), 2, "{csv}");

    let as_tenant = |program, args: &str, input: &str| {
        site.cluster.run(program, &format!("--as=tenant {args}").split(' ').collect::<Vec<_>>(), input)
    };
    has(
        &as_tenant("thorq", "jobs -n neighbour", "").unwrap_err(),
        &["you may not list Jobs in namespace neighbour"],
    );
    let proxy = "/api/v1/namespaces/thorq-system/services/thorq-accounting:api/proxy/v1/jobs";
    let with_no_ticket = site.cluster.request_as("admin", "POST", proxy, &json!({"question": {}}));
    has(&with_no_ticket.unwrap_err(), &["does not take your ticket"]);
    let object = |kind, spec| json!({"apiVersion": "thorq.dev/v1alpha1", "kind": kind, "metadata": {"name": "a"}, "spec": spec});
    let create = |object: Value| as_tenant("kubectl", "create -f -", &object.to_string()).unwrap_err();
    has(&create(object("RecordTicket", json!({"ticket": ""}))), &["is never stored"]);
    has(&create(object("RecordBatch", json!({"facts": ""}))), &["forbidden"]);
    has(&as_tenant("kubectl", "get recordbatches", "").unwrap_err(), &["forbidden"]);

    other.kubectl("delete namespace neighbour --timeout=120s").unwrap();
    let secret = &recorded(&other, "", 1)["secret"];
    assert_eq!([&secret["outcome"], &secret["eachRun"][0]["outcome"]], ["cancelled", "cancelled"]);
    assert_eq!(secret["cause"], "was deleted with its namespace");
    assert_eq!(yaml(&tenant.thorq("jobs -A -o json").unwrap()).as_array().unwrap().len(), 1);
    has(&neighbour.thorq("jobs").unwrap_err(), &["you may not"]);
    other.kubectl("create namespace neighbour").unwrap();
    let heir = other.account_in("heir", &["view"]);
    for command in ["jobs", "jobs -A", "report -A"] {
        assert_eq!(yaml(&heir.thorq(&format!("{command} -o json")).unwrap()), json!([]));
    }
    has(&site.thorq("jobs -A --queue neighbour").unwrap(), &["secret"]);
}

/// No command shows this before the job has ended, so it looks in the database.
fn has_an_expected_start(site: &Site, job: &str) -> bool {
    let alias = thorq_crds::api::alias(site.get_job(job)["metadata"]["uid"].as_str().unwrap());
    let options = sqlx::sqlite::SqliteConnectOptions::new().filename(site.cluster.path("state/records.db"));
    site.cluster.runtime.block_on(async {
        let database = sqlx::SqlitePool::connect_with(options.read_only(true)).await.unwrap();
        let query = sqlx::query("SELECT 1 FROM expected_starts WHERE alias = $1").bind(alias);
        query.fetch_optional(&database).await.unwrap().is_some()
    })
}

#[test]
fn the_report_says_how_good_the_advice_and_the_expected_start_were() {
    let site = site("judged", &[8]);
    site.edit("thorqueues", "cost: {workerHour: 1000}");
    site.declare(
        "ThorQueue",
        "judged-cheap",
        "pool: judged, worker: {cpus: 8, memory: 1Gi}, workers: 8, cost: {workerHour: 0.000001}",
    )
    .unwrap();
    site.ready("thorqueues", "judged-cheap");
    let end_after = |name: &str, minutes| {
        let started = Timestamp::now() - SignedDuration::from_mins(minutes);
        site.set_status(&site.pods(name)[0], &json!({"phase": "Succeeded", "startTime": started}));
        is_deleted(&site, name);
    };
    let nightly = |name| site.job(name, 1, 8).label("workload", "nightly").spec("ttlSecondsAfterFinished: 0");
    let usage =
        r#"{"canSpill": false, "subgraphs": [{"TimeElapsed": "600s", "SizePeakRowMemory": "100Mi"}]}"#;
    nightly("first").annotation("usage", usage).run();
    end_after("first", 10);
    has(&site.thorq("advice first").unwrap(), &["Use judged-cheap"]);
    nightly("second").label("queue", "judged-cheap").annotation("walltime", "2h").run();
    site.job("next", 1, 8).spec("ttlSecondsAfterFinished: 0").submit();
    wait_until("accounting to note its expected start", || has_an_expected_start(&site, "next"));
    end_after("second", 30);
    site.runs("next", 1);
    end_after("next", 0);

    let rows = site.report("report --by workload");
    let row = |name: &str| rows.as_array().unwrap().iter().find(|row| row["name"] == name).unwrap();
    let minutes = |name, field: &str| (row(name)[field].as_f64().unwrap() / 60.0).round();
    assert_eq!(
        [minutes("nightly", "predictedSeconds"), minutes("nightly", "realSeconds")],
        [10.0, 30.0],
        "{rows:#}"
    );
    assert_eq!(
        (minutes("(none)", "meanStartErrorSeconds"), &row("(none)")["lateStarts"]),
        (120.0, &json!(0))
    );
    has(&site.thorq("report").unwrap(), &["PREDICTED COST", "Expected starts: 1 job had one"]);
    site.kubectl("delete jobprofile nightly").unwrap();
    assert_eq!(site.report("advice --workload nightly")["runs"][0]["name"], "first");
}

/// `THORQ_OUTAGE` is how many seconds the database stays down after its jobs have gone.
#[test]
fn on_postgres_no_record_is_lost_or_doubled_by_a_kill_or_while_the_database_is_down() {
    let mut postgres = Postgres::start();
    let flags = ["--postgres", &postgres.new_database()];
    let site = Site::new(
        Arc::new(Cluster::start_with_flags(env!("CARGO_BIN_EXE_thorq-local"), 0, &flags)),
        "own",
        &[],
    );
    site.add_node(1, 8, SIMULATED);
    site.edit("thorqueues", PRICED);
    let submit = |job: JobBuilder| wait_for("the webhook", || job.apply().ok());
    let is_gone = |job| {
        wait_until("the pod to go", || site.list(&format!("pods?labelSelector=job%3D{job}")).is_empty())
    };

    // A whole run goes by, and its pod is deleted, unseen by the operator; and then one unseen by the service.
    site.kubectl("cordon own-1").unwrap();
    brief(&site, "without-operator").submit();
    site.job("unstarted", 1, 1).annotation("hold", "true").apply().unwrap();
    site.cluster.signal("operator", Signal::SIGSTOP);
    site.kubectl("delete job unstarted --wait=false").unwrap();
    site.kubectl("uncordon own-1").unwrap();
    is_gone("without-operator");
    site.cluster.restart("operator");
    assert_eq!(recorded(&site, "", 2)["unstarted"]["cause"], "was deleted while it waited");
    site.cluster.signal("accounting", Signal::SIGSTOP);
    submit(brief(&site, "without-accounting"));
    is_deleted(&site, "without-accounting");
    site.cluster.restart("accounting");
    recorded(&site, "", 3);

    postgres.crash();
    submit(brief(&site, "without-database"));
    is_deleted(&site, "without-database");
    wait_until("the alert's metric", || {
        site.cluster.metrics("accounting").contains("thorq_database_writable 0")
    });
    has(&site.thorq("jobs").unwrap_err(), &["thorq's accounting cannot answer"]);
    has(&site.thorq("savings").unwrap(), &["deleted jobs are left out"]);
    ["operator", "accounting"].into_iter().for_each(|part| site.cluster.restart(part));
    let outage = std::env::var("THORQ_OUTAGE").map_or(0, |seconds| seconds.parse().unwrap());
    std::thread::sleep(std::time::Duration::from_secs(outage));
    postgres.start_again();

    for job in recorded(&site, "", 4).values().filter(|job| job["name"] != "unstarted") {
        assert_eq!(json!([job["outcome"], job["runs"]]), json!(["succeeded", 1]), "{job:#}");
        assert!((2.0..=4.0).contains(&job["cost"].as_f64().unwrap()), "{job:#}");
    }
    wait_until("the mailbox to be empty", || site.kubectl("get recordbatches -o name").unwrap().is_empty());

    // No pod tells the new planner of those three runs, which make it expect the next job of their user to be short.
    site.cluster.restart("extender");
    wait_until("the past runs", || site.cluster.log("extender").iter().any(|entry| entry["count"] == 3));
    site.edit("workerpools", "policy: ADAPTIVE_BACKFILL");
    let whole_node = |name| site.job(name, 1, 8).annotation("walltime", "5h").simulated("seconds", "600");
    let path = "/apis/batch/v1/namespaces/own/jobs";
    for name in ["running", "of-stranger"] {
        site.cluster.request_as("stranger", "POST", path, whole_node(name).manifest()).unwrap();
    }
    site.waits("of-stranger", "has a reservation");
    whole_node("of-known-user").submit();
    site.waits("of-known-user", "has a reservation");
}
