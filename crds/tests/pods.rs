//! Reading pods and nodes as kube-scheduler does.

use k8s_openapi::api::core::v1::PodSpec;
use serde::de::DeserializeOwned;
use thorq_crds::placement::{NodeFacts, NodeRules, host_ports};
use thorq_crds::pod_terms::PodTerm;
use thorq_crds::{requests, yaml};

fn parse<T: DeserializeOwned>(text: &str) -> T {
    serde_json::from_value(yaml::documents(text).unwrap().remove(0)).unwrap()
}

fn millicores(spec: &str) -> i64 {
    requests::of_pod(&parse(spec))["cpu"]
}

#[test]
fn a_request_is_the_larger_of_running_and_starting() {
    let pod = |init_cpus: u32| {
        format!(
            "initContainers:
            - {{name: early, restartPolicy: Always, resources: {{requests: {{cpu: 1}}}}}}
            - {{name: init, resources: {{requests: {{cpu: {init_cpus}}}}}}}
            - {{name: late, restartPolicy: Always, resources: {{requests: {{cpu: 2}}}}}}\n\
            containers: [{{name: a, resources: {{limits: {{cpu: 500m}}}}}}]\n\
            overhead: {{cpu: 10m}}"
        )
    };
    assert_eq!(millicores(&pod(1)), 3510);
    assert_eq!(millicores(&pod(4)), 5010);
}

#[test]
fn pod_level_resources_override_the_containers() {
    let containers = "containers: [{name: a, resources: {requests: {cpu: 1}, limits: {cpu: 2}}}]";
    assert_eq!(millicores(&format!("{containers}\nresources: {{requests: {{cpu: 3}}}}")), 3000);
    assert_eq!(millicores(&format!("{containers}\nresources: {{limits: {{cpu: 3}}}}")), 1000);
    assert_eq!(requests::of_pod(&parse("containers: []")), [("pods".into(), 1)].into());
}

#[test]
fn a_pod_that_is_being_resized_takes_the_most_that_it_may_have() {
    for (asks, has, allocated, pending, expected) in
        [(6, 2, 2, "Deferred", 6), (2, 6, 2, "", 6), (1, 2, 4, "", 4), (64, 2, 2, "Infeasible", 2)]
    {
        let pod = format!(
            "spec: {{containers: [{{name: a, resources: {{requests: {{cpu: {asks}}}}}}}]}}\n\
             status: {{conditions: [{{type: PodResizePending, status: 'True', reason: '{pending}'}}], containerStatuses: \
             [{{name: a, resources: {{requests: {{cpu: {has}}}}}, allocatedResources: {{cpu: {allocated}}}}}]}}"
        );
        assert_eq!(requests::taken_by(&parse(&pod))["cpu"], expected * 1000, "{pod}");
    }
}

fn allows(spec: &str, node: &str) -> bool {
    let node = format!("metadata: {{name: n1, labels: {{zone: a, size: '8'}}}}\n{node}");
    NodeRules::of(&parse::<PodSpec>(spec)).allow(&NodeFacts::of(&parse(&node)))
}

#[test]
fn selectors_and_affinity_choose_nodes() {
    assert!(allows("nodeSelector: {zone: a}", "") && !allows("nodeSelector: {zone: b}", ""));
    for (terms, expected) in [
        ("{matchExpressions: [{key: size, operator: Gt, values: ['7']}]}", true),
        ("{matchExpressions: [{key: zone, operator: NotIn, values: [a]}]}", false),
        (
            "{matchExpressions: [{key: gpu, operator: Exists}]}, {matchFields: [{key: metadata.name, operator: In, values: [n1]}]}",
            true,
        ),
        ("{}", false),
    ] {
        let required =
            format!("requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: [{terms}]}}");
        assert_eq!(allows(&format!("affinity: {{nodeAffinity: {{{required}}}}}"), ""), expected, "{terms}");
    }
}

#[test]
fn a_toleration_may_compare_numbers() {
    let node = "spec: {taints: [{key: sla, value: '950', effect: NoSchedule}]}";
    for (operator, value, expected) in
        [("Gt", 900, true), ("Gt", 950, false), ("Lt", 990, true), ("Lt", 950, false)]
    {
        let pod = format!("tolerations: [{{key: sla, operator: {operator}, value: '{value}'}}]");
        assert_eq!(allows(&pod, node), expected, "{pod}");
    }
}

#[test]
fn taints_cordons_and_unready_nodes_keep_pods_off() {
    let tainted =
        "spec: {taints: [{key: k, value: v, effect: NoSchedule}, {key: soft, effect: PreferNoSchedule}]}";
    for (toleration, expected) in [
        ("{key: k, value: v}", true),
        ("{operator: Exists}", true),
        ("{key: k, value: other}", false),
        ("{key: k, operator: Exists, effect: NoExecute}", false),
    ] {
        assert_eq!(allows(&format!("tolerations: [{toleration}]"), tainted), expected, "{toleration}");
    }
    assert!(!allows("{}", "spec: {unschedulable: true}"));
    assert!(!allows("{}", "status: {conditions: [{type: Ready, status: Unknown}]}"));
}

#[test]
fn only_host_ports_and_anti_affinity_by_node_keep_pods_apart() {
    let spec: PodSpec = parse(
        "containers: [{name: a, ports: [{containerPort: 1}, {containerPort: 2, hostPort: 80, hostIP: 0.0.0.0}]}]\n\
         affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [
            {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: x}}},
            {topologyKey: zone, labelSelector: {}}]}}",
    );
    assert!(matches!(&host_ports(&spec)[..], [port] if port.port == 80 && port.ip.is_none()));
    let [term, by_zone] = &PodTerm::all_of(&spec, "ours", &[].into())[..] else { panic!("it has two terms") };
    assert!(term.keeps_off_its_node() && !by_zone.keeps_off_its_node());
    let labels = [("app".into(), "x".into())].into();
    assert!(term.covers("ours", &labels) && !term.covers("theirs", &labels));
}
