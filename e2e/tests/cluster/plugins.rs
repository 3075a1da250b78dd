use std::path::Path;
use std::process::Command;

use thorq_e2e::harness::{Site, wait_for};

use crate::{ROOT, has, own_site};

/// Builds the crate that docs/administrators/plugins.md shows, after `edit` has had its source.
fn build_from_the_docs(edit: impl Fn(&str) -> String) -> String {
    let page = std::fs::read_to_string(format!("{ROOT}/docs/administrators/plugins.md")).unwrap();
    let block =
        |language: &str| page.split(&format!("```{language}\n")).nth(1).unwrap().split("```").next().unwrap();
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("smallest-first");
    std::fs::create_dir_all(folder.join("src")).unwrap();
    std::fs::write(folder.join("Cargo.toml"), block("toml").replace("../thorq", ROOT)).unwrap();
    std::fs::write(folder.join("src/lib.rs"), edit(block("rust"))).unwrap();
    std::fs::copy(format!("{ROOT}/Cargo.lock"), folder.join("Cargo.lock")).unwrap();
    let mut build = Command::new(format!("{ROOT}/scripts/build_plugin.sh"));
    let built = build.arg(&folder).env("CARGO_TARGET_DIR", folder.join("target")).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    String::from_utf8(built.stdout).unwrap().trim().into()
}

fn install(site: &Site, wasm: &str) {
    let kubectl =
        |args: &[&str]| site.cluster.run("kubectl", &[&["-n", "thorq-system"], args].concat(), "").unwrap();
    kubectl(&["delete", "configmap", "smallest-first", "--ignore-not-found"]);
    kubectl(&["create", "configmap", "smallest-first", "--from-file", wasm]);
    kubectl(&["label", "configmap", "smallest-first", "thorq.dev/policy=true"]);
}

fn condition(site: &Site, reason: &str) -> String {
    let ready =
        wait_for(reason, || Some(site.ready("workerpools", "own")).filter(|ready| ready["reason"] == reason));
    ready["message"].as_str().unwrap().into()
}

#[test]
fn the_plugin_from_the_docs_runs_and_one_that_is_missing_traps_or_loops_gives_way_to_easy() {
    let working = build_from_the_docs(str::to_owned);
    let site = own_site(&[8]);
    site.edit("workerpools", "policy: SMALLEST_FIRST");
    has(&condition(&site, "UnknownPolicy"), &["runs EASY_BACKFILL"]);
    site.job("running", 1, 6).run();
    site.job("wide", 1, 8).submit();
    site.job("small", 1, 1).annotation("walltime", "5h").submit();
    site.waits("small", "jobs ahead");

    install(&site, &working);
    site.runs("small", 1);
    condition(&site, "Active");

    for (name, fault, words) in
        [("a", "assert!(jobs.is_empty());", "trapped"), ("b", "while std::hint::black_box(true) {}", "fuel")]
    {
        install(
            &site,
            &build_from_the_docs(|source| {
                source.replace("jobs.sort_by_key", &format!("{fault} jobs.sort_by_key"))
            }),
        );
        has(&condition(&site, "PolicyFailed"), &["runs EASY_BACKFILL", words]);
        site.job(name, 1, 1).annotation("walltime", "1m").run();
        site.finish(name);
        site.cluster
            .run("kubectl", &["-n", "thorq-system", "delete", "configmap", "smallest-first"], "")
            .unwrap();
        condition(&site, "UnknownPolicy");
    }
}
