//! Volumes. The test plays the provisioner.

use std::time::Duration;

use thorq_e2e::harness::{Site, wait_for};

use crate::site;
use crate::topology::on_node;

const CLAIM: &str = "accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}";

/// A class with the site's name, whose claims are bound only once a pod has a node.
fn declare_class(site: &Site, provisioner: &str) {
    site.apply(&format!(
        "{{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {{name: {}}}, provisioner: {provisioner}, \
         volumeBindingMode: WaitForFirstConsumer}}",
        site.name
    ))
    .unwrap();
}

/// A volume that only `node` reaches.
fn add_volume(site: &Site, node: &str, more: &str) {
    let term =
        format!("{{matchExpressions: [{{key: kubernetes.io/hostname, operator: In, values: [{node}]}}]}}");
    site.apply(&format!(
        "{{apiVersion: v1, kind: PersistentVolume, metadata: {{name: {node}}}, spec: {{accessModes: [ReadWriteOnce], \
         capacity: {{storage: 1Gi}}, storageClassName: {}, local: {{path: /data}}, \
         nodeAffinity: {{required: {{nodeSelectorTerms: [{term}]}}}}, {more}}}}}",
        site.name
    ))
    .unwrap();
}

#[test]
fn a_reservation_moves_to_where_kube_scheduler_finds_a_volume_and_a_bound_one_is_planned() {
    let site = site("volumes", &[8, 8]);
    declare_class(&site, "kubernetes.io/no-provisioner");
    add_volume(&site, &site.node(2), "");
    let with_data = |name| {
        site.job(name, 1, 8)
            .label("priority", "highest")
            .pod("volumes: [{name: v, persistentVolumeClaim: {claimName: data}}]")
    };
    let low = |name| site.job(name, 1, 8).label("priority", "lowest").annotation("walltime", "9h");
    on_node(&site, "busy", 2).run();
    with_data("first").submit();
    site.waits("first", "PersistentVolumeClaim data, which does not exist");

    // Until the claim is bound, only kube-scheduler knows where there is a volume for it.
    let claim = format!(
        "{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: data}}, spec: {{storageClassName: volumes, {CLAIM}}}}}"
    );
    site.apply(&claim).unwrap();
    site.event("first", "NodesRefused", "persistent volumes");
    assert_eq!(low("other").run(), [site.node(1)]);
    low("rival").submit();
    site.finish("busy");
    assert_eq!(site.runs("first", 1), [site.node(2)]);

    site.finish("other");
    assert_eq!(site.runs("rival", 1), [site.node(1)]);
    site.finish("rival");
    with_data("second").submit();
    site.waits("second", "It has a reservation");
    site.finish("first");
    assert_eq!(site.runs("second", 1), [site.node(2)]);
    assert_eq!(site.events("second", "NodesRefused"), [""; 0]);
}

#[test]
fn a_gang_keeps_its_room_while_its_volumes_are_provisioned() {
    let site = site("provisioned", &[8, 8]);
    declare_class(&site, "example.com/slow");
    let template = format!("{{spec: {{storageClassName: provisioned, {CLAIM}}}}}");
    site.job("gang", 2, 8)
        .pod(&format!("volumes: [{{name: v, ephemeral: {{volumeClaimTemplate: {template}}}}}]"))
        .submit();
    site.job("rival", 1, 8).label("priority", "lowest").annotation("walltime", "10h").submit();
    let node_of = |claim: &serde_json::Value| {
        claim["metadata"]["annotations"]["volume.kubernetes.io/selected-node"].as_str().map(String::from)
    };
    let claims = wait_for("both claims to have a node", || {
        Some(site.list("persistentvolumeclaims")).filter(|all| all.iter().filter_map(node_of).count() == 2)
    });
    // The second takes well over the time that the barrier waits for a pod.
    for (claim, seconds) in claims.iter().zip([0, 8]) {
        std::thread::sleep(Duration::from_secs(seconds));
        site.is_unbound("gang");
        let (name, uid) = (&claim["metadata"]["name"], &claim["metadata"]["uid"]);
        add_volume(
            &site,
            &node_of(claim).unwrap(),
            &format!("claimRef: {{namespace: provisioned, name: {name}, uid: {uid}}}"),
        );
    }
    site.runs("gang", 2);
    site.is_unbound("rival");
}
