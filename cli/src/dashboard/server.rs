//! The dashboard's routes, and the headers that keep its pages to themselves.

use std::sync::Arc;

use tokio::net::TcpListener;
use warp::Filter;
use warp::http::{Response, StatusCode};
use warp::path::FullPath;

use super::pages::{self, Page};
use super::query::Query;
use super::sources::Sources;

const CONTENT_POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; \
                              img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

/// Serves every page directly under `root`, which ends in a slash. Links between the pages are relative.
pub async fn serve(listener: TcpListener, root: String, sources: Arc<Sources>) {
    let query = warp::query::raw().or(warp::any().map(String::new)).unify();
    let request = warp::get().and(warp::header::optional("host")).and(warp::path::full()).and(query);
    let route = request.then(move |host: Option<String>, path: FullPath, query: String| {
        let (sources, name) = (sources.clone(), path.as_str().strip_prefix(&root).map(str::to_owned));
        async move {
            match name {
                _ if !is_loopback(host) => {
                    reply(StatusCode::FORBIDDEN, "plain", "Use 127.0.0.1 or localhost.")
                }
                None => reply(
                    StatusCode::FORBIDDEN,
                    "plain",
                    "Use the whole address that thorq dashboard printed.",
                ),
                Some(name) => respond(&name, &Query::parse(&query), &sources).await,
            }
        }
    });
    warp::serve(route).incoming(listener).run().await;
}

/// Otherwise a web site could point a name of its own at loopback, and read the pages.
fn is_loopback(host: Option<String>) -> bool {
    host.is_some_and(|host| ["127.0.0.1", "localhost"].contains(&host.split(':').next().unwrap_or_default()))
}

async fn respond(name: &str, query: &Query, sources: &Sources) -> warp::http::Result<Response<String>> {
    let page = match name {
        "page.css" => return reply(StatusCode::OK, "css", include_str!("page.css")),
        "refresh.js" => return reply(StatusCode::OK, "javascript", include_str!("refresh.js")),
        "patch.js" => return reply(StatusCode::OK, "javascript", include_str!("patch.js")),
        // The first release served its one page here without a frame, and scripts may read that.
        "main" => return reply(StatusCode::OK, "html", pages::overview::page(sources).await.body),
        "" => Ok(pages::overview::page(sources).await),
        "jobs" => pages::jobs::page(sources, query).await,
        "job" => pages::job::page(sources, query).await,
        "finished" => pages::finished::page(sources, query).await,
        "timeline" => pages::timeline::page(sources, query).await,
        "projects" => Ok(pages::projects::page(sources).await),
        "cost" => pages::cost::page(sources, query).await,
        _ => return reply(StatusCode::NOT_FOUND, "plain", "The dashboard has no such page."),
    };
    let (status, page) = match page {
        Ok(page) => (StatusCode::OK, page),
        Err(bad_query) => (StatusCode::BAD_REQUEST, Page::of_bad_query(name, &bad_query)),
    };
    reply(status, "html", page.whole(name, &sources.cluster.server))
}

fn reply(status: StatusCode, kind: &str, body: impl Into<String>) -> warp::http::Result<Response<String>> {
    Response::builder()
        .status(status)
        .header("content-type", format!("text/{kind}; charset=utf-8"))
        .header("content-security-policy", CONTENT_POLICY)
        .header("x-content-type-options", "nosniff")
        .header("referrer-policy", "no-referrer")
        .header("cache-control", "no-store")
        .body(body.into())
}
