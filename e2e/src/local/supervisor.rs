//! Starts processes, starts them again when they die, and leaves none behind.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use nix::sys::signal::Signal;
use tokio::process::{Child, Command};
use tokio::sync::watch;
use tokio::task::JoinSet;

const AS_CHILD: &str = "--as-child-of";
/// A process that exits by itself at once so many times in a row will not get better.
const MOST_CRASHES: u32 = 10;

/// A command whose process dies with ours, even if ours is killed outright. It goes through
/// [`become_child_if_asked`], which saves unsafe code between `fork` and `exec`.
pub fn child_command(program: &Path) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.args([AS_CHILD, &std::process::id().to_string()]).arg(program);
    // In a group of its own, Ctrl-C does not reach it before we have decided to stop.
    command.stdin(Stdio::null()).kill_on_drop(true).process_group(0);
    command
}

pub fn become_child_if_asked() {
    let args: Vec<_> = std::env::args_os().skip(1).collect();
    let [flag, parent, program, rest @ ..] = &args[..] else { return };
    if flag != AS_CHILD {
        return;
    }
    if nix::sys::prctl::set_pdeathsig(Signal::SIGKILL).is_ok()
        && *parent == *nix::unistd::getppid().to_string()
    {
        let error = std::process::Command::new(program).args(rest).exec();
        eprintln!("cannot run {}: {error}", program.display());
    }
    std::process::exit(127);
}

pub struct Component {
    pub name: &'static str,
    pub program: PathBuf,
    pub args: Vec<String>,
    pub kubeconfig: Option<String>,
    pub variables: Vec<(String, String)>,
}

pub struct Supervisor {
    root: PathBuf,
    stop: watch::Sender<bool>,
    keepers: JoinSet<Result<()>>,
}

impl Supervisor {
    pub fn new(root: PathBuf) -> Self {
        Self { root, stop: watch::Sender::new(false), keepers: JoinSet::new() }
    }

    pub fn start(&mut self, component: Component) -> Result<()> {
        ensure!(
            component.program.exists(),
            "{} is missing; `make build` builds thorq's programs",
            component.program.display()
        );
        let log = self.root.join(format!("logs/{}.log", component.name));
        let pid_file = self.root.join("pids").join(component.name);
        self.keepers.spawn(keep(component, log, pid_file, self.stop.subscribe()));
        Ok(())
    }

    /// Waits for a component that cannot be kept running.
    pub async fn failure(&mut self) -> anyhow::Error {
        match self.keepers.join_next().await {
            Some(Ok(Err(error))) => error,
            Some(other) => anyhow!("lost track of a process: {other:?}"),
            None => std::future::pending().await,
        }
    }

    /// Kills them all, and waits until they are gone. No state is kept, so there is nothing to save.
    pub async fn stop(self) {
        self.stop.send_replace(true);
        self.keepers.join_all().await;
    }
}

async fn keep(
    component: Component,
    log: PathBuf,
    pid_file: PathBuf,
    mut stop: watch::Receiver<bool>,
) -> Result<()> {
    let mut crashes = 0;
    while !*stop.borrow() {
        let began = Instant::now();
        let mut child = spawn(&component, &log)?;
        // By way of another name, so that a reader never finds it empty.
        let staged = pid_file.with_file_name(format!(".{}", component.name));
        fs::write(&staged, format!("{}\n", child.id().context("the process has no id")?))?;
        fs::rename(staged, &pid_file)?;
        let status = tokio::select! {
            status = child.wait() => status?,
            _ = stop.changed() => {
                child.kill().await?;
                break;
            }
        };
        let crashed = status.code().is_some_and(|code| code != 0) && began.elapsed() < Duration::from_secs(5);
        crashes = if crashed { crashes + 1 } else { 0 };
        ensure!(crashes < MOST_CRASHES, "{} keeps failing ({status}); see {}", component.name, log.display());
        let _ = tokio::time::timeout(Duration::from_millis(500), stop.changed()).await;
    }
    Ok(fs::remove_file(pid_file)?)
}

fn spawn(component: &Component, log: &Path) -> Result<Child> {
    let log = File::options().create(true).append(true).open(log)?;
    let mut command = child_command(&component.program);
    // Nothing of the user's, such as their kubeconfig, a proxy or a pod's own cluster, must reach it.
    command.env_clear().envs(super::passed_on_variables());
    command.envs(component.kubeconfig.iter().map(|path| ("KUBECONFIG", path)));
    command.envs(component.variables.iter().cloned());
    Ok(command.args(&component.args).stdout(log.try_clone()?).stderr(log).spawn()?)
}
