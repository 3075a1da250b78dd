//! Logs, probes and metrics.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use anyhow::Result;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tracing::{Level, Subscriber};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, Layer, fmt, layer};
use warp::Filter;
use warp::http::StatusCode;

use crate::watch::feed::WATCH_UP;

/// A metric's labels.
pub type Labels<const N: usize> = [(&'static str, String); N];
/// Counts by `N` labels.
pub type Counts<const N: usize> = Family<Labels<N>, Counter>;
/// Sums by `N` labels.
pub type Sums<const N: usize> = Family<Labels<N>, Counter<f64, AtomicU64>>;
/// Levels by `N` labels.
pub type Levels<const N: usize> = Family<Labels<N>, Gauge<f64, AtomicU64>>;

/// How a server lets itself be watched.
#[derive(clap::Args)]
#[group(id = "observe")]
pub struct Args {
    /// Where to serve /healthz, /readyz and /metrics
    #[arg(long)]
    probe_address: SocketAddr,
    /// The form of the log, whose level is RUST_LOG's, or else info
    #[arg(long, default_value = "text", value_parser = ["text", "json"])]
    log_format: String,
}

/// What `/readyz` answers.
#[derive(Clone, Default)]
pub struct Ready(Arc<AtomicBool>);

impl Ready {
    /// From now on the process is ready.
    pub fn set(&self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

/// Counts warnings and errors by the module that logged them, so that none is left out.
struct Errors(Counts<1>);

impl<S: Subscriber> Layer<S> for Errors {
    fn on_event(&self, event: &tracing::Event<'_>, _: layer::Context<'_, S>) {
        if *event.metadata().level() <= Level::WARN {
            self.0.get_or_create(&[("module", event.metadata().target().into())]).inc();
        }
    }
}

impl Args {
    /// Logs to standard error, and serves in the background. `register` adds the program's metrics.
    pub async fn start(&self, register: fn(&mut Registry)) -> Result<Ready> {
        let (mut registry, errors) = (Registry::with_prefix("thorq"), Counts::default());
        registry.register("errors", "Warnings and errors that were logged", errors.clone());
        registry.register("watch_up", "1 for each watch that has synced", WATCH_UP.clone());
        register(&mut registry);
        let log = fmt::layer().with_ansi(false).with_writer(std::io::stderr);
        let log =
            if self.log_format == "json" { log.json().flatten_event(true).boxed() } else { log.boxed() };
        let level = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("info"));
        tracing_subscriber::registry().with(log).with(Errors(errors)).with(level).init();
        tracing::info!(version = env!("CARGO_PKG_VERSION"), "starting");

        let (ready, registry) = (Ready::default(), Arc::new(registry));
        let flag = ready.clone();
        let readiness = move || {
            if flag.0.load(Ordering::Relaxed) { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
        };
        let metrics = move || {
            let mut text = String::new();
            let _ = prometheus_client::encoding::text::encode(&mut text, &registry);
            warp::reply::with_header(
                text,
                "content-type",
                "application/openmetrics-text; version=1.0.0; charset=utf-8",
            )
        };
        let probes = warp::path!("healthz").map(|| StatusCode::OK).or(warp::path!("readyz").map(readiness));
        let listener = crate::process::listen(self.probe_address, "probes")?;
        tokio::spawn(warp::serve(probes.or(warp::path!("metrics").map(metrics))).incoming(listener).run());
        Ok(ready)
    }
}
