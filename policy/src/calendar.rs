//! Each node's free room over time.

use std::collections::BTreeMap;

use crate::{
    Exclusion, MilliCpus, NEVER_TS, NodeId, Pass, Placement, RunningJob, Seconds, Shape, Snapshot, Timestamp,
};

/// How many steps of nodes' timelines one decision may look at.
pub(crate) const WORK_BUDGET: u64 = 6_000_000;

/// With more reservations on a node than this, walking its steps is quicker than looking each up.
const FEW_DIPS: usize = 4;

/// From `from` up to but not including `to`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Window {
    pub from: Timestamp,
    pub to: Timestamp,
}

impl Window {
    /// A job holds its room for at least a second, and never for ever.
    #[inline]
    pub fn length_of(runtime: Seconds) -> Seconds {
        Seconds(runtime.0.clamp(1, 1 << 40))
    }

    #[inline]
    pub fn new(from: Timestamp, runtime: Seconds) -> Self {
        Self { from, to: from + Self::length_of(runtime) }
    }
}

/// A step function: `free` has a row of amounts for each of `times`, which holds until the next.
pub(crate) struct Profile {
    pub times: Vec<Timestamp>,
    free: Vec<i64>,
    width: usize,
    /// When reservations begin, in no order. Room shrinks at no other time.
    dips: Vec<Timestamp>,
}

impl Profile {
    #[inline]
    pub fn row(&self, step: usize) -> &[i64] {
        &self.free[step * self.width..][..self.width]
    }

    #[inline]
    pub fn step_at(&self, time: Timestamp) -> usize {
        self.times.partition_point(|&start| start <= time) - 1
    }

    /// Makes sure that a step begins at `time`, and returns it.
    fn split_at(&mut self, time: Timestamp) -> usize {
        let last = self.times.len() - 1;
        let step = if self.times[last] <= time { last } else { self.step_at(time) };
        if self.times[step] == time {
            return step;
        }
        self.times.insert(step + 1, time);
        let (start, end) = (step * self.width, self.free.len());
        self.free.extend_from_within(end - self.width..);
        self.free.copy_within(start..end, start + self.width);
        step + 1
    }

    #[inline]
    fn add_from(&mut self, time: Timestamp, requests: &[i64], pods: i64) {
        let last = self.times[self.times.len() - 1];
        if time < last {
            return self.add(Window { from: time, to: NEVER_TS }, requests, pods);
        }
        let mut row = self.free.len() - self.width;
        if time > last {
            self.times.push(time);
            // A row is too short to be worth a call to copy it.
            for column in row..row + self.width {
                self.free.push(self.free[column]);
            }
            row += self.width;
        }
        add_to_row(&mut self.free[row..], requests, pods);
    }

    fn add(&mut self, window: Window, requests: &[i64], pods: i64) {
        let first = self.split_at(window.from);
        let end = if window.to == NEVER_TS { self.times.len() } else { self.split_at(window.to) };
        for row in self.free[first * self.width..end * self.width].chunks_exact_mut(self.width) {
            add_to_row(row, requests, pods);
        }
    }
}

#[inline]
fn add_to_row(row: &mut [i64], requests: &[i64], pods: i64) {
    for (free, request) in row.iter_mut().zip(requests) {
        *free = free.saturating_add(request.saturating_mul(pods));
    }
}

/// Most decisions never look past the present, so the future is only laid out on demand.
pub(crate) struct Calendar<'a> {
    pub snapshot: &'a Snapshot,
    /// Running jobs end when they are predicted to, and not at their walltime.
    pub by_prediction: bool,
    /// That of the job whose pods are being placed.
    pub pass: Option<Pass>,
    free_now: Vec<i64>,
    /// One per node, or none before [`Calendar::lay_out_future`].
    profiles: Vec<Profile>,
    /// Starts that the profiles must take in when they are laid out.
    early_starts: Vec<(Placement, Window)>,
    exclusions: BTreeMap<NodeId, Vec<(Exclusion, Window)>>,
    /// Steps looked at so far: a measure of time that is the same on every machine.
    pub work: u64,
}

impl<'a> Calendar<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let mut free_now = Vec::with_capacity(snapshot.nodes.len() * snapshot.resources.len());
        for node in &snapshot.nodes {
            free_now.extend_from_slice(&node.free);
        }
        let (profiles, early_starts, exclusions) = Default::default();
        Self {
            snapshot,
            by_prediction: false,
            pass: None,
            free_now,
            profiles,
            early_starts,
            exclusions,
            work: 0,
        }
    }

    #[inline]
    pub fn is_exhausted(&self) -> bool {
        self.work > WORK_BUDGET
    }

    #[inline]
    pub fn free_now(&self, node: NodeId) -> &[i64] {
        let width = self.snapshot.resources.len();
        &self.free_now[node.0 as usize * width..][..width]
    }

    /// Only after [`Calendar::lay_out_future`].
    #[inline]
    pub fn profile(&self, node: NodeId) -> &Profile {
        &self.profiles[node.0 as usize]
    }

    pub fn lay_out_future(&mut self) {
        if !self.profiles.is_empty() {
            return;
        }
        let snapshot = self.snapshot;
        let (now, width) = (snapshot.clock_ts, snapshot.resources.len());
        let ends = match snapshot.nodes.len() {
            0 | 1 => snapshot.running_jobs.len(),
            nodes => snapshot.running_jobs.iter().map(|job| job.placements.len()).sum::<usize>() / nodes,
        };
        let steps = ends + 4;
        self.profiles.reserve_exact(snapshot.nodes.len());
        for (node, id) in snapshot.nodes.iter().zip(0..) {
            let (mut times, mut free) = (Vec::with_capacity(steps), Vec::with_capacity(steps * width));
            times.push(now);
            free.extend_from_slice(&node.free);
            self.profiles.push(Profile { times, free, width, dips: Vec::new() });
            self.exclude(NodeId(id), &node.exclusions, Window { from: now, to: NEVER_TS });
        }
        // In order of their ends, each job adds a step at the end of a profile, which is cheap.
        if self.by_prediction {
            let mut ends: Vec<_> =
                snapshot.running_jobs.iter().map(|job| (job.predicted_end_ts(now), job)).collect();
            ends.sort_unstable_by_key(|(end, _)| *end);
            self.release_all(ends.into_iter());
        } else {
            self.release_all(snapshot.running_jobs.iter().map(|job| (job.end_ts, job)));
        }
        for (placement, window) in std::mem::take(&mut self.early_starts) {
            self.hold_in_future(placement, window);
        }
        self.mark_closures();
    }

    /// A search looks at each step of a profile, so one must begin whenever its node closes or opens.
    fn mark_closures(&mut self) {
        let now = self.snapshot.clock_ts;
        for closure in &self.snapshot.closures {
            let times = closure.times.iter().flat_map(|&(from, to)| [from, to]);
            let to_come = times.filter(|&time| now < time && time != NEVER_TS);
            for node in closure.nodes.iter() {
                to_come.clone().for_each(|time| _ = self.profiles[node.0 as usize].split_at(time));
            }
        }
    }

    /// `jobs` come by their ends.
    fn release_all(&mut self, jobs: impl Iterator<Item = (Timestamp, &'a RunningJob)>) {
        let Snapshot { nodes, resources, shapes, clock_ts, .. } = self.snapshot;
        let is_only_cpus = nodes.len() == 1
            && resources.len() == 1
            && shapes.iter().all(|shape| shape.exclusions.is_empty());
        if !is_only_cpus {
            return jobs.for_each(|(end, job)| self.release(job, end));
        }
        // As in most replays, where this is done for each of thousands of jobs at every event.
        let Profile { times, free, .. } = &mut self.profiles[0];
        let (mut at, mut cpus) = (*clock_ts + Seconds(1), free[0]);
        for (end, job) in jobs.take_while(|&(end, _)| end != NEVER_TS) {
            if end > at {
                if cpus != free[free.len() - 1] {
                    times.push(at);
                    free.push(cpus);
                }
                at = end;
            }
            cpus = cpus.saturating_add(job.allocated_cpus.0);
        }
        if cpus != free[free.len() - 1] {
            times.push(at);
            free.push(cpus);
        }
    }

    /// Gives a running job's room back at `end`, which is no earlier than that of the last.
    #[inline(always)]
    fn release(&mut self, job: &RunningJob, end: Timestamp) {
        let now = self.snapshot.clock_ts;
        // A job that should have ended is still there, so its room is not free now.
        let end = end.max(now + Seconds(1));
        for placement in &job.placements {
            let shape = self.snapshot.shape(placement.shape);
            if !shape.exclusions.is_empty() {
                self.exclude(placement.node, &shape.exclusions, Window { from: now, to: end });
            }
            if end != NEVER_TS {
                self.profiles[placement.node.0 as usize].add_from(
                    end,
                    &shape.requests,
                    placement.count.into(),
                );
            }
        }
    }

    #[inline]
    fn exclude(&mut self, node: NodeId, exclusions: &[Exclusion], window: Window) {
        if !exclusions.is_empty() {
            self.exclusions.entry(node).or_default().extend(exclusions.iter().map(|&each| (each, window)));
        }
    }

    /// Whether another pod, or a closure, keeps `shape` off `node` at some time in `window`. For a shape with
    /// exclusions, only after [`Calendar::lay_out_future`].
    #[inline]
    pub fn excludes(&self, node: NodeId, shape: &Shape, window: Window) -> bool {
        let blocks = |(other, held): &(Exclusion, Window)| {
            held.from < window.to
                && window.from < held.to
                && shape.exclusions.iter().any(|own| own.conflicts_with(*other))
        };
        !shape.exclusions.is_empty() && self.exclusions.get(&node).is_some_and(|held| held.iter().any(blocks))
            || self
                .snapshot
                .closures
                .iter()
                .any(|closure| closure.bars(node, self.pass, window.from, window.to))
    }

    /// Whether a pod of `shape` that has room on `node` at one time has it at all later times too. Only after
    /// [`Calendar::lay_out_future`].
    #[inline]
    pub fn only_gains_room(&self, node: NodeId, shape: &Shape) -> bool {
        self.profile(node).dips.is_empty() && shape.exclusions.is_empty() && self.snapshot.closures.is_empty()
    }

    /// How many pods of `shape`, up to `most`, `node` has room for throughout `window`. For a window
    /// that starts later than now, only after [`Calendar::lay_out_future`].
    #[inline]
    pub fn room(&mut self, node: NodeId, shape: &Shape, window: Window, most: u32) -> u32 {
        self.work += 1;
        let mut pods = shape.pods_in(self.free_at(node, window.from), most);
        if let Some(profile) =
            self.profiles.get(node.0 as usize).filter(|profile| profile.dips.len() <= FEW_DIPS)
        {
            for &time in profile.dips.iter().filter(|&&time| window.from < time && time < window.to) {
                pods = shape.pods_in(profile.row(profile.step_at(time)), pods);
                self.work += 1;
            }
        } else if let Some(profile) = self.profiles.get(node.0 as usize) {
            let mut step = profile.step_at(window.from) + 1;
            while pods > 0 && profile.times.get(step).is_some_and(|&time| time < window.to) {
                pods = shape.pods_in(profile.row(step), pods);
                step += 1;
                self.work += 1;
            }
        }
        if pods > 0 && self.excludes(node, shape, window) { 0 } else { pods }
    }

    #[inline]
    pub fn free_at(&self, node: NodeId, time: Timestamp) -> &[i64] {
        if time == self.snapshot.clock_ts {
            return self.free_now(node);
        }
        let profile = self.profile(node);
        profile.row(profile.step_at(time))
    }

    /// The CPUs that all the nodes have free at `time`. For a later time than now, only after
    /// [`Calendar::lay_out_future`].
    pub fn free_cpus_at(&self, time: Timestamp) -> MilliCpus {
        let nodes = (0..self.snapshot.nodes.len() as u32).map(NodeId);
        nodes.map(|node| MilliCpus(self.free_at(node, time)[0].max(0))).sum()
    }

    /// What `node` has free throughout `window`. Only after [`Calendar::lay_out_future`].
    pub fn least_free(&self, node: NodeId, window: Window) -> Vec<i64> {
        let profile = self.profile(node);
        let first = profile.step_at(window.from);
        let mut least = profile.row(first).to_vec();
        for step in (first..profile.times.len()).take_while(|&step| profile.times[step] < window.to) {
            least.iter_mut().zip(profile.row(step)).for_each(|(least, &free)| *least = free.min(*least));
        }
        least
    }

    /// Leaves `node` no room from `time` on.
    pub fn close(&mut self, node: NodeId, time: Timestamp) {
        self.lay_out_future();
        let profile = &mut self.profiles[node.0 as usize];
        let step = profile.split_at(time);
        profile.times.truncate(step + 1);
        profile.free.truncate(step * profile.width);
        profile.free.resize((step + 1) * profile.width, 0);
        profile.dips.push(time);
    }

    pub fn hold(&mut self, placement: Placement, window: Window) {
        if window.from == self.snapshot.clock_ts {
            self.add_now(placement, -1);
        } else {
            self.lay_out_future();
            self.profiles[placement.node.0 as usize].dips.push(window.from);
        }
        if self.profiles.is_empty() {
            self.early_starts.push((placement, window));
        } else {
            self.hold_in_future(placement, window);
        }
    }

    /// Takes back the latest [`Calendar::hold`].
    pub fn undo_hold(&mut self, placement: Placement, window: Window) {
        self.lay_out_future();
        if window.from == self.snapshot.clock_ts {
            self.add_now(placement, 1);
        }
        let shape = self.snapshot.shape(placement.shape);
        self.profiles[placement.node.0 as usize].add(window, &shape.requests, placement.count.into());
        if let Some(held) = self.exclusions.get_mut(&placement.node) {
            held.truncate(held.len() - shape.exclusions.len());
        }
    }

    fn add_now(&mut self, placement: Placement, sign: i64) {
        let width = self.snapshot.resources.len();
        let row = &mut self.free_now[placement.node.0 as usize * width..][..width];
        add_to_row(row, &self.snapshot.shape(placement.shape).requests, sign * i64::from(placement.count));
    }

    fn hold_in_future(&mut self, placement: Placement, window: Window) {
        let shape = self.snapshot.shape(placement.shape);
        self.profiles[placement.node.0 as usize].add(window, &shape.requests, -i64::from(placement.count));
        self.exclude(placement.node, &shape.exclusions, window);
    }
}
