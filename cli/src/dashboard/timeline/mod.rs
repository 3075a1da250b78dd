//! One resource of a pool's nodes over time.

mod axis;
mod drawing;
mod lanes;

pub use axis::{Axis, ZOOM_STEPS};
pub use drawing::{Chart, LEGEND};
pub use lanes::{Grouping, Lane, Selection};
use thorq_advisor::units::Bytes;
use thorq_crds::api::Pool;
use thorq_crds::requests::{self, CPU, PODS};

/// The places in `pool.resources` of those that are shown unless one is chosen: the GPUs, and then the CPUs.
pub fn main_resources(pool: &Pool) -> Vec<usize> {
    let is_offered = |place: usize| pool.nodes.iter().any(|node| node.capacity[place] > 0);
    let places = |is_wanted: fn(&str) -> bool| {
        (0..pool.resources.len()).filter(move |&place| is_wanted(&pool.resources[place]) && is_offered(place))
    };
    places(requests::is_gpu).chain(places(|name| name == CPU)).collect()
}

/// An amount of `resource`, as people read it.
pub fn amount(resource: &str, amount: i64) -> String {
    if resource == CPU || resource == PODS || requests::is_device(resource) {
        requests::quantity(resource, amount)
    } else {
        Bytes(amount.max(0) as u64).roughly().to_string()
    }
}

/// The word that follows an amount of `resource`.
pub fn unit(resource: &str) -> &str {
    match resource {
        CPU => "CPUs",
        _ if requests::is_gpu(resource) => "GPUs",
        _ => resource,
    }
}
