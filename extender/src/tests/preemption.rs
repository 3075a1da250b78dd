//! Preemption for a higher priority, and what holds for every reason.

use jiff::SignedDuration;
use serde_json::json;
use thorq_crds::names::{Meta, annotation};
use thorq_crds::preemption::{PreemptedStamp, Volunteer};
use thorq_policy::Seconds;

use super::gangs::{HOUR, NOWHERE};
use super::quotas::projects;
use super::stand_ins::{Fate, Owner, Wish, World, node, resource};
use crate::api::Answers;
use crate::writes::Write;

/// The pool `p`, with nodes of these sizes. `preemption` is the inside of that field.
pub fn preempting_pool(policy: &str, preemption: &str, cpus: &[u32]) -> String {
    let nodes = cpus.iter().zip(1..).map(|(&cpus, number)| node(&format!("n{number}"), "p", cpus));
    resource("WorkerPool", "p", &format!("policy: {policy}, preemption: {{{preemption}}}"))
        + &nodes.collect::<String>()
}

fn world(cpus: &[u32]) -> World {
    World::new(&preempting_pool("EASY_BACKFILL", "reasons: [Priority]", cpus))
}

fn low(name: &str, pods: u32, cpus: u32) -> Wish {
    Wish::job(name, pods, cpus, 10 * HOUR).at("low").preemptible()
}

fn urgent(pods: u32, cpus: u32) -> Wish {
    Wish::job("urgent", pods, cpus, 600).at("highest")
}

/// Submits each job, and lets it run for so long before the next comes.
pub fn start(world: &mut World, jobs: impl IntoIterator<Item = (Wish, i64)>) {
    for (wish, seconds) in jobs {
        world.submit(wish);
        world.run_for(seconds);
    }
}

/// The names of the Jobs that have been preempted.
pub fn victims(world: &World) -> Vec<&str> {
    let jobs =
        world.api.jobs.iter().filter(|(_, job)| job.metadata.annotation(annotation::PREEMPTED).is_some());
    jobs.map(|(name, _)| name.as_str()).collect()
}

pub fn stamp(world: &World, job: &str) -> PreemptedStamp {
    world.api.jobs[job].metadata.stamp(annotation::PREEMPTED).unwrap()
}

#[test]
fn a_victim_of_any_kind_is_stopped_whole_keeps_its_place_and_runs_again_whole() {
    let gang = || low("gang", 2, 8);
    for (gang, asker) in [
        (gang(), urgent(1, 8)),
        (gang().suspended(), urgent(1, 8).suspended()),
        (gang().in_stages(1), urgent(2, 4).in_stages(1)),
        (Wish { completions: 5, ..gang() }, Wish { owner: Owner::Other, ..urgent(2, 4) }),
    ] {
        let (mut world, pods, is_sweep) = (world(&[8, 8]), asker.pods as usize, gang.is_sweep());
        start(&mut world, [(gang, 100), (low("later", 2, 8), 100), (asker, 4)]);
        assert_eq!((world.nodes_of("gang"), world.nodes_of("urgent")), (vec![], vec![]));
        world.run_for(12);
        assert_eq!(
            (world.running("urgent").len(), world.running("gang").len()),
            (pods, usize::from(is_sweep))
        );
        assert_eq!((stamp(&world, "gang").times, stamp(&world, "gang").lost_seconds), (1, 200));
        world.run_for(620);
        assert_eq!((world.running("gang").len(), world.listed("gang").runs), (2, 2));
        assert_eq!(world.nodes_of("later"), NOWHERE);
    }
}

#[test]
fn nothing_is_stopped_for_room_that_comes_soon_or_would_not_be_enough() {
    for (blocker, asker) in [
        (Wish::job("firm", 1, 8, 200), urgent(1, 8)),
        (Wish::job("firm", 1, 8, HOUR), urgent(2, 8)),
        (Wish::job("firm", 1, 8, HOUR), urgent(1, 8).at("low")),
        (
            Wish::job("firm", 1, 8, HOUR),
            Wish { spec: json!({"nodeSelector": {"name": "n1"}}), ..urgent(1, 8) },
        ),
    ] {
        let mut world = world(&[8, 8]);
        start(&mut world, [(blocker, 1), (low("low", 1, 8), 99), (asker, 300)]);
        assert_eq!((victims(&world), world.nodes_of("low")), (vec![], vec!["n2".into()]));
    }
}

#[test]
fn a_job_that_is_too_young_or_about_to_finish_is_spared() {
    let mut world =
        World::new(&preempting_pool("EASY_BACKFILL", "reasons: [Priority], minRuntime: 10m", &[8]));
    start(&mut world, [(low("young", 1, 8), 100), (urgent(1, 8), 499)]);
    assert_eq!(victims(&world), [""; 0]);
    world.run_for(10);
    assert_eq!(world.nodes_of("urgent"), ["n1"]);

    let mut world = self::world(&[8]);
    start(&mut world, [(low("old", 1, 8), 10 * HOUR - 600), (urgent(1, 8), 610)]);
    assert_eq!((victims(&world), world.nodes_of("urgent")), (vec![], vec!["n1".into()]));
}

#[test]
fn the_victims_are_those_that_lose_least_and_none_is_stopped_in_vain() {
    let saves_often = Wish { volunteer: Some(Volunteer::Checkpoint(Seconds(60))), ..low("saved", 1, 4) };
    for (cpus, stopped) in [(4, vec!["saved"]), (8, vec!["young-1", "young-2"])] {
        let mut world = world(&[8, 8]);
        let old = [(saves_often.clone(), 1), (low("old", 1, 4), HOUR)];
        start(&mut world, old.into_iter().chain([(low("young-1", 1, 4), 1), (low("young-2", 1, 4), 600)]));
        start(&mut world, [(urgent(1, cpus), 10)]);
        assert_eq!((victims(&world), world.running("urgent").len()), (stopped, 1));
    }

    // The small job is the cheapest for each pod, but the gang must go in any case, and is enough.
    let mut world = world(&[8, 8, 8]);
    start(&mut world, [(low("gang", 2, 8), HOUR), (low("small", 1, 8), 10), (urgent(2, 8), 10)]);
    assert_eq!((victims(&world), world.running("urgent").len()), (vec!["gang"], 2));
}

#[test]
fn a_job_that_repels_it_or_uses_up_the_quota_is_stopped_though_there_is_room() {
    let apart = json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [
        {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"job": "low"}}}]}}});
    let quota = projects(&[("ns", "quotas: [{resource: cpu, limit: 4}]")]);
    for (more, spec) in [("", apart), (&*quota, json!({}))] {
        let mut world = World::new(&(preempting_pool("EASY_BACKFILL", "reasons: [Priority]", &[8]) + more));
        start(
            &mut world,
            [(low("other", 1, 1), 1), (low("low", 1, 3), 100), (Wish { spec, ..urgent(1, 3) }, 10)],
        );
        assert_eq!((victims(&world), world.nodes_of("urgent")), (vec!["low"], vec!["n1".into()]));
    }
}

#[test]
fn the_freed_room_is_kept_for_the_job_that_asked_while_the_slowest_victim_leaves() {
    let mut world = world(&[8, 8]);
    start(
        &mut world,
        [(low("quick", 1, 8), 1), (Wish { grace: 90, ..low("slow", 1, 8) }, 100), (urgent(2, 8), 10)],
    );
    start(&mut world, [(Wish::job("tiny", 1, 1, 10).at("highest"), 70)]);
    assert_eq!((world.nodes_of("tiny"), world.nodes_of("quick")), (vec![], vec![]));
    let listed = world.listed("urgent");
    assert_eq!(listed.summary.unwrap(), "Has room booked, which other jobs are leaving");
    assert_eq!(listed.expected_start, Some(world.now + SignedDuration::from_secs(10)));
    world.run_for(11);
    assert_eq!(world.nodes_of("urgent"), ["n1", "n2"]);
}

#[test]
fn a_victim_escapes_neither_by_its_grace_period_nor_by_resuming_itself_nor_by_orphaning_its_pods() {
    let escapes: [fn(&mut World); 4] = [
        |_| {},
        |world| world.api.set_suspended("low", false),
        |world| world.api.edit_pod("low-000", |pod| pod.metadata.owner_references = None),
        |world| world.api.remove_job("low"),
    ];
    for escape in escapes {
        let mut world = world(&[8]);
        start(&mut world, [(Wish { grace: 24 * HOUR, ..low("low", 1, 8) }, 100), (urgent(1, 8), 1)]);
        escape(&mut world);
        world.run_for(118);
        assert_eq!(world.nodes_of("urgent"), NOWHERE);
        world.run_for(5);
        assert_eq!(world.nodes_of("urgent"), ["n1"]);
    }

    // Its pod is being deleted before anybody asks.
    let mut world = world(&[8]);
    start(&mut world, [(low("low", 1, 8), 100)]);
    world.api.evict_pod("low-000", 24 * HOUR, world.now);
    start(&mut world, [(urgent(1, 8), 125)]);
    assert_eq!(world.nodes_of("urgent"), ["n1"]);
}

#[test]
fn a_pod_with_no_owner_is_evicted() {
    let mut world = world(&[8]);
    start(
        &mut world,
        [(Wish { owner: Owner::Nobody { gang: "g", size: 2 }, ..low("bare", 2, 4) }, 100), (urgent(1, 4), 6)],
    );
    assert_eq!(world.api.pods.keys().collect::<Vec<_>>(), ["urgent-000"]);
    assert_eq!(world.nodes_of("urgent"), ["n1"]);
}

#[test]
fn a_stop_that_was_lost_is_made_again() {
    let mut world = world(&[8]);
    start(&mut world, [(low("low", 1, 8), 100)]);
    world.fate = Box::new(|write| if matches!(write, Write::Job(_)) { Fate::Lost } else { Fate::Arrives });
    start(&mut world, [(urgent(1, 8), 20)]);
    world.fate = Box::new(|_| Fate::Arrives);
    world.run_for(12);
    assert_eq!((world.nodes_of("urgent"), stamp(&world, "low").times), (vec!["n1".into()], 1));
}

#[test]
fn a_start_that_fails_in_the_booked_room_is_tried_again_there_and_stops_nobody_else() {
    let mut world = world(&[8, 8]);
    start(&mut world, [(low("old", 1, 8), 100), (low("young", 1, 8), 100)]);
    world.fate = Box::new(|write| match write {
        Write::Pod(write) if write.pod.key.name.starts_with("urgent") => Fate::Refused,
        _ => Fate::Arrives,
    });
    start(&mut world, [(urgent(1, 8), 30)]);
    assert_eq!((world.nodes_of("urgent"), world.nodes_of("young")), (vec![], vec![]));
    world.fate = Box::new(|_| Fate::Arrives);
    world.run_for(60);
    assert_eq!((victims(&world), world.nodes_of("urgent")), (vec!["young"], vec!["n2".into()]));
}

#[test]
fn room_that_does_not_come_free_on_a_dead_node_is_sought_elsewhere_only_after_the_longest_grace() {
    let mut world = world(&[8, 8]);
    start(&mut world, [(low("old", 1, 8), 100), (low("young", 1, 8), 100)]);
    world.api.dead_nodes.insert("n2".into());
    start(&mut world, [(urgent(1, 8), 145)]);
    assert_eq!(victims(&world), ["young"]);
    world.run_for(20);
    assert_eq!((victims(&world), world.nodes_of("urgent")), (vec!["old", "young"], vec!["n1".into()]));
}

#[test]
fn a_planner_that_is_killed_after_any_write_strands_no_victim_stops_no_second_set_and_serves_the_asker_first()
{
    let owner = projects(&[("o", "quotas: [{resource: cpu, owned: 16}]")]);
    for (reason, asker) in [
        ("Priority", urgent(2, 8)),
        ("Ownership", urgent(2, 8).at("lowest").by("u", "o")),
        ("ShortJobs", Wish::job("urgent", 2, 8, 60).at("low")),
    ] {
        for (writes, outage) in (0..8).flat_map(|writes| [(writes, 0), (writes, 20)]) {
            let mut world = World::new(
                &(preempting_pool("EASY_BACKFILL", &format!("reasons: [{reason}]"), &[8; 4]) + &owner),
            );
            start(&mut world, ["a", "b", "c", "d"].map(|name| (low(name, 1, 8).suspended(), 10)));
            world.submit(asker.clone());
            for _ in 0..writes {
                world.turn(1);
            }
            for _ in 0..2 {
                world.controllers.act(&mut world.api, world.now);
                world.now += SignedDuration::from_secs(outage / 2);
            }
            world.restart_planner();
            world.run_for(3);
            world.restart_planner();
            world.run_for(20);
            let case = format!("{reason}, after {writes} writes and {outage} s");
            assert_eq!((victims(&world), world.running("urgent").len()), (vec!["c", "d"], 2), "{case}");
            world.run_for(600);
            for name in ["c", "d"] {
                let runs = world.listed(name).runs;
                assert_eq!((world.running(name).len(), stamp(&world, name).times, runs), (1, 1, 2), "{case}");
            }
        }
    }
}

#[test]
fn two_jobs_that_have_asked_each_keep_their_own_room_through_a_new_layout_or_a_new_leader() {
    let changes: [fn(&mut World); 2] = [|world| world.api.set_cordoned("n4", true), World::restart_planner];
    for change in changes {
        let mut world = world(&[4, 8, 8, 1]);
        let slow = |name, cpus, grace| Wish { grace, ..low(name, 1, cpus) };
        start(
            &mut world,
            [(low("spare", 1, 8), 100), (slow("wide", 8, 30), 100), (slow("narrow", 4, 100), 100)],
        );
        start(&mut world, [(Wish { name: "first".into(), ..urgent(1, 4) }, 1), (urgent(1, 8), 1)]);
        change(&mut world);
        world.run_for(110);
        assert_eq!(
            (victims(&world), world.nodes_of("first"), world.running("urgent").len()),
            (vec!["narrow", "wide"], vec!["n1".into()], 1)
        );
    }
}

#[test]
fn a_job_ahead_that_no_stop_would_help_keeps_its_reservation() {
    let mut world = world(&[8, 8]);
    let ending = Wish { walltime: Some(1000), runtime: 1000, ..low("low", 1, 8) };
    let behind = Wish::job("behind", 1, 8, HOUR).at("high");
    start(&mut world, [(Wish::job("firm", 1, 8, 1000), 0), (ending, 100), (urgent(2, 8), 1), (behind, 890)]);
    assert_eq!(victims(&world), [""; 0]);
    world.run_for(15);
    assert_eq!(world.nodes_of("urgent"), ["n1", "n2"]);
}

#[test]
fn why_names_the_victims_before_and_after_and_the_victim_is_told_when_it_runs_again() {
    let mut world =
        World::new(&preempting_pool("EASY_BACKFILL", "reasons: [Priority], minRuntime: 10m", &[8]));
    let began = world.now;
    let after = |seconds| Some(began + SignedDuration::from_secs(seconds));
    start(&mut world, [(low("low", 1, 8), 100), (urgent(1, 8), 1)]);
    let why = |world: &mut World, job| {
        Answers::of(world.replicas[0].planner.copy_state(&[], world.now), &|| true).why(job, &|| true)
    };
    let asker = why(&mut world, "urgent");
    assert_eq!((Some(asker.victims[0].at), asker.victims[0].lost_seconds), (after(600), 600));
    assert_eq!(asker.job.unwrap().expected_start, after(630));
    assert_eq!(world.listed("low").expected_end, after(630 + 600 + 10 * HOUR));

    world.run_for(501);
    assert_eq!(why(&mut world, "urgent").victims.len(), 1);
    world.run_for(10);
    let victim = why(&mut world, "low");
    assert_eq!(victim.preempted_by.unwrap().priority, "highest");
    assert_eq!(victim.job.unwrap().expected_start, after(605 + 600));
}
