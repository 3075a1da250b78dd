//! Gangs among racks and zones.

use thorq_e2e::harness::{JobBuilder, Site, wait_until};

use crate::preemption::let_pods_go;
use crate::{ROOT, has, site};

/// Nodes of 8 CPUs, numbered from 1, each in the rack of its letter.
fn racked(name: &str, racks: &str) -> Site {
    let site = site(name, &[]);
    for (rack, number) in racks.chars().zip(1..) {
        site.add_node(number, 8, &format!("metadata: {{labels: {{rack: {rack}}}}}"));
    }
    site
}

/// A job that takes all of one node.
pub fn on_node<'s>(site: &'s Site, name: &str, node: u32) -> JobBuilder<'s> {
    site.job(name, 1, 8).pod(&format!("nodeSelector: {{kubernetes.io/hostname: {}}}", site.node(node)))
}

#[test]
fn a_gang_reserves_one_rack_under_a_released_plugin_too_and_is_repaired_in_it() {
    let site = racked("racks", "abab");
    let gang = site.job("gang", 2, 8).annotation("within", "rack").label("priority", "high");
    has(&gang.apply().unwrap_err(), &["pool racks has no topology"]);
    site.edit("workerpools", "topology: [site, rack]");
    has(
        &site.job("typo", 2, 8).annotation("within", "row").apply().unwrap_err(),
        &["use one of: site, rack"],
    );
    has(
        &site.job("typo", 2, 8).annotation("within-wait", "5m").apply().unwrap_err(),
        &["needs the annotation"],
    );

    on_node(&site, "long", 1).annotation("walltime", "9h").run();
    on_node(&site, "soon", 2).annotation("walltime", "1h").run();
    gang.submit();
    site.waits("gang", "must be in one rack");
    has(&site.kubectl("annotate job gang thorq.dev/within-").unwrap_err(), &["is fixed"]);
    let small = |name, walltime| site.job(name, 1, 8).annotation("walltime", walltime);
    assert_eq!(small("beside", "5h").run(), [site.node(3)]);
    small("behind", "5h").submit();
    assert_eq!(small("backfill", "10m").run(), [site.node(4)]);
    site.finish("backfill");
    site.waits("behind", "");

    let in_system =
        |args: &[&str]| site.cluster.run("kubectl", &[&["-n", "thorq-system"], args].concat(), "").unwrap();
    in_system(&[
        "create",
        "configmap",
        "released",
        "--from-file",
        &format!("{ROOT}/cli/tests/released/uarp.wasm"),
    ]);
    in_system(&["label", "configmap", "released", "thorq.dev/policy=true"]);
    site.edit("workerpools", "policy: UARP_BACKFILL");
    site.kubectl("delete job behind").unwrap();
    site.finish("beside");
    small("last", "1m").run();
    site.finish("last");
    site.is_unbound("gang");
    site.finish("soon");
    assert_eq!(site.runs("gang", 2), [2, 4].map(|number| site.node(number)));

    site.kubectl(&format!("cordon {}", site.node(4))).unwrap();
    site.kubectl(&format!("delete pod -l job=gang --field-selector spec.nodeName={} --force", site.node(4)))
        .unwrap();
    wait_until("the replacement", || site.pods("gang").len() == 2);
    assert_eq!(small("after", "1m").run(), [site.node(3)]);
    site.add_node(5, 8, "metadata: {labels: {rack: b}}");
    assert_eq!(site.runs("gang", 2), [2, 5].map(|number| site.node(number)));
}

#[test]
fn preemption_for_a_gang_frees_one_rack() {
    let site = racked("freed", "abab");
    site.edit("workerpools", "topology: [rack], preemption: {reasons: [Priority], patience: 0s}");
    for (name, node, level) in
        [("a1", 1, "lowest"), ("b1", 2, "lowest"), ("a2", 3, "highest"), ("b2", 4, "low")]
    {
        on_node(&site, name, node).label("priority", level).annotation("preemptible", "restart").run();
    }
    site.job("gang", 2, 8).annotation("within", "rack").label("priority", "high").submit();
    for victim in ["b1", "b2"] {
        site.event(victim, "Preempted", "for job/gang");
        let_pods_go(&site, victim);
    }
    assert_eq!(site.runs("gang", 2), [2, 4].map(|number| site.node(number)));
    assert_eq!(site.get_job("a1")["spec"]["suspend"], false);
}

#[test]
fn affinity_and_anti_affinity_within_a_gang_need_no_second_attempt() {
    let site = racked("terms", "abcbbac");
    let by_rack = |kind: &str, job: &str| {
        let term = format!("{{topologyKey: rack, labelSelector: {{matchLabels: {{job: {job}}}}}}}");
        format!("affinity: {{{kind}: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}")
    };
    let together = site.job("together", 3, 8).pod(&by_rack("podAffinity", "together")).run();
    assert_eq!(together, [2, 4, 5].map(|number| site.node(number)));
    let apart = site.job("apart", 2, 1).pod(&by_rack("podAntiAffinity", "apart")).run();
    assert_eq!(apart, [1, 3].map(|number| site.node(number)));
    site.finish("together");

    // kube-scheduler may see the workers before the leader that they must be beside.
    let member = |name, pods| site.job(name, pods, 8).label("gang", "led").annotation("gang-size", "3");
    member("workers", 2).pod(&by_rack("podAffinity", "leader")).submit();
    member("leader", 1).run();
    site.runs("workers", 2);
    for job in ["together", "apart", "workers"] {
        assert_eq!(site.events(job, "NodesRefused"), [""; 0]);
        assert!(site.events(job, "Waiting").iter().all(|reason| !reason.contains("kube-scheduler")));
    }
}
