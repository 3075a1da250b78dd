//! The forms that choose a view. Each field is a parameter of the page's URL.

use std::collections::BTreeSet;

use maud::{Markup, html};

use crate::dashboard::query::Query;

const MOST_SUGGESTIONS: usize = 200;

/// `kept` names the parameters that have no field, and outlast a change of those that do.
pub fn form(path: &str, query: &Query, kept: &[&str], fields: Markup) -> Markup {
    html! {
        form #view action=(path) {
            (fields)
            @for name in kept { @if let Some(value) = query.get(name) {
                input type="hidden" data-key=(name) name=(name) value=(value);
            } }
            button { "Show" }
            a href=(path) { "Reset" }
        }
    }
}

pub fn search(query: &Query, hint: &str) -> Markup {
    html! {
        label.wide data-key="search" { "Search" input type="search" name="search" value=[query.get("search")] placeholder=(hint); }
    }
}

/// A field for any text, which suggests the first of `values`.
pub fn text<'v>(label: &str, name: &str, query: &Query, values: impl Iterator<Item = &'v str>) -> Markup {
    let values: BTreeSet<_> = values.collect();
    html! {
        label data-key=(name) {
            (label)
            input name=(name) value=[query.get(name)] list={ (name) "-values" } placeholder="any" autocomplete="off" autocapitalize="none";
            datalist id={ (name) "-values" } { @for value in values.iter().take(MOST_SUGGESTIONS) { option value=(value) {} } }
        }
    }
}

/// A choice among `values`, in their order. `unset` is what it means to choose none.
pub fn choice(
    label: &str,
    name: &str,
    query: &Query,
    unset: &str,
    values: impl IntoIterator<Item = impl Into<String>>,
) -> Markup {
    let (chosen, mut values) = (query.get(name), values.into_iter().map(Into::into).collect::<Vec<_>>());
    // The last job of a queue may end while the queue is chosen.
    if let Some(chosen) = chosen.filter(|chosen| values.iter().all(|value| value != chosen)) {
        values.push(chosen.into());
    }
    html! {
        label data-key=(name) {
            (label)
            select name=(name) {
                option value="" { (unset) }
                @for value in &values { option data-key=(value) selected[Some(value.as_str()) == chosen] { (value) } }
            }
        }
    }
}
