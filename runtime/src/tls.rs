//! Serves routes over TLS, which warp does not do itself.

use std::sync::Arc;
use std::time::Duration;

use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use hyper_util::server::graceful::GracefulShutdown;
use hyper_util::service::TowerToHyperService;
use rustls::server::ResolvesServerCert;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use warp::filters::BoxedFilter;
use warp::reply::Reply;

/// The cryptography that all of thorq uses.
#[expect(
    deprecated,
    reason = "kube's client uses ring too; the alternative is a second, far larger C library"
)]
pub fn crypto() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Serves until `stop` comes, and then finishes the requests that are open.
pub async fn serve(
    listener: TcpListener,
    certificate: Arc<dyn ResolvesServerCert>,
    route: BoxedFilter<(impl Reply + 'static,)>,
    stop: impl Future<Output = ()>,
) {
    let service = TowerToHyperService::new(warp::service(route));
    let mut config = rustls::ServerConfig::builder_with_provider(Arc::new(crypto()))
        .with_safe_default_protocol_versions()
        .expect("the default provider has the default versions")
        .with_no_client_auth()
        .with_cert_resolver(certificate);
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    let acceptor = TlsAcceptor::from(Arc::new(config));
    let (open, mut stop) = (GracefulShutdown::new(), std::pin::pin!(stop));
    loop {
        let stream = tokio::select! {
            stream = crate::process::accept(&listener) => stream,
            () = &mut stop => break,
        };
        let (acceptor, service, watcher) = (acceptor.clone(), service.clone(), open.watcher());
        tokio::spawn(async move {
            let connection = async {
                let stream = tokio::time::timeout(Duration::from_secs(10), acceptor.accept(stream)).await??;
                let builder = auto::Builder::new(TokioExecutor::new());
                watcher.watch(builder.serve_connection(TokioIo::new(stream), service)).await
            };
            if let Err(error) = connection.await {
                tracing::debug!(%error, "a connection ended");
            }
        });
    }
    drop(listener);
    open.shutdown().await;
}
