//! What each job of a chain of 1,000 dependencies costs, beside each of a chain of 100. The first 100 jobs of
//! each chain are run, which is when the longer has most jobs held.

use std::sync::Arc;
use std::time::{Duration, Instant};

use thorq_e2e::harness::{Cluster, Site, wait_until};

const RUN: u32 = 100;

/// For each job.
struct Cost {
    time: Duration,
    cpu: Duration,
    writes: f64,
    /// Of `thorq queue`, which gives every job of the chain its expected start.
    listing: Duration,
}

/// The CPU time that the operator and the extender have used.
fn cpu_time(cluster: &Cluster) -> Duration {
    let of_process = |component| {
        let threads = std::fs::read_dir(format!("/proc/{}/task", cluster.pid(component))).unwrap();
        let of_thread = |thread: std::fs::DirEntry| {
            std::fs::read_to_string(thread.path().join("schedstat")).ok()?.split(' ').next()?.parse().ok()
        };
        threads.flatten().filter_map(of_thread).map(Duration::from_nanos).sum::<Duration>()
    };
    of_process("operator") + of_process("extender")
}

fn measure(length: u32) -> Cost {
    let site = Site::new(Arc::new(Cluster::start(env!("CARGO_BIN_EXE_thorq-local"), 0)), "bench", &[]);
    site.add_node(1, 8, "metadata: {labels: {local.thorq.dev/simulated: 'true'}}");
    let jobs = "/apis/batch/v1/namespaces/bench/jobs";
    let submit = |nth: u32| {
        let after = format!("link-{}", nth - 1);
        let job =
            site.job(&format!("link-{nth}"), 1, 8).annotation("after", &after).simulated("seconds", "0");
        site.cluster.post(jobs, job.spec("ttlSecondsAfterFinished: 0").manifest());
    };
    (1..length).for_each(submit);
    wait_until("each job to be told why it waits", || {
        site.list("events?fieldSelector=reason%3DWaiting").len() + 1 >= length as usize
    });

    site.job("link-0", 1, 8).spec("ttlSecondsAfterFinished: 0").simulated("seconds", "3").run();
    let began = Instant::now();
    let rows = site.report("queue");
    let listing = began.elapsed() / length;
    let known = rows.as_array().unwrap().iter().filter(|row| row["expectedStart"].is_string()).count();
    assert_eq!(known + 1, length as usize, "each job has its expected start");

    let (cpu, writes, began) = (cpu_time(&site.cluster), site.cluster.writes().len(), Instant::now());
    for nth in 0..RUN {
        wait_until("the next job to go", || site.cluster.get(&format!("{jobs}/link-{nth}")).is_null());
    }
    let (time, cpu) = (began.elapsed() / RUN, (cpu_time(&site.cluster) - cpu) / RUN);
    let writes = (site.cluster.writes().len() - writes) as f64 / f64::from(RUN);

    Cost { time, cpu, writes, listing }
}

fn main() {
    println!("A chain of Jobs that take no time; for each job:");
    for length in [100, 1000] {
        let Cost { time, cpu, writes, listing } = measure(length);
        println!(
            "  of {length:>4}: {time:.2?} in all, {cpu:.2?} of thorq's CPU, {writes:.1} writes, {listing:.2?} of `thorq queue`"
        );
    }
    println!("  (target: no more for each job of the longer chain)");
}
