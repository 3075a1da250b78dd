//! Keeps a workload's last runs, and the queue that suits them, in its JobProfile.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use kube::core::DeserializeGuard;
use kube::{Api, Client};
use serde_json::json;
use thorq_advisor::{Outcome, Queue, Run, round_cost, settle};
use thorq_crds::names::to_stamp;
use thorq_crds::pod_sets::PodSet;
use thorq_crds::task::Ending;
use thorq_crds::{JobProfile, JobProfileSpec, JobProfileStatus, ProfiledRun, Readiness, RunUsage, requests};
use thorq_engine::history::RUNS_KEPT;
use thorq_runtime::catalog::profile_key;
use thorq_runtime::watch::Key;

use super::advice::Verdict;
use crate::cache::Cache;
use crate::record::{PodRun, Record};

/// What is stored of each run.
const MOST_SUBGRAPHS: usize = 12;
/// How long the last run on a queue is kept beyond its turn. It is what says that the workload was
/// killed there, or was dearer, or faster; forgetting that would send it back to find out again.
const LESSONS_LAST: SignedDuration = SignedDuration::from_hours(90 * 24);

/// A run that its workload's profile should have.
pub struct Entry {
    key: Key,
    workload: String,
    run: ProfiledRun,
    /// The queues that would admit the workload, and run it.
    queues: Vec<Queue>,
}

impl Entry {
    /// None for a task that has no workload, or never had a node.
    pub fn of(cache: &Cache, task: &Record, verdict: &Verdict, now: Timestamp) -> Option<Self> {
        let (admission, ended) = (&task.admission, task.job().and_then(|job| job.ended).unwrap_or(now));
        let (workload, catalog) = (admission.workload.clone()?, &cache.declared.catalog);
        let admits = |queue: &Queue| {
            let too_long =
                admission.stated_walltime().zip(queue.max_walltime_sec).is_some_and(|(own, max)| own.0 > max);
            let is_in_range =
                cache.ranges_beside(&task.target.key).all(|range| range.objection(queue).is_none());
            is_in_range && !too_long && !verdict.run.barred_queues.contains(&queue.name)
        };
        let with_pool = catalog.sound_queues().filter(|(queue, _)| catalog.pool(&queue.spec.pool).is_some());
        let queues: Vec<_> = with_pool.map(|(_, terms)| terms.queue.clone()).filter(admits).collect();
        let (mut model, advice) = (verdict.run.clone(), verdict.advice.clone().shortened());
        model.outcome = verdict.killed_at.map_or(model.outcome, Outcome::OutOfMemory);
        model.compact(MOST_SUBGRAPHS, &queues);

        let end = |run: &PodRun| run.worked.map_or(ended, |(_, end)| end);
        let longest = cache.runs(task).max_by_key(|run| end(run).duration_since(run.started))?;
        let mut asked = longest.extended_resources();
        let of_pod = |resource: &str| longest.requests.whole.get(resource).copied().unwrap_or(0);
        asked.extend([requests::CPU, requests::MEMORY].map(|resource| (resource.into(), of_pod(resource))));
        let (sets, cpus_of) =
            (task.pod_sets(), |set: &PodSet| set.requests.get(requests::CPU).copied().unwrap_or(0));
        // A profile has room for one size of pod.
        let main_set = sets.iter().max_by_key(|set| cpus_of(set).saturating_mul(set.count.into()));
        let declared_cpus = sets.iter().map(|set| cpus_of(set).saturating_mul(set.count.into()));
        // A workload's stages follow each other, and its room is kept throughout.
        let of_same_run =
            cache.runs(task).filter(|run| task.is_workload() && run.run_number == longest.run_number);
        let (began, done) = of_same_run.fold((longest.started, end(longest)), |(began, done), run| {
            (began.min(run.started), done.max(end(run)))
        });
        let run = ProfiledRun {
            uid: task.target.uid.to_string(),
            name: task.target.key.name.to_string(),
            queue: admission.queue.name.clone(),
            pool: admission.pool.clone(),
            priority: task.task.labelled.to_string(),
            pods: main_set.map_or(admission.gang_size, |set| set.count) as i32,
            requests: requests::written(&main_set.map_or(asked, |set| {
                set.requests.clone().into_iter().filter(|(resource, _)| resource != requests::PODS).collect()
            })),
            submitted: Some(task.rank_time()),
            finished: Timestamp::from_second(cache.runs(task).map(end).max()?.as_second()).ok()?,
            succeeded: task.task.ending == Some(Ending::Succeeded),
            runtime_seconds: done.duration_since(began).as_secs().max(1),
            walltime_seconds: admission.stated_walltime().map(|walltime| walltime.0),
            milli_cpus: (declared_cpus.reduce(i64::saturating_add))
                .unwrap_or_else(|| of_pod(requests::CPU).saturating_mul(admission.gang_size.into())),
            cost: round_cost(advice.cost().unwrap_or_default()),
            usage: summary(&model),
            advice: to_stamp(&advice),
            // A report of work that ran on another queue says nothing of what the job itself needs.
            model: if model.ran_on.name == admission.queue.name { to_stamp(&model) } else { String::new() },
        };
        Some(Self { key: profile_key(&task.target.key, &workload), workload, run, queues })
    }

    fn add_to(&self, status: &mut JobProfileStatus) {
        let runs = &mut status.runs;
        runs.retain(|run| run.uid != self.run.uid);
        runs.push(self.run.clone());
        runs.sort_by_key(|run| run.finished);
        while runs.len() > RUNS_KEPT {
            let mut seen = BTreeSet::new();
            let mut is_lesson = |run: &ProfiledRun| {
                seen.insert((run.queue.clone(), run.succeeded, run.usage.out_of_memory))
                    && self.run.finished.duration_since(run.finished) < LESSONS_LAST
            };
            let spare = (0..runs.len()).rev().filter(|&at| !is_lesson(&runs[at])).min();
            runs.remove(spare.filter(|&at| at < RUNS_KEPT / 2).unwrap_or(0));
        }
        let models: Vec<Run> = runs.iter().filter_map(|run| serde_json::from_str(&run.model).ok()).collect();
        let choice = settle(&models, status.recommended_queue.as_deref(), &self.queues);
        status.reason =
            choice.as_ref().map_or("there is nothing to go by".into(), |choice| choice.reason.clone());
        status.recommended_queue = choice.map(|choice| choice.queue);
    }

    /// Doing it twice changes nothing. It fails if another run is being entered at the same time.
    pub async fn enter(&self, client: &Client) -> kube::Result<()> {
        match self.write(client).await {
            // The CRD or the right is gone, or the namespace is being deleted. None of that must hold
            // up the Job's advice, or its deletion.
            Err(kube::Error::Api(status)) if [403, 404, 405].contains(&status.code) => {
                tracing::warn!(profile = %self.key, error = status.message, "a run is left out of its profile");
                Ok(())
            }
            written => written,
        }
    }

    async fn write(&self, client: &Client) -> kube::Result<()> {
        let profiles: Api<DeserializeGuard<JobProfile>> =
            Api::namespaced(client.clone(), &self.key.namespace);
        let present = match profiles.get_opt(&self.key.name).await? {
            Some(present) => present.0,
            None => {
                let new = JobProfile::new(&self.key.name, JobProfileSpec { workload: self.workload.clone() });
                Ok(Api::namespaced(client.clone(), &self.key.namespace)
                    .create(&Default::default(), &new)
                    .await?)
            }
        };
        let (meta, mut status) = match present {
            Ok(profile) => (profile.metadata, profile.status.unwrap_or_default()),
            Err(unreadable) => (unreadable.metadata, Default::default()),
        };
        self.add_to(&mut status);
        let ready = Readiness::ready("HasRuns", "the workload's runtime is predicted from its runs");
        status.conditions = ready.conditions(meta.generation, &status.conditions, self.run.finished);
        let patch = json!({"metadata": {"resourceVersion": meta.resource_version}, "status": status});
        profiles
            .patch_status(&self.key.name, &Default::default(), &kube::api::Patch::Merge(patch))
            .await
            .map(drop)
    }
}

fn summary(run: &Run) -> RunUsage {
    let cpu: Option<f64> = run.usage.subgraphs.iter().map(|each| Some(each.cpu?.as_secs_f64())).sum();
    RunUsage {
        peak_memory: run.usage.peak().and_then(|peak| peak.bytes.0.try_into().ok()),
        cpu_seconds: cpu.map(|seconds| (seconds * 1000.0).round() / 1000.0),
        spilled: run.spilled(),
        out_of_memory: matches!(run.outcome, Outcome::OutOfMemory(_)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_profile_is_bounded_and_keeps_a_kill_for_ninety_days() {
        let mut status = JobProfileStatus::default();
        let mut enter = |day: i64, queue: &str| {
            let finished = Timestamp::from_second(day * 86_400).unwrap();
            let run =
                ProfiledRun { uid: day.to_string(), queue: queue.into(), finished, ..Default::default() };
            Entry { key: Key::of(&Default::default()), workload: String::new(), run, queues: vec![] }
                .add_to(&mut status);
            (status.runs.len(), status.runs[0].queue.clone())
        };
        enter(0, "too-small");
        assert_eq!(
            (1..90).map(|day| enter(day, "large")).collect::<Vec<_>>().pop(),
            Some((RUNS_KEPT, "too-small".into()))
        );
        assert_eq!(enter(91, "large"), (RUNS_KEPT, "large".into()));
    }
}
