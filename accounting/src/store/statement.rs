//! Statements with a number of parameters that is known only at run time.
//!
//! sqlx's own builder writes `?`, which PostgreSQL does not take. Both databases take `$1`. Every value goes in as
//! a parameter, and never as SQL.

use anyhow::Result;
use serde::de::DeserializeOwned;
use sqlx::any::{AnyArguments, AnyRow};
use sqlx::{AnyConnection, Arguments, AssertSqlSafe, Row};

/// SQLite takes time in the square of a statement's parameters.
pub const MOST_PARAMETERS: usize = 400;

/// A parameter.
#[derive(Clone)]
pub enum Value {
    Text(String),
    Integer(i64),
    Real(f64),
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<&String> for Value {
    fn from(text: &String) -> Self {
        Self::Text(text.clone())
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Integer(number)
    }
}

impl From<jiff::Timestamp> for Value {
    fn from(time: jiff::Timestamp) -> Self {
        Self::Integer(time.as_second())
    }
}

impl Value {
    /// For a column named `record`.
    pub fn record(record: &impl serde::Serialize) -> Self {
        Self::Text(thorq_crds::names::to_stamp(record))
    }
}

/// Gathers the parameters of one statement.
#[derive(Default)]
pub struct Statement(Vec<Value>);

impl Statement {
    /// Adds a parameter, and returns what stands for it in the SQL.
    pub fn bind(&mut self, value: impl Into<Value>) -> String {
        self.0.push(value.into());
        format!("${}", self.0.len())
    }

    fn bind_all(&mut self, values: impl IntoIterator<Item = Value>) -> String {
        values.into_iter().map(|value| self.bind(value)).collect::<Vec<_>>().join(", ")
    }

    /// The condition that `column` has one of the `values`.
    pub fn one_of(&mut self, column: &str, values: &[impl AsRef<str>]) -> String {
        if values.is_empty() {
            return "1 = 0".into();
        }
        format!("{column} IN ({})", self.bind_all(values.iter().map(|value| value.as_ref().into())))
    }

    /// Runs `sql`, and returns its rows.
    pub async fn run(self, connection: &mut AnyConnection, sql: String) -> Result<Vec<AnyRow>> {
        let mut arguments = AnyArguments::default();
        for value in self.0 {
            let added = match value {
                Value::Text(text) => arguments.add(text),
                Value::Integer(number) => arguments.add(number),
                Value::Real(number) => arguments.add(number),
            };
            added.map_err(sqlx::Error::Encode)?;
        }
        // A statement that PostgreSQL keeps gets one plan for all values, which is wrong for the rare ones.
        Ok(sqlx::query_with(AssertSqlSafe(sql), arguments).persistent(false).fetch_all(connection).await?)
    }
}

/// Runs `sql`, which ends with `WHERE` or `AND`, for the rows whose `column` has one of the `values`.
pub async fn for_each_of(
    connection: &mut AnyConnection,
    sql: &str,
    column: &str,
    values: &[impl AsRef<str>],
) -> Result<Vec<AnyRow>> {
    let mut rows = Vec::new();
    for some in values.chunks(MOST_PARAMETERS) {
        let mut statement = Statement::default();
        let sql = format!("{sql} {}", statement.one_of(column, some));
        rows.extend(statement.run(connection, sql).await?);
    }
    Ok(rows)
}

/// Inserts `rows`, each with a value for every column of `table`. `on_conflict` is the rest of the statement.
pub async fn insert(
    connection: &mut AnyConnection,
    table: &str,
    rows: Vec<Vec<Value>>,
    on_conflict: &str,
) -> Result<()> {
    let at_once = MOST_PARAMETERS / rows.first().map_or(1, Vec::len);
    let mut rows = rows.into_iter().peekable();
    while rows.peek().is_some() {
        let mut statement = Statement::default();
        let values: Vec<_> =
            rows.by_ref().take(at_once).map(|row| format!("({})", statement.bind_all(row))).collect();
        statement
            .run(connection, format!("INSERT INTO {table} VALUES {} {on_conflict}", values.join(", ")))
            .await?;
    }
    Ok(())
}

/// What the row's column `record` holds.
pub fn record_in<T: DeserializeOwned>(row: &AnyRow) -> Result<T> {
    Ok(serde_json::from_str(row.try_get("record")?)?)
}

/// The same for each of `rows`.
pub fn records_in<T: DeserializeOwned>(rows: &[AnyRow]) -> Result<Vec<T>> {
    rows.iter().map(record_in).collect()
}

/// The first column of each of `rows`, which is text.
pub fn texts_in(rows: &[AnyRow]) -> Result<Vec<String>> {
    Ok(rows.iter().map(|row| row.try_get(0)).collect::<Result<_, _>>()?)
}
