//! The database. The same SQL runs on SQLite and on PostgreSQL.

mod days;
mod jobs;
mod loading;
mod recording;
mod report;
mod savings;
mod statement;
mod upkeep;

use std::time::Duration;

use anyhow::{Context, Result, bail};
use sqlx::any::AnyPoolOptions;
use sqlx::migrate::{MigrateError, Migration, MigrationType, Migrator};
use sqlx::{Any, AnyPool, Executor, SqlSafeStr, Transaction};

use self::statement::Statement;

/// Each one's version is its place in the list, from 1.
const MIGRATIONS: [(&str, &str); 1] = [("records", include_str!("../../migrations/1_records.sql"))];

/// With a write-ahead log, questions and writes do not wait for each other. The container has no folder for
/// temporary files.
const SQLITE_SETTINGS: &str = "PRAGMA busy_timeout = 30000; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; \
                               PRAGMA journal_size_limit = 67108864; PRAGMA temp_store = MEMORY; \
                               PRAGMA cache_size = -16384; PRAGMA analysis_limit = 10000";

/// An open database.
#[derive(Clone)]
pub struct Store {
    pool: AnyPool,
    is_sqlite: bool,
}

/// The records that a question is about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Visible {
    /// All of them.
    All,
    /// Those of the namespaces with these UIDs.
    Namespaces(Vec<String>),
}

impl Visible {
    /// The condition for a table that has the column `namespace_uid`.
    fn condition(&self, statement: &mut Statement) -> String {
        match self {
            Self::All => "1 = 1".into(),
            Self::Namespaces(uids) => statement.one_of("namespace_uid", uids),
        }
    }
}

impl Store {
    /// Connects, and brings the tables up to date. No error quotes `url`, which may hold a password.
    pub async fn open(url: &str) -> Result<Self> {
        Self::connect(url, "rwc").await
    }

    /// The same, but it makes no SQLite file where there is none.
    pub async fn open_existing(url: &str) -> Result<Self> {
        Self::connect(url, "rw").await
    }

    async fn connect(url: &str, sqlite_mode: &str) -> Result<Self> {
        sqlx::any::install_default_drivers();
        // A Secret that was made from a file ends with a line break.
        let url = url.trim();
        let (is_sqlite, url) = match url.split_once(':') {
            Some(("sqlite", _)) => (true, format!("{url}?mode={sqlite_mode}")),
            Some(("postgres" | "postgresql", _)) => (false, url.to_owned()),
            _ => bail!("the database's URL must be postgres://USER:PASSWORD@HOST/DATABASE, or sqlite:PATH"),
        };
        let options = AnyPoolOptions::new().max_connections(6).acquire_timeout(Duration::from_secs(5));
        let options = options.after_connect(move |connection, _| {
            Box::pin(async move {
                if is_sqlite {
                    connection.execute(sqlx::raw_sql(SQLITE_SETTINGS)).await?;
                }
                Ok(())
            })
        });
        let store =
            Self { pool: options.connect(&url).await.context("cannot open the database")?, is_sqlite };
        store.migrate().await?;
        Ok(store)
    }

    async fn migrate(&self) -> Result<()> {
        let migration = |((name, sql), version): ((&'static str, &'static str), i64)| {
            Migration::new(version, name.into(), MigrationType::Simple, sql.into_sql_str(), false)
        };
        match Migrator::with_migrations(MIGRATIONS.into_iter().zip(1..).map(migration).collect())
            .run(&self.pool)
            .await
        {
            Err(MigrateError::VersionMissing(version)) => bail!(
                "the database is at version {version}, which a later thorq has written; upgrade thorq, or restore a dump"
            ),
            migrated => migrated.context("cannot bring the database's tables up to date"),
        }
    }

    /// A transaction that sees the database as it is at one instant.
    async fn begin_reading(&self) -> Result<Transaction<'static, Any>> {
        let begin = if self.is_sqlite { "BEGIN" } else { "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY" };
        Ok(self.pool.begin_with(begin).await?)
    }

    /// A transaction beside which nobody else writes.
    async fn begin_writing(&self) -> Result<Transaction<'static, Any>> {
        let mut transaction = self.pool.begin().await?;
        transaction.execute("UPDATE writes SET count = count + 1").await?;
        Ok(transaction)
    }

    /// Closes its connections, which also folds SQLite's log into its file.
    pub async fn close(&self) {
        self.pool.close().await;
    }
}
