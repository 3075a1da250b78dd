//! The API client, listening and shutdown.

use std::net::SocketAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::signal::unix::{SignalKind, signal};

/// The name of this host, which in a cluster is the pod's.
pub fn host_name() -> Result<String> {
    Ok(nix::unistd::gethostname()?.to_string_lossy().into())
}

/// A client for the cluster in `KUBECONFIG`, or else the one that the process runs in.
pub async fn client() -> Result<kube::Client> {
    kube::Client::try_default().await.context("cannot find a cluster; run in a pod, or set KUBECONFIG")
}

/// Raises the limit on open files as far as it may go, as Go's programs do, and returns it.
pub fn raise_open_file_limit() -> Result<u64> {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most).context("cannot raise the limit on open files")?;
    Ok(most)
}

/// Listens on `address`, and names `purpose` if it cannot.
pub fn listen(address: SocketAddr, purpose: &str) -> Result<TcpListener> {
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        // A gang's calls come all at once. The kernel cuts this down to its own limit.
        socket.listen(65_535)
    };
    listen().with_context(|| format!("cannot listen on {address} for {purpose}"))
}

/// The next connection. A failure, such as a lack of file descriptors, is waited out.
pub async fn accept(listener: &TcpListener) -> TcpStream {
    loop {
        match listener.accept().await.and_then(|(stream, _)| stream.set_nodelay(true).map(|()| stream)) {
            Ok(stream) => return stream,
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }
}

/// Comes with SIGINT or SIGTERM.
pub fn signalled() -> Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

/// Runs `work` until it ends, or SIGINT or SIGTERM comes.
pub async fn until_signalled(work: impl Future<Output = Result<()>>) -> Result<()> {
    let stop = signalled()?;
    tokio::select! {
        result = work => result,
        () = stop => Ok(()),
    }
}
