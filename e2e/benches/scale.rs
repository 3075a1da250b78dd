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

/// How a burst's Jobs are scheduled.
#[derive(Clone, Copy, PartialEq)]
enum Mode {
    DefaultScheduler,
    WaitingAsPods,
    WaitingSuspended,
}

/// Amounts of work, each with its name.
type Work = [(&'static str, f64); 6];

/// What the API server and thorq's servers have done so far.
fn work_so_far(site: &Site) -> Work {
    let metrics = site.kubectl("get --raw /metrics").unwrap();
    let total = |name: &str, labels: &[&str]| -> f64 {
        let is_counted =
            |line: &&str| line.starts_with(name) && labels.iter().all(|label| line.contains(label));
        metrics
            .lines()
            .filter(is_counted)
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .sum()
    };
    let requests = |verb, labels| total("apiserver_request_total{", &[&format!("verb=\"{verb}\""), labels]);
    [
        ("writes", ["POST", "PUT", "PATCH", "DELETE"].map(|verb| requests(verb, "")).iter().sum()),
        ("of them patches of pods", requests("PATCH", "resource=\"pods\"")),
        ("webhook calls", total("apiserver_admission_webhook_request_total{", &[])),
        ("match conditions", total("apiserver_admission_match_condition_evaluation_seconds_count{", &[])),
        ("ms of the API server's CPU", 1000.0 * usage_of(site, "apiserver").1),
        ("ms of thorq's", 1000.0 * usage(site).1),
    ]
}

/// Its time, and its [work](work_so_far) for each pod.
fn burst(jobs: usize, pods: u32, mode: Mode) -> (Duration, Work) {
    let site = site(200);
    if mode == Mode::WaitingSuspended {
        site.edit("thorqueues", "waitAs: Suspended");
    }
    let labels = if mode == Mode::DefaultScheduler { "labels: null" } else { "" };
    let job = |nth| site.job(&format!("job-{nth}"), pods, 1).metadata(labels).manifest().clone();
    let (manifests, all_pods): (Vec<_>, _) = ((0..jobs).map(job).collect(), jobs * pods as usize);
    let before = work_so_far(&site);
    let time = submit(&site, &manifests, all_pods, Config::default().fields("spec.nodeName!="));
    let after = work_so_far(&site);
    (time, std::array::from_fn(|nth| (after[nth].0, (after[nth].1 - before[nth].1) / all_pods as f64)))
}

/// One round of runs is too noisy to judge by, so for each of `modes` it reports the middle one of three.
fn compare_bursts(jobs: usize, pods: u32, modes: &[(&str, Mode, f64)]) {
    let rounds = [(); 3].map(|()| {
        let baseline = burst(jobs, pods, Mode::DefaultScheduler);
        (baseline, modes.iter().map(|&(_, mode, _)| burst(jobs, pods, mode)).collect::<Vec<_>>())
    });
    for (nth, (name, _, target)) in modes.iter().enumerate() {
        let mut pairs = rounds
            .each_ref()
            .map(|(baseline, ours)| (ours[nth].0.div_duration_f64(baseline.0), ours[nth], *baseline));
        pairs.sort_by(|one, other| one.0.total_cmp(&other.0));
        let [(least, ..), (middle, (time, work), (alone, work_alone)), (most, ..)] = pairs;
        println!(
            "{jobs} Jobs of {pods} on 200 nodes, {name}: bound in {time:.1?}, {middle:.2} times ({least:.2} to {most:.2}; \
             target {target}: {}). Baseline: the default kube-scheduler takes {alone:.1?}",
            verdict(middle <= *target)
        );
        let figures = work
            .iter()
            .zip(work_alone)
            .map(|((what, ours), (_, alone))| format!("{ours:.2} {what} ({alone:.2})"));
        println!("  for each pod: {}", figures.collect::<Vec<_>>().join(", "));
    }
}

/// The megabytes and the CPU-seconds so far of one component.
fn usage_of(site: &Site, component: &str) -> (f64, f64) {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", site.cluster.pid(component))).unwrap();
    let field = |nth: usize| stat.split(' ').nth(nth - 1).unwrap().parse::<f64>().unwrap();
    (field(24) * 4096.0 / 1e6, (field(14) + field(15)) / 100.0)
}

/// The same of both servers.
fn usage(site: &Site) -> (f64, f64) {
    let each = SERVERS.map(|server| usage_of(site, server));
    each.into_iter().fold((0.0, 0.0), |sum, each| (sum.0 + each.0, sum.1 + each.1))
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
        "  memory of both servers: {:.0} MB ({:.0}) (target 70: {})",
        many.0,
        few.0,
        verdict(many.0 < 70.0)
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

/// The median time of `thorq queue -A`, and of listing the Jobs with kubectl, with so many waiting suspended.
fn listing(jobs: usize, pods: u32) -> [Duration; 2] {
    let site = site(8);
    site.job("running", 8, 16).run();
    site.edit("thorqueues", "waitAs: Suspended");
    let job = |nth| site.job(&format!("job-{nth}"), pods, 1).manifest().clone();
    let manifests: Vec<_> = (0..jobs).map(job).collect();
    std::thread::scope(|scope| post_all(&site, &manifests, scope));
    wait_until("every job to be queued", || site.report("queue").as_array().unwrap().len() == jobs + 1);
    wait_for_the_job_controller(&site);
    let commands: [&dyn Fn() -> _; 2] = [&|| site.thorq("queue -A"), &|| site.kubectl("get jobs -A")];
    commands.map(|command| {
        let mut times = [(); 5].map(|()| {
            // The planner rests between two copies of its state.
            sleep(Duration::from_secs(3));
            let began = Instant::now();
            assert!(command().unwrap().lines().count() > jobs);
            began.elapsed()
        });
        times.sort();
        times[2]
    })
}

/// It writes a status on each new Job, and can be minutes behind.
fn wait_for_the_job_controller(site: &Site) {
    let mut last = 0.0;
    loop {
        sleep(Duration::from_secs(2));
        let (_, so_far) = usage_of(site, "controller-manager");
        if so_far - std::mem::replace(&mut last, so_far) < 0.05 {
            return;
        }
    }
}

fn report_listing(jobs: usize, pods: u32) {
    let [ours, kubectl] = listing(jobs, pods);
    println!(
        "thorq queue -A with {jobs} Jobs of {pods} waiting: {ours:.2?} (target 2s: {}). Baseline: kubectl get jobs -A takes {kubectl:.2?}",
        verdict(ours.as_secs() < 2)
    );
}

/// An argument chooses one part: `bursts`, `pods`, `suspended`, `queue` or `deep-queue`.
fn main() {
    let chosen = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let is_chosen = |part| chosen.as_deref().is_none_or(|chosen| chosen == part);
    if is_chosen("bursts") {
        compare_bursts(1000, 1, &[("as pods", Mode::WaitingAsPods, 1.3)]);
        compare_bursts(
            50,
            40,
            &[("as pods", Mode::WaitingAsPods, 1.6), ("suspended", Mode::WaitingSuspended, 1.2)],
        );
    }
    if is_chosen("pods") {
        report_deep_queue();
    }
    if is_chosen("suspended") {
        report_suspended_gangs();
    }
    if is_chosen("queue") {
        report_listing(10_000, 10);
    }
    if is_chosen("deep-queue") {
        report_listing(100_000, 1);
    }
}
