//! A real PostgreSQL server on loopback.

use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::TempDir;

use super::{fetched, wait_until};
use crate::local::Ports;

/// It is stopped, and its files are removed, when it is dropped.
pub struct Postgres {
    programs: PathBuf,
    port: u16,
    server: Option<Child>,
    dir: TempDir,
    _ports: Ports,
}

impl Postgres {
    /// Starts a new server with PostgreSQL's default settings.
    pub fn start() -> Self {
        let (dir, mut ports) =
            (tempfile::Builder::new().prefix("thorq-postgres-").tempdir().unwrap(), Ports::default());
        let port = ports.take().unwrap();
        let mut postgres = Self { programs: fetched("postgres"), port, server: None, dir, _ports: ports };
        let mut init = postgres.command("initdb");
        let made =
            init.args(["--username=thorq", "--auth=trust", "--encoding=UTF8", "--no-sync"]).output().unwrap();
        assert!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
        postgres.start_again();
        postgres
    }

    /// PostgreSQL refuses to run as root, so root runs it in a user namespace in which it is somebody else.
    fn command(&self, program: &str) -> Command {
        let program = self.programs.join(program);
        let mut command = Command::new(&program);
        if rustix::process::geteuid().is_root() {
            command = Command::new("unshare");
            command.args(["--user", "--map-user=1000"]).arg(program);
        }
        command.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path))).stdin(Stdio::null());
        command.env("PGDATA", self.dir.path().join("data")).env("PGPORT", self.port.to_string());
        command.env("PGHOST", "127.0.0.1").env("PGUSER", "thorq").env("PGDATABASE", "postgres");
        command
    }

    /// Starts it after [`Postgres::crash`].
    pub fn start_again(&mut self) {
        let mut server = self.command("postgres");
        server
            .args(["-c", "listen_addresses=127.0.0.1", "-c", "unix_socket_directories="])
            .stderr(Stdio::null());
        self.server = Some(server.spawn().unwrap());
        wait_until("PostgreSQL", || self.command("pg_isready").output().unwrap().status.success());
    }

    /// Stops it at once, so that it must recover from its log.
    pub fn crash(&mut self) {
        if let Some(mut server) = self.server.take() {
            let _ = kill(Pid::from_raw(server.id() as i32), Signal::SIGQUIT);
            let _ = server.wait();
        }
    }

    /// Makes an empty database, and returns its URL.
    pub fn new_database(&self) -> String {
        let name = format!("records_{}", uuid::Uuid::new_v4().simple());
        assert!(self.command("createdb").arg(&name).status().unwrap().success());
        format!("postgres://thorq@127.0.0.1:{}/{name}", self.port)
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash();
    }
}
