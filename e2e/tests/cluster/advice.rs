use std::sync::Arc;

use serde_json::{Value, json};
use thorq_e2e::harness::{Site, wait_for, wait_until, yaml};

use crate::{ROOT, SIMULATED, cluster_with, has, own_cluster};

pub fn advice(site: &Site, job: &str) -> Value {
    let annotation =
        || site.get_job(job)["metadata"]["annotations"]["thorq.dev/recommendation"].as_str().map(yaml);
    wait_for(&format!("the advice on {job}"), annotation)
}

#[test]
fn the_worked_example_is_read_as_a_pipeline_would_and_a_malformed_report_stops_nothing() {
    let site = Site::new(Arc::new(own_cluster(2)), "ci", &[]);
    site.kubectl("delete thorqueue ci").unwrap();
    site.kubectl(&format!("apply -f {ROOT}/examples/queues.yaml")).unwrap();
    let broken = site
        .job("broken", 1, 1)
        .label("queue", "thor40")
        .annotation("usage", r#"{"subgraphs": [{"TimeElapsed": "soon"}]}"#);
    has(&broken.apply().unwrap(), &["Warning", "TimeElapsed"]);
    site.kubectl(&format!("apply -f {ROOT}/examples/jobs/advice.yaml")).unwrap();

    let annotation = |key: &str| format!(r"jsonpath={{.metadata.annotations.thorq\.dev/{key}}}");
    site.kubectl(&format!("wait job/report --for={} --timeout=60s", annotation("recommendation"))).unwrap();
    let read = |key| site.kubectl(&format!("get job/report -o {}", annotation(key))).unwrap();
    assert_eq!(["recommended-queue", "cost", "recommended-cost"].map(read), ["thor20", "0.1111", "0.0889"]);
    let json = yaml(&read("recommendation"));
    assert_eq!(
        [&json["ranOn"], &json["source"], &json["reason"]],
        ["thor40", "annotation", "20% cheaper, 1.6 times as long"]
    );
    let thor20 = json!({"queue": "thor20", "workers": 20, "feasible": true, "spills": false, "seconds": 160, "cost": 0.0889});
    assert_eq!(json["estimates"][0], thor20);
    site.event("report", "QueueRecommended", "thor20");

    let refused = advice(&site, "broken");
    assert!(refused["recommended"].is_null());
    has(refused["reason"].as_str().unwrap(), &["thorq.dev/usage is malformed", "TimeElapsed", "soon"]);
    site.event("broken", "InvalidUsageReport", "soon");
    let usage = std::fs::read_to_string(format!("{ROOT}/examples/usage.json")).unwrap();
    let mend = ["-n", "ci", "annotate", "job/broken", "--overwrite", &format!("thorq.dev/usage={usage}")];
    site.cluster.run("kubectl", &mend, "").unwrap();
    wait_until("advice from the mended report", || advice(&site, "broken")["recommended"] == "thor20");
}

#[test]
fn advice_comes_from_termination_messages_or_requests_and_covers_failures() {
    let site = Site::new(Arc::new(own_cluster(0)), "large", &[]);
    site.add_node(1, 64, SIMULATED);
    for (name, worker) in [("small", "cpus: 1, memory: 256Mi"), ("medium", "cpus: 2, memory: 512Mi")] {
        site.declare("ThorQueue", name, &format!("pool: large, workers: 8, worker: {{{worker}}}")).unwrap();
    }
    let report = r#"{"canSpill": false, "subgraphs": [{"SizePeakRowMemory": "300Mi", "TimeUser": "80s", "TimeElapsed": "90s"}]}"#;
    let job = |name, pods| {
        site.job(name, pods, 1).container("resources: null").spec("backoffLimit: 0").simulated("seconds", "1")
    };
    job("measured", 2).simulated("termination-message", report).apply().unwrap();
    job("bare", 1).simulated("termination-message", report).apply_pod().unwrap();
    job("brief", 1)
        .simulated("termination-message", report)
        .spec("ttlSecondsAfterFinished: 0")
        .apply()
        .unwrap();
    job("silent", 1).simulated("termination-message", "all done").apply().unwrap();
    job("killed", 1).label("queue", "small").simulated("exit-code", "137").apply().unwrap();
    job("failed", 1).simulated("exit-code", "1").apply().unwrap();

    let measured = advice(&site, "measured");
    assert_eq!([&measured["source"], &measured["recommended"]], ["termination-message", "medium"]);
    assert_eq!(
        (&measured["estimates"][0]["cost"], &measured["requests"]),
        (&json!(0.1), &json!({"cpu": "2", "memory": "512Mi"}))
    );
    site.kubectl(r"wait pod/bare --for=jsonpath={.metadata.annotations.thorq\.dev/recommended-queue}=medium")
        .unwrap();
    site.event("brief", "QueueRecommended", "medium is recommended");
    wait_until("the Job with a TTL to go", || site.get_job("brief").is_null());
    let silent = advice(&site, "silent");
    assert_eq!([&silent["source"], &silent["recommended"]], ["requests", "large"]);
    assert_eq!(advice(&site, "killed")["recommended"], "medium");
    has(&site.thorq("why killed").unwrap(), &["it ran out of memory in container main"]);
    site.edit("thorqueues", "walltime: {enforce: Always}");
    job("late", 1).annotation("walltime", "2s").simulated("seconds", "600").apply().unwrap();
    has(
        &site.thorq("advice late --wait --timeout 60s").unwrap(),
        &["the job was ended at its walltime of 2s"],
    );
    has(&site.thorq("why late").unwrap(), &["it was ended at its walltime of 2s"]);
    assert!(advice(&site, "failed")["recommended"].is_null());
    assert!(site.get_job("failed")["metadata"]["annotations"]["thorq.dev/cost"].is_string());
}

#[test]
fn the_kubelets_samples_give_advice_unless_the_job_is_too_short_or_they_cannot_be_trusted() {
    for (insecure, source, queue, words) in [
        ("true", "samples", "small", "can miss a short peak"),
        ("false", "requests", "large", "node large-1 could not be sampled"),
    ] {
        let site = Site::new(cluster_with(0, &[&format!("sampling.insecureTLS={insecure}")]), "large", &[]);
        site.add_node(1, 64, SIMULATED);
        site.declare("ThorQueue", "small", "pool: large, workers: 8, worker: {cpus: 1, memory: 256Mi}")
            .unwrap();
        let job =
            |name, seconds| site.job(name, 2, 8).simulated("memory", "200Mi").simulated("seconds", seconds);
        job("long", "8").apply().unwrap();
        job("short", "1").apply().unwrap();
        for (name, source, queue, words) in
            [("long", source, queue, words), ("short", "requests", "large", "too short to sample")]
        {
            let advice = advice(&site, name);
            assert_eq!([&advice["source"], &advice["recommended"]], [source, queue], "{advice}");
            has(advice["reason"].as_str().unwrap(), &[words]);
        }
    }
}

#[test]
fn the_ci_recipe_waits_prints_the_advice_and_fails_with_the_job() {
    let site = Site::new(Arc::new(own_cluster(1)), "ci", &[]);
    site.kubectl("delete thorqueue ci").unwrap();
    site.kubectl(&format!("apply -f {ROOT}/examples/queues.yaml")).unwrap();
    let (folder, usage) = (
        tempfile::tempdir().unwrap(),
        std::fs::read_to_string(format!("{ROOT}/examples/usage.json")).unwrap(),
    );
    for (code, passes, words) in
        [("0", true, "Use thor20: 20% cheaper"), ("1", false, "No recommendation: the job failed")]
    {
        let job = site
            .job("x", 1, 1)
            .label("queue", "thor40")
            .annotation("usage", &usage)
            .simulated("exit-code", code);
        let job = job.metadata("name: null, generateName: build-").spec("backoffLimit: 0");
        std::fs::write(folder.path().join("job.json"), job.manifest().to_string()).unwrap();
        let path = format!("{}:{}", site.cluster.path("bin").display(), std::env::var("PATH").unwrap());
        let mut recipe = std::process::Command::new(format!("{ROOT}/examples/ci/run-job.sh"));
        recipe.arg("job.json").current_dir(&folder).env("PATH", path).env("HOME", folder.path());
        let output = recipe
            .env("KUBECONFIG", site.cluster.path("kubeconfig"))
            .env("THORQ_TIMEOUT", "1m")
            .output()
            .unwrap();
        has(&String::from_utf8_lossy(&[output.stdout, output.stderr].concat()), &[words]);
        assert_eq!(output.status.success(), passes);
        assert_eq!(
            yaml(&std::fs::read_to_string(folder.path().join("advice.json")).unwrap())["ranOn"],
            "thor40"
        );
    }
    let savings = yaml(&site.thorq("savings -A -o json").unwrap());
    assert_eq!(
        savings["total"],
        json!({"count": 2, "cost": 0.2222, "recommendedCost": 0.2, "saving": 0.0222})
    );
    has(&site.thorq("savings -A").unwrap(), &["build", "0.0222 (10.0%)"]);

    site.job("waits", 1, 1).label("queue", "thor40").pod("nodeSelector: {disk: none}").submit();
    for (args, cause) in
        [("waits", "--wait"), ("waits --wait --timeout 1s", "gave up"), ("none", "there is no job/none")]
    {
        has(&site.thorq(&format!("advice {args}")).unwrap_err(), &[cause]);
    }
}
