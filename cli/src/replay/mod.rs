//! `thorq replay`: policies on a trace of jobs.

mod columns;
mod leaderboard;
mod plots;
mod preemption;
mod report;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use rayon::prelude::*;
use thorq_engine::plugin::Plugin;
use thorq_engine::registry::{Registry, Scheduler};
use thorq_engine::replay::{Metrics, Scenario, Schedule, replay};

use self::preemption::PreemptionArgs;
use crate::output::{self, Format};
use crate::simulate::{Admitted, SiteArgs, admit, find_policy};
use crate::{input, usage};

/// Try policies on a trace of jobs, with the same engine as the cluster
#[derive(clap::Args)]
#[command(after_help = "Examples:
  thorq replay examples/replay/trace.jsonl --manifests examples/replay/cluster.yaml --policy all
  thorq replay KTH-SP2-1996-2.1-cln.swf.gz --policy EASY_BACKFILL,ADAPTIVE_BACKFILL --report report.html
  thorq replay KTH-SP2-1996-2.1-cln.swf.gz --policy ADAPTIVE_BACKFILL --preempt ShortJobs --preemptible checkpoint:0.3
  sacct -P -X -a -S 2025-01-01 -o JobID,User,Submit,Eligible,Start,End,Elapsed,Timelimit,NCPUS,AllocTRES,State | thorq replay - --capacity 512")]
pub struct Args {
    /// SWF, `sacct -P` output or thorq's JSON Lines; plain or gzip; - for standard input
    trace: PathBuf,
    /// Policy ids, or all [default: the plugins given, else each pool's own policy]
    #[arg(long, value_name = "ID,ID|all", value_delimiter = ',')]
    policy: Vec<String>,
    #[command(flatten)]
    site: SiteArgs,
    /// A policy compiled to WebAssembly; may be repeated
    #[arg(long, value_name = "FILE.wasm")]
    plugin: Vec<PathBuf>,
    /// Show policies the true ends of running jobs, as HPCOpt does and no cluster can
    #[arg(long)]
    oracle: bool,
    #[command(flatten)]
    preemption: PreemptionArgs,
    /// Write each job's start; for one policy only
    #[arg(long, value_name = "FILE.csv")]
    schedule: Option<PathBuf>,
    /// Write each run's start and end; for one policy only
    #[arg(long, value_name = "FILE.csv")]
    runs: Option<PathBuf>,
    /// Write each run's nodes, and the domains that those are in; for one policy only
    #[arg(long, value_name = "FILE.csv")]
    placements: Option<PathBuf>,
    /// Write a self-contained page with plots
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// The output format
    #[arg(short, long, value_enum, default_value_t)]
    output: Format,
}

/// One trace, and how each policy did on it.
struct Replay {
    name: String,
    oracle: bool,
    admitted: Admitted,
    runs: Vec<Run>,
}

struct Run {
    policy: String,
    schedule: Schedule,
    metrics: Metrics,
    took: Duration,
    /// If there are NodeWindows: the CPU-hours of work before them that a cordon would have cost.
    saved_cpu_hours: Option<f64>,
}

pub fn run(args: &Args) -> Result<()> {
    let inputs = || [&args.trace].into_iter().chain(&args.site.manifests).chain(&args.plugin);
    let outputs = [&args.schedule, &args.runs, &args.placements, &args.report];
    for written in outputs.into_iter().flatten().filter_map(|path| path.canonicalize().ok()) {
        if inputs().any(|input| input.canonicalize().is_ok_and(|read| read == written)) {
            return Err(usage(&format!("{} is an input, and would be overwritten", written.display())));
        }
    }
    let (registry, plugin_ids) = load_plugins(&args.plugin)?;
    let chosen = choose(args, &registry, plugin_ids)?;
    let admitted = load(args)?;
    let line_ups = match chosen.is_empty() {
        true => vec![admitted.policies.iter().map(|id| find_policy(&registry, id)).collect::<Result<_>>()?],
        false => chosen.into_iter().map(|policy| vec![policy; admitted.policies.len()]).collect(),
    };
    let runs = run_all(&admitted, &line_ups, args.oracle);
    let replay = Replay { name: trace_name(&args.trace), oracle: args.oracle, admitted, runs };

    output::print(&match args.output {
        Format::Table => leaderboard::table(&replay),
        Format::Json => output::json(&leaderboard::json(&replay))?,
    })?;
    if args.output == Format::Json {
        leaderboard::notes(&replay).iter().for_each(|note| eprintln!("{note}"));
    }
    if let Some(path) = &args.schedule {
        write_schedule(path, &replay).with_context(|| format!("cannot write {}", path.display()))?;
    }
    if let Some(path) = &args.runs {
        write_runs(path, &replay).with_context(|| format!("cannot write {}", path.display()))?;
    }
    if let Some(path) = &args.placements {
        write_placements(path, &replay).with_context(|| format!("cannot write {}", path.display()))?;
    }
    if let Some(path) = &args.report {
        std::fs::write(path, report::html(&replay)?)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    match replay.runs.iter().find_map(|run| Some((run, run.problem()?))) {
        Some((run, problem)) => bail!("{}: {problem}", run.policy),
        None => Ok(()),
    }
}

fn load_plugins(paths: &[PathBuf]) -> Result<(Registry, Vec<String>)> {
    let (mut registry, mut ids) = (Registry::default(), Vec::new());
    for path in paths {
        let added = Plugin::load(&input::bytes(path, input::MOST_PLUGIN_BYTES)?).and_then(|plugin| {
            ids.push(plugin.info().id.clone());
            registry.add(Arc::new(plugin))
        });
        added.with_context(|| format!("plugin {}", input::name(path)))?;
    }
    Ok((registry, ids))
}

/// None, if each pool is to run its own.
fn choose(args: &Args, registry: &Registry, plugin_ids: Vec<String>) -> Result<Vec<Scheduler>> {
    let expand = |id: &String| {
        if id.eq_ignore_ascii_case("all") { registry.ids() } else { vec![id.trim().to_uppercase()] }
    };
    let mut ids =
        if args.policy.is_empty() { plugin_ids } else { args.policy.iter().flat_map(expand).collect() };
    let mut seen = std::collections::HashSet::new();
    ids.retain(|id| seen.insert(id.clone()));
    let files = [("--schedule", &args.schedule), ("--runs", &args.runs), ("--placements", &args.placements)];
    let flag = files.into_iter().find_map(|(flag, path)| path.is_some().then_some(flag));
    if let (Some(flag), 2..) = (flag, ids.len()) {
        return Err(usage(&format!("{flag} writes one policy's schedule; name one with --policy")));
    }
    ids.iter().map(|id| find_policy(registry, id).map_err(|error| usage(&error.to_string()))).collect()
}

fn load(args: &Args) -> Result<Admitted> {
    let name = input::name(&args.trace);
    let (mut trace, mut site) = args.site.load(&args.trace, args.oracle)?;
    args.preemption.apply(&mut trace, &mut site);
    let mut admitted = admit(trace, &site).context(name.clone())?;
    admitted.scenario.records_nodes = args.placements.is_some();
    let causes: String =
        admitted.skipped.iter().map(|(cause, rows)| format!("; {rows} skipped: {cause}")).collect();
    ensure!(!admitted.ids.is_empty(), "{name} has no job that can be replayed{causes}");
    Ok(admitted)
}

/// Each line-up has a policy for each pool. They run in parallel.
fn run_all(admitted: &Admitted, line_ups: &[Vec<Scheduler>], oracle: bool) -> Vec<Run> {
    let scenario = &admitted.scenario;
    let style = ProgressStyle::with_template("{wide_bar} {percent}% of the jobs, {eta} left")
        .expect("the template is valid");
    let bar = ProgressBar::with_draw_target(
        Some((scenario.jobs.len() * line_ups.len()) as u64),
        ProgressDrawTarget::hidden(),
    );
    bar.set_style(style);
    let progress = |jobs| {
        bar.inc(jobs);
        // A short run would only flash it. On anything but a terminal it stays hidden.
        if bar.is_hidden() && bar.elapsed() > Duration::from_millis(500) {
            bar.set_draw_target(ProgressDrawTarget::stderr());
        }
    };
    let run = |policies: &Vec<Scheduler>| {
        let began = Instant::now();
        let schedule = replay(scenario, policies, oracle, &progress);
        let mut ids: Vec<_> = policies.iter().map(Scheduler::id).collect();
        ids.sort();
        ids.dedup();
        let took = began.elapsed();
        Run {
            saved_cpu_hours: saved_against_cordons(scenario, &schedule, policies, oracle),
            policy: ids.join("+"),
            metrics: Metrics::of(scenario, &schedule),
            schedule,
            took,
        }
    };
    let runs = line_ups.par_iter().with_max_len(1).map(run).collect();
    bar.finish_and_clear();
    runs
}

/// Replays the same time again with each window's nodes cordoned the longest walltime ahead, and compares.
fn saved_against_cordons(
    scenario: &Scenario,
    schedule: &Schedule,
    policies: &[Scheduler],
    oracle: bool,
) -> Option<f64> {
    if scenario.windows.is_empty() {
        return None;
    }
    let last_end = schedule.runs.iter().map(|run| run.end).max()?;
    let cordoned = replay(&scenario.with_cordons(last_end), policies, oracle, &|_| {});
    Some((schedule.work_before_windows - cordoned.work_before_windows) / 3600.0)
}

fn trace_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let plain = Path::new(name.strip_suffix(".gz").unwrap_or(&name));
    if path == "-" { "stdin".into() } else { plain.file_stem().unwrap_or_default().to_string_lossy().into() }
}

fn write_schedule(path: &Path, replay: &Replay) -> Result<()> {
    let mut starts = vec![None; replay.admitted.ids.len()];
    for run in replay.runs[0].schedule.runs.iter().filter(|run| !run.is_stopped) {
        starts[run.job as usize].get_or_insert(run.start);
    }
    let mut rows: Vec<_> = replay.admitted.ids.iter().zip(&starts).collect();
    rows.extend(replay.admitted.component_ids.iter().map(|(id, place)| (id, &starts[*place])));
    rows.sort();
    let mut file = csv::Writer::from_path(path)?;
    file.write_record(["job_id", "start_ts"])?;
    for (id, start) in rows {
        file.write_record([
            output::spreadsheet_cell(&id.to_string()),
            start.map(|start| start.0.to_string()).unwrap_or_default(),
        ])?;
    }
    Ok(file.flush()?)
}

fn write_runs(path: &Path, replay: &Replay) -> Result<()> {
    let mut file = csv::Writer::from_path(path)?;
    file.write_record(["job_id", "start_ts", "end_ts"])?;
    for run in &replay.runs[0].schedule.runs {
        let id = output::spreadsheet_cell(&replay.admitted.ids[run.job as usize].to_string());
        file.write_record([id, run.start.0.to_string(), run.end.0.to_string()])?;
    }
    Ok(file.flush()?)
}

/// A row for each node of each run. `domain` is the node's path in its pool's topology.
fn write_placements(path: &Path, replay: &Replay) -> Result<()> {
    let (Admitted { scenario, ids, .. }, schedule) = (&replay.admitted, &replay.runs[0].schedule);
    let mut file = csv::Writer::from_path(path)?;
    file.write_record(["job_id", "start_ts", "node", "domain", "pods"])?;
    for (run, nodes) in schedule.runs.iter().zip(&schedule.nodes) {
        let pool = &scenario.pools[scenario.jobs[run.job as usize].pool as usize];
        for &(node, pods) in nodes {
            let mut from_finest = pool.topology.iter().rev();
            let domain = from_finest.find_map(|level| level.domain(level.domain_of(node)).name.as_deref());
            file.write_record([
                output::spreadsheet_cell(&ids[run.job as usize].to_string()),
                run.start.0.to_string(),
                output::spreadsheet_cell(&pool.node(node).name),
                output::spreadsheet_cell(domain.unwrap_or_default()),
                pods.to_string(),
            ])?;
        }
    }
    Ok(file.flush()?)
}

impl Run {
    /// Why its figures are not to be trusted.
    fn problem(&self) -> Option<String> {
        let Schedule { failure, first_violation, violations, .. } = &self.schedule;
        let failed = failure.as_ref().map(|(at, error)| format!("the plugin failed at {}: {error}", at.0));
        failed.or_else(|| {
            first_violation
                .as_ref()
                .map(|first| format!("{violations} broken invariants; the first: {first}"))
        })
    }
}
