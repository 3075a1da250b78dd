//! Cost and savings over time, from the records.

use std::collections::BTreeMap;
use std::ops::Range;

use jiff::Timestamp;
use maud::{Markup, html};
use thorq_advisor::round_cost;
use thorq_advisor::units::format_time;
use thorq_records::questions::{Days, Report, ReportRow};
use thorq_records::{DAY, Measure, Period, Totals};

use super::parts::{self, legend, scrolling};
use super::{Page, absence, forms, when_read};
use crate::dashboard::query::{BadQuery, Query, words_of};
use crate::dashboard::reading::Freshness;
use crate::dashboard::sources::Sources;
use crate::output::{count, percent};
use crate::records::report::By;
use crate::savings::Savings;

const USUAL_DAYS: i64 = 30;
const MOST_DAYS: i64 = 366;
const MOST_ROWS: usize = 50;
/// The plot's edges, in the drawing's units.
const LEFT: f64 = 70.0;
const RIGHT: f64 = 1190.0;
const TOP: f64 = 10.0;
const BOTTOM: f64 = 170.0;

pub async fn page(sources: &Sources, query: &Query) -> Result<Page, BadQuery> {
    let length = |text: &str| {
        let days = text.parse().ok().filter(|days| (1..=MOST_DAYS).contains(days));
        days.ok_or(format!("expected a number from 1 to {MOST_DAYS}"))
    };
    let (length, by) =
        (query.read("days", length)?.unwrap_or(USUAL_DAYS), query.choice("by")?.unwrap_or_default());
    let tomorrow = Timestamp::now().as_second() / DAY + 1;
    let ((over_time, freshness), by_workload) =
        tokio::join!(over_time(sources, query, tomorrow - length..tomorrow, by), sources.savings());
    let body = html! {
        h1 { "Cost and savings" }
        (over_time)
        section #savings {
            h2 { "Savings by workload " small { "for all time; the choices above do not apply" } }
            (when_read(&by_workload, "the savings", |found| savings(found, MOST_ROWS)))
        }
    };
    Ok(Page { title: "Cost".into(), body, freshness: freshness.and(&by_workload.freshness) })
}

/// `days` are the numbers of UTC days.
async fn over_time(sources: &Sources, query: &Query, days: Range<i64>, by: By) -> (Markup, Freshness) {
    if !sources.has_records() {
        let note = html! {
            p.note { "Accounting is off, so there is no history of costs. An administrator turns it on with the chart's value "
                     code { "accounting.enabled" } ". The savings below are those of the jobs and profiles that still exist." }
        };
        return (note, Freshness::default());
    }
    let period = Period { since: days.start * DAY, until: days.end * DAY };
    let known = sources.projects().await;
    let projects = match (query.get("project"), &known.value) {
        (Some(name), Some(all)) => Some(all.with_those_below(name)),
        (Some(_), None) => return (absence(&known.freshness, "the projects"), known.freshness),
        (None, _) => None,
    };
    let (grouping, noun) = by.grouping_and_heading();
    let (daily, report) = tokio::join!(
        sources.days(Days { period, projects }),
        sources.report(Report { by: grouping, period })
    );
    let fields = html! {
        (forms::choice("Days", "days", query, &USUAL_DAYS.to_string(), ["7", "90", "365"]))
        (forms::choice("Project", "project", query, "all", known.value.iter().flat_map(|all| &all.rows).map(|row| &row.name)))
        (forms::choice("Table by", "by", query, "project", words_of::<By>().into_iter().skip(1)))
    };
    let markup = html! {
        (forms::form("cost", query, &[], fields))
        section #days { (when_read(&daily, "the records", |totals| charts(totals, &days))) }
        section #report {
            h2 { "By " (noun.to_lowercase()) " " small { "in the same days; the choice of a project does not apply" } }
            (when_read(&report, "the report", |rows| report_table(rows, noun, by, query)))
        }
    };
    (markup, daily.freshness.and(&report.freshness))
}

fn date(day: i64) -> String {
    Timestamp::from_second(day * DAY).unwrap_or_default().strftime("%F").to_string()
}

const FIGURES: [&str; 7] =
    ["Cost", "Possible saving", "Cost of lost work", "Jobs ended", "CPU hours", "GPU hours", "Mean wait"];

/// Those that [`FIGURES`] names.
fn figures(totals: &Totals) -> Markup {
    let sums = [
        Measure::Cost,
        Measure::Saving,
        Measure::LostCost,
        Measure::Jobs,
        Measure::CpuHours,
        Measure::GpuHours,
    ];
    let started = totals.get(Measure::Started);
    html! {
        @for measure in sums { td { (round_cost(totals.get(measure))) } }
        td { @if started > 0.0 { (format_time((totals.get(Measure::WaitSeconds) / started).round() as u64)) } @else { "-" } }
    }
}

fn charts(totals: &BTreeMap<i64, Totals>, days: &Range<i64>) -> Markup {
    if totals.is_empty() {
        return html! { p { "Nothing was charged in these days." } };
    }
    let sum = |measure| round_cost(totals.values().map(|day| day.get(measure)).sum());
    let row = |(&day, totals): (&i64, &Totals)| html! { tr { td { (date(day)) } (figures(totals)) } };
    let cost_layers = [
        (Measure::Cost, "running", "cost"),
        (Measure::LostCost, "reserved", "of it, work that was lost and done again"),
    ];
    html! {
        h2 { "Cost by day " small { (sum(Measure::Cost)) " in all, in the queues' cost units; days are in UTC" } }
        (bars("Cost by day", totals, days, &cost_layers))
        h2 { "Possible savings by day " small {
            (sum(Measure::Saving)) " in all"
            @if sum(Measure::AdvisedCost) > 0.0 {
                ": " (percent(sum(Measure::Saving), sum(Measure::AdvisedCost))) " of the cost of the jobs that have advice"
            }
        } }
        (bars("Savings by day", totals, days, &[(Measure::Saving, "backfilled", "what following the advice would have saved, on the day that each job ended")]))
        details #figures {
            summary { "The figures of each day" }
            (parts::table("Days", &[&["Day"][..], &FIGURES].concat(), totals.iter().rev().map(row)))
        }
    }
}

/// The least of 1, 2, 5, 10, 20 and so on, or of their tenths and hundredths, that is at least `value`.
fn round_up(value: f64) -> f64 {
    let power = 10f64.powf(value.log10().floor());
    [1.0, 2.0, 5.0].into_iter().map(|step| step * power).find(|&step| step >= value).unwrap_or(10.0 * power)
}

/// Each layer is a measure, a class and a meaning, and is drawn over those before it.
fn bars(
    label: &str,
    totals: &BTreeMap<i64, Totals>,
    days: &Range<i64>,
    layers: &[(Measure, &str, &str)],
) -> Markup {
    let greatest = totals.values().map(|day| day.get(layers[0].0)).fold(0.001, f64::max);
    let step = round_up(greatest / 4.0);
    let steps = (greatest / step).ceil();
    let y = |value: f64| BOTTOM - (value / (steps * step)).clamp(0.0, 1.0) * (BOTTOM - TOP);
    let width = (RIGHT - LEFT) / (days.end - days.start) as f64;
    let x = |day: i64| LEFT + (day - days.start) as f64 * width;
    let svg = html! {
        svg.bars viewBox="0 0 1230 195" role="img" aria-label=(label) {
            @for value in (0..=steps as u32).map(|nth| f64::from(nth) * step) {
                line.tick x1=(LEFT) x2=(RIGHT) y1=(y(value)) y2=(y(value)) {}
                text.end x=(LEFT - 6.0) y=(y(value) + 4.0) { (round_cost(value)) }
            }
            @for day in days.clone().rev().step_by((100.0 / width).ceil() as usize) {
                text.middle x=(x(day) + width / 2.0) y=(BOTTOM + 17.0) { (date(day)) }
            }
            @for (&day, totals) in totals { @for &(measure, class, _) in layers { @let value = totals.get(measure);
                @if value > 0.0 {
                    rect class=(class) x=(x(day) + 0.1 * width) y=(y(value)) width=(0.8 * width) height=(BOTTOM - y(value)) {
                        title { (date(day)) ": " (round_cost(value)) }
                    }
                }
            } }
        }
    };
    let keys: Vec<_> = layers.iter().map(|&(_, class, meaning)| (class, meaning)).collect();
    html! { (scrolling(label, svg)) (legend(&keys)) }
}

fn report_table(rows: &[ReportRow], noun: &str, by: By, query: &Query) -> Markup {
    let mut rows: Vec<_> = rows.iter().collect();
    rows.sort_by(|one, other| other.totals.get(Measure::Cost).total_cmp(&one.totals.get(Measure::Cost)));
    let row = |ReportRow { namespace, name, totals }: &ReportRow| {
        html! {
            tr data-key={ (namespace) "/" (name) } {
                td { @match by {
                    By::Project => a href=(query.with("project", name).link("cost")) { (name) },
                    By::Workload if name.is_empty() => { (namespace) " " span.faint { "(jobs with no workload)" } },
                    By::Workload => { (namespace) "/" (name) },
                    By::User | By::Queue => (name),
                } }
                (figures(totals))
            }
        }
    };
    html! {
        @if rows.is_empty() { p { "Nothing was charged in these days." } }
        @else { (parts::table("Report", &[&[noun][..], &FIGURES].concat(), rows.iter().copied().take(MOST_ROWS).map(row))) }
        @if rows.len() > MOST_ROWS { p.note { "And " (rows.len() - MOST_ROWS) " more that cost less, which thorq report lists." } }
    }
}

/// The `most` workloads that could save most.
pub fn savings(Savings { workloads, total }: &Savings, most: usize) -> Markup {
    let header =
        ["Namespace", "Workload", "Runs", "Last ran on", "Its advice", "Cost", "If advised", "Saving"];
    html! {
        @if workloads.is_empty() { p { "No job has advice yet." } } @else {
            p { (total) }
            (parts::table("Savings", &header, workloads.iter().take(most).map(|row| parts::row(row.cells()))))
        }
        @if workloads.len() > most { p.note { "And " (count(workloads.len() - most, "more workload")) ", which thorq savings -A lists." } }
    }
}
