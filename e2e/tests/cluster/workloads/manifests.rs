//! A small workload of each kind that has a stand-in.

use serde_json::{Value, json};
use thorq_e2e::harness::{Site, merge};

use super::stand_ins::KINDS;

/// A pod that asks for so many CPUs, and runs for so many seconds. Its label `job` names its workload.
pub fn template(job: &str, cpus: u32, seconds: u32) -> Value {
    let container =
        json!({"name": "main", "image": "busybox", "resources": {"requests": {"cpu": cpus.to_string()}}});
    json!({
        "metadata": {"labels": {"job": job}, "annotations": {"local.thorq.dev/seconds": seconds.to_string()}},
        "spec": {"restartPolicy": "Never", "containers": [container]},
    })
}

pub fn replicated_job(name: &str, pods: u32, template: Value) -> Value {
    json!({"name": name, "replicas": 1, "template": {"spec": {"parallelism": pods, "completions": pods, "template": template}}})
}

/// A workload in the site's queue.
pub fn workload(site: &Site, kind: &str, name: &str, spec: Value) -> Value {
    let api_version = KINDS.iter().find(|known| known.kind == kind).unwrap().api_version;
    let metadata = json!({"name": name, "labels": {"thorq.dev/queue": site.name}});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
}

/// One with a leader and two workers of 1 CPU each, which run for so many seconds. A RayJob has a
/// submitter too. `more` is laid over it.
pub fn small(site: &Site, kind: &str, name: &str, seconds: u32, more: &str) -> Value {
    let pod = || template(name, 1, seconds);
    let replicas = |count: u32| json!({"replicas": count, "template": pod()});
    let ray = json!({
        "headGroupSpec": {"template": template(name, 1, 3600)},
        "workerGroupSpecs": [{"groupName": "small", "replicas": 1, "numOfHosts": 2, "template": template(name, 1, 3600)}],
    });
    let spark =
        |count: u32| json!({"instances": count, "cores": 1, "labels": {"job": name}, "seconds": seconds});
    let spec = match kind {
        "JobSet" => {
            json!({"replicatedJobs": [replicated_job("leader", 1, pod()), replicated_job("workers", 2, pod())]})
        }
        "RayJob" => json!({"shutdownAfterJobFinishes": true, "rayClusterSpec": ray}),
        "RayCluster" => ray,
        "PyTorchJob" => json!({"pytorchReplicaSpecs": {"Master": replicas(1), "Worker": replicas(2)}}),
        "TFJob" => json!({"tfReplicaSpecs": {"Chief": replicas(1), "Worker": replicas(2)}}),
        "MPIJob" => json!({"mpiReplicaSpecs": {"Launcher": replicas(1), "Worker": replicas(2)}}),
        "TrainJob" => json!({"trainer": {"numNodes": 3}, "runtimeRef": {"template": pod()}}),
        "SparkApplication" => json!({"type": "Scala", "driver": spark(1), "executor": spark(2)}),
        _ => json!({"size": 3, "solver": pod()}),
    };
    let mut manifest = workload(site, kind, name, spec);
    merge(&mut manifest, more);
    manifest
}
