//! The command line, and the wiring of the service's parts.

use std::io::BufWriter;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use jiff::{SignedDuration, Timestamp};
use kube::Api;
use parking_lot::Mutex;
use thorq_crds::walltime;
use thorq_policy::Seconds;
use thorq_runtime::{observe, process};
use tokio::sync::Notify;

use crate::database::Database;
use crate::recorder::Recorder;
use crate::server::Server;
use crate::store::Store;
use crate::{dump, expected_starts, metrics, watches};

const UPKEEP_EVERY: Duration = Duration::from_secs(3600);
const UPKEEP_RETRY: Duration = Duration::from_secs(60);

/// thorq's accounting, which keeps a record of every run of every job.
#[derive(clap::Parser)]
#[command(name = "thorq-accounting", version)]
pub struct Args {
    /// postgres://USER:PASSWORD@HOST/DATABASE, or sqlite:PATH
    #[arg(long, env = "THORQ_DATABASE", hide_env_values = true, value_name = "URL")]
    database: String,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Record jobs, and answer questions. It uses KUBECONFIG, or else its pod's ServiceAccount
    Serve(ServeArgs),
    /// Write all records to standard output
    Dump,
    /// Add the records of a dump on standard input
    Load,
}

#[derive(clap::Args)]
struct ServeArgs {
    /// thorq's namespace
    #[arg(long)]
    namespace: String,
    /// Where to answer questions
    #[arg(long)]
    api_address: SocketAddr,
    #[command(flatten)]
    observe: observe::Args,
    /// How long after a job's end its record is deleted
    #[arg(long, default_value = "400d", value_parser = walltime::parse)]
    retention: Seconds,
    /// How often to ask the planner for the expected starts
    #[arg(long, default_value = "30s", value_parser = walltime::parse)]
    plan_interval: Seconds,
}

/// Does what the command line says.
pub async fn run(Args { database, command }: Args) -> Result<()> {
    match command {
        Command::Serve(args) => process::until_signalled(serve(args, Database::at(database))).await,
        Command::Dump => {
            dump::write(&Store::open_existing(&database).await?, BufWriter::new(std::io::stdout())).await
        }
        Command::Load => {
            let store = Store::open(&database).await?;
            let jobs = dump::load(&store, std::io::stdin()).await?;
            store.close().await;
            println!("Jobs loaded: {jobs}");
            Ok(())
        }
    }
}

async fn serve(args: ServeArgs, database: Database) -> Result<()> {
    let ready = args.observe.start(metrics::register).await?;
    let listener = process::listen(args.api_address, "questions about the records")?;
    let client = process::client().await?;
    let (database, seen, mail) = (Arc::new(database), Arc::new(Mutex::default()), Arc::new(Notify::new()));
    let (recorder, catch_up) = Recorder::new(client.clone(), database.clone(), seen.clone(), mail.clone());
    let secrets = Api::namespaced(client.clone(), &args.namespace);
    let server = Server { client: client.clone(), secrets, database: database.clone(), catch_up };
    let interval = Duration::from_secs(args.plan_interval.0 as u64);
    let parts = [
        tokio::spawn(watches::follow(client.clone(), seen, mail)),
        tokio::spawn(server.serve(listener)),
        tokio::spawn(expected_starts::follow(client, args.namespace, database.clone(), interval)),
        tokio::spawn(expire_records(database, args.retention)),
    ];
    // It is ready even while the database is down, so that a question is told why it has no answer.
    ready.set();
    tokio::select! {
        (ended, ..) = futures::future::select_all(parts) => ended?,
        () = recorder.run() => {}
    }
    bail!("a part of the accounting service stopped")
}

async fn expire_records(database: Arc<Database>, retention: Seconds) {
    loop {
        let tidy = async {
            let store = database.store().await?;
            let oldest = Timestamp::now().saturating_sub(SignedDuration::from_secs(retention.0))?;
            store.forget_before(oldest).await?;
            store.update_statistics().await
        };
        let pause = match tidy.await {
            Ok(()) => UPKEEP_EVERY,
            Err(error) => {
                tracing::warn!(
                    error = crate::in_one_line(&error),
                    "cannot delete the records that have expired"
                );
                UPKEEP_RETRY
            }
        };
        tokio::time::sleep(pause).await;
    }
}
