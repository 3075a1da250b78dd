use serde_json::{Value, json};
use thorq_e2e::harness::{Site, wait_for, yaml};

use crate::{has, site};

fn first_pod(site: &Site, job: &str) -> Value {
    wait_for("a pod", || site.pods(job).pop())
}

fn cron_job(job: &Value) -> String {
    let template = json!({"metadata": {"labels": job["metadata"]["labels"]}, "spec": job["spec"]});
    let spec = json!({"schedule": "0 0 1 1 *", "jobTemplate": template});
    json!({"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "nightly"}, "spec": spec})
        .to_string()
}

#[test]
fn a_pod_gets_the_gate_the_workers_size_its_pool_and_its_jobs_labels() {
    let site = site("dressed", &[]);
    let limits = "{type: Container, default: {cpu: 100m, memory: 10Mi}}";
    site.apply(&format!(
        "{{apiVersion: v1, kind: LimitRange, metadata: {{name: small}}, spec: {{limits: [{limits}]}}}}"
    ))
    .unwrap();
    site.job("job", 1, 1).container("resources: null").label("priority", "low").apply().unwrap();
    site.job("bare", 1, 1).container("resources: null").label("priority", "low").apply_pod().unwrap();
    for pod in ["job", "bare"].map(|job| first_pod(&site, job)) {
        let (spec, labels) = (&pod["spec"], &pod["metadata"]["labels"]);
        assert_eq!(spec["schedulerName"], "thorq");
        assert_eq!(spec["schedulingGates"], json!([{"name": "thorq.dev/queued"}]));
        assert_eq!(spec["nodeSelector"], json!({"site": "dressed"}));
        assert_eq!(spec["containers"][0]["resources"]["requests"], json!({"cpu": "8", "memory": "1Gi"}));
        assert_eq!(spec["containers"][0]["resources"]["limits"]["memory"], "1Gi");
        assert_eq!([&labels["thorq.dev/queue"], &labels["thorq.dev/priority"]], ["dressed", "low"]);
    }
}

#[test]
fn applying_the_same_manifest_twice_works() {
    let site = site("twice", &[64]);
    site.edit("workerpools", "tolerations: [{key: dedicated, operator: Exists}]");
    let resized = |name| {
        site.job(name, 1, 1).annotation("resize", "true").pod("tolerations: [{key: own, operator: Exists}]")
    };
    for round in 0..2 {
        site.job("plain", 2, 1).apply().unwrap();
        resized("resized").apply().unwrap();
        resized("bare").apply_pod().unwrap();
        site.job("elastic", 1, 1).annotation("elastic", "true").apply().unwrap();
        for (job, pods) in [("plain", 2), ("resized", 1), ("bare", 1), ("elastic", 8)] {
            assert_eq!(site.runs(job, pods).len(), pods, "round {round}");
        }
    }
    let variables = &first_pod(&site, "elastic")["spec"]["containers"][0]["env"];
    assert_eq!(*variables, json!([{"name": "THORQ_WORKERS", "value": "8"}]));
    let manifest = site.job("server-side", 1, 1).annotation("elastic", "true").manifest().to_string();
    let pod =
        site.job("selective", 1, 1).pod("nodeSelector: {kubernetes.io/os: linux}").pod_manifest().to_string();
    for manifest in [&manifest, &pod, &manifest, &pod] {
        site.cluster.run("kubectl", &["-n", "twice", "apply", "--server-side", "-f", "-"], manifest).unwrap();
    }
}

#[test]
fn refusals_reach_kubectl_for_jobs_pods_and_cron_jobs() {
    let site = site("refusals", &[]);
    site.edit("thorqueues", "walltime: {max: 2h}");
    has(&site.job("job", 9, 1).apply().unwrap_err(), &["gang of 9", "at most 8"]);
    has(&site.job("job", 1, 9).apply_pod().unwrap_err(), &["asks for 9 cpu", "has 8"]);
    has(&site.job("job", 1, 1).annotation("walltime", "3h").apply().unwrap_err(), &["at most 2h"]);
    has(&site.job("job", 1, 1).label("priority", "asap").apply().unwrap_err(), &["asap", "very-high"]);
    let unknown = site.job("job", 1, 1).label("queue", "nope");
    has(&site.apply(&cron_job(unknown.manifest())).unwrap_err(), &["unknown queue \"nope\"", "refusals"]);
    let warned =
        site.job("job", 1, 1).spec("activeDeadlineSeconds: 600").label("walltime", "1h").apply().unwrap();
    has(&warned, &["runs while it waits", "ignores the label thorq.dev/walltime"]);
}

#[test]
fn a_cron_jobs_jobs_are_queued_under_its_name() {
    let site = site("cron", &[8]);
    site.apply(&cron_job(site.job("run", 1, 1).manifest())).unwrap();
    site.kubectl("create job by-hand --from=cronjob/nightly").unwrap();
    site.runs("run", 1);
    has(
        site.get_job("by-hand")["metadata"]["annotations"]["thorq.dev/admission"].as_str().unwrap(),
        &[r#""workload":"nightly""#],
    );
}

#[test]
fn a_job_is_routed_by_scheduler_name_and_pod_selector_alone() {
    let site = site("routed", &[8]);
    site.edit("thorqueues", "podSelector: {matchLabels: {job: routed}}");
    site.job("routed", 2, 1).metadata("labels: null").pod("schedulerName: thorq").run();
    assert!(site.get_job("routed")["metadata"]["labels"]["thorq.dev/queue"].is_null());
}

#[test]
fn a_deployments_pods_go_to_the_default_scheduler_with_a_warning() {
    let site = site("deployment", &[8]);
    let output = site.apply(
        "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {job: web}},
          template: {metadata: {labels: {job: web}},
            spec: {schedulerName: thorq, nodeSelector: {site: deployment}, containers: [{name: a, image: a}]}}}}",
    );
    has(&output.unwrap(), &["Warning", "never end"]);
    site.runs("web", 1);
    assert_eq!(first_pod(&site, "web")["spec"]["schedulerName"], "default-scheduler");
}

#[test]
fn users_cannot_write_what_thorq_stamps() {
    let site = site("stamps", &[]);
    site.job("job", 1, 1)
        .label("priority", "low")
        .annotation("admission", "{}")
        .annotation("cost", "0")
        .submit();
    let job = site.get_job("job");
    assert!(job["metadata"]["annotations"]["thorq.dev/cost"].is_null());
    for (command, words) in [
        ("annotate job job thorq.dev/admission={} --overwrite", "thorq alone"),
        ("annotate pod -l job=job thorq.dev/node=x", "thorq alone"),
        ("annotate job job thorq.dev/gang-size=2", "is fixed"),
        ("annotate pod -l job=job thorq.dev/walltime=1s", "is fixed"),
        ("label job job thorq.dev/queue=other --overwrite", "unknown queue"),
        ("label pod -l job=job thorq.dev/managed-", "is fixed"),
    ] {
        has(&site.kubectl(command).unwrap_err(), &[words]);
    }
    site.job("suspended", 1, 1).spec("suspend: true").apply().unwrap();
    let unmark = r#"[{"op":"remove","path":"/spec/template/metadata/labels/thorq.dev~1managed"}]"#;
    has(
        &site.kubectl(&format!("patch job suspended --type=json -p {unmark}")).unwrap_err(),
        &["thorq alone"],
    );
    let owner = format!(
        "ownerReferences: [{{apiVersion: batch/v1, kind: Job, name: job, uid: {}, controller: true}}]",
        job["metadata"]["uid"]
    );
    let created = site
        .cluster
        .post("/api/v1/namespaces/stamps/pods", &site.job("cuckoo", 1, 1).metadata(&owner).pod_manifest());
    let admission = yaml(created["metadata"]["annotations"]["thorq.dev/admission"].as_str().unwrap());
    assert_eq!((&admission["submitter"], &admission["jobUid"]), (&json!("admin"), &Value::Null));
}
