//! Shares and forecasts on four weeks of synthetic jobs, measured on the last two.

use serde_json::{Value, json};

use crate::Desk;
use crate::scheduling::{node, resource};

pub const HOUR: i64 = 3600;
pub const WEEK: i64 = 168 * HOUR;
pub const POLICIES: [&str; 2] = ["EASY_BACKFILL", "ADAPTIVE_BACKFILL"];

/// What one project submits. The pool is 25 nodes of 8 CPUs, and a pod has 2.
#[derive(Clone, Copy)]
pub struct Load {
    pub project: &'static str,
    /// Multiples of the usual 1 or 2 pods, and 2 to 4 hours.
    pub width: i64,
    pub length: i64,
    /// Its work, in pools for four weeks.
    pub work: f64,
    /// It submits evenly over these times.
    pub from: i64,
    pub to: i64,
}

pub const fn busy(project: &'static str) -> Load {
    Load { project, width: 1, length: 2, work: 0.7, from: 0, to: 3 * WEEK + WEEK / 2 }
}

pub struct Run {
    project: String,
    cpus: i64,
    start: i64,
    end: i64,
}

pub fn trace(loads: &[Load], mut seed: u64) -> Vec<Value> {
    let mut below = |bound: i64| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (seed >> 33) as i64 % bound
    };
    let mut jobs = Vec::new();
    for load in loads {
        let count =
            (load.work * 200.0 * (4 * WEEK) as f64 / (3 * load.width * 3 * HOUR * load.length) as f64) as i64;
        for nth in 0..count {
            let (pods, runtime) = ((1 + below(2)) * load.width, (2 * HOUR + below(2 * HOUR)) * load.length);
            jobs.push(json!({
                "id": jobs.len(), "submit": load.from + (load.to - load.from) * nth / count, "runtime": runtime,
                "walltime": runtime + below(runtime / 2), "pods": pods, "requests": {"cpu": 2},
                "project": load.project, "user": load.project,
            }));
        }
    }
    jobs
}

pub fn desk(jobs: &[Value], shares: &[(&str, &str)]) -> Desk {
    let desk = Desk::with(jobs.iter().map(|job| format!("{job}\n")).collect::<String>());
    let nodes = (0..25).map(|nth| node(&format!("n{nth}"), "", ""));
    desk.write(
        "site",
        nodes
            .chain(shares.iter().map(|(name, spec)| resource("ProjectShare", name, spec)))
            .collect::<String>(),
    );
    desk
}

pub fn replay(jobs: &[Value], shares: &[(&str, &str)], policy: &str) -> Vec<Run> {
    let starts = desk(jobs, shares).starts(&format!("trace --manifests site --policy {policy}"));
    let run = |(job, start): (&Value, i64)| Run {
        project: job["project"].as_str().unwrap().into(),
        cpus: 2 * job["pods"].as_i64().unwrap(),
        start,
        end: start + job["runtime"].as_i64().unwrap(),
    };
    jobs.iter().zip(starts).map(run).collect()
}

/// The percentage of the pool that these projects had in the last two weeks.
pub fn part(runs: &[Run], projects: &str) -> f64 {
    let own = runs.iter().filter(|run| projects.contains(&run.project));
    let used: i64 = own.map(|run| run.cpus * (run.end.min(4 * WEEK) - run.start.max(2 * WEEK)).max(0)).sum();
    100.0 * used as f64 / (200 * 2 * WEEK) as f64
}

#[track_caller]
fn gets(runs: &[Run], wanted: &[(&str, f64)], what: &str) {
    let got: Vec<_> = wanted.iter().map(|(project, _)| part(runs, project)).collect();
    println!("{what}: {got:.1?}");
    assert!(got.iter().zip(wanted).all(|(got, (_, wanted))| (got - wanted).abs() <= 3.0), "{what}: {got:?}");
}

fn divides_one_two_five(length: i64, odd: impl Fn(Load) -> Load) {
    for (policy, which) in POLICIES.into_iter().flat_map(|policy| [(policy, 0), (policy, 2)]) {
        let mut loads = [Load { work: 0.4, ..busy("a") }, Load { work: 0.4, ..busy("b") }, busy("c")];
        loads.iter_mut().for_each(|load| load.length = length);
        loads[which] = odd(loads[which]);
        let (jobs, what) = (trace(&loads, 1), format!("{policy}, with {} the odd one", loads[which].project));
        let runs = replay(&jobs, &[("a", "share: 1"), ("b", "share: 2"), ("c", "share: 5")], policy);
        gets(&runs, &[("a", 12.5), ("b", 25.0), ("c", 62.5)], &what);
        let unshared = replay(&jobs, &[], policy);
        let miss = (part(&unshared, "a") - 12.5).abs().max((part(&unshared, "c") - 62.5).abs());
        assert!(miss > 3.0, "{what}: the demand alone gives these parts");
        let (with, without) = (part(&runs, "abc"), part(&unshared, "abc"));
        println!("{what}: utilisation is {with:.1}, and {without:.1} with no shares");
        assert!(with >= without - 3.0, "{what}: {with} and {without}");
    }
}

#[test]
fn shares_divide_the_pool_though_one_projects_jobs_are_ten_times_as_wide() {
    divides_one_two_five(2, |load| Load { width: 10, ..load });
}

#[test]
fn shares_divide_the_pool_though_one_projects_jobs_are_ten_times_as_long() {
    divides_one_two_five(1, |load| Load { length: 10, ..load });
}

#[test]
fn shares_divide_the_pool_though_one_project_submits_all_its_jobs_first() {
    divides_one_two_five(2, |load| Load { to: 0, ..load });
}

#[test]
fn a_guarantee_comes_first_and_the_rest_goes_by_share() {
    let jobs = trace(&[Load { work: 0.9, ..busy("a") }, Load { work: 0.8, ..busy("b") }], 2);
    for policy in POLICIES {
        let tiny =
            part(&replay(&jobs, &[("a", "share: 0.001, guarantee: 60"), ("b", "share: 10")], policy), "a");
        println!("{policy}, a tiny share: {tiny:.1}");
        assert!(tiny >= 29.0, "{policy}: {tiny}");
        gets(
            &replay(&jobs, &[("a", "guarantee: 80"), ("b", "")], policy),
            &[("a", 70.0), ("b", 30.0)],
            policy,
        );
    }
}

#[test]
fn a_guarantee_larger_than_the_cluster_harms_nothing_and_a_project_alone_gets_all() {
    let jobs = trace(&[busy("a"), busy("b")], 3);
    gets(
        &replay(&jobs, &[("a", "guarantee: 5000"), ("b", "")], POLICIES[0]),
        &[("a", 50.0), ("b", 50.0)],
        "too large",
    );
    let alone = trace(&[Load { work: 1.1, ..busy("a") }], 3);
    gets(
        &replay(&alone, &[("a", "share: 1"), ("b", "share: 99, guarantee: 150")], POLICIES[0]),
        &[("a", 100.0)],
        "alone",
    );
}

#[test]
fn an_idle_projects_burst_finishes_five_times_sooner() {
    let at = 2 * WEEK + HOUR;
    let jobs =
        trace(&[Load { work: 1.2, ..busy("a") }, Load { work: 0.01, from: at, to: at, ..busy("b") }], 4);
    for policy in POLICIES {
        let takes = |shares| {
            replay(&jobs, shares, policy)
                .iter()
                .filter(|run| run.project == "b")
                .map(|run| run.end - at)
                .max()
                .unwrap()
        };
        let (with, without) = (takes(&[("a", ""), ("b", "")]), takes(&[]));
        println!("{policy}, a burst: {} h, not {} h", with / HOUR, without / HOUR);
        assert!(5 * with <= without, "{policy}: {with} and {without}");
    }
}

fn forecast(desk: &Desk, args: &str) -> Value {
    let outcome = desk.run("forecast", &format!("--trace trace --manifests site -o json {args}"));
    assert_eq!(outcome.code, 0, "{}", outcome.error);
    serde_json::from_str(&outcome.out).unwrap()
}

fn field(projects: &Value, name: &str, field: &str) -> f64 {
    projects.as_array().unwrap().iter().find(|project| project["name"] == name).unwrap()[field]
        .as_f64()
        .unwrap()
}

#[test]
fn proposed_shares_deliver_their_targets_on_a_trace_with_another_seed() {
    let loads =
        [Load { width: 5, ..busy("a") }, Load { length: 10, ..busy("b") }, Load { work: 0.3, ..busy("c") }];
    let present = desk(&trace(&loads, 5), &[("a", ""), ("b", "guarantee: 20"), ("c", "")]);
    for policy in POLICIES {
        let answer = forecast(&present, &format!("--policy {policy} shares a=55% b=60"));
        assert_eq!(answer["reached"], true);
        let [a, b, c] =
            ["a", "b", "c"].map(|name| format!("share: {}", field(&answer["projects"], name, "share")));
        let runs =
            replay(&trace(&loads, 6), &[("a", &a), ("b", &format!("{b}, guarantee: 20")), ("c", &c)], policy);
        gets(&runs, &[("a", 55.0), ("b", 30.0)], policy);
    }
}

#[test]
fn forecasts_of_throughput_and_of_a_batch_agree_with_a_replay() {
    let (mut jobs, shares) = (
        trace(&[Load { work: 0.9, ..busy("a") }, Load { work: 0.3, ..busy("b") }], 7),
        [("a", "share: 3"), ("b", ""), ("c", "")],
    );
    let desk = desk(&jobs, &shares);
    let throughput = field(&forecast(&desk, "throughput")["projects"], "a", "throughput");
    gets(&replay(&jobs, &shares, POLICIES[0]), &[("a", throughput / 2.0)], "throughput");

    let batch = forecast(&desk, "batch c --jobs 300 --cpus 2 --runtime 1h --after 7d");
    for _ in 0..300 {
        jobs.push(json!({"id": jobs.len(), "submit": WEEK, "runtime": HOUR, "pods": 1, "requests": {"cpu": 2}, "project": "c"}));
    }
    let ends = replay(&jobs, &shares, POLICIES[0])
        .into_iter()
        .filter(|run| run.project == "c")
        .map(|run| run.end - WEEK);
    assert_eq!(batch["finishesAfterSeconds"], ends.max().unwrap());
}

#[test]
fn forecasts_say_what_could_be_guaranteed_and_what_a_change_would_open() {
    let desk =
        desk(&trace(&[busy("a"), busy("b")], 8), &[("a", "guarantee: 50"), ("b", "keywords: [crypto]")]);
    let more = node("gpu", "a.io/gpu: 4", "pool: strict")
        + &resource(
            "WorkerPool",
            "strict",
            "nodeSelector: {matchLabels: {pool: strict}}, keywords: {exclude: [crypto]}",
        );
    desk.write("site", desk.read("site") + &more);

    let answer = forecast(&desk, "guarantee new");
    assert_eq!(answer["maxGuarantee"], 158.0);
    assert!(answer["throughput"].as_f64().unwrap() > 153.0, "{answer}");
    assert_eq!(forecast(&desk, "guarantee new --accelerator a.io/gpu")["maxGuarantee"], 198.0);
    for (change, project, gain) in
        [("a --accelerator a.io/gpu", "a", 40.0), ("b --drop-keyword crypto", "b", 0.0)]
    {
        let answer = forecast(&desk, &format!("what-if {change}"));
        let more = |name, what| field(&answer["after"], name, what) - field(&answer["before"], name, what);
        assert_eq!(more(project, "maxGuarantee"), gain, "{answer}");
        let opened = if gain > 0.0 { 40.0 } else { 8.0 };
        assert!((more("a", "throughput") + more("b", "throughput") - opened).abs() < 2.0, "{answer}");
    }
    for (args, cause) in [
        ("shares a=60% b=60%", "the targets come to"),
        ("shares b=90%", "could have 158 at most"),
        ("shares a=10", "is guaranteed 50"),
        ("shares z=10", "there is no project z; use one of: default, a, b"),
        ("what-if a --drop-keyword crypto", "has no keyword crypto"),
        ("what-if a --accelerator b.io/tpu", "no node that can be used has"),
        ("batch a --cpus 9 --runtime 1h", "wider than the machine"),
    ] {
        let outcome = desk.run("forecast", &format!("--trace trace --manifests site --horizon 1d {args}"));
        assert!(outcome.code == 1 && outcome.error.contains(cause), "{}", outcome.error);
    }
}
