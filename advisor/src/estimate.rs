//! The model: how a run would go on another queue.

use crate::units::{Bytes, format_time};
use crate::{Estimate, Outcome, Queue, Run, Subgraph};

/// An ordinary container needs this much more than its peak working set.
const HEADROOM: f64 = 1.15;

/// The run as it was measured.
pub(crate) fn as_it_ran(run: &Run) -> Estimate {
    let seconds = run.usage.seconds() * run.rounds;
    let objection = out_of_memory(run, &run.ran_on);
    Estimate {
        queue: run.ran_on.name.clone(),
        workers: run.workers,
        feasible: objection.is_none(),
        spills: run.spilled(),
        seconds,
        cost: run.cost_on(&run.ran_on, run.workers, seconds),
        objection,
    }
}

/// The run as it would go on `queue`.
pub(crate) fn on_queue(run: &Run, queue: &Queue) -> Estimate {
    let workers = run.workers_on(queue);
    let scale = if run.scales() { f64::from(run.workers) / f64::from(workers) } else { 1.0 };
    let (mut round, mut spills, mut memory, mut disk) = (0.0, false, 0f64, 0f64);
    for subgraph in timed(run) {
        let rows = subgraph.memory.unwrap_or_default().as_f64() * scale;
        let spilled = subgraph.temp_disk.as_f64() * scale;
        let overflow = if run.usage.can_spill { (rows - queue.row_memory.as_f64()).max(0.0) } else { 0.0 };
        // The measured time of a subgraph that spilled has the penalty in it already.
        let penalty = if overflow > 0.0 && spilled == 0.0 { queue.spill_penalty } else { 1.0 };
        round += seconds(run, subgraph, queue, scale) * penalty;
        spills |= run.usage.can_spill && rows + spilled > queue.row_memory.as_f64();
        memory = memory.max(rows);
        disk = disk.max((subgraph.ephemeral_disk.as_f64() * scale).max(spilled) + overflow);
    }
    let objection = obstacle(run, queue, &Demand { workers, memory, disk, pod_seconds: round });
    let seconds = round * run.rounds;
    let (feasible, cost) = (objection.is_none(), run.cost_on(queue, workers, seconds));
    Estimate { queue: queue.name.clone(), workers, feasible, spills, seconds, cost, objection }
}

/// The part of the run in which its workers waited.
pub(crate) fn blocked_fraction(run: &Run) -> f64 {
    let blocked: f64 = timed(run).map(|each| each.elapsed.as_secs_f64() - Load::of(run, each).busy).sum();
    blocked / run.usage.seconds()
}

/// The subgraphs that took any time.
pub(crate) fn timed(run: &Run) -> impl Iterator<Item = &Subgraph> {
    run.usage.subgraphs.iter().filter(|subgraph| !subgraph.elapsed.is_zero())
}

struct Load {
    threads: f64,
    /// Seconds that scale with the CPUs; the rest of the elapsed time does not.
    busy: f64,
}

impl Load {
    fn of(run: &Run, subgraph: &Subgraph) -> Self {
        let (elapsed, cpus) = (subgraph.elapsed.as_secs_f64(), run.ran_on.cpus());
        // With no figure, take it to have used every CPU, or fewer CPUs would look free of charge.
        let cpu = subgraph.cpu.map_or(elapsed * cpus, |cpu| cpu.as_secs_f64());
        let threads = (cpu / elapsed).max(1.0);
        let accelerated = !run.resources.is_empty();
        Self { threads, busy: if accelerated { elapsed } else { elapsed.min(cpu / threads.min(cpus)) } }
    }
}

fn seconds(run: &Run, subgraph: &Subgraph, queue: &Queue, scale: f64) -> f64 {
    let Load { threads, busy } = Load::of(run, subgraph);
    let blocked = subgraph.elapsed.as_secs_f64() - busy;
    busy * scale * threads.min(run.ran_on.cpus()) / threads.min(queue.cpus()) + blocked
}

/// What the run would ask of a queue. Memory and disk are one worker's.
struct Demand {
    workers: u32,
    memory: f64,
    disk: f64,
    pod_seconds: f64,
}

/// Why the run could not go on `queue`.
fn obstacle(run: &Run, queue: &Queue, demand: &Demand) -> Option<String> {
    let about = |bytes: f64| Bytes(bytes.ceil() as u64).roughly();
    let lacks = |(name, used): &(&String, &i64)| queue.resources.get(*name).is_none_or(|has| has < used);
    if run.barred_queues.contains(&queue.name) {
        Some("its pool excludes the job's project".into())
    } else if queue.preemptible && !run.ran_on.preemptible {
        Some("its jobs may be preempted".into())
    } else if let Some((name, used)) = run.resources.iter().find(lacks) {
        Some(format!("the job uses {used} {name} per worker"))
    } else if demand.workers > queue.workers {
        Some(format!("the job needs {} workers, and it has {}", demand.workers, queue.workers))
    } else if !run.usage.can_spill && demand.memory * HEADROOM > queue.memory.as_f64() {
        Some(format!(
            "the job needs {} with headroom, and it has {}",
            about(demand.memory * HEADROOM),
            queue.memory
        ))
    } else if let Some(disk) = queue.temp_disk.filter(|disk| demand.disk > disk.as_f64()) {
        Some(format!("the job needs {} of disk, and it has {disk}", about(demand.disk)))
    } else if let Some(max) = queue.max_walltime_sec.filter(|&max| demand.pod_seconds > max as f64) {
        Some(format!("its walltime.max is {}", format_time(max as u64)))
    } else {
        out_of_memory(run, queue)
    }
}

fn out_of_memory(run: &Run, queue: &Queue) -> Option<String> {
    let Outcome::OutOfMemory(had) = run.outcome else { return None };
    (queue.memory <= had).then(|| format!("the job ran out of memory with {had}"))
}
