//! Job kinds other than `batch/v1`: their pod sets, how they are suspended, and how they ended.
//!
//! A kind is data. The chart's `kinds.yaml` has the built-in ones, and its value `workloads.extra` adds
//! more. What paths alone cannot say about a built-in kind is in `builtin`.
//!
//! Internal to thorq: only `thorq-policy` is a public API.

mod builtin;
mod executors;
mod kind;
mod path;
mod status;
mod templates;
#[cfg(test)]
mod tests;

pub use executors::{SPARK_ROLE, with_executors};
pub use kind::{Kinds, WorkloadKind};
pub use path::FieldPath;
pub use templates::Template;

/// Why a workload cannot be queued as it is written. It names the field to change.
#[derive(Debug, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct Unqueueable {
    field: String,
    problem: String,
}

impl Unqueueable {
    fn new(field: impl ToString, problem: impl ToString) -> Self {
        Self { field: field.to_string(), problem: problem.to_string() }
    }
}
