//! Pieces of HTML that several pages have.
//!
//! `patch.js` pairs old and new elements by their `id` or `data-key`. Whatever can scroll or hold the focus needs
//! one, on itself or around it, so that it stays the same element when its neighbours change.

use std::ops::Range;

use jiff::Timestamp;
use maud::{Markup, html};
use thorq_crds::api::Job;

use crate::dashboard::job_details::JobName;
use crate::dashboard::query::Query;
use crate::dashboard::tasks::{Task, TaskIndex};
use crate::plan::relative;

/// Something that may be wider than the window. It takes the focus, so that the arrow keys can scroll it.
pub fn scrolling(label: &str, inside: Markup) -> Markup {
    html! { div.scroll data-key=(label) role="region" aria-label=(label) tabindex="0" { (inside) } }
}

/// `rows` are whole `tr` elements.
pub fn table(label: &str, header: &[&str], rows: impl IntoIterator<Item = Markup>) -> Markup {
    table_under(label, html! { @for name in header { th scope="col" { (name) } } }, rows)
}

pub fn table_under(label: &str, header: Markup, rows: impl IntoIterator<Item = Markup>) -> Markup {
    scrolling(label, html! { table { thead { tr { (header) } } tbody { @for row in rows { (row) } } } })
}

/// A row of plain cells.
pub fn row(cells: Vec<String>) -> Markup {
    html! { tr { @for cell in cells { td.words[cell.len() > 40] { (cell) } } } }
}

pub fn legend(keys: &[(&str, &str)]) -> Markup {
    html! {
        p.legend { @for (class, meaning) in keys {
            span { svg width="12" height="12" aria-hidden="true" { rect class=(class) width="12" height="12" rx="2" {} } (meaning) } " "
        } }
    }
}

/// How much of `whole` is used.
pub fn meter(label: &str, part: f64, whole: f64) -> Markup {
    html! { meter aria-label=(label) value=(part) max=(whole) {} }
}

pub fn badge(state: &str) -> Markup {
    html! { span class={ "badge is-" (state) } { (state) } }
}

pub fn exact(time: Timestamp) -> String {
    time.strftime("%F %T UTC").to_string()
}

/// How far `time` is from `now`, with the exact time on hover.
pub fn when(time: impl Into<Option<Timestamp>>, now: Timestamp) -> Markup {
    match time.into() {
        Some(time) => html! { time datetime=(time) title=(exact(time)) { (relative(time, now)) } },
        None => html! { span.faint { "unknown" } },
    }
}

/// A command, and a button that copies it.
pub fn command(text: &str) -> Markup {
    html! { div.command data-key=(text) { code { (text) } button type="button" aria-label={ "Copy " (text) } { "Copy" } } }
}

pub fn task_link(task: &Task) -> Markup {
    html! { a href=(JobName::of(&task.target).link()) data-key=(task.target.uid) { (task.title) } }
}

/// A link to `job`, or if the user may not see it, its project.
pub fn job_link(job: &Job, tasks: &TaskIndex) -> Markup {
    html! {
        @match tasks.of_job(job).next() {
            Some(task) => { (task_link(task)) @if job.tasks.len() > 1 { " (+" (job.tasks.len() - 1) ")" } }
            None => span.faint { "a job of project " (job.project) },
        }
    }
}

/// `items`, with commas between them.
pub fn with_commas(items: impl IntoIterator<Item = Markup>) -> Markup {
    html! { @for (nth, item) in items.into_iter().enumerate() { @if nth > 0 { ", " } (item) } }
}

/// A link that stays in its place when it leads nowhere, so that it does not lose the focus.
pub fn step(name: &str, link: Option<String>) -> Markup {
    html! { a.button data-key=(name) aria-disabled=[link.is_none().then_some("true")] href=(link.unwrap_or("#".into())) { (name) } }
}

/// One page of a list.
pub struct Paging {
    /// From 1.
    number: usize,
    size: usize,
    total: usize,
}

impl Paging {
    /// A list may have shrunk since the link was made, so a page past the last is the last.
    pub fn new(wanted: usize, size: usize, total: usize) -> Self {
        Self { number: wanted.min(total.div_ceil(size).max(1)), size, total }
    }

    pub fn range(&self) -> Range<usize> {
        (self.number - 1) * self.size..(self.number * self.size).min(self.total)
    }

    /// `list`, with links to the other pages of `path` above and below it. `noun` is what it lists.
    pub fn around(&self, list: Markup, noun: &str, path: &str, query: &Query) -> Markup {
        let (last, shown) = (self.total.div_ceil(self.size), self.range());
        let links = |id: &str, fragment: &str| {
            let to = |number: usize| {
                let is_another = number != self.number && (1..=last).contains(&number);
                is_another.then(|| query.with("page", number).link(path) + fragment)
            };
            html! { @if last > 1 {
                nav.steps id=(id) aria-label={ "Pages of " (noun) } {
                    (step("First", to(1))) (step("Previous", to(self.number - 1)))
                    (step("Next", to(self.number + 1))) (step("Last", to(last)))
                    span { (shown.start + 1) " to " (shown.end) " of " (self.total) " " (noun) }
                }
            } }
        };
        // From the end of one page, a reader goes on at the start of the next.
        html! { (links("pages", "")) (list) (links("pages-below", "#pages")) }
    }
}
