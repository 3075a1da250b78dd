//! Lists of jobs, and who sees what.

use thorq_accounting::store::Visible;
use thorq_records::questions::{Grouping, Jobs, Report, Savings};
use thorq_records::{Outcome, Period, PodOutcome};

use crate::examples::{Example, account, at, facts_of, hours};
use crate::{all_jobs, on_each_database, report};

#[test]
fn pages_have_each_job_once_even_if_many_ended_in_one_second() {
    on_each_database(async |store| {
        let job = |nth: u32| Example::done(&format!("job-{nth}"), 0.0, f64::from(1 + nth / 25));
        store.record(&facts_of((0..100).map(job))).await.unwrap();
        let (mut which, mut listed) =
            (Jobs { limit: Some(10), period: hours(2.0, 4.5), ..Jobs::default() }, Vec::new());
        loop {
            let page = store.jobs(&Visible::All, &which).await.unwrap();
            listed.extend(page.items);
            let Some(next) = page.next else { break };
            which.after = Some(next);
        }
        assert_eq!(listed, all_jobs(store).await[..75]);
        assert!(listed.is_sorted_by(|one, next| one.ended >= next.ended));
    });
}

#[test]
fn names_stay_text_and_filters_select_by_them() {
    on_each_database(async |store| {
        let users = ["ann'; DROP TABLE jobs; --", "$1", "%", "zo\u{eb} \"\\\n"];
        let of_user = |(nth, user): (usize, &&str)| {
            Example::done(&format!("job-{nth}"), 0.0, 1.0)
                .charged_to(|account| account.user = user.to_string())
        };
        let mut failed = Example::new("failed").ended(1.0, Outcome::Failed);
        failed.job.end.as_mut().unwrap().cause = Some("said \0 and ' too".into());
        store.record(&facts_of(users.iter().enumerate().map(of_user).chain([failed]))).await.unwrap();
        let names = async |which| -> Vec<_> {
            store.jobs(&Visible::All, &which).await.unwrap().items.into_iter().map(|job| job.name).collect()
        };
        for (nth, user) in users.into_iter().enumerate() {
            assert_eq!(
                names(Jobs { user: Some(user.into()), ..Jobs::default() }).await,
                [format!("job-{nth}")]
            );
            assert!(report(store, Grouping::User, Period::ALL).await.iter().any(|row| row.name == user));
        }
        assert_eq!(names(Jobs { outcome: Some(Outcome::Failed), ..Jobs::default() }).await, ["failed"]);
        assert_eq!(names(Jobs { project: Some("' OR ''='".into()), ..Jobs::default() }).await, [""; 0]);
    });
}

#[test]
fn every_question_keeps_to_the_namespaces_that_are_visible_by_their_uids() {
    on_each_database(async |store| {
        let of_old_namespace =
            |example: Example| example.charged_to(|account| account.namespace_uid = "old".into());
        let advised = |name| Example::done(name, 1.0, 30.0).advised(30.0, &[("small", 1, 1.0)]);
        let examples = [
            advised("own"),
            advised("foreign").charged_to(|own| *own = account("speech")),
            of_old_namespace(advised("inherited")),
            of_old_namespace(Example::new("still-on").pod(1, 0.0, None)),
        ];
        store.record(&facts_of(examples)).await.unwrap();
        for (uids, expected) in [(vec!["uid-of-vision".into()], 1), (vec![], 0)] {
            let visible = Visible::Namespaces(uids);
            assert_eq!(store.jobs(&visible, &Jobs::default()).await.unwrap().items.len(), expected);
            assert_eq!(store.trace(&visible, &Jobs::default()).await.unwrap().items.len(), expected);
            let savings = store
                .savings(&visible, &Savings { known_jobs: vec!["uid-of-foreign".into()] })
                .await
                .unwrap();
            assert_eq!((savings.rows.len(), savings.counted.len()), (expected, 0));
            let question = Report { by: Grouping::Project, period: hours(-24.5, 28.0) };
            let rows = store.report(&visible, &question, at(50.0)).await.unwrap();
            let cost: f64 = rows.iter().map(|row| row.totals.get(thorq_records::Measure::Cost)).sum();
            assert_eq!(cost, 27.0 * expected as f64);
        }
    });
}

#[test]
fn a_trace_has_a_stopped_job_once_in_its_old_place_and_a_failed_try_too() {
    on_each_database(async |store| {
        let with_first_run = |name, outcome| {
            let job = Example::new(name).pod(1, 1.0, Some((2.0, outcome))).pod(1, 1.0, Some((2.0, outcome)));
            job.pod(2, 5.0, Some((8.0, PodOutcome::Succeeded))).ended(8.0, Outcome::Succeeded)
        };
        let examples =
            [with_first_run("stopped", PodOutcome::Stopped), with_first_run("retried", PodOutcome::Failed)];
        store.record(&facts_of(examples)).await.unwrap();
        let starts = store.trace(&Visible::All, &Jobs::default()).await.unwrap().items;
        let starts: Vec<_> =
            starts.iter().map(|each| (&*each.name, each.queued, each.pods, each.runtime().0)).collect();
        assert_eq!(
            starts,
            [("stopped", at(0.0), 1, 10_800), ("retried", at(0.0), 2, 3600), ("retried", at(5.0), 1, 10_800)]
        );
    });
}

#[test]
fn a_job_that_is_not_over_has_its_runs_so_far_for_those_who_may_see_it() {
    on_each_database(async |store| {
        let job = Example::new("again").pod(1, 1.0, Some((3.0, PodOutcome::Failed))).pod(2, 95.0, None);
        store.record(&job.facts()).await.unwrap();
        let found = store.runs(&Visible::All, &job.job.uid, at(100.0)).await.unwrap();
        let costs: Vec<_> = found.runs.iter().map(|run| run.cost).collect();
        assert_eq!((costs, found.runs[0].outcome, found.is_running), (vec![2.0, 5.0], Outcome::Failed, true));
        let stranger = Visible::Namespaces(vec!["another".into()]);
        assert_eq!(store.runs(&stranger, &job.job.uid, at(100.0)).await.unwrap().runs, []);
    });
}

#[test]
fn a_part_of_a_name_is_looked_for_as_plain_text() {
    on_each_database(async |store| {
        let jobs = ["etl-night", "nightly", "train"].map(|name| Example::done(name, 1.0, 2.0));
        store.record(&facts_of(jobs)).await.unwrap();
        for (part, expected) in [("night", 2), ("train", 1), ("%", 0), ("_", 0), ("' OR ''='", 0)] {
            let which = Jobs { part_of_name: Some(part.into()), ..Jobs::default() };
            assert_eq!(store.jobs(&Visible::All, &which).await.unwrap().items.len(), expected, "{part}");
        }
    });
}
