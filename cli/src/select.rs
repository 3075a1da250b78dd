//! The flags that choose among jobs, and the tasks that they choose.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use kube::api::ListParams;
use kube::core::ObjectMeta;
use thorq_crds::admission::{Admission, user_named};
use thorq_crds::api::{self, Plan, alias};
use thorq_crds::names::label;
use thorq_runtime::write::{Kind, Target};

use crate::cluster::{Cluster, Scope, is_task};
use crate::queue;

#[derive(clap::Args, Clone, Default)]
#[command(next_help_heading = "Selecting jobs")]
pub struct Selection {
    /// Only this user's jobs
    #[arg(long)]
    user: Option<String>,
    /// Only those in this queue
    #[arg(long)]
    queue: Option<String>,
    /// Only this project's
    #[arg(long)]
    project: Option<String>,
    /// Only those in this state. A held job also waits, or runs on
    #[arg(long, value_enum, ignore_case = true)]
    state: Option<State>,
    /// Only those whose labels match, as in app=etl,tier!=test
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum State {
    Waiting,
    Running,
    Held,
}

impl State {
    pub fn includes(self, job: &api::Job) -> bool {
        match self {
            Self::Waiting => queue::state(job) == "waiting",
            Self::Running => queue::state(job) == "running",
            Self::Held => job.is_held,
        }
    }
}

/// A Job, a workload or a lone pod.
pub struct Task {
    pub target: Target,
    pub meta: ObjectMeta,
    pub has_ended: bool,
}

impl Selection {
    pub fn is_empty(&self) -> bool {
        !self.needs_plan() && !self.needs_tasks() && self.queue.is_none()
    }

    /// Whether it goes by what only the planner knows.
    pub fn needs_plan(&self) -> bool {
        self.project.is_some() || self.state.is_some()
    }

    /// Whether it goes by what only the objects say.
    fn needs_tasks(&self) -> bool {
        self.user.is_some() || self.selector.is_some()
    }

    /// The same, among the tasks of a TaskGroup.
    pub fn in_group(&self, group: &str) -> Self {
        let terms = [format!("{}={group}", label::TASK_GROUP)].into_iter().chain(self.selector.clone());
        Self { selector: Some(terms.collect::<Vec<_>>().join(",")), ..self.clone() }
    }

    fn takes_job(&self, job: &api::Job) -> bool {
        self.state.is_none_or(|state| state.includes(job))
            && self.project.as_ref().is_none_or(|project| *project == job.project)
            && self.queue.as_ref().is_none_or(|queue| *queue == job.queue)
    }

    fn takes_task(&self, admission: &Admission) -> bool {
        self.user.as_ref().is_none_or(|user| user_named(user) == admission.user())
            && self.queue.as_ref().is_none_or(|queue| *queue == admission.queue.name)
    }

    /// The unfinished tasks in `scope` that it chooses, by namespace and name. `plan` is needed if it says so.
    pub async fn tasks(&self, cluster: &Cluster, scope: &Scope, plan: Option<&Plan>) -> Result<Vec<Task>> {
        let terms: Vec<_> = [label::MANAGED].into_iter().chain(self.selector.as_deref()).collect();
        let (labelled, jobs) = (ListParams::default().labels(&terms.join(",")), plan.map(jobs_by_alias));
        let mut tasks = Vec::new();
        for kind in Kind::of_tasks(cluster.kinds().await?).filter(|&kind| kind != Kind::TaskGroup) {
            let listed = match cluster.list_kind(kind, scope, labelled.clone()).await {
                Err(kube::Error::Api(status)) if kind != Kind::Job && [403, 404].contains(&status.code) => {
                    continue;
                }
                listed => listed?,
            };
            for object in listed.into_iter().filter(|object| is_task(&object.metadata)) {
                let target = Target::new(kind, &object.metadata);
                let job = || jobs.as_ref()?.get(&*alias(&target.uid));
                if Admission::of(&object.metadata).is_some_and(|admission| self.takes_task(&admission))
                    && (!self.needs_plan() || job().is_some_and(|job| self.takes_job(job)))
                    && kind.task(&object)?.ending.is_none()
                    && object.metadata.deletion_timestamp.is_none()
                {
                    tasks.push(Task { target, meta: object.metadata, has_ended: false });
                }
            }
        }
        tasks.sort_by(|a, b| a.target.key.cmp(&b.target.key));
        Ok(tasks)
    }

    /// Leaves in `plan` the jobs that it chooses.
    pub async fn narrow(&self, plan: &mut Plan, cluster: &Cluster, scope: &Scope) -> Result<()> {
        plan.jobs.retain(|job| self.takes_job(job));
        if self.needs_tasks() {
            let chosen = self.tasks(cluster, scope, Some(plan)).await?;
            let aliases: HashSet<_> = chosen.iter().map(|task| alias(&task.target.uid)).collect();
            plan.jobs.retain(|job| job.tasks.iter().any(|task| aliases.contains(task)));
        }
        Ok(())
    }
}

/// Each job of the plan, by the alias of each of its tasks.
pub fn jobs_by_alias(plan: &Plan) -> HashMap<&str, &api::Job> {
    plan.jobs.iter().flat_map(|job| job.tasks.iter().map(move |task| (task.as_str(), job))).collect()
}
