//! `thorq replay` and `thorq forecast`, run as a user runs them. Traces that are written here are synthetic.

mod departments;
mod formats;
mod limits;
mod plugins;
mod preemption;
mod public_traces;
mod sacct;
mod scheduling;
mod shares;
mod text;
mod topology;
mod windows;

use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// A folder to run in.
struct Desk(TempDir);

struct Outcome {
    code: i32,
    out: String,
    error: String,
}

impl Desk {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// With this as the file `trace`.
    fn with(trace: impl AsRef<[u8]>) -> Self {
        let desk = Self::new();
        desk.write("trace", trace);
        desk
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.0.path().join(name), contents).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn replay(&self, args: &str) -> Outcome {
        self.run("replay", args)
    }

    /// The arguments are split at spaces, after which `ROOT` and `TRACES` are filled in.
    fn run(&self, subcommand: &str, args: &str) -> Outcome {
        let traces = std::env::var("THORQ_TRACES").unwrap_or_default();
        let args = args.split(' ').map(|arg| arg.replace("ROOT", ROOT).replace("TRACES", &traces));
        let mut command = Command::new(env!("CARGO_BIN_EXE_thorq"));
        let output = command.current_dir(self.0.path()).arg(subcommand).args(args).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Outcome { code: output.status.code().unwrap(), out: text(output.stdout), error: text(output.stderr) }
    }

    /// The `result` of each policy.
    fn results(&self, args: &str) -> Vec<Value> {
        let outcome = self.replay(&format!("{args} -o json"));
        assert_eq!(outcome.code, 0, "{}", outcome.error);
        serde_json::from_str::<Vec<Value>>(&outcome.out)
            .unwrap()
            .iter()
            .map(|run| run["result"].clone())
            .collect()
    }

    fn schedule(&self, args: &str) -> String {
        self.results(&format!("{args} --schedule schedule.csv"));
        self.read("schedule.csv")
    }

    /// The start of each job, by id.
    fn starts(&self, args: &str) -> Vec<i64> {
        self.schedule(args)
            .lines()
            .skip(1)
            .map(|row| row.split_once(',').unwrap().1.parse().unwrap())
            .collect()
    }

    #[track_caller]
    fn fails(&self, args: &str, code: i32, words: &str) -> Outcome {
        let outcome = self.replay(args);
        assert_eq!(outcome.code, code, "{}", outcome.error);
        assert!(outcome.error.contains(words) && outcome.error.lines().count() == 1, "{}", outcome.error);
        outcome
    }
}

/// The folder of the public traces, or else a note that the test was skipped.
fn public_traces() -> Option<PathBuf> {
    let folder = std::env::var_os("THORQ_TRACES").filter(|folder| !folder.is_empty());
    if folder.is_none() {
        // Not eprintln!, which the test runner would hide.
        let note = format!("skipped {}: THORQ_TRACES is not set\n", std::thread::current().name().unwrap());
        std::io::Write::write_all(&mut std::io::stderr(), note.as_bytes()).unwrap();
    }
    folder.map(PathBuf::from)
}

/// A trace in JSON Lines from (submit, runtime, CPUs, more fields). Ids count from 1.
fn jobs(rows: &[(i64, i64, u32, &str)]) -> String {
    let line = |((submit, runtime, cpus, more), id): (&(i64, i64, u32, &str), u32)| {
        let mut job =
            serde_json::json!({"id": id, "submit": submit, "runtime": runtime, "requests": {"cpu": cpus}});
        let more = thorq_crds::yaml::documents(&format!("{{{more}}}")).unwrap().remove(0);
        job.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        format!("{job}\n")
    };
    rows.iter().zip(1..).map(line).collect()
}
