//! The RBAC verbs, with accounts of limited rights.

use serde_json::json;
use thorq_e2e::harness::wait_for;

use crate::priorities::pods_have;
use crate::{has, site};

fn verbs(resource: &str, verbs: &str, names: &str) -> String {
    format!(
        "{{apiGroups: ['', batch, thorq.dev], resources: [{resource}], verbs: [{verbs}], resourceNames: [{names}]}}"
    )
}

#[test]
fn each_direction_has_its_verb_on_jobs_pods_and_groups() {
    let site = site("directions", &[]);
    site.job("job", 1, 1).submit();
    site.job("pod", 1, 1).apply_pod().unwrap();
    site.declare("TaskGroup", "group", "priority: medium").unwrap();
    let raiser = site.account("raiser", &verbs("jobs, pods, taskgroups", "raise-priority", ""));
    let lowerer = site.account("lowerer", &verbs("jobs, pods, taskgroups", "lower-priority", ""));
    for object in ["job/job", "pod/pod", "taskgroup/group"] {
        let to = |level| format!("priority {object} {level}");
        has(&lowerer.thorq(&to("high")).unwrap_err(), &["lowerer lacks the verb raise-priority on"]);
        raiser.thorq(&to("high")).unwrap();
        has(&raiser.thorq(&to("low")).unwrap_err(), &["raiser lacks the verb lower-priority on"]);
        lowerer.thorq(&to("low")).unwrap();
    }
    has(&lowerer.set("job/job", "medium").unwrap_err(), &["Forbidden", "raise-priority on jobs/job"]);
    site.event("job", "TaskPriorityChanged", "from medium to high by raiser");
    site.event("pod", "TaskPriorityChanged", "from high to low by lowerer");
    site.event("group", "TaskGroupPriorityChanged", "from medium to high by raiser");
    site.event("group", "TaskGroupPriorityChanged", "from high to low by lowerer");
}

#[test]
fn a_right_can_be_limited_to_one_job_or_one_queue() {
    let site = site("limited", &[]);
    site.declare("ThorQueue", "limited-2", "pool: limited, workers: 1, worker: {cpus: 1, memory: 1Gi}")
        .unwrap();
    site.job("a", 1, 1).submit();
    site.job("b", 1, 1).label("queue", "limited-2").submit();
    let named = site.account("named", &verbs("jobs", "raise-priority", "a"));
    named.set("job/a", "high").unwrap();
    has(&named.set("job/b", "high").unwrap_err(), &["raise-priority on jobs/b", "thorqueues/limited-2"]);

    let keeper = site.account("keeper", &verbs("thorqueues", "change-priority", "limited-2"));
    keeper.set("job/b", "highest").unwrap();
    keeper.set("job/b", "lowest").unwrap();
    has(
        &keeper.set("job/a", "low").unwrap_err(),
        &["lower-priority", "change-priority", "thorqueues/limited "],
    );
    let urgent = site.job("c", 1, 1).label("queue", "limited-2").label("priority", "high");
    has(&keeper.apply(urgent.manifest()).unwrap_err(), &["create-at-high"]);
}

#[test]
fn create_at_allows_one_level_in_one_queue() {
    let site = site("create-at", &[]);
    site.declare("ThorQueue", "create-at-2", "pool: create-at, workers: 1, worker: {cpus: 1, memory: 1Gi}")
        .unwrap();
    let user = site.account("user", &verbs("thorqueues", "create-at-high", "create-at"));
    let at = |name, level| site.job(name, 1, 1).label("priority", level);
    user.apply(at("high", "high").manifest()).unwrap();
    user.apply(at("pod", "high").pod_manifest()).unwrap();
    user.apply(at("low", "low").manifest()).unwrap();
    has(
        &user.apply(at("x", "highest").manifest()).unwrap_err(),
        &["create-at-highest on thorqueues/create-at;"],
    );
    has(&user.apply(at("x", "very-high").pod_manifest()).unwrap_err(), &["create-at-very-high"]);
    let elsewhere = at("x", "high").label("queue", "create-at-2");
    has(&user.apply(elsewhere.manifest()).unwrap_err(), &["create-at-high on thorqueues/create-at-2"]);
    user.set("job/low", "high").unwrap();
    has(&user.set("job/low", "highest").unwrap_err(), &["create-at-highest"]);
    wait_for("the Job controller's pod", || site.pods("high").pop());
    pods_have(&site, "high", "high");
}

#[test]
fn a_group_passes_its_level_to_new_tasks_until_it_is_sealed() {
    let site = site("inherit", &[]);
    let (user, manager) = (site.account("user", ""), site.account_in("manager", &["thorq-release-manager"]));
    let group = |spec| site.manifest("TaskGroup", "release", spec);
    let task = |name| site.job(name, 1, 1).label("task-group", "release");
    user.apply(task("early").manifest()).unwrap();
    has(&user.apply(group("priority: high")).unwrap_err(), &["raise-priority on taskgroups/release"]);
    manager.apply(group("priority: very-high")).unwrap();
    site.event("early", "TaskPriorityChanged", "to very-high by manager, through TaskGroup release");
    user.apply(task("plain").manifest()).unwrap();
    user.apply(task("pod").pod_manifest()).unwrap();
    user.apply(task("modest").label("priority", "high").manifest()).unwrap();
    assert_eq!([site.level("plain"), site.level("modest")], ["very-high", "high"]);
    has(&user.apply(task("x").label("priority", "highest").manifest()).unwrap_err(), &["create-at-highest"]);
    manager.apply(group("priority: very-high, sealed: true")).unwrap();
    has(&user.apply(task("x").manifest()).unwrap_err(), &["sealed"]);
    for unseal in ["spec: {sealed: false}", "spec: {sealed: null}"] {
        has(&user.patch("taskgroup/release", unseal).unwrap_err(), &["cannot be unsealed"]);
    }
}

#[test]
fn a_cronjob_is_checked_against_its_author_and_its_jobs_inherit_that() {
    let site = site("cron", &[]);
    let (user, author) =
        (site.account("user", ""), site.account_in("author", &["edit", "thorq-create-at-high"]));
    let cron = site.job("nightly", 1, 1).label("priority", "high").cron_manifest("* * * * *");
    has(&user.apply(&cron).unwrap_err(), &["create-at-high on thorqueues/cron"]);
    author.apply(&cron).unwrap();
    let other_work = "spec: {jobTemplate: {spec: {parallelism: 2}}}";
    has(&user.patch("cronjob/nightly", other_work).unwrap_err(), &["create-at-high"]);
    has(&user.kubectl("create job by-hand --from=cronjob/nightly").unwrap_err(), &["create-at-high"]);
    user.patch("cronjob/nightly", "spec: {concurrencyPolicy: Forbid}").unwrap();

    // As if a run had been missed, which the controller makes up for at once.
    let last = jiff::Timestamp::now() - jiff::SignedDuration::from_mins(2);
    site.cluster.patch(
        "/apis/batch/v1/namespaces/cron/cronjobs/nightly/status",
        &json!({"status": {"lastScheduleTime": last}}),
    );
    let pod = wait_for("the CronJob's pod", || site.pods("nightly").pop());
    assert_eq!(pod["metadata"]["labels"]["thorq.dev/priority"], "high");
}

#[test]
fn the_edit_role_may_lower_and_the_charts_roles_give_the_rest() {
    let site = site("roles", &[]);
    site.job("job", 1, 1).submit();
    let editor = site.account_in("editor", &["edit"]);
    editor.set("job/job", "low").unwrap();
    has(&editor.set("job/job", "medium").unwrap_err(), &["raise-priority"]);
    for (role, level) in
        [("raise-priority", "medium"), ("create-at-very-high", "high"), ("change-priority", "highest")]
    {
        site.account_in(role, &["edit", &format!("thorq-{role}")]).set("job/job", level).unwrap();
    }
}

#[test]
fn an_editor_of_one_namespace_sees_the_queues_and_their_own_project_alone() {
    let site = site("tenant", &[]);
    site.declare("ProjectShare", "tenants", "namespaces: [tenant, secret-plans], share: 3").unwrap();
    let user = site.account_in("editor", &["edit"]);
    has(&user.kubectl("get thorqueues").unwrap(), &["tenant"]);
    has(&user.thorq("shares").unwrap(), &["tenants   3 ", "only that of namespace tenant"]);
    let json = user.thorq("shares -o json").unwrap();
    assert!(
        json.contains("tenants") && !json.contains("secret-plans") && !json.contains("default"),
        "{json}"
    );
    let guess = user.kubectl(&format!(
        "get --raw {}",
        thorq_crds::api::path("thorq-system", "project/secret-plans/guess")
    ));
    let with_wrong_uid =
        user.kubectl(&format!("get --raw {}", thorq_crds::api::path("thorq-system", "project/tenant/guess")));
    assert_eq!([guess.unwrap(), with_wrong_uid.unwrap()], ["null", "null"]);
}
