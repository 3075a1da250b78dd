//! `thorq-extender`: the planner, and the scheduler extender's verbs.
//!
//! Internal to thorq: only `thorq-policy` is a public Rust API. What is public here is so for the
//! benchmark.
#![expect(missing_docs, reason = "it is a program, and no library")]

pub mod api;
mod driver;
mod early_calls;
mod executor;
pub mod index;
mod leadership;
pub mod messages;
mod metrics;
mod past_runs;
pub mod planner;
pub mod records;
mod report;
pub mod run;
mod state_copy;
mod term;
#[cfg(test)]
mod tests;
mod verbs;
mod writer;
mod writes;
