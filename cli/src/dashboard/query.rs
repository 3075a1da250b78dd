//! The query of a page's URL. It holds all that the user has chosen, so a view can be kept or sent as a link.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::num::NonZeroUsize;

use clap::ValueEnum;

use crate::output;

/// What is wrong with a query, as a sentence.
#[derive(Debug)]
pub struct BadQuery(pub String);

#[derive(Clone, Default)]
pub struct Query(BTreeMap<String, String>);

impl Query {
    /// A form also sends the fields that are empty, and those are left out.
    pub fn parse(text: &str) -> Self {
        let pairs = form_urlencoded::parse(text.as_bytes());
        pairs.fold(Self::default(), |query, (name, value)| query.with(&name, value.trim()))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// The value of `name` as `parse` reads it. Its error says what was expected.
    pub fn read<T, E: Display>(
        &self,
        name: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Option<T>, BadQuery> {
        let read = |value| {
            parse(value)
                .map_err(|why| BadQuery(output::brief(&format!("The address has {name}={value}: {why}."))))
        };
        self.get(name).map(read).transpose()
    }

    /// The value of `name`, which must be one of those of `T`.
    pub fn choice<T: ValueEnum>(&self, name: &str) -> Result<Option<T>, BadQuery> {
        let expected = |_| format!("expected one of {}", words_of::<T>().join(", "));
        self.read(name, |value| T::from_str(value, true).map_err(expected))
    }

    /// The number of the page, from 1.
    pub fn page(&self) -> Result<usize, BadQuery> {
        let number =
            self.read("page", |text| text.parse::<NonZeroUsize>().or(Err("expected a number from 1")))?;
        Ok(number.map_or(1, NonZeroUsize::get))
    }

    /// The same with `name` set to `value`, or without it if that is empty.
    pub fn with(&self, name: &str, value: impl Display) -> Self {
        let (mut changed, value) = (self.clone(), value.to_string());
        if value.is_empty() {
            changed.0.remove(name);
        } else {
            changed.0.insert(name.into(), value);
        }
        changed
    }

    /// The same with only these names.
    pub fn only(&self, names: &[&str]) -> Self {
        let mut kept = self.clone();
        kept.0.retain(|name, _| names.contains(&name.as_str()));
        kept
    }

    /// The relative URL of `page` with this query.
    pub fn link(&self, page: &str) -> String {
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.0).finish();
        if query.is_empty() { page.into() } else { format!("{page}?{query}") }
    }
}

/// The relative URL of `page` with one parameter.
pub fn link(page: &str, name: &str, value: impl Display) -> String {
    Query::default().with(name, value).link(page)
}

/// The word for a choice, as a query has it.
pub fn word_of(choice: &impl ValueEnum) -> String {
    choice.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
}

pub fn words_of<T: ValueEnum>() -> Vec<String> {
    T::value_variants().iter().map(word_of).collect()
}
