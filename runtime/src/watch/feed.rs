//! Several watches as one stream, which says whether they can be trusted.

use std::fmt;
use std::sync::LazyLock;

use futures::stream::{self, BoxStream, StreamExt};

use super::{Change, Key};
use crate::observe::Levels;

/// 1 for each merged watch that has synced, by its resource and whether it is needed.
pub static WATCH_UP: LazyLock<Levels<2>> = LazyLock::new(Levels::default);

/// What watches of several kinds report together.
#[derive(Debug, PartialEq, Eq)]
pub enum Feed<U> {
    /// One object's change.
    Update(U),
    /// Every needed watch has reported all that exists, and every minor one has too or has failed.
    Synced,
    /// A needed watch is down.
    Broke(Outage),
}

/// A watch that is down.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Outage {
    /// What it watches, such as `nodes`.
    pub resource: &'static str,
    /// Why it last failed.
    pub cause: String,
}

impl fmt::Display for Outage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "thorq cannot watch {}: {}", self.resource, self.cause)
    }
}

/// Whether a program can do its work without a watch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// It cannot.
    Needed,
    /// It goes on with what it last saw.
    Minor,
}

/// One watch, ready to be [`merged`] with those of other kinds.
pub struct Source<U> {
    resource: &'static str,
    need: Need,
    news: BoxStream<'static, Feed<U>>,
}

impl<U: 'static> Source<U> {
    /// The watch of `resource`, whose objects `tag` turns into updates.
    pub fn new<T: 'static>(
        resource: &'static str,
        need: Need,
        changes: BoxStream<'static, Change<T>>,
        tag: impl Fn(Key, Option<T>) -> U + Send + 'static,
    ) -> Self {
        let wrap = move |change| match change {
            Change::Set(key, object) => Feed::Update(tag(key, object)),
            Change::Synced => Feed::Synced,
            Change::Broke(cause) => Feed::Broke(Outage { resource, cause }),
        };
        Self { resource, need, news: changes.map(wrap).boxed() }
    }

    /// The same, with each update wrapped.
    pub fn map<V>(self, wrap: impl Fn(U) -> V + Send + 'static) -> Source<V> {
        let news = self.news.map(move |news| match news {
            Feed::Update(update) => Feed::Update(wrap(update)),
            Feed::Synced => Feed::Synced,
            Feed::Broke(outage) => Feed::Broke(outage),
        });
        Source { resource: self.resource, need: self.need, news: news.boxed() }
    }
}

/// How one watch stands.
#[derive(Clone, PartialEq, Eq)]
enum Health {
    Starting,
    Up,
    Down(Outage),
}

/// The updates of all `sources`, and each change in how they stand together.
pub fn merged<U: Send + 'static>(sources: Vec<Source<U>>) -> BoxStream<'static, Feed<U>> {
    let mut all: Vec<_> = sources.iter().map(|source| (source.need, Health::Starting)).collect();
    let gauge = |source: &Source<U>| {
        let needed = (source.need == Need::Needed).to_string();
        WATCH_UP.get_or_create(&[("resource", source.resource.into()), ("needed", needed)]).clone()
    };
    let gauges: Vec<_> = sources.iter().map(gauge).collect();
    let mut reported = Health::Starting;
    let mut pass = move |place: usize, news| {
        all[place].1 = match news {
            Feed::Update(update) => return Some(Feed::Update(update)),
            Feed::Synced => Health::Up,
            Feed::Broke(outage) => Health::Down(outage),
        };
        gauges[place].set(f64::from(all[place].1 == Health::Up));
        if std::mem::replace(&mut reported, together(&all)) == reported {
            return None;
        }
        match &reported {
            Health::Starting => None,
            Health::Up => Some(Feed::Synced),
            Health::Down(outage) => Some(Feed::Broke(outage.clone())),
        }
    };
    let numbered =
        sources.into_iter().enumerate().map(|(place, source)| source.news.map(move |news| (place, news)));
    stream::select_all(numbered)
        .filter_map(move |(place, news)| std::future::ready(pass(place, news)))
        .boxed()
}

fn together(all: &[(Need, Health)]) -> Health {
    let outage = all.iter().find(|(need, health)| *need == Need::Needed && matches!(health, Health::Down(_)));
    let starting = all.iter().find(|(_, health)| *health == Health::Starting);
    outage.or(starting).map_or(Health::Up, |(_, health)| health.clone())
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use futures::channel::mpsc;

    use super::*;

    #[test]
    fn only_a_needed_watch_holds_the_others_up() {
        let source = |resource, need| {
            let (changes, received) = mpsc::unbounded::<Change<()>>();
            (changes, Source::new(resource, need, received.boxed(), |_, _| ()))
        };
        let ((nodes, needed), (quotas, minor)) =
            (source("nodes", Need::Needed), source("quotas", Need::Minor));
        let mut feed = merged(vec![needed, minor]);
        let mut after = |watch: &mpsc::UnboundedSender<_>, change| {
            watch.unbounded_send(change).unwrap();
            feed.next().now_or_never().flatten()
        };
        let broke = || Change::Broke("forbidden".into());
        assert_eq!(after(&nodes, Change::Synced), None);
        assert_eq!(after(&quotas, broke()), Some(Feed::Synced));
        assert_eq!(after(&quotas, broke()), None);
        let outage = Outage { resource: "nodes", cause: "forbidden".into() };
        assert_eq!(after(&nodes, broke()), Some(Feed::Broke(outage)));
        assert_eq!(after(&quotas, Change::Synced), None);
        assert_eq!(after(&nodes, Change::Synced), Some(Feed::Synced));
    }
}
