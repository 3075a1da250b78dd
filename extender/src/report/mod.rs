//! Tells users how things stand: events on jobs, statuses and gauges. It also resumes and ungates the
//! jobs that an autoscaler is to see, and waives gates, since both follow from the reasons.

mod gauges;
mod held;
mod misfit;
mod notices;
mod project_status;
mod reason;
mod status;
mod waivers;
mod window_status;

use foldhash::{HashMap, HashSet};
pub use held::Cycles;
use jiff::{SignedDuration, Timestamp};
pub use reason::Reason;
use thorq_engine::cycle::Exposure;
use thorq_engine::job::{JobId, PoolId};
use thorq_engine::state::State;
use thorq_runtime::write::Target;

use self::gauges::{JobCounts, Tally};
use self::notices::Notices;
use self::status::Statuses;
use self::waivers::Waivers;
use crate::index::{Index, instant, time};
use crate::writes::Write;

/// Reasons and statuses cost more than a bare cycle, and nobody needs them at once.
const LOOK_EVERY: SignedDuration = SignedDuration::from_millis(500);

#[derive(Default)]
pub struct Reporter {
    pub writes: Vec<Write>,
    pub waivers: Waivers,
    looked: Timestamp,
    /// When there is next something to look at.
    look_at: Option<Timestamp>,
    notices: Notices,
    statuses: Statuses,
    exposure: Exposure,
    /// The exposed pods whose gate is being lifted.
    ungating: HashSet<Target>,
    /// The exposed jobs that are being resumed, each with the generation at which that was asked for.
    resuming: HashSet<(Target, Option<i64>)>,
}

impl Reporter {
    pub fn note_change(&mut self) {
        self.look_at = Some(self.looked + LOOK_EVERY);
    }

    pub fn wants_to_look(&self, now: Timestamp) -> bool {
        self.look_at.is_some_and(|at| at <= now)
    }

    pub fn next_due(&self) -> Option<Timestamp> {
        self.look_at.into_iter().chain(self.notices.next_due()).min()
    }

    /// Works out what users should be told. The state's plans must be up to date.
    pub fn look(&mut self, index: &Index, state: &State, now: Timestamp) {
        let (mut reasons, mut exposure) = (vec![None; index.job_id_bound()], Exposure::default());
        for (pool, id) in state.pools().iter().zip(0..) {
            let waits = state.waits(PoolId(id));
            self.waivers.review(&pool.name, &waits, index, state, now);
            let scaling =
                index.declared.catalog.pool(&pool.name).and_then(|pool| pool.spec.autoscaling.as_ref());
            let most = scaling.map_or(0, |scaling| scaling.exposed_jobs.max(0) as usize);
            exposure.add_pool(&self.exposure, &waits, &pool.snapshot.limits, most, instant(now));
            for wait in waits {
                if let Some(reason @ None) = reasons.get_mut(wait.job.0 as usize)
                    && !wait.candidate.is_placeholder()
                {
                    *reason = Reason::of_wait(&wait, state, pool, &index.layout.lacking[id as usize]);
                }
            }
        }
        let counts = self.visit_jobs(reasons, index, state, now);
        gauges::show(index, &counts);
        self.writes.extend(self.statuses.changes(index, state, &counts, &self.waivers, now));
        self.looked = now;
        self.look_at = exposure
            .next_due(instant(now))
            .and_then(time)
            .into_iter()
            .chain(window_status::next_change(state, now))
            .chain(self.waivers.next_due(now))
            .min();
        self.expose(exposure, index);
    }

    /// Counts every job, and notes why it waits. `reasons` has, by their ids, those of the jobs that are put to
    /// a policy. Most of the time goes to fetching each job from memory, so this is the only visit.
    fn visit_jobs<'a>(
        &mut self,
        mut reasons: Vec<Option<Reason>>,
        index: &'a Index,
        state: &State,
        now: Timestamp,
    ) -> JobCounts<'a> {
        let (mut tally, cycles) = (Tally::default(), Cycles::of(state, index));
        for (id, details) in index.all_details() {
            let Some(job) = state.job(id) else { continue };
            tally.add(job, details);
            let reason = Reason::of_blocked(id, state, index, &cycles).or(reasons[id.0 as usize].take());
            self.writes
                .extend(self.notices.observe(id, job, details, reason, now).into_iter().map(Write::Event));
        }
        self.notices.forget_the_rest(index);
        tally.finish()
    }

    fn expose(&mut self, exposure: Exposure, index: &Index) {
        let mut counts: HashMap<(JobId, u32), usize> = HashMap::default();
        for (job, pods) in &exposure.pods {
            if let Some(set) = pods.set {
                *counts.entry((*job, set)).or_default() += pods.count as usize;
            }
        }
        let (mut gated, mut resuming) = (HashSet::default(), HashSet::default());
        for (job, details) in exposure.whole_jobs.iter().filter_map(|&job| Some((job, index.details(job)?))) {
            counts.extend(details.waiting.iter().zip(0..).map(|(pods, set)| ((job, set), pods.len())));
            for write in details.resumptions() {
                let attempt = (write.target.clone(), write.generation);
                if !self.resuming.contains(&attempt) {
                    self.writes.push(Write::Job(write));
                }
                resuming.insert(attempt);
            }
        }
        for ((job, set), count) in counts {
            let Some(details) = index.details(job) else { continue };
            let records = details.waiting[set as usize].iter().filter_map(|pod| index.pod(&pod.target));
            let pods = records.filter(|pod| pod.holds().is_none()).take(count);
            let still_gated =
                pods.filter(|pod| pod.admitted.as_ref().is_some_and(|admitted| admitted.is_gated));
            gated.extend(still_gated.map(|pod| pod.target.clone()));
        }
        self.writes.extend(gated.difference(&self.ungating).cloned().map(Write::Ungate));
        (self.exposure, self.ungating, self.resuming) = (exposure, gated, resuming);
    }

    /// Turns the oldest news that is due into about `room` events.
    pub fn tell(&mut self, now: Timestamp, room: usize) {
        self.writes.extend(self.notices.tell(now, room).into_iter().map(Write::Event));
    }
}
