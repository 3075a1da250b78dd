//! A namespace, a pool and a queue that one test has to itself.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Cluster, JobBuilder, merge, wait_for, wait_until, yaml};
use crate::local::node_manifest;

/// All three have the site's name.
pub struct Site {
    /// The cluster that it is on.
    pub cluster: Arc<Cluster>,
    /// Its name.
    pub name: String,
}

impl Site {
    /// A site whose nodes have these numbers of CPUs. No kubelet looks after them.
    pub fn new(cluster: Arc<Cluster>, name: &str, nodes: &[u32]) -> Self {
        let site = Self { cluster, name: name.into() };
        site.cluster.post("/api/v1/namespaces", &json!({"metadata": {"name": name}}));
        let pool =
            site.manifest("WorkerPool", name, &format!("nodeSelector: {{matchLabels: {{site: {name}}}}}"));
        let queue = site.manifest(
            "ThorQueue",
            name,
            &format!("pool: {name}, workers: 8, worker: {{cpus: 8, memory: 1Gi}}"),
        );
        site.apply(&format!("{pool}\n---\n{queue}")).unwrap();
        nodes.iter().zip(1..).for_each(|(&cpus, number)| site.add_node(number, cpus, ""));
        site
    }

    /// One of thorq's resources. `spec` is the inside of a YAML flow mapping, as all such are here.
    pub fn manifest(&self, kind: &str, name: &str, spec: &str) -> String {
        format!(
            "{{apiVersion: thorq.dev/v1alpha1, kind: {kind}, metadata: {{name: {name}}}, spec: {{{spec}}}}}"
        )
    }

    /// Applies one of thorq's resources.
    pub fn declare(&self, kind: &str, name: &str, spec: &str) -> Result<String, String> {
        self.apply(&self.manifest(kind, name, spec))
    }

    /// The name of its node with this number.
    pub fn node(&self, number: u32) -> String {
        format!("{}-{number}", self.name)
    }

    /// Adds a node, with `more` laid over its manifest.
    pub fn add_node(&self, number: u32, cpus: u32, more: &str) {
        let mut node = node_manifest(&self.node(number), cpus);
        node["metadata"]["labels"]["site"] = json!(self.name);
        merge(&mut node, more);
        self.cluster.post("/api/v1/nodes", &node);
        let taints = json!({"spec": {"taints": node["spec"]["taints"]}});
        self.cluster.patch(&format!("/api/v1/nodes/{}", self.node(number)), &taints);
    }

    /// Runs kubectl in its namespace. The arguments are split at spaces.
    pub fn kubectl(&self, args: &str) -> Result<String, String> {
        self.run("kubectl", args, "")
    }

    /// Runs the `thorq` command in the same way.
    pub fn thorq(&self, args: &str) -> Result<String, String> {
        self.run("thorq", args, "")
    }

    /// What it prints with `-o json`.
    pub fn report(&self, args: &str) -> Value {
        serde_json::from_str(&self.thorq(&format!("{args} -o json")).unwrap()).unwrap()
    }

    pub(super) fn run(&self, program: &str, args: &str, input: &str) -> Result<String, String> {
        self.cluster.run(
            program,
            &[&["-n", &self.name], &args.split(' ').collect::<Vec<_>>()[..]].concat(),
            input,
        )
    }

    /// The priority in a Job's label.
    pub fn level(&self, job: &str) -> Value {
        self.get_job(job)["metadata"]["labels"]["thorq.dev/priority"].take()
    }

    /// `kubectl apply`.
    pub fn apply(&self, manifests: &str) -> Result<String, String> {
        // Text that begins with a brace would be taken for JSON.
        self.run("kubectl", "apply -f -", &format!("---\n{manifests}"))
    }

    /// Changes the spec of its queue or pool, and waits until the planner has seen that.
    pub fn edit(&self, plural: &str, spec: &str) {
        let path = format!("/apis/thorq.dev/v1alpha1/{plural}/{}", self.name);
        self.cluster.patch(&path, &yaml(&format!("spec: {{{spec}}}")));
        self.ready(plural, &self.name);
    }

    /// One of thorq's resources.
    pub fn resource(&self, plural: &str, name: &str) -> Value {
        let scope = if ["taskgroups", "jobprofiles"].contains(&plural) {
            format!("namespaces/{}/", self.name)
        } else {
            String::new()
        };
        self.cluster.get(&format!("/apis/thorq.dev/v1alpha1/{scope}{plural}/{name}"))
    }

    /// Its `Ready` condition, once that is current.
    pub fn ready(&self, plural: &str, name: &str) -> Value {
        wait_for(&format!("the condition of {name}"), || {
            let object = self.resource(plural, name);
            let condition = &object["status"]["conditions"][0];
            (condition["observedGeneration"] == object["metadata"]["generation"]).then(|| condition.clone())
        })
    }

    /// Begins a Job of `pods` pods of `cpus` CPUs each, in its queue.
    pub fn job(&self, name: &str, pods: u32, cpus: u32) -> JobBuilder<'_> {
        JobBuilder::new(self, name, pods, cpus)
    }

    /// A Job as it is now.
    pub fn get_job(&self, name: &str) -> Value {
        self.cluster.get(&format!("/apis/batch/v1/namespaces/{}/jobs/{name}", self.name))
    }

    /// The unfinished pods of a job that [`Site::job`] made.
    pub fn pods(&self, job: &str) -> Vec<Value> {
        let unfinished = "fieldSelector=status.phase!%3DSucceeded,status.phase!%3DFailed";
        self.list(&format!("pods?labelSelector=job%3D{job}&{unfinished}"))
    }

    /// The nodes that those are bound to, sorted.
    pub fn nodes_of(&self, job: &str) -> Vec<String> {
        let pods = self.pods(job);
        let mut nodes: Vec<_> =
            pods.iter().filter_map(|pod| pod["spec"]["nodeName"].as_str().map(String::from)).collect();
        nodes.sort();
        nodes
    }

    /// Waits until so many pods of `job` are bound, and returns their nodes.
    #[track_caller]
    pub fn runs(&self, job: &str, pods: usize) -> Vec<String> {
        wait_for(&format!("{job} to run {pods} pods"), || {
            Some(self.nodes_of(job)).filter(|nodes| nodes.len() == pods)
        })
    }

    /// Waits until `job` is told that it waits for a reason with these words; none of it is bound.
    #[track_caller]
    pub fn waits(&self, job: &str, words: &str) {
        self.event(job, "Waiting", words);
        self.is_unbound(job);
    }

    /// Asserts that no pod of `job` is bound.
    #[track_caller]
    pub fn is_unbound(&self, job: &str) {
        assert_eq!(self.nodes_of(job), [""; 0], "{job} should be waiting");
    }

    /// The messages of an object's events with this reason.
    pub fn events(&self, name: &str, reason: &str) -> Vec<String> {
        let events =
            self.list(&format!("events?fieldSelector=involvedObject.name%3D{name},reason%3D{reason}"));
        events.iter().filter_map(|event| event["message"].as_str().map(String::from)).collect()
    }

    /// Waits for an event with these words.
    #[track_caller]
    pub fn event(&self, name: &str, reason: &str, words: &str) {
        let what = format!("{name} to get the event {reason} with {words:?}");
        wait_until(&what, || self.events(name, reason).iter().any(|message| message.contains(words)));
    }

    /// Sets a pod's status, as its kubelet would.
    pub fn set_status(&self, pod: &Value, status: &Value) {
        let name = pod["metadata"]["name"].as_str().unwrap();
        self.cluster.patch(
            &format!("/api/v1/namespaces/{}/pods/{name}/status", self.name),
            &json!({"status": status}),
        );
    }

    /// Lets the bound pods of `job` succeed.
    pub fn finish(&self, job: &str) {
        for pod in self.pods(job).iter().filter(|pod| pod["spec"]["nodeName"].is_string()) {
            self.set_status(pod, &json!({"phase": "Succeeded"}));
        }
    }

    /// The objects of the core group that `query`, such as `pods?labelSelector=a`, selects in its namespace.
    pub fn list(&self, query: &str) -> Vec<Value> {
        let list = self.cluster.get(&format!("/api/v1/namespaces/{}/{query}", self.name));
        list["items"].as_array().cloned().unwrap_or_default()
    }
}

/// A failed test shows what the cluster had to say.
impl Drop for Site {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for command in ["get jobs,pods -o wide", "get events --sort-by=.metadata.resourceVersion"] {
                eprintln!("{}", self.kubectl(command).unwrap_or_else(|error| error));
            }
            for log in ["logs/operator.log", "logs/extender.log"] {
                eprintln!("{log}:\n{}", std::fs::read_to_string(self.cluster.path(log)).unwrap_or_default());
            }
        }
    }
}
