//! `thorq submit --wait`. The job's logs go to standard output, and all else to standard error.

use std::collections::HashSet;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::Pod;
use kube::api::ListParams;
use kube::core::{DynamicObject, ObjectMeta};
use kube::{Api, ResourceExt};
use thorq_advisor::Advice;
use thorq_crds::admission::Admission;
use thorq_crds::controls::Controls;
use thorq_crds::names::{Meta, annotation, label};
use thorq_crds::task::Ending;
use thorq_runtime::write::{Kind, Target, is_refusal};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

use super::logs::{self, work_container};
use crate::cluster::Cluster;
use crate::named::Named;
use crate::plan::{Planner, relative};
use crate::{control, output};

const LOOK_EVERY: Duration = Duration::from_millis(500);
/// How long a job waits before it is said why.
const EXPLAIN_AFTER: Duration = Duration::from_secs(3);
/// How long after its end the rest of its logs, and its advice, are waited for.
const PATIENCE: Duration = Duration::from_secs(20);

struct Watcher<'a> {
    job: &'a Target,
    cluster: &'a Cluster,
    pods: Api<Pod>,
    /// The UIDs of the pods whose logs are followed.
    followed: HashSet<String>,
    logs: JoinSet<()>,
    /// When the first work container failed, and its exit code. Those that were stopped by deletion do not count.
    failure: Option<(Option<jiff::Timestamp>, i32)>,
    /// The job as it was last seen.
    latest: Option<DynamicObject>,
}

pub async fn until_it_ends(job: &Target, named: &Named, cluster: &Cluster) -> Result<ExitCode> {
    let pods = Api::namespaced(cluster.client.clone(), &job.key.namespace);
    let (followed, logs, failure, latest) = Default::default();
    let mut watcher = Watcher { job, cluster, pods, followed, logs, failure, latest };
    let [mut interrupted, mut terminated] =
        [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?];
    let ending = tokio::select! {
        ending = watcher.follow_to_the_end(named) => ending?,
        _ = interrupted.recv() => return cancel(job, named, SignalKind::interrupt(), cluster).await,
        _ = terminated.recv() => return cancel(job, named, SignalKind::terminate(), cluster).await,
    };
    let _ = tokio::time::timeout(PATIENCE, std::mem::take(&mut watcher.logs).join_all()).await;
    let advice = tokio::time::timeout(PATIENCE, watcher.advice()).await.ok().flatten();

    let cause =
        advice.as_ref().and_then(|advice| advice.failure.as_ref()).map(|failure| format!(": it {failure}"));
    let code = watcher.failure.and_then(|(_, code)| u8::try_from(code).ok()).unwrap_or(1);
    output::note(&match ending {
        Ending::Succeeded => format!("{named} has succeeded"),
        Ending::Failed => {
            format!("{named} has failed, with the exit code {code}{}", cause.unwrap_or_default())
        }
    });
    output::note(
        &advice.map_or("it has no advice yet; thorq advice shows that later".into(), advice_in_words),
    );
    Ok(if ending == Ending::Succeeded { ExitCode::SUCCESS } else { ExitCode::from(code) })
}

/// A pipeline that is cancelled must not leave its job running. It exits as a shell reports that signal.
async fn cancel(job: &Target, named: &Named, signal: SignalKind, cluster: &Cluster) -> Result<ExitCode> {
    control::delete(job, false, cluster).await?;
    output::note(&format!("{named} is cancelled"));
    Ok(ExitCode::from(128 + signal.as_raw_value() as u8))
}

fn advice_in_words(advice: Advice) -> String {
    let cost = advice
        .cost()
        .map(|cost| format!(", and cost {}", thorq_advisor::round_cost(cost)))
        .unwrap_or_default();
    let verdict = advice
        .recommended
        .map_or("no queue is recommended".into(), |queue| format!("{queue} is recommended"));
    format!("advice: it ran on {}{cost}; {verdict}: {}", advice.ran_on, advice.reason)
}

impl Watcher<'_> {
    async fn follow_to_the_end(&mut self, named: &Named) -> Result<Ending> {
        let (mut explain_at, mut is_cut_off) = (Some(Instant::now() + EXPLAIN_AFTER), false);
        loop {
            let exists = match self.look().await {
                Ok(exists) => exists,
                Err(error) if is_refusal(&error) => return Err(error.into()),
                Err(error) => {
                    if !std::mem::replace(&mut is_cut_off, true) {
                        output::note(&format!(
                            "{:#}; trying again",
                            self.cluster.in_plain_words(error.into())
                        ));
                    }
                    true
                }
            };
            if let Some(latest) = &self.latest {
                if let Some(ending) = self.job.kind.task(latest)?.ending {
                    return Ok(ending);
                }
                if let (Some(why), false) =
                    (Controls::of(&latest.metadata).why_never(), self.job.kind == Kind::Job)
                {
                    bail!("{named} can never start: {why}");
                }
            }
            if !exists {
                bail!("{named} was deleted, and not seen to end");
            }
            if explain_at.take_if(|at| *at <= Instant::now()).is_some() && self.followed.is_empty() {
                self.why_it_waits().await.iter().for_each(|why| output::note(why));
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
    }

    /// Reads the job and then its pods, so that no pod of a job that has ended is missed. Says whether it exists.
    async fn look(&mut self) -> kube::Result<bool> {
        let Some(job) = self.read_job().await? else { return Ok(false) };
        let pods = self.pods.list(&pods_of(self.job, &job.metadata)).await?;
        let has_many = self.job.kind != Kind::Job || job.data["spec"]["completions"] != 1;
        for pod in pods.iter().filter(|pod| is_pod_of(self.job, pod)) {
            let Some((container, state)) = work_container(pod).filter(|(_, state)| state.waiting.is_none())
            else {
                continue;
            };
            if self.followed.insert(pod.uid().unwrap_or_default()) {
                let is_lone = self.job.kind == Kind::Pod && pod.name_any() == *self.job.key.name;
                let prefix =
                    if has_many && !is_lone { format!("[{}] ", pod.name_any()) } else { String::new() };
                self.logs.spawn(logs::follow(self.pods.clone(), pod.name_any(), container.into(), prefix));
            }
            let failed = state
                .terminated
                .as_ref()
                .filter(|end| end.exit_code != 0 && pod.metadata.deletion_timestamp.is_none());
            let failure = failed.map(|end| (end.finished_at.as_ref().map(|time| time.0), end.exit_code));
            self.failure = self.failure.into_iter().chain(failure).min_by_key(|&(at, _)| at);
        }
        self.latest = Some(job);
        Ok(true)
    }

    async fn read_job(&self) -> kube::Result<Option<DynamicObject>> {
        self.job.get(&self.cluster.client).await
    }

    /// None if the job goes before it has any.
    async fn advice(&mut self) -> Option<Advice> {
        loop {
            if let Some(advice) = self.latest.as_ref()?.metadata.stamp(annotation::RECOMMENDATION) {
                return Some(advice);
            }
            tokio::time::sleep(LOOK_EVERY).await;
            self.latest = self.read_job().await.ok()?;
        }
    }

    /// None if the planner cannot be asked, which must not fail the wait.
    async fn why_it_waits(&self) -> Option<String> {
        let why = Planner::find(self.cluster).await.ok()?.why(&self.job.uid).await.ok()?;
        let job = why.job?;
        let start = job.expected_start.map_or("unknown".into(), |start| relative(start, why.now));
        Some(format!("{}. Its expected start: {start}", job.reason?))
    }
}

/// They may include pods of other jobs.
pub fn pods_of(target: &Target, job: &ObjectMeta) -> ListParams {
    match (target.kind, job.label(label::PART_OF)) {
        (Kind::Job, _) => {
            ListParams::default().labels(&format!("batch.kubernetes.io/controller-uid={}", target.uid))
        }
        (_, Some(part_of)) => ListParams::default().labels(&format!("{}={part_of}", label::PART_OF)),
        _ => ListParams::default().labels(label::MANAGED),
    }
}

/// Whether one of the pods that [`pods_of`] selects is the job's, or is the job.
pub fn is_pod_of(target: &Target, pod: &Pod) -> bool {
    let of_job = Admission::of(&pod.metadata).and_then(|admission| admission.job_uid);
    of_job.or(pod.uid()).as_deref() == Some(&target.uid)
}
