//! Makes the WorkerPool and the ProjectShare named `default`, where Helm could not.

use backon::{ExponentialBuilder, Retryable};
use kube::{Api, Client};
use thorq_crds::names::DEFAULT;
use thorq_crds::{ProjectShare, WorkerPool, WorkerPoolSpec};
use thorq_runtime::write::outcome;

/// One that exists is left as it is.
pub async fn create(client: Client, policy: String) {
    let pool = WorkerPool::new(DEFAULT, WorkerPoolSpec { policy, ..Default::default() });
    let share = ProjectShare::new(DEFAULT, Default::default());
    let create_both = || async {
        outcome(Api::all(client.clone()).create(&Default::default(), &pool).await)?;
        outcome(Api::all(client.clone()).create(&Default::default(), &share).await)
    };
    let note = |error: &kube::Error, _| tracing::warn!(%error, "cannot make the default pool and project");
    let _ = create_both.retry(ExponentialBuilder::new().without_max_times()).notify(note).await;
}
