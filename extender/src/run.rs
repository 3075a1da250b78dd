//! Wires the extender's parts together.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::{Result, bail};
use futures::StreamExt;
use jiff::Timestamp;
use kube::Api;
use thorq_crds::projects::Accounting;
use thorq_crds::walltime;
use thorq_crds::weights::Weights;
use thorq_policy::Seconds;
use thorq_records::client::Records;
use thorq_runtime::watch::Feed;
use thorq_runtime::{observe, process};
use thorq_workloads::Kinds;
use tokio::sync::{Notify, mpsc, watch};

use crate::driver::Driver;
use crate::messages::Message;
use crate::planner::Planner;
use crate::writer::Writer;
use crate::{api, index, leadership, metrics, past_runs, verbs};

/// thorq's planner and scheduler extender. It uses KUBECONFIG, or else its pod's ServiceAccount.
#[derive(clap::Parser)]
#[command(name = "thorq-extender", version)]
pub struct Args {
    /// The namespace of kube-scheduler's Lease, and of the ConfigMaps that hold plugins
    #[arg(long)]
    namespace: String,
    /// kube-scheduler's Lease. The planner is active while the kube-scheduler on this host holds it
    #[arg(long)]
    lease: String,
    /// The loopback port on which kube-scheduler calls filter and bind
    #[arg(long, default_value_t = 8888)]
    port: u16,
    /// Where to serve the read-only API
    #[arg(long)]
    api_address: SocketAddr,
    #[command(flatten)]
    observe: observe::Args,
    /// What projects' usage is averaged over
    #[arg(long, default_value = "7d", value_parser = walltime::parse)]
    window: Seconds,
    /// The compute units in each resource, such as cpu=1,accelerator=10,nvidia.com/gpu=40
    #[arg(long, default_value = "")]
    weights: Weights,
    /// The kinds of workload besides Jobs, as a JSON list
    #[arg(long, default_value = "[]")]
    kinds: Kinds,
    /// Read past runs from thorq-accounting
    #[arg(long)]
    accounting: bool,
}

pub async fn run(args: Args) -> Result<()> {
    let ready = args.observe.start(metrics::register).await?;
    let open_files = process::raise_open_file_limit()?;
    // Bind can put any pod on any node, so only the kube-scheduler beside us may reach it.
    let listener = process::listen((Ipv4Addr::LOCALHOST, args.port).into(), "kube-scheduler")?;
    let api_listener = process::listen(args.api_address, "the read-only API")?;
    let client = process::client().await?;
    let (inbox, messages) = mpsc::channel(1024);
    let (writer, writes) = Writer::new(client.clone(), inbox.clone());

    let synced = Arc::new(Notify::new());
    if args.accounting {
        let records = Records { client: client.clone(), installed_in: args.namespace.clone(), warn: |_| () };
        let (synced, inbox) = (synced.clone(), inbox.clone());
        // The pods that exist must be known first, or their runs would count twice.
        tokio::spawn(async move {
            synced.notified().await;
            inbox.send(Message::Update(index::Update::PastRuns(past_runs::read(records).await))).await.is_ok()
        });
    }
    let mut news = index::updates(&client, &args.namespace, args.kinds).map(move |update| match update {
        Feed::Update(update) => Message::Update(update),
        Feed::Broke(outage) => Message::Stale(outage),
        Feed::Synced => {
            ready.set();
            synced.notify_one();
            Message::Synced
        }
    });
    let (held_until, lease) = watch::channel(Timestamp::MIN);
    let follow_lease =
        leadership::follow(Api::namespaced(client.clone(), &args.namespace), &args.lease, held_until)?;
    let serve = verbs::serve(listener, inbox.clone(), open_files);
    let serve_api = api::serve(api_listener, inbox.clone(), client.clone());
    let follow = async move {
        while let Some(message) = news.next().await
            && inbox.send(message).await.is_ok()
        {}
    };
    let planner = Planner::new(Accounting { window: args.window, weights: args.weights });
    let parts = [
        tokio::spawn(follow),
        tokio::spawn(follow_lease),
        tokio::spawn(serve),
        tokio::spawn(serve_api),
        tokio::spawn(writes),
        tokio::spawn(Driver::new(planner, messages, lease, writer).spawn()?),
    ];
    futures::future::select_all(parts).await.0?;
    bail!("a part of the extender stopped")
}
