//! Rules that only kube-scheduler sees.

use std::cell::Cell;
use std::rc::Rc;

use super::claims::{claim_template, device_class, devices_on, with_devices};
use super::gangs::{HOUR, NOWHERE};
use super::preemption::start;
use super::stand_ins::{Wish, World, is_live, job_of, node_of};
use super::topology::{on, racks};

#[test]
fn a_reservation_moves_to_the_nodes_that_kube_scheduler_accepts() {
    for waits_suspended in [false, true] {
        let mut world = World::new(&racks(&[2, 2], ""));
        world.offers = Box::new(|pod, node, _| job_of(pod) != "picky" || node.ends_with('b'));
        let picky = Wish { waits_suspended, ..Wish::job("picky", 2, 8, HOUR).at("highest") };
        start(&mut world, [(on("1b", HOUR), 1), (picky, 10)]);
        // Its nodes are free one after the other, and the first must be kept for it.
        start(
            &mut world,
            ["one", "two", "three"].map(|name| (Wish::job(name, 1, 8, 9 * HOUR).at("lowest"), 1)),
        );
        assert_eq!([world.nodes_of("one"), world.nodes_of("two")], [["1a"], ["2a"]]);
        assert_eq!(world.nodes_of("three"), NOWHERE);
        world.run_for(HOUR);
        assert_eq!(world.nodes_of("picky"), ["1b", "2b"]);
    }
}

#[test]
fn a_job_that_every_node_refuses_holds_no_room_and_starts_when_one_is_offered() {
    let (mut world, is_mended) = (World::new(&racks(&[2], "")), Rc::new(Cell::new(false)));
    let mended = is_mended.clone();
    world.offers = Box::new(move |pod, _, _| job_of(pod) != "picky" || mended.get());
    start(
        &mut world,
        [(Wish::job("picky", 2, 8, HOUR).at("highest"), 10), (Wish::job("other", 2, 8, 60), 1)],
    );
    assert_eq!(world.nodes_of("other").len(), 2);
    assert!(world.listed("picky").summary.unwrap().starts_with("kube-scheduler could not place it"));
    world.run_for(100);
    is_mended.set(true);
    world.run_for(3);
    assert_eq!(world.nodes_of("picky").len(), 2);
}

#[test]
fn a_refusal_is_forgotten_in_time_though_its_node_is_never_free_to_be_offered() {
    let (mut world, is_mended) = (World::new(&racks(&[1], "")), Rc::new(Cell::new(false)));
    let mended = is_mended.clone();
    world.offers = Box::new(move |pod, _, api| {
        let is_free = api.pods.values().all(|other| !is_live(other) || node_of(other).is_none());
        job_of(pod) != "picky" || mended.get() && is_free
    });
    start(
        &mut world,
        [(Wish::job("picky", 1, 8, HOUR).at("highest"), 10), (Wish::job("other", 1, 8, HOUR), 1)],
    );
    is_mended.set(true);
    world.run_for(300);
    assert!(world.listed("picky").expected_start.is_none());
    world.run_for(300);
    assert!(world.listed("picky").summary.unwrap().starts_with("Has a reservation"));
}

#[test]
fn a_job_that_lacks_devices_which_cannot_be_counted_waits_for_their_users_and_is_not_starved() {
    let shared = devices_on("1a", 2, "").replace("name: d", "allowMultipleAllocations: true, name: d");
    let mut world = World::new(&(racks(&[1], "") + &device_class() + &shared + &claim_template("any", "")));
    world.offers = Box::new(|pod, _, api| {
        job_of(pod) != "whole" || api.pods.values().all(|other| !is_live(other) || node_of(other).is_none())
    });
    world.complaint = "1 cannot allocate all claims";
    let small = |name| (with_devices(Wish::job(name, 1, 1, 600).at("lowest"), "any"), 10);
    let whole = with_devices(Wish::job("whole", 1, 1, 600).at("highest"), "any");
    start(&mut world, [small("first"), (whole, 10), small("second"), (Wish::job("plain", 1, 1, 60), 1)]);
    assert_eq!((world.nodes_of("second").len(), world.nodes_of("plain").len()), (0, 1));
    world.run_for(580);
    assert_eq!(world.nodes_of("whole"), ["1a"]);
}

#[test]
fn a_refusal_for_another_cause_does_not_keep_a_pod_from_sharing_a_nodes_devices() {
    let slices = devices_on("1a", 2, "") + &devices_on("2a", 2, "");
    let mut world = World::new(&(racks(&[2], "") + &device_class() + &slices + &claim_template("any", "")));
    world.offers = Box::new(|pod, node, _| job_of(pod) != "picky" || node == "2a");
    let job = |name, cpus, walltime| (with_devices(Wish::job(name, 1, cpus, walltime), "any"), 10);
    start(
        &mut world,
        [job("on-1a", 6, HOUR), job("long", 4, HOUR), job("short", 4, 60), job("picky", 1, HOUR)],
    );
    world.run_for(60);
    assert_eq!([world.nodes_of("long"), world.nodes_of("picky")], [["2a"]; 2]);
}
