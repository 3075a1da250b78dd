//! What the extender keeps of each Kubernetes object that it watches.

mod claim_refs;
mod devices;
mod job;
mod key;
mod pod;
mod rank;
mod volumes;

pub use claim_refs::ClaimRef;
pub use devices::{Allocation, DeviceClaim, DeviceClass, DeviceRequest, Selectors};
pub use job::{DeclaredPods, JobRecord, JobStanding};
pub use key::JobKey;
pub use pod::{Admitted, Booking, Departure, Needs, PodReader, PodRecord};
pub use volumes::{Volume, VolumeClaim};
