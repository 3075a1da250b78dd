//! The store. Every test runs on SQLite and on a real PostgreSQL.

mod dumps;
mod examples;
mod lists;
mod recording;
mod reports;

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use thorq_accounting::store::{Store, Visible};
use thorq_e2e::harness::Postgres;
use thorq_records::questions::{Grouping, Jobs, Report, ReportRow};
use thorq_records::{Measure, PastJob, Period};

use crate::examples::at;

/// The server that the running tests share. The last one to end stops it.
fn postgres() -> Arc<Postgres> {
    static SHARED: Mutex<Weak<Postgres>> = Mutex::new(Weak::new());
    let mut shared = SHARED.lock();
    let server = shared.upgrade().unwrap_or_else(|| Arc::new(Postgres::start()));
    *shared = Arc::downgrade(&server);
    server
}

/// Gives `test` the URLs of an empty SQLite database, and of an empty PostgreSQL one.
fn with_both_urls(test: impl AsyncFnOnce([String; 2])) {
    let (folder, server) = (tempfile::tempdir().unwrap(), postgres());
    let urls = [format!("sqlite:{}/records.db", folder.path().display()), server.new_database()];
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(test(urls));
}

fn on_each_database(test: impl AsyncFn(&Store)) {
    with_both_urls(async |urls| {
        for url in urls {
            println!("on {url}");
            test(&Store::open(&url).await.unwrap()).await;
        }
    });
}

async fn all_jobs(store: &Store) -> Vec<PastJob> {
    store.jobs(&Visible::All, &Jobs::default()).await.unwrap().items
}

/// A report at hour 100.
async fn report(store: &Store, by: Grouping, period: Period) -> Vec<ReportRow> {
    store.report(&Visible::All, &Report { by, period }, at(100.0)).await.unwrap()
}

/// Sums over all projects.
async fn totals<const N: usize>(store: &Store, period: Period, measures: [Measure; N]) -> [f64; N] {
    let mut all = thorq_records::Totals::default();
    report(store, Grouping::Project, period).await.iter().for_each(|row| all.add_all(&row.totals));
    measures.map(|measure| all.rounded(measure))
}
