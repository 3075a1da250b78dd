//! What the recorder does besides recording facts.

use anyhow::Result;
use jiff::Timestamp;
use sqlx::Executor;
use thorq_records::{DAY, RecordedPod};

use super::Store;
use super::statement::{MOST_PARAMETERS, Statement, for_each_of, insert, records_in, texts_in};

impl Store {
    /// The pods that have no end on record.
    pub async fn pods_on_nodes(&self) -> Result<Vec<RecordedPod>> {
        records_in(&sqlx::query("SELECT record FROM pods WHERE is_on_node = 1").fetch_all(&self.pool).await?)
    }

    /// Takes the expected starts of waiting jobs, by their aliases. A job keeps the first that it is given.
    pub async fn note_expected_starts(&self, starts: &[(String, Timestamp)], now: Timestamp) -> Result<()> {
        let mut transaction = self.begin_writing().await?;
        let rows =
            starts.iter().map(|(alias, start)| vec![alias.into(), (*start).into(), now.into()]).collect();
        insert(&mut transaction, "expected_starts", rows, "ON CONFLICT DO NOTHING").await?;
        Ok(transaction.commit().await?)
    }

    /// Deletes the jobs that ended before the day of `time`, and the totals of those days. It takes many
    /// transactions, so that recording goes on meanwhile.
    pub async fn forget_before(&self, time: Timestamp) -> Result<()> {
        let day = time.as_second().div_euclid(DAY);
        while self.forget_some_jobs(day * DAY).await? {}
        let mut transaction = self.begin_writing().await?;
        sqlx::query("DELETE FROM days WHERE day < $1").bind(day).execute(&mut *transaction).await?;
        sqlx::query("DELETE FROM expected_starts WHERE noted < $1")
            .bind(day * DAY)
            .execute(&mut *transaction)
            .await?;
        let unused = "DELETE FROM namespaces WHERE uid NOT IN (SELECT namespace_uid FROM open_jobs) \
                      AND NOT EXISTS (SELECT 1 FROM jobs WHERE jobs.namespace_uid = namespaces.uid)";
        transaction.execute(unused).await?;
        Ok(transaction.commit().await?)
    }

    /// Returns whether there were any.
    async fn forget_some_jobs(&self, ended_before: i64) -> Result<bool> {
        let mut transaction = self.begin_writing().await?;
        let mut statement = Statement::default();
        let before = statement.bind(ended_before);
        let sql =
            format!("SELECT uid FROM jobs WHERE ended < {before} ORDER BY ended LIMIT {MOST_PARAMETERS}");
        let uids = texts_in(&statement.run(&mut transaction, sql).await?)?;
        for (table, column) in [("pods", "job_uid"), ("runs", "job_uid"), ("jobs", "uid")] {
            for_each_of(&mut transaction, &format!("DELETE FROM {table} WHERE"), column, &uids).await?;
        }
        transaction.commit().await?;
        Ok(!uids.is_empty())
    }

    /// Lets SQLite learn which index serves which question. PostgreSQL does that by itself.
    pub async fn update_statistics(&self) -> Result<()> {
        if self.is_sqlite {
            self.pool.execute("ANALYZE jobs").await?;
        }
        Ok(())
    }
}
