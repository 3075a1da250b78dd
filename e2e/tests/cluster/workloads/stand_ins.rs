//! Stand-ins for other projects' controllers. Each makes the objects that the real one makes, with the
//! same owners, as the same user, and copies the same labels. None retries a pod that has failed.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Duration;

use serde_json::{Value, json};
use thorq_e2e::harness::{Cluster, Site, wait_until};

use super::manifests::replicated_job;

pub struct Kind {
    pub kind: &'static str,
    pub api_version: &'static str,
    /// What follows `system:serviceaccount:` in its controller's name, or the whole of another name.
    user: &'static str,
    suspend: &'static str,
}

const fn kind(
    kind: &'static str,
    api_version: &'static str,
    user: &'static str,
    suspend: &'static str,
) -> Kind {
    Kind { kind, api_version, user, suspend }
}

pub const KINDS: [Kind; 9] = [
    kind("JobSet", "jobset.x-k8s.io/v1alpha2", "jobset-system:jobset-controller-manager", "/spec/suspend"),
    kind("RayJob", "ray.io/v1", "default:kuberay-operator", "/spec/suspend"),
    kind("RayCluster", "ray.io/v1", "default:kuberay-operator", "/spec/suspend"),
    kind("PyTorchJob", "kubeflow.org/v1", "kubeflow:training-operator", "/spec/runPolicy/suspend"),
    kind("TFJob", "kubeflow.org/v1", "kubeflow:training-operator", "/spec/runPolicy/suspend"),
    kind("MPIJob", "kubeflow.org/v2beta1", "mpi-operator:mpi-operator", "/spec/runPolicy/suspend"),
    kind(
        "TrainJob",
        "trainer.kubeflow.org/v1alpha1",
        "kubeflow-system:kubeflow-trainer-controller-manager",
        "/spec/suspend",
    ),
    kind(
        "SparkApplication",
        "sparkoperator.k8s.io/v1beta2",
        "spark-operator:spark-operator-controller",
        "/spec/suspend",
    ),
    kind("Simulation", "example.com/v1", "simulator", "/spec/paused"),
];

fn path(api_version: &str, kind: &str, namespace: &str) -> String {
    let root = if api_version == "v1" { "api" } else { "apis" };
    format!("/{root}/{api_version}/namespaces/{namespace}/{}s", kind.to_lowercase())
}

pub fn install_crds(cluster: &Cluster) {
    for Kind { kind, api_version, .. } in KINDS {
        let ((group, version), plural) =
            (api_version.split_once('/').unwrap(), format!("{}s", kind.to_lowercase()));
        let schema =
            json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let version = json!({"name": version, "served": true, "storage": true, "schema": schema, "subresources": {"status": {}}});
        let metadata = json!({"name": format!("{plural}.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved"}});
        let spec = json!({"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]});
        cluster.post(
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
            &json!({"metadata": metadata, "spec": spec}),
        );
    }
    for Kind { kind, api_version, .. } in KINDS {
        wait_until("the CRD", || !cluster.get(&path(api_version, kind, "default")).is_null());
    }
}

/// They look after one namespace, until this is dropped.
pub struct Controllers(Option<(mpsc::Sender<()>, JoinHandle<()>)>);

impl Controllers {
    pub fn start(site: &Site, kinds: &[&str]) -> Self {
        let kinds: Vec<_> = KINDS.iter().filter(|known| kinds.contains(&known.kind)).collect();
        let (stop, stopped) = mpsc::channel();
        let place = Place { cluster: site.cluster.clone(), namespace: site.name.clone() };
        let run = move || {
            while stopped.recv_timeout(Duration::from_millis(250)) == Err(RecvTimeoutError::Timeout) {
                kinds.iter().for_each(|kind| place.reconcile_all(kind));
            }
        };
        Self(Some((stop, std::thread::spawn(run))))
    }
}

impl Drop for Controllers {
    fn drop(&mut self) {
        let (stop, thread) = self.0.take().unwrap();
        drop(stop);
        let _ = thread.join();
    }
}

struct Place {
    cluster: Arc<Cluster>,
    namespace: String,
}

/// One workload, as its controller sees it.
struct Owner<'a> {
    place: &'a Place,
    user: String,
    object: &'a Value,
    is_suspended: bool,
}

impl Place {
    fn reconcile_all(&self, kind: &Kind) {
        let all = path(kind.api_version, kind.kind, &self.namespace);
        let user = if kind.user.contains(':') {
            format!("system:serviceaccount:{}", kind.user)
        } else {
            kind.user.into()
        };
        for object in self.cluster.get(&all)["items"].as_array().into_iter().flatten() {
            if !object["status"].is_null() || !object["metadata"]["deletionTimestamp"].is_null() {
                continue;
            }
            let is_suspended = object.pointer(kind.suspend) == Some(&json!(true));
            let owner = Owner { place: self, user: user.clone(), object, is_suspended };
            if let Some(status) = owner.reconcile(kind.kind) {
                let own = format!("{all}/{}/status", owner.name());
                let _ = self.cluster.request_as(&user, "PATCH", &own, &json!({"status": status}));
            }
        }
    }
}

fn condition(name: &str) -> Value {
    json!({"conditions": [{"type": name, "status": "True"}]})
}

fn has_condition(object: &Value, name: &str) -> bool {
    object["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten()
        .any(|each| each["type"] == name && each["status"] == "True")
}

fn all_are(pods: &[Value], phase: &str) -> bool {
    pods.iter().all(|pod| pod["status"]["phase"] == phase)
}

impl Owner<'_> {
    fn name(&self) -> &str {
        self.object["metadata"]["name"].as_str().unwrap()
    }

    /// Returns the workload's final status, once it has succeeded.
    fn reconcile(&self, kind: &str) -> Option<Value> {
        let spec = &self.object["spec"];
        match kind {
            "JobSet" => self.job_set().then(|| condition("Completed")),
            "TrainJob" => {
                let nodes = spec["trainer"]["numNodes"].as_u64()? as u32;
                let jobs = [replicated_job("node", nodes, spec["runtimeRef"]["template"].clone())];
                let child = self.suspendable(
                    "jobset.x-k8s.io/v1alpha2",
                    "JobSet",
                    self.name(),
                    json!({"spec": {"replicatedJobs": jobs}}),
                );
                has_condition(&child, "Completed").then(|| condition("Complete"))
            }
            "RayJob" => {
                self.ray_job().then(|| json!({"jobDeploymentStatus": "Complete", "jobStatus": "SUCCEEDED"}))
            }
            "RayCluster" => {
                self.pods("head", 1, &spec["headGroupSpec"]["template"]);
                for group in spec["workerGroupSpecs"].as_array()? {
                    self.pods(
                        "worker",
                        group["replicas"].as_u64()? * group["numOfHosts"].as_u64()?,
                        &group["template"],
                    );
                }
                None
            }
            "PyTorchJob" | "TFJob" => {
                let roles = spec.get("pytorchReplicaSpecs").or(spec.get("tfReplicaSpecs"))?.as_object()?;
                let pods = roles.iter().flat_map(|(role, spec)| self.replicas(&role.to_lowercase(), spec));
                all_are(&pods.collect::<Vec<_>>(), "Succeeded").then(|| condition("Succeeded"))
            }
            "MPIJob" => {
                self.replicas("worker", &spec["mpiReplicaSpecs"]["Worker"]);
                let launcher = json!({"spec": {"template": spec["mpiReplicaSpecs"]["Launcher"]["template"]}});
                let launcher =
                    self.suspendable("batch/v1", "Job", &format!("{}-launcher", self.name()), launcher);
                has_condition(&launcher, "Complete").then(|| condition("Succeeded"))
            }
            "SparkApplication" => self.spark().then(|| json!({"applicationState": {"state": "COMPLETED"}})),
            _ => all_are(&self.pods("solver", spec["size"].as_u64()?, &spec["solver"]), "Succeeded")
                .then(|| json!({"phase": "Done"})),
        }
    }

    fn job_set(&self) -> bool {
        let mut are_all_complete = true;
        for job in self.object["spec"]["replicatedJobs"].as_array().unwrap() {
            if job.get("dependsOn").is_some() && !are_all_complete {
                return false;
            }
            let name = format!("{}-{}-0", self.name(), job["name"].as_str().unwrap());
            are_all_complete &= has_condition(
                &self.suspendable("batch/v1", "Job", &name, job["template"].clone()),
                "Complete",
            );
        }
        are_all_complete
    }

    /// Its RayCluster gets all its labels and annotations, and its submitter none.
    fn ray_job(&self) -> bool {
        let metadata = &self.object["metadata"];
        let copied = json!({"labels": metadata["labels"], "annotations": metadata["annotations"]});
        let cluster = json!({"metadata": copied, "spec": self.object["spec"]["rayClusterSpec"]});
        let name = format!("{}-cluster", self.name());
        self.while_resumed("ray.io/v1", "RayCluster", &name, cluster.clone());
        let head =
            self.place.cluster.get(&format!("{}/{name}-head-0", path("v1", "Pod", &self.place.namespace)));
        if head["status"]["phase"] != "Running" {
            return false;
        }
        let container = json!({"name": "ray-job-submitter", "image": "ray", "resources": {"requests": {"cpu": "500m", "memory": "200Mi"}}});
        let mut template = json!({"metadata": {"labels": {"job": self.name()}}, "spec": {"restartPolicy": "Never", "containers": [container]}});
        // A test says on the RayJob how long its submitter is to run.
        if let Some(seconds) = metadata["annotations"].get("local.thorq.dev/seconds") {
            template["metadata"]["annotations"] = json!({"local.thorq.dev/seconds": seconds});
        }
        let is_done = has_condition(
            &self.while_resumed("batch/v1", "Job", self.name(), json!({"spec": {"template": template}})),
            "Complete",
        );
        if is_done {
            Owner { is_suspended: true, user: self.user.clone(), ..*self }.while_resumed(
                "ray.io/v1",
                "RayCluster",
                &name,
                cluster,
            );
        }
        is_done
    }

    /// It is the driver that makes the executors, as a user of its own.
    fn spark(&self) -> bool {
        let pod = |role: &str| {
            let (own, mut labels) = (&self.object["spec"][role], self.object["metadata"]["labels"].clone());
            json_patch::merge(&mut labels, &own["labels"]);
            labels["spark-role"] = json!(role);
            let requests = json!({"cpu": own["cores"], "memory": "1408Mi"});
            let container = json!({"name": format!("spark-kubernetes-{role}"), "image": "spark", "resources": {"requests": requests}});
            json!({
                "metadata": {"labels": labels, "annotations": {"local.thorq.dev/seconds": own["seconds"].to_string()}},
                "spec": {"restartPolicy": "Never", "containers": [container]},
            })
        };
        let driver = self.pods("driver", 1, &pod("driver")).remove(0);
        if driver["status"]["phase"] == "Running" {
            let as_driver = Owner { user: "spark".into(), object: &driver, ..*self };
            as_driver.pods(
                "exec",
                self.object["spec"]["executor"]["instances"].as_u64().unwrap(),
                &pod("executor"),
            );
        }
        driver["status"]["phase"] == "Succeeded"
    }

    fn replicas(&self, role: &str, spec: &Value) -> Vec<Value> {
        self.pods(role, spec["replicas"].as_u64().unwrap(), &spec["template"])
    }

    fn pods(&self, role: &str, count: u64, template: &Value) -> Vec<Value> {
        let pod =
            |nth| self.while_resumed("v1", "Pod", &format!("{}-{role}-{nth}", self.name()), template.clone());
        (0..count).map(pod).collect()
    }

    /// A child that exists only while its owner is not suspended. Returns it as it is now, or null.
    fn while_resumed(&self, api_version: &str, kind: &str, name: &str, child: Value) -> Value {
        if !self.is_suspended {
            return self.child(api_version, kind, name, child);
        }
        let own = format!("{}/{name}", path(api_version, kind, &self.place.namespace));
        if !self.place.cluster.get(&own).is_null() {
            self.request("DELETE", &own, &json!({"propagationPolicy": "Background"}));
        }
        Value::Null
    }

    /// A child that is suspended whenever its owner is.
    fn suspendable(&self, api_version: &str, kind: &str, name: &str, mut child: Value) -> Value {
        child["spec"]["suspend"] = json!(self.is_suspended);
        let present = self.child(api_version, kind, name, child);
        if !present.is_null() && present["spec"]["suspend"] != self.is_suspended {
            let own = format!("{}/{name}", path(api_version, kind, &self.place.namespace));
            self.request("PATCH", &own, &json!({"spec": {"suspend": self.is_suspended}}));
        }
        present
    }

    /// Creates the child if it is missing.
    fn child(&self, api_version: &str, kind: &str, name: &str, mut child: Value) -> Value {
        let all = path(api_version, kind, &self.place.namespace);
        let present = self.place.cluster.get(&format!("{all}/{name}"));
        if present.is_null() {
            let owner = json!({"apiVersion": self.object["apiVersion"], "kind": self.object["kind"], "name": self.name(),
                "uid": self.object["metadata"]["uid"], "controller": true});
            let identity = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "ownerReferences": [owner]}});
            json_patch::merge(&mut child, &identity);
            self.request("POST", &all, &child);
        }
        present
    }

    /// A controller tries again on its next round, and a failed test shows why it had to.
    fn request(&self, method: &str, path: &str, body: &Value) {
        if let Err(error) = self.place.cluster.request_as(&self.user, method, path, body) {
            eprintln!("{method} {path}: {error}");
        }
    }
}
