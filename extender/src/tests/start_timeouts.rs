//! Runs whose pods are bound, and do not all begin to run.

use super::gangs::{HOUR, NOWHERE};
use super::stand_ins::{Owner, Wish, World, one_pool};

/// `gang` has started on `n1` and `n2`, and nothing runs on `n1`.
fn stuck(nodes: usize, gang: Wish) -> World {
    let mut world = World::new(&one_pool("EASY_BACKFILL", &vec![8; nodes]));
    world.api.bad_nodes.insert("n1".into());
    world.submit(Wish { start_timeout: Some(60), ..gang });
    world.run_for(59);
    assert_eq!(world.nodes_of("gang"), ["n1", "n2"]);
    world
}

fn of_each_kind() -> [Wish; 4] {
    let gang = || Wish::job("gang", 2, 8, HOUR);
    [gang(), gang().suspended(), gang().in_stages(0), Wish { owner: Owner::Other, ..gang() }]
}

#[test]
fn a_gang_with_one_pod_that_never_runs_is_stopped_whole_and_runs_again_on_other_nodes() {
    for gang in of_each_kind() {
        let mut world = stuck(3, gang);
        world.run_for(2);
        assert_eq!(world.nodes_of("gang"), NOWHERE);
        world.run_for(60);
        assert_eq!((world.nodes_of("gang"), world.plan().jobs[0].runs), (vec!["n2".into(), "n3".into()], 2));
    }
}

#[test]
fn the_pause_doubles_with_each_stop_and_others_have_the_nodes_meanwhile() {
    let mut world = stuck(2, Wish::job("gang", 2, 8, HOUR).suspended());
    world.controllers.get("gang").backoff = Default::default();
    world.run_for(1000);
    let starts: Vec<_> = world.api.bindings.iter().step_by(2).map(|(at, _)| at.as_second()).collect();
    let pauses: Vec<_> = starts.windows(2).map(|pair| pair[1] - pair[0] - 60).collect();
    assert_eq!(pauses, [10, 20, 40, 80, 160, 320]);
    world.submit(Wish::job("next", 2, 8, HOUR).at("lowest"));
    world.run_for(10);
    assert_eq!(world.nodes_of("next").len(), 2);
}

#[test]
fn a_stopped_job_keeps_its_reason_and_is_resumed_by_the_next_planner() {
    for gang in of_each_kind().into_iter().filter(Wish::has_object) {
        let mut world = stuck(2, gang);
        world.run_for(7);
        world.restart_planner();
        let listed = world.listed("gang");
        assert_eq!((&*listed.phase, listed.runs), ("Waiting", 1));
        assert_eq!(listed.reason.unwrap(), "Its start failed; it will be tried again");
        world.api.bad_nodes.clear();
        world.run_for(600);
        assert_eq!((world.nodes_of("gang").len(), world.listed("gang").runs), (2, 2));
    }
}

#[test]
fn a_sweep_is_stopped_only_once_none_of_its_pods_runs() {
    for bad_node in ["n1", "n2"] {
        let mut world = World::new(&one_pool("EASY_BACKFILL", &[8, 8]));
        world.api.bad_nodes.insert(bad_node.into());
        world.submit(Wish { start_timeout: Some(60), completions: 3, ..Wish::job("sweep", 2, 8, 100) });
        world.run_for(99);
        assert_eq!((world.nodes_of("sweep").len(), world.listed("sweep").runs), (2, 1));
        world.run_for(2);
        assert_eq!(world.nodes_of("sweep"), NOWHERE, "{bad_node}");
    }
}
