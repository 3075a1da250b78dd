//! The real Dask operator, with its own CRDs.

use std::process::{Command, Stdio};

use serde_json::{Value, json};
use thorq_e2e::harness::{Site, Stopper, wait_until, yaml};

use super::manifests::template;
use super::{advice, get, row, site};
use crate::{SIMULATED, fetched, has};

fn install_crds(site: &Site) {
    let package = fetched("clients").join("../lib/python3.11/site-packages/dask_kubernetes");
    let crds = package.join("operator/deployment/helm/dask-kubernetes-operator/crds");
    site.kubectl(&format!("create -f {}", crds.display())).unwrap();
    wait_until("the CRDs", || site.kubectl("get daskjobs").is_ok());
}

/// It runs as the ServiceAccount that Dask's own chart gives it.
fn start_operator(site: &Site) -> Stopper {
    let kubectl = |args: &str| site.cluster.run("kubectl", &args.split(' ').collect::<Vec<_>>(), "").unwrap();
    let account = "dask-kubernetes-operator-1700000000";
    kubectl("create namespace dask-operator");
    kubectl(&format!("-n dask-operator create serviceaccount {account}"));
    kubectl(&format!(
        "create clusterrolebinding dask --clusterrole=cluster-admin --serviceaccount=dask-operator:{account}"
    ));
    let mut config = yaml(&std::fs::read_to_string(site.cluster.path("kubeconfig")).unwrap());
    config["users"][0]["user"]["token"] =
        json!(kubectl(&format!("-n dask-operator create token {account}")).trim());
    let kubeconfig = site.cluster.path("state/dask.kubeconfig");
    std::fs::write(&kubeconfig, config.to_string()).unwrap();

    let mut kopf = Command::new(fetched("clients").join("kopf"));
    kopf.env_clear().env("KUBECONFIG", kubeconfig).env("HOME", site.cluster.path("state/home"));
    kopf.args([
        "run",
        "-m",
        "dask_kubernetes.operator.controller",
        "--standalone",
        "--namespace",
        &site.name,
    ]);
    Stopper(kopf.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
}

/// Its workers ask for nothing, and so get their queue's GPU.
fn dask_job(name: &str, workers: u32) -> Value {
    let service = |role: &str| json!({"metadata": {"labels": {"job": name}}, "spec": {"containers": [{"name": role, "image": "dask.invalid/dask"}]}});
    let (mut scheduler, mut worker) = (service("scheduler"), service("worker"));
    scheduler["service"] = json!({"ports": [{"name": "tcp-comm", "port": 8786}]});
    worker["replicas"] = json!(workers);
    let labels =
        json!({"thorq.dev/queue": "dask", "thorq.dev/priority": "low", "thorq.dev/task-group": "both"});
    json!({
        "apiVersion": "kubernetes.dask.org/v1", "kind": "DaskJob", "metadata": {"name": name, "labels": labels},
        "spec": {"job": template(name, 1, 3600), "cluster": {"spec": {"scheduler": scheduler, "worker": worker}}},
    })
}

#[test]
fn twelve_gpu_workers_take_turns_under_a_limit_of_eight() {
    let site = site("dask", &[]);
    site.add_node(1, 32, &format!("{SIMULATED}, status: {{allocatable: {{nvidia.com/gpu: '16'}}}}"));
    site.edit("thorqueues", "worker: {cpus: 1, memory: 1Gi, resources: {nvidia.com/gpu: 1}}");
    // A GPU is 10 units and a CPU is 1, so this fits eight workers and two runners.
    site.declare("ProjectShare", "dask", "namespaces: [dask], limit: 90").unwrap();
    site.declare("TaskGroup", "both", "").unwrap();
    site.ready("projectshares", "dask");
    install_crds(&site);
    let too_wide = site.apply(&dask_job("wide", 12).to_string()).unwrap_err();
    has(&too_wide, &["spec.cluster.spec.worker.replicas", "at most 8 pods"]);
    for name in ["first", "second"] {
        site.apply(&dask_job(name, 6).to_string()).unwrap();
    }
    let waiting = row(&site, "second", |row| row["expectedStart"].is_string());
    assert_eq!(json!([waiting["kind"], waiting["pods"], site.list("pods")]), json!(["DaskJob", 8, []]));

    let _operator = start_operator(&site);
    site.runs("first", 8);
    wait_until("the second's pods", || site.pods("second").len() == 8);
    site.waits("second", "the limit of project dask");
    assert_eq!(site.report("queue").as_array().unwrap().len(), 2);
    // Dask's Deployments select their pods by the DaskJob's labels, so those pods must keep the old one.
    site.thorq("priority daskjob/second medium").unwrap();
    row(&site, "second", |row| row["priority"] == "medium");

    for name in ["first", "second"] {
        site.runs(name, 8);
        assert_eq!(site.pods(name).len(), 8);
        let runner = get(&site, &format!("pod/{name}-runner"));
        wait_until("the runner to run", || {
            get(&site, &format!("daskjob/{name}"))["status"]["startTime"].is_string()
        });
        site.set_status(&runner, &json!({"phase": "Succeeded"}));
        let advice = advice(&site, &format!("daskjob/{name}"));
        assert_eq!(json!([advice["recommended"], advice["podSets"][2]["pods"]]), json!(["dask", 6]));
    }
    wait_until("both to be counted", || site.resource("taskgroups", "both")["status"]["succeeded"] == 2);
}
