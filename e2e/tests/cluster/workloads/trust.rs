//! What is refused at `kubectl apply`, and what a tenant cannot gain through a workload.

use serde_json::{Value, json};
use thorq_e2e::harness::{merge, wait_until};

use super::manifests::{small, template};
use super::stand_ins::Controllers;
use super::{get, row, site, stamp};
use crate::has;

#[test]
fn what_cannot_be_queued_is_refused_with_the_field_and_nothing_labelled_passes_in_silence() {
    let site = site("refusals", &[]);
    for (kind, more, words) in [
        (
            "RayJob",
            "spec: {shutdownAfterJobFinishes: false}",
            "spec.shutdownAfterJobFinishes: set it to true",
        ),
        ("JobSet", "spec: {replicatedJobs: []}", "spec.replicatedJobs: this JobSet has no pod"),
        (
            "SparkApplication",
            "spec: {executor: {memory: 8g}}",
            "spec.executor: container spark-kubernetes-executor asks for",
        ),
        ("Simulation", "spec: {size: many}", "spec.size: \"many\" is not a whole number"),
        ("TFJob", "metadata: {labels: {thorq.dev/queue: none}}", "unknown queue \"none\""),
    ] {
        has(&site.apply(&small(&site, kind, "bad", 1, more).to_string()).unwrap_err(), &[words]);
    }

    let group =
        json!({"groupName": "few", "replicas": 1, "maxReplicas": 3, "template": template("elastic", 1, 1)});
    let mut elastic =
        small(&site, "RayCluster", "elastic", 1, "metadata: {annotations: {thorq.dev/elastic: 'true'}}");
    elastic["spec"]["workerGroupSpecs"] = json!([group]);
    site.apply(&elastic.to_string()).unwrap();
    assert_eq!(stamp(&get(&site, "raycluster/elastic"), "pod-sets")[1]["count"], 3);

    let unlabelled = small(&site, "Simulation", "late", 1, "metadata: {labels: null}");
    site.apply(&unlabelled.to_string()).unwrap();
    has(
        &site.kubectl("label simulation late thorq.dev/queue=refusals").unwrap(),
        &["Warning", "submit it again with the label"],
    );
    let on_template =
        "metadata: {labels: null}, spec: {solver: {metadata: {labels: {thorq.dev/queue: refusals}}}}";
    let said = site.apply(&small(&site, "Simulation", "parts", 1, on_template).to_string()).unwrap();
    has(&said, &["Warning", "spec.solver has the label", "its own metadata.labels"]);
    let unknown =
        "{apiVersion: v1, kind: PodTemplate, metadata: {name: unknown, labels: {thorq.dev/queue: refusals}},
                    template: {spec: {containers: [{name: a, image: a}]}}}";
    has(
        &site.apply(unknown).unwrap(),
        &["Warning", "does not queue the kind PodTemplate", "workloads.extra"],
    );
    let in_system = site.job("system", 1, 1).metadata("namespace: kube-system").manifest().to_string();
    let said = site.cluster.run("kubectl", &["create", "--dry-run=server", "-f", "-"], &in_system).unwrap();
    has(&said, &["Warning", "queues nothing in the namespace kube-system"]);
}

#[test]
fn a_tenant_gains_nothing_through_a_workload() {
    let site = site("tenant", &[8]);
    let rights = "{apiGroups: [jobset.x-k8s.io], resources: [jobsets], verbs: [get, list, create, patch]}";
    let user = site.account("tenant", rights);
    let _controllers = Controllers::start(&site, &["JobSet"]);
    let high = |name| small(&site, "JobSet", name, 3600, "metadata: {labels: {thorq.dev/priority: high}}");
    has(&user.apply(high("denied")).unwrap_err(), &["lacks the verb create-at-high"]);
    site.apply(&high("urgent").to_string()).unwrap();
    site.runs("urgent", 3);

    user.apply(small(&site, "JobSet", "own", 3600, "spec: {suspend: true}")).unwrap();
    has(&user.set("jobset/own", "high").unwrap_err(), &["lacks the verb raise-priority on jobsets/own"]);
    for (edit, words) in [
        ("annotate jobset own thorq.dev/slots={}", "written by thorq alone"),
        ("annotate jobset own thorq.dev/admission-", "written by thorq alone"),
        ("label jobset own thorq.dev/part-of=other --overwrite", "is fixed"),
        ("label job urgent-workers-0 thorq.dev/priority=highest", "its workload's"),
    ] {
        has(&user.kubectl(edit).unwrap_err(), &[words]);
    }
    let declared = stamp(&get(&site, "jobset/own"), "pod-sets");
    user.kubectl("annotate jobset own thorq.dev/pod-sets=[] --overwrite").unwrap();
    // Applying the manifest again replaces the whole list of templates, and so would drop their labels.
    user.apply(small(&site, "JobSet", "own", 1, "spec: {suspend: true}")).unwrap();
    let own = get(&site, "jobset/own");
    assert_eq!(stamp(&own, "pod-sets"), declared);
    assert_eq!(
        own["spec"]["replicatedJobs"][1]["template"]["spec"]["template"]["metadata"]["labels"]["thorq.dev/pod-set"],
        "workers"
    );

    // A Job and a pod that claim to be the urgent JobSet's find no empty slot, and wait behind a later job of its level.
    site.job("filler", 1, 5).simulated("seconds", "3600").run();
    let urgent = get(&site, "jobset/urgent");
    let owner = json!([{"apiVersion": urgent["apiVersion"], "kind": "JobSet", "name": "urgent", "uid": urgent["metadata"]["uid"], "controller": true}]);
    let mut pod = template("forged", 1, 3600);
    pod["metadata"]["labels"]["thorq.dev/part-of"] =
        urgent["metadata"]["labels"]["thorq.dev/part-of"].clone();
    merge(&mut pod, "metadata: {labels: {thorq.dev/pod-set: workers, thorq.dev/managed: 'true'}}");
    let forge = |mut object: Value, identity: &str| {
        merge(&mut object, identity);
        object["metadata"]["ownerReferences"] = owner.clone();
        user.apply(object).unwrap();
    };
    forge(json!({"spec": {"template": pod}}), "apiVersion: batch/v1, kind: Job, metadata: {name: forged}");
    forge(pod, "apiVersion: v1, kind: Pod, metadata: {name: forged}");
    wait_until("the forged pods", || site.pods("forged").len() == 2);
    site.job("honest", 1, 5).label("priority", "high").simulated("seconds", "3600").submit();
    row(&site, "honest", |row| row["position"] == 1);
    site.finish("filler");
    site.runs("honest", 1);
    site.is_unbound("forged");
}
