//! What looks like a mistake in a trace.

use std::collections::BTreeSet;

use thorq_crds::names;
use thorq_crds::projects::Projects;
use thorq_crds::requests::{self, Amounts};
use thorq_engine::replay::Scenario;
use thorq_policy::ProjectId;

use super::site::{Site, project_of};
use crate::trace::{JobName, Trace};

/// How many missing resources are named.
const MOST_NAMED: usize = 20;

pub fn doubts(
    trace: &Trace,
    site: &Site,
    projects: &Projects,
    scenario: &Scenario,
    ids: &[JobName],
) -> Vec<String> {
    let mut sorted: Vec<_> = ids.iter().collect();
    sorted.sort_unstable();
    let repeats: Vec<_> = sorted.windows(2).filter(|pair| pair[0] == pair[1]).collect();
    let repeated = repeats.first().map(|first| {
        format!("{} with the id of an earlier job, such as {}: all were replayed.", repeats.len(), first[0])
    });
    let free = scenario.jobs.iter().filter(|job| job.cpus.0 == 0).count();
    let free = (free > 0).then(|| format!("{free} with no cpu in their requests: they take none."));
    let asked: BTreeSet<_> = trace.demands.values.iter().flat_map(Amounts::keys).collect();
    let uncounted = asked.iter().find(|name| site.cpus_only && requests::is_extended(name)).map(|name| {
        format!("Jobs ask for {name}, which is not counted: only CPUs are, unless --manifests has Nodes.")
    });
    let lacking = asked
        .into_iter()
        .filter(|name| !site.cpus_only && site.nodes.iter().all(|node| !node.allocatable.contains_key(*name)))
        .take(MOST_NAMED)
        .map(|name| format!("No node has the resource {name}."));
    let ignored =
        trace.unknown_fields.iter().map(|name| format!("The field {name} is unknown, and was ignored."));
    let is_stray = |name: &&String| {
        projects.all.len() > 1 && project_of(projects, name) == ProjectId(0) && *name != names::DEFAULT
    };
    let strays: Vec<_> = trace.projects.values.iter().filter(is_stray).collect();
    let strays = strays.first().map(|first| {
        format!("{} projects have no ProjectShare, such as {first}: they count as default.", strays.len())
    });
    let unkept = projects
        .all
        .iter()
        .map(|project| (&project.name, project.feasibility()))
        .filter(|(_, said)| !said.ready);
    let unkept = unkept.map(|(name, said)| format!("Project {name}: {}.", said.message));
    let merged = (trace.slurm_clusters.len() > 1).then(|| {
        let names = trace.slurm_cluster_names();
        format!("The jobs of several clusters were merged ({names}): --cluster NAME takes those of one.")
    });
    let mut levels = scenario.pools.iter().flat_map(|pool| &pool.topology).peekable();
    let flat = (!trace.withins.values.is_empty() && levels.peek().is_none())
        .then(|| "Jobs have within, which made no difference: no pool has a topology.".to_owned());
    let unlabelled = levels
        .find(|level| level.domains().iter().all(|domain| domain.name.is_none()))
        .map(|level| format!("No node has the label {}, which a pool's topology lists.", level.label()));
    merged
        .into_iter()
        .chain(flat)
        .chain(unlabelled)
        .chain(repeated)
        .chain(free)
        .chain(uncounted)
        .chain(lacking)
        .chain(ignored)
        .chain(strays)
        .chain(unkept)
        .collect()
}
