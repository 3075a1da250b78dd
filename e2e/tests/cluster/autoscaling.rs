//! `exposedJobs`. The test plays the autoscaler.

use thorq_e2e::harness::{Site, wait_until};

use crate::site;

fn all_are(site: &Site, job: &str, reason: &str) -> bool {
    site.pods(job).iter().all(|pod| pod["status"]["conditions"][0]["reason"] == reason)
}

#[test]
fn the_first_job_that_lacks_only_nodes_is_shown_from_a_pool_of_none_and_starts_whole() {
    let site = site("from-zero", &[]);
    site.job("first", 2, 8).submit();
    site.job("second", 1, 8).submit();
    site.waits("first", "autoscaling.exposedJobs");
    assert!(all_are(&site, "first", "SchedulingGated"));

    site.edit("workerpools", "autoscaling: {exposedJobs: 1}");
    wait_until("the first job to be shown", || all_are(&site, "first", "Unschedulable"));
    assert!(all_are(&site, "second", "SchedulingGated"));
    site.add_node(1, 8, "");
    site.runs("second", 1);
    site.finish("second");
    site.event("second", "QueueRecommended", "");
    site.is_unbound("first");
    site.add_node(2, 8, "");
    site.runs("first", 2);
}

#[test]
fn a_job_that_is_held_by_the_policy_or_by_a_limit_stays_gated() {
    let site = site("held", &[8]);
    site.edit("workerpools", "policy: FIFO_STRICT, autoscaling: {exposedJobs: 9}");
    site.edit("thorqueues", "maxRunningJobs: 2");
    site.job("running", 1, 4).run();
    site.declare("ThorQueue", "held-2", "pool: held, workers: 1, worker: {cpus: 8, memory: 1Gi}").unwrap();
    site.job("wide", 1, 8).submit();
    site.job("has-room", 1, 1).label("queue", "held-2").submit();
    site.job("over-limit", 1, 8).submit();
    wait_until("the wide job to be shown", || all_are(&site, "wide", "Unschedulable"));
    for job in ["has-room", "over-limit"] {
        site.waits(job, "");
        assert!(all_are(&site, job, "SchedulingGated"), "{job}");
    }
}

#[test]
fn a_gangs_pods_ask_autoscalers_to_leave_their_nodes_unless_they_say_otherwise() {
    let site = crate::site("undisturbed", &[]);
    site.job("gang", 2, 1).template("annotations: {karpenter.sh/do-not-disrupt: 'false'}").submit();
    site.job("single", 1, 1).submit();
    let says = |job, key: &str| site.pods(job)[0]["metadata"]["annotations"][key].take();
    assert_eq!(says("gang", "cluster-autoscaler.kubernetes.io/safe-to-evict"), "false");
    assert_eq!(says("gang", "karpenter.sh/do-not-disrupt"), "false");
    assert!(says("single", "karpenter.sh/do-not-disrupt").is_null());
}
