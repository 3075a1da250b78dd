//! The totals of a period.
//!
//! Whole days come from the table `days`. The parts of days at the period's edges, and the jobs that are not over,
//! are worked out from their pods by the rule that filled that table.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::Timestamp;
use sqlx::any::AnyRow;
use sqlx::{AnyConnection, Row};
use thorq_records::questions::{Grouping, Report, ReportRow};
use thorq_records::{Account, DAY, Measure, Period, RecordedJob, Totals};

use super::loading::{jobs_in, open_jobs, with_pods};
use super::statement::{MOST_PARAMETERS, Statement, texts_in};
use super::{Store, Visible};

/// The rows so far, by namespace and name.
struct Rows {
    by: Grouping,
    now: Timestamp,
    totals: BTreeMap<(String, String), Totals>,
}

impl Store {
    /// The rows of a report, by name. Pods that are on their nodes count until `now`.
    pub async fn report(&self, visible: &Visible, report: &Report, now: Timestamp) -> Result<Vec<ReportRow>> {
        let connection = &mut *self.begin_reading().await?;
        let mut rows = Rows { by: report.by, now, totals: BTreeMap::new() };
        let period = report.period.within(Period::ALL);
        if period.seconds() == 0 {
            return Ok(Vec::new());
        }
        let whole_days =
            Period { since: (period.since + DAY - 1) / DAY * DAY, until: period.until / DAY * DAY };
        let edges = if whole_days.seconds() > 0 {
            rows.add_days(connection, visible, whole_days).await?;
            vec![Period { until: whole_days.since, ..period }, Period { since: whole_days.until, ..period }]
        } else {
            vec![period]
        };
        for edge in edges.into_iter().filter(|edge| edge.seconds() > 0) {
            for uids in jobs_overlapping(connection, visible, edge).await?.chunks(MOST_PARAMETERS) {
                let jobs = jobs_in(connection, "jobs", uids).await?;
                rows.add_jobs(connection, jobs, edge).await?;
            }
        }
        for jobs in open_jobs(connection, visible).await?.chunks(MOST_PARAMETERS) {
            rows.add_jobs(connection, jobs.to_vec(), period).await?;
        }
        let all = rows.totals.into_iter().filter(|(_, totals)| !totals.is_zero());
        Ok(all.map(|((namespace, name), totals)| ReportRow { namespace, name, totals }).collect())
    }
}

impl Rows {
    async fn add_days(
        &mut self,
        connection: &mut AnyConnection,
        visible: &Visible,
        days: Period,
    ) -> Result<()> {
        let (namespace, name, grouped_by) = match self.by {
            Grouping::Project => ("''", "project", "project"),
            Grouping::User => ("''", "user_name", "user_name"),
            Grouping::Queue => ("''", "queue", "queue"),
            Grouping::Workload => ("namespace", "workload", "namespace, workload"),
        };
        let mut statement = Statement::default();
        let sql = format!(
            "SELECT {namespace}, {name}, {} FROM days WHERE day >= {} AND day < {} AND {} GROUP BY {grouped_by}",
            sums(),
            statement.bind(days.since / DAY),
            statement.bind(days.until / DAY),
            visible.condition(&mut statement),
        );
        for row in statement.run(connection, sql).await? {
            self.totals.entry((row.try_get(0)?, row.try_get(1)?)).or_default().add_all(&totals_in(&row)?);
        }
        Ok(())
    }

    async fn add_jobs(
        &mut self,
        connection: &mut AnyConnection,
        jobs: Vec<RecordedJob>,
        period: Period,
    ) -> Result<()> {
        for job in with_pods(connection, jobs).await? {
            for (account, totals) in job.totals(period, self.now) {
                self.totals.entry(row_of(account, self.by)).or_default().add_all(&totals);
            }
        }
        Ok(())
    }
}

fn row_of(account: &Account, by: Grouping) -> (String, String) {
    match by {
        Grouping::Project => (String::new(), account.project.clone()),
        Grouping::User => (String::new(), account.user.clone()),
        Grouping::Queue => (String::new(), account.queue.clone()),
        Grouping::Workload => (account.namespace.clone(), account.workload.clone()),
    }
}

/// The sum of each measure's column, for a `SELECT`.
pub fn sums() -> String {
    Measure::COLUMNS.map(|(_, column)| format!("SUM({column}) AS {column}")).join(", ")
}

/// What [`sums`] has selected.
pub fn totals_in(row: &AnyRow) -> Result<Totals> {
    let mut totals = Totals::default();
    for (measure, column) in Measure::COLUMNS {
        totals.add(measure, row.try_get(column)?);
    }
    Ok(totals)
}

/// The UIDs of the jobs that are over, and that ran or ended in `period`. Those that ended more than a day after
/// it are long ones, which have an index of their own, so a period of long ago costs no more than a recent one.
async fn jobs_overlapping(
    connection: &mut AnyConnection,
    visible: &Visible,
    period: Period,
) -> Result<Vec<String>> {
    let mut statement = Statement::default();
    let (since, until, day_after) =
        (statement.bind(period.since), statement.bind(period.until), statement.bind(period.until + DAY));
    let both = format!("began < {until} AND {}", visible.condition(&mut statement));
    let sql = format!(
        "SELECT uid FROM jobs WHERE ended >= {since} AND ended < {day_after} AND {both} UNION ALL \
         SELECT uid FROM jobs WHERE ended >= {day_after} AND ended - began > 86400 AND {both}"
    );
    texts_in(&statement.run(connection, sql).await?)
}
