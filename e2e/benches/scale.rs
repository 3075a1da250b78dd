//! Bursts of jobs beside the default kube-scheduler alone, and what a deep queue costs.

use std::collections::HashSet;
use std::sync::Arc;
use std::thread::{Scope, sleep};
use std::time::{Duration, Instant};

use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::runtime::watcher::Config;
use serde_json::Value;
use thorq_e2e::harness::{Cluster, Site, wait_until};
use thorq_runtime::watch::{Change, watch};

const SERVERS: [&str; 2] = ["operator", "extender"];

/// On a new cluster, with nodes that no kubelet looks after. As in the chart, accounting is off, unless
/// `THORQ_ACCOUNTING` is set.
fn site(nodes: usize) -> Site {
    let accounting = format!("accounting.enabled={}", std::env::var_os("THORQ_ACCOUNTING").is_some());
    let cluster = Cluster::start_with(env!("CARGO_BIN_EXE_thorq-local"), 0, &[&accounting]);
    let site = Site::new(Arc::new(cluster), "bench", &vec![16; nodes]);
    site.edit("thorqueues", "workers: 100, worker: {cpus: 16}");
    site
}

fn verdict(is_met: bool) -> &'static str {
    if is_met { "met" } else { "MISSED" }
}

/// Eight clients submit.
fn post_all<'scope>(site: &'scope Site, jobs: &'scope [Value], scope: &'scope Scope<'scope, '_>) {
    for part in jobs.chunks(jobs.len().div_ceil(8)) {
        scope.spawn(move || {
            part.iter().for_each(|job| drop(site.cluster.post("/apis/batch/v1/namespaces/bench/jobs", job)))
        });
    }
}

/// From the first submission until `pods` of the pods that `wanted` selects exist.
fn submit(site: &Site, jobs: &[Value], pods: usize, wanted: Config) -> Duration {
    let api = Api::<kube::core::PartialObjectMeta<Pod>>::namespaced(site.cluster.client.clone(), &site.name);
    let mut changes = watch(api, wanted, |_| Some(()));
    site.cluster.runtime.block_on(changes.next());
    let (began, mut seen) = (Instant::now(), HashSet::new());
    std::thread::scope(|scope| {
        post_all(site, jobs, scope);
        while seen.len() < pods {
            if let Some(Change::Set(key, _)) = site.cluster.runtime.block_on(changes.next()) {
                seen.insert(key);
            }
        }
    });
    began.elapsed()
}

fn burst(jobs: usize, pods: u32, is_queued: bool) -> Duration {
    let (site, labels) = (site(200), if is_queued { "" } else { "labels: null" });
    let job = |nth| site.job(&format!("job-{nth}"), pods, 1).metadata(labels).manifest().clone();
    let manifests: Vec<_> = (0..jobs).map(job).collect();
    submit(&site, &manifests, jobs * pods as usize, Config::default().fields("spec.nodeName!="))
}

/// One pair of runs is too noisy to judge by, so it reports the middle one of three.
fn compare_bursts(jobs: usize, pods: u32) {
    let times = |[alone, queued]: &[Duration; 2]| queued.div_duration_f64(*alone);
    let mut pairs = [(); 3].map(|()| [false, true].map(|is_queued| burst(jobs, pods, is_queued)));
    pairs.sort_by(|one, other| times(one).total_cmp(&times(other)));
    let ([alone, queued], [least, middle, most]) = (pairs[1], pairs.each_ref().map(times));
    println!(
        "{jobs} Jobs of {pods} on 200 nodes: bound in {queued:.1?}, {middle:.2} times ({least:.2} to {most:.2}; target 1.5: {}). \
         Baseline: the default kube-scheduler takes {alone:.1?}",
        verdict(middle <= 1.5)
    );
}

/// The megabytes and the CPU-seconds so far of both servers.
fn usage(site: &Site) -> (f64, f64) {
    let of = |server| {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", site.cluster.pid(server))).unwrap();
        let field = |nth: usize| stat.split(' ').nth(nth - 1).unwrap().parse::<f64>().unwrap();
        (field(24) * 4096.0 / 1e6, (field(14) + field(15)) / 100.0)
    };
    SERVERS.map(of).into_iter().fold((0.0, 0.0), |sum, each| (sum.0 + each.0, sum.1 + each.1))
}

/// The megabytes of both servers, and the part of a CPU that they use over 20 seconds.
fn idle_usage(site: &Site) -> (f64, f64) {
    let (_, before) = usage(site);
    sleep(Duration::from_secs(20));
    let (megabytes, after) = usage(site);
    (megabytes, (after - before) / 20.0)
}

/// Waits until thorq writes nothing but its leases and ledgers, and returns its other writes so far.
fn settle(site: &Site) -> usize {
    let is_periodic = |write: &&Value| {
        ["leases", "projectshares"].contains(&write["objectRef"]["resource"].as_str().unwrap())
    };
    let writes = || site.cluster.writes().iter().filter(|write| !is_periodic(write)).count();
    // The events of a deep queue are paced, and take longer than a test would wait.
    let mut last = 0;
    loop {
        sleep(Duration::from_secs(4));
        if std::mem::replace(&mut last, writes()) == last {
            return last;
        }
    }
}

/// Returns the megabytes, the part of a CPU while idle, the start of an urgent job, and the writes
/// that one job's end causes. A node of 16 CPUs has one free; jobs of 10 pods of 8 wait.
fn deep_queue(pods: usize) -> (f64, f64, Duration, usize) {
    let site = site(5);
    site.job("running", 4, 16).run();
    site.job("ending", 1, 15).run();
    let job = |nth| site.job(&format!("job-{nth}"), 10, 8).manifest().clone();
    submit(
        &site,
        &(0..pods / 10).map(job).collect::<Vec<_>>(),
        pods,
        Config::default().fields("spec.nodeName="),
    );
    settle(&site);
    let (megabytes, cpu) = idle_usage(&site);
    let urgent = site.job("urgent", 1, 1).label("priority", "highest");
    let start = submit(
        &site,
        &[urgent.manifest().clone()],
        1,
        Config::default().labels("job=urgent").fields("spec.nodeName!="),
    );
    let before_the_end = settle(&site);
    site.finish("ending");
    (megabytes, cpu, start, settle(&site) - before_the_end)
}

fn report_deep_queue() {
    let (few, many) = (deep_queue(100), deep_queue(10_000));
    println!("With 10,000 pods waiting. Baseline, in brackets: with 100");
    println!(
        "  memory of both servers: {:.0} MB ({:.0}) (target 150: {})",
        many.0,
        few.0,
        verdict(many.0 < 150.0)
    );
    println!(
        "  CPU while idle: {:.2}% of a core ({:.2}%) (target 1%: {})",
        100.0 * many.1,
        100.0 * few.1,
        verdict(many.1 < 0.01)
    );
    println!(
        "  an urgent job is bound in {:.0?} ({:.0?}) (target 1s: {})",
        many.2,
        few.2,
        verdict(many.2.as_secs() == 0)
    );
    println!(
        "  writes for one job's end: {} ({}) (target no more: {})",
        many.3,
        few.3,
        verdict(many.3 <= few.3)
    );
}

/// Returns the megabytes, the part of a CPU while idle, and the number of pods, with so many gangs of 64
/// waiting suspended behind a job that fills the pool.
fn suspended_gangs(gangs: usize) -> (f64, f64, usize) {
    let site = site(8);
    site.job("running", 8, 16).run();
    site.edit("thorqueues", "waitAs: Suspended");
    let jobs: Vec<_> =
        (0..gangs).map(|nth| site.job(&format!("job-{nth}"), 64, 1).manifest().clone()).collect();
    std::thread::scope(|scope| post_all(&site, &jobs, scope));
    wait_until("every gang to be queued", || site.report("queue").as_array().unwrap().len() == gangs + 1);
    // An answer needs copies of the queue, and the allocator keeps some of that memory.
    (0..10).for_each(|_| drop(site.report("queue")));
    settle(&site);
    let (megabytes, cpu) = idle_usage(&site);
    (megabytes, cpu, site.list("pods").len() - 8)
}

fn report_suspended_gangs() {
    let (few, many) = (suspended_gangs(100), suspended_gangs(10_000));
    println!("With 10,000 gangs of 64 waiting suspended. Baseline, in brackets: with 100");
    println!("  their pods: {} ({}) (target 0: {})", many.2, few.2, verdict(many.2 == 0));
    println!(
        "  memory of both servers: {:.0} MB ({:.0}) (target 150: {})",
        many.0,
        few.0,
        verdict(many.0 < 150.0)
    );
    println!("  CPU while idle: {:.2}% of a core ({:.2}%)", 100.0 * many.1, 100.0 * few.1);
}

/// An argument chooses one part: `bursts`, `pods` or `suspended`.
fn main() {
    let chosen = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let is_chosen = |part| chosen.as_deref().is_none_or(|chosen| chosen == part);
    if is_chosen("bursts") {
        compare_bursts(1000, 1);
        compare_bursts(50, 40);
    }
    if is_chosen("pods") {
        report_deep_queue();
    }
    if is_chosen("suspended") {
        report_suspended_gangs();
    }
}
