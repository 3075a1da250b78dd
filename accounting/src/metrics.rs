//! The accounting service's metrics.

use std::sync::LazyLock;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

#[derive(Default)]
pub struct Metrics {
    pub writable: Gauge,
    pub facts: Counter,
}

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::default);

pub fn register(registry: &mut Registry) {
    registry.register(
        "database_writable",
        "1 if the last write to the database succeeded",
        METRICS.writable.clone(),
    );
    registry.register(
        "facts_stored",
        "Facts about pods and jobs that were written to it",
        METRICS.facts.clone(),
    );
}
