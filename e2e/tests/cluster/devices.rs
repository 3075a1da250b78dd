//! DRA devices. The test publishes them as a driver would, and kube-scheduler allocates them.

use serde_json::json;
use thorq_e2e::harness::{JobBuilder, Site, wait_for};

use crate::site;

const GPU: &str = "deviceclass.resource.kubernetes.io/gpu";

fn declare(site: &Site, kind: &str, name: &str, spec: &str) {
    site.apply(&format!(
        "{{apiVersion: resource.k8s.io/v1, kind: {kind}, metadata: {{name: {name}}}, spec: {spec}}}"
    ))
    .unwrap();
}

/// Gives a node two devices with so much memory each.
fn publish(site: &Site, node: u32, memory: &str) {
    let (node, device) =
        (site.node(node), |name| format!("{{name: {name}, capacity: {{memory: {{value: {memory}}}}}}}"));
    let pool = format!("{{name: {node}, generation: 1, resourceSliceCount: 1}}");
    let spec = format!(
        "{{driver: gpu.example.com, nodeName: {node}, pool: {pool}, devices: [{}, {}]}}",
        device("a"),
        device("b")
    );
    declare(site, "ResourceSlice", &node, &spec);
}

fn claim_for_one(more: &str) -> String {
    format!("{{devices: {{requests: [{{name: gpu, exactly: {{deviceClassName: gpu, {more}}}}}]}}}}")
}

fn claiming<'s>(job: JobBuilder<'s>, source: &str) -> JobBuilder<'s> {
    job.pod(&format!("resourceClaims: [{{name: gpu, {source}}}]"))
}

#[test]
fn devices_are_reserved_backfilled_selected_shared_and_priced() {
    let site = site("devices", &[8, 8, 8]);
    site.edit("thorqueues", &format!("worker: {{resources: {{{GPU}: 1}}}}, cost: {{workerHour: 3}}"));
    declare(
        &site,
        "DeviceClass",
        "gpu",
        r#"{selectors: [{cel: {expression: 'device.driver == "gpu.example.com"'}}]}"#,
    );
    let large = r#"selectors: [{cel: {expression: 'device.capacity["gpu.example.com"].memory.isGreaterThan(quantity("50Gi"))'}}]"#;
    for (name, more) in [("any", ""), ("large", large), ("pair", "count: 2")] {
        declare(&site, "ResourceClaimTemplate", name, &format!("{{spec: {}}}", claim_for_one(more)));
    }
    publish(&site, 2, "40Gi");
    let job = |name, pods, level| {
        claiming(site.job(name, pods, 1), "resourceClaimTemplateName: any").label("priority", level)
    };

    claiming(site.job("picky", 2, 8), "resourceClaimTemplateName: large")
        .label("priority", "highest")
        .submit();
    site.waits("picky", "No node could ever fit it");
    assert_eq!(job("first", 1, "lowest").annotation("walltime", "1h").run(), [site.node(2)]);
    assert_eq!(
        site.pods("first")[0]["metadata"]["annotations"]["thorq.dev/devices"],
        format!(r#"{{"{GPU}":1}}"#)
    );
    job("gang", 2, "highest").submit();
    site.waits("gang", &format!("{GPU} is short"));
    job("long", 1, "lowest").annotation("walltime", "9h").submit();
    job("short", 1, "lowest").annotation("walltime", "5m").run();
    site.finish("short");
    site.finish("first");
    assert_eq!(site.runs("gang", 2), [site.node(2), site.node(2)]);
    site.waits("long", "");
    site.kubectl("delete job long picky").unwrap();

    publish(&site, 3, "80Gi");
    declare(&site, "ResourceClaim", "ours", &claim_for_one(large));
    assert_eq!(
        claiming(site.job("sharing", 3, 1), "resourceClaimName: ours").run(),
        [3; 3].map(|number| site.node(number))
    );
    assert_eq!(job("beside", 1, "lowest").run(), [site.node(3)]);
    job("no-more", 1, "lowest").submit();
    site.waits("no-more", &format!("{GPU} is short"));
    site.kubectl("delete job no-more").unwrap();

    // A worker has one device, and costs 3 an hour.
    publish(&site, 1, "40Gi");
    claiming(site.job("pair", 1, 1), "resourceClaimTemplateName: pair").run();
    let (started, ended) = ("2026-01-01T00:00:00Z", "2026-01-01T01:00:00Z");
    let state = json!({"terminated": {"exitCode": 0, "startedAt": started, "finishedAt": ended}});
    let container = json!({"name": "main", "image": "busybox", "imageID": "", "ready": false, "restartCount": 0, "state": state});
    let status = json!({"phase": "Succeeded", "startTime": started, "containerStatuses": [container]});
    site.set_status(&site.pods("pair")[0], &status);
    let cost = wait_for("the cost", || {
        site.get_job("pair")["metadata"]["annotations"]["thorq.dev/cost"].as_str()?.parse::<f64>().ok()
    });
    assert_eq!(cost, 6.0);
}
