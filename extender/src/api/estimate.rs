//! When a job would start that has not been submitted.

use thorq_crds::api::Estimate;
use thorq_engine::expected::start_and_end;

use crate::index::{instant, time};
use crate::state_copy::StateCopy;

/// For the proposal at this place in the copy. The simulation goes on while `go_on` says so.
pub fn estimate(copy: &StateCopy, place: usize, go_on: &dyn Fn() -> bool) -> Estimate {
    let (Some(job), None) = (copy.proposed[place].clone(), &copy.outage) else {
        return Estimate::default();
    };
    let (start, end) = start_and_end(copy.state.clone(), instant(copy.now), job, go_on);
    Estimate { expected_start: start.and_then(time), expected_end: end.and_then(time) }
}
