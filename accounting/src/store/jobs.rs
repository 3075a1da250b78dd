//! Lists of the jobs that are over, a page at a time.

use std::collections::HashMap;

use anyhow::Result;
use jiff::Timestamp;
use sqlx::any::AnyRow;
use sqlx::{AnyConnection, Row};
use thorq_records::questions::{Cursor, Jobs, PAGE, Page, RunsSoFar};
use thorq_records::{JobWithPods, Outcome, PastJob, PastRun, RecordedJob, TraceJob};

use super::loading::{account_in, open_jobs, with_pods};
use super::statement::{Statement, for_each_of, record_in, records_in, texts_in};
use super::{Store, Visible};

impl Store {
    /// The jobs that `which` selects.
    pub async fn jobs(&self, visible: &Visible, which: &Jobs) -> Result<Page<PastJob>> {
        let mut transaction = self.begin_reading().await?;
        let (rows, next) = select(&mut transaction, visible, which).await?;
        let mut runs: HashMap<String, Vec<PastRun>> = HashMap::new();
        for row in
            for_each_of(&mut transaction, "SELECT * FROM runs WHERE", "job_uid", &texts_in(&rows)?).await?
        {
            runs.entry(row.try_get("job_uid")?).or_default().push(past_run(&row)?);
        }
        let items =
            rows.iter().map(|row| past_job(row, &mut runs, which.with_advice)).collect::<Result<_>>()?;
        Ok(Page { items, next })
    }

    /// The same jobs, as a trace has them.
    pub async fn trace(&self, visible: &Visible, which: &Jobs) -> Result<Page<TraceJob>> {
        let mut transaction = self.begin_reading().await?;
        let (rows, next) = select(&mut transaction, visible, which).await?;
        let jobs = with_pods(&mut transaction, records_in(&rows)?).await?;
        Ok(Page { items: jobs.iter().flat_map(JobWithPods::trace).collect(), next })
    }

    /// The runs of the job with this `uid`. Pods that are on their nodes count until `now`.
    pub async fn runs(&self, visible: &Visible, uid: &str, now: Timestamp) -> Result<RunsSoFar> {
        let connection = &mut *self.begin_reading().await?;
        let mut statement = Statement::default();
        let which = format!("uid = {} AND {}", statement.bind(uid), visible.condition(&mut statement));
        let sql = format!(
            "SELECT record FROM open_jobs WHERE {which} UNION ALL SELECT record FROM jobs WHERE {which}"
        );
        let found = records_in(&statement.run(connection, sql).await?)?;
        Ok(with_pods(connection, found).await?.first().map(|job| job.runs_so_far(now)).unwrap_or_default())
    }

    /// Gives `take` every job, whether over or not, as they all were at one instant.
    pub async fn read_all(&self, mut take: impl FnMut(JobWithPods) -> Result<()>) -> Result<()> {
        let mut transaction = self.begin_reading().await?;
        let mut jobs = open_jobs(&mut transaction, &Visible::All).await?;
        let mut which = Jobs::default();
        loop {
            let (rows, next) = select(&mut transaction, &Visible::All, &which).await?;
            jobs.extend(records_in(&rows)?);
            with_pods(&mut transaction, std::mem::take(&mut jobs))
                .await?
                .into_iter()
                .try_for_each(&mut take)?;
            if next.is_none() {
                return Ok(());
            }
            which.after = next;
        }
    }

    /// The UIDs of all namespaces that have had this name, and a job.
    pub async fn namespaces_named(&self, name: &str) -> Result<Vec<String>> {
        let mut connection = self.pool.acquire().await?;
        texts_in(&for_each_of(&mut connection, "SELECT uid FROM namespaces WHERE", "name", &[name]).await?)
    }
}

/// A page of the rows of `jobs`, and where the next begins.
pub async fn select(
    connection: &mut AnyConnection,
    visible: &Visible,
    which: &Jobs,
) -> Result<(Vec<AnyRow>, Option<Cursor>)> {
    let mut statement = Statement::default();
    let mut conditions = vec![visible.condition(&mut statement)];
    let mut until = which.period.until;
    if let Some((ended, uid)) = &which.after {
        until = until.min(ended.saturating_add(1));
        conditions.push(format!("(ended < {} OR uid < {})", statement.bind(*ended), statement.bind(uid)));
    }
    conditions.push(format!(
        "ended >= {} AND ended < {}",
        statement.bind(which.period.since),
        statement.bind(until)
    ));
    let outcome = which.outcome.map(|outcome| outcome.word().to_owned());
    let wanted = [
        ("name", &which.name),
        ("kind", &which.kind),
        ("uid", &which.uid),
        ("user_name", &which.user),
        ("project", &which.project),
        ("queue", &which.queue),
        ("workload", &which.workload),
        ("outcome", &outcome),
    ];
    for (column, value) in wanted {
        conditions.extend(value.as_ref().map(|value| format!("{column} = {}", statement.bind(value))));
    }
    if let Some(part) = &which.part_of_name {
        // Unlike LIKE, this gives no character a special meaning.
        conditions.push(format!("replace(name, {}, '') <> name", statement.bind(part)));
    }
    // One more than the page holds tells whether there is another.
    let limit = which.limit.unwrap_or(PAGE).clamp(1, PAGE) as usize;
    let conditions = conditions.join(" AND ");
    let sql =
        format!("SELECT * FROM jobs WHERE {conditions} ORDER BY ended DESC, uid DESC LIMIT {}", limit + 1);
    let mut rows = statement.run(connection, sql).await?;
    if rows.len() <= limit {
        return Ok((rows, None));
    }
    rows.truncate(limit);
    let last = &rows[limit - 1];
    let next = (last.try_get("ended")?, last.try_get("uid")?);
    Ok((rows, Some(next)))
}

pub fn time_in(row: &AnyRow, column: &str) -> Result<Timestamp> {
    Ok(Timestamp::from_second(row.try_get(column)?)?)
}

fn ending_in(row: &AnyRow) -> Result<(Outcome, Option<String>)> {
    let (outcome, cause): (String, String) = (row.try_get("outcome")?, row.try_get("cause")?);
    Ok((serde_json::from_value(outcome.into())?, (!cause.is_empty()).then_some(cause)))
}

fn past_run(row: &AnyRow) -> Result<PastRun> {
    let (outcome, cause) = ending_in(row)?;
    Ok(PastRun {
        number: row.try_get::<i64, _>("number")? as u32,
        project: row.try_get("project")?,
        queue: row.try_get("queue")?,
        outcome,
        cause,
        started: time_in(row, "started")?,
        ended: time_in(row, "ended")?,
        pods: row.try_get::<i64, _>("pods")? as u32,
        cost: row.try_get("cost")?,
    })
}

fn past_job(row: &AnyRow, runs: &mut HashMap<String, Vec<PastRun>>, with_advice: bool) -> Result<PastJob> {
    let (record, account, (outcome, cause)) =
        (record_in::<RecordedJob>(row)?, account_in(row)?, ending_in(row)?);
    let uid: String = row.try_get("uid")?;
    let mut each_run = runs.remove(&uid).unwrap_or_default();
    each_run.sort_by_key(|run| run.number);
    Ok(PastJob {
        namespace: account.namespace,
        name: record.name,
        kind: record.kind,
        uid,
        user: account.user,
        project: account.project,
        queue: account.queue,
        workload: (!account.workload.is_empty()).then_some(account.workload),
        outcome,
        cause,
        submitted: record.submitted,
        started: each_run.first().map(|run| run.started),
        ended: time_in(row, "ended")?,
        runs: row.try_get::<i64, _>("runs")? as u32,
        cost: row.try_get("cost")?,
        each_run,
        advice: if with_advice { record.advised.map(|advised| advised.advice) } else { None },
    })
}
