//! `thorq-operator`: the admission webhook, priorities, task groups and the completion hook.
//!
//! Internal to thorq: only `thorq-policy` is a public Rust API.

mod cache;
mod certificate;
mod defaults;
mod dependents;
mod expiry;
mod limit_range;
mod metrics;
mod outbox;
mod progress;
mod reconcile;
mod record;
mod recorded;
mod run;
mod sampling;
mod sharing;
mod waiting;
mod watches;
mod webhook;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let args = clap::Parser::parse();
    run::run(args, thorq_runtime::process::signalled()?).await
}
