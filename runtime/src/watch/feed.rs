//! Several watches as one stream.

use futures::stream::{self, BoxStream, StreamExt};

use super::{Change, Key};

/// What watches of several kinds report together.
pub enum Feed<U> {
    /// One object's change.
    Update(U),
    /// Every watch has reported all that exists.
    Synced,
    /// One of them has broken since.
    Broke,
}

impl<U> Feed<U> {
    /// The same, with its update wrapped.
    pub fn map<V>(self, wrap: impl FnOnce(U) -> V) -> Feed<V> {
        match self {
            Self::Update(update) => Feed::Update(wrap(update)),
            Self::Synced => Feed::Synced,
            Self::Broke => Feed::Broke,
        }
    }
}

/// Wraps the objects of one watch, so that it can be merged with those of other kinds.
pub fn tagged<T: 'static, U: 'static>(
    changes: BoxStream<'static, Change<T>>,
    tag: fn(Key, Option<T>) -> U,
) -> BoxStream<'static, Feed<U>> {
    let wrap = move |change| match change {
        Change::Set(key, object) => Feed::Update(tag(key, object)),
        Change::Synced => Feed::Synced,
        Change::Broke => Feed::Broke,
    };
    changes.map(wrap).boxed()
}

/// Merges [`tagged`] watches.
pub fn merged<U: Send + 'static>(watches: Vec<BoxStream<'static, Feed<U>>>) -> BoxStream<'static, Feed<U>> {
    let mut unsynced = watches.len();
    let pass = move |news: &Feed<U>| {
        std::future::ready(match news {
            Feed::Update(_) => true,
            Feed::Synced => {
                unsynced -= 1;
                unsynced == 0
            }
            Feed::Broke => {
                unsynced += 1;
                unsynced == 1
            }
        })
    };
    stream::select_all(watches).filter(pass).boxed()
}
