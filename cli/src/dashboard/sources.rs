//! All that the dashboard reads from the cluster, and how often.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::{FutureExt, TryFutureExt};
use kube::{Api, ResourceExt};
use thorq_crds::ThorQueue;
use thorq_crds::api::{Plan, Why};
use thorq_crds::names::to_stamp;
use thorq_records::client::{Forbidden, Records};
use thorq_records::questions::{Days, Jobs, Page, Question, Report, ReportRow, Response, Runs, RunsSoFar};
use thorq_records::{PastJob, Totals};

use super::job_details::{self, Details, JobName};
use super::reading::{AnswerCache, Failure, Found, Reading};
use super::tasks::Tasks;
use crate::cluster::{Cluster, is_forbidden};
use crate::plan::Planner;
use crate::savings::{self, Savings};
use crate::{records, shares};

pub struct Sources {
    pub cluster: Cluster,
    pub tasks: Arc<Tasks>,
    planner: Planner,
    /// None if accounting is off.
    records: Option<Records>,
    plan: AnswerCache<Plan>,
    why: AnswerCache<Why>,
    details: AnswerCache<Details>,
    queues: AnswerCache<Vec<String>>,
    projects: AnswerCache<Projects>,
    savings: AnswerCache<Savings>,
    runs: AnswerCache<RunsSoFar>,
    past_jobs: AnswerCache<Page<PastJob>>,
    days: AnswerCache<BTreeMap<i64, Totals>>,
    report: AnswerCache<Vec<ReportRow>>,
}

pub struct Projects {
    pub rows: Vec<shares::Row>,
    /// If not, the user may not list ProjectShares, and the rows are the projects of their own namespaces.
    pub are_all: bool,
}

impl Projects {
    /// `name`, and the projects below it.
    pub fn with_those_below(&self, name: &str) -> Vec<String> {
        let mut found = vec![name.to_owned()];
        let mut next = 0;
        while let Some(parent) = found.get(next).cloned() {
            let children =
                self.rows.iter().filter(|row| row.parent.as_ref() == Some(&parent) && row.name != name);
            found.extend(children.map(|row| row.name.clone()));
            next += 1;
        }
        found
    }
}

impl Sources {
    /// It fails if thorq is not installed, or the user may not ask it anything.
    pub async fn find(cluster: &Cluster) -> Result<Self> {
        let (planner, seconds) = (Planner::find(cluster).await?, Duration::from_secs);
        // Each copy of `cluster` would otherwise read the kinds anew, and they are never freed.
        cluster.kinds().await?;
        Ok(Self {
            planner,
            records: records::find(cluster).await?,
            cluster: cluster.clone(),
            tasks: Arc::default(),
            plan: AnswerCache::new(seconds(1)),
            why: AnswerCache::new(seconds(3)),
            details: AnswerCache::new(seconds(1)),
            queues: AnswerCache::new(seconds(3)),
            projects: AnswerCache::new(seconds(3)),
            savings: AnswerCache::new(seconds(10)),
            runs: AnswerCache::new(seconds(5)),
            past_jobs: AnswerCache::new(seconds(5)),
            days: AnswerCache::new(seconds(10)),
            report: AnswerCache::new(seconds(10)),
        })
    }

    /// The only namespace that is shown, if `-n` has named one.
    pub fn only_namespace(&self) -> Option<&str> {
        self.cluster.names_namespace.then_some(&self.cluster.namespace)
    }

    pub fn has_records(&self) -> bool {
        self.records.is_some()
    }

    pub async fn plan(&self) -> Reading<Plan> {
        let planner = self.planner.clone();
        self.get(&self.plan, String::new(), async move { planner.plan().await }).await
    }

    pub async fn why(&self, uid: &str) -> Reading<Why> {
        let (planner, own) = (self.planner.clone(), uid.to_owned());
        self.get(&self.why, uid.into(), async move { planner.why(&own).await }).await
    }

    pub async fn details(&self, job: JobName) -> Reading<Details> {
        let cluster = self.cluster.in_namespace(&job.namespace);
        self.get(&self.details, job.link(), async move { job_details::read(&job, &cluster).await }).await
    }

    /// The names of the ThorQueues.
    pub async fn queues(&self) -> Reading<Vec<String>> {
        let queues = Api::<ThorQueue>::all(self.cluster.client.clone());
        let read = async move {
            Ok(queues
                .list_metadata(&Default::default())
                .await?
                .iter()
                .map(ResourceExt::name_any)
                .collect::<Vec<_>>())
        };
        self.get(&self.queues, String::new(), read).await
    }

    pub async fn projects(&self) -> Reading<Projects> {
        let (cluster, planner) = (self.cluster.clone(), self.planner.clone());
        let read = read_projects(cluster, planner, self.tasks.clone());
        self.get(&self.projects, String::new(), read).await
    }

    /// As `thorq savings` gives them.
    pub async fn savings(&self) -> Reading<Savings> {
        let (cluster, namespace) = (self.cluster.clone(), self.only_namespace().map(str::to_owned));
        let (records, tasks) = (self.records.clone(), self.tasks.clone());
        let read = async move {
            tasks.until_listed().await;
            let advised = tasks.read().advised();
            let scope = tasks.read().scope();
            let ask = |question| async move {
                let Some(records) = records else { return Ok(Default::default()) };
                Ok(records.ask_with_warning(namespace.as_deref(), question).await?.answer)
            };
            savings::read(advised, &cluster, &scope, ask).await
        };
        self.get(&self.savings, String::new(), read).await
    }

    pub async fn runs(&self, namespace: &str, uid: &str) -> Reading<RunsSoFar> {
        self.ask_records(&self.runs, Some(namespace), Runs(uid.into())).await
    }

    pub async fn past_jobs(&self, namespace: Option<&str>, which: Jobs) -> Reading<Page<PastJob>> {
        self.ask_records(&self.past_jobs, namespace, which).await
    }

    pub async fn days(&self, which: Days) -> Reading<BTreeMap<i64, Totals>> {
        self.ask_records(&self.days, None, which).await
    }

    pub async fn report(&self, which: Report) -> Reading<Vec<ReportRow>> {
        self.ask_records(&self.report, None, which).await
    }

    async fn ask_records<Q: Question<Answer: Send + Sync> + Send + 'static>(
        &self,
        cache: &AnswerCache<Q::Answer>,
        namespace: Option<&str>,
        question: Q,
    ) -> Reading<Q::Answer> {
        let (records, namespace) =
            (self.records.clone(), self.only_namespace().or(namespace).map(str::to_owned));
        let key = to_stamp(&(&namespace, &question));
        let read = async move {
            let records = records.context("accounting is off")?;
            let Response { answer, warning } =
                records.ask_with_warning(namespace.as_deref(), question).await?;
            Ok(Found { value: answer, lag: warning })
        };
        self.get(cache, key, read).await
    }

    /// A read is a large future. It is boxed at once, or each caller's future would have room for it too.
    fn get<T: Send + Sync + 'static>(
        &self,
        cache: &AnswerCache<T>,
        question: String,
        read: impl Future<Output = Result<impl Into<Found<T>> + Send + 'static>> + Send + 'static,
    ) -> impl Future<Output = Reading<T>> {
        let cluster = self.cluster.clone();
        let explain = move |error: anyhow::Error| Failure {
            is_forbidden: error.is::<Forbidden>() || error.downcast_ref().is_some_and(is_forbidden),
            cause: format!("{:#}", cluster.in_plain_words(error)),
        };
        cache.get(question, read.map_ok(Into::into).map_err(explain).boxed())
    }
}

async fn read_projects(cluster: Cluster, planner: Planner, tasks: Arc<Tasks>) -> Result<Projects> {
    match shares::read(&cluster).await {
        Err(error) if error.downcast_ref().is_some_and(is_forbidden) => {}
        all => return Ok(Projects { rows: all?, are_all: true }),
    }
    tasks.until_listed().await;
    let (namespaces, mut rows) = (tasks.read().namespaces(), BTreeMap::new());
    for namespace in namespaces {
        match shares::read_own(&cluster.in_namespace(&namespace), &planner).await {
            Err(error) if error.downcast_ref().is_some_and(is_forbidden) => {}
            own => rows.extend(own?.map(|row| (row.name.clone(), row))),
        }
    }
    Ok(Projects { rows: rows.into_values().collect(), are_all: false })
}
