//! What the accounting service can be asked, and what it answers. Each question is the body of a POST.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Outcome, PastJob, PastRun, Period, Totals, TraceJob};

/// The most jobs in one answer.
pub const PAGE: u32 = 1000;

/// A question.
pub trait Question: Serialize + DeserializeOwned {
    /// The last part of its path.
    const ROUTE: &str;
    /// What comes back.
    type Answer: Serialize + DeserializeOwned;
}

/// A question, and the namespace that it is about. With none, it is about all that the caller may see.
#[derive(Serialize, Deserialize)]
#[expect(missing_docs, reason = "the type's text explains them")]
pub struct Request<Q> {
    pub namespace: Option<String>,
    pub question: Q,
}

/// An answer, and why the latest jobs may be missing from it.
#[derive(Serialize, Deserialize)]
#[expect(missing_docs, reason = "the type's text explains them")]
pub struct Response<A> {
    pub answer: A,
    pub warning: Option<String>,
}

/// The end and the UID of the last job of a page. The next page begins with the job that ended before it.
pub type Cursor = (i64, String);

/// Part of a list that runs from the latest job to the earliest.
#[derive(Debug, Serialize, Deserialize)]
pub struct Page<T> {
    /// This part.
    pub items: Vec<T>,
    /// What to ask for next, unless this is all.
    pub next: Option<Cursor>,
}

/// The jobs that ended in a period, and have all the values that are given.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[expect(missing_docs, reason = "the names are those of a PastJob's fields")]
pub struct Jobs {
    pub period: Period,
    pub name: Option<String>,
    /// Text that its name contains.
    pub part_of_name: Option<String>,
    pub kind: Option<String>,
    pub uid: Option<String>,
    pub user: Option<String>,
    pub project: Option<String>,
    pub queue: Option<String>,
    /// An empty one selects the jobs that have none.
    pub workload: Option<String>,
    pub outcome: Option<Outcome>,
    /// Give each job's advice too.
    pub with_advice: bool,
    /// The most jobs in the page, if that is fewer than [`PAGE`].
    pub limit: Option<u32>,
    pub after: Option<Cursor>,
}

impl Question for Jobs {
    const ROUTE: &str = "jobs";
    type Answer = Page<PastJob>;
}

/// A page of jobs, as a trace has them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trace(pub Jobs);

impl Question for Trace {
    const ROUTE: &str = "trace";
    type Answer = Page<TraceJob>;
}

/// The runs of the job with this UID, which need not be over.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Runs(pub String);

/// The answer to [`Runs`]. It is empty for a job that has not run, or that the caller may not see.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RunsSoFar {
    /// In order, each with what it has cost.
    pub runs: Vec<PastRun>,
    /// The last of those still has pods on nodes. Its end is then the present, and its outcome means nothing.
    pub is_running: bool,
}

impl Question for Runs {
    const ROUTE: &str = "runs";
    type Answer = RunsSoFar;
}

/// The totals of each UTC day that a period touches.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Days {
    /// It counts as whole days.
    pub period: Period,
    /// Only what was charged to one of these projects.
    pub projects: Option<Vec<String>>,
}

impl Question for Days {
    const ROUTE: &str = "days";
    /// By the day's number, as [`Period::day`] takes it. A day on which nothing happened is left out.
    type Answer = BTreeMap<i64, Totals>;
}

/// The totals of a period.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[expect(missing_docs, reason = "the types explain them")]
pub struct Report {
    pub by: Grouping,
    pub period: Period,
}

/// What a report has a row for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(missing_docs, reason = "the names are those of an Account's fields")]
pub enum Grouping {
    Project,
    User,
    Queue,
    Workload,
}

/// One row of a report.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReportRow {
    /// A workload's namespace. Empty for the other groupings.
    pub namespace: String,
    /// Empty for a namespace's jobs that have no workload.
    pub name: String,
    /// Its figures.
    pub totals: Totals,
}

impl Question for Report {
    const ROUTE: &str = "report";
    type Answer = Vec<ReportRow>;
}

/// What following the advice would have saved, over all records.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Savings {
    /// The UIDs of the jobs whose advice the caller has found in the cluster.
    pub known_jobs: Vec<String>,
}

/// The answer to [`Savings`].
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct RecordedSavings {
    /// A row for each workload, for each of the latest jobs that have none, and for a namespace's earlier such jobs.
    pub rows: Vec<SavingsRow>,
    /// Those of the caller's jobs that are in the rows.
    pub counted: Vec<String>,
}

/// The advice of some jobs.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SavingsRow {
    /// Their namespace.
    pub namespace: String,
    /// Their workload, or the one job's name. Empty for the earlier jobs that have no workload.
    pub name: String,
    /// None for the earlier jobs.
    pub latest: Option<LatestAdvice>,
    /// Their figures.
    pub totals: Totals,
}

/// The gist of the advice for the latest of some jobs.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LatestAdvice {
    /// When that job ended.
    pub ended: Timestamp,
    /// The queue that it ran on.
    pub ran_on: String,
    /// The one that it was advised.
    pub recommended: Option<String>,
}

impl Question for Savings {
    const ROUTE: &str = "savings";
    type Answer = RecordedSavings;
}
