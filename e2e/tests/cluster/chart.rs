//! The chart: its rights, its values, upgrades, certificates and uninstalling.

use std::process::Stdio;

use serde_json::{Value, json};
use thorq_e2e::harness::{Cluster, Site, Stopper, wait_until, yaml};

use crate::{ROOT, cluster_with, has, own_site, site};

pub fn helm(cluster: &Cluster, args: &str) -> Result<String, String> {
    let args: Vec<_> =
        args.split(' ').map(|arg| arg.replace("CHART", &format!("{ROOT}/charts/thorq"))).collect();
    cluster.run(
        "helm",
        &args.iter().map(String::as_str).chain(["-n", "thorq-system"]).collect::<Vec<_>>(),
        "",
    )
}

#[test]
fn thorqs_accounts_have_least_privilege() {
    let site = site("rights", &[]);
    for (account, action) in [
        ("operator", "get secrets"),
        ("operator", "create pods --subresource=binding"),
        ("operator", "delete pods"),
        ("operator", "update mutatingwebhookconfigurations/other"),
        ("operator", "get nodes --subresource=proxy -A"),
        ("scheduler", "create jobs"),
        ("scheduler", "update jobs"),
        ("scheduler", "delete jobs"),
        ("scheduler", "get secrets"),
        ("scheduler", "patch thorqueues"),
        ("scheduler", "create recordbatches"),
        ("accounting", "get secrets"),
        ("accounting", "patch pods"),
    ] {
        let answer = site
            .kubectl(&format!("auth can-i {action} --as=system:serviceaccount:thorq-system:thorq-{account}"));
        assert!(answer.unwrap_err().starts_with("no"), "{account} may {action}");
    }

    // The extender must patch Jobs to resume them, so an admission policy refuses it every other patch.
    site.job("queued", 1, 1).apply().unwrap();
    site.job("other", 1, 1).metadata("labels: null").apply().unwrap();
    let patch = |job: &str, patch: &str| {
        let scheduler = "--as=system:serviceaccount:thorq-system:thorq-scheduler";
        site.kubectl(&format!("patch job {job} --type=merge -p {} {scheduler}", yaml(patch)))
    };
    patch("queued", "spec: {suspend: true}").unwrap();
    has(&patch("queued", "spec: {parallelism: 2}").unwrap_err(), &["may only suspend and resume"]);
    has(
        &patch("queued", "metadata: {labels: {thorq.dev/priority: highest}}").unwrap_err(),
        &["may only suspend and resume"],
    );
    has(&patch("other", "spec: {suspend: true}").unwrap_err(), &["only what thorq has admitted"]);
}

#[test]
fn the_values_are_checked_and_the_pods_meet_the_restricted_level() {
    let site = site("values", &[]);
    for wrong in ["operator.replica=2", "shares.window=soon", "shares.weights.cpu=-1"] {
        has(
            &helm(&site.cluster, &format!("template thorq CHART --kube-version 1.30.0 --set {wrong}"))
                .unwrap_err(),
            &["schema"],
        );
    }
    let plain = helm(&site.cluster, "template thorq CHART --kube-version 1.31 --set bindAddress=::").unwrap();
    has(&plain, &["kube-scheduler:v1.31.0\n", "--api-address=[::]:8083", "--bind-address=::\""]);
    let options = "monitoring.serviceMonitor=true,monitoring.alerts=true,monitoring.labels.a=b,certificate.certManager.enabled=true";
    let rendered =
        helm(&site.cluster, &format!("template thorq CHART --kube-version 1.31.7-eks-1 --set {options}"))
            .unwrap();
    has(&rendered, &["kube-scheduler:v1.31.7\n", "inject-ca-from: thorq-system/thorq-webhook"]);
    let objects = thorq_crds::yaml::documents(&rendered).unwrap();
    let of_kind = |kind: &'static str| objects.iter().filter(move |object| object["kind"] == kind);
    let counts =
        ["ServiceMonitor", "PrometheusRule", "Certificate", "Issuer", "Secret", "PodDisruptionBudget"]
            .map(|kind| of_kind(kind).count());
    assert_eq!(counts, [1, 1, 2, 2, 0, 2]);

    site.kubectl("label namespace values pod-security.kubernetes.io/enforce=restricted").unwrap();
    assert!(of_kind("Deployment").all(|deployment| deployment["spec"]["replicas"] == 2));
    let on_postgres = "accounting.postgres.secret=db";
    let moving = "accounting.postgres.secret=db,accounting.volume.keepMounted=true";
    let accounting = ["", on_postgres, moving].map(|more| deployment_of_accounting(&site, "CHART", more));
    let volumes =
        |deployment: &Value| deployment["spec"]["template"]["spec"]["volumes"].as_array().unwrap().len();
    assert_eq!(accounting.each_ref().map(volumes), [1, 1, 2]);
    for deployment in of_kind("Deployment").chain(&accounting) {
        let mut pod = yaml("{apiVersion: v1, kind: Pod, metadata: {name: trial}}");
        pod["spec"] = deployment["spec"]["template"]["spec"].clone();
        site.cluster
            .run("kubectl", &["-n", "values", "create", "--dry-run=server", "-f", "-"], &pod.to_string())
            .unwrap();
    }
}

fn deployment_of_accounting(site: &Site, chart: &str, values: &str) -> Value {
    let only = "--show-only templates/accounting.yaml";
    let args =
        format!("template thorq {chart} --kube-version 1.31 {only} --set accounting.enabled=true,{values}");
    let objects = thorq_crds::yaml::documents(&helm(&site.cluster, &args).unwrap()).unwrap();
    objects.into_iter().find(|object| object["kind"] == "Deployment").unwrap()
}

fn copy_of_the_chart() -> tempfile::TempDir {
    let copy = tempfile::tempdir().unwrap();
    let original = format!("{ROOT}/charts/thorq");
    assert!(
        std::process::Command::new("cp")
            .args(["-rT", &original])
            .arg(copy.path())
            .status()
            .unwrap()
            .success()
    );
    copy
}

#[test]
fn accounting_has_its_defaults_when_the_values_of_the_first_release_are_reused() {
    let (site, chart) = (site("reused-values", &[]), copy_of_the_chart());
    let file = chart.path().join("values.yaml");
    let mut values = yaml(&std::fs::read_to_string(&file).unwrap());
    values.as_object_mut().unwrap().remove("accounting").unwrap();
    std::fs::write(file, values.to_string()).unwrap();
    for more in ["", "accounting.postgres.secret=db"] {
        let with_old_values = deployment_of_accounting(&site, chart.path().to_str().unwrap(), more);
        assert_eq!(with_old_values, deployment_of_accounting(&site, "CHART", more));
    }
}

#[test]
fn the_chart_allows_for_gke_and_aks() {
    let site = site("clouds", &[]);
    let render = |more| helm(&site.cluster, &format!("template thorq CHART --kube-version {more}")).unwrap();
    has(
        &render("1.30.101"),
        &["kube-scheduler:v1.30.0\n", "admissions.enforcer/disabled", "\"system:authenticated\""],
    );
    let gke =
        render("1.33.5 --api-versions networking.gke.io/v1 --set priorityClassName=system-cluster-critical");
    assert!(!gke.contains("\"system:authenticated\""));
    let quota = thorq_crds::yaml::documents(&gke)
        .unwrap()
        .into_iter()
        .find(|object| object["kind"] == "ResourceQuota");
    site.cluster
        .run("kubectl", &["create", "--dry-run=server", "-f", "-"], &quota.unwrap().to_string())
        .unwrap();
}

#[test]
fn an_upgrade_loses_no_job_and_an_uninstall_strands_none_unnamed() {
    // With accounting on, every task would have a finalizer.
    let site = Site::new(cluster_with(0, &["accounting.enabled=false"]), "own", &[8]);
    site.declare("WorkerPool", "default", "policy: FIFO_STRICT").unwrap();
    site.job("sweep", 1, 0).spec("completions: 3").pod("schedulerName: thorq").run();
    site.job("sized-sweep", 1, 0).spec("completions: 3").run();
    site.job("running", 1, 8).run();
    for name in ["first", "second"] {
        site.job(name, 2, 4).label("task-group", "g").submit();
    }
    site.job("pod", 1, 8).label("task-group", "g").apply_pod().unwrap();

    // As if the chart that is installed were an older one, whose CRD lacked a field.
    let older = copy_of_the_chart();
    let crds = older.path().join("templates/crds.yaml");
    std::fs::write(&crds, std::fs::read_to_string(&crds).unwrap().replace("spillPenalty:", "oldPenalty:"))
        .unwrap();
    let has_field =
        || site.kubectl("get crd thorqueues.thorq.dev -o json").unwrap().contains("\"spillPenalty\"");
    helm(&site.cluster, &format!("upgrade thorq {} --reuse-values", older.path().display())).unwrap();
    assert!(!has_field());
    helm(&site.cluster, "upgrade thorq CHART --reuse-values").unwrap();
    assert!(has_field());
    assert_eq!(site.resource("workerpools", "default")["spec"]["policy"], "FIFO_STRICT");
    ["operator", "extender", "scheduler"].into_iter().for_each(|component| site.cluster.restart(component));
    site.finish("running");
    site.runs("first", 2);

    site.job("asleep", 1, 1).spec("suspend: true").pod("schedulerName: thorq").apply().unwrap();
    helm(&site.cluster, "uninstall thorq").unwrap();
    assert!(
        !site
            .kubectl("get mutatingwebhookconfigurations,validatingadmissionpolicies -o name")
            .unwrap()
            .contains("thorq")
    );
    assert_eq!(site.resource("thorqueues", "own")["spec"]["workers"], 8);
    let waiting = ["job/asleep", "job/second", "job/sized-sweep", "job/sweep", "pod/pod"]
        .map(|name| json!({"namespace": "own", "name": name}));
    let released = yaml(&site.thorq("release -o json").unwrap());
    assert_eq!(released, json!({"finalizersRemoved": 3, "waiting": waiting}));
    site.kubectl("delete job/first job/second pod/pod --timeout=60s").unwrap();
}

#[test]
fn rendered_manifests_apply_to_a_new_cluster_and_again_without_undoing_a_change() {
    let site = own_site(&[]);
    let values = site.cluster.path("state/values.json");
    helm(&site.cluster, "uninstall thorq").unwrap();
    site.kubectl("delete crd --all").unwrap();
    let template = format!("template thorq CHART --kube-version 1.34.0 --values {}", values.display());
    let manifests = helm(&site.cluster, &template).unwrap();
    let apply = || site.cluster.run("kubectl", &["apply", "--server-side", "-f", "-"], &manifests).unwrap();
    apply();

    // thorq-local's operator has a token of the account that the uninstall deleted.
    let objects = thorq_crds::yaml::documents(&manifests).unwrap();
    let is_operator =
        |object: &&Value| object["kind"] == "Deployment" && object["metadata"]["name"] == "thorq-operator";
    let args = objects.iter().find(is_operator).unwrap()["spec"]["template"]["spec"]["containers"][0]["args"]
        .clone();
    let args = args
        .as_array()
        .unwrap()
        .iter()
        .map(|arg| arg.as_str().unwrap())
        .filter(|arg| !arg.contains("-address="));
    let args: Vec<_> = args.chain(["--probe-address=127.0.0.1:0", "--webhook-address=127.0.0.1:0"]).collect();
    let mut kubeconfig = yaml(&std::fs::read_to_string(site.cluster.path("kubeconfig")).unwrap());
    kubeconfig["users"][0]["user"]["as"] = json!("system:serviceaccount:thorq-system:thorq-operator");
    let file = site.cluster.path("state/second-operator.kubeconfig");
    std::fs::write(&file, kubeconfig.to_string()).unwrap();
    let mut operator = site.cluster.command("thorq-operator", &args);
    let _operator = Stopper(operator.env("KUBECONFIG", file).stderr(Stdio::null()).spawn().unwrap());
    wait_until("the defaults", || site.resource("projectshares", "default")["spec"]["share"] == 1.0);

    site.declare("WorkerPool", "default", "policy: FIFO_STRICT").unwrap();
    apply();
    assert_eq!(site.resource("workerpools", "default")["spec"]["policy"], "FIFO_STRICT");
}

#[test]
fn the_certificate_is_renewed_and_no_job_is_refused_meanwhile() {
    let site = Site::new(cluster_with(0, &["certificate.lifetime=18s"]), "rotation", &[]);
    let mut certificates = std::collections::BTreeSet::new();
    wait_until("two renewals", || {
        site.cluster
            .post("/apis/batch/v1/namespaces/rotation/jobs?dryRun=All", site.job("trial", 1, 1).manifest());
        let secret = site.cluster.get("/api/v1/namespaces/thorq-system/secrets/thorq-webhook");
        certificates.insert(secret["data"]["tls.crt"].to_string());
        certificates.len() == 3
    });
    site.cluster.patch("/api/v1/namespaces/thorq-system/secrets/thorq-webhook", &yaml("data: null"));
    let until = std::time::Instant::now() + std::time::Duration::from_secs(4);
    while std::time::Instant::now() < until {
        site.cluster
            .post("/apis/batch/v1/namespaces/rotation/jobs?dryRun=All", site.job("trial", 1, 1).manifest());
    }
}
