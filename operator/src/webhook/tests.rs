//! The deciding steps of admission, with no cluster.

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use serde::de::DeserializeOwned;
use serde_json::json;
use thorq_crds::admission::Admission;
use thorq_crds::catalog::Catalog;
use thorq_crds::{ThorQueue, yaml};
use thorq_policy::Seconds;
use thorq_runtime::watch::Key;

use super::admit::admit;
use super::mutate::mutate_pod;
use super::submission::Submission;
use super::{Refusal, Review};

fn parse<T: DeserializeOwned>(text: &str) -> T {
    serde_json::from_value(yaml::documents(text).unwrap().remove(0)).unwrap()
}

fn judge(submission: Option<Submission>) -> Result<Admission, Refusal> {
    let queues = [
        (
            "small",
            "workers: 4, worker: {cpus: 2, memory: 1Gi}, walltime: {default: 10m, max: 1h}, default: true",
        ),
        (
            "quiet",
            "workers: 4, worker: {cpus: 1, memory: 1Gi}, walltime: {default: 10m, max: 1h}, waitAs: Suspended",
        ),
        (
            "large",
            "workers: 8, workersPerPod: 2, worker: {cpus: 8, memory: 8Gi, resources: {a.io/gpu: 1}}, podSelector: {matchLabels: {app: thor}}",
        ),
    ];
    let entry = |(name, spec): (&str, &str)| {
        let read: kube::core::DeserializeGuard<ThorQueue> =
            parse(&format!("{{metadata: {{name: {name}}}, spec: {{{spec}}}}}"));
        (name.to_owned(), read.into())
    };
    let catalog = Catalog { queues: queues.map(entry).into(), ..Catalog::default() };
    let review = Review {
        key: Key::of(&Default::default()),
        user: "ci".into(),
        on_behalf_of: None,
        is_dry_run: false,
        now: Default::default(),
        warnings: vec![],
        profiled_queue: None,
        ranges: vec![],
        default_queue: None,
        pool: None,
        must_wait_suspended: false,
    };
    admit(&submission.unwrap(), &catalog, &review).map(|terms| terms.admission)
}

fn job(metadata: &str, spec: &str, container: &str) -> Result<Admission, Refusal> {
    let template =
        format!("template: {{spec: {{containers: [{{name: proxy}}, {{name: main, {container}}}]}}}}");
    let job: Job = parse(&format!("{{metadata: {{{metadata}}}, spec: {{{template}, {spec}}}}}"));
    judge(Submission::of_job(&job.metadata, &job.spec))
}

fn admitted(pod: &Pod) -> Admission {
    judge(Submission::of_pod(&pod.metadata, &pod.spec)).unwrap()
}

#[test]
fn the_queue_is_the_one_named_else_the_selecting_else_the_default() {
    for (labels, queue) in
        [("app: thor, thorq.dev/queue: small", "small"), ("app: thor", "large"), ("", "small")]
    {
        let pod =
            parse(&format!("{{metadata: {{labels: {{{labels}}}}}, spec: {{containers: [{{name: a}}]}}}}"));
        assert_eq!(admitted(&pod).queue.name, queue);
    }
}

#[test]
fn a_job_is_one_gang_unless_it_is_a_sweep() {
    for (spec, size) in [
        ("", 1),
        ("parallelism: 3", 3),
        ("parallelism: 9, completions: 2", 2),
        ("parallelism: 9, completions: 10", 1),
    ] {
        assert_eq!(job("", spec, "").unwrap().gang_size, size, "{spec}");
    }
    assert_eq!(job("annotations: {thorq.dev/elastic: 'true'}", "", "").unwrap().gang_size, 4);
}

#[test]
fn a_gang_that_shares_a_resource_claim_waits_with_its_pods() {
    for (pods, field, waits_suspended) in [
        (2, "resourceClaimName", false),
        (1, "resourceClaimName", true),
        (2, "resourceClaimTemplateName", true),
    ] {
        let pod = format!("{{containers: [{{name: a}}], resourceClaims: [{{name: c, {field}: ours}}]}}");
        let job: Job = parse(&format!(
            "{{metadata: {{labels: {{thorq.dev/queue: quiet}}}}, spec: {{parallelism: {pods}, template: {{spec: {pod}}}}}}}"
        ));
        let admission = judge(Submission::of_job(&job.metadata, &job.spec)).unwrap();
        assert_eq!(admission.waits_suspended, waits_suspended, "{pods} pods with {field}");
    }
}

#[test]
fn the_walltime_is_the_annotation_else_the_pods_deadline_else_the_queues() {
    let walltime = |metadata: &str, deadline: &str| {
        admitted(&parse(&format!(
            "{{metadata: {{{metadata}}}, spec: {{containers: [{{name: a}}], {deadline}}}}}"
        )))
        .walltime_sec
    };
    assert_eq!(walltime("annotations: {thorq.dev/walltime: 90s}", "activeDeadlineSeconds: 30"), Seconds(90));
    assert_eq!(walltime("", "activeDeadlineSeconds: 30"), Seconds(30));
    assert_eq!(walltime("", ""), Seconds(600));
}

#[test]
fn a_refusal_names_the_cause_and_what_would_work() {
    for (refusal, parts) in [
        (job("labels: {thorq.dev/queue: x}", "", ""), ["unknown queue \"x\"", "large, quiet, small"]),
        (job("", "parallelism: 5", ""), ["at most 4 pods", "No queue takes"]),
        (job("", "", "resources: {limits: {cpu: 3}}"), ["main asks for 3 cpu", "as it is: large"]),
        (job("", "", "resources: {limits: {a.io/gpu: 1}}"), ["1 a.io/gpu", "small has 0"]),
        (job("annotations: {thorq.dev/walltime: 2h}", "", ""), ["2h is too long", "at most 1h"]),
        (job("annotations: {thorq.dev/walltime: '90'}", "", ""), ["thorq.dev/walltime", "such as 90s"]),
        (job("annotations: {thorq.dev/gang-size: '2'}", "", ""), ["only 1 pods", "raise parallelism"]),
        (job("annotations: {thorq.dev/container: x}", "", ""), ["no container \"x\"", "proxy, main"]),
        (job("labels: {thorq.dev/gang: g}", "", ""), ["thorq.dev/gang needs", "thorq.dev/gang-size"]),
        (job("labels: {thorq.dev/queue: auto}", "", ""), ["needs a workload", "thorq.dev/workload"]),
    ] {
        let message = refusal.unwrap_err().to_string();
        assert!(parts.iter().all(|part| message.contains(part)), "{message}");
    }
}

#[test]
fn a_container_is_sized_if_it_asks_for_nothing_or_for_resizing() {
    let own = "resources: {requests: {cpu: 64}}";
    assert!(job("", "", "").unwrap().sized);
    assert!(!job("", "", "resources: {requests: {cpu: 1}}").unwrap().sized);
    assert!(job("annotations: {thorq.dev/resize: 'true'}", "", own).unwrap().sized);
    let auto = job("generateName: nightly-, labels: {thorq.dev/queue: auto}", "", own).unwrap();
    assert_eq!((auto.sized, auto.workload.unwrap(), auto.max_slowdown), (true, "nightly".into(), Some(2.0)));
}

#[test]
fn a_limit_ranges_defaults_do_not_count_and_its_limit_is_raised_to_the_request() {
    let mut pod: Pod = parse(
        "metadata: {annotations: {kubernetes.io/limit-ranger:
           'LimitRanger plugin set: cpu, memory request for container a; cpu limit for container a'}}\n\
         spec: {containers: [{name: a, resources: {requests: {cpu: 100m, memory: 1Mi}, limits: {cpu: 100m}}}]}",
    );
    let admission = admitted(&pod);
    mutate_pod(pod.spec.as_mut().unwrap(), &admission, None);
    let size = json!({"cpu": "2", "memory": "1Gi"});
    assert_eq!(json!(pod.spec.unwrap().containers[0].resources), json!({"requests": size, "limits": size}));
}

#[test]
fn a_queue_may_size_a_container_and_leave_its_memory_unlimited() {
    let pod: Pod = parse("{spec: {containers: [{name: a}]}}");
    let (mut admission, mut spec) = (admitted(&pod), pod.spec.unwrap());
    admission.queue.memory_is_unlimited = true;
    mutate_pod(&mut spec, &admission, None);
    assert_eq!(json!(spec.containers[0].resources), json!({"requests": {"cpu": "2", "memory": "1Gi"}}));
}
