//! thorq's own policy. `docs/how-it-works/policies.md` explains it, and
//! `docs/reference/performance.md` says how its constants were chosen.

use foldhash::HashMap;
use thorq_policy::{
    Decision, MilliCpus, NEVER_TS, Policy, PolicyInfo, Priority, QueuedJob, Seconds, Snapshot, StartReason,
    Timeline,
};

use super::bottleneck::Bottleneck;

const ID: &str = "ADAPTIVE_BACKFILL";

/// A job that is predicted to take less does not wait its turn.
const QUICK: Seconds = Seconds(300);
/// The part of the pool's CPUs that is kept from long, narrow jobs.
const HEADROOM: f64 = 0.035;
const LONG: Seconds = Seconds(3 * 3600);
/// As a part of the pool's CPUs.
const NARROW: f64 = 0.1;
/// The wait, in seconds, that halves a job's cost.
const HEAD_START: f64 = 8.0 * 3600.0;
/// In longest walltimes. Without it a backlog that keeps growing would make no job overdue.
const MOST_PATIENCE: f64 = 10.0;
/// So many times the patience, and short jobs lose their favours.
const LONG_OVERDUE: f64 = 3.0;

/// Of each project, only so many of the cheapest jobs are put in order. The rest follow as they came.
const MOST_SORTED: usize = 500;

/// Short and narrow jobs first, by prediction, until a job has waited too long.
pub struct Adaptive;

impl Policy for Adaptive {
    fn info(&self) -> PolicyInfo {
        super::built_in(ID, "Starts short, narrow jobs first, by prediction, until a job has waited too long")
    }

    fn decide(&self, snapshot: &Snapshot) -> Decision {
        let (pool, mut timeline) = (Pool::of(snapshot), Timeline::new(snapshot));

        // Once there is a reservation: whether only a walltime is good enough to backfill against it.
        let mut strict = None;
        for tier in snapshot.queued_jobs.chunk_by(|a, b| a.tier() == b.tier()) {
            let mut jobs = pool.order(tier);
            let favours_short = !tier.iter().any(|job| pool.is_long_overdue(job));
            if favours_short && strict.is_none() {
                let first = tier[0].project;
                jobs.retain(|job| {
                    let quick = job.project == first && job.predicted().runtime_median_sec < QUICK;
                    !(quick && timeline.try_start_for(job, guard(job), StartReason::InOrder))
                });
            }
            for job in jobs {
                if favours_short && pool.keeps_headroom_from(job, timeline.free_cpus()) {
                    continue;
                }
                let runtime = if strict == Some(true) { job.runtime_estimate_sec } else { guard(job) };
                let reason = if strict.is_some() { StartReason::Backfilled } else { StartReason::InOrder };
                if !timeline.try_start_for(job, runtime, reason)
                    && timeline.is_first_in_line(job)
                    && timeline.reserve_for(job, runtime) != NEVER_TS
                {
                    strict = Some(strict == Some(true) || pool.is_overdue(job));
                }
            }
            strict = strict.map(|_| true);
        }
        timeline.finish(ID)
    }
}

fn guard(job: &QueuedJob) -> Seconds {
    job.predicted().runtime_guard_sec
}

/// What the pool's load allows.
struct Pool<'a> {
    snapshot: &'a Snapshot,
    /// How long a job may be passed over, in seconds.
    patience: f64,
    bottleneck: Bottleneck<'a>,
    headroom: MilliCpus,
}

impl<'a> Pool<'a> {
    fn of(snapshot: &'a Snapshot) -> Self {
        let bottleneck = Bottleneck::of(snapshot);
        let capacity = bottleneck.capacity.max(1) as f64;
        let ending = snapshot.running_jobs.iter().filter(|job| job.end_ts != NEVER_TS);
        let longest_running = ending.map(|job| job.end_ts - job.start_ts).max();
        let (mut longest, mut work) = (longest_running.unwrap_or_default(), 0.0);
        for job in &snapshot.queued_jobs {
            longest = longest.max(job.runtime_estimate_sec);
            work += bottleneck.size_of(job) * job.runtime_estimate_sec.0 as f64;
        }
        let longest = longest.0 as f64;
        let patience = (longest + work / capacity).min(MOST_PATIENCE * longest);
        // Where projects compete, the room that one's job is kept from would go to another's.
        let is_uncontested = snapshot.queued_jobs.windows(2).all(|pair| pair[0].project == pair[1].project);
        // GPU jobs are mostly long and narrow, so headroom would keep GPUs idle for next to nobody.
        let is_worth_keeping = is_uncontested && bottleneck.is_cpus();
        // Less than a CPU is of little use, and with no end in sight a held job would wait for ever.
        let headroom = Some(MilliCpus((HEADROOM * capacity) as i64))
            .filter(|&headroom| headroom >= MilliCpus(1000) && longest_running.is_some() && is_worth_keeping);
        Self { snapshot, patience, bottleneck, headroom: headroom.unwrap_or_default() }
    }

    fn wait(&self, job: &QueuedJob) -> f64 {
        (self.snapshot.clock_ts - job.submit_ts).0 as f64
    }

    fn is_overdue(&self, job: &QueuedJob) -> bool {
        self.wait(job) > self.patience
    }

    fn is_long_overdue(&self, job: &QueuedJob) -> bool {
        self.wait(job) > LONG_OVERDUE * self.patience
    }

    /// Whether `job` is a long, narrow one of no urgency, which would take the last CPUs of `free`.
    fn keeps_headroom_from(&self, job: &QueuedJob, free: MilliCpus) -> bool {
        (0..self.headroom.0).contains(&(free.0 - job.requested_cpus.0))
            && job.prediction.is_some_and(|prediction| prediction.runtime_median_sec > LONG)
            && (job.requested_cpus.0 as f64) < NARROW * self.snapshot.capacity_cpus.0 as f64
            && job.priority <= Priority::Medium
            // Or a job of a lower level would take the room.
            && self.snapshot.queued_jobs.last().is_some_and(|last| last.tier() == job.tier())
            && !job.completes_gang
    }

    /// Lower goes first. Overdue jobs tie at nothing, and so keep their order of submission.
    fn cost(&self, job: &QueuedJob) -> f64 {
        if self.is_overdue(job) {
            return 0.0;
        }
        let prediction = job.predicted();
        let [low, median, high] =
            [prediction.runtime_p10_sec, prediction.runtime_median_sec, prediction.runtime_p90_sec]
                .map(|runtime| runtime.max(Seconds(10)).0 as f64);
        let size = self.bottleneck.size_of(job).max(1.0);
        let walltime = job.runtime_estimate_sec.0.max(10) as f64;
        low * (median * high * size).sqrt() * walltime.powf(0.1) / (self.wait(job).max(0.0) + HEAD_START)
    }

    /// Each project's jobs by cost, in the places that the ranking gave that project.
    fn order<'j>(&self, tier: &'j [QueuedJob]) -> Vec<&'j QueuedJob> {
        // The bits of a float that is not negative sort as it does.
        let key = |(place, job): (usize, &QueuedJob)| (self.cost(job).to_bits(), place);
        if tier.iter().all(|job| job.project == tier[0].project) {
            let mut line: Vec<_> = tier.iter().enumerate().map(key).collect();
            sort_cheapest(&mut line);
            return line.into_iter().map(|(_, place)| &tier[place]).collect();
        }
        let mut lines: HashMap<_, Vec<_>> = HashMap::default();
        tier.iter().enumerate().for_each(|entry| lines.entry(entry.1.project).or_default().push(key(entry)));
        let mut jobs = vec![&tier[0]; tier.len()];
        for mut line in lines.into_values() {
            let places: Vec<_> = line.iter().map(|&(_, place)| place).collect();
            sort_cheapest(&mut line);
            places.into_iter().zip(line).for_each(|(place, (_, job))| jobs[place] = &tier[job]);
        }
        jobs
    }
}

fn sort_cheapest(line: &mut Vec<(u64, usize)>) {
    if line.len() <= MOST_SORTED {
        return line.sort_unstable();
    }
    let mut cheapest = line.clone();
    let first_left = *cheapest.select_nth_unstable(MOST_SORTED).1;
    cheapest.truncate(MOST_SORTED);
    cheapest.sort_unstable();
    cheapest.extend(line.iter().filter(|&&entry| entry >= first_left));
    *line = cheapest;
}
