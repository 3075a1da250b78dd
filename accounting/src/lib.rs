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
