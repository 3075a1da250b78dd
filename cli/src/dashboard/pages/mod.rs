//! The dashboard's pages, and the frame around them. maud escapes all text, and no page grows with the cluster.

pub mod cost;
pub mod finished;
mod forms;
pub mod job;
pub mod jobs;
pub mod overview;
mod parts;
pub mod projects;
pub mod timeline;

use maud::{DOCTYPE, Markup, html};

use super::query::BadQuery;
use super::reading::{Freshness, Reading};

/// Each page's path and name.
const MENU: [(&str, &str); 6] = [
    ("", "Overview"),
    ("jobs", "Jobs"),
    ("finished", "Finished"),
    ("timeline", "Timeline"),
    ("projects", "Projects"),
    ("cost", "Cost"),
];

pub struct Page {
    pub title: String,
    pub body: Markup,
    /// That of the oldest thing on it.
    pub freshness: Freshness,
}

/// `show` of the last answer, or else why there is none.
fn when_read<T>(reading: &Reading<T>, what: &str, show: impl FnOnce(&T) -> Markup) -> Markup {
    reading.value.as_deref().map_or_else(|| absence(&reading.freshness, what), show)
}

/// Why `what` is not shown.
fn absence(freshness: &Freshness, what: &str) -> Markup {
    match &freshness.trouble {
        Some(cause) => html! { p.trouble { "Cannot show " (what) ": " (cause) } },
        None => html! { p.note { "Reading " (what) "…" } },
    }
}

impl Page {
    /// For the page at `path`, whose query is wrong.
    pub fn of_bad_query(path: &str, BadQuery(bad_query): &BadQuery) -> Self {
        let start = if path == "job" { "jobs" } else { path };
        let body = html! { h1 { "This address is wrong" } p.trouble { (bad_query) } p { a href=(start) { "Start again" } } };
        Self { title: "Wrong address".into(), body, freshness: Freshness::default() }
    }

    /// `path` is its own, and `server` the cluster's address.
    pub fn whole(&self, path: &str, server: &str) -> Markup {
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (self.title) " · thorq" }
                    link rel="icon" href="data:,";
                    link rel="stylesheet" href="page.css";
                    script type="module" src="refresh.js" {}
                }
                body.stale[self.freshness.is_old] data-awaited[self.freshness.is_awaited || self.freshness.is_old] {
                    a.skip href="#main" { "Skip to the content" }
                    (self.header(path, server))
                    main #main tabindex="-1" { (self.body) }
                    (self.warnings())
                    (hatchings())
                }
            }
        }
    }

    fn header(&self, path: &str, server: &str) -> Markup {
        html! {
            header {
                strong { "thorq" }
                nav aria-label="Pages" { @for (target, name) in MENU {
                    a href={ "./" (target) } aria-current=[(target == path).then_some("page")] { (name) }
                } }
                @if !["jobs", "finished"].contains(&path) {
                    form #find action="jobs" role="search" {
                        input type="search" name="search" placeholder="Find a job" aria-keyshortcuts="/" aria-label="Find a job";
                    }
                }
                small #as-of title=(server) { @if let Some(time) = self.freshness.read_at { "As of " (time.strftime("%T UTC")) } }
            }
        }
    }

    /// The script shows the last two when it needs them.
    fn warnings(&self) -> Markup {
        let as_of = html! {
            @if let Some(time) = self.freshness.read_at { " It shows the cluster as of " (parts::exact(time)) "." }
        };
        let cause = self
            .freshness
            .trouble
            .as_deref()
            .unwrap_or("newer data has been asked for, and has not come yet");
        html! {
            div #warnings role="status" {
                @if self.freshness.is_old { p #old { "This is out of date: " (cause) "." (as_of) } }
                p #offline { "This is out of date: thorq dashboard does not answer." (as_of) }
                p #paused { "This is not updated while text is selected." (as_of) }
            }
        }
    }
}

/// The stripes of windows and cordons, which tell them apart without colour.
fn hatchings() -> Markup {
    html! {
        svg.patterns aria-hidden="true" { @for (name, angle) in [("window", 45), ("unusable", -45)] {
            pattern id={ (name) "-stripes" } width="7" height="7" patternUnits="userSpaceOnUse" patternTransform={ "rotate(" (angle) ")" } {
                rect width="3" height="7" {}
            }
        } }
    }
}
