//! When a job would run that has not been submitted.

use thorq_policy::Timestamp;

use super::{ExpectedStarts, expected_starts};
use crate::job::{JobId, Observation};
use crate::state::{Event, State};

/// The start of a job that is `observed` now, and the end of its last pod, as far as those become known while
/// `go_on` says so. No other job may have its `id`.
pub fn start_and_end(
    mut state: State,
    now: Timestamp,
    (id, observed): (JobId, Observation),
    go_on: &dyn Fn() -> bool,
) -> (Option<Timestamp>, Option<Timestamp>) {
    let mut pods_left = observed.pods.wanted + observed.pods.to_come;
    state.apply(Event::Observed(id, observed), now);
    state.enter_changed_jobs(now);
    let (mut seen, mut start, mut end) = (0, None, None);
    let mut take_in = |so_far: &ExpectedStarts| {
        for (at, own) in so_far.starts[seen..].iter().filter(|(_, other)| other.job == id) {
            (start, end) = (start.or(Some(*at)), end.max(Some(own.timing.due())));
            pods_left = pods_left.saturating_sub(own.pods.iter().map(|pods| pods.count).sum());
        }
        seen = so_far.starts.len();
        pods_left == 0
    };
    let all = expected_starts(state, now, |_, so_far| !take_in(so_far) && go_on());
    let have_all_started = take_in(&all);
    (start, if have_all_started { end } else { None })
}
