//! Backing up, restoring and moving.

use thorq_accounting::dump;
use thorq_accounting::store::Store;
use thorq_records::Period;
use thorq_records::questions::Grouping;

use crate::examples::{Example, facts_of};
use crate::{all_jobs, on_each_database, report, with_both_urls};

async fn dump_of(store: &Store) -> String {
    let mut bytes = Vec::new();
    dump::write(store, &mut bytes).await.unwrap();
    String::from_utf8(bytes).unwrap()
}

#[test]
fn a_dump_moves_sqlite_into_a_postgres_that_is_in_use_and_back() {
    with_both_urls(async |[sqlite, postgres]| {
        let (sqlite, postgres) = (Store::open(&sqlite).await.unwrap(), Store::open(&postgres).await.unwrap());
        let done = |nth| {
            Example::done(&format!("job-{nth}"), 1.0, 30.0)
                .advised(30.0, &[("tiny", 1, 0.5), ("small", 1, 1.0)])
        };
        let on = ["spanning", "still-on"].map(|name| Example::new(name).pod(1, 0.0, None));
        sqlite.record(&facts_of((0..1100).map(done).chain(on))).await.unwrap();
        postgres.record(&Example::done("spanning", 0.0, 40.0).facts()).await.unwrap();

        let first = dump_of(&sqlite).await;
        for _ in 0..2 {
            assert_eq!(dump::load(&postgres, first.as_bytes()).await.unwrap(), 1102);
        }
        dump::load(&sqlite, dump_of(&postgres).await.as_bytes()).await.unwrap();
        let rows = report(&postgres, Grouping::Project, Period::ALL).await;
        assert_eq!(rows[0].totals.get(thorq_records::Measure::Cost), 1100.0 * 29.0 + 40.0 + 100.0);
        assert_eq!(rows, report(&sqlite, Grouping::Project, Period::ALL).await);
        assert_eq!(all_jobs(&sqlite).await, all_jobs(&postgres).await);
    });
}

#[test]
fn a_dump_that_windows_has_saved_loads_and_a_damaged_one_is_refused_with_the_cause() {
    on_each_database(async |store| {
        store.record(&Example::done("job", 0.0, 1.0).facts()).await.unwrap();
        let text = dump_of(store).await;
        let of_windows = format!("\u{feff}{}\r\n", text.replace('\n', "\r\n"));
        let utf16: Vec<_> = of_windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [of_windows.as_bytes(), &utf16] {
            assert_eq!(dump::load(store, bytes).await.unwrap(), 1);
        }
        let lines: Vec<_> = text.split_inclusive('\n').collect();
        for (damaged, words) in [
            (String::new(), "does not begin as a dump does"),
            (lines[..3].concat(), "its last line is missing"),
            (text[..100].into(), "line 2 of the dump is damaged"),
            (text.replace(lines[1], ""), "should have 2 lines of records, and has 1"),
            (text.repeat(2), "line 5 comes after the dump's end"),
            (text.replace("thorqRecords\":1", "thorqRecords\":2"), "needs a later thorq"),
            (lines[0].to_owned() + &"x".repeat(5 << 20), "line 2 of the dump is longer than 4 MiB"),
        ] {
            let refusal = dump::load(store, damaged.as_bytes()).await.unwrap_err().to_string();
            assert!(refusal.contains(words), "{refusal}");
        }
    });
}

/// `version_1.jsonl` is what the first version of accounting dumped on a local cluster. Its lines are also what that
/// version has in a database's `record` columns, and in RecordBatches. It must never be written anew.
#[test]
fn the_records_of_the_first_version_still_open() {
    on_each_database(async |store| {
        dump::load(store, &include_bytes!("version_1.jsonl")[..]).await.unwrap();
        let mut jobs: Vec<_> =
            all_jobs(store).await.into_iter().map(|job| (job.name, job.outcome.word(), job.cost)).collect();
        jobs.sort_by(|one, other| one.0.cmp(&other.0));
        assert_eq!(
            jobs,
            [
                ("j86".into(), "cancelled", 18.0),
                ("j88".into(), "succeeded", 10.5),
                ("j89".into(), "failed", 21.0)
            ]
        );
    });
}
