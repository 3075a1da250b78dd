//! Asks the extender's read-only API, through the API server's proxy and with the user's own rights.

mod names;

use std::iter::{repeat, repeat_n};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use backon::Retryable;
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::api::rbac::v1::ClusterRole;
use kube::{Api, Resource, ResourceExt};
pub use names::Names;
use serde::de::DeserializeOwned;
use thorq_crds::ProjectShare;
use thorq_crds::api::{self, Estimate, Plan, Proposal, Why};
use thorq_crds::names::to_stamp;

use crate::cluster::{Cluster, Scope, is_forbidden};

/// A standby takes over in about 15 s.
const PATIENCE: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub struct Planner {
    client: kube::Client,
    namespace: String,
}

/// thorq's namespace. It fails if thorq is not installed, or the user may not ask it anything.
pub async fn namespace_of_thorq(cluster: &Cluster) -> Result<String> {
    let absent = || anyhow!("thorq is not installed on the cluster at {}", cluster.server);
    let role = match Api::<ClusterRole>::all(cluster.client.clone()).get_opt(api::NAME).await {
        Err(error) if is_forbidden(&error) => {
            // Accounting's own kinds can outlast the others.
            let kinds = match cluster.client.list_api_group_resources(&ProjectShare::api_version(&())).await {
                Err(kube::Error::Api(status)) if status.code == 404 => Vec::new(),
                listed => listed?.resources,
            };
            kinds.iter().find(|kind| kind.kind == "ThorQueue").ok_or_else(absent)?;
            bail!(
                "you may not read thorq's plan, or it has been uninstalled; the chart's api.subjects says who may"
            )
        }
        found => found?.ok_or_else(absent)?,
    };
    role.annotations().get(api::NAMESPACE).cloned().ok_or_else(absent)
}

impl Planner {
    pub async fn find(cluster: &Cluster) -> Result<Self> {
        Ok(Self { client: cluster.impatient.clone(), namespace: namespace_of_thorq(cluster).await? })
    }

    pub async fn plan(&self) -> Result<Plan> {
        self.ask("plan").await
    }

    pub async fn plan_with_names(&self, cluster: &Cluster, scope: &Scope) -> Result<(Plan, Names)> {
        let Scope::All = scope else {
            let plan = self.plan().await?;
            return Names::of(cluster, scope, plan.jobs.iter()).await.map(|names| (plan, names));
        };
        let began = Instant::now();
        let (plan, names) = tokio::join!(self.plan(), Names::of_jobs(cluster, scope));
        let (mut plan, mut names) = (plan?, names?);
        names.add_other_kinds(cluster, scope, plan.jobs.iter()).await?;
        // A Job that came after the list was begun would look like one that the user may not see.
        let listed_by = plan.now - began.elapsed() - Duration::from_secs(1);
        plan.jobs.retain(|job| job.submitted < listed_by || names.tasks(job).next().is_some());
        Ok((plan, names))
    }

    pub async fn why(&self, uid: &str) -> Result<Why> {
        self.ask(&format!("why/{uid}")).await
    }

    pub async fn estimate(&self, job: &Proposal) -> Result<Estimate> {
        let query =
            form_urlencoded::Serializer::new(String::new()).append_pair("job", &to_stamp(job)).finish();
        self.ask(&format!("estimate?{query}")).await
    }

    /// The project of the user's namespace, with none of its other namespaces.
    pub async fn own_project(&self, cluster: &Cluster) -> Result<Option<ProjectShare>> {
        let namespace =
            Api::<Namespace>::all(cluster.client.clone()).get_metadata(&cluster.namespace).await?;
        self.ask(&format!("project/{}/{}", cluster.namespace, namespace.uid().unwrap_or_default())).await
    }

    /// The proxy picks a replica at random, and only the one that plans answers. So it asks again: at
    /// first at once, and then for as long as a standby may take to lead.
    async fn ask<T: DeserializeOwned>(&self, question: &str) -> Result<T> {
        let request = http::Request::get(api::path(&self.namespace, question)).body(Vec::new())?;
        let pauses = repeat_n(Duration::ZERO, 10).chain(repeat(Duration::from_millis(200)));
        let may_pass = |code| [api::STANDING_BY, 429].contains(&code) || code >= 500;
        let mut trouble = String::from("it took too long");
        let asked = (|| self.client.request_text(request.clone()))
            .retry(pauses)
            .when(|error| matches!(error, kube::Error::Api(status) if may_pass(status.code)))
            .notify(|error, _| match error {
                kube::Error::Api(status) if status.code != api::STANDING_BY => {
                    trouble.clone_from(&status.message)
                }
                _ => trouble = "no replica leads".into(),
            });
        match tokio::time::timeout(PATIENCE, asked).await {
            Ok(Ok(text)) => serde_json::from_str(&text)
                .context("cannot read the planner's answer; is this command older than thorq?"),
            Ok(Err(kube::Error::Api(status))) if status.code == api::WATCH_DOWN => {
                bail!("no job starts, because {}", status.message)
            }
            Ok(Err(error)) => Err(error.into()),
            Err(_) => bail!(
                "thorq's planner does not answer ({trouble}); see kubectl -n {} get pods",
                self.namespace
            ),
        }
    }
}

/// How long it is from `now` until `time`, in at most two units: `in 1h5m`, `now` or `3m ago`.
pub fn relative(time: jiff::Timestamp, now: jiff::Timestamp) -> String {
    let seconds = time.as_second() - now.as_second();
    let length = seconds.unsigned_abs();
    let unit = match length {
        0..120 => 1,
        120..86_400 => 60,
        _ => 3600,
    };
    let text = thorq_advisor::units::format_time((length + unit / 2) / unit * unit);
    match seconds {
        0 => "now".into(),
        1.. => format!("in {text}"),
        _ => format!("{text} ago"),
    }
}
