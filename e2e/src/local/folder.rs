//! The cluster's folder.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};

use super::supervisor::child_command;

const FETCH_TOOLS: &str = include_str!("../../../scripts/fetch_tools.py");
/// Marks a folder as ours to empty, and is locked while a cluster runs in it.
const MARKER: &str = ".thorq-local";
const PARTS: [&str; 4] = ["bin", "logs", "pids", "state"];

pub struct Folder {
    root: PathBuf,
    _lock: File,
}

impl Folder {
    pub fn claim(dir: &Path) -> Result<Self> {
        fs::create_dir_all(dir).with_context(|| format!("cannot make {}", dir.display()))?;
        let root = dir.canonicalize()?;
        let taken = PARTS.iter().chain(&["kubeconfig"]).find(|part| root.join(part).exists());
        if let Some(part) = taken
            && !root.join(MARKER).exists()
        {
            anyhow::bail!(
                "{} exists and is not thorq-local's; give --dir a new folder",
                root.join(part).display()
            );
        }
        let lock =
            File::create(root.join(MARKER)).with_context(|| format!("cannot write in {}", root.display()))?;
        ensure!(lock.try_lock().is_ok(), "another thorq-local is running in {}", root.display());
        let folder = Self { root, _lock: lock };
        folder.withdraw_kubeconfig();
        for part in PARTS.map(|part| folder.root.join(part)) {
            if part.exists() {
                fs::remove_dir_all(&part)?;
            }
            fs::DirBuilder::new().mode(0o700).create(part)?;
        }
        Ok(folder)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// The path of a file that is of no interest to the user.
    pub fn state(&self, name: &str) -> String {
        self.root.join("state").join(name).display().to_string()
    }

    /// Writes such a file, for its owner's eyes alone, and returns its path.
    pub fn write(&self, name: &str, text: &str) -> Result<String> {
        let path = self.state(name);
        File::options().write(true).create_new(true).mode(0o600).open(&path)?.write_all(text.as_bytes())?;
        Ok(path)
    }

    /// Finds or fetches the control plane's programs, and returns their folder.
    pub async fn link_programs(&self, given: Option<&Path>) -> Result<PathBuf> {
        let programs = match given {
            Some(given) => {
                given.canonicalize().with_context(|| format!("--control-plane {}", given.display()))?
            }
            None => {
                let mut fetch = child_command("python3".as_ref());
                let output = fetch
                    .args(["-c", FETCH_TOOLS, "control-plane"])
                    .stdout(Stdio::piped())
                    .spawn()?
                    .wait_with_output()
                    .await?;
                ensure!(
                    output.status.success(),
                    "cannot fetch the control plane; give its folder with --control-plane"
                );
                String::from_utf8(output.stdout)?.trim().into()
            }
        };
        for name in ["kubectl", "helm"] {
            std::os::unix::fs::symlink(programs.join(name), self.root.join("bin").join(name))?;
        }
        Ok(programs)
    }

    /// Makes the admin's kubeconfig appear, whole.
    pub fn publish_kubeconfig(&self) -> Result<PathBuf> {
        let path = self.root.join("kubeconfig");
        fs::rename(self.state("admin.kubeconfig"), &path)?;
        Ok(path)
    }

    pub fn withdraw_kubeconfig(&self) {
        let _ = fs::remove_file(self.root.join("kubeconfig"));
    }
}
