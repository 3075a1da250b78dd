//! The commands that read accounting's records, and how any command reaches those.

pub mod jobs;
mod period;
pub mod report;

use anyhow::{Result, bail};
use thorq_crds::api;
use thorq_crds::names::Meta;
use thorq_records::PastJob;
use thorq_records::client::Records;
use thorq_records::questions::Jobs;

use crate::cluster::Cluster;
use crate::named::Typed;
use crate::output;
use crate::plan::namespace_of_thorq;

/// None if accounting is off, or the user may not ask thorq anything.
pub async fn find(cluster: &Cluster) -> Result<Option<Records>> {
    let Some(role) = cluster.api_role().await? else { return Ok(None) };
    let (namespace, is_on) = (role.annotation(api::NAMESPACE), role.annotation(api::ACCOUNTING).is_some());
    let Some(namespace) = namespace else { return Ok(None) };
    Ok(is_on.then(|| Records {
        client: cluster.impatient.clone(),
        installed_in: namespace.into(),
        warn: output::note,
    }))
}

/// For a command that is of no use without the records.
async fn require(cluster: &Cluster) -> Result<Records> {
    if let Some(records) = find(cluster).await? {
        return Ok(records);
    }
    bail!(
        "accounting is off, so thorq keeps no records. An administrator turns it on with the chart's value: \
         helm upgrade thorq CHART -n {} --reuse-values --set accounting.enabled=true",
        namespace_of_thorq(cluster).await?
    )
}

/// What `read` finds in the records, for a command that can do without them. None if accounting is off. None too if
/// it does not answer, which the user is told.
pub async fn if_available<T>(
    cluster: &Cluster,
    read: impl AsyncFnOnce(Records) -> Result<T>,
) -> Result<Option<T>> {
    let Some(records) = find(cluster).await? else { return Ok(None) };
    let found = read(records).await;
    Ok(found.inspect_err(|why| output::note(&format!("deleted jobs are left out: {why:#}"))).ok())
}

/// The last job that had this name, and with `uid` only that one.
pub async fn last_job_named(cluster: &Cluster, job: &Typed, uid: Option<String>) -> Result<Option<PastJob>> {
    let kind = if job.has_kind() { Some(job.resolve(cluster).await?.kind.to_string()) } else { None };
    let which = Jobs {
        name: Some(job.name.clone()),
        kind,
        uid,
        with_advice: true,
        limit: Some(1),
        ..Jobs::default()
    };
    let page =
        if_available(cluster, async |records| records.ask(Some(&cluster.namespace), which).await).await?;
    Ok(page.and_then(|page| page.items.into_iter().next()))
}
