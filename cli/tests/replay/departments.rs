//! A tree of projects, quotas and budgets, on the pool and the synthetic jobs of `shares`.

use serde_json::{Value, json};

use crate::shares::{HOUR, Load, POLICIES, WEEK, busy, desk, part, replay, trace};

/// Three levels. The leaves are `a` to `f`.
const TREE: [(&str, &str); 10] = [
    ("research", "share: 3"),
    ("vision", "parent: research, share: 2"),
    ("a", "parent: vision, share: 3"),
    ("b", "parent: vision, share: 1"),
    ("speech", "parent: research, share: 1"),
    ("c", "parent: speech, share: 100"),
    ("d", "parent: speech, share: 100"),
    ("product", "share: 1"),
    ("e", "parent: product, share: 4"),
    ("f", "parent: product, share: 1"),
];
const LEAVES: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

const PARTS: [f64; 6] = [37.5, 12.5, 12.5, 12.5, 20.0, 5.0];

/// Each leaf submits a tenth of the pool more than its part, unless that is 0. Its jobs take its multiple
/// of 2 to 4 hours.
fn jobs(parts: [f64; 6], lengths: [i64; 6]) -> Vec<Value> {
    let load =
        |nth: usize| Load { length: lengths[nth], work: parts[nth] / 100.0 + 0.1, ..busy(LEAVES[nth]) };
    trace(&(0..6).filter(|&nth| parts[nth] > 0.0).map(load).collect::<Vec<_>>(), 1)
}

fn with(name: &str, spec: &'static str) -> [(&'static str, &'static str); 10] {
    TREE.map(|(own, usual)| (own, if own == name { spec } else { usual }))
}

#[track_caller]
fn divides(tree: &[(&str, &str)], policy: &str, lengths: [i64; 6], wanted: [f64; 6], what: &str) {
    let runs = replay(&jobs(wanted, lengths), tree, policy);
    let (got, all) = (LEAVES.map(|leaf| part(&runs, leaf)), part(&runs, "abcdef"));
    println!("{policy}, {what}: {got:.1?}, and {all:.1} in all");
    assert!(got.iter().zip(wanted).all(|(got, wanted)| (got - wanted).abs() <= 2.0), "{what}: {got:?}");
    assert!(all > 99.0, "{what}: only {all}% was used");
}

#[test]
fn each_leaf_of_three_levels_gets_its_part_whatever_its_jobs_lengths() {
    for policy in POLICIES {
        for lengths in [[10, 1, 2, 10, 4, 5], [2, 10, 10, 2, 20, 1]] {
            divides(&TREE, policy, lengths, PARTS, &format!("lengths {lengths:?}"));
        }
    }
    let unshared = replay(&jobs(PARTS, [4; 6]), &[], POLICIES[0]);
    assert!(part(&unshared, "a") < PARTS[0] - 4.0, "the demand alone gives these parts");
}

#[test]
fn what_a_team_leaves_idle_or_may_not_have_goes_to_its_siblings_first_and_then_to_others() {
    let at_quota = with("a", "parent: vision, share: 3, quotas: [{resource: cpu, limit: 20}]");
    let at_limit = with("research", "share: 3, limit: 120");
    for policy in POLICIES {
        divides(&TREE, policy, [4; 6], [0.0, 50.0, 12.5, 12.5, 20.0, 5.0], "an idle team");
        divides(&TREE, policy, [4; 6], [0.0, 0.0, 37.5, 37.5, 20.0, 5.0], "an idle group");
        divides(&at_quota, policy, [4; 6], [10.0, 40.0, 12.5, 12.5, 20.0, 5.0], "a team at its quota");
        divides(&at_limit, policy, [4; 6], [30.0, 10.0, 10.0, 10.0, 32.0, 8.0], "a department at its limit");
    }
}

#[test]
fn a_teams_guarantee_holds_against_other_departments() {
    // 40% comes first. Its department has a quarter of the other 60%, and it a fifth of that.
    let promised = with("f", "parent: product, share: 1, guarantee: 80");
    divides(&promised, POLICIES[0], [4; 6], [22.5, 7.5, 7.5, 7.5, 12.0, 43.0], "a guarantee");
}

/// The CPU-hours of `jobs` in each day, if they start at `starts`.
fn daily_cost(jobs: &[Value], starts: &[i64]) -> Vec<f64> {
    let mut days = vec![0.0; 1000];
    for (job, &start) in jobs.iter().zip(starts) {
        let (end, cpus) = (start + job["runtime"].as_i64().unwrap(), 2.0 * job["pods"].as_f64().unwrap());
        for day in start / (24 * HOUR)..=end / (24 * HOUR) {
            days[day as usize] +=
                cpus * (end.min((day + 1) * 24 * HOUR) - start.max(day * 24 * HOUR)) as f64 / HOUR as f64;
        }
    }
    days
}

#[test]
fn no_day_costs_more_than_the_budget_under_any_policy() {
    let jobs = trace(&["a", "b"].map(|leaf| Load { work: 0.03, length: 4, to: WEEK, ..busy(leaf) }), 3);
    let desk = desk(&jobs, &with("vision", "parent: research, budget: {amount: 500, period: Day}"));
    for policy in thorq_engine::registry::Registry::default().ids() {
        let days = daily_cost(&jobs, &desk.starts(&format!("trace --manifests site --policy {policy}")));
        assert!(days.iter().all(|&cost| cost <= 500.0), "{policy}: {:?}", &days[..20]);
        assert!(days[1..14].iter().all(|&cost| cost > 400.0), "{policy}: {:?}", &days[..20]);
    }
}

#[test]
fn a_job_that_overruns_a_budget_runs_again_and_one_that_could_never_be_paid_for_is_left_out() {
    let job = |id: u32, hours: i64, walltime: i64| json!({"id": id, "submit": 0, "runtime": hours * HOUR, "walltime": walltime * HOUR, "requests": {"cpu": 1}, "project": "a"});
    let desk =
        desk(&[job(1, 5, 5), job(2, 8, 1), job(3, 11, 11)], &[("a", "budget: {amount: 10, period: Day}")]);
    assert_eq!(desk.starts("trace --manifests site"), [0, 24 * HOUR]);
    let outcome = desk.replay("trace --manifests site");
    assert!((outcome.out + &outcome.error).contains("dearer than its project's whole budget"));
}

#[test]
fn a_forecast_adds_up_departments_keeps_to_budgets_and_finds_shares_in_a_tree() {
    let forecast = |tree: &[(&str, &str)], question: &str| {
        let outcome = desk(&jobs([37.5, 12.5, 12.5, 12.5, 20.0, 30.0], [8; 6]), tree)
            .run("forecast", &format!("--trace trace --manifests site -o json {question}"));
        assert_eq!(outcome.code, 0, "{}", outcome.error);
        serde_json::from_str::<Value>(&outcome.out).unwrap()
    };
    let near = |answer: &Value, name: &str, wanted: f64| {
        let project =
            answer["projects"].as_array().unwrap().iter().find(|project| project["name"] == name).unwrap();
        assert!((project["throughput"].as_f64().unwrap() - wanted).abs() < 4.0, "{name}: {answer}");
    };
    near(&forecast(&TREE, "throughput"), "research", 150.0);
    // 20 CPUs for a week.
    let budgeted = with("vision", "parent: research, share: 2, budget: {amount: 3360, period: Week}");
    near(&forecast(&budgeted, "throughput"), "vision", 20.0);
    let answer = forecast(&TREE, "shares f=30% speech=40");
    assert_eq!(answer["reached"], true, "{answer}");
    near(&answer, "f", 60.0);
    near(&answer, "speech", 40.0);
}
