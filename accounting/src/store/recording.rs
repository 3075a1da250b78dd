//! Takes facts into the database.
//!
//! Pods and jobs are merged with what is there, so a fact that comes twice changes nothing. When a job is over,
//! its runs and its days' totals are worked out from its pods. A later fact takes those back and works them out anew.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use sqlx::{AnyConnection, Row};
use thorq_crds::api::alias;
use thorq_records::{
    Account, Fact, JobEnd, JobWithPods, Measure, Outcome, PastJob, RecordedJob, RecordedPod, Totals, gangs,
    whole_second,
};

use super::jobs::time_in;
use super::loading::{ACCOUNT_COLUMNS, account_values, jobs_in, open_jobs, with_pods};
use super::statement::{Statement, Value, for_each_of, insert, records_in};
use super::{Store, Visible};

/// What is to be added to the table `days`, by day and account.
type DayChanges = BTreeMap<(i64, Account), Totals>;

impl Store {
    /// Records all of `facts`, or none.
    pub async fn record(&self, facts: &[Fact]) -> Result<()> {
        let mut transaction = self.begin_writing().await?;
        let (mut pods, mut jobs) = (Vec::new(), Vec::new());
        for fact in facts {
            match fact {
                Fact::Pod(pod) => pods.push(&**pod),
                Fact::Job(job) => jobs.push(&**job),
                Fact::RollCall { .. } => {}
            }
        }
        merge(&mut transaction, &pods, &jobs).await?;
        let missing = missing_from_roll_calls(&mut transaction, facts).await?;
        merge(&mut transaction, &[], &missing.iter().collect::<Vec<_>>()).await?;
        Ok(transaction.commit().await?)
    }
}

/// The open jobs that no longer exist, each with its end.
async fn missing_from_roll_calls(connection: &mut AnyConnection, facts: &[Fact]) -> Result<Vec<RecordedJob>> {
    let mut missing = Vec::new();
    for fact in facts {
        let Fact::RollCall { at, first, last, uids } = fact else { continue };
        for job in open_jobs(connection, &Visible::All).await? {
            let was_called = (first..=last).contains(&&job.uid) && job.submitted < whole_second(*at);
            if was_called && job.end.is_none() && !uids.contains(&job.uid) {
                let (at, outcome) = (whole_second(*at), Outcome::Cancelled);
                let end = JobEnd { at, outcome, cause: None, runs: 0, is_presumed: true };
                missing.push(RecordedJob { end: Some(end), ..job });
            }
        }
    }
    Ok(missing)
}

async fn merge(connection: &mut AnyConnection, pods: &[&RecordedPod], jobs: &[&RecordedJob]) -> Result<()> {
    let mut changed_pods = changed_pods(connection, pods).await?;
    balance_gangs(connection, &mut changed_pods).await?;
    let of_pods: Vec<_> = changed_pods.iter().map(RecordedJob::of_pod).collect();
    let uids: BTreeSet<_> = jobs.iter().copied().chain(&of_pods).map(|job| job.uid.clone()).collect();
    let uids = Vec::from_iter(uids);
    let were_over = jobs_in(connection, "jobs", &uids).await?;
    let were_open = jobs_in(connection, "open_jobs", &uids).await?;

    let before: HashMap<_, _> = were_over.iter().chain(&were_open).map(|job| (&job.uid, job)).collect();
    let mut changed = BTreeMap::new();
    for news in jobs.iter().copied().chain(&of_pods) {
        let known = before.get(&news.uid).copied().unwrap_or(news);
        changed.entry(news.uid.clone()).or_insert_with(|| known.clone()).merge(news);
    }
    let has_changed_pods: BTreeSet<_> = of_pods.iter().map(|job| &job.uid).collect();
    changed.retain(|uid, job| has_changed_pods.contains(uid) || before.get(uid).copied() != Some(job));

    let mut days = DayChanges::new();
    let changing = |jobs: Vec<RecordedJob>| jobs.into_iter().filter(|job| changed.contains_key(&job.uid));
    withdraw_totals(connection, changing(were_over).collect(), &mut days).await?;
    let were_open: Vec<_> = changing(were_open).map(|job| job.uid).collect();
    for_each_of(connection, "DELETE FROM open_jobs WHERE", "uid", &were_open).await?;
    write_pods(connection, &changed_pods).await?;

    let (ended, mut open): (Vec<_>, Vec<_>) = changed.into_values().partition(|job| job.end.is_some());
    let (mut over, ending): (Vec<_>, Vec<_>) =
        with_pods(connection, ended).await?.into_iter().partition(JobWithPods::is_over);
    open.extend(ending.into_iter().map(|each| each.job));
    let row =
        |job: &RecordedJob| vec![(&job.uid).into(), (&job.account.namespace_uid).into(), Value::record(job)];
    insert(connection, "open_jobs", open.iter().map(row).collect(), "").await?;
    write_namespaces(connection, open.iter().chain(over.iter().map(|each| &each.job))).await?;

    add_expected_starts(connection, &mut over).await?;
    add_followed_advice(connection, &mut over).await?;
    write_jobs(connection, &over, &mut days).await?;
    write_days(connection, days).await
}

/// The pods that `news` tells something new of, as they are to be stored.
async fn changed_pods(connection: &mut AnyConnection, news: &[&RecordedPod]) -> Result<Vec<RecordedPod>> {
    let uids: Vec<_> = news.iter().map(|pod| pod.uid.clone()).collect();
    let stored = for_each_of(connection, "SELECT record FROM pods WHERE", "uid", &uids).await?;
    let stored: HashMap<_, _> =
        records_in::<RecordedPod>(&stored)?.into_iter().map(|pod| (pod.uid.clone(), pod)).collect();
    let mut merged = BTreeMap::new();
    for &pod in news {
        merged.entry(&pod.uid).or_insert_with(|| stored.get(&pod.uid).unwrap_or(pod).clone()).merge(pod);
    }
    Ok(merged.into_values().filter(|pod| stored.get(&pod.uid) != Some(pod)).collect())
}

/// Has each gang of which the last pod has just ended pay what it still owes.
async fn balance_gangs(connection: &mut AnyConnection, changed: &mut [RecordedPod]) -> Result<()> {
    let mut by_gang: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for pod in changed {
        if let Some(gang) = &pod.gang {
            by_gang.entry(gang.id.clone()).or_default().push(pod);
        }
    }
    by_gang.retain(|_, pods| pods.iter().all(|pod| pod.end.is_some()));
    for (id, mut pods) in by_gang {
        let stored =
            for_each_of(connection, "SELECT record FROM pods WHERE gang <> '' AND", "gang", &[id]).await?;
        gangs::balance(&mut pods, records_in(&stored)?);
    }
    Ok(())
}

/// Removes all that was worked out for `jobs`, which were over. Their pods must be as they were then.
async fn withdraw_totals(
    connection: &mut AnyConnection,
    jobs: Vec<RecordedJob>,
    days: &mut DayChanges,
) -> Result<()> {
    let uids: Vec<_> = jobs.iter().map(|job| job.uid.clone()).collect();
    for job in with_pods(connection, jobs).await? {
        for (day, account, totals) in job.totals_by_day() {
            days.entry((day, account.clone())).or_default().subtract_all(&totals);
        }
    }
    for_each_of(connection, "DELETE FROM runs WHERE", "job_uid", &uids).await?;
    for_each_of(connection, "DELETE FROM jobs WHERE", "uid", &uids).await.map(drop)
}

async fn write_pods(connection: &mut AnyConnection, pods: &[RecordedPod]) -> Result<()> {
    let row = |pod: &RecordedPod| {
        vec![
            (&pod.uid).into(),
            (&pod.job_uid).into(),
            pod.gang.as_ref().map_or("", |gang| &gang.id).into(),
            i64::from(pod.end.is_none()).into(),
            Value::record(pod),
        ]
    };
    let replace =
        "ON CONFLICT (uid) DO UPDATE SET is_on_node = excluded.is_on_node, record = excluded.record";
    insert(connection, "pods", pods.iter().map(row).collect(), replace).await
}

async fn write_namespaces(
    connection: &mut AnyConnection,
    jobs: impl Iterator<Item = &RecordedJob>,
) -> Result<()> {
    let all: BTreeSet<_> = jobs.map(|job| [&job.account.namespace, &job.account.namespace_uid]).collect();
    let rows = all.into_iter().map(|row| row.map(Value::from).into()).collect();
    insert(connection, "namespaces", rows, "ON CONFLICT DO NOTHING").await
}

async fn add_expected_starts(connection: &mut AnyConnection, jobs: &mut [JobWithPods]) -> Result<()> {
    let aliases: Vec<_> = jobs.iter().map(|each| alias(&each.job.uid)).collect();
    let rows =
        for_each_of(connection, "SELECT alias, expected FROM expected_starts WHERE", "alias", &aliases)
            .await?;
    let mut found = HashMap::new();
    for row in rows {
        found.insert(row.try_get::<String, _>("alias")?, time_in(&row, "expected")?);
    }
    for (JobWithPods { job, .. }, alias) in jobs.iter_mut().zip(&aliases) {
        job.expected_start = job.expected_start.or(found.get(alias).copied());
    }
    let used = Vec::from_iter(found.into_keys());
    for_each_of(connection, "DELETE FROM expected_starts WHERE", "alias", &used).await.map(drop)
}

/// Finds, for each job that succeeded, the last job of its workload that had ended when it was submitted.
async fn add_followed_advice(connection: &mut AnyConnection, jobs: &mut [JobWithPods]) -> Result<()> {
    let ended = |job: &RecordedJob| job.end.as_ref().map(|end| end.at);
    let accounts: Vec<_> = jobs.iter().map(|each| each.account().clone()).collect();
    for (nth, account) in accounts.iter().enumerate() {
        let job = &jobs[nth].job;
        let has_succeeded = job.end.as_ref().is_some_and(|end| end.outcome == Outcome::Succeeded);
        // Advice for work that ran elsewhere, as a CI job's on Thor, says nothing of the job's own pods.
        let is_own = job.advice().is_some_and(|advice| advice.ran_on == account.queue);
        if account.workload.is_empty() || !has_succeeded || !is_own || job.followed.is_some() {
            continue;
        }
        let mut statement = Statement::default();
        let sql = format!(
            "SELECT record FROM jobs WHERE namespace_uid = {} AND workload = {} AND ended <= {} ORDER BY ended DESC LIMIT 1",
            statement.bind(&account.namespace_uid),
            statement.bind(&account.workload),
            statement.bind(job.submitted),
        );
        let stored: Vec<RecordedJob> = records_in(&statement.run(connection, sql).await?)?;
        let is_of_workload = |other: &Account| {
            (&other.namespace_uid, &other.workload) == (&account.namespace_uid, &account.workload)
        };
        let not_yet_stored = jobs.iter().zip(&accounts).filter(|(_, other)| is_of_workload(other));
        let earlier = stored.iter().chain(not_yet_stored.map(|(each, _)| &each.job));
        let last =
            earlier.filter(|other| ended(other) <= Some(job.submitted)).max_by_key(|other| ended(other));
        jobs[nth].job.followed = last.and_then(|last| last.prediction_for(&account.queue));
    }
    Ok(())
}

async fn write_jobs(
    connection: &mut AnyConnection,
    jobs: &[JobWithPods],
    days: &mut DayChanges,
) -> Result<()> {
    let (mut job_rows, mut run_rows) = (Vec::new(), Vec::new());
    for job in jobs {
        let Some(summary) = job.summary() else { continue };
        job_rows.push(job_row(job, &summary));
        run_rows.extend(self::run_rows(&summary));
        for (day, account, totals) in job.totals_by_day() {
            days.entry((day, account.clone())).or_default().add_all(&totals);
        }
    }
    insert(connection, "jobs", job_rows, "").await?;
    insert(connection, "runs", run_rows, "").await
}

/// PostgreSQL cannot store a NUL.
fn cause_value(cause: &Option<String>) -> Value {
    Value::Text(cause.as_deref().unwrap_or_default().replace('\0', " "))
}

fn job_row(whole: &JobWithPods, job: &PastJob) -> Vec<Value> {
    let began = job.each_run.iter().map(|run| run.started).fold(job.ended, Ord::min);
    let mut row = vec![(&job.uid).into()];
    row.extend(account_values(whole.account()));
    row.extend([
        (&job.kind).into(),
        (&job.name).into(),
        job.outcome.word().into(),
        cause_value(&job.cause),
        began.into(),
        job.ended.into(),
        i64::from(job.runs).into(),
        Value::Real(job.cost),
        i64::from(whole.job.advised.is_some()).into(),
        Value::record(&whole.job),
    ]);
    row
}

fn run_rows(job: &PastJob) -> impl Iterator<Item = Vec<Value>> {
    job.each_run.iter().map(|run| {
        vec![
            (&job.uid).into(),
            i64::from(run.number).into(),
            (&run.project).into(),
            (&run.queue).into(),
            run.outcome.word().into(),
            cause_value(&run.cause),
            run.started.into(),
            run.ended.into(),
            i64::from(run.pods).into(),
            Value::Real(run.cost),
        ]
    })
}

async fn write_days(connection: &mut AnyConnection, days: DayChanges) -> Result<()> {
    let row = |((day, account), totals): ((i64, Account), Totals)| {
        let sums = Measure::COLUMNS.map(|(measure, _)| Value::Real(totals.get(measure)));
        [day.into()].into_iter().chain(account_values(&account)).chain(sums).collect()
    };
    let rows = days.into_iter().filter(|(_, totals)| !totals.is_zero()).map(row).collect();
    let sums = Measure::COLUMNS.map(|(_, column)| format!("{column} = days.{column} + excluded.{column}"));
    let add = format!("ON CONFLICT (day, {ACCOUNT_COLUMNS}) DO UPDATE SET {}", sums.join(", "));
    insert(connection, "days", rows, &add).await
}
