//! thorq on a real control plane. Only the kubelet is simulated, or played by the test.

mod accounting;
mod admission;
mod advice;
mod auto;
mod autoscaling;
mod backfill;
mod browser;
mod bursts;
mod capacity;
mod chart;
mod command_line;
mod controls;
mod dashboard;
mod departments;
mod devices;
mod faults;
mod gangs;
mod groups;
mod history;
mod hpcc;
mod lifecycle;
mod loopholes;
mod manual;
mod metrics;
mod namespaces;
mod other_webhooks;
mod outages;
mod permissions;
mod plan_api;
mod plugins;
mod prediction;
mod preemption;
mod priorities;
mod proxies;
mod queues;
mod release;
mod resources;
mod runs;
mod shares;
mod submit;
mod suspended;
mod topology;
mod upgrade;
mod volumes;
mod why;
mod windows;
mod workloads;

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use thorq_e2e::harness::{Cluster, Site, fetched};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
/// For [`Site::add_node`]: a node that the simulated kubelet looks after.
const SIMULATED: &str = "metadata: {labels: {local.thorq.dev/simulated: 'true'}}";

/// A cluster for a test that stops processes, or that every queue in the cluster would affect.
fn own_cluster(simulated_nodes: u32) -> Cluster {
    Cluster::start(env!("CARGO_BIN_EXE_thorq-local"), simulated_nodes)
}

fn cluster_with(simulated_nodes: u32, values: &[&str]) -> Arc<Cluster> {
    Arc::new(Cluster::start_with(env!("CARGO_BIN_EXE_thorq-local"), simulated_nodes, values))
}

/// A site on the cluster that the running tests share. The last one to end stops it.
fn site(name: &str, nodes: &[u32]) -> Site {
    static SHARED: Mutex<Weak<Cluster>> = Mutex::new(Weak::new());
    let mut shared = SHARED.lock();
    let cluster = shared.upgrade().unwrap_or_else(|| Arc::new(own_cluster(0)));
    *shared = Arc::downgrade(&cluster);
    drop(shared);
    Site::new(cluster, name, nodes)
}

fn own_site(nodes: &[u32]) -> Site {
    Site::new(Arc::new(own_cluster(0)), "own", nodes)
}

#[track_caller]
fn has(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "expected {parts:?} in: {text}");
}
