//! From facts to one record for each run.

use thorq_accounting::store::Store;
use thorq_records::questions::Grouping;
use thorq_records::{Evidence, Fact, Measure, Outcome, Period, PodOutcome};

use crate::examples::{Example, at, facts_of, hours};
use crate::{all_jobs, on_each_database, report, totals, with_both_urls};

/// Two pods are preempted after an hour, one fails after another, and one then succeeds in three.
fn with_three_runs(name: &str) -> Example {
    let stopped = Some((2.0, PodOutcome::Stopped));
    let mut example = Example::new(name)
        .pod(1, 1.0, stopped)
        .pod(1, 1.0, stopped)
        .pod(2, 5.0, Some((6.0, PodOutcome::Failed)))
        .pod(3, 23.0, Some((26.0, PodOutcome::Succeeded)))
        .ended(26.0, Outcome::Succeeded);
    example.job.preemptions.insert(at(1.99));
    example.pods[2].cause = Some("ended with exit code 3 in container main".into());
    example
}

#[test]
fn facts_that_come_late_twice_and_in_any_order_give_one_record_for_each_run() {
    on_each_database(async |store| {
        for seed in 0..20 {
            let example = with_three_runs(&format!("job-{seed}"));
            let on_node =
                |pod: &thorq_records::RecordedPod| thorq_records::RecordedPod { end: None, ..pod.clone() };
            let mut facts = [example.facts(), example.facts()].concat();
            facts.extend(example.pods.iter().map(|pod| Fact::Pod(on_node(pod).into())));
            let mut random = fastrand::Rng::with_seed(seed);
            random.shuffle(&mut facts);
            for some in facts.chunks(random.usize(1..5)) {
                store.record(some).await.unwrap();
            }
        }
        let jobs = all_jobs(store).await;
        assert_eq!(jobs.len(), 20);
        for job in jobs {
            let runs: Vec<_> =
                job.each_run.iter().map(|run| (run.number, run.outcome, run.pods, run.cost)).collect();
            assert_eq!(
                runs,
                [
                    (1, Outcome::Preempted, 2, 2.0),
                    (2, Outcome::Failed, 1, 1.0),
                    (3, Outcome::Succeeded, 1, 3.0)
                ]
            );
            assert_eq!(job.each_run[1].cause.as_deref(), Some("ended with exit code 3 in container main"));
            assert_eq!(
                (job.runs, job.cost, job.cause, job.started, job.ended),
                (3, 6.0, None, Some(at(1.0)), at(26.0))
            );
        }
        let measures = [Measure::Jobs, Measure::Runs, Measure::Cost, Measure::LostCost, Measure::WaitSeconds];
        assert_eq!(
            totals(store, Period::ALL, measures).await,
            [1.0, 3.0, 6.0, 3.0, 3600.0].map(|each| 20.0 * each)
        );
    });
}

#[test]
fn a_run_keeps_the_price_and_the_project_that_it_was_first_seen_with() {
    on_each_database(async |store| {
        store.record(&Example::new("moved").pod(1, 0.0, None).facts()).await.unwrap();
        let mut later = Example::new("moved")
            .pod(1, 0.0, Some((1.0, PodOutcome::Stopped)))
            .pod(2, 2.0, Some((3.0, PodOutcome::Succeeded)))
            .ended(3.0, Outcome::Succeeded)
            .charged_to(|account| account.project = "speech".into());
        later.pods.iter_mut().for_each(|pod| pod.pod_hour = 0.25);
        store.record(&later.facts()).await.unwrap();
        let rows = report(store, Grouping::Project, Period::ALL).await;
        let rows: Vec<_> = rows
            .iter()
            .map(|row| (&*row.name, row.totals.get(Measure::Cost), row.totals.get(Measure::Jobs)))
            .collect();
        assert_eq!(rows, [("speech", 0.25, 1.0), ("vision", 1.0, 0.0)]);
    });
}

#[test]
fn a_deleted_job_is_listed_once_its_pods_have_gone_and_is_charged_until_then() {
    on_each_database(async |store| {
        let waiting = Example::new("waiting").ended(1.0, Outcome::Cancelled);
        let running = |end| Example::new("running").pod(1, 0.0, end).ended(2.0, Outcome::Cancelled);
        store.record(&facts_of([waiting, running(None)])).await.unwrap();
        assert_eq!(all_jobs(store).await.len(), 1);
        store.record(&running(Some((2.5, PodOutcome::Stopped))).facts()).await.unwrap();
        let jobs = all_jobs(store).await;
        let facts: Vec<_> =
            jobs.iter().map(|job| (job.cause.as_deref().unwrap(), job.runs, job.cost, job.ended)).collect();
        assert_eq!(
            facts,
            [("was deleted while it ran", 1, 2.5, at(2.5)), ("was deleted while it waited", 0, 0.0, at(1.0))]
        );
        assert_eq!(jobs[0].each_run[0].outcome, Outcome::Cancelled);
    });
}

#[test]
fn what_went_unseen_is_closed_and_gives_way_to_what_was_seen() {
    on_each_database(async |store| {
        let [gone, present] = ["gone", "present"].map(|name| Example::new(name).pod(1, 1.0, None));
        let pods = [&gone, &present].map(|example| Fact::Pod(example.pods[0].clone().into()));
        store.record(&pods).await.unwrap();
        assert_eq!(store.pods_on_nodes().await.unwrap().len(), 2);

        let missing = [&gone, &present].map(|example| {
            let mut pod = example.pods[0].clone();
            pod.end_at(at(9.0), Evidence::Guessed);
            Fact::Pod(pod.into())
        });
        let roll_call = Fact::RollCall {
            at: at(8.0),
            first: "".into(),
            last: "z".into(),
            uids: [present.job.uid].into(),
        };
        store.record(&[&missing[..], &[roll_call]].concat()).await.unwrap();
        let summary = async || {
            all_jobs(store).await.into_iter().map(|job| (job.name, job.outcome, job.cost)).collect::<Vec<_>>()
        };
        assert_eq!(summary().await, [("gone".into(), Outcome::Cancelled, 7.0)]);

        store.record(&Example::done("gone", 1.0, 3.0).facts()).await.unwrap();
        assert_eq!(summary().await, [("gone".into(), Outcome::Succeeded, 2.0)]);
        assert_eq!(totals(store, Period::ALL, [Measure::Jobs, Measure::Cost]).await, [1.0, 2.0 + 8.0]);
    });
}

#[test]
fn retention_forgets_whole_days_and_no_job_that_is_still_on() {
    on_each_database(async |store| {
        let old = (0..500).map(|nth| Example::done(&format!("old-{nth}"), 1.0, 2.0));
        let others = [Example::done("new", 23.0, 25.0), Example::new("on").pod(1, 0.0, None)];
        store.record(&facts_of(old.chain(others))).await.unwrap();
        store.forget_before(at(30.0)).await.unwrap();
        assert_eq!(all_jobs(store).await.iter().map(|job| &*job.name).collect::<Vec<_>>(), ["new"]);
        assert_eq!(totals(store, hours(24.0, 48.0), [Measure::Jobs, Measure::Cost]).await, [1.0, 1.0 + 24.0]);
        assert_eq!(totals(store, hours(0.0, 24.0), [Measure::Jobs]).await, [0.0]);
        assert_eq!(store.namespaces_named("vision").await.unwrap(), ["uid-of-vision"]);
    });
}

#[test]
fn a_database_opens_again_with_its_records_unless_a_later_thorq_has_migrated_it() {
    with_both_urls(async |urls| {
        for url in urls {
            Store::open(&url).await.unwrap().record(&Example::done("kept", 0.0, 1.0).facts()).await.unwrap();
            assert_eq!(all_jobs(&Store::open(&format!("{url}\n")).await.unwrap()).await.len(), 1);
            let later = "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time) \
                         SELECT 99, 'later', success, checksum, 0 FROM _sqlx_migrations WHERE version = 1";
            sqlx::raw_sql(later).execute(&sqlx::AnyPool::connect(&url).await.unwrap()).await.unwrap();
            let refusal = Store::open(&url).await.err().unwrap().to_string();
            assert!(refusal.contains("version 99, which a later thorq has written"), "{refusal}");
        }
        let refusal = format!("{:#}", Store::open("mysql://ann:hunter2@127.0.0.1/db").await.err().unwrap());
        assert!(refusal.contains("postgres://") && !refusal.contains("hunter2"), "{refusal}");
    });
}

#[test]
fn two_writers_at_once_count_each_job_once() {
    on_each_database(async |store| {
        let facts = facts_of((0..50).map(|nth| Example::done(&format!("job-{nth}"), 0.0, 1.0)));
        let write = async || {
            for some in facts.chunks(7) {
                store.record(some).await.unwrap();
            }
        };
        tokio::join!(write(), write());
        assert_eq!(totals(store, Period::ALL, [Measure::Jobs, Measure::Cost]).await, [50.0, 50.0]);
    });
}
