//! The object that is submitted, from flags or from a file.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use kube::api::PostParams;
use kube::core::{DynamicObject, Request};
use serde_json::{Value, json};
use thorq_advisor::units::{Bytes, parse_whole};
use thorq_crds::names::{Meta, annotation, label};
use thorq_crds::yaml;
use thorq_policy::Priority;
use thorq_runtime::write::Kind;

use crate::cluster::{Cluster, FIELD_MANAGER, valid_name};
use crate::trace::GPU;
use crate::{input, output, usage};

/// An array's further pods are created as these end, so that a large one does not fill the API server.
const MOST_PODS_OF_AN_ARRAY: u32 = 1000;
/// In seconds, for a job that is waited for.
const SHORTEST_TTL: u64 = 60;
/// A container with less memory is surely a number whose unit was forgotten.
const LEAST_MEMORY: Bytes = Bytes(1 << 20);

#[derive(clap::Args)]
#[command(next_help_heading = "The Job")]
pub struct JobFlags {
    /// The container's image
    #[arg(long, required_unless_present = "filename")]
    image: Option<String>,
    /// So many pods, which start together. Each has its number in $JOB_COMPLETION_INDEX
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    pods: Option<u32>,
    /// The same, but they start one by one, and one that fails does not stop the others
    #[arg(long, value_name = "N", conflicts_with = "pods", value_parser = clap::value_parser!(u32).range(1..=100_000))]
    array: Option<u32>,
    /// For each pod, such as 4 or 500m. With none of these three, a pod gets the size of its queue's worker
    #[arg(long, value_parser = cpus)]
    cpus: Option<String>,
    /// For each pod, such as 16Gi
    #[arg(long, value_parser = memory)]
    memory: Option<String>,
    /// For each pod, as nvidia.com/gpu
    #[arg(long, value_name = "N")]
    gpus: Option<u32>,
    /// A variable for the command; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = variable)]
    env: Vec<(String, String)>,
    /// What to run. Default: the image's own command
    #[arg(last = true)]
    command: Vec<String>,
}

/// These also go over what a file says.
#[derive(clap::Args)]
#[command(next_help_heading = "Its terms")]
pub struct TermFlags {
    /// Default: job- and some random letters
    #[arg(long, value_parser = valid_name)]
    name: Option<String>,
    /// Default: the default queue
    #[arg(long)]
    queue: Option<String>,
    /// The longest that it will run, such as 90m or 01:30:00. Default: its queue's
    #[arg(long, value_name = "TIME")]
    walltime: Option<String>,
    /// highest, very-high, high, medium, low, very-low or lowest
    #[arg(long)]
    priority: Option<Priority>,
    /// The jobs that it waits for, as in prep,failed:check
    #[arg(long, value_name = "JOB,...")]
    after: Option<String>,
    /// The time before which it does not start, as in 2027-01-09T08:00:00Z
    #[arg(long, value_name = "TIME")]
    not_before: Option<String>,
    /// The queues that it moves to, if it can start there and not in its own
    #[arg(long, value_name = "QUEUE,...")]
    fallback_queues: Option<String>,
    /// Keep its pods in one domain of this node label, such as one rack
    #[arg(long, value_name = "LABEL")]
    within: Option<String>,
    /// After waiting so long for one, take the tightest placement that there is
    #[arg(long, value_name = "TIME", requires = "within")]
    within_wait: Option<String>,
    /// Put it on hold
    #[arg(long)]
    hold: bool,
}

fn cpus(text: &str) -> Result<String, &'static str> {
    parse_whole(text)
        .ok()
        .filter(|&cpus| cpus > 0)
        .map(|_| text.into())
        .ok_or("give a number above zero, such as 4, 0.5 or 500m")
}

fn memory(text: &str) -> Result<String, &'static str> {
    Bytes::parse(text)
        .ok()
        .filter(|&size| size >= LEAST_MEMORY)
        .map(|_| text.into())
        .ok_or("give a size with its unit, such as 512Mi or 16Gi")
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("give NAME=VALUE")
}

/// Kubernetes expands `$(NAME)` in a command and in a variable, and takes `$$` for `$`.
fn verbatim(text: &str) -> String {
    let double = |(at, c): (usize, char)| {
        let is_special = c == '$' && text[at + 1..].starts_with(['$', '(']);
        std::iter::repeat_n(c, 1 + usize::from(is_special))
    };
    text.char_indices().flat_map(double).collect()
}

#[derive(Clone)]
pub struct Manifest {
    pub kind: Kind,
    /// It has its namespace.
    pub object: DynamicObject,
}

impl Manifest {
    pub fn of_flags(flags: &JobFlags, cluster: &Cluster) -> Result<Self> {
        let mut container = json!({"name": "main", "image": flags.image});
        if !flags.command.is_empty() {
            container["command"] = flags.command.iter().map(|word| verbatim(word)).collect();
        }
        container["env"] =
            flags.env.iter().map(|(name, value)| json!({"name": name, "value": verbatim(value)})).collect();
        let gpus = flags.gpus.filter(|&gpus| gpus > 0).map(|gpus| gpus.to_string());
        for (resource, amount) in [("cpu", &flags.cpus), ("memory", &flags.memory), (GPU, &gpus)] {
            let Some(amount) = amount else { continue };
            let parts = if resource == "cpu" { &["requests"][..] } else { &["requests", "limits"] };
            for part in parts {
                container["resources"][part][resource] = json!(amount);
            }
        }
        // With generateName all such jobs would be one workload, and be predicted from each other.
        let suffix: String = std::iter::repeat_with(fastrand::lowercase).take(8).collect();
        let mut job = json!({
            "apiVersion": "batch/v1", "kind": "Job",
            "metadata": {"name": format!("job-{suffix}"), "namespace": cluster.namespace},
            "spec": {"backoffLimit": 0, "template": {"spec": {"restartPolicy": "Never", "containers": [container]}}},
        });
        if let Some(pods) = flags.pods {
            json_patch::merge(
                &mut job["spec"],
                &json!({"completionMode": "Indexed", "completions": pods, "parallelism": pods}),
            );
        }
        if let Some(pods) = flags.array {
            let spec = json!({
                "completionMode": "Indexed", "completions": pods, "parallelism": pods.min(MOST_PODS_OF_AN_ARRAY),
                "backoffLimit": null, "backoffLimitPerIndex": 0,
            });
            json_patch::merge(
                &mut job,
                &json!({"metadata": {"annotations": {annotation::GANG_SIZE: "1"}}, "spec": spec}),
            );
        }
        Ok(Self { kind: Kind::Job, object: serde_json::from_value(job)? })
    }

    pub async fn read(path: &Path, cluster: &Cluster) -> Result<Self> {
        let (name, text) = (input::name(path), input::text(path, input::YAML)?);
        let document = match <[Value; 1]>::try_from(yaml::documents(&text).context(name.clone())?) {
            Ok([document]) => document,
            Err(all) => bail!("{name} has {} objects; give it one Job, pod or workload", all.len()),
        };
        let [version, kind] = ["apiVersion", "kind"].map(|key| document[key].as_str().unwrap_or_default());
        let kind = match (version, kind, cluster.kinds().await?.find(version, kind)) {
            (.., Some(workload)) => Kind::Workload(workload),
            ("batch/v1", "Job", _) => Kind::Job,
            ("v1", "Pod", _) => Kind::Pod,
            _ => bail!(
                "{name} has the apiVersion {version:?} and the kind {kind:?}; give it a Job, a pod or a workload that thorq knows"
            ),
        };
        let mut object: DynamicObject =
            serde_path_to_error::deserialize(document).map_err(|error| anyhow!("{name}: {error}"))?;
        let namespace = object.metadata.namespace.get_or_insert(cluster.namespace.clone());
        if cluster.names_namespace && *namespace != cluster.namespace {
            return Err(usage(&format!(
                "{name} is for namespace {namespace}, and not for {}",
                cluster.namespace
            )));
        }
        ensure!(valid_name(namespace).is_ok(), "{name}: {namespace:?} is not the name of a namespace");
        Ok(Self { kind, object })
    }

    pub fn set_terms(&mut self, flags: &TermFlags) {
        let on_template =
            self.object.data["spec"]["template"]["metadata"]["labels"][label::QUEUE].is_string();
        let meta = &mut self.object.metadata;
        meta.name = flags.name.clone().or(meta.name.take());
        match &flags.queue {
            Some(queue) => meta.set_label(label::QUEUE, queue),
            // An empty label asks for the default queue.
            None if meta.label(label::QUEUE).is_none() && !on_template => meta.set_label(label::QUEUE, ""),
            None => {}
        }
        flags.priority.iter().for_each(|level| meta.set_label(label::PRIORITY, level.as_str()));
        for (key, value) in [
            (annotation::WALLTIME, &flags.walltime),
            (annotation::AFTER, &flags.after),
            (annotation::NOT_BEFORE, &flags.not_before),
            (annotation::FALLBACK_QUEUES, &flags.fallback_queues),
            (annotation::WITHIN, &flags.within),
            (annotation::WITHIN_WAIT, &flags.within_wait),
            (annotation::HOLD, &flags.hold.then(|| "true".into())),
        ] {
            value.iter().for_each(|value| meta.set_annotation(key, value));
        }
    }

    pub fn namespace(&self) -> &str {
        self.object.metadata.namespace.as_deref().unwrap_or_default()
    }

    /// The object as the API server has stored it.
    pub async fn create(&self, cluster: &Cluster) -> Result<DynamicObject> {
        let params = PostParams { dry_run: false, field_manager: Some(FIELD_MANAGER.into()) };
        let requests = Request::new(self.kind.api(&cluster.client, self.namespace()).resource_url());
        cluster.write(requests.create(&params, serde_json::to_vec(&self.object)?)?).await
    }

    /// The object as the API server would store it.
    pub async fn dry_run(&self, cluster: &Cluster) -> kube::Result<DynamicObject> {
        let params = PostParams { dry_run: true, ..PostParams::default() };
        self.kind.api(&cluster.client, self.namespace()).create(&params, &self.object).await
    }

    /// Keeps a Job that has ended for long enough that its end and its logs can be read.
    pub fn outlive_its_end(&mut self) {
        let ttl = self.object.data.pointer_mut("/spec/ttlSecondsAfterFinished");
        if let Some(ttl) = ttl.filter(|ttl| ttl.as_u64().is_some_and(|seconds| seconds < SHORTEST_TTL)) {
            *ttl = json!(SHORTEST_TTL);
            output::note(&format!(
                "its ttlSecondsAfterFinished is raised to {SHORTEST_TTL}, so that its end can be seen"
            ));
        }
    }
}
