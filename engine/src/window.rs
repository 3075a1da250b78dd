//! Nodes that are set aside for a time, once or again and again. `docs/administrators/windows.md` has the rules.

use thorq_policy::{NEVER_TS, NodeSet, ProjectId, Seconds, Timestamp};

/// A place in [`Layout::windows`](crate::state::Layout::windows).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WindowId(pub u32);

/// One NodeWindow.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Window {
    /// Its name.
    pub name: String,
    /// By the pool's id.
    pub nodes: Vec<NodeSet>,
    /// When it is open, and so its nodes are closed to others.
    pub times: Times,
    /// The projects that may run in it, with all below them.
    pub projects: Vec<ProjectId>,
    /// Other jobs must be expected to end so long before it opens.
    pub margin: Seconds,
    /// Policies learn of it only once that margin has begun, as they would of a cordon. A replay compares with that.
    pub is_cordon: bool,
}

/// When a window is open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Times {
    /// When it first opens.
    pub start: Timestamp,
    /// For how long.
    pub duration: Seconds,
    /// From one opening to the next, if it recurs. It is longer than `duration`.
    pub every: Option<Seconds>,
}

impl Times {
    /// The start and the end of each opening that has not ended by `time`.
    pub fn after(self, time: Timestamp) -> impl Iterator<Item = (Timestamp, Timestamp)> {
        let since_first_end = (time - (self.start + self.duration)).0;
        let first = match self.every {
            _ if since_first_end < 0 => Some(self.start),
            Some(Seconds(every)) => Some(self.start + Seconds((since_first_end / every + 1) * every)),
            None => None,
        };
        let starts = std::iter::successors(first, move |&start| Some(start + self.every?));
        starts.map(move |start| (start, start + self.duration))
    }
}

impl Window {
    /// So many of its openings are shown to a policy at most. Each lengthens the search on all its nodes.
    const MOST_SHOWN: usize = 32;

    /// When its nodes are closed, as a policy sees that at `now` if it plans up to `horizon`.
    pub(crate) fn closed_times(&self, now: Timestamp, horizon: Timestamp) -> Vec<(Timestamp, Timestamp)> {
        let all = self.times.after(now).map(|(start, end)| (start + Seconds(-self.margin.0), end));
        if self.is_cordon {
            return all.take(1).filter(|&(start, _)| start <= now).collect();
        }
        let mut shown = Vec::new();
        for (start, end) in all {
            // A job that does not fit between two openings must not be promised the time after the last that is shown.
            let is_last =
                shown.len() + 1 == Self::MOST_SHOWN || shown.last().is_some_and(|&(_, last)| last > horizon);
            shown.push((start, if is_last { NEVER_TS } else { end }));
            if is_last {
                break;
            }
        }
        shown
    }

    /// The next time after `now` at which its nodes close or open.
    pub(crate) fn next_change(&self, now: Timestamp) -> Option<Timestamp> {
        let (start, end) = self.times.after(now).next()?;
        [start + Seconds(-self.margin.0), end].into_iter().find(|&time| time > now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_window_that_recurs_is_open_from_each_start_up_to_each_end() {
        let once = Times { start: Timestamp(100), duration: Seconds(10), every: None };
        let next = |times: Times, now| times.after(Timestamp(now)).next().map(|(start, _)| start.0);
        assert_eq!([0, 109, 110].map(|now| next(once, now)), [Some(100), Some(100), None]);
        let daily = Times { every: Some(Seconds(50)), ..once };
        assert_eq!(
            [0, 109, 110, 159, 160, 1005].map(|now| next(daily, now).unwrap()),
            [100, 100, 150, 150, 200, 1000]
        );
    }
}
