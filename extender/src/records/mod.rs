//! What the extender keeps of each Kubernetes object that it watches.

mod job;
mod key;
mod pod;
mod rank;
mod shared;

pub use job::{DeclaredPods, JobRecord, JobStanding};
pub use key::JobKey;
pub use pod::{Admitted, Booking, Departure, Needs, PodReader, PodRecord};
