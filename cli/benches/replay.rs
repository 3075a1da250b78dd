//! `thorq replay` on the public traces, whose folder `THORQ_TRACES` names. Each time is that of the
//! whole command, reading included.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use nix::sys::resource::{UsageWho, getrusage};
use thorq_engine::registry::Registry;

const HPC2N: &str = "HPC2N-2002-2.2-cln.swf.gz";
const KTH: &str = "KTH-SP2-1996-2.1-cln.swf.gz";
const RICC: &str = "RICC-2010-2.swf.gz";
const FOUR: [(&str, &str); 4] = [
    ("SDSC-SP2-1998-4.2-cln.swf.gz", "128"),
    ("CTC-SP2-1996-3.1-cln.swf.gz", "512"),
    (HPC2N, "240"),
    (KTH, "100"),
];

/// The median of so many runs, in seconds.
fn time(runs: usize, command: &mut Command) -> f64 {
    let once = |_| {
        let began = Instant::now();
        assert!(command.stdout(Stdio::null()).status().unwrap().success());
        began.elapsed().as_secs_f64()
    };
    let mut times: Vec<_> = (0..runs).map(once).collect();
    times.sort_by(f64::total_cmp);
    times[runs / 2]
}

fn replay(runs: usize, trace: &Path, args: &[&str]) -> f64 {
    time(runs, Command::new(env!("CARGO_BIN_EXE_thorq")).arg("replay").arg(trace).args(args))
}

fn row(what: &str, figure: f64, unit: &str, target: f64, baseline: &str) {
    let verdict = if figure < target { "met" } else { "MISSED" };
    println!("{what}: {figure:.2} {unit} (target {target}: {verdict}). Baseline: {baseline}");
}

fn unpacked(trace: &Path) -> String {
    std::io::read_to_string(flate2::read::GzDecoder::new(std::fs::File::open(trace).unwrap())).unwrap()
}

fn jobs_in(trace: &Path) -> usize {
    unpacked(trace).lines().filter(|line| !line.starts_with(';')).count()
}

/// The jobs of an SWF trace, over and over, one span after another.
fn repeated(trace: &Path, times: i64) -> tempfile::NamedTempFile {
    let (text, mut long) = (unpacked(trace), String::new());
    let rows: Vec<Vec<_>> = text
        .lines()
        .filter(|line| !line.starts_with(';'))
        .map(|line| line.split_whitespace().collect())
        .collect();
    let number = |row: &[&str], field: usize| row[field].parse::<i64>().unwrap();
    let last = rows.last().unwrap();
    for round in 0..times {
        for row in &rows {
            let [id, submit] = [0, 1].map(|field| number(row, field) + round * number(last, field));
            writeln!(long, "{id} {submit} {}", row[2..].join(" ")).unwrap();
        }
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, long).unwrap();
    file
}

fn main() {
    let Some(folder) = std::env::var_os("THORQ_TRACES").map(PathBuf::from) else {
        return println!("skipped the replay benchmark: THORQ_TRACES is not set");
    };
    // First, because the system keeps only the peak over all children so far.
    let peak_mb = |trace: &str| {
        let seconds = replay(1, &folder.join(trace), &[]);
        (getrusage(UsageWho::RUSAGE_CHILDREN).unwrap().max_rss() as f64 * 1024.0 / 1e6, seconds)
    };
    let ((small, _), (large, seconds)) = (peak_mb(KTH), peak_mb(RICC));
    row(
        &format!("RICC under EASY_BACKFILL, in {seconds:.1} s, peak memory"),
        large,
        "MB",
        300.0,
        &format!("KTH takes {small:.0} MB"),
    );

    let unpack = time(5, Command::new("gzip").arg("-dc").arg(folder.join(HPC2N)));
    let of_hpc2n = replay(9, &folder.join(HPC2N), &[]);
    row("HPC2N under EASY_BACKFILL", of_hpc2n, "s", 0.5, &format!("gzip -dc alone takes {unpack:.2} s"));
    let [ricc, hpc2n] = [(RICC, seconds), (HPC2N, of_hpc2n)]
        .map(|(trace, time)| 1e6 * time / jobs_in(&folder.join(trace)) as f64);
    let baseline = format!("a job takes {ricc:.1} µs, and one of HPC2N {hpc2n:.1} µs");
    row("RICC against HPC2N, for each job", ricc / hpc2n, "times as long", 5.0, &baseline);

    for (trace, cpus) in FOUR {
        let (trace, name) = (folder.join(trace), trace.split('-').next().unwrap());
        let timed = |id: String| (replay(1, &trace, &["--capacity", cpus, "--policy", &id]), id);
        let times: Vec<_> = Registry::default().ids().into_iter().map(timed).collect();
        let (slowest, id) = times.iter().max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
        let (together, apart) = (
            replay(1, &trace, &["--capacity", cpus, "--policy", "all"]),
            times.iter().map(|(time, _)| time).sum::<f64>(),
        );
        let baseline = format!(
            "{} takes {:.2} s. All policies at once take {together:.1} s, and one by one {apart:.1} s",
            times[0].1, times[0].0
        );
        row(&format!("{name}, the slowest policy ({id})"), *slowest, "s", 10.0, &baseline);
    }

    let [once, tenfold] =
        [1, 10].map(|times| replay(5, repeated(&folder.join(KTH), times).path(), &["--capacity", "100"]));
    row("KTH ten times over", tenfold / once, "times as long", 12.0, &format!("once takes {once:.3} s"));
}
