//! From a job's pods to its runs, and to how it ended.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use thorq_advisor::Advice;

use crate::period::{Period, at_second};
use crate::questions::RunsSoFar;
use crate::totals::rounded;
use crate::{Account, Evidence, Measure, Outcome, PodOutcome, RecordedJob, RecordedPod};

/// All that is recorded of one job.
#[derive(Debug)]
pub struct JobWithPods {
    /// The job itself.
    pub job: RecordedJob,
    /// Its pods, in any order.
    pub pods: Vec<RecordedPod>,
}

/// A job that has ended, as `thorq jobs -o json` gives it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(missing_docs, reason = "docs/reference/records.md explains the fields")]
pub struct PastJob {
    pub namespace: String,
    pub name: String,
    pub kind: String,
    pub uid: String,
    pub user: String,
    pub project: String,
    pub queue: String,
    pub workload: Option<String>,
    pub outcome: Outcome,
    pub cause: Option<String>,
    pub submitted: Timestamp,
    pub started: Option<Timestamp>,
    pub ended: Timestamp,
    pub runs: u32,
    pub cost: f64,
    pub each_run: Vec<PastRun>,
    /// Only if it was asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub advice: Option<Advice>,
}

impl PastJob {
    /// As kubectl would name it, if its kind is known.
    pub fn title(&self) -> String {
        if self.kind.is_empty() {
            self.name.clone()
        } else {
            format!("{}/{}", self.kind.to_lowercase(), self.name)
        }
    }
}

/// One run of such a job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(missing_docs, reason = "docs/reference/records.md explains the fields")]
pub struct PastRun {
    pub number: u32,
    pub project: String,
    pub queue: String,
    pub outcome: Outcome,
    pub cause: Option<String>,
    pub started: Timestamp,
    pub ended: Timestamp,
    pub pods: u32,
    pub cost: f64,
}

/// The pods of one run, each with the time that it is charged for, by their starts. There is at least one.
pub(crate) struct Run<'a> {
    pub pods: Vec<(&'a RecordedPod, Period)>,
}

impl<'a> Run<'a> {
    /// A run keeps the account of its first pod.
    pub fn account(&self) -> &'a Account {
        &self.pods[0].0.account
    }

    pub fn started(&self) -> Timestamp {
        self.pods[0].0.started
    }

    pub fn ended(&self) -> Timestamp {
        at_second(self.pods.iter().map(|(_, charged)| charged.until).max().unwrap_or_default())
    }

    fn has_a_pod_that(&self, outcome: PodOutcome) -> bool {
        self.pods.iter().any(|(pod, _)| pod.end.is_some_and(|end| end.outcome == outcome))
    }

    /// Whether it ended because its pods were deleted, with nothing wrong with them.
    pub fn was_stopped(&self) -> bool {
        self.has_a_pod_that(PodOutcome::Stopped)
            && !self.has_a_pod_that(PodOutcome::Failed)
            && self.cause().is_none()
    }

    /// The first pod to go wrong has often taken the others with it.
    fn cause(&self) -> Option<String> {
        let troubled = self.pods.iter().filter(|(pod, _)| pod.cause.is_some());
        troubled.min_by_key(|(_, charged)| charged.until).and_then(|(pod, _)| pod.cause.clone())
    }
}

impl JobWithPods {
    /// Whether the job has ended, and all its pods have too.
    pub fn is_over(&self) -> bool {
        self.job.end.is_some() && self.pods.iter().all(|pod| pod.end.is_some())
    }

    /// Its runs in order. Pods that are still on their nodes count until `now`.
    pub(crate) fn runs(&self, now: Timestamp) -> Vec<Run<'_>> {
        let mut pods: Vec<_> = self.pods.iter().collect();
        pods.sort_by_key(|pod| (pod.run_id, pod.started, &pod.uid));
        let of_runs: Vec<_> = pods.chunk_by(|one, other| one.run_id == other.run_id).collect();
        let mut runs = Vec::new();
        for (nth, pods) in of_runs.iter().enumerate() {
            let next_run = of_runs.get(nth + 1).map(|next| next[0].started);
            let with_time = |&pod| (pod, RecordedPod::charged(pod, self.end_of(pod, next_run, now)));
            runs.push(Run { pods: pods.iter().map(with_time).collect() });
        }
        runs
    }

    /// A pod whose end is a guess is taken to have gone when its job was next stopped, started or ended, and to have kept
    /// to its walltime. After a restore, it may be days until such a pod is missed.
    fn end_of(&self, pod: &RecordedPod, next_run: Option<Timestamp>, now: Timestamp) -> Timestamp {
        let Some(end) = pod.end else { return now };
        if end.evidence != Evidence::Guessed {
            return end.at;
        }
        let preempted = self.job.preemptions.range(pod.started..).next().copied();
        let job_ended = self.job.end.as_ref().map(|end| end.at);
        [preempted, next_run, job_ended, Some(at_second(pod.started.as_second() + pod.queueing.walltime.0))]
            .into_iter()
            .flatten()
            .fold(end.at, Timestamp::min)
    }

    /// The account that the job itself is counted in: that of its last run.
    pub fn account(&self) -> &Account {
        let first_of_last_run =
            self.pods.iter().min_by_key(|pod| (std::cmp::Reverse(pod.run_id), pod.started, &pod.uid));
        first_of_last_run.map_or(&self.job.account, |pod| &pod.account)
    }

    /// When it ended, given its `runs`. None unless it is over.
    pub(crate) fn ended(&self, runs: &[Run]) -> Option<Timestamp> {
        let own = self.job.end.as_ref().filter(|_| self.is_over())?;
        let of_pods = runs.iter().map(Run::ended).max();
        Some(match of_pods {
            Some(of_pods) if own.is_presumed || self.is_a_pod() => of_pods,
            _ => own.at.max(of_pods.unwrap_or(own.at)),
        })
    }

    fn is_a_pod(&self) -> bool {
        self.job.kind == "Pod"
    }

    /// None unless it is over.
    pub fn summary(&self) -> Option<PastJob> {
        let (job, end) = (&self.job, self.job.end.as_ref()?);
        let runs = self.runs(end.at);
        let ended = self.ended(&runs)?;
        let (outcome, cause) = self.ending(runs.last())?;
        let mut each_run: Vec<_> =
            runs.iter().zip(1..).map(|(run, number)| self.past_run(run, number)).collect();
        if let (Some(last), Some(run)) = (each_run.last_mut(), runs.last()) {
            // A job can be deleted while it waits to run again. Its last run has then had an end of its own.
            let was_cut_short =
                last.outcome == Outcome::Stopped && (run.ended() >= end.at || self.is_a_pod());
            if outcome != Outcome::Cancelled || was_cut_short {
                (last.outcome, last.cause) = (outcome, cause.clone());
            }
        }
        let account = self.account();
        Some(PastJob {
            namespace: account.namespace.clone(),
            name: job.name.clone(),
            kind: job.kind.clone(),
            uid: job.uid.clone(),
            user: account.user.clone(),
            project: account.project.clone(),
            queue: account.queue.clone(),
            workload: (!account.workload.is_empty()).then(|| account.workload.clone()),
            outcome,
            cause,
            submitted: job.submitted,
            started: runs.first().map(Run::started),
            ended,
            runs: end.runs.max(runs.len() as u32),
            cost: rounded(each_run.iter().map(|run| run.cost).sum()),
            each_run,
            advice: None,
        })
    }

    /// Its runs until `now`, whether it is over or not.
    pub fn runs_so_far(&self, now: Timestamp) -> RunsSoFar {
        if let Some(past) = self.summary() {
            return RunsSoFar { runs: past.each_run, is_running: false };
        }
        let runs = self.runs(now).iter().zip(1..).map(|(run, number)| self.past_run(run, number)).collect();
        RunsSoFar { runs, is_running: self.pods.iter().any(|pod| pod.end.is_none()) }
    }

    /// A run's outcome by its own pods, as if the job had gone on after it.
    fn past_run(&self, run: &Run, number: u32) -> PastRun {
        let (started, ended) = (run.started(), run.ended());
        let was_preempted = self.job.preemptions.range(started..=ended).next().is_some();
        let (outcome, cause) = if was_preempted {
            (Outcome::Preempted, None)
        } else if run.was_stopped() {
            (Outcome::Stopped, None)
        } else if run.pods.iter().all(|(pod, _)| pod.has_succeeded()) {
            (Outcome::Succeeded, None)
        } else {
            (Outcome::Failed, run.cause())
        };
        let Account { project, queue, .. } = run.account().clone();
        let (pods, cost) = (run.pods.len() as u32, run.usage(Period::ALL).rounded(Measure::Cost));
        PastRun { number, project, queue, outcome, cause, started, ended, pods, cost }
    }

    fn ending(&self, last_run: Option<&Run>) -> Option<(Outcome, Option<String>)> {
        let end = self.job.end.as_ref()?;
        let of_pods = last_run.and_then(Run::cause);
        // A bare pod's own record tells whether it ended before it was deleted, however late that was noticed.
        let own_end =
            if self.is_a_pod() { self.pods.iter().find(|pod| pod.uid == self.job.uid) } else { None };
        let outcome = match own_end.and_then(|pod| pod.end).map(|end| end.outcome) {
            Some(PodOutcome::Succeeded) => Outcome::Succeeded,
            Some(PodOutcome::Stopped) if of_pods.is_none() => Outcome::Cancelled,
            Some(_) => Outcome::Failed,
            None => end.outcome,
        };
        let cause = match (outcome, last_run) {
            (Outcome::Succeeded, _) => None,
            (Outcome::Failed, _) => end.cause.clone().or(of_pods),
            _ if end.cause.is_some() => end.cause.clone(),
            _ if self.is_a_pod() && !self.job.preemptions.is_empty() => Some("was preempted".into()),
            _ if end.is_presumed => Some("was deleted while thorq could not see how it had ended".into()),
            (_, Some(run)) if run.ended() >= end.at || self.is_a_pod() => {
                Some("was deleted while it ran".into())
            }
            _ => Some("was deleted while it waited".into()),
        };
        Some((outcome, cause))
    }
}
