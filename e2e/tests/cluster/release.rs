//! The files of `make dist`. Short texts stand in for the programs here; `make e2e-node` runs the real ones.

use std::path::Path;
use std::process::Command;

use thorq_e2e::harness::yaml;

use crate::{ROOT, fetched, has};

const PROGRAMS: &str = "thorq kubectl-thorq thorq-operator thorq-extender thorq-accounting thorq-measure";

/// Runs a line of the shell in `folder`, with Helm on the path.
fn shell(folder: &Path, line: &str) -> Result<String, String> {
    let path = format!("{}:{}", fetched("control-plane").display(), std::env::var("PATH").unwrap());
    let output =
        Command::new("sh").args(["-ec", line]).current_dir(folder).env("PATH", path).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
}

#[test]
fn the_files_of_a_release_agree_with_each_other() {
    let (folder, version) = (tempfile::tempdir().unwrap(), env!("CARGO_PKG_VERSION"));
    let run = |line: &str| shell(folder.path(), line);
    run(&format!("for name in {PROGRAMS}; do echo $name >$name; done")).unwrap();
    let pack = format!(
        "python3 {ROOT}/scripts/pack_release.py --programs . --download-url https://example.com/files/"
    );
    has(
        &run(&format!("{pack} --output dist --image example.com:5000/thorq")).unwrap_err(),
        &["a repository and a tag"],
    );
    has(&run(&format!("{pack} --output . --image thorq:1")).unwrap_err(), &["would be deleted"]);
    run(&format!("{pack} --output dist --image example.com:5000/thorq:1.10")).unwrap();

    assert_eq!(run("cd dist; sha256sum --check SHA256SUMS").unwrap().matches(": OK").count(), 5);
    let rendered =
        run(&format!("helm template thorq dist/thorq-{version}.tgz --kube-version 1.34.1")).unwrap();
    let index = run(&format!("tar -xOf dist/thorq-{version}-image-amd64.tar index.json")).unwrap();
    has(&rendered, &["image: example.com:5000/thorq:1.10"]);
    has(&index, &["example.com:5000/thorq:1.10"]);
    assert_eq!(run(&format!("tar -xOf dist/thorq-{version}-linux-amd64.tar.gz thorq")).unwrap(), "thorq\n");

    let krew = &yaml(&run("cat dist/thorq.yaml").unwrap())["spec"]["platforms"][0];
    let [uri, sha256, bin] = ["uri", "sha256", "bin"].map(|field| krew[field].as_str().unwrap());
    let archive = uri.replace("https://example.com/files/", "dist/");
    has(&run(&format!("sha256sum {archive}")).unwrap(), &[sha256]);
    assert_eq!(run(&format!("tar -xOf {archive} {bin}")).unwrap(), "kubectl-thorq\n");
}
