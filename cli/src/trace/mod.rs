//! Reads traces of jobs, telling their formats apart by content.

mod foreign;
mod jsonl;
mod sacct;
mod swf;

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::Hash;

use anyhow::{Result, bail, ensure};
use thorq_crds::admission::WithinLabel;
use thorq_crds::requests::{Amounts, CPU};
use thorq_engine::preemption::Preemptible;
use thorq_engine::replay::Sweep;
use thorq_policy::{Priority, Seconds, Timestamp};

/// No time in a trace may be larger, so that sums of them cannot overflow. It is 3,000 years.
const MOST_SECONDS: i64 = 100_000_000_000;
/// The longest row, but for the nodes in a cluster's history.
const LONGEST_ROW: usize = 1 << 20;
const MOST_PODS: i64 = 100_000_000;
/// Kubernetes' own limit for an indexed Job.
const MOST_COMPLETIONS: i64 = 100_000;

/// What an HPC machine's GPUs are called, unless the nodes have another name for them.
pub const GPU: &str = "nvidia.com/gpu";

#[derive(Clone, Default)]
pub struct Trace {
    pub jobs: Vec<TracedJob>,
    /// What one pod asks for.
    pub demands: Numbering<Amounts>,
    pub users: Numbering<String>,
    pub projects: Numbering<String>,
    pub queues: Numbering<String>,
    pub pools: Numbering<String>,
    pub withins: Numbering<WithinLabel>,
    /// The machine's CPUs, if the trace says.
    pub max_procs: Option<u32>,
    /// The manifests of the cluster that it was recorded on, if it has them.
    pub cluster: Option<String>,
    /// It comes from an HPC machine: a job's pods are only a way to spread it over nodes, walltimes
    /// were enforced, and queue names mean nothing here.
    pub is_hpc: bool,
    /// How many rows were left out, by cause.
    pub skipped: BTreeMap<&'static str, u64>,
    pub unknown_fields: BTreeSet<String>,
    /// The Slurm clusters that its rows name.
    pub slurm_clusters: BTreeSet<String>,
}

/// Which rows are to be read.
#[derive(Clone, Copy)]
pub struct Selection<'a> {
    /// SWF rows with no wait time are skipped, as HPCOpt skips them.
    pub as_hpcopt: bool,
    /// Rows of other Slurm clusters are skipped.
    pub slurm_cluster: Option<&'a str>,
}

#[derive(Clone)]
pub struct TracedJob {
    pub id: JobName,
    pub submit: Timestamp,
    pub runtime: Seconds,
    pub walltime: Option<Seconds>,
    pub pods: u32,
    pub demand: u32,
    pub user: Option<u32>,
    pub project: Option<u32>,
    pub queue: Option<u32>,
    /// It goes before the pool of its queue.
    pub pool: Option<u32>,
    pub priority: Priority,
    /// Whether it may be stopped for another job, whatever its queue says.
    pub preemptible: Option<Preemptible>,
    /// If its pods must all go in one domain.
    pub within: Option<u32>,
    /// It is running already as the trace begins.
    pub is_running: bool,
    /// If its pods start one by one. `pods` is then 1.
    pub sweep: Option<Sweep>,
    /// The further components of one of Slurm's heterogeneous jobs. They start with it.
    pub components: Box<[Component]>,
}

/// Pods of another size than their job's first ones, and with an id of their own.
#[derive(Clone)]
pub struct Component {
    pub id: JobName,
    pub pods: u32,
    pub demand: u32,
}

/// A job's id: a number, or a name such as Slurm's `12_3`. Names sort by the numbers in them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct JobName(u64, Option<Box<(u64, String)>>);

impl JobName {
    pub fn parse(text: &str) -> Self {
        let mut numbers = text.split(|c: char| !c.is_ascii_digit()).filter_map(|part| part.parse().ok());
        let (first, second) = (numbers.next().unwrap_or(0), numbers.next_back().unwrap_or(0));
        Self(first, (first.to_string() != text).then(|| Box::new((second, text.into()))))
    }
}

impl std::fmt::Display for JobName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.1 {
            Some(name) => f.write_str(&name.1),
            None => self.0.fmt(f),
        }
    }
}

/// Numbers distinct values from 0.
#[derive(Clone)]
pub struct Numbering<T> {
    pub values: Vec<T>,
    numbers: HashMap<T, u32>,
}

impl<T> Default for Numbering<T> {
    fn default() -> Self {
        Self { values: Vec::new(), numbers: HashMap::new() }
    }
}

impl<T: Eq + Hash + Clone> Numbering<T> {
    pub fn number<Q: Eq + Hash + ToOwned<Owned = T> + ?Sized>(&mut self, value: &Q) -> u32
    where
        T: Borrow<Q>,
    {
        if let Some(&number) = self.numbers.get(value) {
            return number;
        }
        self.values.push(value.to_owned());
        *self.numbers.entry(value.to_owned()).or_insert(self.values.len() as u32 - 1)
    }
}

impl Trace {
    pub fn parse(text: &str, selection: Selection) -> Result<Self> {
        if let Some(objection) = foreign::objection(text) {
            bail!(objection);
        }
        let first = lines(text).map(|(_, line)| line).find(|line| !line.starts_with('#'));
        let mut trace = match first {
            None => bail!("it is empty"),
            Some(line) if line.starts_with('{') => jsonl::parse(text)?,
            Some(line) if line.contains('|') && !line.starts_with(';') => {
                sacct::parse(text, selection.slurm_cluster)?
            }
            Some(line) if !line.starts_with(|first: char| first == ';' || first.is_ascii_digit()) => {
                bail!("it is not SWF, the output of sacct -P with its | separators, or JSON Lines")
            }
            Some(_) => swf::parse(text, selection.as_hpcopt)?,
        };
        if let Some(chosen) = selection.slurm_cluster {
            ensure!(
                !trace.slurm_clusters.is_empty(),
                "--cluster needs sacct's output with the column Cluster"
            );
            let all = trace.slurm_cluster_names();
            trace.slurm_clusters.retain(|name| name == chosen);
            ensure!(!trace.slurm_clusters.is_empty(), "it has no job of the cluster {chosen}; it has {all}");
        }
        trace.jobs.sort_by(|a, b| (a.submit, &a.id).cmp(&(b.submit, &b.id)));
        Ok(trace)
    }

    pub fn slurm_cluster_names(&self) -> String {
        self.slurm_clusters.iter().map(String::as_str).collect::<Vec<_>>().join(", ")
    }

    /// Adds jobs, each after those that are submitted at the same time.
    pub fn add(&mut self, jobs: impl IntoIterator<Item = TracedJob>) {
        self.jobs.extend(jobs);
        self.jobs.sort_by_key(|job| job.submit);
    }

    fn of_hpc_machine() -> Self {
        let mut trace = Self { is_hpc: true, ..Self::default() };
        trace.demands.number(&Amounts::from([(CPU.into(), 1000)]));
        trace
    }

    pub fn skip(&mut self, cause: &'static str) {
        *self.skipped.entry(cause).or_default() += 1;
    }
}

impl TracedJob {
    /// A job of `pods` pods of the trace's first demand, of which nothing else is known.
    pub fn new(id: JobName, submit: i64, runtime: i64, walltime: Option<i64>, pods: i64) -> Result<Self> {
        for (what, seconds) in
            [("submit time", submit), ("runtime", runtime), ("walltime", walltime.unwrap_or(0))]
        {
            ensure!(
                (0..=MOST_SECONDS).contains(&seconds),
                "the {what} {seconds} is not from 0 to {MOST_SECONDS} seconds"
            );
        }
        ensure!((1..=MOST_PODS).contains(&pods), "{pods} is not from 1 to {MOST_PODS} pods or processors");
        let (submit, runtime, walltime) =
            (Timestamp(submit), Seconds(runtime), walltime.filter(|&s| s > 0).map(Seconds));
        let (user, project, queue, pool, priority, preemptible, within, is_running) = Default::default();
        Ok(Self {
            id,
            submit,
            runtime,
            walltime,
            pods: pods as u32,
            demand: 0,
            user,
            project,
            queue,
            pool,
            priority,
            preemptible,
            within,
            is_running,
            sweep: None,
            components: Box::default(),
        })
    }

    /// Makes `other` a further component. The whole job runs for as long as its longest component.
    fn join(&mut self, other: Self) {
        self.submit = self.submit.max(other.submit);
        self.runtime = self.runtime.max(other.runtime);
        self.walltime = self.walltime.zip(other.walltime).map(|(own, others)| own.max(others));
        let component = Component { id: other.id, pods: other.pods, demand: other.demand };
        self.components = std::mem::take(&mut self.components).into_iter().chain([component]).collect();
    }

    /// Makes it a sweep of `completions` pods in all, of which at most its present number run at once.
    pub fn into_sweep(self, completions: i64) -> Result<Self> {
        ensure!(
            (1..=MOST_COMPLETIONS).contains(&completions),
            "{completions} is not from 1 to {MOST_COMPLETIONS} completions"
        );
        let completions = completions as u32;
        Ok(Self {
            pods: 1,
            sweep: Some(Sweep { parallelism: self.pods.min(completions), completions }),
            ..self
        })
    }
}

/// The lines that are not blank, trimmed, with their numbers.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    // DOS ends a file with Ctrl-Z.
    (1..).zip(text.trim_end_matches('\x1a').lines().map(str::trim_ascii)).filter(|(_, line)| !line.is_empty())
}

fn check_length(row_bytes: usize) -> Result<()> {
    ensure!(
        row_bytes <= LONGEST_ROW,
        "it is longer than {} MiB, which is the limit for a row",
        LONGEST_ROW >> 20
    );
    Ok(())
}
