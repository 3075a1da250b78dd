//! Why a job waits, in words for its user.

use std::fmt;
use std::mem::{Discriminant, discriminant};
use std::sync::Arc;

use jiff::Timestamp;
use thorq_crds::admission::ONE_POOL;
use thorq_crds::names::annotation;
use thorq_engine::cycle::Wait;
use thorq_engine::explain::{DomainShortage, Obstacle, Shortage};
use thorq_engine::job::{Blocker, Gang, JobId};
use thorq_engine::shares::Cost;
use thorq_engine::state::{BudgetStanding, Pool, State};
use thorq_policy::{self as policy, Limit, LimitId};
use thorq_runtime::watch::Outage;

use super::held::{Cycles, Held};
use super::misfit::Misfit;
use crate::index::{Index, Lacking};

const AUTOSCALING: &str = ". An autoscaler sees it only if the pool's autoscaling.exposedJobs allows";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    WatchDown(Outage),
    Suspended,
    Held(Held),
    Paused { queue: String },
    PoolMissing { pool: String },
    Excluded { pool: String, keyword: String },
    NoSuchLevel { pool: String, label: String },
    GangIncomplete { has: u32, needs: u32, quota: Option<String> },
    GangDisagrees(&'static str),
    ForeignGate(String),
    MissingClaim(String),
    Throttled { queue: String, pods: u32 },
    PlacementFailed(String),
    Stopped(String),
    Moving,
    PodSetsUnknown,
    AwaitsRoom,
    BeingPreempted,
    NoNodeFits(Misfit),
    NoKnownStart(Arc<Shortage>),
    Limit(LimitName),
    LimitTooLow(LimitName),
    LimitKept(LimitName),
    Budget { words: String, cost: Cost, standing: Box<BudgetStanding> },
    Reserved { start: Timestamp, shortage: Option<Arc<Shortage>>, is_first: bool },
    Window { name: String, from: Timestamp, to: Timestamp, reserved: Option<Timestamp> },
    Short(Arc<Shortage>),
    WouldDelay(Timestamp),
    Turn,
}

/// A limit in words, which anyone may read.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct LimitName {
    words: String,
    /// The name of the ResourceQuota that it stands for. That is a name from a namespace.
    quota: Option<Arc<str>>,
    /// For a project's quota, how much the job needs and how much is left: `: it needs 2, and 1 is left`.
    shortfall: String,
}

impl fmt::Display for LimitName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.words)?;
        self.quota.iter().try_for_each(|quota| write!(f, " (resourcequota/{quota})"))
    }
}

/// With how many pods an incomplete gang has, as each new member is news.
pub type ReasonKind = (Discriminant<Reason>, u32);

impl Reason {
    /// For the job `id`, if it is not put to the policy.
    pub fn of_blocked(id: JobId, state: &State, index: &Index, cycles: &Cycles) -> Option<Self> {
        let (blocker, job, declared) = (state.blocker(id)?, index.details(id)?, &index.declared);
        Some(match blocker {
            &Blocker::OnHold { by_admin } => Self::Held(Held::ByPerson { is_admin: by_admin }),
            Blocker::Prerequisites(needs) => Self::Held(Held::by_prerequisites(needs, id, job, cycles)),
            Blocker::NeverSatisfied(why) => Self::Held(Held::NeverSatisfied(why.clone())),
            Blocker::Suspended => Self::Suspended,
            Blocker::PoolMissing(pool) => Self::PoolMissing { pool: pool.to_string() },
            Blocker::Excluded { pool, keyword } => {
                Self::Excluded { pool: pool.to_string(), keyword: keyword.to_string() }
            }
            Blocker::NoSuchLevel(label) => {
                Self::NoSuchLevel { pool: job.admission.pool.clone(), label: label.to_string() }
            }
            Blocker::Paused(queue) => Self::Paused { queue: queue.to_string() },
            Blocker::GangDisagrees(what) => Self::GangDisagrees(what),
            Blocker::ForeignGate(gate) => Self::ForeignGate(gate.to_string()),
            Blocker::MissingClaim(claim) => Self::MissingClaim(claim.to_string()),
            &Blocker::GangIncomplete { has, needs } => {
                let quota = declared.quota_beside(&job.tasks[0].key).map(str::to_owned);
                Self::GangIncomplete { has, needs, quota }
            }
            &Blocker::Throttled(pods) => Self::Throttled { queue: job.admission.queue.name.clone(), pods },
            Blocker::BackingOff(why) => Self::PlacementFailed(why.to_string()),
            Blocker::Stopped(why) => Self::Stopped(why.to_string()),
            Blocker::Moving => Self::Moving,
            Blocker::PodSetsUnknown => Self::PodSetsUnknown,
            Blocker::AwaitsRoom => Self::AwaitsRoom,
            Blocker::BeingPreempted => Self::BeingPreempted,
        })
    }

    /// For a candidate that the policy of `pool` leaves waiting. None if the policy starts it.
    pub fn of_wait(wait: &Wait, state: &State, pool: &Pool, lacking: &Lacking) -> Option<Self> {
        let (obstacle, job) = (wait.obstacle.clone()?, wait.queued);
        let is_first = pool.first_reserved() == Some(job.job_id);
        let Pool { name: pool, snapshot, .. } = pool;
        let time = |time: policy::Timestamp| Timestamp::from_second(time.0).unwrap_or(Timestamp::MAX);
        let needed = |id: LimitId| {
            job.charges.iter().find(|charge| charge.limit == id).map_or(0, |charge| charge.amount)
        };
        let limit = |id: LimitId| {
            let Limit { name, left, .. } = &snapshot.limits[id.0 as usize];
            let of_project = lacking.project_quotas.get(&state.original_limit(id));
            let shortfall = of_project.map(|quota| {
                format!(": it needs {}, and {} is left", quota.written(needed(id)), quota.written(*left))
            });
            LimitName {
                words: name.clone(),
                quota: lacking.quota_names.get(&id).cloned(),
                shortfall: shortfall.unwrap_or_default(),
            }
        };
        if let Obstacle::Limit(id) | Obstacle::LimitTooLow(id) = obstacle
            && let Some(standing) = state.budget(id)
        {
            let cost = Cost::from_f64(needed(id) as f64 / 1e6);
            return Some(Self::Budget { words: limit(id).words, cost, standing: Box::new(standing) });
        }
        if let Obstacle::NoNodeFits | Obstacle::NoKnownStart(_) = obstacle
            && let Some(why) = job.pods.iter().find_map(|set| lacking.refusals.get(&set.shape))
        {
            return Some(Self::PlacementFailed(why.to_string()));
        }
        Some(match obstacle {
            Obstacle::NoNodeFits => {
                let can_be_split = !matches!(state.job(wait.job)?.observed.terms.gang, Gang::OfWorkload(_));
                Self::NoNodeFits(Misfit::of(job, can_be_split, pool, snapshot, lacking))
            }
            Obstacle::NoKnownStart(shortage) => Self::NoKnownStart(shortage),
            Obstacle::Limit(id) => Self::Limit(limit(id)),
            Obstacle::LimitTooLow(id) => Self::LimitTooLow(limit(id)),
            Obstacle::LimitKept(id) => Self::LimitKept(limit(id)),
            Obstacle::Reserved(start, shortage) => Self::Reserved { start: time(start), shortage, is_first },
            Obstacle::Window { name, closed: (from, to), reserved } => {
                Self::Window { name, from: time(from), to: time(to), reserved: reserved.map(time) }
            }
            Obstacle::Short(shortage) => Self::Short(shortage),
            Obstacle::WouldDelay(_, start) => Self::WouldDelay(time(start)),
            Obstacle::Turn => Self::Turn,
        })
    }

    /// Reasons of one kind are no news to each other. Any job's end can turn a lack of room into a
    /// wait for one's turn for the whole queue, and must not cost a write for each.
    pub fn kind(&self) -> ReasonKind {
        match self {
            Self::Short(_) | Self::WouldDelay(_) => Self::Turn.kind(),
            Self::LimitKept(_) => Self::Limit(LimitName::default()).kind(),
            Self::GangIncomplete { has, .. } => (discriminant(self), *has),
            Self::Held(held) => (discriminant(self), held.is_hopeless().into()),
            Self::NoNodeFits(misfit) => (discriminant(self), misfit.kept_out_by.is_some().into()),
            _ => (discriminant(self), 0),
        }
    }

    /// Whether its user, or an administrator, probably has to act.
    pub fn needs_attention(&self) -> bool {
        use Reason::*;
        if let Budget { cost, standing, .. } = self {
            return *cost > standing.amount;
        }
        if let Self::Held(held) = self {
            return held.is_hopeless();
        }
        matches!(
            self,
            PoolMissing { .. }
                | Excluded { .. }
                | NoSuchLevel { .. }
                | GangDisagrees(_)
                | PlacementFailed(_)
                | Stopped(_)
                | NoNodeFits(_)
                | LimitTooLow(_)
        )
    }

    /// As it is displayed, less any name from the job's namespace.
    pub fn for_anyone(&self) -> String {
        match self {
            Self::GangIncomplete { quota: Some(_), .. }
            | Self::Held(Held::After { .. } | Held::Cycle(_) | Held::NeverSatisfied(_))
            | Self::ForeignGate(_)
            | Self::MissingClaim(_)
            | Self::PlacementFailed(_)
            | Self::Stopped(_) => self.summary(),
            Self::Limit(limit) | Self::LimitTooLow(limit) | Self::LimitKept(limit)
                if limit.quota.is_some() =>
            {
                self.summary()
            }
            _ => self.to_string(),
        }
    }

    /// In a few words, for anyone.
    pub fn summary(&self) -> String {
        match self {
            Self::Paused { .. } | Self::PoolMissing { .. } => self.to_string(),
            Self::Limit(limit) => format!("It would exceed {}{}", limit.words, limit.shortfall),
            Self::Budget { words, cost, standing } if *cost > standing.amount => {
                format!("It costs more than all of {words}")
            }
            Self::Budget { words, standing, .. } => {
                format!("It would exceed {words}: {} is left", money(standing.left))
            }
            Self::Stopped(_) => "Its start failed; it will be tried again".into(),
            Self::Moving => "Its pods are being made again for its new queue".into(),
            Self::PodSetsUnknown => "Its controller has not described its pods yet".into(),
            Self::AwaitsRoom => "Has room booked, which other jobs are leaving".into(),
            Self::BeingPreempted => "It was preempted, and its pods are stopping".into(),
            Self::WatchDown(outage) => format!("Nothing starts: thorq cannot watch {}", outage.resource),
            Self::Suspended => "It is suspended".into(),
            Self::Held(held) => held.summary(),
            Self::LimitTooLow(limit) => format!("It is too large for {}", limit.words),
            Self::LimitKept(limit) => format!("A job ahead waits for {}", limit.words),
            Self::NoSuchLevel { pool, label } => format!("The topology of pool {pool} no longer has {label}"),
            Self::Excluded { pool, .. } => format!("Pool {pool} excludes its project"),
            Self::GangIncomplete { has, needs, quota } => {
                let quota = if quota.is_some() { ", under a ResourceQuota" } else { "" };
                format!("The gang is incomplete: {has} of {needs} pods{quota}")
            }
            Self::GangDisagrees(what) => format!("The gang disagrees on its {what}"),
            Self::ForeignGate(_) => "Behind a scheduling gate that is not thorq's".into(),
            Self::MissingClaim(_) => "A claim for a volume or devices does not exist".into(),
            Self::Throttled { .. } => "It has all the pods that its queue allows".into(),
            Self::PlacementFailed(_) => "kube-scheduler could not place it; it will be tried again".into(),
            Self::NoNodeFits(Misfit { kept_out_by: Some(kept_out_by), .. }) => {
                format!("It would fit, but {kept_out_by}")
            }
            Self::NoNodeFits(_) => "No node could ever fit it".into(),
            Self::NoKnownStart(_) => "Pods with no known end hold its room".into(),
            Self::Reserved { shortage: Some(shortage), .. } => {
                format!("Has a reservation; {}", lack(shortage))
            }
            Self::Reserved { .. } => "Has a reservation".into(),
            Self::Short(shortage) => format!("No room: {}", lack(shortage)),
            Self::Window { name, .. } => format!("It would run into NodeWindow {name}"),
            Self::WouldDelay(_) => "Would delay a reservation".into(),
            Self::Turn => "Jobs ahead go first".into(),
        }
    }
}

fn money(cost: Cost) -> f64 {
    thorq_advisor::round_cost(cost.as_f64())
}

/// What a gang rule does to so many pods.
pub(super) fn lack_of_domains(shortage: &DomainShortage, pods: u32) -> String {
    match shortage {
        DomainShortage::NoneIsEnough(label, most) => {
            format!("its {pods} pods must be in one {label}, and none has room for more than {most}")
        }
        DomainShortage::OwnIsFull(label) => {
            format!("the {label} that has its other pods has too little room")
        }
        DomainShortage::OfTerm(label) => format!("its rules for {label} keep a pod off the nodes with room"),
    }
}

fn lack(Shortage { nodes, short, of_domains, pods, .. }: &Shortage) -> String {
    if let Some(of_domains) = of_domains {
        return lack_of_domains(of_domains, *pods);
    }
    let mut each = short.iter().map(|(resource, count)| (resource.replace("pods", "room for pods"), count));
    let Some((resource, count)) = each.next() else {
        return "host ports, anti-affinity or its own other pods keep a pod off the nodes with room".into();
    };
    let more: String = each.map(|(resource, count)| format!(", and {resource} on {count}")).collect();
    format!("{resource} is short on {count} of {nodes} nodes{more}")
}

fn lack_in_full(shortage: &Shortage) -> String {
    match shortage {
        Shortage { room, pods, .. } if (1..*pods).contains(room) => {
            format!("{}, which leaves room for {room} of its {pods} pods", lack(shortage))
        }
        _ => lack(shortage),
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::WatchDown(outage) => write!(f, "No job starts until an administrator mends this: {outage}"),
            Self::Suspended => {
                write!(f, "It is suspended, and joins the queue again when spec.suspend is false")
            }
            Self::Held(held) => held.fmt(f),
            Self::Paused { queue } => write!(f, "Queue {queue} is paused"),
            Self::PoolMissing { pool } => write!(f, "WorkerPool {pool} is missing or malformed"),
            Self::Excluded { pool, keyword } => {
                write!(f, "Pool {pool} excludes projects with the keyword {keyword}")
            }
            Self::NoSuchLevel { .. } => write!(
                f,
                "{}, which it must stay within. Submit it again with another {}, or with none",
                self.summary(),
                annotation::WITHIN
            ),
            Self::GangIncomplete { has, needs, quota } => {
                write!(f, "The gang is incomplete: {has} of {needs} pods exist")?;
                quota.iter().try_for_each(|quota| {
                    write!(f, "; ResourceQuota {quota} counts waiting pods, and may be keeping the rest from being created")
                })
            }
            Self::GangDisagrees("pool") => {
                write!(f, "The gang's members do not agree on their pool. {ONE_POOL}")
            }
            Self::GangDisagrees(what) => {
                write!(f, "The gang's members do not agree on their {what}; submit them again with the same")
            }
            Self::ForeignGate(gate) => {
                write!(f, "A pod is behind the scheduling gate {gate}, which is not thorq's")
            }
            Self::MissingClaim(claim) => write!(f, "Its pods need the {claim}, which does not exist"),
            Self::Throttled { queue, pods } => {
                write!(f, "It has {pods} pods running, which is all that queue {queue} allows")
            }
            Self::PlacementFailed(why) => {
                write!(f, "It gave up its nodes, keeps its place and will be tried again: {why}")
            }
            Self::Stopped(why) => {
                write!(f, "Its start failed, because {why}. It keeps its place, and will be tried again")
            }
            Self::Moving => write!(
                f,
                "It has moved to another queue, and waits until the pods that were made for the last have gone. \
                 If this lasts, suspend it, and resume it when they have"
            ),
            Self::PodSetsUnknown => write!(
                f,
                "Its pods are described by an object that its controller has yet to create, as a TrainJob's are by \
                 its JobSet. If this lasts, its own events may say that thorq has refused that object"
            ),
            Self::AwaitsRoom => {
                write!(f, "It has room booked, and starts when the pods that are there now have gone")
            }
            Self::BeingPreempted => {
                write!(f, "It was preempted. It keeps its place, and is queued again when its pods have gone")
            }
            Self::NoNodeFits(misfit) => write!(f, "{}: {}{AUTOSCALING}", self.summary(), misfit.details),
            Self::NoKnownStart(shortage) => write!(
                f,
                "The room that it needs is held by pods with no known end, so other jobs go ahead: {}{AUTOSCALING}",
                lack_in_full(shortage)
            ),
            Self::Limit(limit) => write!(f, "It would exceed {limit}{}", limit.shortfall),
            Self::Budget { words, cost, standing } if *cost > standing.amount => write!(
                f,
                "Its walltime would cost {}, which is more than all of {words}; submit it again with a shorter walltime or fewer pods",
                money(*cost)
            ),
            Self::Budget { words, cost, standing } => write!(
                f,
                "It would exceed {words}: its walltime would cost {}, and {} is left until it renews at {}",
                money(*cost),
                money(standing.left),
                crate::index::time(standing.renews).unwrap_or(Timestamp::MAX)
            ),
            Self::LimitTooLow(limit) => {
                write!(
                    f,
                    "It would exceed {limit}, even after every job with a known end had ended{}",
                    limit.shortfall
                )
            }
            Self::LimitKept(limit) => {
                write!(
                    f,
                    "It has room, but what is left of {limit}, is kept for jobs ahead of it{}",
                    limit.shortfall
                )
            }
            Self::Reserved { start, shortage, is_first } => {
                let around = if *is_first { "" } else { ", around those of jobs ahead of it" };
                write!(f, "It has a reservation{around}: its nodes are expected to be free by {start}")?;
                shortage
                    .iter()
                    .try_for_each(|shortage| write!(f, "; now {}{AUTOSCALING}", lack_in_full(shortage)))
            }
            Self::Short(shortage) => {
                write!(
                    f,
                    "It waits for room, and for any jobs ahead of it: {}{AUTOSCALING}",
                    lack_in_full(shortage)
                )
            }
            Self::Window { name, from, to, reserved } => {
                write!(
                    f,
                    "It has room now, but only on nodes that it may not use from {from} to {to}, for NodeWindow {name}"
                )?;
                reserved.iter().try_for_each(|start| write!(f, ". It has a reservation from {start}"))
            }
            Self::WouldDelay(start) => write!(
                f,
                "It has room now, but its walltime would delay the reservation that one of the jobs ahead of it has from {start}"
            ),
            Self::Turn => write!(f, "It has room now, but the pool's policy keeps that for jobs ahead of it"),
        }
    }
}
