//! Lets the API server's proxy reach a local process as if it were a pod.
//!
//! The API server refuses to proxy to loopback. So a stand-in Pod has an address that exists nowhere,
//! and the API server is told to reach pods through a tunnel, as it is with Konnectivity. The tunnel
//! is served here, and takes every address for loopback.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{Endpoints, Pod};
use kube::api::{Patch, PatchParams};
use kube::{Api, Client};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpStream, UnixListener, UnixStream};

use super::chart::NAMESPACE;

/// Serves the tunnel in the background, and returns the API server's configuration for it.
pub fn start() -> Result<String> {
    // A name in the abstract namespace, since a folder's path may be too long for a socket.
    let name = format!("thorq-local-{}", uuid::Uuid::new_v4());
    let listener = UnixListener::bind(format!("\0{name}"))?;
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(tunnel(stream));
        }
    });
    let connection =
        json!({"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": format!("@{name}")}}});
    let selections = json!([{"name": "cluster", "connection": connection}]);
    Ok(json!({"apiVersion": "apiserver.k8s.io/v1beta1", "kind": "EgressSelectorConfiguration", "egressSelections": selections}).to_string())
}

async fn tunnel(stream: UnixStream) -> Result<()> {
    let (mut stream, mut head) = (BufReader::new(stream), String::new());
    while stream.read_line(&mut head).await? > "\r\n".len() {}
    let port = head.split(' ').nth(1).and_then(|address| address.rsplit(':').next()).context("no CONNECT")?;
    let Ok(mut pod) = TcpStream::connect(SocketAddr::from((Ipv4Addr::LOCALHOST, port.parse()?))).await else {
        return Ok(stream.write_all(b"HTTP/1.1 503 Nothing listens there\r\n\r\n").await?);
    };
    stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    Ok(tokio::io::copy_bidirectional(&mut stream, &mut pod).await.map(drop)?)
}

/// Puts the processes whose APIs are on these ports behind the chart's Service `service`. The proxy wants a Pod
/// for each address, so there is one, which no scheduler takes.
pub async fn stand_in(admin: &Client, service: &str, ports: &[u16]) -> Result<()> {
    let (pods, apply) = (Api::<Pod>::namespaced(admin.clone(), NAMESPACE), PatchParams::apply("thorq-local"));
    let mut subsets = Vec::new();
    for (port, number) in ports.iter().zip(1..) {
        // The range is for documentation, and is never routed.
        let (name, ip) = (format!("{service}-stand-in-{number}"), format!("192.0.2.{number}"));
        let spec = json!({"schedulerName": "none", "containers": [{"name": "none", "image": "none"}]});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec});
        pods.patch(&name, &apply, &Patch::Apply(pod)).await?;
        let status = json!({"status": {"phase": "Running", "podIP": ip, "podIPs": [{"ip": ip}]}});
        pods.patch_status(&name, &PatchParams::default(), &Patch::Merge(status)).await?;
        let address = json!({"ip": ip, "targetRef": {"kind": "Pod", "namespace": NAMESPACE, "name": name}});
        subsets.push(json!({"addresses": [address], "ports": [{"name": "api", "port": port}]}));
    }
    let endpoints =
        json!({"apiVersion": "v1", "kind": "Endpoints", "metadata": {"name": service}, "subsets": subsets});
    Api::<Endpoints>::namespaced(admin.clone(), NAMESPACE)
        .patch(service, &apply, &Patch::Apply(endpoints))
        .await?;
    Ok(())
}
