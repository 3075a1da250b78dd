//! `thorq edit`.

use anyhow::{Context, Result};
use kube::api::{Patch, PatchParams};
use kube::core::Request;
use serde_json::{Map, json};
use thorq_crds::admission::Admission;
use thorq_crds::fallback::Fallback;
use thorq_crds::names::{annotation, label};
use thorq_crds::walltime;
use thorq_runtime::write::Kind;

use crate::cluster::{Cluster, FIELD_MANAGER};
use crate::named::Typed;
use crate::output::{self, Format};
use crate::usage;

/// Change a job's walltime, its queue or what it waits for, in place
#[derive(clap::Args)]
#[command(
    after_help = "An empty value removes the setting.\n\nExamples:\n  thorq edit etl --walltime 6h\n  thorq edit rayjob/tune --queue big\n  thorq edit report --after ''"
)]
pub struct Args {
    /// NAME, job/NAME, pod/NAME, or a workload such as jobset/NAME
    job: Typed,
    #[command(flatten)]
    changes: Changes,
    /// Change nothing, and say whether the change would be allowed
    #[arg(long)]
    dry_run: bool,
    /// How to report
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

#[derive(clap::Args)]
#[group(required = true, multiple = true)]
struct Changes {
    /// Raising it on a running job needs the verb extend-walltime on its queue
    #[arg(long, value_name = "TIME")]
    walltime: Option<String>,
    /// Move it there, while it waits
    #[arg(long)]
    queue: Option<String>,
    /// The queues that it moves to, if it can start there and not in its own
    #[arg(long, value_name = "QUEUE,...")]
    fallback_queues: Option<String>,
    /// The jobs that it waits for, as in prep,failed:check
    #[arg(long, value_name = "JOB,...")]
    after: Option<String>,
    /// The time before which it does not start, as in 2027-01-09T08:00:00Z
    #[arg(long, value_name = "TIME")]
    not_before: Option<String>,
}

pub async fn run(args: &Args, cluster: &Cluster) -> Result<String> {
    let (named, changes) = (args.job.resolve(cluster).await?, &args.changes);
    if named.kind == Kind::TaskGroup {
        return Err(usage("a TaskGroup has no terms of its own; edit its jobs"));
    }
    let task = named.task(cluster).await?;
    let asked = [
        (annotation::WALLTIME, &changes.walltime),
        (annotation::FALLBACK_QUEUES, &changes.fallback_queues),
        (annotation::AFTER, &changes.after),
        (annotation::NOT_BEFORE, &changes.not_before),
    ];
    let setting = |(key, value): (&str, &Option<String>)| {
        Some((key.to_owned(), json!(Some(value.as_ref()?).filter(|value| !value.is_empty()))))
    };
    let annotations: Map<_, _> = asked.into_iter().filter_map(setting).collect();
    let mut patch = json!({"metadata": {"uid": task.target.uid, "annotations": annotations}});
    if let Some(queue) = &changes.queue {
        patch["metadata"]["labels"][label::QUEUE] = json!(queue);
    }
    let params = PatchParams {
        dry_run: args.dry_run,
        field_manager: Some(FIELD_MANAGER.into()),
        ..PatchParams::default()
    };
    let request =
        Request::new(named.api(cluster).resource_url()).patch(&named.name, &params, &Patch::Merge(patch))?;
    let edited = cluster.write(request).await?.metadata;

    let admission = Admission::of(&edited).with_context(|| format!("{named} is not queued by thorq"))?;
    let (queue, length) = (&admission.queue.name, walltime::format(admission.walltime_sec));
    if args.output == Format::Json {
        let fallbacks: Vec<_> =
            Fallback::usable_by(&edited).map(|other| other.admission.queue.name).collect();
        return output::json(&json!({
            "object": named.to_string(), "namespace": cluster.namespace, "dryRun": args.dry_run,
            "queue": queue, "pool": admission.pool, "walltime": length, "fallbackQueues": fallbacks,
        }));
    }
    let done = match (edited.annotations == task.meta.annotations, args.dry_run) {
        (true, _) => "is unchanged",
        (false, true) => "would be edited",
        (false, false) => "edited",
    };
    Ok(format!("{named} {done}: queue {queue}, walltime {length}\n"))
}
