//! The simulated kubelet's `/stats/summary` and `/containerLogs`. They have what pods' annotations give.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Container, Pod};
use parking_lot::Mutex;
use rustls::pki_types::PrivateKeyDer;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use serde_json::{Value, json};
use thorq_advisor::units::Bytes;
use thorq_crds::names::Meta;
use thorq_runtime::tls;
use thorq_runtime::watch::Key;
use tokio::net::TcpListener;
use warp::Filter;

/// On a pod: the working set of each of its containers, and how many CPUs each keeps busy.
const MEMORY: &str = "local.thorq.dev/memory";
const CPUS: &str = "local.thorq.dev/cpus";
/// On a pod: its log.
const LOG: &str = "local.thorq.dev/log";

/// The pods on simulated nodes.
pub type Pods = Arc<Mutex<HashMap<Key, Pod>>>;

pub fn working_set(pod: &Pod) -> Option<Bytes> {
    Bytes::parse(pod.metadata.annotation(MEMORY)?).ok()
}

/// Serves in the background, with a self-signed certificate as kubelets do by default. All simulated
/// nodes share the port that it returns.
pub async fn serve(pods: Pods) -> Result<u16> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let own = rcgen::generate_simple_self_signed(["127.0.0.1".into()])?;
    let key = PrivateKeyDer::Pkcs8(own.signing_key.serialize_der().into());
    let certificate = CertifiedKey::from_der(vec![own.cert.der().clone()], key, &tls::crypto())?;
    let of_logs = pods.clone();
    let log = move |namespace: String, name: String, _container: String, query: HashMap<String, String>| {
        let key = Key { namespace: namespace.into(), name: name.into() };
        of_logs.lock().get(&key).map(|pod| log_of(pod, query.contains_key("timestamps"))).unwrap_or_default()
    };
    let logs = warp::path!("containerLogs" / String / String / String).and(warp::query()).map(log);
    let summary = move || {
        warp::reply::json(&json!({"pods": pods.lock().values().filter_map(of_pod).collect::<Vec<_>>()}))
    };
    let (port, route) =
        (listener.local_addr()?.port(), warp::path!("stats" / "summary").map(summary).or(logs));
    tokio::spawn(tls::serve(
        listener,
        Arc::new(SingleCertAndKey::from(certificate)),
        route.boxed(),
        std::future::pending(),
    ));
    Ok(port)
}

/// All of it is written as the pod starts. By default it says that nothing is really run.
fn log_of(pod: &Pod, with_times: bool) -> String {
    let started = pod.status.as_ref().and_then(|status| status.start_time.as_ref());
    let time =
        if let (Some(time), true) = (started, with_times) { format!("{} ", time.0) } else { String::new() };
    let log = pod.metadata.annotation(LOG).unwrap_or("This node is simulated, and runs no container.");
    log.lines().map(|line| format!("{time}{line}\n")).collect()
}

fn of_pod(pod: &Pod) -> Option<Value> {
    let status = pod.status.as_ref().filter(|status| status.phase.as_deref() == Some("Running"))?;
    let (started, now, memory) = (status.start_time.as_ref()?.0, Timestamp::now(), working_set(pod)?);
    let cpus: f64 = pod.metadata.annotation(CPUS).and_then(|text| text.parse().ok()).unwrap_or(1.0);
    let container = |each: &Container| {
        json!({
            "name": each.name,
            "startTime": started,
            "cpu": {"time": now, "usageCoreNanoSeconds": (cpus * now.duration_since(started).as_nanos() as f64) as u64},
            "memory": {"time": now, "workingSetBytes": memory},
        })
    };
    let containers: Vec<_> = pod.spec.as_ref()?.containers.iter().map(container).collect();
    Some(json!({"podRef": {"uid": pod.metadata.uid}, "containers": containers}))
}
