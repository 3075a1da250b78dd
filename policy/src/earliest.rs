//! The search for the first time at which identical pods all have room.

use crate::calendar::{Calendar, Window};
use crate::{Domain, GangRule, NEVER_TS, NodeId, PodSet, QueuedJob, Seconds, Shape, Timestamp};

/// The first time, not before `from`, at which every pod of `set` has room for `runtime`: anywhere, or in one
/// domain of the level that `job` must stay within.
pub(crate) fn first_start(
    calendar: &mut Calendar,
    job: &QueuedJob,
    set: PodSet,
    from: Timestamp,
    runtime: Seconds,
) -> Timestamp {
    let snapshot = calendar.snapshot;
    let Some(level) = job.within else {
        return first_start_on(calendar, set, || snapshot.shape(set.shape).eligible.iter(), from, runtime);
    };
    first_start_in_one_of(calendar, snapshot.level(level).domains(), &[set], from, runtime)
}

/// The first time, not before `from`, at which one domain has room for each of the sets that `rule` keeps together.
pub(crate) fn first_start_together(
    calendar: &mut Calendar,
    job: &QueuedJob,
    rule: &GangRule,
    from: Timestamp,
    runtime: Seconds,
) -> Timestamp {
    let snapshot = calendar.snapshot;
    let sets: Vec<_> = job.pods.iter().copied().filter(|set| rule.binds(snapshot.shape(set.shape))).collect();
    let domains = match rule.domains_taken(snapshot, job)[..] {
        [] => rule.level.domains(),
        [taken] => std::slice::from_ref(rule.level.domain(taken)),
        _ => &[],
    };
    first_start_in_one_of(calendar, domains, &sets, from, runtime)
}

fn first_start_in_one_of(
    calendar: &mut Calendar,
    domains: &[Domain],
    sets: &[PodSet],
    from: Timestamp,
    runtime: Seconds,
) -> Timestamp {
    let (snapshot, mut best) = (calendar.snapshot, NEVER_TS);
    for domain in domains.iter().filter(|domain| domain.name.is_some()) {
        let mut start = from;
        for &set in sets {
            if start < best {
                let eligible = &snapshot.shape(set.shape).eligible;
                let nodes = || domain.nodes.iter().copied().filter(|&node| eligible.contains(node));
                start = first_start_on(calendar, set, nodes, start, runtime);
            }
        }
        best = best.min(start);
    }
    best
}

fn first_start_on<Nodes: Iterator<Item = NodeId>>(
    calendar: &mut Calendar,
    set: PodSet,
    nodes: impl Fn() -> Nodes,
    from: Timestamp,
    runtime: Seconds,
) -> Timestamp {
    calendar.lay_out_future();
    let shape = calendar.snapshot.shape(set.shape);
    let mut search =
        Search { calendar, shape, pods: set.count, from, length: Window::length_of(runtime), work: 0 };
    let start = if set.count == 1 || nodes().nth(1).is_none() {
        nodes().fold(NEVER_TS, |best, node| search.on_one_node(node, best))
    } else {
        search.across_nodes(nodes())
    };
    let work = search.work;
    calendar.work += work;
    start
}

/// Whether `sets` plainly have room once all with a known end have ended: each on nodes of its own. It
/// looks at no more nodes than they need, where a search looks at all.
pub(crate) fn fit_in_the_end(calendar: &mut Calendar, sets: &[PodSet]) -> bool {
    calendar.lay_out_future();
    let (snapshot, end) = (calendar.snapshot, Window { from: Timestamp(NEVER_TS.0 - 1), to: NEVER_TS });
    let mut last_used = None;
    sets.iter().all(|set| {
        let (shape, mut left, used_by_others) = (snapshot.shape(set.shape), set.count, last_used);
        shape.eligible.iter().filter(|&node| Some(node) > used_by_others).any(|node| {
            last_used = Some(node);
            left -= calendar.room(node, shape, end, left);
            left == 0
        })
    })
}

/// The times after `time` at which the room changes on a node that `sets` may use, in order.
pub(crate) fn changes_after(calendar: &mut Calendar, sets: &[PodSet], time: Timestamp) -> Vec<Timestamp> {
    let mut times = Vec::new();
    for node in sets.iter().flat_map(|set| calendar.snapshot.shape(set.shape).eligible.iter()) {
        let profile = calendar.profile(node);
        times.extend_from_slice(&profile.times[profile.step_at(time) + 1..]);
    }
    calendar.work += times.len() as u64;
    times.sort_unstable();
    times.dedup();
    times
}

struct Search<'c, 'a> {
    calendar: &'c Calendar<'a>,
    shape: &'a Shape,
    pods: u32,
    from: Timestamp,
    length: Seconds,
    work: u64,
}

impl<'c> Search<'c, '_> {
    /// Each step of `node`: when it begins, and how many of the pods it has room for.
    #[inline]
    fn steps(&self, node: NodeId) -> impl Iterator<Item = (Timestamp, u32)> + use<'c> {
        let (calendar, shape, pods, from): (&'c Calendar<'c>, &'c Shape, _, _) =
            (self.calendar, self.shape, self.pods, self.from);
        let profile = calendar.profile(node);
        (profile.step_at(from)..profile.times.len()).map(move |step| {
            let time = profile.times[step].max(from);
            let room = shape.pods_in(profile.row(step), pods);
            let excluded = room > 0 && calendar.excludes(node, shape, Window::new(time, Seconds(1)));
            (time, if excluded { 0 } else { room })
        })
    }

    /// The first start with all pods on `node`, or `best` if that is no later.
    fn on_one_node(&mut self, node: NodeId, best: Timestamp) -> Timestamp {
        if self.calendar.only_gains_room(node, self.shape) {
            return self.first_room_on(node, best);
        }
        let mut since = NEVER_TS;
        for (time, room) in self.steps(node) {
            self.work += 1;
            if time >= since + self.length || time.min(since) >= best {
                break;
            }
            since = if room < self.pods { NEVER_TS } else { since.min(time) };
        }
        since.min(best)
    }

    /// The same by bisection, for a node that keeps whatever room it has gained.
    fn first_room_on(&mut self, node: NodeId, best: Timestamp) -> Timestamp {
        let profile = self.calendar.profile(node);
        let first = profile.step_at(self.from);
        let (mut lacking, mut enough) =
            (first, profile.times.partition_point(|&time| time < best).max(first));
        let end = enough;
        while lacking < enough {
            let middle = lacking.midpoint(enough);
            if self.shape.pods_in(profile.row(middle), self.pods) < self.pods {
                lacking = middle + 1;
            } else {
                enough = middle;
            }
            self.work += 1;
        }
        if enough == end { best } else { profile.times[enough].max(self.from).min(best) }
    }

    fn across_nodes(&mut self, nodes: impl Iterator<Item = NodeId>) -> Timestamp {
        let (mut changes, mut open) = (Vec::new(), Vec::new());
        for node in nodes {
            self.note_changes(node, &mut open, &mut changes);
        }
        // At one instant losses sort first, so that the running sum never overshoots.
        changes.sort_unstable();
        self.work += changes.len() as u64;
        let mut room = 0;
        let enough = changes.into_iter().find(|(_, pods)| {
            room += pods;
            room >= i64::from(self.pods)
        });
        enough.map_or(NEVER_TS, |(time, _)| time)
    }

    /// Notes how the number of pods that could start on `node` changes with the time of the start.
    ///
    /// The node's room over time is a skyline. Cut into horizontal slabs, each slab that is long
    /// enough offers its height to the starts from its left edge until one runtime before its
    /// right edge. `open` is the stack of slabs whose right edge is still to come.
    fn note_changes(
        &mut self,
        node: NodeId,
        open: &mut Vec<(u32, Timestamp)>,
        changes: &mut Vec<(Timestamp, i64)>,
    ) {
        for (time, room) in self.steps(node).chain([(NEVER_TS, 0)]) {
            self.work += 1;
            let mut left = time;
            while let Some((top, since)) = open.pop_if(|(top, _)| *top > room) {
                let height = i64::from(top - open.last().map_or(0, |below| below.0).max(room));
                if time == NEVER_TS {
                    changes.push((since, height));
                } else if time - since >= self.length {
                    changes.extend([(since, height), (time + Seconds(1 - self.length.0), -height)]);
                }
                left = since;
            }
            if room > open.last().map_or(0, |below| below.0) {
                open.push((room, left));
            }
        }
    }
}
