//! Holds, edits, dependencies and the rest of the everyday controls, through kubectl and through their commands.

use jiff::Timestamp;
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use thorq_e2e::harness::{Site, wait_for, wait_until};

use crate::{has, own_site, site};

/// The row of a job in `thorq queue`, once it is as wanted.
pub fn row(site: &Site, name: &str, is_ready: impl Fn(&Value) -> bool) -> Value {
    wait_for(&format!("the row of {name}"), || {
        let rows = site.report("queue");
        rows.as_array()?.iter().find(|row| row["name"] == name && is_ready(row)).cloned()
    })
}

pub fn second(time: &Value) -> i64 {
    time.as_str().unwrap_or_else(|| panic!("{time} is no time")).parse::<Timestamp>().unwrap().as_second()
}

/// Plays the kubelet, which lets the pods go that are being deleted.
fn let_pods_go(site: &Site, job: &str) {
    wait_until("the pods to be deleted", || {
        site.pods(job).iter().all(|pod| pod["metadata"]["deletionTimestamp"].is_string())
    });
    site.kubectl(&format!("delete pods -l job={job} --grace-period=0 --force")).unwrap();
}

fn on_queues(verb: &str) -> String {
    format!("{{apiGroups: [thorq.dev], resources: [thorqueues], verbs: [{verb}]}}")
}

#[test]
fn a_hold_needs_its_verb_earns_no_rank_and_outlasts_restarts_and_outages() {
    let site = own_site(&[8]);
    let (ana, boss) = (site.account("ana", ""), site.account("boss", &on_queues("hold")));
    site.job("blocker", 1, 8).run();
    ana.apply(site.job("early", 1, 8).annotation("hold", "true").manifest()).unwrap();
    ana.apply(site.job("late", 1, 8).manifest()).unwrap();
    row(&site, "early", |row| row["phase"] == "Held");
    assert!(site.pods("early").is_empty());
    site.event("early", "Held", "Put on hold by ana");

    has(&ana.kubectl("annotate job late thorq.dev/hold=yes").unwrap_err(), &[r#""true", "admin""#]);
    has(
        &ana.thorq("hold --admin late").unwrap_err(),
        &["Failed for job/late", "lacks the verb hold", "could not change 1 job"],
    );
    has(
        &boss.thorq("hold --admin --user ana --dry-run").unwrap(),
        &["job/early", "2 jobs would be put on hold"],
    );
    has(&boss.thorq("hold --admin --state held").unwrap(), &["1 job put on hold"]);
    site.event("early", "Held", "administrator's hold by boss");
    for change in ["thorq.dev/hold-", "thorq.dev/hold=true --overwrite"] {
        has(&ana.kubectl(&format!("annotate job early {change}")).unwrap_err(), &["lacks the verb hold"]);
    }
    site.declare("ThorQueue", "other", "pool: own, workers: 8, worker: {cpus: 8, memory: 1Gi}").unwrap();
    has(&ana.thorq("edit early --queue other").unwrap_err(), &["lacks the verb hold on thorqueues/own"]);
    ana.kubectl("annotate job early thorq.dev/controls={} --overwrite").unwrap();
    has(
        site.get_job("early")["metadata"]["annotations"]["thorq.dev/controls"].as_str().unwrap(),
        &["heldSince"],
    );

    site.cluster.restart("extender");
    has(&site.thorq("why early").unwrap(), &["An administrator has put it on hold"]);
    has(&boss.thorq("unhold early nobody").unwrap_err(), &["1 job taken off hold", "there is no job/nobody"]);
    site.event("early", "HoldLifted", "by boss");
    assert_eq!(row(&site, "early", |row| row["phase"] == "Waiting")["position"], 2);

    site.cluster.signal("operator", Signal::SIGSTOP);
    ana.kubectl("annotate job late thorq.dev/hold=true").unwrap();
    row(&site, "late", |row| row["phase"] == "Held");
    has(&ana.kubectl("annotate job late thorq.dev/walltime=5m").unwrap_err(), &["terms.thorq.dev"]);
    site.cluster.restart("operator");
    site.event("late", "Held", "an unknown author");

    site.finish("blocker");
    site.runs("early", 1);
    has(&ana.thorq("requeue late").unwrap_err(), &["it is not running"]);
    has(&ana.kubectl("annotate job early thorq.dev/requeue=7").unwrap(), &["its present run is 1"]);
    has(&ana.thorq("requeue early").unwrap(), &["1 job requeued"]);
    site.event("early", "Requeued", "Requeued in run 1 by ana");
    let_pods_go(&site, "early");
    row(&site, "early", |row| row["runs"] == 2 && row["phase"] == "Running");
    assert!(site.get_job("early")["status"]["failed"].is_null());

    site.job("other", 1, 8).submit();
    assert_eq!(site.report("queue --user ana --state running").as_array().unwrap().len(), 1);
    has(&ana.thorq("cancel").unwrap_err(), &["name a job"]);
    has(&boss.thorq("cancel --user ana").unwrap(), &["2 jobs cancelled"]);
    site.event("late", "Cancelled", "by boss");
    let_pods_go(&site, "early");
    site.runs("other", 1);
}

#[test]
fn a_walltime_changes_the_plan_at_once_and_rises_on_a_running_job_only_with_the_verb() {
    let site = site("edit-time", &[8]);
    site.edit("thorqueues", "walltime: {max: 2h, enforce: Always, extendable: true}");
    let (ana, boss) = (site.account("ana", ""), site.account("boss", &on_queues("extend-walltime")));
    site.job("first", 1, 4).annotation("walltime", "30m").run();
    site.job("wide", 1, 8).submit();
    site.job("filler", 1, 4).annotation("walltime", "1h").submit();
    let started = second(&row(&site, "first", |_| true)["started"]);
    let wide_starts_after = |minutes: i64| {
        row(&site, "wide", |row| {
            row["expectedStart"].is_string() && second(&row["expectedStart"]) == started + 60 * minutes
        })
    };
    wide_starts_after(30);

    let hints = site.report("why filler")["hints"].take();
    let command =
        hints.as_array().unwrap().iter().find(|hint| hint["change"] == "walltime").unwrap()["commands"][0]
            .clone();
    ana.thorq(command.as_str().unwrap().strip_prefix("thorq ").unwrap()).unwrap();
    site.runs("filler", 1);
    has(&ana.thorq("edit filler --walltime 1h").unwrap_err(), &["lacks the verb extend-walltime"]);
    site.kubectl("delete job filler --cascade=background").unwrap();
    let_pods_go(&site, "filler");

    has(&boss.thorq("edit first --walltime 3h").unwrap_err(), &["at most 2h"]);
    has(&boss.kubectl("annotate job first thorq.dev/walltime=90 --overwrite").unwrap_err(), &["such as 90s"]);
    has(&boss.thorq("edit first --walltime 90m").unwrap(), &["walltime 1h30m"]);
    wide_starts_after(90);
    site.event("first", "WalltimeChanged", "from 30m to 1h30m by boss");
    assert!(site.pods("first")[0]["spec"]["activeDeadlineSeconds"].is_null());
    let forged = "annotate job first thorq.dev/walltime=10m thorq.dev/admission={} --overwrite";
    ana.kubectl(forged).unwrap();
    wide_starts_after(10);

    ana.thorq("edit first --walltime 1s").unwrap();
    site.event("first", "WalltimeExceeded", "walltime of 1s");
    wait_until("the deadline", || {
        site.list("pods?labelSelector=job%3Dfirst")
            .iter()
            .all(|pod| pod["spec"]["activeDeadlineSeconds"] == 1)
    });
    let_pods_go(&site, "first");

    site.edit("thorqueues", "walltime: {extendable: false}");
    site.kubectl("delete job wide --cascade=background").unwrap();
    let_pods_go(&site, "wide");
    site.job("firm", 1, 1).annotation("walltime", "10m").run();
    has(&boss.thorq("edit firm --walltime 20m").unwrap_err(), &["walltime.extendable", "at most 10m"]);
    ana.thorq("edit firm --walltime 5m").unwrap();
    wait_until("the lower deadline", || site.pods("firm")[0]["spec"]["activeDeadlineSeconds"] == 300);
}

#[test]
fn a_job_moves_by_hand_or_by_itself_and_gets_the_size_and_the_pool_of_its_new_queue() {
    let (site, spot) = (site("move", &[8]), site("move-spot", &[4]));
    spot.edit("thorqueues", "worker: {cpus: 4, memory: 1Gi}");
    let ana = site.account(
        "ana",
        "{apiGroups: [thorq.dev], resources: [thorqueues], resourceNames: [move], verbs: [create-at-high]}",
    );
    let sized = |name| site.job(name, 1, 1).annotation("resize", "true");
    site.job("blocker", 1, 8).run();
    has(&site.thorq("edit blocker --queue move-spot").unwrap_err(), &["is running"]);
    spot.job("in-spot", 1, 4).run();
    sized("mover").submit();
    spot.job("behind", 1, 4).submit();

    ana.apply(sized("urgent").label("priority", "high").manifest()).unwrap();
    has(
        &ana.thorq("edit urgent --queue move-spot").unwrap_err(),
        &["create-at-high on thorqueues/move-spot"],
    );
    has(
        &ana.thorq("edit urgent --fallback-queues move-spot").unwrap_err(),
        &["create-at-high on thorqueues/move-spot"],
    );
    site.kubectl("delete job urgent").unwrap();
    let submitted = row(&site, "mover", |_| true)["submitted"].take();
    ana.kubectl("label job mover thorq.dev/queue=move-spot --overwrite").unwrap();
    site.event("mover", "QueueChanged", "from queue move to move-spot by ana");
    let moved = row(&site, "mover", |row| row["pool"] == "move-spot" && row["expectedStart"].is_string());
    assert_eq!(json!([moved["position"], moved["submitted"]]), json!([1, submitted]));
    spot.finish("in-spot");
    assert_eq!(site.runs("mover", 1), [spot.node(1)]);
    assert_eq!(site.pods("mover")[0]["spec"]["containers"][0]["resources"]["requests"]["cpu"], "4");
    spot.kubectl("delete job behind").unwrap();

    let typo = sized("typo").annotation("fallback-queues", "move-spot, nowhere").apply().unwrap_err();
    has(&typo, &["thorq.dev/fallback-queues", "unknown queue \"nowhere\"", "move-spot"]);
    let too_big = site.job("big", 1, 8).annotation("fallback-queues", "move-spot").apply().unwrap_err();
    has(&too_big, &["a worker of queue move-spot has 4"]);
    let [first, second] =
        ["first", "second"].map(|name| sized(name).annotation("fallback-queues", "move-spot"));
    [&first, &second].into_iter().for_each(|job| drop(job.apply().unwrap()));
    row(&site, "second", |row| row["queue"] == "move");
    site.finish("mover");
    assert_eq!(site.runs("first", 1), [spot.node(1)]);
    assert_eq!(site.pods("first")[0]["spec"]["containers"][0]["resources"]["requests"]["cpu"], "4");
    site.event("first", "QueueChanged", "to move-spot by thorq");
    has(&first.apply().unwrap(), &["stays there"]);
    let queue_of = |job| site.get_job(job)["metadata"]["labels"]["thorq.dev/queue"].take();
    assert_eq!([queue_of("first"), queue_of("second")], ["move-spot", "move"]);
    site.finish("blocker");
    assert_eq!(site.runs("second", 1), [site.node(1)]);
}

#[test]
fn a_diamond_runs_in_order_with_a_ttl_of_zero_and_what_can_never_start_fails() {
    let site = site("diamond", &[8, 8]);
    let stage = |name, after: &str, minutes: u32| {
        let job = site.job(name, 1, 8).annotation("walltime", &format!("{minutes}m"));
        job.annotation("after", after).spec("ttlSecondsAfterFinished: 0, backoffLimit: 0").manifest().clone()
    };
    let all = [
        stage("last", "left, right", 5),
        stage("right", "first", 30),
        stage("left", "succeeded:job/first", 20),
        stage("rescue", "failed:left", 5),
        stage("first", "", 10),
    ];
    site.apply(&json!({"apiVersion": "v1", "kind": "List", "items": all}).to_string()).unwrap();
    site.runs("first", 1);
    let began = second(&row(&site, "first", |row| row["started"].is_string())["started"]);
    let minutes = ["left", "right", "last"]
        .map(|job| (second(&row(&site, job, |_| true)["expectedStart"]) - began) / 60);
    assert_eq!(minutes, [10, 10, 40]);
    has(&site.thorq("why last").unwrap(), &["job/left to succeed, and for job/right to succeed"]);
    assert_eq!(site.list("pods").len(), 1);

    site.finish("first");
    ["left", "right"].into_iter().for_each(|job| drop(site.runs(job, 1)));
    site.finish("left");
    site.event("rescue", "DependencyNeverSatisfied", "job/left to fail, which has succeeded");
    wait_until("the TTLs", || ["first", "left", "rescue"].iter().all(|job| site.get_job(job).is_null()));
    row(&site, "last", |row| row["phase"] == "Held");
    site.finish("right");
    site.runs("last", 1);

    has(&site.apply(&stage("typo", "afterok:last", 1).to_string()).unwrap_err(), &["use succeeded, failed"]);
    has(
        &site.job("typo", 1, 1).annotation("not-before", "2027-01-09").apply().unwrap_err(),
        &["with its zone, such as"],
    );
    for (name, after) in [("hen", "egg"), ("egg", "hen")] {
        site.job(name, 1, 1).annotation("after", after).apply().unwrap();
    }
    site.waits("hen", "job/hen -> job/egg");
    site.thorq("cancel egg").unwrap();
    site.kubectl("wait job/hen --for=condition=Failed").unwrap();
    has(&site.thorq("why hen").unwrap(), &["could never start", "was deleted"]);
    assert!(site.list("pods?labelSelector=job%3Dhen").is_empty());

    // A Job that thorq does not queue, a group and a date.
    site.declare("TaskGroup", "load", "sealed: true").unwrap();
    let date = Timestamp::now().as_second() + 4;
    let waiting = site.job("report", 1, 1).annotation("after", "ended:plain, ended:taskgroup/load");
    waiting.annotation("not-before", &Timestamp::from_second(date).unwrap().to_string()).apply().unwrap();
    site.job("plain", 1, 1).metadata("labels: null").spec("completions: 0").apply().unwrap();
    assert!(second(&row(&site, "report", |row| row["started"].is_string())["started"]) >= date);
}
