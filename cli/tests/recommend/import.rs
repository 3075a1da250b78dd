use serde_json::json;
use thorq_crds::yaml::documents;

use crate::thorq;

#[test]
fn each_thor_becomes_a_queue_with_its_size_and_price() {
    let (_, yaml, note) = thorq(&["import", "hpcc", "hpcc-values.yaml"], b"", &[]);
    let queues = documents(&yaml).unwrap();
    let small = json!({
        "pool": "default", "workers": 2, "workersPerPod": 1, "worker": {"cpus": "4", "memory": "4G", "rowMemory": "3432Mi"},
        "cost": {"workerHour": 0.226, "jobHour": 0.0565}, "podSelector": {"matchLabels": {"instanceOf": "thor-small-thorworker-job"}},
    });
    assert_eq!(queues[0]["spec"], small);
    assert_eq!(
        (&queues[1]["spec"]["worker"]["rowMemory"], &queues[1]["spec"]["cost"]["jobHour"]),
        (&json!("6366Mi"), &json!(0.1))
    );
    assert!(note.contains("maxGraphStartupTime") && yaml.contains("maxWorkerRegistrationMins"));
}

#[test]
fn what_is_assumed_is_said_and_what_is_wrong_is_named() {
    let import = |thor: &str| {
        thorq(
            &["import", "hpcc", "-"],
            format!("thor: [{{name: old, disabled: true}}, {{{thor}}}]").as_bytes(),
            &[],
        )
    };
    let (_, yaml, notes) = import("name: a, numWorkers: 2, workerMemory: {query: 3G}");
    assert!(
        yaml.contains("rowMemory: 3G") && !yaml.contains("old") && notes.contains("4G is assumed"),
        "{yaml}{notes}"
    );
    for (thor, cause) in [
        ("name: a", "thor a: it has no numWorkers"),
        ("name: a, numWorkers: 3, numWorkersPerPod: 2", "must divide"),
        (
            "name: a, numWorkers: 2, workerResources: {memory: lots}",
            "thor a: workerResources.memory: \"lots\"",
        ),
        ("name: a, numWorkers: 2, workerMemory: {thirdParty: 9G}", "no memory for rows"),
        ("name: a, disabled: true", "no Thor that is not disabled"),
    ] {
        let (code, out, error) = import(thor);
        assert!(code == 1 && out.is_empty() && error.contains(cause), "{error}");
    }
}

#[test]
fn a_worker_has_the_resources_and_the_limit_that_hpcc_gives_it_and_no_others() {
    let worker = |global: &str, resources: &str| {
        let values = format!("global: {{{global}}}\nthor: [{{name: a, numWorkers: 2, {resources}}}]");
        documents(&thorq(&["import", "hpcc", "-"], values.as_bytes(), &[]).1).unwrap()[0]["spec"]["worker"]
            .take()
    };
    let resources = "workerResources: {cpu: 4, memory: 16G, nvidia.com/gpu: 1, hugepages-2Mi: 1Gi, ephemeral-storage: 50Gi}";
    let whole = worker("", resources);
    assert_eq!(whole["resources"], json!({"nvidia.com/gpu": "1", "hugepages-2Mi": "1Gi"}));
    assert_eq!([&whole["tempDisk"], &whole["limitMemory"]], [&json!("50Gi"), &json!(null)]);
    for unlimited in [worker("", "maxJobs: 2"), worker("omitResources: true", resources)] {
        assert_eq!([&unlimited["limitMemory"], &unlimited["resources"]], [&json!(false), &json!(null)]);
    }
}
