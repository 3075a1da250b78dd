//! thorq's resource types, the label vocabulary and its rules, and the reading of Kubernetes'
//! pods and nodes as the scheduler sees them.
//!
//! Internal to thorq: only `thorq-policy` is a public API.

pub mod admission;
pub mod api;
pub mod catalog;
pub mod controls;
pub mod dependency;
pub mod failure;
pub mod fallback;
pub mod manifests;
pub mod names;
pub mod placement;
pub mod plan;
pub mod pod_sets;
pub mod pod_terms;
pub mod pool_nodes;
pub mod preemption;
pub mod projects;
pub mod quota;
pub mod reference;
pub mod requests;
mod resources;
pub mod selector;
pub mod task;
pub mod waiver;
pub mod walltime;
pub mod weights;
pub mod yaml;

pub use resources::*;
