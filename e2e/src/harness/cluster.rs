//! One running `thorq-local`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use kube::Client;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::TempDir;
use tokio::runtime::Runtime;

use super::{wait_for, wait_until};

/// It is stopped when dropped.
pub struct Cluster {
    /// An admin's client.
    pub client: Client,
    /// The runtime that `client` lives on.
    pub runtime: Runtime,
    process: Stopper,
    dir: TempDir,
}

/// A process that is stopped when this is dropped.
pub struct Stopper(pub Child);

impl Drop for Stopper {
    fn drop(&mut self) {
        if let Ok(None) = self.0.try_wait() {
            let _ = kill(Pid::from_raw(self.0.id() as i32), Signal::SIGTERM);
            let _ = self.0.wait();
        }
    }
}

impl Cluster {
    /// Starts `program`, which is `thorq-local`, with so many simulated nodes.
    pub fn start(program: &str, nodes: u32) -> Self {
        Self::start_with(program, nodes, &[])
    }

    /// The same, with these chart values.
    pub fn start_with(program: &str, nodes: u32, values: &[&str]) -> Self {
        Self::start_with_flags(
            program,
            nodes,
            &values.iter().flat_map(|value| ["--set", value]).collect::<Vec<_>>(),
        )
    }

    /// The same, with any of `thorq-local`'s flags.
    pub fn start_with_flags(program: &str, nodes: u32, flags: &[&str]) -> Self {
        let dir = tempfile::Builder::new().prefix("thorq-e2e-").tempdir().unwrap();
        let mut command = Command::new(program);
        command.arg("--dir").arg(dir.path()).args(["--nodes", &nodes.to_string()]).stdout(Stdio::null());
        command.args(flags);
        let mut process = Stopper(command.spawn().unwrap());
        let kubeconfig = dir.path().join("kubeconfig");
        // thorq-local gives up by itself if it cannot start.
        while !kubeconfig.exists() {
            assert_eq!(process.0.try_wait().unwrap(), None, "thorq-local stopped");
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
        for name in ["thorq", "kubectl-thorq", "thorq-accounting", "thorq-extender", "thorq-operator"] {
            std::os::unix::fs::symlink(
                Path::new(program).with_file_name(name),
                dir.path().join("bin").join(name),
            )
            .unwrap();
        }
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let client = runtime.block_on(crate::local::connect(&kubeconfig)).unwrap();
        Self { client, runtime, process, dir }
    }

    /// A path in its folder.
    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.dir.path().join(path)
    }

    /// A call of kubectl, helm or thorq that knows this cluster and no other.
    pub fn command(&self, program: &str, args: &[&str]) -> Command {
        let mut command = Command::new(self.path("bin").join(program));
        command.args(args).env_clear().env("KUBECONFIG", self.path("kubeconfig"));
        command.envs(std::env::var_os("GOGC").map(|percent| ("GOGC", percent)));
        command.env("HOME", self.path("state/home")).env("PATH", self.path("bin"));
        command
    }

    /// Runs kubectl, helm or thorq. Gives standard output and error together: as `Err` if it failed.
    pub fn run(&self, program: &str, args: &[&str], input: &str) -> Result<String, String> {
        let mut command = self.command(program, args);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        if output.status.success() { Ok(text) } else { Err(text) }
    }

    /// Reads a path of the API; null if there is nothing there.
    pub fn get(&self, path: &str) -> Value {
        self.request(http::Request::get(path), &Value::Null)
    }

    /// Creates an object, faster than kubectl can.
    pub fn post(&self, path: &str, object: &Value) -> Value {
        self.request(http::Request::post(path).header("content-type", "application/json"), object)
    }

    /// Applies a merge patch, as a kubelet would to a status.
    pub fn patch(&self, path: &str, patch: &Value) -> Value {
        self.request(http::Request::patch(path).header("content-type", "application/merge-patch+json"), patch)
    }

    /// Makes a request as `user`, who is given every right. An error is the API server's message.
    pub fn request_as(&self, user: &str, method: &str, path: &str, body: &Value) -> Result<Value, String> {
        let format = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let request = http::Request::builder().method(method).uri(path).header("content-type", format);
        let request = request.header("Impersonate-User", user).header("Impersonate-Group", "system:masters");
        let sent = self.client.request(request.body(body.to_string().into_bytes()).unwrap());
        self.runtime.block_on(sent).map_err(|error| error.to_string())
    }

    fn request(&self, request: http::request::Builder, body: &Value) -> Value {
        let body = if body.is_null() { Vec::new() } else { body.to_string().into_bytes() };
        match self.runtime.block_on(self.client.request(request.body(body).unwrap())) {
            Err(kube::Error::Api(status)) if status.code == 404 => Value::Null,
            result => result.unwrap(),
        }
    }

    /// The process id of a component.
    pub fn pid(&self, component: &str) -> Pid {
        Pid::from_raw(
            std::fs::read_to_string(self.path("pids").join(component)).unwrap().trim().parse().unwrap(),
        )
    }

    /// Signals a component.
    pub fn signal(&self, component: &str, signal: Signal) {
        kill(self.pid(component), signal).unwrap();
    }

    /// Kills a component, and waits until it has been started again.
    pub fn restart(&self, component: &str) {
        let old = self.pid(component);
        self.signal(component, Signal::SIGKILL);
        wait_until("the component to be started again", || self.pid(component) != old);
    }

    /// Sets both limits on open files, for the components that are started from now on.
    pub fn limit_open_files(&self, soft: u64, hard: u64) {
        let limit = rustix::process::Rlimit { current: Some(soft), maximum: Some(hard) };
        let pid = rustix::process::Pid::from_child(&self.process.0);
        rustix::process::prlimit(Some(pid), rustix::process::Resource::Nofile, limit).unwrap();
    }

    /// Signals `thorq-local` itself, and returns whether it then exited with success.
    pub fn stop(&mut self, signal: Signal) -> bool {
        kill(Pid::from_raw(self.process.0.id() as i32), signal).unwrap();
        wait_for("thorq-local to stop", || self.process.0.try_wait().unwrap()).success()
    }

    /// The text of the operator's or the extender's `/metrics`.
    pub fn metrics(&self, component: &str) -> String {
        let mut stream = std::net::TcpStream::connect(self.flag(component, "probe-address")).unwrap();
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        std::io::read_to_string(stream).unwrap()
    }

    /// The value that the chart gives one of a component's flags.
    pub fn flag(&self, component: &str, name: &str) -> String {
        let command_line = std::fs::read_to_string(format!("/proc/{}/cmdline", self.pid(component))).unwrap();
        command_line.split('\0').find_map(|arg| arg.strip_prefix(&format!("--{name}="))).unwrap().into()
    }

    /// Starts a second extender, whose kube-scheduler holds no lease, behind the same Service.
    pub fn add_standby(&self) -> Stopper {
        let mut ports = crate::local::Ports::default();
        let own: [_; 3] = std::array::from_fn(|_| ports.take().unwrap());
        let args = format!(
            "--namespace=thorq-system --lease=none --port={} --probe-address=127.0.0.1:{} --api-address=127.0.0.1:{}",
            own[0], own[1], own[2]
        );
        let mut command = self.command("thorq-extender", &args.split(' ').collect::<Vec<_>>());
        let standby = Stopper(command.stderr(Stdio::null()).spawn().unwrap());
        wait_until("the standby", || std::net::TcpStream::connect(("127.0.0.1", own[2])).is_ok());
        let leader = self.flag("extender", "api-address").rsplit(':').next().unwrap().parse().unwrap();
        self.runtime
            .block_on(crate::local::stand_in(&self.client, thorq_crds::api::NAME, &[leader, own[2]]))
            .unwrap();
        standby
    }

    /// The entries of the operator's or the extender's log.
    pub fn log(&self, component: &str) -> Vec<Value> {
        let log = std::fs::read_to_string(self.path(format!("logs/{component}.log"))).unwrap();
        log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    /// The audit records of all writes by thorq's accounts so far.
    pub fn writes(&self) -> Vec<Value> {
        let log = std::fs::read_to_string(self.path("logs/thorq-writes.log")).unwrap();
        log.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }
}
