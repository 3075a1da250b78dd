//! The ledger, the order of projects, and which guarantees can be kept.

mod support;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use support::Pool;
use thorq_engine::shares::{Claim, Demand, Ledger, PoolTerms, Running, Verdict, interleave, promises};
use thorq_policy::*;

const WEEK: Seconds = Seconds(7 * 86_400);

#[test]
fn a_ledger_is_the_same_however_often_it_is_brought_up_to_date() {
    let (mut once, mut often, mut afterwards) = <(Ledger, Ledger, Ledger)>::default();
    (once.usage, often.usage) = (0.001, 0.001);
    once.advance(10.0, WEEK);
    (1..=10_000).for_each(|step| often.advance(f64::from(step) / 1000.0, WEEK));
    afterwards.advance(10.0, WEEK);
    afterwards.enter(0.001, 0.0, 10.0, WEEK);
    for ledger in [once, often, afterwards] {
        assert!((ledger.average / (0.001 * 10.0 / WEEK.0 as f64) - 1.0).abs() < 1e-4, "{ledger:?}");
    }
}

#[test]
fn running_jobs_are_charged_as_far_as_they_will_raise_the_average() {
    let running = Running::one(40.0, Seconds(WEEK.0 / 4), WEEK);
    assert_eq!([0.0, 20.0, 40.0, 60.0].map(|average| running.charged_on(average)), [10.0, 25.0, 40.0, 60.0]);
}

/// The projects of jobs of (project, CPUs, level) in their new order, on 100 CPUs. Each takes a
/// tenth of the window. Claims are (share, guarantee, average, is running).
fn order(jobs: &[(u32, i64, Priority)], claims: &[(f64, f64, f64, bool)], preference: [f64; 2]) -> Vec<u32> {
    let mut pool = Pool::new(&[(100, 0)]);
    for &(project, cpus, priority) in jobs {
        pool.submit(1, cpus, WEEK.0 / 10);
        let job = pool.snapshot.queued_jobs.last_mut().unwrap();
        (job.project, job.priority) = (ProjectId(project), priority);
    }
    let claim = |(&(share, guarantee, average, is_running), id)| Claim {
        share,
        guarantee,
        average,
        is_running,
        project: ProjectId(id),
        parent: None,
    };
    let terms = PoolTerms { weights: vec![0.001, 10.0], capacity: 100.0, preference: preference.into() };
    interleave(&mut pool.snapshot, claims.iter().zip(0..).map(claim).collect(), &terms, WEEK, NO_USER_LIMITS);
    pool.snapshot.queued_jobs.iter().map(|job| job.project.0).collect()
}

const NO_USER_LIMITS: LimitId = LimitId(u32::MAX);
const M: Priority = Priority::Medium;
const ONE_EACH: [(u32, i64, Priority); 2] = [(0, 10, M), (1, 10, M)];

#[test]
fn each_job_is_charged_as_it_takes_its_place() {
    let jobs = [[(0, 10, M); 3], [(1, 10, M); 3]].concat();
    assert_eq!(order(&jobs, &[(1.0, 0.0, 0.0, true); 2], [0.0; 2]), [0, 1, 0, 1, 0, 1]);
    assert_eq!(order(&jobs, &[(1.0, 0.0, 0.0, true), (4.0, 0.0, 0.0, true)], [0.0; 2]), [0, 1, 1, 1, 0, 0]);
}

#[test]
fn priority_goes_before_a_guarantee_and_that_before_a_pools_preference() {
    let owed = [(9.0, 0.0, 1.0, true), (1.0, 30.0, 29.0, true)];
    assert_eq!(order(&ONE_EACH, &owed, [1.0, 0.0]), [1, 0]);
    assert_eq!(order(&[(0, 10, Priority::High), (1, 10, M)], &owed, [0.0; 2]), [0, 1]);
    // The scores are -0.8 and -1.2.
    let unequal = [(1.0, 0.0, 20.0, true), (1.0, 0.0, 30.0, true)];
    assert_eq!(order(&ONE_EACH, &unequal, [0.0, 0.33]), [0, 1]);
    assert_eq!(order(&ONE_EACH, &unequal, [0.0, 0.5]), [1, 0]);
}

#[test]
fn a_project_with_nothing_running_goes_first_with_one_small_job() {
    let claims = |is_running| [(1.0, 0.0, 0.0, true), (1.0, 0.0, 90.0, is_running)];
    let jobs = |cpus| [(0, 10, M), (1, cpus, M), (1, cpus, M)];
    assert_eq!(order(&jobs(2), &claims(false), [0.0; 2]), [1, 0, 1]);
    assert_eq!(order(&jobs(3), &claims(false), [0.0; 2]), [0, 1, 1]);
    assert_eq!(order(&jobs(2), &claims(true), [0.0; 2]), [0, 1, 1]);
}

fn demand(guarantee: u64, reach: &[usize]) -> Demand {
    Demand { guarantee, reach: reach.into(), ..Demand::default() }
}

#[test]
fn only_the_guarantees_that_compete_are_scaled_down_and_an_impossible_one_harms_none() {
    let limited = Demand { limit: Some(5_000), ..demand(900_000, &[1]) };
    let demands = [
        demand(90_000, &[0]),
        demand(60_000, &[0]),
        demand(40_000, &[0, 1]),
        demand(u64::MAX, &[0, 1]),
        limited,
    ];
    let found: Vec<_> = promises(&demands, &[100_000, 50_000])
        .iter()
        .map(|each| (each.verdict, each.kept, each.most))
        .collect();
    use Verdict::*;
    let wanted = [
        (Contested, 60_000, 40_000),
        (Contested, 40_000, 10_000),
        (Feasible, 40_000, 45_000),
        (Impossible, 0, 5_000),
        (OverLimit, 5_000, 5_000),
    ];
    assert_eq!(found, wanted);
    let during_a_drain = promises(&[Demand { away: 8_000, ..demand(100_000, &[0]) }], &[96_000])[0];
    assert_eq!((during_a_drain.verdict, during_a_drain.kept), (Contested, 96_000));
}

/// Tries every way of handing out `supplies`, unit by unit.
fn can_be_kept(amounts: &mut [u64], demands: &[Demand], supplies: &mut [u64]) -> bool {
    let Some(project) = amounts.iter().position(|&amount| amount > 0) else { return true };
    demands[project].reach.iter().any(|&supply| {
        if supplies[supply] == 0 {
            return false;
        }
        (amounts[project], supplies[supply]) = (amounts[project] - 1, supplies[supply] - 1);
        let kept = can_be_kept(amounts, demands, supplies);
        (amounts[project], supplies[supply]) = (amounts[project] + 1, supplies[supply] + 1);
        kept
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 500, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default() })]

    #[test]
    fn max_guarantee_and_feasibility_agree_with_brute_force(
        supplies in vec(0..4u64, 3),
        projects in vec((0..4u64, 0..8usize), 1..5),
    ) {
        let reach = |bits: usize| (0..3).filter(|bit| bits >> bit & 1 == 1).collect::<Vec<_>>();
        let demands: Vec<_> = projects.iter().map(|&(guarantee, bits)| demand(guarantee, &reach(bits))).collect();
        let feasible = |mut amounts: Vec<u64>| can_be_kept(&mut amounts, &demands, &mut supplies.clone());
        let wanted: Vec<_> = demands.iter().map(|demand| demand.guarantee).collect();
        let found = promises(&demands, &supplies);
        prop_assert_eq!(found.iter().all(|promise| promise.verdict == Verdict::Feasible), feasible(wanted.clone()));
        prop_assert!(feasible(found.iter().map(|promise| promise.kept).collect()));
        for (project, promise) in found.iter().enumerate() {
            let with = |own| [&wanted[..project], &[own], &wanted[project + 1..]].concat();
            if let Some(most) = (0..10).take_while(|&own| feasible(with(own))).last() {
                prop_assert_eq!(promise.most, most);
            }
        }
    }
}
