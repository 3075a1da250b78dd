//! How long from an urgent job's submission until its victim is suspended, beside the time until the same
//! job is bound where there is room.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{Stream, StreamExt};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use thorq_e2e::harness::{Cluster, Site, wait_until};
use thorq_runtime::watch::{Change, watch};

const ROUNDS: usize = 21;
const TARGET: Duration = Duration::from_millis(250);

/// Submits a job, and waits until `changes` shows an object whose name begins with `name` as wanted.
fn time_until(
    site: &Site,
    job: &serde_json::Value,
    changes: &mut (impl Stream<Item = Change<bool>> + Unpin),
    name: &str,
) -> Duration {
    let began = Instant::now();
    site.cluster.post(&format!("/apis/batch/v1/namespaces/{}/jobs", site.name), job);
    loop {
        if let Some(Change::Set(key, Some(true))) = site.cluster.runtime.block_on(changes.next())
            && key.name.starts_with(name)
        {
            return began.elapsed();
        }
    }
}

fn main() {
    let site = Site::new(Arc::new(Cluster::start(env!("CARGO_BIN_EXE_thorq-local"), 0)), "bench", &[]);
    site.add_node(1, 8, "metadata: {labels: {local.thorq.dev/simulated: 'true'}}");
    site.edit("workerpools", "preemption: {reasons: [Priority]}");
    let (client, all) = (&site.cluster.client, kube::runtime::watcher::Config::default);
    let mut bindings = watch(Api::namespaced(client.clone(), "bench"), all(), |pod: Pod| {
        Some(pod.spec?.node_name.is_some())
    });
    let mut suspensions =
        watch(Api::namespaced(client.clone(), "bench"), all(), |job: Job| job.spec?.suspend);
    let (mut starts, mut stops) = (Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        let (victim, urgent) = (format!("victim-{round}-x"), format!("urgent-{round}-x"));
        let job = |name| site.job(name, 1, 8).simulated("seconds", "3600");
        let low = job(&victim).annotation("preemptible", "restart").label("priority", "low");
        starts.push(time_until(&site, low.manifest(), &mut bindings, &victim));
        std::thread::sleep(Duration::from_millis(1500));
        stops.push(time_until(
            &site,
            job(&urgent).label("priority", "highest").manifest(),
            &mut suspensions,
            &victim,
        ));
        site.runs(&urgent, 1);
        site.kubectl("delete jobs --all --cascade=foreground").unwrap();
        wait_until("the pods to go", || site.list("pods").is_empty());
    }
    [&mut starts, &mut stops].into_iter().for_each(|times| times.sort());
    let (median, worst) = (stops[ROUNDS / 2], stops[ROUNDS - 1]);
    let verdict = if median < TARGET { "met" } else { "MISSED" };
    println!("From an urgent job's submission to its victim's suspension; {ROUNDS} rounds");
    println!("  median {median:.1?}, worst {worst:.1?} (target {TARGET:?}: {verdict})");
    println!(
        "  baseline, from a submission to its binding where there is room: median {:.1?}",
        starts[ROUNDS / 2]
    );
}
