//! Volumes and DRA devices. The stand-in for kube-scheduler knows nothing of either, so all that keeps to them here
//! is the plan.

use serde_json::json;

use super::gangs::{HOUR, NOWHERE};
use super::preemption::start;
use super::stand_ins::{Wish, World, is_live, job_of, resource};
use super::topology::{on, racks};

const GPU: &str = "deviceclass.resource.kubernetes.io/gpu";

fn dra(kind: &str, name: &str, rest: &str) -> String {
    format!(
        "---\n{{kind: {kind}, apiVersion: resource.k8s.io/v1, metadata: {{name: {name}, namespace: ns}}, {rest}}}\n"
    )
}

pub(super) fn device_class() -> String {
    dra("DeviceClass", "gpu", r#"spec: {selectors: [{cel: {expression: 'device.driver == "example.com"'}}]}"#)
}

/// So many devices of that class, each with `more` in it.
pub(super) fn devices_on(node: &str, count: u32, more: &str) -> String {
    let devices: Vec<_> = (0..count).map(|nth| format!("{{name: d{nth}, {more}}}")).collect();
    let pool = format!("{{name: {node}, generation: 1, resourceSliceCount: 1}}");
    let spec = format!(
        "spec: {{driver: example.com, nodeName: {node}, pool: {pool}, devices: [{}]}}",
        devices.join(", ")
    );
    dra("ResourceSlice", &format!("on-{node}"), &spec)
}

fn request(more: &str) -> String {
    format!("{{devices: {{requests: [{{name: r, exactly: {{deviceClassName: gpu, {more}}}}}]}}}}")
}

pub(super) fn claim_template(name: &str, more: &str) -> String {
    dra("ResourceClaimTemplate", name, &format!("spec: {{spec: {}}}", request(more)))
}

pub(super) fn with_devices(wish: Wish, template: &str) -> Wish {
    Wish { spec: json!({"resourceClaims": [{"name": "c", "resourceClaimTemplateName": template}]}), ..wish }
}

/// A claim for one device, which has one on `node`, and is reserved for the pod `user` unless that is empty.
fn allocated_claim(name: &str, node: &str, user: &str) -> String {
    let users = if user.is_empty() {
        String::new()
    } else {
        format!("{{resource: pods, name: {user}, uid: {user}}}")
    };
    let status = format!(
        "{{reservedFor: [{users}], allocation: {{nodeSelector: {}, \
         devices: {{results: [{{request: r, driver: example.com, pool: {node}, device: d0}}]}}}}}}",
        only(node)
    );
    dra("ResourceClaim", name, &format!("spec: {}, status: {status}", request("")))
}

fn only(node: &str) -> String {
    format!(
        "{{nodeSelectorTerms: [{{matchFields: [{{key: metadata.name, operator: In, values: [{node}]}}]}}]}}"
    )
}

/// Nodes `1a`, `2a` and so on with these numbers of devices, and the template `one`, for one device.
fn site(devices: &[u32]) -> String {
    let slices: String =
        devices.iter().zip(1..).map(|(&count, nth)| devices_on(&format!("{nth}a"), count, "")).collect();
    racks(&[devices.len() as u32], "") + &device_class() + &slices + &claim_template("one", "")
}

fn one_device(name: &str, walltime: i64) -> (Wish, i64) {
    (with_devices(Wish::job(name, 1, 1, walltime).at("lowest"), "one"), 1)
}

#[test]
fn devices_are_reserved_for_a_gang_and_backfilled_until_then() {
    for waits_suspended in [false, true] {
        let mut world = World::new(&site(&[2, 0]));
        let gang =
            Wish { waits_suspended, ..with_devices(Wish::job("gang", 2, 1, HOUR).at("highest"), "one") };
        start(
            &mut world,
            [one_device("first", HOUR), (gang, 1), one_device("long", 9 * HOUR), one_device("short", 60)],
        );
        assert_eq!([world.nodes_of("first"), world.nodes_of("short")], [["1a"]; 2]);
        assert!(world.listed("gang").reason.unwrap().contains(&format!("{GPU} is short")));
        world.run_for(HOUR);
        assert_eq!((world.nodes_of("gang"), world.nodes_of("long").len()), (vec!["1a".to_owned(); 2], 0));
    }
}

#[test]
fn a_gang_that_wants_a_device_that_no_node_has_holds_no_room_until_one_comes() {
    let mut world = World::new(&site(&[0, 0]));
    let gang = with_devices(Wish::job("gang", 2, 8, HOUR).at("highest"), "one");
    start(&mut world, [(on("1a", 600), 1), (gang, 1), (Wish::job("other", 1, 8, 900), 1)]);
    assert_eq!(world.nodes_of("other"), ["2a"]);
    assert!(world.listed("gang").reason.unwrap().contains(&format!("none of its nodes has {GPU}")));
    world.apply(&(devices_on("1a", 1, "") + &devices_on("2a", 1, "")));
    world.run_for(901);
    assert_eq!(world.nodes_of("gang"), ["1a", "2a"]);
}

#[test]
fn a_requests_own_selectors_choose_its_nodes_and_one_that_fails_rules_out_none() {
    let has = |gigabytes: u32, version: &str| {
        format!(
            "capacity: {{memory: {{value: {gigabytes}Gi}}}}, attributes: {{other.io/cuda: {{version: {version}}}}}"
        )
    };
    let slices = devices_on("1a", 4, &has(40, "9.0.0")) + &devices_on("2a", 4, &has(80, "10.0.0"));
    let deep = format!("{}false{}", "(".repeat(200), ")".repeat(200));
    for (expression, nodes) in [
        (r#"device.capacity["example.com"].memory.compareTo(quantity("50Gi")) >= 0"#, &["2a"][..]),
        (r#"device.attributes["other.io"].cuda.isGreaterThan(semver("9.5.0"))"#, &["2a"]),
        (r#"device.capacity["example.com"].memory.isLessThan(quantity("1Gi"))"#, &[]),
        ("unknown.function(device)", &["1a"]),
        ("((", &["1a"]),
        (&format!("true || {deep}"), &["1a"]),
    ] {
        let template =
            claim_template("picky", &format!("selectors: [{{cel: {{expression: '{expression}'}}}}]"));
        let mut world = World::new(&(site(&[0, 0]) + &slices + &template));
        start(&mut world, [(with_devices(Wish::job("job", 1, 1, HOUR), "picky"), 1)]);
        assert_eq!(world.nodes_of("job"), nodes, "{expression}");
    }
}

#[test]
fn only_the_highest_complete_generation_of_slices_counts() {
    let next = |name: &str| {
        devices_on("1a", 1, "")
            .replace("on-1a", name)
            .replace("1, resourceSliceCount: 1", "2, resourceSliceCount: 2")
    };
    let mut world = World::new(&(site(&[1]) + &next("new-1")));
    start(&mut world, [one_device("a", HOUR), one_device("b", HOUR), one_device("c", HOUR)]);
    let running = |world: &World| ["a", "b", "c"].map(|job| world.nodes_of(job).len());
    assert_eq!(running(&world), [1, 0, 0]);
    world.apply(&next("new-2"));
    world.run_for(1);
    assert_eq!(running(&world), [1, 1, 0]);
}

#[test]
fn a_named_claim_keeps_its_gang_on_one_node_and_counts_once() {
    let mut world =
        World::new(&(site(&[0, 2, 2]) + &dra("ResourceClaim", "ours", &format!("spec: {}", request("")))));
    let spec = json!({"resourceClaims": [{"name": "c", "resourceClaimName": "ours"}]});
    start(&mut world, [(Wish { spec: spec.clone(), ..Wish::job("wide", 2, 8, HOUR) }, 1)]);
    assert_eq!(world.nodes_of("wide"), NOWHERE);
    start(&mut world, [(Wish { spec, ..Wish::job("gang", 3, 1, HOUR) }, 1)]);
    assert_eq!(world.nodes_of("gang"), ["2a"; 3]);
    world.apply(&(allocated_claim("ours", "2a", "gang-000") + &allocated_claim("unused", "3a", "")));
    start(&mut world, ["a", "b", "c"].map(|name| one_device(name, HOUR)));
    assert_eq!(["a", "b", "c"].map(|job| world.nodes_of(job).len()), [1, 1, 0]);
}

#[test]
fn claimed_devices_count_against_a_quota_and_are_worth_nothing_until_they_have_a_weight() {
    let class = device_class().replace("spec: {", "spec: {extendedResourceName: example.com/gpu, ");
    let project = resource(
        "ProjectShare",
        "s",
        "namespaces: [ns], limit: 4, quotas: [{resource: example.com/gpu, limit: 2}]",
    );
    let mut world = World::new(&(site(&[4]) + &class + &project));
    start(&mut world, ["a", "b", "c"].map(|name| one_device(name, HOUR)));
    assert_eq!(["a", "b", "c"].map(|job| world.nodes_of(job).len()), [1, 1, 0]);
    assert!(world.listed("c").reason.unwrap().contains("example.com/gpu"));
}

fn volume_claim(name: &str, annotations: &str, spec: &str) -> String {
    let metadata = format!("{{name: {name}, namespace: ns, annotations: {{{annotations}}}}}");
    format!("---\n{{kind: PersistentVolumeClaim, apiVersion: v1, metadata: {metadata}, spec: {{{spec}}}}}\n")
}

#[test]
fn a_job_waits_for_its_claim_to_exist_and_then_reserves_the_node_of_its_volume() {
    for waits_suspended in [false, true] {
        let mut world = World::new(&racks(&[2], ""));
        let spec = json!({"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]});
        let job = Wish { spec, waits_suspended, ..Wish::job("job", 1, 8, HOUR).at("highest") };
        let busy = Wish { cpus: 4, ..on("2a", HOUR) };
        start(&mut world, [(busy, 1), (job, 5)]);
        assert_eq!(world.listed("job").reason.unwrap(), "A claim for a volume or devices does not exist");
        let volume = format!(
            "---\n{{kind: PersistentVolume, apiVersion: v1, metadata: {{name: disk}}, \
             spec: {{claimRef: {{namespace: ns, name: data}}, nodeAffinity: {{required: {}}}}}}}\n",
            only("2a")
        );
        world.apply(&(volume_claim("data", "", "volumeName: disk") + &volume));
        start(&mut world, ["a", "b", "c"].map(|name| (Wish::job(name, 1, 4, 9 * HOUR).at("lowest"), 1)));
        assert_eq!(["a", "b", "c"].map(|job| world.nodes_of(job).concat()), ["1a", "1a", ""]);
        world.run_for(HOUR);
        assert_eq!(world.nodes_of("job"), ["2a"]);
    }
}

#[test]
fn a_gang_keeps_its_room_while_a_volume_is_made_but_not_for_ever() {
    for (takes, keeps_its_room, waits_suspended) in
        [(20, true, false), (500, true, true), (700, false, false)]
    {
        let mut world = World::new(&racks(&[2], ""));
        let spec = json!({"volumes": [{"name": "v", "ephemeral": {}}]});
        world.preparing.insert("gang-001".into());
        start(&mut world, [(Wish { spec, waits_suspended, ..Wish::job("gang", 2, 8, HOUR) }, 1)]);
        world.apply(&volume_claim("gang-001-v", "volume.kubernetes.io/selected-node: 2a", ""));
        start(&mut world, [(Wish::job("rival", 1, 8, 9 * HOUR).at("lowest"), takes)]);
        world.preparing.clear();
        world.run_for(2);
        assert_eq!(world.nodes_of("gang").len(), if keeps_its_room { 2 } else { 0 }, "after {takes} s");
        assert_eq!(world.nodes_of("rival").is_empty(), keeps_its_room);
    }
}

#[test]
fn a_claim_is_not_planned_on_a_node_that_has_the_resource_from_a_device_plugin() {
    let class = device_class().replace("spec: {", "spec: {extendedResourceName: example.com/gpu, ");
    let nodes = site(&[0, 2]).replacen("pods: '110'", "pods: '110', example.com/gpu: '1'", 1);
    let mut world = World::new(&(nodes + &class));
    start(&mut world, ["a", "b", "c"].map(|name| one_device(name, HOUR)));
    assert_eq!(["a", "b", "c"].map(|job| world.nodes_of(job).concat()), ["2a", "2a", ""]);
}

#[test]
fn a_gangs_named_claim_needs_free_devices_and_quota_before_it_is_allocated() {
    let claim = dra("ResourceClaim", "ours", &format!("spec: {}", request("count: 2")));
    let quota =
        resource("ProjectShare", "s", &format!("namespaces: [ns], quotas: [{{resource: {GPU}, limit: 2}}]"));
    let spec = json!({"resourceClaims": [{"name": "c", "resourceClaimName": "ours"}]});
    let gang = Wish { spec, ..Wish::job("gang", 3, 1, HOUR) };
    for site in [site(&[2]), site(&[4]) + &quota] {
        let mut world = World::new(&(site + &claim));
        start(&mut world, [one_device("first", 600), (gang.clone(), 300), one_device("behind", HOUR)]);
        assert_eq!([world.nodes_of("gang"), world.nodes_of("behind")], [NOWHERE; 2]);
        world.run_for(300);
        assert_eq!(world.nodes_of("gang"), ["1a"; 3]);
    }
}

#[test]
fn a_suspended_gang_starts_once_kube_scheduler_can_allocate_its_named_claim() {
    let claim = dra("ResourceClaim", "ours", &format!("spec: {}", request("count: 2")));
    let spec = json!({"resourceClaims": [{"name": "c", "resourceClaimName": "ours"}]});
    let gang = Wish { spec, ..Wish::job("gang", 3, 1, HOUR) }.suspended();
    let mut world = World::new(&(site(&[2]) + &claim));
    world.offers = Box::new(|pod, _, api| {
        job_of(pod) != "gang" || !api.pods.values().any(|other| job_of(other) == "first" && is_live(other))
    });
    start(&mut world, [one_device("first", 600), (gang, 590)]);
    assert_eq!(world.nodes_of("gang"), NOWHERE);
    world.run_for(300);
    assert_eq!(world.nodes_of("gang"), ["1a"; 3]);
}

#[test]
fn a_gang_keeps_its_room_while_a_device_awaits_its_binding_conditions() {
    for (conditions, keeps_its_room) in [("bindingConditions: [attached]", true), ("", false)] {
        let mut world =
            World::new(&(site(&[1]) + &dra("ResourceClaim", "ours", &format!("spec: {}", request("")))));
        let spec = json!({"resourceClaims": [{"name": "c", "resourceClaimName": "ours"}]});
        world.preparing.insert("gang-001".into());
        start(&mut world, [(Wish { spec, ..Wish::job("gang", 2, 4, HOUR) }, 1)]);
        world.apply(
            &allocated_claim("ours", "1a", "gang-000")
                .replace("device: d0", &format!("device: d0, {conditions}")),
        );
        start(&mut world, [(Wish::job("rival", 1, 8, 9 * HOUR).at("lowest"), 60)]);
        world.preparing.clear();
        world.run_for(2);
        assert_eq!(world.nodes_of("gang").len(), if keeps_its_room { 2 } else { 0 });
    }
}
