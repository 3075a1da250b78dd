//! Simulated nodes, and a stand-in for their kubelet. It runs no container: it only moves pods
//! through Running to their end.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Container, Node, Pod};
use kube::api::{DeleteParams, Patch, Preconditions};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use thorq_crds::names::Meta;
use thorq_crds::requests;
use thorq_crds::task::Task;
use thorq_runtime::watch::{Change, Key, watch};
use thorq_runtime::write::{Kind, Target, Written};
use tokio::sync::watch as latest;

use super::statistics;

/// The label of the nodes that the stand-in looks after.
const SIMULATED: &str = "local.thorq.dev/simulated";
/// On a pod: how many seconds it runs, what it exits with, and what it leaves as its last words.
const SECONDS: &str = "local.thorq.dev/seconds";
const EXIT_CODE: &str = "local.thorq.dev/exit-code";
const MESSAGE: &str = "local.thorq.dev/termination-message";
const DEFAULT_SECONDS: f64 = 2.0;

/// A ready node with `cpus` CPUs. The API server adds the taint `not-ready`, which no controller
/// here removes.
pub fn node_manifest(name: &str, cpus: u32) -> Value {
    let size = json!({"cpu": cpus.to_string(), "memory": "32Gi", "ephemeral-storage": "1Ti", "pods": "110"});
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"}},
        "status": {
            "capacity": size,
            "allocatable": size,
            "conditions": [{"type": "Ready", "status": "True", "reason": "Simulated"}],
            "nodeInfo": {"kubeletVersion": "simulated"},
        },
    })
}

pub async fn add_nodes(admin: &Client, count: u32) -> Result<()> {
    let nodes: &Api<Node> = &Api::all(admin.clone());
    let add = |number| async move {
        let name = format!("simulated-{number}");
        let mut node: Node = serde_json::from_value(node_manifest(&name, 8))?;
        node.metadata.set_label(SIMULATED, "true");
        nodes.create(&Default::default(), &node).await?;
        nodes.patch(&name, &Default::default(), &Patch::Merge(json!({"spec": {"taints": null}}))).await?;
        Ok(())
    };
    futures::stream::iter(1..=count).map(Ok).try_for_each_concurrent(8, add).await
}

/// Looks after the pods of the nodes that carry the label, and no others.
pub async fn run(admin: Client) -> Result<()> {
    let present = statistics::Pods::default();
    let endpoint = json!({"status": {
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": statistics::serve(present.clone()).await?}},
    }});
    let ours = kube::runtime::watcher::Config::default().labels(SIMULATED);
    let mut nodes = watch(Api::<Node>::all(admin.clone()), ours, |_| Some(()));
    let bound = kube::runtime::watcher::Config::default().fields("spec.nodeName!=");
    let mut pods = watch(Api::<Pod>::all(admin.clone()), bound, Some);
    let (mut simulated, mut lives) = (HashSet::new(), HashMap::<Key, latest::Sender<Pod>>::new());
    loop {
        tokio::select! {
            biased;
            Some(change) = nodes.next() => match change {
                Change::Set(key, Some(())) if simulated.insert(key.name.clone()) => {
                    let (nodes, patch) = (Api::<Node>::all(admin.clone()), Patch::Merge(endpoint.clone()));
                    tokio::spawn(async move { nodes.patch_status(&key.name, &Default::default(), &patch).await });
                }
                Change::Set(key, None) => drop(simulated.remove(&key.name)),
                _ => {}
            },
            Some(change) = pods.next() => {
                let Change::Set(key, pod) = change else { continue };
                let node = |pod: &Pod| pod.spec.as_ref().and_then(|spec| spec.node_name.clone()).unwrap_or_default();
                let life = lives.remove(&key);
                present.lock().remove(&key);
                let Some(pod) = pod.filter(|pod| life.is_some() || simulated.contains(node(pod).as_str())) else { continue };
                let life = life.filter(|life| life.borrow().uid() == pod.uid()).unwrap_or_else(|| {
                    let (life, seen) = latest::channel(pod.clone());
                    tokio::spawn(live(admin.clone(), seen));
                    life
                });
                present.lock().insert(key.clone(), pod.clone());
                life.send_replace(pod);
                lives.insert(key, life);
            }
        }
    }
}

/// One pod's life. It ends when the pod is gone.
async fn live(admin: Client, mut seen: latest::Receiver<Pod>) {
    let (started, mut reported) = (Timestamp::now(), Value::Null);
    loop {
        let pod = seen.borrow_and_update().clone();
        let (status, left) = status_at(&pod, started, Timestamp::now());
        let done = async {
            if Task::of_pod(&pod).ending.is_none() && reported != status["phase"] {
                // A test may have ended the pod since it was seen, and an ended pod never runs again.
                let patch =
                    json!({"metadata": {"resourceVersion": pod.resource_version()}, "status": status});
                let written = Target::new(Kind::Pod, &pod.metadata).patch_status(&admin, patch).await?;
                anyhow::ensure!(written == Written::Done, "the pod has changed");
            }
            if pod.metadata.deletion_grace_period_seconds.is_some_and(|grace| grace > 0) {
                let only_this = Preconditions { uid: pod.uid(), resource_version: None };
                let pods: Api<Pod> = Api::namespaced(admin.clone(), &pod.namespace().unwrap_or_default());
                let params = DeleteParams::default().grace_period(0).preconditions(only_this);
                thorq_runtime::write::outcome(pods.delete(&pod.name_any(), &params).await)?;
            }
            anyhow::Ok(())
        };
        let pause = if done.await.is_ok() {
            reported = status["phase"].clone();
            left
        } else {
            Duration::from_secs(1)
        };
        if let Ok(Err(_gone)) = tokio::time::timeout(pause, seen.changed()).await {
            return;
        }
    }
}

/// The pod's status, and how long until it changes by itself.
fn status_at(pod: &Pod, started: Timestamp, now: Timestamp) -> (Value, Duration) {
    let spec = pod.spec.clone().unwrap_or_default();
    let endless = spec.restart_policy.as_deref() == Some("Always");
    let stated = pod.metadata.annotation(SECONDS).and_then(|text| text.parse().ok());
    let slept = || spec.containers.iter().filter_map(sleep_seconds).reduce(f64::max);
    let natural = if endless { f64::INFINITY } else { stated.or_else(slept).unwrap_or(DEFAULT_SECONDS) };
    let allowed = spec.active_deadline_seconds.map_or(f64::INFINITY, |seconds| seconds as f64);
    let left = natural.min(allowed) - now.duration_since(started).as_secs_f64();
    let deleted = pod.metadata.deletion_timestamp.is_some();
    let running = left > 0.0 && !deleted;

    let own_code = pod.metadata.annotation(EXIT_CODE).and_then(|text| text.parse().ok());
    let limits = spec
        .containers
        .iter()
        .filter_map(|each| requests::amounts(&each.resources.as_ref()?.limits).remove(requests::MEMORY));
    let is_killed =
        limits.max().zip(statistics::working_set(pod)).is_some_and(|(limit, used)| used.0 > limit as u64);
    let own_code = own_code.unwrap_or(if is_killed { 137 } else { 0 });
    let code = if deleted || allowed < natural { 143 } else { own_code };
    let time = |at: Timestamp| at.strftime("%FT%TZ").to_string();
    let state = if running {
        json!({"running": {"startedAt": time(started)}})
    } else {
        let reason = match code {
            0 => "Completed",
            137 => "OOMKilled",
            _ => "Error",
        };
        let message = pod.metadata.annotation(MESSAGE);
        json!({"terminated": {"exitCode": code, "reason": reason, "message": message, "startedAt": time(started), "finishedAt": time(now)}})
    };
    let container = |each: &Container| json!({"name": each.name, "image": each.image, "imageID": "simulated", "ready": running, "restartCount": 0, "state": state});
    let status = json!({
        "phase": if running { "Running" } else if code == 0 { "Succeeded" } else { "Failed" },
        "reason": (!running && !deleted && allowed < natural).then_some("DeadlineExceeded"),
        "startTime": time(started),
        "conditions": [{"type": "PodScheduled", "status": "True"}, {"type": "Ready", "status": if running { "True" } else { "False" }}],
        "containerStatuses": spec.containers.iter().map(container).collect::<Vec<_>>(),
    });
    (status, Duration::from_secs_f64(if running { left.min(86_400.0) } else { 86_400.0 }))
}

/// The N of a `sleep N` in the container's command line.
fn sleep_seconds(container: &Container) -> Option<f64> {
    let line = container.command.iter().chain(&container.args).flatten();
    let mut words =
        line.flat_map(|part| part.split([' ', ';', '\n'])).skip_while(|word| !word.ends_with("sleep"));
    let argument = words.nth(1)?;
    argument.parse().ok().or_else(|| Some(thorq_crds::walltime::parse(argument).ok()?.0 as f64))
}
