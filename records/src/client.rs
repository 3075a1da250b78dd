//! Asks the accounting service, through the API server's proxy and with the caller's own rights.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use kube::api::PostParams;
use kube::{Api, Client};

use crate::questions::{Jobs, PAGE, Page, Question, Request, Response};
use crate::ticket::{self, RecordTicket, RecordTicketSpec};

/// The name of the Service, of its Deployment, and of the Secret with the tickets' key.
pub const SERVICE: &str = "thorq-accounting";
/// The status of a question that the service has understood and cannot answer. Its body says why.
pub const CANNOT_ANSWER: u16 = 424;
const PATIENCE: Duration = Duration::from_secs(60);

/// The accounting service of the thorq in one namespace.
#[derive(Clone)]
pub struct Records {
    /// The caller's.
    pub client: Client,
    /// thorq's namespace.
    pub installed_in: String,
    /// Is told if an answer may lack the latest jobs.
    pub warn: fn(&str),
}

/// The caller may not see what they have asked for. It says why.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Forbidden(String);

impl Records {
    /// Asks about `namespace`, or with none about all that the caller may see.
    pub async fn ask<Q: Question>(&self, namespace: Option<&str>, question: Q) -> Result<Q::Answer> {
        let Response { answer, warning } = self.ask_with_warning(namespace, question).await?;
        warning.as_deref().into_iter().for_each(self.warn);
        Ok(answer)
    }

    /// The same, for a caller that shows the warning in a way of its own.
    pub async fn ask_with_warning<Q: Question>(
        &self,
        namespace: Option<&str>,
        question: Q,
    ) -> Result<Response<Q::Answer>> {
        let path =
            format!("/api/v1/namespaces/{}/services/{SERVICE}:api/proxy/v1/{}", self.installed_in, Q::ROUTE);
        let request = http::Request::post(path)
            .header("content-type", "application/json")
            .header(ticket::HEADER, self.ticket().await?)
            .body(serde_json::to_vec(&Request { namespace: namespace.map(str::to_owned), question })?)?;
        let silent = |why: &str| {
            anyhow!(
                "thorq's accounting does not answer ({why}); see kubectl -n {} get pods",
                self.installed_in
            )
        };
        match tokio::time::timeout(PATIENCE, self.client.request_text(request)).await {
            Ok(Ok(text)) => serde_json::from_str(&text)
                .context("cannot read the records; is this command older than thorq?"),
            Ok(Err(kube::Error::Api(status))) if status.code == 403 => bail!(Forbidden(status.message)),
            Ok(Err(kube::Error::Api(status))) if status.code >= 500 => Err(silent(&status.message)),
            Ok(Err(kube::Error::Api(status))) => bail!("{}", status.message),
            Ok(Err(error)) => Err(error.into()),
            Err(_) => Err(silent("it took too long")),
        }
    }

    /// Asks for one page after another, until it has those of the `most` latest jobs that `which` selects.
    pub async fn ask_for_pages<T, Q: Question<Answer = Page<T>>>(
        &self,
        namespace: Option<&str>,
        which: Jobs,
        most: usize,
        question: fn(Jobs) -> Q,
    ) -> Result<Page<T>> {
        let (mut all, mut left) = (Page { items: Vec::new(), next: None }, most);
        loop {
            let limit = left.min(PAGE as usize);
            let page = self
                .ask(
                    namespace,
                    question(Jobs { limit: Some(limit as u32), after: all.next, ..which.clone() }),
                )
                .await?;
            all.items.extend(page.items);
            (all.next, left) = (page.next, left - limit);
            if all.next.is_none() || left == 0 {
                return Ok(all);
            }
        }
    }

    async fn ticket(&self) -> Result<String> {
        let request = RecordTicket::new("mine", RecordTicketSpec::default());
        let dry_run = PostParams { dry_run: true, ..PostParams::default() };
        match Api::all(self.client.clone()).create(&dry_run, &request).await {
            Ok(answer) => Ok(answer.spec.ticket),
            Err(kube::Error::Api(status)) if status.code == 403 => {
                bail!(Forbidden(
                    "you may not ask for thorq's records; the chart's api.subjects says who may".into()
                ))
            }
            Err(kube::Error::Api(status)) => {
                bail!(
                    "thorq's operator, which vouches for you to its accounting, does not: {}",
                    status.message
                )
            }
            Err(error) => Err(error.into()),
        }
    }
}
