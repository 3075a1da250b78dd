//! Reads the past runs of the jobs that have no workload from accounting, so that prediction survives a restart.
//! A workload's runs are in its JobProfile.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use foldhash::HashMap;
use thorq_crds::requests::CPU;
use thorq_engine::history::PastRun;
use thorq_policy::{MilliCpus, Timestamp};
use thorq_records::client::Records;
use thorq_records::questions::{Jobs, Trace};
use thorq_records::{Outcome, TraceJob};
use thorq_runtime::watch::Key;

/// So many of the latest jobs are read.
const MOST_JOBS: usize = 20_000;

/// By namespace and submitter. It tries until accounting answers; nothing waits for that.
pub async fn read(records: Records) -> HashMap<Key, Vec<PastRun>> {
    let which = Jobs { workload: Some(String::new()), outcome: Some(Outcome::Succeeded), ..Jobs::default() };
    let pauses = ExponentialBuilder::new().with_max_delay(Duration::from_secs(60)).without_max_times();
    let asked = (|| records.ask_for_pages(None, which.clone(), MOST_JOBS, Trace))
        .retry(pauses)
        .notify(|error, _| tracing::info!(%error, "cannot read past runs yet"));
    let starts = asked.await.map(|page| page.items).unwrap_or_default();
    tracing::info!(count = starts.len(), "has read past runs");

    let mut by_submitter: HashMap<_, Vec<_>> = HashMap::default();
    let mut seen = foldhash::HashSet::default();
    // The tasks that share a gang label have a start each, and are one run.
    for start in starts.iter().filter(|start| start.has_succeeded && seen.insert(&start.queueing.start_id)) {
        let key = Key {
            namespace: start.account.namespace.as_str().into(),
            name: start.queueing.submitter.as_str().into(),
        };
        by_submitter.entry(key).or_default().push(past_run(start));
    }
    by_submitter
}

fn past_run(start: &TraceJob) -> PastRun {
    PastRun {
        end: Timestamp(start.ended.as_second()),
        runtime: start.runtime(),
        stated: start.queueing.stated_walltime,
        cpus: MilliCpus(start.requests.get(CPU).unwrap_or(&0).saturating_mul(start.pods.into())),
    }
}
