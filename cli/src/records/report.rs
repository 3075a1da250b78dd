//! `thorq report`.

use anyhow::Result;
use serde::Serialize;
use thorq_advisor::round_cost;
use thorq_advisor::units::format_time;
use thorq_records::questions::{Grouping, Report, ReportRow};
use thorq_records::{Measure, Totals};

use super::period;
use crate::cluster::Cluster;
use crate::output::{self, count};

/// The name of the row for a namespace's jobs that have no workload. No label can have this value.
const NO_WORKLOAD: &str = "(none)";

/// Add up what jobs have cost and used, and how good the advice and the expected starts were
#[derive(clap::Args)]
#[command(after_help = "Examples:
  thorq report --by project --month 2027-01 -o csv
  thorq report --by workload --since 7d -n vision

It covers all namespaces in which you may list Jobs, unless -n names one. A run that crosses the
period's edge is split, and one that is still on counts until now. It needs accounting to be on.")]
pub struct Args {
    /// What to have a row for
    #[arg(long, value_enum, default_value = "project", ignore_case = true)]
    by: By,
    #[command(flatten)]
    period: period::Args,
    /// All namespaces, even with -n
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// How to report
    #[arg(short, long, value_enum, default_value = "table")]
    output: Format,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum By {
    #[default]
    Project,
    User,
    Queue,
    Workload,
}

impl By {
    /// The same for the records, and the heading of the column that names each row.
    pub fn grouping_and_heading(self) -> (Grouping, &'static str) {
        match self {
            Self::Project => (Grouping::Project, "Project"),
            Self::User => (Grouping::User, "User"),
            Self::Queue => (Grouping::Queue, "Queue"),
            Self::Workload => (Grouping::Workload, "Workload"),
        }
    }
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    Json,
    Csv,
}

/// A row as JSON and CSV have it. docs/reference/records.md explains the fields.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Row {
    name: String,
    /// Only a workload has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    namespace: Option<String>,
    jobs: u64,
    runs: u64,
    cost: f64,
    cpu_hours: f64,
    gpu_hours: f64,
    mean_wait_seconds: Option<f64>,
    lost_cost: f64,
    lost_cpu_hours: f64,
    possible_saving: f64,
    followed_advice: u64,
    predicted_cost: f64,
    real_cost: f64,
    predicted_seconds: f64,
    real_seconds: f64,
    expected_starts: u64,
    mean_start_error_seconds: Option<f64>,
    late_starts: u64,
}

impl Row {
    fn new(name: String, namespace: Option<String>, totals: &Totals) -> Self {
        let (sum, number) = (|measure| totals.rounded(measure), |measure| totals.get(measure).round() as u64);
        let mean = |measure, of| (number(of) > 0).then(|| (sum(measure) / sum(of) * 10.0).round() / 10.0);
        Self {
            name,
            namespace,
            jobs: number(Measure::Jobs),
            runs: number(Measure::Runs),
            cost: sum(Measure::Cost),
            cpu_hours: sum(Measure::CpuHours),
            gpu_hours: sum(Measure::GpuHours),
            mean_wait_seconds: mean(Measure::WaitSeconds, Measure::Started),
            lost_cost: sum(Measure::LostCost),
            lost_cpu_hours: sum(Measure::LostCpuHours),
            possible_saving: sum(Measure::Saving),
            followed_advice: number(Measure::Followed),
            predicted_cost: sum(Measure::PredictedCost),
            real_cost: sum(Measure::RealCost),
            predicted_seconds: sum(Measure::PredictedSeconds),
            real_seconds: sum(Measure::RealSeconds),
            expected_starts: number(Measure::Expected),
            mean_start_error_seconds: mean(Measure::StartErrorSeconds, Measure::Expected),
            late_starts: number(Measure::Late),
        }
    }

    fn title(&self) -> String {
        self.namespace.as_ref().map_or(self.name.clone(), |namespace| format!("{namespace}/{}", self.name))
    }

    fn usage_cells(&self) -> Vec<String> {
        let mut cells = vec![self.title(), self.jobs.to_string()];
        cells.extend([self.cost, self.cpu_hours, self.gpu_hours].map(amount));
        cells.push(self.mean_wait_seconds.map_or("-".into(), time));
        cells.extend([self.lost_cost, self.possible_saving].map(amount));
        cells
    }

    /// The means of a job.
    fn advice_cells(&self) -> Vec<String> {
        let jobs = self.followed_advice as f64;
        let mut cells = vec![self.title(), self.followed_advice.to_string()];
        cells.extend([self.predicted_cost, self.real_cost].map(|cost| amount(cost / jobs)));
        cells.extend([self.predicted_seconds, self.real_seconds].map(|seconds| time(seconds / jobs)));
        cells
    }
}

fn amount(amount: f64) -> String {
    if amount.abs() >= 100.0 { format!("{amount:.2}") } else { round_cost(amount).to_string() }
}

fn time(seconds: f64) -> String {
    format_time(seconds.round() as u64)
}

pub async fn run(args: &Args, cluster: &Cluster) -> Result<String> {
    let (by, heading) = args.by.grouping_and_heading();
    let heading = &heading.to_uppercase();
    let question = Report { by, period: args.period.period()? };
    let namespace = (cluster.names_namespace && !args.all_namespaces).then_some(cluster.namespace.as_str());
    let found = super::require(cluster).await?.ask(namespace, question).await?;

    let mut total = Totals::default();
    found.iter().for_each(|row| total.add_all(&row.totals));
    let row = |ReportRow { namespace, name, totals }| {
        let name = if name.is_empty() { NO_WORKLOAD.into() } else { name };
        Row::new(name, (by == Grouping::Workload).then_some(namespace), &totals)
    };
    let mut rows: Vec<_> = found.into_iter().map(row).collect();
    rows.sort_by(|one, other| other.cost.total_cmp(&one.cost));
    match args.output {
        Format::Json => output::json(&rows),
        Format::Csv => csv(rows, by),
        Format::Table if rows.is_empty() => {
            Ok(format!("No job has run or ended{}.\n", args.period.in_words()))
        }
        Format::Table => {
            Ok(tables(heading, &rows, &Row::new("TOTAL".into(), None, &total), &args.period.in_words()))
        }
    }
}

fn csv(rows: Vec<Row>, by: Grouping) -> Result<String> {
    let mut file = csv::Writer::from_writer(Vec::new());
    // The writer takes the header from the first row, so a report with no rows needs a blank one.
    let is_empty = rows.is_empty();
    let blank =
        is_empty.then(|| Row { namespace: (by == Grouping::Workload).then(String::new), ..Row::default() });
    for row in rows.into_iter().chain(blank) {
        file.serialize(Row { name: output::spreadsheet_cell(&row.name), ..row })?;
    }
    let text = String::from_utf8(file.into_inner()?)?;
    Ok(if is_empty { text.split_inclusive('\n').take(1).collect() } else { text })
}

fn tables(heading: &str, rows: &[Row], total: &Row, period: &str) -> String {
    let header =
        [heading, "JOBS", "COST", "CPU HOURS", "GPU HOURS", "MEAN WAIT", "LOST COST", "POSSIBLE SAVING"];
    let usage = output::table(&header, rows.iter().chain([total]).map(Row::usage_cells));
    let mut text = format!("Usage{period}:\n\n{usage}\n");

    let followed: Vec<_> = rows.iter().filter(|row| row.followed_advice > 0).map(Row::advice_cells).collect();
    if followed.is_empty() {
        text += "Advice: no workload has moved to the queue that it was advised.\n";
    } else {
        let header = [heading, "JOBS", "PREDICTED COST", "REAL COST", "PREDICTED TIME", "REAL TIME"];
        text += "Advice: the mean of the jobs that moved to the queue that their workload's last job was advised.\n\n";
        text += &format!("{}\n", output::table(&header, followed));
    }
    text += &match total.mean_start_error_seconds {
        None => "Expected starts: no job that has ended had waited long enough to be given one.\n".into(),
        Some(error) => format!(
            "Expected starts: {} had one. The real start was {} from it on average, and over a minute late for {}.\n",
            count(total.expected_starts as usize, "job"),
            time(error),
            total.late_starts
        ),
    };
    text
}
