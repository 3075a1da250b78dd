//! Whether the kube-scheduler beside us leads. There is no election of our own: two elections could
//! pick two different pods.

use anyhow::Result;
use futures::StreamExt;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::coordination::v1::Lease;
use kube::Api;
use thorq_runtime::process;
use thorq_runtime::watch::{Change, named, watch};
use tokio::sync::watch::Sender;

/// kube-scheduler renews its lease every 2 s, and another may take over this long after it last did.
const LEASE_DURATION: SignedDuration = SignedDuration::from_secs(15);

/// Keeps `held_until` at the time until which no other replica can lead. That goes by the renewal's
/// own time, which is from this host's clock, so news that is read late cannot prolong the lease.
pub fn follow(
    leases: Api<Lease>,
    name: &str,
    held_until: Sender<Timestamp>,
) -> Result<impl Future<Output = ()> + use<>> {
    // kube-scheduler calls itself "<host name>_<UUID>".
    let prefix = format!("{}_", process::host_name()?);
    let end_of_our_lease = move |lease: Lease| {
        let spec = lease.spec?;
        let is_ours = spec.holder_identity?.starts_with(&prefix);
        if is_ours { spec.renew_time?.0.checked_add(LEASE_DURATION).ok() } else { None }
    };
    let mut changes = watch(leases, named(name), end_of_our_lease);
    Ok(async move {
        while let Some(change) = changes.next().await {
            if let Change::Set(_, end) = change {
                held_until.send_replace(end.unwrap_or(Timestamp::MIN));
            }
        }
    })
}
