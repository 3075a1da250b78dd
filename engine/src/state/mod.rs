//! The engine's one state. Events change it, and the [cycle](crate::cycle) turns it into actions.

mod books;
mod budgets;
mod event;
mod layout;
mod limits;
mod owned;
mod pool;
mod standing;
mod usage;
mod windows;

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub(crate) use books::{Awaiting, Entries, Holding, Queued};
pub use budgets::BudgetStanding;
pub(crate) use budgets::MeteredPods;
pub use event::{Event, ForeignPods, LongLivedPods};
use foldhash::{HashMap, HashSet};
pub use layout::{Layout, PoolLayout, ShapeLayout};
pub(crate) use limits::{Taken, lineage, lineage_ids};
pub use pool::Pool;
use slab::Slab;
pub use standing::Standing;
use thorq_policy::{self as policy, NodeId, PodSet, RunningJob, ShapeId, Timestamp, UserId};

use self::budgets::Budgets;
pub(crate) use self::limits::Limits;
pub(crate) use self::owned::Owned;
use self::usage::Usage;
use crate::history::History;
use crate::job::{Backoff, Blocker, HistoryId, Job, JobId, NodeKey, Observation, Order, PodsOnNode, PoolId};
use crate::policies::Inputs;
use crate::shares::{Load, ProjectLayout, UserKey};
use crate::window::Window;

/// All jobs, and all that they are scheduled on.
#[derive(Clone, Default)]
pub struct State {
    pub(crate) jobs: HashMap<JobId, Box<(Job, Entries)>>,
    pub(crate) pools: Vec<Pool>,
    pub(crate) projects: Arc<[ProjectLayout]>,
    pub(crate) windows: Arc<[Window]>,
    pub(crate) quota_resources: Vec<String>,
    pub(crate) limits: Limits,
    pub(crate) owned: Owned,
    pub(crate) usage: Usage,
    pub(crate) budgets: Budgets,
    pub(crate) long_lived: Vec<LongLivedPods>,
    pub(crate) histories: HashMap<HistoryId, History>,
    pub(crate) knows_true_ends: bool,
    /// By [`NodeKey`].
    node_places: Vec<Option<(PoolId, NodeId)>>,
    /// By [`ShapeId`].
    shape_loads: Vec<Load>,

    pub(crate) queued: HashMap<policy::JobId, Queued>,
    pub(crate) holdings: Slab<Holding>,

    /// The jobs whose entries are stale.
    pub(crate) stale: Vec<JobId>,
    /// When each job's entries expire.
    pub(crate) expiries: BTreeSet<(Timestamp, JobId)>,
    /// The jobs whose entries depend on other jobs, such as those that have vacancies. They are entered anew
    /// whenever anything changes.
    pub(crate) always_stale: BTreeSet<JobId>,
    /// The jobs that are past their walltime. Their entries depend on the very time, so they are entered anew
    /// with the first change in each second.
    pub(crate) overrunning: BTreeSet<JobId>,
    /// When jobs were last entered.
    pub(crate) entered_at: Timestamp,
    /// What the next cycle must do about each job before it asks any policy.
    pub(crate) orders: BTreeMap<JobId, Order>,
    /// The jobs whose last start failed.
    pub(crate) retrying: BTreeSet<JobId>,
    /// The jobs that have room booked which other pods are leaving.
    pub(crate) awaiting: BTreeSet<JobId>,
    /// The jobs that others were stopped for, and that have no such room.
    pub(crate) owed_room: BTreeSet<JobId>,
    /// The waiting jobs that have other queues to go to.
    pub(crate) with_fallbacks: BTreeSet<JobId>,
    /// When each user last had a job outlast its walltime after it had preempted for being short.
    pub(crate) understated: HashMap<UserKey, Timestamp>,
    /// The users whose past has changed since their jobs were last predicted.
    pub(crate) users_with_news: HashSet<UserId>,
    /// When a budget next calls for a cycle.
    pub(crate) budgets_due: Option<Timestamp>,
    /// When a window's nodes next close or open.
    pub(crate) windows_change_at: Option<Timestamp>,
    last_event: Timestamp,
    pub(crate) freshness: Freshness,
    pub(crate) is_recovering: bool,
}

/// How far the cycle has caught up with the events.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Freshness {
    /// Something has changed that the snapshots may not show yet.
    Changed,
    /// The snapshots are current, but the policies have not been asked about them.
    Undecided,
    /// Another cycle would change nothing.
    #[default]
    Decided,
}

impl State {
    /// Takes in an event. The work that follows from it is left to the next cycle.
    pub fn apply(&mut self, event: Event, now: Timestamp) {
        self.last_event = now;
        match event {
            Event::Layout(layout) => self.lay_out(*layout, now),
            Event::ShapeAdded(shape) => {
                self.shape_loads.push(shape.load);
                for (pool, shape) in self.pools.iter_mut().zip(shape.in_pools) {
                    pool.snapshot.shapes.push(shape);
                }
            }
            Event::ForeignPods(node, pods) => {
                if let Some((pool, node)) = self.locate(node)
                    && self.pools[pool.0 as usize].set_foreign_pods(node, pods)
                {
                    self.freshness = Freshness::Changed;
                }
            }
            Event::Limit(limit, whole) => {
                if self.limits.set_whole(limit, whole) {
                    self.freshness = Freshness::Changed;
                }
            }
            Event::LongLivedPods(pods) => self.set_long_lived(pods),
            Event::Observed(id, observed) => self.observe(id, observed, now),
            Event::AllBound(id, timing) => self.job_mut(id).into_iter().for_each(|job| job.bind_all(timing)),
            Event::Removed(id) => {
                if let Some(mut removed) = self.jobs.remove(&id) {
                    if self.budgets.is_behind(now) {
                        self.budgets.count_until(now);
                    }
                    self.withdraw(id, &mut removed.1);
                    self.retrying.remove(&id);
                    self.freshness = Freshness::Changed;
                }
            }
            Event::StartFailed { job: id, why, nodes } => {
                if let Some(job) = self.job_mut(id) {
                    let last = job.backoff.take().map(|last| *last);
                    job.backoff = Some(Box::new(Backoff::after(last, why, nodes, now)));
                    self.retrying.insert(id);
                }
            }
            Event::Stopped { job: id, why, nodes, until } => {
                if let Some(job) = self.job_mut(id) {
                    job.backoff = Some(Box::new(Backoff::after_stop(why, nodes, until, now)));
                    self.retrying.insert(id);
                }
            }
            Event::RoomOwed { job, reason, victim, gone_by } => {
                self.job_mut(job).into_iter().for_each(|job| job.owe_room(reason, victim, gone_by, now));
            }
            Event::StartSucceeded(id) => {
                if self.retrying.remove(&id)
                    && let Some(job) = self.job_mut(id)
                {
                    job.backoff = None;
                }
            }
            Event::RunEnded(user, run) => {
                self.histories.entry(user.history).or_default().record(run);
                self.note_news(user.id);
            }
            Event::History(user, history) => {
                if history.is_empty() {
                    self.histories.remove(&user.history);
                } else {
                    self.histories.insert(user.history, *history);
                }
                self.note_news(user.id);
            }
            Event::Recovering(is_recovering) => {
                if std::mem::replace(&mut self.is_recovering, is_recovering) != is_recovering {
                    self.freshness = Freshness::Changed;
                }
            }
            Event::Reconsider => self.freshness = Freshness::Changed,
        }
    }

    fn set_long_lived(&mut self, pods: Vec<LongLivedPods>) {
        if pods == self.long_lived {
            return;
        }
        let for_good = |charge| Taken { charge, has_known_end: false };
        for LongLivedPods { project, pool, load } in &self.long_lived {
            self.usage.remove(project.0, load.units);
            let charges = self.limits.for_pods(*project, None, *pool, load);
            let charges = charges.into_iter().chain(self.owned.charges(*project, *pool, load));
            charges.for_each(|charge| self.limits.give_back(for_good(charge)));
        }
        for LongLivedPods { project, pool, load } in &pods {
            self.usage.add(project.0, load.units);
            let charges = self.limits.for_pods(*project, None, *pool, load);
            let charges = charges.into_iter().chain(self.owned.charges(*project, *pool, load));
            charges.for_each(|charge| self.limits.take(for_good(charge)));
        }
        self.long_lived = pods;
        self.freshness = Freshness::Changed;
    }

    fn note_news(&mut self, user: UserId) {
        self.users_with_news.insert(user);
        self.freshness = Freshness::Changed;
    }

    fn observe(&mut self, id: JobId, observed: Observation, now: Timestamp) {
        if let Some(last) = observed.preempted.filter(|last| last.has_overrun) {
            let at = self.understated.entry(observed.terms.user_key).or_default();
            *at = last.at.max(*at);
        }
        let known = match self.jobs.entry(id) {
            Entry::Occupied(mut known) => {
                if !known.get_mut().0.observe(observed, now) {
                    return;
                }
                known.into_mut()
            }
            Entry::Vacant(new) => new.insert(Box::new((Job::new(observed, now), Entries::default()))),
        };
        if !std::mem::replace(&mut known.1.is_stale, true) {
            self.stale.push(id);
        }
        self.freshness = Freshness::Changed;
    }

    /// A job that is about to change, and so will be entered anew.
    pub(crate) fn job_mut(&mut self, id: JobId) -> Option<&mut Job> {
        let (job, entries) = &mut **self.jobs.get_mut(&id)?;
        if !std::mem::replace(&mut entries.is_stale, true) {
            self.stale.push(id);
        }
        self.freshness = Freshness::Changed;
        Some(job)
    }

    /// Takes all that a job has entered out of the snapshots and the accounts.
    pub(crate) fn withdraw(&mut self, id: JobId, entries: &mut Entries) {
        for candidate in entries.candidates.drain(..) {
            let queued = self.queued.remove(&candidate).expect("a candidate is in the books");
            self.pools[queued.pool.0 as usize].dequeue(candidate, queued.cpus);
        }
        for key in entries.holdings.drain(..).chain(entries.awaited_holdings.drain(..)) {
            let holding = self.holdings.remove(key);
            if holding.is_bound {
                self.usage.remove(holding.holder, holding.units);
            }
            if let Some(pool) = holding.pool {
                self.pools[pool.0 as usize].release(Holding::id(key), holding.end, holding.preemptible_at);
            }
        }
        if let Some(at) = entries.expires.take() {
            self.expiries.remove(&(at, id));
        }
        entries.taken.drain(..).for_each(|taken| self.limits.give_back(taken));
        entries.meters.drain(..).for_each(|key| self.budgets.remove(key));
        self.always_stale.remove(&id);
        self.overrunning.remove(&id);
        self.orders.remove(&id);
        self.awaiting.remove(&id);
        self.owed_room.remove(&id);
        self.with_fallbacks.remove(&id);
        entries.repairs.clear();
        entries.awaiting.clear();
    }

    /// Opens empty books on a new layout. Every job is entered in them by the next cycle.
    fn lay_out(&mut self, mut layout: Layout, now: Timestamp) {
        let old_pools = std::mem::take(&mut self.pools);
        self.node_places.clear();
        for (pool, place) in layout.pools.into_iter().zip(0..) {
            for (key, node) in pool.node_keys.iter().zip(0..) {
                if self.node_places.len() <= key.0 as usize {
                    self.node_places.resize(key.0 as usize + 1, None);
                }
                self.node_places[key.0 as usize] = Some((PoolId(place), NodeId(node)));
            }
            let inputs = match pool.policy.inputs() {
                Inputs::PredictionsIfLive if layout.knows_true_ends => Inputs::Walltimes,
                inputs => inputs,
            };
            let mut pool = Pool::new(pool, place as usize, &layout.shapes, inputs);
            let namesake = old_pools.iter().find(|old| old.name == pool.name);
            pool.waste_allowance = namesake.map(|old| old.waste_allowance).unwrap_or_default();
            let before = namesake.filter(|old| old.policy.is_same_plugin(&pool.policy));
            pool.failure = before.and_then(|old| old.failure.clone());
            self.pools.push(pool);
        }
        self.shape_loads = layout.shapes.into_iter().map(|shape| shape.load).collect();
        (self.projects, self.quota_resources) = (layout.projects.into(), layout.quota_resources);
        self.lay_out_windows(layout.windows);
        self.windows_change_at = None;
        let pools: Vec<_> =
            self.pools.iter().map(|pool| (&pool.snapshot, &pool.terms, &pool.preemption)).collect();
        self.owned = Owned::new(self.projects.clone(), &pools, &self.quota_resources, &mut layout.limits);
        self.pools.iter_mut().for_each(|pool| pool.snapshot.limits.clone_from(&layout.limits));
        self.limits = Limits::new(self.projects.clone(), &layout.limits);
        self.usage = Usage::new(&self.projects, layout.window);
        self.budgets = Budgets::new(&self.projects, now);
        self.budgets_due = None;
        self.long_lived.clear();
        self.knows_true_ends = layout.knows_true_ends;

        self.queued.clear();
        self.holdings.clear();
        self.expiries.clear();
        self.always_stale.clear();
        self.overrunning.clear();
        self.orders.clear();
        let has_nodes_to_carry_over =
            !self.retrying.is_empty() || self.jobs.values().any(|known| !known.0.awaited.is_empty());
        self.awaiting.clear();
        self.owed_room.clear();
        self.with_fallbacks.clear();
        self.stale.clear();
        let new_keys =
            if has_nodes_to_carry_over { new_node_keys(&old_pools, &self.pools) } else { HashMap::default() };
        for (&id, known) in &mut self.jobs {
            let (job, entries) = &mut **known;
            *entries = Entries { is_stale: true, ..Entries::default() };
            for room in &mut job.awaited {
                let moved = room
                    .nodes
                    .iter()
                    .map(|&pods| Some(PodsOnNode { node: *new_keys.get(&pods.node)?, ..pods }));
                room.nodes = moved.collect::<Option<_>>().unwrap_or_default();
            }
            if let Some(backoff) = &mut job.backoff {
                backoff.shorten();
                backoff.failed_nodes =
                    backoff.failed_nodes.iter().filter_map(|old| new_keys.get(old).copied()).collect();
            }
            self.stale.push(id);
        }
        self.freshness = Freshness::Changed;
    }

    /// The job with this id.
    pub fn job(&self, id: JobId) -> Option<&Job> {
        self.jobs.get(&id).map(|known| &known.0)
    }

    /// All jobs, in no order.
    pub fn jobs(&self) -> impl Iterator<Item = (JobId, &Job)> {
        self.jobs.iter().map(|(&id, known)| (id, &known.0))
    }

    /// Why a job's waiting pods were not put to the policy in the last cycle, if they were not.
    pub fn blocker(&self, id: JobId) -> Option<&Blocker> {
        self.jobs.get(&id)?.1.blocker.as_deref()
    }

    /// By their ids.
    pub fn pools(&self) -> &[Pool] {
        &self.pools
    }

    /// Whether the current plan of any pool reserves room for the job.
    pub fn has_reservation(&self, job: JobId) -> bool {
        let mut held = self.pools.iter().flat_map(|pool| &pool.plan).flat_map(|plan| &plan.reservations);
        held.any(|held| self.job_of_candidate(held.job_id) == Some(job))
    }

    /// The pool that a node is in, and its id there.
    pub fn locate(&self, node: NodeKey) -> Option<(PoolId, NodeId)> {
        *self.node_places.get(node.0 as usize)?
    }

    /// Whose room a snapshot's running job is, and whether it was backfilled.
    pub fn holder_of(&self, running: &RunningJob) -> (JobId, bool) {
        let holding = &self.holdings[Holding::key(running.job_id)];
        (holding.job, holding.is_backfilled)
    }

    /// Whether a snapshot's running job is only room that a waiting job has booked, while other pods leave it.
    pub fn is_awaited(&self, running: &RunningJob) -> bool {
        self.holdings[Holding::key(running.job_id)].is_awaited
    }

    /// What a user's past runs say.
    pub fn history(&self, id: HistoryId) -> Option<&History> {
        self.histories.get(&id)
    }

    /// Of all these pods together.
    pub(crate) fn load_of(&self, pods: impl IntoIterator<Item = PodSet>) -> Load {
        let mut load = Load::default();
        pods.into_iter().for_each(|set| load.add(self.load(set.shape), set.count));
        load
    }

    /// Of one pod.
    pub(crate) fn load(&self, shape: ShapeId) -> &Load {
        &self.shape_loads[shape.0 as usize]
    }
}

/// By its key in the `old` pools, the key that each node has in the `new` ones.
fn new_node_keys(old: &[Pool], new: &[Pool]) -> HashMap<NodeKey, NodeKey> {
    fn named_keys(pools: &[Pool]) -> impl Iterator<Item = (&str, NodeKey)> {
        pools.iter().flat_map(|pool| {
            pool.snapshot.nodes.iter().map(|node| node.name.as_str()).zip(pool.node_keys.iter().copied())
        })
    }
    let by_name: HashMap<_, _> = named_keys(new).collect();
    named_keys(old).filter_map(|(name, key)| Some((key, *by_name.get(name)?))).collect()
}
