//! Totals.

use thorq_accounting::store::Visible;
use thorq_crds::api::alias;
use thorq_crds::preemption::Volunteer;
use thorq_policy::Seconds;
use thorq_records::gangs::GangShare;
use thorq_records::questions::{Days, Grouping, Savings};
use thorq_records::{Measure, Outcome, Period, PodOutcome};

use crate::examples::{Example, at, facts_of, hours};
use crate::{all_jobs, on_each_database, report, totals};

#[test]
fn a_run_is_split_at_the_edge_of_a_month_by_the_pods_that_ran_on_each_side() {
    on_each_database(async |store| {
        let done = |hour| Some((hour, PodOutcome::Succeeded));
        let sweep =
            Example::new("sweep").pod(1, 20.0, done(22.0)).pod(1, 21.0, done(25.0)).pod(1, 30.0, done(31.0));
        let mut sweep = sweep.ended(31.0, Outcome::Succeeded);
        sweep.pods.iter_mut().for_each(|pod| pod.job_hour = 100.0);
        store.record(&sweep.facts()).await.unwrap();
        let measures = [Measure::Cost, Measure::CpuHours, Measure::GpuHours, Measure::Runs, Measure::Jobs];
        // The job's own price is paid once while its pods overlap, and not at all between them.
        assert_eq!(totals(store, hours(-720.0, 24.0), measures).await, [405.0, 10.0, 5.0, 1.0, 0.0]);
        assert_eq!(totals(store, hours(24.0, 696.0), measures).await, [202.0, 4.0, 2.0, 0.0, 1.0]);
        assert_eq!(all_jobs(store).await[0].cost, 607.0);
    });
}

#[test]
fn any_period_has_the_hours_that_jobs_ran_in_it_and_all_groupings_have_the_records_total() {
    on_each_database(async |store| {
        let mut random = fastrand::Rng::with_seed(1);
        let mut span = |longest: u32| {
            let from = f64::from(random.u32(0..400)) / 4.0 - 100.0;
            (from, from + f64::from(random.u32(1..longest)) / 4.0)
        };
        let spans: Vec<_> = (0..300).map(|nth| span(if nth % 5 == 0 { 380 } else { 20 })).collect();
        let example = |(nth, &(from, to)): (usize, &(f64, f64))| {
            let is_on = to > 60.0;
            let name = format!("job-{nth}");
            let example =
                if is_on { Example::new(&name).pod(1, from, None) } else { Example::done(&name, from, to) };
            example.charged_to(|account| {
                (account.user, account.queue) = (format!("user-{}", nth % 3), format!("queue-{}", nth % 4));
                (account.project, account.workload) = (format!("project-{}", nth % 7), "w".repeat(nth % 3));
            })
        };
        store.record(&facts_of(spans.iter().enumerate().map(example))).await.unwrap();

        let ends: Vec<_> =
            spans.iter().map(|&(from, to)| (from, if to > 60.0 { 100.0 } else { to })).collect();
        for (since, until) in (0..25).map(|_| span(600)).chain([(-48.0, 24.0), (-200.0, 200.0)]) {
            let ran: f64 = ends.iter().map(|&(from, to)| (to.min(until) - from.max(since)).max(0.0)).sum();
            let ended =
                ends.iter().filter(|(_, to)| *to <= 60.0 && (since..until).contains(to)).count() as f64;
            let found = totals(store, hours(since, until), [Measure::Cost, Measure::Jobs]).await;
            assert_eq!(found, [ran, ended], "from hour {since} until {until}");
        }
        let of_jobs_still_on: f64 =
            ends.iter().filter(|(_, to)| *to > 60.0).map(|(from, to)| to - from).sum();
        let of_records: f64 = all_jobs(store).await.iter().map(|job| job.cost).sum();
        for (by, rows) in
            [(Grouping::Project, 7), (Grouping::User, 3), (Grouping::Queue, 4), (Grouping::Workload, 3)]
        {
            let found = report(store, by, Period::ALL).await;
            let cost: f64 = found.iter().map(|row| row.totals.get(Measure::Cost)).sum();
            assert_eq!((found.len(), cost), (rows, of_records + of_jobs_still_on));
        }
    });
}

#[test]
fn each_day_has_its_part_of_the_jobs_that_are_over_and_of_those_that_run() {
    on_each_database(async |store| {
        let running =
            Example::new("running").pod(1, 70.0, None).charged_to(|own| own.project = "other".into());
        store
            .record(&facts_of([Example::done("over", 20.0, 30.0), running, Example::new("waiting")]))
            .await
            .unwrap();
        let first_day = at(0.0).as_second() / thorq_records::DAY;
        let costs = async |visible, period, project: Option<&str>| {
            let days = store
                .days(&visible, &Days { period, projects: project.map(|name| vec![name.into()]) }, at(100.0))
                .await;
            let cost =
                |(day, totals): (i64, thorq_records::Totals)| (day - first_day, totals.get(Measure::Cost));
            days.unwrap().into_iter().map(cost).collect::<Vec<_>>()
        };
        let all = [(0, 4.0), (1, 6.0), (2, 2.0), (3, 24.0), (4, 4.0)];
        assert_eq!(costs(Visible::All, Period::ALL, None).await, all);
        assert_eq!(costs(Visible::All, hours(25.0, 73.0), None).await, all[1..4]);
        assert_eq!(costs(Visible::All, Period::ALL, Some("other")).await, all[2..]);
        assert_eq!(costs(Visible::Namespaces(vec!["another".into()]), Period::ALL, None).await, []);
    });
}

#[test]
fn a_checkpoint_saves_work_and_a_pod_is_charged_as_a_budget_counts_it() {
    on_each_database(async |store| {
        let saving = Example::new("saving").pod(1, 0.0, Some((2.5, PodOutcome::Stopped)));
        let mut saving =
            saving.pod(2, 3.0, Some((4.0, PodOutcome::Succeeded))).ended(4.0, Outcome::Succeeded);
        saving.pods[0].queueing.volunteer = Some(Volunteer::Checkpoint(Seconds(3600)));
        let [mut in_leeway, mut overrun] = [("in-leeway", 20.0), ("overrun", 36.0)]
            .map(|(name, seconds)| Example::done(name, 5.0, 6.0 + seconds / 3600.0));
        [&mut in_leeway, &mut overrun]
            .into_iter()
            .for_each(|each| each.pods[0].queueing.walltime = Seconds(3600));
        let mut stuck = Example::done("stuck", 7.0, 50.0);
        stuck.pods[0].deleted_by = Some(at(9.0));
        store.record(&facts_of([saving, in_leeway, overrun, stuck])).await.unwrap();
        assert_eq!(
            all_jobs(store).await.iter().map(|job| job.cost).collect::<Vec<_>>(),
            [2.0, 1.01, 1.0, 3.5]
        );
        assert_eq!(totals(store, Period::ALL, [Measure::LostCost, Measure::LostCpuHours]).await, [0.5, 1.0]);
    });
}

/// A job of the workload `nightly`, which is submitted when it starts.
fn nightly(name: &str, queue: &'static str, from: f64, to: f64) -> Example {
    let mut example = Example::done(name, from, to);
    example.job.submitted = at(from);
    example.charged_to(|account| (account.workload, account.queue) = ("nightly".into(), queue.into()))
}

#[test]
fn advice_is_compared_with_the_next_job_only_if_that_moved_as_advised() {
    on_each_database(async |store| {
        let to_small = [("small", 9000, 2.5), ("large", 3600, 4.0)];
        let ignored = nightly("first", "large", 0.0, 1.0).advised(1.0, &to_small);
        let followed = nightly("second", "large", 2.0, 3.0).advised(3.0, &to_small);
        store.record(&ignored.facts()).await.unwrap();
        let moved = nightly("third", "small", 4.0, 7.0).advised(7.0, &[("small", 1, 0.0)]);
        let stayed = nightly("fourth", "small", 8.0, 10.0).advised(10.0, &[("small", 1, 0.0)]);
        store.record(&facts_of([moved, followed, stayed])).await.unwrap();
        let measures = [
            Measure::Followed,
            Measure::PredictedCost,
            Measure::RealCost,
            Measure::PredictedSeconds,
            Measure::RealSeconds,
        ];
        assert_eq!(totals(store, Period::ALL, measures).await, [1.0, 2.5, 3.0, 9000.0, 10_800.0]);
    });
}

#[test]
fn corrected_advice_changes_the_saving_and_not_the_charge() {
    on_each_database(async |store| {
        let advised = |hour, cost| {
            nightly("job", "large", 0.0, 1.0).advised(hour, &[("small", 1, 0.5), ("large", 1, cost)])
        };
        for example in [advised(1.0, 4.0), advised(3.0, 0.75), advised(2.0, 100.0)] {
            store.record(&example.facts()).await.unwrap();
        }
        assert_eq!(
            totals(store, Period::ALL, [Measure::Cost, Measure::Saving, Measure::Advised]).await,
            [1.0, 0.25, 1.0]
        );
    });
}

#[test]
fn a_start_is_compared_with_the_first_that_was_expected() {
    on_each_database(async |store| {
        let expect = async |name: &str, hour| {
            store
                .note_expected_starts(&[(alias(&format!("uid-of-{name}")), at(hour))], at(0.0))
                .await
                .unwrap();
        };
        expect("late", 1.0).await;
        expect("late", 2.0).await;
        expect("early", 2.5).await;
        store
            .record(&facts_of(["late", "early", "untold"].map(|name| Example::done(name, 2.0, 3.0))))
            .await
            .unwrap();
        let measures = [Measure::Expected, Measure::StartErrorSeconds, Measure::Late];
        assert_eq!(totals(store, Period::ALL, measures).await, [2.0, 5400.0, 1.0]);
    });
}

#[test]
fn savings_have_a_row_for_a_workload_for_the_latest_other_jobs_and_for_the_rest() {
    on_each_database(async |store| {
        let estimates = [("tiny", 1, 0.25), ("small", 1, 1.0)];
        let single =
            |nth| Example::done(&format!("job-{nth}"), 0.0, 1.0 + f64::from(nth)).advised(0.0, &estimates);
        let of_workload = [nightly("one", "small", 0.0, 1.0), nightly("two", "small", 2.0, 3.0)];
        let all = (0..103).map(single).chain(of_workload.map(|each| each.advised(0.0, &estimates)));
        store.record(&facts_of(all.chain([Example::done("unadvised", 0.0, 1.0)]))).await.unwrap();
        let question = Savings {
            known_jobs: ["one", "unadvised", "unknown"].map(|name| format!("uid-of-{name}")).into(),
        };
        let found = store.savings(&Visible::All, &question).await.unwrap();
        let saving = |name: &str| {
            found.rows.iter().find(|row| row.name == name).map(|row| row.totals.get(Measure::Saving))
        };
        assert_eq!(
            ["nightly", "job-102", "job-2", ""].map(saving),
            [Some(1.5), Some(0.75), None, Some(2.25)]
        );
        assert_eq!((found.rows.len(), found.counted), (102, vec!["uid-of-one".to_owned()]));
    });
}

#[test]
fn tasks_with_one_gang_label_pay_the_price_of_one_job_for_as_long_as_any_of_them_runs() {
    on_each_database(async |store| {
        let member = |name, end: Option<f64>| {
            let mut task =
                end.map_or_else(|| Example::new(name).pod(1, 0.0, None), |end| Example::done(name, 0.0, end));
            let share = GangShare { id: "gang".into(), job_hour: 300.0, size: 3, balance: 0.0 };
            (task.pods[0].pod_hour, task.pods[0].gang) = (1.0 + share.hourly(), Some(share));
            task
        };
        store
            .record(&facts_of([member("a", Some(1.0)), member("b", Some(2.0)), member("c", None)]))
            .await
            .unwrap();
        for _ in 0..2 {
            store.record(&facts_of([member("c", Some(10.0)), member("a", Some(1.0))])).await.unwrap();
        }
        assert_eq!(
            all_jobs(store).await.iter().map(|job| job.cost).collect::<Vec<_>>(),
            [2710.0, 202.0, 101.0]
        );
        assert_eq!(totals(store, Period::ALL, [Measure::Cost]).await, [300.0 * 10.0 + 13.0]);
    });
}
