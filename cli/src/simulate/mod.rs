//! What `replay` and `forecast` have in common: from a trace and manifests to the engine's scenario.

mod doubts;
mod live;
mod scenario;
mod site;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
pub use live::LiveSite;
pub use scenario::{Admitted, admit, pod_price};
pub use site::Site;
use thorq_crds::walltime;
use thorq_crds::weights::Weights;
use thorq_engine::registry::{Registry, Scheduler};
use thorq_policy::Seconds;

use crate::trace::{Selection, Trace};
use crate::{input, usage};

/// What a trace is run on.
#[derive(clap::Args)]
pub struct SiteArgs {
    /// Use one node of so many CPUs [default: the trace's MaxProcs]
    #[arg(long, global = true, value_name = "CPUS", value_parser = clap::value_parser!(u32).range(1..))]
    pub capacity: Option<u32>,
    /// YAML of the Nodes, WorkerPools, ThorQueues and ProjectShares to use [default: those that thorq history wrote]
    #[arg(long, global = true, value_name = "FILE")]
    pub manifests: Option<PathBuf>,
    /// Of sacct's output for several Slurm clusters, take the jobs of this one alone
    #[arg(long = "cluster", global = true, value_name = "NAME")]
    slurm_cluster: Option<String>,
    /// What projects' usage is averaged over [default: as in their statuses, else 7d]
    #[arg(long, global = true, value_name = "TIME", value_parser = walltime::parse)]
    window: Option<Seconds>,
    /// The compute units in each resource [default: as in the statuses, else cpu=1,accelerator=10]
    #[arg(long, global = true, value_name = "NAME=UNITS,...")]
    weights: Option<Weights>,
}

impl SiteArgs {
    /// With `as_hpcopt`, SWF rows with no wait time are skipped too.
    pub fn load(&self, path: &Path, as_hpcopt: bool) -> Result<(Trace, Site)> {
        let selection = Selection { as_hpcopt, slurm_cluster: self.slurm_cluster.as_deref() };
        let trace = Trace::parse(&input::text(path, input::TRACE)?, selection).context(input::name(path))?;
        let cpus = || {
            let unknown = "the machine's size is not known; give --capacity, or --manifests with Nodes";
            self.capacity.or(trace.max_procs).context(unknown)
        };
        let site = match (&self.manifests, &trace.cluster) {
            (None, Some(own)) if self.capacity.is_none() => {
                Site::read(own, cpus).with_context(|| format!("the cluster in {}", input::name(path)))?
            }
            (Some(path), _) => {
                Site::read(&input::text(path, input::YAML)?, cpus).context(input::name(path))?
            }
            (None, _) => Site::read("", cpus)?,
        };
        if self.capacity.is_some() && !site.cpus_only {
            return Err(usage(
                "--capacity and the Nodes in --manifests both give the machine's size; leave one out",
            ));
        }
        Ok((trace, self.adjust(site)))
    }

    pub fn adjust(&self, mut site: Site) -> Site {
        site.accounting.window = self.window.unwrap_or(site.accounting.window);
        site.accounting.weights = self.weights.clone().unwrap_or(site.accounting.weights);
        site
    }
}

pub fn find_policy(registry: &Registry, id: &str) -> Result<Scheduler> {
    registry
        .find(id)
        .with_context(|| format!("there is no policy {id}; use one of: {}", registry.ids().join(", ")))
}
