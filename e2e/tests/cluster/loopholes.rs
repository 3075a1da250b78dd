//! What a user who may create and edit Jobs and pods might try, to gain a priority or a start.

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use thorq_e2e::harness::{Account, Site, wait_for, wait_until};

use crate::priorities::pods_have;
use crate::{ROOT, has, own_site, site};

/// A full node, and the job `honest` waiting for all of it.
fn queue(name: &str) -> Site {
    let site = site(name, &[8]);
    site.job("running", 1, 8).run();
    site.job("honest", 1, 8).submit();
    site
}

/// `cheat` has its pod by now, and yet `honest` goes first.
#[track_caller]
fn gains_nothing(site: &Site) {
    site.waits("cheat", "jobs ahead");
    site.finish("running");
    site.runs("honest", 1);
    site.is_unbound("cheat");
}

fn cheat<'s>(site: &'s Site) -> Account<'s> {
    site.account_in("cheat", &["edit"])
}

fn pod_of(site: &Site, job: &str) -> Value {
    wait_for("a pod", || site.pods(job).pop())
}

fn name_of(pod: &Value) -> String {
    format!("pod/{}", pod["metadata"]["name"].as_str().unwrap())
}

#[test]
fn a_running_pod_may_shrink_and_not_grow() {
    let site = site("grow", &[16]);
    site.job("job", 1, 2).run();
    let resize = |cpus: u32| {
        let patch =
            json!({"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": cpus}}}]}});
        site.kubectl(&format!("patch {} --subresource=resize -p {patch}", name_of(&pod_of(&site, "job"))))
    };
    // Before 1.33, pods cannot be resized unless a feature gate is on.
    if site.cluster.get("/version")["minor"].as_str().unwrap() >= "33" {
        has(&resize(12).unwrap_err(), &["may be lowered and not raised"]);
        resize(1).unwrap();
    }
}

const HIGHEST: &str = "labels: {thorq.dev/priority: highest}";

#[test]
fn a_priority_in_a_pod_template_or_a_cronjob() {
    let site = queue("in-template");
    let (user, job) = (cheat(&site), || site.job("cheat", 1, 8).template(HIGHEST));
    for manifest in [job().manifest().clone(), job().cron_manifest("@yearly")] {
        has(&user.apply(manifest).unwrap_err(), &["create-at-highest"]);
    }
    user.apply(job().label("priority", "medium").manifest()).unwrap();
    assert_eq!(pod_of(&site, "cheat")["metadata"]["labels"]["thorq.dev/priority"], "medium");
    gains_nothing(&site);
}

#[test]
fn removing_the_priority_label_or_relabelling_a_pod() {
    let site = queue("relabel");
    let user = cheat(&site);
    user.apply(site.job("cheat", 1, 8).label("priority", "low").manifest()).unwrap();
    has(&user.kubectl("label job cheat thorq.dev/priority-").unwrap_err(), &["raise-priority"]);
    let pod = name_of(&pod_of(&site, "cheat"));
    has(&user.set(&pod, "highest").unwrap_err(), &["on the Job"]);
    has(&user.kubectl(&format!("label {pod} thorq.dev/priority-")).unwrap_err(), &["on the Job"]);
    let status =
        site.account("status", "{apiGroups: [batch], resources: [jobs/status], verbs: [get, patch]}");
    let relabel = format!("metadata: {{{HIGHEST}}}");
    has(&status.patch("job/cheat --subresource=status", &relabel).unwrap_err(), &["raise-priority"]);
    gains_nothing(&site);
}

#[test]
fn lifting_the_gate_or_writing_the_node() {
    let site = site("ungate", &[8]);
    site.edit("thorqueues", "paused: true");
    let user = cheat(&site);
    let attempt = json!({"id": "x", "pods": 1, "planned": "2020-01-01T00:00:00Z"}).to_string();
    let planned = site.job("cheat", 1, 8).annotation("node", "ungate-1").annotation("attempt", &attempt);
    user.apply(planned.pod_manifest()).unwrap();
    assert!(pod_of(&site, "cheat")["metadata"]["annotations"]["thorq.dev/node"].is_null());
    has(&user.kubectl("annotate pod cheat thorq.dev/node=ungate-1").unwrap_err(), &["by thorq alone"]);
    has(
        &user.apply(site.job("x", 1, 1).pod("nodeName: ungate-1").pod_manifest()).unwrap_err(),
        &["nodeName"],
    );
    user.patch("pod/cheat", "spec: {schedulingGates: null}").unwrap();
    site.event("cheat", "FailedScheduling", "waits in its thorq queue");
    site.waits("cheat", "paused");
    site.edit("thorqueues", "paused: false");
    site.runs("cheat", 1);
}

#[test]
fn editing_a_suspended_jobs_template() {
    let site = queue("suspended");
    site.declare("TaskGroup", "vip", "priority: highest, sealed: true").unwrap();
    let user = cheat(&site);
    user.apply(site.job("cheat", 1, 8).spec("suspend: true").manifest()).unwrap();
    let template = |metadata: &str| format!("spec: {{template: {{metadata: {{{metadata}}}}}}}");
    has(
        &user.patch("job/cheat", &template("labels: {thorq.dev/managed: null}")).unwrap_err(),
        &["thorq alone"],
    );
    let forged = "labels: {thorq.dev/priority: highest, thorq.dev/task-group: vip}, annotations: {thorq.dev/node: suspended-1}";
    user.patch("job/cheat", &template(forged)).unwrap();
    user.patch("job/cheat", "spec: {suspend: false}").unwrap();
    let meta = pod_of(&site, "cheat")["metadata"].take();
    assert_eq!(meta["labels"]["thorq.dev/priority"], "medium");
    assert!(
        meta["labels"]["thorq.dev/task-group"].is_null() && meta["annotations"]["thorq.dev/node"].is_null()
    );

    // A Job that opts in only after it was created.
    user.apply(site.job("late", 1, 8).metadata("labels: null").spec("suspend: true").manifest()).unwrap();
    user.patch("job/late", &template("labels: {thorq.dev/priority: highest, thorq.dev/queue: suspended}"))
        .unwrap();
    user.patch("job/late", "spec: {suspend: false}").unwrap();
    site.event("late", "FailedCreate", "create-at-highest");
    gains_nothing(&site);
}

#[test]
fn naming_another_job_as_the_owner() {
    let site = queue("owner");
    site.job("vip", 1, 8).label("priority", "highest").pod("nodeSelector: {disk: none}").submit();
    let vip = site.get_job("vip")["metadata"].take();
    let owner = format!(
        "ownerReferences: [{{apiVersion: batch/v1, kind: Job, name: vip, uid: {}, controller: true}}]",
        vip["uid"]
    );
    let stamp = pod_of(&site, "vip")["metadata"]["annotations"]["thorq.dev/admission"].take();
    let pod = || site.job("cheat", 1, 8).metadata(&owner).annotation("admission", stamp.as_str().unwrap());
    let user = cheat(&site);
    has(&user.apply(pod().label("priority", "highest").pod_manifest()).unwrap_err(), &["create-at-highest"]);
    user.apply(pod().pod_manifest()).unwrap();
    gains_nothing(&site);
}

#[test]
fn forging_the_submission_time() {
    let site = queue("backdate");
    let stamp = site.get_job("running")["metadata"]["annotations"]["thorq.dev/admission"].take();
    let (user, stamp) = (cheat(&site), stamp.as_str().unwrap());
    let forged = site.job("cheat", 1, 8).annotation("admission", stamp).label("managed", "true");
    user.apply(forged.metadata("creationTimestamp: '2020-01-01T00:00:00Z'").manifest()).unwrap();
    let again = format!("annotate job cheat --overwrite thorq.dev/admission={stamp}");
    has(&user.kubectl(&again).unwrap_err(), &["thorq.dev/admission is written by thorq alone"]);
    gains_nothing(&site);
}

#[test]
fn changing_the_queue_or_group_label() {
    let site = queue("requeue");
    site.declare("TaskGroup", "vip", "priority: highest").unwrap();
    let user = cheat(&site);
    user.apply(site.job("cheat", 1, 8).manifest()).unwrap();
    for object in ["job/cheat".into(), name_of(&pod_of(&site, "cheat"))] {
        // A Job may move, and is then judged as a new one. Its pod may not.
        let of_queue = if object.starts_with("job/") { &[][..] } else { &["queue=other", "queue-"] };
        for change in of_queue.iter().chain(&["task-group=vip", "gang=vip", "managed-"]) {
            let refusal =
                user.kubectl(&format!("label {object} --overwrite thorq.dev/{change}")).unwrap_err();
            has(&refusal, &["is fixed when a job is created"]);
        }
    }
    gains_nothing(&site);
}

#[test]
fn a_gang_that_spans_namespaces() {
    let (site, other) = (site("span", &[8]), site("span-other", &[]));
    let member = |site: &Site, name| {
        site.job(name, 1, 1)
            .label("queue", "span")
            .label("gang", "g")
            .annotation("gang-size", "2")
            .pod_manifest()
    };
    let mut vip = member(&site, "vip");
    vip["metadata"]["labels"]["thorq.dev/priority"] = json!("highest");
    site.apply(&vip.to_string()).unwrap();
    cheat(&other).apply(member(&other, "cheat")).unwrap();
    site.waits("vip", "1 of 2 pods");
    other.waits("cheat", "1 of 2 pods");
}

#[test]
fn joining_an_old_gang_or_posing_as_its_replacement() {
    let site = site("old-gang", &[8, 1]);
    site.job("running", 1, 8).run();
    let member = |name, cpus| site.job(name, 1, cpus).label("gang", "g").annotation("gang-size", "2");
    for name in ["tiny-1", "tiny-2"] {
        member(name, 0).container("resources: {requests: {cpu: 100m}}").apply_pod().unwrap();
    }
    site.runs("tiny-1", 1);
    site.runs("tiny-2", 1);
    site.job("honest", 1, 8).submit();
    site.set_status(&pod_of(&site, "tiny-2"), &json!({"phase": "Failed"}));
    cheat(&site).apply(member("cheat", 8).pod_manifest()).unwrap();
    gains_nothing(&site);
}

#[test]
fn orphaning_the_pods_of_a_task_that_was_lowered_below_its_group() {
    let site = queue("orphan");
    site.declare("TaskGroup", "vip", "priority: highest").unwrap();
    site.job("lowered", 1, 8).label("task-group", "vip").submit();
    site.thorq("priority job/lowered low").unwrap();
    pods_have(&site, "lowered", "low");
    cheat(&site).kubectl("delete job lowered --cascade=orphan").unwrap();
    site.finish("running");
    site.runs("honest", 1);
}

#[test]
fn taking_a_pod_from_its_job_so_that_another_is_made() {
    let site = queue("release");
    site.job("vip", 1, 8).label("priority", "highest").submit();
    let pod = name_of(&pod_of(&site, "vip"));
    cheat(&site)
        .kubectl(&format!("label {pod} batch.kubernetes.io/controller-uid- job=cheat --overwrite"))
        .unwrap();
    pod_of(&site, "vip");
    site.waits("honest", "has a reservation");
    site.finish("running");
    site.runs("honest", 1);
    site.is_unbound("cheat");
}

#[test]
fn moving_a_groups_deadline_or_outrunning_its_edit() {
    let site = site("outrun", &[]);
    site.declare("TaskGroup", "vip", "priority: highest").unwrap();
    let user = cheat(&site);
    has(
        &user.patch("taskgroup/vip", "spec: {deadline: '2020-01-01T00:00:00Z'}").unwrap_err(),
        &["raise-priority"],
    );
    has(&site.declare("TaskGroup", "vip", "deadline: '9999-12-31T23:59:59Z'").unwrap_err(), &["too far off"]);

    // This keeps the operator from relabelling the task, as a backlog would for a while.
    site.job("job", 1, 1).label("task-group", "vip").submit();
    site.apply(
        "{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: lag}, spec: {
           matchConstraints: {resourceRules: [{apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [UPDATE]}]},
           validations: [{expression: \"request.namespace != 'outrun' || request.userInfo.username == 'cheat'\"}]}}\n---
         {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: lag},
          spec: {policyName: lag, validationActions: [Deny]}}",
    )
    .unwrap();
    wait_until("the lag", || site.kubectl("label job job a=b --dry-run=server").is_err());
    site.thorq("priority taskgroup/vip lowest").unwrap();
    assert_eq!(site.level("job"), "highest");
    has(&user.set("job/job", "very-high").unwrap_err(), &["raise-priority"]);
    site.kubectl("delete validatingadmissionpolicybinding lag").unwrap();
    has(&site.thorq("priority job/job highest").unwrap(), &["from lowest to highest"]);
}

#[test]
fn none_of_it_works_while_the_operator_is_down() {
    let site = own_site(&[]);
    site.declare("TaskGroup", "vip", "priority: highest").unwrap();
    site.job("job", 1, 1).label("task-group", "vip").label("priority", "low").submit();
    let (user, pod) = (cheat(&site), name_of(&pod_of(&site, "job")));
    let (stamp, lower) =
        ("annotations: {thorq.dev/priority-edit: null}", "labels: {thorq.dev/priority: lowest}");
    user.patch("taskgroup/vip", &format!("metadata: {{{stamp}}}")).unwrap();
    assert!(
        site.resource("taskgroups", "vip")["metadata"]["annotations"]["thorq.dev/priority-edit"].is_string()
    );

    site.cluster.signal("operator", Signal::SIGSTOP);
    has(&user.set("job/job", "high").unwrap_err(), &["raise-priority"]);
    has(&user.set(&pod, "lowest").unwrap_err(), &["on the Job"]);
    // With no stamp, the group's edit would look like the later one.
    has(
        &user.patch("job/job", &format!("metadata: {{{stamp}, {lower}}}")).unwrap_err(),
        &["stamps.thorq.dev"],
    );
    user.set("job/job", "very-low").unwrap();
    site.cluster.restart("operator");
    pods_have(&site, "job", "very-low");
    wait_until("the event", || site.events("job", "TaskPriorityChanged").len() == 1);
    assert_eq!(site.level("job"), "very-low");
}

#[test]
fn the_manuals_remedy_stops_pods_that_use_the_default_scheduler() {
    let site = site("remedy", &[8]);
    let manual = std::fs::read_to_string(format!("{ROOT}/docs/administrators/permissions.md")).unwrap();
    let mut blocks = manual.split("```").filter_map(|block| block.strip_prefix("yaml\n"));
    site.apply(blocks.find(|block| block.contains("ValidatingAdmissionPolicy")).unwrap()).unwrap();
    site.kubectl("label namespace remedy batch-only=true").unwrap();
    wait_until("the policy to be in force", || {
        site.kubectl("run plain --image=busybox --dry-run=server")
            .is_err_and(|why| why.contains("must name a queue"))
    });
    site.job("queued", 1, 1).run();
}
