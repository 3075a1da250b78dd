//! Affinity, anti-affinity and spread among a gang's pods. The stand-in for kube-scheduler knows nothing of those,
//! so all that keeps them here is the plan.

use serde_json::{Value, json};

use super::gangs::{HOUR, NOWHERE};
use super::preemption::start;
use super::stand_ins::{Wish, World};
use super::topology::{on, racks, racks_of};

/// `kind` is `podAffinity` or `podAntiAffinity`.
fn by_rack(kind: &str) -> Value {
    let term = json!({"topologyKey": "rack", "labelSelector": {"matchLabels": {"job": "gang"}}});
    json!({"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}})
}

/// A world whose pool lists no topology, and a gang of whole nodes with `spec`: as pods, and suspended.
fn cases(sizes: &[u32], pods: u32, spec: Value) -> [(World, Wish); 2] {
    [false, true].map(|waits_suspended| {
        let world = World::new(&racks(sizes, "").replace("[block, rack]", "[]"));
        (world, Wish { spec: spec.clone(), waits_suspended, ..Wish::job("gang", pods, 8, HOUR).at("high") })
    })
}

#[test]
fn a_gang_with_affinity_reserves_one_domain() {
    for (mut world, gang) in cases(&[2, 2], 2, by_rack("podAffinity")) {
        let long = |name| (Wish::job(name, 1, 8, 9 * HOUR), 1);
        start(
            &mut world,
            [(on("1a", 9 * HOUR), 1), (on("1b", HOUR), 1), (gang, 1), long("one"), long("two")],
        );
        assert_eq!([world.nodes_of("gang"), world.nodes_of("two")], [NOWHERE; 2]);
        world.run_for(HOUR);
        assert_eq!(racks_of(&world, "gang"), "bb");
    }
}

#[test]
fn a_gang_with_anti_affinity_waits_for_a_node_in_each_domain() {
    for (mut world, gang) in cases(&[3, 1], 2, by_rack("podAntiAffinity")) {
        start(&mut world, [(on("1b", 600), 1), (gang, 1)]);
        assert_eq!(world.nodes_of("gang"), NOWHERE);
        assert!(world.listed("gang").reason.unwrap().contains("its rules for rack keep a pod off"));
        world.run_for(600);
        assert_eq!(racks_of(&world, "gang"), "ab");
    }
}

#[test]
fn a_gang_is_spread_as_it_asks_or_is_told_that_it_cannot_be() {
    let spread = json!({"topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": "rack",
        "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": {"job": "gang"}}}]});
    for (mut world, gang) in cases(&[4, 4], 4, spread.clone()) {
        start(&mut world, [(gang, 1)]);
        assert_eq!(racks_of(&world, "gang").matches('a').count(), 2);
    }
    for (mut world, gang) in cases(&[4, 1], 4, spread) {
        start(&mut world, [(gang, 1)]);
        assert_eq!(world.listed("gang").summary.unwrap(), "No node could ever fit it");
    }
}

#[test]
fn affinity_that_another_schedulers_pods_meet_does_not_keep_a_gang_in_one_domain() {
    for (mut world, gang) in cases(&[1, 1], 2, by_rack("podAffinity")) {
        start(&mut world, [(gang, 1)]);
        assert_eq!(world.listed("gang").summary.unwrap(), "No node could ever fit it");
        for node in ["1a", "1b"] {
            let mut cache = super::foreign(&format!("cache-{node}"), 0);
            cache["metadata"]["labels"] = json!({"job": "gang"});
            cache["spec"]["nodeName"] = node.into();
            cache["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "0".into();
            world.api.put_pod(serde_json::from_value(cache).unwrap());
        }
        world.run_for(1);
        assert_eq!(racks_of(&world, "gang"), "abab");
    }
}
