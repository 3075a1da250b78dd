//! Quotas in a tree of projects, and the turns of users.

use jiff::SignedDuration;
use serde_json::Value;

use super::gangs::{HOUR, NOWHERE};
use super::stand_ins::{Wish, World, node, one_pool, pool, resource};

pub fn projects(specs: &[(&str, &str)]) -> String {
    specs
        .iter()
        .map(|(name, spec)| resource("ProjectShare", name, &format!("namespaces: [{name}], {spec}")))
        .collect()
}

pub fn status(world: &World, project: &str) -> Value {
    world.api.resources[&("ProjectShare".into(), project.into())]["status"].clone()
}

fn job(name: &str, cpus: u32, walltime: i64, user: &str, namespace: &'static str) -> Wish {
    Wish::job(name, 1, cpus, walltime).by(user, namespace)
}

#[test]
fn a_job_waits_for_its_teams_quota_or_its_departments_holds_no_node_and_is_told_when_it_starts() {
    let tree = projects(&[
        ("research", "quotas: [{resource: cpu, pool: p, limit: 12}]"),
        ("vision", "parent: research, quotas: [{resource: cpu, pool: p, limit: 8}]"),
        ("speech", "parent: research"),
    ]);
    let mut world = World::new(
        &(one_pool("EASY_BACKFILL", &[16]) + &pool("r", "EASY_BACKFILL") + &node("r1", "r", 16) + &tree),
    );
    world.submit(job("first", 7, 600, "ann", "vision"));
    world.submit(job("beside", 4, 900, "ann", "speech"));
    world.settle();
    let (began, waiting) =
        (world.now, [job("team", 2, HOUR, "ann", "vision"), job("department", 8, HOUR, "ann", "speech")]);
    waiting.into_iter().for_each(|wish| world.submit(wish));
    for (name, start, words) in [
        ("team", 900, "the quota of project vision on cpu in pool p, which is 8: it needs 2, and 1 is left"),
        (
            "department",
            600,
            "the quota of project research on cpu in pool p, which is 12: it needs 8, and 1 is left",
        ),
    ] {
        let listed = world.listed(name);
        assert_eq!(listed.reason.unwrap(), format!("It would exceed {words}"));
        assert_eq!(listed.expected_start, Some(began + SignedDuration::from_secs(start)), "{name}");
    }
    world.submit(job("outsider", 5, 100 * HOUR, "ann", "other").at("lowest"));
    world.submit(Wish { pool: "r", ..job("elsewhere", 16, HOUR, "ann", "vision") });
    world.run_for(10);
    assert_eq!([world.nodes_of("outsider"), world.nodes_of("elsewhere")], [["n1"], ["r1"]]);
    // Time does not stop for a status that is due.
    world.settle();
    let research = status(&world, "research");
    assert_eq!((&research["quotas"][0]["used"], &research["currentUsage"]), (&"11".into(), &27.0.into()));
}

#[test]
fn a_users_limits_cover_a_whole_department_and_hold_back_no_colleague() {
    for (rule, words) in [
        (
            "quotas: [{resource: cpu, perUser: 4}]",
            "the perUser quota of project research on cpu, which is 4: it needs 2, and 0 is left",
        ),
        ("users: {maxRunningJobs: 2}", "the maxRunningJobs for each user of project research, which is 2"),
    ] {
        let tree =
            projects(&[("research", rule), ("vision", "parent: research"), ("speech", "parent: research")]);
        let mut world = World::new(&(one_pool("FIFO_STRICT", &[16]) + &tree));
        for (name, namespace) in [("one", "vision"), ("two", "speech"), ("three", "vision")] {
            world.submit(job(name, 2, HOUR, "ann", namespace));
            world.settle();
        }
        world.submit(job("colleague", 2, HOUR, "bob", "vision"));
        assert_eq!(world.listed("three").reason.unwrap(), format!("It would exceed {words}"));
        assert_eq!(world.nodes_of("colleague"), ["n1"]);
    }
}

#[test]
fn a_job_that_waits_for_its_users_own_quota_keeps_nothing_of_the_projects() {
    let tree = projects(&[("vision", "quotas: [{resource: cpu, limit: 5, perUser: 3}]")]);
    let mut world = World::new(&(one_pool("EASY_BACKFILL", &[16]) + &tree));
    for (name, cpus, user) in [("running", 3, "ann"), ("waiting", 3, "ann"), ("colleague", 1, "bob")] {
        world.submit(job(name, cpus, HOUR, user, "vision"));
        world.settle();
    }
    assert_eq!([world.nodes_of("waiting").len(), world.nodes_of("colleague").len()], [0, 1]);
}

#[test]
fn all_of_a_namespaces_service_accounts_are_one_user() {
    let mut world =
        World::new(&(one_pool("EASY_BACKFILL", &[16]) + &projects(&[("ci", "users: {maxRunningJobs: 1}")])));
    for (name, account) in [("one", "ci:a"), ("two", "ci:b"), ("three", "other:a")] {
        world.submit(job(name, 1, HOUR, &format!("system:serviceaccount:{account}"), "ci"));
    }
    world.settle();
    assert_eq!(["one", "two", "three"].map(|name| world.nodes_of(name).len()), [1, 0, 1]);
}

#[test]
fn with_fair_a_colleague_goes_next_after_a_flood_also_under_a_new_planner() {
    for (policy, is_fair) in [("EASY_BACKFILL", true), ("ADAPTIVE_BACKFILL", true), ("EASY_BACKFILL", false)]
    {
        let tree =
            projects(&[("research", &format!("users: {{fair: {is_fair}}}")), ("vision", "parent: research")]);
        let mut world = World::new(&(one_pool(policy, &[8]) + &tree));
        world.submit(job("earlier", 8, 600, "ann", "vision"));
        world.run_for(1);
        world.submit(job("blocker", 8, 600, "cy", "other"));
        world.run_for(700);
        // Only the status now tells of what Ann has used.
        world.api.remove_job("earlier");
        world.api.remove_pod(&world.api.bindings[0].1.metadata.name.clone().unwrap());
        world.restart_planner();
        (0..30).for_each(|nth| world.submit(job(&format!("flood{nth}"), 8, 60, "ann", "vision")));
        world.submit(job("colleague", 8, HOUR, "bob", "vision"));
        assert_eq!(world.listed("colleague").position, Some(if is_fair { 1 } else { 31 }));
        world.run_for(501);
        assert_eq!(world.nodes_of("colleague") != NOWHERE, is_fair, "{policy}");
    }
}

#[test]
fn a_new_department_has_the_past_of_its_teams() {
    let mut world =
        World::new(&(one_pool("EASY_BACKFILL", &[8]) + &projects(&[("vision", "parent: research")])));
    world.submit(job("earlier", 8, 600, "ann", "vision"));
    world.run_for(700);
    assert_eq!(status(&world, "vision")["conditions"][0]["reason"], "ParentMissing");
    world.api.put_resource(thorq_crds::yaml::documents(&projects(&[("research", "")])).unwrap().remove(0));
    world.submit(job("blocker", 8, 60, "cy", "other").at("high"));
    world.submit(job("of-vision", 8, 60, "ann", "vision"));
    world.submit(job("of-other", 8, 60, "cy", "other"));
    world.run_for(6);
    assert_eq!(status(&world, "vision")["conditions"][0]["reason"], "Active");
    assert!(status(&world, "research")["averageUsage"].as_f64().unwrap() > 0.0);
    assert_eq!(world.listed("of-other").position, Some(1));
}
