//! Wires the operator's parts together.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use futures::{FutureExt, StreamExt};
use kube::Api;
use parking_lot::{Mutex, RwLock};
use thorq_runtime::lease::Election;
use thorq_runtime::watch::Feed;
use thorq_runtime::{observe, process};
use thorq_workloads::Kinds;

use crate::cache::{Cache, Subject};
use crate::certificate::{Certificate, Keeper};
use crate::metrics::{self, Leading};
use crate::outbox::{Outbox, posting};
use crate::progress;
use crate::reconcile::WorkQueue;
use crate::sampling::Sampler;
use crate::webhook::{self, Webhook};

/// The longest that a stop waits for open requests, and for the Lease to be given up.
const HANDOVER: Duration = Duration::from_secs(3);

/// thorq's admission webhook and controllers. It uses KUBECONFIG, or else its pod's ServiceAccount.
#[derive(clap::Parser)]
#[command(name = "thorq-operator", version)]
pub struct Args {
    /// The namespace of the webhook's Secret
    #[arg(long)]
    namespace: String,
    /// The Secret that keeps the webhook's certificate
    #[arg(long)]
    secret: String,
    /// The MutatingWebhookConfiguration that is to trust it
    #[arg(long)]
    webhook_configuration: String,
    /// The name or address by which the API server calls the webhook
    #[arg(long)]
    webhook_host: String,
    /// Where to serve the webhook
    #[arg(long, default_value = "0.0.0.0:9443")]
    webhook_address: SocketAddr,
    /// How long the webhook's certificate is valid [default: somebody else keeps the Secret]
    #[arg(long, value_parser = duration)]
    certificate_lifetime: Option<Duration>,
    /// The Lease that decides which replica reconciles. All of them serve the webhook
    #[arg(long, default_value = "thorq-operator")]
    lease: String,
    #[command(flatten)]
    observe: observe::Args,
    /// A user that the Job controller acts as; only its pods are believed to belong to a Job
    #[arg(long = "job-controller-user", required = true)]
    job_controller_users: Vec<String>,
    /// A user that the CronJob controller acts as; only its Jobs are believed to be a CronJob's
    #[arg(long = "cronjob-controller-user")]
    cron_job_controller_users: Vec<String>,
    /// The kinds of workload besides Jobs, as a JSON list
    #[arg(long, default_value = "[]")]
    kinds: Kinds,
    /// How often to sample the kubelets' statistics [default: never]
    #[arg(long, value_parser = duration)]
    sample_every: Option<Duration>,
    /// Do not verify the kubelets' certificates
    #[arg(long)]
    kubelet_insecure_tls: bool,
    /// How long after a workload's last run its JobProfile is deleted
    #[arg(long, default_value = "90d", value_parser = duration)]
    profile_expiry: Duration,
    /// Make the WorkerPool and the ProjectShare named default if they are missing, the pool with this policy
    #[arg(long, value_name = "POLICY")]
    create_defaults: Option<String>,
    /// Tell thorq-accounting of the pods and jobs that end
    #[arg(long)]
    accounting: bool,
}

fn duration(text: &str) -> Result<Duration> {
    Ok(Duration::from_secs(thorq_crds::walltime::parse(text)?.0 as u64))
}

/// It runs until `stop` comes, and then hands over.
pub async fn run(args: Args, stop: impl Future<Output = ()>) -> Result<()> {
    let mut stop = std::pin::pin!(stop);
    let ready = args.observe.start(metrics::register).await?;
    process::raise_open_file_limit()?;
    let listener = process::listen(args.webhook_address, "the webhook")?;
    let client = process::client().await?;
    let cache = Arc::new(RwLock::new(Cache::default()));
    cache.write().dependents.kinds = args.kinds;
    cache.write().outbox = args.accounting.then(Outbox::default);

    let mut updates = crate::watches::updates(&client, args.kinds, args.accounting);
    let sync = async {
        while let Some(news) = updates.next().await {
            match news {
                Feed::Update(update) => drop(cache.write().apply(update)),
                Feed::Broke(_) => {}
                Feed::Synced => break,
            }
        }
    };
    tokio::select! {
        () = sync => {}
        () = &mut stop => return Ok(()),
    }
    let (stopping, stopped) = tokio::sync::oneshot::channel::<()>();
    let stopped = stopped.map(drop).shared();
    tracing::info!("the cache has synced");
    if let Some(policy) = args.create_defaults {
        tokio::spawn(crate::defaults::create(client.clone(), policy));
    }
    let queue = Arc::new(Mutex::new(None));
    let election =
        Election::new(Api::namespaced(client.clone(), &args.namespace), args.lease, process::host_name()?);
    let shared = (client.clone(), cache.clone(), queue.clone());
    let reconcile = election.run(
        move || lead(shared.0.clone(), shared.1.clone(), shared.2.clone(), args.kinds, args.profile_expiry),
        stopped.clone(),
    );

    let certificate = Arc::new(Certificate::default());
    let keeper = Keeper {
        client: client.clone(),
        namespace: args.namespace.clone(),
        secret: args.secret,
        configuration: args.webhook_configuration,
        host: args.webhook_host,
        lifetime: args.certificate_lifetime,
        certificate: certificate.clone(),
        served: None,
    };
    let mut parts = Vec::new();
    // A standby samples too, so that it can advise on the jobs that span a change of leader.
    if let Some(interval) = args.sample_every {
        let mut config = kube::Config::infer().await?;
        config.accept_invalid_certs = args.kubelet_insecure_tls;
        parts.push(tokio::spawn(
            Sampler { client: client.clone(), config, cache: cache.clone(), interval }.run(),
        ));
    }
    if args.accounting {
        parts.push(tokio::spawn(posting::gather(cache.clone())));
    }
    let hook = Webhook {
        client,
        namespace: args.namespace,
        cache: cache.clone(),
        job_controller_users: args.job_controller_users,
        cron_job_controller_users: args.cron_job_controller_users,
        kinds: args.kinds,
        has_accounting: args.accounting,
        waivers: Default::default(),
    };
    let follow = async move {
        while let Some(news) = updates.next().await {
            let Feed::Update(update) = news else { continue };
            let touched = cache.write().apply(update);
            if let Some(queue) = &*queue.lock() {
                touched.into_iter().for_each(|subject| queue.add(subject));
            }
        }
    };
    let serve = webhook::serve(listener, certificate, Arc::new(hook), stopped);
    let mut handing_over = [tokio::spawn(reconcile), tokio::spawn(serve)];
    parts.extend([tokio::spawn(follow), tokio::spawn(keeper.run(ready))]);
    tokio::select! {
        (ended, ..) = futures::future::select_all(parts.iter_mut().chain(&mut handing_over)) => {
            ended?;
            bail!("a part of the operator stopped")
        }
        () = stop => drop(stopping),
    }
    let _ = tokio::time::timeout(HANDOVER, futures::future::join_all(handing_over)).await;
    Ok(())
}

async fn lead(
    client: kube::Client,
    cache: Arc<RwLock<Cache>>,
    queue: Arc<Mutex<Option<WorkQueue>>>,
    kinds: Kinds,
    expiry: Duration,
) {
    let (_leading, (fresh, workers)) =
        (Leading::begin(), WorkQueue::new(client.clone(), cache.clone(), kinds));
    cache.write().outbox.iter_mut().for_each(|outbox| outbox.begin_leading(jiff::Timestamp::now()));
    {
        let mut queue = queue.lock();
        let queue = queue.insert(fresh);
        cache.read().subjects().for_each(|subject| queue.add(subject));
    }
    let wake =
        |subject| queue.lock().iter().for_each(|queue: &WorkQueue| queue.add(Subject::clone(&subject)));
    tokio::join!(
        workers,
        posting::post(client.clone(), cache.clone(), wake),
        progress::read_unqueued(client.clone(), cache, wake),
        crate::expiry::run(client, expiry)
    );
}
