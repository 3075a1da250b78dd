//! `thorq recommend`: advice from statistics, with no need of a cluster.

mod esp;

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use kube::api::Patch;
use serde::Serialize;
use serde_json::json;
use thorq_advisor::thor::{self, Export};
use thorq_advisor::{Advice, Queue, Run, Source, recommend};
use thorq_crds::catalog::Entry;
use thorq_crds::names::{Meta, annotation, label, to_stamp};
use thorq_crds::{ThorQueue, manifests};
use thorq_runtime::write::Kind;

use crate::advice::describe;
use crate::cluster::{self, Cluster};
use crate::named::Typed;
use crate::output::{self, Format};
use crate::savings::Total;
use crate::{input, usage};

/// About 60 KiB, of the 256 that all of an object's annotations share.
const MOST_IN_AN_ANNOTATION: usize = 400;

/// Say which queue would have been cheapest for a run, from Thor's statistics or a usage report
#[derive(clap::Args)]
#[command(after_help = "Examples:
  thorq recommend examples/usage.json --queues examples/queues.yaml --ran-on thor40
  wutool info W20260101-120000 | thorq recommend - --queues queues.yaml
  thorq recommend W20260101-120000 --esp https://eclwatch.example.com:8010 --annotate job/etl
  thorq recommend --since 2026-01-01 --esp https://eclwatch.example.com:8010 --queues queues.yaml

ESP's credentials are taken from ESP_USER and ESP_PASSWORD.")]
pub struct Args {
    /// Exports or usage reports, - for standard input, or ids of workunits to ask ESP for
    #[arg(required_unless_present = "since", value_name = "STATS")]
    stats: Vec<PathBuf>,
    /// A YAML file of ThorQueues, or - for standard input [default with --annotate: the cluster's]
    #[arg(long, value_name = "FILE", required_unless_present = "annotate")]
    queues: Option<PathBuf>,
    /// The queue that it ran on [default: the only one with its number of workers]
    #[arg(long, value_name = "QUEUE")]
    ran_on: Option<String>,
    /// Recommend no queue more than this many times slower
    #[arg(long, value_name = "TIMES", value_parser = at_least_one)]
    max_slowdown: Option<f64>,
    /// The job splits its work over however many workers it gets
    #[arg(long)]
    elastic: bool,
    #[command(flatten)]
    esp: esp::Args,
    /// Take every workunit that ESP lists from this date
    #[arg(long, value_name = "YYYY-MM-DD", conflicts_with = "annotate")]
    since: Option<jiff::civil::Date>,
    /// Write the usage onto this job as thorq.dev/usage, so that it gets the advice too
    #[arg(long, value_name = "JOB", conflicts_with_all = ["max_slowdown", "elastic"])]
    annotate: Option<Typed>,
    /// How to report
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

fn at_least_one(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|&times| times >= 1.0).ok_or("it must be a number, 1 or more")
}

#[derive(Serialize)]
struct Advised {
    name: String,
    #[serde(flatten)]
    advice: Advice,
}

/// A workunit that `--since` found, and that cannot be advised on.
#[derive(Serialize)]
struct Skipped {
    name: String,
    reason: String,
}

pub fn run(args: &Args, cluster: &cluster::Args) -> Result<String> {
    if args.stats.iter().chain(&args.queues).filter(|path| *path == "-").count() > 1 {
        return Err(usage("standard input can be read only once"));
    }
    let queues = read_queues(args, cluster)?;
    let (mut all, mut skipped, mut last) = (Vec::new(), Vec::new(), None);
    let mut advise = |name: &str, export: Export, target: Option<&str>| {
        let name = export.wuid.clone().unwrap_or(name.into());
        if export.wuid.is_some() && all.iter().any(|earlier: &Advised| earlier.name == name) {
            output::note(&format!("{name} is given again, and counts again in the total"));
        }
        let run = Run::new(
            ran_on(args.ran_on.as_deref().or(target), &export, &queues)?.clone(),
            export.usage,
            Source::File,
        );
        let run = last.insert(Run { elastic: args.elastic, max_slowdown: args.max_slowdown, ..run });
        all.push(Advised { name, advice: recommend(run, &queues) });
        anyhow::Ok(())
    };
    for path in &args.stats {
        let name = input::name(path);
        let text = match esp::is_wuid(&name) && !path.exists() {
            true => args.esp.connect()?.details(&name)?.context(name.clone())?,
            false => input::text(path, input::EXPORT)?,
        };
        let exports = thor::read(&text).context(name.clone())?;
        exports.into_iter().try_for_each(|export| advise(&name, export, None)).context(name.clone())?;
    }
    if let Some(date) = args.since {
        let esp = args.esp.connect()?;
        for listed in esp.since(date)? {
            let target =
                Some(listed.cluster.as_str()).filter(|name| queues.iter().any(|queue| queue.name == *name));
            let advised = match listed.check() {
                Ok(()) => {
                    esp.details(&listed.wuid)?.and_then(|text| Ok(thor::read(&text)?)).and_then(|exports| {
                        exports.into_iter().try_for_each(|export| advise(&listed.wuid, export, target))
                    })
                }
                unusable => unusable,
            };
            skipped
                .extend(advised.err().map(|error| Skipped { name: listed.wuid, reason: error.to_string() }));
        }
    }
    if all.is_empty()
        && let Some(Skipped { name, reason }) = skipped.first()
    {
        bail!("none of the {} workunits can be advised on; {name}: {reason}", skipped.len());
    }
    if let Some(job) = &args.annotate {
        let (Some(run), 1) = (last, all.len()) else { return Err(usage("--annotate takes one run")) };
        cluster.run(async |cluster| annotate(job, run, &queues, cluster).await)?;
    }
    report(args, &all, &skipped)
}

fn report(args: &Args, all: &[Advised], skipped: &[Skipped]) -> Result<String> {
    let total = Total::of(all.iter().map(|run| &run.advice));
    match (args.output, all, args.since) {
        (Format::Json, [one], None) => output::json(&one.advice),
        (Format::Json, ..) => output::json(&json!({"runs": all, "skipped": skipped, "total": total})),
        (Format::Table, [one], None) => Ok(describe(&one.advice)),
        (Format::Table, ..) => {
            let row = |Advised { name, advice }: &Advised| {
                let peak = advice
                    .peak_memory
                    .as_ref()
                    .map(|peak| format!("{} in {}", peak.bytes.roughly(), peak.subgraph));
                let names = [Some(name.clone()), Some(advice.ran_on.clone()), advice.recommended.clone()];
                let cells = names.into_iter().chain(Total::of([advice]).cells().map(Some)).chain([peak]);
                cells.map(|cell| cell.unwrap_or("-".into())).collect()
            };
            let header = ["RUN", "RAN ON", "RECOMMENDED", "COST", "IF ADVISED", "SAVING", "PEAK MEMORY"];
            let skipped: String =
                skipped.iter().map(|each| format!("Skipped {}: {}\n", each.name, each.reason)).collect();
            Ok(format!("{}\n{skipped}{total}\n", output::table(&header, all.iter().map(row))))
        }
    }
}

fn read_queues(args: &Args, cluster: &cluster::Args) -> Result<Vec<Queue>> {
    let (entries, place) = match &args.queues {
        Some(path) => {
            let read = manifests::Manifests::parse(&input::text(path, input::YAML)?)
                .and_then(|objects| objects.entries::<ThorQueue, _>(Entry::from));
            (read.with_context(|| input::name(path))?, input::name(path))
        }
        None => (
            cluster
                .run(async |cluster| Ok(thorq_runtime::catalog::list(&cluster.client).await?))
                .context("cannot read the cluster's queues, so give --queues")?,
            "the cluster".into(),
        ),
    };
    let queues: Vec<_> =
        entries.into_values().flat_map(|entry| entry.verdict).map(|terms| terms.queue).collect();
    ensure!(!queues.is_empty(), "{place} has no object of kind ThorQueue");
    Ok(queues)
}

fn ran_on<'q>(
    named: Option<&str>,
    Export { usage, slaves, .. }: &Export,
    queues: &'q [Queue],
) -> Result<&'q Queue> {
    let names = queues.iter().map(|queue| queue.name.as_str()).collect::<Vec<_>>().join(", ");
    let only = |fits: &dyn Fn(&Queue) -> bool| {
        let fitting: Vec<_> = queues.iter().filter(|queue| fits(queue)).collect();
        if let [queue] = fitting[..] { Some(queue) } else { None }
    };
    // NumSlaves is workers × channels, and nearly always there is one channel.
    let could_have = |queue: &Queue| slaves.is_none_or(|slaves| slaves % queue.workers == 0);
    let workers = if usage.can_spill { usage.workers.or(*slaves) } else { *slaves };
    let queue = match named.or(usage.ran_on.as_deref()) {
        Some(name) => only(&|queue| queue.name == name)
            .with_context(|| format!("--ran-on {name}: no such queue; the queues are {names}"))?,
        None => only(&|queue| Some(queue.workers) == workers).or_else(|| only(&could_have)).with_context(
            || format!("cannot tell which queue it ran on; give --ran-on with one of {names}"),
        )?,
    };
    if let Some(slaves) = slaves
        && !could_have(queue)
    {
        bail!(
            "its NumSlaves is {slaves}, so it cannot have run on {}, which has {} workers",
            queue.name,
            queue.workers
        );
    }
    if let Some(slaves) = slaves.filter(|&slaves| slaves != queue.workers) {
        let (name, channels) = (&queue.name, slaves / queue.workers);
        output::note(&format!(
            "its NumSlaves is {slaves}, which is right for {name} only if each worker has {channels} channels"
        ));
    }
    Ok(queue)
}

async fn annotate(job: &Typed, mut run: Run, queues: &[Queue], cluster: &Cluster) -> Result<()> {
    run.compact(MOST_IN_AN_ANNOTATION, queues);
    (run.usage.ran_on, run.usage.workers) = (Some(run.ran_on.name), Some(run.workers));
    let patch = Patch::Merge(json!({"metadata": {"annotations": {annotation::USAGE: to_stamp(&run.usage)}}}));
    let job = job.resolve(cluster).await?;
    if job.kind == Kind::TaskGroup {
        return Err(usage("only a job or a pod can be annotated"));
    }
    let meta = job.api(cluster).patch_metadata(&job.name, &Default::default(), &patch).await?.metadata;
    if meta.label(label::MANAGED).is_none() {
        output::note(&format!("{job} is not queued by thorq, so it will get no advice"));
    }
    eprintln!("{job} annotated");
    Ok(())
}
