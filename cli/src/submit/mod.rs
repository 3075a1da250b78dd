//! `thorq submit`.

mod estimate;
mod logs;
mod manifest;
pub mod wait;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use serde_json::json;
use thorq_crds::admission::Admission;
use thorq_crds::names::label;
use thorq_runtime::write::Target;

use self::manifest::{JobFlags, Manifest, TermFlags};
use crate::cluster::Cluster;
use crate::named::Named;
use crate::output::{self, Format};

/// Submit a job, wait for it, or ask when it would start
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  thorq submit --image busybox --walltime 5m -- echo hello\n  \
    thorq submit --image trainer --pods 4 --gpus 8 --after prep --wait -- python train.py\n  \
    thorq submit --estimate -f job.yaml")]
pub struct Args {
    /// A file with one Job, pod or workload, in place of the flags that describe a Job. - is standard input
    #[arg(short, long, value_name = "FILE", conflicts_with = "JobFlags")]
    filename: Option<PathBuf>,
    /// Print its logs and then its advice, and exit with its exit code
    #[arg(long)]
    wait: bool,
    /// Create nothing. Give its expected start, end and cost on every queue that would take it
    #[arg(long, conflicts_with = "wait")]
    estimate: bool,
    /// How to report
    #[arg(short, long, value_enum, default_value_t, conflicts_with = "wait")]
    output: Format,
    #[command(flatten)]
    terms: TermFlags,
    #[command(flatten)]
    job: JobFlags,
}

pub async fn run(args: &Args, cluster: &Cluster) -> Result<ExitCode> {
    let mut manifest = match &args.filename {
        Some(path) => Manifest::read(path, cluster).await?,
        None => Manifest::of_flags(&args.job, cluster)?,
    };
    manifest.set_terms(&args.terms);
    if args.estimate {
        output::print(&estimate::report(&manifest, args.output, cluster).await?)?;
        return Ok(ExitCode::SUCCESS);
    }
    if args.wait {
        manifest.outlive_its_end();
    }
    let created = manifest.create(cluster).await?;
    let job = Target::new(manifest.kind, &created.metadata);
    let named = Named { kind: job.kind, name: job.key.name.to_string() };
    let admission = Admission::of(&created.metadata);
    ensure!(
        admission.is_some(),
        "{named} was created, but thorq has not queued it, though it has the label {}; is thorq installed, and \
         is namespace {} one in which it queues?",
        label::QUEUE,
        job.key.namespace
    );
    let queue = admission.map(|admission| admission.queue.name).unwrap_or_default();
    let submitted = format!("{named} submitted to queue {queue}");
    if args.wait {
        output::note(&submitted);
        return wait::until_it_ends(&job, &named, cluster).await;
    }
    output::print(&match args.output {
        Format::Table => submitted + "\n",
        Format::Json => output::json(
            &json!({"namespace": job.key.namespace, "name": named.name, "kind": job.kind.to_string(), "queue": queue}),
        )?,
    })?;
    Ok(ExitCode::SUCCESS)
}
