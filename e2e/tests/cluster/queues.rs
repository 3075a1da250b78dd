use thorq_e2e::harness::{Site, wait_until};

use crate::{SIMULATED, has, site};

fn counts_are(site: &Site, waiting: u32, running: u32) {
    wait_until("the queue's counts", || {
        let status = &site.resource("thorqueues", &site.name)["status"];
        status["waitingJobs"] == waiting && status["runningJobs"] == running
    });
}

#[test]
fn a_paused_queue_starts_nothing_and_max_running_jobs_holds() {
    let site = site("paused", &[8]);
    site.edit("thorqueues", "paused: true, maxRunningJobs: 2");
    for name in ["one", "two", "three"] {
        site.job(name, 2, 1).submit();
    }
    site.waits("one", "is paused");
    counts_are(&site, 3, 0);
    site.edit("thorqueues", "paused: false");
    site.runs("one", 2);
    site.runs("two", 2);
    site.waits("three", "maxRunningJobs");
    counts_are(&site, 1, 2);
    site.finish("one");
    site.runs("three", 2);
}

#[test]
fn deleting_a_queue_strands_no_job_and_refuses_no_later_pod() {
    let site = site("deleted", &[8]);
    site.job("running", 1, 8).run();
    let sweep = site.job("sweep", 1, 1).spec("completions: 2").container("resources: null");
    sweep.submit();
    site.kubectl("delete thorqueue deleted").unwrap();
    has(&sweep.apply().unwrap(), &["job.batch/sweep"]);
    site.finish("running");
    for _ in 0..2 {
        site.runs("sweep", 1);
        assert_eq!(site.pods("sweep")[0]["spec"]["containers"][0]["resources"]["requests"]["cpu"], "8");
        site.finish("sweep");
    }
    wait_until("its cost", || site.get_job("sweep")["metadata"]["annotations"]["thorq.dev/cost"].is_string());
}

#[test]
fn jobs_wait_for_a_missing_pool() {
    let site = site("poolless", &[8]);
    site.kubectl("delete workerpool poolless").unwrap();
    wait_until("the queue to say so", || site.ready("thorqueues", "poolless")["reason"] == "PoolMissing");
    has(&site.job("job", 1, 1).apply().unwrap(), &["Warning", "poolless is missing"]);
    site.waits("job", "WorkerPool poolless is missing");
    site.declare("WorkerPool", "poolless", "nodeSelector: {matchLabels: {site: poolless}}").unwrap();
    site.runs("job", 1);
}

#[test]
fn a_projects_limit_and_a_pools_keywords_hold_jobs_back() {
    let site = site("project", &[8]);
    site.declare("ProjectShare", "project", "namespaces: [project], limit: 3, keywords: [crypto]").unwrap();
    site.ready("projectshares", "project");
    site.job("one", 1, 2).run();
    site.job("two", 1, 2).submit();
    site.waits("two", "limit of project project");
    site.edit("workerpools", "keywords: {exclude: [crypto]}");
    site.finish("one");
    site.waits("two", "keyword crypto");
}

#[test]
fn a_gang_that_a_quota_keeps_incomplete_names_the_quota() {
    let site = site("quota", &[8]);
    site.kubectl("create quota two-pods --hard=pods=2").unwrap();
    has(&site.job("gang", 3, 1).apply().unwrap(), &["Warning", "ResourceQuota two-pods"]);
    site.waits("gang", "ResourceQuota two-pods");
}

fn has_failed(site: &Site, job: &str) -> bool {
    let job = site.get_job(job);
    let mut conditions = job["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|each| each["type"] == "Failed" && each["reason"] == "DeadlineExceeded")
}

#[test]
fn only_the_jobs_that_the_queue_names_are_ended_at_their_walltime() {
    let site = site("enforce", &[]);
    site.add_node(1, 8, SIMULATED);
    let overrunning =
        |name, cpus| site.job(name, 1, cpus).annotation("walltime", "2s").simulated("seconds", "3600");
    overrunning("never", 1).run();
    site.edit("thorqueues", "walltime: {enforce: Backfilled}");
    overrunning("in-order", 1).run();
    site.job("hour", 1, 1).simulated("seconds", "3600").run();
    site.edit("thorqueues", "walltime: {enforce: Always}");
    overrunning("always", 1).apply().unwrap();
    wait_until("the job to be ended", || has_failed(&site, "always"));
    site.event("always", "WalltimeExceeded", "walltime of 2s");
    site.thorq(
        "submit --queue enforce --name array --array 3 --cpus 3 --walltime 2s --image busybox -- sleep 3600",
    )
    .unwrap();
    wait_until("each pod of the array to have had its turn", || {
        site.get_job("array")["status"]["failedIndexes"] == "0-2"
    });

    site.edit("thorqueues", "walltime: {enforce: Backfilled}");
    site.job("head", 1, 8).submit();
    overrunning("backfilled", 1).apply().unwrap();
    wait_until("the backfill to be ended", || has_failed(&site, "backfilled"));
    site.runs("never", 1);
    site.runs("in-order", 1);
}
