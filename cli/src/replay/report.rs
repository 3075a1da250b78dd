//! The self-contained HTML report.

use std::collections::BTreeMap;

use anyhow::Result;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use thorq_engine::replay::{Job, Scenario, percentile, slowdown};
use thorq_policy::Timestamp;

use super::plots::{Axis, Scale, colour, lines};
use super::{Replay, Run, leaderboard};

/// How many spans of time the plots average over.
const SPANS: usize = 120;
const STYLE: &str = "
body { font: 15px/1.45 system-ui, sans-serif; color: #222; background: #fff; max-width: 1000px; margin: 2em auto; padding: 0 1em }
h2 { margin: 1.6em 0 .2em } p { margin: .3em 0; color: #555 } svg { max-width: 100%; height: auto }
table { border-collapse: collapse; width: 100%; margin-top: 1em; font-variant-numeric: tabular-nums }
th, td { padding: .3em .5em; text-align: right; border-bottom: 1px solid #ddd } th { font-size: 12px }
th:first-child, td:first-child { text-align: left; white-space: nowrap } .flagged { color: #b00020 }
.key { display: inline-block; width: .8em; height: .8em; margin-right: .4em; border-radius: 2px }
.legend { font-size: 12px } .legend > span { white-space: nowrap; margin-right: 1.2em }";

pub fn html(replay: &Replay) -> Result<String> {
    let (scenario, runs) = (&replay.admitted.scenario, leaderboard::ranked(replay));
    let clock = Clock::new(scenario, &runs);
    let each =
        |series: &dyn Fn(&Run) -> Vec<(f64, f64)>| runs.iter().map(|run| series(run)).collect::<Vec<_>>();
    let percent_of_cpus = |job: &Job| 100.0 * job.cpus.as_cpus() / scenario.capacity().as_cpus();
    let busy = each(&|run| {
        clock
            .average(scenario.runs(&run.schedule).map(|(job, start, end)| (start, end, percent_of_cpus(job))))
    });
    let waiting = each(&|run| {
        clock.average(scenario.started(&run.schedule).map(|(job, start)| (job.submit, start, 1.0)))
    });
    let trade_off = each(&|run| vec![(run.metrics.max_wait_sec / 3600.0, run.metrics.p95_bsld)]);
    let (time, bsld) =
        (|| Axis(clock.title, Scale::Linear), || Axis("p95 bounded slowdown", Scale::Powers(10.0)));
    let plots = [
        (
            "Policies side by side",
            "Lower left is better. A good p95 can be bought by starving a few jobs, so the worst wait stands beside it.",
            lines(Axis("worst wait, in hours", Scale::Powers(2.0)), bsld(), &trade_off, true)?,
        ),
        (
            "Slowdown by job size",
            "Jobs are grouped by their CPUs, rounded up to a power of two.",
            lines(
                Axis("CPUs", Scale::Powers(2.0)),
                bsld(),
                &each(&|run| slowdown_by_size(scenario, run)),
                true,
            )?,
        ),
        (
            "Utilisation over time",
            "The share of all CPUs that jobs held.",
            lines(time(), Axis("% of CPUs", Scale::Linear), &busy, false)?,
        ),
        (
            "Queue length over time",
            "The mean number of waiting jobs.",
            lines(time(), Axis("jobs", Scale::Counts), &waiting, false)?,
        ),
    ];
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
                (table(replay, &runs))
                @for (title, caption, svg) in plots {
                    h2 { (title) }
                    p { (caption) }
                    (PreEscaped(svg.replace(r#" xmlns="http://www.w3.org/2000/svg""#, "")))
                    p.legend { @for (nth, run) in runs.iter().enumerate() { span { (key(nth)) (run.policy) } " " } }
                }
            }
        }
    };
    Ok(page.into_string())
}

fn key(nth: usize) -> Markup {
    let colour = colour(nth);
    html! { span.key style=(format!("background: rgb({}, {}, {})", colour.0, colour.1, colour.2)) {} }
}

fn table(replay: &Replay, runs: &[&Run]) -> Markup {
    html! {
        table {
            tr { @for column in leaderboard::columns(replay) { th { (column) } } }
            @for (nth, run) in runs.iter().enumerate() {
                tr.flagged[run.problem().is_some()] {
                    @for (column, cell) in leaderboard::row(replay, run).iter().enumerate() { td { @if column == 0 { (key(nth)) } (cell) } }
                }
            }
        }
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
    title: &'static str,
}

impl Clock {
    fn new(scenario: &Scenario, runs: &[&Run]) -> Self {
        let origin = scenario.jobs[0].submit;
        let ends = runs
            .iter()
            .flat_map(|run| scenario.started(&run.schedule))
            .map(|(job, start)| start + job.runtime);
        let length = (ends.max().unwrap_or(origin) - origin).0.max(1) as f64;
        let (unit, title) = if length > 4.0 * 86_400.0 {
            (86_400.0, "days")
        } else if length > 7200.0 {
            (3600.0, "hours")
        } else {
            (60.0, "minutes")
        };
        Self { origin, span: length / SPANS as f64, unit, title }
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
