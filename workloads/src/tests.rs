//! The chart's built-in kinds, on manifests as their users write them.

use k8s_openapi::api::core::v1::PodSpec;
use kube::core::ObjectMeta;
use serde_json::{Value, json};
use thorq_crds::requests::{self, CPU, MEMORY};
use thorq_crds::task::Ending;
use thorq_crds::yaml;

use crate::{Kinds, Template, WorkloadKind, with_executors};

const POD: &str = "{spec: {containers: [{name: main}]}}";

fn parse(text: &str) -> Value {
    yaml::documents(&text.replace("POD", POD)).unwrap().remove(0)
}

fn kinds() -> Kinds {
    let text = format!("kinds:\n{}", include_str!("../../charts/thorq/kinds.yaml"));
    parse(&text)["kinds"].to_string().parse().unwrap()
}

fn kind(name: &str) -> &'static WorkloadKind {
    kinds().named(name).unwrap()
}

fn templates(name: &str, spec: &str) -> Result<Vec<Template>, String> {
    kind(name).templates(&parse(&format!("spec: {{{spec}}}"))).map_err(|error| error.to_string())
}

/// Each pod set as its name and count. One that comes later is in brackets.
fn sets(name: &str, spec: &str) -> String {
    let describe = |set: &Template| match set.is_later {
        true => format!("({} {})", set.name, set.count),
        false => format!("{} {}", set.name, set.count),
    };
    templates(name, spec).unwrap().iter().map(describe).collect::<Vec<_>>().join(", ")
}

fn replicated_job(own: &str, job: &str) -> String {
    format!("{{{own}, template: {{spec: {{template: POD, {job}}}}}}}")
}

#[test]
fn a_kind_is_found_by_any_name_that_kubectl_takes() {
    for name in ["jobset", "JobSets", "jobsets.jobset.x-k8s.io", "jobset.jobset"] {
        assert_eq!(kind(name).kind, "JobSet", "{name}");
    }
    assert_eq!(kinds().named("jobsets.example.com"), None);
    assert_eq!(kinds().find("ray.io/v1alpha1", "RayJob"), Some(kind("rayjob")));
}

#[test]
fn a_controllers_name_is_matched_whole_unless_it_ends_in_a_star() {
    let account = |name: &str| format!("system:serviceaccount:{name}");
    assert!(kind("daskjob").is_controller(&account("dask-operator:dask-kubernetes-operator-17")));
    assert!(kind("mpijob").is_controller(&account("kubeflow:mpi-operator")));
    assert!(!kind("mpijob").is_controller(&account("kubeflow:mpi-operator-2")));
}

#[test]
fn a_job_sets_pods_are_its_replicas_times_those_of_one_job_and_may_come_in_stages() {
    let first = replicated_job("name: a, replicas: 2", "parallelism: 4");
    let second = |own| replicated_job(own, "parallelism: 9, completions: 3");
    let jobs = |own| format!("replicatedJobs: [{first}, {}]", second(own));
    assert_eq!(sets("jobset", &jobs("name: b")), "a 8, b 3");
    assert_eq!(sets("jobset", &jobs("name: b, dependsOn: [{name: a}]")), "a 8, (b 3)");
    let in_order = "startupPolicy: {startupPolicyOrder: InOrder}";
    assert_eq!(sets("jobset", &format!("{}, {in_order}", jobs("name: b"))), "a 8, (b 3)");
}

#[test]
fn sets_get_distinct_names_that_are_valid_labels() {
    let groups = ["GPU_group", "gpugroup", "__"]
        .map(|name| format!("{{groupName: {name}, replicas: 1, template: POD}}"));
    let spec = format!("workerGroupSpecs: [{}]", groups.join(", "));
    assert_eq!(sets("raycluster", &spec), "gpugroup 1, gpugroup-2 1, set-2 1");
}

#[test]
fn a_ray_worker_group_keeps_within_its_bounds_and_counts_its_hosts() {
    for (group, pods) in [
        ("replicas: 3, numOfHosts: 2, maxReplicas: 2147483647", 6),
        ("minReplicas: 2", 2),
        ("replicas: 9, maxReplicas: 4", 4),
        ("replicas: 9, suspend: true", 0),
    ] {
        let spec = format!(
            "headGroupSpec: {{template: POD}}, workerGroupSpecs: [{{groupName: w, template: POD, {group}}}]"
        );
        assert_eq!(sets("raycluster", &spec), format!("head 1, w {pods}"), "{group}");
    }
}

#[test]
fn a_ray_job_has_a_submitter_only_if_a_pod_submits_it() {
    let spec = "shutdownAfterJobFinishes: true, rayClusterSpec: {headGroupSpec: {template: POD}}";
    assert_eq!(sets("rayjob", spec), "head 1, (submitter 1)");
    assert_eq!(
        sets("rayjob", &format!("{spec}, submissionMode: HTTPMode, submitterPodTemplate: POD")),
        "head 1"
    );
}

#[test]
fn an_mpi_launcher_that_waits_for_its_workers_comes_later() {
    let spec = "mpiReplicaSpecs: {Launcher: {template: POD}, Worker: {replicas: 4, template: POD}}";
    assert_eq!(sets("mpijob", spec), "launcher 1, worker 4");
    let waiting = format!("{spec}, launcherCreationPolicy: WaitForWorkersReady");
    assert_eq!(sets("mpijob", &waiting), "(launcher 1), worker 4");
}

#[test]
fn a_spark_executor_asks_for_its_heap_and_all_that_spark_adds() {
    for (spec, mebibytes) in [
        ("", 1408),
        ("executor: {memory: 8g}", 8192 + 819),
        ("executor: {memory: 8G, memoryOverhead: '512'}", 8192 + 512),
        ("type: Python, executor: {memory: 2g}", 2048 + 819),
        ("memoryOverheadFactor: '0.5', sparkConf: {spark.executor.memory: 2048m}", 3072),
        ("sparkConf: {spark.memory.offHeap.enabled: 'true', spark.memory.offHeap.size: 1g}", 2432),
        ("type: Python, sparkConf: {spark.executor.pyspark.memory: 100m}", 1024 + 409 + 100),
    ] {
        let executor = templates("sparkapplication", spec).unwrap().remove(1);
        assert_eq!(requests::of_pod(&executor.spec)[MEMORY], mebibytes << 20, "{spec}");
    }
    let executor =
        templates("sparkapplication", "executor: {cores: 4, coreRequest: 500m}").unwrap().remove(1);
    assert_eq!(requests::of_pod(&executor.spec)[CPU], 500);
}

#[test]
fn dynamic_allocation_books_the_executors_that_spark_starts_with() {
    for (spec, executors) in [
        ("", 1),
        ("sparkConf: {spark.executor.instances: '5'}", 5),
        ("dynamicAllocation: {enabled: true, maxExecutors: 50}", 0),
        ("dynamicAllocation: {enabled: true, minExecutors: 2, initialExecutors: 3}", 3),
    ] {
        assert_eq!(sets("sparkapplication", spec), format!("driver 1, (executor {executors})"), "{spec}");
    }
}

#[test]
fn a_refusal_names_the_field_to_change() {
    let exclusive =
        "{name: a, template: {metadata: {annotations: {alpha.jobset.sigs.k8s.io/exclusive-topology: rack}},
                      spec: {parallelism: 2, template: POD}}}";
    let worker = |template: &str| format!("tfReplicaSpecs: {{Worker: {template}}}");
    for (name, spec, words) in [
        (
            "jobset",
            format!("replicatedJobs: [{exclusive}]"),
            "spec.replicatedJobs[0].template.metadata.annotations: with",
        ),
        ("rayjob", "clusterSelector: {ray.io/cluster: shared}".into(), "spec.clusterSelector: "),
        ("tfjob", worker("{replicas: -1, template: POD}"), "spec.tfReplicaSpecs.Worker.replicas: -1 is not"),
        ("tfjob", worker("{replicas: 0, template: POD}"), "spec.tfReplicaSpecs: this TFJob has no pod"),
        ("tfjob", worker("{template: {spec: {}}}"), "Worker.template.spec.containers: a pod needs"),
        (
            "tfjob",
            worker("{template: {spec: {containers: [{name: [a]}]}}}"),
            "Worker.template.spec.containers[0].name: ",
        ),
        (
            "tfjob",
            worker("{template: {spec: {containers: [{name: a, resources: {limits: {memory: 4GB}}}]}}}"),
            "Worker.template.spec: the memory of container a",
        ),
        ("sparkapplication", "driver: {memory: 1.5g}".into(), "spec.driver.memory: \"1.5g\" is not a size"),
    ] {
        let refusal = templates(name, &spec).unwrap_err();
        assert!(refusal.contains(words), "{refusal}");
    }
}

#[test]
fn a_ray_job_that_is_complete_has_succeeded_only_if_its_entrypoint_has() {
    let ending =
        |status: Value| kind("rayjob").task(&ObjectMeta::default(), &json!({"status": status})).ending;
    let both = |deployment, job| json!({"jobDeploymentStatus": deployment, "jobStatus": job});
    assert_eq!(ending(both("Running", "SUCCEEDED")), None);
    assert_eq!(ending(both("Complete", "SUCCEEDED")), Some(Ending::Succeeded));
    assert_eq!(ending(both("Complete", "STOPPED")), Some(Ending::Failed));
}

#[test]
fn the_executors_annotation_gives_a_count_and_requests_or_says_what_is_wrong() {
    let read = |text: &str| with_executors(&ObjectMeta::default(), &PodSpec::default(), text);
    let executor = read(" count=4, cpu = 500m,memory=1Gi,\nnvidia.com/gpu=1,\n").unwrap().remove(1);
    let asked = requests::of_pod(&executor.spec);
    assert_eq!((executor.count, asked[CPU], asked[MEMORY], asked["nvidia.com/gpu"]), (4, 500, 1 << 30, 1));
    for (text, words) in [
        ("", "count must be"),
        ("count=2,cpu=1", "memory is missing"),
        ("count=2,cores=1,memory=1Gi", "\"cores\" is neither"),
        ("count=2,count=3", "count is given twice"),
        ("count=2,cpu=1,memory=1g", "the memory of container"),
        ("count=2,cpu=1,memory=1408m", "not Spark's"),
    ] {
        let refusal = read(text).unwrap_err().to_string();
        assert!(refusal.starts_with("thorq.dev/executors: ") && refusal.contains(words), "{refusal}");
    }
}
