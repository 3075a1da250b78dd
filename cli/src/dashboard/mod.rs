//! `thorq dashboard`: read-only pages, served on loopback with the user's own rights.
//!
//! A page is HTML made from its URL and from what has last been read of the cluster, so no page waits long for the
//! cluster. `refresh.js` asks for the same URL again and again, and changes only what differs.

mod job_details;
mod job_list;
mod pages;
mod query;
mod reading;
mod server;
mod sources;
mod tasks;
mod timeline;

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use thorq_runtime::process;

use self::sources::Sources;
use crate::cluster::Cluster;
use crate::output;

/// A small cluster is read within this time, so its first page is whole.
const HEAD_START: Duration = Duration::from_secs(3);

/// Serve pages on loopback: the jobs, the timeline, the projects and the costs
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  thorq dashboard --port 8080\n  thorq dashboard --private -n genomics

It shows what you may list, in all namespaces unless -n names one. Without --private, anyone who can
reach this machine's loopback can read it. It runs until Ctrl-C.")]
pub struct Args {
    /// The port [default: any that is free]
    #[arg(long)]
    port: Option<u16>,
    /// Put a secret in the address, so that other users of this machine cannot open it
    #[arg(long)]
    private: bool,
}

pub async fn run(args: &Args, cluster: &Cluster) -> Result<()> {
    let sources = Arc::new(Sources::find(cluster).await?);
    let listener = process::listen((Ipv4Addr::LOCALHOST, args.port.unwrap_or(0)).into(), "the dashboard")?;
    let root = if args.private { format!("/{}/", uuid::Uuid::new_v4().simple()) } else { "/".into() };
    let serve = async {
        let _ = tokio::time::timeout(HEAD_START, sources.tasks.until_listed()).await;
        output::print(&format!("The dashboard is at http://{}{root}\n", listener.local_addr()?))?;
        Ok(tokio::spawn(server::serve(listener, root, sources.clone())).await?)
    };
    process::until_signalled(async {
        tokio::select! {
            result = serve => result,
            never = sources.tasks.follow(cluster) => match never {},
        }
    })
    .await
}
