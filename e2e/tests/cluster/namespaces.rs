//! The queue label on a Namespace.

use serde_json::json;
use thorq_e2e::harness::wait_until;

use crate::{SIMULATED, has, site};

/// As Snakemake's Kubernetes executor writes a Job: it has its own labels, and can be given no other.
const SNAKEMAKE: &str = "
apiVersion: batch/v1
kind: Job
metadata: {name: NAME, labels: {app: snakemake}}
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers: [{name: snakemake, image: snakemake, args: [sleep 3600], resources: {requests: {cpu: '4', memory: 1000M}}}]";

#[test]
fn every_job_in_a_namespace_that_has_opted_in_is_queued_and_its_services_count_against_its_limit() {
    let site = site("opted-in", &[]);
    site.add_node(1, 16, SIMULATED);
    site.declare("ProjectShare", "opted-in", "namespaces: [opted-in], limit: 9").unwrap();
    site.job("older", 1, 1).metadata("labels: null").spec("suspend: true").apply().unwrap();
    site.kubectl("label namespace opted-in thorq.dev/queue=misspelt").unwrap();
    has(
        &site.apply(&SNAKEMAKE.replace("NAME", "lost")).unwrap_err(),
        &["\"misspelt\"", "on Namespace opted-in"],
    );
    site.kubectl(r#"patch job older --type=merge -p {"spec":{"suspend":false}}"#).unwrap();
    wait_until("a Job that is older than the label to get its pod", || site.pods("older").len() == 1);
    assert_eq!(site.pods("older")[0]["spec"]["schedulerName"], "default-scheduler");
    site.kubectl("delete job older --cascade=foreground").unwrap();

    site.kubectl("label namespace opted-in thorq.dev/queue=opted-in --overwrite").unwrap();
    let container = "{name: web, image: web, resources: {requests: {cpu: '2'}}}";
    let said = site.apply(&format!(
        "{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: web}}, spec: {{selector: {{matchLabels: {{job: web}}}},
           template: {{metadata: {{labels: {{job: web}}}}, spec: {{nodeSelector: {{site: opted-in}}, containers: [{container}]}}}}}}}}"
    ));
    assert!(!said.unwrap().contains("Warning"));
    site.runs("web", 1);
    assert_eq!(site.pods("web")[0]["spec"]["schedulerName"], "default-scheduler");
    wait_until("its usage", || site.resource("projectshares", "opted-in")["status"]["currentUsage"] == 2.0);

    for name in ["snakejob-1", "snakejob-2"] {
        site.apply(&SNAKEMAKE.replace("NAME", name)).unwrap();
    }
    site.event("snakejob-1", "Started", "");
    site.event("snakejob-2", "Waiting", "the limit of project opted-in");
    let rows = site.report("queue");
    assert_eq!(json!([rows[1]["name"], rows[1]["queue"], rows[2]]), json!(["snakejob-2", "opted-in", null]));
    site.kubectl("delete deployment web").unwrap();
    site.event("snakejob-2", "Started", "");

    // A CronJob's Jobs need no verb for their priority, so here even an unlabelled one is checked.
    let cron = site
        .job("nightly", 1, 1)
        .metadata("labels: {thorq.dev/queue: null, thorq.dev/priority: high}")
        .cron_manifest("@daily");
    has(&site.account("user", "").apply(cron).unwrap_err(), &["create-at-high on thorqueues/opted-in"]);
}
