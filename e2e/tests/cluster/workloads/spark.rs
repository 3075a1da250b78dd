//! The real `spark-submit`. No container runs here, so each application is submitted twice: in cluster
//! mode, which creates its driver pod; and, once that runs, in client mode as that pod, which creates its
//! executors.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::json;
use thorq_e2e::harness::{Site, Stopper, wait_for, wait_until};

use super::{advice, row, site};
use crate::{fetched, has};

/// It keeps its executors until its own file is removed.
const APPLICATION: &str = "import os, time, pyspark
with pyspark.SparkContext():
    while os.path.exists(__file__):
        time.sleep(0.1)
";

fn script(site: &Site) -> PathBuf {
    site.cluster.path("state/application.py")
}

fn spark_submit(site: &Site, name: &str, settings: &[&str]) -> Command {
    let (programs, server) =
        (fetched("clients"), site.kubectl("config view -o jsonpath={.clusters[0].cluster.server}").unwrap());
    let mut command = Command::new(programs.join("spark-submit"));
    command.env_clear().env("PATH", format!("{}:/usr/bin:/bin", programs.display()));
    command
        .env("JAVA_HOME", programs.join("../lib/jvm"))
        .env("SPARK_LOCAL_IP", "127.0.0.1")
        .env("SPARK_LOCAL_HOSTNAME", "localhost");
    command.env("KUBECONFIG", site.cluster.path("kubeconfig")).env("HOME", site.cluster.path("state/home"));
    // These JVMs live for seconds, so they need not compile much.
    command.env("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData");
    command.current_dir(site.cluster.path("state")).args([
        "--master",
        &format!("k8s://{server}"),
        "--name",
        name,
    ]);
    let own = [format!("kubernetes.namespace={}", site.name), format!("kubernetes.driver.pod.name={name}")];
    let usual = ["kubernetes.container.image=spark.invalid/spark", "executor.instances=2"];
    for setting in own.iter().map(String::as_str).chain(usual).chain(settings.iter().copied()) {
        command.args(["--conf", &format!("spark.{setting}")]);
    }
    command
}

fn create_driver(site: &Site, name: &str) {
    let queue = format!("kubernetes.driver.label.thorq.dev/queue={}", site.name);
    let settings = [
        &queue,
        "kubernetes.driver.annotation.thorq.dev/executors=count=2,cpu=1,memory=1408Mi",
        "kubernetes.driver.annotation.local.thorq.dev/seconds=3600",
        "kubernetes.submission.waitAppCompletion=false",
    ];
    let mut command = spark_submit(site, name, &settings);
    let output =
        command.args(["--deploy-mode", "cluster", "--class", "Main", "local:///app.jar"]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

/// Its executors have no label of thorq's.
fn run_driver(site: &Site, name: &str) -> Stopper {
    let label = format!("kubernetes.executor.label.job={name}");
    std::fs::write(script(site), APPLICATION).unwrap();
    let settings = [
        &label,
        "kubernetes.executor.annotation.local.thorq.dev/seconds=3600",
        "driver.host=127.0.0.1",
        "driver.bindAddress=127.0.0.1",
        "ui.enabled=false",
        "scheduler.minRegisteredResourcesRatio=0",
    ];
    let mut command = spark_submit(site, name, &settings);
    Stopper(command.arg(script(site)).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
}

#[test]
fn three_applications_under_a_limit_that_fits_one_run_one_after_another() {
    let (site, names) = (site("spark", &[8, 8]), ["first", "second", "third"]);
    site.declare("ProjectShare", "spark", "namespaces: [spark], limit: 3").unwrap();
    site.ready("projectshares", "spark");
    for name in names {
        create_driver(&site, name);
    }
    let bound_drivers =
        || site.list("pods?labelSelector=spark-role%3Ddriver&fieldSelector=spec.nodeName!%3D").len();
    for (done, name) in names.into_iter().enumerate() {
        let running = row(&site, name, |row| row["state"] == "running");
        if let Some(next) = names.get(done + 1) {
            let waiting = row(&site, next, |waiting| {
                waiting["expectedStart"] == row(&site, name, |_| true)["expectedEnd"]
            });
            has(waiting["reason"].as_str().unwrap(), &["the limit of project spark"]);
        }
        let mut driver = run_driver(&site, name);
        site.runs(name, 2);
        assert_eq!((running["pods"].clone(), bound_drivers()), (json!(3), done + 1));
        assert_eq!(site.report("queue").as_array().unwrap().len(), names.len() - done);

        std::fs::remove_file(script(&site)).unwrap();
        assert!(wait_for("the application to end", || driver.0.try_wait().unwrap()).success());
        wait_until("the executors to go", || site.pods(name).is_empty());
        site.set_status(&json!({"metadata": {"name": name}}), &json!({"phase": "Succeeded"}));
        let sets = advice(&site, &format!("pod/{name}"))["podSets"].take();
        assert_eq!(
            json!([sets[0]["name"], sets[1]["name"], sets[1]["pods"]]),
            json!(["driver", "executor", 2])
        );
    }
}

#[test]
fn a_driver_that_says_nothing_of_its_executors_is_warned_and_a_wrong_annotation_is_refused() {
    let site = site("spark-plain", &[]);
    let driver = || site.job("driver", 1, 1).metadata("labels: {spark-role: driver}");
    has(
        &driver().annotation("executors", "4").apply_pod().unwrap_err(),
        &["thorq.dev/executors", "count=4,cpu=1,memory="],
    );
    has(&driver().apply_pod().unwrap(), &["Warning", "no annotation thorq.dev/executors", "queues singly"]);
}
