//! Reads whole records.

use std::collections::HashMap;

use anyhow::Result;
use sqlx::AnyConnection;
use sqlx::Row;
use sqlx::any::AnyRow;
use thorq_records::{Account, JobWithPods, RecordedJob, RecordedPod};

use super::Visible;
use super::statement::{Statement, Value, for_each_of, records_in};

/// The columns of an [`Account`], in the order that the tables `jobs` and `days` have them.
pub const ACCOUNT_COLUMNS: &str = "namespace_uid, namespace, user_name, project, queue, workload";

/// The values for those columns.
pub fn account_values(account: &Account) -> [Value; 6] {
    let Account { namespace_uid, namespace, user, project, queue, workload } = account;
    [namespace_uid, namespace, user, project, queue, workload].map(Value::from)
}

/// The account in a row that has them.
pub fn account_in(row: &AnyRow) -> Result<Account> {
    Ok(Account {
        namespace_uid: row.try_get("namespace_uid")?,
        namespace: row.try_get("namespace")?,
        user: row.try_get("user_name")?,
        project: row.try_get("project")?,
        queue: row.try_get("queue")?,
        workload: row.try_get("workload")?,
    })
}

/// Those of the jobs with these `uids` that are in `table`, which is `jobs` or `open_jobs`.
pub async fn jobs_in(
    connection: &mut AnyConnection,
    table: &str,
    uids: &[impl AsRef<str>],
) -> Result<Vec<RecordedJob>> {
    records_in(&for_each_of(connection, &format!("SELECT record FROM {table} WHERE"), "uid", uids).await?)
}

/// The jobs that are not over.
pub async fn open_jobs(connection: &mut AnyConnection, visible: &Visible) -> Result<Vec<RecordedJob>> {
    let mut statement = Statement::default();
    let sql = format!("SELECT record FROM open_jobs WHERE {}", visible.condition(&mut statement));
    records_in(&statement.run(connection, sql).await?)
}

/// Each of `jobs` with all its pods.
pub async fn with_pods(connection: &mut AnyConnection, jobs: Vec<RecordedJob>) -> Result<Vec<JobWithPods>> {
    let uids: Vec<_> = jobs.iter().map(|job| job.uid.clone()).collect();
    let rows = for_each_of(connection, "SELECT record FROM pods WHERE", "job_uid", &uids).await?;
    let mut by_job: HashMap<_, Vec<_>> = HashMap::new();
    for pod in records_in::<RecordedPod>(&rows)? {
        by_job.entry(pod.job_uid.clone()).or_default().push(pod);
    }
    Ok(jobs
        .into_iter()
        .map(|job| JobWithPods { pods: by_job.remove(&job.uid).unwrap_or_default(), job })
        .collect())
}
