//! The totals of each day of a period.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use sqlx::Row;
use thorq_records::questions::Days;
use thorq_records::{DAY, Period, Totals};

use super::loading::{open_jobs, with_pods};
use super::report::{sums, totals_in};
use super::statement::{MOST_PARAMETERS, Statement};
use super::{Store, Visible};

impl Store {
    /// The totals by each day's number. Pods that are on their nodes count until `now`.
    pub async fn days(
        &self,
        visible: &Visible,
        which: &Days,
        now: Timestamp,
    ) -> Result<BTreeMap<i64, Totals>> {
        let connection = &mut *self.begin_reading().await?;
        let period = which.period.within(Period::ALL);
        let wanted = period.since / DAY..(period.until + DAY - 1) / DAY;
        let mut statement = Statement::default();
        let mut conditions = vec![
            format!("day >= {} AND day < {}", statement.bind(wanted.start), statement.bind(wanted.end)),
            visible.condition(&mut statement),
        ];
        conditions.extend(which.projects.as_ref().map(|names| statement.one_of("project", names)));
        let sql = format!("SELECT day, {} FROM days WHERE {} GROUP BY day", sums(), conditions.join(" AND "));
        let mut days = BTreeMap::new();
        for row in statement.run(connection, sql).await? {
            days.insert(row.try_get("day")?, totals_in(&row)?);
        }
        // The table has only the jobs that are over.
        for jobs in open_jobs(connection, visible).await?.chunks(MOST_PARAMETERS) {
            for job in with_pods(connection, jobs.to_vec()).await? {
                for (day, account, totals) in job.totals_by_day_until(now) {
                    if wanted.contains(&day)
                        && which.projects.as_ref().is_none_or(|names| names.contains(&account.project))
                    {
                        days.entry(day).or_insert_with(Totals::default).add_all(&totals);
                    }
                }
            }
        }
        Ok(days)
    }
}
