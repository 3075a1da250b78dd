//! `thorq dashboard`: one read-only page, served on loopback.

mod axis;
mod page;
mod timeline;

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use thorq_crds::api::Plan;
use thorq_runtime::process;
use tokio::sync::Mutex;
use warp::Filter;
use warp::http::{Response, StatusCode};

use crate::cluster::Cluster;
use crate::plan::{Names, Planner};
use crate::{output, savings, shares};

/// However many tabs are open, the cluster is asked no more often than this.
const PLAN_LASTS: Duration = Duration::from_secs(1);
const SAVINGS_LAST: Duration = Duration::from_secs(10);
const POLICY: &str = "default-src 'none'; style-src 'self'; script-src 'self'; connect-src 'self'; img-src data:; frame-ancestors 'none'";

/// Serve a page on loopback: each pool's timeline, the queue, the projects and the savings
#[derive(clap::Args)]
#[command(after_help = "Example:\n  thorq dashboard --port 8080

It shows what you may list, in all namespaces unless -n names one, to anyone who can reach this
machine's loopback. It runs until Ctrl-C.")]
pub struct Args {
    /// The port [default: any that is free]
    #[arg(long)]
    port: Option<u16>,
}

/// What the page shows. A part that cannot be read says why, and stops no other.
struct View<'a> {
    plan: Result<(Plan, Names), String>,
    projects: Result<Vec<shares::Row>, String>,
    savings: &'a Result<savings::Savings, String>,
}

struct Source {
    cluster: Cluster,
    planner: Planner,
    savings: Option<(Instant, Result<savings::Savings, String>)>,
    html: Option<(Instant, String)>,
}

impl Source {
    async fn main(&mut self) -> String {
        if let Some((_, html)) = self.html.as_ref().filter(|(at, _)| at.elapsed() < PLAN_LASTS) {
            return html.clone();
        }
        let (cluster, planner) = (&self.cluster, &self.planner);
        let plainly = |error| format!("{:#}", cluster.in_plain_words(error));
        let scope = || cluster.scope(!cluster.names_namespace);
        let plan = async { planner.plan_with_names(cluster, &scope().await?).await };
        let (plan, projects) = (plan.await.map_err(plainly), shares::read(cluster).await.map_err(plainly));
        let savings = match self.savings.take().filter(|(at, _)| at.elapsed() < SAVINGS_LAST) {
            Some(recent) => recent,
            None => (
                Instant::now(),
                async { savings::read(cluster, &scope().await?).await }.await.map_err(plainly),
            ),
        };
        let html = page::main(&View { plan, projects, savings: &savings.1 }).into_string();
        (self.savings, self.html) = (Some(savings), Some((Instant::now(), html.clone())));
        html
    }
}

pub async fn run(args: &Args, cluster: &Cluster) -> Result<()> {
    let planner = Planner::find(cluster).await?;
    let listener = process::listen((Ipv4Addr::LOCALHOST, args.port.unwrap_or(0)).into(), "the dashboard")?;
    output::print(&format!("The dashboard is at http://{}/\n", listener.local_addr()?))?;
    let source =
        Arc::new(Mutex::new(Source { cluster: cluster.clone(), planner, savings: None, html: None }));
    let request = warp::get().and(warp::header::optional("host")).and(warp::path::full());
    let route = request.then(move |host, path| respond(source.clone(), host, path));
    process::until_signalled(async {
        warp::serve(route).incoming(listener).run().await;
        Ok(())
    })
    .await
}

async fn respond(
    source: Arc<Mutex<Source>>,
    host: Option<String>,
    path: warp::path::FullPath,
) -> Result<Response<String>, warp::http::Error> {
    // Otherwise a web site could point a name of its own at loopback, and read the page.
    let is_local = host
        .is_some_and(|host| ["127.0.0.1", "localhost"].contains(&host.split(':').next().unwrap_or_default()));
    let (status, kind, body) = match path.as_str() {
        _ if !is_local => (StatusCode::FORBIDDEN, "plain", "Use 127.0.0.1 or localhost.".into()),
        "/" => (StatusCode::OK, "html", page::whole(&source.lock().await.main().await).into_string()),
        "/main" => (StatusCode::OK, "html", source.lock().await.main().await),
        "/page.css" => (StatusCode::OK, "css", include_str!("page.css").into()),
        "/refresh.js" => (StatusCode::OK, "javascript", include_str!("refresh.js").into()),
        _ => (StatusCode::NOT_FOUND, "plain", "There is only /.".into()),
    };
    Response::builder()
        .status(status)
        .header("content-type", format!("text/{kind}; charset=utf-8"))
        .header("content-security-policy", POLICY)
        .header("x-content-type-options", "nosniff")
        .header("cache-control", "no-store")
        .body(body)
}
