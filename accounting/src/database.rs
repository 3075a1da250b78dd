//! The store, opened when it is first needed. The service runs, and says what is wrong, while the database is down.

use anyhow::Result;
use tokio::sync::OnceCell;

use crate::store::Store;

pub struct Database {
    url: String,
    store: OnceCell<Store>,
}

impl Database {
    pub fn at(url: String) -> Self {
        Self { url, store: OnceCell::new() }
    }

    pub async fn store(&self) -> Result<&Store> {
        self.store.get_or_try_init(|| Store::open(&self.url)).await
    }
}
