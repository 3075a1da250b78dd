//! The manual's manifests and links.

use std::path::{Path, PathBuf};

use thorq_e2e::harness::wait_for;

use crate::{ROOT, own_cluster};

fn files_under(path: PathBuf) -> Vec<PathBuf> {
    match std::fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| files_under(entry.unwrap().path())).collect(),
        Err(_) => vec![path],
    }
}

/// The README first, since the other pages build on its queue.
fn pages() -> Vec<(PathBuf, String)> {
    let mut docs = files_under(Path::new(ROOT).join("docs"));
    docs.retain(|path| path.extension().is_some_and(|kind| kind == "md"));
    docs.sort();
    let all = [Path::new(ROOT).join("README.md")].into_iter().chain(docs);
    all.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

#[test]
fn every_manifest_in_the_manual_is_applied() {
    let (cluster, mut applied) = (own_cluster(2), 0);
    let kubectl =
        |args: &str, input: &str| cluster.run("kubectl", &args.split(' ').collect::<Vec<_>>(), input);
    kubectl(&format!("apply -f {ROOT}/examples/queues.yaml"), "").unwrap();
    // The tutorial's manifests are in its commands, which scripts/check_tutorial.py runs.
    let pages: Vec<_> = pages().into_iter().filter(|(path, _)| !path.ends_with("tutorial.md")).collect();
    for (path, page) in &pages {
        let blocks = page.split("```yaml\n").skip(1).map(|rest| rest.split("```").next().unwrap());
        for block in blocks.filter(|block| block.contains("apiVersion:")) {
            let indent = &block[..block.len() - block.trim_start().len()];
            let manifest: Vec<_> =
                block.lines().map(|line| line.strip_prefix(indent).unwrap_or(line)).collect();
            // The webhook may be a moment behind a queue that the same block declares.
            let verb = if block.contains("generateName") { "create" } else { "apply" };
            let apply = || {
                kubectl(&format!("{verb} -f -"), &manifest.join("\n"))
                    .inspect_err(|why| eprintln!("{why}"))
                    .ok()
            };
            wait_for(&format!("a manifest of {} to be applied", path.display()), apply);
            applied += 1;
        }
    }
    assert_eq!(
        applied,
        pages
            .iter()
            .flat_map(|(_, page)| page.split("```"))
            .filter(|part| part.contains("apiVersion:"))
            .count()
    );
    kubectl("wait job/hello --for=condition=Complete --timeout=60s", "").unwrap();
}

#[test]
fn every_link_in_the_manual_leads_somewhere() {
    for (path, page) in pages() {
        let links = page.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let slug =
                |heading: &str| heading.to_lowercase().replace(' ', "-").replace([',', '"', '`', ':'], "");
            let has_anchor = || {
                let text = std::fs::read_to_string(&target).unwrap();
                text.lines()
                    .filter_map(|line| line.strip_prefix('#'))
                    .any(|heading| slug(heading.trim_matches(['#', ' '])) == anchor)
            };
            assert!(target.exists() && (anchor.is_empty() || has_anchor()), "{}: {link}", path.display());
        }
    }
}
