//! `thorq-accounting`: keeps the records in SQLite or PostgreSQL, and answers questions about them.
//!
//! Internal to thorq: only `thorq-policy` is a public Rust API.

mod access;
mod database;
pub mod dump;
mod expected_starts;
mod metrics;
mod recorder;
mod run;
mod server;
pub mod store;
mod watches;

pub use run::{Args, run};

/// `error` and its causes. sqlx's errors quote their own causes, which are not said twice.
pub fn in_one_line(error: &anyhow::Error) -> String {
    let mut parts: Vec<_> = error.chain().map(ToString::to_string).collect();
    parts.dedup_by(|cause, before| before.ends_with(cause.as_str()));
    parts.join(": ")
}
