//! What following the advice would have saved.

use anyhow::Result;
use sqlx::any::AnyRow;
use sqlx::{AnyConnection, Row};
use thorq_records::questions::{LatestAdvice, RecordedSavings, Savings, SavingsRow};
use thorq_records::{Measure, RecordedJob, Totals};

use super::jobs::time_in;
use super::report::{sums, totals_in};
use super::statement::{MOST_PARAMETERS, Statement, record_in, texts_in};
use super::{Store, Visible};

/// Of a namespace's jobs that have no workload, so many of the latest have a row each.
const MOST_SINGLE_JOBS: usize = 100;

impl Store {
    /// The savings of all jobs that are over.
    pub async fn savings(&self, visible: &Visible, question: &Savings) -> Result<RecordedSavings> {
        let connection = &mut *self.begin_reading().await?;
        let mut answer = RecordedSavings::default();
        let mut statement = Statement::default();
        let sql = format!(
            "SELECT namespace_uid, namespace, workload, {} FROM days WHERE {} AND advised > 0 \
             GROUP BY namespace_uid, namespace, workload",
            sums(),
            visible.condition(&mut statement)
        );
        for group in statement.run(connection, sql).await? {
            answer.rows.extend(rows_of(connection, &group).await?);
        }
        for uids in question.known_jobs.chunks(MOST_PARAMETERS) {
            let mut statement = Statement::default();
            let (known, seen) = (statement.one_of("uid", uids), visible.condition(&mut statement));
            let sql = format!("SELECT uid FROM jobs WHERE {known} AND has_advice = 1 AND {seen}");
            answer.counted.extend(texts_in(&statement.run(connection, sql).await?)?);
        }
        Ok(answer)
    }
}

/// The rows for a workload, or for all of a namespace's jobs that have none.
async fn rows_of(connection: &mut AnyConnection, group: &AnyRow) -> Result<Vec<SavingsRow>> {
    let (namespace, workload): (String, String) = (group.try_get("namespace")?, group.try_get("workload")?);
    let mut whole = SavingsRow { namespace, name: workload, latest: None, totals: totals_in(group)? };
    let mut statement = Statement::default();
    let sql = format!(
        "SELECT ended, record FROM jobs WHERE namespace_uid = {} AND workload = {} AND has_advice = 1 \
         ORDER BY ended DESC LIMIT {}",
        statement.bind(group.try_get::<&str, _>("namespace_uid")?),
        statement.bind(&whole.name),
        if whole.name.is_empty() { MOST_SINGLE_JOBS } else { 1 }
    );
    let mut rows = Vec::new();
    for row in statement.run(connection, sql).await? {
        let job: RecordedJob = record_in(&row)?;
        let Some(advice) = job.advice() else { continue };
        let latest = Some(LatestAdvice {
            ended: time_in(&row, "ended")?,
            ran_on: advice.ran_on.clone(),
            recommended: advice.recommended.clone(),
        });
        if whole.name.is_empty() {
            let totals = Totals::of_advice(advice);
            whole.totals.subtract_all(&totals);
            rows.push(SavingsRow { namespace: whole.namespace.clone(), name: job.name, latest, totals });
        } else {
            whole.latest = latest;
        }
    }
    if whole.totals.get(Measure::Advised) >= 1.0 {
        rows.push(whole);
    }
    Ok(rows)
}
