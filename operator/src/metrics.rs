//! The operator's metrics. Their only unfixed label is a queue's name.

use std::sync::LazyLock;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use thorq_advisor::Advice;
use thorq_runtime::observe::{Counts, Sums};

#[derive(Default)]
pub struct Metrics {
    pub leader: Gauge,
    pub certificate_kept: Gauge,
    pub reviews: Counts<1>,
    pub unstored_bytes: Gauge,
    pub unstored_age: Gauge,
    pub facts_dropped: Counter,
    cost: Sums<1>,
    savings: Sums<1>,
}

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::default);

pub fn register(registry: &mut Registry) {
    registry.register("operator_leader", "1 on the operator that reconciles", METRICS.leader.clone());
    registry.register(
        "certificate_kept",
        "1 while the webhook's Secret is in order",
        METRICS.certificate_kept.clone(),
    );
    registry.register("admission_reviews", "Requests that the webhook has answered", METRICS.reviews.clone());
    registry.register(
        "unstored_facts_bytes",
        "The size of the RecordBatches that wait",
        METRICS.unstored_bytes.clone(),
    );
    registry.register(
        "unstored_facts_age_seconds",
        "The age of the oldest fact that accounting has yet to store",
        METRICS.unstored_age.clone(),
    );
    registry.register(
        "facts_dropped",
        "Facts for accounting for which there was no room",
        METRICS.facts_dropped.clone(),
    );
    registry.register("cost", "What finished jobs cost, by their first advice", METRICS.cost.clone());
    registry.register(
        "possible_savings",
        "What following that advice would have saved",
        METRICS.savings.clone(),
    );
}

impl Metrics {
    pub fn note_advice(&self, advice: &Advice) {
        let (queue, cost) = ([("queue", advice.ran_on.clone())], advice.cost().unwrap_or(0.0));
        self.cost.get_or_create(&queue).inc_by(cost);
        self.savings
            .get_or_create(&queue)
            .inc_by((cost - advice.recommended_cost().unwrap_or(cost)).max(0.0));
    }
}

/// Shows this operator as the leader for as long as it lives.
pub struct Leading(());

impl Leading {
    pub fn begin() -> Self {
        METRICS.leader.set(1);
        Self(())
    }
}

impl Drop for Leading {
    fn drop(&mut self) {
        METRICS.leader.set(0);
        METRICS.unstored_bytes.set(0);
        METRICS.unstored_age.set(0);
    }
}
