//! Wires the extender's parts together, and drives the planner.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use futures::StreamExt;
use jiff::Timestamp;
use kube::Api;
use thorq_crds::projects::Accounting;
use thorq_crds::walltime;
use thorq_crds::weights::Weights;
use thorq_policy::Seconds;
use thorq_runtime::watch::Feed;
use thorq_runtime::{observe, process};
use tokio::sync::mpsc;

use crate::messages::Message;
use crate::planner::Planner;
use crate::writer::Writer;
use crate::{api, index, leadership, metrics, verbs};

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
}

pub async fn run(args: Args) -> Result<()> {
    let ready = args.observe.start(metrics::register).await?;
    // Bind can put any pod on any node, so only the kube-scheduler beside us may reach it.
    let listener = process::listen((Ipv4Addr::LOCALHOST, args.port).into(), "kube-scheduler").await?;
    let api_listener = process::listen(args.api_address, "the read-only API").await?;
    let client = process::client().await?;
    let (inbox, messages) = mpsc::channel(1024);
    let (writer, writes) = Writer::new(client.clone(), inbox.clone());

    let updates = index::updates(&client, &args.namespace).map(move |update| match update {
        Feed::Update(update) => Message::Update(update),
        Feed::Broke(outage) => Message::Stale(outage),
        Feed::Synced => {
            ready.set();
            Message::Synced
        }
    });
    let leases = Api::namespaced(client.clone(), &args.namespace);
    let mut news =
        futures::stream::select(updates, leadership::follow(leases, &args.lease)?.map(Message::Leading));
    let serve = verbs::serve(listener, inbox.clone());
    let serve_api = api::serve(api_listener, inbox.clone());
    let follow = async move {
        while let Some(message) = news.next().await
            && inbox.send(message).await.is_ok()
        {}
    };
    let parts = [
        tokio::spawn(follow),
        tokio::spawn(serve),
        tokio::spawn(serve_api),
        tokio::spawn(writes),
        tokio::spawn(drive(
            Planner::new(Accounting { window: args.window, weights: args.weights }),
            messages,
            writer,
        )),
    ];
    futures::future::select_all(parts).await.0?;
    bail!("a part of the extender stopped")
}

async fn drive(mut planner: Planner, mut messages: mpsc::Receiver<Message>, mut writer: Writer) {
    let mut batch = Vec::new();
    let mut not_before = Instant::now();
    loop {
        let due =
            planner.next_step().map(|at| at.duration_since(Timestamp::now()).try_into().unwrap_or_default());
        let pause =
            due.unwrap_or(Duration::MAX).clamp(not_before.saturating_duration_since(Instant::now()), IDLE);
        if pause.is_zero() {
            batch.extend(std::iter::from_fn(|| messages.try_recv().ok()).take(1024));
        } else {
            let _ = tokio::time::timeout(pause, messages.recv_many(&mut batch, 1024)).await;
        }
        for message in batch.drain(..) {
            let was_active = planner.is_active();
            planner.handle(message, Timestamp::now());
            if was_active && !planner.is_active() {
                writer.drop_backlog();
            }
        }
        let began = Instant::now();
        if began >= not_before {
            planner.step(Timestamp::now(), writer.room_for_events());
            // Under a flood of changes, leave most of the time to kube-scheduler's calls.
            not_before = Instant::now() + (began.elapsed() * 4).min(Duration::from_millis(200));
        }
        planner.take_writes().for_each(|write| writer.send(write));
        tokio::task::yield_now().await;
    }
}

/// The longest sleep, which bounds the harm of a jump in the wall clock.
const IDLE: Duration = Duration::from_secs(60);
