//! Accounting with 10 million jobs on record, beside the same with one day's jobs, on SQLite and on PostgreSQL.
//!
//! One day is recorded as any is. SQL then copies it to 399 earlier days, with other dates, names and UIDs.
//! `THORQ_DAYS` sets another number of days, and `THORQ_ONLY=sqlite` or `postgres` leaves the other database out.

use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use serde_json::json;
use sqlx::{AnyPool, AssertSqlSafe};
use thorq_accounting::store::Store;
use thorq_e2e::harness::{Cluster, Postgres};
use thorq_records::mailbox::RecordBatch;
use thorq_records::{DAY, Fact, Measure, RecordedJob, RecordedPod};

const JOBS_A_DAY: usize = 25_000;
const NAMESPACES: usize = 100;
/// Of the recorded day's names and UIDs. A copy has its own.
const MARK: &str = "d000-";

/// A site's jobs: 100 namespaces in 50 projects, with 500 users, 1,500 workloads and 6 queues. A job has one pod, and
/// advice with five estimates. That makes about 6,000 accounts a day.
struct Site {
    namespace_uids: Vec<String>,
    random: fastrand::Rng,
}

impl Site {
    fn job(&mut self, mark: &str, start: Timestamp) -> (RecordedPod, RecordedJob) {
        let random = &mut self.random;
        let (namespace, member, kind) = (random.usize(..NAMESPACES), random.usize(..5), random.usize(..4));
        let queue = format!("queue-{}", (namespace + kind + random.usize(..3)) % 6);
        let workload = if kind == 0 { String::new() } else { format!("workload-{member}-{kind}") };
        let account = json!({
            "namespace": format!("team-{namespace}"), "namespaceUid": self.namespace_uids[namespace], "queue": queue,
            "user": format!("user-{namespace}-{member}"), "project": format!("project-{}", namespace / 2), "workload": workload,
        });
        let [uid, pod_uid] = [(); 2].map(|()| format!("{mark}{:031x}", random.u128(..) >> 4));
        let (name, end) = (
            format!("{mark}job-{:08x}", random.u32(..)),
            start + SignedDuration::from_secs(random.i64(1..3000)),
        );
        let outcome = if random.u8(..20) == 0 { "failed" } else { "succeeded" };
        let terms = json!({"submitted": start, "queued": start, "startId": &pod_uid[..20], "pods": 1, "walltime": 3600,
            "pool": "default", "submitter": account["user"], "priority": "medium"});
        let pod = json!({
            "uid": pod_uid, "jobUid": uid, "ownerName": name, "account": account, "runId": start, "started": start,
            "hasStartTime": true, "end": {"at": end, "outcome": outcome, "evidence": "reported"}, "podHour": 0.4, "jobHour": 0.1,
            "requests": {"cpu": 4000, "memory": 8_589_934_592_u64, "pods": 1}, "queueing": terms,
        });
        let estimate = |nth| {
            let name = if nth == 1 { queue.clone() } else { format!("other-{nth}") };
            json!({"queue": name, "workers": 1, "feasible": true, "spills": false, "seconds": 1200, "cost": 0.1 * f64::from(nth + 1)})
        };
        let advice = json!({
            "ranOn": queue, "recommended": "other-0", "fastest": "other-4", "source": "samples", "reason": "50% cheaper, as fast",
            "requests": {"cpu": "2", "memory": "4Gi"}, "estimates": (0..5).map(estimate).collect::<Vec<_>>(),
            "note": "These are a model's estimates from one run, and not measurements.",
        });
        let job = json!({"uid": uid, "kind": "Job", "name": name, "account": account, "submitted": start,
            "end": {"at": end, "outcome": outcome, "runs": 1}, "advised": {"at": end, "advice": advice}});
        (serde_json::from_value(pod).unwrap(), serde_json::from_value(job).unwrap())
    }
}

/// Records `jobs` as the service would at 500 a second: in each quarter second the pods' starts, their ends, and the
/// operator's batch with those ends again and the jobs'. Returns how many jobs it got through in a second.
async fn record(store: &Store, jobs: &[(RecordedPod, RecordedJob)]) -> f64 {
    let began = Instant::now();
    for some in jobs.chunks(125) {
        let started = some.iter().map(|(pod, _)| Fact::Pod(RecordedPod { end: None, ..pod.clone() }.into()));
        store.record(&started.collect::<Vec<_>>()).await.unwrap();
        let mut facts: Vec<_> = some.iter().map(|(pod, _)| Fact::Pod(pod.clone().into())).collect();
        store.record(&facts).await.unwrap();
        facts.extend(some.iter().map(|(_, job)| Fact::Job(job.clone().into())));
        let (batch, _) = RecordBatch::of(&facts, Timestamp::now()).unwrap();
        store.record(&batch.facts().unwrap()).await.unwrap();
    }
    jobs.len() as f64 / began.elapsed().as_secs_f64()
}

/// Copies the day that begins at `day` to the one so many days `earlier`.
async fn copy_day(pool: &AnyPool, day: Timestamp, earlier: i64) {
    let (shift, date) = (earlier * DAY, |time: Timestamp| time.strftime("%FT").to_string());
    let marked = |column: &str| format!("replace({column}, '{MARK}', 'd{earlier:03}-')");
    let [uid, job_uid, name] = ["uid", "job_uid", "name"].map(marked);
    let record = format!(
        "replace({}, '{}', '{}')",
        marked("record"),
        date(day),
        date(day - SignedDuration::from_secs(shift))
    );
    let measures = Measure::COLUMNS.map(|(_, column)| column).join(", ");
    let account = "namespace_uid, namespace, user_name, project, queue, workload";
    let sql = format!(
        "INSERT INTO pods SELECT {uid}, {job_uid}, gang, is_on_node, {record} FROM one_day_pods;
         INSERT INTO jobs SELECT {uid}, {account}, kind, {name}, outcome, cause, began - {shift}, ended - {shift}, runs, cost,
           has_advice, {record} FROM one_day_jobs;
         INSERT INTO runs SELECT {job_uid}, number, project, queue, outcome, cause, started - {shift}, ended - {shift}, pods, cost
           FROM one_day_runs;
         INSERT INTO days SELECT day - {earlier}, {account}, {measures} FROM one_day_days;"
    );
    sqlx::raw_sql(AssertSqlSafe(sql)).execute(pool).await.unwrap();
}

/// The first and the median of five times that the whole command takes.
fn time(cluster: &Cluster, command: &str) -> [Duration; 2] {
    let once = |_| {
        let began = Instant::now();
        let text = cluster.run("thorq", &command.split(' ').collect::<Vec<_>>(), "").unwrap();
        assert!(!text.contains("No ") && !text.contains("thorq: "), "{command}: {text}");
        began.elapsed()
    };
    let mut times: [_; 5] = std::array::from_fn(once);
    let first = times[0];
    times.sort();
    [first, times[2]]
}

/// Each with its target.
fn commands(day: Timestamp) -> Vec<(String, Option<Duration>)> {
    let (page, report) = (Some(Duration::from_millis(200)), Some(Duration::from_secs(2)));
    let month = format!(
        "--since {} --until {}",
        day - SignedDuration::from_hours(30 * 24),
        day + SignedDuration::from_hours(24)
    );
    let mut all = vec![];
    all.extend(["project", "workload"].map(|by| (format!("report --by {by} {month}"), report)));
    all.push((format!("report --since {}", day - SignedDuration::from_hours(29 * 24 + 12)), report));
    all.push(("report".into(), None));
    let pages = [
        "-A",
        "-n team-7",
        "-A --user user-7-1",
        "-A --project project-3 --outcome failed",
        "-n team-7 --queue queue-2",
    ];
    all.extend(pages.map(|flags| (format!("jobs {flags}"), page)));
    all.push(("savings -n team-7".into(), None));
    all
}

fn measure(name: &str, postgres: Option<&str>, days: i64) {
    let mut flags = vec!["--set", "accounting.retention=1000d"];
    flags.extend(postgres.iter().flat_map(|url| ["--postgres", url]));
    let cluster = Cluster::start_with_flags(env!("CARGO_BIN_EXE_thorq-local"), 0, &flags);
    let url =
        postgres.map_or(format!("sqlite:{}", cluster.path("state/records.db").display()), str::to_owned);
    let uid_of = |nth| {
        let made = cluster.post("/api/v1/namespaces", &json!({"metadata": {"name": format!("team-{nth}")}}));
        made["metadata"]["uid"].as_str().unwrap().to_owned()
    };
    let mut site =
        Site { namespace_uids: (0..NAMESPACES).map(uid_of).collect(), random: fastrand::Rng::with_seed(1) };
    let day = Timestamp::from_second((Timestamp::now().as_second() / DAY - 1) * DAY).unwrap();
    let start = |nth: usize| day + SignedDuration::from_secs((nth * 80_000 / JOBS_A_DAY) as i64);

    let store = cluster.runtime.block_on(Store::open(&url)).unwrap();
    let pool = cluster.runtime.block_on(AnyPool::connect(&url)).unwrap();
    let run = |sql: String| {
        cluster.runtime.block_on(sqlx::raw_sql(AssertSqlSafe(sql)).execute(&pool)).unwrap();
    };
    // The service does this each hour, and PostgreSQL as its tables grow.
    let analyze = || match postgres {
        Some(_) => run("ANALYZE".into()),
        None => cluster.runtime.block_on(store.update_statistics()).unwrap(),
    };
    let jobs: Vec<_> = (0..JOBS_A_DAY).map(|nth| site.job(MARK, start(nth))).collect();
    let first_rate = cluster.runtime.block_on(record(&store, &jobs));
    analyze();
    let baselines: Vec<_> = commands(day).iter().map(|(command, _)| time(&cluster, command)[1]).collect();

    for (table, order) in [("pods", "uid"), ("jobs", "ended"), ("runs", "job_uid"), ("days", "namespace_uid")]
    {
        run(format!("CREATE TABLE one_day_{table} AS SELECT * FROM {table} ORDER BY {order}"));
    }
    (1..days).for_each(|earlier| cluster.runtime.block_on(copy_day(&pool, day, earlier)));
    analyze();

    println!("{name}: {} jobs in {days} days, beside {JOBS_A_DAY} in one", days as usize * JOBS_A_DAY);
    for ((command, target), baseline) in commands(day).into_iter().zip(baselines) {
        let [first, median] = time(&cluster, &command);
        let verdict = target.map_or(String::new(), |most| {
            format!("; the target of {most:?} is {}", if median < most { "met" } else { "MISSED" })
        });
        println!(
            "  thorq {command}: {median:.0?} (the first time {first:.0?}), beside {baseline:.0?}{verdict}"
        );
    }
    // These have the marks of all days, so that they land all over the indexes, as random UIDs do.
    let today = |nth| start(nth) + SignedDuration::from_hours(24);
    let jobs: Vec<_> =
        (0..JOBS_A_DAY).map(|nth| site.job(&format!("d{:03}-", nth as i64 % days), today(nth))).collect();
    let rate = cluster.runtime.block_on(record(&store, &jobs));
    let verdict = if rate >= 500.0 { "met" } else { "MISSED" };
    println!("  recording: {rate:.0} jobs a second, beside {first_rate:.0}; the target of 500 is {verdict}");

    let size = match postgres {
        Some(_) => "SELECT pg_database_size(current_database())",
        None => "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
    };
    let bytes: i64 = cluster.runtime.block_on(sqlx::query_scalar(size).fetch_one(&pool)).unwrap();
    println!("  size: {:.1} GB", bytes as f64 / 1e9);
}

fn main() {
    let days = std::env::var("THORQ_DAYS").map_or(400, |days| days.parse().unwrap());
    let only = std::env::var("THORQ_ONLY").unwrap_or_default();
    if only != "postgres" {
        measure("SQLite", None, days);
    }
    if only != "sqlite" {
        let server = Postgres::start();
        measure("PostgreSQL", Some(&server.new_database()), days);
    }
}
