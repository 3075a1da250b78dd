//! Slurm's `sacct -P` output, read by its header row.

mod rows;
mod values;

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, ensure};
use thorq_crds::requests::{Amounts, CPU, MEMORY};

use self::rows::Row;
use self::values::{Tres, count, duration, gpus_in_gres, time, tres};
use super::{GPU, JobName, Trace, TracedJob, check_length, lines};

pub const ADVICE: &str = "use sacct -P -X -a -S 2026-01-01 \
    -o JobID,User,Account,Submit,Eligible,Start,End,Elapsed,Timelimit,NCPUS,AllocTRES,State, without -n";
/// sacct has about 120.
const MOST_COLUMNS: usize = 500;
/// Slurm's own limit for a heterogeneous job.
const MOST_COMPONENTS: usize = 128;

/// With a `cluster`, the rows of others are skipped.
pub fn parse(text: &str, cluster: Option<&str>) -> Result<Trace> {
    let mut lines = lines(text);
    let (_, heading) = lines.find(|(_, line)| !line.starts_with('#')).unwrap_or_default();
    check_length(heading.len()).context("its first line")?;
    let header: Vec<_> = heading.split('|').map(|name| name.trim().to_lowercase()).collect();
    ensure!(header.len() <= MOST_COLUMNS, "it has more than {MOST_COLUMNS} columns, which is the limit");
    let has = |names: &[&str]| names.iter().any(|name| header.iter().any(|each| each == name));
    ensure!(
        has(&["jobid", "jobidraw"]),
        "it looks like sacct's output, but has no header row with JobID; {ADVICE}"
    );
    ensure!(has(&["submit"]), "it has no column Submit; {ADVICE}");
    ensure!(
        has(&["elapsedraw", "elapsed"]) || has(&["start"]) && has(&["end"]),
        "it has no column Elapsed; {ADVICE}"
    );
    ensure!(has(&["alloccpus", "ncpus", "reqcpus"]), "it has no column NCPUS; {ADVICE}");

    let mut trace = Trace::of_hpc_machine();
    // By its cluster and its id, the place of each heterogeneous job and the components seen of it.
    let mut heterogeneous: HashMap<[String; 2], (usize, HashSet<String>)> = HashMap::new();
    // Outputs that were joined have the header again.
    rows::for_each(lines.filter(|(_, line)| *line != heading), &header, |row| {
        if let Some(own) = row.known("cluster") {
            if !trace.slurm_clusters.contains(own) {
                trace.slurm_clusters.insert(own.into());
            }
            if cluster.is_some_and(|chosen| chosen != own) {
                trace.skip("of another cluster");
                return Ok(());
            }
        }
        let Some(job) = row.job(&mut trace)? else { return Ok(()) };
        if let Some((id, component)) = row.cell("jobid").and_then(|id| id.split_once('+')) {
            let key = [row.cell("cluster").unwrap_or_default(), id].map(str::to_owned);
            let (place, seen) = heterogeneous.entry(key).or_insert((trace.jobs.len(), HashSet::new()));
            // A job that was requeued is listed again.
            if !seen.insert(component.into()) {
                (*place, *seen) = (trace.jobs.len(), [component.into()].into());
            }
            if let Some(first) = trace.jobs.get_mut(*place) {
                ensure!(
                    first.components.len() + 1 < MOST_COMPONENTS,
                    "job {id} has more than {MOST_COMPONENTS} components"
                );
                first.join(job);
                return Ok(());
            }
        }
        trace.jobs.push(job);
        Ok(())
    })?;
    Ok(trace)
}

impl Row<'_> {
    /// None if the row is skipped.
    fn job(&self, trace: &mut Trace) -> Result<Option<TracedJob>> {
        let id = self.known("jobid").or(self.known("jobidraw")).context("it has no JobID")?;
        if id.contains('.') {
            trace.skip("a step of a job, not a job");
            return Ok(None);
        }
        let (submit, start, end) =
            (self.value("submit", time)?, self.value("start", time)?, self.value("end", time)?);
        let elapsed = self.value("elapsedraw", count)?.or(self.value("elapsed", duration)?);
        let runtime = elapsed.or(end.zip(start).map(|(end, start)| end.saturating_sub(start)));
        let allocated = self.value("alloccpus", count)?.or(self.value("ncpus", count)?);
        if allocated == Some(0) || self.never_started(runtime) || self.has_not_ended() {
            trace.skip("never started, or not yet ended");
            return Ok(None);
        }
        let (submit, runtime) = (submit.context("it has no Submit")?, runtime.context("it has no Elapsed")?);
        // Until then it waited for another job, a date or its user, and not for the machine.
        let eligible = self.value("eligible", time)?.map(|eligible| eligible.min(start.unwrap_or(eligible)));
        let arrival = submit.max(eligible.unwrap_or(submit));
        let cpus = allocated.or(self.value("reqcpus", count)?).context("it has no number of CPUs")?;
        let minutes = self.value("timelimitraw", count)?.map(|minutes| minutes.saturating_mul(60));
        let walltime = minutes.or(self.value("timelimit", duration)?);
        let had = self.resources()?;
        let pods = pod_count(cpus, &had);
        let job = TracedJob::new(JobName::parse(id), arrival, runtime, walltime, pods)?;
        let totals = [(CPU, cpus.saturating_mul(1000)), (MEMORY, had.memory), (GPU, had.gpus)];
        let each = totals.into_iter().filter(|(_, total)| *total >= pods);
        let demand = trace
            .demands
            .number(&each.map(|(name, total)| (name.to_owned(), total / pods)).collect::<Amounts>());
        let user = self.known("user").or(self.known("uid")).map(|name| trace.users.number(name));
        let project = self.known("account").map(|name| trace.projects.number(name));
        Ok(Some(TracedJob { demand, user, project, ..job }))
    }

    fn resources(&self) -> Result<Tres> {
        let listed = self.value("alloctres", tres)?.or(self.value("reqtres", tres)?).unwrap_or_default();
        let in_gres = self.known("allocgres").or(self.known("reqgres")).map_or(0, gpus_in_gres);
        let gpus = listed.gpus.max(in_gres);
        let nodes = listed.nodes.or(self.value("allocnodes", count)?).or(self.cell("nnodes").and_then(count));
        Ok(Tres { gpus, nodes, ..listed })
    }

    /// Whether the output has this column, and this row has nothing in it.
    fn lacks(&self, column: &str) -> bool {
        self.cell(column).is_some() && self.known(column).is_none()
    }

    /// sacct may cut a state short, and end it with `+`.
    fn has_state(&self, beginnings: &[&str]) -> bool {
        self.cell("state")
            .is_some_and(|state| beginnings.iter().any(|beginning| state.starts_with(beginning)))
    }

    /// Before Slurm 22.05, a job that is cancelled while it waits gets its end for a start, and
    /// shows the CPUs that it asked for as allocated.
    fn never_started(&self, runtime: Option<i64>) -> bool {
        if self.lacks("start") || self.has_state(&["PENDING", "REVOKED"]) {
            return true;
        }
        match self.known("nodelist") {
            Some(nodes) => nodes.starts_with("None assigned"),
            None => {
                // With nothing to tell by, a job that took no time is likelier not to have run.
                let is_untold = self.cell("state").is_none() && self.known("alloctres").is_none();
                runtime == Some(0)
                    && (is_untold || self.lacks("alloctres") || self.has_state(&["CANCELLED", "DEADLINE"]))
            }
        }
    }

    fn has_not_ended(&self) -> bool {
        self.lacks("end") || self.has_state(&["RUNNING", "SUSPENDED"])
    }
}

/// A job of CPUs alone may be spread in any way. GPUs stay together as they were on its nodes.
fn pod_count(cpus: i64, had: &Tres) -> i64 {
    match had.nodes {
        _ if had.gpus <= 0 => cpus,
        Some(nodes @ 1..) if had.gpus % nodes == 0 => nodes,
        _ => had.gpus,
    }
}
