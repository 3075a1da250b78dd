//! How soon the dashboard answers on a large, full cluster with a deep queue, beside a small one.

use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use thorq_e2e::harness::{Cluster, Dashboard, Site};

const TARGET: Duration = Duration::from_secs(1);
const ROUNDS: usize = 15;
const CLIENTS: usize = 8;

/// Each page, and something that it shows only if it has its data.
const PAGES: [(&str, &str); 11] = [
    ("", "GPUs taken"),
    ("jobs", "1 to 50 of"),
    ("jobs?search=waiting-99+bench", "waiting-99<"),
    ("jobs?sort=job&order=descending&page=12", "551 to 600 of"),
    ("job?namespace=bench&name=waiting-99", "Expected start"),
    ("timeline", "class=\"running\""),
    ("timeline?lanes=rack&length=1d", "class=\"expected\""),
    ("timeline?lanes=nodes&resource=memory", "class=\"running\""),
    ("projects", "Average usage"),
    ("finished", "No such job has finished"),
    ("cost", "Cost by day"),
];

/// Does `work` for each number below `count`, on several threads.
fn in_parallel(count: usize, work: impl Fn(usize) + Sync) {
    std::thread::scope(|scope| {
        for first in 0..CLIENTS {
            let work = &work;
            scope.spawn(move || (first..count).step_by(CLIENTS).for_each(work));
        }
    });
}

/// Filling a large cluster takes longer than a test would wait.
fn wait_long(mut is_done: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_done() {
        assert!(began.elapsed() < Duration::from_secs(1200), "gave up waiting");
        sleep(Duration::from_secs(1));
    }
}

/// Racks have 20 nodes and blocks 200, and each tenth rack has GPUs. Gangs of 10 fill the nodes, and the waiting
/// jobs are suspended. Accounting is on.
fn full_site(nodes: usize, waiting: usize) -> Site {
    let cluster = Cluster::start(env!("CARGO_BIN_EXE_thorq-local"), 0);
    let site = Site::new(Arc::new(cluster), "bench", &[]);
    site.edit("workerpools", "topology: [block, rack]");
    site.edit("thorqueues", "workers: 100, worker: {cpus: 16}");
    in_parallel(nodes, |nth| {
        let (block, rack) = (nth / 200, nth / 20);
        let gpus = if rack % 10 == 0 { ", status: {allocatable: {a.io/gpu: '8'}}" } else { "" };
        site.add_node(
            nth as u32,
            16,
            &format!("metadata: {{labels: {{block: b{block}, rack: r{rack}}}}}{gpus}"),
        );
    });
    let submit = |name: String, pods, nth: usize| {
        let job = site.job(&name, pods, 16).annotation("walltime", &format!("{}m", 120 + nth * 7 % 240));
        site.cluster.post("/apis/batch/v1/namespaces/bench/jobs", job.manifest());
    };
    in_parallel(nodes / 10, |nth| submit(format!("running-{nth}"), 10, nth));
    wait_long(|| {
        site.kubectl("get pods --field-selector spec.nodeName!= -o name").unwrap().lines().count() == nodes
    });
    site.edit("thorqueues", "waitAs: Suspended");
    in_parallel(waiting, |nth| submit(format!("waiting-{nth}"), [1, 2, 1, 10][nth % 4], nth));
    site
}

struct Figures {
    /// From the start of the command until it lists every job.
    start: Duration,
    /// The median and the longest time of each page.
    pages: Vec<(Duration, Duration)>,
    /// The greatest age of the plan on the timeline.
    oldest_plan: SignedDuration,
    megabytes: u64,
    queue_command: Duration,
}

/// That of the data on a page.
fn age_of(html: &str) -> SignedDuration {
    let (_, rest) = html.split_once("as of ").unwrap();
    let (time, _) = rest.split_once(" UTC").unwrap();
    Timestamp::now().duration_since(format!("{time}Z").parse().unwrap())
}

fn measure(nodes: usize, waiting: usize) -> Figures {
    let site = full_site(nodes, waiting);
    let (began, jobs) = (Instant::now(), nodes / 10 + waiting);
    let dashboard = Dashboard::start(&site.cluster, &[]);
    wait_long(|| dashboard.get("jobs").unwrap().contains(&format!("of {jobs} jobs")));
    let start = began.elapsed();
    PAGES.iter().for_each(|(page, expected)| wait_long(|| dashboard.get(page).unwrap().contains(expected)));

    // The rounds last long enough for the plan to be read again several times meanwhile.
    let (mut times, mut oldest_plan) = (vec![Vec::new(); PAGES.len()], SignedDuration::ZERO);
    for _ in 0..ROUNDS {
        for ((page, expected), times) in PAGES.iter().zip(&mut times) {
            let began = Instant::now();
            let html = dashboard.get(page).unwrap();
            times.push(began.elapsed());
            assert!(html.contains(expected), "{page}: {html}");
            if page.starts_with("timeline") {
                oldest_plan = oldest_plan.max(age_of(&html));
            }
            sleep(Duration::from_millis(400));
        }
    }
    times.iter_mut().for_each(|times| times.sort());
    let status = std::fs::read_to_string(format!("/proc/{}/status", dashboard.server.0.id())).unwrap();
    let peak = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse::<u64>().ok());
    drop(dashboard);
    let began = Instant::now();
    site.thorq("queue -A").unwrap();
    let pages = times.iter().map(|times| (times[ROUNDS / 2], times[ROUNDS - 1])).collect();
    Figures { start, pages, oldest_plan, megabytes: peak.unwrap() / 1000, queue_command: began.elapsed() }
}

fn main() {
    let (small, large) = (measure(50, 1000), measure(5000, 100_000));
    println!("The dashboard with 5,000 nodes and 100,000 Jobs waiting. Baseline, in brackets: 50 and 1,000");
    for (((page, _), (median, longest)), (small_median, small_longest)) in
        PAGES.iter().zip(large.pages).zip(small.pages)
    {
        println!(
            "  /{page}: median {median:.0?} ({small_median:.0?}), longest {longest:.0?} ({small_longest:.0?}) (target {TARGET:?}: {})",
            if longest < TARGET { "met" } else { "MISSED" }
        );
    }
    println!("  it lists every job {:.1?} ({:.1?}) after its start", large.start, small.start);
    println!(
        "  the plan was at most {} s old ({})",
        large.oldest_plan.as_secs(),
        small.oldest_plan.as_secs()
    );
    println!("  its peak memory: {} MB ({})", large.megabytes, small.megabytes);
    println!("  thorq queue -A takes {:.1?} ({:.1?})", large.queue_command, small.queue_command);
}
