//! The extender protocol: kube-scheduler's `filter` and `bind`.

use std::collections::BTreeMap;
use std::sync::Arc;

use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use hyper_util::service::TowerToHyperService;
use serde::{Deserialize, Serialize};
use serde_json::json;
use thorq_runtime::process;
use thorq_runtime::watch::Key;
use thorq_runtime::write::{Kind, Target};
use tokio::net::TcpListener;
use tokio::sync::{Semaphore, mpsc, oneshot};
use warp::Filter;

use crate::messages::{Message, Verdict};

const MOST_BYTES: u64 = 16 << 20;
const FILES_FOR_THE_REST: u64 = 256;
/// With fewer connections left than this, the barrier is crowded.
const SPARE_CONNECTIONS: usize = 64;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct FilterArgs {
    pod: PodHeader,
    node_names: Vec<Arc<str>>,
}

#[derive(Deserialize)]
struct PodHeader {
    metadata: PodName,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodName {
    namespace: Arc<str>,
    name: Arc<str>,
    uid: Arc<str>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "PascalCase")]
struct FilterResult {
    node_names: Vec<Arc<str>>,
    failed_and_unresolvable_nodes: BTreeMap<Arc<str>, &'static str>,
    error: &'static str,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct BindArgs {
    pod_name: Arc<str>,
    pod_namespace: Arc<str>,
    #[serde(rename = "PodUID")]
    pod_uid: Arc<str>,
    node: Arc<str>,
}

/// Each `bind` call that is held keeps a connection open. kube-scheduler gets no more of those than
/// `open_files` leaves room for, so the probes, the watches and the writes always have some.
pub async fn serve(listener: TcpListener, planner: mpsc::Sender<Message>, open_files: u64) {
    let most = open_files.saturating_sub(FILES_FOR_THE_REST).clamp(2 * SPARE_CONNECTIONS as u64, 1 << 20);
    let free_connections = Arc::new(Semaphore::new(most as usize));
    let free = free_connections.clone();
    let calls_left = warp::any().map(move || free.available_permits());
    let post = warp::post().and(warp::body::content_length_limit(MOST_BYTES)).map(move || planner.clone());
    let filter = warp::path!("filter").and(post.clone()).and(warp::body::json()).then(filter);
    let bind = warp::path!("bind").and(post).and(calls_left).and(warp::body::json()).then(bind);
    let service = TowerToHyperService::new(warp::service(filter.or(bind)));
    while let Ok(permit) = free_connections.clone().acquire_owned().await {
        let (stream, service) = (process::accept(&listener).await, service.clone());
        tokio::spawn(async move {
            // It fails when kube-scheduler hangs up, which the planner notices by itself.
            let _ = auto::Builder::new(TokioExecutor::new())
                .serve_connection(TokioIo::new(stream), service)
                .await;
            drop(permit);
        });
    }
}

async fn filter(planner: mpsc::Sender<Message>, args: FilterArgs) -> warp::reply::Json {
    let (reply, verdict) = oneshot::channel();
    let offered: Arc<[_]> = args.node_names.into();
    let PodName { namespace, name, uid } = args.pod.metadata;
    let pod = Target { kind: Kind::Pod, key: Key { namespace, name }, uid };
    let _ = planner.send(Message::Filter { pod, offered: offered.clone(), reply }).await;
    let mut result = FilterResult::default();
    match verdict.await.unwrap_or(Verdict::Inactive) {
        Verdict::Use(node) => result.node_names.push(node),
        Verdict::Hold(why) => {
            result.failed_and_unresolvable_nodes.extend(offered.iter().map(|node| (node.clone(), why)))
        }
        // An error is tried again soon, where a refusal would wait for the cluster to change.
        Verdict::Inactive => result.error = "thorq's planner is not active yet",
    }
    warp::reply::json(&result)
}

async fn bind(planner: mpsc::Sender<Message>, calls_left: usize, args: BindArgs) -> warp::reply::Json {
    let (reply, outcome) = oneshot::channel();
    let pod = Target {
        kind: Kind::Pod,
        key: Key { namespace: args.pod_namespace, name: args.pod_name },
        uid: args.pod_uid,
    };
    if calls_left < SPARE_CONNECTIONS {
        let _ = planner.send(Message::Crowded { pod: pod.clone(), calls_left }).await;
    }
    let _ = planner.send(Message::Bind { pod, node: args.node, reply }).await;
    let outcome =
        outcome.await.unwrap_or_else(|_| Err("thorq has no plan that puts this pod on this node".into()));
    warp::reply::json(&json!({"Error": outcome.err().unwrap_or_default()}))
}
