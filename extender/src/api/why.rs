//! One job's whole answer: what it waits for, who is ahead, and what would start it sooner.

use foldhash::HashMap;
use thorq_crds::api::{self, Ahead, Job, Victim, Why};
use thorq_crds::names::annotation;
use thorq_crds::{requests, walltime};
use thorq_engine::expected::{Change, Hint, hints};
use thorq_policy::Seconds;

use super::plan::{Answers, Finding};
use crate::index::{instant, time};
use crate::report::Reason;

/// How many jobs of each group are named.
const MOST_NAMED: usize = 3;
/// The gap before a reservation shrinks while its user reads the hint, and acts on it.
const TIME_TO_ACT: i64 = 30;

const OVERTAKEN: &str = "The order will change before its turn comes, and others are expected to go first. ";

impl Answers {
    /// Hints are searched for while `go_on` says so.
    pub fn why(&self, uid: &str, go_on: &dyn Fn() -> bool) -> Why {
        let has_task = |finding: &Finding| finding.job.details.tasks.iter().any(|task| *task.uid == *uid);
        let Some(row) = self.findings.iter().position(has_task) else {
            return Why { now: self.plan.now, outage: self.plan.outage.clone(), ..Why::default() };
        };
        let (finding, mut job) = (&self.findings[row], self.brief(row));
        job.reason = finding.reason.as_ref().map(Reason::to_string).or(job.reason);
        if matches!(finding.reason, Some(Reason::Reserved { start: from, .. }) if job.expected_start > Some(from))
        {
            job.reason = job.reason.map(|reason| format!("{OVERTAKEN}{reason}"));
        }
        let delays = self.findings.iter().position(|other| Some(other.job.id) == finding.delays);
        let mut found = Vec::new();
        if finding.reason.is_some() && self.copy.outage.is_none() {
            found =
                hints(&self.copy.state, instant(self.copy.now), finding.job.id, finding.next_start, go_on);
        }
        // Where the simulation ran out of time, a later start may be no gain.
        let is_gain = |hint: &Hint| {
            finding.next_start.is_some()
                || self.plan.known_until.is_none_or(|until| time(hint.start) < Some(until))
        };
        let preempted = finding.job.details.preempted.as_deref().cloned();
        let asker = preempted.as_ref().and_then(|stamp| stamp.by.as_ref());
        let asker = asker.and_then(|asker| self.plan.jobs.iter().position(|job| job.tasks.contains(asker)));
        Why {
            victims: self.victims_of(finding),
            preempted,
            preempted_by: asker.map(|row| self.brief(row)),
            now: self.plan.now,
            outage: self.plan.outage.clone(),
            job: Some(job),
            delays: delays.map(|row| self.brief(row)),
            ahead: self.ahead_of(row),
            hints: found
                .into_iter()
                .filter(is_gain)
                .filter_map(|hint| self.put_in_words(hint, finding))
                .collect(),
        }
    }

    /// Those that are being stopped for a job, and then those that are expected to be.
    fn victims_of(&self, asker: &Finding) -> Vec<Victim> {
        let rows: HashMap<_, _> =
            self.findings.iter().enumerate().map(|(row, finding)| (finding.job.id, row)).collect();
        let stopped =
            self.copy.job(asker).awaited_room().flat_map(|room| &room.victims).filter_map(|victim| {
                let row = *rows.get(victim)?;
                let stamp = self.findings[row].job.details.preempted.as_ref()?;
                Some(Victim {
                    job: self.brief(row),
                    at: stamp.at,
                    reason: stamp.reason,
                    lost_seconds: stamp.lost_seconds,
                })
            });
        let expected = self.preemptions.iter().filter_map(|(victim, preemption)| {
            let (_, reason) = preemption.by.filter(|&(by, _)| by == asker.job.id)?;
            let (job, at) = (self.brief(*rows.get(victim)?), time(preemption.record.at)?);
            Some(Victim { job, at, reason: Some(reason.into()), lost_seconds: preemption.lost.0 })
        });
        stopped.chain(expected).collect()
    }

    fn brief(&self, row: usize) -> Job {
        Job { spans: Vec::new(), ..self.plan.jobs[row].clone() }
    }

    /// Whether the job in the row `other` has a claim before that in the row `own`: it starts sooner,
    /// unless it ranks lower and only fills a gap; or it ranks higher and has room kept for it.
    fn is_ahead(&self, other: usize, own: usize) -> bool {
        let (theirs, ours) = (&self.findings[other], &self.findings[own]);
        let is_rival = other != own && self.plan.jobs[other].pool == self.plan.jobs[own].pool;
        let (true, Some(their_rank), Some(our_rank)) = (is_rival, theirs.rank, ours.rank) else {
            return false;
        };
        let outranks = their_rank < our_rank;
        match (theirs.turn, ours.turn) {
            (Some((turn, is_backfill)), Some((own_turn, _))) if turn < own_turn => outranks || !is_backfill,
            (Some(_), Some(_)) => outranks && theirs.is_reserved,
            (Some(_), None) => outranks,
            (None, ours) => outranks && ours.is_none() && self.plan.known_until.is_some(),
        }
    }

    fn ahead_of(&self, row: usize) -> Vec<Ahead> {
        let mut groups = Vec::<Ahead>::new();
        for other in (0..self.plan.jobs.len()).filter(|&other| self.is_ahead(other, row)) {
            let (Job { project, priority, .. }, because) = (&self.plan.jobs[other], self.cause(other, row));
            let known = groups.iter().position(|each| {
                (&each.project, &each.priority, &*each.because) == (project, priority, because)
            });
            let at = known.unwrap_or_else(|| {
                groups.push(Ahead {
                    project: project.clone(),
                    priority: priority.clone(),
                    because: because.into(),
                    ..Ahead::default()
                });
                groups.len() - 1
            });
            groups[at].jobs += 1;
            if groups[at].first.len() < MOST_NAMED {
                groups[at].first.push(self.brief(other));
            }
        }
        groups
    }

    /// Why the job in the row `ahead` goes before that in the row `own`.
    fn cause(&self, ahead: usize, own: usize) -> &'static str {
        let level = |row: usize| self.copy.job(&self.findings[row]).observed.terms.priority;
        let (first, second) = (&self.plan.jobs[ahead], &self.plan.jobs[own]);
        let rank = |row: usize| self.findings[row].rank;
        let user = |row: usize| self.copy.job(&self.findings[row]).observed.terms.user_key;
        if rank(ahead) > rank(own) {
            "the policy starts it first"
        } else if level(ahead) > level(own) {
            "a higher priority"
        } else if level(ahead) == level(own) && first.project != second.project {
            "that project's turn, by its share and usage"
        } else if level(ahead) == level(own)
            && user(ahead) != user(own)
            && first.submitted > second.submitted
            && first.position.is_some()
        {
            "another user's turn, by their usage"
        } else if level(ahead) == level(own) && first.submitted <= second.submitted {
            "submitted earlier"
        } else if first.position.is_none() {
            "it makes a running gang whole"
        } else {
            "a small job of a project that has nothing running"
        }
    }

    fn put_in_words(&self, Hint { change, start }: Hint, finding: &Finding) -> Option<api::Hint> {
        let (details, terms) = (&finding.job.details, &self.copy.job(finding).observed.terms);
        let (state, now) = (&self.copy.state, instant(self.copy.now));
        let again = |with: String| format!("Delete it, and submit it again: with {with} it would start now.");
        let admission = &details.admission;
        let (change, to, text) = match change {
            // Its queue sets these, whatever it asks for.
            Change::Pods(_) if admission.elastic => return None,
            Change::Request(..) if admission.sized => return None,
            Change::Priority(_) if details.is_settled => return None,
            Change::Walltime(Seconds(most)) => {
                let left = most - TIME_TO_ACT;
                let rounded = if left < 120 { left } else { left / 60 * 60 };
                let past = state.history(terms.user.history);
                let is_doubted = admission.workload.is_some() && past.is_some_and(|past| past.has_overrun());
                if rounded <= 0 || is_doubted {
                    return None;
                }
                let to = walltime::format(Seconds(rounded));
                ("walltime".into(), to.clone(), format!("With a walltime under {to} it would start now."))
            }
            Change::Pods(most) => {
                let pods = if most == 1 { "1 pod".into() } else { format!("at most {most} pods") };
                ("pods".into(), most.to_string(), again(pods))
            }
            Change::Request(column, most) => {
                let resource = &state.pools()[terms.pool?.0 as usize].snapshot.resources[column].name;
                let to = requests::quantity(resource, worth_asking_for(resource, most)?);
                (resource.clone(), to.clone(), again(format!("at most {to} {resource} for each pod")))
            }
            Change::Preemptible => {
                let text = format!(
                    "If it were preemptible, it would start now: submit it again with the annotation {}: restart.",
                    annotation::PREEMPTIBLE
                );
                ("preemptible".into(), "restart".into(), text)
            }
            Change::Anywhere => ("within".into(), String::new(), again(format!("no {}", annotation::WITHIN))),
            Change::Priority(level) => {
                let when =
                    if start == now { "now".into() } else { format!("in {}", walltime::format(start - now)) };
                ("priority".into(), level.to_string(), format!("At priority {level} it would start {when}."))
            }
        };
        Some(api::Hint { change, to, start: time(start)?, text })
    }
}

/// `most` rounded down to a figure that people write, unless it is next to nothing.
fn worth_asking_for(resource: &str, most: i64) -> Option<i64> {
    let step = match resource {
        requests::CPU => 100,
        _ if requests::is_device(resource) => 1,
        _ => 64 << 20,
    };
    (most >= step).then(|| most / step * step)
}
