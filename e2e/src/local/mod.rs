//! `thorq-local`: a real control plane on loopback, the chart installed by Helm, and thorq's
//! programs as local processes.

mod chart;
mod control_plane;
mod folder;
mod kubelet;
mod pod_network;
mod ports;
mod statistics;
mod supervisor;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use clap::Parser;
pub(crate) use control_plane::connect;
pub(crate) use kubelet::node_manifest;
pub(crate) use pod_network::stand_in;
pub(crate) use ports::Ports;

use self::folder::Folder;
use self::supervisor::Supervisor;

/// Runs thorq on a real Kubernetes control plane on loopback, until SIGINT or SIGTERM.
///
/// DIR/kubeconfig appears once it is ready. DIR/bin has kubectl and helm, DIR/logs a log for each
/// component, and DIR/pids their process ids. Every start is a new, empty cluster.
#[derive(Parser)]
#[command(name = "thorq-local", version)]
struct Args {
    /// Where to keep the cluster's files: a new or empty folder, or one from an earlier run
    #[arg(long)]
    dir: PathBuf,
    /// How many simulated nodes to make, each with 8 CPUs and 32Gi
    #[arg(long, default_value_t = 2, value_name = "N")]
    nodes: u32,
    /// A value for the chart, as helm's --set takes it; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Keep accounting's records in this PostgreSQL database, and not in DIR/state/records.db
    #[arg(long, env = "THORQ_POSTGRES", hide_env_values = true, value_name = "URL")]
    postgres: Option<String>,
    /// A folder with etcd, kube-apiserver, kube-controller-manager, kube-scheduler, kubectl and helm
    /// [default: fetch pinned ones into the user's cache]
    #[arg(long, env = "THORQ_CONTROL_PLANE", value_name = "DIR")]
    control_plane: Option<PathBuf>,
}

/// Runs the command line.
pub fn main() -> ExitCode {
    supervisor::become_child_if_asked();
    let args = Args::parse();
    // One thread, because children are tied to the life of the thread that starts them.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    match runtime.map_err(Into::into).and_then(|runtime| runtime.block_on(run(args))) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("thorq-local: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run(args: Args) -> Result<()> {
    let folder = Folder::claim(&args.dir)?;
    let mut supervisor = Supervisor::new(folder.root().to_owned());
    let result = thorq_runtime::process::until_signalled(serve(&args, &folder, &mut supervisor)).await;
    folder.withdraw_kubeconfig();
    supervisor.stop().await;
    result
}

async fn serve(args: &Args, folder: &Folder, supervisor: &mut Supervisor) -> Result<()> {
    let programs = folder.link_programs(args.control_plane.as_deref()).await?;
    let mut ports = Ports::default();
    let api = control_plane::start(folder, &programs, &mut ports, supervisor).await?;
    kubelet::add_nodes(&api.admin, args.nodes).await?;
    chart::install(folder, &programs, &api, args, &mut ports, supervisor).await?;
    let kubeconfig = folder.publish_kubeconfig()?;
    println!("thorq is ready, with {} simulated nodes. Press Ctrl-C to stop it.", args.nodes);
    println!(
        "  export KUBECONFIG={} PATH={}:$PATH",
        kubeconfig.display(),
        folder.root().join("bin").display()
    );
    tokio::select! {
        result = kubelet::run(api.admin.clone()) => result.and(Err(anyhow!("the simulated kubelet stopped"))),
        failure = supervisor.failure() => Err(failure),
    }
}

/// Asks `probe` until it succeeds, or a process that it may depend on dies.
async fn wait_for<T, F>(what: &str, supervisor: &mut Supervisor, probe: impl Fn() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let deadline = Instant::now() + Duration::from_secs(120);
    let poll = async {
        loop {
            match tokio::time::timeout(Duration::from_secs(10), probe())
                .await
                .unwrap_or_else(|late| Err(late.into()))
            {
                Ok(found) => return Ok(found),
                Err(error) if Instant::now() > deadline => {
                    return Err(error.context(format!("gave up waiting for {what}")));
                }
                Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    };
    tokio::select! {
        result = poll => result,
        failure = supervisor.failure() => Err(failure),
    }
}

/// Those of the user's environment variables that reach the cluster's programs. None says where to connect to.
fn passed_on_variables() -> impl Iterator<Item = (OsString, OsString)> {
    std::env::vars_os()
        .filter(|(name, _)| ["RUST_LOG", "RUST_BACKTRACE", "GOGC"].iter().any(|own| name == own))
}
