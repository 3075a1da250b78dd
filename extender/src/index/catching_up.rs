//! What projects have used and spent since their statuses were last written, as far as their pods tell.

use foldhash::HashMap;
use jiff::Timestamp;
use thorq_crds::ProjectShareStatus;
use thorq_crds::projects::{Projects, user_key};
use thorq_engine::overrun::Timing;
use thorq_engine::shares::{Budget, Cost, Ledger, Meter, Price, Spending, UserKey};
use thorq_policy::{self as policy, ProjectId, Seconds};

use super::ids::instant;
use super::member::{Member, booking_time, start_of, walltime_of};
use super::rosters::Rosters;

/// The time that one pod, or one job, has had on nodes.
struct Stay {
    user: UserKey,
    units: f64,
    meter: Meter,
    from: policy::Timestamp,
    to: policy::Timestamp,
}

/// By the project whose own jobs they are.
pub struct Stays<'a> {
    projects: &'a Projects,
    all: Vec<Vec<Stay>>,
    now: policy::Timestamp,
}

impl<'a> Stays<'a> {
    pub fn of(projects: &'a Projects, rosters: &Rosters, now: Timestamp) -> Self {
        let mut all: Vec<Vec<Stay>> = projects.ids().map(|_| Vec::new()).collect();
        for (_, roster) in rosters.iter() {
            let members = roster.members();
            let Some(first) = members.first() else { continue };
            let user = user_key(&first.admission().user());
            let exists = |member: &&Member| roster.pods.contains_key(&member.pod.target.key);
            let stay = |member: &Member| Stay::of_pod(member, user, projects, now);
            let pods: Vec<_> = members.iter().filter(exists).filter_map(stay).collect();
            let of_job = Stay::of_job(&pods, Price::hourly(first.admission().queue.job_hour));
            all[projects.of_namespace(&first.pod.target.key.namespace).0 as usize]
                .extend(pods.into_iter().chain(of_job));
        }
        Self { projects, all, now: instant(now) }
    }

    /// Pods that ran at `since` and have been deleted ended at some time in between. They count for this long.
    fn likely_time(&self, since: policy::Timestamp) -> Seconds {
        Seconds((self.now - since).0 / 2).min(thorq_crds::walltime::DEFAULT)
    }

    /// Brings the `stored` ledger of a project's own jobs up to now.
    pub fn ledger(&self, project: ProjectId, stored: Ledger) -> Ledger {
        let (stays, since) = (&self.all[project.0 as usize], policy::Timestamp(stored.at as i64));
        let mut ledger = self.with_stays(stored, stays.iter());
        let still_there: f64 = stays.iter().filter(|stay| stay.includes(since)).map(|stay| stay.units).sum();
        let likely_end = stored.at + self.likely_time(since).0 as f64;
        ledger.enter(
            (stored.usage - still_there).max(0.0),
            stored.at,
            likely_end,
            self.projects.accounting.window,
        );
        ledger
    }

    /// The same for its users. Those that `status` does not have begin with nothing at its time.
    pub fn user_ledgers(&self, project: ProjectId, status: &ProjectShareStatus) -> Vec<(UserKey, Ledger)> {
        let unused = Ledger { at: status.own_ledger().unwrap_or_default().at, ..Ledger::default() };
        let mut users: HashMap<_, _> =
            status.user_ledgers().into_iter().map(|(user, ledger)| (user, (ledger, Vec::new()))).collect();
        for stay in &self.all[project.0 as usize] {
            users.entry(stay.user).or_insert((unused, Vec::new())).1.push(stay);
        }
        users
            .into_iter()
            .map(|(user, (stored, stays))| (user, self.with_stays(stored, stays.into_iter())))
            .collect()
    }

    fn with_stays<'s>(&self, stored: Ledger, stays: impl Iterator<Item = &'s Stay>) -> Ledger {
        let (window, mut ledger) = (self.projects.accounting.window, Ledger { usage: 0.0, ..stored });
        ledger.advance(self.now.0 as f64, window);
        for stay in stays {
            ledger.enter(stay.units, stored.at.max(stay.from.0 as f64), stay.to.0 as f64, window);
        }
        ledger
    }

    /// What has been spent of a project's `budget` in the present period, if `status` says anything of that.
    pub fn spending(
        &self,
        project: ProjectId,
        budget: &Budget,
        status: &ProjectShareStatus,
    ) -> Option<Spending> {
        let (mut spending, stored_at) = (status.spending()?, instant(status.ledger.as_ref()?.at));
        let (period_began, _) = budget.period.around(self.now);
        if spending.since < period_began {
            spending = Spending { since: period_began, spent: Cost::default() };
        }
        let from = stored_at.max(spending.since);
        let is_covered = |id: &ProjectId| self.projects.lineage(*id).any(|above| above == project);
        let mut still_there = Price::default();
        for stay in self.projects.ids().filter(is_covered).flat_map(|id| &self.all[id.0 as usize]) {
            spending.spent += stay.meter.cost_between(from.max(stay.from), stay.to);
            still_there = still_there.plus(stay.meter.price, stay.includes(stored_at).into());
        }
        let time = stored_at + self.likely_time(stored_at) - from;
        spending.spent +=
            Price::hourly(status.budget.as_ref()?.hourly_cost).over(time).less(still_there.over(time));
        Some(spending)
    }
}

impl Stay {
    fn of_pod(member: &Member, user: UserKey, projects: &Projects, now: Timestamp) -> Option<Self> {
        let Member { pod, admitted, .. } = *member;
        pod.node.as_ref()?;
        let ended = if pod.is_finished() { admitted.ended? } else { now };
        let (started, booked) = (instant(start_of(pod, admitted)), instant(booking_time(pod, admitted)));
        let timing = Timing {
            deleted_by: pod.deleted_by.map(instant),
            ..Timing::new(started, walltime_of(pod, admitted))
        };
        Some(Self {
            user,
            units: projects.accounting.weights.units_with_claims(&pod.needs.requests, &pod.needs.claimed),
            meter: Meter::new(member.price(), booked, timing),
            from: booked.min(started),
            to: instant(ended.min(now)),
        })
    }

    /// For the price that a job has besides its `pods`.
    fn of_job(pods: &[Self], price: Price) -> Option<Self> {
        let first = pods.iter().min_by_key(|pod| pod.from)?;
        let meter = pods.iter().fold(first.meter.at_price(price), |meter, pod| meter.outlasting(&pod.meter));
        Some(Self { units: 0.0, meter, to: pods.iter().map(|pod| pod.to).max()?, ..*first })
    }

    fn includes(&self, time: policy::Timestamp) -> bool {
        (self.from..=self.to).contains(&time)
    }
}
