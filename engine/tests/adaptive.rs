//! Each rule of ADAPTIVE_BACKFILL, and the prediction that it orders by.

mod support;

use support::Pool;
use thorq_engine::history::{History, PastRun};
use thorq_engine::policies::Adaptive;
use thorq_engine::{plan, rank::rank};
use thorq_policy::*;

const HOUR: i64 = 3600;

fn started(pool: &mut Pool) -> Vec<JobId> {
    rank(&mut pool.snapshot.queued_jobs);
    plan(&Adaptive, &pool.snapshot).starts.iter().map(|start| start.job_id).collect()
}

fn last(pool: &mut Pool) -> &mut QueuedJob {
    pool.snapshot.queued_jobs.last_mut().unwrap()
}

#[test]
fn the_shorter_job_goes_first_until_the_longer_is_overdue() {
    for (waited, overdue) in [(HOUR, false), (24 * HOUR, true)] {
        let mut pool = Pool::new(&[(8, 0)]);
        let long = pool.submit(1, 8, 4 * HOUR);
        pool.advance_to(Timestamp(waited));
        let short = pool.submit(1, 8, 600);
        assert_eq!(started(&mut pool), [if overdue { long } else { short }]);
    }
}

#[test]
fn a_stream_of_quick_jobs_cannot_starve_a_wide_one() {
    for (waited, passed) in [(2 * HOUR, true), (24 * HOUR, false)] {
        let mut pool = Pool::new(&[(8, 0)]);
        pool.submit(1, 8, HOUR);
        pool.advance_to(Timestamp(waited));
        pool.occupy(0, 4, Timestamp(waited + 30));
        pool.snapshot.running_jobs[0].start_ts = Timestamp(waited);
        let quick = pool.submit(1, 4, 60);
        assert_eq!(started(&mut pool).contains(&quick), passed);
    }
}

#[test]
fn the_last_cpus_are_kept_from_long_jobs_unless_they_are_urgent() {
    for (runtime, priority, starts) in
        [(9 * HOUR, Priority::Medium, false), (600, Priority::Medium, true), (9 * HOUR, Priority::High, true)]
    {
        let mut pool = Pool::new(&[(100, 0)]);
        pool.occupy(0, 98, Timestamp(HOUR));
        pool.submit(1, 1, 10 * HOUR);
        let job = last(&mut pool);
        (job.prediction, job.priority) = (Some(Prediction::exactly(Seconds(runtime))), priority);
        assert_eq!(!started(&mut pool).is_empty(), starts);
    }
}

#[test]
fn no_job_is_kept_from_the_last_cpus_for_one_of_a_lower_level() {
    let mut pool = Pool::new(&[(100, 0)]);
    pool.occupy(0, 98, Timestamp(HOUR));
    let long = pool.submit(1, 2, 10 * HOUR);
    last(&mut pool).prediction = Some(Prediction::exactly(Seconds(9 * HOUR)));
    pool.submit(1, 2, 600);
    last(&mut pool).priority = Priority::Low;
    assert_eq!(started(&mut pool), [long]);
}

#[test]
fn a_project_keeps_its_places_however_short_the_jobs_of_another() {
    let mut pool = Pool::new(&[(8, 0)]);
    pool.submit(1, 8, 5 * HOUR);
    pool.submit(1, 8, 30);
    last(&mut pool).project = ProjectId(1);
    let own_shortest = pool.submit(1, 8, HOUR);
    assert_eq!(started(&mut pool), [own_shortest]);
}

#[test]
fn a_prediction_is_not_trusted_against_the_reservation_of_a_higher_priority() {
    for (priority, starts) in [(Priority::Medium, true), (Priority::High, false)] {
        let mut pool = Pool::new(&[(8, 0)]);
        pool.occupy(0, 4, Timestamp(HOUR));
        pool.submit(1, 8, 300);
        last(&mut pool).priority = priority;
        pool.submit(1, 4, 5 * HOUR);
        last(&mut pool).prediction = Some(Prediction::exactly(Seconds(HOUR / 2)));
        assert_eq!(!started(&mut pool).is_empty(), starts);
    }
}

/// From (runtime, stated walltime), the oldest first.
fn history(runs: &[(i64, Option<i64>)]) -> History {
    let mut history = History::default();
    for (&(runtime, stated), end) in runs.iter().zip(0..) {
        let (runtime, stated) = (Seconds(runtime), stated.map(Seconds));
        history.record(PastRun { end: Timestamp(end), runtime, stated, cpus: MilliCpus(1000) });
    }
    history
}

fn median_and_p90(history: &History, stated: Option<i64>) -> (i64, i64) {
    let prediction = history.predict(stated.map(Seconds), MilliCpus(1000)).unwrap();
    (prediction.runtime_median_sec.0, prediction.runtime_p90_sec.0)
}

#[test]
fn recent_and_similar_runs_count_for_more() {
    assert_eq!(History::default().predict(None, MilliCpus(1000)), None);
    let changed = history(&[(900, None), (900, None), (900, None), (60, None), (60, None)]);
    assert_eq!(median_and_p90(&changed, None), (60, 900));
    let two_kinds = history(&[(500, Some(600)), (500, Some(600)), (50, Some(9000)), (50, Some(9000))]);
    assert_eq!(median_and_p90(&two_kinds, Some(600)).0, 500);
}

#[test]
fn a_stated_walltime_caps_the_prediction_until_one_has_been_overrun() {
    assert_eq!(median_and_p90(&history(&[(900, Some(1000)); 3]), Some(100)), (100, 100));
    let understated = history(&[(900, Some(100)); 3]).predict(Some(Seconds(100)), MilliCpus(1000));
    assert_eq!(understated, Some(Prediction::exactly(Seconds(900))));
}

#[test]
fn jobs_are_weighed_by_their_gpus_where_those_are_scarce_and_else_by_their_cpus() {
    for (node, is_short_of_gpus) in [((64, 8), true), ((8, 64), false)] {
        let mut pool = Pool::new(&[node]);
        let mut submit = |cpus, gpus| {
            let shape = pool.shape(cpus, gpus);
            pool.submit_sets(vec![PodSet::new(shape, 1)], HOUR).job_id
        };
        let (many_gpus, many_cpus) = (submit(1, 8), submit(8, 1));
        assert_eq!(started(&mut pool), [if is_short_of_gpus { many_cpus } else { many_gpus }]);
    }
}
