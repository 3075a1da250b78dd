//! Goes through a pool's queue for the first job that may stop others, and would so get room.

use std::cell::OnceCell;

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;
use thorq_policy::{
    self as policy, LevelId, MilliCpus, Placement, Priority, ProjectId, QueuedJob, Seconds, ShapeId,
    Timestamp,
};

use super::Reason;
use super::domains::DomainSearch;
use super::owners::{Cover, Owners};
use super::releases::{How, Release, Releases};
use super::room::{Promise, Room};
use super::search::{Balance, Found, Search, ordered};
use super::short_jobs::{ShortJob, expected_left};
use crate::check::Plan;
use crate::domains::ConfinedPods;
use crate::job::{Job, JobId, PoolId, Purpose};
use crate::state::{Pool, Queued, State};

/// No further job is looked at once so many releases, pods and nodes have been gone through.
const MOST_WORK: usize = 1_000_000;
/// What a prediction counts for in that.
const WORK_OF_PREDICTION: usize = 10;

/// A waiting job, the room that it is to get, and the jobs to stop for that.
pub(crate) struct Choice {
    pub candidate: policy::JobId,
    pub reason: Reason,
    pub placements: Vec<Placement>,
    /// There is none if the room is free, or is coming anyway.
    pub victims: Vec<Victim>,
    /// When the last of the pods that go by themselves should be gone.
    pub coming_by: Timestamp,
    /// In compute units times seconds.
    pub loss: f64,
}

pub(crate) struct Victim {
    pub job: JobId,
    pub reason: Reason,
    pub unsaved: Seconds,
}

/// A candidate that may be looking for victims.
#[derive(Clone, Copy)]
struct Asker<'a> {
    queued: &'a QueuedJob,
    behind: &'a Queued,
    job: &'a Job,
    /// Jobs have been stopped for it already, for this reason.
    owed: Option<Reason>,
}

/// Why a job looks for victims.
#[derive(Clone, Copy)]
enum Grounds<'a> {
    Level,
    /// It fits in what its project owns. It may stop jobs of a lower level too.
    Ownership,
    Short(&'a ShortJob),
}

/// Jobs that are alike in this find the same victims: pods, the level that those must stay within, priority, project,
/// and what they are expected to take if they ask as short ones.
type Likeness = (SmallVec<[(ShapeId, u32); 1]>, Option<LevelId>, Priority, ProjectId, Option<Seconds>);

struct Chooser<'a> {
    state: &'a State,
    id: PoolId,
    pool: &'a Pool,
    plan: &'a Plan,
    now: Timestamp,
    owners: Option<Owners<'a>>,
    releases: OnceCell<Releases<'a>>,
    /// By release, whose `owned` it runs on.
    covers: OnceCell<Vec<Cover>>,
    /// By release, how much longer its job will probably take.
    times_left: OnceCell<Vec<Seconds>>,
    /// What the policy has promised to the jobs that have been gone through, each with that job's project.
    promises: Vec<(ProjectId, Promise<'a>)>,
    /// The shortest job of each kind for which no room was found.
    failures: HashMap<Likeness, Seconds>,
    work: usize,
}

impl Choice {
    /// `plan` is the policy's, and has not been booked.
    pub fn find(state: &State, id: PoolId, plan: &Plan, now: Timestamp) -> Option<Self> {
        let mut chooser = Chooser {
            state,
            id,
            pool: &state.pools[id.0 as usize],
            plan,
            now,
            owners: Owners::of(state, id),
            releases: OnceCell::new(),
            covers: OnceCell::new(),
            times_left: OnceCell::new(),
            promises: Vec::new(),
            failures: HashMap::default(),
            work: 0,
        };
        chooser.for_owed_jobs().or_else(|| chooser.in_order())
    }
}

impl<'a> Chooser<'a> {
    fn releases(&self) -> &Releases<'a> {
        self.releases.get_or_init(|| Releases::of(self.state, self.id, self.now))
    }

    /// None for what cannot start by itself, and for a job whose starts keep failing.
    fn asker(&self, queued: &'a QueuedJob) -> Option<Asker<'a>> {
        let behind = &self.state.queued[&queued.job_id];
        let job = self.state.job(behind.job)?;
        let can_start = matches!(behind.candidate.purpose, Purpose::Ordinary | Purpose::FirstOfJob)
            && !behind.candidate.is_placeholder();
        let owed = job.owed_room();
        (can_start && (owed.is_some() || !job.has_failed_lately(self.now))).then_some(Asker {
            queued,
            behind,
            job,
            owed,
        })
    }

    /// They go before the whole queue, or a victim might get its room back first.
    fn for_owed_jobs(&mut self) -> Option<Choice> {
        if self.state.owed_room.is_empty() {
            return None;
        }
        let state = self.state;
        let mut owed = self
            .pool
            .snapshot
            .queued_jobs
            .iter()
            .filter(|queued| state.owed_room.contains(&state.queued[&queued.job_id].job));
        owed.find_map(|queued| self.try_asker(self.asker(queued)?, true))
    }

    /// The jobs behind the policy's first start are left to the next cycle, which sees that start. Owners are
    /// not left, because the start may borrow their room.
    fn in_order(&mut self) -> Option<Choice> {
        let starts: HashMap<_, _> = self.plan.starts.iter().map(|start| (start.job_id, start)).collect();
        let reservations: HashMap<_, _> =
            self.plan.reservations.iter().map(|held| (held.job_id, held)).collect();
        let mut projects_that_start = HashSet::default();
        for queued in &self.pool.snapshot.queued_jobs {
            let is_in_turn = projects_that_start.is_empty();
            let may_be_a_reason = self.pool.preemption.allow(Reason::ShortJobs) || self.outranks_some(queued);
            if self.work > MOST_WORK || (self.owners.is_none() && !(is_in_turn && may_be_a_reason)) {
                return None;
            }
            let behind = &self.state.queued[&queued.job_id];
            let project = self.state.job(behind.job)?.observed.terms.project;
            match starts.get(&queued.job_id) {
                Some(start) if behind.candidate.is_placeholder() => {
                    self.promises.push((project, (self.now, &start.placements)));
                }
                Some(_) => drop(projects_that_start.insert(project)),
                None if projects_that_start.contains(&project) => {}
                None => {
                    if let Some(choice) =
                        self.asker(queued).and_then(|asker| self.try_asker(asker, is_in_turn))
                    {
                        return Some(choice);
                    }
                }
            }
            if let Some(held) = reservations.get(&queued.job_id) {
                self.promises.push((project, (held.start_ts, &held.placements)));
            }
        }
        None
    }

    /// Whether the pool preempts for priority, and has a preemptible job of a lower level.
    fn outranks_some(&self, queued: &QueuedJob) -> bool {
        self.pool.preemption.allow(Reason::Priority)
            && self.pool.lowest_preemptible_level().is_some_and(|lowest| lowest < queued.priority)
    }

    fn try_asker(&mut self, asker: Asker, is_in_turn: bool) -> Option<Choice> {
        let (rules, project) = (&self.pool.preemption, asker.job.observed.terms.project);
        let entitlement = self.owners.as_ref().and_then(|owners| owners.entitlement(project, asker.queued));
        let outranks_some = is_in_turn && self.outranks_some(asker.queued);
        if (outranks_some || entitlement.is_some() || asker.owed.is_some())
            && let Some(choice) = self.by_right(asker, entitlement.as_ref(), outranks_some)
        {
            return Some(choice);
        }
        if !is_in_turn || !rules.allow(Reason::ShortJobs) {
            return None;
        }
        self.work += WORK_OF_PREDICTION;
        let short = ShortJob::of(self.state, self.pool, asker.queued, asker.behind, asker.job, self.now)?;
        self.as_short_job(asker, &short)
    }

    /// For its level, or for what its project owns.
    fn by_right(&mut self, asker: Asker, entitlement: Option<&Cover>, by_level: bool) -> Option<Choice> {
        let project = asker.job.observed.terms.project;
        let reason_for = |chooser: &Self, place: usize, release: &Release| {
            if entitlement.is_some_and(|entitlement| chooser.borrows(place, entitlement, project)) {
                return Some(Reason::Ownership);
            }
            let is_lower = by_level && release.job.observed.terms.priority < asker.queued.priority;
            (is_lower && !chooser.is_owned_work(place, Some(project))).then_some(Reason::Priority)
        };
        let grounds = if entitlement.is_some() { Grounds::Ownership } else { Grounds::Level };
        let choice = self.search(asker, grounds, reason_for)?;

        // With nobody to stop, room is booked only where the policy might give it to another job.
        let is_reserved_soon = self.plan.reservations.iter().any(|held| {
            held.job_id == asker.queued.job_id && held.start_ts <= self.now + self.pool.preemption.patience
        });
        let is_left_to_the_policy = choice.reason == Reason::Priority
            && asker.owed.is_none()
            && choice.victims.is_empty()
            && (is_reserved_soon || choice.coming_by == self.now);
        (!is_left_to_the_policy).then_some(choice)
    }

    fn as_short_job(&mut self, asker: Asker, short: &ShortJob) -> Option<Choice> {
        let reason_for = |chooser: &Self, place: usize, release: &Release| {
            let may_stop = release.job.observed.terms.priority <= asker.queued.priority
                && short.may_stop(release, chooser.time_left(place), chooser.pool)
                && !chooser.is_owned_work(place, None);
            may_stop.then_some(Reason::ShortJobs)
        };
        let choice = self.search(asker, Grounds::Short(short), reason_for)?;
        (!choice.victims.is_empty() && choice.loss <= short.most_loss).then_some(choice)
    }

    fn time_left(&self, place: usize) -> Seconds {
        let of_all = || {
            self.releases().all.iter().map(|release| expected_left(self.state, release, self.now)).collect()
        };
        self.times_left.get_or_init(of_all)[place]
    }

    fn cover(&self, place: usize) -> Option<(&Owners<'a>, &Cover)> {
        let owners = self.owners.as_ref()?;
        Some((owners, &self.covers.get_or_init(|| owners.covers(self.releases()))[place]))
    }

    /// Whether a release runs wholly on what is owned, by projects that `asking` has no part in.
    fn is_owned_work(&self, place: usize, asking: Option<ProjectId>) -> bool {
        let Some((owners, cover)) = self.cover(place) else { return false };
        let protects = |owner: ProjectId| asking.is_none_or(|asking| !owners.is_within(asking, owner));
        let project = self.releases().all[place].job.observed.terms.project;
        let mut of_its_own =
            cover.iter().filter(|&&(measure, _)| owners.owns_any(project, measure)).peekable();
        of_its_own.peek().is_some() && of_its_own.all(|(_, owner)| owner.is_some_and(protects))
    }

    /// Whether a release has borrowed a resource that a job of the project `asking` is entitled to. What a
    /// department owns does not protect one of its teams against another.
    fn borrows(&self, place: usize, entitlement: &Cover, asking: ProjectId) -> bool {
        let Some((owners, cover)) = self.cover(place) else { return false };
        let project = self.releases().all[place].job.observed.terms.project;
        // Or two projects that own different resources would stop each other in turn.
        !self.is_owned_work(place, Some(asking))
            && cover.iter().any(|&(measure, owner)| {
                let is_outsider = |&(own_measure, own_owner): &(_, Option<ProjectId>)| {
                    own_measure == measure
                        && own_owner.is_some_and(|own_owner| !owners.is_within(project, own_owner))
                };
                entitlement.iter().any(is_outsider)
                    && owner.is_none_or(|owner| owners.is_within(asking, owner))
            })
    }

    /// `reason_for` says why it may stop a release's job.
    fn search(
        &mut self,
        asker: Asker,
        grounds: Grounds,
        reason_for: impl Fn(&Self, usize, &Release) -> Option<Reason>,
    ) -> Option<Choice> {
        let (queued, project) = (asker.queued, asker.job.observed.terms.project);
        let (reason, length, expected) = match grounds {
            Grounds::Level => (Reason::Priority, queued.runtime_estimate_sec, None),
            Grounds::Ownership => (Reason::Ownership, queued.runtime_estimate_sec, None),
            Grounds::Short(short) => (Reason::ShortJobs, short.length, Some(short.expected)),
        };
        let is_entitled = reason == Reason::Ownership;
        let pods = queued.pods.iter().map(|set| (set.shape, set.count)).collect();
        let likeness: Likeness = (pods, queued.within, queued.priority, queued.project, expected);
        if self.failures.get(&likeness).is_some_and(|&failed| failed <= length) {
            return None;
        }
        self.work += self.releases().all.len();
        let releases = self.releases();
        let reason_of = |(place, release): (usize, &Release)| {
            let can_stop = matches!(release.how, How::Stop(_)) && release.id != asker.behind.job;
            if can_stop { reason_for(self, place, release) } else { None }
        };
        let reasons: Vec<_> = releases.all.iter().enumerate().map(reason_of).collect();
        let may_stop: Vec<_> = reasons.iter().map(Option::is_some).collect();
        if !is_entitled && asker.owed.is_none() && !may_stop.contains(&true) {
            return None;
        }
        let balances = self.balances_if_enough(queued, &may_stop)?;

        // What is owned is not kept from its owner for another project's sake.
        let counts = |&&(of, (from, _)): &&(ProjectId, Promise)| {
            from < self.now + length && (!is_entitled || of == project)
        };
        let promises: Vec<_> = self.promises.iter().filter(counts).map(|&(_, promise)| promise).collect();
        let stopped: Vec<_> = asker.job.awaited_room().flat_map(|room| &room.victims).copied().collect();
        let (snapshot, starts) = (&self.pool.snapshot, [self.now, self.now + self.pool.preemption.max_grace]);
        let domains = DomainSearch { snapshot, job: queued, releases, may_stop: &may_stop };
        let mut confinements = vec![domains.unconfined()];
        if snapshot.may_have_gang_rules(queued) {
            let room = Room::of_job(snapshot, queued, &confinements[0], &promises, starts);
            confinements = domains.confinements(room);
        }
        let find = |pods: &Vec<ConfinedPods>| {
            let room = Room::of_job(snapshot, queued, pods, &promises, starts);
            let found = Search::new(releases, &may_stop, room, &balances).run(&stopped)?;
            Some(self.choice(queued, asker.owed.unwrap_or(reason), found, &reasons))
        };
        let choice = confinements
            .iter()
            .filter_map(find)
            .min_by_key(|choice| (ordered(choice.loss), choice.coming_by));
        self.work += self.releases().size() * confinements.len().max(1);
        let is_like_others = asker.owed.is_none() && queued.beside.is_none();
        if choice.is_none() && balances.iter().all(|&(_, balance)| balance >= 0) && is_like_others {
            self.failures.insert(likeness, length);
        }
        choice
    }

    /// How the job stands with its limits. None if those, or the CPUs, would be short whatever is stopped.
    fn balances_if_enough(&self, queued: &QueuedJob, may_stop: &[bool]) -> Option<SmallVec<[Balance; 4]>> {
        let all = self.releases().all.iter().zip(may_stop);
        let usable = all.filter(|(release, may_stop)| **may_stop || matches!(release.how, How::Coming(_)));
        let usable = usable.map(|(release, _)| release);
        let cpus: MilliCpus =
            usable.clone().map(|release| release.cpus).chain([self.pool.snapshot.free_cpus]).sum();
        if cpus < queued.requested_cpus {
            return None;
        }
        let balance = |&charge: &policy::Charge| {
            let balance = self.state.limits.balance(charge.limit) - i128::from(charge.amount);
            let freed = || usable.clone().map(|release| i128::from(release.frees(&charge))).sum::<i128>();
            (balance >= 0 || balance + freed() >= 0).then_some((charge, balance))
        };
        queued.charges.iter().map(balance).collect()
    }

    fn choice(
        &self,
        queued: &QueuedJob,
        reason: Reason,
        mut found: Found,
        reasons: &[Option<Reason>],
    ) -> Choice {
        self.pool.snapshot.sort_by_domain(&mut found.placements);
        let mut choice = Choice {
            candidate: queued.job_id,
            reason,
            placements: found.placements,
            victims: Vec::new(),
            coming_by: self.now,
            loss: 0.0,
        };
        for place in found.releases {
            let release = &self.releases().all[place];
            match (release.how, reasons[place]) {
                (How::Stop(loss), Some(reason)) => {
                    choice.victims.push(Victim { job: release.id, reason, unsaved: loss.unsaved });
                    choice.loss += loss.work;
                }
                (How::Coming(at), _) => choice.coming_by = choice.coming_by.max(at),
                _ => unreachable!("a search takes only what is coming, or may be stopped"),
            }
        }
        choice
    }
}
