//! Shows the windows to the pools' policies, and finds the running jobs that are in their way.

use thorq_policy::{Closure, NEVER_TS, Pass, ProjectId, Seconds, Timestamp};

use super::{State, lineage_ids};
use crate::job::{Job, JobId, PlacedPods};
use crate::window::{Window, WindowId};

impl State {
    /// By their ids.
    pub fn windows(&self) -> &[Window] {
        &self.windows
    }

    /// Gives each pool a closure for each window, with no times yet.
    pub(super) fn lay_out_windows(&mut self, windows: Vec<Window>) {
        let open_to: Vec<_> = windows.iter().map(|window| self.passes_of(window)).collect();
        for (place, pool) in self.pools.iter_mut().enumerate() {
            let closure = |(window, open_to): (&Window, &Vec<Pass>)| {
                let mut closure = Closure::default();
                closure.name.clone_from(&window.name);
                (closure.nodes, closure.open_to) = (window.nodes[place].clone(), open_to.clone());
                closure
            };
            pool.closures = windows.iter().zip(&open_to).map(closure).collect();
        }
        self.windows = windows.into();
    }

    fn passes_of(&self, window: &Window) -> Vec<Pass> {
        let all = (0..self.projects.len() as u32).map(ProjectId);
        all.filter(|&project| self.is_served_by(window, project)).map(|project| Pass(project.0)).collect()
    }

    fn is_served_by(&self, window: &Window, project: ProjectId) -> bool {
        let mut upwards = lineage_ids(&self.projects, project);
        !window.projects.is_empty() && upwards.any(|above| window.projects.contains(&above))
    }

    /// None if no window is open to the project, so that all such jobs are alike to a policy.
    pub(crate) fn pass_of(&self, project: ProjectId) -> Option<Pass> {
        self.windows.iter().any(|window| self.is_served_by(window, project)).then_some(Pass(project.0))
    }

    /// Brings the closures in the snapshots up to date. The queues and the running jobs must be so.
    pub(crate) fn show_windows(&mut self, now: Timestamp) {
        for pool in &mut self.pools {
            let snapshot = &mut pool.snapshot;
            let last_end = snapshot.running_jobs.iter().map(|job| job.end_ts).rfind(|&end| end != NEVER_TS);
            let longest =
                snapshot.queued_jobs.iter().map(|job| job.longest_runtime()).max().unwrap_or_default();
            // There is time for a reservation behind a reservation.
            let horizon = last_end.unwrap_or(now).max(now) + longest + longest;
            let dated = |(window, undated): (&Window, &Closure)| {
                let mut closure = undated.clone();
                closure.times = window.closed_times(now, horizon);
                (!closure.times.is_empty() && closure.nodes.iter().next().is_some()).then_some(closure)
            };
            snapshot.closures = self.windows.iter().zip(&pool.closures).filter_map(dated).collect();
        }
        self.windows_change_at = self.windows.iter().filter_map(|window| window.next_change(now)).min();
    }

    /// When a window next calls for a cycle. Once all have come round twice with no event, nothing more would come of that.
    pub(crate) fn windows_due(&self) -> Option<Timestamp> {
        let second_end =
            |window: &Window| window.times.after(self.last_event).take(2).last().map(|(_, end)| end);
        self.windows_change_at.filter(|&at| Some(at) <= self.windows.iter().filter_map(second_end).max())
    }

    /// Those of a job's live pods that are on the nodes of a window which does not serve it.
    fn pods_under<'j>(&self, window: &Window, job: &'j Job) -> impl Iterator<Item = &'j PlacedPods> {
        let is_served = self.is_served_by(window, job.observed.terms.project);
        let is_covered =
            |node| self.locate(node).is_some_and(|(pool, node)| window.nodes[pool.0 as usize].contains(node));
        let live = job.observed.pods.placed.iter().filter(move |placed| !is_served && placed.is_live());
        live.filter(move |placed| placed.nodes.iter().any(|pods| is_covered(pods.node)))
    }

    /// The jobs that are expected to be on a window's nodes when it next opens, or that are there while it is open.
    pub fn jobs_in_the_way(&self, window: WindowId, now: Timestamp) -> Vec<JobId> {
        let window = &self.windows[window.0 as usize];
        let Some((start, _)) = window.times.after(now).next() else { return Vec::new() };
        let stays = |placed: &PlacedPods| placed.timing.expected_end(now) > start;
        self.jobs().filter(|(_, job)| self.pods_under(window, job).any(stays)).map(|(id, _)| id).collect()
    }

    /// When a preemptible job is to be stopped for a window, if it still runs then. One that was due to end by
    /// the opening gets a moment to do so.
    pub(crate) fn next_stop_for_a_window(&self, job: &Job, now: Timestamp) -> Option<(Timestamp, WindowId)> {
        if job.observed.terms.preemptible.is_none() || !job.has_a_run_to_stop(now) {
            return None;
        }
        let stop_for = |(window, id): (&Window, u32)| {
            let (start, _) = window.times.after(now).next()?;
            let stop_at = |PlacedPods { timing, .. }: &PlacedPods| match timing.due() <= start {
                true => start.max(timing.due() + timing.leeway()),
                false => start,
            };
            Some((self.pods_under(window, job).map(stop_at).min()?, WindowId(id)))
        };
        self.windows.iter().zip(0..).filter_map(stop_for).min()
    }

    /// The CPU-seconds of work on the windows' nodes `from` one time `to` another, within `lead` of an opening.
    pub(crate) fn work_before_windows(&self, from: Timestamp, to: Timestamp, lead: Seconds) -> f64 {
        let mut work = 0.0;
        for window in self.windows.iter() {
            let (mut seconds, mut since) = (0, from);
            for (start, end) in window.times.after(from).take_while(|&(start, _)| (start - to) < lead) {
                seconds += (start.min(to) - since.max(start + Seconds(-lead.0))).0.max(0);
                since = end;
            }
            if seconds == 0 {
                continue;
            }
            for (pool, nodes) in self.pools.iter().zip(&window.nodes) {
                let busy = nodes
                    .iter()
                    .map(|node| pool.snapshot.node(node))
                    .map(|node| node.capacity[0] - node.free[0]);
                work += busy.sum::<i64>() as f64 / 1000.0 * seconds as f64;
            }
        }
        work
    }
}
