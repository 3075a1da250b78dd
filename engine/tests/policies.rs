//! The built-in policies on small cases worked by hand.

mod support;

use support::Pool;
use thorq_engine::explain::{Obstacle, Shortage, explain};
use thorq_engine::policies::{self, Conservative, Easy, Fifo};
use thorq_engine::{plan, rank::rank};
use thorq_policy::*;

const HOUR: i64 = 3600;

fn started(policy: &dyn Policy, pool: &Pool) -> Vec<JobId> {
    let plan = plan(policy, &pool.snapshot);
    assert_eq!(plan.dropped, []);
    plan.starts.iter().map(|start| start.job_id).collect()
}

fn two_busy_nodes() -> Pool {
    let mut pool = Pool::new(&[(8, 0), (8, 0)]);
    pool.occupy(0, 6, Timestamp(HOUR));
    pool.occupy(1, 6, Timestamp(HOUR));
    pool
}

#[test]
fn a_short_job_is_backfilled_around_a_gang_and_a_long_one_is_not() {
    let mut pool = two_busy_nodes();
    let gang = pool.submit(2, 8, HOUR);
    let long = pool.submit(1, 2, 5 * HOUR);
    let short = pool.submit(1, 2, 600);
    assert_eq!(started(&Easy, &pool), [short]);
    assert_eq!(started(&Conservative, &pool), [short]);
    assert_eq!(started(&Fifo, &pool), []);
    let obstacles = explain(&pool.snapshot, &plan(&Easy, &pool.snapshot));
    let shortage = Shortage { of_domains: None, pods: 2, room: 0, nodes: 2, short: vec![("cpu".into(), 2)] };
    let reserved = Obstacle::Reserved(Timestamp(HOUR), Some(shortage.into()));
    assert_eq!(obstacles, [(gang, reserved), (long, Obstacle::WouldDelay(gang, Timestamp(HOUR)))]);
    assert_eq!(
        explain(&pool.snapshot, &plan(&Fifo, &pool.snapshot))[1..],
        [(long, Obstacle::Turn), (short, Obstacle::Turn)]
    );
}

#[test]
fn a_long_job_may_use_what_the_reservation_leaves_over() {
    let mut pool = two_busy_nodes();
    pool.submit(1, 8, HOUR);
    let long = pool.submit(1, 2, 5 * HOUR);
    pool.submit(1, 2, 5 * HOUR);
    assert_eq!(started(&Easy, &pool), [long]);
}

#[test]
fn only_the_conservative_policy_protects_the_second_job_in_line() {
    let mut pool = Pool::new(&[(10, 0)]);
    pool.occupy(0, 8, Timestamp(100));
    pool.submit(1, 6, 100);
    pool.submit(1, 10, 100);
    let third = pool.submit(1, 2, 1000);
    assert_eq!(started(&Easy, &pool), [third]);
    assert_eq!(started(&Conservative, &pool), []);
}

#[test]
fn every_policy_passes_over_a_job_that_can_never_start() {
    let mut pool = Pool::new(&[(8, 0)]);
    pool.occupy(0, 4, NEVER_TS);
    let (too_big, stuck, small) = (pool.submit(1, 9, 60), pool.submit(1, 5, 60), pool.submit(1, 4, 60));
    for (policy, _) in policies::ALL {
        assert_eq!(started(*policy, &pool), [small]);
    }
    let obstacles = explain(&pool.snapshot, &plan(&Easy, &pool.snapshot));
    let shortage = Shortage { of_domains: None, pods: 1, room: 0, nodes: 1, short: vec![("cpu".into(), 1)] };
    assert_eq!(
        obstacles,
        [(too_big, Obstacle::NoNodeFits), (stuck, Obstacle::NoKnownStart(shortage.into()))]
    );
}

#[test]
fn pods_pack_tightly_and_keep_off_gpus_that_they_do_not_need() {
    let mut pool = Pool::new(&[(2, 1), (8, 0), (8, 0)]);
    pool.occupy(2, 5, Timestamp(HOUR));
    pool.submit(1, 2, 60);
    assert_eq!(plan(&Easy, &pool.snapshot).starts[0].placements[0].node, NodeId(2));
}

#[test]
fn a_blocked_gpu_job_does_not_hold_up_a_cpu_job() {
    let mut pool = Pool::new(&[(8, 1), (8, 0)]);
    pool.occupy(0, 8, Timestamp(HOUR));
    let gpu = pool.shape(8, 1);
    pool.submit_sets(vec![PodSet::new(gpu, 1)], HOUR);
    let cpu_job = pool.submit(1, 8, 100 * HOUR);
    assert_eq!(started(&Easy, &pool), [cpu_job]);
}

/// Two nodes are half free for good or for 20 minutes, and a gang needs both. Behind it comes a job of 30 hours.
fn gang_behind(blocked: impl Fn(&mut Pool)) -> (Pool, JobId) {
    let mut pool = Pool::new(&[(8, 0), (8, 0), (8, 1)]);
    pool.occupy(0, 4, Timestamp(1200));
    pool.occupy(1, 4, Timestamp(1200));
    pool.occupy(2, 8, Timestamp(100 * HOUR));
    blocked(&mut pool);
    let gang = pool.submit(2, 8, HOUR);
    pool.submit(1, 4, 30 * HOUR);
    pool.snapshot.queued_jobs.last_mut().unwrap().priority = Priority::Lowest;
    (pool, gang)
}

#[test]
fn a_job_that_is_blocked_on_other_nodes_or_at_another_level_does_not_take_the_only_reservation() {
    let on_other_nodes = gang_behind(|pool| {
        let gpu = pool.shape(8, 1);
        pool.submit_sets(vec![PodSet::new(gpu, 1)], HOUR);
    });
    let at_another_level = gang_behind(|pool| {
        pool.submit(3, 8, HOUR);
        pool.snapshot.queued_jobs[0].priority = Priority::High;
    });
    for (pool, gang) in [on_other_nodes, at_another_level] {
        for (policy, _) in policies::ALL {
            assert_eq!(started(*policy, &pool), [], "{}", policy.info().id);
        }
        let reservations = plan(&Easy, &pool.snapshot).reservations;
        assert_eq!((reservations[1].job_id, reservations[1].start_ts), (gang, Timestamp(1200)));
    }
}

#[test]
fn a_job_that_waits_for_a_gpu_stands_in_another_line_than_one_that_waits_for_the_same_nodes_cpus() {
    let mut pool = Pool::new(&[(8, 1), (8, 1)]);
    let gpu = pool.shape(0, 1);
    pool.submit_sets(vec![PodSet::new(gpu, 2)], 100 * HOUR);
    pool.start(&plan(&Easy, &pool.snapshot).starts[0]);
    pool.occupy(0, 8, Timestamp(1200));
    pool.submit_sets(vec![PodSet::new(gpu, 1)], HOUR);
    pool.submit(2, 8, HOUR);
    pool.submit(1, 8, 30 * HOUR);
    assert_eq!(started(&Easy, &pool), []);
}

#[test]
fn unlike_pods_wait_until_they_have_room_together() {
    let mut pool = Pool::new(&[(8, 0)]);
    pool.occupy(0, 2, Timestamp(100));
    pool.occupy(0, 1, Timestamp(200));
    let sets = vec![PodSet::new(pool.shape(5, 0), 1), PodSet::new(pool.shape(3, 0), 1)];
    let job = pool.submit_sets(sets, 60).clone();
    assert_eq!(earliest_start_for(&pool.snapshot, &job), Timestamp(200));
}

#[test]
fn a_long_job_with_no_start_does_not_hide_the_start_of_a_short_one() {
    let mut pool = Pool::new(&[(8, 0)]);
    pool.occupy(0, 4, Timestamp(100));
    pool.occupy(0, 4, Timestamp(200));
    let (whole, half) = (pool.shape(8, 0), pool.shape(4, 0));
    let [wide, long, short] = [(whole, 60), (half, HOUR), (half, 60)]
        .map(|(shape, runtime)| pool.submit_sets(vec![PodSet::new(shape, 1)], runtime).clone());
    let mut timeline = Timeline::new(&pool.snapshot);
    timeline.reserve_whole_nodes_for(&wide, Seconds(60));
    assert_eq!([&long, &short].map(|job| timeline.earliest_start(job)), [NEVER_TS, Timestamp(100)]);
}

#[test]
fn a_backfill_does_not_take_the_last_of_a_limit_from_the_reservation() {
    let mut pool = two_busy_nodes();
    pool.snapshot.limits.push(Limit::new("one job", 1));
    pool.submit(2, 8, HOUR);
    pool.submit(1, 2, 60);
    for job in &mut pool.snapshot.queued_jobs {
        job.charges.push(Charge::new(LimitId(0), 1));
    }
    assert_eq!(started(&Easy, &pool), []);
}

#[test]
fn a_job_over_its_limit_holds_no_nodes() {
    let mut pool = Pool::new(&[(8, 0)]);
    pool.snapshot.limits.push(Limit::new("full", 0));
    let (limited, free) = (pool.submit(1, 8, HOUR), pool.submit(1, 8, HOUR));
    pool.snapshot.queued_jobs[0].charges.push(Charge::new(LimitId(0), 1));
    for (left_eventually, obstacle) in
        [(0, Obstacle::LimitTooLow(LimitId(0))), (1, Obstacle::Limit(LimitId(0)))]
    {
        pool.snapshot.limits[0].left_eventually = left_eventually;
        assert_eq!(started(&Fifo, &pool), [free]);
        assert_eq!(explain(&pool.snapshot, &plan(&Fifo, &pool.snapshot)), [(limited, obstacle)]);
    }
}

#[test]
fn a_job_that_waits_for_a_limit_keeps_it_from_smaller_ones_unless_it_is_out_of_reach() {
    for (left_eventually, small_starts) in [(4, false), (3, true)] {
        let mut pool = Pool::new(&[(8, 0)]);
        pool.snapshot.limits.push(Limit::new("project", 1));
        pool.snapshot.limits[0].left_eventually = left_eventually;
        for cpus in [4, 1] {
            pool.submit(1, cpus, 60);
            pool.snapshot.queued_jobs.last_mut().unwrap().charges.push(Charge::new(LimitId(0), cpus as u64));
        }
        assert_eq!(started(&Easy, &pool).len(), usize::from(small_starts));
    }
}

#[test]
fn a_job_starts_behind_thousands_that_each_wait_for_a_limit_of_their_own() {
    let mut pool = Pool::new(&[(8, 0); 2000]);
    for limit in 0..2000 {
        pool.snapshot.limits.push(Limit::new("project", 1));
        pool.snapshot.limits[limit].left_eventually = 4;
        pool.submit(2, 2, HOUR);
        pool.snapshot.queued_jobs[limit].charges.push(Charge::new(LimitId(limit as u32), 4));
    }
    let free = pool.submit(1, 1, HOUR);
    assert_eq!(started(&Easy, &pool), [free]);
}

#[test]
fn rank_is_gang_repair_then_priority_then_submission() {
    let mut pool = Pool::new(&[]);
    let ids: Vec<_> = (0..4).map(|_| pool.submit(1, 1, 1)).collect();
    let jobs = &mut pool.snapshot.queued_jobs;
    jobs[2].priority = Priority::Highest;
    (jobs[3].priority, jobs[3].completes_gang) = (Priority::Lowest, true);
    rank(jobs);
    assert_eq!(jobs.iter().map(|job| job.job_id).collect::<Vec<_>>(), [ids[3], ids[2], ids[0], ids[1]]);
}

#[test]
fn built_in_ids_are_valid_and_found() {
    let registry = thorq_engine::registry::Registry::default();
    for ((policy, _), id) in policies::ALL.iter().zip(registry.ids()) {
        assert!(is_valid_policy_id(&id));
        assert_eq!(registry.find(&id).unwrap().id(), policy.decide(&Snapshot::default()).policy_id);
    }
    assert!(registry.find("NO_SUCH").is_none());
    assert!(!is_valid_policy_id("easy"));
}
