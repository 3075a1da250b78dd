//! Workloads of other kinds than Job. Spark and Dask are the real programs. The other kinds have
//! stand-ins for their controllers, and CRDs that check nothing.

mod controls;
mod dask;
mod kinds;
mod manifests;
mod spark;
mod stand_ins;
mod trust;

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use serde_json::Value;
use thorq_e2e::harness::{Cluster, Site, wait_for};

use crate::{SIMULATED, cluster_with};

/// A kind that only the chart's values tell thorq of.
const SIMULATION: [&str; 10] = [
    "group=example.com",
    "version=v1",
    "resource=simulations",
    "kind=Simulation",
    "controllerUsers[0]=simulator",
    "suspend=spec.paused",
    "podSets[0].template=spec.solver",
    "podSets[0].count=spec.size",
    "succeeded[0].path=status.phase",
    "succeeded[0].values[0]=Done",
];

/// The CRDs are installed after thorq.
fn start_cluster() -> Arc<Cluster> {
    let values = SIMULATION.map(|value| format!("workloads.extra[0].{value}"));
    let cluster = cluster_with(0, &values.each_ref().map(String::as_str));
    stand_ins::install_crds(&cluster);
    cluster
}

/// A site with simulated nodes of these sizes, on a cluster that these tests share.
fn site(name: &str, nodes: &[u32]) -> Site {
    static SHARED: Mutex<Weak<Cluster>> = Mutex::new(Weak::new());
    let mut shared = SHARED.lock();
    let cluster = shared.upgrade().unwrap_or_else(start_cluster);
    *shared = Arc::downgrade(&cluster);
    drop(shared);
    site_on(cluster, name, nodes)
}

fn site_on(cluster: Arc<Cluster>, name: &str, nodes: &[u32]) -> Site {
    let site = Site::new(cluster, name, &[]);
    site.edit("thorqueues", "worker: {memory: 4Gi}");
    nodes.iter().zip(1..).for_each(|(&cpus, number)| site.add_node(number, cpus, SIMULATED));
    site
}

/// An object as it is now, from a name such as `jobset/train`.
fn get(site: &Site, object: &str) -> Value {
    serde_json::from_str(&site.kubectl(&format!("get {object} -o json")).unwrap()).unwrap()
}

/// Waits for the row of `thorq queue` with this name, until it is as `is_ready` wants it.
#[track_caller]
fn row(site: &Site, name: &str, is_ready: impl Fn(&Value) -> bool) -> Value {
    wait_for(&format!("the row of {name}"), || {
        let rows = site.report("queue");
        rows.as_array()?.iter().find(|row| row["name"] == name && is_ready(row)).cloned()
    })
}

/// Waits until a finished job has its advice.
#[track_caller]
fn advice(site: &Site, object: &str) -> Value {
    site.report(&format!("advice {object} --wait --timeout 90s"))
}

/// One of thorq's stamps on an object.
fn stamp(object: &Value, name: &str) -> Value {
    let text = object["metadata"]["annotations"][format!("thorq.dev/{name}")].as_str();
    text.map(|text| serde_json::from_str(text).unwrap()).unwrap_or_default()
}
