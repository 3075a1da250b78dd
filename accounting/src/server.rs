//! The routes that `thorq_records::client` asks.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use thorq_records::client::CANNOT_ANSWER;
use thorq_records::questions::{Days, Jobs, Question, Report, Request, Response, Runs, Savings, Trace};
use thorq_records::ticket::{self, Key};
use tokio::net::TcpListener;
use warp::Filter;
use warp::http::StatusCode;
use warp::hyper::body::Bytes;
use warp::reply::Reply;

use crate::access::Caller;
use crate::database::Database;
use crate::recorder::CatchUp;
use crate::store::{Store, Visible};

/// A question about savings lists the UIDs of the jobs that exist.
const MOST_BYTES: u64 = 16 << 20;
const LONGEST_ANSWER: Duration = Duration::from_secs(50);

pub struct Server {
    pub client: Client,
    /// Those in thorq's namespace.
    pub secrets: Api<Secret>,
    pub database: Arc<Database>,
    pub catch_up: CatchUp,
}

/// Why there is no answer.
struct Refusal(u16, String);

impl<E: Into<anyhow::Error>> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self(
            CANNOT_ANSWER,
            format!("thorq's accounting cannot answer: {}", crate::in_one_line(&error.into())),
        )
    }
}

impl Server {
    pub async fn serve(self, listener: TcpListener) {
        let server = Arc::new(self);
        let body = warp::body::content_length_limit(MOST_BYTES).and(warp::body::bytes());
        let ticket = warp::header::optional(ticket::HEADER);
        let route = warp::path!("v1" / String).and(warp::post()).and(ticket).and(body);
        let route = route.then(move |route, ticket, body| server.clone().reply(route, ticket, body));
        warp::serve(route).incoming(listener).run().await;
    }

    async fn reply(
        self: Arc<Self>,
        route: String,
        ticket: Option<String>,
        body: Bytes,
    ) -> warp::reply::Response {
        let answer = tokio::time::timeout(LONGEST_ANSWER, self.answer(&route, ticket, &body)).await;
        match answer.unwrap_or_else(|_| Err(anyhow!("the database takes too long").into())) {
            Ok(answer) => warp::reply::json(&answer).into_response(),
            Err(Refusal(code, message)) => {
                let status = json!({"kind": "Status", "status": "Failure", "code": code, "message": message});
                let code = StatusCode::from_u16(code).unwrap_or_default();
                warp::reply::with_status(warp::reply::json(&status), code).into_response()
            }
        }
    }

    async fn answer(
        &self,
        route: &str,
        ticket: Option<String>,
        body: &[u8],
    ) -> Result<Response<Value>, Refusal> {
        let caller = self.caller(ticket).await?;
        let Request::<Value> { namespace, question } = serde_json::from_slice(body).map_err(malformed)?;
        let store = self.database.store().await?;
        let visible = match namespace {
            None => caller.everything().await?,
            Some(name) => caller.namespace(&name, store).await?.ok_or_else(|| {
                Refusal(
                    403,
                    format!("you may not list Jobs in namespace {name}, so you may not see its records"),
                )
            })?,
        };
        let warning = self.catch_up.wait().await;
        Ok(Response { answer: ask(store, &visible, route, question).await?, warning })
    }

    async fn caller(&self, ticket: Option<String>) -> Result<Caller, Refusal> {
        let refusal =
            |why: String| Refusal(403, format!("thorq's accounting does not take your ticket: {why}"));
        let ticket = ticket.ok_or_else(|| refusal("there is none; use the thorq command".into()))?;
        let key = Key::read(&self.secrets).await?.ok_or_else(|| refusal("thorq has signed none".into()))?;
        let user = key.verify(&ticket, Timestamp::now()).map_err(|why| refusal(why.to_string()))?;
        Ok(Caller { client: self.client.clone(), user })
    }
}

async fn ask(store: &Store, visible: &Visible, route: &str, question: Value) -> Result<Value, Refusal> {
    Ok(match route {
        Jobs::ROUTE => json!(store.jobs(visible, &read(question)?).await?),
        Trace::ROUTE => json!(store.trace(visible, &read::<Trace>(question)?.0).await?),
        Report::ROUTE => json!(store.report(visible, &read(question)?, Timestamp::now()).await?),
        Days::ROUTE => json!(store.days(visible, &read(question)?, Timestamp::now()).await?),
        Runs::ROUTE => json!(store.runs(visible, &read::<Runs>(question)?.0, Timestamp::now()).await?),
        Savings::ROUTE => json!(store.savings(visible, &read(question)?).await?),
        _ => {
            return Err(Refusal(
                400,
                "thorq's accounting knows no such question; is it older than this command?".into(),
            ));
        }
    })
}

fn read<Q: DeserializeOwned>(question: Value) -> Result<Q, Refusal> {
    serde_json::from_value(question).map_err(malformed)
}

fn malformed(error: serde_json::Error) -> Refusal {
    Refusal(400, format!("thorq's accounting cannot read the question: {error}"))
}
