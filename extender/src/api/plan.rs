//! From a copy of the state to each job's place, reason and expected start.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use jiff::Timestamp;
use thorq_crds::api::{Job, Plan, Span, SpanKind, alias};
use thorq_engine::expected::{ExpectedStarts, expected_starts};
use thorq_engine::explain::Obstacle;
use thorq_engine::job::{self as engine, JobId, Phase, PoolId, Preemption};
use thorq_engine::preemption::TIME_TO_STOP;
use thorq_engine::state;
use thorq_policy::{self as policy, Placement};
use thorq_runtime::watch::Outage;
use thorq_runtime::write::Kind;

use super::pools::describe_pools;
use crate::index::{instant, submission_time, time};
use crate::report::Reason;
use crate::state_copy::{CopiedJob, StateCopy};

/// A sweep can have millions of pods to come, which nobody could tell apart on a timeline.
const MOST_EXPECTED_SPANS: usize = 20_000;

const AWAITS_PODS: &str = "It is starting: it has room, and its controller has yet to create its pods. \
                           If this lasts, its events may say why";

/// The plan, and what else is needed to answer for one of its jobs.
pub struct Answers {
    pub plan: Plan,
    pub(super) copy: StateCopy,
    /// Beside each of `plan.jobs`.
    pub(super) findings: Vec<Finding>,
    /// Each job that is expected to be preempted, and how.
    pub(super) preemptions: Vec<(JobId, Preemption)>,
}

/// What has been found out about one job.
pub(super) struct Finding {
    pub job: CopiedJob,
    /// As it ranks.
    submitted: Timestamp,
    pub reason: Option<Reason>,
    /// The job whose reservation it would delay.
    pub delays: Option<JobId>,
    /// Its place in its pool's queue, if it is put to the policy.
    pub rank: Option<usize>,
    /// The start of the first of its pods that wait.
    pub next_start: Option<policy::Timestamp>,
    /// Which of the simulation's starts that is, and whether it is a backfill.
    pub turn: Option<(usize, bool)>,
    pub is_reserved: bool,
    /// How many of its pods wait, or will, and have no expected start.
    unknown_pods: u32,
    last_end: Option<policy::Timestamp>,
    spans: Vec<Span>,
}

type Findings = HashMap<JobId, Finding>;

impl Answers {
    /// The simulation goes on while `go_on` says so.
    pub fn of(mut copy: StateCopy, go_on: &dyn Fn() -> bool) -> Self {
        let now = instant(copy.now);
        copy.state.update_plans(now);
        let jobs = std::mem::take(&mut copy.jobs);
        let mut findings: Findings = jobs.into_iter().map(|job| (job.id, Finding::new(job, &copy))).collect();
        (0..copy.lacking.len() as u32).for_each(|pool| note_the_present(&copy, PoolId(pool), &mut findings));
        let expected = match &copy.outage {
            Some(outage) => {
                note_outage(outage, &mut findings);
                ExpectedStarts::default()
            }
            None => expected_starts(copy.state.clone(), now, |_, _| go_on()),
        };
        note_the_future(&copy, &expected, &mut findings);

        let (mut jobs, mut in_order) = (Vec::new(), Vec::new());
        for line in lines(&copy, findings) {
            let mut waiting = 0;
            for mut finding in line {
                let mut position = None;
                if !copy.job(&finding).is_on_nodes() {
                    waiting += 1;
                    position = Some(waiting);
                }
                jobs.push(describe(&copy, &mut finding, position));
                in_order.push(finding);
            }
        }
        let pools = describe_pools(&copy);
        let (known_until, outage) =
            (expected.stopped_at.and_then(time), copy.outage.as_ref().map(Outage::to_string));
        let spans_until = expected.starts.get(MOST_EXPECTED_SPANS).and_then(|&(at, _)| time(at));
        let plan = Plan { now: copy.now, known_until, spans_until, outage, pools, jobs };
        Self { plan, copy, findings: in_order, preemptions: expected.preemptions }
    }
}

impl StateCopy {
    pub(super) fn job(&self, finding: &Finding) -> &engine::Job {
        self.state.job(finding.job.id).expect("a finding is of a job in the copy")
    }
}

impl Finding {
    fn new(job: CopiedJob, copy: &StateCopy) -> Self {
        let pods = copy.state.job(job.id).map(|job| &job.observed.pods);
        let to_start =
            |pods: &engine::Pods| pods.waiting.iter().map(|set| set.count).sum::<u32>() + pods.to_come;
        Self {
            submitted: job.details.admission.submitted,
            reason: job.blocked.clone(),
            delays: None,
            rank: None,
            next_start: None,
            turn: None,
            is_reserved: false,
            unknown_pods: pods.map_or(0, to_start),
            last_end: None,
            spans: Vec::new(),
            job,
        }
    }

    /// The pool that it is listed in. A pool can take a node with pods on it, and a job is shown where it runs.
    fn pool(&self) -> &str {
        let own = &self.job.details.admission.pool;
        let mut pools = self.spans.iter().filter_map(|span| span.pool.as_ref());
        pools.clone().find(|pool| *pool == own).or(pools.next()).unwrap_or(own)
    }
}

fn span(
    kind: SpanKind,
    [start, end]: [policy::Timestamp; 2],
    placements: impl Iterator<Item = Placement>,
    pool: &state::Pool,
) -> Span {
    let (mut nodes, mut pods) = (BTreeMap::new(), Vec::new());
    for each in placements {
        pods.push((each.node.0, each.shape.0, each.count));
        *nodes.entry(each.node.0).or_default() +=
            pool.snapshot.shape(each.shape).requests[0] * i64::from(each.count);
    }
    Span {
        kind,
        start: time(start).unwrap_or_default(),
        end: time(end),
        pool: Some(pool.name.clone()),
        nodes: nodes.into_iter().collect(),
        pods,
    }
}

fn note_the_present(copy: &StateCopy, id: PoolId, findings: &mut Findings) {
    let (state, pool) = (&copy.state, &copy.state.pools()[id.0 as usize]);
    for running in pool.snapshot.running_jobs.iter().filter(|running| !state.is_awaited(running)) {
        let (job, is_backfilled) = state.holder_of(running);
        let Some(finding) = findings.get_mut(&job) else { continue };
        let kind = if is_backfilled { SpanKind::Backfilled } else { SpanKind::Running };
        finding.last_end = finding.last_end.max(Some(running.end_ts));
        let placements = running.placements.iter().copied();
        finding.spans.push(span(kind, [running.start_ts, running.end_ts], placements, pool));
    }
    for (rank, wait) in state.waits(id).into_iter().enumerate() {
        let Some(finding) = findings.get_mut(&wait.job) else { continue };
        if finding.rank.is_none() {
            finding.rank = Some(rank);
            finding.submitted = submission_time(wait.candidate.submitted);
        }
        if let (Some(obstacle), None) = (&wait.obstacle, &finding.reason) {
            finding.is_reserved =
                matches!(obstacle, Obstacle::Reserved(..) | Obstacle::Window { reserved: Some(_), .. });
            if let Obstacle::WouldDelay(other, _) = obstacle {
                finding.delays = state.job_of_candidate(*other);
            }
            finding.reason = Reason::of_wait(&wait, state, pool, &copy.lacking[id.0 as usize]);
        }
    }
}

/// It is the reason of every job that the policy could otherwise start.
fn note_outage(outage: &Outage, findings: &mut Findings) {
    for finding in findings.values_mut().filter(|finding| finding.rank.is_some()) {
        (finding.reason, finding.delays) = (Some(Reason::WatchDown(outage.clone())), None);
    }
}

fn note_the_future(copy: &StateCopy, expected: &ExpectedStarts, findings: &mut Findings) {
    for (nth, (at, start)) in expected.starts.iter().enumerate() {
        let Some(finding) = findings.get_mut(&start.job) else { continue };
        let is_first = finding.next_start.is_none();
        finding.next_start.get_or_insert(*at);
        finding.turn.get_or_insert((nth, start.is_backfilled));
        finding.last_end = finding.last_end.max(Some(start.timing.due()));
        finding.unknown_pods =
            finding.unknown_pods.saturating_sub(start.pods.iter().map(|pods| pods.count).sum());
        let (Some((pool, _)), ..MOST_EXPECTED_SPANS) = (copy.state.locate(start.pods[0].node), nth) else {
            continue;
        };
        let kind = if is_first && finding.is_reserved { SpanKind::Reserved } else { SpanKind::Expected };
        let placements = start.pods.iter().filter_map(|pods| {
            let (_, node) = copy.state.locate(pods.node)?;
            Some(Placement::new(node, pods.shape, pods.count))
        });
        finding.spans.push(span(
            kind,
            [*at, start.timing.due()],
            placements,
            &copy.state.pools()[pool.0 as usize],
        ));
    }
    for (victim, Preemption { record, .. }) in &expected.preemptions {
        let (at, gone) = (time(record.at), time(record.gone_by.min(record.at + TIME_TO_STOP)));
        let spans = findings.get_mut(victim).into_iter().flat_map(|finding| &mut finding.spans);
        spans
            .filter(|span| Some(span.start) <= at && span.end.is_none_or(|end| Some(end) > gone))
            .for_each(|span| span.end = gone);
    }
}

/// One pool's jobs, in the groups that are listed one after another or merged.
#[derive(Default)]
struct Groups {
    on_nodes: Vec<Finding>,
    starting: Vec<Finding>,
    ranked: Vec<Finding>,
    blocked: Vec<Finding>,
    held: Vec<Finding>,
}

/// Each pool's jobs: those on nodes, then those that wait, and last those that are held. One that is
/// not put to the policy stands where its priority and its submission would put it.
fn lines(copy: &StateCopy, findings: Findings) -> Vec<Vec<Finding>> {
    let mut findings: Vec<_> = findings.into_values().collect();
    findings.sort_unstable_by_key(|finding| (finding.submitted, finding.job.id));
    let mut pools: BTreeMap<String, Groups> = BTreeMap::new();
    for finding in findings {
        let (job, groups) = (copy.job(&finding), pools.entry(finding.pool().into()).or_default());
        let group = if job.is_on_nodes() {
            &mut groups.on_nodes
        } else if job.phase() == Phase::Held {
            &mut groups.held
        } else if finding.rank.is_some() && job.phase() != Phase::Starting {
            &mut groups.ranked
        } else if !matches!(finding.job.blocked, None | Some(Reason::AwaitsRoom)) {
            &mut groups.blocked
        } else {
            &mut groups.starting
        };
        group.push(finding);
    }
    let key = |finding: &Finding| (Reverse(copy.job(finding).observed.terms.priority), finding.submitted);
    let line = |Groups { on_nodes: mut line, starting, mut ranked, mut blocked, held }: Groups| {
        line.extend(starting);
        ranked.sort_by_key(|finding| finding.rank);
        blocked.sort_by_key(key);
        let mut blocked = blocked.into_iter().peekable();
        for finding in ranked {
            line.extend(std::iter::from_fn(|| blocked.next_if(|other| key(other) < key(&finding))));
            line.push(finding);
        }
        line.extend(blocked.chain(held));
        line
    };
    pools.into_values().map(line).collect()
}

fn describe(copy: &StateCopy, finding: &mut Finding, position: Option<u32>) -> Job {
    let pool = finding.pool().to_owned();
    finding.spans.iter_mut().for_each(|span| drop(span.pool.take_if(|own| *own == pool)));
    let (job, details) = (copy.job(finding), &finding.job.details);
    let (terms, phase) = (&job.observed.terms, job.phase());
    let held_spans = finding.spans.iter().filter(|span| span.kind <= SpanKind::Backfilled);
    let began = held_spans.map(|span| span.start).min();
    let (started, expected_start) = match (position, phase) {
        (None, _) => (began, None),
        (Some(_), Phase::Starting) => (None, began),
        (Some(_), _) => (None, finding.next_start.and_then(time)),
    };
    let is_starting = position.is_some() && finding.reason.is_none();
    let starting = || is_starting.then(|| "It is starting".to_owned());
    let awaiting_pods = || (is_starting && details.awaits_first_stage).then(|| AWAITS_PODS.to_owned());
    let will_get_more_pods = finding.rank.is_some()
        || finding.next_start.is_some()
        || matches!(
            finding.job.blocked,
            None | Some(Reason::Throttled { .. } | Reason::AwaitsRoom | Reason::BeingPreempted)
        );
    let has_known_end = will_get_more_pods && finding.unknown_pods == 0;
    Job {
        tasks: details.tasks.iter().map(|task| alias(&task.uid)).collect(),
        has_lone_pods: details.tasks.iter().any(|task| task.kind == Kind::Pod),
        resource: match details.tasks[0].kind {
            Kind::Workload(kind) => Some(format!("{}.{}", kind.resource, kind.group)),
            _ => None,
        },
        queue: details.admission.queue.name.clone(),
        pool,
        project: copy.projects[terms.project.0 as usize].clone(),
        priority: terms.priority.to_string(),
        submitted: if details.controls.is_empty() { finding.submitted } else { details.admission.submitted },
        pods: if job.is_suspended() && phase == Phase::Held {
            job.observed.pods.wanted
        } else {
            details.pod_count
        },
        phase: format!("{phase:?}"),
        is_held: job.is_suspended() || terms.blocker.as_deref().is_some_and(engine::Blocker::is_hold),
        runs: job.observed.runs,
        position,
        reason: finding.reason.as_ref().map(Reason::for_anyone).or_else(awaiting_pods).or_else(starting),
        summary: finding.reason.as_ref().map(Reason::summary).or_else(starting),
        started,
        expected_start,
        expected_end: if has_known_end { finding.last_end.and_then(time) } else { None },
        spans: std::mem::take(&mut finding.spans),
    }
}
