//! Keeps the record of a replay's runs, and of the work that outlasts their stops.

use foldhash::HashMap;
use thorq_policy::{Seconds, Timestamp};

use super::{Job, JobRun, Schedule};

#[derive(Default)]
pub struct Runs {
    all: Vec<JobRun>,
    /// By job, the work that each of its stopped runs has saved, until another run takes it up.
    saved: HashMap<u32, Vec<Seconds>>,
    /// By its place, the work that a run has taken up.
    taken_up: HashMap<usize, Seconds>,
}

impl Runs {
    /// Begins a run of the job at `place`, and says when it will end.
    pub fn begin(&mut self, place: u32, job: &Job, now: Timestamp) -> Timestamp {
        let mut length = job.runtime;
        if let Some(saved) = self.saved.get_mut(&place).and_then(Vec::pop) {
            self.taken_up.insert(self.all.len(), saved);
            length = Seconds(length.0 - saved.0 + time_to_resume(job).0);
        }
        self.all.push(JobRun { job: place, start: now, end: now + length, is_stopped: false });
        now + length
    }

    /// Stops the runs of the job at `place`, none of which began before `since`. They hold their room until `gone`.
    pub fn stop(&mut self, place: u32, job: &Job, since: Timestamp, now: Timestamp, gone: Timestamp) {
        let latest = self.all.iter_mut().enumerate().rev().take_while(|(_, run)| since <= run.start);
        for (nth, run) in latest.filter(|(_, run)| run.job == place && !run.is_stopped && now < run.end) {
            let work = match self.taken_up.remove(&nth) {
                Some(before) => Seconds(before.0 + ((now - run.start).0 - time_to_resume(job).0).max(0)),
                None => now - run.start,
            };
            let saved = job.preemptible.map(|preemptible| preemptible.saved(work));
            self.saved.entry(place).or_default().push(saved.unwrap_or_default());
            (run.end, run.is_stopped) = (gone, true);
        }
    }

    pub fn write(self, jobs: &[Job], schedule: &mut Schedule) {
        schedule.starts = vec![None; jobs.len()];
        for run in self.all.iter().filter(|run| !run.is_stopped) {
            let place = run.job as usize;
            let start = run.end + Seconds(-jobs[place].runtime.0);
            match schedule.starts[place] {
                None => schedule.starts[place] = Some(start),
                Some(_) => schedule.later_starts.push((place, start)),
            }
        }
        schedule.runs = self.all;
    }
}

fn time_to_resume(job: &Job) -> Seconds {
    job.preemptible.map(|preemptible| preemptible.time_to_resume()).unwrap_or_default()
}
