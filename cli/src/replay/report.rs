//! The self-contained HTML report.

use std::collections::BTreeMap;

use anyhow::Result;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use thorq_engine::replay::{Job, Scenario, percentile, slowdown};
use thorq_policy::Timestamp;

use super::columns::{Column, Unit, columns};
use super::plots::{Axis, Marks, Scale, colour, lines};
use super::{Replay, Run, leaderboard};

/// How many spans of time the plots average over.
const SPANS: usize = 120;
const STYLE: &str = "
body { font: 15px/1.45 system-ui, sans-serif; color: #222; background: #fff; max-width: 1200px; margin: 2em auto; padding: 0 1em }
h2 { margin: 1.6em 0 .2em } p { margin: .3em 0; color: #555 } svg { max-width: 100%; height: auto }
table { border-collapse: collapse; width: 100%; margin-top: 1em; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { padding: .3em .5em; text-align: right; border-bottom: 1px solid #ddd } th { font-size: 11px }
th:first-child, td:first-child { text-align: left; white-space: nowrap } .flagged { color: #b00020 }
.key { display: inline-block; width: .8em; height: .8em; margin-right: .4em; border-radius: 2px }
.scroll { overflow-x: auto } dl { display: grid; grid-template-columns: auto 1fr; gap: .2em 1em; font-size: 13px }
dt { font-size: 12px; font-weight: bold } dd { margin: 0; color: #555 }
.legend { font-size: 12px } .legend > span { white-space: nowrap; margin-right: 1.2em }";

struct Plot {
    title: &'static str,
    caption: &'static str,
    svg: String,
}

pub fn html(replay: &Replay) -> Result<String> {
    let (scenario, runs) = (&replay.admitted.scenario, leaderboard::ranked(replay));
    let columns = columns(replay, &runs);
    let mut plots = vec![side_by_side(&runs)?, by_size(scenario, &runs)?];
    plots.extend(over_time(scenario, &runs)?);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "thorq replay: " (replay.name) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                h1 { (leaderboard::title(replay)) }
                @for note in leaderboard::notes(replay) { p { (note) } }
                (table(&columns, &runs))
                h2 { "What the columns mean" }
                dl { @for column in &columns { dt { (column.name) } dd { (column.meaning) } } }
                p { "In the plots, policies with the same results lie on top of each other, with the better ranked one in front." }
                @for Plot { title, caption, svg } in plots {
                    h2 { (title) }
                    p { (caption) }
                    div role="img" aria-label=(title) { (PreEscaped(svg.replace(r#" xmlns="http://www.w3.org/2000/svg""#, ""))) }
                    p.legend { @for (nth, run) in runs.iter().enumerate() { span { (key(nth)) (run.policy) } " " } }
                }
            }
        }
    };
    Ok(page.into_string())
}

fn slowdown_axis(series: &[Vec<(f64, f64)>]) -> Axis<'static> {
    Axis("p95 bounded slowdown", Scale::fitting(series.iter().flatten().map(|&(_, slowdown)| slowdown)))
}

fn side_by_side(runs: &[&Run]) -> Result<Plot> {
    let waits = runs.iter().map(|run| run.metrics.max_wait_sec);
    let unit = Unit::for_reading(waits.clone().filter(|&wait| wait > 0.0).reduce(f64::min).unwrap_or(0.0));
    let point = |run: &&Run| vec![(run.metrics.max_wait_sec / unit.seconds, run.metrics.p95_bsld)];
    let (points, names): (Vec<_>, Vec<_>) = runs.iter().map(|run| (point(run), run.policy.as_str())).unzip();
    let title = format!("worst wait, in {}", unit.name);
    let wait_axis = Axis(&title, Scale::fitting(waits.map(|wait| wait / unit.seconds)));
    Ok(Plot {
        title: "Policies side by side",
        caption: "Lower left is better: most jobs are slowed little, and no job waits long.",
        svg: lines(wait_axis, slowdown_axis(&points), &points, Marks::Named(&names))?,
    })
}

fn by_size(scenario: &Scenario, runs: &[&Run]) -> Result<Plot> {
    let series: Vec<_> = runs.iter().map(|run| slowdown_by_size(scenario, run)).collect();
    Ok(Plot {
        title: "Slowdown by job size",
        caption: "Jobs are grouped by their CPUs, rounded up to a power of two. A line that climbs to the right is a \
                  policy that makes large jobs wait.",
        svg: lines(Axis("CPUs of a job", Scale::Powers(2.0)), slowdown_axis(&series), &series, Marks::Dots)?,
    })
}

/// Those for GPUs and for preemption are there only if the cluster has such.
fn over_time(scenario: &Scenario, runs: &[&Run]) -> Result<Vec<Plot>> {
    let clock = Clock::new(scenario, runs);
    let plot = |title, caption, y_title, series_of: &dyn Fn(&Run) -> Vec<(f64, f64)>| {
        let series: Vec<_> = runs.iter().map(|run| series_of(run)).collect();
        let is_wide = series.iter().flatten().any(|&(_, value)| value > 200.0);
        let y_axis = Axis(y_title, if is_wide { Scale::Counts } else { Scale::Linear });
        let time = format!("{} since the first submission", clock.unit_name);
        anyhow::Ok(Plot {
            title,
            caption,
            svg: lines(Axis(&time, Scale::Linear), y_axis, &series, Marks::None)?,
        })
    };
    let held = |run: &Run, part_of: &dyn Fn(&Job) -> f64| {
        clock
            .average(scenario.runs(&run.schedule).map(|(job, start, end)| (start, end, 100.0 * part_of(job))))
    };
    let (cpus, gpus) = (scenario.capacity().as_cpus(), scenario.gpu_capacity());
    let mut plots =
        vec![plot("CPUs in use", "The part of all CPUs that jobs held.", "% of all CPUs", &|run| {
            held(run, &|job| job.cpus.as_cpus() / cpus)
        })?];
    if gpus > 0.0 {
        plots.push(plot("GPUs in use", "The part of all GPUs that jobs held.", "% of all GPUs", &|run| {
            held(run, &|job| scenario.gpus_of(job) / gpus)
        })?);
    }
    plots.push(plot("Queue length", "The mean number of jobs that were waiting.", "waiting jobs", &|run| {
        clock.average(scenario.started(&run.schedule).map(|(job, start)| (job.submit, start, 1.0)))
    })?);
    if scenario.preempts() {
        let caption = "How many runs had been stopped by each time, by preemption or by a budget. The line is steep \
                       where jobs had to make room most often.";
        plots.push(plot("Preemption", caption, "runs stopped so far", &|run| {
            clock.count_up(run.schedule.runs.iter().filter(|run| run.is_stopped).map(|run| run.end))
        })?);
    }
    Ok(plots)
}

fn key(nth: usize) -> Markup {
    let colour = colour(nth);
    html! { span.key style=(format!("background: rgb({}, {}, {})", colour.0, colour.1, colour.2)) {} }
}

fn table(columns: &[Column], runs: &[&Run]) -> Markup {
    html! {
        div.scroll { table {
            tr { @for column in columns { th title=(column.meaning) { (column.name) } } }
            @for (nth, run) in runs.iter().enumerate() {
                tr.flagged[run.problem().is_some()] {
                    @for (place, column) in columns.iter().enumerate() { td { @if place == 0 { (key(nth)) } (column.cells[nth]) } }
                }
            }
        } }
        @for run in runs { @if let Some(problem) = run.problem() { p.flagged { (run.policy) ": " (problem) } } }
    }
}

fn slowdown_by_size(scenario: &Scenario, run: &Run) -> Vec<(f64, f64)> {
    let mut by_size: BTreeMap<u64, Vec<f64>> = BTreeMap::new();
    for (job, start) in scenario.started(&run.schedule) {
        by_size
            .entry((job.cpus.as_cpus().ceil() as u64).next_power_of_two())
            .or_default()
            .push(slowdown(job, start));
    }
    by_size.into_iter().map(|(cpus, mut slowdowns)| (cpus as f64, percentile(&mut slowdowns, 95.0))).collect()
}

/// The time axis that all runs share.
struct Clock {
    origin: Timestamp,
    /// The seconds in one of the [`SPANS`].
    span: f64,
    /// The seconds in the unit shown.
    unit: f64,
    unit_name: &'static str,
}

impl Clock {
    fn new(scenario: &Scenario, runs: &[&Run]) -> Self {
        let origin = scenario.jobs[0].submit;
        let ends = runs
            .iter()
            .flat_map(|run| scenario.started(&run.schedule))
            .map(|(job, start)| start + job.runtime);
        let length = (ends.max().unwrap_or(origin) - origin).0.max(1) as f64;
        let (unit, unit_name) = if length > 4.0 * 86_400.0 {
            (86_400.0, "days")
        } else if length > 7200.0 {
            (3600.0, "hours")
        } else {
            (60.0, "minutes")
        };
        Self { origin, span: length / SPANS as f64, unit, unit_name }
    }

    /// How many of `times` have passed, at the start and at the end of each span.
    fn count_up(&self, times: impl Iterator<Item = Timestamp>) -> Vec<(f64, f64)> {
        let mut seconds: Vec<_> = times.map(|time| (time - self.origin).0 as f64).collect();
        seconds.sort_by(f64::total_cmp);
        let edges = (0..=SPANS).map(|span| span as f64 * self.span);
        edges.map(|edge| (edge / self.unit, seconds.partition_point(|&time| time <= edge) as f64)).collect()
    }

    /// The mean over each span of the sum of (from, to, height).
    fn average(&self, boxes: impl Iterator<Item = (Timestamp, Timestamp, f64)>) -> Vec<(f64, f64)> {
        let mut means = [0.0; SPANS];
        for (from, to, height) in boxes {
            let [from, to] = [from, to].map(|time| (time - self.origin).0 as f64 / self.span);
            for (span, mean) in means.iter_mut().enumerate().take(to.ceil() as usize).skip(from as usize) {
                *mean += height * (to.min(span as f64 + 1.0) - from.max(span as f64));
            }
        }
        means
            .iter()
            .enumerate()
            .map(|(span, &mean)| ((span as f64 + 0.5) * self.span / self.unit, mean))
            .collect()
    }
}
