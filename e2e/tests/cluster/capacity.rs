//! If the planner misjudged a node, kube-scheduler would still keep the pod off it. So these tests
//! look at the reason that a job is given, which comes from the planner alone.

use serde_json::json;

use crate::site;

#[test]
fn memory_disk_gpus_and_pod_slots_all_count() {
    let site = site("resources", &[]);
    site.edit("thorqueues", "worker: {memory: 4Gi, resources: {example.com/gpu: 1}}");
    site.edit("workerpools", "policy: CONSERVATIVE_BACKFILL_BASELINE");
    site.add_node(
        1,
        64,
        "status: {allocatable: {memory: 5Gi, ephemeral-storage: 5Gi, example.com/gpu: '1', pods: '4'}}",
    );
    let asks = [("memory", "memory: 3Gi"), ("disk", "ephemeral-storage: 3Gi"), ("gpu", "example.com/gpu: 1")];
    for (name, limit) in asks {
        let limits = format!("resources: {{limits: {{{limit}}}}}");
        site.job(name, 1, 1).container(&limits).run();
        site.job("second", 1, 1).container(&limits).metadata(&format!("name: {name}-2")).apply().unwrap();
        site.event(&format!("{name}-2"), "Waiting", "has a reservation");
        site.kubectl(&format!("delete job {name}-2 --cascade=foreground")).unwrap();
    }
    site.job("two-slots", 2, 1).submit();
    site.waits("two-slots", "has a reservation");
}

#[test]
fn init_containers_and_pods_that_are_not_ours_take_room() {
    let site = site("foreign", &[8]);
    let foreign =
        site.job("foreign", 1, 5).metadata("labels: null").pod(&format!("nodeName: {}", site.node(1)));
    foreign.apply_pod().unwrap();
    site.job("init", 1, 1)
        .pod("initContainers: [{name: setup, image: busybox, resources: {requests: {cpu: 4}}}]")
        .submit();
    site.waits("init", "no known end");
    site.finish("foreign");
    site.runs("init", 1);
}

#[test]
fn taints_cordons_unready_nodes_and_selectors_rule_nodes_out() {
    let site = site("rules", &[]);
    site.add_node(1, 8, "spec: {taints: [{key: dedicated, effect: NoSchedule}]}");
    site.add_node(2, 8, "spec: {unschedulable: true}, metadata: {labels: {disk: ssd}}");
    site.add_node(3, 8, "status: {conditions: [{type: Ready, status: 'False'}]}");
    site.job("plain", 1, 1).submit();
    let required = "{nodeSelectorTerms: [{matchExpressions: [{key: disk, operator: Exists}]}]}";
    let affinity =
        format!("affinity: {{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {required}}}}}");
    site.job("choosy", 1, 1).pod(&affinity).submit();
    site.waits("plain", "node rules-1 is tainted dedicated:NoSchedule");
    site.waits("plain", "0 of its 3 nodes");
    site.waits("plain", "cordoned or not ready do not count: it has 2");
    site.edit("workerpools", "tolerations: [{key: dedicated, operator: Exists}]");
    assert_eq!(site.runs("plain", 1), [site.node(1)]);
    site.waits("choosy", "It would fit, but node rules-2 is cordoned");
    site.cluster.patch(&format!("/api/v1/nodes/{}", site.node(2)), &json!({"spec": {"unschedulable": null}}));
    assert_eq!(site.runs("choosy", 1), [site.node(2)]);
}

#[test]
fn host_ports_and_anti_affinity_keep_pods_one_to_a_node() {
    let site = site("apart", &[8, 8]);
    let port = "ports: [{containerPort: 80, hostPort: 80}]";
    let apart = |job: &str| {
        let term = format!(
            "{{topologyKey: kubernetes.io/hostname, labelSelector: {{matchLabels: {{job: {job}}}}}}}"
        );
        format!("affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}")
    };
    site.job("three", 3, 1).pod(&apart("three")).submit();
    site.waits("three", "No node could ever fit");
    assert_eq!(site.job("two", 2, 1).pod(&apart("two")).run(), [site.node(1), site.node(2)]);
    assert_eq!(site.job("web", 2, 1).container(port).run(), [site.node(1), site.node(2)]);
    site.job("more-web", 1, 1).container(port).submit();
    site.waits("more-web", "has a reservation");
    site.finish("web");
    site.runs("more-web", 1);
}
