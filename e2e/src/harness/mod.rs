//! Drives a `thorq-local` cluster from tests and benchmarks. It writes with kubectl, as a user
//! does, and panics on anything unexpected.

mod account;
mod cluster;
mod dashboard;
mod job;
mod postgres;
mod site;

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

pub use account::Account;
pub use cluster::{Cluster, Stopper};
pub use dashboard::Dashboard;
pub use job::JobBuilder;
pub use postgres::Postgres;
use serde_json::Value;
pub use site::Site;

/// Waits until `probe` gives something.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// Waits until `probe` is true.
#[track_caller]
pub fn wait_until(what: &str, mut probe: impl FnMut() -> bool) {
    wait_for(what, || probe().then_some(()));
}

/// The folder of one of the sets of programs that `fetch_tools.py` has.
pub fn fetched(set: &str) -> PathBuf {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/fetch_tools.py");
    let fetch = Command::new("python3").args([script, set]).output().unwrap();
    assert!(fetch.status.success(), "{}", String::from_utf8_lossy(&fetch.stderr));
    PathBuf::from(String::from_utf8(fetch.stdout).unwrap().trim())
}

/// One YAML document as JSON.
pub fn yaml(text: &str) -> Value {
    thorq_crds::yaml::documents(text).expect("valid YAML").pop().unwrap_or_default()
}

/// Lays `more`, the inside of a YAML flow mapping, over `base`.
pub fn merge(base: &mut Value, more: &str) {
    json_patch::merge(base, &yaml(&format!("{{{more}}}")));
}
