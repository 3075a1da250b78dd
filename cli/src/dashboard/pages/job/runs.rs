//! A job's runs.

use maud::{Markup, html};
use thorq_advisor::round_cost;
use thorq_advisor::units::format_time;
use thorq_records::PastRun;
use thorq_records::questions::RunsSoFar;

use crate::dashboard::pages::parts::{self, badge, exact};
use crate::output::count;
use crate::records::jobs::seconds_between;

const MOST_RUNS: usize = 50;

pub fn recorded(so_far: &RunsSoFar) -> Markup {
    table(&so_far.runs, so_far.is_running)
}

/// With accounting off, only their number is known.
pub fn counted(runs: Option<u32>) -> Markup {
    html! { @if let Some(runs) = runs {
        p { "It has begun " (count(runs as usize, "run")) ". " span.faint { "With accounting on, each run is listed here with its cost." } }
    } }
}

/// The latest first.
pub fn table(runs: &[PastRun], is_last_running: bool) -> Markup {
    let row = |(nth, run): (usize, &PastRun)| {
        html! {
            tr {
                td { (run.number) }
                td.words {
                    @if nth == 0 && is_last_running { (badge("running")) }
                    @else { (badge(run.outcome.word())) @if let Some(cause) = &run.cause { " It " (cause) "." } }
                }
                td { (exact(run.started)) } td { (format_time(seconds_between(run.started, run.ended))) }
                td { (run.queue) } td { (run.pods) } td { (round_cost(run.cost)) }
            }
        }
    };
    let header = ["Run", "Outcome", "Started", "Ran", "Queue", "Pods", "Cost"];
    html! {
        @if runs.is_empty() { p.note { "It has not run." } }
        @else { (parts::table("Runs", &header, runs.iter().rev().take(MOST_RUNS).enumerate().map(row))) }
    }
}
